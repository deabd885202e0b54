//! What a person does to the conversation: writing, stopping and going back.

use std::collections::BTreeSet;

use super::{Decide, Desk, Mail};
use crate::history::HistoryRewoundBefore;
use crate::inbox::{InputDequeued, InputQueued};
use crate::refusal::refusal;
use crate::tasks::TasksRestored;
use crate::turns::{TurnCanceled, UserMessage};
use crate::{Actor, Draft, InputId, Json, Refusal, Seq, SessionState, TurnId};

command! {
    /// Adds the user's message to the running turn, or begins a turn with it. Gives the turn.
    pub struct SendMessage {
        /// The message.
        pub message: UserMessage,
        /// Who wrote it; a user if absent.
        #[serde(default = "Actor::user")]
        pub actor: Actor,
    }

    /// Takes input off the queue and sends it as the user's message. Gives the turn.
    pub struct SendQueuedInput {
        /// The input.
        pub input_id: InputId,
    }

    /// Stops the work: no call of the turn starts after this, and the model is not asked again until there is a
    /// new message. Queued input waits for that too. Says whether there was anything to stop.
    pub struct Cancel {
        /// Why.
        #[serde(default)]
        pub reason: String,
        /// Who stops it.
        pub actor: Actor,
    }

    /// Goes back to before a message, also one that was compacted, and cancels the running turn.
    pub struct Rewind {
        /// The first message that goes.
        pub before: Seq,
        /// Whether the tasks go back too.
        #[serde(default)]
        pub tasks: bool,
        /// Who goes back.
        pub actor: Actor,
    }

    /// Appends events as one batch.
    pub struct Append {
        /// The events.
        #[cfg_attr(test, schemars(with = "Vec<crate::schema::json_schema::NewEvent>"))]
        pub events: Json,
        /// Makes a retry safe: a batch with a key that was used lately adds nothing.
        pub idempotency_key: Option<String>,
    }

    /// Gives the session's state.
    pub struct GetState {}
}

impl Desk<'_> {
    /// Whether there is queued input, and no cancel has come after it.
    pub(super) fn queued_input_is_due(&self) -> bool {
        let progress = &self.state.progress;
        let is_held_back = self.stopped_turn().is_some() && progress.canceled_at > progress.last_queued_at;
        !self.state.queued_input.is_empty() && !is_held_back
    }

    pub(super) fn send_queued(&mut self, input: &InputQueued, turn_id: &TurnId) {
        self.write(Draft::new(InputDequeued::new(&input.input_id)).actor(Actor::user()));
        self.write(Draft::new(UserMessage::new(&input.content)).turn(turn_id).actor(Actor::user()));
    }

    /// Cancels whatever could lead to another call or request, and says whether there was anything.
    pub(super) fn cancel(&mut self, reason: &str, actor: &Actor) -> bool {
        let state = self.state;
        // A host may have completed a turn and left its calls open.
        let mut turns: BTreeSet<TurnId> = state.open_calls.iter().map(|call| call.turn_id.clone()).collect();
        // Between two turns there is none to cancel, so an empty one takes the cancel.
        let would_go_on = self.purpose().is_ok()
            || self.queued_input_is_due()
            || self.goals_in_force().1.is_active() && self.stopped_turn().is_none();
        if state.running_turn().is_some() || would_go_on {
            turns.insert(state.current_turn());
        }
        self.cancel_turns(turns, reason, actor)
    }

    pub(super) fn cancel_turns(&mut self, turns: BTreeSet<TurnId>, reason: &str, actor: &Actor) -> bool {
        let reason = if reason.trim().is_empty() { "The user stopped the work." } else { reason };
        for turn_id in &turns {
            self.write(Draft::new(TurnCanceled::new(reason)).turn(turn_id).actor(actor.clone()));
        }
        !turns.is_empty()
    }
}

impl Decide for SendMessage {
    type Answer = TurnId;

    fn decide(self, desk: &mut Desk<'_>) -> Result<TurnId, Refusal> {
        let turn_id = desk.state.current_turn();
        desk.write(Draft::new(self.message).turn(&turn_id).actor(self.actor));
        Ok(turn_id)
    }
}

impl Decide for SendQueuedInput {
    type Answer = TurnId;

    fn decide(self, desk: &mut Desk<'_>) -> Result<TurnId, Refusal> {
        let (id, turn_id) = (self.input_id, desk.state.current_turn());
        let input =
            desk.state.queued_input.get(&id).ok_or_else(|| refusal!(NotFound, "{id} is not queued"))?;
        desk.send_queued(input, &turn_id);
        Ok(turn_id)
    }
}

impl Decide for Cancel {
    type Answer = bool;

    fn mail(&self) -> Mail {
        Mail::Hold
    }

    fn decide(self, desk: &mut Desk<'_>) -> Result<bool, Refusal> {
        let Self { reason, actor } = self;
        if desk.cancel(&reason, &actor) {
            return Ok(true);
        }
        // Another host may be at work that it has not pushed yet. Only an event on the remote stops its next start.
        let unseen = desk.around.others.shares_remote().then(|| desk.state.current_turn());
        Ok(desk.cancel_turns(unseen.into_iter().collect(), &reason, &actor))
    }
}

impl Decide for Rewind {
    type Answer = ();

    fn mail(&self) -> Mail {
        Mail::Hold
    }

    fn decide(self, desk: &mut Desk<'_>) -> Result<(), Refusal> {
        let Self { before, tasks, actor } = self;
        desk.write(Draft::new(HistoryRewoundBefore::new(before)).actor(actor.clone()));
        desk.cancel("The conversation was rewound.", &actor);
        // A message that does not exist is refused with the rewind itself.
        if let Some(sequence) = before.previous().filter(|_| tasks && before < desk.state.next_sequence()) {
            let earlier = desk.past.state_at(sequence)?;
            desk.write(Draft::new(TasksRestored::to(&earlier.tasks)).actor(actor));
        }
        Ok(())
    }
}

impl Decide for Append {
    type Answer = ();

    fn mail(&self) -> Mail {
        Mail::Hold
    }

    fn decide(self, desk: &mut Desk<'_>) -> Result<(), Refusal> {
        for draft in Draft::batch_from_json(self.events.as_str())? {
            desk.write(draft);
        }
        desk.effects.batch.idempotency_key = self.idempotency_key;
        Ok(())
    }
}

impl Decide for GetState {
    type Answer = Box<SessionState>;

    fn decide(self, desk: &mut Desk<'_>) -> Result<Self::Answer, Refusal> {
        Ok(Box::new(desk.state.clone()))
    }
}
