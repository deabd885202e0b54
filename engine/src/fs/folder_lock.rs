//! Locks on a folder that may be renamed while they are held.
//!
//! On Unix the lock file is inside the folder, and moves with it. Windows does not rename a folder that holds an open
//! file, so there the lock `lock` of the folder `sessions/s` is the file `sessions/.s.lock`. That file belongs to a
//! path and not to a folder: before a rename, the holder must also lock the new path.

use std::io::ErrorKind;

use super::{Contention, Dir, IoError, LockGuard, Rules};
use crate::error::or_warn;

/// Holds a lock on a folder until it is dropped or its process dies.
pub(crate) struct FolderLock {
    /// The parent folder and the lock file's name in it, if that file is not inside the locked folder.
    beside: Option<(Dir, String)>,
    _guard: LockGuard,
}

impl FolderLock {
    /// Takes the folder's lock of this name. Unless [locks follow renames](Self::follows_renames), that succeeds even
    /// if the folder does not exist.
    pub fn take(dir: &Dir, name: &str, contention: Contention) -> Result<Self, IoError> {
        let beside = place_beside(dir, name);
        let guard = match &beside {
            Some((parent, file)) => parent.lock(file, contention)?,
            None => dir.lock(name, contention)?,
        };
        Ok(Self { beside, _guard: guard })
    }

    /// Whether somebody holds that lock. Looking takes it for a moment.
    pub fn is_held(dir: &Dir, name: &str) -> Result<bool, IoError> {
        match place_beside(dir, name) {
            Some((parent, file)) => parent.is_locked(&file),
            None => dir.is_locked(name),
        }
    }

    /// Whether a lock on this folder still holds once the folder has been renamed.
    pub fn follows_renames(dir: &Dir) -> bool {
        dir.rules() == Rules::Unix
    }

    /// The name of the folder that a file beside it locks, if `file` is such a file.
    pub fn folder_of(file: &str) -> Option<&str> {
        Some(file.strip_prefix('.')?.rsplit_once('.')?.0)
    }

    /// Removes such a file if its holder died, and so could not remove it.
    pub fn remove_if_free(parent: &Dir, file: &str) -> Result<(), IoError> {
        match parent.lock(file, Contention::Fail) {
            Ok(_guard) => parent.remove(file),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            Err(error) => Err(error),
        }
    }
}

fn place_beside(dir: &Dir, name: &str) -> Option<(Dir, String)> {
    if FolderLock::follows_renames(dir) {
        return None;
    }
    // No log's folder starts with a dot, so this name is free.
    let file = format!(".{}.{name}", dir.path().file_name()?.to_str()?);
    Some((dir.parent()?, file))
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // The file goes while it is still locked. Whoever waits for it notices that, and locks a new one.
        if let Some((parent, file)) = &self.beside {
            or_warn(parent.remove(file), "remove a lock file");
        }
    }
}
