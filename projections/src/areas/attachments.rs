//! Files that the user stages for their next message.

use serde::{Deserialize, Serialize};

use crate::artifacts::Content;
use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules, only_if};
use crate::schema::marks::is_blank;
use crate::schema::{choices, records};
use crate::values::keyed;
use crate::{AttachmentId, Event, Kind, Ordered, Payload, Projection, SessionState};

choices! {
    /// What an attachment is.
    pub enum AttachmentKind { Document = "document", Image = "image" }
}

records! {
    /// Stages a file until a user message consumes it.
    ///
    /// Refused if the id was ever used (`exists`), or an image has no media type or is inline (`invalid`).
    pub struct AttachmentStaged {
        /// Its id.
        attachment_id: AttachmentId,
        /// What it is.
        kind: AttachmentKind,
        /// Its name.
        name: String => not_blank,
        /// Its text, or the blob that holds it.
        content: Content,
        ..
        /// Its format, such as `pdf`.
        format: String,
        /// The size of the original.
        size_bytes: u64,
        /// Its media type.
        media_type: String,
        /// A small picture of it.
        thumbnail: Option<Content>,
        /// Where it came from.
        source_path: String,
    }
    valid |it| {
        let is_stored = matches!(it.content, Content::Blob(_)) && !is_blank(&it.media_type);
        ensure!(is_stored || it.kind != AttachmentKind::Image, Invalid, "an image needs media_type and a blob");
    }

    /// Takes a staged file back, or is a no-op.
    pub struct AttachmentUnstaged {
        /// The file.
        attachment_id: AttachmentId,
        ..
    }
}

keyed!(AttachmentStaged, attachment_id: AttachmentId);

/// A staged file, without its content.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StagedAttachment {
    /// Its id.
    pub attachment_id: AttachmentId,
    /// What it is.
    pub kind: AttachmentKind,
    /// Its name.
    pub name: String,
    /// Its format.
    pub format: String,
    /// The size of the original.
    pub size_bytes: u64,
    /// Its media type.
    pub media_type: String,
    /// A small picture of it.
    pub thumbnail: Option<Content>,
}

keyed!(StagedAttachment, attachment_id: AttachmentId);

impl SessionState {
    pub(crate) fn consume_attachment(&mut self, id: &AttachmentId, event: &Event) {
        let document =
            self.staged_attachments.remove(id).filter(|staged| staged.kind == AttachmentKind::Document);
        if let (Some(document), Some(run_id)) = (document, event.run_id()) {
            self.update_run(run_id, event, |run| run.attachments.push(document.attachment_id));
        }
    }
}

impl Rules for AttachmentStaged {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let id = &self.attachment_id;
        ensure!(!cx.outline()?.attachments.contains(id), Exists, "the attachment id {id} was used before");
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.staged_attachments.upsert(StagedAttachment {
            attachment_id: self.attachment_id.clone(),
            kind: self.kind,
            name: self.name.clone(),
            format: self.format.clone(),
            size_bytes: self.size_bytes,
            media_type: self.media_type.clone(),
            thumbnail: self.thumbnail.clone(),
        });
    }
}

impl Rules for AttachmentUnstaged {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        only_if(cx.state.staged_attachments.contains(&self.attachment_id))
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.staged_attachments.remove(&self.attachment_id);
    }
}

/// Every file that was ever staged, with its content. Folded on demand.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attachments {
    /// The files, oldest first.
    pub attachments: Ordered<AttachmentStaged>,
}

impl Projection for Attachments {
    const NAME: &str = "sessionlog-attachments";
    const VERSION: u32 = 1;
    const SNAPSHOT: bool = false;

    fn apply(&mut self, event: &Event) {
        if let Payload::AttachmentStaged(staged) = &event.payload {
            self.attachments.upsert((**staged).clone());
        }
    }

    fn wants(kind: Kind) -> bool {
        kind == Kind::AttachmentStaged
    }
}
