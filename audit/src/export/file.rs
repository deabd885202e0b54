//! Writes a file whole, or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::{Error, Result};

/// Puts `content` at `path`. If that fails, an earlier file there stays as it was.
pub(crate) fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        // A device or a pipe is written to, not replaced.
        if path.metadata().is_ok_and(|it| !it.is_file()) {
            return fs::write(path, content);
        }
        let mut file = Replacement::new(path)?;
        file.write_all(content)?;
        file.finish()
    };
    write().map_err(|error| Error::Write(error).in_file(path))
}

/// A file that takes its name only when it is finished.
pub(crate) struct Replacement {
    file: NamedTempFile,
    path: PathBuf,
}

impl Replacement {
    pub(crate) fn new(path: &Path) -> io::Result<Self> {
        // A link stays, and the file that it leads to is replaced.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        // Made like any other file, since a temporary one could be read by its owner only.
        let file = tempfile::Builder::new()
            .make_in(path.parent().unwrap_or(&path), |name| File::create_new(name))?;
        if let Ok(earlier) = path.metadata() {
            file.as_file().set_permissions(earlier.permissions())?;
        }
        Ok(Self { file, path })
    }

    pub(crate) fn finish(self) -> io::Result<()> {
        self.file.persist(self.path)?;
        Ok(())
    }
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.as_file_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
