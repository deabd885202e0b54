//! Given / when / then, with no store.

use super::laws::fold;
use super::recorder::Recorder;
use crate::{Batch, Draft, Projection, Refusal, RefusalCode};

/// Starts a test from a session with the root `/w` and these events, which are numbered from 1.
///
/// ```
/// # use sessionlog_projections::{RefusalCode, SessionState, tasks::*, testkit::given};
/// given([TaskCreated::new("Build").task_id("build")])
///     .when(TaskCompleted::new("deploy"))
///     .then_refused(RefusalCode::NotFound)
///     .when(TaskCompleted::new("build"))
///     .then(|state: &SessionState| assert_eq!(state.tasks.get("build").unwrap().status, TaskStatus::Completed));
/// ```
///
/// # Panics
///
/// If one of the events is refused.
#[track_caller]
pub fn given(drafts: impl IntoIterator<Item: Into<Draft>>) -> Scenario {
    let mut recorder = Recorder::new();
    let outcome = recorder.append(Batch::new(drafts));
    Scenario { recorder, outcome }.accepted()
}

/// A test in progress. Its `then` methods panic when they do not hold.
#[derive(Debug)]
pub struct Scenario {
    recorder: Recorder,
    outcome: Result<usize, Refusal>,
}

impl Scenario {
    /// Tries to append a draft.
    #[must_use]
    #[track_caller]
    pub fn when(self, draft: impl Into<Draft>) -> Self {
        let Self { mut recorder, .. } = self.accepted();
        Self { outcome: recorder.append([draft].into()), recorder }
    }

    /// Asserts that the draft was accepted, and hands any projection of the session to `check`.
    #[track_caller]
    pub fn then<P: Projection>(self, check: impl FnOnce(&P)) -> Self {
        let scenario = self.accepted();
        check(&fold(scenario.recorder.events()));
        scenario
    }

    /// Asserts that the draft was refused with this code.
    #[track_caller]
    pub fn then_refused(self, code: RefusalCode) -> Self {
        assert_eq!(self.outcome.as_ref().map_err(|refusal| refusal.code), Err(code), "{:?}", self.outcome);
        Self { outcome: Ok(0), ..self }
    }

    /// Asserts that the draft was accepted and appended nothing.
    #[track_caller]
    pub fn then_no_op(self) -> Self {
        assert_eq!(self.outcome, Ok(0), "expected a no-op");
        self
    }

    #[track_caller]
    fn accepted(self) -> Self {
        assert_eq!(self.outcome.as_ref().err(), None, "a draft was refused");
        self
    }
}
