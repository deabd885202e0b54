//! Codex's rollouts.

mod items;
mod mapper;
mod outcome;
mod prompts;
mod record;

use std::io;

use sessionlog::session::Parent;

pub(super) use self::items::is_call;
use self::mapper::Mapper;
use self::record::{Item, Record};
use super::header::{Header, session_id};
use super::input::{Input, Prefix};
use super::job::{Job, RecordReader};
use super::jsonl;
use super::recorder::parse_time;
use super::sink::{Sink, Source};
use crate::Result;
use crate::loose::{self, first_of};

/// How far into a file its `session_meta` is looked for. It is the first record, unless that was lost.
const HEADER_LINES: u64 = 50;

pub(super) fn header(input: &Input) -> io::Result<Header> {
    let mut header = Header {
        id: session_id(&input.stem()),
        stand_in: None,
        workspace: String::new(),
        parent: None,
        started: None,
    };
    let mut is_named = false;
    let mut lines = jsonl::lines(input)?;
    while let Some(line) = jsonl::next_line(&mut lines)?.filter(|line| line.number <= HEADER_LINES) {
        for jsonl::Record { value: record, text, .. } in jsonl::records::<Record>(&line).flatten() {
            header.started = header.started.or_else(|| parse_time(&record.timestamp));
            let names_session = matches!(&*record.kind, "session_meta" | "");
            let item = record.into_item(text);
            if names_session && !is_named && !item.id.is_empty() {
                is_named = true;
                header.stand_in = Some(std::mem::replace(&mut header.id, session_id(&item.id)));
                let spawned_by = &item.source.subagent.thread_spawn.parent_thread_id;
                let parent = first_of([spawned_by, &item.parent_thread_id, &item.forked_from_id]);
                header.parent = (!parent.is_empty()).then(|| Parent::new(session_id(parent)));
            }
            if let Some(workspace) = workspace(&item) {
                return Ok(Header { workspace: workspace.into(), ..header });
            }
        }
    }
    Ok(header)
}

/// The old layout names its directory only in the context that it gives the model.
fn workspace<'a>(item: &'a Item<'_>) -> Option<&'a str> {
    let in_context = || {
        let context = item.content.0.first()?.text.strip_prefix("<environment_context>")?;
        Some(context.split_once("<cwd>")?.1.split_once("</cwd>")?.0)
    };
    if item.cwd.is_empty() { in_context() } else { Some(&item.cwd) }
}

pub(super) fn import(job: &mut Job<'_>, header: Header, input: &Input) -> Result<()> {
    let started = header.started;
    let sink = Sink::open(job, header, input)?;
    let mut file = File { mapper: Mapper::new(sink.id().clone(), started), sink, held: None };
    job.read_jsonl(input, &mut file)?;
    file.release_held(job, None)?;
    file.sink.finish(job)
}

struct File {
    mapper: Mapper,
    sink: Sink,
    /// A user message. Only the record after it shows whether a person typed it.
    held: Option<(String, Prefix)>,
}

impl File {
    fn release_held(&mut self, job: &mut Job<'_>, next: Option<&Record<'_>>) -> Result<()> {
        let Some((text, prefix)) = self.held.take() else { return Ok(()) };
        self.mapper.look_ahead(next);
        self.map(job, loose::parse(&text), &text, &prefix)
    }

    fn map<'a>(
        &mut self,
        job: &mut Job<'_>,
        record: Record<'a>,
        text: &'a str,
        prefix: &Prefix,
    ) -> Result<()> {
        let kind = match &*record.payload.kind {
            "" => record.kind.clone(),
            detail => format!("{}/{detail}", record.kind).into(),
        };
        self.sink.accept(job, self.mapper.map(record, text), Source { kind: &kind, text, prefix })
    }
}

impl RecordReader for File {
    type Record<'a> = Box<Record<'a>>;

    fn read<'a>(
        &mut self,
        job: &mut Job<'_>,
        record: Box<Record<'a>>,
        text: &'a str,
        prefix: &Prefix,
    ) -> Result<()> {
        self.release_held(job, Some(&record))?;
        if record.kind == "response_item" && record.payload.role == "user" {
            self.held = Some((text.into(), prefix.clone()));
            return Ok(());
        }
        self.map(job, *record, text, prefix)
    }

    fn sink(&mut self) -> &mut Sink {
        &mut self.sink
    }
}

impl<'a> Record<'a> {
    fn has_envelope(&self) -> bool {
        matches!(&*self.kind, "session_meta" | "turn_context" | "response_item" | "event_msg" | "compacted")
    }

    fn into_item(self, text: &'a str) -> Item<'a> {
        if self.has_envelope() { self.payload } else { loose::parse(text) }
    }
}
