//! Giving one side back what it has lost, from the other.

use super::blobs::Blob;
use super::compare::{Walk, ensure_no_parting};
use super::objects::Objects;
use super::push::{bundle_before, live_blobs, send_blobs};
use super::{Effort, in_parallel};
use crate::fs::Dir;
use crate::{Error, Result, Seq, Store, artifact_files};

/// Checks every bundle and blob that the remote should have of the local log, and sends again those that are missing.
/// Gives their number. What follows the remote's last bundle is for an ordinary push.
pub(super) fn remote(objects: &Objects<'_>, dir: &Dir) -> Result<u64> {
    let (firsts, mut walk) = (objects.list()?, Walk::from_start(dir)?);
    let (mut restored, mut remote_end) = (0, 0);
    for &first in &firsts {
        let theirs = objects.get(first)?;
        if first < remote_end {
            return Err(objects.out_of_order(first));
        }
        let digest_before_gap = walk.digest;
        let is_reached = walk.advance_to(first)?;
        if is_reached && walk.digest.0 != theirs.digest_before {
            // This names the very event, unless the gap hides it.
            ensure_no_parting(objects, dir, &firsts)?;
            return Err(objects.diverged(dir, Seq(remote_end)));
        }
        if first > remote_end {
            if !is_reached {
                return Err(objects.missing(remote_end));
            }
            restored += fill(objects, dir, Walk::at(dir, remote_end, digest_before_gap)?, first)?;
        }
        remote_end = theirs.next_sequence();
        walk.advance_to(remote_end)?;
    }

    let blobs: Vec<Blob> =
        live_blobs(dir)?.into_values().filter(|blob| blob.sequence.0 < remote_end).collect();
    let check = |&blob: &Blob| match objects.download(blob)? {
        Some(download) => download.check().map(|()| false),
        None => objects.send_blob(dir, blob),
    };
    for was_sent in in_parallel(&blobs, check) {
        restored += u64::from(was_sent?);
    }
    Ok(restored)
}

fn fill(objects: &Objects<'_>, dir: &Dir, mut walk: Walk, end: u64) -> Result<u64> {
    let mut count = 0;
    while let Some(mut bundle) = bundle_before(&mut walk, end)? {
        bundle.absent = send_blobs(objects, dir, &bundle)?;
        // Somebody else who is filling the same gap cuts it in the same places.
        if objects.create(&bundle)?.is_some_and(|rival| rival.digest_after != bundle.digest_after) {
            return Err(objects.out_of_order(bundle.first_sequence));
        }
        count += 1;
    }
    Ok(count)
}

/// Downloads again the blobs that a local session has lost, and gives their number.
pub(super) fn local(objects: &Objects<'_>, store: &Store, effort: Effort) -> Result<u64> {
    let (dir, mut lost) = (store.log_dir(objects.log), Vec::new());
    for blob in live_blobs(&dir)?.into_values() {
        if effort == Effort::Quick && artifact_files::stored_len(&dir, blob.hash)? == Some(blob.bytes) {
            continue;
        }
        match artifact_files::read_pieces(&dir, blob.hash, blob.sequence, &mut |_| Ok(())) {
            Err(damage @ Error::Damaged(_)) => lost.push((blob, damage)),
            other => _ = other?,
        }
    }
    let count = lost.len() as u64;
    let _lock = (count > 0).then(|| store.lock_log(objects.log)).transpose()?;
    for (blob, damage) in lost {
        objects.download(blob)?.ok_or(damage)?.store_in(&dir)?;
    }
    Ok(count)
}
