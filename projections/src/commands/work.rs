//! Runs and the results of tasks.

use super::{Decide, Desk};
use crate::planning::{TaskOutcome, TaskResultRecorded};
use crate::runs::{RunCanceled, RunStarted};
use crate::tasks::{TaskBlocked, TaskCompleted};
use crate::{Actor, Draft, Payload, Refusal, SessionState};

command! {
    /// Starts a run, and cancels the unfinished one if there is one.
    pub struct SupersedeRun {
        /// The new run.
        pub run: RunStarted,
        /// Who starts it.
        pub actor: Actor,
    }

    /// Records a task's result, and completes the task if the outcome is `completed`, or else blocks it.
    pub struct RecordTaskResult {
        /// The result.
        pub result: TaskResultRecorded,
    }
}

pub(super) fn cancel_run(state: &SessionState, reason: &str) -> Option<Draft> {
    Some(RunCanceled::new(&state.unfinished_run()?.run_id).reason(reason).into())
}

impl Decide for SupersedeRun {
    type Answer = ();

    fn decide(self, desk: &mut Desk<'_>) -> Result<(), Refusal> {
        if let Some(canceled) = cancel_run(desk.state, &format!("Superseded by {}.", self.run.run_id)) {
            desk.write(canceled.actor(self.actor.clone()));
        }
        desk.write(Draft::new(self.run).actor(self.actor));
        Ok(())
    }
}

impl Decide for RecordTaskResult {
    type Answer = ();

    fn decide(self, desk: &mut Desk<'_>) -> Result<(), Refusal> {
        let mut result = self.result;
        result.fill_in_summary();
        let status: Payload = match (result.outcome, result.summary.trim()) {
            (TaskOutcome::Completed, summary) => TaskCompleted::new(&result.task_id).summary(summary).into(),
            (outcome, "") => TaskBlocked::new(&result.task_id, outcome.as_str()).into(),
            (_, summary) => TaskBlocked::new(&result.task_id, summary).into(),
        };
        desk.write(result);
        desk.write(status);
        Ok(())
    }
}
