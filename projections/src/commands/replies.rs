//! Recording what came of a request: a reply or a failure.

use serde::{Deserialize, Serialize};

use super::desk::Charge;
use super::requests::Errand;
use super::{Decide, Desk, Ticket};
use crate::calls::{Disposition, ToolExecEnd};
use crate::context::{Api, ModelReply, Stream};
use crate::goals::Spending;
use crate::history::{ContextItemExcluded, Message, Role};
use crate::refusal::{ensure, refusal};
use crate::replies::AssistantReply;
use crate::schema::choices;
use crate::steps::{Purpose, ReplyPlaced};
use crate::turns::{TurnDone, TurnError, TurnErrorCode, TurnStatus};
use crate::usage::{
    ContextFillRecorded, RequestKind, Tally, TurnProviderUsageRecorded, TurnProviderUsageReported,
    UsageItemized,
};
use crate::{Actor, CallId, Draft, GoalId, Json, Refusal, Sha256, TurnId};

/// After this many replies in a row that stopped early, the turn fails.
const MAX_EARLY_STOPS: u64 = 3;
const DEFAULT_MAX_FAILURES: u64 = 5;

choices! {
    /// What became of a reply. Unless it is a repeat, it was charged.
    pub enum Recorded {
        /// It is part of the conversation.
        Added = "added",
        /// It had been recorded before, so nothing was written.
        Repeat = "repeat",
        /// Its turn was canceled or has failed. It is kept, and none of its calls runs.
        Late = "late",
        /// The conversation went on or went back without it, or it was a summary that cannot be used. The model
        /// will not see it, and none of its calls runs.
        Unused = "unused",
    }
}

/// Why a request got no reply. Text converts into one that may be tried again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Failure {
    /// What went wrong.
    message: String,
    /// Whether asking again cannot help, so that the turn fails at once.
    #[serde(default)]
    fatal: bool,
    /// What the request used all the same: the fields of `turn_provider_usage_reported`, less `step` and `attempt`.
    #[serde(default, deserialize_with = "crate::usage::unnumbered")]
    #[cfg_attr(test, schemars(with = "Option<Json>"))]
    usage: Option<Box<TurnProviderUsageReported>>,
}

impl Failure {
    /// The request may be tried again: the next step asks the model anew.
    pub fn retry(message: impl ToString) -> Self {
        Self { message: message.to_string(), fatal: false, usage: None }
    }

    /// Asking again cannot help, as with a bad key. The turn fails.
    pub fn fatal(message: impl ToString) -> Self {
        Self { fatal: true, ..Self::retry(message) }
    }

    /// Sets the tokens that the request used although it failed.
    #[must_use]
    pub fn usage(self, usage: TurnProviderUsageReported) -> Self {
        Self { usage: Some(Box::new(usage)), ..self }
    }
}

command! {
    /// Records a reply in one batch: its content and calls, its usage, the charge to the goal, and the end of the
    /// turn if it ends one. Give either `reply`, or `response` and `api`.
    pub struct RecordReply {
        /// The request that it answers. Without one, it answers the latest `context` or request that has had no reply,
        /// or else the present state.
        pub ticket: Option<Ticket>,
        /// The reply, in this library's form.
        pub reply: Option<ModelReply>,
        /// The provider's response, as it came. For a stream, whole or dropped, a string with the text of its events.
        pub response: Option<Json>,
        /// The API that gave `response`.
        pub api: Option<Api>,
    }

    /// Records that a request failed, with its cost. The model is asked again unless the turn fails. The same
    /// failure of the same request adds nothing.
    pub struct FailRequest {
        /// The request.
        pub ticket: Ticket,
        /// What went wrong.
        pub failure: Failure,
    }
}

/// Where a reply goes, given what has happened since its request was built.
struct Destination {
    turn_id: TurnId,
    recorded: Recorded,
}

impl Decide for RecordReply {
    type Answer = Recorded;

    fn decide(self, desk: &mut Desk<'_>) -> Result<Recorded, Refusal> {
        let reply = match (self.reply, self.response, self.api) {
            (Some(reply), None, _) => reply,
            (None, Some(response), Some(api)) => match response.decode::<String>() {
                Ok(events) => {
                    let mut stream = Stream::new(api);
                    stream.feed(events.as_bytes())?;
                    stream.finish()?
                }
                Err(_) => ModelReply::parse(api, response.as_str())?,
            },
            _ => return Err(refusal!(Invalid, "give either reply, or response and api")),
        };
        let (progress, fingerprint) = (&desk.state.progress, fingerprint(&reply.reply)?);
        // If a reply was appended as a plain event, that has answered the context.
        let context = match self.ticket {
            Some(_) => None,
            None => desk.memory.unanswered_context.take(),
        };
        let context = context.filter(|(ticket, _)| progress.last_reply_at <= Some(ticket.point));
        let out = desk
            .memory
            .request_out()
            .filter(|out| context.is_none() && progress.last_reply_at <= Some(out.point));
        let (ticket, unwritten) = match (self.ticket.or(out.cloned()), context) {
            (Some(ticket), _) => (ticket, None),
            (None, Some((ticket, request))) => (ticket, Some(request)),
            (None, None) => {
                let is_last =
                    progress.last_reply_key.as_ref().is_some_and(|key| key.starts_with(&fingerprint));
                if is_last && reply.reply.reply_id != "" {
                    return Ok(Recorded::Repeat);
                }
                (desk.ticket_for_the_present(), None)
            }
        };
        desk.take_back(&ticket)?;
        let key = format!("{fingerprint}@{}", ticket.point);
        if desk.state.batch_with_key(&key).is_some() {
            return Ok(Recorded::Repeat);
        }

        let recorded = match ticket.errand {
            Errand::Summary { through } => desk.record_summary(&ticket, through, reply, &key)?,
            Errand::Turn(purpose) => desk.record_reply(&ticket, purpose, reply, &key)?,
        };
        if let Some(request) = unwritten.filter(|_| recorded != Recorded::Unused) {
            desk.write(request);
        }
        desk.effects.batch.idempotency_key = Some(key);
        Ok(recorded)
    }
}

impl Decide for FailRequest {
    type Answer = ();

    fn decide(self, desk: &mut Desk<'_>) -> Result<(), Refusal> {
        let (Self { ticket, failure }, state) = (self, desk.state);
        desk.take_back(&ticket)?;
        let key = format!("{}@{}", fingerprint(&failure)?, ticket.point);
        if state.batch_with_key(&key).is_some() {
            return Ok(());
        }
        desk.effects.batch.idempotency_key = Some(key);
        let Destination { turn_id, recorded } = desk.destination(&ticket);
        let message = match failure.message.trim() {
            "" => "The request failed.",
            message => message,
        };
        desk.write_failed_attempt(&ticket, &turn_id, message, !failure.fatal);
        desk.write_usage(
            &ticket,
            &turn_id,
            failure.usage.map(|usage| *usage),
            None,
            &format!("failure-{}", state.next_sequence()),
            0,
        );

        let failures = state.progress.failures.saturating_add(1);
        let gives_up = failures >= state.settings.limits.max_failures.unwrap_or(DEFAULT_MAX_FAILURES);
        // The turn can go on without a summary.
        let is_needed = recorded == Recorded::Added && matches!(ticket.errand, Errand::Turn(_));
        // What the user wrote meanwhile gets a request of its own.
        let has_new_message = state.progress.last_message_at > Some(ticket.point);
        if is_needed && (failure.fatal || gives_up) && !has_new_message {
            let error = TurnError::new(message).retryable(!failure.fatal);
            desk.write(Draft::new(error).turn(turn_id).actor(Actor::system()));
        }
        Ok(())
    }
}

impl Desk<'_> {
    /// Checks a ticket, and stops waiting for its request.
    fn take_back(&mut self, ticket: &Ticket) -> Result<(), Refusal> {
        let is_ours =
            ticket.session_id == *self.around.session_id && ticket.point < self.state.next_sequence();
        ensure!(
            is_ours,
            Invalid,
            "the request was made from event {} of {}",
            ticket.point,
            ticket.session_id
        );
        self.memory.release_request(ticket.point);
        Ok(())
    }

    fn destination(&self, ticket: &Ticket) -> Destination {
        let (state, point) = (self.state, Some(ticket.point));
        let progress = &state.progress;
        let own_turn = ticket.turn_id.as_ref().and_then(|id| state.turns.get(id));
        let stopped_since = progress.last_stop.as_ref().filter(|(at, _)| Some(*at) > point);
        let stopped_turn = (own_turn.into_iter())
            .chain(stopped_since.and_then(|(_, id)| state.turns.get(id)))
            .find(|turn| matches!(turn.status, TurnStatus::Canceled | TurnStatus::Failed));

        // Placed at its point, it would change a request that has been sent since, or undo a rewind.
        if progress.rewound_at.max(progress.last_reply_at).max(progress.last_request_point) > point {
            let turn = own_turn.or(state.turns.last());
            let turn_id = turn.map_or_else(|| state.current_turn(), |turn| turn.turn_id.clone());
            return Destination { turn_id, recorded: Recorded::Unused };
        }
        match stopped_turn {
            Some(turn) => Destination { turn_id: turn.turn_id.clone(), recorded: Recorded::Late },
            None => Destination { turn_id: state.current_turn(), recorded: Recorded::Added },
        }
    }

    fn record_reply(
        &mut self,
        ticket: &Ticket,
        purpose: Purpose,
        mut model_reply: ModelReply,
        key: &str,
    ) -> Result<Recorded, Refusal> {
        let Destination { turn_id, recorded } = self.destination(ticket);
        let progress = &self.state.progress;
        let is_unused = recorded == Recorded::Unused;
        if is_unused || progress.last_input_at > Some(ticket.point) {
            self.write(ReplyPlaced::new(ticket.point).superseded(is_unused));
        }
        self.give_ids_of_its_own(&mut model_reply.reply, &turn_id);
        let hands_back = model_reply.ends_turn();
        let aftermath = match recorded {
            Recorded::Added => self.aftermath(ticket, purpose, &model_reply.reply, hands_back)?,
            _ => Vec::new(),
        };
        let ends_turn = aftermath.iter().any(|draft| draft.payload.kind() == crate::Kind::TurnDone);

        let sequence = self.next_sequence();
        let ModelReply { reply, usage, itemized, .. } = model_reply;
        self.write(Draft::new(reply).turn(&turn_id).actor(Actor::agent()));
        let fill = usage.as_ref().and_then(|usage| self.fill_after(usage, itemized.as_ref()));
        self.write_usage(ticket, &turn_id, usage, itemized, key, u64::from(hands_back));
        if is_unused {
            self.write(ContextItemExcluded::new(sequence, "The conversation went on without this reply."));
            return Ok(recorded);
        }
        if let Some(fill) = fill {
            self.write(fill);
        }
        self.acknowledge_notice(ticket);
        let goes_on = aftermath.is_empty() || ends_turn && self.goals_in_force().1.is_active();
        for draft in aftermath {
            self.write(draft.turn(&turn_id));
        }
        // `next_step` asks by itself, but `should_continue` cannot write.
        if recorded == Recorded::Added && goes_on && !ticket.is_from_next_step {
            self.ask_at_step_limit(progress.steps.saturating_add(1), Some(&turn_id));
        }
        Ok(recorded)
    }

    /// What follows a reply that is part of a running turn: the turn's end, its failure, or nothing.
    fn aftermath(
        &mut self,
        ticket: &Ticket,
        purpose: Purpose,
        reply: &AssistantReply,
        hands_back: bool,
    ) -> Result<Vec<Draft>, Refusal> {
        let progress = &self.state.progress;
        let fail = |message: String| {
            let error = TurnError::new(message).code(TurnErrorCode::NoProgress);
            vec![Draft::new(error).actor(Actor::system())]
        };
        let mut drafts = Vec::new();
        if purpose == Purpose::WrapUp {
            for (call_id, block) in reply.tool_calls() {
                let result = ToolExecEnd::new(call_id, &block.tool_name)
                    .succeeded(false)
                    .disposition(Disposition::NotStarted)
                    .error("This call never started: the work on the goal had ended.");
                drafts.push(Draft::new(result).actor(Actor::system()));
            }
        } else if progress.early_stops_after(reply.ending()) >= MAX_EARLY_STOPS {
            return Ok(fail(format!("{MAX_EARLY_STOPS} replies in a row stopped early.")));
        } else if let Some(limit) = self.repeats_too_often(reply)? {
            return Ok(fail(format!("The model made the same calls more than {limit} times in a row.")));
        }
        // What the user wrote meanwhile is answered next, in the same turn.
        let has_new_message = progress.last_message_at > Some(ticket.point);
        if (hands_back || purpose == Purpose::WrapUp) && !has_new_message {
            drafts.push(TurnDone::new().into());
        }
        Ok(drafts)
    }

    /// The limit on identical calls, if this reply would pass it.
    fn repeats_too_often(&mut self, reply: &AssistantReply) -> Result<Option<u64>, Refusal> {
        let Some(limit) = self.state.settings.limits.max_identical_calls else { return Ok(None) };
        let calls: Vec<_> = reply.tool_calls().map(|(_, block)| (&block.tool_name, &block.input)).collect();
        let is_same = |message: &Message| {
            message
                .tool_calls()
                .map(|call| (&call.block.tool_name, &call.block.input))
                .eq(calls.iter().copied())
        };
        if calls.is_empty() {
            return Ok(None);
        }
        let earlier = self.past.history()?.messages().rev().filter(|message| message.role() != Role::Tool);
        Ok((earlier.take_while(|message| is_same(message)).count() as u64 >= limit).then_some(limit))
    }

    /// Replaces ids that are already in use, since some servers repeat them. A repeated reply id would join two
    /// messages, and a repeated call id would take over a call that has not ended.
    fn give_ids_of_its_own(&self, reply: &mut AssistantReply, turn_id: &TurnId) {
        let (state, sequence) = (self.state, self.next_sequence());
        let is_earlier_turn =
            state.turns.contains(turn_id) && state.turns.last().is_some_and(|it| it.turn_id != *turn_id);
        if reply.reply_id == "" {
            reply.reply_id = format!("reply-{sequence}").into();
        } else if is_earlier_turn
            || state.progress.may_have_reply_id(turn_id, &reply.reply_id)
            || state.conversation.last_reply.as_ref() == Some(&reply.reply_id)
        {
            reply.reply_id = format!("{}-{sequence}", reply.reply_id).into();
        }
        for block in &mut reply.blocks {
            let Some(call_id) = block.tool_call_id() else { continue };
            let key = (turn_id.clone(), call_id.clone());
            if state.open_calls.contains(&key) || state.stopped.calls.contains(&key) {
                block.call_id = Some(CallId::from(format!("{call_id}-{sequence}")));
            }
        }
    }

    pub(super) fn write_failed_attempt(
        &mut self,
        ticket: &Ticket,
        turn_id: &TurnId,
        error: &str,
        retryable: bool,
    ) {
        let state = self.state;
        let attempt = state.progress.failures.saturating_add(1);
        let record = TurnProviderUsageRecorded::new(state.conversation.next_step(turn_id), attempt)
            .kind(ticket.errand.request_kind())
            .request_started(true)
            .error(error)
            .retryable(retryable);
        self.write(Draft::new(record).turn(turn_id).actor(Actor::system()));
    }

    /// Writes what one model call used, and charges it.
    pub(super) fn write_usage(
        &mut self,
        ticket: &Ticket,
        turn_id: &TurnId,
        usage: Option<TurnProviderUsageReported>,
        itemized: Option<UsageItemized>,
        charge_id: &str,
        turns: u64,
    ) {
        let state = self.state;
        let mut own = Spending::new().model_calls(1);
        if let Some(mut usage) = usage {
            usage.step = state.conversation.next_step(turn_id);
            if state.progress.failures > 0 {
                usage.attempt = state.progress.failures.saturating_add(1);
            }
            if ticket.errand.request_kind() != RequestKind::Agent {
                usage.kind = ticket.errand.request_kind();
            }
            // A report with an id that was counted would replace that one.
            if state.usage.has_request_id(&usage.request_id) {
                usage.request_id = format!("{}-{}", usage.request_id, state.next_sequence());
            }
            own = Spending::of(&Tally::of(&usage));
            self.write(Draft::new(usage).turn(turn_id));
            if let Some(itemized) = itemized {
                self.write(itemized);
            }
        }
        let model_ms = self.now().millis_since(ticket.issued_at);
        let active_ms = model_ms.saturating_add(state.progress.tool_ms);
        self.charge(charge_id, Charge { own, turns, active_ms, sub_agents: None });
    }

    /// How full the context window is after a reply, if its size is known.
    fn fill_after(
        &self,
        usage: &TurnProviderUsageReported,
        itemized: Option<&UsageItemized>,
    ) -> Option<ContextFillRecorded> {
        // A report that sums several passes over the context says little about its size.
        let stated = itemized.map(|itemized| itemized.context_tokens).filter(|tokens| *tokens > 0);
        let used = stated.unwrap_or(usage.input_tokens.saturating_add(usage.output_tokens));
        let earlier = self.state.usage.fill.as_ref();
        let max = self.state.settings.limits.max_context_tokens.or(earlier.map(|fill| fill.effective_max))?;
        let fill = ContextFillRecorded::new(used, max).window(earlier.map_or(0, |fill| fill.window));
        (used > 0).then_some(fill)
    }

    fn acknowledge_notice(&mut self, ticket: &Ticket) {
        let (owner, goals) = self.goals_in_force();
        let is_current = |id: &GoalId| goals.current.as_ref().is_some_and(|goal| goal.goal_id == *id);
        if let Some(delivered) = ticket.notice.as_ref().filter(|notice| is_current(&notice.goal_id)) {
            self.write_for(owner, delivered.clone());
        }
    }
}

/// Covers the content as well as the id, because some servers give every reply the same id.
fn fingerprint(outcome: &impl Serialize) -> Result<String, Refusal> {
    Ok(format!("{:.24}", Sha256::of(Json::of(outcome)?.as_str())))
}
