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

/// A log whose last segment ends at `end`, all of it synced and covered by the head.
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
    let unproven = read_unproven(&mut cursor)?;
    let end = cursor.position();
    let file = dir.open_unshared(&segment_name(end.segment))?;
    let len = file.len()?;

    let torn_tail = cursor.tail_is_torn().then(|| save_torn_tail(dir, &file, end, len)).transpose()?; // R3, R4
    if len != end.offset || !unproven.is_empty() {
        // Erase all that follows the cut. A stale frame left there could fit after one that we write.
        file.set_len(end.offset)?;
        // After a failed sync these bytes can be readable, yet marked clean and not on the disk. Only
        // writing them again makes the next sync cover them.
        file.write_at(&unproven, end.offset - unproven.len() as u64)?;
        file.sync(SyncPoint::Recovered)?;
    }
    // The last writer may have died between a rename and its sync: of a segment, the head or the folder itself.
    dir.sync(SyncPoint::RecoveredFolder)?;
    dir.parent().map_or(Ok(()), |parent| parent.sync(SyncPoint::RecoveredParent))?;
    if head != end {
        write_head(dir, end)?; // R2, R8
    }
    Ok(Recovered { file, salt: cursor.segment().header.salt, end, torn_tail })
}

/// Reads to the end, and returns the last frames: those that neither the head nor a later frame says were synced.
fn read_unproven(cursor: &mut Cursor) -> Result<Vec<u8>> {
    let head = cursor.head();
    let mut unproven = Vec::new();
    let mut before = cursor.position();
    while let Some(batch) = cursor.next_batch()? {
        let (synced_offset, frame_bytes) = (batch.header.synced_offset, batch.bytes.len() as u64);
        if batch.header.first_sequence >= head.next_sequence {
            unproven.extend_from_slice(batch.bytes);
        }
        before = cursor.position();
        let start = before.offset - frame_bytes;
        let doubtful = before.offset - synced_offset.clamp(SEGMENT_HEADER_BYTES as u64, start);
        unproven.drain(..unproven.len().saturating_sub(doubtful as usize));
    }
    if cursor.position() != before {
        // An empty successor seals the segment that those frames are in, so it was synced.
        unproven.clear();
    }
    Ok(unproven)
}

fn save_torn_tail(dir: &Dir, file: &File, end: Position, len: u64) -> Result<TornTail> {
    let aside = dir.child(ASIDE_FOLDER);
    let stem = format!("{}.{}", segment_name(end.segment), end.offset);
    // A second crash can tear the log at the same place.
    let earlier = aside.list()?.iter().filter(|name| name.starts_with(&format!("{stem}."))).count();
    let name = format!("{stem}.{earlier}.torn");
    let saved_as = keep_aside(dir, &name, |copy| file.copy_to(copy, end.offset))?;
    let bytes = len.saturating_sub(end.offset);
    Ok(TornTail { path: file.path().to_owned(), offset: end.offset, bytes, saved_as })
}
