//! The real file system.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use super::platform::{self, retry_while_busy};
use super::{Access, Contention, Fs, LockGuard, Mapping, RawFile, Rules, SyncPoint};

pub(crate) struct DiskFs;

impl Fs for DiskFs {
    fn rules(&self) -> Rules {
        platform::RULES
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn RawFile>> {
        let create = access == Access::Create;
        let mut options = platform::private_file();
        options.read(true).write(access != Access::Read).create(create).truncate(create);
        Ok(Box::new(retry_while_busy(|| options.open(path))?))
    }

    fn len(&self, path: &Path) -> io::Result<u64> {
        Ok(retry_while_busy(|| fs::metadata(path))?.len())
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in retry_while_busy(|| fs::read_dir(path))? {
            if let Ok(name) = entry?.file_name().into_string() {
                names.push(name);
            }
        }
        Ok(names)
    }

    fn list_folders(&self, path: &Path) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in retry_while_busy(|| fs::read_dir(path))? {
            let entry = entry?;
            // The listing already has each entry's type. Only a link costs another call.
            let Ok(kind) = entry.file_type() else { continue };
            if kind.is_dir() || kind.is_symlink() && entry.path().is_dir() {
                names.push(entry.file_name().to_string_lossy().into_owned());
            }
        }
        Ok(names)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        platform::private_dir().create(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        retry_while_busy(|| fs::rename(from, to))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        retry_while_busy(|| platform::remove(path))
    }

    fn sync_dir(&self, path: &Path, _: SyncPoint) -> io::Result<()> {
        platform::sync_dir(path)
    }

    fn lock(&self, path: &Path, contention: Contention) -> io::Result<LockGuard> {
        let mut options = platform::private_file();
        options.write(true).create(true).truncate(false);
        loop {
            let file = retry_while_busy(|| options.open(path))?;
            if let Some(lock) = FileLock::take(file, path, contention)? {
                return Ok(Box::new(lock));
            }
        }
    }
}

struct FileLock(File);

impl FileLock {
    /// Locks `file`, which was opened as `path`. Gives `None` if the caller must open `path` and try again.
    fn take(file: File, path: &Path, contention: Contention) -> io::Result<Option<Self>> {
        let locked = match contention {
            Contention::Fail => fs2::FileExt::try_lock_exclusive(&file),
            Contention::Wait => fs2::FileExt::lock_exclusive(&file),
        };
        match locked {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(None),
            // On Windows the error for a held lock has no kind.
            Err(error) if error.raw_os_error() == fs2::lock_contended_error().raw_os_error() => {
                return Err(ErrorKind::WouldBlock.into());
            }
            other => other?,
        }
        // The log may have been deleted and made again since we opened the file. A lock on the old file
        // would not keep out the writer of the new one.
        let lock = Self(file);
        Ok(platform::names_file(path, &lock.0)?.then_some(lock))
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough: a child that another thread is spawning shares the descriptor for a moment.
        if let Err(error) = fs2::FileExt::unlock(&self.0) {
            log::warn!(target: "sessionlog", "cannot release a lock before closing its file: {error}");
        }
    }
}

impl RawFile for File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        platform::read_at(self, buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        platform::write_at(self, bytes, offset)
    }

    fn len(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        File::set_len(self, len)
    }

    fn is_shared(&self) -> io::Result<bool> {
        platform::has_other_names(self)
    }

    fn sync(&self, _: SyncPoint) -> io::Result<()> {
        // This is `fdatasync` on Linux, `F_FULLFSYNC` on macOS and `FlushFileBuffers` on Windows.
        self.sync_data()
    }

    fn map(&self) -> io::Result<Mapping> {
        Ok(Box::new(platform::map(self)?))
    }
}

// On Windows a removed file may keep its name for as long as it is open.
#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_lock_on_a_file_that_was_replaced_does_not_count() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        let opened_earlier = File::create(&path).unwrap();
        fs::remove_file(&path).unwrap();
        let _holder = DiskFs.lock(&path, Contention::Fail).unwrap();

        assert!(FileLock::take(opened_earlier, &path, Contention::Fail).unwrap().is_none());
        assert_eq!(DiskFs.lock(&path, Contention::Fail).err().unwrap().kind(), ErrorKind::WouldBlock);
    }
}
