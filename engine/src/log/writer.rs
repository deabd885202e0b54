//! Appending to a log.

use sessionlog_format::{FrameBuf, Position, SegmentHeader};

use super::files::{segment_name, write_head};
use super::recovery::recover;
use super::{Config, Durability, Error, Lock, Result, Staging, TornTail};
use crate::error::or_warn;
use crate::fs::{Access, Dir, File, SyncPoint, Syncs};

const FIRST_ZEROS_BYTES: u64 = 4 << 10;
const MAX_ZEROS_BYTES: usize = 256 << 10;

/// The one handle that may append to a log.
///
/// After any failed write or sync it is poisoned: it lets go of the lock and refuses everything, because only
/// recovery can tell what reached the disk. Dropping it closes it.
pub(crate) struct Writer {
    /// None once closed or poisoned.
    lock: Option<Lock>,
    config: Config,
    /// Whether the log is still being built, out of sight.
    staged: bool,
    file: File,
    salt: u32,
    written_through: Position,
    synced_offset: u64,
    head: Option<Position>,
    /// The length of the file, zeros written ahead included. Asking the system would slow each append.
    file_len: u64,
    zeros_bytes: u64,
}

impl Writer {
    /// Recovers an existing log, and reports a torn tail if it cut one off.
    pub fn open(lock: Lock, config: &Config) -> Result<(Self, Option<TornTail>)> {
        let recovered = recover(&lock)?;
        let mut writer = Self::new(lock, config, recovered.file, recovered.salt, recovered.end);
        writer.head = Some(recovered.end);
        Ok((writer, recovered.torn_tail))
    }

    /// Starts an empty log that nobody sees until [`publish`](Self::publish). Dropped before that, it is removed.
    pub fn stage(staging: &Staging<'_>) -> Result<Self> {
        Self::stage_at(staging, 0, 0)
    }

    /// Starts a staged log whose earlier segments the caller supplies.
    pub(super) fn stage_at(staging: &Staging<'_>, first_sequence: u64, chain: u32) -> Result<Self> {
        let lock = staging.claim()?;
        let header = SegmentHeader::new(first_sequence, staging.config.salt(), chain);
        let file = lock.dir().open(&segment_name(first_sequence), Access::Create)?;
        let mut writer = Self::new(lock, staging.config, file, header.salt, header.start());
        writer.staged = true;
        writer.file.write_at(&header.encode(), 0)?;
        Ok(writer)
    }

    fn new(lock: Lock, config: &Config, file: File, salt: u32, end: Position) -> Self {
        Self {
            lock: Some(lock),
            config: config.clone(),
            staged: false,
            file,
            salt,
            written_through: end,
            synced_offset: end.offset,
            head: None,
            file_len: end.offset,
            zeros_bytes: FIRST_ZEROS_BYTES,
        }
    }

    /// Makes a staged log durable, and then makes it appear at `target` by one rename.
    pub fn publish(&mut self, target: &Dir) -> Result<()> {
        self.guarded(|writer| {
            writer.file.sync(SyncPoint::Staged)?;
            writer.synced_offset = writer.written_through.offset;
            // This also syncs the folder, with the names of the segments in it.
            writer.advance_head()?;
            // Windows does not rename a folder that holds an open file.
            writer.file.close();
            writer.lock.as_mut().ok_or(Error::Poisoned)?.move_to(target)?;
            writer.staged = false;
            target.parent().map_or(Ok(()), |parent| parent.sync(SyncPoint::Publish))?;
            writer.file = target.open(&segment_name(writer.written_through.segment), Access::Write)?;
            Ok(())
        })
    }

    /// The log's folder, for as long as this writer may change it.
    pub fn dir(&self) -> Result<&Dir> {
        self.lock.as_ref().map(Lock::dir).ok_or(Error::Poisoned)
    }

    /// Shows others that this writer [reads mail](Lock::listen).
    pub fn listen(&mut self) -> Result<()> {
        self.guarded(|writer| writer.lock.as_mut().ok_or(Error::Poisoned)?.listen())
    }

    /// The end of the last frame.
    pub fn position(&self) -> Position {
        self.written_through
    }

    /// Appends one batch, atomically, and syncs it if `durability` says so.
    pub fn append(&mut self, frame: &mut FrameBuf, durability: Durability) -> Result<()> {
        self.rotate_if_full()?;
        let (bytes, end) =
            frame.seal(self.salt, self.written_through, self.synced_offset).map_err(Error::Unframeable)?;
        self.guarded(|writer| {
            if end.offset > writer.file_len {
                writer.grow(end.offset)?;
            }
            writer.file.write_at(bytes, writer.written_through.offset)?;
            if durability == Durability::Synced && !writer.staged {
                writer.file.sync(SyncPoint::Append)?;
                writer.synced_offset = end.offset;
            }
            writer.written_through = end;
            Ok(())
        })
    }

    /// Writes zeros after `needed`. Syncing a write into them changes no metadata, which is a third quicker.
    /// Unsynced writes gain too: Linux caches one large write in large pages, which halve the cost of small
    /// writes into them, and of mapping them later.
    fn grow(&mut self, needed: u64) -> Result<()> {
        static ZEROS: [u8; MAX_ZEROS_BYTES] = [0; MAX_ZEROS_BYTES];
        self.file_len = needed;
        if self.config.zeros_ahead && !self.staged {
            let zeros = self.zeros_bytes.min(self.config.segment_bytes.saturating_sub(needed));
            // They go before the frame does, so a full disk fails the append before any of it is written.
            self.file.write_at(&ZEROS[..zeros as usize], needed)?;
            self.file_len += zeros;
            self.zeros_bytes = (self.zeros_bytes * 2).min(MAX_ZEROS_BYTES as u64);
        }
        Ok(())
    }

    /// Starts a new segment if the active one is full, and says whether it did. All is then synced.
    pub fn rotate_if_full(&mut self) -> Result<bool> {
        if self.written_through.offset < self.config.segment_bytes { Ok(false) } else { self.rotate() }
    }

    /// Seals the segment and starts the next, unless it is empty.
    pub(super) fn rotate(&mut self) -> Result<bool> {
        let end = self.written_through;
        if end.next_sequence == end.segment || self.staged {
            return Ok(false);
        }
        self.guarded(|writer| {
            // Trim and sync first. Otherwise a power cut could keep the new segment and lose this one's end,
            // and a reader that mapped this one as sealed could see it shrink.
            writer.trim()?;
            writer.file.sync(SyncPoint::Seal)?;
            // The header is durable before the name, so a segment never exists without one. The name is
            // durable before the head, so the head never names a segment that is missing.
            let header = SegmentHeader::new(end.next_sequence, writer.config.salt(), end.chain);
            let (dir, name) = (writer.dir()?, segment_name(header.first_sequence));
            dir.replace(
                &name,
                &header.encode(),
                Syncs::BytesAndName(SyncPoint::Segment, SyncPoint::SegmentName),
            )?;
            writer.file = dir.open(&name, Access::Write)?;
            (writer.salt, writer.written_through) = (header.salt, header.start());
            (writer.synced_offset, writer.file_len) = (header.start().offset, header.start().offset);
            // Only then may frames follow: losing a segment that the head does not name would go unnoticed.
            writer.advance_head()?;
            Ok(true)
        })
    }

    /// Makes everything durable, and records that in the head.
    pub fn sync(&mut self) -> Result<()> {
        self.guarded(|writer| {
            if writer.synced_offset < writer.written_through.offset {
                writer.file.sync(SyncPoint::Flush)?;
                writer.synced_offset = writer.written_through.offset;
            }
            writer.advance_head()
        })
    }

    /// Trims and syncs, as the last thing before letting go. The lock is kept until the writer is dropped.
    pub fn finish(&mut self) -> Result<()> {
        // If a power cut undoes the trim, the zeros are back, which does no harm.
        self.guarded(Self::trim)?;
        self.sync()
    }

    fn trim(&mut self) -> Result<()> {
        if self.file_len > self.written_through.offset {
            self.file.set_len(self.written_through.offset)?;
            self.file_len = self.written_through.offset;
        }
        Ok(())
    }

    fn advance_head(&mut self) -> Result<()> {
        if self.head != Some(self.written_through) {
            write_head(self.dir()?, self.written_through)?;
            self.head = Some(self.written_through);
        }
        Ok(())
    }

    /// Runs `change` unless the writer is poisoned, and poisons it if that fails.
    #[inline]
    fn guarded<T>(&mut self, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.dir()?;
        change(self).inspect_err(|_| self.release())
    }

    /// Lets go of the lock, without a sync.
    pub fn release(&mut self) {
        // On Windows an open file would keep the next holder of the lock from replacing or deleting it.
        self.file.close();
        if let Some(lock) = self.lock.take().filter(|_| self.staged) {
            // What cannot be removed now is swept up later.
            or_warn(lock.destroy(), "remove an unfinished log");
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // A poisoned writer has reported its failure already.
        if !self.staged && self.lock.is_some() {
            // Those who want to handle a failure call `finish` first. The next writer recovers in any case.
            or_warn(self.finish(), "close the log");
        }
        self.release();
    }
}
