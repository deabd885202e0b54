//! Blobs: files that are named by their SHA-256 and never change.

use sha2::Digest;

use crate::artifacts::{ArtifactKind, Artifacts};
use crate::fs::{Dir, SyncPoint, Syncs};
use crate::{Error, RefusalCode, Result, Seq, Sha256, log};

pub(crate) const FOLDER: &str = "blobs";

/// The most that one blob may hold: 1 GiB.
pub const MAX_BLOB_BYTES: u64 = 1 << 30;

/// A blob goes to and from a remote in pieces of this size, which is the smallest part that S3 takes.
pub(crate) const PIECE_BYTES: u64 = 5 << 20;

const WRONG_HASH: &str = "the blob does not match its hash";

/// Makes a blob durable in a session's folder.
pub(crate) fn write_blob(dir: &Dir, bytes: &[u8]) -> Result<Sha256> {
    if bytes.len() as u64 > MAX_BLOB_BYTES {
        return Err(Error::invalid("a blob is limited to 1 GiB"));
    }
    let (folder, hash) = (dir.subfolder(FOLDER)?, Sha256::of(bytes));
    let name = hash.to_string();
    // One that is there was synced before it got its name. It is compared, so that saving again mends it.
    if folder.read(&name, bytes.len() as u64 + 1)?.is_none_or(|stored| stored != bytes) {
        folder.replace(&name, bytes, Syncs::Bytes(SyncPoint::Artifact))?;
    }
    folder.sync(SyncPoint::ArtifactName)?;
    Ok(hash)
}

pub(crate) fn read_blob(dir: &Dir, artifacts: &Artifacts, r#ref: &str) -> Result<Vec<u8>> {
    let artifact = super::find(artifacts, r#ref, ArtifactKind::Blob)?;
    let stored = read_stored(dir, artifact.saved.sha256.unwrap_or_default(), artifact.sequence)?;
    stored.ok_or_else(|| {
        Error::refused(RefusalCode::NotFound, format!("the blob {ref:?} was purged before it was pulled"))
    })
}

/// Reads and checks the blob that the event `sequence` saved. Gives none if it is marked as absent.
pub(crate) fn read_stored(dir: &Dir, hash: Sha256, sequence: Seq) -> Result<Option<Vec<u8>>> {
    let (folder, name) = (dir.child(FOLDER), hash.to_string());
    let cause = match folder.read(&name, MAX_BLOB_BYTES + 1)? {
        Some(bytes) if Sha256::of(&bytes) == hash => return Ok(Some(bytes)),
        Some(_) => WRONG_HASH,
        None if folder.len(&marker_name(hash))?.is_some() => return Ok(None),
        None => "the blob is missing",
    };
    Err(log::Error::damaged(folder.join(&name), 0, Some(sequence.0), cause).into())
}

/// Goes through a blob in pieces, in bounded memory, and checks it at the end. Says whether it is there, as opposed to
/// marked as absent.
pub(crate) fn read_pieces(
    dir: &Dir,
    hash: Sha256,
    sequence: Seq,
    visit: &mut dyn FnMut(Vec<u8>) -> Result<()>,
) -> Result<bool> {
    let Some(file) = dir.child(FOLDER).find(&hash.to_string())? else {
        return read_stored(dir, hash, sequence).map(|stored| stored.is_some());
    };
    let (len, mut hasher) = (file.len()?, sha2::Sha256::new());
    for offset in (0..len).step_by(PIECE_BYTES as usize) {
        let piece = file.read_range(offset, PIECE_BYTES.min(len - offset))?;
        hasher.update(&piece);
        visit(piece)?;
    }
    if hasher.finalize()[..] != hash.0 {
        return Err(log::Error::damaged(file.path().to_owned(), 0, Some(sequence.0), WRONG_HASH).into());
    }
    Ok(true)
}

/// Makes a blob durable that arrives in pieces. `next_piece` checks the hash before it says that there are no more.
#[cfg(feature = "remote")]
pub(crate) fn write_pieces(
    dir: &Dir,
    hash: Sha256,
    next_piece: &mut dyn FnMut() -> Result<Option<bytes::Bytes>>,
) -> Result<()> {
    let syncs = Syncs::BytesAndName(SyncPoint::Artifact, SyncPoint::ArtifactName);
    dir.subfolder(FOLDER)?.replace_with(&hash.to_string(), syncs, |file| {
        let mut offset = 0;
        while let Some(piece) = next_piece()? {
            file.write_at(&piece, offset)?;
            offset += piece.len() as u64;
        }
        Ok(())
    })
}

/// The size of a blob's file, if there is one.
#[cfg(feature = "remote")]
pub(crate) fn stored_len(dir: &Dir, hash: Sha256) -> Result<Option<u64>> {
    Ok(dir.child(FOLDER).len(&hash.to_string())?)
}

pub(crate) fn marker_name(hash: Sha256) -> String {
    format!("{hash}.absent")
}

/// Says that a blob was purged elsewhere. Until the event that says so is pulled too, it would look like damage.
pub(crate) fn mark_absent(dir: &Dir, hash: Sha256) -> Result<()> {
    let syncs = Syncs::BytesAndName(SyncPoint::Artifact, SyncPoint::ArtifactName);
    Ok(dir.subfolder(FOLDER)?.replace(&marker_name(hash), &[], syncs)?)
}
