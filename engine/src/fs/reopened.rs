//! Reading a file over a long time without keeping it open.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use super::{Access, Fs, Mapping, RawFile, SyncPoint};

/// Why a [`Reopened`] file can no longer be read.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Gone {
    #[error("its folder was deleted while it was being read")]
    WithItsFolder,
    #[error("it was replaced or removed while it was being read")]
    Alone,
}

/// A file that is opened anew for each call.
///
/// On Windows an open or mapped file keeps itself from being replaced and its folder from being renamed. A reader that
/// kept a segment open would thus block repair, erasure and deletion for as long as it lived.
pub(super) struct Reopened {
    pub fs: Arc<dyn Fs>,
    pub path: PathBuf,
    /// The file's first bytes, which tell it from another that has taken its name.
    pub header: Vec<u8>,
}

impl Reopened {
    fn open(&self, access: Access) -> io::Result<Box<dyn RawFile>> {
        let file = match self.fs.open(&self.path, access) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(self.why_missing()),
            other => other?,
        };
        let mut header = vec![0; self.header.len()];
        let filled = file.fill(&mut header, 0)?;
        if header[..filled] == self.header { Ok(file) } else { Err(io::Error::other(Gone::Alone)) }
    }

    fn why_missing(&self) -> io::Error {
        match self.fs.len(self.path.parent().unwrap_or(&self.path)) {
            Ok(_) => io::Error::other(Gone::Alone),
            Err(error) if error.kind() == ErrorKind::NotFound => io::Error::other(Gone::WithItsFolder),
            Err(error) => error,
        }
    }
}

impl RawFile for Reopened {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.open(Access::Read)?.read_at(buffer, offset)
    }

    fn write_at(&self, _: &[u8], _: u64) -> io::Result<usize> {
        Err(ErrorKind::PermissionDenied.into())
    }

    fn len(&self) -> io::Result<u64> {
        self.open(Access::Read)?.len()
    }

    fn set_len(&self, _: u64) -> io::Result<()> {
        Err(ErrorKind::PermissionDenied.into())
    }

    fn sync(&self, point: SyncPoint) -> io::Result<()> {
        // Windows flushes a file only through a handle that may write it.
        self.open(Access::Write)?.sync(point)
    }

    fn map(&self) -> io::Result<Mapping> {
        Err(ErrorKind::Unsupported.into())
    }
}
