//! Reading the logs that a session's decisions depend on besides its own: its family's, and their routes'.
//!
//! No lock is taken, and each log is read only as far as it has grown since the last step.

use std::collections::{BTreeMap, BTreeSet};

use super::posting::Rehearsal;
use crate::commands::Relative;
use crate::error::or_warn;
use crate::fold::Follower;
use crate::goals::Goals;
use crate::routes::Route;
use crate::steps::CommandPosted;
use crate::{Error, LogName, Reader, Result, RouteKey, SessionId, SessionState, Store, mail};

#[derive(Default)]
pub(crate) struct Relatives {
    sessions: BTreeMap<SessionId, Related>,
    routes: BTreeMap<RouteKey, Follower<Route>>,
}

struct Related {
    reader: Reader,
    log: Follower<SessionState>,
    letters: Vec<CommandPosted>,
    /// Its state once those letters are taken in. A parent that is busy with its sub-agent reads no mail, yet a
    /// cancel that was posted to it must stop the sub-agent.
    after_mail: Option<SessionState>,
}

impl Related {
    fn new(reader: Reader) -> Self {
        Self { reader, log: Follower::default(), letters: Vec::new(), after_mail: None }
    }

    fn value(&self) -> &SessionState {
        self.after_mail.as_ref().unwrap_or(self.log.value())
    }

    fn catch_up(&mut self, store: &Store) -> Result<()> {
        // The mail is read first. If the writer takes it in meanwhile, the log has it.
        self.letters = mail::read(&self.reader.dir)?;
        self.log.catch_up(&self.reader.dir)?;
        self.after_mail = None;
        if !self.letters.is_empty() {
            let rehearsal = Rehearsal::after(store, &self.reader, self.log.value().clone(), &self.letters)?;
            self.after_mail = Some(rehearsal.ledger.state().clone());
        }
        Ok(())
    }

    fn has_news(&self) -> bool {
        let dir = &self.reader.dir;
        self.log.bookmark().is_some_and(|bookmark| bookmark.may_be_behind(dir))
            || mail::read(dir).is_ok_and(|letters| letters != self.letters)
    }
}

impl Relatives {
    /// Whether a relative has changed since it was read.
    pub(super) fn have_news(&self) -> bool {
        self.sessions.values().any(Related::has_news)
    }

    /// Reads a session's ancestors, and every sub-agent at work under any of them or under the session itself.
    ///
    /// One that cannot be read is left out, so what was last copied from it stays in force.
    pub(super) fn read_family(&mut self, store: &Store, id: &SessionId, state: &SessionState) {
        let mut earlier = std::mem::take(&mut self.sessions);
        let mut seen = BTreeSet::from([id.clone()]);
        let mut to_read = neighbours(store, id, state);
        while let Some(id) = to_read.pop() {
            if !seen.insert(id.clone()) {
                continue;
            }
            let mut session =
                earlier.remove(&id).unwrap_or_else(|| Related::new(store.reader_unchecked(id.clone())));
            let read = match session.catch_up(store) {
                Err(Error::NotFound { .. }) => None,
                read => or_warn(read, format_args!("read the related session {id}")),
            };
            if read.is_some() {
                to_read.extend(neighbours(store, &id, session.value()));
                or_warn(self.read_route(store, session.value()), format_args!("read the route of {id}"));
                self.sessions.insert(id, session);
            }
        }
    }

    /// Reads the route that a session has attached, if it has.
    pub(super) fn read_route(&mut self, store: &Store, state: &SessionState) -> Result<()> {
        let Some(key) = &state.settings.route else { return Ok(()) };
        let dir = store.log_dir(&LogName::of_route(key));
        // A route's log appears with its first event.
        if dir.exists()? { self.routes.entry(key.clone()).or_default().catch_up(&dir) } else { Ok(()) }
    }

    pub(super) fn route_of(&self, state: &SessionState) -> Option<&Goals> {
        Some(&self.routes.get(state.settings.route.as_ref()?)?.value().goals)
    }

    pub(super) fn family(&self) -> Vec<Relative<'_>> {
        let sessions = self.sessions.iter().map(|(id, session)| (id, session.value()));
        sessions.map(|(id, state)| Relative { id, state, route: self.route_of(state) }).collect()
    }

    /// The links from a session up to its first ancestor, each as parent and child.
    pub(super) fn line_of<'a>(
        &'a self,
        id: &'a SessionId,
        state: &'a SessionState,
    ) -> impl Iterator<Item = (&'a SessionId, &'a SessionId)> {
        let link = |child: &'a SessionId, state: &'a SessionState| {
            self.sessions
                .get_key_value(state.overseer()?)
                .map(|(parent, session)| (parent, child, session.value()))
        };
        let links = std::iter::successors(link(id, state), move |&(parent, _, state)| link(parent, state));
        links.take(self.sessions.len()).map(|(parent, child, _)| (parent, child))
    }
}

/// A session's parent, and its sub-agents that may be at work.
fn neighbours(store: &Store, id: &SessionId, state: &SessionState) -> Vec<SessionId> {
    let known = state.family.unfinished.iter().chain(state.overseer()).cloned();
    store.linked_children(id).into_iter().chain(known).collect()
}
