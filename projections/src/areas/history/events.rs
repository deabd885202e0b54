//! Events that exist only to shape the history.

use crate::refusal::refusal;
use crate::rules::{Admission, Admit, Rules};
use crate::schema::records;
use crate::{Event, Json, Seq, SessionState};

records! {
    /// Adds a system message to the history.
    pub struct SystemMessageAdded {
        /// Its text.
        content: String => not_blank,
        ..
    }

    /// Replaces a message's native form: the provider's own, byte for byte, so that its prompt cache hits.
    ///
    /// Refused if the message is not in the history (`not_found`).
    pub struct MessageNativeStored {
        /// The message.
        message_id: Seq,
        /// The provider.
        provider: String => not_blank,
        /// The family of models that takes this form.
        family: String => not_blank,
        /// The message in that form.
        payload: Json,
        ..
    }

    /// Keeps an event's content out of the model context. Excluding a call also leaves out its result, or
    /// stops it if it has not started. Excluding part of a reply drops its signed reasoning.
    ///
    /// Refused if there is no such event yet (`not_found`).
    pub struct ContextItemExcluded {
        /// The event.
        sequence: Seq,
        /// Why.
        reason: String => not_blank,
        ..
    }

    /// Drops the messages after one from the history, and stops their calls that have not started. Nothing else
    /// is undone.
    ///
    /// Refused if the message is not in the history (`not_found`).
    pub struct HistoryRewound {
        /// The last message that stays.
        to_message: Seq,
        ..
    }

    /// Drops a message and those after it from the history, and stops their calls that have not started. If it was
    /// compacted, the compactions that covered it are undone, and the messages before it come back.
    ///
    /// Refused if the message is a summary, was rewound or cleared away, or never was one (`not_found`).
    pub struct HistoryRewoundBefore {
        /// The first message that goes.
        message_id: Seq,
        ..
        /// Where the history is cut afterwards. Admission works it out, whatever is given.
        cut_after: Option<Seq>,
    }

    /// Carries a system message over the compaction before it, whose batch gains one of these for each.
    pub struct SystemMessageKept {
        /// The message.
        message_id: Seq,
        /// Its text.
        content: String => not_blank,
        ..
    }

    /// Replaces what the host has noted about a message. The model is not sent it.
    ///
    /// Refused if the message is not in the history (`not_found`).
    pub struct MessageAnnotated {
        /// The message.
        message_id: Seq,
        ..
        /// What its tool call does, in words for a person.
        tool_description: String,
        /// Anything else.
        metadata: Option<Json>,
    }
}

impl Admission<'_> {
    fn ensure_message(&self, id: Seq) -> Admit {
        self.history()?.message(id).ok_or_else(|| refusal!(NotFound, "the history has no message {id}"))?;
        Ok(())
    }
}

impl Rules for SystemMessageAdded {
    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.count_message(event);
        state.conversation.has_system_messages = true;
    }
}

impl Rules for MessageNativeStored {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.ensure_message(self.message_id)
    }
}

impl Rules for ContextItemExcluded {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.ensure_event(self.sequence)
    }
}

impl Rules for HistoryRewound {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.ensure_message(self.to_message)
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.conversation.cut(None, event.sequence);
        // A reply that was rewound away may come again.
        state.recent_replies = Default::default();
    }
}

impl Rules for HistoryRewoundBefore {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let id = self.message_id;
        let cut = cx.history()?.cut_before(id);
        self.cut_after =
            cut.ok_or_else(|| refusal!(NotFound, "there is no message {id} to go back before"))?;
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.conversation.move_cut_back(self.cut_after, event.sequence);
        state.recent_replies = Default::default();
    }
}

impl Rules for SystemMessageKept {}

impl Rules for MessageAnnotated {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.ensure_message(self.message_id)
    }
}
