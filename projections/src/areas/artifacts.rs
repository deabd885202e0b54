//! Files that events name: blobs, which never change, and logs, which grow.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::refusal::{ensure, refusal};
use crate::rules::Rules;
use crate::schema::{Field, choices, records};
use crate::{
    CallId, Event, ExecutionId, IntoField, Json, Kind, Payload, Projection, Refusal, Seq, Sha256, Timestamp,
    TurnId,
};

choices! {
    /// What an artifact is.
    pub enum ArtifactKind {
        /// Bytes that are stored once, under their hash.
        Blob = "blob",
        /// Bytes that are appended to, such as a background process's output.
        Log = "log",
    }
}

records! {
    /// Names a blob. A purge can leave it dangling.
    pub struct BlobRef {
        /// The blob's key in its session: relative, and never climbing above its start.
        r#ref: String => not_blank,
        /// Its size.
        bytes: u64 => positive,
        ..
    }
    valid |it| {
        clean_ref(&it.r#ref)?;
    }

    /// Says that an artifact is stored, replacing any with the same ref.
    pub struct ArtifactSaved {
        /// Its key in the session.
        r#ref: String => not_blank,
        /// What it is.
        kind: ArtifactKind,
        ..
        /// A blob's hash.
        sha256: Option<Sha256>,
        /// A blob's size.
        bytes: u64,
        /// Its media type.
        media_type: String,
        /// The turn that it came from.
        turn_id: Option<TurnId>,
        /// The call that it came from.
        call_id: Option<CallId>,
        /// The process that it came from.
        execution_id: Option<ExecutionId>,
        /// The stream that it came from.
        stream: String,
    }
    valid |it| {
        ensure!(it.sha256.is_some() == (it.kind == ArtifactKind::Blob), Invalid, "a blob has a sha256, and a log none");
    }

    /// Says that artifacts are gone. The events that name them stay.
    pub struct ArtifactsPurged {
        /// Their keys.
        refs: Vec<String> => not_empty no_blank_items,
        ..
    }
}

impl Rules for ArtifactSaved {}
impl Rules for ArtifactsPurged {}

/// Puts an artifact's key in its one form. A key is never used as a file's path.
///
/// ```
/// # use sessionlog_projections::artifacts::clean_ref;
/// assert_eq!(clean_ref(" a//b/../c ").unwrap(), "a/c");
/// assert!(clean_ref("a/../..").is_err());
/// ```
///
/// # Errors
///
/// `invalid` if it is empty or absolute, or climbs above its start.
pub fn clean_ref(key: &str) -> Result<String, Refusal> {
    let invalid = || {
        refusal!(Invalid, "{key:?} is no artifact ref: it must be a relative key that stays below its start")
    };
    let mut parts = Vec::new();
    for part in key.trim().split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." {
            parts.pop().ok_or_else(invalid)?;
        } else {
            parts.push(part);
        }
    }
    let cleaned = parts.join("/");
    let settled = !cleaned.is_empty() && cleaned.trim() == cleaned;
    if settled && !key.trim().starts_with('/') { Ok(cleaned) } else { Err(invalid()) }
}

/// Text that is either inline or in a blob. In JSON it is a string or a [`BlobRef`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Content {
    /// The text itself.
    Text(String),
    /// The blob that holds it.
    Blob(BlobRef),
}

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self, serializer.is_human_readable()) {
            (Self::Text(text), true) => text.serialize(serializer),
            (Self::Blob(blob), true) => blob.serialize(serializer),
            (Self::Text(text), false) => serializer.serialize_newtype_variant("Content", 0, "Text", text),
            (Self::Blob(blob), false) => serializer.serialize_newtype_variant("Content", 1, "Blob", blob),
        }
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(remote = "Content")]
        enum Stored {
            Text(String),
            Blob(BlobRef),
        }
        if !deserializer.is_human_readable() {
            return Stored::deserialize(deserializer);
        }
        let json = Json::deserialize(deserializer)?;
        let content =
            if json.is_object() { json.decode().map(Self::Blob) } else { json.decode().map(Self::Text) };
        content.map_err(|refusal| de::Error::custom(refusal.message))
    }
}

impl Field for Content {
    fn edit_texts(&mut self, name: &'static str, edit: crate::schema::TextEditor<'_>) {
        if let Self::Text(text) = self {
            text.edit_texts(name, edit);
        }
    }

    fn validate(&mut self) -> Result<(), Refusal> {
        if let Self::Blob(blob) = self { blob.validate() } else { Ok(()) }
    }

    #[cfg(test)]
    fn describe(page: &mut crate::schema::reference::Page) -> String {
        format!("text or {}", BlobRef::describe(page))
    }
}

macro_rules! contents {
    ($($source:ty => $variant:ident),+) => {$(
        impl IntoField<Content> for $source {
            fn into_field(self) -> Content {
                Content::$variant(self.into_field())
            }
        }

        impl IntoField<Option<Content>> for $source {
            fn into_field(self) -> Option<Content> {
                Some(self.into_field())
            }
        }
    )+};
}
contents!(&str => Text, String => Text, BlobRef => Blob);

/// An artifact that has not been purged.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Artifact {
    /// What it is.
    pub saved: ArtifactSaved,
    /// The event that saved it.
    pub sequence: Seq,
    /// When that was.
    pub created_at: Timestamp,
}

/// A session's artifacts. Folded on demand.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Artifacts {
    /// Those that have not been purged, by ref.
    pub by_ref: BTreeMap<String, Artifact>,
}

impl Projection for Artifacts {
    const NAME: &str = "sessionlog-artifacts";
    const VERSION: u32 = 1;

    fn apply(&mut self, event: &Event) {
        match &event.payload {
            Payload::ArtifactSaved(saved) => {
                let artifact =
                    Artifact { saved: (**saved).clone(), sequence: event.sequence, created_at: event.time };
                self.by_ref.insert(saved.r#ref.clone(), artifact);
            }
            Payload::ArtifactsPurged(purged) => {
                purged.refs.iter().for_each(|key| _ = self.by_ref.remove(key))
            }
            _ => {}
        }
    }

    fn wants(kind: Kind) -> bool {
        matches!(kind, Kind::ArtifactSaved | Kind::ArtifactsPurged)
    }
}
