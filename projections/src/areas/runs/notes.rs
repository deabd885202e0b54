//! What a worker writes on its run's blackboard.

use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules, only_if};
use crate::schema::{choices, records};
use crate::{AttachmentId, Event, Json, RunId, SessionState, WorkerId};

const MAX_KEYWORDS: usize = 10;

choices! {
    /// What a reflection advises.
    pub enum ReflectionAction { Retry = "retry", Replan = "replan", Abort = "abort" }

    /// What a note on a run's timeline is about.
    pub enum NoteKind {
        StepStarted = "step_started", StepDone = "step_done", Retry = "retry", StepRetry = "step_retry",
        ReplanFailed = "replan_failed", Evaluation = "evaluation", MemoryRead = "memory_read",
        SkillsActivated = "skills_activated", ToolsAssigned = "tools_assigned", Finishing = "finishing",
        Status = "status", Error = "error",
    }
}

records! {
    /// Replaces how the run's request was classified.
    ///
    /// Refused unless the run is in progress (`conflict`) under this worker (`stale`).
    pub struct RunRouted {
        /// The run.
        run_id: RunId,
        /// The run's latest worker. It may be left out until the run is taken over.
        worker: Option<WorkerId>,
        ..
        /// How it will be handled.
        mode: String,
        /// Its subject.
        domain: String,
        /// How hard it is.
        complexity: Option<Json>,
        /// Anything else.
        detail: Option<Json>,
    }

    /// Adds a fact to the blackboard.
    ///
    /// Refused unless the run is in progress (`conflict`) under this worker (`stale`).
    pub struct RunFactAdded {
        /// The run.
        run_id: RunId,
        /// The run's latest worker. It may be left out until the run is taken over.
        worker: Option<WorkerId>,
        /// The fact.
        content: String => not_blank,
        /// At most 10 words by which it is found.
        keywords: Vec<String> => not_empty no_blank_items,
        ..
        /// Who found it.
        author: String,
    }
    valid |it| {
        ensure!(it.keywords.len() <= MAX_KEYWORDS, Invalid, "keywords: at most {MAX_KEYWORDS} are allowed");
    }

    /// Adds a reflection on a failure to the blackboard.
    ///
    /// Refused unless the run is in progress (`conflict`) under this worker (`stale`).
    pub struct RunReflectionAdded {
        /// The run.
        run_id: RunId,
        /// The run's latest worker. It may be left out until the run is taken over.
        worker: Option<WorkerId>,
        /// What happened.
        summary: String => not_blank,
        /// What to do.
        action: ReflectionAction,
        ..
        /// What the cause may be.
        hypotheses: Vec<String>,
        /// What it is.
        root_cause: String,
        /// Anything else.
        detail: Option<Json>,
    }

    /// Cuts the run's trajectory to `from_index` steps, then adds these.
    ///
    /// Refused unless the run is in progress (`conflict`) under this worker (`stale`), or if the trajectory is
    /// shorter than `from_index` (`invalid`).
    pub struct RunTrajectoryWritten {
        /// The run.
        run_id: RunId,
        /// The run's latest worker. It may be left out until the run is taken over.
        worker: Option<WorkerId>,
        /// How many steps are kept.
        #[read(or_default)] from_index: u64,
        /// The new steps.
        #[read(or_default)] steps: Vec<Json>,
        ..
    }

    /// Adds a note to the run's timeline.
    ///
    /// Refused unless the run is in progress (`conflict`) under this worker (`stale`), or if a retry's data has
    /// no `attempt` and `max_attempts` (`invalid`).
    pub struct RunNoteAdded {
        /// The run.
        run_id: RunId,
        /// The run's latest worker. It may be left out until the run is taken over.
        worker: Option<WorkerId>,
        /// What it is about.
        kind: NoteKind,
        ..
        /// What it says.
        data: Option<Json>,
    }
    valid |it| {
        if matches!(it.kind, NoteKind::Retry | NoteKind::StepRetry) {
            it.data.clone().unwrap_or_default().decode::<Attempts>().map_err(|refusal| refusal.within("data"))?;
        }
    }

    /// Takes a document off the run's blackboard, or is a no-op.
    ///
    /// Refused if the run is unknown (`not_found`).
    pub struct RunAttachmentRemoved {
        /// The run.
        run_id: RunId,
        /// The document.
        attachment_id: AttachmentId,
        ..
    }
}

#[derive(serde::Deserialize)]
#[serde(expecting = "an object with attempt and max_attempts")]
struct Attempts {
    #[serde(rename = "attempt")]
    _attempt: u64,
    #[serde(rename = "max_attempts")]
    _max_attempts: u64,
}

/// These need a live run, and change only its blackboard.
macro_rules! blackboard_writes {
    ($($event:ty),+) => {$(
        impl Rules for $event {
            fn admit(&mut self, cx: &Admission<'_>) -> Admit {
                cx.ensure_run_writable(&self.run_id, self.worker.as_ref())
            }

            fn apply(&self, state: &mut SessionState, event: &Event) {
                state.catalog.note_activity(event);
            }
        }
    )+};
}
blackboard_writes!(RunRouted, RunFactAdded, RunReflectionAdded, RunNoteAdded);

impl Rules for RunTrajectoryWritten {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.ensure_run_writable(&self.run_id, self.worker.as_ref())?;
        let steps = cx.state.find_run(&self.run_id)?.trajectory_len;
        ensure!(self.from_index <= steps, Invalid, "from_index: the trajectory has only {steps} steps");
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.update_run(&self.run_id, event, |run| {
            run.trajectory_len =
                run.trajectory_len.min(self.from_index).saturating_add(self.steps.len() as u64);
        });
    }
}

impl Rules for RunAttachmentRemoved {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        only_if(cx.state.find_run(&self.run_id)?.attachments.contains(&self.attachment_id))
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.update_run(&self.run_id, event, |run| run.attachments.retain(|id| *id != self.attachment_id));
    }
}
