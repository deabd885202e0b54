//! Images and documents, which transcripts hold as base64 each time that they are shown.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sessionlog::Sha256;
use sessionlog::artifacts::BlobRef;
use sessionlog::turns::{Part, PartKind};

use super::Recorder;
use crate::import::batch::MEDIA_FOLDER;
use crate::import::header::fingerprint;

/// Bytes to store beside the log.
pub(in crate::import) struct Blob {
    pub(in crate::import) r#ref: String,
    pub(in crate::import) media_type: String,
    pub(in crate::import) bytes: Vec<u8>,
}

impl Recorder {
    /// A part whose bytes are stored once, as a blob. `None` if there are none, or they are not base64.
    pub(in crate::import) fn media(&mut self, media_type: &str, base64: &str) -> Option<Part> {
        let bytes = BASE64_STANDARD.decode(base64).ok()?;
        if str::from_utf8(&bytes).is_ok_and(|text| text.trim().is_empty()) {
            return None;
        }
        let kind = if media_type.starts_with("image/") { PartKind::Image } else { PartKind::Document };
        Some(Part::new(kind).media_type(media_type).blob(self.blob(MEDIA_FOLDER, media_type, bytes)))
    }

    /// Has the bytes stored under their hash, unless the session has them.
    pub(super) fn blob(&mut self, folder: &str, media_type: &str, bytes: Vec<u8>) -> BlobRef {
        let r#ref = format!("{folder}{}", Sha256::of(&bytes));
        let blob = BlobRef::new(&r#ref, bytes.len() as u64);
        if self.blob_refs.insert(fingerprint(&r#ref)) {
            self.mapped.blobs.push(Blob { r#ref, media_type: media_type.into(), bytes });
        }
        blob
    }

    /// A [`media`](Self::media) part from a `data:` URL.
    pub(in crate::import) fn media_at(&mut self, url: &str) -> Option<Part> {
        let (media_type, base64) = url.strip_prefix("data:")?.split_once(";base64,")?;
        self.media(media_type, base64)
    }
}
