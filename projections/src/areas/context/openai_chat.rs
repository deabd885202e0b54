//! OpenAI Chat Completions.

use super::content::{PDF, data_url, joined_text, media};
use super::object::ToJson;
use super::reply::items;
use super::wire_ids::{WireIds, tool_name};
use super::{Content, Context, Exchange, Item, ModelReply, Object, Outcome};
use crate::refusal::refusal;
use crate::replies::{Block, BlockKind};
use crate::schema::marks::is_blank;
use crate::{Json, Refusal};

pub(super) const PROVIDER: &str = "openai";

impl Context {
    /// The `messages` of an OpenAI Chat Completions request. The format has no place for reasoning, and images
    /// in results move to a user message after them.
    pub fn to_openai_chat(&self) -> Vec<Json> {
        let (mut messages, mut ids) = (Vec::new(), WireIds::new(40));
        for item in &self.items {
            match item {
                Item::System(text) => messages.push(Object::of_role("system", text.as_str())),
                Item::Summary(summary) => messages.push(Object::of_role("system", summary.to_text())),
                Item::User(parts) => messages.extend(user(parts.iter().collect())),
                Item::Assistant(exchange) => render(exchange, &mut ids, &mut messages),
            }
        }
        messages.into_iter().map(Object::to_json).collect()
    }
}

fn user(parts: Vec<&Content>) -> Option<Object> {
    let image =
        |url: String| Object::of_type("image_url").with("image_url", Object::default().with("url", url));
    let part = |content: &Content| match content {
        Content::Text(text) => Object::of_type("text").with("text", text.as_str()),
        Content::Image { media_type, base64 } => image(data_url(media_type, base64)),
        Content::ImageUrl(url) => image(url.clone()),
        Content::Pdf { name, base64 } => {
            let file =
                Object::default().with("filename", name.as_str()).with("file_data", data_url(PDF, base64));
            Object::of_type("file").with("file", file)
        }
    };
    match parts.as_slice() {
        [] => None,
        [Content::Text(text)] => Some(Object::of_role("user", text.as_str())),
        _ => Some(Object::of_role("user", parts.into_iter().map(part).collect::<Vec<_>>())),
    }
}

fn render(exchange: &Exchange, ids: &mut WireIds, messages: &mut Vec<Object>) {
    let (mut texts, mut calls, mut results, mut moved) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for step in &exchange.steps {
        let block = &step.block;
        if let (Some(outcome), Some(call_id)) = (&step.outcome, &block.call_id) {
            let id = ids.for_call(exchange.id, call_id.as_str());
            let named = Object::default().with("name", tool_name(&block.tool_name));
            let function = named.clone().with("arguments", Object::of_input(&block.input).as_str());
            let native = exchange.native(step, PROVIDER).unwrap_or_default();
            let call = match native.tag().as_str() {
                "custom" => native.with("custom", named.with("input", block.input.as_str())),
                "function" => native.with("function", function),
                _ => Object::of_type("function").with("function", function),
            };
            calls.push(call.with("id", id.as_str()));
            results.push(Object::of_role("tool", result_text(outcome)).with("tool_call_id", id));
            moved.extend(media(&outcome.content));
        } else if block.kind == BlockKind::Text && !is_blank(&block.text) {
            texts.push(block.text.as_str());
        }
    }
    let text = if texts.is_empty() { Json::default() } else { texts.join("\n\n").to_json() };
    if !calls.is_empty() {
        messages.push(Object::of_role("assistant", text).with("tool_calls", calls));
    } else if !texts.is_empty() {
        messages.push(Object::of_role("assistant", text));
    }
    messages.append(&mut results);
    messages.extend(user(moved));
}

/// OpenAI's formats have no flag for a failed call, so the text has to say it.
pub(super) fn result_text(outcome: &Outcome) -> String {
    let text = joined_text(&outcome.content);
    if outcome.is_error { format!("Error: {text}") } else { text }
}

impl ModelReply {
    /// Reads the first choice in the body of an OpenAI Chat Completions response.
    ///
    /// # Errors
    ///
    /// `invalid` if it is an error, has no choice, or is not in this format.
    pub fn from_openai_chat(json: &str) -> Result<Self, Refusal> {
        Self::parse(json, PROVIDER, |response| {
            let choices = items(response, "choices")?;
            let (choice, _) =
                choices.first().ok_or_else(|| refusal!(Invalid, "the response has no choice"))?;
            let message = choice.object("message");
            let said = [
                ("reasoning_content", BlockKind::Reasoning),
                ("content", BlockKind::Text),
                ("refusal", BlockKind::Text),
            ];
            let said = said.map(|(key, kind)| Block::new(kind).text(message.text(key)));
            let mut blocks: Vec<_> = said.into_iter().filter(|block| !block.text.is_empty()).collect();
            if message.get("tool_calls").is_some() {
                blocks.extend(
                    items(&message, "tool_calls")?.into_iter().map(|(call, raw)| read_call(&call, raw)),
                );
            }
            // Audio, images, annotations and whatever else a server adds are kept, though never sent back.
            let mapped = ["role", "content", "reasoning_content", "refusal", "tool_calls"];
            let has_more = message.has_more_than(&mapped) || message.objects("content").is_some();
            blocks.extend(
                has_more.then(|| Block::new(BlockKind::Opaque).native(choice.get("message").cloned())),
            );
            Ok((blocks, choice.text("finish_reason")))
        })
    }
}

fn read_call(call: &Object, raw: Json) -> Block {
    let (body, key) = if call.tag() == "custom" {
        (call.object("custom"), "input")
    } else {
        (call.object("function"), "arguments")
    };
    let native = call.has_more_than(&["type", "id", "function", "index"]).then_some(raw);
    Block::of_call(call.text("id"), body.text("name"), body.text_or_json(key)).native(native)
}
