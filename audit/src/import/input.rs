//! The bytes of a transcript, and how much of them a session already holds.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use sessionlog::Sha256;
use sha2::Digest;

const BUFFER_BYTES: usize = 256 << 10;
const TAIL_BYTES: u64 = 64 << 10;

/// Something to import. It is read more than once, and never written.
pub struct Input {
    pub(super) path: PathBuf,
    in_memory: Option<Vec<u8>>,
}

impl Input {
    /// A file. A pipe cannot be read twice, so it is taken into memory.
    ///
    /// # Errors
    ///
    /// If the file is missing, or the pipe cannot be read.
    pub fn file(path: &Path) -> io::Result<Self> {
        let in_memory = if path.metadata()?.is_file() { None } else { Some(std::fs::read(path)?) };
        Ok(Self { path: path.into(), in_memory })
    }

    /// Bytes in memory, as if they were the file at `path`.
    pub fn bytes(path: impl Into<PathBuf>, bytes: Vec<u8>) -> Self {
        Self { path: path.into(), in_memory: Some(bytes) }
    }

    pub(super) fn len_bytes(&self) -> io::Result<u64> {
        match &self.in_memory {
            Some(bytes) => Ok(bytes.len() as u64),
            None => Ok(self.path.metadata()?.len()),
        }
    }

    pub(super) fn stem(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into()
    }

    pub(super) fn read_from(&self, offset: u64) -> io::Result<Box<dyn BufRead + '_>> {
        fn at<'a>(mut reader: impl BufRead + Seek + 'a, offset: u64) -> io::Result<Box<dyn BufRead + 'a>> {
            reader.seek(SeekFrom::Start(offset))?;
            Ok(Box::new(reader))
        }
        match &self.in_memory {
            Some(bytes) => at(Cursor::new(bytes), offset),
            None => at(BufReader::with_capacity(BUFFER_BYTES, File::open(&self.path)?), offset),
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

    /// Whether the first `len_bytes` have this hash.
    pub(super) fn starts_with(&self, len_bytes: u64, sha256: Sha256) -> io::Result<bool> {
        let mut prefix = Prefix::default();
        Ok(len_bytes <= self.len_bytes()?
            && io::copy(&mut self.read_from(0)?.take(len_bytes), &mut prefix.hasher)? == len_bytes
            && prefix.sha256() == sha256)
    }

    /// Whether another record, or a part of one, may follow `offset`.
    pub(super) fn continues_after(&self, offset: u64) -> io::Result<bool> {
        let mut up_to_brace = Vec::new();
        self.read_from(offset)?.read_until(b'{', &mut up_to_brace)?;
        Ok(up_to_brace.iter().any(u8::is_ascii_graphic))
    }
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
