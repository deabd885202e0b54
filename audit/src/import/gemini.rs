//! Gemini CLI's chats, as lines or as one document. A message is written again whenever it changes.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use sessionlog::Actor;
use sessionlog::compaction::Continuation;
use sessionlog::imports::FileAction;
use sessionlog::replies::{AssistantReply, Block, BlockKind};
use sessionlog::session::{Parent, TitleSource};
use sessionlog::turns::{Origin, Part, TurnCanceled, TurnError};

use super::agent::{Agent, Growth, Profile, folder};
use super::header::{Header, fingerprint, session_id};
use super::input::{Input, Prefix, read_side_file};
use super::job::{Job, RecordReader};
use super::jsonl;
use super::lane::{Fact, Lane};
use super::recorder::{
    CallResult, Outcome, Recorder, Ruling, Tokens, file_change, join_text, or_unknown, parse_time,
};
use super::sink::Sink;
use crate::Result;
use crate::calls::tools::Tool;
use crate::loose::{self, Content, Count, Members, Raw, Text, first_of, shapes};

const PROVIDER: &str = "google";
const CONTEXT: &str = "<session_context>";
const SUMMARY: &str = "<state_snapshot>";

static PROFILE: Profile = Profile {
    name: "gemini-cli",
    revision: 1,
    // Its files name no version.
    newest_version: "",
    growth: Growth::Rewritten,
    has_unmarked_copies: false,
    tools: &[
        ("run_shell_command", Tool::Shell),
        ("read_file", Tool::Read),
        ("read_many_files", Tool::Search),
        ("grep_search", Tool::Search),
        ("search_file_content", Tool::Search),
        ("list_directory", Tool::List),
        ("glob", Tool::List),
        ("write_file", Tool::Write),
        ("replace", Tool::Write),
        ("web_fetch", Tool::Web),
    ],
    known_shapes: &["warning", "displayContent", "directories"],
};

shapes! {
    /// A header, a change to it, a message, or the whole document.
    struct Record<'a> {
        "sessionId" => session_id: Text<'a>,
        "startTime" => started: Text<'a>,
        "kind" => kind: Text<'a>,
        "summary" => summary: Text<'a>,
        "messages" => messages: Vec<Raw<'a>>,
        "$set" => set: Raw<'a>,
        "$rewindTo" => rewind_to: Text<'a>,
        "id" => id: Text<'a>,
        ..other except ["projectHash", "lastUpdated"]
    }

    struct Message<'a> {
        "id" => id: Text<'a>,
        "type" => kind: Text<'a>,
        "timestamp" => timestamp: Text<'a>,
        "content" => content: Content<ContentPart<'a>>,
        "model" => model: Text<'a>,
        "thoughts" => thoughts: Vec<Thought<'a>>,
        "tokens" => tokens: Usage,
        "toolCalls" => calls: Vec<Raw<'a>>,
        ..other except []
    }

    struct ContentPart<'a> {
        "text" => text: Text<'a>,
        "thought" => is_thought: bool,
        "inlineData" => inline: Inline<'a>,
        "functionResponse" => response: FunctionResponse<'a>,
        ..other except ["functionCall", "thoughtSignature"]
    }

    struct Inline<'a> {
        "mimeType" => media_type: Text<'a>,
        "data" => data: Text<'a>,
    }

    struct FunctionResponse<'a> {
        "id" => id: Text<'a>,
        "response" => body: Raw<'a>,
    }

    struct Thought<'a> {
        "subject" => subject: Text<'a>,
        "description" => description: Text<'a>,
    }

    struct Usage {
        "input" => input: Count,
        "output" => output: Count,
        "cached" => cached: Count,
        "thoughts" => thoughts: Count,
        "tool" => tool: Count,
    }

    struct Call<'a> {
        "id" => id: Text<'a>,
        "name" => name: Text<'a>,
        "args" => arguments: Raw<'a>,
        "status" => status: Text<'a>,
        "timestamp" => timestamp: Text<'a>,
        "result" => result: Content<ContentPart<'a>>,
        "resultDisplay" => display: Display<'a>,
        "agentId" => agent_id: Text<'a>,
        ..other except ["displayName", "description", "renderOutputAsMarkdown"]
    }

    struct Display<'a> {
        "filePath" => path: Text<'a>,
        "fileDiff" => diff: Text<'a>,
        "isNewFile" => is_new: bool,
    }
}

impl<'a> From<Text<'a>> for ContentPart<'a> {
    fn from(text: Text<'a>) -> Self {
        Self { text, ..Self::default() }
    }
}

impl<'a> Record<'a> {
    /// The texts of the messages that it holds.
    fn messages(&self, text: &'a str) -> Vec<&'a str> {
        if self.id.is_empty() {
            self.messages.iter().flatten().map(|raw| raw.get()).collect()
        } else {
            vec![text]
        }
    }

    /// What a `$set` holds, or else itself.
    fn opened(self) -> Self {
        if self.set.is_some() { loose::read(self.set) } else { self }
    }
}

pub(super) struct GeminiCli;

impl Agent for GeminiCli {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn recognises(&self, record: &Members<'_>) -> bool {
        (record.has("sessionId") && record.has("projectHash"))
            || (record.has("id") && record.text("type") == "gemini")
    }

    fn usual_folders(&self) -> Vec<PathBuf> {
        Vec::from_iter(folder("GEMINI_CLI_HOME", "").map(|home| home.join(".gemini/tmp")))
    }

    /// Beside `chats`, a project's folder holds checkpoints and outputs.
    fn is_side_folder(&self, path: &Path) -> bool {
        path.ancestors().nth(2).is_some_and(|it| it.ends_with(".gemini/tmp")) && !path.ends_with("chats")
    }

    fn header(&self, input: &Input) -> Result<Header> {
        let (mut header, folder) = (Header::new(&input.stem()), input.folder());
        jsonl::scan_start(input, |text| {
            let record = loose::parse::<Record>(text).opened();
            if !record.session_id.is_empty() {
                header.id = session_id(&record.session_id);
                header.started = parse_time(&record.started);
            }
            // A sub-agent's file is in a folder that is named for its parent.
            if let Some(name) =
                folder.as_ref().and_then(|it| it.file_name()).filter(|_| record.kind == "subagent")
            {
                header.parent = Some(Parent::new(session_id(&name.to_string_lossy())));
            }
            let Some(first) = record.messages(text).first().copied() else {
                return ControlFlow::Continue(());
            };
            let content = loose::parse::<Message>(first).content.0;
            header.workspace =
                content.first().and_then(|part| workspace(&part.text)).unwrap_or_default().into();
            ControlFlow::Break(())
        })?;
        let chats = folder.iter().flat_map(|it| it.ancestors().take(2)).find(|it| it.ends_with("chats"));
        if header.workspace.is_empty()
            && let Some(root) = chats.and_then(|chats| read_side_file(chats.parent()?, ".project_root"))
        {
            header.workspace = String::from_utf8_lossy(&root).trim().into();
        }
        Ok(header)
    }

    fn import(&self, job: &mut Job<'_>, header: Header, input: &Input) -> Result<()> {
        let mut file = File {
            lane: Lane::open(job, header, input)?,
            prompts_before: HashMap::new(),
            texts: HashMap::new(),
        };
        job.read_jsonl(input, &mut file)?;
        file.lane.sink.finish(job)
    }
}

/// The header has only a hash of the directory, but the context that the model is given names it.
fn workspace(text: &str) -> Option<&str> {
    let listed = text.strip_prefix(CONTEXT)?.split_once("Workspace Directories:")?.1;
    listed.lines().nth(1)?.trim().strip_prefix("- ")
}

struct File {
    lane: Lane,
    /// For each message, how many prompts the history had before it.
    prompts_before: HashMap<u64, usize>,
    /// The fingerprint of the first text that each message had.
    texts: HashMap<u64, u64>,
}

impl RecordReader for File {
    type Record<'a> = Record<'a>;

    fn read<'a>(&mut self, job: &mut Job<'_>, record: Record<'a>, text: &'a str, _: &Prefix) -> Result<()> {
        let record = record.opened();
        let messages = record.messages(text);
        for (index, message) in messages.iter().enumerate() {
            self.message(job, message, &messages[index + 1..])?;
        }
        if let Some(&count) = self.prompts_before.get(&fingerprint(&record.rewind_to)) {
            let fact =
                Fact { key: &format!("{}/rewind", record.rewind_to), kind: "$rewindTo", text, time: None };
            self.lane.record(job, fact, |recorder| recorder.keep_prompts(count))?;
        }
        if record.id.is_empty() && !(record.summary.is_empty() && record.other.0.is_empty()) {
            let names: Vec<_> = record.other.0.iter().map(|(name, _)| &**name).collect();
            let key = format!("header/{}/{}", record.summary.len(), names.join(","));
            self.lane.record(job, Fact { key: &key, kind: "header", text: "", time: None }, |recorder| {
                recorder.set_title(&record.summary, TitleSource::Generated);
                recorder.keep_fields("", &record.other);
            })?;
        }
        Ok(())
    }

    fn sink(&mut self) -> &mut Sink {
        &mut self.lane.sink
    }
}

impl File {
    /// Takes whatever is new in this version of a message. `later` are those that follow it in a whole history.
    fn message(&mut self, job: &mut Job<'_>, text: &str, later: &[&str]) -> Result<()> {
        let mut message: Message = loose::parse(text);
        let (id, kind) = (first_of([&message.id, &message.timestamp]).to_owned(), message.kind.clone());
        let fact = Fact { key: &id, kind: &kind, text, time: parse_time(&message.timestamp) };
        self.prompts_before.entry(fingerprint(&id)).or_insert(self.lane.recorder.prompt_count());
        let content = std::mem::take(&mut message.content.0);
        let words: String = content.iter().filter(|part| !part.is_thought).map(|part| &*part.text).collect();
        if !words.is_empty()
            && *self.texts.entry(fingerprint(&id)).or_insert(fingerprint(&words)) != fingerprint(&words)
        {
            // The history has the first version, and the others are kept whole.
            self.lane.record(
                job,
                Fact { key: &format!("{id}/text/{}", words.len()), ..fact },
                Recorder::keep,
            )?;
        }
        if kind == "gemini" {
            return self.reply(job, fact, &message, content);
        }
        // Each result is in its call too, unless the chat was cut off before that was written again.
        for part in content.iter().filter(|part| part.response.body.is_some()) {
            let call_id = &*part.response.id;
            if self.lane.recorder.open_tool(call_id).is_some() {
                self.lane.record(job, Fact { key: &format!("{call_id}/result"), ..fact }, |recorder| {
                    let (text, is_error) = response_text(part.response.body);
                    let outcome = if is_error { Outcome::Failed } else { Outcome::Succeeded };
                    recorder.result(CallResult { call_id, outcome, text, ..CallResult::default() });
                })?;
            }
        }
        let is_result = content.iter().any(|part| part.response.body.is_some());
        let prompts_before = &self.prompts_before;
        self.lane.record(job, fact, |recorder| {
            recorder.keep_fields("", &message.other);
            let (text, parts) =
                text_and_parts(recorder, content.iter().filter(|part| part.response.body.is_none()));
            match &*kind {
                "user" if is_result && text.is_empty() => {}
                "user" if text.trim_start().starts_with(SUMMARY) => {
                    // The messages that a compaction keeps come after its summary in the new history.
                    let place =
                        |text: &&str| prompts_before.get(&fingerprint(loose::parse::<Message>(text).id));
                    let first_kept = later.iter().find_map(place).copied().unwrap_or(usize::MAX);
                    recorder.compact_before(first_kept, &id, Continuation::new(text));
                }
                "user" if is_result || text.starts_with(CONTEXT) => {
                    recorder.user_message(Origin::Injected, text, parts)
                }
                "user" => recorder.prompt(&id, text, parts),
                "error" => recorder.end_turn(TurnError::new(or_unknown(&text)), Actor::system()),
                "info" if text.starts_with("Request cancelled") => {
                    recorder.end_turn(TurnCanceled::new(text), Actor::user())
                }
                "info" => recorder.keep(),
                _ => recorder.keep_unknown(),
            }
        })
    }

    fn reply(
        &mut self,
        job: &mut Job<'_>,
        fact: Fact<'_>,
        message: &Message<'_>,
        content: Vec<ContentPart<'_>>,
    ) -> Result<()> {
        let (id, model) = (fact.key, &*message.model);
        let reply = |recorder: &mut Recorder, block| {
            recorder.set_model(model, PROVIDER);
            let reply_id = recorder.reply_id(id);
            recorder.reply(AssistantReply::new(reply_id, [block]).model(model));
        };
        let mut thoughts = String::new();
        for Thought { subject, description } in &message.thoughts {
            join_text(&mut thoughts, format!("**{subject}** {description}"));
        }
        if !thoughts.is_empty() {
            let block = Block::new(BlockKind::Reasoning).text(thoughts);
            self.lane.record(job, Fact { key: &format!("{id}/thoughts"), ..fact }, |it| reply(it, block))?;
        }
        if content.iter().any(|part| !part.is_thought && !part.text.is_empty()) {
            self.lane.record(job, fact, |recorder| {
                let (text, _) = text_and_parts(recorder, content.iter().filter(|part| !part.is_thought));
                reply(recorder, Block::of_text(text));
            })?;
        }
        let calls: Vec<(&str, Call)> =
            message.calls.iter().flatten().map(|raw| (raw.get(), loose::parse(raw.get()))).collect();
        let call_id = |index, call: &Call<'_>| {
            if call.id.trim().is_empty() { format!("{id}-{index}") } else { call.id.trim().into() }
        };
        for (index, (text, call)) in calls.iter().enumerate() {
            let call_id = call_id(index, call);
            let block = Block::of_call(
                &*call_id,
                or_unknown(&call.name),
                call.arguments.map_or("{}", |raw| raw.get()),
            );
            self.lane
                .record(job, Fact { key: &format!("{call_id}/call"), text, ..fact }, |it| reply(it, block))?;
        }
        self.usage(job, fact, message)?;
        for (index, (text, call)) in calls.iter().enumerate() {
            if matches!(&*call.status, "validating" | "scheduled" | "awaiting_approval" | "executing") {
                let (call_id, has_started) = (call_id(index, call), call.status == "executing");
                let fact = Fact { key: &format!("{call_id}/started/{has_started}"), text, ..fact };
                self.lane.record(job, fact, |recorder| recorder.note_progress(&call_id, has_started))?;
            } else if matches!(&*call.status, "success" | "error" | "cancelled") {
                let (call_id, time) = (call_id(index, call), parse_time(&call.timestamp).or(fact.time));
                let fact = Fact { key: &format!("{call_id}/result"), text, time, ..fact };
                self.lane.record(job, fact, |recorder| result(recorder, &call_id, call))?;
            }
        }
        if message.other.0.is_empty() {
            return Ok(());
        }
        self.lane.record(job, Fact { key: &format!("{id}/other"), ..fact }, |it| {
            it.keep_fields("", &message.other)
        })
    }

    /// New figures for a message replace its earlier ones.
    fn usage(&mut self, job: &mut Job<'_>, fact: Fact<'_>, message: &Message<'_>) -> Result<()> {
        let Usage { input, output, cached, thoughts, tool } = message.tokens;
        let counts = [input, output, cached, thoughts, tool];
        if counts == [Count::default(); 5] {
            return Ok(());
        }
        let key = format!("{}/{:?}", fact.key, counts.map(|count| count.value));
        self.lane.record(job, Fact { key: &key, ..fact }, |recorder| {
            let [input, output, cached, thoughts, tool] = recorder.counts(counts);
            let tokens =
                Tokens::of_inclusive(input.saturating_add(tool), output.saturating_add(thoughts), cached, 0);
            let report = recorder.tokens_report(&message.model, true, tokens);
            recorder.push(report.reasoning_tokens(thoughts).request_id(fact.key), Actor::system());
        })
    }
}

fn result(recorder: &mut Recorder, call_id: &str, call: &Call<'_>) {
    recorder.keep_fields("toolCalls.", &call.other);
    let (text, parts) = text_and_parts(recorder, &call.result.0);
    // A command's exit code is on one of the last lines of its output, whatever the status says.
    let last_lines = text.lines().rev().take(4).filter(|_| call.name == "run_shell_command");
    let exit_code =
        last_lines.filter_map(|line| line.strip_prefix("Exit Code: ")).find_map(|code| code.parse().ok());
    let says = |words: &[&str]| words.iter().any(|words| text.contains(words));
    let (outcome, ruling) = match &*call.status {
        "success" if exit_code.is_none_or(|code| code == 0) => (Outcome::Succeeded, None),
        "cancelled" if says(&["User did not allow", "User denied"]) => {
            (Outcome::Denied, Some(Ruling::refused_by_user("", "")))
        }
        "cancelled" => (Outcome::Stopped, None),
        "error" if says(&["denied by policy"]) => {
            (Outcome::Denied, Some(Ruling::refused_by_system("policy", &text)))
        }
        _ => (Outcome::Failed, None),
    };
    if !call.agent_id.is_empty() {
        recorder.hand_off(Some(call_id), &session_id(&call.agent_id));
    }
    let Display { path, diff, is_new } = &call.display;
    let change = file_change(path, if *is_new { FileAction::Added } else { FileAction::Edited }, diff);
    let changes = Vec::from_iter(change.filter(|_| outcome == Outcome::Succeeded && !diff.is_empty()));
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

/// What a tool answered, and whether that is an error.
fn response_text(body: Raw<'_>) -> (String, bool) {
    let members: Members = loose::read(body);
    let json = members.get("error").or(members.get("output")).or(body.map(|raw| raw.get()));
    (loose::unquoted(json.unwrap_or("")).into(), members.get("error").is_some())
}

fn text_and_parts<'a>(
    recorder: &mut Recorder,
    content: impl IntoIterator<Item = &'a ContentPart<'a>>,
) -> (String, Vec<Part>) {
    let (mut text, mut parts) = (String::new(), Vec::new());
    for part in content {
        recorder.keep_fields("content.", &part.other);
        join_text(&mut text, &*part.text);
        join_text(&mut text, response_text(part.response.body).0);
        parts.extend(recorder.media(&part.inline.media_type, &part.inline.data));
    }
    (text, parts)
}
