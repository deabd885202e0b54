//! Anthropic Messages.

use std::collections::BTreeSet;

use super::content::{PDF, joined_text, media};
use super::object::ToJson;
use super::reply::items;
use super::wire_ids::{WireIds, tool_name};
use super::{Content, Context, Exchange, Item, ModelReply, Object, Outcome, Step};
use crate::replies::{Block, BlockKind};
use crate::schema::marks::is_blank;
use crate::{Json, Refusal};

const PROVIDER: &str = "anthropic";

impl Context {
    /// The `messages` of an Anthropic Messages request. They start and end with the user, and summaries, system
    /// messages and notices are user text.
    pub fn to_anthropic(&self) -> Vec<Json> {
        let (mut messages, mut user, mut ids) = (Vec::new(), Vec::new(), WireIds::new(64));
        let say = |text: &str| content(&Content::Text(text.into()));
        for item in &self.items {
            match item {
                Item::System(text) => user.push(say(text)),
                Item::Summary(summary) => user.push(say(&summary.to_text())),
                Item::User(parts) => user.extend(parts.iter().map(content)),
                Item::Assistant(exchange) => {
                    let (blocks, results) = render(exchange, &mut ids);
                    if blocks.is_empty() {
                        continue;
                    }
                    if messages.is_empty() && user.is_empty() {
                        user.push(say("[the conversation starts here]"));
                    }
                    let before = std::mem::replace(&mut user, results);
                    messages.extend((!before.is_empty()).then(|| Object::of_role("user", before).to_json()));
                    messages.push(Object::of_role("assistant", blocks).to_json());
                }
            }
        }
        if user.is_empty() && !messages.is_empty() {
            user.push(say("Continue."));
        }
        messages.extend((!user.is_empty()).then(|| Object::of_role("user", user).to_json()));
        messages
    }
}

fn content(content: &Content) -> Object {
    let base64 = |media_type: &str, data: &str| {
        Object::of_type("base64").with("media_type", media_type).with("data", data)
    };
    match content {
        Content::Text(text) => Object::of_type("text").with("text", text.as_str()),
        Content::Image { media_type, base64: data } => {
            Object::of_type("image").with("source", base64(media_type, data))
        }
        Content::ImageUrl(url) => {
            Object::of_type("image").with("source", Object::of_type("url").with("url", url.as_str()))
        }
        Content::Pdf { base64: data, .. } => Object::of_type("document").with("source", base64(PDF, data)),
    }
}

/// The assistant's blocks, and the user's that must follow them.
fn render(exchange: &Exchange, ids: &mut WireIds) -> (Vec<Object>, Vec<Object>) {
    let natives: Vec<_> =
        exchange.steps.iter().map(|step| exchange.native(step, PROVIDER).unwrap_or_default()).collect();
    let (mut blocks, mut results, mut after, mut running) =
        (Vec::new(), Vec::new(), Vec::new(), BTreeSet::new());
    for (index, (Step { block, outcome }, native)) in exchange.steps.iter().zip(&natives).enumerate() {
        let own = |tag: &str| if native.tag() == tag { native.clone() } else { Object::of_type(tag) };
        if let (Some(outcome), Some(call_id)) = (outcome, &block.call_id) {
            let id = ids.for_call(exchange.id, call_id.as_str());
            let call = own("tool_use").with("id", id.as_str()).with("name", tool_name(&block.tool_name));
            results.push(result(&call, outcome, &mut after));
            blocks.push(call.with("input", Object::of_input(&block.input)));
            continue;
        }
        let is_kept = match (block.kind, native.tag().as_str()) {
            (BlockKind::Text, _) => {
                blocks
                    .extend((!is_blank(&block.text)).then(|| own("text").with("text", block.text.as_str())));
                false
            }
            (_, "thinking") => {
                exchange.intact && !is_blank(&native.text("signature")) && native.get("thinking").is_some()
            }
            (_, "redacted_thinking") => exchange.intact && !is_blank(&native.text("data")),
            // A server's call and its result go together, or not at all.
            (_, "server_tool_use" | "mcp_tool_use") => {
                let id = native.text("id");
                let answered = natives[index..]
                    .iter()
                    .any(|later| is_server_result(later) && later.text("tool_use_id") == id);
                answered && ids.claim(&id) && running.insert(id)
            }
            _ if is_server_result(native) => running.remove(&native.text("tool_use_id")),
            (_, tag) => matches!(tag, "container_upload" | "compaction"),
        };
        blocks.extend(is_kept.then(|| native.clone()));
    }
    // A reply that was cut off after its thinking is refused.
    while blocks.pop_if(|last| last.tag().ends_with("thinking")).is_some() {}
    results.append(&mut after);
    (blocks, results)
}

fn is_server_result(block: &Object) -> bool {
    block.tag().ends_with("_tool_result")
}

/// An error may hold only text, so its images are moved to `after`.
fn result(call: &Object, outcome: &Outcome, after: &mut Vec<Object>) -> Object {
    let mut result = Object::of_type("tool_result").with("tool_use_id", call.text("id"));
    if let Some(toolset) = call.get("toolset_name") {
        result = result.with("toolset_name", toolset.clone());
    }
    if outcome.is_error {
        after.extend(media(&outcome.content).map(content));
        result.with("content", joined_text(&outcome.content)).with("is_error", true)
    } else if media(&outcome.content).next().is_none() {
        result.with("content", joined_text(&outcome.content))
    } else {
        result.with("content", outcome.content.iter().map(content).collect::<Vec<_>>())
    }
}

impl ModelReply {
    /// Reads the body of an Anthropic Messages response.
    ///
    /// # Errors
    ///
    /// `invalid` if it is an error, or not in this format.
    pub fn from_anthropic(json: &str) -> Result<Self, Refusal> {
        Self::parse(json, PROVIDER, |response| {
            let blocks = items(response, "content")?.into_iter().map(|(block, raw)| read_block(&block, raw));
            Ok((blocks.collect(), response.text("stop_reason")))
        })
    }
}

fn read_block(block: &Object, raw: Json) -> Block {
    let call = || {
        Block::of_call(block.text("id"), block.text("name"), block.get("input").map_or("{}", Json::as_str))
    };
    match block.tag().as_str() {
        "text" => {
            Block::of_text(block.text("text")).native(block.has_more_than(&["type", "text"]).then_some(raw))
        }
        "tool_use" => call().native(block.has_more_than(&["type", "id", "name", "input"]).then_some(raw)),
        "thinking" | "redacted_thinking" => {
            Block::new(BlockKind::Reasoning).text(block.text("thinking")).native(raw)
        }
        "server_tool_use" | "mcp_tool_use" => Block { kind: BlockKind::ServerCall, ..call().native(raw) },
        _ => Block::new(BlockKind::Opaque).native(raw),
    }
}
