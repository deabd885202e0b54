//! Reading one segment file.

use sessionlog_format::{
    FRAME_HEADER_BYTES, Fault, FrameHeader, Position, SEGMENT_HEADER_BYTES, SegmentHeader, Tail,
};

use super::files::segment_name;
use super::{Error, Result};
use crate::fs::{Dir, File, Mapping};

const FIRST_READ_BYTES: usize = 4 << 10;
const MAX_READ_BYTES: usize = 256 << 10;

/// A segment, seen through a window: the whole of a mapped one, or the latest plain read.
pub(super) struct Segment {
    pub header: SegmentHeader,
    /// Whether both copies of the header are intact.
    pub header_is_whole: bool,
    pub file: File,
    window: Window,
}

enum Window {
    Mapped(Mapping),
    Read { buffer: Vec<u8>, offset: u64, filled: usize },
}

impl Segment {
    /// Opens the segment if it exists. Only a sealed one is mapped: the active one shrinks when it is trimmed.
    pub fn open(dir: &Dir, first_sequence: u64, is_sealed: bool) -> Result<Option<Self>> {
        let Some(file) = dir.find(&segment_name(first_sequence))? else { return Ok(None) };
        let bytes = file.read_range(0, SEGMENT_HEADER_BYTES as u64)?;
        let header = SegmentHeader::decode(&bytes)
            .and_then(
                |header| if header.first_sequence == first_sequence { Ok(header) } else { Err(Fault::Chain) },
            )
            .map_err(|fault| Error::from_fault(file.path().to_owned(), 0, Some(first_sequence), fault))?;
        // The header has a random salt, so it tells this file from any that replaces it.
        let file = dir.hold_loosely(file, &bytes);
        // Some file systems cannot map; plain reads work on all.
        let window = match (is_sealed && dir.may_map()).then(|| file.map()) {
            Some(Ok(mapping)) => Window::Mapped(mapping),
            _ => Window::Read { buffer: Vec::new(), offset: 0, filled: 0 },
        };
        let (first, second) = bytes.split_at(SEGMENT_HEADER_BYTES / 2);
        Ok(Some(Self { header, header_is_whole: first == second, file, window }))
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

    fn read(&mut self, start: u64, mut len: usize) -> Result<()> {
        let Window::Read { buffer, offset, filled } = &mut self.window else { return Ok(()) };
        if len > MAX_READ_BYTES {
            len = self.file.len()?.saturating_sub(start).min(len as u64) as usize;
        }
        // Reads start small, for those who want one event, and grow for those who want them all.
        let len = len.max((buffer.len() * 4).clamp(FIRST_READ_BYTES, MAX_READ_BYTES));
        (*offset, *filled) = (start, 0);
        if buffer.len() != len {
            *buffer = vec![0; len];
        }
        *filled = self.file.read_at(buffer, start)?;
        Ok(())
    }

    /// Makes the next look at the file a fresh one, and a small one.
    pub fn forget(&mut self) {
        if let Window::Read { buffer, filled, .. } = &mut self.window {
            *filled = 0;
            buffer.clear();
        }
    }

    /// Checks the frame that should come next at `position`, and leaves it in the window.
    #[inline]
    pub fn frame_at(&mut self, position: Position) -> Result<std::result::Result<FrameHeader, Fault>> {
        let salt = self.header.salt;
        let header =
            match FrameHeader::decode(self.load(position.offset, FRAME_HEADER_BYTES)?, salt, position.offset)
            {
                Ok(header) if header.follows(position) => header,
                Ok(_) => return Ok(Err(Fault::Chain)),
                Err(fault) => return Ok(Err(fault)),
            };
        Ok(header.check(self.load(position.offset, header.frame_bytes())?, salt).map(|_| header))
    }

    /// Judges everything in the file from `cut` on.
    pub fn tail(&mut self, cut: u64) -> Result<Tail> {
        self.forget();
        let (salt, mut offset, mut verdict) = (self.header.salt, cut, Tail::Clean);
        loop {
            let bytes = self.load(offset, FIRST_READ_BYTES)?;
            verdict = verdict.max(Tail::classify(bytes, salt, offset, cut));
            if verdict == Tail::Damaged || bytes.len() < FIRST_READ_BYTES {
                return Ok(verdict);
            }
            offset += (bytes.len() - FRAME_HEADER_BYTES) as u64;
        }
    }
}
