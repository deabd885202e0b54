//! A hash of a log's records that does not depend on how they are framed.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use sessionlog_format::Record;
use sha2::{Digest as _, Sha256};

use super::Cursor;
use super::files::list_segments;
use crate::fs::Dir;

/// The SHA-256 chain over a session's events up to some sequence, written as 64 hex digits.
///
/// It covers each event's sequence and stored bytes, but not batches, segments or the session's id, so it is the
/// same in a copy, in a fork up to its fork point, and after a push and a pull. Keep one elsewhere to show later
/// that nothing up to that point was changed or cut off.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest(pub(crate) [u8; 32]);

impl Digest {
    /// The digest of no records.
    pub(crate) const EMPTY: Self = Self([0; 32]);

    /// Extends the chain by one stored record.
    pub(crate) fn push(&mut self, sequence: u64, record: &Record<'_>) {
        self.push_hash(record_hash(sequence, record));
    }

    /// The same, given the record's hash.
    pub(crate) fn push_hash(&mut self, hash: [u8; 32]) {
        self.0 = Sha256::new().chain_update(self.0).chain_update(hash).finalize().into();
    }
}

/// The hash of a record as it was written, whatever was erased from it since.
pub(crate) fn record_hash(sequence: u64, record: &Record<'_>) -> [u8; 32] {
    match record.original_hash {
        // An erased record carries the hash that it had before.
        Some(hash) => *hash,
        None => {
            Sha256::new().chain_update(sequence.to_le_bytes()).chain_update(record.bytes).finalize().into()
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for byte in self.0 {
            write!(f, "{byte:02x}")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The text is not a [`Digest`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a digest is 64 hexadecimal digits")]
#[non_exhaustive]
pub struct ParseDigestError;

impl FromStr for Digest {
    type Err = ParseDigestError;

    fn from_str(text: &str) -> Result<Self, ParseDigestError> {
        let digits = text.chars().map(|digit| digit.to_digit(16)).collect::<Option<Vec<_>>>();
        let digits = digits.filter(|digits| digits.len() == 64).ok_or(ParseDigestError)?;
        Ok(Self(std::array::from_fn(|index| (digits[2 * index] * 16 + digits[2 * index + 1]) as u8)))
    }
}

/// The sequences of each sealed segment of a log, in order.
pub(crate) fn sealed_ranges(dir: &Dir) -> super::Result<Vec<Range<u64>>> {
    Ok(list_segments(dir)?.windows(2).map(|pair| pair[0]..pair[1]).collect())
}

/// The sequence and hash of each record in a range, as far as it can be read.
pub(crate) fn record_hashes(dir: &Dir, sequences: &Range<u64>) -> Vec<(u64, [u8; 32])> {
    let mut hashes = Vec::new();
    let Ok(mut cursor) = Cursor::open(dir, sequences.start) else { return hashes };
    while cursor.next_sequence() < sequences.end
        && let Ok(Some((sequence, record))) = cursor.next_record()
    {
        hashes.push((sequence, record_hash(sequence, &record)));
    }
    hashes
}
