//! What each of Claude Code's records means.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use sessionlog::compaction::{Continuation, UpdateReason};
use sessionlog::goals::GoalStatus;
use sessionlog::permissions::PermissionMode;
use sessionlog::replies::{AssistantReply, BlockKind};
use sessionlog::session::TitleSource;
use sessionlog::turns::{Origin, Part, TurnCanceled, TurnError, TurnRetryScheduled};
use sessionlog::{Actor, TurnId};

use super::content::{self, Verbatim};
use super::outcome::{self, INTERRUPTED};
use super::record::{ContentBlock, Record};
use super::subagent_id;
use super::usage::Responses;
use crate::import::header::{Header, fingerprint};
use crate::import::input::read_side_file;
use crate::import::recorder::{CallResult, Recorder, or_unknown, parse_time};
use crate::loose::first_of;

const PROVIDER: &str = "anthropic";
const CONTENT: &[&str] = &["message", "content"];
/// The model of replies that Claude Code made up itself.
const SYNTHETIC: &str = "<synthetic>";
/// Slash commands and shell escapes: the user's doing, but no prompt.
const COMMANDS: [&str; 3] = ["<command-name>", "<command-message>", "<bash-input>"];
const NOTICES: [&str; 4] = ["<local-command-", "<bash-stdout>", "<bash-stderr>", "<task-notification>"];

/// What must be counted once in a file, whichever of its sessions it is in.
#[derive(Default)]
pub(super) struct Counted {
    records: HashSet<u64>,
    calls: HashSet<u64>,
    responses: Responses,
}

impl Counted {
    pub(super) fn has_record(&self, uuid: &str) -> bool {
        self.records.contains(&fingerprint(uuid))
    }

    /// Returns whether the record is new.
    pub(super) fn add_record(&mut self, uuid: &str) -> bool {
        uuid.is_empty() || self.records.insert(fingerprint(uuid))
    }

    pub(super) fn has_call(&self, call_id: &str) -> bool {
        self.calls.contains(&fingerprint(call_id.trim()))
    }
}

pub(super) struct Mapper {
    pub(super) recorder: Recorder,
    /// For the parent of each prompt, the turn that the prompt followed.
    branch_points: HashMap<u64, TurnId>,
    /// Titles by the uuid of the record that they describe, until that comes.
    titles: HashMap<u64, String>,
    /// From a `compact_boundary`, for the summary that follows it.
    compaction: Option<Continuation>,
    /// Where Claude Code may have put this session's long outputs.
    output_folders: Vec<PathBuf>,
}

impl Mapper {
    pub(super) fn new(header: &Header, output_folders: Vec<PathBuf>) -> Self {
        let (branch_points, titles) = Default::default();
        Self { recorder: Recorder::new(header), branch_points, titles, compaction: None, output_folders }
    }

    /// Leaves the record's drafts in the recorder.
    pub(super) fn map(&mut self, mut record: Record<'_>, text: &str, counted: &mut Counted) {
        self.recorder.begin(parse_time(&record.timestamp), record.forked_from.is_some());
        self.recorder.set_directory(&record.cwd);
        let uuid = fingerprint(&record.uuid);
        if counted.add_record(&record.uuid) {
            self.map_new(record, text, counted);
            if let Some(title) = self.titles.remove(&uuid) {
                self.recorder.set_title(&title, TitleSource::Generated);
            }
        } else if record.kind == "assistant" {
            // A repeated record adds nothing, unless it has calls or tokens that the first did not.
            record.message.content.0.retain(|block| block.kind == "tool_use" && !counted.has_call(&block.id));
            record.message.stop_reason = "".into();
            record.is_api_error = false;
            self.assistant(record, text, counted, true);
        }
    }

    fn map_new(&mut self, record: Record<'_>, text: &str, counted: &mut Counted) {
        if matches!(&*record.kind, "user" | "assistant") {
            self.recorder.keep_fields("", &record.other);
            self.recorder.keep_fields("permissionDecision.", &record.decision.other);
            self.recorder.keep_fields("message.", &record.message.other);
            self.recorder.keep_fields("message.usage.", &record.message.usage.other);
        }
        match (&*record.kind, first_of([&record.subtype, &record.attachment.kind, &record.progress.kind])) {
            ("user", _) => self.user(record, text, counted),
            ("assistant", _) => self.assistant(record, text, counted, false),
            ("system", "turn_duration") => {
                self.recorder.complete_turn();
                self.recorder.keep();
            }
            ("system", "api_error") => self.retry(&record),
            ("system", "compact_boundary") => self.compact_boundary(&record),
            ("attachment", "goal_status") => self.goal(&record),
            ("attachment", "queued_command") => self.queued_command(record, text),
            ("permission-mode", _) => self.set_mode(&record.permission_mode),
            ("ai-title", _) => self.recorder.set_title(&record.ai_title, TitleSource::Generated),
            ("custom-title", _) => self.recorder.set_title(&record.custom_title, TitleSource::User),
            ("summary", _) => self.summary(&record, counted),
            // One that holds a sub-agent's record has gone to that sub-agent's session.
            ("progress", "agent_progress") => self.recorder.keep(),
            ("progress" | "last-prompt", _) => {}
            _ => self.recorder.keep_unknown(),
        }
    }

    fn set_mode(&mut self, source_mode: &str) {
        let mode = match source_mode {
            "plan" => PermissionMode::ReadOnly,
            "bypassPermissions" => PermissionMode::FullAccess,
            _ => PermissionMode::Auto,
        };
        self.recorder.set_mode(mode, source_mode);
    }

    /// Most `summary` records are the titles of other sessions.
    fn summary(&mut self, record: &Record<'_>, counted: &Counted) {
        let leaf = fingerprint(&record.leaf_uuid);
        if counted.records.contains(&leaf) {
            return self.recorder.set_title(&record.summary, TitleSource::Generated);
        }
        self.recorder.keep();
        if !record.leaf_uuid.is_empty() {
            self.titles.insert(leaf, record.summary.to_string());
        }
    }

    fn user(&mut self, mut record: Record<'_>, text: &str, counted: &mut Counted) {
        let mut blocks = std::mem::take(&mut record.message.content.0);
        let mut verbatim = Verbatim::new(text, CONTENT);
        let mut has_result = false;
        for (index, block) in blocks.iter_mut().enumerate().filter(|(_, block)| block.kind == "tool_result") {
            has_result = true;
            counted.responses.note_result();
            if self.recorder.open_tool(&block.tool_use_id).is_none() && counted.has_call(&block.tool_use_id) {
                self.recorder.keep();
                continue;
            }
            let is_plain = block.content.0.iter().all(|block| block.kind == "text");
            let raw = if is_plain { "" } else { verbatim.raw(index).map_or("", |raw| raw.get()) };
            self.result(&record, block, raw);
        }
        let (text, parts) = content::text_and_parts(&mut self.recorder, blocks, verbatim);
        if !has_result || !text.is_empty() || !parts.is_empty() {
            record.is_meta |= has_result;
            let prompts_before = self.recorder.prompt_count();
            self.user_text(&record, text, parts);
            if self.recorder.prompt_count() > prompts_before {
                counted.responses.note_prompt();
            }
        }
    }

    fn result(&mut self, record: &Record<'_>, block: &mut ContentBlock<'_>, raw: &str) {
        self.recorder.keep_fields("content.", &block.other);
        let (call_id, extra) = (&*block.tool_use_id, &record.tool_use_result);
        self.recorder.keep_fields("toolUseResult.", &extra.other);
        let inner = std::mem::take(&mut block.content.0);
        let (text, parts) =
            content::text_and_parts(&mut self.recorder, inner, Verbatim::new(raw, &["content"]));
        let (outcome, ruling) =
            outcome::judge(record, self.recorder.open_tool(call_id), block.is_error, &text);
        if !extra.agent_id.is_empty() {
            self.recorder.hand_off(Some(call_id), &subagent_id(&record.session_id, &extra.agent_id));
        }
        let whole_text = outcome::persisted_file(&text)
            .and_then(|name| self.output_folders.iter().find_map(|folder| read_side_file(folder, name)));
        self.recorder.result(CallResult {
            call_id,
            outcome,
            ruling,
            exit_code: outcome::exit_code(&text).filter(|_| block.is_error),
            text,
            whole_text,
            parts,
            changes: Vec::from_iter(outcome::change(extra)),
            created_task: &extra.task.id,
        });
    }

    fn user_text(&mut self, record: &Record<'_>, text: String, parts: Vec<Part>) {
        let starts_with = |starts: &[&str]| starts.iter().any(|start| text.trim_start().starts_with(start));
        if record.is_compact_summary {
            let mut continuation = self.compaction.take().unwrap_or_else(|| Continuation::new(""));
            continuation.rendered_summary = text;
            return self.recorder.compact("", continuation);
        } else if text.starts_with(INTERRUPTED) {
            return self.recorder.end_turn(TurnCanceled::new(text), Actor::user());
        }
        let is_notice = record.is_meta || starts_with(&NOTICES);
        let origin = if is_notice || starts_with(&COMMANDS) { Origin::Injected } else { Origin::Human };
        if is_notice {
            self.recorder.start_turn_if_over();
        } else {
            self.follow_branch(&record.parent_uuid);
        }
        self.recorder.user_message(origin, text, parts);
        self.set_mode(&record.permission_mode);
        self.recorder.set_branch(&record.git_branch);
    }

    /// Starts a prompt's turn. One with the same parent as an earlier prompt takes that one's place.
    fn follow_branch(&mut self, parent_uuid: &str) {
        let previous = self.recorder.turn_id();
        self.recorder.start_turn_unless_fresh();
        let Some(previous) = previous.filter(|previous| Some(previous) != self.recorder.turn_id().as_ref())
        else {
            return;
        };
        let followed = self.branch_points.entry(fingerprint(parent_uuid)).or_insert_with(|| previous.clone());
        if *followed != previous && !parent_uuid.is_empty() {
            self.recorder.rewind_to(followed.clone());
        }
    }

    /// What the user typed in the middle of a turn.
    fn queued_command(&mut self, record: Record<'_>, text: &str) {
        let verbatim = Verbatim::new(text, &["attachment", "prompt"]);
        let (text, parts) = content::text_and_parts(&mut self.recorder, record.attachment.prompt.0, verbatim);
        let is_notice = NOTICES.iter().any(|start| text.starts_with(start));
        self.recorder.user_message(if is_notice { Origin::Injected } else { Origin::Human }, text, parts);
    }

    fn assistant(&mut self, record: Record<'_>, text: &str, counted: &mut Counted, is_repeat: bool) {
        let message = record.message;
        let id = first_of([&message.id, &record.uuid]);
        let line = counted.responses.line(id, &record.request_id, &message.usage, is_repeat);
        self.recorder.answers_request(&line.request_id);
        let verbatim = Verbatim::new(text, CONTENT);
        let blocks =
            content::reply_blocks(&mut self.recorder, message.content.0, verbatim, &mut counted.calls);
        let ends_turn =
            message.stop_reason == "end_turn" && blocks.iter().any(|it| it.kind == BlockKind::Text);
        if message.model != SYNTHETIC && !blocks.is_empty() {
            self.recorder.set_model(&message.model, PROVIDER);
        }
        match &blocks[..] {
            [error] if record.is_api_error && error.kind == BlockKind::Text => {
                self.recorder.end_turn(TurnError::new(or_unknown(&error.text)), Actor::system());
            }
            _ => {
                let reply =
                    AssistantReply::new(self.recorder.reply_id(&line.reply_id), blocks).provider(PROVIDER);
                self.recorder.reply(reply.model(&*message.model).stop_reason(&*message.stop_reason));
            }
        }
        counted.responses.count(&mut self.recorder, &line, &message.model, &message.usage);
        if ends_turn {
            self.recorder.complete_turn();
        }
    }

    fn retry(&mut self, record: &Record<'_>) {
        let message = match record.error.status {
            0 => "API error".into(),
            status => format!("API error {status}"),
        };
        let delay_ms: f64 = record.retry_in_ms.and_then(|delay| delay.get().parse().ok()).unwrap_or(0.0);
        let retry_at = self.recorder.time().saturating_add(Duration::from_millis(delay_ms as u64));
        let attempt = record.retry_attempt.max(1);
        let retry = TurnRetryScheduled::new(message, attempt, record.max_retries.max(attempt), retry_at);
        self.recorder.push_in_turn(retry, Actor::system());
        self.recorder.keep();
    }

    fn compact_boundary(&mut self, record: &Record<'_>) {
        let metadata = &record.compact_metadata;
        let reason = if metadata.trigger == "manual" {
            UpdateReason::ManualRequest
        } else {
            UpdateReason::TokenPressure
        };
        let [before, after] =
            [metadata.pre_tokens, metadata.post_tokens].map(|count| (count > 0).then_some(count));
        self.compaction =
            Some(Continuation::new("").update_reason(reason).before_tokens(before).after_tokens(after));
        self.recorder.keep();
    }

    fn goal(&mut self, record: &Record<'_>) {
        let goal = &record.attachment;
        if goal.sentinel {
            return self.recorder.set_goal(&goal.condition, 0, Actor::user());
        }
        self.recorder.keep();
        self.recorder.report_goal(&goal.condition, 0, 0);
        self.recorder.goal_verdict(if goal.met { "met" } else { "not_met" }, &goal.reason);
        if goal.met || goal.failed {
            let status = if goal.met { GoalStatus::Complete } else { GoalStatus::Blocked };
            self.recorder.goal_status(status, &goal.reason, Actor::system());
        }
    }
}
