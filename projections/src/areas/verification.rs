//! Verifying the work.

use serde::{Deserialize, Serialize};

// Their home is `inbox`. Programs name them by this path too.
pub use crate::inbox::{InputDequeued, InputQueued};
use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules, only_if};
use crate::schema::{choices, records};
use crate::{Event, SessionState};

const DEFAULT_MAX_ATTEMPTS: u64 = 3;

choices! {
    /// How a verification ended.
    pub enum VerificationOutcome { Passed = "passed", Failed = "failed", Skipped = "skipped", Error = "error" }
}

/// The current round of attempts to verify the work.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verification {
    /// The latest attempt, or 0 between rounds.
    pub attempt: u64,
    /// How many are allowed.
    pub max_attempts: u64,
    /// Whether that attempt is still running.
    pub running: bool,
    /// How the last one ended.
    pub last: Option<VerificationFinished>,
    /// Whether a person has spoken since the attempt began.
    pub(crate) superseded: bool,
}

/// What the host should do about verification.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum VerificationNext {
    /// Nothing has failed.
    Idle,
    /// Wait for the attempt to end.
    Running,
    /// The user has said something: answer that instead.
    Superseded,
    /// Every attempt has failed.
    Exhausted,
    /// Make this attempt.
    Retry(u64),
}

impl SessionState {
    /// What the host should do about verification.
    pub fn verification_next(&self) -> VerificationNext {
        match self.verification {
            Verification { attempt: 0, .. } => VerificationNext::Idle,
            Verification { running: true, .. } => VerificationNext::Running,
            Verification { superseded, .. } if superseded || !self.queued_input.is_empty() => {
                VerificationNext::Superseded
            }
            Verification { attempt, max_attempts, .. } if attempt >= max_attempts => {
                VerificationNext::Exhausted
            }
            Verification { attempt, .. } => VerificationNext::Retry(attempt + 1),
        }
    }
}

records! {
    /// Begins an attempt to verify the work.
    ///
    /// Refused if one is running, this is not the next, or the last allowed was made (`conflict`).
    pub struct VerificationStarted {
        /// The previous attempt plus one.
        attempt: u64 => positive,
        ..
        /// How many are allowed. By default as many as at the previous attempt, or 3.
        max_attempts: Option<u64> => positive,
    }

    /// Ends the attempt. Any outcome but `failed` also ends the round.
    ///
    /// Refused if none is running (`conflict`).
    pub struct VerificationFinished {
        /// How it ended.
        outcome: VerificationOutcome,
        ..
        /// What it found.
        summary: String,
    }

    /// Ends the round of attempts, or is a no-op.
    pub struct VerificationReset { .. }
}

impl Rules for VerificationStarted {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let Verification { attempt: previous, max_attempts, running, .. } = cx.state.verification;
        let usual = if previous == 0 { DEFAULT_MAX_ATTEMPTS } else { max_attempts };
        let (attempt, max) = (self.attempt, *self.max_attempts.get_or_insert(usual));
        ensure!(!running, Conflict, "attempt {previous} is still running");
        ensure!(attempt <= max, Conflict, "all {max} attempts are used");
        ensure!(
            previous.checked_add(1) == Some(attempt),
            Conflict,
            "attempt {attempt} does not follow {previous}"
        );
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        let (attempt, max_attempts) = (self.attempt, self.max_attempts.unwrap_or(DEFAULT_MAX_ATTEMPTS));
        let last = state.verification.last.take();
        state.verification = Verification { attempt, max_attempts, running: true, last, superseded: false };
    }
}

impl Rules for VerificationFinished {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        ensure!(cx.state.verification.running, Conflict, "no verification is running");
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        let verification = &mut state.verification;
        (verification.running, verification.last) = (false, Some(self.clone()));
        if self.outcome != VerificationOutcome::Failed {
            verification.attempt = 0;
        }
    }
}

impl Rules for VerificationReset {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        only_if(cx.state.verification.attempt > 0)
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.verification = Verification::default();
    }
}
