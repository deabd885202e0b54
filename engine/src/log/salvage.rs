//! Finding the frames that can be kept in one damaged segment. Nothing here does I/O.

use std::ops::Range;

use sessionlog_format::{
    Fault, Frame, FrameHeader, Position, Record, SEGMENT_HEADER_BYTES, SegmentHeader, find_frames,
};

/// Says whether the caller can make sense of a record. A batch with a record that it cannot read is lost.
pub(crate) type IsReadable = fn(&Record<'_>) -> bool;

/// A run of sequences in a rebuilt segment.
pub(super) enum Piece<'a> {
    Kept(Frame<'a>),
    Lost(Range<u64>),
}

/// What is known, from outside a segment, about how much of it was synced.
///
/// Bad bytes in the synced part are damage, and good frames after them are kept. Bad bytes past it are a torn write,
/// and nothing after them was ever acknowledged as synced.
#[derive(Clone, Copy)]
pub(super) enum Synced {
    All,
    /// The sequences before this one.
    Before(u64),
}

/// The segment holds a frame that only a newer release can judge.
pub(super) struct Newer;

/// What could be read of one segment.
pub(super) struct Salvage<'a> {
    /// They cover each sequence from the segment's first up to `next_sequence`, in order.
    pub pieces: Vec<Piece<'a>>,
    pub next_sequence: u64,
    /// Where the last frame that was kept ends, in the old file.
    pub end: Position,
    /// The sequence after the last frame whose header was intact, even if its records were not.
    pub seen_until: u64,
}

impl<'a> Salvage<'a> {
    /// Goes through the intact frame headers of a segment. Like recovery, it stops at bad bytes that were never synced.
    pub fn of(
        bytes: &'a [u8],
        header: SegmentHeader,
        synced: Synced,
        is_readable: IsReadable,
    ) -> Result<Self, Newer> {
        let first = header.first_sequence;
        let found: Vec<(u64, FrameHeader)> = find_frames(bytes, header.salt, 0).collect();
        // Each frame also records how far its segment was synced when it was written.
        let synced_offset = found.iter().map(|(_, frame)| frame.synced_offset).max().unwrap_or(0);
        let mut salvage =
            Self { pieces: Vec::new(), next_sequence: first, end: header.start(), seen_until: 0 };
        // The bytes before this offset have been dealt with. If anything is bad, it starts here.
        let mut done_offset = SEGMENT_HEADER_BYTES as u64;

        for (offset, frame) in found {
            if offset < done_offset || frame.first_sequence < salvage.next_sequence {
                // It lies inside an earlier frame, or repeats sequences that are accounted for.
                continue;
            }
            let is_adjacent = offset == salvage.end.offset;
            if !(is_adjacent && frame.follows(salvage.end)) {
                let gap_was_synced = match synced {
                    Synced::All => true,
                    Synced::Before(sequence) => {
                        salvage.next_sequence < sequence || done_offset < synced_offset
                    }
                };
                if !gap_was_synced {
                    break;
                }
                if is_adjacent && salvage.drop_last_kept() {
                    // Two neighbours do not fit together. One is left from an earlier write, and nothing says which,
                    // so both are lost.
                    salvage.lose_until(frame.next_sequence());
                    done_offset = offset + frame.frame_bytes() as u64;
                    continue;
                }
            }

            salvage.lose_until(frame.first_sequence);
            salvage.seen_until = frame.next_sequence();
            done_offset = offset;
            match frame.check(&bytes[offset as usize..], header.salt) {
                Ok(checked) if checked.records().all(|record| is_readable(&record)) => {
                    salvage.pieces.push(Piece::Kept(checked));
                    salvage.end = frame.end(first, offset);
                    salvage.next_sequence = salvage.end.next_sequence;
                    done_offset = salvage.end.offset;
                }
                // The checksums are good and the contents are not. No crash does that, so it is a loss even at the end.
                Ok(_) | Err(Fault::Malformed) => salvage.lose_until(frame.next_sequence()),
                Err(Fault::Newer) => return Err(Newer),
                // This may be a torn write. It counts as lost only if a later frame, or the caller, shows that it was not.
                Err(_) => {}
            }
        }
        Ok(salvage)
    }

    /// Records every sequence from the next one up to `sequence` as lost, if there are any.
    pub fn lose_until(&mut self, sequence: u64) {
        if sequence > self.next_sequence {
            self.pieces.push(Piece::Lost(self.next_sequence..sequence));
            self.next_sequence = sequence;
        }
    }

    pub fn has_losses(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::Lost(_)))
    }

    /// Takes back the last piece if it is a frame, and says whether it was.
    fn drop_last_kept(&mut self) -> bool {
        let Some(Piece::Kept(frame)) = self.pieces.last() else { return false };
        self.next_sequence = frame.header.first_sequence;
        self.pieces.pop();
        true
    }
}
