//! Snapshot files: caches of what was computed from the log up to some position.
//!
//! They are never synced. One that a power cut tears fails its checksum, and is ignored like any other that
//! does not fit the log.

use std::fmt::Display;
use std::io::ErrorKind;

use sessionlog_format::{Position, Snapshot, checksum};

use super::{Error, Result, Writer};
use crate::error::or_warn;
use crate::fs::{Dir, Syncs};

const EXTENSION: &str = ".snap";
const MAX_BYTES: u64 = 1 << 30;

/// Two snapshots are kept of each projection, so that there is one to fall back on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Age {
    Newest,
    Previous,
}

/// The name and the version of the projection that a snapshot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key {
    pub name: &'static str,
    pub version: u32,
}

impl Key {
    /// The names are fixed, so finding a snapshot takes no listing.
    fn file_name(&self, age: Age) -> String {
        let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"_-".contains(&byte);
        let age = if age == Age::Newest { "" } else { ".previous" };
        if (1..=64).contains(&self.name.len()) && self.name.bytes().all(plain) {
            [self.name, age, EXTENSION].concat()
        } else {
            // Any other name could be too long, or mean something to the file system.
            format!("~{:08x}{age}{EXTENSION}", checksum(self.name.as_bytes()))
        }
    }

    /// Reads a snapshot and decodes its body. The caller must still check that the log has that position.
    ///
    /// One that cannot be read counts as absent, with a warning.
    pub fn load<T, E: Display>(
        &self,
        dir: &Dir,
        age: Age,
        decode: impl FnOnce(&[u8]) -> std::result::Result<T, E>,
    ) -> Option<Loaded<T>> {
        let file_name = self.file_name(age);
        let damaged = |cause: &dyn Display| Error::damaged(dir.path().join(&file_name), 0, None, cause);
        let load = || -> Result<Option<Loaded<T>>> {
            let Some(bytes) = read(dir, &file_name)? else { return Ok(None) };
            let snapshot = Snapshot::decode(&bytes).map_err(|fault| damaged(&fault))?;
            if (snapshot.name, snapshot.version) != (self.name, self.version) {
                // It is of another version of the projection, which is no damage.
                return Ok(None);
            }
            let value = decode(snapshot.body).map_err(|error| damaged(&error))?;
            Ok(Some(Loaded { value, position: snapshot.position, bytes: bytes.len() as u64 }))
        };
        or_warn(load(), format_args!("use the snapshot {}", self.name))?
    }

    /// Makes the newest snapshot the previous one, so that the next [`save`](Self::save) does not replace it.
    pub fn retire(&self, writer: &Writer) -> Result<()> {
        match writer.dir()?.rename(&self.file_name(Age::Newest), &self.file_name(Age::Previous)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => Ok(other?),
        }
    }

    /// Saves `body` as covering the whole log, which the caller has just synced. Returns the file's size.
    pub fn save(&self, writer: &Writer, body: &[u8]) -> Result<u64> {
        let bytes = Snapshot::new(self.name, self.version, writer.position(), body).encode();
        writer.dir()?.replace(&self.file_name(Age::Newest), &bytes, Syncs::None)?;
        Ok(bytes.len() as u64)
    }
}

/// What a snapshot file held.
pub(crate) struct Loaded<T> {
    pub value: T,
    pub position: Position,
    /// The size of the file.
    pub bytes: u64,
}

/// The names of a log's snapshot files.
pub(crate) fn list(dir: &Dir) -> Result<Vec<String>> {
    Ok(dir.list()?.into_iter().filter(|name| name.ends_with(EXTENSION)).collect())
}

/// The bytes of a snapshot file, if there is one.
pub(crate) fn read(dir: &Dir, file_name: &str) -> Result<Option<Vec<u8>>> {
    Ok(dir.read(file_name, MAX_BYTES)?)
}

/// Removes every snapshot of a log. The caller holds the folder's lock.
pub(crate) fn remove_all(dir: &Dir) -> Result<()> {
    for name in list(dir)? {
        dir.remove(&name)?;
    }
    Ok(())
}
