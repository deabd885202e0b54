//! The little that stays live of the conversation.

use serde::{Deserialize, Serialize};

use crate::{Event, ReplyId, Seq, SessionState, TurnId};

/// Counts of a session's messages, and where its history starts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Conversation {
    /// How many messages there have been since the session was last cleared. Compaction does not lower it.
    pub message_count: u64,
    /// How many of those a person wrote.
    pub user_message_count: u64,
    /// The last compaction, clearing or rewind.
    pub reshaped_at_seq: Option<Seq>,
    /// No message up to here is in the history.
    cut_after: Option<Seq>,
    /// The last rewind that undid a compaction.
    #[serde(default)]
    pub(crate) restored_at_seq: Option<Seq>,
    #[serde(default)]
    pub(crate) has_system_messages: bool,
    pub(crate) last_reply: Option<ReplyId>,
    /// The turn in which the model is building a message piece by piece.
    building_in: Option<TurnId>,
    last_step: Option<(TurnId, u64)>,
}

impl Conversation {
    /// The number of the turn's next model call, from 1.
    pub(crate) fn next_step(&self, turn_id: &TurnId) -> u64 {
        self.last_step
            .as_ref()
            .filter(|(turn, _)| turn == turn_id)
            .map_or(1, |(_, step)| step.saturating_add(1))
    }

    pub(crate) fn note_step(&mut self, event: &Event, step: u64) {
        self.last_step = event.turn_id.clone().map(|turn| (turn, step));
    }

    pub(crate) fn cut(&mut self, cut_after: Option<Seq>, sequence: Seq) {
        self.cut_after = self.cut_after.max(cut_after);
        self.reshaped_at_seq = Some(sequence);
    }

    pub(super) fn move_cut_back(&mut self, cut_after: Option<Seq>, sequence: Seq) {
        if cut_after != self.cut_after {
            self.cut_after = cut_after;
            self.restored_at_seq = Some(sequence);
        }
        self.reshaped_at_seq = Some(sequence);
    }

    pub(crate) fn clear(&mut self, sequence: Seq) {
        *self = Self::default();
        self.cut(Some(sequence), sequence);
    }
}

impl SessionState {
    /// Where a fold of the [`History`](super::History) may start and still give all of it.
    pub fn history_start(&self) -> Seq {
        let Some(cut) = self.conversation.cut_after else { return Seq(0) };
        // A message can depend on earlier events of its own turn, but on no others.
        let straddling = self.turns.iter().filter(|turn| turn.last_seq > cut);
        straddling.map(|turn| turn.first_seq).fold(cut.next(), Seq::min)
    }

    pub(crate) fn count_message(&mut self, event: &Event) {
        self.catalog.note_activity(event);
        if event.task_id().is_none() {
            self.conversation.message_count = self.conversation.message_count.saturating_add(1);
            self.conversation.building_in = None;
        }
    }

    /// Counts a piece of the model's output, unless it goes on with the message before it.
    pub(crate) fn count_reply(&mut self, event: &Event, reply_id: Option<&ReplyId>) {
        let goes_on = match reply_id {
            Some(_) => self.conversation.last_reply.as_ref() == reply_id,
            None => self.conversation.building_in == event.turn_id,
        };
        if goes_on || event.task_id().is_some() {
            return self.catalog.note_activity(event);
        }
        self.count_message(event);
        match reply_id {
            Some(_) => self.conversation.last_reply = reply_id.cloned(),
            None => self.conversation.building_in.clone_from(&event.turn_id),
        }
    }
}
