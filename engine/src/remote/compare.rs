//! Comparing a local log with the remote's, by digests.

use sessionlog_format::Position;

use super::objects::{Objects, records};
use crate::fs::Dir;
use crate::log::{Cursor, record_hash};
use crate::{Digest, Result, Seq};

/// A place in a local log, and the digest up to it.
pub(super) struct Walk {
    pub cursor: Cursor,
    pub digest: Digest,
}

impl Walk {
    pub fn from_start(dir: &Dir) -> Result<Self> {
        Ok(Self { cursor: Cursor::open(dir, 0)?, digest: Digest::EMPTY })
    }

    /// Starts at a sequence that the log has reached, with the digest up to there.
    pub fn at(dir: &Dir, sequence: u64, digest: Digest) -> Result<Self> {
        let mut cursor = Cursor::open(dir, sequence.saturating_sub(1))?;
        // A cursor knows its sequence only once it has read the record before it.
        if sequence > 0 {
            cursor.next_record()?;
        }
        Ok(Self { cursor, digest })
    }

    /// Goes on until `sequence` is the next, and says whether the log reaches that far.
    pub fn advance_to(&mut self, sequence: u64) -> Result<bool> {
        while self.cursor.next_sequence() < sequence {
            let Some((sequence, record)) = self.cursor.next_record()? else { return Ok(false) };
            self.digest.push(sequence, &record);
        }
        Ok(true)
    }
}

/// Checks that one of the two logs is a prefix of the other, and returns the end of the local one.
///
/// `firsts` names the remote's bundles. If the two agree, this downloads one of them.
pub(super) fn ensure_no_parting(
    objects: &Objects<'_>,
    dir: &Dir,
    firsts: &[u64],
) -> Result<(Position, Digest)> {
    let mut walk = Walk::from_start(dir)?;
    let mut starts = Vec::new();
    for &first in firsts {
        if walk.advance_to(first)? {
            starts.push((first, walk.digest));
        }
    }
    walk.advance_to(u64::MAX)?;
    let end = walk.cursor.position();

    // Digests agree up to the parting and never after it, so halving finds the last bundle that starts in agreement.
    let (mut agreed, mut candidates) = (None, 0..starts.len());
    let mut index = candidates.end.saturating_sub(1);
    while !candidates.is_empty() {
        let bundle = objects.get(starts[index].0)?;
        if bundle.digest_before == starts[index].1.0 {
            (agreed, candidates.start) = (Some(bundle), index + 1);
        } else {
            candidates.end = index;
        }
        index = candidates.start + candidates.len() / 2;
    }
    let Some(bundle) = agreed else {
        return Err(if firsts.first() == Some(&0) { objects.out_of_order(0) } else { objects.missing(0) });
    };

    let mut cursor = Cursor::open(dir, bundle.first_sequence)?;
    for (sequence, theirs) in records(&bundle).take_while(|(sequence, _)| *sequence < end.next_sequence) {
        if cursor
            .next_record()?
            .is_none_or(|(_, ours)| record_hash(sequence, &ours) != record_hash(sequence, &theirs))
        {
            return Err(objects.diverged(dir, Seq(sequence)));
        }
    }
    // All of that bundle agrees, so if a later one that we reach does not, the remote disagrees with itself.
    match firsts.iter().find(|&&first| first > bundle.first_sequence) {
        Some(&next) if bundle.next_sequence() < next.min(end.next_sequence) => {
            Err(objects.missing(bundle.next_sequence()))
        }
        Some(&next) if next <= end.next_sequence => Err(objects.out_of_order(next)),
        _ => Ok((end, walk.digest)),
    }
}
