//! The names in a log's folder, and its head.

use std::path::PathBuf;

use sessionlog_format::Position;

use super::{Error, Result};
use crate::fs::{Dir, File, IoError, SyncPoint, Syncs};

/// The file that names the last segment, and says how far it is synced.
pub(super) const HEAD: &str = "head";

/// Where torn tails and damaged files are kept.
pub(crate) const ASIDE_FOLDER: &str = "damaged";

/// Room for the head of any later format version, whose checksum must be checked before its version.
pub(super) const MAX_HEAD_BYTES: u64 = 1000;

pub(super) fn segment_name(first_sequence: u64) -> String {
    format!("{first_sequence:020}.seg")
}

/// The first sequence of each segment, in order.
pub(super) fn list_segments(dir: &Dir) -> Result<Vec<u64>> {
    Ok(dir.list()?.iter().filter_map(|name| first_sequence_of(name)).collect())
}

/// The reverse of [`segment_name`].
fn first_sequence_of(name: &str) -> Option<u64> {
    let digits = name.strip_suffix(".seg")?;
    // `parse` would accept a plus sign.
    if digits.len() != 20 || digits.starts_with('+') {
        return None;
    }
    digits.parse().ok()
}

pub(super) fn read_head(dir: &Dir) -> Result<Position> {
    // The second try is for a log that appeared between looking for its head and looking for its folder.
    for _ in 0..2 {
        if let Some(bytes) = dir.read(HEAD, MAX_HEAD_BYTES)? {
            return Position::decode_head(&bytes)
                .map_err(|fault| Error::from_fault(dir.join(HEAD), 0, None, fault));
        }
        if !dir.exists()? {
            return Err(Error::Missing(dir.path().to_owned()));
        }
    }
    // R7: without the head, a log that lost its end would look healthy.
    Err(Error::damaged(dir.join(HEAD), 0, None, "the file is missing"))
}

/// Records that the log is synced up to `position`. The caller has synced it.
pub(super) fn write_head(dir: &Dir, position: Position) -> Result<()> {
    let syncs = Syncs::BytesAndName(SyncPoint::Head, SyncPoint::HeadName);
    Ok(dir.replace(HEAD, &position.encode_head(), syncs)?)
}

/// Where the log ends, if that can be told without reading a segment, as it can after a clean close.
pub(crate) fn closed_end(dir: &Dir) -> Result<Option<Position>> {
    // No frame goes into a later segment until the head names it, so only this one can hold more.
    let head = read_head(dir)?;
    let segment_len = dir.len(&segment_name(head.segment))?;
    Ok((segment_len == Some(head.offset)).then_some(head))
}

/// Durably saves bytes that are about to be cut off or replaced, and says where.
pub(crate) fn keep_aside(
    dir: &Dir,
    name: &str,
    fill: impl FnOnce(&File) -> std::result::Result<(), IoError>,
) -> Result<PathBuf> {
    let aside = dir.subfolder(ASIDE_FOLDER)?;
    aside.replace_with(name, Syncs::BytesAndName(SyncPoint::Aside, SyncPoint::AsideName), fill)?;
    Ok(aside.join(name))
}
