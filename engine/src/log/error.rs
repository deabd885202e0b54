//! What can go wrong with a log.

use std::fmt;
use std::path::PathBuf;

use sessionlog_format::Fault;

use crate::fs::{Gone, IoError};

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub(crate) enum Error {
    Io(IoError),
    Damaged(Box<Damage>),
    /// This file is intact, and needs a newer release.
    Newer(PathBuf),
    /// There is no log in this folder.
    Missing(PathBuf),
    /// There already is a log in this folder.
    Exists(PathBuf),
    /// Another writer has this log. `holder` describes it, for people to read.
    Locked {
        log: PathBuf,
        holder: String,
    },
    /// What a cursor has read is no longer in the log in this folder.
    Replaced(PathBuf),
    /// An earlier write or sync failed.
    Poisoned,
    /// The batch cannot be made into a frame.
    Unframeable(Fault),
    /// A fork was asked for inside the batch with these sequences.
    InsideBatch {
        first: u64,
        last: u64,
    },
    /// A fork was asked for at or past this sequence, which the log has not reached.
    PastEnd {
        next_sequence: u64,
    },
}

impl Error {
    pub fn damaged(path: PathBuf, offset: u64, sequence: Option<u64>, cause: impl fmt::Display) -> Self {
        Self::Damaged(Box::new(Damage { path, offset, sequence, cause: cause.to_string() }))
    }

    /// The error for a fault in bytes that are known to have been synced.
    pub fn from_fault(path: PathBuf, offset: u64, sequence: Option<u64>, fault: Fault) -> Self {
        if fault == Fault::Newer { Self::Newer(path) } else { Self::damaged(path, offset, sequence, fault) }
    }
}

impl From<IoError> for Error {
    fn from(error: IoError) -> Self {
        let log = || error.path.parent().unwrap_or(&error.path).to_owned();
        match error.gone() {
            Some(Gone::WithItsFolder) => Self::Missing(log()),
            Some(Gone::Alone) => Self::Replaced(log()),
            None => Self::Io(error),
        }
    }
}

/// Bytes that were once durable and no longer verify.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The file that is damaged or missing.
    pub path: PathBuf,
    /// Where in that file reading stopped.
    pub offset: u64,
    /// The first sequence that could not be read, if the file holds events.
    pub sequence: Option<u64>,
    /// What is wrong, for people to read.
    pub cause: String,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is damaged at offset {}", self.path.display(), self.offset)?;
        if let Some(sequence) = self.sequence {
            write!(f, ", sequence {sequence}")?;
        }
        write!(f, ": {}", self.cause)
    }
}
