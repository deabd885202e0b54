//! Tying a store to a remote, and going on after two hosts have parted.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Remote, Transfer, WhenLost};
use crate::fs::{Access, Dir, SyncPoint};
use crate::store::Tie;
use crate::{Error, ForkOptions, LogName, Result, SessionId, Store, StoreOptions};

/// Where the events are that [`Remote::follow`] took out of a log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kept {
    /// In this new session, a fork.
    Fork(SessionId),
    /// In this folder, which holds the whole of a route's log or of the store's.
    Folder(PathBuf),
}

impl StoreOptions {
    /// Ties the store to a remote, so that hosts can share its sessions.
    ///
    /// Opening a session then pulls it. Creating it, closing it, a [`post`](Store::post) and
    /// [`start`](crate::Session::start) push it, and fail if they cannot. So of two hosts that start one call, exactly
    /// one may run it. The other gets [`Error::Diverged`], and goes on with [`Remote::follow`].
    #[must_use]
    pub fn remote(mut self, remote: Remote) -> Self {
        self.tie = Some(Arc::new(remote));
        self
    }
}

/// An empty file in a session's folder: a tied store has seen this session on its remote.
const SHARED: &str = "shared";

impl Tie for Remote {
    fn pull(&self, store: &Store, id: &SessionId) -> Result<()> {
        Remote::pull(self, store, id)?;
        mark_as_shared(&store.reader_unchecked(id.clone()).dir)
    }

    fn push(&self, store: &Store, id: &SessionId) -> Result<()> {
        let dir = store.reader_unchecked(id.clone()).dir;
        let when_lost = if dir.len(SHARED)?.is_some() { WhenLost::Fail } else { WhenLost::Refill };
        self.send(store, &LogName::Session(id.clone()), when_lost)?;
        mark_as_shared(&dir)
    }
}

fn mark_as_shared(session: &Dir) -> Result<()> {
    if session.len(SHARED)?.is_none() {
        session.open(SHARED, Access::Create)?;
    }
    Ok(())
}

impl Remote {
    /// Pulls a log. If the two have [diverged](Error::Diverged), it first keeps this store's events elsewhere, and
    /// says where. Close your handle on a session before you call it.
    ///
    /// # Errors
    ///
    /// Those of [`pull`](Self::pull). If it is interrupted, nothing is lost: run it again.
    pub fn follow(&self, store: &Store, log: &LogName) -> Result<(Option<Kept>, Transfer)> {
        match self.pull_log(store, log) {
            Err(Error::Diverged { .. }) => {}
            pulled => return pulled.map(|transfer| (None, transfer)),
        }
        let kept = match log {
            LogName::Session(id) => Kept::Fork(keep_as_fork(store, id)?),
            _ => Kept::Folder(keep_in_folder(store, log)?),
        };
        Ok((Some(kept), self.pull_log(store, log)?))
    }
}

fn keep_as_fork(store: &Store, id: &SessionId) -> Result<SessionId> {
    // What was posted to it belongs to its events.
    store.open_here(id.clone())?.close()?;
    let lock = store.lock(id)?;
    let mut fork = store.fork(id, &ForkOptions::new().keep_grants(true))?;
    let fork_id = fork.id().clone();
    fork.is_tied = false;
    fork.close()?;
    store.staging()?.delete(lock)?;
    store.channel(id).deleted();
    Ok(fork_id)
}

fn keep_in_folder(store: &Store, log: &LogName) -> Result<PathBuf> {
    let mut lock = store.lock_log(log)?;
    let parent = lock.dir().parent();
    let aside = store.root().subfolder("diverged")?;
    let target = aside.child(&format!("{}-{:016x}", log.folder().replace('/', "-"), store.random()));
    lock.move_to(&target)?;
    for folder in parent.iter().chain([&aside]) {
        folder.sync(SyncPoint::Publish)?;
    }
    Ok(target.path().to_owned())
}
