//! Taking the tasks back to how they once were.

use super::{ReviewStatus, Task, TaskStatus, Tasks};
use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules, only_if};
use crate::schema::marks::all_distinct;
use crate::schema::records;
use crate::{Event, SessionState, TaskId};

records! {
    /// Replaces all tasks, as a rewind does. A task that was removed may come back. No change is a no-op.
    ///
    /// Refused if an id comes twice, or a task before its parent (`invalid`).
    pub struct TasksRestored {
        /// The tasks, oldest first.
        #[read(or_default)] tasks: Vec<RestoredTask>,
        ..
    }
    valid |it| {
        ensure!(all_distinct(it.tasks.iter().map(|task| &task.task_id)), Invalid, "two tasks have the same task_id");
        let mut earlier = std::collections::BTreeSet::new();
        for task in &it.tasks {
            let has_parent = task.parent_task_id.as_ref().is_none_or(|parent| earlier.contains(parent));
            ensure!(has_parent, Invalid, "the task {} comes before its parent", task.task_id);
            earlier.insert(&task.task_id);
        }
    }

    /// A task as it once was.
    pub struct RestoredTask {
        /// Its id.
        task_id: TaskId,
        /// What is to be done.
        title: String => not_blank,
        ..
        /// The task that it is part of.
        parent_task_id: Option<TaskId>,
        /// The sort of task.
        kind: String,
        /// How it stood.
        status: TaskStatus,
        /// Anything else to know.
        notes: String,
        /// How far it was.
        progress: String,
        /// What blocked it.
        block_reason: String,
        /// The result of its review.
        review_status: Option<ReviewStatus>,
        /// What the review said.
        review_summary: String,
    }
}

impl TasksRestored {
    pub(crate) fn to(tasks: &Tasks) -> Self {
        let restored = |task: &Task| {
            RestoredTask::new(&task.task_id, &task.title)
                .parent_task_id(task.parent_task_id.clone())
                .kind(&task.kind)
                .status(task.status)
                .notes(&task.notes)
                .progress(&task.progress)
                .block_reason(&task.block_reason)
                .review_status(task.review_status)
                .review_summary(&task.review_summary)
        };
        Self::new(tasks.iter().map(restored).collect::<Vec<_>>())
    }
}

impl Rules for TasksRestored {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        only_if(*self != Self::to(&cx.state.tasks))
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        let tasks = self.tasks.iter().cloned().map(|task| {
            let present = state.tasks.get(&task.task_id);
            let completed_at_seq = present.and_then(|it| it.completed_at_seq).unwrap_or(event.sequence);
            Task {
                created_at_seq: present.map_or(event.sequence, |it| it.created_at_seq),
                updated_at_seq: event.sequence,
                completed_at_seq: (task.status == TaskStatus::Completed).then_some(completed_at_seq),
                task_id: task.task_id,
                parent_task_id: task.parent_task_id,
                children: Vec::new(),
                title: task.title,
                kind: task.kind,
                status: task.status,
                notes: task.notes,
                progress: task.progress,
                block_reason: task.block_reason,
                review_status: task.review_status,
                review_summary: task.review_summary,
            }
        });
        let tasks = tasks.collect();
        let gone = state.tasks.replace_all(tasks);
        state.forget_tasks(&gone);
    }
}
