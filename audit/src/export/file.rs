//! Writes a file whole, or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::{Error, Result};

/// Puts `content` at `path`. If that fails, an earlier file there stays as it was.
pub(crate) fn replace(path: &Path, content: &[u8]) -> Result<()> {
    replace_with(path, |out| out.write_all(content).map_err(Error::Write))
}

/// The same for what `fill` writes.
pub(super) fn replace_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let write = || {
        // A device or a pipe is written to, not replaced.
        if path.metadata().is_ok_and(|it| !it.is_file()) {
            let mut content = made_whole(fill)?;
            return File::create(path)
                .and_then(|mut out| io::copy(&mut content, &mut out))
                .map(drop)
                .map_err(Error::Write);
        }
        let file = filled(Replacement::new(path).map_err(Error::Write)?, fill)?;
        file.finish().map_err(Error::Write)
    };
    write().map_err(|error| writing(path, error))
}

/// Names the place, if the error is one of writing.
fn writing(path: &Path, error: Error) -> Error {
    if matches!(error, Error::Write(_)) { error.in_file(path) } else { error }
}

/// All that `fill` writes, so that a failure halfway leaves no output that looks complete. If it is long, it waits in
/// a temporary file.
pub(super) fn made_whole(fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<impl Read> {
    const IN_MEMORY_BYTES: usize = 8 << 20;
    let in_temporary_folder = |error| writing(&tempfile::env::temp_dir(), error);
    let mut content =
        filled(tempfile::spooled_tempfile(IN_MEMORY_BYTES), fill).map_err(in_temporary_folder)?;
    content.rewind().map_err(Error::Write)?;
    Ok(content)
}

fn filled<W: Write>(file: W, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<W> {
    let mut buffered = BufWriter::with_capacity(1 << 16, file);
    fill(&mut buffered)?;
    buffered.into_inner().map_err(|error| Error::Write(error.into_error()))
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
