//! Writes a file whole, or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use crate::{Error, Result};

/// Puts `content` at `path`. If that fails, an earlier file there stays as it was.
pub(crate) fn replace(path: &Path, content: &[u8]) -> Result<()> {
    write_and_rename(path, content).map_err(|error| Error::Write(error).in_file(path))
}

fn write_and_rename(path: &Path, content: &[u8]) -> io::Result<()> {
    let earlier = path.metadata().ok();
    // A device or a pipe is written to, not replaced.
    if earlier.as_ref().is_some_and(|it| !it.is_file()) {
        return fs::write(path, content);
    }
    // A link stays, and the file that it leads to is replaced.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    // Made like any other file, since a temporary one could be read by its owner only.
    let mut file = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
    if let Some(earlier) = earlier {
        file.as_file().set_permissions(earlier.permissions())?;
    }
    file.as_file_mut().write_all(content)?;
    file.persist(path)?;
    Ok(())
}
