//! Sending commands to a session from another process ("posting"), and applying them.
//!
//! While a session has a writer, posted commands wait in a queue, its "mail". Each entry is a "letter".

use std::time::{Duration, Instant};

use super::Command;
use super::leases::Leases;
use super::past::StoredPast;
use super::relatives::Relatives;
use crate::commands::{Desk, Memory, Surroundings, TakeIn, unread};
use crate::ledger::{Author, Ledger, Outline, Staged};
use crate::log::Lock;
use crate::mail::{self, MailLock};
use crate::steps::CommandPosted;
use crate::{
    Error, Event, LogName, Projection, Reader, RefusalCode, Result, Seq, Session, SessionId, SessionState,
    Store, Wakeup, fold,
};

/// How long a post to a tied store waits for a busy writer, which must take it in before it can be pushed.
const PUSH_PATIENCE: Duration = Duration::from_secs(30);

const HOST_POLL: Duration = Duration::from_secs(1);

/// The outcome of a [post](Store::post).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Posted {
    /// Whether it is queued for the session's current writer to apply. Otherwise its events are in the log.
    pub waits: bool,
    /// Whether it changes anything. A cancel with nothing to stop does not.
    pub has_effect: bool,
}

impl Store {
    /// Sends a session an answer, a message, a cancel, a pause or a resume, even if another process has it open.
    ///
    /// It takes effect exactly once: at once if the session has no writer, and otherwise before the writer's next
    /// command. Once posting a denial, cancel or pause has returned, no call that it forbids can start, even in a
    /// sub-agent.
    ///
    /// ```
    /// # use sessionlog::{Actor, Store, agent::{Command, Step}};
    /// # let store = Store::in_memory();
    /// let mut session = store.open_or_create("s", "/w")?;
    /// store.post("s", Command::send("Hello", Actor::user().name("ada")))?; // from any thread or process
    /// assert!(matches!(session.next_step()?, Step::Model(_)));
    /// # Ok::<(), sessionlog::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The refusal that the session's own method would give after all earlier mail. So the second answer to one
    /// request is `not_found`. [`Error::Locked`] if the session is held by something that does not read posts, such as
    /// a repair.
    ///
    /// With a tied remote, [`Error::Unpushed`] if it has taken effect here and could not be pushed. After any other
    /// error nothing has happened.
    ///
    /// # Durability
    ///
    /// It survives a power cut on return. With a tied remote it has also been pushed.
    pub fn post(&self, id: impl AsRef<str>, command: Command) -> Result<Posted> {
        let (id, letter) = (SessionId::new(id.as_ref())?, TakeIn::letter(&command, self.random())?);
        self.ensure_writable()?;
        let reader = self.reader_unchecked(id.clone());
        let pulled = match self.pull_if_tied(&id) {
            // A "no" must reach the agent on this machine, whatever is wrong with the remote.
            Err(error) if !(TakeIn::of(&letter)?.forbids() && reader.dir.exists()?) => return Err(error),
            pulled => pulled,
        };
        let posted = self.post_here(&reader, letter)?;
        if self.tie().is_none() {
            return Ok(posted);
        }
        let pushed =
            pulled.and_then(|()| self.await_taking_in(&reader)).and_then(|()| self.push_if_tied(&id));
        pushed.map_err(|cause| Error::Unpushed { session: id, cause: Box::new(cause) })?;
        Ok(Posted { waits: false, ..posted })
    }

    fn post_here(&self, reader: &Reader, letter: CommandPosted) -> Result<Posted> {
        let (id, mail_lock) = (reader.id(), MailLock::take(&reader.dir)?);
        if Lock::has_listener(&reader.dir)? {
            let has_effect = Rehearsal::of(self, reader)?.take_in(&letter)?;
            mail_lock.post(letter, self.now(), &self.brief_config(&LogName::Session(id.clone())))?;
            drop(mail_lock);
            self.channel(id).posted();
            return Ok(Posted { waits: true, has_effect });
        }
        let mut session = self.open_under(id.clone(), mail_lock)?;
        let before = session.state().last_sequence;
        session.run(TakeIn::of(&letter)?)?;
        let has_effect = session.state().last_sequence != before;
        session.close()?;
        Ok(Posted { waits: false, has_effect })
    }

    /// Takes in the mail that a writer has left behind. A live writer does that itself.
    #[cfg(feature = "remote")]
    pub(crate) fn take_in_orphaned_mail(&self, id: &SessionId) -> Result<()> {
        if !self.reader_unchecked(id.clone()).has_mail() || self.ensure_writable().is_err() {
            return Ok(());
        }
        match self.open_here(id.clone()) {
            Err(Error::Locked { .. }) => Ok(()),
            opened => opened?.close(),
        }
    }

    fn await_taking_in(&self, reader: &Reader) -> Result<()> {
        let started = Instant::now();
        while mail::is_waiting(&reader.dir) {
            // If the writer has died, opening the session takes the mail in.
            match self.open_here(reader.id.clone()) {
                Err(Error::Locked { .. }) if started.elapsed() < PUSH_PATIENCE => {
                    std::thread::sleep(Duration::from_millis(20));
                }
                opened => opened?.close()?,
            }
        }
        Ok(())
    }

    /// A session's state as it will be once its mail is taken in.
    pub(super) fn state_after_mail(&self, reader: &Reader) -> Result<SessionState> {
        Ok(Rehearsal::of(self, reader)?.ledger.state().clone())
    }
}

impl Reader {
    /// Whether something was [posted](Store::post) that no writer has applied yet. The log and the state do not show it
    /// until then.
    pub fn has_mail(&self) -> bool {
        mail::is_waiting(&self.dir)
    }
}

impl Session {
    /// Blocks until there may be a next step, and says whether that came within `timeout`. Call it on
    /// [`Step::Wait`](super::Step::Wait), or when idle to wait for a message.
    ///
    /// It wakes within 100 ms of a [post](Store::post), of news from an ancestor, or of [`Wakeup::wake`]. While
    /// another host runs a call it waits a second at most, since only the next step can tell what that host has pushed.
    ///
    /// # Errors
    ///
    /// [`Error::Poisoned`].
    pub fn wait(&self, timeout: Duration) -> Result<bool> {
        self.dir()?;
        if timeout > HOST_POLL && !self.starts_of_other_hosts().is_empty() {
            self.wakeup().wait(HOST_POLL);
            return Ok(true);
        }
        Ok(self.wakeup().wait(timeout))
    }

    /// Lets other threads end a [`wait`](Self::wait), and lets an async host wait without holding the session.
    pub fn wakeup(&self) -> Wakeup {
        let (dir, relatives) = (self.reader().dir.clone(), self.relatives.clone());
        let has_news = move || {
            // While the handle has the relatives, it is taking a step and will see their news itself.
            mail::is_waiting(&dir) || relatives.try_lock().is_ok_and(|relatives| relatives.have_news())
        };
        Wakeup::new(self.publisher.channel().clone(), has_news)
    }

    /// Takes in the mail, and keeps posters waiting until `work` is done.
    pub(crate) fn holding_mail<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.mail_lock.is_some() {
            return work(self);
        }
        self.mail_lock = Some(MailLock::take(self.dir()?)?);
        let outcome = self.take_in_mail().and_then(|()| work(self));
        self.mail_lock = None;
        outcome
    }

    /// The handle must hold the mail's lock.
    pub(crate) fn take_in_mail(&mut self) -> Result<()> {
        // A log that this release cannot write to keeps its mail for one that can.
        if !mail::is_waiting(self.dir()?) || self.state().unreadable_at_seq.is_some() {
            return Ok(());
        }
        let letters = mail::read(self.dir()?)?;
        for letter in unread(&letters, self.state()) {
            match self.run(TakeIn::of(letter)?) {
                // The writer has since made it pointless, as a cancel does an answer.
                Err(Error::Refused(refusal)) => {
                    log::warn!(target: "sessionlog", "dropped a command posted to {}: {refusal}", self.id());
                }
                other => other?,
            }
        }
        // Otherwise a power cut could keep the deletion of the mail, and lose what it did.
        self.sync()?;
        self.mail_lock.as_ref().map_or(Ok(()), |lock| lock.clear(self.store().config()))
    }
}

/// Applies a session's mail to a copy of its state, to predict what its writer will do.
pub(super) struct Rehearsal<'a> {
    store: &'a Store,
    reader: &'a Reader,
    pub ledger: Ledger,
    last_stored: Option<Seq>,
    rehearsed: Vec<Event>,
}

impl<'a> Rehearsal<'a> {
    fn of(store: &'a Store, reader: &'a Reader) -> Result<Self> {
        // The mail is read first. If the writer takes it in meanwhile, the state has it.
        let letters = mail::read(&reader.dir)?;
        Self::after(store, reader, reader.state()?, &letters)
    }

    pub fn after(
        store: &'a Store,
        reader: &'a Reader,
        state: SessionState,
        letters: &[CommandPosted],
    ) -> Result<Self> {
        let (last_stored, letters) = (state.last_sequence, unread(letters, &state));
        let ledger = Ledger::new(reader.id.clone(), state);
        let mut rehearsal = Self { store, reader, ledger, last_stored, rehearsed: Vec::new() };
        for letter in letters {
            match rehearsal.take_in(letter) {
                Err(error) if error.code().is_none_or(|code| code == RefusalCode::Unsupported) => {
                    return Err(error);
                }
                // The writer will drop what is refused.
                _ => {}
            }
        }
        Ok(rehearsal)
    }

    /// Says whether the letter has an effect.
    fn take_in(&mut self, letter: &CommandPosted) -> Result<bool> {
        let (store, dir, state) = (self.store, &self.reader.dir, self.ledger.state());
        let mut relatives = Relatives::default();
        relatives.read_route(store, state)?;
        let around = Surroundings {
            session_id: &self.reader.id,
            clock: &|| store.now(),
            random: &|| store.random(),
            templates: store.notice_templates(),
            route: relatives.route_of(state),
            relatives: &[],
            machine: &|| store.machine(&state.settings.workspace_root),
            others: &Leases::of_poster(store, self.reader),
        };
        let mut views = Default::default();
        let mut past = StoredPast::new(dir, state, &mut views);
        let mut desk = Desk::new(state, Memory::new(state), around, &mut past);
        let decided = desk.decide(TakeIn::of(letter)?);
        let (effects, _) = desk.finish();
        past.explain(decided)?;

        let load_outline = || {
            let mut outline = fold::over(dir, Outline::default(), Seq(0), self.last_stored)?;
            for event in &self.rehearsed {
                outline.apply(event);
            }
            Ok(outline)
        };
        let staged = self.ledger.stage::<Error>(effects.batch, Author::Host, store.now(), load_outline)?;
        let Staged::Events(events) = staged else { return Ok(false) };
        self.ledger.commit(&events);
        let has_effect = !events.is_empty() || !effects.route.is_empty();
        self.rehearsed.extend(events);
        Ok(has_effect)
    }
}
