//! Rebuilding a damaged log from what can still be read.
//!
//! Segments are replaced one by one, from the first that is damaged to the last, since each is chained to the one
//! before. An interrupted repair leaves a broken chain, which is damage again, and the next repair goes on.

use std::ops::Range;

use sessionlog_format::{
    Fault, Frame, FrameBuf, FrameHeader, Position, Record, SEGMENT_HEADER_BYTES, SegmentHeader, checksum,
    find_frames, guess_salt,
};

use super::files::{HEAD, MAX_HEAD_BYTES, keep_aside, list_segments, read_head, segment_name, write_head};
use super::{Config, Cursor, Damage, Error, Lock, Result, snapshot};
use crate::fs::{Dir, SyncPoint, Syncs};

pub(super) const MAX_SEGMENT_BYTES: u64 = 2 << 30;

/// More lost sequences than this means a file that does not belong here, rather than a loss.
const MAX_LOST: u64 = 1 << 22;
const FILLERS_PER_FRAME: u64 = 4096;

/// Whether to change anything.
#[derive(Clone, Copy)]
pub(crate) enum Mode<'a> {
    DryRun,
    /// `filler` is the stored record that stands in for each lost one.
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
    pub lost: Vec<Range<u64>>,
    /// The names of the originals that are kept aside.
    pub saved: Vec<String>,
}

/// Says whether the caller can make sense of a record. A batch with one that it cannot is lost.
pub(crate) type IsReadable = fn(&Record<'_>) -> bool;

pub(crate) fn repair(dir: &Dir, mode: Mode<'_>, is_readable: IsReadable) -> Result<Outcome> {
    let damage = match examine(dir, is_readable) {
        Ok(()) => return Ok(Outcome::default()),
        Err(Error::Damaged(damage)) => *damage,
        Err(other) => return Err(other),
    };
    if let Mode::Apply { lock, .. } = mode {
        // A rehearsal meets whatever would make us give up half-way, such as a newer release's segment.
        Repair::new(dir, Mode::DryRun, is_readable)?.run()?;
        snapshot::remove_all(lock.dir())?;
    }
    Ok(Outcome { damage: Some(damage), ..Repair::new(dir, mode, is_readable)?.run()? })
}

/// Reads the whole log.
fn examine(dir: &Dir, is_readable: IsReadable) -> Result<()> {
    let mut cursor = Cursor::open(&dir.unmapped(), 0)?;
    loop {
        let record = cursor.next_record()?.map(|(_, record)| (record.bytes.len(), is_readable(&record)));
        if let Some((record_bytes, false)) = record {
            return Err(cursor.bad_record(record_bytes, Fault::Malformed));
        }
        if !cursor.header_is_whole() {
            return Err(Error::damaged(cursor.path().to_owned(), 0, None, "one copy of the header is bad"));
        }
        if record.is_none() {
            return Ok(());
        }
    }
}

/// A stretch of sequences in a rebuilt segment.
enum Piece<'a> {
    Kept(Frame<'a>),
    Lost(Range<u64>),
}

/// What could be read of one segment.
struct Salvage<'a> {
    pieces: Vec<Piece<'a>>,
    next_sequence: u64,
    /// The end of the last frame that was kept, in the old file.
    end: Position,
    /// The end of the last frame that the old file shows any trace of, as a sequence.
    traced_through: u64,
}

impl Salvage<'_> {
    /// Gives up the last piece, if it is a frame, and says whether it was.
    fn lose_last_kept(&mut self) -> bool {
        let Some(Piece::Kept(frame)) = self.pieces.last() else { return false };
        self.next_sequence = frame.header.first_sequence;
        self.pieces.pop().is_some()
    }

    fn lose_until(&mut self, sequence: u64) {
        if sequence > self.next_sequence {
            self.pieces.push(Piece::Lost(self.next_sequence..sequence));
            self.next_sequence = sequence;
        }
    }
}

struct Repair<'a> {
    dir: &'a Dir,
    mode: Mode<'a>,
    is_readable: IsReadable,
    head: Option<Position>,
    /// The end of the part that is done.
    end: Position,
    /// Whether a segment has been replaced, so that all later ones must be.
    rebuilding: bool,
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
            rebuilding: false,
            lost_count: 0,
            outcome: Outcome::default(),
        })
    }

    fn run(mut self) -> Result<Outcome> {
        let segments = list_segments(self.dir)?;
        let mut next = Some(0);
        while let Some(first) = next {
            next = self.segment(first, &segments)?;
        }
        if let (None, Some(bytes)) = (self.head, self.dir.read(HEAD, MAX_HEAD_BYTES)?) {
            self.keep_aside(HEAD, &bytes)?;
        }
        if let Mode::Apply { .. } = self.mode {
            // This also syncs the folder, with the names of the new segments.
            write_head(self.dir, self.end)?;
        }
        Ok(self.outcome)
    }

    /// Deals with the segment that starts at `first`, and returns the start of the next.
    fn segment(&mut self, first: u64, segments: &[u64]) -> Result<Option<u64>> {
        let name = segment_name(first);
        let bytes = self.dir.read(&name, MAX_SEGMENT_BYTES)?.unwrap_or_default();
        let (header, headless) = match SegmentHeader::decode(&bytes) {
            Err(Fault::Newer) => return Err(Error::Newer(self.dir.join(&name))),
            Ok(header) => (SegmentHeader::new(first, header.salt, header.chain), false),
            Err(_) => (SegmentHeader::new(first, guess_salt(&bytes).unwrap_or(0), self.end.chain), true),
        };
        // No crash takes a header or the head, so after such damage nothing counts as a mere torn tail.
        let blind = headless || self.head.is_none();
        let sealed = segments.last().is_some_and(|&last| last > first);
        let mut salvage = self.salvage(&bytes, header, sealed || blind)?;

        let mut successor = None;
        for &later in segments.iter().filter(|&&later| later > first) {
            if later >= salvage.next_sequence {
                successor = Some(later);
                break;
            }
            self.remove_stray(later)?;
        }
        let leftovers = bytes.get(salvage.end.offset as usize..).unwrap_or_default();
        let wiped = salvage.pieces.is_empty() || leftovers.iter().any(|&byte| byte != 0);
        if successor.is_none() && (self.head.is_none() || headless && wiped) {
            // Nothing proves that this is the end. How much is gone cannot be known, but one lost record shows it.
            salvage.lose_until(salvage.traced_through.max(salvage.next_sequence.saturating_add(1)));
        }
        salvage.lose_until(match (successor, self.head) {
            (Some(successor), _) => successor,
            // Likewise, a missing last segment may have held more than the head had been told of.
            (None, Some(head)) if !segments.contains(&head.segment) => {
                head.next_sequence.max(head.segment.saturating_add(1))
            }
            (None, head) => head.map_or(0, |head| head.next_sequence),
        });

        let lost = salvage.pieces.iter().any(|piece| matches!(piece, Piece::Lost(_)));
        let intact = !lost && bytes.starts_with(&header.encode()) && leftovers.is_empty();
        if !intact && !bytes.is_empty() {
            self.keep_aside(&name, &bytes)?;
        }
        // The last segment is always replaced: it will be appended to, and may be one that a fork shares.
        self.rebuilding |= !intact || header.chain != self.end.chain || successor.is_none();
        self.end = if self.rebuilding { self.rebuild(first, &salvage.pieces)? } else { salvage.end };
        Ok(successor)
    }

    /// Finds the frames worth keeping. It stops at a hole that was never synced, as recovery would.
    fn salvage<'b>(&self, bytes: &'b [u8], header: SegmentHeader, all_synced: bool) -> Result<Salvage<'b>> {
        let first = header.first_sequence;
        let found: Vec<(u64, FrameHeader)> = find_frames(bytes, header.salt, 0).collect();
        let synced_offset = found.iter().map(|(_, frame)| frame.synced_offset).max().unwrap_or(0);
        let mut salvage =
            Salvage { pieces: Vec::new(), next_sequence: first, end: header.start(), traced_through: 0 };
        let mut hole = SEGMENT_HEADER_BYTES as u64;
        for (offset, frame) in found {
            if offset < hole || frame.first_sequence < salvage.next_sequence {
                continue;
            }
            let was_synced = all_synced
                || hole < synced_offset
                || self.head.is_some_and(|head| salvage.next_sequence < head.next_sequence);
            let follows = offset == salvage.end.offset && frame.follows(salvage.end);
            let checked = frame.check(&bytes[offset as usize..], header.salt);
            if !follows && !was_synced {
                break;
            }
            if !follows && offset == salvage.end.offset && salvage.lose_last_kept() {
                // Of two neighbours that do not fit, one is stale, and nothing says which.
                salvage.lose_until(frame.next_sequence());
                hole = offset + frame.frame_bytes() as u64;
                continue;
            }
            salvage.lose_until(frame.first_sequence);
            salvage.traced_through = frame.next_sequence();
            hole = offset;
            match checked {
                Ok(checked) if !checked.records().all(|record| (self.is_readable)(&record)) => {
                    salvage.lose_until(frame.next_sequence())
                }
                Ok(checked) => {
                    salvage.pieces.push(Piece::Kept(checked));
                    salvage.end = frame.end(first, offset);
                    (salvage.next_sequence, hole) = (salvage.end.next_sequence, salvage.end.offset);
                }
                Err(Fault::Newer) => return Err(Error::Newer(self.dir.join(&segment_name(first)))),
                Err(Fault::Malformed) => salvage.lose_until(frame.next_sequence()),
                Err(_) => {}
            }
        }
        Ok(salvage)
    }

    /// Writes a segment afresh under a new salt, and returns its end.
    fn rebuild(&mut self, first: u64, pieces: &[Piece<'_>]) -> Result<Position> {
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
        let Mode::Apply { config, filler, .. } = self.mode else { return Ok(self.end) };
        let header = SegmentHeader::new(first, config.salt(), self.end.chain);
        let (mut bytes, mut end, mut frame) = (header.encode(), header.start(), FrameBuf::new());
        let mut add = |body: &[u8]| {
            frame.set_body(body)?;
            // The whole file is synced before anybody sees it, so each frame can vouch for those before.
            let (sealed, after) = frame.seal(header.salt, end, end.offset)?;
            bytes.extend_from_slice(sealed);
            end = after;
            Ok(())
        };
        let added = pieces.iter().try_for_each(|piece| match piece {
            Piece::Kept(kept) => add(kept.body),
            Piece::Lost(lost) => (lost.clone().step_by(FILLERS_PER_FRAME as usize)).try_for_each(|start| {
                add(&filler.repeat((lost.end - start).min(FILLERS_PER_FRAME) as usize))
            }),
        });
        added.map_err(Error::Unframeable)?;
        // By rename, never in place: a reader may have the old file mapped, and a fork may share it.
        self.dir.replace(&segment_name(first), &bytes, Syncs::Bytes(SyncPoint::Repaired))?;
        Ok(end)
    }

    /// Takes away a segment that claims sequences which an earlier one holds.
    fn remove_stray(&mut self, first: u64) -> Result<()> {
        let name = segment_name(first);
        self.keep_aside(&name, &self.dir.read(&name, MAX_SEGMENT_BYTES)?.unwrap_or_default())?;
        if let Mode::Apply { .. } = self.mode {
            self.dir.remove(&name)?;
        }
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
