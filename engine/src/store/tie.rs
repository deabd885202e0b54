//! A store that is tied to a remote.

use super::Store;
use crate::{Error, RefusalCode, Result, Session, SessionId};

/// What a store asks of its remote. It is a trait so that only the `remote` module knows of that feature.
pub(crate) trait Tie: Send + Sync {
    fn pull(&self, store: &Store, id: &SessionId) -> Result<()>;
    fn push(&self, store: &Store, id: &SessionId) -> Result<()>;
}

impl Store {
    pub(crate) fn tie(&self) -> Option<&dyn Tie> {
        self.0.options.tie.as_deref()
    }

    pub(crate) fn pull_if_tied(&self, id: &SessionId) -> Result<()> {
        match self.tie().map(|tie| tie.pull(self, id)) {
            // It may not have been pushed yet.
            Some(Err(error)) if error.code() != Some(RefusalCode::NotFound) => Err(error),
            _ => Ok(()),
        }
    }

    pub(crate) fn push_if_tied(&self, id: &SessionId) -> Result<()> {
        self.tie().map_or(Ok(()), |tie| tie.push(self, id))
    }

    /// Pushes a session that was just created. If another host has one with this id, ours is taken back.
    pub(super) fn claim_on_remote(&self, mut session: Session) -> Result<Session> {
        let Err(error) = session.push_if_tied() else { return Ok(session) };
        let id = session.id().clone();
        session.is_tied = false;
        session.close()?;
        if matches!(error, Error::Diverged { .. }) {
            self.delete(&id)?;
            return Err(Error::Exists { session: id });
        }
        Err(error)
    }
}
