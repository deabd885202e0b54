//! Reading one segment file.

use sessionlog_format::{
    FRAME_HEADER_BYTES, Fault, FrameHeader, Position, SEGMENT_HEADER_BYTES, SegmentHeader, Tail,
};

use super::files::segment_name;
use super::{Error, Result};
use crate::fs::{Dir, File, Mapping};

const FIRST_READ_BYTES: usize = 4 << 10;
const MAX_READ_BYTES: usize = 256 << 10;

/// A segment that is being read. The part of it that is in memory is its *window*.
pub(super) struct Segment {
    pub header: SegmentHeader,
    /// Whether both copies of the header are intact.
    pub header_is_whole: bool,
    pub file: File,
    window: Window,
}

enum Window {
    /// The whole file.
    Mapped(Mapping),
    /// The latest read: the first `filled` bytes of `buffer` are those of the file from `offset` on.
    Read { buffer: Vec<u8>, offset: u64, filled: usize },
}

impl Segment {
    /// Opens the segment if it exists. Only a sealed one is mapped: the active one shrinks when it is trimmed.
    pub fn open(dir: &Dir, first_sequence: u64, is_sealed: bool) -> Result<Option<Self>> {
        let Some(file) = dir.find(&segment_name(first_sequence))? else { return Ok(None) };
        let bytes = file.read_range(0, SEGMENT_HEADER_BYTES as u64)?;
        let damaged = |fault| Error::from_fault(file.path().to_owned(), 0, Some(first_sequence), fault);
        let header = SegmentHeader::decode(&bytes).map_err(damaged)?;
        if header.first_sequence != first_sequence {
            return Err(damaged(Fault::Chain));
        }
        // The header has a random salt, so it tells this file from any that replaces it.
        let file = dir.hold_loosely(file, &bytes);
        // Some file systems cannot map; plain reads work on all.
        let mut window = Window::Read { buffer: Vec::new(), offset: 0, filled: 0 };
        if is_sealed
            && dir.may_map()
            && let Ok(mapping) = file.map()
        {
            window = Window::Mapped(mapping);
        }
        let (first_copy, second_copy) = bytes.split_at(SEGMENT_HEADER_BYTES / 2);
        Ok(Some(Self { header, header_is_whole: first_copy == second_copy, file, window }))
    }

    /// What the window holds from `start` on.
    #[inline]
    pub fn seen(&self, start: u64) -> &[u8] {
        let (bytes, offset) = match &self.window {
            Window::Mapped(mapping) => ((**mapping).as_ref(), 0),
            Window::Read { buffer, offset, filled } => (&buffer[..*filled], *offset),
        };
        start.checked_sub(offset).and_then(|skip| bytes.get(skip as usize..)).unwrap_or_default()
    }

    /// The bytes from `start` on: at least `len` of them, unless the file ends first.
    #[inline(always)]
    fn load(&mut self, start: u64, len: usize) -> Result<&[u8]> {
        if self.seen(start).len() < len {
            self.read(start, len)?;
        }
        Ok(self.seen(start))
    }

    /// Moves the window to `start`, with at least `len` bytes if the file has them.
    fn read(&mut self, start: u64, mut len: usize) -> Result<()> {
        let Window::Read { buffer, offset, filled } = &mut self.window else { return Ok(()) };
        if len > MAX_READ_BYTES {
            // This length came from a frame header. Never allocate more than the file holds.
            len = self.file.len()?.saturating_sub(start).min(len as u64) as usize;
        }
        // Reads start small, for those who want one event, and grow for those who want them all.
        let len = len.max((buffer.len() * 4).clamp(FIRST_READ_BYTES, MAX_READ_BYTES));
        // The window is emptied first, in case the read fails.
        *offset = start;
        *filled = 0;
        if buffer.len() != len {
            *buffer = vec![0; len];
        }
        *filled = self.file.read_at(buffer, start)?;
        Ok(())
    }

    /// Empties the window, so that the next read sees what has been written since, and starts small again.
    pub fn forget(&mut self) {
        if let Window::Read { buffer, filled, .. } = &mut self.window {
            *filled = 0;
            buffer.clear();
        }
    }

    /// Checks the frame that should come next at `position`, and leaves it in the window. The outer error is a failed
    /// read. The inner one says what is wrong with the bytes, which may only mean that the log ends here.
    #[inline]
    pub fn frame_at(&mut self, position: Position) -> Result<std::result::Result<FrameHeader, Fault>> {
        let salt = self.header.salt;
        let header_bytes = self.load(position.offset, FRAME_HEADER_BYTES)?;
        let header = match FrameHeader::decode(header_bytes, salt, position.offset) {
            Ok(header) if header.follows(position) => header,
            Ok(_) => return Ok(Err(Fault::Chain)),
            Err(fault) => return Ok(Err(fault)),
        };
        let frame_bytes = self.load(position.offset, header.frame_bytes())?;
        Ok(header.check(frame_bytes, salt).map(|_| header))
    }

    /// Says whether the bytes from `cut` on, where the good frames end, are zeros, a torn write or damage.
    pub fn tail(&mut self, cut: u64) -> Result<Tail> {
        self.forget();
        let salt = self.header.salt;
        let mut offset = cut;
        let mut verdict = Tail::Clean;
        loop {
            let bytes = self.load(offset, FIRST_READ_BYTES)?;
            verdict = verdict.max(Tail::classify(bytes, salt, offset, cut));
            if verdict == Tail::Damaged || bytes.len() < FIRST_READ_BYTES {
                return Ok(verdict);
            }
            // The pieces overlap, so that a frame header on the border between two is not missed.
            offset += (bytes.len() - FRAME_HEADER_BYTES) as u64;
        }
    }
}
