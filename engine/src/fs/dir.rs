//! Folders as the rest of the engine uses them: atomic replacement, syncs, and errors that say where.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::error::{IoError, Result, context, found};
use super::reopened::Reopened;
use super::{Access, Contention, File, Fs, LockGuard, Rules, SyncPoint};
use crate::error::or_warn;

/// The name of a file that is still being written. One name serves every file, so crashes cannot pile up leftovers.
const TEMPORARY: &str = "incoming.tmp";

/// Which syncs make a replaced file durable.
#[derive(Clone, Copy)]
pub(crate) enum Syncs {
    /// None: the file is a cache.
    None,
    /// The file's bytes are synced. The caller syncs the folder later.
    Bytes(SyncPoint),
    /// The file's bytes are synced, and after the rename the folder is.
    BytesAndName(SyncPoint, SyncPoint),
}

/// The path of a folder, which need not exist, on some file system.
#[derive(Clone)]
pub(crate) struct Dir {
    fs: Arc<dyn Fs>,
    path: PathBuf,
    may_map: bool,
}

impl Dir {
    pub fn new(fs: Arc<dyn Fs>, path: PathBuf) -> Self {
        Self { fs, path, may_map: true }
    }

    /// The same folder, but its files are read without mapping them. Use it where the disk may be failing: a read
    /// error in a mapping kills the process.
    pub fn unmapped(&self) -> Self {
        Self { may_map: false, ..self.clone() }
    }

    pub fn may_map(&self) -> bool {
        self.may_map
    }

    pub fn rules(&self) -> Rules {
        self.fs.rules()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path of something in this folder.
    pub fn join(&self, name: &str) -> PathBuf {
        let mut path = PathBuf::with_capacity(self.path.as_os_str().len() + 1 + name.len());
        path.push(&self.path);
        path.push(name);
        path
    }

    pub fn child(&self, name: &str) -> Self {
        self.at(self.join(name))
    }

    pub fn parent(&self) -> Option<Self> {
        Some(self.at(self.path.parent()?.to_owned()))
    }

    fn at(&self, path: PathBuf) -> Self {
        Self { fs: self.fs.clone(), path, may_map: self.may_map }
    }

    pub fn exists(&self) -> Result<bool> {
        Ok(found(context(self.fs.len(&self.path), "look for", &self.path))?.is_some())
    }

    /// The names in the folder, sorted. A folder that does not exist has none.
    pub fn list(&self) -> Result<Vec<String>> {
        let mut names = found(context(self.fs.list(&self.path), "list", &self.path))?.unwrap_or_default();
        names.sort_unstable();
        Ok(names)
    }

    /// The same for the folders in it.
    pub fn list_folders(&self) -> Result<Vec<String>> {
        let mut names =
            found(context(self.fs.list_folders(&self.path), "list", &self.path))?.unwrap_or_default();
        names.sort_unstable();
        Ok(names)
    }

    /// Makes the folder, and says whether it is new. Its name is not yet durable.
    pub fn create(&self) -> Result<bool> {
        match self.fs.create_dir(&self.path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            other => context(other, "create", &self.path).map(|()| true),
        }
    }

    /// Makes the folder and those above it, and makes their names durable.
    pub fn create_with_parents(&self) -> Result<()> {
        let Some(parent) = self.parent() else { return Ok(()) };
        parent.create_with_parents()?;
        if !self.exists()? {
            self.create()?;
        }
        // Synced even if it exists: whoever made it a moment ago may not have got that far.
        match parent.sync(SyncPoint::StoreFolders) {
            // A folder that we cannot sync, such as `/` or `C:\Users`, is the system's, and was there long before.
            Err(error) if is_out_of_reach(error.kind()) => Ok(()),
            other => other,
        }
    }

    /// A durable folder inside this one. It is synced even if it exists, since its maker may have died first.
    pub fn subfolder(&self, name: &str) -> Result<Self> {
        let child = self.child(name);
        child.create()?;
        self.sync(SyncPoint::Subfolder)?;
        Ok(child)
    }

    pub fn sync(&self, point: SyncPoint) -> Result<()> {
        context(self.fs.sync_dir(&self.path, point), "sync", &self.path)
    }

    /// Renames this folder.
    pub fn move_to(&self, target: &Dir) -> Result<()> {
        context(self.fs.rename(&self.path, &target.path), "rename", &self.path)
    }

    /// Removes this folder if it is empty.
    pub fn remove_self(&self) -> Result<()> {
        context(self.fs.remove(&self.path), "remove", &self.path)
    }

    pub fn open(&self, name: &str, access: Access) -> Result<File> {
        let path = self.join(name);
        let raw = context(self.fs.open(&path, access), "open", &path)?;
        Ok(File::new(raw, path))
    }

    /// Prepares a file that was opened for reading to be held for a long time, without being in anybody's way.
    ///
    /// On Unix it simply stays open. On Windows it is closed between calls, and cannot be mapped. A call then fails as
    /// [`Gone`](super::Gone) if the file is no longer there, or no longer starts with `header`.
    pub fn hold_loosely(&self, file: File, header: &[u8]) -> File {
        match self.rules() {
            Rules::Unix => file,
            Rules::Windows => {
                let path = file.path().to_owned();
                let reopened = Reopened { fs: self.fs.clone(), path: path.clone(), header: header.to_vec() };
                File::new(Box::new(reopened), path)
            }
        }
    }

    /// Opens a file in order to change it in place. If it has another name too, this name first gets a copy of its
    /// own, so that nothing is written through into a backup made with hard links. The caller holds the folder's lock.
    pub fn open_unshared(&self, name: &str) -> Result<File> {
        let file = self.open(name, Access::Write)?;
        if !file.is_shared()? {
            return Ok(file);
        }
        let syncs = Syncs::BytesAndName(SyncPoint::Copy, SyncPoint::RecoveredFolder);
        // The closure owns the original, and so closes it before the rename, as Windows requires.
        self.replace_with(name, syncs, move |copy| file.copy_to(copy, 0))?;
        self.open(name, Access::Write)
    }

    /// Opens a file for reading, if there is one.
    pub fn find(&self, name: &str) -> Result<Option<File>> {
        found(self.open(name, Access::Read))
    }

    /// The size of a file, if there is one.
    pub fn len(&self, name: &str) -> Result<Option<u64>> {
        let path = self.join(name);
        found(context(self.fs.len(&path), "look for", &path))
    }

    /// Reads a file, if there is one, but no more than `limit` bytes of it.
    pub fn read(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        const SMALL_BYTES: u64 = 1024;
        let Some(file) = self.find(name)? else { return Ok(None) };
        // Most files read this way are small, and asking for their length would cost as much as reading them.
        let start = file.read_range(0, limit.min(SMALL_BYTES))?;
        if (start.len() as u64) < SMALL_BYTES {
            return Ok(Some(start));
        }
        file.read_range(0, file.len()?.min(limit)).map(Some)
    }

    /// Gives `name` these contents atomically. The caller holds the folder's lock.
    pub fn replace(&self, name: &str, bytes: &[u8], syncs: Syncs) -> Result<()> {
        self.replace_with(name, syncs, |file| file.write_at(bytes, 0))
    }

    /// Gives `name` the contents that `fill` writes, atomically. The caller holds the folder's lock.
    pub fn replace_with<E: From<IoError>>(
        &self,
        name: &str,
        syncs: Syncs,
        fill: impl FnOnce(&File) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        // A leftover is removed rather than emptied. A power cut can bring the temporary name back after a rename, and
        // then it is a second name of a file that is in use.
        self.remove(TEMPORARY)?;
        if let Err(error) = self.write_temporary(syncs, fill) {
            // On a full disk, give the space back.
            or_warn(self.remove(TEMPORARY), "remove a temporary file");
            return Err(error);
        }
        self.rename(TEMPORARY, name)?;
        if let Syncs::BytesAndName(_, point) = syncs {
            self.sync(point)?;
        }
        Ok(())
    }

    /// Writes the temporary file, syncs it if asked to, and closes it.
    fn write_temporary<E: From<IoError>>(
        &self,
        syncs: Syncs,
        fill: impl FnOnce(&File) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let file = self.open(TEMPORARY, Access::Create)?;
        fill(&file)?;
        // Sync before the rename. Otherwise a power cut could keep the new name and lose the bytes.
        if let Syncs::Bytes(point) | Syncs::BytesAndName(point, _) = syncs {
            file.sync(point)?;
        }
        Ok(())
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        let from = self.join(from);
        context(self.fs.rename(&from, &self.join(to)), "rename", &from)
    }

    /// Removes a file or an empty folder, if it is there.
    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.join(name);
        found(context(self.fs.remove(&path), "remove", &path)).map(drop)
    }

    /// Removes a file, or a folder with all that is in it. Symbolic links are not followed.
    pub fn remove_tree(&self, name: &str) -> Result<()> {
        match self.remove(name) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {
                let child = self.child(name);
                for entry in child.list()? {
                    child.remove_tree(&entry)?;
                }
                self.remove(name)
            }
            other => other,
        }
    }

    /// Puts the synced, unchanging file `name` of `source` in this folder too: a link if possible, else a copy.
    pub fn share(&self, source: &Dir, name: &str) -> Result<()> {
        self.fs.link(&source.join(name), &self.join(name)).or_else(|_| self.copy(source, name))
    }

    /// Copies the file `name` of `source` into this folder. The name is not yet durable.
    pub fn copy(&self, source: &Dir, name: &str) -> Result<()> {
        let original = source.open(name, Access::Read)?;
        self.replace_with(name, Syncs::Bytes(SyncPoint::Copy), |copy| original.copy_to(copy, 0))
    }

    pub fn lock(&self, name: &str, contention: Contention) -> Result<LockGuard> {
        let path = self.join(name);
        context(self.fs.lock(&path, contention), "lock", &path)
    }

    /// Whether somebody holds a lock. Looking takes it for a moment, and creates no file.
    pub fn is_locked(&self, name: &str) -> Result<bool> {
        if self.len(name)?.is_none() {
            return Ok(false);
        }
        match self.lock(name, Contention::Fail) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(true),
            other => other.map(|_| false),
        }
    }
}

/// Whether an error says that the call is not allowed or not possible there, rather than that the disk failed.
fn is_out_of_reach(kind: ErrorKind) -> bool {
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
    matches!(kind, PermissionDenied | ReadOnlyFilesystem | InvalidInput | Unsupported)
}
