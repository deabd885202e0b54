//! Folders and files as the rest of the engine uses them: whole reads and writes, and errors that say where.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Access, Contention, Fs, LockGuard, Mapping, RawFile, SyncPoint};
use crate::error::or_warn;

const COPY_CHUNK_BYTES: u64 = 1 << 20;

/// A failed call, with what was being done and to what.
#[derive(Debug)]
pub(crate) struct IoError {
    pub action: &'static str,
    pub path: PathBuf,
    pub source: io::Error,
}

type Result<T> = std::result::Result<T, IoError>;

impl IoError {
    pub fn kind(&self) -> ErrorKind {
        self.source.kind()
    }
}

fn context<T>(result: io::Result<T>, action: &'static str, path: &Path) -> Result<T> {
    result.map_err(|source| IoError { action, path: path.to_owned(), source })
}

/// Turns "there is no such file" into `None`.
fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Which syncs make a replaced file durable.
#[derive(Clone, Copy)]
pub(crate) enum Syncs {
    /// None: the file is a cache.
    None,
    /// That of its bytes. The caller syncs the folder later.
    Bytes(SyncPoint),
    /// That of its bytes, and then that of the folder.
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

    /// The same folder, for when the disk is suspect: a read error in a mapping would kill the process.
    pub fn unmapped(&self) -> Self {
        Self { may_map: false, ..self.clone() }
    }

    pub fn may_map(&self) -> bool {
        self.may_map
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
        use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
        let Some(parent) = self.parent() else { return Ok(()) };
        parent.create_with_parents()?;
        if !self.exists()? {
            self.create()?;
        }
        // Synced even if it exists: whoever made it a moment ago may not have got that far.
        match parent.sync(SyncPoint::StoreFolders) {
            // Such a folder is the system's, and was there long before.
            Err(error)
                if matches!(
                    error.kind(),
                    PermissionDenied | ReadOnlyFilesystem | InvalidInput | Unsupported
                ) =>
            {
                Ok(())
            }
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
        Ok(File { raw: context(self.fs.open(&path, access), "open", &path)?, path })
    }

    /// Opens a file in order to change it in place. If it has another name too, this name first gets a copy of its
    /// own, so that nothing is written through into a backup made with hard links. The caller holds the folder's lock.
    pub fn open_unshared(&self, name: &str) -> Result<File> {
        let file = self.open(name, Access::Write)?;
        if !context(file.raw.is_shared(), "look at", &file.path)? {
            return Ok(file);
        }
        let syncs = Syncs::BytesAndName(SyncPoint::Copy, SyncPoint::RecoveredFolder);
        self.replace_with(name, syncs, |copy| file.copy_to(copy, 0))?;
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
        // One name serves every file, so crashes cannot pile up leftovers. A leftover is unlinked rather than
        // emptied, because a power cut can bring the name back while the file is also in use under another.
        const TEMPORARY: &str = "incoming.tmp";
        self.remove(TEMPORARY)?;
        let written = self.open(TEMPORARY, Access::Create).map_err(E::from).and_then(|file| {
            fill(&file)?;
            match syncs {
                Syncs::None => Ok(()),
                Syncs::Bytes(point) | Syncs::BytesAndName(point, _) => Ok(file.sync(point)?),
            }
        });
        if written.is_err() {
            // On a full disk, give the space back.
            or_warn(self.remove(TEMPORARY), "remove a temporary file");
        }
        written?;
        self.rename(TEMPORARY, name)?;
        if let Syncs::BytesAndName(_, point) = syncs { Ok(self.sync(point)?) } else { Ok(()) }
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
                child.list()?.iter().try_for_each(|name| child.remove_tree(name))?;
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

/// An open file, and the path by which it was opened.
pub(crate) struct File {
    raw: Box<dyn RawFile>,
    path: PathBuf,
}

impl File {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Fills `buffer`, or as much of it as the file has, and says how much that was.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.raw.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                other => filled += context(other, "read", &self.path)?,
            }
        }
        Ok(filled)
    }

    /// Reads up to `len` bytes. The caller has checked `len`.
    pub fn read_range(&self, offset: u64, len: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len as usize];
        let filled = self.read_at(&mut bytes, offset)?;
        bytes.truncate(filled);
        Ok(bytes)
    }

    /// Writes all of `bytes`.
    pub fn write_at(&self, mut bytes: &[u8], mut offset: u64) -> Result<()> {
        while !bytes.is_empty() {
            let written = match self.raw.write_at(bytes, offset) {
                Ok(0) => Err(ErrorKind::WriteZero.into()),
                Err(error) if error.kind() == ErrorKind::Interrupted => Ok(0),
                other => other,
            };
            let written = context(written, "write", &self.path)?;
            bytes = &bytes[written..];
            offset += written as u64;
        }
        Ok(())
    }

    /// Copies what is now in this file, from `offset` on, to the start of `target`.
    pub fn copy_to(&self, target: &File, offset: u64) -> Result<()> {
        let len = self.len()?;
        (offset..len).step_by(COPY_CHUNK_BYTES as usize).try_for_each(|start| {
            target.write_at(&self.read_range(start, COPY_CHUNK_BYTES.min(len - start))?, start - offset)
        })
    }

    pub fn len(&self) -> Result<u64> {
        context(self.raw.len(), "measure", &self.path)
    }

    pub fn set_len(&self, len: u64) -> Result<()> {
        context(self.raw.set_len(len), "trim", &self.path)
    }

    pub fn sync(&self, point: SyncPoint) -> Result<()> {
        context(self.raw.sync(point), "sync", &self.path)
    }

    pub fn map(&self) -> Result<Mapping> {
        context(self.raw.map(), "map", &self.path)
    }
}
