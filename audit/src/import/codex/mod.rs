//! Codex's rollouts.

mod items;
mod lineage;
mod mapper;
mod outcome;
mod pages;
mod prompts;
mod record;
mod runs;
mod usage;

use std::ops::ControlFlow;
use std::path::PathBuf;

use sessionlog::session::Parent;

use self::lineage::Lineage;
use self::mapper::Mapper;
use self::record::{Item, Record};
use super::agent::{Agent, Growth, Profile, folder};
use super::header::{Header, session_id};
use super::input::{Input, Prefix};
use super::job::{Job, RecordReader};
use super::jsonl;
use super::ledger::Place;
use super::recorder::parse_time;
use super::sink::{Sink, Source};
use crate::Result;
use crate::calls::tools::Tool;
use crate::loose::{self, Members, first_of};

/// Where in its home Codex keeps rollouts.
const FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];
/// The records whose content is in a `payload`.
const ENVELOPES: [&str; 6] =
    ["session_meta", "turn_context", "response_item", "event_msg", "compacted", "token_usage_record"];

static PROFILE: Profile = Profile {
    name: "codex",
    revision: 2,
    newest_version: "0.169.0",
    growth: Growth::Appended,
    has_unmarked_copies: false,
    tools: &[
        ("shell", Tool::Shell),
        ("shell_command", Tool::Shell),
        ("exec_command", Tool::Shell),
        ("local_shell", Tool::Shell),
        ("write_stdin", Tool::Keys),
        ("exec", Tool::Script),
        ("apply_patch", Tool::Patch),
        ("view_image", Tool::Read),
        ("list_dir", Tool::List),
        ("web_search", Tool::Web),
    ],
    known_shapes: &[
        "world_state",
        "inter_agent_communication*",
        "response_item/agent_message",
        "response_item/ghost_snapshot",
        "event_msg/item_completed",
        "event_msg/task_complete",
        "event_msg/turn_aborted",
        "event_msg/collab_*",
        "event_msg/dynamic_tool_call_*",
        "event_msg/web_search_end",
        "event_msg/image_generation_end",
        "event_msg/thread_settings_applied",
        "event_msg/sub_agent_activity",
        "event_msg/entered_review_mode",
        "event_msg/exited_review_mode",
        "event_msg/view_image_tool_call",
        "event_msg/undo_completed",
        "payload.metadata",
        "payload.tools",
        "payload.result",
        "payload.revised_prompt",
    ],
};

pub(super) struct Codex;

impl Agent for Codex {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn recognises(&self, record: &Members<'_>) -> bool {
        match &*record.text("type") {
            "" => {
                record.has("record_type")
                    || ["id", "timestamp", "instructions"].iter().all(|key| record.has(key))
            }
            "message" => {
                let part = record.get("content").and_then(|content| loose::find(content, &["0", "type"]));
                part.is_some_and(|kind| matches!(kind.get(), "\"input_text\"" | "\"output_text\""))
            }
            kind => items::is_call(kind) || (ENVELOPES.contains(&kind) && record.has("payload")),
        }
    }

    fn usual_folders(&self) -> Vec<PathBuf> {
        folder("CODEX_HOME", ".codex").iter().flat_map(|home| FOLDERS.map(|name| home.join(name))).collect()
    }

    fn header(&self, input: &Input) -> Result<Header> {
        Ok(Meta::read(input)?.header)
    }

    fn import(&self, job: &mut Job<'_>, mut header: Header, input: &Input) -> Result<()> {
        let meta = Meta::read(input)?;
        header.alone = (!meta.base_id.is_empty()).then(|| input.clone());
        let (input, has_base) = pages::joined(job, input, &meta)?;
        let lineage = Lineage::new(&meta.thread_id, meta.header.parent.is_some(), has_base);
        let sink = Sink::open(job, header, &input)?;
        let mut file = File { mapper: Mapper::new(sink.header(), lineage), sink, held: None, ordinal: None };
        job.read_jsonl(&input, &mut file)?;
        file.release_held(job, None)?;
        file.sink.finish(job)
    }
}

/// What a rollout's `session_meta` says. That is its first record, unless it was lost.
#[derive(Clone)]
struct Meta {
    header: Header,
    thread_id: String,
    /// The rollout that it goes on from, and the ordinal before which that is cut.
    base_id: String,
    base_end: Option<i64>,
}

impl Meta {
    fn read(input: &Input) -> Result<Self> {
        let header = Header::new(&input.stem());
        let mut meta = Self { header, thread_id: String::new(), base_id: String::new(), base_end: None };
        jsonl::scan_start(input, |text| {
            let record: Record = loose::parse(text);
            meta.header.started = meta.header.started.or_else(|| parse_time(&record.timestamp));
            let names_session = matches!(&*record.kind, "session_meta" | "");
            let item = record.into_item(text);
            if names_session && meta.thread_id.is_empty() && !item.id.is_empty() {
                meta.name(&item);
            }
            let Some(workspace) = workspace(&item) else { return ControlFlow::Continue(()) };
            meta.header.workspace = runs::directory(workspace).into();
            ControlFlow::Break(())
        })?;
        Ok(meta)
    }

    fn name(&mut self, item: &Item<'_>) {
        self.thread_id = item.id.to_string();
        self.base_id = item.history_base.thread_id.to_string();
        self.base_end = item.history_base.end_ordinal;
        let header = &mut self.header;
        header.stand_in = Some(std::mem::replace(&mut header.id, session_id(&item.id)));
        header.agent_version = item.cli_version.to_string();
        header.repository = item.git.repository_url.to_string();
        let spawned_by = &item.source.subagent.thread_spawn.parent_thread_id;
        let parent = first_of([spawned_by, &item.parent_thread_id, &item.forked_from_id]);
        header.parent = (!parent.is_empty()).then(|| Parent::new(session_id(parent)));
    }
}

/// The old layout names its directory only in the context that it gives the model.
fn workspace<'a>(item: &'a Item<'_>) -> Option<&'a str> {
    let in_context = || {
        let context = item.content.0.first()?.text.strip_prefix("<environment_context>")?;
        Some(context.split_once("<cwd>")?.1.split_once("</cwd>")?.0)
    };
    if item.cwd.is_empty() { in_context() } else { Some(&item.cwd) }
}

struct File {
    mapper: Mapper,
    sink: Sink,
    /// A user message. Only the record after it shows whether a person typed it.
    held: Option<(String, Prefix)>,
    /// That of the latest record.
    ordinal: Option<i64>,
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
        if record.kind == "session_meta" {
            // A page starts here. Noting how far the last one went lets that file be imported again by itself.
            self.sink.flush(job)?;
        }
        let kind = match &*record.payload.kind {
            "" => record.kind.clone(),
            detail => format!("{}/{detail}", record.kind).into(),
        };
        self.sink.accept(
            job,
            self.mapper.map(record, text),
            Source { kind: &kind, text, place: Place::Through(prefix) },
        )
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
        self.ordinal = record.ordinal;
        if record.kind == "response_item" && record.payload.role == "user" {
            self.held = Some((text.into(), prefix.clone()));
            return Ok(());
        }
        self.map(job, *record, text, prefix)
    }

    fn follows_known_record(&self, record: &Box<Record<'_>>) -> Option<bool> {
        Some(record.ordinal? <= self.ordinal?.saturating_add(1))
    }

    fn sink(&mut self) -> &mut Sink {
        &mut self.sink
    }
}

impl<'a> Record<'a> {
    fn into_item(self, text: &'a str) -> Item<'a> {
        if ENVELOPES.contains(&&*self.kind) { self.payload } else { loose::parse(text) }
    }
}
