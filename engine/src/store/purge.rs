//! Removing old artifacts from every session.

use super::{ApplyMode, Store};
use crate::artifact_files::{self, Expired};
use crate::{Error, Reader, Result, SessionId, Timestamp};

/// What a purge removed from one session, or would.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Purged {
    /// The session.
    pub session: SessionId,
    /// The refs of its blobs.
    pub blobs: Vec<String>,
    /// The refs of its background logs.
    pub logs: Vec<String>,
    /// The size of the files, including any that no ref named any more. A fork may still hold links to some.
    pub bytes: u64,
    /// Whether the session came from a remote. A purge is an event, so it must be pushed, or the two will diverge.
    pub was_pulled: bool,
}

/// An empty file in the folder of a session that a pull has written to.
pub(crate) const PULLED: &str = "pulled";

impl Purged {
    pub(crate) fn new(session: &Reader, expired: &Expired) -> Self {
        Self {
            was_pulled: session.dir.len(PULLED).is_ok_and(|marker| marker.is_some()),
            session: session.id.clone(),
            blobs: expired.blobs.clone(),
            logs: expired.logs.clone(),
            bytes: expired.bytes,
        }
    }
}

/// What a purge of a store did, or would do.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct PurgeReport {
    /// The sessions that had something to remove.
    pub purged: Vec<Purged>,
    /// The sessions that were passed over, and why: usually [`Error::Locked`].
    pub skipped: Vec<(SessionId, Error)>,
}

impl PurgeReport {
    /// How many blobs were removed.
    pub fn blob_count(&self) -> usize {
        self.purged.iter().map(|purged| purged.blobs.len()).sum()
    }

    /// How many background logs were removed.
    pub fn log_count(&self) -> usize {
        self.purged.iter().map(|purged| purged.logs.len()).sum()
    }
}

impl Store {
    /// Removes the blobs that were saved, and the background logs that were last added to, before a time. Events
    /// stay, so their refs may dangle. A session that is locked or cannot be read is skipped and reported.
    ///
    /// # Durability
    ///
    /// In each session an `artifacts_purged` event is synced first, and then the files are unlinked. If a crash
    /// comes between, the next purge unlinks them.
    pub fn purge(&self, before: Timestamp, mode: ApplyMode) -> Result<PurgeReport> {
        if mode == ApplyMode::Apply {
            self.sweep()?;
        }
        let mut report = PurgeReport::default();
        for id in self.session_ids()? {
            match self.purge_session(&id, before, mode) {
                Ok(purged) => report.purged.extend(purged),
                Err(Error::NotFound { .. }) => {}
                Err(error) => report.skipped.push((id, error)),
            }
        }
        Ok(report)
    }

    fn purge_session(&self, id: &SessionId, before: Timestamp, mode: ApplyMode) -> Result<Option<Purged>> {
        // Looking first needs no lock, so a session with nothing to purge is never disturbed.
        let reader = self.reader_unchecked(id.clone());
        if !artifact_files::any_stored(&reader.dir)? {
            return Ok(None);
        }
        let expired = Expired::find(&reader.dir, &reader.project()?, before)?;
        if expired.is_empty() || mode == ApplyMode::DryRun {
            return Ok((!expired.is_empty()).then(|| Purged::new(&reader, &expired)));
        }
        let mut session = self.open_session(id)?;
        let purged = session.purge(before)?;
        session.close()?;
        Ok(Some(purged))
    }
}
