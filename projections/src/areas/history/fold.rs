//! Folding events into messages.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::changes::Changes;
use super::order::Sent;
use super::reshape::SetAside;
use super::{AssistantMessageEdited, Body, Message, Piece, Reply, ToolResult};
use crate::calls::{ToolExecEnd, Tracker, concerns_calls};
use crate::replies::{
    AnthropicThinkingCommitted, AssistantCommit, AssistantReply, Block, BlockKind, ThinkingType,
};
use crate::schema::marks::is_blank;
use crate::turns::UserMessage;
use crate::{CallId, Event, Json, Kind, Payload, Projection, ReplyId, Seq, SessionState, TurnId};

/// The events that may change any message, however old.
const RESHAPING: [Kind; 6] = [
    Kind::SessionCleared,
    Kind::ContextItemExcluded,
    Kind::HistoryRewound,
    Kind::HistoryRewoundBefore,
    Kind::Continuation,
    Kind::SystemMessageKept,
];

/// The messages that a model call goes on from. Previews, worklog notes and sub-agents' events are left out.
///
/// It is folded on demand, from [`history_start`](crate::SessionState::history_start).
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct History {
    pub(super) summary: Option<Message>,
    /// The system messages that the summary would otherwise have replaced.
    #[serde(default)]
    pub(super) kept: Vec<Message>,
    /// In order of [place](Self::place).
    pub(super) messages: Vec<Message>,
    pub(super) turns: BTreeMap<TurnId, TurnIndex>,
    /// The events that added to an earlier message, each with that message's id.
    #[serde(default)]
    pub(super) continued: BTreeMap<Seq, Seq>,
    #[serde(skip)]
    pub(crate) changes: Changes,
    /// Admission needs the history's shape, and should not hold its text.
    pub(super) without_bodies: bool,
    /// Says what each event does to the calls that have no result yet.
    #[serde(default)]
    pub(super) tracker: Tracker,

    /// A reply stands where its request was built, which is before any message that came meanwhile. This has that
    /// point for each such reply, by its id.
    #[serde(default)]
    pub(super) reply_points: BTreeMap<Seq, Seq>,
    /// The id and the point of such a reply that is about to come. A `reply_placed` just before it gives them.
    #[serde(default)]
    pub(super) next_reply: Option<(Seq, Seq)>,
    /// The requests since the last compaction. What they carried must stay as it was sent.
    #[serde(default)]
    pub(super) requests: Vec<Sent>,
    /// By a result message's id, the results that it held before its present one.
    #[serde(default)]
    pub(super) replaced_results: BTreeMap<Seq, Vec<ToolResult>>,
    /// When each message other than a reply was excluded.
    #[serde(default)]
    pub(super) excluded_at: BTreeMap<Seq, Seq>,

    /// The messages up to here were compacted or cleared.
    #[serde(default)]
    pub(super) cut_after: Option<Seq>,
    /// What each compaction dropped, oldest first.
    #[serde(default)]
    pub(super) set_aside: Vec<SetAside>,
    /// Leaves `set_aside` empty, to save memory. Such a history must be folded again after a rewind that undoes a
    /// compaction.
    #[serde(default)]
    pub(super) forgets_compacted: bool,
    /// The last such rewind that had happened when this fold began.
    #[serde(default)]
    pub(super) restored_at_seq: Option<Seq>,
}

/// Two histories are equal if their messages are. How the fold got there makes no difference.
impl PartialEq for History {
    fn eq(&self, other: &Self) -> bool {
        self.messages().eq(other.messages())
    }
}

impl Eq for History {}

/// Finds the messages that a turn's later events add to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct TurnIndex {
    /// The message of each reply.
    replies: BTreeMap<ReplyId, Seq>,
    /// The message of each call, and which of its pieces the call was when it was added.
    calls: BTreeMap<CallId, (Seq, usize)>,
    /// The calls of the latest `tool_call_batch`, which belong in one message.
    batch: Vec<CallId>,
    /// The latest `assistant_commit`. Each repeats all of the turn's text so far.
    committed_text: String,
    pub(super) updated_at: Seq,
}

/// The history as if it had never been compacted. Folded on demand.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FullHistory(History);

impl std::ops::Deref for FullHistory {
    type Target = History;

    fn deref(&self) -> &History {
        &self.0
    }
}

impl Projection for FullHistory {
    const NAME: &str = "sessionlog-full-history";
    const VERSION: u32 = History::VERSION;
    const SNAPSHOT: bool = false;

    fn apply(&mut self, event: &Event) {
        if event.kind() != Kind::Continuation {
            self.0.apply(event);
        }
    }

    fn wants(kind: Kind) -> bool {
        History::wants(kind)
    }
}

impl Projection for History {
    const NAME: &str = "sessionlog-history";
    const VERSION: u32 = 2;
    const SNAPSHOT: bool = false;

    fn apply(&mut self, event: &Event) {
        self.changes.now = event.sequence;
        if RESHAPING.contains(&event.kind()) {
            self.changes.mark_all();
        }
        match &event.payload {
            Payload::SessionCleared(_) => self.clear(event.sequence),
            Payload::ContextItemExcluded(exclusion) => self.exclude(exclusion.sequence, event),
            Payload::HistoryRewound(rewind) => self.rewind(rewind.to_message),
            Payload::HistoryRewoundBefore(rewind) => self.rewind_before(rewind.message_id),
            Payload::SystemMessageKept(kept) => self.keep_system_message(kept, event),
            Payload::ReplyPlaced(placed) => self.next_reply = Some((event.sequence.next(), placed.point)),
            Payload::RequestSent(request) if !self.without_bodies => self.add_request(request),
            Payload::MessageNativeStored(native) if !self.without_bodies => {
                if let Some(message) = self.message_mut(native.message_id) {
                    message.native = Some((**native).clone());
                }
            }
            Payload::MessageAnnotated(annotation) if !self.without_bodies => {
                if let Some(message) = self.message_mut(annotation.message_id) {
                    message.annotation = Some(annotation.clone());
                }
            }
            Payload::AssistantMessageEdited(edited) => self.edit(edited, event.sequence),
            // What a sub-agent says inside this session is no part of this conversation.
            _ if event.task_id().is_some() => {}
            _ => self.add(event),
        }
        self.follow_calls(event);
    }

    fn wants(kind: Kind) -> bool {
        use Kind::*;
        concerns_calls(kind)
            || matches!(kind, SystemMessageAdded | UserMessage | MessageNativeStored | ToolCallBatch)
            || matches!(kind, SystemMessageKept | MessageAnnotated | ReplyPlaced | RequestSent)
            || matches!(
                kind,
                AssistantCommit | ReasoningDelta | AnthropicThinkingCommitted | OpenaiReasoningCommitted
            )
    }
}

impl History {
    /// An empty history to fold from a session's [`history_start`](SessionState::history_start) and then to keep
    /// current. It holds compacted messages only if the fold will meet a rewind that brings them back.
    pub(crate) fn starting_for(state: &SessionState) -> Self {
        let restored_at_seq = state.conversation.restored_at_seq;
        let needs_them = restored_at_seq >= Some(state.history_start());
        Self { forgets_compacted: !needs_them, restored_at_seq, ..Self::default() }
    }

    /// Whether no rewind since it was [started](Self::starting_for) has brought back messages that it never saw.
    pub(crate) fn is_whole_for(&self, state: &SessionState) -> bool {
        state.conversation.restored_at_seq <= self.restored_at_seq
    }

    pub(crate) fn without_bodies() -> Self {
        Self { without_bodies: true, ..Self::default() }
    }

    fn add(&mut self, event: &Event) {
        match &event.payload {
            // Admission copies these over a compaction, so they keep their text in any case.
            Payload::SystemMessageAdded(added) => _ = self.push(event, Body::System(added.content.clone())),
            Payload::UserMessage(_) if self.without_bodies => {
                _ = self.push(event, Body::User(UserMessage::new("")))
            }
            Payload::UserMessage(message) => _ = self.push(event, Body::User((**message).clone())),
            Payload::AssistantReply(reply) => self.add_reply(event, reply),
            Payload::AssistantCommit(commit) => self.add_commit(event, commit),
            Payload::ReasoningDelta(delta) => {
                self.add_piece(event, "", &reasoning(None).text(&delta.content))
            }
            Payload::AnthropicThinkingCommitted(thinking) => self.add_thinking(event, thinking),
            Payload::OpenaiReasoningCommitted(it) => {
                self.add_piece(event, "openai", &reasoning(Some(it.item.clone())))
            }
            Payload::ToolCallDeclared(call) => {
                self.add_piece(event, "", &Block::of_call(&call.call_id, &call.tool_name, &call.input));
            }
            Payload::ToolCallBatch(batch) => self.index(event).batch.clone_from(&batch.call_ids),
            Payload::ToolExecEnd(end) => self.add_result(event, end),
            Payload::Continuation(continuation) => self.compact(event, continuation),
            _ => {}
        }
    }

    pub(super) fn body(&self, text: &str) -> String {
        if self.without_bodies { String::new() } else { text.into() }
    }

    fn index(&mut self, event: &Event) -> &mut TurnIndex {
        let index = self.turns.entry(event.turn_id.clone().unwrap_or_default()).or_default();
        index.updated_at = event.sequence;
        index
    }

    fn push(&mut self, event: &Event, body: Body) -> Seq {
        self.insert(new_message(event, body));
        event.sequence
    }

    pub(super) fn message_mut(&mut self, id: Seq) -> Option<&mut Message> {
        if let Some(index) = self.position(id) {
            self.changes.mark(self.head_len() + index);
            return self.messages.get_mut(index);
        }
        let message = self.summary.iter_mut().chain(&mut self.kept).find(|message| message.id == id)?;
        self.changes.mark_all();
        Some(message)
    }

    /// Remembers that an event added to the message `id`, so that an exclusion of that event finds it.
    fn note_continued(&mut self, sequence: Seq, id: Seq) {
        if sequence != id {
            self.continued.insert(sequence, id);
        }
    }

    fn edit(&mut self, edited: &AssistantMessageEdited, sequence: Seq) {
        self.note_continued(sequence, edited.message_id);
        let Some(message) = self.message_mut(edited.message_id) else { return };
        message.native = None;
        let Some(reply) = message.reply_mut() else { return };
        for edit in &edited.ops {
            // Admission has refused what would fail. A replay does not admit, and passes over it.
            _ = reply.edit(edit, sequence);
        }
    }

    fn call(&mut self, event: &Event, call_id: &CallId) -> Option<&mut Piece> {
        self.call_in(event.turn_id.as_ref()?, call_id)
    }

    fn call_in(&mut self, turn_id: &TurnId, call_id: &CallId) -> Option<&mut Piece> {
        let (id, index) = *self.turns.get(turn_id)?.calls.get(call_id)?;
        let reply = self.message_mut(id)?.reply_mut()?;
        // An edit may have moved it.
        let is_in_place = reply.pieces.get(index).is_some_and(|it| it.block.tool_call_id() == Some(call_id));
        let index = if is_in_place { index } else { reply.call_index(call_id)? };
        reply.pieces.get_mut(index)
    }

    /// Marks each call with what the event did to it.
    fn follow_calls(&mut self, event: &Event) {
        use Kind::*;
        let names_a_call = matches!(event.kind(), AssistantReply | ToolCallDeclared | ExecutionDeclared)
            || matches!(event.kind(), ToolExecStart | ExecutionStarted | ToolExecEnd);
        // A sub-agent's call is not in this history, though it may have the id of one that is.
        if names_a_call && event.task_id().is_some() {
            return;
        }
        // The tracker is taken out so that the callback can change the messages.
        let mut tracker = std::mem::take(&mut self.tracker);
        tracker.apply(event, |call, change| {
            if let Some(piece) = self.call_in(&call.turn_id, &call.call_id) {
                piece.follow(change, event.sequence);
            }
        });
        self.tracker = tracker;
    }

    fn add_reply(&mut self, event: &Event, reply: &AssistantReply) {
        // A reply may come in several events. They make one message, unless a rewind has dropped it meanwhile.
        let known = self.index(event).replies.get(&reply.reply_id).copied();
        let id = known.filter(|id| self.position(*id).is_some()).unwrap_or_else(|| {
            let (provider, model) = (reply.provider.clone(), reply.model.clone());
            let empty = Reply { reply_id: Some(reply.reply_id.clone()), provider, model, ..Reply::default() };
            self.push(event, Body::Assistant(empty))
        });
        self.index(event).replies.insert(reply.reply_id.clone(), id);
        if let Some(message) = self.message_mut(id).and_then(Message::reply_mut) {
            message.stop_reason.clone_from(&reply.stop_reason);
        }
        for block in &reply.blocks {
            if !self.redeclare(event, block) {
                self.append_block(event, id, block);
            }
        }
    }

    fn add_commit(&mut self, event: &Event, commit: &AssistantCommit) {
        // Only what the commit adds to the one before it is new.
        let previous = std::mem::replace(&mut self.index(event).committed_text, commit.content.clone());
        let new_part = commit.new_part(&previous);
        // White space may join two commits, but starts no message.
        if !is_blank(new_part) || !new_part.is_empty() && self.being_built(event).is_some() {
            self.add_piece(event, "", &Block::of_text(new_part));
        }
    }

    fn add_thinking(&mut self, event: &Event, thinking: &AnthropicThinkingCommitted) {
        let AnthropicThinkingCommitted { r#type, thinking, signature, data } = thinking;
        let native = match r#type {
            ThinkingType::Thinking => vec![("thinking", thinking.as_str()), ("signature", signature)],
            ThinkingType::RedactedThinking => vec![("data", data.as_str())],
        };
        let native: BTreeMap<_, _> = native.into_iter().chain([("type", r#type.as_str())]).collect();
        // A host that streams has already given this text as deltas.
        let last = self.being_built(event).and_then(|id| self.message(id)?.reply()?.pieces.last());
        let streamed =
            last.is_some_and(|last| last.block.kind == BlockKind::Reasoning && last.block.native.is_none());
        let block = reasoning(Json::of(&native).ok()).text(if streamed { "" } else { thinking });
        self.add_piece(event, "anthropic", &block);
    }

    /// The last message, if the model is building it piece by piece in this turn.
    fn being_built(&self, event: &Event) -> Option<Seq> {
        let last = self.messages.last().filter(|last| last.turn_id == event.turn_id)?;
        last.reply()?.reply_id.is_none().then_some(last.id)
    }

    /// The message that has the other calls of this one's batch.
    fn batch_message(&self, event: &Event, call_id: &CallId) -> Option<Seq> {
        let index = self.turns.get(event.turn_id.as_ref()?).filter(|index| index.batch.contains(call_id))?;
        let mut siblings =
            index.batch.iter().filter(|id| *id != call_id).filter_map(|id| index.calls.get(id));
        siblings.find(|(id, _)| self.position(*id).is_some()).map(|(id, _)| *id)
    }

    fn add_piece(&mut self, event: &Event, provider: &str, block: &Block) {
        if self.redeclare(event, block) {
            return;
        }
        // A call joins the others of its batch. Anything else joins the message being built, or starts one.
        let batched = block.tool_call_id().and_then(|call_id| self.batch_message(event, call_id));
        let id = match batched.or_else(|| self.being_built(event)) {
            Some(id) => id,
            None => self.push(event, Body::Assistant(Reply::default())),
        };
        if let Some(reply) = self.append_block(event, id, block).filter(|reply| reply.provider.is_empty()) {
            reply.provider = provider.into();
        }
    }

    /// Replaces a call that is declared again while it is open. An id that comes back later is a new call.
    fn redeclare(&mut self, event: &Event, block: &Block) -> bool {
        let Some(call_id) = block.tool_call_id() else { return false };
        if !self.call(event, call_id).is_some_and(|call| call.is_open()) {
            return false;
        }
        let block = self.copy(block);
        if let Some(call) = self.call(event, call_id) {
            call.block = block;
        }
        true
    }

    fn append_block(&mut self, event: &Event, id: Seq, block: &Block) -> Option<&mut Reply> {
        if let Some(call_id) = block.tool_call_id() {
            let index = self.message(id).and_then(Message::reply).map_or(0, |reply| reply.pieces.len());
            self.index(event).calls.insert(call_id.clone(), (id, index));
        }
        self.note_continued(event.sequence, id);
        let piece = Piece::new(event.sequence, self.copy(block));
        let message = self.message_mut(id)?;
        // The provider's own form of the message lacks this piece.
        message.native = None;
        let reply = message.reply_mut()?;
        // Most replies have one or two pieces, and a piece is large: room for four would double a history's size.
        if reply.pieces.len() < 4 {
            reply.pieces.reserve_exact(1);
        }
        reply.pieces.push(piece);
        Some(reply)
    }

    fn copy(&self, block: &Block) -> Block {
        if self.without_bodies {
            Block::new(block.kind).call_id(block.call_id.clone())
        } else {
            block.clone()
        }
    }

    fn add_result(&mut self, event: &Event, end: &ToolExecEnd) {
        let body = Body::Tool(ToolResult::new(event.sequence, end, !self.without_bodies));
        let earlier = self.call(event, &end.call_id).and_then(|call| call.result_id);
        if let Some(earlier) = earlier.and_then(|id| self.message_mut(id)) {
            // A second result, such as the real one after "outcome unknown", takes the place of the first.
            let id = earlier.id;
            let was_excluded = std::mem::take(&mut earlier.excluded);
            earlier.native = None;
            // The model may have been sent the earlier result, which must then stay in its context.
            if let Body::Tool(replaced) = std::mem::replace(&mut earlier.body, body)
                && !was_excluded
            {
                self.replaced_results.entry(id).or_default().push(replaced);
            }
            self.note_continued(event.sequence, id);
            // The result is sent with its call, which may be any number of messages back.
            self.changes.mark_all();
        } else {
            let id = self.push(event, body);
            if let Some(call) = self.call(event, &end.call_id) {
                call.result_id = Some(id);
            }
        }
    }
}

pub(super) fn new_message(event: &Event, body: Body) -> Message {
    Message {
        id: event.sequence,
        turn_id: event.turn_id.clone(),
        at: event.time,
        body,
        native: None,
        annotation: None,
        excluded: false,
    }
}

fn reasoning(native: Option<Json>) -> Block {
    Block::new(BlockKind::Reasoning).native(native)
}
