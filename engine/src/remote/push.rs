//! Uploading what a remote lacks of one log.

use std::collections::BTreeMap;

use sessionlog_format::{Bundle, Position};

use super::blobs::Blob;
use super::compare::{Walk, ensure_no_parting};
use super::objects::{Objects, records};
use super::{Transfer, in_parallel};
use crate::artifacts::Artifacts;
use crate::fs::Dir;
use crate::log::{self, Cursor, closed_end};
use crate::{Digest, Error, Kind, Payload, Result, Seq, Sha256, fold, record};

/// A bundle that has reached this size takes no more batches.
const BUNDLE_BYTES: usize = 4 << 20;

/// Where a push ended: after one of the remote's bundles, at this place in the local log.
#[derive(Clone, Copy)]
pub(super) struct Tip {
    bundle: u64,
    position: Position,
    digest: Digest,
}

/// What a push does if the remote has nothing of the log, or less than this client has sent it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WhenLost {
    Refill,
    /// What is gone may include another host's start, so the remote can no longer decide between the two.
    Fail,
}

pub(super) fn push(
    objects: &Objects<'_>,
    dir: &Dir,
    known: Option<Tip>,
    when_lost: WhenLost,
) -> Result<(Transfer, Option<Tip>)> {
    let mut resumed = None;
    if let Some(tip) = known {
        let level = Ok((Transfer::new(0, tip.position.next_sequence), known));
        if closed_end(dir)? == Some(tip.position) {
            return level;
        }
        if let Some(cursor) = Cursor::open_at(dir, tip.position)? {
            let mut walk = Walk { cursor, digest: tip.digest };
            let Some(bundle) = next_bundle(&mut walk)? else { return level };
            // Somebody may have emptied the bucket since, and even pushed another log there.
            resumed = objects.ends_with(tip.bundle, tip.digest)?.then_some((walk, bundle));
        }
    }
    let mut push = match resumed {
        Some((walk, bundle)) => Push { objects, dir, walk, next: Some(bundle), last: None, events: 0 },
        None => {
            let mut push =
                Push { objects, dir, walk: Walk::from_start(dir)?, next: None, last: None, events: 0 };
            let last = objects.last()?.map(|first| objects.get(first)).transpose()?;
            let at_least = known.map_or(1, |tip| tip.position.next_sequence);
            if when_lost == WhenLost::Fail && last.as_ref().map_or(0, Bundle::next_sequence) < at_least {
                let cause =
                    "it has lost events that it had. If that is as it should be, push the session by hand";
                return Err(Error::Remote { url: objects.url(), cause: cause.into() });
            }
            push.go_on_after(last.as_ref())?;
            push
        }
    };
    while let Some(bundle) = push.next.take() {
        push.send(bundle)?;
    }
    let Walk { cursor, digest } = &push.walk;
    let tip = push.last.map(|bundle| Tip { bundle, position: cursor.position(), digest: *digest });
    Ok((Transfer::new(push.events, cursor.next_sequence()), tip))
}

struct Push<'a> {
    objects: &'a Objects<'a>,
    dir: &'a Dir,
    /// At the end of `next`.
    walk: Walk,
    next: Option<Bundle>,
    /// The remote's bundle that ends where `next` starts.
    last: Option<u64>,
    events: u64,
}

impl Push<'_> {
    fn send(&mut self, mut bundle: Bundle) -> Result<()> {
        // Otherwise a power cut here could leave the remote with events that this log then writes differently.
        self.walk.cursor.sync()?;
        bundle.absent = send_blobs(self.objects, self.dir, &bundle)?;
        if let Some(rival) = self.objects.create(&bundle)? {
            // It may be another push of this same log, which cut its bundle elsewhere.
            self.walk = Walk::at(self.dir, bundle.first_sequence, Digest(bundle.digest_before))?;
            return self.go_on_after(Some(&rival));
        }
        self.events += bundle.next_sequence() - bundle.first_sequence;
        (self.last, self.next) = (Some(bundle.first_sequence), next_bundle(&mut self.walk)?);
        Ok(())
    }

    /// Prepares to send what follows one of the remote's bundles, but only if the digest at its end is ours.
    fn go_on_after(&mut self, theirs: Option<&Bundle>) -> Result<()> {
        self.last = theirs.map(|theirs| theirs.first_sequence);
        if let Some(theirs) = theirs
            && !(self.walk.advance_to(theirs.next_sequence())? && self.walk.digest.0 == theirs.digest_after)
        {
            // Unless the two have parted, the remote is ahead of us.
            self.last = None;
            return ensure_no_parting(self.objects, self.dir, &self.objects.list()?).map(drop);
        }
        self.next = next_bundle(&mut self.walk)?;
        Ok(())
    }
}

/// Uploads the blobs that a bundle names, and returns the hashes of those that have been purged.
pub(super) fn send_blobs(objects: &Objects<'_>, dir: &Dir, bundle: &Bundle) -> Result<Vec<[u8; 32]>> {
    let mut blobs = BTreeMap::new();
    for (sequence, record) in
        records(bundle).filter(|(_, record)| record::kind(record) == Kind::ArtifactSaved)
    {
        if let Ok(Payload::ArtifactSaved(saved)) =
            record::decode(sequence, &record).map(|event| event.payload)
        {
            blobs.extend(Blob::of(&saved, Seq(sequence)).map(|blob| (blob.hash, blob)));
        }
    }
    let blobs: Vec<Blob> = blobs.into_values().collect();
    let (mut absent, mut live) = (Vec::new(), None);
    for (blob, sent) in blobs.iter().zip(in_parallel(&blobs, |&blob| objects.send_blob(dir, blob))) {
        match sent {
            Ok(true) => continue,
            Ok(false) => {}
            // A blob that cannot be read is damage only while some ref still names it.
            Err(error @ Error::Damaged(_)) => {
                let live = match &mut live {
                    Some(live) => live,
                    None => live.insert(live_blobs(dir)?),
                };
                if live.contains_key(&blob.hash) {
                    return Err(error);
                }
            }
            Err(error) => return Err(error),
        }
        absent.push(blob.hash.0);
    }
    Ok(absent)
}

/// The blobs that some ref names.
pub(super) fn live_blobs(dir: &Dir) -> Result<BTreeMap<Sha256, Blob>> {
    let artifacts = fold::resume::<Artifacts>(dir, None)?.0.by_ref;
    let blobs = artifacts.values().filter_map(|artifact| Blob::of(&artifact.saved, artifact.sequence));
    Ok(blobs.map(|blob| (blob.hash, blob)).collect())
}

fn next_bundle(walk: &mut Walk) -> Result<Option<Bundle>> {
    bundle_before(walk, u64::MAX)
}

/// The batches from here on that begin before `end`, as many as make a bundle.
pub(super) fn bundle_before(walk: &mut Walk, end: u64) -> Result<Option<Bundle>> {
    let (mut bundle, mut batch) = (Bundle::new(walk.cursor.next_sequence(), walk.digest.0), Vec::new());
    while bundle.batch_bytes() < BUNDLE_BYTES && (walk.cursor.next_sequence() < end || !batch.is_empty()) {
        let Some((sequence, record)) = walk.cursor.next_record()? else { break };
        walk.digest.push(sequence, &record);
        batch.extend_from_slice(record.bytes);
        if sequence + 1 == walk.cursor.position().next_sequence {
            bundle.push(&batch).map_err(log::Error::Unframeable)?;
            batch.clear();
        }
    }
    bundle.digest_after = walk.digest.0;
    Ok((bundle.batch_bytes() > 0).then_some(bundle))
}
