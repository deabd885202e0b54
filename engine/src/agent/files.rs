//! The user's files: noticing who changed one, and attaching them.

use std::io;
use std::path::{Path, PathBuf};

use sessionlog_projections::ledger::Author;

use super::FileLock;
use crate::artifacts::Content;
use crate::attachments::{AttachmentKind, AttachmentStaged};
use crate::files::{FileRead, Files, Signature};
use crate::{
    Archived, ArtifactInfo, AttachmentId, Error, ListQuery, MAX_BLOB_BYTES, Result, Session, SessionId,
    Timestamp,
};

const MEDIA_TYPES: [(&str, &str); 6] = [
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("jpeg", "image/jpeg"),
    ("gif", "image/gif"),
    ("webp", "image/webp"),
    ("pdf", "application/pdf"),
];

/// Whether a file is still as the session last saw it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileCheck {
    /// The session has not seen it. Whether it must read before writing is the host's choice.
    Unread,
    /// It is unchanged.
    Fresh,
    /// It has changed or vanished.
    #[non_exhaustive]
    Changed {
        /// What the session saw.
        baseline: Signature,
        /// What is there now.
        current: Option<Signature>,
        /// The session that did it, or `None` if it was something else, such as an editor.
        by: Option<ChangedBy>,
    },
}

/// The session that changed a file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChangedBy {
    /// Its id.
    pub session_id: SessionId,
    /// Its title.
    pub title: String,
    /// When it made the change.
    pub at: Timestamp,
}

/// The result of staging several files.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Staging {
    /// Those that were staged.
    pub staged: Vec<AttachmentId>,
    /// Those that could not be read, each with the cause.
    pub failed: Vec<(PathBuf, io::Error)>,
}

impl Session {
    /// Waits until no other session of this store, in any process, holds this file's lock, and takes it. Hold it from
    /// [`check_write`](Self::check_write) until the write is recorded, so that two sessions cannot both pass the check.
    ///
    /// The path must be [resolved](super::resolve_path). The file itself is not touched, so an editor does not wait.
    /// Take several locks in sorted order, and never one that you hold.
    ///
    /// # Errors
    ///
    /// [`Error::Io`].
    pub fn lock_file(&self, path: &str) -> Result<FileLock> {
        self.store().lock_file(path)
    }

    /// Compares a file, as it is now or missing, with what this session last read or wrote. Only if it has changed
    /// are the workspace's other sessions searched for who did it.
    ///
    /// # Errors
    ///
    /// Those of a [`Reader`](crate::Reader).
    pub fn check_write(&mut self, path: &str, current: Option<&Signature>) -> Result<FileCheck> {
        Ok(match self.view::<Files>()?.baselines.get(path).cloned() {
            None => FileCheck::Unread,
            Some(baseline) if current.is_some_and(|current| current.matches(&baseline)) => FileCheck::Fresh,
            Some(baseline) => FileCheck::Changed {
                baseline,
                current: current.cloned(),
                by: self.changed_by(path, current)?,
            },
        })
    }

    /// Checks a file as [`check_write`](Self::check_write) does, and then records the read, so that a change is
    /// reported once. A missing file is no conflict for a reader: it is `Unread`.
    ///
    /// # Errors
    ///
    /// Those of [`append_batch`](Self::append_batch).
    pub fn record_read(&mut self, read: FileRead) -> Result<FileCheck> {
        let check =
            read.sig.as_ref().map_or(Ok(FileCheck::Unread), |sig| self.check_write(&read.path, Some(sig)))?;
        self.append(read)?;
        Ok(check)
    }

    fn changed_by(&self, path: &str, current: Option<&Signature>) -> Result<Option<ChangedBy>> {
        let workspace =
            ListQuery::new().workspace(&self.state().settings.workspace_root).archived(Archived::Include);
        let changes = self.store().list(&workspace)?.sessions.into_iter().filter_map(|session| {
            // A session that is damaged, or was deleted just now, cannot vouch for a change.
            let change =
                self.store().reader(&session.id).ok()?.project::<Files>().ok()?.modified.remove(path)?;
            let title = session.summary.ok()?.display_title().to_owned();
            Some((change.explains(current), ChangedBy { session_id: session.id, title, at: change.at }))
        });
        let latest = changes.max_by_key(|(explains, by)| (by.at, *explains));
        Ok(latest.filter(|(explains, by)| *explains && by.session_id != *self.id()).map(|(_, by)| by))
    }

    /// Copies files into the session and stages them for the next message. One that cannot be read does not stop
    /// the others. To stage text that you extracted from a document, append `attachment_staged` yourself.
    ///
    /// # Errors
    ///
    /// Those of [`save_blob`](Self::save_blob).
    pub fn stage_files(&mut self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Staging> {
        let mut staging = Staging::default();
        for path in paths {
            match read_whole(path.as_ref()) {
                Ok(bytes) => staging.staged.push(self.stage_file(path.as_ref(), &bytes)?),
                Err(cause) => staging.failed.push((path.as_ref().to_owned(), cause)),
            }
        }
        Ok(staging)
    }

    fn stage_file(&mut self, path: &Path, bytes: &[u8]) -> Result<AttachmentId> {
        let id = AttachmentId::from(format!("attachment-{}", self.state().next_sequence()));
        let format = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let known =
            MEDIA_TYPES.iter().find(|(extension, _)| *extension == format).map(|(_, media_type)| *media_type);
        let media_type = known.unwrap_or(if str::from_utf8(bytes).is_ok() {
            "text/plain"
        } else {
            "application/octet-stream"
        });
        let kind =
            if media_type.starts_with("image/") { AttachmentKind::Image } else { AttachmentKind::Document };
        let info = ArtifactInfo::new(format!("attachments/{id}")).media_type(media_type);
        let (saved, blob) =
            self.store_blob(info, bytes)?.ok_or_else(|| Error::invalid("the file is blank"))?;
        let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
        let staged = AttachmentStaged::new(&id, kind, &*name, Content::Blob(blob))
            .format(format)
            .size_bytes(bytes.len() as u64)
            .media_type(media_type)
            .source_path(&*path.to_string_lossy());
        self.write([saved, staged.into()].into(), Author::Engine, self.store().config().durability)?;
        Ok(id)
    }
}

fn read_whole(path: &Path) -> io::Result<Vec<u8>> {
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_BLOB_BYTES {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file of at most 1 GiB"));
    }
    let bytes = std::fs::read(path)?;
    let is_blank = str::from_utf8(&bytes).is_ok_and(|text| text.trim().is_empty());
    if is_blank { Err(io::Error::new(io::ErrorKind::InvalidData, "it is empty")) } else { Ok(bytes) }
}
