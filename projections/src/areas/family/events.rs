//! The events by which relatives learn of each other. The loop writes them.

use crate::goals::Spending;
use crate::permissions::PermissionMode;
use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules, only_if};
use crate::schema::{choices, records};
use crate::{CallId, Cost, Event, Seq, SessionId, SessionState, TurnId};

choices! {
    /// Why an ancestor keeps a sub-agent from working.
    pub enum Hold { OutOfBudget = "out_of_budget", Paused = "paused" }
}

records! {
    /// Names the session of the sub-agent that does a call's work. After a crash, that call is taken up again and
    /// not settled as `outcome_unknown`.
    ///
    /// Refused if the call is not running (`conflict`).
    pub struct ChildStarted {
        /// The call's turn.
        turn_id: TurnId,
        /// The call.
        call_id: CallId,
        /// The sub-agent's session.
        session_id: SessionId,
        ..
    }

    /// Notes how much of a sub-agent's spending has been counted here, so that it is counted once.
    pub struct ChildSpendingSeen {
        /// The sub-agent, which may be a sub-agent's own.
        session_id: SessionId,
        /// All that it has spent itself.
        total: Spending,
        ..
    }

    /// Replaces what a sub-agent's ancestors allow it. Each limit is on all that this session has spent itself. No
    /// change is a no-op.
    ///
    /// Refused for an agent (`forbidden`).
    #[derive(Default)]
    pub struct AllowanceCopied {
        ..
        /// Why it may not work at all.
        hold: Option<Hold>,
        /// The tokens that it may use.
        tokens: Option<u64>,
        /// The model calls that it may make.
        model_calls: Option<u64>,
        /// What it may cost.
        cost: Option<Cost>,
        /// How long its model and its tools may work, in milliseconds.
        active_ms: Option<u64>,
        /// What it has taken over from each ancestor, its parent first.
        ancestors: Vec<Ancestor>,
    }

    /// How far a sub-agent has followed one of its ancestors.
    pub struct Ancestor {
        /// The ancestor.
        session_id: SessionId,
        /// The last of its deny rules and cancels that was followed.
        through: Seq,
        /// Its mode at the time.
        mode: PermissionMode,
        ..
    }
}

impl Rules for ChildStarted {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let is_running = cx.state.open_call(&self.turn_id, &self.call_id).is_some_and(|it| it.has_started());
        ensure!(is_running, Conflict, "the call {} is not running", self.call_id);
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        if let Some(call) = state.open_calls.get_mut(&(self.turn_id.clone(), self.call_id.clone())) {
            call.child = Some(self.session_id.clone());
            state.family.unfinished.insert(self.session_id.clone());
        }
    }
}

impl Rules for ChildSpendingSeen {
    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.family.spent.insert(self.session_id.clone(), self.total);
    }
}

impl Rules for AllowanceCopied {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.forbid_agents("change its allowance")?;
        only_if(cx.state.family.allowance.as_ref() != Some(self))
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.family.allowance = Some(self.clone());
    }
}
