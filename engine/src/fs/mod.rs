//! The one seam through which the engine touches files, so that the same code runs on a real disk, in
//! memory, and on a simulated disk that fails.

mod dir;
mod disk;
mod memory;
mod platform;
#[cfg(feature = "testkit")]
pub(crate) mod sim;
mod sync_point;

use std::io;
use std::path::Path;

pub(crate) use dir::{Dir, File, IoError, Syncs};
pub(crate) use disk::DiskFs;
pub(crate) use memory::MemoryFs;
pub(crate) use platform::describe_process;
pub use sync_point::SyncPoint;

/// How to open a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// Read and write a file that exists.
    Write,
    /// Read and write a file that starts empty, whether or not it existed.
    Create,
}

/// What to do when somebody else holds a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contention {
    Fail,
    Wait,
}

/// Holds a lock until it is dropped or its process dies.
pub(crate) type LockGuard = Box<dyn Send + Sync>;

/// The contents of a file that no longer changes.
pub(crate) type Mapping = Box<dyn AsRef<[u8]> + Send + Sync>;

/// A file system, with the meanings and error kinds of POSIX. Nothing is durable until it is synced.
pub(crate) trait Fs: Send + Sync {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn RawFile>>;
    /// The size of a file. For a folder it is some number.
    fn len(&self, path: &Path) -> io::Result<u64>;
    /// The names in a folder, in any order, leaving out those that are not Unicode.
    fn list(&self, path: &Path) -> io::Result<Vec<String>>;
    /// The same, but only those of folders and of links to folders.
    fn list_folders(&self, path: &Path) -> io::Result<Vec<String>>;
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// Replaces a file at `to` atomically, but not a folder that holds anything.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file or an empty folder.
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn sync_dir(&self, path: &Path, point: SyncPoint) -> io::Result<()>;
    /// Locks the file that `path` names on return, creating it if need be. Fails with `WouldBlock`.
    fn lock(&self, path: &Path, contention: Contention) -> io::Result<LockGuard>;
}

/// An open file. It has no cursor.
pub(crate) trait RawFile: Send + Sync {
    /// May read less than there is; reads nothing only at the end.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// May write less than it was given.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize>;
    fn len(&self) -> io::Result<u64>;
    fn set_len(&self, len: u64) -> io::Result<()>;
    /// Whether the file has another name too, perhaps in a copy of the store that was made with hard links.
    fn is_shared(&self) -> io::Result<bool> {
        Ok(false)
    }
    /// Makes the contents and the length durable, but not the name.
    fn sync(&self, point: SyncPoint) -> io::Result<()>;
    /// Only for sealed segments: see the safety comment in `platform`.
    fn map(&self) -> io::Result<Mapping>;
}
