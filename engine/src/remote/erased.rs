//! What an erasure means for a remote and its replicas: objects to replace, and copies that it has not reached.

use std::collections::BTreeSet;

use sessionlog_format::Bundle;

use super::blobs::Blob;
use super::objects::{Objects, list_logs, records};
use super::{Remote, background};
use crate::erase::journal::Journal;
use crate::fs::Dir;
use crate::log::{self, Cursor, record_hash};
use crate::{ApplyMode, Error, Kind, LogName, Payload, Result, Seq, SessionId, Store, record};

impl Remote {
    /// Pushes a log's erasures, and overwrites or deletes each object that still holds the erased text. Returns how
    /// many there were. A log that was never pushed is left alone.
    ///
    /// It is the only call that changes or deletes an object, and needs the right to. A bucket with versioning
    /// keeps the old versions.
    ///
    /// # Errors
    ///
    /// Those of a [push](Self::push), and [`Error::Locked`] if an erasure is unfinished and the session is open.
    pub fn replace_erased(&self, store: &Store, log: &LogName, mode: ApplyMode) -> Result<u64> {
        let (bucket, dir) = (&self.shared.bucket, store.log_dir(log));
        let (objects, is_applied) = (Objects::new(bucket, log), mode == ApplyMode::Apply);
        if is_applied {
            store.finish_erasures(log)?;
        }
        let (mut cursor, mut erased, mut named) = (Cursor::open(&dir, 0)?, BTreeSet::new(), BTreeSet::new());
        while let Some(event) = record::next_event(&mut cursor, u64::MAX, |sequence, record| {
            erased.extend(record.original_hash.map(|_| sequence));
            record::kind(record) == Kind::ArtifactSaved
        })? {
            if let Payload::ArtifactSaved(saved) = event.payload {
                named.extend(saved.sha256);
            }
        }
        let journal = Journal::read(&dir)?;
        if erased.is_empty() && journal.logs.is_empty() || objects.last()?.is_none() {
            return Ok(0);
        }
        // The event goes first: from it, replicas that have pulled the old objects change their own copies.
        if is_applied {
            self.push_log(store, log)?;
        }
        let (firsts, mut count) =
            (objects.list()?, background::replace_erased(&objects, &dir, &journal, mode)?);
        let holders: BTreeSet<_> = erased
            .iter()
            .filter_map(|&it| firsts[..firsts.partition_point(|&first| first <= it)].last())
            .collect();
        for &first in holders {
            let old = objects.get(first)?;
            let mut new = with_local_records(&objects, &dir, &old)?;
            if records(&old).zip(records(&new)).all(|(old, new)| old.1 == new.1) {
                continue;
            }
            count += 1;
            if is_applied {
                new.absent = send_blobs(&objects, &dir, &new)?;
                bucket.replace(&objects.key(first), Some(new.encode().into()))?;
            }
        }
        for blob in journal.blobs.iter().filter(|blob| !named.contains(&blob.old)) {
            let key = objects.blob_key(blob.old);
            if bucket.get_range(&key, 0..1)?.is_some() {
                count += 1;
                if is_applied {
                    bucket.replace(&key, None)?;
                }
            }
        }
        Ok(count)
    }

    /// The sessions of which the remote has events that the store lacks. An erasure in the store cannot see those.
    ///
    /// It downloads the last object of each session that both have.
    pub fn sessions_with_unpulled_events(&self, store: &Store) -> Result<Vec<SessionId>> {
        let mut ahead = Vec::new();
        for id in self.session_ids()? {
            let log = LogName::Session(id.clone());
            let objects = Objects::new(&self.shared.bucket, &log);
            let Some(last) = objects.last()? else { continue };
            let is_ahead = match store.reader(&id).and_then(|reader| reader.state()) {
                Err(Error::NotFound { .. }) => true,
                state => objects.get(last)?.next_sequence() > state?.next_sequence().0,
            };
            if is_ahead {
                ahead.push(id);
            }
        }
        Ok(ahead)
    }

    fn session_ids(&self) -> Result<BTreeSet<SessionId>> {
        let [sessions, _] = list_logs(&self.shared.bucket)?;
        let id = |log| if let LogName::Session(id) = log { Some(id) } else { None };
        Ok(sessions.into_iter().filter_map(id).collect())
    }

    /// Carries an erasure that was just pulled over to the forks that its author could not see.
    ///
    /// A fork that the remote has is left alone. It may get an erasure of its own, and a second would make it diverge.
    pub(super) fn erase_from_own_forks(&self, store: &Store, original: &SessionId) -> Result<()> {
        let on_remote = self.session_ids()?;
        for id in store.session_ids()?.into_iter().filter(|id| !on_remote.contains(id)) {
            let summary = store.reader(&id).and_then(|reader| reader.summary());
            if !summary.is_ok_and(|summary| summary.catalog.forked_from.is_some()) {
                continue;
            }
            // The pull itself has succeeded, and a tied store must still be able to open the original. So this only logs.
            let outcome =
                store.erase_from_copy(original, &id).and_then(|mut report| match report.skipped.pop() {
                    Some((_, error)) => Err(error),
                    None => Ok(!report.erased.is_empty()),
                });
            match outcome {
                Ok(false) => {}
                Ok(true) => ::log::error!(target: "sessionlog",
                    "text that was erased from {original} is now gone from the events that {id} shares with it. Its own events may hold more: erase here too"),
                Err(error) => {
                    ::log::error!(target: "sessionlog", "{id} may still hold text that was erased from {original}: {error}")
                }
            }
        }
        Ok(())
    }
}

/// The same bundle, with each record that is erased here in its erased form.
fn with_local_records(objects: &Objects<'_>, dir: &Dir, old: &Bundle) -> Result<Bundle> {
    let mut cursor = Cursor::open(dir, old.first_sequence)?;
    let (mut new, mut sequences) = (Bundle::new(old.first_sequence, old.digest_before), old.first_sequence..);
    new.digest_after = old.digest_after;
    for batch in old.batches() {
        let mut body = Vec::new();
        for (theirs, sequence) in batch.zip(&mut sequences) {
            let ours =
                cursor.next_record()?.map(|(_, ours)| ours).filter(|ours| ours.original_hash.is_some());
            if ours.is_some_and(|ours| record_hash(sequence, &ours) != record_hash(sequence, &theirs)) {
                return Err(objects.diverged(dir, Seq(sequence)));
            }
            body.extend_from_slice(ours.unwrap_or(theirs).bytes);
        }
        new.push(&body).map_err(log::Error::Unframeable)?;
    }
    Ok(new)
}

/// Uploads the blobs that a bundle names and the remote lacks, and returns those that are gone here too.
fn send_blobs(objects: &Objects<'_>, dir: &Dir, bundle: &Bundle) -> Result<Vec<[u8; 32]>> {
    let mut absent = BTreeSet::new();
    for (sequence, stored) in records(bundle).filter(|(_, it)| record::kind(it) == Kind::ArtifactSaved) {
        let Ok(Payload::ArtifactSaved(saved)) = record::decode(sequence, &stored).map(|event| event.payload)
        else {
            continue;
        };
        let Some(blob) = Blob::of(&saved, Seq(sequence)) else { continue };
        if objects.download(blob)?.is_some() {
            continue;
        }
        match objects.send_blob(dir, blob) {
            Ok(true) => {}
            Ok(false) | Err(Error::Damaged(_)) => _ = absent.insert(blob.hash.0),
            Err(error) => return Err(error),
        }
    }
    Ok(absent.into_iter().collect())
}
