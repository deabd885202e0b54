//! Files as the rest of the engine uses them: whole reads and writes, and errors that name the file.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::error::{Result, context};
use super::{Mapping, RawFile, SyncPoint};

const COPY_CHUNK_BYTES: u64 = 1 << 20;

/// An open file, and the path by which it was opened.
pub(crate) struct File {
    /// None once closed.
    raw: Option<Box<dyn RawFile>>,
    path: PathBuf,
}

impl File {
    pub(super) fn new(raw: Box<dyn RawFile>, path: PathBuf) -> Self {
        Self { raw: Some(raw), path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Closes the file without waiting for its owner to be dropped. Every later call fails.
    pub fn close(&mut self) {
        self.raw = None;
    }

    /// Makes one call to the system, and names `action` and this file in its error.
    #[inline]
    fn call<T>(&self, action: &'static str, call: impl FnOnce(&dyn RawFile) -> io::Result<T>) -> Result<T> {
        let result = match &self.raw {
            Some(raw) => call(&**raw),
            None => Err(io::Error::other("the file was closed")),
        };
        context(result, action, &self.path)
    }

    /// Fills `buffer`, or as much of it as the file has, and says how much that was.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        self.call("read", |raw| raw.fill(buffer, offset))
    }

    /// Reads up to `len` bytes. It allocates that many, so the caller must have checked `len`.
    pub fn read_range(&self, offset: u64, len: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len as usize];
        let filled = self.read_at(&mut bytes, offset)?;
        bytes.truncate(filled);
        Ok(bytes)
    }

    /// Writes all of `bytes`.
    pub fn write_at(&self, mut bytes: &[u8], mut offset: u64) -> Result<()> {
        while !bytes.is_empty() {
            let written = self.call("write", |raw| match raw.write_at(bytes, offset) {
                Ok(0) => Err(ErrorKind::WriteZero.into()),
                Err(error) if error.kind() == ErrorKind::Interrupted => Ok(0),
                other => other,
            })?;
            bytes = &bytes[written..];
            offset += written as u64;
        }
        Ok(())
    }

    /// Copies what is now in this file, from `offset` on, to the start of `target`.
    pub fn copy_to(&self, target: &File, offset: u64) -> Result<()> {
        let len = self.len()?;
        for start in (offset..len).step_by(COPY_CHUNK_BYTES as usize) {
            let chunk = self.read_range(start, COPY_CHUNK_BYTES.min(len - start))?;
            target.write_at(&chunk, start - offset)?;
        }
        Ok(())
    }

    pub fn len(&self) -> Result<u64> {
        self.call("measure", |raw| raw.len())
    }

    pub fn set_len(&self, len: u64) -> Result<()> {
        self.call("trim", |raw| raw.set_len(len))
    }

    /// Whether the file has more than one hard link.
    pub(super) fn is_shared(&self) -> Result<bool> {
        self.call("look at", |raw| raw.is_shared())
    }

    pub fn sync(&self, point: SyncPoint) -> Result<()> {
        self.call("sync", |raw| raw.sync(point))
    }

    pub fn map(&self) -> Result<Mapping> {
        self.call("map", |raw| raw.map())
    }
}
