//! Changing records that are already written. Only an erasure does.

use std::collections::BTreeSet;
use std::ops::Range;

use sessionlog_format::{Frame, Record, SegmentHeader, refit_segment};

use super::error::{Error, Result};
use super::files::{list_segments, segment_name};
use super::repair::MAX_SEGMENT_BYTES;
use super::{Writer, snapshot};
use crate::fs::{Dir, SyncPoint, Syncs};

impl Writer {
    /// Replaces each segment that holds one of these sequences. `edit` gives a record's new stored form, if it has one.
    ///
    /// The log is whole at every moment, with some of the segments replaced and the others not yet.
    pub fn rewrite(
        &mut self,
        sequences: &BTreeSet<u64>,
        mut edit: impl FnMut(u64, &Record<'_>) -> Option<Vec<u8>>,
    ) -> Result<()> {
        // The head holds an offset in the last segment, so only a sealed one can change its length.
        if sequences.last().is_some_and(|&last| last >= self.position().segment) {
            self.rotate()?;
        }
        let dir = self.dir()?;
        // A snapshot holds the old text, and would still fit the log. None may come back after a power cut.
        snapshot::remove_all(dir)?;
        dir.sync(SyncPoint::Purge)?;
        for pair in list_segments(dir)?.windows(2) {
            let held = pair[0]..pair[1];
            if sequences.range(held.clone()).next().is_some() {
                rewrite_segment(dir, held, &mut edit)?;
            }
        }
        Ok(())
    }
}

/// Replaces the sealed segment that holds exactly these sequences.
fn rewrite_segment(
    dir: &Dir,
    held: Range<u64>,
    mut edit: impl FnMut(u64, &Record<'_>) -> Option<Vec<u8>>,
) -> Result<()> {
    let name = segment_name(held.start);
    let bytes = dir.read(&name, MAX_SEGMENT_BYTES)?.unwrap_or_default();
    let damaged = |offset, fault| Error::from_fault(dir.join(&name), offset, None, fault);
    let header = SegmentHeader::decode(&bytes).map_err(|fault| damaged(0, fault))?;

    let mut end = header.start();
    let mut batches = Vec::new();
    while end.next_sequence < held.end {
        let rest = &bytes[end.offset as usize..];
        let frame = Frame::decode(rest, header.salt, end).map_err(|fault| damaged(end.offset, fault))?;
        let mut batch = Vec::with_capacity(frame.body.len());
        for (record, sequence) in frame.records().zip(end.next_sequence..) {
            let edited = edit(sequence, &record);
            batch.extend_from_slice(edited.as_deref().unwrap_or(record.bytes));
        }
        batches.push(batch);
        end = frame.header.end(held.start, end.offset);
    }
    // The new file gets a salt that gives its last frame the old checksum, so the next segment still follows it.
    let rewritten = refit_segment(header, &batches, end.chain).map_err(Error::Unframeable)?;
    // By rename, never in place: a reader may have the old file mapped, and a fork may share it.
    Ok(dir.replace(&name, &rewritten, Syncs::BytesAndName(SyncPoint::Repaired, SyncPoint::SegmentName))?)
}
