//! Comparing a disk with the model.

use std::collections::BTreeMap;

use sessionlog::erasure::Secrets;
use sessionlog::testkit::SimDisk;
use sessionlog::turns::UserMessage;
use sessionlog::{ApplyMode, Draft, Erasure, Error, Filter, Projection, Reader, SessionState, Store};

use super::model::{
    CREATED, Item, Model, ROUTE, SECRET, Secret, Session, Track, blob_bytes, live_refs, masked, session_id,
};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+).into());
        }
    };
}
pub(super) use ensure;

/// Erases the secret from the whole store, and fails if any log was passed over.
pub fn erase(store: &Store) -> sessionlog::Result<()> {
    let report = store.erase(&Erasure::new(Secrets::text(SECRET)?), ApplyMode::Apply)?;
    match report.skipped.into_iter().next() {
        Some((_, error)) => Err(error),
        None => Ok(()),
    }
}

/// What has happened to the disk that is being checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum After {
    /// A fault, with the cache intact. The check only reads.
    Fault,
    /// A power cut. The disk is a copy, which the check may write to.
    PowerCut,
}

/// How much of each track a session was found to have.
#[derive(Default)]
pub struct Found {
    pub life: usize,
    pub batches: Option<usize>,
    pub chunks: BTreeMap<String, usize>,
}

pub struct Check<'a> {
    pub disk: &'a SimDisk,
    pub store: Store,
    pub after: After,
}

impl Check<'_> {
    /// Checks every session and the route. After a power cut, also that the session `focus` can be written again.
    pub fn store(&self, model: &Model, focus: Option<usize>) -> Result<(Vec<Found>, usize)> {
        let check = |(index, session)| {
            let id = session_id(index);
            self.session(&id, session, model, focus == Some(index))
                .map_err(|error| format!("{id}: {error}").into())
        };
        let sessions = model.sessions.iter().enumerate().map(check).collect::<Result<_>>()?;
        let current = self.store.route(ROUTE)?.state()?.model_override.map(|setting| setting.value);
        let route =
            self.allowed(&model.route, "the route's commands", |items| items.last() == current.as_ref())?;
        match model.secret {
            Secret::Absent if model.was_ever_erased => self.secret_is_in_no_file()?,
            Secret::BeingErased if self.after == After::PowerCut => self.erasure_can_be_finished()?,
            _ => {}
        }
        Ok((sessions, route))
    }

    fn erasure_can_be_finished(&self) -> Result<()> {
        let mut anchors = Vec::new();
        for id in self.store.session_ids()? {
            anchors.push((self.store.reader(&id)?.digest(None)?, id));
        }
        erase(&self.store)?;
        for (anchor, id) in anchors {
            let report = self.store.verify(&id, &[anchor])?;
            ensure!(report.is_ok(), "{id} does not verify once the erasure is finished: {report:?}");
        }
        self.secret_is_in_no_file()
    }

    fn secret_is_in_no_file(&self) -> Result<()> {
        for (path, bytes) in self.disk.files(self.store.path()) {
            ensure!(
                !String::from_utf8_lossy(&bytes).contains(SECRET),
                "{} holds erased text",
                path.display()
            );
        }
        Ok(())
    }

    /// The length of the prefix of `track` that `matches`, which must have all that was promised.
    fn allowed<T>(&self, track: &Track<T>, what: &str, matches: impl Fn(&[T]) -> bool) -> Result<usize> {
        let least = if self.after == After::PowerCut { track.synced } else { track.written };
        let count = (0..=track.items.len()).rfind(|&count| matches(&track.items[..count]));
        let count = count.ok_or_else(|| format!("{what} are not what was written"))?;
        ensure!(count >= least, "only {count} of {what} are left, of {least} that were acknowledged");
        Ok(count)
    }

    fn session(&self, id: &str, model: &Session, whole: &Model, focus: bool) -> Result<Found> {
        let reader = match self.store.reader(id) {
            Err(Error::NotFound { .. }) => None,
            other => Some(other?),
        };
        let life = self.allowed(&model.life, "its creation and deletion", |life| {
            (life.len() == CREATED) == reader.is_some()
        })?;
        let mut found = Found { life, ..Found::default() };
        let Some(reader) = reader else { return Ok(found) };
        if let Some(original) = &model.damaged {
            if self.after == After::Fault {
                return Ok(found);
            }
            self.store.repair(id, ApplyMode::Apply)?;
            let kept = self.disk.files(reader.path().join("damaged"));
            ensure!(kept.iter().any(|(_, bytes)| bytes == original), "repair did not keep the original");
        }

        let report = self.store.verify(id, &[])?;
        ensure!(report.is_ok(), "{}", report.damage[0]);
        let (mut items, mut state) = (Vec::new(), SessionState::default());
        for event in reader.replay(Filter::new())? {
            let event = event?;
            items.push(Item::from(&event));
            state.apply(&event);
        }
        let batches =
            self.allowed(&model.batches, "its batches", |batches| batches.iter().flatten().eq(&items))?;
        found.batches = Some(batches);
        let proven: usize = model.batches.items[..model.proven].iter().map(Vec::len).sum();
        let covered = report.synced_through.map_or(0, |last| last.0 as usize + 1);
        ensure!(
            covered >= proven,
            "the head covers {covered} events, so a loss among {proven} would go unnoticed"
        );
        ensure!(reader.state()? == state, "a snapshot changes the state");
        ensure!(reader.summary()? == state.summary(), "the listing is stale");

        for r#ref in live_refs(&model.batches.items[..batches]) {
            match model.logs.get(&r#ref) {
                Some(log) => {
                    let bytes = masked(reader.read_background_log(&r#ref, 0, u64::MAX)?.bytes);
                    let chunks =
                        self.allowed(log, "a log's chunks", |chunks| masked(chunks.concat()) == bytes)?;
                    found.chunks.insert(r#ref, chunks);
                }
                None => ensure!(
                    masked(reader.blob(&r#ref)?) == masked(blob_bytes(&r#ref)),
                    "the blob {ref} is wrong"
                ),
            }
        }
        self.files(&reader, model, whole.was_ever_erased)?;
        if focus && self.after == After::PowerCut {
            let mut session = self.store.open_session(id)?;
            ensure!(*session.state() == state, "the writer and a reader disagree");
            session.append(Draft::new(UserMessage::new("more")).turn("t"))?;
            ensure!(reader.state()? == *session.state(), "an append after recovery cannot be read");
        }
        Ok(found)
    }

    fn files(&self, reader: &Reader, model: &Session, may_be_masked: bool) -> Result<()> {
        if model.purged.is_empty() && model.kept_aside.is_empty() {
            return Ok(());
        }
        let files = self.disk.files(reader.path());
        // A torn tail can end in the middle of the secret, so this goes byte by byte.
        let is_copy = |copy: &[u8], original: &[u8]| {
            let was_masked =
                |now: u8, before| may_be_masked && now == b'*' && SECRET.as_bytes().contains(before);
            copy.len() == original.len()
                && copy.iter().zip(original).all(|(now, before)| now == before || was_masked(*now, before))
        };
        for r#ref in &model.purged {
            let blob = blob_bytes(r#ref);
            ensure!(!files.iter().any(|(_, bytes)| is_copy(bytes, &blob)), "the purged blob {ref} is back");
        }
        for (kept_as, original) in &model.kept_aside {
            let is_kept = files.iter().any(|(path, bytes)| path == kept_as && is_copy(bytes, original));
            ensure!(is_kept, "{} was not kept", kept_as.display());
        }
        Ok(())
    }
}
