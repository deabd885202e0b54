//! All of the engine's access to files goes through the [`Fs`] trait, so that the same code runs on a real disk, in
//! memory, and on a simulated disk that fails. The rest of the engine uses it by way of [`Dir`] and [`File`].

mod dir;
mod disk;
mod error;
mod file;
mod folder_lock;
mod memory;
mod names;
mod platform;
mod reopened;
#[cfg(feature = "testkit")]
pub(crate) mod sim;
mod sync_point;

use std::io;
use std::path::Path;
use std::time::Duration;

pub(crate) use dir::{Dir, Syncs};
pub(crate) use disk::DiskFs;
pub(crate) use error::IoError;
pub(crate) use file::File;
pub(crate) use folder_lock::FolderLock;
pub(crate) use memory::MemoryFs;
pub(crate) use names::{is_reserved_on_windows, looks_like_short_alias};
pub(crate) use platform::describe_process;
pub(crate) use reopened::Gone;
pub use sync_point::SyncPoint;

/// Whose rules a file system follows. The engine asks the file system and not the compiler, so that the simulated
/// disk can run the code for Windows anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rules {
    /// Having a file open never keeps anybody from renaming or removing it.
    Unix,
    /// An open file cannot be replaced, nor its folder renamed, and some names are reserved. `sim/windows.rs` has
    /// the whole list.
    Windows,
}

impl Rules {
    /// How long to allow for the locks of a process that has died to be released, unless that happens at once.
    pub fn unlock_delay(self) -> Option<Duration> {
        match self {
            Self::Unix => None,
            // Microsoft gives no bound: it "depends upon available system resources".
            Self::Windows => Some(Duration::from_millis(50)),
        }
    }
}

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

/// A file system, with the meanings and error kinds of POSIX, less what its [`Rules`] forbid. Nothing is durable until
/// it is synced.
pub(crate) trait Fs: Send + Sync {
    fn rules(&self) -> Rules;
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
    /// Makes a hard link.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file or an empty folder.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes the names in a folder durable, but not the contents of its files.
    fn sync_dir(&self, path: &Path, point: SyncPoint) -> io::Result<()>;
    /// Locks a file, creating it if need be. If the file is removed or replaced meanwhile, it locks the new one.
    /// With [`Contention::Fail`], a lock that somebody else holds gives `WouldBlock`.
    fn lock(&self, path: &Path, contention: Contention) -> io::Result<LockGuard>;
}

/// An open file. It has no cursor.
pub(crate) trait RawFile: Send + Sync {
    /// May read less than there is; reads nothing only at the end.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Fills `buffer`, or as much of it as the file has, and says how much that was.
    fn fill(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(read) => filled += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }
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
