//! Keeping up with the other hosts that share a session's remote.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::commands::{LeaseState, Others, open_starts};
use crate::{Error, RefusalCode, Result, Seq, Session};

/// How long to wait for the session's lock after releasing it to pull. Another process may have taken it.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);

impl Session {
    /// Stops [waiting for](super::Wait::Host) calls that other hosts started. Call it when you know those hosts are
    /// dead.
    ///
    /// It pulls first, so any result that they pushed is kept. The next step gives the remaining calls the result
    /// `outcome_unknown`, and they never run again.
    ///
    /// # Errors
    ///
    /// [`Error::Io`], and those of a pull.
    pub fn take_over(&mut self) -> Result<()> {
        let awaited: BTreeSet<Seq> = open_starts(self.state()).collect();
        self.follow_other_hosts()?;
        let mut still_open = open_starts(self.state()).filter(|start| awaited.contains(start));
        still_open.try_for_each(|start| self.mark_as_local(start))
    }

    /// The start events of the unfinished calls that were not started on this machine.
    pub(super) fn starts_of_other_hosts(&self) -> Vec<Seq> {
        let is_foreign = |start: &Seq| self.leases().lease_of_call(*start) == LeaseState::Absent;
        open_starts(self.state()).filter(|start| self.is_tied && is_foreign(start)).collect()
    }

    /// While another host runs a call, pulls what that host has pushed since.
    pub(super) fn follow_other_hosts(&mut self) -> Result<()> {
        if self.starts_of_other_hosts().is_empty() {
            return Ok(());
        }
        match self.store().pull_if_tied(self.id()) {
            // A pull asks for the lock only if there is something new.
            Err(Error::Locked { .. }) => self.let_go().and_then(|()| self.take_turn(LOCK_PATIENCE)),
            pulled => pulled,
        }
    }

    /// Pulls this session's ancestors, since another host may have canceled, paused or restricted one.
    pub(super) fn pull_ancestors(&self) -> Result<()> {
        let (store, mut seen) = (self.store(), BTreeSet::from([self.id().clone()]));
        let mut next = self.state().overseer().filter(|_| self.is_tied).cloned();
        while let Some(id) = next.take().filter(|id| seen.insert(id.clone())) {
            store.pull_if_tied(&id).map_err(|error| match error {
                Error::Locked { .. } => Error::refused(
                    RefusalCode::Conflict,
                    format!(
                        "another host has written to {id}, and may have stopped this work: open {id} again"
                    ),
                ),
                other => other,
            })?;
            next = match store.reader_unchecked(id).state() {
                Err(Error::NotFound { .. }) => None,
                state => state?.overseer().cloned(),
            };
        }
        Ok(())
    }
}
