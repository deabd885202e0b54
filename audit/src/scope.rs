//! The sessions that a question is about.

use sessionlog::session::Summary;
use sessionlog::{Reader, SessionId, Store};

use crate::error::is_not_found;
use crate::observer::{report_failure, report_progress};
use crate::{Observer, Result, sessions};

/// One session, or all of a store.
#[derive(Clone)]
pub struct Scope {
    pub(crate) store: Store,
    session: Option<SessionId>,
}

impl Scope {
    /// Every session of the store.
    pub fn store(store: &Store) -> Self {
        Self { store: store.clone(), session: None }
    }

    /// One session, named as for [`sessions::find`].
    ///
    /// # Errors
    ///
    /// If the name fits no session, or several.
    pub fn session(store: &Store, name: &str) -> Result<Self> {
        Ok(Self { store: store.clone(), session: Some(sessions::find(store, name)?.id().clone()) })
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
        if let Some(id) = &self.session {
            return visit(&self.store.reader(id)?, observer);
        }
        let ids = self.store.session_ids()?;
        for (done, id) in (0..).zip(&ids) {
            report_progress(observer, done, ids.len() as u64)?;
            let visited = match self.store.reader(id) {
                // It was deleted after the listing.
                Err(error) if is_not_found(&error) => continue,
                Err(error) => Err(error.into()),
                Ok(reader) => visit(&reader, observer),
            };
            if let Err(error) = visited {
                report_failure(observer, error.at(id))?;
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
            let is_superseded = |it: Summary| sessions::successor(&self.store, &it.provenance).is_some();
            if !self.is_one_session() && session.summary().is_ok_and(is_superseded) {
                return Ok(());
            }
            visit(session, observer)
        })
    }
}
