//! Claude Code's transcripts: which session each record belongs to.

mod content;
mod mapper;
mod record;
mod usage;

use std::collections::HashMap;
use std::io;

use sessionlog::SessionId;
use sessionlog::session::Parent;

use self::mapper::{Counted, Mapper};
use self::record::Record;
use super::header::{Header, fingerprint, session_id};
use super::input::{Input, Prefix};
use super::job::{Job, RecordReader};
use super::jsonl;
use super::recorder::parse_time;
use super::sink::{Sink, Source};
use crate::Result;

/// How many characters of a UUID set it apart well enough for a name.
const SHORT_ID_CHARS: usize = 8;

fn short(id: &str) -> &str {
    &id[..id.floor_char_boundary(SHORT_ID_CHARS)]
}

/// A sub-agent's records carry its parent's `sessionId`, so it takes both ids to name it.
fn subagent_id(source_session_id: &str, agent_id: &str) -> SessionId {
    session_id(&format!("agent-{agent_id}.{}", short(source_session_id)))
}

fn is_uuid(name: &str) -> bool {
    name.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && name.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

/// Reads up to the first record of the conversation.
pub(super) fn header(input: &Input) -> io::Result<Header> {
    let (mut named, mut agent, mut workspace, mut started) =
        (String::new(), String::new(), String::new(), None);
    let mut lines = jsonl::lines(input)?;
    'lines: while let Some(line) = jsonl::next_line(&mut lines)? {
        for record in jsonl::records::<Record>(&line).flatten().map(|record| record.value) {
            started = started.or_else(|| parse_time(&record.timestamp));
            if named.is_empty() {
                named = record.session_id.into();
            }
            if !record.uuid.is_empty() || !record.cwd.is_empty() {
                agent = if record.is_sidechain { record.agent_id.into() } else { agent };
                workspace = record.cwd.into();
                break 'lines;
            }
        }
    }
    // A resumed session's file starts with records that still name the session that they came from.
    let stem = input.stem();
    let names_stem = |rest: &str| rest.split('"').nth(1) == Some(&stem);
    let is_named_by_file = is_uuid(&stem) || input.tail()?.split("\"sessionId\":").skip(1).any(names_stem);
    let id = match (agent.is_empty(), named.is_empty() || is_named_by_file) {
        (false, _) => subagent_id(&named, &agent),
        (true, true) => session_id(&stem),
        (true, false) => session_id(&named),
    };
    let parent =
        Some(session_id(&named)).filter(|parent| !named.is_empty() && *parent != id).map(Parent::new);
    Ok(Header { id, stand_in: Some(session_id(&stem)), workspace, parent, started })
}

pub(super) fn import(job: &mut Job<'_>, header: Header, input: &Input) -> Result<()> {
    let mut file = File {
        input,
        main: Lane::open(job, header, input)?,
        sidechains: Vec::new(),
        lane_of: HashMap::new(),
        active: Vec::new(),
        is_subagent: None,
        counted: Counted::default(),
    };
    job.read_jsonl(input, &mut file)?;
    file.sidechains.into_iter().chain([file.main]).try_for_each(|lane| lane.sink.finish(job))
}

/// One session of a file.
struct Lane {
    mapper: Mapper,
    sink: Sink,
}

impl Lane {
    fn open(job: &mut Job<'_>, header: Header, input: &Input) -> Result<Self> {
        let started = header.started;
        let sink = Sink::open(job, header, input)?;
        Ok(Self { mapper: Mapper::new(sink.id().clone(), started), sink })
    }
}

struct File<'a> {
    input: &'a Input,
    main: Lane,
    /// Version 1 wrote sub-agents into their parent's file. Each becomes a session of its own.
    sidechains: Vec<Lane>,
    /// Indexes into `sidechains`, by the uuid of each of their records and by `agentId`.
    lane_of: HashMap<u64, usize>,
    /// The sidechains that have had records since the main lane's last.
    active: Vec<usize>,
    is_subagent: Option<bool>,
    counted: Counted,
}

impl File<'_> {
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
        let parent = &mut self.main.mapper.recorder;
        let call_id = root.message.content.0.first().and_then(|prompt| parent.call_with_prompt(&prompt.text));
        let header = Header {
            id: match &*root.agent_id {
                "" => session_id(&format!("agent-{}.{}", self.sidechains.len() + 1, self.main.sink.id())),
                agent_id => subagent_id(&root.session_id, agent_id),
            },
            stand_in: None,
            workspace: root.cwd.to_string(),
            parent: Some(Parent::new(self.main.sink.id()).call_id(call_id.clone())),
            started: parse_time(&root.timestamp),
        };
        let lane = Lane::open(job, header, self.input)?;
        parent.begin(&root.timestamp, false);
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
        let kind = record.full_kind();
        let source = Source { kind: &kind, text, prefix };
        let is_in_tree = !record.uuid.is_empty();
        let is_inline = is_in_tree
            && !*self.is_subagent.get_or_insert(record.is_sidechain && !record.agent_id.is_empty())
            && record.is_sidechain;
        if !is_inline {
            self.release_sidechains(job)?;
            let mapped = self.main.mapper.map(*record, text, &mut self.counted);
            return self.main.sink.accept(job, mapped, source);
        }
        let known_count = self.sidechains.len();
        let index = self.sidechain(job, &record)?;
        let lane = &mut self.sidechains[index];
        lane.sink.accept(job, lane.mapper.map(*record, text, &mut self.counted), source)?;
        if index == known_count {
            // The parent has its link to the new sub-agent to store.
            self.release_sidechains(job)?;
            self.main.sink.accept(job, self.main.mapper.recorder.take(), source)?;
        }
        Ok(())
    }

    fn sink(&mut self) -> &mut Sink {
        &mut self.main.sink
    }
}
