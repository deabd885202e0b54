//! A segmented, checksummed, append-only log in one folder. It knows nothing of what its records mean.
//!
//! A [`Writer`] holds the folder's [`Lock`] and appends frames. Any number of [`Cursor`]s read them, taking
//! no lock and writing nothing. `SPEC.md` has the rules; its recovery cases R1 to R9 are cited by label.

mod cursor;
mod digest;
mod error;
mod files;
mod fork;
mod lock;
mod recovery;
mod repair;
mod rewrite;
mod salvage;
mod segment;
pub(crate) mod snapshot;
mod staging;
#[cfg(test)]
mod tests;
mod writer;

use std::sync::Arc;

pub(crate) use self::digest::{record_hash, record_hashes, sealed_ranges};
pub(crate) use cursor::{Bookmark, Cursor};
pub use digest::{Digest, ParseDigestError};
pub use error::Damage;
pub(crate) use error::{Error, Result};
pub(crate) use files::{ASIDE_FOLDER, closed_end, keep_aside};
pub(crate) use lock::Lock;
pub use recovery::TornTail;
pub(crate) use repair::{Mode as RepairMode, repair};
pub(crate) use staging::Staging;
pub(crate) use writer::Writer;

/// When an append counts as done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// It is on the disk before it returns, and survives a power cut.
    #[default]
    Synced,
    /// It is with the operating system before it returns, and survives the death of the process.
    /// It survives a power cut once the session has been synced or closed.
    Written,
}

/// A source of random numbers.
pub(crate) type Random = Arc<dyn Fn() -> u64 + Send + Sync>;

/// How a log is written.
#[derive(Clone)]
pub(crate) struct Config {
    pub durability: Durability,
    /// A segment that has reached this size takes no more frames.
    pub segment_bytes: u64,
    /// Whether the file is extended with zeros ahead of the frames, which makes a sync quicker.
    pub zeros_ahead: bool,
    pub random: Random,
}

impl Config {
    /// A salt for a new segment. It is mixed into the checksums, so that a frame is valid in that segment only.
    fn salt(&self) -> u32 {
        (self.random)() as u32
    }
}
