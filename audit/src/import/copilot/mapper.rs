//! What each of Copilot CLI's events means.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use sessionlog::Actor;
use sessionlog::compaction::Continuation;
use sessionlog::history::SystemMessageAdded;
use sessionlog::permissions::{PermissionMode, Verdict};
use sessionlog::replies::{AssistantReply, Block, BlockKind};
use sessionlog::session::TitleSource;
use sessionlog::turns::{Origin, TurnCanceled, TurnError};

use super::usage::{self, Meter, Usage};
use crate::calls::tools;
use crate::import::header::fingerprint;
use crate::import::recorder::{CallResult, Outcome, Recorder, Ruling, or_unknown};
use crate::loose::{self, Count, Members, Raw, Text, first_of, shapes};

shapes! {
    struct Event<'a> {
        "type" => kind: Text<'a>,
        "id" => id: Text<'a>,
        "timestamp" => timestamp: Text<'a>,
        "agentId" => agent_id: Text<'a>,
        "data" => data: Data<'a>,
        ..other except ["parentId"]
    }

    /// The `data` of any event.
    struct Data<'a> {
        "sessionId" => session_id: Text<'a>,
        "copilotVersion" => version: Text<'a>,
        "context" => context: Context<'a>,
        "content" => content: Text<'a>,
        "messageId" => message_id: Text<'a>,
        "model" => model: Text<'a>,
        "newModel" => new_model: Text<'a>,
        "reasoningText" => reasoning: Text<'a>,
        "toolRequests" => calls: Vec<Call<'a>>,
        "outputTokens" => output_tokens: Count,
        "toolCallId" => call_id: Text<'a>,
        "arguments" => arguments: Raw<'a>,
        "success" => succeeded: bool,
        "result" => result: Answer<'a>,
        "error" => error: Answer<'a>,
        "requestId" => request_id: Text<'a>,
        "permissionRequest" => request: Call<'a>,
        "allowAllPermissions" => allows_all: bool,
        "summaryContent" => summary: Text<'a>,
        "compactionTokensUsed" => compaction_usage: Usage<'a>,
        "modelMetrics" => metrics: Members<'a>,
        "title" => title: Text<'a>,
        "reason" => reason: Text<'a>,
        "message" => message: Text<'a>,
        ..other except [
            "role", "interactionId", "turnId", "clientRequestId", "serviceRequestId", "apiCallId", "rte", "chunkIndex",
            "chunkCount", "parentAgentTaskId", "parentToolCallId", "delivery", "toolTelemetry", "source",
            "toolName", "shellToolInfo",
        ]
    }

    struct Context<'a> {
        "cwd" => cwd: Text<'a>,
        "branch" => branch: Text<'a>,
        "repository" => repository: Text<'a>,
    }

    struct Call<'a> {
        "toolCallId" => id: Text<'a>,
        "name" => name: Text<'a>,
        "arguments" => arguments: Raw<'a>,
        ..other except ["type", "intentionSummary"]
    }

    /// A tool's result or error, or the answer to a request.
    struct Answer<'a> {
        "content" => content: Text<'a>,
        "detailedContent" => details: Text<'a>,
        "message" => message: Text<'a>,
        "code" => code: Text<'a>,
        "kind" => kind: Text<'a>,
        "feedback" => feedback: Text<'a>,
    }
}

/// What the sessions of one file share.
#[derive(Default)]
pub(super) struct Mapper {
    pub(super) meter: Meter,
    /// The fingerprints of each call's id and arguments.
    declared: HashMap<u64, u64>,
    /// The call of each request for permission.
    requests: HashMap<String, String>,
    denied: HashSet<u64>,
}

impl Mapper {
    pub(super) fn map(&mut self, recorder: &mut Recorder, event: &Event<'_>) {
        let data = &event.data;
        if matches!(
            &*event.kind,
            "user.message"
                | "system.message"
                | "assistant.message"
                | "tool.execution_start"
                | "tool.execution_complete"
        ) {
            recorder.keep_fields("", &event.other);
            recorder.keep_fields("data.", &data.other);
        }
        match &*event.kind {
            "user.message" => recorder.prompt(&event.id, data.content.to_string(), Vec::new()),
            "system.message" => recorder.push(SystemMessageAdded::new(&*data.content), Actor::system()),
            "system.notification" => {
                recorder.user_message(Origin::Injected, data.content.to_string(), Vec::new())
            }
            "assistant.message" => self.reply(recorder, event),
            "tool.execution_complete" => self.result(recorder, data),
            "tool.execution_start" => self.start(recorder, data),
            "assistant.turn_start" | "assistant.turn_end" => {}
            "session.title_changed" => recorder.set_title(&data.title, TitleSource::Generated),
            _ => self.map_and_keep(recorder, event),
        }
    }

    /// The events that say more than they are mapped to.
    fn map_and_keep(&mut self, recorder: &mut Recorder, event: &Event<'_>) {
        let data = &event.data;
        recorder.keep();
        match &*event.kind {
            "session.start" | "session.resume" => {
                recorder.set_branch(&data.context.branch);
                recorder.set_directory(&data.context.cwd);
            }
            "session.permissions_changed" if data.allows_all => {
                recorder.set_mode(PermissionMode::FullAccess, "allow-all")
            }
            "session.permissions_changed" => recorder.set_mode(PermissionMode::Auto, "ask"),
            "session.model_change" => recorder.set_model(&data.new_model, ""),
            "session.compaction_complete" => {
                usage::compaction(recorder, &data.compaction_usage);
                if !data.summary.is_empty() {
                    recorder.compact(&event.id, Continuation::new(&*data.summary));
                }
            }
            "session.shutdown" => self.meter.shutdown(recorder, &data.metrics),
            "session.error" => recorder.end_turn(TurnError::new(or_unknown(&data.message)), Actor::system()),
            "abort" => recorder.end_turn(TurnCanceled::new(or_unknown(&data.reason)), Actor::user()),
            "permission.requested" => {
                self.requests.insert(data.request_id.to_string(), data.request.id.to_string());
                if let Some(call) = recorder.open_call(&data.request.id) {
                    recorder
                        .rule(&call, Ruling::new(Verdict::Ask, Actor::system(), "", "the user was asked"));
                }
                recorder.note_progress(&data.request.id, false);
            }
            "permission.completed" => self.answer(recorder, data),
            _ => recorder.keep_unknown(),
        }
    }

    fn reply(&mut self, recorder: &mut Recorder, event: &Event<'_>) {
        let data = &event.data;
        let mut blocks =
            vec![Block::new(BlockKind::Reasoning).text(&*data.reasoning), Block::of_text(&*data.content)];
        blocks.retain(|block| !block.text.is_empty());
        for call in &data.calls {
            let call_id = recorder.call_id(&call.id);
            recorder.keep_fields("data.toolRequests.", &call.other);
            if let Entry::Vacant(entry) = self.declared.entry(fingerprint(call_id.as_str())) {
                let input = loose::unquoted(call.arguments.map_or("{}", |raw| raw.get()));
                entry.insert(meaning(&input));
                blocks.push(Block::of_call(call_id, or_unknown(&call.name), input.into_owned()));
            }
        }
        recorder.set_model(&data.model, "");
        let reply_id = recorder.reply_id(first_of([&data.message_id, &event.id]));
        recorder.reply(AssistantReply::new(reply_id, blocks).model(recorder.model()));
    }

    /// A start is written before permission is asked for, so it does not show that the call ran. But a hook may have
    /// given it other arguments.
    fn start(&self, recorder: &mut Recorder, data: &Data<'_>) {
        let Some(input) = data.arguments.map(|raw| loose::unquoted(raw.get())) else { return };
        if self.declared.get(&fingerprint(data.call_id.trim())) == Some(&meaning(&input)) {
            return;
        }
        recorder.keep();
        if let Some((call, tool)) = recorder.open_call(&data.call_id).zip(recorder.open_tool(&data.call_id)) {
            let needs = tools::needs(tool, &input, "", "");
            recorder.push(call.observed().needs(needs), None);
        }
    }

    fn answer(&mut self, recorder: &mut Recorder, data: &Data<'_>) {
        let call_id = self.requests.remove(&*data.request_id).unwrap_or_else(|| data.call_id.to_string());
        let ruling = match &*data.result.kind {
            kind if kind.starts_with("approved") => {
                Ruling::new(Verdict::Allow, Actor::user(), kind, "the user allowed it")
            }
            kind if kind.ends_with("by-user") => Ruling::refused_by_user(kind, &data.result.feedback),
            kind if kind.starts_with("denied") => Ruling::refused_by_system(kind, kind),
            _ => return,
        };
        let is_denied = ruling.verdict == Verdict::Deny;
        if is_denied {
            self.denied.insert(fingerprint(&call_id));
        }
        if let Some(call) = recorder.open_call(&call_id) {
            recorder.rule(&call, ruling);
        }
        recorder.note_progress(&call_id, !is_denied);
    }

    fn result(&mut self, recorder: &mut Recorder, data: &Data<'_>) {
        let call_id = &*data.call_id;
        // The user's own shell command has no call.
        let Some(tool) = recorder.open_tool(call_id) else { return recorder.keep() };
        let text = first_of([&data.result.content, &data.error.message]);
        let exit_code = exit_code(text).filter(|_| tool.ends_with("bash") || tool.ends_with("powershell"));
        let (outcome, ruling) = match &*data.error.code {
            _ if data.succeeded && exit_code.is_none_or(|code| code == 0) => (Outcome::Succeeded, None),
            _ if !data.succeeded && self.denied.remove(&fingerprint(call_id)) => (Outcome::Denied, None),
            "rejected" => (Outcome::Denied, Some(Ruling::refused_by_user("rejected", ""))),
            "denied" => (Outcome::Denied, Some(Ruling::refused_by_system("denied", text))),
            _ => (Outcome::Failed, None),
        };
        if !data.result.details.is_empty() && data.result.details != text {
            recorder.keep();
        }
        recorder.result(CallResult {
            call_id,
            outcome,
            ruling,
            text: text.into(),
            exit_code,
            ..CallResult::default()
        });
    }
}

/// A command's output ends in a line such as `<exited with exit code 1>`.
fn exit_code(output: &str) -> Option<i64> {
    let last = output.trim_end().lines().next_back()?.strip_suffix('>')?;
    last.rsplit_once("with exit code ")?.1.parse().ok()
}

/// A fingerprint of arguments that leaves out their layout.
fn meaning(input: &str) -> u64 {
    fingerprint(input.parse::<serde_json::Value>().map_or(input.into(), |json| json.to_string()))
}
