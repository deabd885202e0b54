//! The bytes of a sessionlog log. This crate does no I/O and knows nothing of what records mean.
//!
//! A log is a run of segment files and a head. A segment is a [`SegmentHeader`] and then frames. A
//! [`Frame`] is one atomic batch of [`Record`]s. A [`Position`] names a place between two frames;
//! the head and each [`Snapshot`] hold one. `SPEC.md` in the repository gives every byte.
//!
//! ```
//! use sessionlog_format::{Frame, FrameBuf, RecordHeader, SegmentHeader};
//!
//! let segment = SegmentHeader::new(0, 0x5a17_5a17, 0);
//! let mut batch = FrameBuf::new();
//! batch.push(1_700_000_000, |body| {
//!     body.extend_from_slice(b"hello");
//!     RecordHeader::new(7, 1, false)
//! })?;
//! let (bytes, end) = batch.seal(segment.salt, segment.start(), segment.start().offset)?;
//!
//! let frame = Frame::decode(bytes, segment.salt, segment.start())?;
//! assert_eq!(frame.records().next().unwrap().body, b"hello");
//! assert_eq!(end.next_sequence, 1);
//! # Ok::<(), sessionlog_format::Fault>(())
//! ```
#![forbid(unsafe_code)]

mod block;
mod bundle;
mod fault;
mod frame;
mod position;
mod record;
mod refit;
mod salvage;
mod segment;
mod snapshot;

pub use bundle::Bundle;
pub use fault::Fault;
pub use frame::{FRAME_HEADER_BYTES, Frame, FrameBuf, FrameHeader, MAX_BATCH_BYTES};
pub use position::Position;
pub use record::{Record, RecordHeader, Records};
pub use refit::refit_segment;
pub use salvage::{Tail, find_frames, guess_salt};
pub use segment::{SEGMENT_HEADER_BYTES, SegmentHeader};
pub use snapshot::Snapshot;

/// The CRC-32 (as in zlib) that every checksum of the format is built on.
#[inline]
pub fn checksum(bytes: &[u8]) -> u32 {
    crc32fast::hash(bytes)
}
