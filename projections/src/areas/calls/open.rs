//! Calls that have no result yet.

use serde::{Deserialize, Serialize};

use crate::permissions::Need;
use crate::schema::choices;
use crate::{CallId, Event, Keyed, Payload, RequestId, Scope, Seq, SessionState, TurnId};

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
    pub(crate) allowance: Option<Allowance>,
    /// What a person has approved for this call alone.
    pub(crate) approved: Vec<(Need, RequestId)>,
}

/// An `allow` verdict that has not been used.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Allowance {
    pub(crate) sequence: Seq,
    pub(crate) needs: Vec<Need>,
}

impl Keyed for OpenCall {
    type Key = (TurnId, CallId);

    fn key(&self) -> Self::Key {
        (self.turn_id.clone(), self.call_id.clone())
    }
}

impl OpenCall {
    /// The `allow` verdict that still holds for it. That lasts until the call starts or changes.
    #[doc(hidden)]
    pub fn allowed_at_seq(&self) -> Option<Seq> {
        self.allowance.as_ref().map(|allowance| allowance.sequence)
    }

    /// Its arguments, out of the event at [`input_at_seq`](Self::input_at_seq).
    #[doc(hidden)]
    pub fn input_in<'a>(&self, event: &'a Event) -> Option<&'a str> {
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
    }
}

impl SessionState {
    /// The oldest declared call that has not started and awaits no answer.
    #[doc(hidden)]
    pub fn next_call(&self) -> Option<&OpenCall> {
        let can_run = |call: &&OpenCall| call.phase == CallPhase::NotStarted && call.input_at_seq.is_some();
        self.open_calls.iter().filter(can_run).find(|call| self.pending_for(call).is_none())
    }

    /// The open call with this id in this turn.
    pub fn open_call(&self, turn_id: &TurnId, call_id: &CallId) -> Option<&OpenCall> {
        self.open_calls.get(&(turn_id.clone(), call_id.clone()))
    }

    pub(crate) fn open_call_mut(&mut self, event: &Event, call_id: &CallId) -> Option<&mut OpenCall> {
        self.open_calls.get_mut(&(event.turn_id.clone()?, call_id.clone()))
    }

    /// Finds the call, or opens and counts it.
    pub(crate) fn open(&mut self, event: &Event, call_id: &CallId, tool_name: &str) -> Option<&mut OpenCall> {
        let key = (event.turn_id.clone()?, call_id.clone());
        Some(self.open_calls.get_or_insert(&key, || {
            self.usage.count_tool_call(event);
            OpenCall {
                turn_id: key.0.clone(),
                call_id: call_id.clone(),
                tool_name: tool_name.into(),
                phase: CallPhase::NotStarted,
                scope: event.scope.clone(),
                input_at_seq: None,
                changed_at_seq: event.sequence,
                allowance: None,
                approved: Vec::new(),
            }
        }))
    }

    pub(crate) fn declare_call(&mut self, event: &Event, call_id: &CallId, tool_name: &str) {
        if let Some(call) = self.open(event, call_id, tool_name) {
            tool_name.clone_into(&mut call.tool_name);
            call.input_at_seq = Some(event.sequence);
            call.change(event.sequence);
        }
    }

    /// Any open call may have started without the log showing it.
    pub(crate) fn doubt_open_calls(&mut self) {
        self.open_calls.iter_mut().for_each(|call| call.phase = CallPhase::OutcomeUnknown);
    }

    pub(crate) fn start_call(&mut self, event: &Event, call_id: &CallId, tool_name: &str) {
        if let Some(call) = self.open(event, call_id, tool_name) {
            call.phase = CallPhase::OutcomeUnknown;
            call.void_approvals();
        }
    }
}
