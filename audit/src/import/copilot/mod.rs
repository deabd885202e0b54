//! Copilot CLI's events. Sub-agents share their parent's file, and a rewind cuts it short.

mod mapper;
mod usage;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use sessionlog::CallId;
use sessionlog::session::Parent;

use self::mapper::{Event, Mapper};
use super::agent::{Agent, Growth, Profile, folder};
use super::header::{Header, session_id};
use super::input::{Input, Prefix};
use super::job::{Job, RecordReader};
use super::jsonl;
use super::lane::{Fact, Lane};
use super::recorder::parse_time;
use super::sink::Sink;
use crate::Result;
use crate::calls::tools::Tool;
use crate::loose::{self, Members};

const FOLDER: &str = "session-state";

static PROFILE: Profile = Profile {
    name: "copilot-cli",
    revision: 1,
    newest_version: "1.0.78",
    growth: Growth::Rewritten,
    has_unmarked_copies: false,
    tools: &[
        ("bash", Tool::Shell),
        ("powershell", Tool::Shell),
        ("write_bash", Tool::Keys),
        ("write_powershell", Tool::Keys),
        ("view", Tool::Read),
        ("rg", Tool::Search),
        ("create", Tool::Write),
        ("edit", Tool::Write),
    ],
    known_shapes: &[
        "session.*",
        "subagent.*",
        "hook.*",
        "skill.*",
        "tool.user_requested",
        "assistant.reasoning",
        "data.transformedContent",
        "data.reasoningOpaque",
        "data.encryptedContent",
        "data.attachments",
        "data.phase",
    ],
};

pub(super) struct CopilotCli;

impl Agent for CopilotCli {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn recognises(&self, record: &Members<'_>) -> bool {
        let is_own_type =
            matches!(&*record.text("type"), "session.start" | "user.message" | "assistant.message");
        is_own_type && record.has("data") && record.has("id")
    }

    fn usual_folders(&self) -> Vec<PathBuf> {
        Vec::from_iter(folder("COPILOT_HOME", ".copilot").map(|home| home.join(FOLDER)))
    }

    /// The folders inside a session's hold checkpoints and the agent's own files.
    fn is_side_folder(&self, path: &Path) -> bool {
        path.ancestors().nth(2).is_some_and(|it| it.ends_with(FOLDER))
    }

    fn header(&self, input: &Input) -> Result<Header> {
        // Every session's file has the same name, in a folder that is named for it.
        let folder = input.folder().filter(|_| input.stem() == "events");
        let name = folder.and_then(|it| Some(it.file_name()?.to_string_lossy().into_owned()));
        let mut header = Header::new(&name.unwrap_or_else(|| input.stem()));
        jsonl::scan_start(input, |text| {
            let Event { timestamp, data, .. } = loose::parse(text);
            if !data.session_id.is_empty() {
                header.id = session_id(&data.session_id);
            }
            header.started = parse_time(&timestamp);
            header.workspace = data.context.cwd.into();
            header.repository = data.context.repository.into();
            header.agent_version = data.version.into();
            ControlFlow::Break(())
        })?;
        Ok(header)
    }

    fn import(&self, job: &mut Job<'_>, header: Header, input: &Input) -> Result<()> {
        let main = Lane::open(job, header, input)?;
        let mut file =
            File { input, main, agents: BTreeMap::new(), mapper: Mapper::default(), record_count: 0 };
        job.read_jsonl(input, &mut file)?;
        file.agents.into_values().chain([file.main]).try_for_each(|lane| lane.sink.finish(job))
    }
}

struct File<'a> {
    input: &'a Input,
    main: Lane,
    /// The sub-agents by their id, which is that of the call that started them.
    agents: BTreeMap<String, Lane>,
    mapper: Mapper,
    record_count: u64,
}

impl File<'_> {
    fn start_agent(&mut self, job: &mut Job<'_>, agent_id: &str, fact: Fact<'_>) -> Result<()> {
        let parent = &self.main.sink;
        let call_id = self.main.recorder.open_tool(agent_id).map(|_| agent_id);
        let header = Header {
            id: session_id(&format!("agent-{agent_id}.{:.8}", parent.first_id().as_str())),
            parent: Some(Parent::new(parent.id()).call_id(call_id.map(CallId::from))),
            started: fact.time,
            ..parent.header().clone()
        };
        let lane = Lane::open(job, header, self.input)?;
        let fact = Fact { key: &format!("{agent_id}/handoff"), ..fact };
        self.main.record(job, fact, |recorder| recorder.hand_off(call_id, lane.sink.id()))?;
        self.agents.insert(agent_id.into(), lane);
        Ok(())
    }
}

impl RecordReader for File<'_> {
    type Record<'a> = Box<Event<'a>>;

    fn read<'a>(
        &mut self,
        job: &mut Job<'_>,
        event: Box<Event<'a>>,
        text: &'a str,
        _: &Prefix,
    ) -> Result<()> {
        self.record_count += 1;
        let key = if event.id.is_empty() { self.record_count.to_string() } else { event.id.to_string() };
        let fact = Fact { key: &key, kind: &event.kind, text, time: parse_time(&event.timestamp) };
        let agent_id = &*event.agent_id;
        if !agent_id.is_empty() && !self.agents.contains_key(agent_id) {
            self.start_agent(job, agent_id, fact)?;
        }
        let lane = self.agents.get_mut(agent_id).unwrap_or(&mut self.main);
        lane.record(job, fact, |recorder| self.mapper.map(recorder, &event))?;
        match &*event.kind {
            // The shutdown's totals include the sub-agents' tokens, so those are all the parent's.
            "assistant.message" => {
                let model = lane.recorder.model().to_owned();
                self.main.record(job, Fact { key: &format!("{key}/usage"), ..fact }, |recorder| {
                    self.mapper.meter.message(recorder, &model, event.data.output_tokens);
                })
            }
            "subagent.completed" | "subagent.failed" => lane.sink.release(job),
            _ => Ok(()),
        }
    }

    fn sink(&mut self) -> &mut Sink {
        &mut self.main.sink
    }
}
