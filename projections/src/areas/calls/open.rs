//! Calls that have no result yet.

use serde::{Deserialize, Serialize};

use crate::family::Hold;
use crate::permissions::Need;
use crate::schema::choices;
use crate::{CallId, Event, Keyed, Payload, ReplyId, RequestId, Scope, Seq, SessionId, SessionState, TurnId};

choices! {
    /// Whether an open call may have had its effect.
    pub enum CallPhase {
        /// It is safe to run.
        NotStarted = "not_started",
        /// It started, and no result is recorded. Running it again could repeat its effect.
        OutcomeUnknown = "outcome_unknown",
    }
}

/// A call that has no result yet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OpenCall {
    /// Its turn.
    pub turn_id: TurnId,
    /// Its id.
    pub call_id: CallId,
    /// Its tool.
    pub tool_name: String,
    /// Whether it may have run.
    pub phase: CallPhase,
    /// The run and task that it belongs to.
    pub scope: Option<Scope>,
    /// The event that holds its arguments, if it was declared.
    pub input_at_seq: Option<Seq>,
    /// The event that last changed its tool or arguments. Approvals from before then are void.
    pub changed_at_seq: Seq,
    /// The session of the sub-agent that does its work.
    #[serde(default)]
    pub child: Option<SessionId>,
    /// Its start. A call that only may have started has none.
    #[serde(default)]
    pub(crate) started_at_seq: Option<Seq>,
    /// Whether the host that started it shares the session with other hosts.
    #[serde(default)]
    pub(crate) is_claimed: bool,
    pub(crate) allowance: Option<Allowance>,
    /// What a person has approved for this call alone.
    pub(crate) approved: Vec<(Need, RequestId)>,
    /// The prompt by which a person confirmed the whole call, whatever it needs.
    #[serde(default)]
    pub(crate) confirmed: Option<RequestId>,
    /// What a person answered to the question that the call asked.
    #[serde(default)]
    pub(crate) answer: Option<String>,
    /// The first event that named it.
    #[serde(default)]
    pub(crate) opened_at_seq: Seq,
    /// The event that put it in a message, or else the first that named it.
    #[serde(default)]
    pub(crate) declared_at_seq: Seq,
    #[serde(default)]
    pub(crate) reply_id: Option<ReplyId>,
    /// The latest compaction that its message outlived.
    #[serde(default)]
    pub(crate) summary_at_seq: Option<Seq>,
}

/// An `allow` verdict that has not been used.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Allowance {
    pub(crate) sequence: Seq,
    pub(crate) needs: Vec<Need>,
    #[serde(default)]
    pub(crate) basis_id: String,
}

impl Keyed for OpenCall {
    type Key = (TurnId, CallId);

    fn key(&self) -> Self::Key {
        (self.turn_id.clone(), self.call_id.clone())
    }

    fn group(&self) -> &str {
        self.turn_id.as_str()
    }
}

impl OpenCall {
    pub(super) fn new((turn_id, call_id): &(TurnId, CallId), tool_name: &str, event: &Event) -> Self {
        Self {
            turn_id: turn_id.clone(),
            call_id: call_id.clone(),
            tool_name: tool_name.into(),
            phase: CallPhase::NotStarted,
            scope: event.scope.clone(),
            input_at_seq: None,
            changed_at_seq: event.sequence,
            child: None,
            started_at_seq: None,
            is_claimed: false,
            allowance: None,
            approved: Vec::new(),
            confirmed: None,
            answer: None,
            opened_at_seq: event.sequence,
            declared_at_seq: event.sequence,
            reply_id: None,
            summary_at_seq: None,
        }
    }

    /// Whether it has started, or may have.
    pub(crate) fn has_started(&self) -> bool {
        self.phase == CallPhase::OutcomeUnknown
    }

    /// Whether it is the call of a sub-agent that works inside this session.
    pub(crate) fn is_in_task(&self) -> bool {
        self.scope.as_ref().is_some_and(|scope| scope.task_id.is_some())
    }

    /// Its arguments, out of the event at [`input_at_seq`](Self::input_at_seq).
    pub(crate) fn input_in<'a>(&self, event: &'a Event) -> Option<&'a str> {
        let input = match &event.payload {
            Payload::ToolCallDeclared(call) if call.call_id == self.call_id => &call.input,
            Payload::AssistantReply(reply) => {
                &reply.tool_calls().find(|(id, _)| **id == self.call_id)?.1.input
            }
            Payload::AssistantMessageEdited(edit) => {
                let rewrites = edit.ops.iter().filter(|op| op.call_id.as_ref() == Some(&self.call_id));
                rewrites.filter_map(|op| op.arguments.as_ref()).next_back()?
            }
            _ => return None,
        };
        Some(input)
    }

    pub(crate) fn change(&mut self, sequence: Seq) {
        self.changed_at_seq = sequence;
        self.void_approvals();
    }

    pub(crate) fn void_approvals(&mut self) {
        self.allowance = None;
        self.approved.clear();
        self.confirmed = None;
    }
}

impl SessionState {
    /// Whether a pause, here or in an ancestor, makes every call wait that has not started.
    pub(crate) fn holds_back_calls(&self) -> bool {
        self.goals.is_paused() || self.hold() == Some(Hold::Paused)
    }

    /// The open call with this id in this turn.
    pub fn open_call(&self, turn_id: &TurnId, call_id: &CallId) -> Option<&OpenCall> {
        self.open_calls.get(&(turn_id.clone(), call_id.clone()))
    }

    pub(crate) fn open_call_mut(&mut self, event: &Event, call_id: &CallId) -> Option<&mut OpenCall> {
        self.open_calls.get_mut(&(event.turn_id.clone()?, call_id.clone()))
    }
}
