//! The lock that makes a log's writer the only one.

use std::io::ErrorKind;

use super::{Error, Result};
use crate::error::or_warn;
use crate::fs::{Access, Contention, Dir, LockGuard, describe_process};

pub(super) const LOCK: &str = "lock";

/// Names the holder. It is a file of its own because some systems do not let a locked file be read.
const HOLDER: &str = "holder";

/// Locked as well by a holder that reads the log's mail.
const LISTENING: &str = "listening";

/// The right to change a log's folder. The operating system takes it back when the process dies.
pub(crate) struct Lock {
    dir: Dir,
    /// Whether the folder still has our name in it, for us to remove.
    signed: bool,
    /// Declared first, so that it is released first.
    listening: Option<LockGuard>,
    _guard: LockGuard,
}

impl Lock {
    pub fn take(dir: &Dir, contention: Contention) -> Result<Self> {
        let guard = dir.lock(LOCK, contention).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::Missing(dir.path().to_owned()),
            ErrorKind::WouldBlock => Error::Locked { log: dir.path().to_owned(), holder: holder(dir) },
            _ => error.into(),
        })?;
        // The name is a courtesy. Without it the lock still holds, so a full disk can still be cleared.
        let signed =
            dir.open(HOLDER, Access::Create).and_then(|file| file.write_at(describe_process().as_bytes(), 0));
        or_warn(signed, "name the lock's holder");
        Ok(Self { dir: dir.clone(), signed: true, listening: None, _guard: guard })
    }

    /// Shows others, for as long as this lock is held, that its holder reads mail.
    pub fn listen(&mut self) -> Result<()> {
        self.listening = Some(self.dir.lock(LISTENING, Contention::Wait)?);
        Ok(())
    }

    /// Whether a live process holds the lock. Looking takes it for a moment.
    pub fn is_held(dir: &Dir) -> Result<bool> {
        Ok(dir.is_locked(LOCK)?)
    }

    /// Whether its holder [listens](Self::listen).
    pub fn has_listener(dir: &Dir) -> Result<bool> {
        Ok(dir.is_locked(LISTENING)?)
    }

    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    /// Has whoever reads through this lock do so [without mappings](Dir::unmapped).
    pub fn unmapped(mut self) -> Self {
        self.dir = self.dir.unmapped();
        self
    }

    /// Renames the folder, keeping hold of it.
    pub fn move_to(&mut self, target: &Dir) -> Result<()> {
        self.dir.move_to(target).map_err(|error| match error.kind() {
            ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists => {
                Error::Exists(target.path().to_owned())
            }
            _ => error.into(),
        })?;
        self.dir = target.clone();
        Ok(())
    }

    /// Removes the folder and all that is in it.
    pub(super) fn destroy(mut self) -> Result<()> {
        // The lock file goes last: once it is gone, somebody else may lock a new one and use the folder.
        for name in self.dir.list()?.iter().filter(|name| *name != LOCK) {
            self.dir.remove_tree(name)?;
        }
        self.signed = false;
        self.dir.remove(LOCK)?;
        match self.dir.remove_self() {
            // A sweep has come in behind us, and finishes the job.
            Err(error) if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::NotFound) => {
                Ok(())
            }
            other => Ok(other?),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if self.signed {
            or_warn(self.dir.remove(HOLDER), "remove the name of the lock's holder");
        }
    }
}

fn holder(dir: &Dir) -> String {
    match dir.read(HOLDER, 256) {
        Ok(Some(name)) if !name.is_empty() => String::from_utf8_lossy(&name).into_owned(),
        _ => "another writer".to_owned(),
    }
}
