//! The handle that writes a session.

mod artifacts;
mod turns;
mod views;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use crate::error::or_warn;
use crate::ledger::{Author, Ledger, Staged};
use sessionlog_format::FrameBuf;

pub(crate) use self::views::Views;
use crate::agent::Relatives;
use crate::commands::{Memory, is_answer};
use crate::fold::{self, Checkpoint};
use crate::fs::{Dir, LockGuard};
use crate::log::{Lock, Writer};
use crate::mail::MailLock;
use crate::store::save_summary;
use crate::{
    Batch, Draft, Durability, Error, Event, Kind, Publisher, Reader, RefusalCode, Result, Seq, SessionId,
    SessionState, Store, TornTail, record,
};

/// The one handle that may write a session. It holds the session's lock until it is closed or dropped.
///
/// A draft is validated, admitted against the state, written, and only then applied, so a refused draft leaves
/// no trace and [`state`](Self::state) never shows what the log does not hold.
///
/// After an [`Error::Io`] from a write or a sync of the log, the handle is poisoned: it lets go of the lock and answers
/// [`Error::Poisoned`]. Open the session again to learn whether that batch survived, or retry it with the same
/// [idempotency key](Batch::idempotency_key).
pub struct Session {
    store: Store,
    reader: Reader,
    writer: Writer,
    ledger: Ledger,
    checkpoint: Checkpoint,
    views: Views,
    pub(crate) memory: Memory,
    pub(crate) relatives: Arc<Mutex<Relatives>>,
    pub(crate) publisher: Publisher,
    /// Held during a start or an answer, and by a poster for the handle's whole life.
    pub(crate) mail_lock: Option<MailLock>,
    pub(crate) run_lease: Weak<LockGuard>,
    /// Whether it pushes to the store's remote.
    pub(crate) is_tied: bool,
    frame: FrameBuf,
    torn_tail: Option<TornTail>,
    /// Whether there is nothing to do on dropping: the handle is closed or has let go, or the session has not
    /// appeared yet.
    dormant: bool,
}

/// What became of a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Appended {
    /// The sequences of its events. Empty if every draft was a no-op.
    pub sequences: Range<Seq>,
    /// The events that this call stored.
    pub events: Vec<Event>,
    /// Whether its idempotency key showed that it was stored before. `events` is then empty.
    pub repeated: bool,
}

impl Session {
    /// Recovers a session whose lock the caller has taken.
    pub(crate) fn open(store: &Store, id: SessionId, lock: Lock) -> Result<Self> {
        // The fold comes first, so that damage which it meets is reported before recovery changes anything.
        let (state, checkpoint) = fold::resume::<SessionState>(lock.dir(), None)?;
        let (writer, torn_tail) = Writer::open(lock, store.config())?;
        if writer.position().next_sequence != state.next_sequence().0 {
            // The system dropped pages of a failed sync between the two readings.
            return Err(Error::Replaced { path: writer.dir()?.path().to_owned() });
        }
        let mut session = Self::staged(store, Ledger::new(id.clone(), state), id, writer);
        (session.checkpoint, session.torn_tail, session.dormant) = (checkpoint, torn_tail, false);
        Ok(session)
    }

    /// Makes a new session appear, with its first batch in it.
    pub(crate) fn create(store: &Store, id: SessionId, batch: Batch) -> Result<Self> {
        let batch = store.with_project_dirs(batch)?;
        // Admission comes before any file, so that a refusal leaves no trace.
        let mut ledger = Ledger::new(id.clone(), SessionState::default());
        let events =
            match ledger.stage::<Error>(batch, Author::Host, store.now(), || Ok(Default::default()))? {
                Staged::Events(events) if !events.is_empty() => events,
                _ => return Err(Error::invalid("a session's first event must be session_configured")),
            };
        let mut session = Self::staged(store, ledger, id, Writer::stage(&store.staging()?)?);
        session.commit(&events, Durability::Written)?;
        session.appear()
    }

    /// A handle on a log that is being built out of sight.
    pub(crate) fn staged(store: &Store, ledger: Ledger, id: SessionId, writer: Writer) -> Self {
        Self {
            store: store.clone(),
            publisher: Publisher::new(
                store.clone(),
                store.channel(&id),
                ledger.state().last_sequence.unwrap_or_default(),
            ),
            mail_lock: None,
            run_lease: Weak::new(),
            is_tied: false,
            reader: store.reader_unchecked(id),
            memory: Memory::new(ledger.state()),
            relatives: Arc::default(),
            writer,
            ledger,
            checkpoint: Checkpoint::default(),
            views: Views::default(),
            frame: FrameBuf::new(),
            torn_tail: None,
            dormant: true,
        }
    }

    /// Moves a staged session into the store.
    pub(crate) fn appear(mut self) -> Result<Self> {
        self.writer.listen()?;
        self.writer.publish(&self.reader.dir)?;
        self.dormant = false;
        self.is_tied = self.store.tie().is_some();
        self.link_title();
        self.announce();
        Ok(self)
    }

    fn link_title(&self) {
        self.store.link_title(self.id(), &self.state().catalog.title);
    }

    /// The session's folder, for as long as this handle may write to it.
    pub(crate) fn dir(&self) -> Result<&Dir> {
        held_dir(&self.writer, self.dormant)
    }

    #[inline]
    pub(crate) fn call_off_work(&mut self) {
        self.memory.call_off(self.ledger.state());
    }

    #[inline]
    fn announce(&self) {
        self.publisher.stored(self.state().last_sequence.unwrap_or_default());
    }

    pub(crate) fn push_if_tied(&self) -> Result<()> {
        if self.is_tied { self.store.push_if_tied(self.id()) } else { Ok(()) }
    }

    /// The session's id.
    pub fn id(&self) -> &SessionId {
        self.reader.id()
    }

    /// The store that it is in.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// What is live, after the last append. This does no I/O.
    pub fn state(&self) -> &SessionState {
        self.ledger.state()
    }

    /// Reads this session: replay, time travel, artifacts. Clone it to read from another thread.
    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// The unfinished append that opening the session cut off, if a crash had left one.
    pub fn torn_tail(&self) -> Option<&TornTail> {
        self.torn_tail.as_ref()
    }

    /// Appends one event. Gives none if the draft is a no-op, such as pinning a session that is pinned.
    ///
    /// # Errors and durability
    ///
    /// As for [`append_batch`](Self::append_batch).
    pub fn append(&mut self, draft: impl Into<Draft>) -> Result<Option<Event>> {
        let draft = draft.into();
        let kind = draft.payload.kind();
        // An answer or a grant may bring other events with it.
        Ok(self.append_batch([draft])?.events.into_iter().find(|event| event.kind() == kind))
    }

    /// Appends drafts that are stored together or not at all.
    ///
    /// ```
    /// # use sessionlog::{Batch, Seq, Store, tasks::TaskCreated};
    /// # let mut session = Store::in_memory().open_or_create("s", "/w")?;
    /// let plan = Batch::new([TaskCreated::new("Build"), TaskCreated::new("Test")]).idempotency_key("plan");
    /// assert_eq!(session.append_batch(plan.clone())?.sequences, Seq(1)..Seq(3));
    /// // A retry, also after a restart, adds nothing.
    /// assert!(session.append_batch(plan)?.repeated);
    /// # Ok::<(), sessionlog::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Refused`] if a draft is invalid or not admitted, or the batch is over 64 MiB: nothing was
    /// written. [`Error::Io`] if the write or sync failed, and [`Error::Poisoned`] from then on.
    ///
    /// # Durability
    ///
    /// On return the batch survives the death of this process. It survives a power cut too, at once under
    /// [`Durability::Synced`], and otherwise once [`sync`](Self::sync) or [`close`](Self::close) has returned.
    pub fn append_batch(&mut self, batch: impl Into<Batch>) -> Result<Appended> {
        let (batch, durability) = (batch.into(), self.store.config().durability);
        if batch.drafts().iter().any(is_answer) {
            return self.holding_mail(|session| session.write(batch, Author::Host, durability));
        }
        self.write(batch, Author::Host, durability)
    }

    /// Appends a batch on behalf of `author`. `Synced` syncs it, and all before it, whatever the store's setting.
    pub(crate) fn write(&mut self, batch: Batch, author: Author, durability: Durability) -> Result<Appended> {
        let dir = held_dir(&self.writer, self.dormant)?;
        let first = self.ledger.state().next_sequence();
        match self
            .ledger
            .stage(batch, author, self.store.now(), || fold::over(dir, Default::default(), Seq(0), None))?
        {
            Staged::Repeat(sequences) => Ok(Appended { sequences, events: Vec::new(), repeated: true }),
            Staged::Events(events) => {
                if !events.is_empty() {
                    self.commit(&events, durability)?;
                }
                Ok(Appended { sequences: first..self.state().next_sequence(), events, repeated: false })
            }
        }
    }

    fn commit(&mut self, events: &[Event], durability: Durability) -> Result<()> {
        record::encode(events, &mut self.frame)?;
        if self.writer.rotate_if_full()? {
            self.save_snapshots();
        }
        let start = self.writer.position().offset;
        self.writer.append(&mut self.frame, durability)?;
        let bytes = self.writer.position().offset - start;
        self.ledger.commit(events);
        self.call_off_work();
        self.checkpoint.grow(bytes);
        self.views.apply(events, bytes);
        if !self.dormant && events.iter().any(|event| event.kind() == Kind::SessionTitleUpdated) {
            self.link_title();
        }
        self.announce();
        Ok(())
    }

    /// Sends an ephemeral event, such as a piece of a reply that is streaming in, to the
    /// [watchers](Store::watch) of this store and its clones. It is never stored, and the state does not see it.
    ///
    /// # Errors
    ///
    /// `invalid` if the draft is not valid, or is of a durable kind.
    pub fn publish(&mut self, draft: impl Into<Draft>) -> Result<Event> {
        self.dir()?;
        self.publisher.publish(draft)
    }

    /// Lets another thread or task [`publish`](Self::publish) while this handle is busy.
    pub fn publisher(&self) -> Publisher {
        self.publisher.clone()
    }

    /// Makes every append so far survive a power cut, and records in the log's head that it did, so that any
    /// later loss of them is reported as damage.
    ///
    /// # Errors
    ///
    /// [`Error::Io`], which poisons the handle, or [`Error::Poisoned`].
    pub fn sync(&mut self) -> Result<()> {
        self.dir()?;
        Ok(self.writer.sync()?)
    }

    /// Takes in the mail, syncs, saves snapshots and lets go of the lock. With a tied remote it then pushes. Dropping
    /// the handle does the same, but only logs a failure.
    ///
    /// # Errors
    ///
    /// As for [`sync`](Self::sync), and those of a push.
    pub fn close(mut self) -> Result<()> {
        if self.dormant { Ok(()) } else { self.shut_down() }
    }

    fn shut_down(&mut self) -> Result<()> {
        // Under the mail's lock, a post either is taken in now or finds the session free.
        let mail_lock = self.mail_lock.take().map_or_else(|| MailLock::take(self.dir()?), Ok);
        self.mail_lock = or_warn(mail_lock, "lock the mail");
        if self.mail_lock.is_some() && !std::thread::panicking() {
            // Mail that cannot be taken in now waits for the next writer.
            or_warn(self.take_in_mail(), "take in the mail");
        }
        let finished = self.finish_log();
        self.writer.release();
        self.mail_lock = None;
        self.dormant = finished.is_ok();
        finished.and_then(|()| self.push_if_tied())
    }

    fn finish_log(&mut self) -> Result<()> {
        self.writer.finish()?;
        self.link_title();
        // A panic may have stopped a commit between the log and the state.
        if self.writer.position().next_sequence == self.state().next_sequence().0 && !std::thread::panicking()
        {
            self.save_snapshots();
            if self.state().unknown_events == 0 {
                save_summary(&self.writer, self.ledger.state());
            }
        }
        Ok(())
    }

    /// The log must just have been synced: a snapshot never covers what a power cut could take away.
    pub(crate) fn save_snapshots(&mut self) {
        if self.state().unknown_events > 0 {
            // The release that knows those events would trust a snapshot that had passed over them.
            return;
        }
        self.checkpoint.save_if_due(&self.writer, self.ledger.state());
        self.views.save_snapshots(&self.writer);
    }
}

/// It takes the two fields and not the handle, so that callers can borrow the other fields meanwhile.
#[inline]
fn held_dir(writer: &Writer, dormant: bool) -> Result<&Dir> {
    writer.dir().map_err(|poisoned| match dormant {
        true => Error::refused(
            RefusalCode::Conflict,
            "the handle has let go of the session: call take_turn first",
        ),
        false => poisoned.into(),
    })
}

impl Drop for Session {
    fn drop(&mut self) {
        // A poisoned handle has reported its failure already.
        if !self.dormant && self.writer.dir().is_ok() {
            or_warn(self.shut_down(), "close a dropped session");
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let last_sequence = self.state().last_sequence;
        f.debug_struct("Session")
            .field("id", self.id())
            .field("last_sequence", &last_sequence)
            .finish_non_exhaustive()
    }
}
