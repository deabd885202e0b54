//! Declaring and starting calls.

use super::CallBatch;
use crate::rules::{Admission, Admit, Rules};
use crate::schema::records;
use crate::turns::TurnState;
use crate::{Bytes, CallId, Event, SessionState};

records! {
    /// Opens a call. Declaring an open call again replaces its input and voids its approvals.
    pub struct ToolCallDeclared {
        /// The call.
        call_id: CallId,
        /// Its tool.
        tool_name: String => not_blank,
        ..
        /// Its arguments, usually JSON.
        #[read(body)] input: String,
        /// The sort of tool.
        tool_kind: String,
        /// Gemini's signature for the call.
        google_thought_signature: Bytes,
        /// Reasoning that an OpenAI-compatible server sent with it.
        openai_reasoning_content: String,
    }

    /// Says that calls were made together, so that the history keeps them in one message. Creates none.
    pub struct ToolCallBatch {
        /// The calls.
        call_ids: Vec<CallId> => not_empty distinct,
        ..
    }

    /// Says that a call is about to run. From now until its result, its outcome is unknown.
    ///
    /// Refused if the call was authorised and a deny rule now matches its tool or needs (`forbidden`).
    pub struct ToolExecStart {
        /// The call.
        call_id: CallId,
        /// Its tool.
        tool_name: String => not_blank,
        ..
        /// Its arguments, if they differ from the declared ones.
        #[read(body)] input: String,
        /// The sort of tool.
        tool_kind: String,
    }

    /// Adds to a call's input in the live view.
    pub struct ToolCallDelta {
        /// The call.
        call_id: CallId,
        /// Its tool.
        tool_name: String => not_blank,
        /// The new text.
        input_delta: String => not_empty,
        ..
        /// The sort of tool.
        tool_kind: String,
    }

    /// Adds to a call's output in the live view.
    pub struct ToolExecOutput {
        /// The call.
        call_id: CallId,
        /// The new text.
        chunk: String => not_empty,
        ..
        /// Which stream it came from.
        stream: String,
    }
}

impl Rules for ToolCallDeclared {
    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.count_reply(event, None);
    }

    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.resume(event.sequence);
        turn.declare_call(event, &self.call_id, &self.tool_name, &self.input);
    }
}

impl Rules for ToolCallBatch {
    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.tool_call_batches.push(CallBatch { call_ids: self.call_ids.clone(), sequence: event.sequence });
    }
}

impl Rules for ToolExecStart {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.recheck_deny_rules(&self.call_id)
    }

    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.resume(event.sequence);
        let call = turn.update_call(event, &self.call_id, &self.tool_name);
        if !self.input.is_empty() {
            call.input.clone_from(&self.input);
        }
        call.result.structured_result = None;
    }
}

impl Rules for ToolCallDelta {
    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.resume(event.sequence);
        turn.update_call(event, &self.call_id, &self.tool_name).input.push_str(&self.input_delta);
    }
}

impl Rules for ToolExecOutput {
    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.update_call(event, &self.call_id, "").result.output.push_str(&self.chunk);
    }
}
