//! Questions about the history.

use super::{History, Message, Piece};
use crate::refusal::{ensure, refusal};
use crate::{Refusal, Seq};

impl History {
    /// The messages in order, starting with the summary if there is one.
    pub fn messages(&self) -> impl DoubleEndedIterator<Item = &Message> + Clone {
        self.summary.iter().chain(&self.messages)
    }

    /// The message with this id.
    pub fn message(&self, id: Seq) -> Option<&Message> {
        match self.position(id) {
            Some(index) => self.messages.get(index),
            None => self.summary.as_ref().filter(|summary| summary.id == id),
        }
    }

    /// The calls that have no result in the history, each with its message.
    pub fn unanswered_calls(&self) -> impl Iterator<Item = (&Message, &Piece)> {
        let calls =
            self.messages.iter().flat_map(|message| message.tool_calls().map(move |call| (message, call)));
        calls.filter(|(_, call)| call.result_id.and_then(|id| self.position(id)).is_none())
    }

    /// The length of the longest prefix of at most `max_messages` that can be compacted: one that parts no
    /// call from its result, nor from the one that the latest reply is still waiting for.
    pub fn safe_cut(&self, max_messages: usize) -> usize {
        let latest_reply =
            self.messages.iter().rfind(|message| message.reply().is_some()).map(|message| message.id);
        let (mut safe, mut reach) = (0, None);
        for (index, message) in self.messages().take(max_messages).enumerate() {
            for call in message.tool_calls() {
                let awaited = (call.is_open() && call.stop.is_none() && Some(message.id) == latest_reply)
                    .then_some(Seq(u64::MAX));
                reach = reach.max(awaited).max(call.result_id.filter(|id| self.position(*id).is_some()));
            }
            if reach <= Some(message.id) {
                safe = index + 1;
            }
        }
        safe
    }

    pub(super) fn position(&self, id: Seq) -> Option<usize> {
        self.messages.binary_search_by_key(&id, |message| message.id).ok()
    }

    /// The id up to which a compaction through this message drops messages. The summary goes in any case.
    pub(crate) fn cut_through(&self, id: Seq) -> Result<Option<Seq>, Refusal> {
        let index = self.messages().position(|message| message.id == id);
        let count =
            1 + index.ok_or_else(|| refusal!(Invalid, "through_message: the history has no message {id}"))?;
        ensure!(
            self.safe_cut(count) == count,
            Invalid,
            "a cut after message {id} parts a call from its result"
        );
        Ok(self.position(id).map(|_| id))
    }

    /// Whether a message up to the cut changed after `basis`.
    pub(crate) fn was_edited(&self, cut: Option<Seq>, basis: Seq) -> bool {
        let prefix = self.messages.iter().take_while(|message| Some(message.id) <= cut);
        prefix.filter_map(Message::reply).any(|reply| reply.edited_at_seq > Some(basis))
    }
}
