//! Executing a command: collecting its inputs, running its decision, and writing the resulting events.

use std::time::Duration;

use super::past::StoredPast;
use super::{Answer, Command};
use crate::commands::{AnyCommand, Decide, Desk, Effects, Mail, Memory, Surroundings};
use crate::error::or_warn;
use crate::ledger::Author;
use crate::mail::{self, MailLock};
use crate::mutex::lock;
use crate::{Draft, Durability, Error, Projection, Refusal, RefusalCode, Result, Seq, Session, SessionId};

impl Session {
    /// Executes a [`Command`], such as one parsed from JSON. This is what `sessionlog drive` does with each line.
    ///
    /// ```
    /// # use sessionlog::{Json, Store, agent::Command};
    /// # let mut session = Store::in_memory().open_or_create("s", "/w")?;
    /// let answer = session.execute(Command::from_json(r#"{"next_step": {}}"#)?)?;
    /// assert_eq!(Json::of(&answer)?.as_str(), r#"{"idle":"answered"}"#);
    /// # Ok::<(), sessionlog::Error>(())
    /// ```
    ///
    /// A model request or a running call returned this way counts as in progress until you report its outcome, or the
    /// session is reopened.
    ///
    /// # Errors
    ///
    /// Those of the method that does the same.
    pub fn execute(&mut self, command: Command) -> Result<Answer> {
        let mut command = AnyCommand::from(command);
        let mut blobs = Vec::new();
        match &mut command {
            AnyCommand::Finish(finish) => blobs = self.move_into_blobs(finish)?,
            AnyCommand::AwaitNews(wait) => _ = self.wait(Duration::from_millis(wait.timeout_ms))?,
            AnyCommand::NextStep(_) => self.follow_other_hosts()?,
            AnyCommand::TakeOver(_) => self.take_over()?,
            _ => {}
        }
        self.run_after(blobs, command)
    }

    pub(crate) fn run<C: Decide>(&mut self, command: C) -> Result<C::Answer> {
        self.run_after(Vec::new(), command)
    }

    /// `blobs` are the events of blobs that were stored for the command. They lead its batch.
    pub(super) fn run_after<C: Decide>(&mut self, blobs: Vec<Draft>, command: C) -> Result<C::Answer> {
        // A pull takes an ancestor's mail lock, so it comes before any is held.
        if command.mail() == Mail::Hold && command.looks_around() {
            self.pull_ancestors()?;
        }
        match command.mail() {
            Mail::Hold => self.holding_mail(|session| {
                // A "no" to an ancestor must not slip in between either.
                let _locks =
                    if command.looks_around() { session.hold_mail_of_ancestors() } else { Vec::new() };
                session.run_now(blobs, command)
            }),
            Mail::TakeIn if mail::is_waiting(self.dir()?) => {
                self.holding_mail(|_| Ok(()))?;
                self.run_now(blobs, command)
            }
            Mail::TakeIn | Mail::Leave => self.run_now(blobs, command),
        }
    }

    fn hold_mail_of_ancestors(&self) -> Vec<MailLock> {
        if self.state().overseer().is_none() {
            return Vec::new();
        }
        let (store, mut relatives) = (self.store(), lock(&self.relatives));
        relatives.read_family(store, self.id(), self.state());
        // Every session locks upwards, so two never wait for each other.
        let ancestors = relatives.line_of(self.id(), self.state()).map(|(parent, _)| parent);
        let take = |id: &SessionId| MailLock::take(&store.reader_unchecked(id.clone()).dir);
        ancestors.filter_map(|id| or_warn(take(id), format_args!("lock the mail of {id}"))).collect()
    }

    fn run_now<C: Decide>(&mut self, blobs: Vec<Draft>, command: C) -> Result<C::Answer> {
        if command.looks_around() {
            self.follow_relatives()?;
        }
        loop {
            let ((), effects, memory) = self.decide(|desk| command.prepare(desk))?;
            // A batch of no-ops would be asked for again and again.
            if effects.is_empty() || !self.carry_out(Vec::new(), effects, memory)? {
                break;
            }
        }
        let (answer, effects, memory) = self.decide(|desk| desk.decide(command))?;
        self.carry_out(blobs, effects, memory)?;
        Ok(answer)
    }

    pub(super) fn follow_relatives(&mut self) -> Result<()> {
        lock(&self.relatives).read_family(self.store(), self.id(), self.state());
        self.store().link_to_ancestors(&lock(&self.relatives), self.id(), self.state());
        let follow = |desk: &mut Desk<'_>| {
            desk.follow_relatives();
            Ok(())
        };
        let ((), effects, memory) = self.decide(follow)?;
        self.carry_out(Vec::new(), effects, memory).map(drop)
    }

    /// Runs `work` against the current state, without writing the events that it asks for.
    fn decide<T>(
        &mut self,
        work: impl FnOnce(&mut Desk<'_>) -> Result<T, Refusal>,
    ) -> Result<(T, Effects, Memory)> {
        let (store, id, memory) = (self.store().clone(), self.id().clone(), self.memory.clone());
        let (relatives, leases) = (self.relatives.clone(), self.leases());
        let mut relatives = lock(&relatives);
        relatives.read_route(&store, self.state())?;
        let (state, dir, views) = self.parts()?;
        let family = relatives.family();
        let around = Surroundings {
            session_id: &id,
            clock: &|| store.now(),
            random: &|| store.random(),
            machine: &|| store.machine(&state.settings.workspace_root),
            templates: store.notice_templates(),
            route: relatives.route_of(state),
            relatives: &family,
            others: &leases,
        };
        let mut past = StoredPast::new(dir, state, views).with_store(&store);
        let mut desk = Desk::new(state, memory, around, &mut past);
        let answer = work(&mut desk);
        let (effects, memory) = desk.finish();
        Ok((past.explain(answer)?, effects, memory))
    }

    /// Writes a command's effects. Returns whether the session's log grew.
    fn carry_out(&mut self, blobs: Vec<Draft>, effects: Effects, memory: Memory) -> Result<bool> {
        let Effects { route, mut batch, sync, start, child, finished_child } = effects;
        if let Some(key) = self.state().settings.route.as_ref().filter(|_| !route.is_empty()) {
            match self.store().route(key)?.append(route) {
                // Its goal was replaced just now, and the new one owes nothing for this.
                Err(error) if error.code() == Some(RefusalCode::Stale) => {}
                other => _ = other?,
            }
        }
        let author = if blobs.is_empty() { Author::Host } else { Author::Engine };
        if !blobs.is_empty() {
            batch = blobs.into_iter().chain(batch.drafts().iter().cloned()).collect::<Vec<_>>().into();
        }
        let durability = match sync {
            Some(true) => Durability::Synced,
            Some(false) => Durability::Written,
            None => self.store().config().durability,
        };
        let events = if batch.drafts().is_empty() {
            Vec::new()
        } else {
            self.write(batch, author, durability)?.events
        };
        let has_grown = !events.is_empty();
        self.memory = memory;
        self.call_off_work();
        self.parts()?.2.remember_calls(events);

        if let Some((start, never_started)) = start {
            self.push_start(start, never_started)?;
        }
        if let Some((id, first)) = child {
            // Otherwise another host could take over, and give the same call a second sub-agent.
            self.push_if_tied()?;
            match self.store().create_child(self.id(), &id, first) {
                Err(Error::Exists { .. }) => {}
                created => created?.close()?,
            }
        }
        if let Some(id) = finished_child {
            self.store().unlink_child(self.id(), &id);
        }
        Ok(has_grown)
    }

    /// Pushes a call's start. The call may run only if this succeeds, so that two hosts cannot both run it.
    fn push_start(&mut self, start: Seq, never_started: Draft) -> Result<()> {
        let pushed = self.mark_as_local(start).and_then(|()| self.push_if_tied());
        if pushed.is_err() {
            or_warn(self.append(never_started), "record that a call did not start");
        }
        pushed
    }

    /// Runs a read-only query, as if the session had just caught up with its ancestors and sub-agents.
    pub(super) fn consult<T>(&self, question: impl FnOnce(&Desk<'_>) -> T) -> Result<T> {
        let (store, mut relatives) = (self.store(), lock(&self.relatives));
        relatives.read_family(store, self.id(), self.state());
        relatives.read_route(store, self.state())?;
        let family = relatives.family();
        let around = Surroundings {
            session_id: self.id(),
            clock: &|| store.now(),
            random: &|| store.random(),
            machine: &|| store.machine(&self.state().settings.workspace_root),
            templates: store.notice_templates(),
            route: relatives.route_of(self.state()),
            relatives: &family,
            others: &self.leases(),
        };
        let mut views = Default::default();
        let mut past = StoredPast::new(&self.reader().dir, self.state(), &mut views);
        let mut desk = Desk::new(self.state(), self.memory.clone(), around, &mut past);
        desk.follow_relatives();
        let (effects, memory) = desk.finish();
        let mut state = std::borrow::Cow::Borrowed(self.state());
        for draft in effects.batch.drafts() {
            let event = draft.clone().into_event(state.next_sequence(), Default::default());
            state.to_mut().apply(&event);
        }
        Ok(question(&Desk::new(&state, memory, around, &mut past)))
    }
}
