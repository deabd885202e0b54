//! Sub-agents with sessions of their own.

use super::Running;
use super::relatives::Relatives;
use crate::commands::{HandBack, Relative, StartChild, first_batch_of_child};
use crate::mutex::lock;
use crate::{Batch, CallId, Result, Session, SessionId, SessionState, Store};

impl Session {
    /// Opens the session of the sub-agent that does a running call's work, or creates it with `prompt` as its first
    /// message. Run the usual loop on it, on any thread, and then call [`hand_back`](Self::hand_back).
    ///
    /// It has this session's roots, mode, deny rules and loop limits, but none of its grants. A later deny rule,
    /// stricter mode, pause or cancel here reaches it before its next step, and what it spends counts against this
    /// session's goal. After a crash, `next_step` gives the call again as [`Step::SubAgent`](super::Step::SubAgent),
    /// and this opens the same session.
    ///
    /// # Errors
    ///
    /// `stale` if the call has ended; `invalid` for a blank prompt; `conflict` if a repair lost events and no user has
    /// set the permission mode since; and those of [`Store::open_session`].
    pub fn child(&mut self, running: &Running, prompt: &str) -> Result<Session> {
        let id = self.run(StartChild::new(running, prompt.into()))?;
        self.store().open_session(id)
    }

    /// Finishes a call, with its sub-agent's last message as the result. If the sub-agent did not finish its work, the
    /// call fails and the model is told why. After a cancel this does nothing.
    ///
    /// # Errors
    ///
    /// `not_found` if the call has no sub-agent, and those of [`append_batch`](Self::append_batch).
    pub fn hand_back(&mut self, running: Running) -> Result<()> {
        self.run(HandBack { running })
    }

    /// Creates a sub-agent's session under an id of your choice. It inherits rules and limits like one from
    /// [`child`](Self::child). But this session does not record it, so you must resume it yourself after a crash.
    ///
    /// # Errors
    ///
    /// Those of [`Store::create`], and `conflict` if a repair lost events and no user has set the permission mode
    /// since.
    pub fn spawn_child(&self, id: impl AsRef<str>, call_id: Option<&CallId>) -> Result<Session> {
        let (id, store, state) = (SessionId::new(id.as_ref())?, self.store(), self.state());
        let mut relatives = lock(&self.relatives);
        relatives.read_family(store, self.id(), state);
        relatives.read_route(store, state)?;
        let parent = Relative { id: self.id(), state, route: relatives.route_of(state) };
        let first = first_batch_of_child(&id, call_id, parent, &relatives.family())?;
        store.create_child(self.id(), &id, first)
    }
}

impl Store {
    pub(super) fn create_child(&self, parent: &SessionId, id: &SessionId, first: Batch) -> Result<Session> {
        let child = self.create(id, first)?;
        self.link_child(parent, id);
        Ok(child)
    }

    /// Makes sure that a session's ancestors, and so its cousins, can find it.
    pub(super) fn link_to_ancestors(&self, relatives: &Relatives, id: &SessionId, state: &SessionState) {
        for (parent, child) in relatives.line_of(id, state) {
            self.link_child(parent, child);
        }
    }
}
