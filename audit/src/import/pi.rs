//! pi's sessions: a tree of entries, in a file that pi rewrites when it migrates it.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use sessionlog::compaction::Continuation;
use sessionlog::imports::FileAction;
use sessionlog::replies::{AssistantReply, Block, BlockKind};
use sessionlog::session::{Parent, TitleSource};
use sessionlog::turns::{Origin, Part, TurnCanceled, TurnError};
use sessionlog::{Actor, Timestamp};

use super::agent::{Agent, Growth, Profile, folder};
use super::header::{Header, fingerprint, session_id};
use super::input::{Input, Prefix, stem};
use super::job::{Job, RecordReader};
use super::jsonl;
use super::lane::{Fact, Lane};
use super::recorder::{
    CallResult, Outcome, Recorder, Tokens, file_change, join_text, known_cost, or_unknown, parse_time,
};
use super::sink::Sink;
use crate::Result;
use crate::calls::tools::Tool;
use crate::loose::{self, Content, Count, Members, Raw, Text, first_of, shapes};

static PROFILE: Profile = Profile {
    name: "pi",
    revision: 1,
    newest_version: "3",
    growth: Growth::Rewritten,
    has_unmarked_copies: false,
    tools: &[
        ("bash", Tool::Shell),
        ("read", Tool::Read),
        ("grep", Tool::Search),
        ("find", Tool::List),
        ("ls", Tool::List),
        ("edit", Tool::Write),
        ("write", Tool::Write),
    ],
    known_shapes: &[
        "session",
        "thinking_level_change",
        "label",
        "custom",
        "message.details",
        "content.thinkingSignature",
    ],
};

shapes! {
    struct Entry<'a> {
        "type" => kind: Text<'a>,
        "id" => id: Text<'a>,
        "parentId" => parent_id: Text<'a>,
        "timestamp" => timestamp: Text<'a>,
        "version" => version: u64,
        "cwd" => cwd: Text<'a>,
        "parentSession" => parent_session: Text<'a>,
        "message" => message: Message<'a>,
        "provider" => provider: Text<'a>,
        "modelId" => model: Text<'a>,
        "name" => name: Text<'a>,
        "summary" => summary: Text<'a>,
        "content" => content: Content<ContentBlock<'a>>,
        "firstKeptEntryId" => first_kept_id: Text<'a>,
        "tokensBefore" => tokens_before: u64,
        ..other except []
    }

    struct Message<'a> {
        "role" => role: Text<'a>,
        "content" => content: Content<ContentBlock<'a>>,
        "provider" => provider: Text<'a>,
        "model" => model: Text<'a>,
        "stopReason" => stop_reason: Text<'a>,
        "errorMessage" => error: Text<'a>,
        "usage" => usage: Usage<'a>,
        "toolCallId" => call_id: Text<'a>,
        "isError" => is_error: bool,
        "command" => command: Text<'a>,
        "output" => output: Text<'a>,
        "excludeFromContext" => is_excluded: bool,
        ..other except ["timestamp", "api", "responseId", "toolName"]
    }

    struct ContentBlock<'a> {
        "type" => kind: Text<'a>,
        "text" => text: Text<'a>,
        "thinking" => thinking: Text<'a>,
        "id" => id: Text<'a>,
        "name" => name: Text<'a>,
        "arguments" => arguments: Raw<'a>,
        "data" => data: Text<'a>,
        "mimeType" => media_type: Text<'a>,
        ..other except ["textSignature", "partialJson"]
    }

    struct Usage<'a> {
        "input" => input: Count,
        "output" => output: Count,
        "cacheRead" => cache_read: Count,
        "cacheWrite" => cache_write: Count,
        "cost" => cost: Costs<'a>,
        ..other except ["totalTokens"]
    }

    struct Costs<'a> {
        "total" => total: Raw<'a>,
    }
}

impl<'a> From<Text<'a>> for ContentBlock<'a> {
    fn from(text: Text<'a>) -> Self {
        Self { kind: "text".into(), text, ..Self::default() }
    }
}

pub(super) struct Pi;

impl Agent for Pi {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn recognises(&self, record: &Members<'_>) -> bool {
        match &*record.text("type") {
            "session" => ["id", "timestamp", "cwd"].iter().all(|key| record.has(key)),
            "message" => record.has("parentId") && !record.read::<Message>("message").role.is_empty(),
            _ => false,
        }
    }

    fn usual_folders(&self) -> Vec<PathBuf> {
        Vec::from_iter(folder("PI_CODING_AGENT_DIR", ".pi/agent").map(|home| home.join("sessions")))
    }

    fn header(&self, input: &Input) -> Result<Header> {
        let mut header = Header::new(id_in_name(&input.stem()));
        jsonl::scan_start(input, |text| {
            let entry: Entry = loose::parse(text);
            header.started = parse_time(&entry.timestamp);
            if entry.kind == "session" {
                let source = stem(Path::new(&entry.parent_session.replace('\\', "/")));
                header.id = session_id(&entry.id);
                header.workspace = entry.cwd.into();
                header.agent_version = entry.version.max(1).to_string();
                header.parent = (!source.is_empty()).then(|| Parent::new(session_id(id_in_name(&source))));
            }
            ControlFlow::Break(())
        })?;
        Ok(header)
    }

    fn import(&self, job: &mut Job<'_>, header: Header, input: &Input) -> Result<()> {
        let forked_at = header.parent.as_ref().and(header.started);
        let lane = Lane::open(job, header, input)?;
        let mut file =
            File { lane, forked_at, keys: HashMap::new(), same_time: HashMap::new(), tree: Tree::default() };
        job.read_jsonl(input, &mut file)?;
        file.lane.sink.finish(job)
    }
}

/// A file is named `<time>_<id>`.
fn id_in_name(stem: &str) -> &str {
    stem.rsplit('_').next().unwrap_or(stem)
}

struct File {
    lane: Lane,
    /// A fork's entries from before this time are copies.
    forked_at: Option<Timestamp>,
    /// The key that each entry got, by its id and time.
    keys: HashMap<u64, String>,
    same_time: HashMap<u64, u64>,
    tree: Tree,
}

impl RecordReader for File {
    type Record<'a> = Box<Entry<'a>>;

    fn read<'a>(
        &mut self,
        job: &mut Job<'_>,
        entry: Box<Entry<'a>>,
        text: &'a str,
        _: &Prefix,
    ) -> Result<()> {
        // Version 1 has no ids and a migration makes them up, so an entry is known by its time.
        let mut next_key = || {
            let count = self.same_time.entry(fingerprint(&entry.timestamp)).or_default();
            *count += 1;
            format!("{}/{count}", entry.timestamp)
        };
        let key = match &*entry.id {
            "" => next_key(),
            id => self.keys.entry(fingerprint((id, &entry.timestamp))).or_insert_with(next_key).clone(),
        };
        let (kind, time) = (entry.kind.clone(), parse_time(&entry.timestamp));
        let is_copy = time.is_some() && time < self.forked_at;
        self.lane.record(job, Fact { key: &key, kind: &kind, text, time }, |recorder| {
            if is_copy {
                recorder.inherit();
            }
            self.tree.map(recorder, *entry, &key);
        })
    }

    fn follows_known_record(&self, entry: &Box<Entry<'_>>) -> Option<bool> {
        (!entry.parent_id.is_empty()).then(|| self.tree.places.contains_key(&fingerprint(&entry.parent_id)))
    }

    fn sink(&mut self) -> &mut Sink {
        &mut self.lane.sink
    }
}

#[derive(Default)]
struct Tree {
    /// The entries from the root to the latest, each with the number of prompts up to it.
    path: Vec<(u64, usize)>,
    /// Where in `path` each entry is, or was before its branch was left.
    places: HashMap<u64, usize>,
    /// The file that each open `edit` is about.
    edited: HashMap<String, String>,
}

impl Tree {
    fn place(&self, id: &str) -> Option<usize> {
        let id = fingerprint(id);
        self.places.get(&id).copied().filter(|&index| self.path.get(index).is_some_and(|step| step.0 == id))
    }

    fn map(&mut self, recorder: &mut Recorder, entry: Entry<'_>, key: &str) {
        let is_in_tree = entry.kind != "session" && !entry.id.is_empty();
        // A rewind has no record: an entry just names an earlier parent, or none.
        let kept_len =
            if entry.parent_id.is_empty() { Some(0) } else { self.place(&entry.parent_id).map(|at| at + 1) };
        if let Some(len) = kept_len.filter(|&len| is_in_tree && len < self.path.len()) {
            self.path.truncate(len);
            recorder.keep_prompts(self.path.last().map_or(0, |step| step.1));
        }
        match &*entry.kind {
            "message" => {
                recorder.keep_fields("", &entry.other);
                self.message(recorder, entry.message, key);
            }
            "model_change" => recorder.set_model(&entry.model, &entry.provider),
            "session_info" => recorder.set_title(&entry.name, TitleSource::User),
            "compaction" => {
                let first_kept = self.place(&entry.first_kept_id).map(|at| self.path[at].1.saturating_sub(1));
                let continuation = Continuation::new(&*entry.summary)
                    .before_tokens(Some(entry.tokens_before).filter(|&it| it > 0));
                recorder.compact_before(first_kept.unwrap_or(usize::MAX), key, continuation);
                recorder.keep();
            }
            "branch_summary" | "custom_message" => {
                let (text, parts) = text_and_parts(recorder, entry.content.0);
                recorder.start_turn_if_over();
                recorder.user_message(
                    Origin::Injected,
                    first_of([&entry.summary, &text.into()]).into(),
                    parts,
                );
                recorder.keep();
            }
            _ => recorder.keep_unknown(),
        }
        if is_in_tree {
            self.places.insert(fingerprint(&entry.id), self.path.len());
            self.path.push((fingerprint(&entry.id), recorder.prompt_count()));
        }
    }

    fn message(&mut self, recorder: &mut Recorder, message: Message<'_>, key: &str) {
        if matches!(&*message.role, "user" | "assistant" | "toolResult") {
            recorder.keep_fields("message.", &message.other);
        }
        match &*message.role {
            "user" => {
                let (text, parts) = text_and_parts(recorder, message.content.0);
                recorder.prompt(key, text, parts);
            }
            "assistant" => self.reply(recorder, message, key),
            "toolResult" => self.result(recorder, message),
            // The user's own command, which is no call of the agent's.
            "bashExecution" => {
                if !message.is_excluded {
                    recorder.start_turn_if_over();
                    recorder.user_message(
                        Origin::Injected,
                        format!("$ {}\n{}", message.command, message.output),
                        Vec::new(),
                    );
                }
                recorder.keep();
            }
            _ => recorder.keep_unknown(),
        }
    }

    fn reply(&mut self, recorder: &mut Recorder, message: Message<'_>, key: &str) {
        recorder.set_model(&message.model, &message.provider);
        let mut blocks = Vec::new();
        for block in message.content.0 {
            recorder.keep_fields("content.", &block.other);
            match &*block.kind {
                "text" => blocks.push(Block::of_text(block.text.into_owned())),
                "thinking" => blocks.push(Block::new(BlockKind::Reasoning).text(&*block.thinking)),
                "toolCall" => {
                    let (call_id, input) =
                        (recorder.call_id(&block.id), block.arguments.map_or("{}", |raw| raw.get()));
                    if block.name == "edit" {
                        self.edited
                            .insert(call_id.to_string(), loose::parse::<Members>(input).text("path").into());
                    }
                    blocks.push(Block::of_call(call_id, or_unknown(&block.name), input));
                }
                _ => recorder.keep_unknown(),
            }
        }
        let call_ids: Vec<_> = blocks.iter().filter_map(|block| block.call_id.clone()).collect();
        recorder.reply(AssistantReply::new(key, blocks).model(&*message.model));
        // pi runs no call of a reply that did not come whole.
        if matches!(&*message.stop_reason, "aborted" | "error") {
            call_ids.iter().for_each(|call_id| recorder.note_progress(call_id.as_str(), false));
        }
        let Usage { input, output, cache_read, cache_write, cost, other } = message.usage;
        recorder.keep_fields("message.usage.", &other);
        let [uncached_input, output, cache_read, cache_write] =
            recorder.counts([input, output, cache_read, cache_write]);
        let tokens = Tokens { uncached_input, output, cache_read, cache_write };
        if tokens != Tokens::default() {
            let report = recorder.tokens_report(&message.model, true, tokens).cost(known_cost(cost.total));
            recorder.push(report, Actor::system());
        }
        match &*message.stop_reason {
            "stop" => recorder.complete_turn(),
            "aborted" => recorder.end_turn(TurnCanceled::new(or_unknown(&message.error)), Actor::user()),
            "error" => recorder.end_turn(TurnError::new(or_unknown(&message.error)), Actor::system()),
            _ => {}
        }
    }

    fn result(&mut self, recorder: &mut Recorder, message: Message<'_>) {
        let (text, parts) = text_and_parts(recorder, message.content.0);
        let last_line = text.lines().next_back().filter(|_| message.is_error).unwrap_or("");
        let outcome = match last_line {
            _ if !message.is_error => Outcome::Succeeded,
            "Command aborted" | "Operation aborted" => Outcome::Stopped,
            "Skipped due to queued user message." => Outcome::NeverStarted,
            _ => Outcome::Failed,
        };
        let exit_code =
            last_line.strip_prefix("Command exited with code ").and_then(|code| code.parse().ok());
        let patch = message.other.read::<Members>("details").text("patch");
        let path = self.edited.remove(&*message.call_id).filter(|_| !patch.is_empty());
        let changes = Vec::from_iter(path.and_then(|path| file_change(&path, FileAction::Edited, &patch)));
        let call_id = &*message.call_id;
        recorder.result(CallResult {
            call_id,
            outcome,
            text,
            parts,
            exit_code,
            changes,
            ..CallResult::default()
        });
    }
}

fn text_and_parts(recorder: &mut Recorder, blocks: Vec<ContentBlock<'_>>) -> (String, Vec<Part>) {
    let (mut text, mut parts) = (String::new(), Vec::new());
    for block in blocks {
        if block.kind == "text" {
            join_text(&mut text, block.text);
        } else if let Some(part) = recorder.media(&block.media_type, &block.data) {
            parts.push(part);
        } else {
            recorder.keep();
        }
    }
    (text, parts)
}
