//! Every call that differs between operating systems, and the only `unsafe` code.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::path::Path;

pub(super) use os::{has_other_names, names_file, private_dir, private_file, read_at, sync_dir, write_at};

pub(super) fn map(file: &File) -> io::Result<memmap2::Mmap> {
    // SAFETY: a mapping is sound while nobody changes or shrinks the file. Only sealed segments are mapped.
    // A writer trims a segment before it makes the successor that seals it, and never opens it again;
    // repair and delete rename and unlink, which leave a mapped file alone. The files are private to their
    // owner, and another program of that owner which truncates one is beyond our reach.
    #[allow(unsafe_code)]
    unsafe {
        memmap2::Mmap::map(file)
    }
}

/// Names this process for somebody who finds that it holds a lock.
pub(crate) fn describe_process() -> String {
    let program = std::env::args_os().next().unwrap_or_default();
    let program = Path::new(&program).file_name().unwrap_or_default().to_string_lossy();
    format!("process {} ({program})", std::process::id())
}

#[cfg(unix)]
mod os {
    use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};

    use super::*;

    pub fn private_file() -> OpenOptions {
        let mut options = OpenOptions::new();
        options.mode(0o600);
        options
    }

    pub fn private_dir() -> DirBuilder {
        let mut builder = DirBuilder::new();
        builder.mode(0o700);
        builder
    }

    pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        file.read_at(buffer, offset)
    }

    pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
        file.write_at(bytes, offset)
    }

    pub fn sync_dir(path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    pub fn has_other_names(file: &File) -> io::Result<bool> {
        Ok(file.metadata()?.nlink() > 1)
    }

    pub fn names_file(path: &Path, file: &File) -> io::Result<bool> {
        let open = file.metadata()?;
        match path.metadata() {
            Ok(named) => Ok((named.dev(), named.ino()) == (open.dev(), open.ino())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }
}

#[cfg(not(unix))]
compile_error!(
    "sessionlog needs a Unix-like system: it renames folders that hold open files, and syncs folders"
);
