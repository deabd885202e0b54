//! Replaces what an older importer read with a new reading of the same file.

use std::fmt;
use std::path::{Path, PathBuf};

use sessionlog::imports::SessionSuperseded;
use sessionlog::session::SessionArchiveSet;
use sessionlog::{Actor, Draft, Filter, Payload, Reader, SessionId, SessionState, Store};

use super::Format;
use super::batch::{MEDIA_FOLDER, OUTPUTS_FOLDER, OVERSIZE_FOLDER};
use crate::{Observer, Result, Scope};

/// Why a session cannot be refreshed.
#[derive(Clone, Copy)]
pub(super) enum Obstacle {
    /// A new reading would lose them.
    AddedEvents,
    /// A new reading would bring the text back.
    Erasure,
    SourceGone,
    SourceChanged,
}

impl Obstacle {
    pub(super) fn warning(self, id: &SessionId) -> String {
        format!("{id} was not refreshed: {self}")
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AddedEvents => "events were added to it after its import",
            Self::Erasure => "text was erased from it, which its file still holds",
            Self::SourceGone => "the file that it was imported from is gone, or has shrunk",
            Self::SourceChanged => "its file has changed, and is now another session",
        })
    }
}

/// The file of a session that an older importer read.
pub(super) fn outdated_source(state: &SessionState) -> Option<&Path> {
    let (format, path) = Format::of_source(&state.import.as_ref()?.source)?;
    // The first release described no import.
    let revision = state.provenance.description.as_ref().map_or(1, |it| it.revision);
    (revision < format.profile().revision).then_some(path)
}

/// What in the session itself forbids a refresh.
pub(super) fn obstacle(session: &Reader) -> Result<Option<Obstacle>> {
    let mut events = session.replay(Filter::new())?;
    let (mut has_progress, mut has_content) = (false, false);
    while let Some(event) = events.next() {
        match event?.payload {
            Payload::TextErased(_) => return Ok(Some(Obstacle::Erasure)),
            Payload::ImportProgressed(_) => has_progress = true,
            // An importer writes these in batches of their own too.
            Payload::TurnDone(_) => {}
            // A refresh that was interrupted leaves such a batch.
            Payload::SessionSuperseded(_) => has_progress = true,
            Payload::ArtifactSaved(saved) if is_importers(&saved.r#ref) => {}
            _ => has_content = true,
        }
        if events.ends_batch() {
            if has_content && !has_progress {
                return Ok(Some(Obstacle::AddedEvents));
            }
            (has_progress, has_content) = (false, false);
        }
    }
    Ok(None)
}

fn is_importers(blob_ref: &str) -> bool {
    [MEDIA_FOLDER, OUTPUTS_FOLDER, OVERSIZE_FOLDER].iter().any(|folder| blob_ref.starts_with(folder))
}

/// The file from which an outdated session can be read again. `None` if it is up to date.
fn source(session: &Reader, state: &SessionState) -> Result<Option<Result<PathBuf, Obstacle>>> {
    let Some(path) = outdated_source(state) else { return Ok(None) };
    if let Some(obstacle) = obstacle(session)? {
        return Ok(Some(Err(obstacle)));
    }
    let read_bytes = state.import.as_ref().map_or(0, |progress| progress.offset);
    // Codex compresses a rollout after a week's rest.
    let compressed = path.with_added_extension("zst");
    Ok(Some(match path.metadata() {
        Ok(file) if file.is_file() && file.len() >= read_bytes => Ok(path.into()),
        _ if compressed.is_file() => Ok(compressed),
        _ => Err(Obstacle::SourceGone),
    }))
}

/// The files of the sessions that an older importer read, for an [`Importer`](super::Importer) that
/// [refreshes](super::Importer::refresh). A session that cannot be refreshed is named in a warning.
///
/// # Errors
///
/// As for [`Scope::for_each`].
pub fn outdated_files(store: &Store, observer: &mut dyn Observer) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    Scope::store(store).for_each(observer, |session, observer| {
        match source(session, &session.state()?)? {
            Some(Ok(path)) => paths.push(path),
            Some(Err(obstacle)) => observer.warning(&obstacle.warning(session.id())),
            None => {}
        }
        Ok(())
    })?;
    paths.sort();
    paths.dedup();
    Ok(paths)
}

/// Marks `old` before `new` is created. The mark counts only once `new` exists, so no crash leaves both counted.
pub(super) fn supersede(store: &Store, old: &SessionId, new: &SessionId) -> Result<()> {
    let mut session = store.open_session(old)?;
    let drafts = [Draft::new(SessionSuperseded::new(new)), Draft::new(SessionArchiveSet::new(true))];
    session.append_batch(drafts.map(|draft| draft.actor(Actor::system())))?;
    Ok(session.close()?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::import::{Importer, Input};

    #[test]
    fn an_imported_image_is_no_added_event() -> Result<()> {
        let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw=="}});
        let record = json!({
            "type": "user", "sessionId": "s", "uuid": "u", "parentUuid": null, "cwd": "/w",
            "timestamp": "2026-01-01T00:00:00Z", "message": {"role": "user", "content": [image]},
        });
        let store = Store::in_memory();
        Importer::new(store.clone())
            .import(vec![Input::bytes("s.jsonl", format!("{record}\n").into())], &mut ())?;
        let session = store.reader("s")?;
        assert!(session.latest(&[sessionlog::Kind::ArtifactSaved])?.is_some());
        assert!(obstacle(&session)?.is_none());

        store.open_session("s")?.save_blob("notes", b"Mine")?;
        assert!(matches!(obstacle(&session)?, Some(Obstacle::AddedEvents)));
        Ok(())
    }
}
