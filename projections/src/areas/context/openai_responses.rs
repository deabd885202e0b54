//! OpenAI Responses.

use super::content::{PDF, data_url, media};
use super::object::ToJson;
use super::openai_chat::{PROVIDER, result_text};
use super::reply::items;
use super::wire_ids::{WireIds, tool_name};
use super::{Content, Context, Exchange, Item, ModelReply, Object, Outcome, Step};
use crate::history::Compacted;
use crate::replies::{Block, BlockKind};
use crate::schema::marks::is_blank;
use crate::{Json, Refusal};

/// Calls that OpenAI runs itself, and that have no output item.
const SERVER_CALLS: [&str; 5] =
    ["web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call"];

struct Ids {
    calls: WireIds,
    items: WireIds,
}

impl Context {
    /// The `input` of an OpenAI Responses request.
    pub fn to_openai_responses(&self) -> Vec<Json> {
        let mut input = Vec::new();
        let mut ids = Ids { calls: WireIds::new(64), items: WireIds::new(usize::MAX) };
        for item in &self.items {
            match item {
                Item::System(text) => input.push(Object::of_role("developer", text.as_str())),
                Item::Summary(summary) => input.extend(compacted(summary, &mut ids.items)),
                Item::User(content) => input.push(message("user", content.iter().map(part).collect())),
                Item::Assistant(exchange) => input.extend(render(exchange, &mut ids)),
            }
        }
        input.into_iter().map(Object::to_json).collect()
    }
}

fn message(role: &str, parts: Vec<Object>) -> Object {
    Object::of_type("message").with("role", role).with("content", parts)
}

fn assistant_text(text: &str) -> Object {
    message(
        "assistant",
        vec![Object::of_type("output_text").with("text", text).with("annotations", Vec::<Json>::new())],
    )
}

fn part(content: &Content) -> Object {
    let image = |url: String| Object::of_type("input_image").with("image_url", url).with("detail", "auto");
    match content {
        Content::Text(text) => Object::of_type("input_text").with("text", text.as_str()),
        Content::Image { media_type, base64 } => image(data_url(media_type, base64)),
        Content::ImageUrl(url) => image(url.clone()),
        Content::Pdf { name, base64 } => Object::of_type("input_file")
            .with("filename", name.as_str())
            .with("file_data", data_url(PDF, base64)),
    }
}

/// OpenAI's own compacted context, without the items that only a client knows, or else our summary.
fn compacted(summary: &Compacted, ids: &mut WireIds) -> Vec<Object> {
    let replacement =
        summary.replacement.as_ref().filter(|_| summary.provider.eq_ignore_ascii_case(PROVIDER));
    let list = |json: &Json| {
        json.decode().ok().or_else(|| json.decode::<Object>().ok()?.get("output")?.decode().ok())
    };
    let items: Vec<Json> = replacement.and_then(list).unwrap_or_default();
    let keep = |item: Object| {
        if item.tag() == "compaction" && !is_blank(&item.text("encrypted_content")) {
            return Some(if ids.claim(&item.text("id")) { item } else { item.without("id") });
        }
        let parts = item.objects("content").unwrap_or_default();
        let content: Vec<_> =
            parts.iter().filter_map(Content::of_native).chain(Content::text(item.text("content"))).collect();
        match item.text("role").as_str() {
            "assistant" => content.iter().find_map(Content::as_text).map(assistant_text),
            role @ ("user" | "developer" | "system") if !content.is_empty() => {
                Some(message(role, content.iter().map(part).collect()))
            }
            _ => None,
        }
    };
    let kept: Vec<_> =
        items.iter().filter_map(|item| Object::parse(item.as_str())).filter_map(keep).collect();
    if kept.is_empty() { vec![Object::of_role("developer", summary.to_text())] } else { kept }
}

/// OpenAI takes a reasoning item only with the item that followed it, and that item's id only with the reasoning.
fn render(exchange: &Exchange, ids: &mut Ids) -> Vec<Object> {
    let (mut items, mut outputs, mut reasoning) = (Vec::new(), Vec::new(), Vec::new());
    for step in &exchange.steps {
        let native = exchange.native(step, PROVIDER).unwrap_or_default();
        if step.block.kind == BlockKind::Reasoning {
            reasoning.extend((native.tag() == "reasoning").then_some(native));
            continue;
        }
        let reasoning = std::mem::take(&mut reasoning);
        let id = native.text("id");
        let Some(item) = render_step(exchange, step, native, &mut ids.calls, &mut outputs) else { continue };
        let is_linked = exchange.intact
            && item.text("id") == id
            && reasoning.iter().all(|reasoning| is_sendable(reasoning, &mut ids.items))
            && (id.is_empty() || ids.items.claim(&id));
        if is_linked {
            items.extend(reasoning.into_iter().chain([item]));
        } else if !SERVER_CALLS.contains(&item.tag().as_str()) {
            items.push(item.without("id"));
        }
    }
    items.append(&mut outputs);
    items
}

fn is_sendable(reasoning: &Object, ids: &mut WireIds) -> bool {
    reasoning.objects("summary").is_some()
        && match reasoning.get("id") {
            Some(_) => ids.claim(&reasoning.text("id")),
            None => !is_blank(&reasoning.text("encrypted_content")),
        }
}

fn render_step(
    exchange: &Exchange,
    step: &Step,
    native: Object,
    ids: &mut WireIds,
    outputs: &mut Vec<Object>,
) -> Option<Object> {
    let (block, tag) = (&step.block, native.tag());
    if let (Some(outcome), Some(call_id)) = (&step.outcome, &block.call_id) {
        let call = match tag.as_str() {
            "custom_tool_call" => native.with("input", block.input.as_str()),
            "function_call" if native.text("id").starts_with("fc") => native,
            "function_call" => native.without("id"),
            _ => Object::of_type("function_call"),
        };
        let call = if tag == "custom_tool_call" {
            call
        } else {
            call.with("arguments", Object::of_input(&block.input).as_str())
        };
        let call = call
            .with("call_id", ids.for_call(exchange.id, call_id.as_str()))
            .with("name", tool_name(&block.tool_name));
        outputs.push(output(&call, outcome));
        return Some(call);
    }
    match block.kind {
        BlockKind::Text if is_blank(&block.text) => None,
        BlockKind::Text if is_assistant_message(&native) => Some(native),
        BlockKind::Text => Some(assistant_text(&block.text)),
        _ if SERVER_CALLS.contains(&tag.as_str()) => Some(native).filter(|call| !call.text("id").is_empty()),
        _ => Some(native).filter(|item| tag == "compaction" && !is_blank(&item.text("encrypted_content"))),
    }
}

fn is_assistant_message(item: &Object) -> bool {
    let is_said =
        |part: &Object| matches!(part.tag().as_str(), "output_text" | "refusal") && !is_blank(&said(part));
    item.tag() == "message"
        && item.text("role") == "assistant"
        && item.objects("content").is_some_and(|parts| !parts.is_empty() && parts.iter().all(is_said))
}

fn said(part: &Object) -> String {
    part.text(if part.tag() == "refusal" { "refusal" } else { "text" })
}

fn output(call: &Object, outcome: &Outcome) -> Object {
    let output = Object::of_type(&format!("{}_output", call.tag())).with("call_id", call.text("call_id"));
    if media(&outcome.content).next().is_none() {
        return output.with("output", result_text(outcome));
    }
    let text = Content::Text(result_text(outcome));
    output.with("output", [&text].into_iter().chain(media(&outcome.content)).map(part).collect::<Vec<_>>())
}

impl ModelReply {
    /// Reads the body of an OpenAI Responses response.
    ///
    /// # Errors
    ///
    /// `invalid` if it is an error, or not in this format.
    pub fn from_openai_responses(json: &str) -> Result<Self, Refusal> {
        Self::parse(json, PROVIDER, |response| {
            let blocks =
                items(response, "output")?.into_iter().map(|(item, raw)| read_item(&item).native(raw));
            let cut_short = Some(response.object("incomplete_details").text("reason"))
                .filter(|reason| !reason.is_empty());
            Ok((blocks.collect(), cut_short.unwrap_or_else(|| response.text("status"))))
        })
    }
}

fn read_item(item: &Object) -> Block {
    let texts =
        |key, separator| item.objects(key).iter().flatten().map(said).collect::<Vec<_>>().join(separator);
    let action = || {
        ["action", "operation", "arguments"]
            .iter()
            .map(|key| item.text_or_json(key))
            .find(|it| !it.is_empty())
    };
    match item.tag().as_str() {
        "message" => Block::of_text(texts("content", "")),
        "reasoning" => Block::new(BlockKind::Reasoning).text(texts("summary", "\n\n")),
        "function_call" => {
            Block::of_call(item.text("call_id"), item.text("name"), item.text_or_json("arguments"))
        }
        "custom_tool_call" => Block::of_call(item.text("call_id"), item.text("name"), item.text("input")),
        tag => match tag.strip_suffix("_call") {
            Some(tool) if SERVER_CALLS.contains(&tag) || item.get("call_id").is_none() => Block {
                kind: BlockKind::ServerCall,
                ..Block::of_call(item.text("id"), tool, action().unwrap_or_default())
            },
            Some(tool) => Block::of_call(item.text("call_id"), tool, action().unwrap_or_default()),
            None => Block::new(BlockKind::Opaque),
        },
    }
}
