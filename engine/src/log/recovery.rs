//! What a writer does before its first append.

use std::path::PathBuf;

use sessionlog_format::{Position, SEGMENT_HEADER_BYTES};

use super::files::{ASIDE_FOLDER, keep_aside, read_head, segment_name, write_head};
use super::{Cursor, Lock, Result};
use crate::fs::{Dir, File, SyncPoint};

/// Bad bytes past the log's last recorded sync: usually the remains of an append that a crash interrupted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TornTail {
    /// The segment that they were cut from.
    pub path: PathBuf,
    /// Where the cut was made.
    pub offset: u64,
    /// How many bytes were cut off.
    pub bytes: u64,
    /// The file that now holds them.
    pub saved_as: PathBuf,
}

/// A log that is ready for appends. Its last segment ends at `end`, is synced, and the head says so.
pub(super) struct Recovered {
    pub file: File,
    pub salt: u32,
    pub end: Position,
    pub torn_tail: Option<TornTail>,
}

/// Checks the last segment and makes its end durable. Changes nothing if it finds damage.
pub(super) fn recover(lock: &Lock) -> Result<Recovered> {
    let dir = lock.dir();
    let head = read_head(dir)?;
    let mut cursor = Cursor::open(&dir.unmapped(), head.segment)?;
    let maybe_unsynced = read_to_end(&mut cursor)?;
    let end = cursor.position();
    let file = dir.open_unshared(&segment_name(end.segment))?;
    let len = file.len()?;

    let mut torn_tail = None;
    if cursor.tail_is_torn() {
        torn_tail = Some(save_torn_tail(dir, &file, end, len)?); // R3, R4
    }
    if len != end.offset || !maybe_unsynced.is_empty() {
        // Cut off all that follows the last good frame. An old frame left there could fit after one that we write.
        file.set_len(end.offset)?;
        // After a failed sync, the system can keep these bytes readable and yet never write them to the disk. Only
        // writing them again makes the next sync cover them.
        file.write_at(&maybe_unsynced, end.offset - maybe_unsynced.len() as u64)?;
        file.sync(SyncPoint::Recovered)?;
    }
    // The last writer may have died between a rename and its sync: of a segment, the head or the folder itself.
    dir.sync(SyncPoint::RecoveredFolder)?;
    if let Some(parent) = dir.parent() {
        parent.sync(SyncPoint::RecoveredParent)?;
    }
    if head != end {
        write_head(dir, end)?; // R2, R8
    }
    Ok(Recovered { file, salt: cursor.segment().header.salt, end, torn_tail })
}

/// Reads to the end of the log. Returns the bytes of its last frames: those which may not be on the disk, because
/// neither the head nor a later frame says that they were synced.
fn read_to_end(cursor: &mut Cursor) -> Result<Vec<u8>> {
    let head = cursor.head();
    let mut maybe_unsynced = Vec::new();
    let mut last_frame_end = cursor.position();
    while let Some(batch) = cursor.next_batch()? {
        let synced_offset = batch.header.synced_offset;
        let frame_bytes = batch.bytes.len() as u64;
        if batch.header.first_sequence >= head.next_sequence {
            maybe_unsynced.extend_from_slice(batch.bytes);
        }
        last_frame_end = cursor.position();

        // This frame says how far its segment was synced. Keep only what lies past that.
        let frame_start = last_frame_end.offset - frame_bytes;
        let keep_bytes =
            last_frame_end.offset - synced_offset.clamp(SEGMENT_HEADER_BYTES as u64, frame_start);
        maybe_unsynced.drain(..maybe_unsynced.len().saturating_sub(keep_bytes as usize));
    }
    if cursor.position() != last_frame_end {
        // The cursor went on into an empty segment. The one with those frames was synced before that was made.
        maybe_unsynced.clear();
    }
    Ok(maybe_unsynced)
}

/// Copies the bytes after `end` into the folder of damaged files.
fn save_torn_tail(dir: &Dir, file: &File, end: Position, len: u64) -> Result<TornTail> {
    let aside = dir.child(ASIDE_FOLDER);
    let stem = format!("{}.{}", segment_name(end.segment), end.offset);
    // A second crash can tear the log at the same place, so the copies are numbered.
    let earlier = aside.list()?.iter().filter(|name| name.starts_with(&format!("{stem}."))).count();
    let name = format!("{stem}.{earlier}.torn");
    let saved_as = keep_aside(dir, &name, |copy| file.copy_to(copy, end.offset))?;
    let bytes = len.saturating_sub(end.offset);
    Ok(TornTail { path: file.path().to_owned(), offset: end.offset, bytes, saved_as })
}
