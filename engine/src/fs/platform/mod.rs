//! Every call that differs between operating systems, and the only `unsafe` code.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;

#[cfg(not(any(unix, windows)))]
compile_error!("sessionlog needs Windows or a Unix-like system");

use std::fs::File;
use std::io;
use std::path::Path;

pub(super) use self::os::*;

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
