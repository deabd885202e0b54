//! Tasks as they stand.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::ReviewStatus;
use crate::refusal::{ensure, refusal};
use crate::schema::choices;
use crate::values::keyed;
use crate::{Event, MAX_NESTING, Ordered, Refusal, Seq, TaskId};

choices! {
    /// How a task stands.
    #[derive(Default)]
    pub enum TaskStatus {
        #[default] Pending = "pending", InProgress = "in_progress", Blocked = "blocked", Completed = "completed",
    }
}

/// A task.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Task {
    /// Its id.
    pub task_id: TaskId,
    /// The task that it is part of.
    pub parent_task_id: Option<TaskId>,
    /// Its direct parts, oldest first.
    pub children: Vec<TaskId>,
    /// What is to be done.
    pub title: String,
    /// The sort of task.
    pub kind: String,
    /// How it stands.
    pub status: TaskStatus,
    /// Anything else to know.
    pub notes: String,
    /// How far it is, or once completed its summary.
    pub progress: String,
    /// What blocks it.
    pub block_reason: String,
    /// The result of its review.
    pub review_status: Option<ReviewStatus>,
    /// What the review said.
    pub review_summary: String,
    /// The event that created it.
    pub created_at_seq: Seq,
    /// The event that last changed it.
    pub updated_at_seq: Seq,
    /// The event that completed it.
    pub completed_at_seq: Option<Seq>,
}

keyed!(Task, task_id: TaskId);

/// A session's tasks.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tasks {
    items: Ordered<Task>,
    in_progress: BTreeSet<TaskId>,
    /// Kept so that no id is used twice.
    removed: BTreeSet<TaskId>,
}

impl std::ops::Deref for Tasks {
    type Target = Ordered<Task>;

    fn deref(&self) -> &Ordered<Task> {
        &self.items
    }
}

impl Tasks {
    /// The task, its parent, that one's parent, and so on.
    pub fn lineage(&self, task_id: &TaskId) -> impl Iterator<Item = &Task> {
        std::iter::successors(self.get(task_id), |task| self.get(task.parent_task_id.as_ref()?))
            .take(MAX_NESTING)
    }

    pub(crate) fn find(&self, id: &TaskId) -> Result<&Task, Refusal> {
        self.get(id).ok_or_else(|| refusal!(NotFound, "there is no task {id}"))
    }

    pub(crate) fn has_status(&self, id: &TaskId, status: TaskStatus) -> bool {
        self.get(id).is_some_and(|task| task.status == status)
    }

    pub(super) fn is_taken(&self, id: &TaskId) -> bool {
        self.contains(id) || self.removed.contains(id)
    }

    pub(super) fn free_id(&self, sequence: Seq) -> TaskId {
        let numbered = (2_u64..).map(|n| format!("task-{sequence}-{n}"));
        let mut ids = [format!("task-{sequence}")].into_iter().chain(numbered).map(TaskId::from);
        ids.find(|id| !self.is_taken(id)).unwrap_or_default()
    }

    /// Refuses to start a task beside one in progress that is neither its ancestor nor its descendant.
    pub(super) fn ensure_one_chain(&self, id: &TaskId, parent: Option<&TaskId>) -> Result<(), Refusal> {
        let descends =
            |from: &TaskId, ancestor: &TaskId| self.lineage(from).any(|task| task.task_id == *ancestor);
        for other in &self.in_progress {
            let related = descends(other, id) || parent.is_some_and(|parent| descends(parent, other));
            ensure!(
                related,
                Conflict,
                "the task {other} is in progress, and this session allows one chain only"
            );
        }
        Ok(())
    }

    pub(super) fn insert(&mut self, task: Task) {
        if let Some(parent) = task.parent_task_id.as_ref().and_then(|parent| self.items.get_mut(parent)) {
            parent.children.push(task.task_id.clone());
        }
        if task.status == TaskStatus::InProgress {
            self.in_progress.insert(task.task_id.clone());
        }
        self.items.upsert(task);
    }

    pub(super) fn update(&mut self, id: &TaskId, event: &Event, change: impl FnOnce(&mut Task)) {
        let Some(task) = self.items.get_mut(id) else { return };
        change(task);
        task.updated_at_seq = event.sequence;
        if task.status == TaskStatus::InProgress {
            self.in_progress.insert(id.clone());
        } else {
            self.in_progress.remove(id);
        }
    }

    /// Puts these tasks in place of all that there are, and returns the ids that are gone.
    pub(super) fn replace_all(&mut self, tasks: Vec<Task>) -> BTreeSet<TaskId> {
        let mut gone: BTreeSet<TaskId> = self.iter().map(|task| task.task_id.clone()).collect();
        self.items.clear();
        self.in_progress.clear();
        for task in tasks {
            gone.remove(&task.task_id);
            self.removed.remove(&task.task_id);
            self.insert(task);
        }
        self.removed.extend(gone.iter().cloned());
        gone
    }

    /// Removes a task and its descendants, and returns their ids.
    pub(super) fn remove(&mut self, id: &TaskId) -> BTreeSet<TaskId> {
        if let Some(parent) = self.get(id).and_then(|task| task.parent_task_id.clone())
            && let Some(parent) = self.items.get_mut(&parent)
        {
            parent.children.retain(|child| child != id);
        }
        let (mut gone, mut doomed) = (BTreeSet::new(), vec![id.clone()]);
        while let Some(id) = doomed.pop() {
            if let Some(task) = self.items.remove(&id) {
                doomed.extend(task.children);
                self.in_progress.remove(&id);
                gone.insert(id);
            }
        }
        self.removed.extend(gone.iter().cloned());
        gone
    }
}
