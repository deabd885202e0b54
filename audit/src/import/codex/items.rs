//! Response items: what the model saw and produced.

use std::collections::HashSet;

use serde_json::json;
use sessionlog::history::SystemMessageAdded;
use sessionlog::replies::{AssistantReply, Block, BlockKind};
use sessionlog::turns::{Origin, Part, PartKind};
use sessionlog::{Actor, Json, ReplyId};

use super::outcome::{self, Ending};
use super::prompts::Prompts;
use super::record::{ContentPart, Item};
use super::runs::Runs;
use crate::import::header::{fingerprint, session_id};
use crate::import::recorder::{CallResult, Recorder, join_text};
use crate::loose::{self, Text, shapes};

pub(super) const PROVIDER: &str = "openai";
const HOST_CALLS: [&str; 4] = ["function_call", "custom_tool_call", "local_shell_call", "tool_search_call"];
const SERVER_CALLS: [&str; 2] = ["web_search_call", "image_generation_call"];

shapes! {
    struct Spawned<'a> {
        "agent_id" => agent_id: Text<'a>,
    }
}

pub(super) fn is_call(kind: &str) -> bool {
    HOST_CALLS.contains(&kind) || SERVER_CALLS.contains(&kind)
}

#[derive(Default)]
pub(super) struct Items {
    /// Codex does not say which items came in one response, so a run of them counts as one.
    reply_id: Option<ReplyId>,
    declared: HashSet<u64>,
    /// Whether `task_started` events mark the turns, so that prompts need not.
    pub(super) has_turn_events: bool,
    pub(super) prompts: Prompts,
    runs: Runs,
}

impl Items {
    pub(super) fn end_reply(&mut self) {
        self.reply_id = None;
    }

    /// Takes an event about a command, a patch or an MCP call that has ended.
    pub(super) fn note_run(&mut self, recorder: &mut Recorder, json: &str) {
        self.runs.note_run(recorder, json, |call_id| self.declared.contains(&fingerprint(call_id)));
    }

    /// `verbatim` gives the item's own text.
    pub(super) fn map(
        &mut self,
        recorder: &mut Recorder,
        item: Item<'_>,
        verbatim: &dyn Fn() -> Option<Json>,
    ) {
        if matches!(&*item.kind, "message" | "reasoning")
            || item.kind.ends_with("_output")
            || is_call(&item.kind)
        {
            recorder.keep_fields("payload.", &item.other);
        }
        let block = match &*item.kind {
            "message" if item.role == "assistant" => {
                let native = if item.phase.is_empty() { None } else { verbatim() };
                Block::of_text(text_and_parts(recorder, item.content.0).0).native(native)
            }
            "message" => return self.message(recorder, item),
            "reasoning" => {
                let text = item.summary.0.iter().chain(&item.content.0).map(|part| &*part.text);
                // Without its encrypted content the provider would not take the item back.
                let native = if item.encrypted_content.is_empty() { None } else { verbatim() };
                Block::new(BlockKind::Reasoning).text(text.collect::<Vec<_>>().join("\n\n")).native(native)
            }
            kind if is_call(kind) => match self.call(recorder, &item, verbatim) {
                Some(block) => block,
                None => return recorder.keep(),
            },
            kind if kind.ends_with("_output") => return self.output(recorder, item),
            _ => return recorder.keep_unknown(),
        };
        let reply_id = self.reply_id.get_or_insert_with(|| recorder.reply_id(""));
        let call =
            block.call_id.clone().map(|call_id| (call_id, block.tool_name.clone(), block.input.clone()));
        recorder.reply(AssistantReply::new(&*reply_id, [block]).provider(PROVIDER).model(recorder.model()));
        if let Some((call_id, tool, input)) = call {
            self.runs.note_call(recorder, call_id.as_str(), &tool, &input);
        }
    }

    fn message(&mut self, recorder: &mut Recorder, item: Item<'_>) {
        self.end_reply();
        let (text, parts) = text_and_parts(recorder, item.content.0);
        if item.role != "user" {
            return recorder.push(SystemMessageAdded::new(text), Actor::system());
        }
        let origin = self.prompts.origin(&text);
        if origin == Origin::Human && !self.has_turn_events {
            recorder.start_turn_unless_fresh();
        }
        recorder.user_message(origin, text, parts);
    }

    /// `None` if the file has declared this call before.
    fn call(
        &mut self,
        recorder: &mut Recorder,
        item: &Item<'_>,
        verbatim: &dyn Fn() -> Option<Json>,
    ) -> Option<Block> {
        let call_id = recorder.call_id(&item.call_id);
        self.declared.insert(fingerprint(&call_id)).then_some(())?;
        let tool = if item.name.trim().is_empty() { item.kind.trim_end_matches("_call") } else { &item.name };
        let input =
            loose::unquoted(item.arguments.or(item.input).or(item.action).map_or("{}", |raw| raw.get()));
        let mut block = Block::of_call(call_id, tool, input.into_owned());
        if SERVER_CALLS.contains(&&*item.kind) {
            block.kind = BlockKind::ServerCall;
        }
        let is_plain = item.kind == "function_call" && item.id.is_empty() && item.namespace.is_empty();
        Some(block.native(if is_plain { None } else { verbatim() }))
    }

    fn output(&mut self, recorder: &mut Recorder, item: Item<'_>) {
        self.end_reply();
        let call_id = &*item.call_id;
        let tool = recorder.open_tool(call_id);
        if tool.is_none() && self.declared.contains(&fingerprint(call_id)) {
            return recorder.keep();
        }
        let is_spawn = tool == Some("spawn_agent");
        if item.output.0.is_empty() {
            recorder.keep();
        }
        let (text, parts) = text_and_parts(recorder, item.output.0);
        if is_spawn
            && let Spawned { agent_id } = loose::parse(&text)
            && !agent_id.is_empty()
        {
            recorder.hand_off(Some(call_id), &session_id(&agent_id));
        }
        let mut ending = outcome::judge(&text);
        self.runs.note_output(recorder, call_id, &mut ending);
        let Ending { outcome, ruling, exit_code, .. } = ending;
        recorder.result(CallResult {
            call_id,
            outcome,
            ruling,
            text,
            parts,
            exit_code,
            ..CallResult::default()
        });
    }
}

fn text_and_parts(recorder: &mut Recorder, content: Vec<ContentPart<'_>>) -> (String, Vec<Part>) {
    let (mut text, mut parts) = (String::new(), Vec::new());
    for part in content {
        if let Some(media) = recorder.media_at(&part.image_url) {
            parts.push(media);
        } else if !part.image_url.is_empty() {
            let media_type = part.image_url.strip_prefix("data:").and_then(|rest| rest.split(';').next());
            let native = Json::from(json!({"type": "input_image", "image_url": part.image_url}));
            parts.push(Part::new(PartKind::Image).media_type(media_type.unwrap_or("")).native(native));
        } else if part.text.is_empty() {
            recorder.keep();
        }
        join_text(&mut text, part.text);
    }
    (text, parts)
}
