//! Starting, ending and resuming a run.

use std::collections::BTreeMap;

use super::{Run, RunStatus};
use crate::refusal::{ensure, refusal};
use crate::rules::{Admission, Admit, Rules, Stop};
use crate::schema::{choices, records};
use crate::{Event, GoalId, Json, Refusal, RunId, SessionState, WorkerId};

choices! {
    /// How much a run achieved.
    pub enum Completion { Full = "full", Partial = "partial", Failed = "failed", Aborted = "aborted" }
}

records! {
    /// Starts a run.
    ///
    /// Refused if the id was used (`exists`) or another run is unfinished (`conflict`).
    pub struct RunStarted {
        /// Its id.
        run_id: RunId,
        /// What was asked.
        request: String => not_blank,
        /// The host instance that takes it.
        worker: WorkerId,
        ..
        /// The goal that it serves.
        goal_id: Option<GoalId>,
        /// The host's options, as an object.
        options: Option<Json>,
    }
    valid |it| {
        validate_options(it.options.as_ref())?;
    }

    /// Ends a run: `completed` if its completion is `full`, else `failed`. Withdraws its pending prompts,
    /// and closes the calls that waited on them.
    ///
    /// Refused unless the run is in progress (`conflict`) under this worker (`stale`).
    pub struct RunFinished {
        /// The run.
        run_id: RunId,
        /// The run's latest worker. It may be left out until the run is taken over.
        worker: Option<WorkerId>,
        /// How much it achieved.
        completion: Completion,
        ..
        /// Its answer.
        output: String,
        /// How many tries it took.
        attempt_count: u64,
        /// Why it ended so.
        reason: String,
    }

    /// Cancels a run for good, withdraws its pending prompts and closes its calls that have not started. With no
    /// unfinished run, it is a no-op.
    ///
    /// Refused if another run is the unfinished one (`stale`).
    pub struct RunCanceled {
        /// The run.
        run_id: RunId,
        ..
        /// Why.
        reason: String,
    }

    /// Hands the latest run to a worker, in progress again and with its blackboard.
    ///
    /// Refused if the run is unknown (`not_found`), canceled or not the latest (`conflict`).
    pub struct RunResumed {
        /// The run.
        run_id: RunId,
        /// The host instance that takes it.
        worker: WorkerId,
        ..
        /// Options, merged into the run's by key.
        options: Option<Json>,
    }
    valid |it| {
        validate_options(it.options.as_ref())?;
    }
}

type Options = BTreeMap<String, Json>;

fn validate_options(options: Option<&Json>) -> Result<(), Refusal> {
    options.map_or(Ok(()), |json| {
        json.decode::<Options>().map(drop).map_err(|refusal| refusal.within("options"))
    })
}

fn merge(old: Option<&Json>, new: &Json) -> Option<Json> {
    let merged: Options = old.into_iter().chain([new]).flat_map(Json::decode::<Options>).flatten().collect();
    Json::of(&merged).ok()
}

impl Rules for RunStarted {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        ensure!(!cx.state.runs.contains(&self.run_id), Exists, "the run {} exists", self.run_id);
        let unfinished = cx.state.unfinished_run();
        unfinished
            .map_or(Ok(()), |run| Err(refusal!(Conflict, "the run {} is unfinished", run.run_id).into()))
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.catalog.note_activity(event);
        if let Some(previous) = state.runs.iter_mut().next_back() {
            previous.followed_at_seq = Some(event.sequence);
        }
        state.runs.upsert(Run {
            run_id: self.run_id.clone(),
            worker: self.worker.clone(),
            goal_id: self.goal_id.clone(),
            options: self.options.clone(),
            started_at: event.time,
            started_at_seq: event.sequence,
            ..Run::default()
        });
    }
}

impl Rules for RunFinished {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.ensure_run_writable(&self.run_id, self.worker.as_ref())
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        let status =
            if self.completion == Completion::Full { RunStatus::Completed } else { RunStatus::Failed };
        state.end_run(&self.run_id, status, &self.reason, event);
        state.update_run(&self.run_id, event, |run| {
            (run.completion, run.attempt_count) = (Some(self.completion), self.attempt_count);
        });
    }
}

impl Rules for RunCanceled {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let unfinished = &cx.state.unfinished_run().ok_or(Stop::NoOp)?.run_id;
        ensure!(*unfinished == self.run_id, Stale, "the unfinished run is {unfinished}");
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.end_run(&self.run_id, RunStatus::Canceled, &self.reason, event);
    }
}

impl Rules for RunResumed {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let run = cx.state.find_run(&self.run_id)?;
        ensure!(run.status != RunStatus::Canceled, Conflict, "the run {} was canceled", run.run_id);
        ensure!(run.followed_at_seq.is_none(), Conflict, "a later run has followed {}", run.run_id);
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.update_run(&self.run_id, event, |run| {
            run.status = RunStatus::InProgress;
            run.taken_over |= run.worker != self.worker;
            run.worker = self.worker.clone();
            (run.finished_at, run.completion, run.reason) = Default::default();
            if let Some(options) = &self.options {
                run.options = merge(run.options.as_ref(), options);
            }
        });
    }
}
