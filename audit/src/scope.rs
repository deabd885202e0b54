//! The sessions that a question is about.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use sessionlog::{Reader, SessionId, Store, Timestamp};

use crate::error::is_not_found;
use crate::observer::{report_failure, report_progress};
use crate::sessions::Projects;
use crate::view::UNKNOWN_TIME;
use crate::{Error, Observer, Result, sessions};

/// How many sessions each thread may have read before their turn, so that a long one holds up no other.
const SESSIONS_AHEAD: usize = 8;

/// One session, or all of a store, perhaps narrowed to a project and a period.
#[derive(Clone)]
pub struct Scope {
    pub(crate) store: Store,
    session: Option<SessionId>,
    /// The sessions that are left of the store.
    chosen: Option<BTreeSet<SessionId>>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    projects: OnceLock<Projects>,
}

impl Scope {
    /// Every session of the store.
    pub fn store(store: &Store) -> Self {
        Self {
            store: store.clone(),
            session: None,
            chosen: None,
            since: None,
            until: None,
            projects: OnceLock::new(),
        }
    }

    /// One session, named as for [`sessions::find`].
    ///
    /// # Errors
    ///
    /// If the name fits no session, or several.
    pub fn session(store: &Store, name: &str) -> Result<Self> {
        Ok(Self { session: Some(sessions::find(store, name)?.id().clone()), ..Self::store(store) })
    }

    /// Keeps these sessions only.
    pub fn only(self, ids: impl IntoIterator<Item = SessionId>) -> Self {
        Self { chosen: Some(ids.into_iter().collect()), ..self }
    }

    /// Keeps the sessions of one [project](Projects), and those that cannot be read, since they might be its.
    ///
    /// # Errors
    ///
    /// If the store has no such project, or the one session is not in it.
    pub fn project(self, name: &str) -> Result<Self> {
        let query = sessions::Query {
            project: Some(name.into()),
            archived: sessionlog::Archived::Include,
            ..Default::default()
        };
        let listed = query.run(&self.store)?;
        if listed.is_empty() {
            return Err(Error::NotFound(format!(
                "there is no project {name}; `stats --by project` lists them"
            )));
        }
        if let Some(id) = self.session.as_ref().filter(|id| listed.iter().all(|it| it.id != **id)) {
            return Err(Error::NotFound(format!("{id} is not in the project {name}")));
        }
        Ok(self.only(listed.into_iter().map(|session| session.id)))
    }

    /// Keeps the calls and the usage from `since` through `until`. With a bound, those with no time are left out.
    pub fn period(self, since: Option<Timestamp>, until: Option<Timestamp>) -> Self {
        Self { since, until, ..self }
    }

    pub(crate) fn has_period(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    pub(crate) fn covers(&self, time: Timestamp) -> bool {
        let is_within =
            self.since.is_none_or(|since| time >= since) && self.until.is_none_or(|until| time <= until);
        is_within && (time != UNKNOWN_TIME || !self.has_period())
    }

    pub(crate) fn projects(&self) -> Result<&Projects> {
        if let Some(projects) = self.projects.get() {
            return Ok(projects);
        }
        let projects = Projects::read(&self.store)?;
        Ok(self.projects.get_or_init(|| projects))
    }

    pub(crate) fn is_one_session(&self) -> bool {
        self.session.is_some()
    }

    /// Runs `visit` on each session. In a whole store, a session that fails goes to the observer.
    ///
    /// # Errors
    ///
    /// If the store cannot be listed, the one session fails, or the observer ends the work.
    pub fn for_each(
        &self,
        observer: &mut dyn Observer,
        mut visit: impl FnMut(&Reader, &mut dyn Observer) -> Result<()>,
    ) -> Result<()> {
        self.map_each(observer, |_| (), |session, (), observer| visit(session, observer))
    }

    /// The same in two parts. `read` runs on the [store's threads](sessionlog::StoreOptions::threads), for several
    /// sessions at once. `visit` gets its results one after another, in the sessions' order.
    ///
    /// # Errors
    ///
    /// As for [`for_each`](Self::for_each).
    pub fn map_each<T: Send>(
        &self,
        observer: &mut dyn Observer,
        read: impl Fn(&Reader) -> T + Sync,
        mut visit: impl FnMut(&Reader, T, &mut dyn Observer) -> Result<()>,
    ) -> Result<()> {
        let is_chosen = |id: &SessionId| self.chosen.as_ref().is_none_or(|chosen| chosen.contains(id));
        let open_and_read = |id: &SessionId| self.store.reader(id).map(|session| (read(&session), session));
        if let Some(id) = &self.session {
            if !is_chosen(id) {
                return Ok(());
            }
            let (result, session) = open_and_read(id)?;
            return visit(&session, result, observer);
        }
        let mut ids = self.store.session_ids()?;
        ids.retain(is_chosen);
        let threads = self.store.threads();
        sessionlog::map_in_order(&ids, threads, threads * SESSIONS_AHEAD, open_and_read, |results| {
            for (done, id) in (0..).zip(&ids) {
                report_progress(observer, done, ids.len() as u64)?;
                let Some(opened) = results.next() else { break };
                let visited = opened
                    .map_err(Into::into)
                    .and_then(|(result, session)| visit(&session, result, observer));
                if let Err(error) = visited {
                    self.report(id, error, observer)?;
                }
            }
            Ok(())
        })
    }

    fn report(&self, id: &SessionId, error: Error, observer: &mut dyn Observer) -> Result<()> {
        match error.root() {
            // It was deleted after the listing.
            Error::Store(sessionlog::Error::NotFound { session, .. }) if session == id => {}
            Error::Store(sessionlog::Error::Replaced { .. }) => {
                observer.warning(&format!(
                    "{id} was replaced while it was being read, so some of it is left out"
                ));
            }
            Error::Store(_) if self.store.reader(id).is_err_and(|error| is_not_found(&error)) => {}
            _ => report_failure(observer, error.at(id))?,
        }
        Ok(())
    }

    /// [`for_each`](Self::for_each) without the sessions that are not [counted](Self::counts).
    pub(crate) fn for_each_counted(
        &self,
        observer: &mut dyn Observer,
        mut visit: impl FnMut(&Reader, &mut dyn Observer) -> Result<()>,
    ) -> Result<()> {
        self.for_each(
            observer,
            |session, observer| if self.counts(session) { visit(session, observer) } else { Ok(()) },
        )
    }

    /// False for a session that a newer import has superseded, unless it was asked for by name.
    pub(crate) fn counts(&self, session: &Reader) -> bool {
        // A damaged session counts. Whoever reads it reports the damage, after what can be read.
        let is_superseded =
            |it: sessionlog::session::Summary| sessions::successor(&self.store, &it.provenance).is_some();
        self.is_one_session() || !session.summary().is_ok_and(is_superseded)
    }
}
