//! Workers that take turns on one session.

use std::time::Duration;

use super::{Session, Views};
use crate::commands::Memory;
use crate::fold::{self, Checkpoint};
use crate::ledger::Ledger;
use crate::log::{Cursor, Lock, Writer};
use crate::mail::MailLock;
use crate::store::until_unlocked;
use crate::{Error, Result, SessionState, record};

impl Session {
    /// Does what [`close`](Self::close) does, but keeps the handle with all that it has folded. Until
    /// [`take_turn`](Self::take_turn), its state stays as it is and every write is refused as `conflict`.
    ///
    /// [Lease](Self::lease) a call that goes on running, or the next writer takes it for lost.
    ///
    /// # Errors
    ///
    /// As for [`close`](Self::close).
    pub fn let_go(&mut self) -> Result<()> {
        if self.dormant { Ok(()) } else { self.shut_down() }
    }

    /// Waits for the session's lock, and catches up with what others have written since [`let_go`](Self::let_go). It
    /// reads only those events. A handle that was poisoned recovers this way too.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let store = sessionlog::Store::in_memory();
    /// let mut first = store.open_or_create("s", "/w")?;
    /// first.let_go()?;
    /// store.open_session("s")?.user_message("From another worker")?;
    /// first.take_turn(Duration::from_secs(5))?;
    /// assert_eq!(first.state().conversation.message_count, 1);
    /// # Ok::<(), sessionlog::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Locked`] after `timeout`, and the others of [`Store::open_session`](crate::Store::open_session). The
    /// handle can then try again.
    pub fn take_turn(&mut self, timeout: Duration) -> Result<()> {
        if self.writer.dir().is_ok() {
            return Ok(());
        }
        let (store, id) = (self.store.clone(), self.id().clone());
        let (mail_lock, lock) = until_unlocked(timeout, || {
            if self.is_tied {
                store.pull_if_tied(&id)?;
            }
            let mail_lock = MailLock::take(&self.reader.dir)?;
            Ok((mail_lock, store.lock_under_mail_lock(&id)?))
        })?;
        self.catch_up(lock)?;
        self.start_listening(mail_lock)?;
        self.mail_lock = None;
        Ok(())
    }

    fn catch_up(&mut self, lock: Lock) -> Result<()> {
        let (dir, end) = (lock.dir().clone(), self.writer.position());
        let is_in_step = end.next_sequence == self.state().next_sequence().0;
        // A repair or an erasure may have rewritten what this handle had read.
        let cursor = if is_in_step { Cursor::open_at(&dir, end)? } else { None };
        let (writer, torn_tail) = Writer::open(lock, self.store.config())?;
        let next = crate::Seq(writer.position().next_sequence);
        if let Some(mut cursor) = cursor {
            self.memory.skip_foreign_events(self.ledger.state(), next);
            cursor.refresh()?;
            while let Some(event) = record::next_event(&mut cursor, u64::MAX, |_, _| true)? {
                let events = [event];
                self.ledger.commit(&events);
                self.views.apply(&events, 0);
            }
            self.checkpoint.grow(cursor.bytes_read());
            self.views.apply(&[], cursor.bytes_read());
        } else {
            let (state, checkpoint): (SessionState, Checkpoint) = fold::resume(&dir, None)?;
            self.memory = Memory::new(&state);
            self.ledger = Ledger::new(self.id().clone(), state);
            self.checkpoint = checkpoint;
            self.views = Views::default();
        }
        if self.state().next_sequence() != next {
            return Err(Error::Replaced { path: dir.path().to_owned() });
        }
        self.writer = writer;
        self.torn_tail = torn_tail;
        self.dormant = false;
        self.call_off_work();
        self.announce();
        Ok(())
    }

    /// Shows posters that this handle reads mail, and takes in what is waiting. The handle keeps the mail's lock.
    pub(crate) fn start_listening(&mut self, mail_lock: MailLock) -> Result<()> {
        let listening = mail_lock.sweep(self.store.config()).and_then(|()| Ok(self.writer.listen()?));
        self.mail_lock = Some(mail_lock);
        let taken_in = listening.and_then(|()| self.take_in_mail());
        if taken_in.is_err() {
            self.writer.release();
            self.mail_lock = None;
        }
        taken_in
    }
}
