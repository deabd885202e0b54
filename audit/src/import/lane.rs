//! One session of a file that may be rewritten, whose records are known by their keys.

use std::collections::HashSet;

use sessionlog::Timestamp;

use super::header::{Header, fingerprint};
use super::input::Input;
use super::job::Job;
use super::ledger::Place;
use super::recorder::Recorder;
use super::sink::{Sink, Source};
use crate::Result;

/// A record, or a part of one that can appear without the rest.
#[derive(Clone, Copy)]
pub(super) struct Fact<'a> {
    /// Made of the file's own ids, so that it is the same after a rewrite.
    pub(super) key: &'a str,
    pub(super) kind: &'a str,
    pub(super) text: &'a str,
    pub(super) time: Option<Timestamp>,
}

pub(super) struct Lane {
    pub(super) recorder: Recorder,
    pub(super) sink: Sink,
    seen: HashSet<u64>,
}

impl Lane {
    pub(super) fn open(job: &mut Job<'_>, header: Header, input: &Input) -> Result<Self> {
        let sink = Sink::open(job, header, input)?;
        Ok(Self { recorder: Recorder::new(sink.header()), sink, seen: HashSet::new() })
    }

    /// Maps a fact, unless the file has had it before, and stores it, unless the session has it.
    pub(super) fn record(
        &mut self,
        job: &mut Job<'_>,
        fact: Fact<'_>,
        map: impl FnOnce(&mut Recorder),
    ) -> Result<()> {
        if !self.seen.insert(fingerprint(fact.key)) {
            return Ok(());
        }
        self.recorder.begin(fact.time, false);
        map(&mut self.recorder);
        let source = Source { kind: fact.kind, text: fact.text, place: Place::Key(fact.key) };
        self.sink.accept(job, self.recorder.take(), source)
    }
}
