//! One message of the history.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{MessageAnnotated, MessageNativeStored};
use crate::artifacts::BlobRef;
use crate::calls::{CallPhase, Change, Stop, StopCause, ToolExecEnd};
use crate::replies::{Block, BlockKind};
use crate::schema::choices;
use crate::turns::{Part, UserMessage};
use crate::{CallId, Json, ReplyId, Seq, Timestamp, TurnId};

choices! {
    /// Whose message it is.
    pub enum Role { System = "system", User = "user", Assistant = "assistant", Tool = "tool" }
}

/// One message of the history.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// The sequence of its first event.
    pub id: Seq,
    /// Its turn.
    pub turn_id: Option<TurnId>,
    /// When it began.
    pub at: Timestamp,
    /// What it says.
    pub body: Body,
    /// The provider's own form of it.
    pub native: Option<MessageNativeStored>,
    /// What the host has noted about it.
    #[serde(default)]
    pub annotation: Option<Box<MessageAnnotated>>,
    /// Whether it is kept out of the model context.
    pub excluded: bool,
}

/// What a message says.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Body {
    /// An instruction from the host.
    System(String),
    /// What stands for the compacted messages.
    Summary(Compacted),
    /// The user's message.
    User(UserMessage),
    /// The model's.
    Assistant(Reply),
    /// A call's result.
    Tool(ToolResult),
}

/// What stands for the compacted messages.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Compacted {
    /// The summary.
    pub text: String,
    /// The provider whose own compaction `replacement` is.
    pub provider: String,
    /// That provider's own compacted context.
    pub replacement: Option<Json>,
}

/// A message of the model's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// The response, unless the message was built piece by piece.
    pub reply_id: Option<ReplyId>,
    /// Whose model it was.
    pub provider: String,
    /// The model.
    pub model: String,
    /// Its content, in order.
    pub pieces: Vec<Piece>,
    /// The event that last edited it or excluded a part of it.
    pub edited_at_seq: Option<Seq>,
    /// Why the model stopped, in its provider's word.
    #[serde(default)]
    pub stop_reason: String,
}

/// A block of a [`Reply`], and what became of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Piece {
    /// The event that it came from.
    pub sequence: Seq,
    /// Its content.
    pub block: Block,
    /// Whether it is kept out of the model context.
    pub excluded: bool,
    /// For a call, whether it has started.
    pub phase: CallPhase,
    /// For a call, whether it was canceled before it had a result.
    pub canceled: bool,
    /// For a call, the message that holds its result.
    pub result_id: Option<Seq>,
    /// For a call, what ended it before it had a result.
    #[serde(default)]
    pub stop: Option<Box<Stop>>,
    /// For a call, the event since which it may have run.
    #[serde(default)]
    pub(crate) started_at_seq: Option<Seq>,
}

/// What the model is told of a call's result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The event that it came from. A later result replaces an earlier one in place.
    pub sequence: Seq,
    /// The call.
    pub call_id: CallId,
    /// Its tool.
    pub tool_name: String,
    /// Whether it worked.
    pub succeeded: bool,
    /// What it gave.
    pub output: String,
    /// What went wrong.
    pub error: String,
    /// The whole output, if it is large.
    pub output_blob: Option<BlobRef>,
    /// The whole error, if it is large.
    pub error_blob: Option<BlobRef>,
    /// Images and other content.
    pub parts: Vec<Part>,
}

impl Message {
    /// Whose message it is. A summary is the system's.
    pub fn role(&self) -> Role {
        match self.body {
            Body::System(_) | Body::Summary(_) => Role::System,
            Body::User(_) => Role::User,
            Body::Assistant(_) => Role::Assistant,
            Body::Tool(_) => Role::Tool,
        }
    }

    /// Its text, without reasoning, parts and blobs.
    pub fn content(&self) -> Cow<'_, str> {
        match &self.body {
            Body::System(text) | Body::Summary(Compacted { text, .. }) => text.into(),
            Body::User(message) => (&message.content).into(),
            Body::Assistant(reply) => reply.text_of(BlockKind::Text).into(),
            Body::Tool(result) if result.output.is_empty() => (&result.error).into(),
            Body::Tool(result) if result.error.is_empty() => (&result.output).into(),
            Body::Tool(result) => format!("{}\n{}", result.output, result.error).into(),
        }
    }

    /// The model's reasoning.
    pub fn reasoning(&self) -> String {
        self.reply().map(|reply| reply.text_of(BlockKind::Reasoning)).unwrap_or_default()
    }

    /// The calls that it asks the host to run.
    pub fn tool_calls(&self) -> impl Iterator<Item = &Piece> {
        self.reply()
            .into_iter()
            .flat_map(|reply| &reply.pieces)
            .filter(|piece| piece.block.kind == BlockKind::ToolCall)
    }

    /// The provider's own form of it, if that was stored for this provider and family.
    pub fn native_for(&self, provider: &str, family: &str) -> Option<&Json> {
        let native = self.native.as_ref().filter(|it| it.provider == provider && it.family == family)?;
        Some(&native.payload)
    }

    pub(crate) fn reply(&self) -> Option<&Reply> {
        if let Body::Assistant(reply) = &self.body { Some(reply) } else { None }
    }

    pub(super) fn reply_mut(&mut self) -> Option<&mut Reply> {
        if let Body::Assistant(reply) = &mut self.body { Some(reply) } else { None }
    }
}

impl Reply {
    fn text_of(&self, kind: BlockKind) -> String {
        self.pieces
            .iter()
            .filter(|piece| piece.block.kind == kind)
            .map(|piece| piece.block.text.as_str())
            .collect()
    }

    pub(super) fn call_index(&self, call_id: &CallId) -> Option<usize> {
        self.pieces.iter().rposition(|piece| piece.block.tool_call_id() == Some(call_id))
    }
}

impl Piece {
    pub(super) fn new(sequence: Seq, block: Block) -> Self {
        Self {
            sequence,
            block,
            excluded: false,
            phase: CallPhase::NotStarted,
            canceled: false,
            result_id: None,
            stop: None,
            started_at_seq: None,
        }
    }

    pub(super) fn follow(&mut self, change: Change<'_>, sequence: Seq) {
        match change {
            Change::Started => self.mark_started(sequence),
            _ if !self.is_open() => {}
            Change::Doubted => self.mark_started(sequence),
            Change::Stopped(stop) | Change::Closed(stop) => {
                let closes_turn = matches!(stop.cause, StopCause::TurnCanceled | StopCause::Forked);
                self.canceled = closes_turn && matches!(change, Change::Closed(_));
                self.stop.get_or_insert_with(|| Box::new(stop.clone()));
            }
            _ => {}
        }
    }

    fn mark_started(&mut self, sequence: Seq) {
        self.phase = CallPhase::OutcomeUnknown;
        self.started_at_seq.get_or_insert(sequence);
    }

    /// What the model is told in place of a result that this call did not have at some point of the log.
    pub(crate) fn stand_in(&self, at: Seq) -> &str {
        if self.started_at_seq.is_some_and(|started| started <= at) {
            return "This call may have run, but no result was recorded: its outcome is unknown. Check before you repeat it.";
        }
        match self.stop.as_deref().filter(|stop| stop.sequence <= at) {
            Some(Stop { cause: StopCause::TurnCanceled | StopCause::Forked, .. }) => {
                "This call never started: it was canceled."
            }
            Some(stop) => &stop.message,
            None => "This call never started.",
        }
    }

    /// Whether it is a call that may still get a result.
    pub(super) fn is_open(&self) -> bool {
        self.block.kind == BlockKind::ToolCall && self.result_id.is_none() && !self.canceled
    }
}

impl ToolResult {
    pub(super) fn new(sequence: Seq, end: &ToolExecEnd, with_bodies: bool) -> Self {
        let (output, error, parts) = if with_bodies {
            let structured =
                end.structured_result.as_ref().filter(|_| end.output.is_empty() && end.parts.is_empty());
            (
                structured.map_or_else(|| end.output.clone(), Json::to_string),
                end.error.clone(),
                end.parts.clone(),
            )
        } else {
            Default::default()
        };
        Self {
            sequence,
            call_id: end.call_id.clone(),
            tool_name: end.tool_name.clone(),
            succeeded: end.is_success(),
            output,
            error,
            output_blob: end.output_blob.clone(),
            error_blob: end.error_blob.clone(),
            parts,
        }
    }
}
