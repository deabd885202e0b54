//! The lock that makes a log's writer the only one.

use std::io::ErrorKind;
use std::time::Duration;

use super::{Error, Result};
use crate::error::or_warn;
use crate::fs::{Access, Contention, Dir, FolderLock, describe_process};
use crate::retry::retry;

pub(super) const LOCK: &str = "lock";

/// Names the holder. It is a file of its own because Windows does not let a locked file be read.
const HOLDER: &str = "holder";

/// A second lock, which a holder takes if it reads the log's mail.
const LISTENING: &str = "listening";

/// The right to change a log's folder. The operating system takes it back when the process dies.
pub(crate) struct Lock {
    dir: Dir,
    /// Whether the [`HOLDER`] file is still ours to remove.
    owns_holder_file: bool,
    /// Declared first, so that it is released first.
    listening: Option<FolderLock>,
    guard: FolderLock,
}

impl Lock {
    pub fn take(dir: &Dir, contention: Contention) -> Result<Self> {
        let missing = || Error::Missing(dir.path().to_owned());
        // Such a lock can be taken on a folder that does not exist, and would then be in its creator's way.
        if !FolderLock::follows_renames(dir) && !dir.exists()? {
            return Err(missing());
        }
        let guard = lock_folder(dir, contention)?;
        match dir
            .open(HOLDER, Access::Create)
            .and_then(|file| file.write_at(describe_process().as_bytes(), 0))
        {
            // The folder was deleted before the lock was ours.
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(missing()),
            // The name only improves an error message. The lock holds without it, so a full disk can still be cleared.
            written => _ = or_warn(written, "name the lock's holder"),
        }
        Ok(Self { dir: dir.clone(), owns_holder_file: true, listening: None, guard })
    }

    /// Shows others, for as long as this lock is held, that its holder reads mail.
    pub fn listen(&mut self) -> Result<()> {
        self.listening = Some(FolderLock::take(&self.dir, LISTENING, Contention::Wait)?);
        Ok(())
    }

    /// Whether a live process holds the lock. Looking takes it for a moment.
    pub fn is_held(dir: &Dir) -> Result<bool> {
        Ok(FolderLock::is_held(dir, LOCK)?)
    }

    /// Whether its holder [listens](Self::listen).
    pub fn has_listener(dir: &Dir) -> Result<bool> {
        Ok(FolderLock::is_held(dir, LISTENING)?)
    }

    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    /// Makes [`dir`](Self::dir) give a folder whose files are read [without mapping them](Dir::unmapped).
    pub fn unmapped(mut self) -> Self {
        self.dir = self.dir.unmapped();
        self
    }

    /// Renames the folder, which stays locked throughout. The caller has closed its files in the folder.
    pub fn move_to(&mut self, target: &Dir) -> Result<()> {
        if FolderLock::follows_renames(&self.dir) {
            self.rename(target)?;
        } else {
            // Lock the new path before the rename, and let go of the old one after it. With any gap, a sweep could take
            // the folder for a leftover, or another writer could open it.
            let guard = lock_free_path(target)?;
            let listening = match self.listening {
                Some(_) => Some(FolderLock::take(target, LISTENING, Contention::Wait)?),
                None => None,
            };
            self.rename(target)?;
            self.listening = listening;
            self.guard = guard;
        }
        self.dir = target.clone();
        Ok(())
    }

    fn rename(&self, target: &Dir) -> Result<()> {
        self.dir.move_to(target).map_err(|error| match error.kind() {
            ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists => {
                Error::Exists(target.path().to_owned())
            }
            _ => error.into(),
        })
    }

    /// Removes the folder and all that is in it.
    pub(super) fn destroy(mut self) -> Result<()> {
        // The lock file goes last: once it is gone, somebody else may lock a new one and use the folder.
        for name in self.dir.list()?.iter().filter(|name| *name != LOCK) {
            self.dir.remove_tree(name)?;
        }
        self.owns_holder_file = false;
        self.dir.remove(LOCK)?;
        match self.dir.remove_self() {
            // A sweep has locked or removed the folder since, and finishes the job.
            Err(error) if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::NotFound) => {
                Ok(())
            }
            other => Ok(other?),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if self.owns_holder_file {
            or_warn(self.dir.remove(HOLDER), "remove the name of the lock's holder");
        }
    }
}

fn lock_folder(dir: &Dir, contention: Contention) -> Result<FolderLock> {
    FolderLock::take(dir, LOCK, contention).map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::Missing(dir.path().to_owned()),
        ErrorKind::WouldBlock => Error::Locked { log: dir.path().to_owned(), holder: holder(dir) },
        _ => error.into(),
    })
}

/// Locks a path at which there is no folder yet, or fails with `Exists`.
fn lock_free_path(target: &Dir) -> Result<FolderLock> {
    // Whoever else holds such a lock is about to rename a folder to that path, or has just renamed one away.
    const PATIENCE: Duration = Duration::from_secs(10);
    retry(
        PATIENCE,
        |error| matches!(error, Error::Locked { .. }),
        || {
            let locked = lock_folder(target, Contention::Fail);
            if target.exists()? { Err(Error::Exists(target.path().to_owned())) } else { locked }
        },
    )
}

fn holder(dir: &Dir) -> String {
    match dir.read(HOLDER, 256) {
        Ok(Some(name)) if !name.is_empty() => String::from_utf8_lossy(&name).into_owned(),
        _ => "another writer".to_owned(),
    }
}
