//! Writes mapped records into one session, in batches that say how far the input has been read.

use sessionlog::imports::ImportProgressed;
use sessionlog::session::{Parent, SessionConfigured};
use sessionlog::turns::Origin;
use sessionlog::{Draft, Payload, Seq, SessionId, Timestamp};

use super::batch::{BATCH_BYTES, Batch};
use super::header::Header;
use super::input::{Input, Prefix};
use super::recorder::Mapped;
use super::repeats::Owner;
use super::target::Target;
use super::writer::Writer;
use super::{Format, Imported, Job};
use crate::{Error, Result};

/// A record as it is in the input.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub(super) kind: &'a str,
    pub(super) text: &'a str,
    /// The input through the end of this record.
    pub(super) prefix: &'a Prefix,
}

pub(super) struct Sink {
    header: Header,
    /// Open only while there is something to write, since a file can have hundreds of sub-agents.
    writer: Option<Writer>,
    /// Where the stored session ends, in the input and in its log.
    stored_offset: u64,
    next_sequence: Seq,
    batch: Batch,
    /// The input through the last record that is wholly in `batch`.
    read: Option<Prefix>,
    time: Option<Timestamp>,
    is_inheriting: bool,
    report: Imported,
}

impl Sink {
    /// Finds or creates the session that `input` belongs in.
    pub(super) fn open(job: &mut Job<'_>, mut header: Header, input: &Input) -> Result<Self> {
        let target = Target::find(job.store, &header, input)?;
        if let Some(parent) = header.parent.as_mut().filter(|parent| parent.call_id.is_none()) {
            parent.call_id = job.links.call_that_started(job.store, &parent.session_id, &header.id);
        }
        header.id = target.id.clone();
        let mut sink = Self {
            writer: None,
            stored_offset: target.offset,
            next_sequence: target.next_sequence,
            batch: Batch::new(job.format),
            read: None,
            time: header.started,
            is_inheriting: false,
            report: Imported::new(target.id.clone(), job.format),
            header,
        };
        if input.continues_after(target.offset)? {
            job.load_repeats(&target, &sink.header.workspace)?;
        }
        if target.next_sequence == Seq(0) {
            let first = [sink.configuration(), sink.progress(job, &Prefix::default())];
            sink.writer = Some(Writer::start(job.store.create(&target.id, first)?)?);
        } else if target.lacks_workspace && !sink.header.workspace.is_empty() {
            sink.batch.add(sink.configuration());
        }
        Ok(sink)
    }

    pub(super) fn id(&self) -> &SessionId {
        &self.header.id
    }

    /// How much of the input an earlier import has stored.
    pub(super) fn stored_offset(&self) -> u64 {
        self.stored_offset
    }

    fn configuration(&self) -> Draft {
        Draft::new(SessionConfigured::new(&self.header.workspace).parent(self.header.parent.clone()))
            .time(self.time)
    }

    fn progress(&self, job: &Job<'_>, read: &Prefix) -> Draft {
        Draft::new(ImportProgressed::new(&job.source, read.len_bytes, read.sha256())).time(self.time)
    }

    /// Counts a part of the input that had to be dropped.
    pub(super) fn count_unreadable(&mut self) {
        self.report.unreadable += 1;
        self.report.skipped += 1;
    }

    /// Takes one record, unless an earlier import has stored it.
    pub(super) fn accept(&mut self, job: &mut Job<'_>, mut mapped: Mapped, source: Source<'_>) -> Result<()> {
        if source.prefix.len_bytes <= self.stored_offset {
            return Ok(());
        }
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
        job.warnings.malformed_counts += u64::from(mapped.has_malformed_count);
        self.judge_inheritance(job, &mapped);
        if mapped.drafts.is_empty() && !mapped.keep {
            self.report.skipped += u64::from(mapped.opens_turn_at.is_none());
        } else {
            self.batch.add_record(
                Mapped { inherited: self.is_inheriting, ..mapped },
                source.kind,
                source.text,
            );
        }
        self.read = Some(source.prefix.clone());
        if self.batch.ends_turn() { self.flush(job) } else { Ok(()) }
    }

    fn judge_inheritance(&mut self, job: &mut Job<'_>, mapped: &Mapped) {
        // The other formats mark their copies, so there only a rewritten file has anything to look up.
        if mapped.inherited || (job.format != Format::ClaudeCode && job.repeats.is_empty()) {
            self.is_inheriting = mapped.inherited;
            return;
        }
        let drafts = if mapped.is_timed { &mapped.drafts[..] } else { &[] };
        match job.repeats.owner(drafts, &self.header.id) {
            Owner::Unknown => self.is_inheriting &= job.format == Format::ClaudeCode,
            Owner::ThisSession => self.is_inheriting = false,
            Owner::Other(original) => {
                self.is_inheriting = true;
                if self.header.parent.is_none() && self.stored_offset == 0 {
                    self.header.parent = Some(Parent::new(original));
                    self.batch.add(self.configuration());
                }
            }
        }
    }

    fn flush(&mut self, job: &mut Job<'_>) -> Result<()> {
        if let Some(read) = self.read.take() {
            self.batch.add(self.progress(job, &read));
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
        let session = job.store.open_session(self.id())?;
        job.warnings.other.extend(crate::view::torn_tail(&session));
        if session.state().next_sequence() != self.next_sequence {
            return Err(Error::Changed(self.id().clone()));
        }
        Writer::start(session)
    }

    fn close(&mut self) -> Result<()> {
        if let Some(writer) = self.writer.take() {
            let next = writer.finish()?;
            self.report.appended += next.0 - std::mem::replace(&mut self.next_sequence, next).0;
        }
        Ok(())
    }

    /// Writes and syncs what is pending, and lets go of the session until there is more.
    pub(super) fn release(&mut self, job: &mut Job<'_>) -> Result<()> {
        self.flush(job)?;
        self.close()
    }

    pub(super) fn finish(mut self, job: &mut Job<'_>) -> Result<()> {
        self.release(job)?;
        job.sessions.push(self.report);
        Ok(())
    }
}

fn is_prompt(draft: &Draft) -> bool {
    matches!(&draft.payload, Payload::UserMessage(message) if message.origin == Origin::Human)
}
