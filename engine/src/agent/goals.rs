//! Goals, runs and the results of tasks.

use crate::commands::{AbandonGoal, EnsureGoal, Pause, RecordTaskResult, Resume, SupersedeRun};
use crate::goals::Budget;
use crate::planning::TaskResultRecorded;
use crate::runs::RunStarted;
use crate::{Actor, Result, Session};

/// Each can also fail with the errors of [`append_batch`](Self::append_batch).
impl Session {
    /// Sets the goal, unless the session has one with this objective. That one keeps its status, budget and
    /// counters, so calling this at every start neither revives a finished goal nor refills a budget.
    ///
    /// # Errors
    ///
    /// `exists` if another goal is unfinished.
    pub fn ensure_goal(&mut self, objective: &str, budget: Budget) -> Result<()> {
        self.run(EnsureGoal { objective: objective.into(), budget })
    }

    /// Pauses the goal, or the attached route's. No call starts and no request goes out, in sub-agents too, until
    /// it is [resumed](Self::resume).
    ///
    /// # Errors
    ///
    /// `not_found` if there is no unfinished goal, `conflict` if it is out of budget, and `forbidden` for an agent.
    pub fn pause(&mut self, actor: Actor) -> Result<()> {
        self.run(Pause { actor })
    }

    /// Continues the loop without a new message. An unfinished goal becomes active again. If the last turn was
    /// canceled, failed or was refused, a new turn begins.
    ///
    /// # Errors
    ///
    /// `conflict` if the goal is out of budget, and `forbidden` for an agent.
    pub fn resume(&mut self, actor: Actor) -> Result<()> {
        self.run(Resume { actor })
    }

    /// Cancels the goal and the unfinished run. Pausing the goal instead leaves the run resumable.
    ///
    /// # Errors
    ///
    /// `not_found` if there is no goal, and `forbidden` for an agent.
    pub fn abandon_goal(&mut self, note: &str, actor: Actor) -> Result<()> {
        self.run(AbandonGoal { note: note.into(), actor })
    }

    /// Starts a run, canceling the unfinished one if there is one.
    ///
    /// # Errors
    ///
    /// `exists` if the id was used.
    pub fn supersede_run(&mut self, run: RunStarted, actor: Actor) -> Result<()> {
        self.run(SupersedeRun { run, actor })
    }

    /// Records a task's result, and completes the task if the outcome is `completed`, or else blocks it.
    ///
    /// # Errors
    ///
    /// `not_found` if the task is unknown, and `conflict` if it has a part that is not completed.
    pub fn record_task_result(&mut self, result: TaskResultRecorded) -> Result<()> {
        self.run(RecordTaskResult { result })
    }
}
