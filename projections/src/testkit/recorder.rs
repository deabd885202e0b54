//! A session in memory, with no store.

use std::convert::Infallible;
use std::time::Duration;

use super::dice::START;
use super::laws::fold;
use super::sample::session_id;
use crate::artifacts::BlobRef;
use crate::attachments::AttachmentStaged;
use crate::commands::{Alone, Decide, Desk, Memory, Past, Surroundings};
use crate::context::{Context, Sources};
use crate::goals::NoticeTemplates;
use crate::history::History;
use crate::ledger::{Author, Ledger, Staged};
use crate::refusal::refusal;
use crate::session::SessionConfigured;
use crate::{AttachmentId, Batch, Event, Projection, Refusal, Seq, SessionId, SessionState, Timestamp};

/// Its clock gains a second with each event. It has no blobs, no route and no relatives.
#[derive(Debug)]
pub(super) struct Recorder {
    ledger: Ledger,
    memory: Memory,
    log: Log,
}

#[derive(Debug, Default)]
struct Log {
    events: Vec<Event>,
    history: History,
}

impl Recorder {
    pub(super) fn new() -> Self {
        let ledger = Ledger::new(session_id(), SessionState::default());
        let mut recorder = Self { ledger, memory: Memory::default(), log: Log::default() };
        _ = recorder.append([SessionConfigured::new("/w")].into());
        recorder
    }

    pub(super) fn state(&self) -> &SessionState {
        self.ledger.state()
    }

    pub(super) fn events(&self) -> &[Event] {
        &self.log.events
    }

    pub(super) fn into_events(self) -> Vec<Event> {
        self.log.events
    }

    fn now(&self) -> Timestamp {
        START.saturating_add(Duration::from_secs(self.events().len() as u64))
    }

    /// Returns how many events the batch added.
    pub(super) fn append(&mut self, batch: Batch) -> Result<usize, Refusal> {
        let now = self.now();
        let staged =
            self.ledger.stage::<Refusal>(batch, Author::Engine, now, || Ok(fold(&self.log.events)))?;
        let Staged::Events(events) = staged else { return Ok(0) };
        self.ledger.commit(&events);
        for event in &events {
            self.log.history.apply(event);
        }
        self.log.events.extend_from_slice(&events);
        Ok(events.len())
    }

    /// Carries out a command, as the engine does.
    pub(super) fn run<C: Decide>(&mut self, command: C) -> Result<C::Answer, Refusal> {
        while self.decide(|desk| command.prepare(desk))?.1 > 0 {}
        self.decide(|desk| desk.decide(command)).map(|(answer, _)| answer)
    }

    /// Also says how many events were written.
    fn decide<T>(
        &mut self,
        work: impl FnOnce(&mut Desk<'_>) -> Result<T, Refusal>,
    ) -> Result<(T, usize), Refusal> {
        let now = self.now();
        let around = Surroundings {
            machine: &Default::default,
            session_id: &session_id(),
            clock: &|| now,
            random: &|| 0,
            templates: &NoticeTemplates::default(),
            route: None,
            relatives: &[],
            others: &Alone,
        };
        let mut desk = Desk::new(self.ledger.state(), self.memory.clone(), around, &mut self.log);
        let answer = work(&mut desk)?;
        let (effects, memory) = desk.finish();
        let count = self.append(effects.batch)?;
        self.memory = memory;
        Ok((answer, count))
    }
}

impl Past for Log {
    fn history(&mut self) -> Result<&History, Refusal> {
        Ok(&self.history)
    }

    fn context(&mut self, count: Option<usize>) -> Result<Context, Refusal> {
        let Ok(context) = Context::of_first(&self.history, count.unwrap_or(usize::MAX), &mut NoFiles);
        Ok(context)
    }

    fn event(&mut self, sequence: Seq) -> Result<&Event, Refusal> {
        self.events.get(sequence.0 as usize).ok_or_else(|| refusal!(NotFound, "there is no event {sequence}"))
    }

    fn state_at(&mut self, sequence: Seq) -> Result<SessionState, Refusal> {
        Ok(fold(self.events.iter().take_while(|event| event.sequence <= sequence)))
    }

    fn other_session(&mut self, _: &SessionId) -> Result<Option<(SessionState, History)>, Refusal> {
        Ok(None)
    }
}

struct NoFiles;

impl Sources for NoFiles {
    type Error = Infallible;

    fn blob(&mut self, _: &BlobRef) -> Result<Option<Vec<u8>>, Infallible> {
        Ok(None)
    }

    fn attachment(&mut self, _: &AttachmentId) -> Result<Option<AttachmentStaged>, Infallible> {
        Ok(None)
    }
}
