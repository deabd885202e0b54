//! Boards and checklists.

use std::collections::{BTreeMap, BTreeSet};

use crate::refusal::{ensure, refusal};
use crate::rules::{Admission, Admit, Rules, only_if};
use crate::schema::marks::all_distinct;
use crate::schema::{choices, records};
use crate::tasks::{Task, TaskStatus, Tasks};
use crate::{Event, Json, Refusal, RunId, SessionState, TaskId};

choices! {
    /// How urgent a board's item is.
    pub enum Priority { High = "high", Medium = "medium", Low = "low" }
}

records! {
    /// Replaces the session's board, or a run's: an ordered view over tasks. Tasks that it drops keep their
    /// state. An equal board is a no-op.
    ///
    /// Refused if a task or the run is unknown (`not_found`); the run is not in progress (`conflict`); or a
    /// task appears twice, or dependencies leave
    /// the board or form a cycle (`invalid`).
    pub struct BoardSet {
        /// The tasks, in order.
        #[read(or_default)] items: Vec<BoardItem>,
        ..
        /// The run whose board this is.
        run_id: Option<RunId>,
        /// What the board is for.
        description: String,
    }
    valid |it| {
        it.validate_dependencies()?;
    }

    /// A task on a board.
    pub struct BoardItem {
        /// The task.
        task_id: TaskId,
        ..
        /// How urgent it is.
        priority: Option<Priority>,
        /// The tasks that must be completed first.
        depends_on: Vec<TaskId> => distinct,
        /// Whether it may run beside others.
        parallel: bool,
        /// Advice for whoever does it.
        hints: Option<Json>,
    }

    /// Replaces a task's checklist, or the session's. An equal list is a no-op.
    ///
    /// Refused if the task is unknown (`not_found`).
    pub struct ChecklistSet {
        /// The items.
        #[read(or_default)] items: Vec<ChecklistItem>,
        ..
        /// The task whose checklist this is.
        task_id: Option<TaskId>,
    }

    /// One line of a checklist.
    pub struct ChecklistItem {
        /// What is to be done.
        text: String => not_blank,
        /// Whether it is done.
        #[read(or_default)] done: bool,
        ..
    }
}

impl BoardSet {
    /// How many of its tasks are completed.
    pub fn completed_count(&self, tasks: &Tasks) -> usize {
        self.items.iter().filter(|item| tasks.has_status(&item.task_id, TaskStatus::Completed)).count()
    }

    /// Its pending tasks whose dependencies are all completed, in order.
    pub fn ready_tasks<'a>(&'a self, tasks: &'a Tasks) -> impl Iterator<Item = &'a Task> {
        let is_free =
            |item: &&BoardItem| item.depends_on.iter().all(|id| tasks.has_status(id, TaskStatus::Completed));
        let free = self.items.iter().filter(is_free).filter_map(|item| tasks.get(&item.task_id));
        free.filter(|task| task.status == TaskStatus::Pending)
    }

    pub(crate) fn has(&self, task_id: &TaskId) -> bool {
        self.items.iter().any(|item| item.task_id == *task_id)
    }

    /// Takes away the tasks that wait for nothing, again and again. A cycle is what is left.
    fn validate_dependencies(&self) -> Result<(), Refusal> {
        ensure!(all_distinct(self.items.iter().map(|item| &item.task_id)), Invalid, "a task appears twice");
        let mut waits: BTreeMap<_, _> =
            self.items.iter().map(|item| (&item.task_id, item.depends_on.len())).collect();
        let mut dependants = BTreeMap::<_, Vec<_>>::new();
        for item in &self.items {
            for needed in &item.depends_on {
                ensure!(
                    waits.contains_key(needed),
                    Invalid,
                    "{} depends on {needed}, which is not on the board",
                    item.task_id
                );
                dependants.entry(needed).or_default().push(&item.task_id);
            }
        }
        let mut free: Vec<_> = waits.extract_if(.., |_, count| *count == 0).map(|(id, _)| id).collect();
        while let Some(done) = free.pop() {
            for id in dependants.remove(done).unwrap_or_default() {
                waits.entry(id).and_modify(|count| *count -= 1);
                free.extend(waits.extract_if(id..=id, |_, count| *count == 0).map(|(id, _)| id));
            }
        }
        waits
            .keys()
            .next()
            .map_or(Ok(()), |id| Err(refusal!(Invalid, "{id} waits on a cycle of dependencies")))
    }
}

impl SessionState {
    /// A run's board, or with `None` the session's.
    pub fn board(&self, run_id: Option<&RunId>) -> Option<&BoardSet> {
        match run_id {
            Some(run_id) => self.runs.get(run_id)?.board.as_ref(),
            None => self.planning.board.as_ref(),
        }
    }

    pub(crate) fn forget_tasks(&mut self, gone: &BTreeSet<TaskId>) {
        for board in self.runs.iter_mut().filter_map(|run| run.board.as_mut()).chain(&mut self.planning.board)
        {
            board.items.retain(|item| !gone.contains(&item.task_id));
            board.items.iter_mut().for_each(|item| item.depends_on.retain(|id| !gone.contains(id)));
        }
        for id in gone {
            self.planning.task_checklists.remove(id);
            self.usage.task_fills.remove(id);
        }
    }
}

impl Rules for BoardSet {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        if let Some(run_id) = &self.run_id {
            cx.run_in_progress(run_id)?;
        }
        self.items.iter().try_for_each(|item| cx.ensure_task(&item.task_id))?;
        only_if(cx.state.board(self.run_id.as_ref()) != Some(self))
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        match &self.run_id {
            Some(run_id) => state.update_run(run_id, event, |run| run.board = Some(self.clone())),
            None => state.planning.board = Some(self.clone()),
        }
    }
}

impl Rules for ChecklistSet {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let planning = &cx.state.planning;
        let Some(task_id) = &self.task_id else { return only_if(planning.checklist != self.items) };
        cx.ensure_task(task_id)?;
        only_if(planning.task_checklists.get(task_id).map_or(&[][..], Vec::as_slice) != self.items)
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        match &self.task_id {
            Some(task_id) => _ = state.planning.task_checklists.insert(task_id.clone(), self.items.clone()),
            None => state.planning.checklist.clone_from(&self.items),
        }
    }
}
