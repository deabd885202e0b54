//! The sessions that a question is about.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use sessionlog::{Reader, SessionId, Store, Timestamp};

use crate::error::is_not_found;
use crate::observer::{report_failure, report_progress};
use crate::sessions::Projects;
use crate::view::UNKNOWN_TIME;
use crate::{Error, Observer, Result, sessions};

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
        let is_chosen = |id: &SessionId| self.chosen.as_ref().is_none_or(|chosen| chosen.contains(id));
        if let Some(id) = &self.session {
            return if is_chosen(id) { visit(&self.store.reader(id)?, observer) } else { Ok(()) };
        }
        let mut ids = self.store.session_ids()?;
        ids.retain(is_chosen);
        for (done, id) in (0..).zip(&ids) {
            report_progress(observer, done, ids.len() as u64)?;
            let visited =
                self.store.reader(id).map_err(Into::into).and_then(|reader| visit(&reader, observer));
            let Err(error) = visited else { continue };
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
        }
        Ok(())
    }

    /// The same without the sessions that a newer import has superseded, unless one of those was asked for.
    pub(crate) fn for_each_counted(
        &self,
        observer: &mut dyn Observer,
        mut visit: impl FnMut(&Reader, &mut dyn Observer) -> Result<()>,
    ) -> Result<()> {
        self.for_each(observer, |session, observer| {
            // Damage is for `visit` to report, after what it can read.
            let is_superseded =
                |it: sessionlog::session::Summary| sessions::successor(&self.store, &it.provenance).is_some();
            if !self.is_one_session() && session.summary().is_ok_and(is_superseded) {
                return Ok(());
            }
            visit(session, observer)
        })
    }
}
