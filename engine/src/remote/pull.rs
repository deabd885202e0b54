//! Adding to a local log what the remote has beyond it.

use std::collections::{BTreeMap, BTreeSet};

use sessionlog_format::{Bundle, FrameBuf, Position};

use super::blobs::Blob;
use super::compare::ensure_no_parting;
use super::objects::{Objects, records};
use super::{PARALLEL, Transfer, in_parallel};
use crate::artifact_files;
use crate::artifacts::Artifacts;
use crate::error::or_warn;
use crate::fs::{Access, Dir};
use crate::log::{self, Staging, Writer};
use crate::store::PULLED;
use crate::{
    Digest, Durability, Error, Event, LogName, Payload, Projection, RefusalCode, Result, Sha256, Store,
    Timestamp, record,
};

pub(super) fn pull(objects: &Objects<'_>, store: &Store) -> Result<Transfer> {
    let firsts = objects.list()?;
    if firsts.is_empty() {
        return Err(Error::refused(RefusalCode::NotFound, format!("there is nothing at {}", objects.url())));
    }
    loop {
        // Somebody else may make or extend the local log between our comparing it and our locking it.
        match Pull::compare(objects, store, &firsts).and_then(Pull::run) {
            Err(Error::Replaced { .. }) => {}
            other => return other,
        }
    }
}

struct Pull<'a> {
    objects: &'a Objects<'a>,
    store: &'a Store,
    dir: Dir,
    /// Where the local log ended, if there was one.
    compared: Option<Position>,
    /// The bundles from the one in which it ended.
    firsts: &'a [u64],
    next_sequence: u64,
    digest: Digest,
    /// Whether a purge was among the events.
    purged: bool,
    live_at_end: Option<BTreeSet<Sha256>>,
}

impl<'a> Pull<'a> {
    fn compare(objects: &'a Objects<'a>, store: &'a Store, firsts: &'a [u64]) -> Result<Self> {
        let dir = store.log_dir(objects.log);
        let (compared, digest) =
            dir.exists()?.then(|| ensure_no_parting(objects, &dir, firsts)).transpose()?.unzip();
        let next_sequence = compared.map_or(0, |end| end.next_sequence);
        let firsts = &firsts[firsts.partition_point(|&first| first <= next_sequence).saturating_sub(1)..];
        let digest = digest.unwrap_or(Digest::EMPTY);
        Ok(Self {
            objects,
            store,
            dir,
            compared,
            firsts,
            next_sequence,
            digest,
            purged: false,
            live_at_end: None,
        })
    }

    fn run(mut self) -> Result<Transfer> {
        let (objects, start) = (self.objects, self.next_sequence);
        let (mut writer, mut remote_end) = (None, 0);
        for bundle in
            self.firsts.chunks(PARALLEL).flat_map(|window| in_parallel(window, |&first| objects.get(first)))
        {
            let bundle = bundle?;
            remote_end = bundle.next_sequence();
            if remote_end <= start {
                continue;
            }
            // A bundle in which the local log ended has been compared already.
            if bundle.first_sequence >= start {
                self.ensure_follows(&bundle)?;
            }
            // The lock is taken only now, so that a session which is level can be open elsewhere.
            let writer = match &mut writer {
                Some(writer) => writer,
                None => writer.insert(self.writer()?),
            };
            self.append(writer, &bundle)?;
            if self.compared.is_none() && bundle.first_sequence == 0 {
                match writer.publish(&self.dir) {
                    Err(log::Error::Exists(path)) => return Err(Error::Replaced { path }),
                    other => other?,
                }
            }
        }
        writer.map_or(Ok(()), |writer| self.finish(writer))?;
        Ok(Transfer::new(self.next_sequence - start, remote_end))
    }

    fn ensure_follows(&self, bundle: &Bundle) -> Result<()> {
        if bundle.first_sequence > self.next_sequence {
            return Err(self.objects.missing(self.next_sequence));
        }
        let follows = (bundle.first_sequence, bundle.digest_before) == (self.next_sequence, self.digest.0);
        if follows { Ok(()) } else { Err(self.objects.out_of_order(bundle.first_sequence)) }
    }

    fn writer(&self) -> Result<Writer> {
        let (store, log) = (self.store, self.objects.log);
        let config = store.brief_config(log);
        let Some(compared) = self.compared else {
            return Ok(Writer::stage(&Staging { config: &config, ..store.staging()? })?);
        };
        let (writer, _) = Writer::open(store.lock_log(log)?, &config)?;
        let end = writer.position();
        if (end.next_sequence, end.chain) != (compared.next_sequence, compared.chain) {
            return Err(Error::Replaced { path: self.dir.path().to_owned() });
        }
        Ok(writer)
    }

    fn append(&mut self, writer: &mut Writer, bundle: &Bundle) -> Result<()> {
        let mut blobs = BTreeMap::new();
        each_event(self.objects, bundle, self.next_sequence, &mut |event| match event.payload {
            Payload::ArtifactSaved(saved) => {
                blobs.extend(Blob::of(&saved, event.sequence).map(|blob| (blob.hash, blob)))
            }
            Payload::ArtifactsPurged(_) => self.purged = true,
            _ => {}
        })?;
        self.fetch_blobs(writer.dir()?, &Vec::from_iter(blobs.into_values()), bundle)?;

        let (mut frame, mut body, mut sequences) = (FrameBuf::new(), Vec::new(), bundle.first_sequence..);
        for batch in bundle.batches() {
            body.clear();
            let new = batch.zip(&mut sequences).filter(|(_, sequence)| *sequence >= self.next_sequence);
            new.for_each(|(record, _)| body.extend_from_slice(record.bytes));
            if !body.is_empty() {
                frame.set_body(&body).map_err(log::Error::Unframeable)?;
                writer.append(&mut frame, Durability::Written)?;
            }
        }
        (self.next_sequence, self.digest) = (bundle.next_sequence(), Digest(bundle.digest_after));
        Ok(())
    }

    /// Makes blobs durable here, before the events that name them are written.
    fn fetch_blobs(&mut self, dir: &Dir, blobs: &[Blob], bundle: &Bundle) -> Result<()> {
        let objects = self.objects;
        for window in blobs.chunks(PARALLEL) {
            let begin = |&blob: &Blob| {
                if bundle.absent.contains(&blob.hash.0) { Ok(None) } else { objects.download(blob) }
            };
            for (&Blob { hash, .. }, download) in window.iter().zip(in_parallel(window, begin)) {
                match download? {
                    Some(download) => download.store_in(dir)?,
                    None if bundle.absent.contains(&hash.0) || !self.is_live_at_end(hash)? => {
                        artifact_files::mark_absent(dir, hash)?
                    }
                    None => return Err(self.objects.bad_blob(hash, "the object is missing")),
                }
            }
        }
        Ok(())
    }

    /// Whether a blob escapes every later purge. One that does not may have been deleted from the bucket on purpose.
    fn is_live_at_end(&mut self, hash: Sha256) -> Result<bool> {
        if self.live_at_end.is_none() {
            let mut artifacts = Artifacts::default();
            for &first in self.firsts {
                each_event(self.objects, &self.objects.get(first)?, 0, &mut |event| artifacts.apply(&event))?;
            }
            self.live_at_end =
                Some(artifacts.by_ref.values().filter_map(|artifact| artifact.saved.sha256).collect());
        }
        Ok(self.live_at_end.as_ref().is_some_and(|live| live.contains(&hash)))
    }

    fn finish(&self, mut writer: Writer) -> Result<()> {
        writer.finish()?;
        let LogName::Session(id) = self.objects.log else { return Ok(()) };
        or_warn(writer.dir()?.open(PULLED, Access::Create), "mark the session as pulled");
        drop(writer);
        self.store.channel(id).appended();
        // Closing leaves the snapshots that make listing and resuming cheap. Whoever got in first does the same.
        let mut session = match self.store.open_here(id.clone()) {
            Err(Error::Locked { .. }) => return Ok(()),
            other => other?,
        };
        if self.purged && session.state().unreadable_at_seq.is_none() {
            // Nothing is that old, so this adds no event. It unlinks the files that no ref names any more.
            session.purge(Timestamp(i64::MIN))?;
        }
        session.close()
    }
}

/// Decodes the events of a bundle from a sequence on. Nothing that could not be replayed is let into a log.
fn each_event(objects: &Objects<'_>, bundle: &Bundle, from: u64, visit: &mut dyn FnMut(Event)) -> Result<()> {
    for (sequence, record) in records(bundle).filter(|(sequence, _)| *sequence >= from) {
        let bad = |cause| {
            objects.damaged(bundle.first_sequence, format!("event {sequence} cannot be read: {cause}"))
        };
        visit(record::decode(sequence, &record).map_err(bad)?);
    }
    Ok(())
}
