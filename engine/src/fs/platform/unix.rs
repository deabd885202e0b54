//! Linux, macOS and other Unix-like systems.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use crate::fs::Rules;

pub const RULES: Rules = Rules::Unix;

/// Options that create a file which only its owner can read.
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

/// Makes the call once: here an open file never keeps another process from using its name.
pub fn retry_while_busy<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    call()
}

pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
    file.write_at(bytes, offset)
}

/// Removes a file, a symbolic link or an empty folder.
pub fn remove(path: &Path) -> io::Result<()> {
    if fs::symlink_metadata(path)?.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) }
}

pub fn sync_dir(path: &Path) -> io::Result<()> {
    // Unlike Linux, macOS has a number of its own for this error, to which the standard library gives no kind.
    const APPLE_ENOTSUP: i32 = 45;
    match File::open(path)?.sync_all() {
        Err(error) if cfg!(target_vendor = "apple") && error.raw_os_error() == Some(APPLE_ENOTSUP) => {
            Err(io::Error::new(io::ErrorKind::Unsupported, error))
        }
        other => other,
    }
}

/// Whether the file has more than one hard link.
pub fn has_other_names(file: &File) -> io::Result<bool> {
    Ok(file.metadata()?.nlink() > 1)
}

/// Whether `path` still leads to this open file.
pub fn names_file(path: &Path, file: &File) -> io::Result<bool> {
    let open = file.metadata()?;
    match path.metadata() {
        Ok(named) => Ok((named.dev(), named.ino()) == (open.dev(), open.ino())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}
