//! Everything about one turn.

use serde::{Deserialize, Serialize};

use super::{
    Attachment, PromptCompiled, TurnConfigured, TurnContinuationStarted, TurnError, TurnRetryScheduled,
    TurnWorkStateUpdated,
};
use crate::calls::{CallBatch, ToolCall, Tracker, reaches_other_turns};
use crate::compaction::{
    CompactionProgress, ContextCompactionFailed, ContextCompactionStarted, ContextPruned, Continuation,
};
use crate::delegation::Handoff;
use crate::event::Class;
use crate::inbox::{Answer, Request};
use crate::planning::ReviewRecorded;
use crate::schema::choices;
use crate::usage::{ContextUsage, ProviderAttempt, ProviderUsage, ReportedUsage};
use crate::values::keyed;
use crate::{CallId, Event, Kind, Ordered, Payload, Projection, ReplyId, Seq, TurnId};

choices! {
    /// How a turn stands. A finished turn still accepts events.
    #[derive(Default)]
    pub enum TurnStatus {
        #[default] Running = "running", Completed = "completed", Canceled = "canceled", Failed = "failed",
    }

    /// What a transcript entry shows.
    pub enum EntryKind {
        User = "user", Assistant = "assistant", Worklog = "worklog", Reasoning = "reasoning", Tool = "tool",
        Review = "review", Compaction = "compaction", Error = "error",
    }
}

/// One item of a turn's transcript, as an interface would show it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TranscriptEntry {
    /// What it shows.
    pub kind: EntryKind,
    /// The last event that added to it.
    pub sequence: Seq,
    /// Its text.
    pub text: String,
    /// The call, for a `tool` entry.
    pub call_id: Option<CallId>,
    /// The segment, for a `reasoning` entry.
    pub segment_id: String,
}

/// Everything about one turn, bodies included. It is folded on demand over its [`TurnRow`](super::TurnRow)'s range.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TurnState {
    /// The turn.
    pub turn_id: TurnId,
    /// How it stands.
    pub status: TurnStatus,
    /// Its last event, not counting requests and their answers.
    pub last_updated_at_seq: Option<Seq>,
    /// The event that finished it.
    pub completed_at_seq: Option<Seq>,
    /// The first message that a person wrote in it.
    pub user_text: String,
    /// That message's attachments.
    pub user_attachments: Vec<Attachment>,
    /// The committed text, or the text of the latest reply.
    pub assistant_text: String,
    /// All of the reasoning.
    pub reasoning_text: String,
    /// The preview of text that is not committed yet. Only a live view has any.
    pub streaming_text: String,
    /// Why it failed.
    pub error: Option<TurnError>,
    /// The retry that it is waiting for.
    pub retry: Option<TurnRetryScheduled>,
    /// Its review.
    pub review: Option<ReviewRecorded>,
    /// Its agent, model and tools.
    pub config: Option<TurnConfigured>,
    /// The turn that it continues.
    pub continuation_start: Option<TurnContinuationStarted>,
    /// The summary of its work so far.
    pub work_state: Option<TurnWorkStateUpdated>,
    /// Its system prompt.
    pub prompt: Option<PromptCompiled>,
    /// What was left out of its context.
    pub pruning: Option<ContextPruned>,
    /// The compaction that is under way.
    pub compaction_attempt: Option<ContextCompactionStarted>,
    /// Why the last compaction failed.
    pub compaction_failure: Option<ContextCompactionFailed>,
    /// The result of the last compaction.
    pub continuation: Option<Continuation>,
    /// How far the compaction is, for a progress display.
    pub history_compaction_ui: Option<CompactionProgress>,
    /// How full the context was at the last model call.
    pub context_usage: Option<ContextUsage>,
    /// Each request to the provider.
    pub provider_attempts: Vec<ProviderAttempt>,
    /// The sum of those attempts.
    pub provider_usage: Option<ProviderUsage>,
    /// The sum of what the provider reported.
    pub provider_reported_usage: Option<ReportedUsage>,
    /// What an interface would show.
    pub transcript: Vec<TranscriptEntry>,
    /// Its calls.
    pub tool_calls: Ordered<ToolCall>,
    /// Which calls were made together.
    pub tool_call_batches: Vec<CallBatch>,
    /// The answers to its calls' questions.
    pub answers: Ordered<Answer>,
    /// Its delegations to sub-agents.
    pub handoffs: Ordered<Handoff>,
    pub(crate) requests: Ordered<Request>,
    pub(crate) last_reply_id: Option<ReplyId>,
    pub(crate) has_human_message: bool,
    #[serde(default)]
    pub(crate) tracker: Tracker,
}

keyed!(TurnState, turn_id: TurnId);

impl TurnState {
    /// A turn with no events. Folding passes over the events of other turns.
    pub fn new(turn_id: impl Into<TurnId>) -> Self {
        Self { turn_id: turn_id.into(), ..Self::default() }
    }

    /// The model is producing output again, so it is neither waiting to retry nor compacting.
    pub(crate) fn resume(&mut self, sequence: Seq) {
        self.retry = None;
        self.compaction_attempt = None;
        if let Some(progress) = &mut self.history_compaction_ui
            && progress.summary_ready_at_seq.is_some_and(|ready| ready < sequence)
        {
            progress.resumed_at_seq.get_or_insert(sequence);
        }
    }

    pub(crate) fn finish(&mut self, status: TurnStatus, sequence: Seq) {
        self.streaming_text.clear();
        self.retry = None;
        self.compaction_attempt = None;
        self.history_compaction_ui = None;
        self.completed_at_seq = Some(sequence);
        self.status = status;
    }

    pub(crate) fn log(&mut self, kind: EntryKind, sequence: Seq, text: &str) -> &mut TranscriptEntry {
        let entry =
            TranscriptEntry { kind, sequence, text: text.into(), call_id: None, segment_id: String::new() };
        self.transcript.push_mut(entry)
    }

    /// Adds text to the last entry if it is of this kind and segment, and otherwise makes a new one.
    pub(crate) fn extend_log(&mut self, kind: EntryKind, segment_id: &str, sequence: Seq, text: &str) {
        match self.transcript.last_mut() {
            Some(last) if last.kind == kind && last.segment_id == segment_id => {
                last.text.push_str(text);
                last.sequence = sequence;
            }
            _ => self.log(kind, sequence, text).segment_id.push_str(segment_id),
        }
    }
}

impl Projection for TurnState {
    const NAME: &str = "sessionlog-turn";
    const VERSION: u32 = 2;
    const SNAPSHOT: bool = false;

    fn apply(&mut self, event: &Event) {
        let class = event.kind().class();
        let is_own = match &event.payload {
            Payload::SessionForked(fork) => fork.interrupts(&self.turn_id),
            _ => class.needs_turn() && event.turn_id.as_ref() == Some(&self.turn_id),
        };
        if is_own {
            if matches!(class, Class::Turn | Class::Ephemeral) {
                self.last_updated_at_seq = Some(event.sequence);
            }
            event.payload.rules().apply_to_turn(self, event);
        }
        if is_own || reaches_other_turns(event.kind()) && self.tracker.has_unfinished_calls() {
            self.follow_calls(event);
        }
    }

    fn wants(kind: Kind) -> bool {
        kind.class().needs_turn() || reaches_other_turns(kind)
    }
}
