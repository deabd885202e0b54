//! Taking messages out of the history, and bringing compacted ones back.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::fold::new_message;
use super::{Body, Compacted, History, Message, SystemMessageKept};
use crate::compaction::Continuation;
use crate::{Event, Seq};

/// The beginning of a history as one compaction found it, kept so that a rewind can go behind the compaction.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct SetAside {
    summary: Option<Message>,
    kept: Vec<Message>,
    cut_after: Option<Seq>,
    messages: Vec<Message>,
}

impl History {
    pub(super) fn clear(&mut self, sequence: Seq) {
        *self = Self {
            without_bodies: self.without_bodies,
            forgets_compacted: self.forgets_compacted,
            restored_at_seq: self.restored_at_seq,
            tracker: std::mem::take(&mut self.tracker),
            changes: std::mem::take(&mut self.changes),
            cut_after: Some(sequence),
            ..Self::default()
        };
    }

    /// Frees the text of some messages. The history is then fit only to build the rest of a context.
    pub(crate) fn discard_bodies(&mut self, indexes: Range<usize>) {
        let head_len = self.head_len();
        let messages = self.messages.iter_mut().take(indexes.end.saturating_sub(head_len));
        for message in messages.skip(indexes.start.saturating_sub(head_len)) {
            message.body = Body::System(String::new());
        }
    }

    pub(super) fn exclude(&mut self, sequence: Seq, event: &Event) {
        // An event either began a message, whose id it then is, or added to one.
        let id = self.continued.get(&sequence).copied().unwrap_or(sequence);
        let Some(message) = self.message_mut(id) else { return };
        let is_named = match &mut message.body {
            Body::Assistant(reply) => {
                for piece in reply.pieces.iter_mut().filter(|piece| piece.sequence == sequence) {
                    piece.excluded = true;
                    reply.edited_at_seq = Some(event.sequence);
                }
                false
            }
            Body::Tool(result) => result.sequence == sequence,
            _ => id == sequence,
        };
        if is_named {
            message.excluded = true;
            self.excluded_at.insert(id, event.sequence);
        }
    }

    /// Drops the messages after this one.
    pub(super) fn rewind(&mut self, to: Seq) {
        if self.summary.as_ref().is_some_and(|summary| summary.id == to) {
            self.messages.clear();
            self.requests.clear();
            return;
        }
        let last = self.place(to);
        self.messages.truncate(self.messages.partition_point(|message| self.place(message.id) <= last));
        self.requests.truncate(self.requests.partition_point(|request| request.place() < last));
    }

    /// Drops this message and those after it, and undoes the compactions that covered it.
    pub(super) fn rewind_before(&mut self, id: Seq) {
        while Some(id) <= self.cut_after
            && let Some(earlier) = self.set_aside.pop()
        {
            self.summary = earlier.summary;
            self.kept = earlier.kept;
            self.cut_after = earlier.cut_after;
            let mut messages = earlier.messages;
            messages.append(&mut self.messages);
            messages.sort_by_key(|message| self.place(message.id));
            self.messages = messages;
        }
        let first = self.place(id);
        self.messages.truncate(self.messages.partition_point(|message| self.place(message.id) < first));
        self.requests.truncate(self.requests.partition_point(|request| request.place() < first));
    }

    /// Where the history would be cut after a rewind to before this message, if it has or once had the message.
    pub(crate) fn cut_before(&self, id: Seq) -> Option<Option<Seq>> {
        if self.position(id).is_some() {
            return Some(self.cut_after);
        }
        let earlier = self.set_aside.iter().find(|earlier| earlier.messages.iter().any(|it| it.id == id))?;
        Some(earlier.cut_after)
    }

    pub(super) fn compact(&mut self, event: &Event, continuation: &Continuation) {
        let cut = continuation.cut_after;
        let summary = Compacted {
            text: self.body(&continuation.rendered_summary),
            provider: continuation.provider.clone(),
            replacement: continuation.replacement.clone().filter(|_| !self.without_bodies),
        };
        let earlier = SetAside {
            summary: self.summary.replace(new_message(event, Body::Summary(summary))),
            kept: std::mem::take(&mut self.kept),
            cut_after: self.cut_after,
            messages: self.messages.extract_if(.., |message| Some(message.id) <= cut).collect(),
        };
        if !self.forgets_compacted {
            self.set_aside.push(earlier);
        }
        self.cut_after = self.cut_after.max(cut);
        self.turns.retain(|id, index| Some(index.updated_at) > cut || Some(id) == event.turn_id.as_ref());
        // The next request starts afresh, so nothing need stay as it was sent.
        self.requests.clear();
        self.replaced_results.clear();
    }

    pub(super) fn keep_system_message(&mut self, kept: &SystemMessageKept, event: &Event) {
        let id = kept.message_id;
        if self.summary.is_some() && Some(id) <= self.cut_after && self.message(id).is_none() {
            self.kept.push(Message { id, ..new_message(event, Body::System(kept.content.clone())) });
        }
    }

    /// The records that carry the system messages up to `cut` over a compaction.
    pub(crate) fn system_messages_to_keep(&self, cut: Option<Seq>) -> Vec<SystemMessageKept> {
        let dropped = self.kept.iter().chain(self.messages.iter().filter(|message| Some(message.id) <= cut));
        let record = |message: &Message| match &message.body {
            Body::System(text) if !message.excluded => Some(SystemMessageKept::new(message.id, text)),
            _ => None,
        };
        dropped.filter_map(record).collect()
    }
}
