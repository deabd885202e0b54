//! The bytes of a transcript, and how much of them a session already holds.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use sessionlog::Sha256;
use sha2::Digest;
use tempfile::SpooledTempFile;

use crate::Result;

const BUFFER_BYTES: usize = 256 << 10;
const TAIL_BYTES: u64 = 64 << 10;
/// Past this size, a derived input moves from memory to a temporary file that has no name.
const SPOOL_BYTES: usize = 32 << 20;

/// Something to import. It is read more than once, and never written.
#[derive(Clone)]
pub struct Input {
    pub(super) path: PathBuf,
    content: Content,
    /// Whether `path` is a real file, which may have side files around it.
    is_on_disk: bool,
}

#[derive(Clone)]
enum Content {
    File,
    Memory(Arc<Vec<u8>>),
    Derived(Spool),
}

/// A reader of a temporary file, with a position of its own.
#[derive(Clone)]
struct Spool {
    file: Arc<Mutex<SpooledTempFile>>,
    len_bytes: u64,
    offset: u64,
}

impl Read for Spool {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.offset))?;
        let len = file.read(buffer)?;
        self.offset += len as u64;
        Ok(len)
    }
}

impl Input {
    /// A file. A pipe cannot be read twice, so it is taken into memory.
    ///
    /// # Errors
    ///
    /// If the file is missing, or the pipe cannot be read.
    pub fn file(path: &Path) -> io::Result<Self> {
        if path.metadata()?.is_file() {
            return Ok(Self { path: path.into(), content: Content::File, is_on_disk: true });
        }
        Ok(Self::bytes(path, std::fs::read(path)?))
    }

    /// Bytes in memory, named as if they were the file at `path`. No file is read for them.
    pub fn bytes(path: impl Into<PathBuf>, bytes: Vec<u8>) -> Self {
        Self { path: path.into(), content: Content::Memory(Arc::new(bytes)), is_on_disk: false }
    }

    /// An input in this one's place, with the content that `write` gives it.
    pub(super) fn derive(&self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Self> {
        let mut out = io::BufWriter::with_capacity(BUFFER_BYTES, SpooledTempFile::new(SPOOL_BYTES));
        write(&mut out)?;
        let mut file = out.into_inner().map_err(io::IntoInnerError::into_error)?;
        let len_bytes = file.stream_position()?;
        let spool = Spool { file: Arc::new(Mutex::new(file)), len_bytes, offset: 0 };
        Ok(Self { content: Content::Derived(spool), ..self.clone() })
    }

    pub(super) fn len_bytes(&self) -> io::Result<u64> {
        match &self.content {
            Content::File => Ok(self.path.metadata()?.len()),
            Content::Memory(bytes) => Ok(bytes.len() as u64),
            Content::Derived(spool) => Ok(spool.len_bytes),
        }
    }

    /// The folder that holds it, if it is a real file.
    pub(super) fn folder(&self) -> Option<PathBuf> {
        let path = self.is_on_disk.then(|| self.path.canonicalize().ok())??;
        path.parent().map(Path::to_owned)
    }

    pub(super) fn stem(&self) -> String {
        stem(&self.path)
    }

    pub(super) fn read_from(&self, offset: u64) -> io::Result<Box<dyn BufRead + '_>> {
        fn at<'a>(mut reader: impl BufRead + Seek + 'a, offset: u64) -> io::Result<Box<dyn BufRead + 'a>> {
            reader.seek(SeekFrom::Start(offset))?;
            Ok(Box::new(reader))
        }
        match &self.content {
            Content::File => at(BufReader::with_capacity(BUFFER_BYTES, File::open(&self.path)?), offset),
            Content::Memory(bytes) => at(Cursor::new(&bytes[..]), offset),
            Content::Derived(spool) => {
                Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, Spool { offset, ..spool.clone() })))
            }
        }
    }

    /// The last few records, more or less.
    pub(super) fn tail(&self) -> io::Result<String> {
        let mut tail = Vec::new();
        self.read_from(self.len_bytes()?.saturating_sub(TAIL_BYTES))?
            .take(TAIL_BYTES)
            .read_to_end(&mut tail)?;
        Ok(String::from_utf8_lossy(&tail).into())
    }

    /// Up to `len_bytes` from the start.
    pub(super) fn prefix(&self, len_bytes: u64) -> io::Result<Prefix> {
        let mut prefix = Prefix::default();
        prefix.len_bytes = io::copy(&mut self.read_from(0)?.take(len_bytes), &mut prefix.hasher)?;
        Ok(prefix)
    }

    /// Whether the first `len_bytes` have this hash.
    pub(super) fn starts_with(&self, len_bytes: u64, sha256: Sha256) -> io::Result<bool> {
        Ok(len_bytes <= self.len_bytes()? && self.prefix(len_bytes)?.sha256() == sha256)
    }

    /// Whether another record, or a part of one, may follow `offset`.
    pub(super) fn continues_after(&self, offset: u64) -> io::Result<bool> {
        let mut up_to_brace = Vec::new();
        self.read_from(offset)?.read_until(b'{', &mut up_to_brace)?;
        Ok(up_to_brace.iter().any(u8::is_ascii_graphic))
    }
}

/// A file's name without its extension, whether or not it is compressed.
pub(super) fn stem(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Path::new(name.trim_end_matches(".zst")).file_stem().unwrap_or_default().to_string_lossy().into()
}

/// The part of an input that has been read.
#[derive(Clone, Default)]
pub(super) struct Prefix {
    pub(super) len_bytes: u64,
    hasher: sha2::Sha256,
}

impl Prefix {
    pub(super) fn extend(&mut self, bytes: &[u8]) {
        self.len_bytes += bytes.len() as u64;
        self.hasher.update(bytes);
    }

    pub(super) fn sha256(&self) -> Sha256 {
        Sha256(self.hasher.clone().finalize().into())
    }
}

/// A file that an agent keeps beside a transcript. `None` if it is missing, too large, or a link, which could lead
/// anywhere.
pub(crate) fn read_side_file(folder: &Path, name: &str) -> Option<Vec<u8>> {
    const MAX_BYTES: u64 = 64 << 20;
    let path = folder.join(Path::new(name).file_name()?);
    let is_plain = path.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_BYTES);
    (is_plain && !folder.is_symlink()).then(|| std::fs::read(path).ok())?
}
