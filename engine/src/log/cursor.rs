//! Reading a log while somebody may be writing it.
//!
//! The *head* is a small file that says how far the log is known to be synced. A cursor reads it before any frame, and
//! judges every bad frame by it:
//!
//! - Before the head, the bytes were complete when we began. A bad frame there is damage.
//! - After the head, the writer may be in the middle of an append, or may have crashed in one. A bad frame there is
//!   just the end of the log, unless a later frame says that this place had been synced.
//!
//! The labels R1 to R9 are the rows of the recovery table in SPEC.md.

use std::io::ErrorKind;
use std::path::Path;

use sessionlog_format::{FRAME_HEADER_BYTES, Fault, FrameHeader, Position, Record, SegmentHeader, Tail};

use super::files::{list_segments, read_head, segment_name};
use super::segment::Segment;
use super::{Error, Result};
use crate::fs::{Access, Dir, SyncPoint};

/// One frame that a cursor has checked.
pub(crate) struct Batch<'a> {
    pub header: FrameHeader,
    /// The whole frame.
    pub bytes: &'a [u8],
}

impl<'a> Batch<'a> {
    /// The records, as they are stored.
    pub fn body(&self) -> &'a [u8] {
        &self.bytes[FRAME_HEADER_BYTES..]
    }
}

/// What lies at a cursor's position.
enum Step {
    Frame(FrameHeader),
    /// The end of what has been written, and why the next bytes are no frame.
    End(Fault),
}

/// Reads batches or records in order. After the end it can be refreshed, to follow a growing log.
pub(crate) struct Cursor {
    dir: Dir,
    head: Position,
    /// The last segment known to exist. All before it are sealed.
    last_segment: u64,
    segment: Segment,
    /// The end of the last frame that was read.
    position: Position,
    /// The offset and sequence of the next record of that frame; at `position` when none is left.
    record_offset: u64,
    record_sequence: u64,
    /// Batches that end before this sequence, and records before it, are passed over.
    from: u64,
    /// What followed the last frame when the end was last reached.
    tail: Tail,
    bytes_read: u64,
}

/// Where a cursor was. Unlike a cursor, it keeps no file open.
#[derive(Clone, Copy)]
pub(crate) struct Bookmark {
    head: Position,
    last_segment: u64,
    header: SegmentHeader,
    position: Position,
}

impl Bookmark {
    /// Whether the log may have changed since a cursor reached its end here. It costs two small reads.
    pub fn may_be_behind(&self, dir: &Dir) -> bool {
        let is_unchanged = || -> Result<bool> {
            // A new segment takes no frame before the head names it, so only this one can have grown unseen.
            let is_same_head = read_head(dir)? == self.head;
            let file = dir.open(&segment_name(self.position.segment), Access::Read)?;
            // The byte before the end shows that the file was not cut. No frame starts with a zero.
            let around_end = file.read_range(self.position.offset - 1, 2)?;
            Ok(is_same_head && matches!(around_end[..], [_] | [_, 0]))
        };
        // Whoever then reads the log meets the error, and reports it.
        !is_unchanged().unwrap_or(false)
    }
}

impl Cursor {
    /// Starts at the sequence `from`, which the log need not have reached.
    pub fn open(dir: &Dir, from: u64) -> Result<Self> {
        match Self::open_once(dir, from) {
            // The log may have been deleted or repaired between two of our looks at it.
            Err(Error::Damaged(_)) => Self::open_once(dir, from),
            other => other,
        }
    }

    fn open_once(dir: &Dir, from: u64) -> Result<Self> {
        let head = read_head(dir)?;
        let segments = list_segments(dir)?;
        let last_segment = head.segment.max(segments.last().copied().unwrap_or(0));
        // Start in the segment that holds `from`. The head's own counts even if its file is gone, so that we report it.
        let first =
            segments.into_iter().chain([head.segment]).filter(|&first| first <= from).max().unwrap_or(0);
        let segment = Segment::open(dir, first, first < last_segment)?.ok_or_else(|| {
            Error::damaged(
                dir.join(&segment_name(first)),
                0,
                Some(first),
                format_args!("the file is missing{LIVE_COPY}"),
            )
        })?;
        let position = segment.header.start();
        let cursor = Self { from, ..Self::at(dir, head, last_segment, segment, position) };
        // A head at the very start of this segment is never passed, so `move_to` would not compare it.
        if (first, position.offset) == (head.segment, head.offset) && position != head {
            return Err(cursor.damage(DISAGREES_WITH_HEAD));
        }
        Ok(cursor)
    }

    /// Starts at the first record of the segment that holds `sequence`, or of the last.
    pub fn open_segment_of(dir: &Dir, sequence: u64) -> Result<Self> {
        Ok(Self { from: 0, ..Self::open(dir, sequence)? })
    }

    /// Starts at `position`, if this log passes through exactly there. Checks that segment up to it.
    pub fn open_at(dir: &Dir, position: Position) -> Result<Option<Self>> {
        let mut cursor = Self::open(dir, position.segment)?;
        while cursor.position.segment == position.segment && cursor.position.is_before(&position) {
            if let Step::End(_) = cursor.step()? {
                break;
            }
        }
        cursor.bytes_read = 0;
        cursor.skip_records();
        Ok((cursor.position == position).then_some(cursor))
    }

    /// Goes on where another cursor was, if the log still passes through there. Usually that reads no frame again.
    pub fn resume(dir: &Dir, bookmark: &Bookmark) -> Result<Option<Self>> {
        let (head, position) = (read_head(dir)?, bookmark.position);
        // The log is compared with its head when we read past that place. If a new head lies behind us, we never will,
        // so we read the segment again from its start.
        let has_head_behind = head != bookmark.head && head != position && !position.is_before(&head);
        match Segment::open(dir, position.segment, false)? {
            Some(segment)
                if !has_head_behind
                    && segment.header == bookmark.header
                    && segment.file.len()? >= position.offset =>
            {
                Ok(Some(Self::at(dir, head, bookmark.last_segment.max(head.segment), segment, position)))
            }
            _ => Self::open_at(dir, position),
        }
    }

    fn at(dir: &Dir, head: Position, last_segment: u64, segment: Segment, position: Position) -> Self {
        Self {
            dir: dir.clone(),
            head,
            last_segment,
            segment,
            position,
            record_offset: position.offset,
            record_sequence: position.next_sequence,
            from: 0,
            tail: Tail::Clean,
            bytes_read: 0,
        }
    }

    /// Marks the end of the last batch that was read.
    pub fn bookmark(&self) -> Bookmark {
        let Self { head, last_segment, position, .. } = *self;
        Bookmark { head, last_segment, header: self.segment.header, position }
    }

    /// The end of the last batch that was read, wholly or in part.
    pub fn position(&self) -> Position {
        self.position
    }

    /// The sequence after the last record that was read or passed over.
    #[inline]
    pub fn next_sequence(&self) -> u64 {
        self.record_sequence
    }

    /// The head as it was when the cursor was opened or refreshed.
    pub fn head(&self) -> Position {
        self.head
    }

    /// Whether bytes of an unfinished write lay after the end, when the end was last reached.
    pub fn tail_is_torn(&self) -> bool {
        self.tail == Tail::Torn
    }

    /// The size of the frames read so far.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    /// The file being read.
    pub fn path(&self) -> &Path {
        self.segment.file.path()
    }

    /// Whether both copies of that file's header are intact.
    pub fn header_is_whole(&self) -> bool {
        self.segment.header_is_whole
    }

    pub(super) fn segment(&self) -> &Segment {
        &self.segment
    }

    /// The next whole batch, or none at the end of what has been written.
    pub fn next_batch(&mut self) -> Result<Option<Batch<'_>>> {
        let Some(header) = self.advance()? else { return Ok(None) };
        self.skip_records();
        let bytes = self.segment.seen(self.position.offset - header.frame_bytes() as u64);
        Ok(Some(Batch { header, bytes: &bytes[..header.frame_bytes()] }))
    }

    /// Passes over all that has been written.
    pub fn skip_to_end(&mut self) -> Result<()> {
        while self.next_batch()?.is_some() {}
        Ok(())
    }

    /// The next record and its sequence, or none at the end of what has been written.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<(u64, Record<'_>)>> {
        if self.record_offset == self.position.offset && self.advance()?.is_none() {
            return Ok(None);
        }
        loop {
            let sequence = self.record_sequence;
            let record = match Record::decode(self.segment.seen(self.record_offset)) {
                Ok(record) => record,
                Err(fault) => return Err(self.damage(fault)),
            };
            self.record_offset += record.bytes.len() as u64;
            self.record_sequence += 1;
            if sequence >= self.from {
                return Ok(Some((sequence, record)));
            }
        }
    }

    /// Whether the record just read was the last of its batch.
    pub fn ends_batch(&self) -> bool {
        self.record_offset == self.position.offset
    }

    /// The error for the record just read, whose body makes no sense to the caller.
    pub fn bad_record(&self, record_bytes: usize, cause: impl std::fmt::Display) -> Error {
        let offset = self.record_offset - record_bytes as u64;
        Error::damaged(self.path().to_owned(), offset, Some(self.record_sequence - 1), cause)
    }

    /// Prepares to read what has been written since the end was reached.
    ///
    /// Fails with `Missing` or `Replaced` if the log that was being read is gone.
    pub fn refresh(&mut self) -> Result<()> {
        let fresh = Self::resume(&self.dir, &self.bookmark())?;
        self.go_on_as(fresh)
    }

    /// Makes what has been read durable, whatever the writer has synced. Changes no byte.
    pub fn sync(&self) -> Result<()> {
        if !self.head.is_before(&self.position) {
            return Ok(());
        }
        // Earlier segments were synced when they were sealed.
        match self.segment.file.sync(SyncPoint::Source) {
            // A read-only disk has nothing waiting to be written.
            Err(error) if matches!(error.kind(), ErrorKind::ReadOnlyFilesystem | ErrorKind::InvalidInput) => {
                Ok(())
            }
            other => Ok(other?),
        }
    }

    fn skip_records(&mut self) {
        (self.record_offset, self.record_sequence) = (self.position.offset, self.position.next_sequence);
    }

    /// Moves past the next frame that reaches `from`, and gives its header.
    ///
    /// A repair or a recovery may change the files while we read, which can look like damage. So after a failure we
    /// open the log again, and believe the failure only if it comes a second time at the same place.
    #[inline]
    fn advance(&mut self) -> Result<Option<FrameHeader>> {
        let mut failed_at = None;
        loop {
            match self.step() {
                Ok(Step::Frame(header)) if header.next_sequence() > self.from => return Ok(Some(header)),
                Ok(Step::Frame(_)) => self.skip_records(),
                // An intact frame that does not follow ours may be left over from before a crash (R4). Or the frame
                // that we last read has since been replaced, which opening the log again will show.
                Ok(Step::End(Fault::Chain)) | Err(Error::Damaged(_) | Error::Replaced(_))
                    if failed_at != Some(self.position) =>
                {
                    failed_at = Some(self.position);
                    self.reopen()?;
                }
                Ok(Step::End(_)) => return Ok(None),
                Err(error) => return Err(error),
            }
        }
    }

    /// Opens the log afresh at our position. Fails with `Replaced` if it no longer passes through there.
    #[cold]
    fn reopen(&mut self) -> Result<()> {
        let fresh = Self::open_at(&self.dir, self.position)?;
        self.go_on_as(fresh)
    }

    fn go_on_as(&mut self, fresh: Option<Self>) -> Result<()> {
        let fresh = fresh.ok_or_else(|| Error::Replaced(self.dir.path().to_owned()))?;
        *self = Self { from: self.from, bytes_read: self.bytes_read, ..fresh };
        Ok(())
    }

    /// Checks the frame at our position, and moves past it. Its records are then the next to be read.
    #[inline]
    fn step(&mut self) -> Result<Step> {
        let header = match self.segment.frame_at(self.position)? {
            Ok(header) => header,
            Err(fault) => match self.look_further(fault)? {
                Step::Frame(header) => header,
                end => return Ok(end),
            },
        };
        let start = self.position;
        self.move_to(header.end(start.segment, start.offset))?;
        self.record_offset = start.offset + FRAME_HEADER_BYTES as u64;
        self.record_sequence = start.next_sequence;
        self.bytes_read += header.frame_bytes() as u64;
        Ok(Step::Frame(header))
    }

    /// There is no good frame at our position: goes on in the next segment, or decides what that means.
    #[cold]
    fn look_further(&mut self, mut fault: Fault) -> Result<Step> {
        // Usually the segment has simply ended.
        while fault != Fault::Newer && self.enter_successor()? {
            match self.segment.frame_at(self.position)? {
                Ok(header) => return Ok(Step::Frame(header)),
                Err(next) => fault = next,
            }
        }
        // There is no next segment, so this is the end of the log or damage. A sealed segment was synced whole.
        let was_synced = self.position.is_before(&self.head) || self.position.segment < self.last_segment;
        if !was_synced {
            self.tail = self.segment.tail(self.position.offset)?;
            if self.tail == Tail::Clean {
                return Ok(Step::End(Fault::Truncated)); // R1, R2
            }
            // Since we looked, the writer may have finished this frame and written a later one. That later frame would
            // make this one seem damaged, so look once more.
            self.segment.forget();
            match self.segment.frame_at(self.position)? {
                Ok(header) => return Ok(Step::Frame(header)),
                Err(again) => fault = again,
            }
        }
        match fault {
            Fault::Newer => Err(Error::Newer(self.path().to_owned())), // R9
            Fault::Truncated if was_synced => Err(self
                .damage(format_args!("synced data is cut off, or the next segment is missing{LIVE_COPY}"))),
            // A file that was copied before it was filled still has the zeros that were written ahead.
            _ if was_synced && self.segment.tail(self.position.offset)? == Tail::Clean => {
                Err(self.damage(format_args!("synced data is missing{LIVE_COPY}")))
            }
            _ if was_synced => Err(self.damage(fault)), // R5
            // R6: a later frame says that this place was synced. Or the checksum is good and the contents are bad,
            // which no crash brings about.
            _ if self.tail == Tail::Damaged || fault == Fault::Malformed => Err(self.damage(fault)),
            _ => Ok(Step::End(fault)), // R3, R4
        }
    }

    /// Goes to the segment that starts at our next sequence, if there is one.
    fn enter_successor(&mut self) -> Result<bool> {
        let next = self.position.next_sequence;
        // A segment is named for its first sequence. While this one is empty, that name is its own.
        if next == self.position.segment {
            return Ok(false);
        }
        let is_sealed = next < self.last_segment;
        let Some(successor) = Segment::open(&self.dir, next, is_sealed)? else { return Ok(false) };
        if self.segment.file.len()? != self.position.offset {
            return Err(
                self.damage(format_args!("a sealed segment has bytes after its last frame{LIVE_COPY}"))
            );
        }
        if successor.header.chain != self.position.chain {
            return Err(Error::damaged(successor.file.path().to_owned(), 0, Some(next), Fault::Chain));
        }
        self.move_to(successor.header.start())?;
        self.segment = successor;
        self.skip_records();
        Ok(true)
    }

    /// A move that reaches the head must land exactly on it, checksum included. Otherwise this is some other log.
    #[inline]
    fn move_to(&mut self, next: Position) -> Result<()> {
        if self.position.is_before(&self.head) && !next.is_before(&self.head) && next != self.head {
            return Err(self.damage(DISAGREES_WITH_HEAD));
        }
        self.position = next;
        Ok(())
    }

    #[cold]
    fn damage(&self, cause: impl std::fmt::Display) -> Error {
        Error::damaged(self.path().to_owned(), self.position.offset, Some(self.position.next_sequence), cause)
    }
}

const DISAGREES_WITH_HEAD: &str = "the log is not the one that its head describes";
const LIVE_COPY: &str = ". If this store was copied while it was being written, that is the likely cause: back up a \
                         live store with `sessionlog push`";
