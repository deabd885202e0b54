//! What each event does. Every payload implements [`Rules`] beside its declaration.

use crate::history::History;
use crate::ledger::Outline;
use crate::refusal::ensure;
use crate::turns::TurnState;
use crate::{Actor, ActorKind, Event, Refusal, Scope, Seq, SessionId, SessionState, TurnId};

pub(crate) trait Rules {
    /// Compares a valid draft with the current state. It may fill in what the state decides, such as a
    /// new task's id, so that replay need not decide it again.
    fn admit(&mut self, _cx: &Admission<'_>) -> Admit {
        Ok(())
    }

    /// The effect on what is live. Replay calls this without admitting, so it must take anything.
    fn apply(&self, _state: &mut SessionState, _event: &Event) {}

    /// The effect on the event's turn.
    fn apply_to_turn(&self, _turn: &mut TurnState, _event: &Event) {}
}

pub(crate) type Admit = Result<(), Stop>;

/// Why a draft goes no further.
#[derive(Debug)]
pub(crate) enum Stop {
    Refused(Refusal),
    /// It would change nothing, so nothing is written.
    NoOp,
    /// The rule needs the past. The ledger loads it and asks again.
    NeedsOutline,
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// Drops the draft unless it changes something.
pub(crate) fn only_if(changes_something: bool) -> Admit {
    if changes_something { Ok(()) } else { Err(Stop::NoOp) }
}

/// What an admission rule may look at.
pub(crate) struct Admission<'a> {
    pub(crate) session_id: &'a SessionId,
    pub(crate) state: &'a SessionState,
    pub(crate) outline: Option<&'a Outline>,
    pub(crate) turn_id: Option<&'a TurnId>,
    pub(crate) actor: Option<&'a Actor>,
    pub(crate) scope: Option<&'a Scope>,
}

impl<'a> Admission<'a> {
    /// The sequence that the draft will get.
    pub(crate) fn sequence(&self) -> Seq {
        self.state.next_sequence()
    }

    /// The past. The first call on a handle replays the log, so common paths do without it.
    pub(crate) fn outline(&self) -> Result<&'a Outline, Stop> {
        self.outline.ok_or(Stop::NeedsOutline)
    }

    /// The shape of the history, which is the largest part of the past.
    pub(crate) fn history(&self) -> Result<&'a History, Stop> {
        self.outline()?.history.as_ref().ok_or(Stop::NeedsOutline)
    }

    pub(crate) fn forbid_named_agents(&self, action: &str) -> Admit {
        Ok(forbid_named_agents(self.actor, action)?)
    }

    pub(crate) fn forbid_agents(&self, action: &str) -> Admit {
        Ok(forbid_agents(self.actor, action)?)
    }
}

/// An unknown actor is refused wherever an agent is.
pub(crate) fn forbid_agents(actor: Option<&Actor>, action: &str) -> Result<(), Refusal> {
    let trusted = actor.is_some_and(|actor| actor.kind != ActorKind::Agent);
    ensure!(trusted, Forbidden, "only an actor of kind `user` or `system` may {action}");
    Ok(())
}

/// For what hosts commonly do with no actor, but a model must not do in its own name.
pub(crate) fn forbid_named_agents(actor: Option<&Actor>, action: &str) -> Result<(), Refusal> {
    ensure!(actor.is_none_or(|actor| actor.kind != ActorKind::Agent), Forbidden, "an agent may not {action}");
    Ok(())
}
