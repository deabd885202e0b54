//! What stays live of a run.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::Completion;
use crate::planning::BoardSet;
use crate::refusal::{ensure, refusal};
use crate::rules::{Admission, Admit};
use crate::schema::choices;
use crate::values::keyed;
use crate::{AttachmentId, Event, GoalId, Json, Refusal, RunId, Seq, SessionState, Timestamp, WorkerId};

choices! {
    /// How a run stands. It is *unfinished* while in progress or failed.
    #[derive(Default)]
    pub enum RunStatus {
        #[default] InProgress = "in_progress", Completed = "completed", Failed = "failed", Canceled = "canceled",
    }

    /// What a host that starts up should make of a session's runs.
    pub enum RunState {
        /// No run is unfinished.
        Idle = "idle",
        /// A live worker has it.
        Running = "running",
        /// Its worker is gone.
        Interrupted = "interrupted",
        /// It failed, for the run's `reason`, and can be resumed.
        Resumable = "resumable",
    }
}

/// A run, without its bodies. Those are on its [`Blackboard`](super::Blackboard).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    /// Its id.
    pub run_id: RunId,
    /// How it stands.
    pub status: RunStatus,
    /// The host instance that last took it.
    pub worker: WorkerId,
    /// Whether another worker had it before. From then on, every write must name its worker.
    pub taken_over: bool,
    /// The goal that it serves.
    pub goal_id: Option<GoalId>,
    /// The host's options for it.
    pub options: Option<Json>,
    /// Its plan.
    pub board: Option<BoardSet>,
    /// The documents that were sent to it.
    pub attachments: Vec<AttachmentId>,
    /// How much it achieved, once finished.
    pub completion: Option<Completion>,
    /// Why it ended as it did.
    pub reason: String,
    /// How many tries it took.
    pub attempt_count: u64,
    /// How many steps its trajectory has.
    pub trajectory_len: u64,
    /// When it started.
    pub started_at: Timestamp,
    /// When it ended.
    pub finished_at: Option<Timestamp>,
    /// The event that started it.
    pub started_at_seq: Seq,
    /// The event that started the next run.
    pub followed_at_seq: Option<Seq>,
}

keyed!(Run, run_id: RunId);

impl Run {
    /// The part of the log that its blackboard is folded from.
    pub fn range(&self) -> RangeInclusive<Seq> {
        self.started_at_seq..=self.followed_at_seq.unwrap_or(Seq(u64::MAX))
    }
}

impl SessionState {
    /// The run that is in progress or failed. There is at most one, and it is the latest.
    pub fn unfinished_run(&self) -> Option<&Run> {
        self.runs.last().filter(|run| matches!(run.status, RunStatus::InProgress | RunStatus::Failed))
    }

    /// Whether a run needs resuming, given the workers that are alive.
    pub fn run_state(&self, live_workers: &[WorkerId]) -> RunState {
        match self.unfinished_run() {
            None => RunState::Idle,
            Some(run) if run.status == RunStatus::Failed => RunState::Resumable,
            Some(run) if live_workers.contains(&run.worker) => RunState::Running,
            Some(_) => RunState::Interrupted,
        }
    }

    pub(super) fn find_run(&self, id: &RunId) -> Result<&Run, Refusal> {
        self.runs.get(id).ok_or_else(|| refusal!(NotFound, "there is no run {id}"))
    }

    pub(crate) fn update_run(&mut self, id: &RunId, event: &Event, change: impl FnOnce(&mut Run)) {
        self.catalog.note_activity(event);
        if let Some(run) = self.runs.get_mut(id) {
            change(run);
        }
    }

    pub(super) fn end_run(&mut self, id: &RunId, status: RunStatus, reason: &str, event: &Event) {
        self.update_run(id, event, |run| {
            (run.status, run.finished_at) = (status, Some(event.time));
            reason.clone_into(&mut run.reason);
        });
    }

    pub(crate) fn cancel_unfinished_run(&mut self, event: &Event) {
        if let Some(id) = self.unfinished_run().map(|run| run.run_id.clone()) {
            self.end_run(&id, RunStatus::Canceled, "The session was forked.", event);
        }
    }
}

impl<'a> Admission<'a> {
    pub(crate) fn run_in_progress(&self, id: &RunId) -> Result<&'a Run, Refusal> {
        let run = self.state.find_run(id)?;
        ensure!(run.status == RunStatus::InProgress, Conflict, "the run {id} is {}", run.status);
        Ok(run)
    }

    /// Keeps a late writer from undoing a cancel or a takeover.
    pub(super) fn ensure_run_writable(&self, id: &RunId, worker: Option<&WorkerId>) -> Admit {
        let run = self.run_in_progress(id)?;
        let is_its_worker = worker.map_or(!run.taken_over, |worker| *worker == run.worker);
        ensure!(is_its_worker, Stale, "the worker of {id} is {}", run.worker);
        Ok(())
    }
}
