//! A host's own cached form of the history. We store and validate it, and derive nothing from it.

use super::Continuation;
use crate::calls::ToolExecEnd;
use crate::refusal::ensure;
use crate::replies::{AnthropicThinkingCommitted, OpenaiReasoningCommitted};
use crate::rules::Rules;
use crate::schema::marks::is_blank;
use crate::schema::{choices, records};
use crate::turns::{Attachment, TurnStatus};
use crate::{Bytes, CallId, Seq, TurnId};

choices! {
    /// Which of a [`HistoryTurn`]'s lists an entry is in.
    pub enum HistoryEntryKind {
        UserMessage = "user_message", AssistantMessage = "assistant_message", AnthropicThinking = "anthropic_thinking",
        OpenaiReasoning = "openai_reasoning", ToolCall = "tool_call", ToolResult = "tool_result",
    }
}

records! {
    /// Stores the host's cache of the model history. It has no effect: find it again with `latest`.
    pub struct SessionHistoryCheckpoint {
        /// The last event that it covers.
        #[read(or_default)] through_sequence: Seq,
        ..
        /// The summary of the turns before these.
        continuation: Option<Continuation>,
        /// The turns that have ended.
        completed_turn_ids: Vec<TurnId>,
        /// The turns.
        turns: Vec<HistoryTurn>,
    }

    /// A turn as the host sends it to a model.
    pub struct HistoryTurn {
        /// The turn.
        turn_id: TurnId,
        ..
        /// The user's message.
        user_text: String,
        /// Its attachments.
        user_attachments: Vec<Attachment>,
        /// The model's text.
        assistant_text: String,
        /// The model's reasoning.
        reasoning_text: String,
        /// The files involved.
        workspace_paths: Vec<String> => no_blank_items,
        /// The tools used.
        tool_names: Vec<String> => no_blank_items,
        /// Those that failed.
        failed_tool_names: Vec<String> => no_blank_items,
        /// How many calls it made.
        tool_call_count: u64,
        /// How many worked.
        successful_tool_calls: u64,
        /// How many failed.
        failed_tool_calls: u64,
        /// How it ended; never `running`.
        terminal_status: Option<TurnStatus>,
        /// The event that ended it.
        terminal_sequence: Seq,
        /// Why it failed. Required if it did.
        terminal_error: String,
        /// Whether trying again could help.
        terminal_retryable: bool,
        /// The host's notes.
        runtime_notes: Vec<RuntimeNote>,
        /// The model's messages.
        assistant_entries: Vec<AssistantEntry>,
        /// Anthropic's thinking blocks.
        anthropic_thinking: Vec<AnthropicThinkingCommitted>,
        /// OpenAI's reasoning items.
        openai_reasoning: Vec<OpenaiReasoningCommitted>,
        /// The calls.
        tool_calls: Vec<HistoryCall>,
        /// Their results.
        tool_results: Vec<ToolExecEnd>,
        /// The processes that they ran.
        executions: Vec<HistoryExecution>,
        /// The order of all these. Each index lies within its list.
        entry_order: Vec<HistoryEntry>,
    }
    valid |it| {
        ensure!(it.terminal_status != Some(TurnStatus::Running), Invalid, "terminal_status: must not be running");
        let explained = it.terminal_status != Some(TurnStatus::Failed) || !is_blank(&it.terminal_error);
        ensure!(explained, Invalid, "terminal_error: must not be blank in a failed turn");
        for HistoryEntry { kind, index } in &it.entry_order {
            ensure!(*index < it.count(*kind) as u64, Invalid, "entry_order: there is no {kind} {index}");
        }
    }

    /// A note of the host's.
    pub struct RuntimeNote {
        /// The note.
        content: String => not_blank,
        ..
        /// The event that it came from.
        sequence: Seq,
    }

    /// A message of the model's.
    pub struct AssistantEntry {
        /// Its text.
        content: String => not_blank,
        ..
        /// Whether it was taken over from a sub-agent.
        reused: bool,
    }

    /// A call in a [`HistoryTurn`].
    pub struct HistoryCall {
        /// The call.
        call_id: CallId,
        /// Its tool.
        tool_name: String => not_blank,
        /// Its arguments.
        arguments: String => not_blank,
        ..
        /// The sort of tool.
        tool_kind: String,
        /// Gemini's signature for the call.
        google_thought_signature: Bytes,
        /// Reasoning that an OpenAI-compatible server sent with it.
        openai_reasoning_content: String,
    }

    /// A process in a [`HistoryTurn`].
    pub struct HistoryExecution {
        /// Its call.
        call_id: CallId,
        ..
        /// The call's tool.
        tool_name: String,
        /// What it was for.
        intent: String,
        /// What it may have changed.
        effect: String,
        /// The command, for people.
        command_preview: String,
        /// Where it ran.
        working_directory: String,
    }

    /// Points into one of a [`HistoryTurn`]'s lists.
    pub struct HistoryEntry {
        /// The list.
        kind: HistoryEntryKind,
        /// The place in it.
        #[read(or_default)] index: u64,
        ..
    }
}

impl HistoryTurn {
    fn count(&self, kind: HistoryEntryKind) -> usize {
        match kind {
            HistoryEntryKind::UserMessage => {
                (!is_blank(&self.user_text) || !self.user_attachments.is_empty()).into()
            }
            HistoryEntryKind::AssistantMessage => self.assistant_entries.len(),
            HistoryEntryKind::AnthropicThinking => self.anthropic_thinking.len(),
            HistoryEntryKind::OpenaiReasoning => self.openai_reasoning.len(),
            HistoryEntryKind::ToolCall => self.tool_calls.len(),
            HistoryEntryKind::ToolResult => self.tool_results.len(),
        }
    }
}

impl Rules for SessionHistoryCheckpoint {}
