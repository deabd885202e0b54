//! Carrying out a command: gathering what it may look at, letting it decide, and writing what it asks for.

use super::past::StoredPast;
use super::{Answer, Command};
use crate::commands::{AnyCommand, Decide, Desk, Effects, Memory, Surroundings};
use crate::ledger::Author;
use crate::mutex::lock;
use crate::{Draft, Durability, Error, Projection, Refusal, RefusalCode, Result, Session};

impl Session {
    /// Carries out a command that came as data. This is what `sessionlog drive` does with each line.
    ///
    /// ```
    /// # use sessionlog::{Json, Store, agent::Command};
    /// # let mut session = Store::in_memory().open_or_create("s", "/w")?;
    /// let answer = session.execute(Command::from_json(r#"{"next_step": {}}"#)?)?;
    /// assert_eq!(Json::of(&answer)?.as_str(), r#"{"idle":"answered"}"#);
    /// # Ok::<(), sessionlog::Error>(())
    /// ```
    ///
    /// A request or a running call that is handed out this way counts as going on until it comes back, or the
    /// session is opened again.
    ///
    /// # Errors
    ///
    /// Those of the method that does the same.
    pub fn execute(&mut self, command: Command) -> Result<Answer> {
        let mut command = AnyCommand::from(command);
        let blobs = match &mut command {
            AnyCommand::Finish(finish) => self.move_into_blobs(finish)?,
            _ => Vec::new(),
        };
        self.run_after(blobs, command)
    }

    pub(crate) fn run<C: Decide>(&mut self, command: C) -> Result<C::Answer> {
        self.run_after(Vec::new(), command)
    }

    /// `blobs` are the events of blobs that were stored for the command. They lead its batch.
    pub(super) fn run_after<C: Decide>(&mut self, blobs: Vec<Draft>, command: C) -> Result<C::Answer> {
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

    /// Lets `work` decide, and writes nothing.
    fn decide<T>(
        &mut self,
        work: impl FnOnce(&mut Desk<'_>) -> Result<T, Refusal>,
    ) -> Result<(T, Effects, Memory)> {
        let (store, id, memory) = (self.store().clone(), self.id().clone(), self.memory.clone());
        let relatives = self.relatives.clone();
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
        };
        let mut past = StoredPast::new(dir, state, views).with_store(&store);
        let mut desk = Desk::new(state, memory, around, &mut past);
        let answer = work(&mut desk);
        let (effects, memory) = desk.finish();
        Ok((past.explain(answer)?, effects, memory))
    }

    /// Says whether the session's log grew.
    fn carry_out(&mut self, blobs: Vec<Draft>, effects: Effects, memory: Memory) -> Result<bool> {
        let Effects { route, mut batch, sync, child, finished_child } = effects;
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
        self.parts()?.2.remember_calls(events);

        if let Some((id, first)) = child {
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

    /// Asks a question of the rules through a shared reference, as if the session had just followed its relatives.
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
