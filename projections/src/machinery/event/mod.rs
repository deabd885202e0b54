//! Drafts, and the events that they become.

mod json;
pub(crate) mod kind;
mod table;
#[cfg(test)]
mod upcast_tests;

use serde::{Deserialize, Serialize};

pub(crate) use self::kind::Class;
pub use self::kind::UnknownEvent;
pub use self::table::{Kind, Payload};
use crate::refusal::ensure;
use crate::schema::marks::check;
use crate::schema::{choices, records};
use crate::{IntoField, Refusal, RunId, Seq, SessionId, TaskId, Timestamp, TurnId};

choices! {
    /// Who is behind an event.
    pub enum ActorKind {
        /// A person.
        User = "user",
        /// The model. It may not widen its own permissions or loosen its goal.
        Agent = "agent",
        /// The host program.
        System = "system",
    }
}

records! {
    /// Who did it, as the host says. An event without an actor is trusted no more than an agent's.
    pub struct Actor {
        /// A person, the model or the host.
        kind: ActorKind,
        ..
        /// Which one.
        name: String,
    }

    /// The piece of work that an event belongs to.
    pub struct Scope {
        /// The run.
        run_id: RunId,
        ..
        /// The task, for a sub-agent's events. They stay out of the session's history.
        task_id: Option<TaskId>,
        /// Which try at the task this is.
        attempt: Option<u64>,
    }
}

impl Actor {
    /// A person.
    pub fn user() -> Self {
        Self::new(ActorKind::User)
    }

    /// The model.
    pub fn agent() -> Self {
        Self::new(ActorKind::Agent)
    }

    /// The host program.
    pub fn system() -> Self {
        Self::new(ActorKind::System)
    }
}

/// An event that is not yet in a log. Any payload converts into one.
///
/// ```
/// # use sessionlog_projections::{Actor, Draft, goals::GoalSet, turns::UserMessage};
/// let goal = Draft::new(GoalSet::new("g1", "Ship it").token_budget(900)).actor(Actor::user());
/// let message = Draft::new(UserMessage::new("hello")).turn("t1");
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Draft {
    /// What happened.
    pub payload: Payload,
    /// The turn, which most events of a conversation need.
    pub turn_id: Option<TurnId>,
    /// The run and task.
    pub scope: Option<Scope>,
    /// Who did it.
    pub actor: Option<Actor>,
    /// When it happened, if not now.
    pub time: Option<Timestamp>,
    /// Whether it repeats another session's history, so that its usage is counted apart.
    pub inherited: bool,
}

impl Draft {
    /// A draft with nothing but its payload.
    pub fn new(payload: impl Into<Payload>) -> Self {
        Self {
            payload: payload.into(),
            turn_id: None,
            scope: None,
            actor: None,
            time: None,
            inherited: false,
        }
    }

    /// Sets the turn.
    #[must_use]
    pub fn turn(self, turn_id: impl IntoField<Option<TurnId>>) -> Self {
        Self { turn_id: turn_id.into_field(), ..self }
    }

    /// Sets the run and task.
    #[must_use]
    pub fn scope(self, scope: impl Into<Option<Scope>>) -> Self {
        Self { scope: scope.into(), ..self }
    }

    /// Sets who did it.
    #[must_use]
    pub fn actor(self, actor: impl Into<Option<Actor>>) -> Self {
        Self { actor: actor.into(), ..self }
    }

    /// Sets when it happened.
    #[must_use]
    pub fn time(self, time: impl Into<Option<Timestamp>>) -> Self {
        Self { time: time.into(), ..self }
    }

    /// Marks it as a repeat of another session's history.
    #[must_use]
    pub fn inherited(self, inherited: bool) -> Self {
        Self { inherited, ..self }
    }

    /// Checks everything that can be checked without a session's state, and puts the draft in the form in which it
    /// would be stored. Appending does this too; call it to refuse a form before you have a session.
    ///
    /// # Errors
    ///
    /// `invalid`, naming the field.
    pub fn validate(&mut self) -> Result<(), Refusal> {
        let class = self.payload.kind().class();
        if !class.keeps_turn() {
            self.turn_id = None;
        }
        check("turn_id", &mut self.turn_id, &[])?;
        check("scope", &mut self.scope, &[])?;
        check("actor", &mut self.actor, &[])?;
        ensure!(self.turn_id.is_some() || !class.needs_turn(), Invalid, "turn_id: must be given");
        self.payload.validate()
    }

    /// The event that this would be at a sequence, with no validation or admission. It lets a projection be fed
    /// from somewhere other than a store.
    pub fn into_event(self, sequence: Seq, now: Timestamp) -> Event {
        let Self { payload, turn_id, scope, actor, time, inherited } = self;
        let time = time.unwrap_or(now);
        Event { sequence, time, turn_id, scope, actor, inherited, payload, batch_key: None, live_index: None }
    }
}

impl<P: Into<Payload>> From<P> for Draft {
    fn from(payload: P) -> Self {
        Self::new(payload)
    }
}

/// The same event again, with its time, for another log.
impl From<Event> for Draft {
    fn from(event: Event) -> Self {
        let Event { payload, turn_id, scope, actor, time, inherited, .. } = event;
        Self { payload, turn_id, scope, actor, time: Some(time), inherited }
    }
}

/// Something that happened. It holds no session id, because forks share their events.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// Its place in the log. An ephemeral event has the sequence of the durable one before it.
    pub sequence: Seq,
    /// When it happened.
    pub time: Timestamp,
    /// The turn that it belongs to or came from.
    pub turn_id: Option<TurnId>,
    /// The run and task.
    pub scope: Option<Scope>,
    /// Who did it.
    pub actor: Option<Actor>,
    /// Whether it repeats another session's history.
    pub inherited: bool,
    /// What happened.
    pub payload: Payload,
    pub(crate) batch_key: Option<BatchKey>,
    pub(crate) live_index: Option<u64>,
}

impl Event {
    /// Which kind of event this is.
    pub fn kind(&self) -> Kind {
        self.payload.kind()
    }

    /// An id that is unique in the store: `<session>:<sequence>`, or `<session>:live:<n>` if ephemeral.
    pub fn id(&self, session: &SessionId) -> String {
        match self.live_index {
            Some(index) => format!("{session}:live:{index}"),
            None => format!("{session}:{}", self.sequence),
        }
    }

    pub(crate) fn run_id(&self) -> Option<&RunId> {
        self.scope.as_ref().map(|scope| &scope.run_id)
    }

    /// The task of the sub-agent whose event this is.
    pub(crate) fn task_id(&self) -> Option<&TaskId> {
        self.scope.as_ref()?.task_id.as_ref()
    }
}

/// A batch's idempotency key. Its last event carries it, so that the log remembers it through a crash.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BatchKey {
    pub(crate) key: String,
    pub(crate) event_count: u64,
}
