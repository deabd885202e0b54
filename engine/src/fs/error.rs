//! I/O errors that say what failed, and where.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::Gone;

pub(super) type Result<T> = std::result::Result<T, IoError>;

/// A failed call, with what was being done and to what.
#[derive(Debug)]
pub(crate) struct IoError {
    pub action: &'static str,
    pub path: PathBuf,
    pub source: io::Error,
}

impl IoError {
    pub fn kind(&self) -> ErrorKind {
        self.source.kind()
    }

    /// Set if the call failed because a file that is [not kept open](super::Dir::hold_loosely) is no longer there.
    pub fn gone(&self) -> Option<Gone> {
        self.source.get_ref()?.downcast_ref().copied()
    }
}

/// Adds the action and the path to an error.
pub(super) fn context<T>(result: io::Result<T>, action: &'static str, path: &Path) -> Result<T> {
    result.map_err(|source| IoError { action, path: path.to_owned(), source })
}

/// Turns "there is no such file" into `None`.
pub(super) fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
