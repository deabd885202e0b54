//! Becoming a session's writer.

use std::time::Duration;

use super::Store;
use crate::error::or_warn;
use crate::fs::Contention;
use crate::log::Lock;
use crate::mail::MailLock;
use crate::retry::retry;
use crate::{Error, Result, Session, SessionId};

impl Store {
    /// Opens a session for writing, and takes in its mail. After a crash this recovers it: see
    /// [`Session::torn_tail`]. With a tied remote it is pulled first.
    ///
    /// It reads a snapshot and the log after it, however long the session. It waits out a [post](Self::post), but
    /// not another writer.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`], [`Error::Locked`], [`Error::Newer`], or [`Error::Damaged`] with nothing changed; and
    /// those of a pull.
    pub fn open_session(&self, id: impl AsRef<str>) -> Result<Session> {
        let id = SessionId::new(id.as_ref())?;
        self.pull_if_tied(&id)?;
        let mut session = self.open_here(id)?;
        session.is_tied = self.tie().is_some();
        Ok(session)
    }

    /// Opens a session as [`open_session`](Self::open_session) does, but waits up to `timeout` for another writer to
    /// let go.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn open_session_within(&self, id: impl AsRef<str>, timeout: Duration) -> Result<Session> {
        until_unlocked(timeout, || self.open_session(&id))
    }

    /// Whether a live process holds the session. The answer can be out of date as soon as it is given.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`].
    pub fn has_writer(&self, id: impl AsRef<str>) -> Result<bool> {
        let dir = self.reader(id)?.dir;
        // Looking takes the session's lock for a moment, which must not make an opener fail.
        let _mail_lock = MailLock::take(&dir)?;
        Ok(Lock::is_held(&dir)?)
    }

    /// Opens a session as it is on this machine. The handle neither pulls nor pushes.
    pub(crate) fn open_here(&self, id: SessionId) -> Result<Session> {
        self.ensure_writable()?;
        let dir = self.0.layout.session(&id);
        let open = || self.open_under(id.clone(), MailLock::take(&dir)?);
        let mut session = match (open(), dir.rules().unlock_delay()) {
            // The holder may be a process that has just died.
            (Err(Error::Locked { .. }), Some(delay)) => {
                std::thread::sleep(delay);
                open()?
            }
            (opened, _) => opened?,
        };
        session.mail_lock = None;
        Ok(session)
    }

    /// The same for a caller that holds the mail's lock, which the handle then keeps.
    pub(crate) fn open_under(&self, id: SessionId, mail_lock: MailLock) -> Result<Session> {
        let lock = self.lock_under_mail_lock(&id)?;
        let mut session = Session::open(self, id, lock)?;
        session.start_listening(mail_lock)?;
        Ok(session)
    }

    pub(crate) fn lock_under_mail_lock(&self, id: &SessionId) -> Result<Lock> {
        Ok(Lock::take(&self.0.layout.session(id), Contention::Fail)?)
    }

    /// Locks a session for work that reads no mail, such as deleting or repairing it.
    pub(crate) fn lock(&self, id: &SessionId) -> Result<Lock> {
        self.ensure_writable()?;
        let _mail_lock = match MailLock::take(&self.0.layout.session(id)) {
            Err(missing @ Error::NotFound { .. }) => return Err(missing),
            // It only spares us a clash with a poster, and a full disk must not keep a session from being deleted.
            taken => or_warn(taken, "lock the mail"),
        };
        self.lock_under_mail_lock(id)
    }
}

/// Tries again for as long as another writer has the session, up to `timeout`.
pub(crate) fn until_unlocked<T>(timeout: Duration, attempt: impl FnMut() -> Result<T>) -> Result<T> {
    retry(timeout, |error| matches!(error, Error::Locked { .. }), attempt)
}
