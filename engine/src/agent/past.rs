//! Reading what the state does not hold, for the commands and for the model's context.

use crate::artifact_files::read_blob;
use crate::artifacts::{Artifacts, BlobRef};
use crate::attachments::{AttachmentStaged, Attachments};
use crate::commands::{
    Alone, Desk, GetContext, Memory, Past, Surroundings, history_is_current, history_to_fold,
};
use crate::context::{Context, Sources};
use crate::fs::Dir;
use crate::history::History;
use crate::session_handle::Views;
use crate::{
    AttachmentId, Error, Event, Reader, Refusal, RefusalCode, Result, Seq, Session, SessionId, SessionState,
    Store, fold,
};

impl Session {
    /// The messages since the last compaction. It is folded once, from there, and then kept current.
    ///
    /// # Errors
    ///
    /// Those of a [`Reader`].
    pub fn history(&mut self) -> Result<&History> {
        let (state, dir, views) = self.parts()?;
        history(dir, state, views)
    }
}

impl Reader {
    /// What the model would be sent after an event, or with `None` now. At a `request_sent`, it is that request as it
    /// was sent. A notice that has not been sent yet has its default wording.
    ///
    /// # Errors
    ///
    /// `not_found` if there is no such event.
    pub fn context(&self, at: impl Into<Option<Seq>>) -> Result<Context> {
        let state: SessionState = fold::resume(&self.dir, at.into())?.0;
        let around = Surroundings {
            machine: &Default::default,
            session_id: self.id(),
            clock: &Default::default,
            random: &Default::default,
            templates: &Default::default(),
            route: None,
            relatives: &[],
            others: &Alone,
        };
        let mut views = Views::default();
        let mut past = StoredPast { is_used_once: true, ..StoredPast::new(&self.dir, &state, &mut views) };
        let request =
            Desk::new(&state, Memory::default(), around, &mut past).decide(GetContext { api: None });
        Ok(past.explain(request)?.into_context())
    }
}

fn fold_history(dir: &Dir, state: &SessionState) -> Result<History> {
    fold::over(dir, history_to_fold(state), state.history_start(), state.last_sequence)
}

fn history<'a>(dir: &Dir, state: &SessionState, views: &'a mut Views) -> Result<&'a History> {
    views.get_or(|history| history_is_current(history, state), || fold_history(dir, state))
}

/// The past of one session, up to a state.
pub(super) struct StoredPast<'a> {
    dir: &'a Dir,
    state: &'a SessionState,
    views: &'a mut Views,
    store: Option<&'a Store>,
    /// Whether one context is all that will be asked of it, so that nothing is worth keeping.
    is_used_once: bool,
    /// The error from a failed read. Commands can only return a `Refusal`, so `explain` restores this afterwards.
    error: Option<Error>,
}

impl<'a> StoredPast<'a> {
    pub(super) fn new(dir: &'a Dir, state: &'a SessionState, views: &'a mut Views) -> Self {
        Self { dir, state, views, store: None, is_used_once: false, error: None }
    }

    /// Lets it read other sessions too.
    pub(super) fn with_store(self, store: &'a Store) -> Self {
        Self { store: Some(store), ..self }
    }

    /// A command's outcome, with the real cause in place of a refusal that came from here.
    pub(super) fn explain<T>(self, outcome: Result<T, Refusal>) -> Result<T> {
        outcome.map_err(|refusal| self.error.unwrap_or(refusal.into()))
    }
}

fn set_aside<T>(slot: &mut Option<Error>, outcome: Result<T>) -> Result<T, Refusal> {
    outcome.map_err(|error| Refusal::new(RefusalCode::Conflict, slot.insert(error).to_string()))
}

impl Past for StoredPast<'_> {
    fn history(&mut self) -> Result<&History, Refusal> {
        set_aside(&mut self.error, history(self.dir, self.state, self.views))
    }

    fn context(&mut self, count: Option<usize>) -> Result<Context, Refusal> {
        let (dir, state) = (self.dir, self.state);
        if self.is_used_once && count.is_none() {
            let sources = &mut Stored { dir, views: self.views };
            let context =
                fold_history(dir, state).and_then(|history| Context::of_owned_history(history, sources));
            return set_aside(&mut self.error, context);
        }
        self.history()?;
        // The history is lent out while the other views are folded for its blobs and attachments.
        let context = self.views.with(
            || fold_history(dir, state),
            |history, views| {
                if let Some(count) = count {
                    return Context::of_first(history, count, &mut Stored { dir, views });
                }
                let mut cache = std::mem::take(&mut views.context);
                let context = cache.context(history, &mut Stored { dir, views });
                views.context = cache;
                context
            },
        );
        set_aside(&mut self.error, context)
    }

    fn event(&mut self, sequence: Seq) -> Result<&Event, Refusal> {
        set_aside(&mut self.error, self.views.event(self.dir, sequence))
    }

    fn state_at(&mut self, sequence: Seq) -> Result<SessionState, Refusal> {
        set_aside(&mut self.error, fold::resume(self.dir, Some(sequence)).map(|(state, _)| state))
    }

    fn other_session(&mut self, id: &SessionId) -> Result<Option<(SessionState, History)>, Refusal> {
        let Some(store) = self.store else { return Ok(None) };
        let read = store.reader(id).and_then(|reader| {
            let state = reader.state()?;
            let history = fold_history(&reader.dir, &state)?;
            Ok((state, history))
        });
        match read {
            Err(Error::NotFound { .. }) => Ok(None),
            read => set_aside(&mut self.error, read.map(Some)),
        }
    }
}

struct Stored<'a> {
    dir: &'a Dir,
    views: &'a mut Views,
}

impl Sources for Stored<'_> {
    type Error = Error;

    fn blob(&mut self, blob: &BlobRef) -> Result<Option<Vec<u8>>> {
        match read_blob(self.dir, self.views.get::<Artifacts>(self.dir)?, &blob.r#ref) {
            Err(error) if matches!(error.code(), Some(RefusalCode::NotFound | RefusalCode::Invalid)) => {
                Ok(None)
            }
            read => read.map(Some),
        }
    }

    fn attachment(&mut self, id: &AttachmentId) -> Result<Option<AttachmentStaged>> {
        Ok(self.views.get::<Attachments>(self.dir)?.attachments.get(id).cloned())
    }
}
