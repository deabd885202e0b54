//! The real file system.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use super::{Access, Contention, Fs, LockGuard, Mapping, RawFile, SyncPoint, platform};

pub(crate) struct DiskFs;

impl Fs for DiskFs {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn RawFile>> {
        let (write, create) = (access != Access::Read, access == Access::Create);
        Ok(Box::new(
            platform::private_file().read(true).write(write).create(create).truncate(create).open(path)?,
        ))
    }

    fn len(&self, path: &Path) -> io::Result<u64> {
        Ok(fs::metadata(path)?.len())
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().into_string().ok()));
        names.filter_map(Result::transpose).collect()
    }

    fn list_folders(&self, path: &Path) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            if entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_symlink() && entry.path().is_dir())
            {
                names.push(entry.file_name().to_string_lossy().into_owned());
            }
        }
        Ok(names)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        platform::private_dir().create(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        if fs::symlink_metadata(path)?.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) }
    }

    fn sync_dir(&self, path: &Path, _: SyncPoint) -> io::Result<()> {
        platform::sync_dir(path)
    }

    fn lock(&self, path: &Path, contention: Contention) -> io::Result<LockGuard> {
        loop {
            let file = platform::private_file().write(true).create(true).truncate(false).open(path)?;
            if let Some(lock) = FileLock::take(file, path, contention)? {
                return Ok(Box::new(lock));
            }
        }
    }
}

struct FileLock(File);

impl FileLock {
    /// Locks `file`, which was opened as `path`. Gives nothing if it is worth opening `path` again.
    fn take(file: File, path: &Path, contention: Contention) -> io::Result<Option<Self>> {
        let locked = match contention {
            Contention::Fail => fs2::FileExt::try_lock_exclusive(&file),
            Contention::Wait => fs2::FileExt::lock_exclusive(&file),
        };
        match locked {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(None),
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
        self.sync_data()
    }

    fn map(&self) -> io::Result<Mapping> {
        Ok(Box::new(platform::map(self)?))
    }
}

#[cfg(test)]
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
