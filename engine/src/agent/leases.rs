//! Leases, by which a process shows that its work goes on while it does not hold the session.
//!
//! A lease is a lock on a file in the session's `leases` folder, so it ends with its process and needs no clock.
//! Only the session's writer takes or tests one. The files are never synced: after a power cut no process is alive.

use std::fmt;
use std::io::ErrorKind;
use std::sync::{Arc, Weak};

use super::Running;
use crate::commands::{LeaseState, Others, open_starts};
use crate::error::or_warn;
use crate::fs::{Access, Contention, Dir, LockGuard};
use crate::{Error, Reader, RefusalCode, Result, Seq, Session, Store};

const FOLDER: &str = "leases";
const RUN: &str = "run";

/// Shows other processes that a call, or all of a session's work, is still in progress, so that they do not treat it as
/// crashed. It ends when it is dropped or its process dies.
#[must_use = "the lease ends when this is dropped"]
pub struct Lease(#[expect(dead_code, reason = "only its lifetime matters")] Arc<LockGuard>);

impl Session {
    /// Leases a running call, so that you can [let go](Self::let_go) of the session while it runs. Other handles then
    /// wait for the call, and do not settle it. Keep the lease until the call's result is recorded.
    ///
    /// # Errors
    ///
    /// `conflict` if it is leased already, and [`Error::Io`].
    pub fn lease(&mut self, running: &Running) -> Result<Lease> {
        self.take_lease(&call_name(running.started_at_seq())).map(Lease)
    }

    /// Leases all of the session's work to this handle, also while it has [let go](Self::let_go). Other handles can
    /// append and answer, but get no step and settle nothing.
    ///
    /// # Errors
    ///
    /// `conflict` if it is leased already, and [`Error::Io`].
    pub fn lease_run(&mut self) -> Result<Lease> {
        let guard = self.take_lease(RUN)?;
        self.run_lease = Arc::downgrade(&guard);
        Ok(Lease(guard))
    }

    /// Creates an unlocked lease file. After a crash, it shows that the call ran on this machine and not another host.
    pub(super) fn mark_as_local(&self, start: Seq) -> Result<()> {
        let (folder, name) = (self.tidy_leases()?, call_name(start));
        if folder.len(&name)?.is_none() {
            folder.open(&name, Access::Create)?;
        }
        Ok(())
    }

    fn take_lease(&self, name: &str) -> Result<Arc<LockGuard>> {
        match self.tidy_leases()?.lock(name, Contention::Fail) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                Err(Error::refused(RefusalCode::Conflict, format!("a live process has the lease `{name}`")))
            }
            guard => Ok(Arc::new(guard?)),
        }
    }

    /// Deletes the lease files of calls that have ended, and returns the folder.
    fn tidy_leases(&self) -> Result<Dir> {
        let folder = self.dir()?.child(FOLDER);
        folder.create()?;
        let needed: Vec<String> = open_starts(self.state()).map(call_name).collect();
        for name in folder.list()?.iter().filter(|name| *name != RUN && !needed.contains(name)) {
            or_warn(folder.remove(name), "remove the lease of a call that has ended");
        }
        Ok(folder)
    }

    pub(super) fn leases(&self) -> Leases {
        Leases { own_run: self.run_lease.clone(), ..Leases::of_poster(self.store(), self.reader()) }
    }
}

fn call_name(start: Seq) -> String {
    format!("call-{start}")
}

/// A view of the leases that other handles hold.
pub(super) struct Leases {
    session: Dir,
    own_run: Weak<LockGuard>,
    is_tied: bool,
}

impl Leases {
    /// The view for a process that only posts, and so holds no lease.
    pub(super) fn of_poster(store: &Store, session: &Reader) -> Self {
        Self { session: session.dir.clone(), own_run: Weak::new(), is_tied: store.tie().is_some() }
    }

    fn state_of(&self, name: &str) -> LeaseState {
        let folder = self.session.child(FOLDER);
        let look = || -> Result<LeaseState> {
            Ok(match folder.len(name)? {
                None => LeaseState::Absent,
                Some(_) if folder.is_locked(name)? => LeaseState::Held,
                Some(_) => LeaseState::Lapsed,
            })
        };
        // To wait for a call that is lost does less harm than to give up one that is running.
        or_warn(look(), "test a lease").unwrap_or(LeaseState::Held)
    }
}

impl Others for Leases {
    fn lease_of_call(&self, started_at_seq: Seq) -> LeaseState {
        self.state_of(&call_name(started_at_seq))
    }

    fn has_leased_run(&self) -> bool {
        self.own_run.strong_count() == 0 && self.state_of(RUN) == LeaseState::Held
    }

    fn shares_remote(&self) -> bool {
        self.is_tied
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").finish_non_exhaustive()
    }
}
