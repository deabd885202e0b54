//! What `opencode export` writes: one document, whose messages and parts change in place.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use sessionlog::Actor;
use sessionlog::compaction::Continuation;
use sessionlog::imports::{FileAction, FileChange};
use sessionlog::replies::{AssistantReply, Block, BlockKind};
use sessionlog::session::{Parent, TitleSource};
use sessionlog::turns::{Origin, TurnCanceled, TurnError};

use super::agent::{Agent, Growth, Profile, folder};
use super::header::{Header, session_id};
use super::input::{Input, Prefix};
use super::job::{Job, RecordReader};
use super::jsonl;
use super::lane::{Fact, Lane};
use super::novelties::numbers;
use super::recorder::{
    CallResult, Outcome, Recorder, Ruling, Tokens, file_change, join_text, known_cost, or_unknown,
    time_of_millis,
};
use super::sink::Sink;
use crate::Result;
use crate::calls::tools::Tool;
use crate::loose::{self, Count, Members, Raw, Text, first_of, shapes};

/// From this version on, `output` leaves out the reasoning.
const REASONING_APART_SINCE: [u64; 3] = [1, 3, 16];
const HOW_TO_EXPORT: &str = "OpenCode's database is not read. List its sessions with `opencode session list`, \
    save each with `opencode export ID > ID.json`, and import those files";

static PROFILE: Profile = Profile {
    name: "opencode",
    revision: 1,
    newest_version: "1.4.3",
    growth: Growth::Rewritten,
    has_unmarked_copies: false,
    tools: &[
        ("bash", Tool::Shell),
        ("read", Tool::Read),
        ("list", Tool::List),
        ("edit", Tool::Write),
        ("multiedit", Tool::Write),
        ("write", Tool::Write),
        ("webfetch", Tool::Web),
    ],
    known_shapes: &[
        "part/patch",
        "part/snapshot",
        "part/compaction",
        "part/agent",
        "part/subtask",
        "part/retry",
        "info.system",
        "info.tools",
        "part.metadata",
    ],
};

shapes! {
    struct Document<'a> {
        "info" => info: Raw<'a>,
        "messages" => messages: Vec<Message<'a>>,
    }

    struct Message<'a> {
        "info" => info: Raw<'a>,
        "parts" => parts: Vec<Raw<'a>>,
    }

    /// What is said of the session, or of a message.
    struct Info<'a> {
        "id" => id: Text<'a>,
        "parentID" => parent_id: Text<'a>,
        "directory" => directory: Text<'a>,
        "title" => title: Text<'a>,
        "version" => version: Text<'a>,
        "time" => time: Times,
        "role" => role: Text<'a>,
        "modelID" => model: Text<'a>,
        "providerID" => provider: Text<'a>,
        "path" => path: Members<'a>,
        "tokens" => tokens: Usage,
        "cost" => cost: Raw<'a>,
        "finish" => finish: Text<'a>,
        "error" => error: Members<'a>,
        /// On a user's message the key holds whole files as diffs, which the calls have too.
        "summary" => is_summary: bool,
        ..other except ["sessionID", "agent", "mode", "model", "variant"]
    }

    struct Times {
        "created" => created: Count,
        "completed" => completed: Count,
        "start" => start: Count,
        "end" => end: Count,
    }

    struct Usage {
        "total" => total: Count,
        "input" => input: Count,
        "output" => output: Count,
        "reasoning" => reasoning: Count,
        "cache" => cache: Cache,
    }

    struct Cache {
        "read" => read: Count,
        "write" => write: Count,
    }

    struct Part<'a> {
        "id" => id: Text<'a>,
        "type" => kind: Text<'a>,
        "text" => text: Text<'a>,
        "synthetic" => is_synthetic: bool,
        "url" => url: Text<'a>,
        "time" => time: Times,
        "callID" => call_id: Text<'a>,
        "tool" => tool: Text<'a>,
        "state" => state: State<'a>,
        "tokens" => tokens: Usage,
        "cost" => cost: Raw<'a>,
        ..other except ["sessionID", "messageID", "snapshot", "reason"]
    }

    struct State<'a> {
        "status" => status: Text<'a>,
        "input" => input: Raw<'a>,
        "output" => output: Text<'a>,
        "error" => error: Text<'a>,
        "time" => time: Times,
        "metadata" => metadata: Metadata<'a>,
        "attachments" => attachments: Vec<Members<'a>>,
        ..other except ["title", "raw"]
    }

    struct Metadata<'a> {
        "exit" => exit_code: Option<i64>,
        "sessionId" => child_id: Text<'a>,
        "diff" => diff: Text<'a>,
        "files" => files: Vec<Members<'a>>,
        ..other except [
            "count", "description", "diagnostics", "dir", "exists", "filediff", "filepath", "loaded", "matches", "model",
            "name", "output", "preview", "todos", "truncated",
        ]
    }
}

pub(super) struct OpenCode;

impl Agent for OpenCode {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn recognises(&self, record: &Members<'_>) -> bool {
        record.has("messages") && record.read::<Info>("info").id.starts_with("ses")
    }

    fn usual_folders(&self) -> Vec<PathBuf> {
        Vec::from_iter(folder("XDG_DATA_HOME", ".local/share").map(|data| data.join("opencode")))
    }

    /// Its data folder holds programs, snapshots and a file for each row, and no export.
    fn is_side_folder(&self, path: &Path) -> bool {
        path.parent().is_some_and(|it| it.ends_with("share/opencode") || it.join("opencode.db").exists())
    }

    fn advice(&self, path: &Path) -> Option<&'static str> {
        path.ends_with("opencode.db").then_some(HOW_TO_EXPORT)
    }

    fn header(&self, input: &Input) -> Result<Header> {
        let mut header = Header::new(&input.stem());
        jsonl::scan_start(input, |text| {
            let info: Info = loose::read(loose::parse::<Document>(text).info);
            if info.id.is_empty() {
                return ControlFlow::Continue(());
            }
            header.id = session_id(&info.id);
            header.parent = (!info.parent_id.is_empty()).then(|| Parent::new(session_id(&info.parent_id)));
            header.started = time_of_millis(info.time.created);
            header.workspace = info.directory.into();
            header.agent_version = info.version.into();
            ControlFlow::Break(())
        })?;
        Ok(header)
    }

    fn import(&self, job: &mut Job<'_>, header: Header, input: &Input) -> Result<()> {
        let mut file = File { lane: Lane::open(job, header, input)?, is_copy: false };
        job.read_jsonl(input, &mut file)?;
        file.lane.sink.finish(job)
    }
}

struct File {
    lane: Lane,
    /// Whether the current message is older than the session, as those that a fork copies are.
    is_copy: bool,
}

impl RecordReader for File {
    type Record<'a> = Document<'a>;

    fn read<'a>(&mut self, job: &mut Job<'_>, document: Document<'a>, _: &'a str, _: &Prefix) -> Result<()> {
        let (info, text) = (loose::read::<Info>(document.info), document.info.map_or("", |raw| raw.get()));
        let fact = Fact { key: "info", kind: "info", text, time: None };
        self.record(job, fact, Recorder::keep)?;
        for (index, message) in document.messages.iter().enumerate() {
            self.message(job, message, index)?;
        }
        self.is_copy = false;
        let key = format!("title/{}", info.title.len());
        self.record(job, Fact { key: &key, ..fact }, |it| it.set_title(&info.title, TitleSource::Generated))
    }

    fn sink(&mut self) -> &mut Sink {
        &mut self.lane.sink
    }
}

impl File {
    fn record(&mut self, job: &mut Job<'_>, fact: Fact<'_>, map: impl FnOnce(&mut Recorder)) -> Result<()> {
        self.lane.record(job, fact, |recorder| {
            if self.is_copy {
                recorder.inherit();
            }
            map(recorder);
        })
    }

    fn message(&mut self, job: &mut Job<'_>, message: &Message<'_>, index: usize) -> Result<()> {
        let info: Info = loose::read(message.info);
        let id = if info.id.is_empty() { format!("message-{index}") } else { info.id.to_string() };
        let time = time_of_millis(info.time.created);
        self.is_copy = time.is_some() && time < self.lane.sink.header().started;
        let fact = Fact { key: &id, kind: "message", text: message.info.map_or("", |raw| raw.get()), time };
        let mut parts: Vec<(&str, Part)> =
            message.parts.iter().flatten().map(|it| (it.get(), loose::parse(it.get()))).collect();
        // Some servers give all calls of a reply one id. The later ones go by their part's.
        let mut call_ids = HashSet::new();
        for (_, part) in &mut parts {
            if !call_ids.insert(part.call_id.clone()) {
                part.call_id = Text::default();
            }
        }
        let is_user = info.role == "user";
        self.record(job, fact, |recorder| {
            recorder.keep_fields("info.", &info.other);
            recorder.set_directory(&info.path.text("cwd"));
            recorder.set_model(&info.model, &info.provider);
            if is_user {
                prompt(recorder, &id, &parts);
            }
        })?;
        // A message may still be on its way, and a later export then has more of it.
        let is_live = info.time.completed.value == 0;
        let mut step_count = 0;
        for (index, (text, part)) in parts.iter().enumerate() {
            let key = if part.id.is_empty() { format!("{id}/{index}") } else { part.id.to_string() };
            let fact = Fact { key: &key, kind: &format!("part/{}", part.kind), text, time };
            match &*part.kind {
                "text" if is_user => {}
                "file" if is_user && part.url.starts_with("data:") => {}
                "file" => self.record(job, fact, Recorder::keep)?,
                "text" | "reasoning" => {
                    let is_partial = is_live && part.time.start.value > 0 && part.time.end.value == 0;
                    let key = if is_partial { format!("{key}/start") } else { key.clone() };
                    self.record(job, Fact { key: &key, ..fact }, |recorder| say(recorder, &id, &info, part))?;
                }
                "tool" if is_live && part.state.status == "pending" => {}
                "tool" => self.record(job, fact, |recorder| call(recorder, &id, &info, part, &key))?,
                "step-start" => {}
                "step-finish" => {
                    // The first replaces the message's own figures, if an earlier export had only those.
                    let request_id = if step_count == 0 { &id } else { &key };
                    step_count += 1;
                    self.usage(job, fact, request_id, &info, (&part.tokens, part.cost))?;
                }
                _ => self.record(job, fact, Recorder::keep_unknown)?,
            }
        }
        if step_count == 0 {
            self.usage(
                job,
                Fact { key: &format!("{id}/usage"), ..fact },
                &id,
                &info,
                (&info.tokens, info.cost),
            )?;
        }
        for (index, (text, part)) in parts.iter().enumerate() {
            if matches!(&*part.state.status, "completed" | "error") {
                let key = if part.id.is_empty() { format!("{id}/{index}") } else { part.id.to_string() };
                let time = time_of_millis(part.state.time.end).or(time);
                let fact = Fact { key: &format!("{key}/result"), kind: "part/tool", text, time };
                self.record(job, fact, |recorder| result(recorder, part, &key))?;
            }
        }
        let time = time_of_millis(info.time.completed).or(time);
        self.record(job, Fact { key: &format!("{id}/end"), time, ..fact }, |recorder| end(recorder, &info))
    }

    fn usage(
        &mut self,
        job: &mut Job<'_>,
        fact: Fact<'_>,
        request_id: &str,
        info: &Info<'_>,
        (usage, cost): (&Usage, Raw<'_>),
    ) -> Result<()> {
        let is_new_version = *numbers(&self.lane.sink.header().agent_version) >= REASONING_APART_SINCE[..];
        self.record(job, fact, |recorder| {
            let counts = [
                usage.total,
                usage.input,
                usage.output,
                usage.reasoning,
                usage.cache.read,
                usage.cache.write,
            ];
            let [total, uncached_input, output, reasoning, cache_read, cache_write] = recorder.counts(counts);
            let mut tokens = Tokens { uncached_input, output, cache_read, cache_write };
            let is_apart =
                if total > 0 { total > tokens.input().saturating_add(output) } else { is_new_version };
            if is_apart {
                tokens.output = output.saturating_add(reasoning);
            }
            if tokens != Tokens::default() {
                let report = recorder.tokens_report(&info.model, true, tokens).reasoning_tokens(reasoning);
                recorder.push(report.request_id(request_id).cost(known_cost(cost)), Actor::system());
            }
        })
    }
}

fn prompt(recorder: &mut Recorder, id: &str, parts: &[(&str, Part<'_>)]) {
    let (mut typed, mut injected, mut media) = (String::new(), String::new(), Vec::new());
    for (_, part) in parts {
        join_text(if part.is_synthetic { &mut injected } else { &mut typed }, &*part.text);
        media.extend(recorder.media_at(&part.url));
    }
    if typed.is_empty() && media.is_empty() {
        recorder.start_turn(id);
    } else {
        recorder.prompt(id, typed, media);
    }
    if !injected.is_empty() {
        recorder.user_message(Origin::Injected, injected, Vec::new());
    }
}

fn say(recorder: &mut Recorder, message_id: &str, info: &Info<'_>, part: &Part<'_>) {
    recorder.keep_fields("part.", &part.other);
    if part.text.is_empty() {
        return;
    }
    if part.kind == "text" && info.is_summary {
        return recorder.compact(message_id, Continuation::new(&*part.text));
    }
    let kind = if part.kind == "text" { BlockKind::Text } else { BlockKind::Reasoning };
    recorder.reply(AssistantReply::new(message_id, [Block::new(kind).text(&*part.text)]).model(&*info.model));
}

fn call_id<'a>(part: &'a Part<'_>, key: &'a str) -> &'a str {
    if part.call_id.trim().is_empty() { key } else { part.call_id.trim() }
}

fn call(recorder: &mut Recorder, message_id: &str, info: &Info<'_>, part: &Part<'_>, key: &str) {
    recorder.keep_fields("part.", &part.other);
    let input = part.state.input.map_or("{}", |raw| raw.get());
    let block = Block::of_call(call_id(part, key), or_unknown(&part.tool), input);
    recorder.reply(AssistantReply::new(message_id, [block]).model(&*info.model));
}

fn result(recorder: &mut Recorder, part: &Part<'_>, key: &str) {
    let (state, call_id) = (&part.state, call_id(part, key));
    recorder.keep_fields("part.state.", &state.other);
    recorder.keep_fields("part.state.metadata.", &state.metadata.other);
    let (error, exit_code) = (state.error.trim_start_matches("Error: "), state.metadata.exit_code);
    let (outcome, ruling) = if state.status == "completed" {
        (if exit_code.is_none_or(|code| code == 0) { Outcome::Succeeded } else { Outcome::Failed }, None)
    } else if error.starts_with("The user rejected permission") {
        (
            Outcome::Denied,
            Some(Ruling::refused_by_user("", error.split_once("feedback:").map_or("", |it| it.1))),
        )
    } else if error.starts_with("The user has specified a rule") {
        (Outcome::Denied, Some(Ruling::refused_by_system("rule", "a permission rule denies it")))
    } else if error.starts_with("Tool execution aborted") {
        (Outcome::Stopped, None)
    } else {
        (Outcome::Failed, None)
    };
    if !state.metadata.child_id.is_empty() {
        recorder.hand_off(Some(call_id), &session_id(&state.metadata.child_id));
    }
    let parts = state.attachments.iter().filter_map(|file| recorder.media_at(&file.text("url"))).collect();
    let text = first_of([&state.error, &state.output]).into();
    let changes = if outcome == Outcome::Succeeded { changes(state) } else { Vec::new() };
    recorder.result(CallResult {
        call_id,
        outcome,
        ruling,
        text,
        parts,
        exit_code,
        changes,
        ..CallResult::default()
    });
}

fn changes(state: &State<'_>) -> Vec<FileChange> {
    let Metadata { diff, files, .. } = &state.metadata;
    if files.is_empty() && !diff.is_empty() {
        let path = loose::read::<Members>(state.input).text("filePath");
        return Vec::from_iter(file_change(&path, FileAction::Edited, diff));
    }
    let change = |file: &Members<'_>| {
        let action = match &*file.text("type") {
            "add" => FileAction::Added,
            "delete" => FileAction::Deleted,
            _ => FileAction::Edited,
        };
        file_change(&file.text("filePath"), action, first_of([&file.text("patch"), &file.text("diff")]))
    };
    files.iter().filter_map(change).collect()
}

fn end(recorder: &mut Recorder, info: &Info<'_>) {
    let (name, message) = (info.error.text("name"), info.error.read::<Members>("data").text("message"));
    let reason = first_of([&message, &name]);
    match &*name {
        "" if info.finish == "stop" && !info.is_summary => recorder.complete_turn(),
        "" => {}
        "MessageAbortedError" => recorder.end_turn(TurnCanceled::new(reason), Actor::user()),
        _ => recorder.end_turn(TurnError::new(or_unknown(reason)), Actor::system()),
    }
}
