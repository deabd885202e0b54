//! A session's blobs on a remote. A large one goes in pieces, so that memory stays bounded.

use bytes::Bytes;
use sha2::Digest;

use super::objects::Objects;
use crate::artifact_files::{self, PIECE_BYTES};
use crate::artifacts::ArtifactSaved;
use crate::fs::Dir;
use crate::{Error, Result, Seq, Sha256, log};

/// A blob as its event describes it.
#[derive(Clone, Copy)]
pub(super) struct Blob {
    pub hash: Sha256,
    pub bytes: u64,
    pub sequence: Seq,
}

impl Blob {
    pub fn of(saved: &ArtifactSaved, sequence: Seq) -> Option<Self> {
        Some(Self { hash: saved.sha256?, bytes: saved.bytes, sequence })
    }
}

/// A blob on its way from the remote.
pub(super) struct Download<'a> {
    objects: &'a Objects<'a>,
    blob: Blob,
    first_piece: Option<Bytes>,
    received: u64,
    hasher: sha2::Sha256,
}

impl Download<'_> {
    /// The next piece. The hash is checked before this says that there are no more.
    fn next_piece(&mut self) -> Result<Option<Bytes>> {
        let piece = match self.first_piece.take() {
            None if self.received < self.blob.bytes => self.objects.get_piece(self.blob, self.received)?,
            first => first,
        };
        let Some(piece) = piece.filter(|piece| !piece.is_empty()) else {
            let is_right = self.hasher.clone().finalize()[..] == self.blob.hash.0;
            return if is_right { Ok(None) } else { Err(self.objects.wrong_blob(self.blob.hash)) };
        };
        self.hasher.update(&piece);
        self.received += piece.len() as u64;
        Ok(Some(piece))
    }

    pub fn store_in(mut self, session: &Dir) -> Result<()> {
        artifact_files::write_pieces(session, self.blob.hash, &mut || self.next_piece())
    }

    pub fn check(mut self) -> Result<()> {
        while self.next_piece()?.is_some() {}
        Ok(())
    }
}

impl<'a> Objects<'a> {
    pub fn blob_key(&self, hash: Sha256) -> String {
        format!("{}/blobs/{hash}", self.folder)
    }

    fn get_piece(&self, blob: Blob, offset: u64) -> Result<Option<Bytes>> {
        let key = self.blob_key(blob.hash);
        if blob.bytes <= PIECE_BYTES {
            return self.bucket.get(&key);
        }
        self.bucket.get_range(&key, offset..blob.bytes.min(offset + PIECE_BYTES))
    }

    /// Begins to download a blob, if the remote has it.
    pub fn download(&'a self, blob: Blob) -> Result<Option<Download<'a>>> {
        let begun = |piece| Download {
            objects: self,
            blob,
            first_piece: Some(piece),
            received: 0,
            hasher: Digest::new(),
        };
        Ok(self.get_piece(blob, 0)?.map(begun))
    }

    /// Uploads a blob, and says whether it is here to be uploaded, as opposed to marked as absent.
    pub fn send_blob(&self, session: &Dir, blob: Blob) -> Result<bool> {
        let (key, Blob { hash, sequence, .. }) = (self.blob_key(blob.hash), blob);
        if artifact_files::stored_len(session, hash)?.is_some_and(|bytes| bytes > PIECE_BYTES) {
            self.bucket
                .upload(&key, |send| artifact_files::read_pieces(session, hash, sequence, send).map(drop))?;
            return Ok(true);
        }
        let mut whole = Vec::new();
        let keep = &mut |piece| {
            whole = piece;
            Ok(())
        };
        if !artifact_files::read_pieces(session, hash, sequence, keep)? {
            return Ok(false);
        }
        self.bucket.create(&key, whole.into())?.map_or(Ok(true), |_| Err(self.wrong_blob(hash)))
    }

    fn wrong_blob(&self, hash: Sha256) -> Error {
        self.bad_blob(hash, "the blob does not match its hash")
    }

    pub fn bad_blob(&self, hash: Sha256, cause: &str) -> Error {
        log::Error::damaged(self.bucket.url(&self.blob_key(hash)).into(), 0, None, cause).into()
    }
}
