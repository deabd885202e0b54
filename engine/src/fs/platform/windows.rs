//! Windows.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::fs::{FileExt, FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use winapi_util::file::information;

use crate::fs::Rules;
use crate::retry::retry;

pub const RULES: Rules = Rules::Windows;

const ERROR_ACCESS_DENIED: i32 = 5;
const ERROR_SHARING_VIOLATION: i32 = 32;
const ERROR_DELETE_PENDING: i32 = 303;

/// Without this flag a folder cannot be opened.
const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;

/// Windows has no modes. A new file or folder inherits the access list of the folder that it is in.
pub fn private_file() -> OpenOptions {
    OpenOptions::new()
}

pub fn private_dir() -> DirBuilder {
    DirBuilder::new()
}

/// Whether the call may have failed only because somebody has a file open: a reader, a virus scanner or the search
/// indexer. Windows gives the same error for that as for a missing permission.
fn may_be_busy(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(ERROR_ACCESS_DENIED | ERROR_SHARING_VIOLATION | ERROR_DELETE_PENDING))
}

/// Repeats a call for up to two seconds while an open file may be in its way.
pub fn retry_while_busy<T>(call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    retry(Duration::from_secs(2), may_be_busy, call)
}

pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.seek_read(buffer, offset)
}

pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
    file.seek_write(bytes, offset)
}

/// Removes a file, a symbolic link or an empty folder.
pub fn remove(path: &Path) -> io::Result<()> {
    let kind = fs::symlink_metadata(path)?.file_type();
    // A link to a folder is removed like a folder. What it leads to stays.
    if kind.is_dir() || kind.is_symlink_dir() { fs::remove_dir(path) } else { fs::remove_file(path) }
}

/// Windows flushes only what was opened for writing. Microsoft's specification of file systems, MS-FSA, says under
/// "Server Requests Flushing Cached Data" that a flush makes the directory structure durable.
pub fn sync_dir(path: &Path) -> io::Result<()> {
    OpenOptions::new().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?.sync_all()
}

/// Whether the file has more than one hard link.
pub fn has_other_names(file: &File) -> io::Result<bool> {
    Ok(information(file)?.number_of_links() > 1)
}

/// Whether `path` still leads to this open file.
pub fn names_file(path: &Path, file: &File) -> io::Result<bool> {
    let identity = |file: &File| information(file).map(|it| (it.volume_serial_number(), it.file_index()));
    match OpenOptions::new().access_mode(0).open(path) {
        Ok(named) => Ok(identity(&named)? == identity(file)?),
        // Some file systems keep a deleted file's name, and refuse to open it, until we have closed the file.
        Err(error) if error.kind() == ErrorKind::NotFound || may_be_busy(&error) => Ok(false),
        Err(error) => Err(error),
    }
}
