//! Which session each record of a file belongs to, and in which order they are mapped.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;

use sessionlog::session::Parent;
use sessionlog::{CallId, SessionId};

use super::mapper::{Counted, Mapper};
use super::record::Record;
use super::{OUTPUT_FOLDER, subagent_id};
use crate::import::header::{Header, fingerprint, session_id};
use crate::import::input::{Input, Prefix};
use crate::import::job::{Job, RecordReader};
use crate::import::ledger::Place;
use crate::import::recorder::parse_time;
use crate::import::sink::{Sink, Source};
use crate::{Result, loose, sessions};

/// How many records after a result its call is looked for. In recordings it is at most 5.
const LOOK_AHEAD: usize = 16;

pub(super) fn import(job: &mut Job<'_>, header: Header, input: &Input) -> Result<()> {
    let mut file = File {
        input,
        main: Lane::open(job, header, input)?,
        sidechains: Vec::new(),
        lane_of: HashMap::new(),
        reporters: HashMap::new(),
        active: Vec::new(),
        is_subagent: None,
        counted: Counted::default(),
        waiting: VecDeque::new(),
        early_results: Vec::new(),
    };
    job.read_jsonl(input, &mut file)?;
    file.read_waiting(job, true)?;
    file.sidechains.into_iter().chain([file.main]).try_for_each(|lane| lane.sink.finish(job))
}

/// One session of a file.
struct Lane {
    mapper: Mapper,
    sink: Sink,
}

impl Lane {
    fn open(job: &mut Job<'_>, header: Header, input: &Input) -> Result<Self> {
        let folders = output_folders(&header, input);
        let sink = Sink::open(job, header, input)?;
        Ok(Self { mapper: Mapper::new(sink.header(), folders), sink })
    }

    fn store(&mut self, job: &mut Job<'_>, source: Source<'_>) -> Result<()> {
        self.sink.accept(job, self.mapper.recorder.take(), source)
    }
}

/// `<session>.jsonl` has its outputs in `<session>/`, and so has `<session>/subagents/<agent>.jsonl`.
fn output_folders(header: &Header, input: &Input) -> Vec<PathBuf> {
    let Some(folder) = input.folder() else { return Vec::new() };
    let mut owners = vec![folder.join(input.stem()), folder.join(header.id.as_str())];
    owners.extend(header.parent.as_ref().map(|parent| folder.join(parent.session_id.as_str())));
    owners.extend(folder.parent().filter(|_| folder.ends_with("subagents")).map(Into::into));
    owners.iter().map(|owner| owner.join(OUTPUT_FOLDER)).collect()
}

/// A sub-agent whose records are copied into its parent's progress records.
struct Reporter {
    /// An index into `sidechains`.
    lane: usize,
    counted: Counted,
}

struct File<'a> {
    input: &'a Input,
    main: Lane,
    /// The sub-agents that are inside this file. Each becomes a session of its own.
    sidechains: Vec<Lane>,
    /// Indexes into `sidechains`, by the uuid of each of their records and by `agentId`.
    lane_of: HashMap<u64, usize>,
    /// `None` for a sub-agent that has a file of its own.
    reporters: HashMap<SessionId, Option<Reporter>>,
    /// The sidechains that have had records since the main lane's last.
    active: Vec<usize>,
    is_subagent: Option<bool>,
    counted: Counted,
    /// A result whose call has not come, and the records after it.
    waiting: VecDeque<(String, Prefix)>,
    /// Results that are put off until their calls, which are in `waiting`.
    early_results: Vec<(String, String)>,
}

impl File<'_> {
    fn unknown_call<'r>(&self, record: &'r Record<'_>) -> Option<&'r str> {
        record.answered_call().filter(|call_id| !self.counted.has_call(call_id))
    }

    /// Goes on as far as it is clear whether each result's call is still to come.
    fn read_waiting(&mut self, job: &mut Job<'_>, is_at_end: bool) -> Result<()> {
        while let Some((text, prefix)) = self.waiting.pop_front() {
            let record: Record = loose::parse(&text);
            if let Some(call_id) = self.unknown_call(&record) {
                let makes_call = |later: &str| {
                    later.contains(call_id) && loose::parse::<Record>(later).calls().any(|id| id == call_id)
                };
                if self.waiting.iter().any(|(later, _)| makes_call(later)) {
                    self.early_results.push((call_id.into(), text));
                    continue;
                } else if !is_at_end && self.waiting.len() < LOOK_AHEAD {
                    self.waiting.push_front((text, prefix));
                    return Ok(());
                }
            }
            self.route(job, record, &text, &prefix)?;
        }
        Ok(())
    }

    fn route<'a>(
        &mut self,
        job: &mut Job<'_>,
        record: Record<'a>,
        text: &'a str,
        prefix: &Prefix,
    ) -> Result<()> {
        let place = Place::Through(prefix);
        if record.progress.kind == "agent_progress"
            && !record.progress.agent_id.is_empty()
            && let Some(inner) = record.progress.record
        {
            return self.report(job, &record, inner.get(), place);
        }
        let is_in_tree = !record.uuid.is_empty();
        let is_inline = is_in_tree
            && !*self.is_subagent.get_or_insert(record.is_sidechain && !record.agent_id.is_empty())
            && record.is_sidechain;
        let known_count = self.sidechains.len();
        let index = if is_inline {
            Some(self.sidechain(job, &record)?)
        } else {
            self.release_sidechains(job)?;
            None
        };
        let lane = index.map_or(&mut self.main, |index| &mut self.sidechains[index]);
        let kind = record.full_kind();
        lane.mapper.map(record, text, &mut self.counted);
        // An early result is stored with its call, so that an interrupted import has both or neither.
        let mut text = loose::Text::from(text);
        let due: Vec<_> =
            self.early_results.extract_if(.., |(call_id, _)| self.counted.has_call(call_id)).collect();
        for (_, result) in due {
            lane.mapper.map(loose::parse(&result), &result, &mut self.counted);
            text.to_mut().extend(["\n", &result]);
        }
        let source = Source { kind: &kind, text: &text, place };
        lane.store(job, source)?;
        if index == Some(known_count) {
            // The parent has its link to the new sub-agent to store.
            self.release_sidechains(job)?;
            self.main.store(job, source)?;
        }
        Ok(())
    }

    /// Takes the record inside a progress record to its sub-agent's session.
    fn report(&mut self, job: &mut Job<'_>, outer: &Record<'_>, text: &str, place: Place<'_>) -> Result<()> {
        let id = subagent_id(&outer.session_id, &outer.progress.agent_id);
        if !self.reporters.contains_key(&id) {
            let reporter = self.start_reporter(job, outer, &id)?;
            self.reporters.insert(id.clone(), reporter);
        }
        let is_new = self.counted.add_record(&outer.uuid);
        let Some(Some(reporter)) = self.reporters.get_mut(&id).filter(|_| is_new) else {
            self.release_sidechains(job)?;
            return self.main.store(job, Source { kind: "progress", text, place });
        };
        let mut record: Record = loose::parse(text);
        record.session_id.clone_from(&outer.session_id);
        record.forked_from = outer.forked_from;
        if record.timestamp.is_empty() {
            record.timestamp.clone_from(&outer.timestamp);
        }
        let (lane, kind) = (&mut self.sidechains[reporter.lane], record.full_kind());
        lane.mapper.map(record, text, &mut reporter.counted);
        if !self.active.contains(&reporter.lane) {
            self.active.push(reporter.lane);
        }
        lane.store(job, Source { kind: &kind, text, place })
    }

    fn start_reporter(
        &mut self,
        job: &mut Job<'_>,
        first: &Record<'_>,
        id: &SessionId,
    ) -> Result<Option<Reporter>> {
        let stored =
            job.store.reader(sessions::current_id(job.store, id)).and_then(|session| session.summary());
        if job.shared.planned.contains(id)
            || stored.is_ok_and(|it| !sessions::is_from_progress(&it.provenance))
        {
            return Ok(None);
        }
        let call_id = Some(&*first.parent_call_id).filter(|id| !id.trim().is_empty()).map(CallId::from);
        let header = Header { from_progress: true, ..self.child_header(id.clone(), first, call_id) };
        self.sidechains.push(Lane::open(job, header, self.input)?);
        Ok(Some(Reporter { lane: self.sidechains.len() - 1, counted: Counted::default() }))
    }

    fn child_header(&self, id: SessionId, first: &Record<'_>, call_id: Option<CallId>) -> Header {
        Header {
            workspace: first.cwd.to_string(),
            parent: Some(Parent::new(self.main.sink.id()).call_id(call_id)),
            started: parse_time(&first.timestamp),
            agent_version: first.version.to_string(),
            ..Header::with_id(id)
        }
    }

    /// The sidechain that a record belongs to, which it starts if it is a new root.
    fn sidechain(&mut self, job: &mut Job<'_>, record: &Record<'_>) -> Result<usize> {
        let keys = [&record.uuid, &record.agent_id, &record.parent_uuid];
        let known =
            keys.iter().filter(|key| !key.is_empty()).find_map(|key| self.lane_of.get(&fingerprint(key)));
        let is_orphan = !record.parent_uuid.is_empty() && record.agent_id.is_empty();
        let index = match known.copied().or(self.sidechains.len().checked_sub(1).filter(|_| is_orphan)) {
            Some(index) => index,
            None => self.start_sidechain(job, record)?,
        };
        self.lane_of.extend([&record.uuid, &record.agent_id].map(|key| (fingerprint(key), index)));
        if !self.active.contains(&index) {
            self.active.push(index);
        }
        Ok(index)
    }

    /// Opens a sub-agent's session, and leaves the link to it in the main lane's recorder.
    fn start_sidechain(&mut self, job: &mut Job<'_>, root: &Record<'_>) -> Result<usize> {
        let prompt = root.message.content.0.first();
        let call_id = prompt.and_then(|prompt| self.main.mapper.recorder.call_with_prompt(&prompt.text));
        let id = match &*root.agent_id {
            "" => session_id(&format!("agent-{}.{}", self.sidechains.len() + 1, self.main.sink.first_id())),
            agent_id => subagent_id(&root.session_id, agent_id),
        };
        let lane = Lane::open(job, self.child_header(id, root, call_id.clone()), self.input)?;
        let parent = &mut self.main.mapper.recorder;
        parent.begin(parse_time(&root.timestamp), false);
        parent.hand_off(call_id.as_ref().map(|id| id.as_str()), lane.sink.id());
        self.sidechains.push(lane);
        Ok(self.sidechains.len() - 1)
    }

    /// Comes before each record of the main lane, whose progress vouches for all of the file before it.
    fn release_sidechains(&mut self, job: &mut Job<'_>) -> Result<()> {
        self.active.drain(..).try_for_each(|index| self.sidechains[index].sink.release(job))
    }
}

impl RecordReader for File<'_> {
    type Record<'a> = Box<Record<'a>>;

    fn read<'a>(
        &mut self,
        job: &mut Job<'_>,
        record: Box<Record<'a>>,
        text: &'a str,
        prefix: &Prefix,
    ) -> Result<()> {
        job.shared.novelties.note_version(job.format, &record.version);
        if self.waiting.is_empty() && self.unknown_call(&record).is_none() {
            return self.route(job, *record, text, prefix);
        }
        self.waiting.push_back((text.into(), prefix.clone()));
        self.read_waiting(job, false)
    }

    fn follows_known_record(&self, record: &Box<Record<'_>>) -> Option<bool> {
        let parent = &*record.parent_uuid;
        let is_waiting = || self.waiting.iter().any(|(text, _)| text.contains(parent));
        (!record.uuid.is_empty())
            .then(|| parent.is_empty() || self.counted.has_record(parent) || is_waiting())
    }

    fn sink(&mut self) -> &mut Sink {
        &mut self.main.sink
    }
}
