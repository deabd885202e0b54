//! The events of a task.

use super::{Task, TaskStatus};
use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules, only_if};
use crate::schema::marks::is_blank;
use crate::schema::{choices, records};
use crate::{Event, MAX_NESTING, Refusal, SessionState, TaskId};

choices! {
    /// The result of a task's review.
    pub enum ReviewStatus { Pass = "pass", Concern = "concern", Fail = "fail", Accepted = "accepted" }
}

records! {
    /// Creates a task.
    ///
    /// Refused if the id was ever used (`exists`); the parent is unknown (`not_found`) or completed, or the
    /// task would start a second chain under `single_active_task` (`conflict`); or it would nest deeper
    /// than 128 levels (`invalid`).
    pub struct TaskCreated {
        /// What is to be done.
        title: String => not_blank,
        ..
        /// Its id. If absent, it becomes `task-<sequence>`.
        task_id: Option<TaskId>,
        /// The task that it is part of.
        parent_task_id: Option<TaskId>,
        /// The sort of task.
        kind: String,
        /// `pending`, the default, or `in_progress`.
        status: TaskStatus,
        /// Anything else to know.
        notes: String,
    }
    valid |it| {
        ensure_open(it.status)?;
    }

    /// Changes the fields that are given. A status also unblocks or reopens the task. Merely starting a task
    /// that is in progress is a no-op.
    ///
    /// Refused if no field is given (`invalid`), the task is unknown (`not_found`), or it would start a second
    /// chain under `single_active_task` (`conflict`).
    pub struct TaskProgressUpdated {
        /// The task.
        task_id: TaskId,
        ..
        /// `pending` or `in_progress`.
        status: Option<TaskStatus>,
        /// How far it is.
        progress: String,
        /// Anything else to know.
        notes: String,
        /// What is to be done.
        title: String,
    }
    valid |it| {
        ensure!(it.status.is_some() || it.has_text(), Invalid, "needs status, progress, notes or title");
        it.status.map_or(Ok(()), ensure_open)?;
    }

    /// Blocks a task, from any status.
    ///
    /// Refused if the task is unknown (`not_found`).
    pub struct TaskBlocked {
        /// The task.
        task_id: TaskId,
        /// What blocks it.
        block_reason: String => not_blank,
        ..
        /// Anything else to know.
        notes: String,
    }

    /// Completes a task.
    ///
    /// Refused if the task is unknown (`not_found`) or has a part that is not completed (`conflict`).
    pub struct TaskCompleted {
        /// The task.
        task_id: TaskId,
        ..
        /// What was done. It replaces the task's `progress`.
        summary: String,
    }

    /// Records a task's review. Its status does not change, and later events keep the review.
    ///
    /// Refused if the task is unknown (`not_found`).
    pub struct TaskReviewed {
        /// The task.
        task_id: TaskId,
        /// The result.
        review_status: ReviewStatus,
        /// What the review said.
        review_summary: String => not_blank,
        ..
    }

    /// Removes a task and its descendants, also from boards. Their ids are never used again.
    ///
    /// Refused if the task is unknown (`not_found`).
    pub struct TaskRemoved {
        /// The task.
        task_id: TaskId,
        ..
    }
}

fn ensure_open(status: TaskStatus) -> Result<(), Refusal> {
    let open = matches!(status, TaskStatus::Pending | TaskStatus::InProgress);
    ensure!(open, Invalid, "status: must be pending or in_progress; task_{status} sets {status}");
    Ok(())
}

fn overwrite_unless_blank(field: &mut String, text: &str) {
    if !is_blank(text) {
        text.trim().clone_into(field);
    }
}

impl Admission<'_> {
    pub(crate) fn ensure_task(&self, id: &TaskId) -> Admit {
        self.state.tasks.find(id)?;
        Ok(())
    }

    fn ensure_may_enter(&self, status: TaskStatus, id: &TaskId, parent: Option<&TaskId>) -> Admit {
        if status == TaskStatus::InProgress && self.state.settings.single_active_task {
            self.state.tasks.ensure_one_chain(id, parent)?;
        }
        Ok(())
    }
}

impl Rules for TaskCreated {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let tasks = &cx.state.tasks;
        let id = self.task_id.get_or_insert_with(|| tasks.free_id(cx.sequence()));
        ensure!(!tasks.is_taken(id), Exists, "the task id {id} was used before");
        if let Some(parent) = &self.parent_task_id {
            ensure!(
                tasks.find(parent)?.status != TaskStatus::Completed,
                Conflict,
                "the parent {parent} is completed"
            );
            let fits = tasks.lineage(parent).count() < MAX_NESTING;
            ensure!(fits, Invalid, "tasks nest at most {MAX_NESTING} levels deep");
        }
        cx.ensure_may_enter(self.status, id, self.parent_task_id.as_ref())
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.tasks.insert(Task {
            task_id: self.task_id.clone().unwrap_or_else(|| state.tasks.free_id(event.sequence)),
            parent_task_id: self.parent_task_id.clone(),
            title: self.title.trim().into(),
            kind: self.kind.trim().into(),
            status: self.status,
            notes: self.notes.trim().into(),
            created_at_seq: event.sequence,
            updated_at_seq: event.sequence,
            ..Task::default()
        });
    }
}

impl TaskProgressUpdated {
    fn has_text(&self) -> bool {
        [&self.progress, &self.notes, &self.title].iter().any(|text| !is_blank(text))
    }
}

impl Rules for TaskProgressUpdated {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let task = cx.state.tasks.find(&self.task_id)?;
        let Some(status) = self.status else { return Ok(()) };
        only_if(self.has_text() || [status, task.status] != [TaskStatus::InProgress; 2])?;
        cx.ensure_may_enter(status, &task.task_id, task.parent_task_id.as_ref())
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.tasks.update(&self.task_id, event, |task| {
            overwrite_unless_blank(&mut task.progress, &self.progress);
            overwrite_unless_blank(&mut task.notes, &self.notes);
            overwrite_unless_blank(&mut task.title, &self.title);
            if let Some(status) = self.status {
                task.enter(status, "", None);
            }
        });
    }
}

impl Task {
    fn enter(&mut self, status: TaskStatus, block_reason: &str, completion: Option<&Event>) {
        self.status = status;
        block_reason.trim().clone_into(&mut self.block_reason);
        self.completed_at_seq = completion.map(|event| event.sequence);
    }
}

impl Rules for TaskBlocked {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.ensure_task(&self.task_id)
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.tasks.update(&self.task_id, event, |task| {
            task.enter(TaskStatus::Blocked, &self.block_reason, None);
            overwrite_unless_blank(&mut task.notes, &self.notes);
        });
    }
}

impl Rules for TaskCompleted {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let tasks = &cx.state.tasks;
        for child in &tasks.find(&self.task_id)?.children {
            ensure!(
                tasks.has_status(child, TaskStatus::Completed),
                Conflict,
                "its part {child} is not completed"
            );
        }
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.tasks.update(&self.task_id, event, |task| {
            task.enter(TaskStatus::Completed, "", Some(event));
            self.summary.trim().clone_into(&mut task.progress);
        });
    }
}

impl Rules for TaskReviewed {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.ensure_task(&self.task_id)
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.tasks.update(&self.task_id, event, |task| {
            task.review_status = Some(self.review_status);
            self.review_summary.trim().clone_into(&mut task.review_summary);
        });
    }
}

impl Rules for TaskRemoved {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.ensure_task(&self.task_id)
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        let gone = state.tasks.remove(&self.task_id);
        state.forget_tasks(&gone);
    }
}
