//! Events that exist only to shape the history.

use crate::refusal::{ensure, refusal};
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
    }
}

impl Rules for MessageNativeStored {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.ensure_message(self.message_id)
    }
}

impl Rules for ContextItemExcluded {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        ensure!(self.sequence < cx.sequence(), NotFound, "there is no event {}", self.sequence);
        Ok(())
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
