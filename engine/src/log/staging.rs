//! The folder in which logs are built before they appear, and taken apart after they are deleted.

use std::io::ErrorKind;

use super::{Config, Error, Lock, Result};
use crate::error::or_warn;
use crate::fs::{Contention, Dir, FolderLock, SyncPoint};

/// Starts the name of each folder of ours. The store may have been put where somebody already had a `tmp`.
const PREFIX: &str = "sessionlog-";

/// Whoever works in a folder here holds its lock, so one that can be locked was left by a process that died.
pub(crate) struct Staging<'a> {
    pub dir: Dir,
    pub config: &'a Config,
}

impl Staging<'_> {
    /// Names to try. They count up, so that even a random source that repeats itself finds a free one.
    fn names(&self) -> impl Iterator<Item = Dir> {
        const TRIES: u64 = 1 << 16;
        let start = (self.config.random)();
        (0..TRIES).map(move |step| self.dir.child(&format!("{PREFIX}{:016x}", start.wrapping_add(step))))
    }

    /// A new folder, locked.
    pub(super) fn claim(&self) -> Result<Lock> {
        for dir in self.names() {
            if dir.create()? {
                match Lock::take(&dir, Contention::Fail) {
                    // A sweep took it for a leftover before we had locked it.
                    Err(Error::Locked { .. } | Error::Missing(_)) => {}
                    other => return other,
                }
            }
        }
        Err(Error::Exists(self.dir.path().to_owned()))
    }

    /// Deletes a log by one rename, and then frees its space.
    pub fn delete(&self, mut lock: Lock) -> Result<()> {
        let parent = lock.dir().parent();
        for dir in self.names() {
            if dir.exists()? {
                continue;
            }
            match lock.move_to(&dir) {
                Err(Error::Exists(_)) => continue,
                other => other?,
            }
            // Sync before removing any file. Otherwise a power cut could bring the log back with holes in it.
            if let Some(parent) = parent {
                parent.sync(SyncPoint::Delete)?;
            }
            return lock.destroy();
        }
        Err(Error::Exists(self.dir.path().to_owned()))
    }

    /// Removes what dead processes left. `logs` is the folder from which logs are deleted.
    pub fn sweep(&self, logs: &Dir) -> Result<()> {
        self.sweep_with(logs, |error| {
            // A leftover that cannot be removed now does no harm, and the next sweep tries again.
            or_warn(Err::<(), _>(error), "remove a leftover folder");
            Ok(())
        })
    }

    /// The same for a caller who promises that deleted text is gone. A leftover that stays is an error, and a power
    /// cut brings back nothing that was removed here, now or earlier.
    pub fn sweep_for_good(&self, logs: &Dir) -> Result<()> {
        if self.dir.exists()? {
            self.sweep_with(logs, Err)?;
            self.dir.sync(SyncPoint::Purge)?;
        }
        Ok(())
    }

    fn sweep_with(&self, logs: &Dir, on_failure: fn(Error) -> Result<()>) -> Result<()> {
        let names = self.dir.list()?;
        if names.iter().any(|name| is_ours(name)) {
            // Some may be logs whose deleter died before it synced the rename. If their files went first, a power cut
            // could bring them back with holes.
            logs.sync(SyncPoint::Sweep)?;
        }
        for name in names.iter().filter(|name| is_ours(name)) {
            self.remove_if_abandoned(name).or_else(on_failure)?;
        }
        // Windows keeps a folder's lock files beside it, so they can outlast it.
        for name in &names {
            if let Some(folder) = FolderLock::folder_of(name).filter(|folder| is_ours(folder))
                && matches!(self.dir.child(folder).exists(), Ok(false))
                && matches!(self.dir.len(name), Ok(Some(_)))
            {
                or_warn(FolderLock::remove_if_free(&self.dir, name), "remove a leftover lock file");
            }
        }
        Ok(())
    }

    fn remove_if_abandoned(&self, name: &str) -> Result<()> {
        // This first try takes an empty folder away, and a symbolic link without following it.
        match self.dir.remove(name) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {}
            other => return Ok(other?),
        }
        match Lock::take(&self.dir.child(name), Contention::Fail).and_then(Lock::destroy) {
            // Its maker is still at work, or another sweep was quicker.
            Err(Error::Locked { .. } | Error::Missing(_)) => Ok(()),
            other => other,
        }
    }
}

/// Whether [`Staging::names`] could have given this name.
fn is_ours(name: &str) -> bool {
    name.strip_prefix(PREFIX).is_some_and(|hex| hex.len() == 16 && u64::from_str_radix(hex, 16).is_ok())
}
