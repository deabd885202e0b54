//! Rebuilding a damaged log from what can still be read.
//!
//! Every batch that can be read keeps its sequences, and a *filler* record takes the place of each record that cannot.
//! A segment's header holds the last checksum of the segment before it. So once one segment has been rebuilt, all later
//! ones must be, in order. If a repair is interrupted, those checksums do not match. That is damage again, and the next
//! repair goes on from there.

use std::ops::Range;

use sessionlog_format::{Fault, FrameBuf, Position, SegmentHeader, checksum, guess_salt};

use super::files::{HEAD, MAX_HEAD_BYTES, keep_aside, list_segments, read_head, segment_name, write_head};
use super::salvage::{IsReadable, Newer, Piece, Salvage, Synced};
use super::{Config, Cursor, Damage, Error, Lock, Result, snapshot};
use crate::fs::{Dir, SyncPoint, Syncs};

/// The most of a segment that is read into memory.
pub(super) const MAX_SEGMENT_BYTES: u64 = 2 << 30;

/// More lost sequences than this means a file that does not belong here, rather than a loss.
const MAX_LOST: u64 = 1 << 22;
const FILLERS_PER_FRAME: u64 = 4096;

/// Whether to change anything.
#[derive(Clone, Copy)]
pub(crate) enum Mode<'a> {
    DryRun,
    /// `filler` is the stored record that takes the place of each lost one.
    Apply {
        lock: &'a Lock,
        config: &'a Config,
        filler: &'a [u8],
    },
}

/// What a repair did, or would do.
#[derive(Debug, Default)]
pub(crate) struct Outcome {
    /// The first damage that a reader meets; none if the log is healthy.
    pub damage: Option<Damage>,
    /// The sequences that get fillers.
    pub lost: Vec<Range<u64>>,
    /// The names under which the damaged files are kept aside.
    pub saved: Vec<String>,
}

/// Repairs the log in `dir` if it is damaged. A healthy log is only read.
pub(crate) fn repair(dir: &Dir, mode: Mode<'_>, is_readable: IsReadable) -> Result<Outcome> {
    let damage = match read_whole_log(dir, is_readable) {
        Ok(()) => return Ok(Outcome::default()),
        Err(Error::Damaged(damage)) => *damage,
        Err(other) => return Err(other),
    };
    if let Mode::Apply { lock, .. } = mode {
        // A dry run comes first. It meets whatever would make us give up half-way, such as a newer release's segment.
        Repair::new(dir, Mode::DryRun, is_readable)?.run()?;
        // A snapshot may include events that are about to be lost.
        snapshot::remove_all(lock.dir())?;
    }
    let outcome = Repair::new(dir, mode, is_readable)?.run()?;
    Ok(Outcome { damage: Some(damage), ..outcome })
}

/// Fails at the first damage. That includes a bad spare copy of a header, which other readers put up with.
fn read_whole_log(dir: &Dir, is_readable: IsReadable) -> Result<()> {
    let mut cursor = Cursor::open(&dir.unmapped(), 0)?;
    loop {
        let record = cursor.next_record()?;
        let is_at_end = record.is_none();
        if let Some((_, record)) = record
            && !is_readable(&record)
        {
            let record_bytes = record.bytes.len();
            return Err(cursor.bad_record(record_bytes, Fault::Malformed));
        }
        // This is checked at the end too, because the last segment may have no record.
        if !cursor.header_is_whole() {
            return Err(Error::damaged(cursor.path().to_owned(), 0, None, "one copy of the header is bad"));
        }
        if is_at_end {
            return Ok(());
        }
    }
}

/// One pass over the segments, from the first to the last.
struct Repair<'a> {
    dir: &'a Dir,
    mode: Mode<'a>,
    is_readable: IsReadable,
    /// None if the head is missing or damaged.
    head: Option<Position>,
    /// The end of the segments that have been dealt with.
    end: Position,
    /// Whether a segment has been replaced, so that all later ones must be.
    is_rebuilding: bool,
    lost_count: u64,
    outcome: Outcome,
}

impl<'a> Repair<'a> {
    fn new(dir: &'a Dir, mode: Mode<'a>, is_readable: IsReadable) -> Result<Self> {
        let head = match read_head(dir) {
            Err(Error::Damaged(_)) => None,
            other => Some(other?),
        };
        let end = SegmentHeader::new(0, 0, 0).start();
        Ok(Self {
            dir,
            mode,
            is_readable,
            head,
            end,
            is_rebuilding: false,
            lost_count: 0,
            outcome: Outcome::default(),
        })
    }

    fn run(mut self) -> Result<Outcome> {
        let segments = list_segments(self.dir)?;
        // Every log starts with segment 0. If that file is missing, it is rebuilt like an empty one.
        let mut next = Some(0);
        while let Some(first) = next {
            next = self.repair_segment(first, &segments)?;
        }
        let head_bytes = self.dir.read(HEAD, MAX_HEAD_BYTES)?;
        if self.head.is_none()
            && let Some(bytes) = head_bytes
        {
            self.keep_aside(HEAD, &bytes)?;
        }
        if let Mode::Apply { .. } = self.mode {
            // This also syncs the folder, with the names of the new segments.
            write_head(self.dir, self.end)?;
        }
        Ok(self.outcome)
    }

    /// Checks the segment that starts at `first`, rebuilds it if need be, and returns the start of the next.
    fn repair_segment(&mut self, first: u64, segments: &[u64]) -> Result<Option<u64>> {
        let name = segment_name(first);
        let bytes = self.dir.read(&name, MAX_SEGMENT_BYTES)?.unwrap_or_default();
        let (header, header_is_lost) = match SegmentHeader::decode(&bytes) {
            Ok(header) => (SegmentHeader::new(first, header.salt, header.chain), false),
            Err(Fault::Newer) => return Err(Error::Newer(self.dir.join(&name))),
            // Frames cannot be checked without the salt, but it can be worked out from them.
            Err(_) => (SegmentHeader::new(first, guess_salt(&bytes).unwrap_or(0), self.end.chain), true),
        };

        // A segment is synced before its successor is made. And no crash destroys a header or the head, so after such
        // damage no bad bytes are excused as a torn write.
        let is_sealed = segments.last().is_some_and(|&last| last > first);
        let synced = match self.head {
            Some(head) if !is_sealed && !header_is_lost => Synced::Before(head.next_sequence),
            _ => Synced::All,
        };
        let mut salvage = Salvage::of(&bytes, header, synced, self.is_readable)
            .map_err(|Newer| Error::Newer(self.dir.join(&name)))?;
        let after_last_kept = bytes.get(salvage.end.offset as usize..).unwrap_or_default();

        // Events may also be missing at the segment's end. The next segment or the head says how many.
        let successor = self.find_successor(first, salvage.next_sequence, segments)?;
        if let Some(successor) = successor {
            salvage.lose_until(successor);
        } else {
            let ends_badly = salvage.pieces.is_empty() || after_last_kept.iter().any(|&byte| byte != 0);
            if self.head.is_none() || header_is_lost && ends_badly {
                // Nothing proves that the log ended here. How much is gone cannot be known, so at least one record is
                // marked as lost, to show that something may be.
                salvage.lose_until(salvage.seen_until.max(salvage.next_sequence.saturating_add(1)));
            }
            if let Some(head) = self.head {
                salvage.lose_until(end_by_head(head, segments));
            }
        }

        let is_intact =
            !salvage.has_losses() && bytes.starts_with(&header.encode()) && after_last_kept.is_empty();
        if !is_intact && !bytes.is_empty() {
            self.keep_aside(&name, &bytes)?;
        }
        // The last segment is always replaced: it will be appended to, and may be one that a fork shares.
        if !is_intact || header.chain != self.end.chain || successor.is_none() {
            self.is_rebuilding = true;
        }
        if self.is_rebuilding {
            self.note_losses(first, &salvage.pieces)?;
            self.rebuild(first, &salvage.pieces)?;
        } else {
            self.end = salvage.end;
        }
        Ok(successor)
    }

    /// The segment that comes after `first`, whose events end before `next_sequence`. Any that starts earlier than that
    /// claims sequences which are taken, and is moved aside.
    fn find_successor(&mut self, first: u64, next_sequence: u64, segments: &[u64]) -> Result<Option<u64>> {
        for &later in segments.iter().filter(|&&later| later > first) {
            if later >= next_sequence {
                return Ok(Some(later));
            }
            let name = segment_name(later);
            let bytes = self.dir.read(&name, MAX_SEGMENT_BYTES)?.unwrap_or_default();
            self.keep_aside(&name, &bytes)?;
            if let Mode::Apply { .. } = self.mode {
                self.dir.remove(&name)?;
            }
        }
        Ok(None)
    }

    /// Adds a segment's lost sequences to the outcome, and refuses if there are too many.
    fn note_losses(&mut self, first: u64, pieces: &[Piece<'_>]) -> Result<()> {
        for piece in pieces {
            let Piece::Lost(lost) = piece else { continue };
            self.lost_count = self.lost_count.saturating_add(lost.end - lost.start);
            if self.lost_count > MAX_LOST {
                let cause =
                    format!("more than {MAX_LOST} sequences are missing, which is too many to repair");
                return Err(Error::damaged(self.dir.join(&segment_name(first)), 0, Some(lost.start), cause));
            }
            match self.outcome.lost.last_mut() {
                Some(earlier) if earlier.end == lost.start => earlier.end = lost.end,
                _ => self.outcome.lost.push(lost.clone()),
            }
        }
        Ok(())
    }

    /// Writes a segment afresh under a new salt, so that no frame of the old file is valid in it.
    fn rebuild(&mut self, first: u64, pieces: &[Piece<'_>]) -> Result<()> {
        let Mode::Apply { config, filler, .. } = self.mode else { return Ok(()) };
        let header = SegmentHeader::new(first, config.salt(), self.end.chain);
        let (bytes, end) = encode_segment(header, pieces, filler).map_err(Error::Unframeable)?;
        // By rename, never in place: a reader may have the old file mapped, and a fork may share it.
        self.dir.replace(&segment_name(first), &bytes, Syncs::Bytes(SyncPoint::Repaired))?;
        self.end = end;
        Ok(())
    }

    /// Saves a file's bytes under a name that depends on them, so that a second try makes no second copy.
    fn keep_aside(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let name = format!("{name}.{:08x}.damaged", checksum(bytes));
        if let Mode::Apply { .. } = self.mode {
            keep_aside(self.dir, &name, |file| file.write_at(bytes, 0))?;
        }
        self.outcome.saved.push(name);
        Ok(())
    }
}

/// The sequence that the log must reach, going by its head.
fn end_by_head(head: Position, segments: &[u64]) -> u64 {
    if segments.contains(&head.segment) {
        head.next_sequence
    } else {
        // The head's segment is missing, and may have held events that the head had not been told of. So at least its
        // first one counts as lost.
        head.next_sequence.max(head.segment.saturating_add(1))
    }
}

/// The bytes of a segment with these pieces, and the position at its end.
fn encode_segment(
    header: SegmentHeader,
    pieces: &[Piece<'_>],
    filler: &[u8],
) -> std::result::Result<(Vec<u8>, Position), Fault> {
    let mut bytes = header.encode();
    let mut end = header.start();
    let mut frame = FrameBuf::new();
    let mut add_frame = |records: &[u8]| -> std::result::Result<(), Fault> {
        frame.set_body(records)?;
        // The whole file is synced before anybody sees it, so each frame can say that all before it is synced.
        let (sealed, after) = frame.seal(header.salt, end, end.offset)?;
        bytes.extend_from_slice(sealed);
        end = after;
        Ok(())
    };
    for piece in pieces {
        match piece {
            Piece::Kept(kept) => add_frame(kept.body)?,
            Piece::Lost(lost) => {
                for start in lost.clone().step_by(FILLERS_PER_FRAME as usize) {
                    let count = (lost.end - start).min(FILLERS_PER_FRAME);
                    add_frame(&filler.repeat(count as usize))?;
                }
            }
        }
    }
    Ok((bytes, end))
}
