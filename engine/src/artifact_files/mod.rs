//! The files that `artifact_saved` events name. A ref is only ever a key in those events, never a path.

pub(crate) mod blobs;
mod log_sums;
pub(crate) mod logs;

use std::collections::BTreeSet;

pub use self::blobs::MAX_BLOB_BYTES;
#[cfg(feature = "remote")]
pub(crate) use self::blobs::{PIECE_BYTES, mark_absent, read_pieces, stored_len, write_pieces};
pub(crate) use self::blobs::{read_blob, write_blob};
#[cfg(feature = "remote")]
pub(crate) use self::logs::BackgroundLog;
pub use self::logs::BackgroundLogChunk;
pub(crate) use self::logs::{append_background_log, create_background_log, discard_log, read_background_log};
use crate::artifacts::{Artifact, ArtifactKind, ArtifactSaved, Artifacts, clean_ref};
use crate::fs::{Dir, SyncPoint};
use crate::{CallId, Error, ExecutionId, RefusalCode, Result, Timestamp, TurnId};

const FOLDERS: [&str; 2] = [blobs::FOLDER, logs::FOLDER];

/// The ref of a blob or background log that is about to be saved, and where it came from. A plain ref converts
/// into one.
///
/// A ref is a key such as `t1/c1/stdout`, unique in its session. It is trimmed and cleaned like a path, and
/// refused if it is empty or absolute or climbs above its start.
#[derive(Clone, Debug)]
pub struct ArtifactInfo(ArtifactSaved);

impl ArtifactInfo {
    /// An artifact with this ref.
    pub fn new(r#ref: impl Into<String>) -> Self {
        Self(ArtifactSaved::new(r#ref.into(), ArtifactKind::Blob))
    }

    /// Sets its media type.
    #[must_use]
    pub fn media_type(self, media_type: impl Into<String>) -> Self {
        Self(self.0.media_type(media_type.into()))
    }

    /// Sets the turn that it came from.
    #[must_use]
    pub fn turn(self, turn_id: impl Into<TurnId>) -> Self {
        Self(self.0.turn_id(turn_id.into()))
    }

    /// Sets the call that it came from.
    #[must_use]
    pub fn call(self, call_id: impl Into<CallId>) -> Self {
        Self(self.0.call_id(call_id.into()))
    }

    /// Sets the process that it came from.
    #[must_use]
    pub fn execution(self, execution_id: impl Into<ExecutionId>) -> Self {
        Self(self.0.execution_id(execution_id.into()))
    }

    /// Sets the stream that it came from, such as `stdout`.
    #[must_use]
    pub fn stream(self, stream: impl Into<String>) -> Self {
        Self(self.0.stream(stream.into()))
    }

    pub(crate) fn into_event(self, kind: ArtifactKind) -> Result<ArtifactSaved> {
        let mut saved = self.0;
        (saved.r#ref, saved.kind) = (clean_ref(&saved.r#ref)?, kind);
        Ok(saved)
    }
}

impl From<&str> for ArtifactInfo {
    fn from(r#ref: &str) -> Self {
        Self::new(r#ref)
    }
}

impl From<String> for ArtifactInfo {
    fn from(r#ref: String) -> Self {
        Self::new(r#ref)
    }
}

fn find<'a>(artifacts: &'a Artifacts, r#ref: &str, kind: ArtifactKind) -> Result<&'a Artifact> {
    let found = artifacts.by_ref.get(&clean_ref(r#ref)?).filter(|artifact| artifact.saved.kind == kind);
    found.ok_or_else(|| Error::refused(RefusalCode::NotFound, format!("there is no {kind} {ref:?}")))
}

/// The folder and the name of an artifact's file.
pub(crate) fn place(artifact: &Artifact) -> (&'static str, String) {
    match artifact.saved.sha256 {
        Some(hash) => (blobs::FOLDER, hash.to_string()),
        None => (logs::FOLDER, logs::file_name(artifact.sequence)),
    }
}

/// Whether any artifact was ever stored in this session's folder.
pub(crate) fn any_stored(dir: &Dir) -> Result<bool> {
    Ok(dir.child(blobs::FOLDER).exists()? || dir.child(logs::FOLDER).exists()?)
}

#[cfg(feature = "remote")]
pub(crate) fn any_logs(dir: &Dir) -> Result<bool> {
    Ok(dir.child(logs::FOLDER).exists()?)
}

/// Checks an artifact's file. A background log may be missing, because the first release did not push them.
pub(crate) fn check(dir: &Dir, artifact: &Artifact) -> Result<()> {
    match artifact.saved.sha256 {
        Some(hash) => blobs::read_pieces(dir, hash, artifact.sequence, &mut |_| Ok(())).map(drop),
        None => logs::check(dir, artifact),
    }
}

/// Gives a fork the files of its artifacts, and returns the refs of those that the source no longer has.
pub(crate) fn inherit<'a>(
    fork: &Dir,
    source: &Dir,
    artifacts: impl Iterator<Item = &'a Artifact>,
) -> Result<Vec<String>> {
    let (mut gone, mut folders) = (Vec::new(), BTreeSet::new());
    for artifact in artifacts {
        let (folder, name) = place(artifact);
        let target = fork.child(folder);
        if folders.insert(folder) {
            target.create()?;
        }
        let copied = match artifact.saved.kind {
            ArtifactKind::Log => logs::copy(&target, source, artifact),
            _ if target.len(&name)?.is_some() => Ok(()),
            _ => target.share(&source.child(folder), &name).map_err(Error::from),
        };
        match copied {
            Err(_) if source.child(folder).len(&name)?.is_none() => gone.push(artifact.saved.r#ref.clone()),
            other => other?,
        }
    }
    folders.into_iter().try_for_each(|folder| fork.child(folder).sync(SyncPoint::ArtifactName))?;
    Ok(gone)
}

/// Artifacts to remove, and the files that nothing will need after that.
pub(crate) struct Expired {
    pub blobs: Vec<String>,
    pub logs: Vec<String>,
    pub files: Vec<(&'static str, String)>,
    pub bytes: u64,
}

impl Expired {
    /// The blobs that were saved, and the logs that were last added to, before a time.
    pub fn find(dir: &Dir, artifacts: &Artifacts, before: Timestamp) -> Result<Self> {
        Self::select(dir, artifacts, |artifact| {
            let extent =
                if artifact.saved.kind == ArtifactKind::Log { logs::extent(dir, artifact)? } else { None };
            Ok(extent.map_or(artifact.created_at, |extent| extent.updated_at) < before)
        })
    }

    /// The artifacts that `expires` picks. Files that a crash or a replacement left unnamed go too.
    fn select(dir: &Dir, artifacts: &Artifacts, expires: impl Fn(&Artifact) -> Result<bool>) -> Result<Self> {
        let mut expired = Self::refs_only(Vec::new());
        let mut needed = BTreeSet::new();
        for (r#ref, artifact) in &artifacts.by_ref {
            match (expires(artifact)?, artifact.saved.kind) {
                (false, _) => {
                    let marker = artifact.saved.sha256.map(|hash| (blobs::FOLDER, blobs::marker_name(hash)));
                    let sum = (logs::FOLDER, log_sums::file_name(artifact.sequence));
                    needed.extend([marker.unwrap_or(sum), place(artifact)]);
                }
                (true, ArtifactKind::Log) => expired.logs.push(r#ref.clone()),
                (true, _) => expired.blobs.push(r#ref.clone()),
            }
        }
        for folder in FOLDERS {
            for file in dir.child(folder).list()?.into_iter().map(|name| (folder, name)) {
                if !needed.contains(&file) {
                    expired.bytes += dir.child(folder).len(&file.1)?.unwrap_or(0);
                    expired.files.push(file);
                }
            }
        }
        Ok(expired)
    }

    /// Artifacts whose files are dealt with in some other way.
    pub fn refs_only(blobs: Vec<String>) -> Self {
        Self { blobs, logs: Vec::new(), files: Vec::new(), bytes: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.blobs.is_empty() && self.logs.is_empty() && self.files.is_empty()
    }

    pub fn unlink(&self, dir: &Dir) -> Result<()> {
        for files in self.files.chunk_by(|a, b| a.0 == b.0) {
            let folder = dir.child(files[0].0);
            files.iter().try_for_each(|(_, name)| folder.remove(name))?;
            // People purge secrets too. A power cut must not bring one back.
            folder.sync(SyncPoint::Purge)?;
        }
        Ok(())
    }
}
