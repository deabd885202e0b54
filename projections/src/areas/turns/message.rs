//! What the user says.

use super::{EntryKind, TurnState};
use crate::artifacts::BlobRef;
use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules};
use crate::schema::marks::is_blank;
use crate::schema::{choices, records};
use crate::{AttachmentId, Event, Json, SessionState};

choices! {
    /// Who wrote a user message.
    #[derive(Default)]
    pub enum Origin {
        #[default] Human = "human",
        /// The host, after a failed verification.
        Verification = "verification",
        /// The host, to go on with a goal.
        Goal = "goal",
        /// The host, to add context.
        Injected = "injected",
    }

    /// What a [`Part`] holds.
    pub enum PartKind { Text = "text", Image = "image", Document = "document", Opaque = "opaque" }
}

records! {
    /// Adds a message to the transcript and the history, and consumes its staged attachments. The turn's
    /// first human message is its `user_text`.
    ///
    /// Refused if it is empty, or names an attachment that is not staged (`invalid`).
    pub struct UserMessage {
        /// The text.
        #[read(or_default body)] content: String,
        ..
        /// Small attachments, inline.
        attachments: Vec<Attachment>,
        /// Staged attachments. Documents among them join the blackboard of the scope's run.
        attachment_ids: Vec<AttachmentId> => distinct,
        /// Further content, which follows the text.
        parts: Vec<Part>,
        /// Who wrote it; `human` by default.
        origin: Origin,
    }
    valid |it| {
        let attached = it.attachments.len() + it.attachment_ids.len() + it.parts.len();
        ensure!(attached > 0 || !is_blank(&it.content), Invalid, "needs content or an attachment");
    }

    /// A file sent inline.
    pub struct Attachment {
        /// Its name.
        name: String => not_blank,
        /// Its media type.
        mime_type: String => not_blank,
        /// Its content, starting `data:<mime_type>;base64,`.
        #[read(body)] data_url: String,
        ..
    }
    valid |it| {
        ensure!(it.base64().is_some(), Invalid, "data_url: must start `data:{};base64,`", it.mime_type);
    }

    /// A piece of a user message or a tool result.
    pub struct Part {
        /// What it holds.
        kind: PartKind,
        ..
        /// Its text.
        #[read(body)] text: String,
        /// The media type of an image or document.
        media_type: String,
        /// The bytes of an image or document.
        blob: Option<BlobRef>,
        /// The provider's own form of it.
        native: Option<Json>,
    }
}

impl From<&str> for UserMessage {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for UserMessage {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl Attachment {
    pub(crate) fn base64(&self) -> Option<&str> {
        self.data_url.strip_prefix("data:")?.strip_prefix(&self.mime_type)?.strip_prefix(";base64,")
    }
}

impl Rules for UserMessage {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        for id in &self.attachment_ids {
            ensure!(cx.state.staged_attachments.contains(id), Invalid, "the attachment {id} is not staged");
        }
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.count_message(event);
        self.attachment_ids.iter().for_each(|id| state.consume_attachment(id, event));
        if self.origin == Origin::Human && event.task_id().is_none() {
            state.conversation.user_message_count = state.conversation.user_message_count.saturating_add(1);
            state.verification.superseded = true;
        }
    }

    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.retry = None;
        if self.origin == Origin::Human && !std::mem::replace(&mut turn.has_human_message, true) {
            turn.user_text.clone_from(&self.content);
            turn.user_attachments.clone_from(&self.attachments);
        }
        let names = self.attachments.iter().map(|attachment| attachment.name.as_str());
        let names = names.chain(self.attachment_ids.iter().map(AttachmentId::as_str));
        let text = Some(self.content.trim().to_owned()).filter(|text| !text.is_empty());
        let lines: Vec<_> =
            text.into_iter().chain(names.map(|name| format!("[attachment: {name}]"))).collect();
        turn.log(EntryKind::User, event.sequence, &lines.join("\n"));
    }
}
