//! Locks on the user's files, which the sessions of one store share.

use std::fmt;

use super::Store;
use crate::error::or_warn;
use crate::fs::{Contention, Dir, LockGuard};
use crate::{Result, Sha256};

/// Keeps every other [`lock_file`](crate::Session::lock_file) of the same path waiting, until it is dropped or its
/// process dies.
#[must_use = "the lock is released when this is dropped"]
pub struct FileLock {
    locks: Dir,
    name: String,
    _guard: LockGuard,
}

impl Store {
    pub(crate) fn lock_file(&self, path: &str) -> Result<FileLock> {
        // This makes the store's folder, and refuses if the store is read-only.
        self.staging()?;
        let (locks, name) = (self.root().child("locks"), format!("{:.32}", Sha256::of(path)));
        locks.create()?;
        let guard = locks.lock(&name, Contention::Wait)?;
        Ok(FileLock { locks, name, _guard: guard })
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Whoever waits notices that the name is gone, and locks a new file.
        or_warn(self.locks.remove(&self.name), "remove the lock of a file");
    }
}

impl fmt::Debug for FileLock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileLock").finish_non_exhaustive()
    }
}
