//! Carrying out a log's `text_erased` events. That needs no secret, and can be done any number of times.

use std::collections::{BTreeMap, BTreeSet};

use sessionlog_format::Record;

use crate::artifact_files::{blobs, logs};
use crate::erasure::{ErasedBlob, Patch};
use crate::fs::{Dir, SyncPoint};
use crate::log::{self, ASIDE_FOLDER, Cursor, Writer, record_hash};
use crate::{Kind, LogName, MAX_BLOB_BYTES, Payload, Result, Seq, Sha256, Store, record};

/// All erasures of a log, in their order.
#[derive(Default)]
pub(crate) struct Journal {
    pub(super) patches: BTreeMap<u64, Vec<Patch>>,
    pub(crate) blobs: Vec<ErasedBlob>,
    pub(crate) logs: BTreeMap<Seq, Vec<Patch>>,
    pub(super) last_erasure: Option<Seq>,
}

/// What is left to do of them.
#[derive(Default)]
struct Pending {
    sequences: BTreeSet<u64>,
    /// The replaced blobs that are still there, and that no event will name.
    old_blobs: Vec<String>,
}

impl Journal {
    pub(crate) fn read(dir: &Dir) -> Result<Self> {
        let (mut journal, mut cursor) = (Self::default(), Cursor::open(dir, 0)?);
        while let Some(event) =
            record::next_event(&mut cursor, u64::MAX, |_, it| record::kind(it) == Kind::TextErased)?
        {
            let Payload::TextErased(erased) = event.payload else { continue };
            for place in erased.events.into_iter().filter(|place| place.sequence < event.sequence) {
                journal.patches.entry(place.sequence.0).or_default().extend(place.patches);
            }
            for place in erased.logs {
                journal.logs.entry(place.sequence).or_default().extend(place.patches);
            }
            journal.blobs.extend(erased.blobs);
            journal.last_erasure = Some(event.sequence);
        }
        Ok(journal)
    }

    /// The record as it should be stored, if that differs from how it is.
    fn erased(&self, sequence: u64, record: &Record<'_>) -> Option<Vec<u8>> {
        // A repair may have put a stand-in in its place.
        let patches = self.patches.get(&sequence).filter(|_| record::kind(record) != Kind::Lost)?;
        let mut body = record.body.to_vec();
        Patch::apply_all(patches, &mut body)?;
        (body != record.body).then(|| record.erased(&record_hash(sequence, record), &body))
    }

    fn pending(&self, dir: &Dir) -> Result<Pending> {
        let (mut pending, mut named, mut cursor) =
            (Pending::default(), BTreeSet::new(), Cursor::open(dir, 0)?);
        while let Some((sequence, stored)) = cursor.next_record()? {
            let erased = self.erased(sequence, &stored);
            if erased.is_none() && record::kind(&stored) != Kind::ArtifactSaved {
                continue;
            }
            let record = erased.as_deref().and_then(|bytes| Record::decode(bytes).ok()).unwrap_or(stored);
            // An erasure that came from a remote must not be able to make the log unreadable.
            let event = record::decode(sequence, &record).map_err(|cause| {
                log::Error::damaged(
                    dir.path().into(),
                    0,
                    Some(sequence),
                    format!("an erasure would spoil it: {cause}"),
                )
            })?;
            pending.sequences.extend(erased.is_some().then_some(sequence));
            if let Payload::ArtifactSaved(saved) = event.payload {
                named.extend(saved.sha256);
            }
        }
        for old in self.blobs.iter().map(|blob| blob.old).filter(|old| !named.contains(old)) {
            pending
                .old_blobs
                .extend(dir.child(blobs::FOLDER).len(&old.to_string())?.map(|_| old.to_string()));
        }
        Ok(pending)
    }

    /// The background logs that still hold erased text, each with its file as it should be.
    fn stale_logs(&self, dir: &Dir) -> Result<Vec<(Seq, Vec<u8>)>> {
        let mut stale = Vec::new();
        for (&sequence, patches) in &self.logs {
            let Some(old) = dir.child(logs::FOLDER).read(&logs::file_name(sequence), u64::MAX >> 1)? else {
                continue;
            };
            let mut new = old.clone();
            // A replica may have only the start of the log so far.
            for patch in patches {
                let place = new[logs::counted(&old)].iter_mut().skip(patch.offset as usize);
                place.zip(&patch.bytes.0).for_each(|(byte, patched)| *byte = *patched);
            }
            stale.extend((new != old).then_some((sequence, new)));
        }
        Ok(stale)
    }

    /// Saves the new form of each blob whose old one is there.
    fn write_blobs(&self, dir: &Dir) -> Result<()> {
        let folder = dir.child(blobs::FOLDER);
        for blob in &self.blobs {
            if let Some(mut bytes) = folder.read(&blob.old.to_string(), MAX_BLOB_BYTES)? {
                if Patch::apply_all(&blob.patches, &mut bytes).is_some()
                    && Sha256::of(&bytes) == blob.new_hash
                {
                    blobs::write_blob(dir, &bytes)?;
                }
            } else if folder.len(&blobs::marker_name(blob.old))?.is_some() {
                blobs::mark_absent(dir, blob.new_hash)?;
            }
        }
        Ok(())
    }
}

impl Store {
    /// Does whatever a log's erasures still ask for, and returns the last one's sequence.
    pub(crate) fn finish_erasures(&self, log: &LogName) -> Result<Option<Seq>> {
        let dir = self.log_dir(log).unmapped();
        let journal = Journal::read(&dir)?;
        if journal.last_erasure.is_none() {
            return Ok(None);
        }
        // An earlier try may have died between a rename and its sync.
        for folder in
            [dir.clone(), dir.child(blobs::FOLDER), dir.child(logs::FOLDER), dir.child(ASIDE_FOLDER)]
        {
            if folder.exists()? {
                folder.sync(SyncPoint::Purge)?;
            }
        }
        let Pending { sequences, old_blobs } = journal.pending(&dir)?;
        if sequences.is_empty() && old_blobs.is_empty() && journal.stale_logs(&dir)?.is_empty() {
            return Ok(journal.last_erasure);
        }
        let (mut writer, _) = Writer::open(self.lock_log(log)?, &self.brief_config(log))?;
        // Until the lock was ours, the log could grow.
        let journal = Journal::read(&dir)?;
        let Pending { sequences, old_blobs } = journal.pending(&dir)?;
        for (sequence, file) in journal.stale_logs(&dir)? {
            logs::rewrite(&dir, sequence, &file)?;
        }
        // A new blob comes before the records that name it, and the old one goes after those that did.
        if !sequences.is_empty() {
            journal.write_blobs(&dir)?;
        }
        writer.rewrite(&sequences, |sequence, record| journal.erased(sequence, record))?;
        if !old_blobs.is_empty() {
            let folder = dir.child(blobs::FOLDER);
            old_blobs.iter().try_for_each(|name| folder.remove(name))?;
            folder.sync(SyncPoint::Purge)?;
        }
        writer.finish()?;
        Ok(journal.last_erasure)
    }
}
