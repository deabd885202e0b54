//! The folder in which logs are built before they appear, and taken apart after they are deleted.

use std::io::ErrorKind;

use super::{Config, Error, Lock, Result};
use crate::error::or_warn;
use crate::fs::{Contention, Dir, SyncPoint};

/// Starts the name of each folder of ours. The store may have been put where somebody already had a `tmp`.
const PREFIX: &str = "sessionlog-";

/// Whoever works in a folder here holds its lock, so one that can be locked is a dead process's litter.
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
                    // A sweep took it for litter before we had locked it.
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
            parent.map_or(Ok(()), |parent| parent.sync(SyncPoint::Delete))?;
            return lock.destroy();
        }
        Err(Error::Exists(self.dir.path().to_owned()))
    }

    /// Removes what dead processes left. `logs` is the folder from which logs are deleted.
    pub fn sweep(&self, logs: &Dir) -> Result<()> {
        let is_ours = |name: &String| {
            name.strip_prefix(PREFIX)
                .is_some_and(|hex| hex.len() == 16 && u64::from_str_radix(hex, 16).is_ok())
        };
        let litter: Vec<_> = self.dir.list()?.into_iter().filter(is_ours).collect();
        if !litter.is_empty() {
            // Some may be logs whose deleter died before it synced the rename.
            logs.sync(SyncPoint::Sweep)?;
        }
        for name in litter {
            // This first try takes a symbolic link away without following it.
            if self.dir.remove(&name).is_err_and(|error| error.kind() == ErrorKind::DirectoryNotEmpty) {
                // Litter that cannot be removed now does no harm, and the next sweep tries again.
                match Lock::take(&self.dir.child(&name), Contention::Fail).and_then(Lock::destroy) {
                    // Its maker is still at work, or another sweep was quicker.
                    Err(Error::Locked { .. } | Error::Missing(_)) => {}
                    swept => _ = or_warn(swept, "remove a leftover folder"),
                }
            }
        }
        Ok(())
    }
}
