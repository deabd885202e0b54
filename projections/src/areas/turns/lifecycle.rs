//! How a turn retries and ends.

use super::{EntryKind, TurnState, TurnStatus};
use crate::calls::{Stop, StopCause};
use crate::refusal::ensure;
use crate::rules::Rules;
use crate::schema::{choices, records};
use crate::{Event, Seq, SessionState, Timestamp};

choices! {
    /// Why the host gave up on a turn.
    pub enum TurnErrorCode {
        ProviderRequestLimit = "provider_request_limit", NoProgress = "no_progress", BudgetExceeded = "budget_exceeded",
    }
}

records! {
    /// Sets the turn running again, even a finished one, and drops its previews and half-streamed calls.
    ///
    /// Refused if `attempt` exceeds `max_attempts` (`invalid`).
    pub struct TurnRetryScheduled {
        /// What went wrong.
        message: String => not_blank,
        /// Which attempt is next.
        attempt: u64 => positive,
        /// How many are allowed.
        max_attempts: u64,
        /// When it will be made.
        retry_at: Timestamp,
        ..
    }
    valid |it| {
        ensure!(it.attempt <= it.max_attempts, Invalid, "max_attempts: must be at least attempt");
    }

    /// Completes the turn. Pending requests stay pending.
    pub struct TurnDone { .. }

    /// Fails the turn, and stops its calls that have not started. Their requests are withdrawn, and others stay.
    pub struct TurnError {
        /// What went wrong.
        message: String => not_blank,
        ..
        /// Whether trying again could help.
        retryable: bool,
        /// Why the host gave up.
        code: Option<TurnErrorCode>,
    }

    /// Cancels the turn: clears its error, drops its requests and unused approvals, closes its open calls
    /// and fails its waiting handoffs. Grants and background processes stay.
    pub struct TurnCanceled {
        /// Why.
        message: String => not_blank,
        ..
    }
}

impl Rules for TurnRetryScheduled {
    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.set_turn_status(event, TurnStatus::Running);
    }

    fn apply_to_turn(&self, turn: &mut TurnState, _: &Event) {
        turn.status = TurnStatus::Running;
        turn.streaming_text.clear();
        turn.retry = Some(self.clone());
        turn.tool_calls.retain(|call| {
            call.is_real()
                || call.result.handoff_id.is_some()
                || turn.requests.iter().any(|request| request.call_id() == Some(&call.call_id))
        });
    }
}

impl Rules for TurnDone {
    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.set_turn_status(event, TurnStatus::Completed);
    }

    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.finish(TurnStatus::Completed, event.sequence);
    }
}

impl Rules for TurnError {
    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.set_turn_status(event, TurnStatus::Failed);
    }

    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.finish(TurnStatus::Failed, event.sequence);
        turn.error = Some(self.clone());
        turn.log(EntryKind::Error, event.sequence, &self.message);
    }
}

impl Rules for TurnCanceled {
    fn apply(&self, state: &mut SessionState, event: &Event) {
        let Some(turn_id) = &event.turn_id else { return };
        state.set_turn_status(event, TurnStatus::Canceled);
        state.permissions.approved_executions.retain(|approved| approved.turn_id != *turn_id);
        state.executions.jobs.retain(|job| job.turn_id != *turn_id || job.pid.is_some());
    }

    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.cancel(&self.message, event.sequence);
    }
}

impl TurnState {
    pub(crate) fn cancel(&mut self, message: &str, sequence: Seq) {
        self.finish(TurnStatus::Canceled, sequence);
        self.error = None;
        self.transcript.retain(|entry| entry.kind != EntryKind::Error);
        self.handoffs.iter_mut().for_each(|handoff| handoff.fail_if_waiting(message));
        self.requests.clear();
        // These include calls that were only previewed, which never came to life.
        let stop = Stop { cause: StopCause::TurnCanceled, sequence, message: message.into() };
        for call in self.tool_calls.iter_mut() {
            call.stop(&stop);
        }
    }
}
