//! What the model says.
//!
//! [`AssistantReply`] records a response whole. The finer events serve hosts that build one piece by piece.
//! Both give the same transcript and history.

mod ending;

pub use self::ending::Ending;
use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules, only_if};
use crate::schema::marks::{all_distinct, is_blank};
use crate::schema::{choices, records};
use crate::turns::{EntryKind, TurnState};
use crate::{CallId, Event, IntoField, Json, ReplyId, SessionState};

choices! {
    /// What a [`Block`] holds.
    pub enum BlockKind {
        Text = "text",
        Reasoning = "reasoning",
        /// A call for the host to run.
        ToolCall = "tool_call",
        /// A call that ran at the provider. It is counted, but never run or stood in for.
        ServerCall = "server_call",
        /// Something that only its provider understands.
        Opaque = "opaque",
    }

    /// The two forms of Anthropic's thinking.
    pub enum ThinkingType { Thinking = "thinking", RedactedThinking = "redacted_thinking" }
}

records! {
    /// One model response, or a part of one: a turn's events with the same `reply_id` form one message,
    /// even with others between them. Opens its tool calls, and stops them at once if it was cut off, refused or
    /// malformed. Exactly the same event as one of the last 1,024 with calls is a no-op.
    ///
    /// Refused if a tool call has no id or name, or two have the same id (`invalid`).
    pub struct AssistantReply {
        /// The response.
        reply_id: ReplyId,
        /// Its content, in order.
        #[read(or_default)] blocks: Vec<Block>,
        ..
        /// Whose model it was: `anthropic`, `openai` or another.
        provider: String,
        /// The model.
        model: String,
        /// Why the model stopped.
        stop_reason: String,
    }
    valid |it| {
        ensure!(all_distinct(it.tool_calls().map(|(id, _)| id)), Invalid, "two tool calls have the same call_id");
    }

    /// A piece of a model response.
    pub struct Block {
        /// What it holds.
        kind: BlockKind,
        ..
        /// The text or reasoning.
        #[read(body)] text: String,
        /// The call.
        call_id: Option<CallId>,
        /// The call's tool.
        tool_name: String,
        /// The call's arguments, usually JSON.
        #[read(body)] input: String,
        /// The provider's own block or item, if it holds more than these fields, such as a signature. It
        /// goes back verbatim, to that provider only.
        native: Option<Json>,
    }
    valid |it| {
        let named = it.call_id.is_some() && !is_blank(&it.tool_name);
        ensure!(named || it.kind != BlockKind::ToolCall, Invalid, "a tool_call needs call_id and tool_name");
    }

    /// Sets the turn's text so far. What is new since the last commit joins the transcript and the history.
    pub struct AssistantCommit {
        /// All of the text, from the start of the turn.
        #[read(body)] content: String => not_blank,
        ..
    }

    /// Adds a note on progress to the transcript, but not to the history.
    pub struct AssistantWorklogCommit {
        /// The note.
        content: String => not_blank,
        ..
    }

    /// Adds to the turn's reasoning.
    pub struct ReasoningDelta {
        /// The new text.
        #[read(body)] content: String => not_empty,
        ..
        /// Deltas in a row with the same segment form one transcript entry.
        segment_id: String,
    }

    /// Adds a signed thinking block to the history, to be sent back to Anthropic.
    ///
    /// Refused if `thinking` has no signature, or `redacted_thinking` no data (`invalid`).
    pub struct AnthropicThinkingCommitted {
        /// Its form.
        r#type: ThinkingType,
        ..
        /// Its text, which is often empty.
        thinking: String,
        /// Its signature.
        signature: String,
        /// The encrypted content of a redacted block.
        data: String,
    }
    valid |it| {
        match it.r#type {
            ThinkingType::Thinking => { ensure!(!is_blank(&it.signature), Invalid, "signature: must not be blank"); }
            ThinkingType::RedactedThinking => { ensure!(!is_blank(&it.data), Invalid, "data: must not be blank"); }
        }
    }

    /// Adds a reasoning item to the history, to be sent back to OpenAI.
    ///
    /// Refused unless the item is an object of type `reasoning` (`invalid`).
    pub struct OpenaiReasoningCommitted {
        /// The item, byte for byte.
        item: Json,
        ..
    }
    valid |it| {
        let is_reasoning = it.item.type_tag().as_deref() == Some("reasoning");
        ensure!(is_reasoning, Invalid, "item: must be an object whose type is `reasoning`");
    }

    /// Adds to the live view's `streaming_text`.
    pub struct AssistantPreviewDelta {
        /// The new text.
        content: String => not_empty,
        ..
    }

    /// Empties the live view's `streaming_text`.
    pub struct AssistantPreviewReset { .. }
}

impl Block {
    /// A block of text.
    pub fn of_text(text: impl IntoField<String>) -> Self {
        Self::new(BlockKind::Text).text(text)
    }

    /// A call for the host to run.
    pub fn of_call(
        call_id: impl Into<CallId>,
        tool_name: impl IntoField<String>,
        input: impl IntoField<String>,
    ) -> Self {
        Self::new(BlockKind::ToolCall).call_id(call_id.into()).tool_name(tool_name).input(input)
    }

    /// The namespace of the call's tool, if the provider groups tools: OpenAI's `namespace`, or Anthropic's
    /// `toolset_name`. Tools in two namespaces can have the same name.
    pub fn namespace(&self) -> Option<String> {
        #[derive(serde::Deserialize)]
        struct Grouped {
            #[serde(alias = "toolset_name")]
            namespace: Option<String>,
        }
        self.native.as_ref()?.decode::<Grouped>().ok()?.namespace
    }

    /// The call's id, if the block asks the host to run one.
    pub(crate) fn tool_call_id(&self) -> Option<&CallId> {
        self.call_id.as_ref().filter(|_| self.kind == BlockKind::ToolCall)
    }
}

impl AssistantReply {
    /// The calls that the host is asked to run.
    pub fn tool_calls(&self) -> impl Iterator<Item = (&CallId, &Block)> {
        self.blocks.iter().filter_map(|block| Some((block.tool_call_id()?, block)))
    }
}

impl AssistantCommit {
    /// The content without the previous commit, if it starts with that.
    pub(crate) fn new_part(&self, previous: &str) -> &str {
        self.content.strip_prefix(previous).unwrap_or(&self.content)
    }
}

impl Rules for AssistantReply {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        // A host that lost an acknowledgement sends the reply again, and its calls must not come back to life.
        match cx.turn_id {
            Some(turn_id) if cx.state.recent_replies.may_hold(turn_id, self) => {
                only_if(!cx.outline()?.finished.has_reply(turn_id, self))
            }
            _ => Ok(()),
        }
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.count_reply(event, Some(&self.reply_id));
        if let Some(turn_id) = &event.turn_id {
            state.recent_replies.push(turn_id, self);
        }
        for _ in self.blocks.iter().filter(|block| block.kind == BlockKind::ServerCall) {
            state.usage.count_tool_call(event);
        }
    }

    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.resume(event.sequence);
        turn.streaming_text.clear();
        for block in &self.blocks {
            match block.kind {
                BlockKind::Text if is_blank(&block.text) => {}
                BlockKind::Text if turn.last_reply_id.as_ref() == Some(&self.reply_id) => {
                    turn.assistant_text.push_str(&block.text);
                    turn.extend_log(EntryKind::Assistant, "", event.sequence, &block.text);
                }
                BlockKind::Text => {
                    turn.last_reply_id = Some(self.reply_id.clone());
                    turn.assistant_text.clone_from(&block.text);
                    turn.log(EntryKind::Assistant, event.sequence, &block.text);
                }
                BlockKind::Reasoning if !block.text.is_empty() => turn.reason("", event, &block.text),
                _ => {
                    if let Some(call_id) = block.tool_call_id() {
                        turn.declare_call(event, call_id, &block.tool_name, &block.input);
                    }
                }
            }
        }
    }
}

impl TurnState {
    fn reason(&mut self, segment_id: &str, event: &Event, text: &str) {
        self.reasoning_text.push_str(text);
        self.extend_log(EntryKind::Reasoning, segment_id, event.sequence, text);
    }
}

impl Rules for AssistantCommit {
    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.count_reply(event, None);
    }

    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.resume(event.sequence);
        turn.streaming_text.clear();
        let new_part = self.new_part(&turn.assistant_text);
        if !is_blank(new_part) {
            turn.extend_log(EntryKind::Assistant, "", event.sequence, new_part);
        }
        turn.assistant_text.clone_from(&self.content);
        if turn.continuation.is_none() {
            turn.refresh_context_usage();
        }
    }
}

impl Rules for AssistantWorklogCommit {
    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.resume(event.sequence);
        turn.streaming_text.clear();
        turn.log(EntryKind::Worklog, event.sequence, &self.content);
    }
}

impl Rules for ReasoningDelta {
    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.count_reply(event, None);
    }

    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.reason(&self.segment_id, event, &self.content);
    }
}

impl Rules for AnthropicThinkingCommitted {}

impl Rules for OpenaiReasoningCommitted {}

impl Rules for AssistantPreviewDelta {
    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.resume(event.sequence);
        turn.streaming_text.push_str(&self.content);
    }
}

impl Rules for AssistantPreviewReset {
    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.resume(event.sequence);
        turn.streaming_text.clear();
    }
}
