//! Writing a session's blobs and background logs.

use crate::ledger::Author;

use super::{Session, held_dir};
use crate::artifact_files::{self, Expired};
use crate::artifacts::{ArtifactKind, Artifacts, ArtifactsPurged, BlobRef};
use crate::fs::Dir;
use crate::{ArtifactInfo, Batch, Draft, Durability, Purged, Result, Timestamp};

impl Session {
    /// Stores bytes beside the log, and appends the `artifact_saved` event that names them. Equal bytes are stored
    /// once. Saving under a ref again replaces what it names. Blank text stores nothing and gives none.
    ///
    /// ```
    /// # use sessionlog::{ArtifactInfo, Store};
    /// # let mut session = Store::in_memory().open_or_create("s", "/w")?;
    /// let blob = session.save_blob(ArtifactInfo::new("out/build.txt").media_type("text/plain"), "ok")?.unwrap();
    /// assert_eq!(session.reader().blob(&blob.r#ref)?, b"ok");
    /// # Ok::<(), sessionlog::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `invalid` for a bad ref or more than 1 GiB, and those of [`append_batch`](Self::append_batch).
    ///
    /// # Durability
    ///
    /// The bytes are synced before the event is written, which is as durable as any other.
    pub fn save_blob(
        &mut self,
        info: impl Into<ArtifactInfo>,
        bytes: impl AsRef<[u8]>,
    ) -> Result<Option<BlobRef>> {
        let Some((saved, blob)) = self.store_blob(info.into(), bytes.as_ref())? else { return Ok(None) };
        self.write(Batch::new([saved]), Author::Engine, self.store.config().durability)?;
        Ok(Some(blob))
    }

    /// Stores a blob's bytes, and gives the draft that names them for the caller to write as the engine.
    pub(crate) fn store_blob(
        &mut self,
        info: ArtifactInfo,
        bytes: &[u8],
    ) -> Result<Option<(Draft, BlobRef)>> {
        let saved = info.into_event(ArtifactKind::Blob)?;
        if str::from_utf8(bytes).is_ok_and(|text| text.trim().is_empty()) {
            return Ok(None);
        }
        // Having the view gets it checkpointed, so that a reader finds a blob without replaying the session.
        let (dir, _) = self.artifacts()?;
        let saved = saved.sha256(artifact_files::write_blob(dir, bytes)?).bytes(bytes.len() as u64);
        let blob = BlobRef::new(saved.r#ref.clone(), saved.bytes);
        Ok(Some((saved.into(), blob)))
    }

    /// Starts an empty background log, for output that keeps coming, and discards any earlier one with its ref.
    ///
    /// # Errors
    ///
    /// `invalid` for a bad ref, and those of [`append_batch`](Self::append_batch).
    ///
    /// # Durability
    ///
    /// It survives a power cut on return.
    pub fn create_background_log(&mut self, info: impl Into<ArtifactInfo>) -> Result<()> {
        let saved = info.into().into_event(ArtifactKind::Log)?;
        let (sequence, now) = (self.state().next_sequence(), self.store.now());
        let (dir, artifacts) = self.artifacts()?;
        let earlier = artifacts.by_ref.get(&saved.r#ref).cloned();
        artifact_files::create_background_log(dir, sequence, now)?;
        self.write(Batch::new([saved.clone()]), Author::Engine, Durability::Synced)?;
        earlier.map_or(Ok(()), |earlier| {
            artifact_files::discard_log(held_dir(&self.writer, self.dormant)?, &earlier)
        })
    }

    /// Adds bytes to a background log, all or none. It appends no event.
    ///
    /// # Errors
    ///
    /// `not_found` if no log has this ref, and [`Error::Io`](crate::Error::Io).
    ///
    /// # Durability
    ///
    /// They survive a power cut on return.
    pub fn append_background_log(&mut self, r#ref: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        let now = self.store.now();
        let (dir, artifacts) = self.artifacts()?;
        artifact_files::append_background_log(dir, artifacts, r#ref, bytes.as_ref(), now)
    }

    /// Does to this session what [`Store::purge`](crate::Store::purge) does to those that nobody holds.
    ///
    /// # Errors
    ///
    /// Those of [`append_batch`](Self::append_batch).
    pub fn purge(&mut self, before: Timestamp) -> Result<Purged> {
        let (dir, artifacts) = self.artifacts()?;
        let expired = Expired::find(dir, artifacts, before)?;
        let purged = Purged::new(self.reader(), &expired);
        self.remove_artifacts(expired)?;
        Ok(purged)
    }

    /// Records that artifacts are gone, and only then unlinks their files.
    pub(crate) fn remove_artifacts(&mut self, expired: Expired) -> Result<()> {
        let refs = [&expired.blobs[..], &expired.logs[..]].concat();
        // An empty batch is refused too if a newer release has written events, which may name these files.
        let purged = (!refs.is_empty()).then(|| ArtifactsPurged::new(refs));
        self.write(Batch::new(purged), Author::Engine, Durability::Written)?;
        // Otherwise a power cut could keep the unlinking and lose the events that explain it.
        self.sync()?;
        expired.unlink(held_dir(&self.writer, self.dormant)?)
    }

    /// The session's folder, and what its events say is in it.
    pub(crate) fn artifacts(&mut self) -> Result<(&Dir, &Artifacts)> {
        let dir = held_dir(&self.writer, self.dormant)?;
        Ok((dir, self.views.get(dir)?))
    }
}
