//! Background logs: files that grow by whole chunks.
//!
//! A small header says how many bytes count and when the last came. A chunk is synced before the header counts
//! it, which is what makes adding one atomic. A spare of the new header goes after the chunk, in case the header
//! itself is then left half written.

use sessionlog_format::checksum;

use super::blobs::PIECE_BYTES;
use super::log_sums::{self, Sum};
use crate::artifacts::{Artifact, ArtifactKind, Artifacts};
use crate::fs::{Access, Dir, File, SyncPoint, Syncs};
use crate::{Error, RefusalCode, Result, Seq, Timestamp, log};

pub(crate) const FOLDER: &str = "logs";
const HEADER_BYTES: u64 = 20;

/// A stretch of a background log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BackgroundLogChunk {
    /// The bytes that were asked for, as far as the log has them.
    pub bytes: Vec<u8>,
    /// The size of the whole log.
    pub total_bytes: u64,
}

/// What the header says.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    bytes: u64,
    pub updated_at: Timestamp,
}

impl Extent {
    fn encode(self) -> Vec<u8> {
        let mut header = [self.bytes.to_le_bytes(), self.updated_at.0.to_le_bytes()].concat();
        header.extend(checksum(&header).to_le_bytes());
        header
    }

    fn decode(header: &[u8]) -> Option<Self> {
        let (bytes, rest) = header.split_first_chunk()?;
        let updated_at = Timestamp(i64::from_le_bytes(*rest.first_chunk()?));
        Some(Self { bytes: u64::from_le_bytes(*bytes), updated_at })
            .filter(|extent| extent.encode() == header)
    }

    fn at(file: &File, offset: u64) -> Result<Option<Self>> {
        Ok(Self::decode(&file.read_range(offset, HEADER_BYTES)?))
    }

    fn write(self, file: &File) -> Result<()> {
        file.write_at(&self.encode(), 0)?;
        Ok(file.sync(SyncPoint::ChunkCount)?)
    }

    fn read(file: &File, artifact: &Artifact) -> Result<Self> {
        // The second pass is for a read that met the writer's update half-way.
        for _ in 0..2 {
            let header = Self::at(file, 0)?;
            let stored = file.len()?.saturating_sub(HEADER_BYTES);
            let extent = match header {
                Some(header) => Some(header).filter(|header| header.bytes <= stored),
                None => Self::at(file, stored)?
                    .filter(|spare| Some(spare.bytes) == stored.checked_sub(HEADER_BYTES)),
            };
            if let Some(extent) = extent {
                return Ok(extent);
            }
        }
        let cause = "the background log's header does not describe it";
        Err(log::Error::damaged(file.path().to_owned(), 0, Some(artifact.sequence.0), cause).into())
    }
}

/// Where the bytes that count are in a log's file.
pub(crate) fn counted(file: &[u8]) -> std::ops::Range<usize> {
    let size = HEADER_BYTES as usize;
    let headers = [file.get(..size), file.get(file.len().saturating_sub(size)..)];
    let bytes = headers.into_iter().flatten().find_map(Extent::decode).map_or(0, |extent| extent.bytes);
    size.min(file.len())..HEADER_BYTES.saturating_add(bytes).min(file.len() as u64) as usize
}

/// Puts other bytes in the place of a log's file. Its checksum goes first, and the next chunk brings a new one.
pub(crate) fn rewrite(dir: &Dir, sequence: Seq, file: &[u8]) -> Result<()> {
    let folder = dir.child(FOLDER);
    folder.remove(&log_sums::file_name(sequence))?;
    folder.sync(SyncPoint::Purge)?;
    Ok(folder.replace(
        &file_name(sequence),
        file,
        Syncs::BytesAndName(SyncPoint::Artifact, SyncPoint::ArtifactName),
    )?)
}

/// A log is named after the event that created it.
pub(crate) fn file_name(sequence: Seq) -> String {
    format!("{:020}.log", sequence.0)
}

pub(crate) fn create_background_log(dir: &Dir, sequence: Seq, now: Timestamp) -> Result<()> {
    let header = Extent { bytes: 0, updated_at: now }.encode();
    let syncs = Syncs::BytesAndName(SyncPoint::Artifact, SyncPoint::ArtifactName);
    let folder = dir.subfolder(FOLDER)?;
    // A log that was never named by an event may have had this sequence.
    folder.remove(&log_sums::file_name(sequence))?;
    Ok(folder.replace(&file_name(sequence), &header, syncs)?)
}

/// Removes the file of an artifact that has been replaced, if it was a log.
pub(crate) fn discard_log(dir: &Dir, replaced: &Artifact) -> Result<()> {
    dir.child(FOLDER).remove(&log_sums::file_name(replaced.sequence))?;
    Ok(dir.child(FOLDER).remove(&file_name(replaced.sequence))?)
}

pub(crate) fn append_background_log(
    dir: &Dir,
    artifacts: &Artifacts,
    r#ref: &str,
    chunk: &[u8],
    now: Timestamp,
) -> Result<()> {
    let artifact = super::find(artifacts, r#ref, ArtifactKind::Log)?;
    BackgroundLog::open(dir, artifact, Access::Write)?.append(chunk, now)
}

/// One log's file, as it was when it was opened.
pub(crate) struct BackgroundLog<'a> {
    session: &'a Dir,
    sequence: Seq,
    stored_sum: Sum,
    file: File,
    extent: Extent,
}

impl<'a> BackgroundLog<'a> {
    pub fn open(session: &'a Dir, artifact: &Artifact, access: Access) -> Result<Self> {
        // The sum is read first, so that it cannot be ahead of a log that is growing.
        let stored_sum = Sum::load(session, artifact.sequence)?;
        let (file, extent) = open(session, artifact, access)?;
        Ok(Self { session, sequence: artifact.sequence, stored_sum, file, extent })
    }

    pub fn len(&self) -> u64 {
        self.extent.bytes
    }

    #[cfg(feature = "remote")]
    pub fn updated_at(&self) -> Timestamp {
        self.extent.updated_at
    }

    /// Reads from `offset`, a piece at most, and not past `end`.
    pub fn piece(&self, offset: u64, end: u64) -> Result<Vec<u8>> {
        Ok(self
            .file
            .read_range(HEADER_BYTES + offset, PIECE_BYTES.min(end.min(self.len()).saturating_sub(offset)))?)
    }

    /// The sum of the first `end` bytes.
    pub fn sum_through(&self, end: u64) -> Result<Sum> {
        self.extend(if self.stored_sum.bytes <= end { self.stored_sum } else { Sum::default() }, end)
    }

    fn extend(&self, mut sum: Sum, end: u64) -> Result<Sum> {
        loop {
            let piece = self.piece(sum.bytes, end)?;
            if piece.is_empty() {
                return Ok(sum);
            }
            sum = sum.and(&piece);
        }
    }

    pub fn append(&mut self, chunk: &[u8], now: Timestamp) -> Result<()> {
        if chunk.is_empty() {
            return Ok(());
        }
        let (file, old, sum) = (&self.file, self.extent, self.sum_through(self.len())?.and(chunk));
        // The chunk goes over the spare, so the header must be whole on the disk first. That it reads back whole does
        // not show this, if the last writer died or its sync failed.
        old.write(file)?;
        let new = Extent { bytes: old.bytes + chunk.len() as u64, updated_at: now };
        file.write_at(&[chunk, &new.encode()].concat(), HEADER_BYTES + old.bytes)?;
        file.set_len(new.bytes + 2 * HEADER_BYTES)?;
        file.sync(SyncPoint::Chunk)?;
        new.write(file)?;
        sum.save(self.session, self.sequence);
        self.extent = new;
        self.stored_sum = sum;
        Ok(())
    }
}

pub(super) fn check(dir: &Dir, artifact: &Artifact) -> Result<()> {
    let log = match BackgroundLog::open(dir, artifact, Access::Read) {
        Err(Error::Refused(_)) => return Ok(()),
        opened => opened?,
    };
    if log.extend(Sum::default(), log.stored_sum.bytes)? == log.stored_sum {
        return Ok(());
    }
    let cause = "the background log does not match its checksum";
    Err(log::Error::damaged(log.file.path().to_owned(), 0, Some(artifact.sequence.0), cause).into())
}

/// Reads from `offset`, or with none the end.
pub(crate) fn read_background_log(
    dir: &Dir,
    artifacts: &Artifacts,
    r#ref: &str,
    offset: Option<u64>,
    limit: u64,
) -> Result<BackgroundLogChunk> {
    let (file, extent) = open(dir, super::find(artifacts, r#ref, ArtifactKind::Log)?, Access::Read)?;
    let offset = offset.unwrap_or(extent.bytes.saturating_sub(limit)).min(extent.bytes);
    let bytes = file.read_range(HEADER_BYTES + offset, limit.min(extent.bytes - offset))?;
    Ok(BackgroundLogChunk { bytes, total_bytes: extent.bytes })
}

pub(super) fn extent(dir: &Dir, artifact: &Artifact) -> Result<Option<Extent>> {
    let file = dir.child(FOLDER).find(&file_name(artifact.sequence))?;
    file.map(|file| Extent::read(&file, artifact)).transpose()
}

/// Copies a log, which may be growing, from the session folder `source` into the logs folder `target`.
pub(super) fn copy(target: &Dir, source: &Dir, artifact: &Artifact) -> Result<()> {
    let log = BackgroundLog::open(source, artifact, Access::Read)?;
    target.replace_with(&file_name(artifact.sequence), Syncs::Bytes(SyncPoint::Copy), |copy| {
        log.file.copy_to(copy, 0)?;
        copy.write_at(&log.extent.encode(), 0)
    })?;
    if let Some(fork) = target.parent() {
        log.stored_sum.save(&fork, artifact.sequence);
    }
    Ok(())
}

fn open(dir: &Dir, artifact: &Artifact, access: Access) -> Result<(File, Extent)> {
    let (folder, name) = (dir.child(FOLDER), file_name(artifact.sequence));
    match if access == Access::Write { folder.open_unshared(&name) } else { folder.open(&name, access) } {
        Ok(file) => Extent::read(&file, artifact).map(|extent| (file, extent)),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            let message = format!("the log {:?} is not in this store", artifact.saved.r#ref);
            Err(Error::refused(RefusalCode::NotFound, message))
        }
        Err(error) => Err(error.into()),
    }
}
