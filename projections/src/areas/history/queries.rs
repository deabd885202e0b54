//! Questions about the history.

use super::{Body, History, Message, Piece};
use crate::refusal::{ensure, refusal};
use crate::{Refusal, Seq};

impl History {
    /// The messages in order. After a compaction they start with the summary, and the system messages that it kept.
    pub fn messages(&self) -> impl DoubleEndedIterator<Item = &Message> + Clone {
        self.summary.iter().chain(&self.kept).chain(&self.messages)
    }

    /// The message with this id.
    pub fn message(&self, id: Seq) -> Option<&Message> {
        match self.position(id) {
            Some(index) => self.messages.get(index),
            None => self.summary.iter().chain(&self.kept).find(|message| message.id == id),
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
        let head = self.head_len();
        let mut safe = head.min(max_messages);
        // The position of the last result that the calls so far belong with.
        let mut reach = 0;
        for (index, message) in self.messages.iter().take(max_messages - safe).enumerate() {
            for call in message.tool_calls() {
                if call.is_open() && call.stop.is_none() && Some(message.id) == latest_reply {
                    return safe;
                }
                reach = reach.max(call.result_id.and_then(|id| self.position(id)).unwrap_or(0));
            }
            if reach <= index {
                safe = head + index + 1;
            }
        }
        safe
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
        let Some(position) = self.position(id) else { return Ok(None) };
        // A message that came while a reply was being written follows that reply, but has the lower id.
        let first_uncovered = self.messages[position + 1..].iter().map(|message| message.id).min();
        Ok(first_uncovered.map_or(Some(id), |uncovered| uncovered.previous().min(Some(id))))
    }

    /// Moves a cut back until every message up to it is as it was at `basis`, and has its results with it.
    pub(crate) fn cut_within(&self, cut: Option<Seq>, basis: Seq) -> Option<Seq> {
        let mut cut = cut.min(Some(basis));
        let mut by_id: Vec<&Message> = self.messages.iter().collect();
        by_id.sort_by_key(|message| message.id);
        for message in by_id.into_iter().rev() {
            let has_grown = match &message.body {
                Body::Assistant(reply) => reply.pieces.iter().any(|piece| piece.sequence > basis),
                Body::Tool(result) => result.sequence > basis,
                _ => false,
            };
            let leaves_a_result = message.tool_calls().any(|call| call.result_id > cut);
            if Some(message.id) <= cut && (has_grown || leaves_a_result) {
                cut = message.id.previous();
            }
        }
        cut
    }

    /// Whether a message that a compaction up to the cut covers was edited or excluded after `basis`.
    pub(crate) fn was_edited(&self, cut: Option<Seq>, basis: Seq) -> bool {
        let covered =
            self.summary.iter().chain(self.messages.iter().filter(|message| Some(message.id) <= cut));
        let changed_at = |message: &Message| match message.reply() {
            Some(reply) => reply.edited_at_seq,
            None => self.excluded_at.get(&message.id).copied(),
        };
        covered.filter(|message| message.id <= basis).any(|message| changed_at(message) > Some(basis))
    }
}
