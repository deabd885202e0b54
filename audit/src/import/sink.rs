//! Writes mapped records into one session, in batches that say how far the input has been read.

use std::collections::BTreeSet;

use sessionlog::imports::{ImportDescribed, ImportProgressed};
use sessionlog::session::{Parent, SessionConfigured};
use sessionlog::turns::Origin;
use sessionlog::{Draft, Kind, Payload, Seq, SessionId, Timestamp, TurnId};

use super::agent::Growth;
use super::batch::{BATCH_BYTES, Batch};
use super::header::Header;
use super::input::{Input, Prefix};
use super::ledger::{Ledger, Place};
use super::recorder::Mapped;
use super::repeats::Owner;
use super::target::Target;
use super::writer::Writer;
use super::{Imported, Job, refresh};
use crate::view::UNKNOWN_TIME;
use crate::{Error, Result, sessions};

/// A record as it is in the input.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub(super) kind: &'a str,
    pub(super) text: &'a str,
    pub(super) place: Place<'a>,
}

pub(super) struct Sink {
    header: Header,
    first_id: SessionId,
    /// Open only while there is something to write, since a file can have hundreds of sub-agents.
    writer: Option<Writer>,
    ledger: Ledger,
    /// Where the stored session ends.
    next_sequence: Seq,
    /// The stored session's last turn, until a rewritten file shows that it still has it.
    unconfirmed_turn: Option<TurnId>,
    batch: Batch,
    time: Timestamp,
    is_inheriting: bool,
    /// The sessions whose events this one may repeat.
    originals: BTreeSet<SessionId>,
    report: Imported,
}

impl Sink {
    /// Finds or creates the session that `input` belongs in.
    pub(super) fn open(job: &mut Job<'_>, mut header: Header, input: &Input) -> Result<Self> {
        let target = Target::find(job, &header, input)?;
        if let Some(parent) = &mut header.parent {
            parent.session_id = sessions::current_id(job.store, &parent.session_id);
            if parent.call_id.is_none() {
                parent.call_id =
                    job.shared.links.call_that_started(job.store, &parent.session_id, &header.id);
            }
        }
        if let Some(old) = &target.replaces {
            job.shared.wait_for_closing();
            refresh::supersede(job.store, old, &target.id)?;
            job.repeats().hand_over(old, &target.id);
        }
        header.id = target.id.clone();
        let growth = job.format.profile().growth;
        let mut sink = Self {
            first_id: target.first_id.clone(),
            writer: None,
            ledger: Ledger::open(job.store, growth, &target, input)?,
            next_sequence: target.next_sequence,
            unconfirmed_turn: target.last_turn.clone().filter(|_| growth == Growth::Rewritten),
            batch: Batch::new(job.format),
            time: header.started.unwrap_or(UNKNOWN_TIME),
            is_inheriting: false,
            originals: target.earlier.iter().cloned().collect(),
            report: Imported::new(target.id.clone(), job.format, target.replaces.clone()),
            header,
        };
        if input.continues_after(target.offset)? {
            job.shared.novelties.note_version(job.format, &sink.header.agent_version);
            job.load_repeats(&target, &sink.header.workspace)?;
        }
        if target.next_sequence == Seq(0) {
            if input.folder().is_some()
                && let Some(name) = sessions::repository_of(sink.header.workspace.as_ref())
            {
                sink.header.repository = name;
            }
            sink.writer = Some(Writer::start(job.store.create(&target.id, sink.first_batch(job))?)?);
        } else if target.is_placeholder && input.continues_after(0)? {
            // A hook made the session, and knew less about it than the transcript does.
            let [configuration, description, _] = sink.first_batch(job);
            sink.batch.add(configuration);
            sink.batch.add(description);
        } else if target.lacks_workspace && !sink.header.workspace.is_empty() {
            sink.batch.add(sink.configuration());
        }
        Ok(sink)
    }

    pub(super) fn id(&self) -> &SessionId {
        &self.header.id
    }

    /// The id by which its sub-agents are named. A refresh does not change it.
    pub(super) fn first_id(&self) -> &SessionId {
        &self.first_id
    }

    pub(super) fn header(&self) -> &Header {
        &self.header
    }

    /// How much of the input an earlier import has stored.
    pub(super) fn stored_offset(&self) -> u64 {
        self.ledger.stored_offset
    }

    fn configuration(&self) -> Draft {
        Draft::new(SessionConfigured::new(&self.header.workspace).parent(self.header.parent.clone()))
            .time(self.time)
    }

    fn first_batch(&self, job: &Job<'_>) -> [Draft; 3] {
        let description = ImportDescribed::new(job.format.profile().revision)
            .agent_version(&self.header.agent_version)
            .repository(self.header.repository_name())
            .from_progress(self.header.from_progress);
        let nothing_read = ImportProgressed::new(&job.source, 0, Prefix::default().sha256());
        [
            self.configuration(),
            Draft::new(description).time(self.time),
            Draft::new(nothing_read).time(self.time),
        ]
    }

    /// Counts a part of the input that had to be dropped.
    pub(super) fn count_unreadable(&mut self) {
        self.report.unreadable += 1;
        self.report.skipped += 1;
    }

    /// Takes one record, unless an earlier import has stored it.
    pub(super) fn accept(&mut self, job: &mut Job<'_>, mut mapped: Mapped, source: Source<'_>) -> Result<()> {
        job.has_message |= mapped.drafts.iter().any(is_message);
        self.unconfirmed_turn.take_if(|id| mapped.drafts.iter().any(|it| it.turn_id.as_ref() == Some(id)));
        if self.ledger.holds(source.place) {
            return Ok(());
        }
        // The file has lost its last turns since the last import, and goes on from an earlier one.
        if mapped.follows.is_some()
            && mapped.drafts.iter().any(is_prompt)
            && self.unconfirmed_turn.take().is_some()
        {
            mapped.rewind_to = mapped.rewind_to.or(mapped.follows.take());
        }
        let has_events = !mapped.drafts.is_empty() || mapped.keep || !mapped.unknown_fields.is_empty();
        for draft in mapped.drafts.drain(..mapped.opens_turn_at.unwrap_or(0)) {
            self.batch.add(draft.inherited(self.is_inheriting));
        }
        // These are the places where someone may want to fork.
        let is_turning_point = mapped.opens_turn_at.is_some()
            || mapped.rewind_to.is_some()
            || mapped.drafts.first().is_some_and(is_prompt);
        if is_turning_point || self.batch.source_bytes() + source.text.len() > BATCH_BYTES {
            self.flush(job)?;
        }
        self.time = mapped.time;
        job.note_oddities(&mapped, source.kind);
        self.judge_inheritance(job, &mapped);
        if !mapped.drafts.is_empty() || mapped.keep || !mapped.unknown_fields.is_empty() {
            self.batch.add_record(
                Mapped { inherited: self.is_inheriting, ..mapped },
                source.kind,
                source.text,
            );
        } else if let Place::Through(_) = source.place {
            self.report.skipped += u64::from(mapped.opens_turn_at.is_none());
        }
        self.ledger.note(source.place, has_events);
        if self.batch.ends_turn() { self.flush(job) } else { Ok(()) }
    }

    fn judge_inheritance(&mut self, job: &mut Job<'_>, mapped: &Mapped) {
        // The other formats mark their copies, so there only a rewritten file has anything to look up.
        let has_unmarked_copies = job.format.profile().has_unmarked_copies;
        if mapped.inherited || (!has_unmarked_copies && job.repeats().is_empty()) {
            self.is_inheriting = mapped.inherited;
            if mapped.inherited {
                self.originals.extend(self.header.parent.iter().map(|parent| parent.session_id.clone()));
            }
            return;
        }
        let drafts = if mapped.is_timed { &mapped.drafts[..] } else { &[] };
        match job.repeats().owner(drafts, &mapped.request_id, &self.header.id) {
            Owner::Unknown => self.is_inheriting &= has_unmarked_copies,
            Owner::ThisSession => self.is_inheriting = false,
            Owner::Other(original) => {
                self.is_inheriting = true;
                self.originals.insert(original.clone());
                if self.header.parent.is_none() && self.stored_offset() == 0 {
                    self.header.parent = Some(Parent::new(original));
                    self.batch.add(self.configuration());
                }
            }
        }
    }

    /// Ends the pending batch.
    pub(super) fn flush(&mut self, job: &mut Job<'_>) -> Result<()> {
        for entry in self.ledger.take_entries(&job.source) {
            self.batch.add(Draft::new(entry).time(self.time));
        }
        if self.batch.is_empty() {
            return Ok(());
        }
        let writer = match self.writer.take() {
            Some(writer) => writer,
            None => self.reopen(job)?,
        };
        let is_sent =
            self.writer.insert(writer).send(std::mem::replace(&mut self.batch, Batch::new(job.format)));
        if is_sent { Ok(()) } else { self.close() }
    }

    fn reopen(&self, job: &mut Job<'_>) -> Result<Writer> {
        job.shared.wait_for_closing();
        let session = job.store.open_session(self.id())?;
        job.warnings.other.extend(crate::view::torn_tail(&session));
        if session.state().next_sequence() != self.next_sequence {
            return Err(Error::Changed(self.id().clone()));
        }
        Writer::start(session)
    }

    fn close(&mut self) -> Result<()> {
        self.end_writing()?.map_or(Ok(()), Writer::finish)
    }

    /// Waits until all that was sent is written, and gives the writer, which is then closing the session.
    fn end_writing(&mut self) -> Result<Option<Writer>> {
        let Some(mut writer) = self.writer.take() else { return Ok(None) };
        let next = writer.end()?;
        self.report.appended += next.0 - std::mem::replace(&mut self.next_sequence, next).0;
        Ok(Some(writer))
    }

    /// Writes and syncs what is pending, and lets go of the session until there is more.
    pub(super) fn release(&mut self, job: &mut Job<'_>) -> Result<()> {
        self.flush(job)?;
        self.close()
    }

    pub(super) fn finish(mut self, job: &mut Job<'_>) -> Result<()> {
        self.ledger.note_end();
        self.flush(job)?;
        let closing = self.end_writing()?;
        job.shared.wait_for_closing();
        job.shared.closing = closing.map(|writer| (self.id().clone(), writer));
        if self.report.appended > 0 {
            self.repeat_erasures(job)?;
        }
        job.sessions.push(self.report);
        Ok(())
    }

    /// Keeps a rewritten or resumed transcript from bringing back text that was erased from the first reading.
    fn repeat_erasures(&self, job: &mut Job<'_>) -> Result<()> {
        let id = self.id();
        for original in &self.originals {
            let Ok(reader) = job.store.reader(original) else { continue };
            if !matches!(reader.latest(&[Kind::TextErased]), Ok(Some(_))) {
                continue;
            }
            job.shared.wait_for_closing();
            if let Some((_, error)) = job.store.erase_from_copy(original, id)?.skipped.pop() {
                return Err(error.into());
            }
            job.warnings.other.push(format!(
                "text was erased from {original}, and {id} may hold it wherever it does not repeat that session exactly: erase again"
            ));
        }
        Ok(())
    }
}

fn is_message(draft: &Draft) -> bool {
    matches!(draft.payload, Payload::UserMessage(_) | Payload::AssistantReply(_) | Payload::ToolExecEnd(_))
}

fn is_prompt(draft: &Draft) -> bool {
    matches!(&draft.payload, Payload::UserMessage(message) if message.origin == Origin::Human)
}
