//! The events of the loop.

use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules, only_if};
use crate::schema::records;
use crate::{Event, Json, RouteKey, Seq, SessionState, Sha256, codec};

records! {
    /// Begins a turn that no message begins, such as the next one toward a goal.
    pub struct TurnStarted { .. }

    /// Says that the model was sent the context as it was after one event. The notices stay at that place in every
    /// later context, and a result that the request did not have is added as a note.
    ///
    /// Refused if there is no such event yet (`not_found`).
    pub struct RequestSent {
        /// The last event that the request was built from.
        point: Seq,
        ..
        /// What it newly told the model about the goal and the tasks.
        notices: Vec<String>,
        /// A hash of what the model now knows about the goal. It is empty if there is nothing to know.
        goal_hash: String,
        /// The same for the open tasks.
        tasks_hash: String,
        /// Whether it was part of the work on a goal, and not just the answer to a message.
        for_goal: bool,
    }

    /// Says that the `assistant_reply` directly after it answers an earlier state of the conversation. The reply
    /// stands there in the history, before the messages that came while the model was writing it.
    ///
    /// Refused if there is no such event yet (`not_found`).
    pub struct ReplyPlaced {
        /// The last event that its request was built from.
        point: Seq,
        ..
        /// Whether the conversation went on without the reply, which then answers nothing.
        superseded: bool,
    }

    /// Replaces the limits of the loop. A limit that is absent is off. No change is a no-op.
    ///
    /// Refused for an actor of kind `agent` (`forbidden`).
    #[derive(Default)]
    pub struct LoopLimitsSet {
        ..
        /// How many replies may follow a person's message before a `step_limit` prompt asks whether to go on.
        max_steps: Option<u64> => positive,
        /// How many replies in a row may make exactly the same calls. One more fails the turn.
        max_identical_calls: Option<u64> => positive,
        /// How many requests in a row may fail before the turn does; 5 if absent.
        max_failures: Option<u64> => positive,
        /// The size of context at which `next_step` compacts it.
        max_context_tokens: Option<u64> => positive,
        /// How much of the latest messages that compaction keeps; a quarter of `max_context_tokens` if absent.
        keep_tokens: Option<u64>,
    }

    /// Replaces the system prompt and the tools. Every context has them from now on, so that any past request can be
    /// rebuilt. No change is a no-op, so a host can append it at every start.
    ///
    /// Refused for an actor of kind `agent` (`forbidden`).
    pub struct InstructionsSet {
        /// The system prompt.
        #[read(or_default)] instructions: String,
        ..
        /// The tools, each as `{"name", "description", "input_schema"}` or in a provider's own form.
        tools: Vec<Json>,
    }

    /// Attaches a route, or with no key detaches it. The loop then charges the route's goal, tells the model of it
    /// and obeys it. No change is a no-op.
    ///
    /// Refused for an actor of kind `agent` (`forbidden`).
    pub struct RouteAttached {
        /// The route.
        key: Option<RouteKey>,
        ..
    }

    /// A command that waits for the session's writer.
    pub struct CommandPosted {
        /// The idempotency key of the batch that carries it out, by which that happens once.
        key: String => not_blank,
        /// The command, as `sessionlog drive` takes it.
        command: Json,
        ..
    }

    /// Follows a `tool_exec_start` in a store that is tied to a remote. Two hosts can therefore never push the same
    /// start, and a host that did not write this waits for the call.
    pub struct StartClaimed {
        /// A random number.
        token: u64,
        ..
    }
}

impl Admission<'_> {
    pub(crate) fn ensure_event(&self, sequence: Seq) -> Admit {
        ensure!(sequence < self.sequence(), NotFound, "there is no event {sequence}");
        Ok(())
    }
}

impl Rules for TurnStarted {}

impl Rules for CommandPosted {}

impl Rules for StartClaimed {
    fn apply(&self, state: &mut SessionState, event: &Event) {
        let start = event.sequence.previous();
        for call in
            state.open_calls.iter_mut().filter(|call| call.has_started() && call.started_at_seq == start)
        {
            call.is_claimed = true;
        }
    }
}

impl Rules for RequestSent {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.ensure_event(self.point)
    }
}

impl Rules for ReplyPlaced {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.ensure_event(self.point)
    }
}

impl Rules for LoopLimitsSet {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.forbid_named_agents("change the loop's limits")?;
        only_if(*self != cx.state.settings.limits)
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.settings.limits = self.clone();
    }
}

impl InstructionsSet {
    fn hash(&self) -> Sha256 {
        Sha256::of(codec::encode_state(self).unwrap_or_default())
    }
}

impl Rules for InstructionsSet {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.forbid_named_agents("change its instructions")?;
        only_if(cx.state.progress.instructions.is_none_or(|(_, hash)| hash != self.hash()))
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.progress.instructions = Some((event.sequence, self.hash()));
    }
}

impl Rules for RouteAttached {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.forbid_named_agents("attach or detach a route")?;
        only_if(self.key != cx.state.settings.route)
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.settings.route.clone_from(&self.key);
    }
}
