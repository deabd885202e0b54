//! Events that reach across every area: clearing, forking and repairing.

use std::collections::BTreeSet;

use super::ForkPoint;
use crate::calls::OpenCall;
use crate::refusal::refusal;
use crate::rules::{Admission, Admit, Rules};
use crate::schema::records;
use crate::turns::{TurnState, TurnStatus};
use crate::{Event, Refusal, Seq, SessionId, SessionState, TurnId};

records! {
    /// Starts the conversation afresh. Empties the history, file tracking, allowing grants, planning, board,
    /// verification, queued input, staged attachments and context fill, and closes open calls. Deny rules and all
    /// else stay.
    ///
    /// Refused while a turn is running or a run is unfinished (`conflict`).
    pub struct SessionCleared { .. }

    /// A fork's first own event. Cancels running turns, open calls and the unfinished run, withdraws what is
    /// pending, pauses an active goal, and counts the usage so far as inherited. Drops allowing grants, the
    /// model, fill, flags, file tracking, staged attachments, queued input and live executions.
    pub struct SessionForked {
        /// The session that was forked.
        source_id: SessionId,
        /// The last event that the two share.
        source_seq: Seq,
        /// The fork's title.
        title: String => not_blank,
        ..
        /// Whether allowing grants are kept.
        keep_grants: bool,
        /// The turns that were running or had open calls, sorted. Admission works it out.
        interrupted_turns: Vec<TurnId>,
    }

    /// Stands in for an event that damage destroyed. That may have been a revocation, so no check allows
    /// anything until a user sets the permission mode again.
    pub struct Lost { .. }

    /// Names a range of events that a repair could not save. It suspends the permissions too, because a user who
    /// set the mode between the gap and the repair did not know of the loss.
    pub struct LogRepaired {
        /// The first that was lost.
        from: Seq,
        /// The last that was lost.
        through: Seq,
        /// Where the damaged bytes were kept.
        saved_as: String => not_blank,
        ..
    }
}

impl SessionState {
    /// Checks that a fork here would interrupt nothing.
    ///
    /// # Errors
    ///
    /// `conflict`, naming the running turn, unfinished run or pending request.
    #[doc(hidden)]
    pub fn ensure_idle(&self) -> Result<(), Refusal> {
        self.ensure_not_working()?;
        self.pending.last().map_or(Ok(()), |pending| Err(refusal!(Conflict, "{} is pending", pending.id)))
    }

    fn ensure_not_working(&self) -> Result<(), Refusal> {
        match (self.turns.iter().rfind(|turn| turn.status == TurnStatus::Running), self.unfinished_run()) {
            (Some(turn), _) => Err(refusal!(Conflict, "the turn {} is running", turn.turn_id)),
            (_, Some(run)) => Err(refusal!(Conflict, "the run {} is unfinished", run.run_id)),
            (None, None) => Ok(()),
        }
    }

    /// Drops what neither a cleared session nor a fork carries on with.
    fn drop_leftovers(&mut self) {
        self.recent_replies = Default::default();
        self.queued_input.clear();
        self.staged_attachments.clear();
        self.permissions.approved_executions.clear();
        self.usage.fill = None;
        self.usage.task_fills.clear();
    }
}

impl Rules for SessionCleared {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        Ok(cx.state.ensure_not_working()?)
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.drop_leftovers();
        state.permissions.drop_allowing_grants();
        state.planning.clear();
        state.verification = Default::default();
        state.conversation.clear(event.sequence);
    }
}

impl SessionForked {
    pub(crate) fn interrupts(&self, turn_id: &TurnId) -> bool {
        self.interrupted_turns.binary_search(turn_id).is_ok()
    }
}

impl Rules for SessionForked {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let running = cx.state.turns.iter().filter(|turn| turn.status == TurnStatus::Running);
        let with_calls =
            cx.state.open_calls.iter().chain(cx.state.stopped.calls.iter()).map(|call| &call.turn_id);
        let turns: BTreeSet<_> = running.map(|turn| &turn.turn_id).chain(with_calls).collect();
        self.interrupted_turns = turns.into_iter().cloned().collect();
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.drop_leftovers();
        if !self.keep_grants {
            state.permissions.drop_allowing_grants();
        }
        self.interrupted_turns.iter().for_each(|turn_id| state.interrupt_turn(turn_id, event));
        state.cancel_unfinished_run(event);
        state.goals.pause_for_fork(event);
        state.usage.inherit();
        state.executions.jobs.clear();
        state.import = None;
        state.provenance = Default::default();
        state.family = Default::default();

        let settings = &mut state.settings;
        [&mut settings.model, &mut settings.provider, &mut settings.family]
            .into_iter()
            .for_each(String::clear);
        let catalog = &mut state.catalog;
        catalog.title.clone_from(&self.title);
        (catalog.pinned, catalog.archived) = (false, false);
        catalog.forked_from =
            Some(ForkPoint { session_id: self.source_id.clone(), sequence: self.source_seq });
    }

    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        if turn.status == TurnStatus::Running && self.interrupts(&turn.turn_id) {
            turn.cancel("The session was forked.", event.sequence);
        }
    }
}

impl SessionState {
    fn suspend_permissions(&mut self) {
        self.permissions.suspended = true;
        self.permissions.approved_executions.clear();
        self.open_calls.iter_mut().for_each(OpenCall::void_approvals);
    }
}

impl Rules for Lost {
    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.suspend_permissions();
    }
}

impl Rules for LogRepaired {
    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.suspend_permissions();
    }
}
