//! Writing a request.

use std::collections::BTreeSet;

use super::server::{Position, Sendable, is_server_call, is_server_result, sendable_server_blocks};
use crate::Json;
use crate::context::content::{PDF, joined_text, media};
use crate::context::object::ToJson;
use crate::context::renderer::FormatWriter;
use crate::context::request::{Tool, unless_empty};
use crate::context::wire_ids::{IdStyle, WireIds, tool_name};
use crate::context::{Api, Content, Context, Exchange, Item, Object, Outcome, RequestBody, Step};
use crate::replies::BlockKind;
use crate::schema::marks::is_blank;

const MAX_CALL_ID_LEN: usize = 64;
const MAX_TOOL_NAME_LEN: usize = 200;

impl FormatWriter for Writer {
    fn write(&mut self, items: Vec<Item>, messages: &mut Vec<Json>) {
        self.waiting.extend(items);
        let sendable = sendable_server_blocks(&self.waiting, self.server_ids.clone());
        if sendable.is_final {
            self.write_waiting(sendable);
        }
        // The last two of the user's messages may yet get a cache mark.
        let users = self.messages.iter().enumerate().filter(|(_, (role, _))| *role == "user");
        let final_count = users.rev().nth(1).map_or(0, |(index, _)| index);
        messages.extend(self.messages.drain(..final_count).map(message));
    }

    fn finish(mut self: Box<Self>, mut messages: Vec<Json>, context: &Context, api: &Api) -> RequestBody {
        self.write_waiting(sendable_server_blocks(&self.waiting, self.server_ids.clone()));
        self.end_user_message();

        let mut system = context.instructions().map(|text| Object::of_type("text").with("text", text));
        let mut tools: Vec<_> = context.tools().map(tool).collect();
        if let Some(mark) = api.cache.mark() {
            // The API allows four marks. One keeps what no compaction changes, one is where the last request's cache
            // entry ends (the server looks back only 20 blocks for it), and one writes the next entry.
            let preamble =
                system.as_mut().or_else(|| tools.iter_mut().rfind(|tool| !tool.is_true("defer_loading")));
            let user_messages = self.messages.iter_mut().rev().filter(|(role, _)| *role == "user");
            for block in user_messages.take(2).filter_map(|(_, blocks)| blocks.last_mut()).chain(preamble) {
                *block = std::mem::take(block).with("cache_control", mark.clone());
            }
        }
        messages.extend(self.messages.into_iter().map(message));
        RequestBody::new("messages", messages)
            .with_some("tools", unless_empty(tools))
            .with_some("system", system.map(|block| vec![block]))
            .with_some("container", self.container.filter(|_| !self.running.is_empty()))
    }

    fn boxed_clone(&self) -> Box<dyn FormatWriter> {
        Box::new(self.clone())
    }
}

fn message((role, blocks): (&str, Vec<Object>)) -> Json {
    Object::of_role(role, blocks).to_json()
}

fn tool(tool: Tool) -> Object {
    match tool {
        Tool::Function { fields, input_schema } => fields.with("input_schema", input_schema),
        Tool::Native(json) => json.decode().unwrap_or_default(),
    }
}

#[derive(Clone)]
pub(in crate::areas::context) struct Writer {
    /// The items since a server call that is still running. Later ones decide whether that call is sent.
    waiting: Vec<Item>,
    server_ids: WireIds,
    messages: Vec<(&'static str, Vec<Object>)>,
    /// The next user message is these results, each beside its call, and then what was `said`.
    results: Vec<(Object, Outcome)>,
    said: Vec<Content>,
    /// What waits until no server call is running.
    held_back: Vec<Content>,
    ids: WireIds,
    sendable: BTreeSet<Position>,
    /// The ids of the server's calls that have no result yet.
    running: BTreeSet<String>,
    container: Option<String>,
}

impl Writer {
    pub(in crate::areas::context) fn new() -> Self {
        Self {
            waiting: Vec::new(),
            server_ids: WireIds::new(IdStyle::Plain(usize::MAX)),
            messages: Vec::new(),
            results: Vec::new(),
            said: Vec::new(),
            held_back: Vec::new(),
            ids: WireIds::new(IdStyle::Plain(MAX_CALL_ID_LEN)),
            sendable: BTreeSet::new(),
            running: BTreeSet::new(),
            container: None,
        }
    }

    fn write_waiting(&mut self, sendable: Sendable) {
        self.sendable = sendable.positions;
        self.server_ids = sendable.ids;
        for (index, item) in std::mem::take(&mut self.waiting).into_iter().enumerate() {
            match item {
                Item::User(content) => self.said.extend(content),
                Item::Notice(content) => self.aside(content.into_iter()),
                Item::Assistant(exchange) => self.exchange(index, &exchange),
                // `prepare` has made these the user's.
                Item::System(_) | Item::Summary(_) => {}
            }
        }
    }

    /// Adds content that can wait.
    fn aside(&mut self, content: impl Iterator<Item = Content>) {
        if self.running.is_empty() { self.said.extend(content) } else { self.held_back.extend(content) }
    }

    fn end_user_message(&mut self) {
        let results = self.results.drain(..).map(|(call, outcome)| result(&call, &outcome));
        let blocks: Vec<_> = results.chain(self.said.drain(..).map(|content| user_block(&content))).collect();
        if !blocks.is_empty() {
            self.messages.push(("user", blocks));
        }
    }

    fn exchange(&mut self, item_index: usize, exchange: &Exchange) {
        let last_fallback =
            exchange.steps.iter().rposition(|step| step.native.tag() == "fallback").unwrap_or(0);
        // A vendor that serves several formats may have given this reply in another.
        let is_in_this_format = exchange.steps.iter().all(|step| !is_of_another_format(&step.native));
        let (mut blocks, mut results) = (Vec::new(), Vec::new());

        for (index, step) in exchange.steps.iter().enumerate() {
            let Step { block, native, .. } = step;
            if let Some((call_id, outcome)) = step.call() {
                let call = self.call(exchange, step, call_id);
                results.push((call.only(|key| matches!(key, "id" | "toolset_name")), outcome.clone()));
                blocks.push(call);
                continue;
            }
            if block.kind == BlockKind::Text {
                if !is_blank(&block.text) {
                    blocks.push(own(native, "text").with("text", block.text.as_str()));
                }
                continue;
            }
            if native.get("container").is_some() {
                self.container = Some(native.object("container").text("id"));
            }
            let is_kept = match native.tag().as_str() {
                _ if is_server_call(native) => {
                    self.sendable.contains(&(item_index, index)) && self.running.insert(native.text("id"))
                }
                _ if is_server_result(native) => {
                    self.sendable.contains(&(item_index, index))
                        && self.running.remove(&native.text("tool_use_id"))
                }
                "fallback" | "compaction" | "container_upload" => true,
                // The model that took over cannot go on from what the one that declined had thought.
                _ if index < last_fallback => false,
                "thinking" => {
                    exchange.intact
                        && !is_blank(&native.text("signature"))
                        && native.get("thinking").is_some()
                }
                "redacted_thinking" => exchange.intact && !is_blank(&native.text("data")),
                "" | "text" | "tool_use" | "tool_result" | "image" | "document" => false,
                _ => exchange.intact && is_in_this_format,
            };
            if is_kept {
                blocks.push(native.clone());
            }
        }
        // A reply that was cut off after its thinking is refused.
        while blocks.pop_if(|last| last.tag().ends_with("thinking")).is_some() {}
        if blocks.is_empty() {
            return;
        }

        self.end_user_message();
        self.messages.push(("assistant", blocks));
        // An error may hold only text, so its images follow the results.
        let errors = results.iter().filter(|(_, outcome)| outcome.is_error);
        let waiting = std::mem::take(&mut self.held_back);
        self.aside(errors.flat_map(|(_, outcome)| media(&outcome.content)).cloned().chain(waiting));
        self.results = results;
    }

    fn call(&mut self, exchange: &Exchange, step: &Step, call_id: &str) -> Object {
        let mut call = own(&step.native, "tool_use");
        // The server's code may have made this call, and have been left out since.
        let caller = call.object("caller").text("tool_id");
        if !caller.is_empty() && !self.running.contains(&caller) {
            call = call.without("caller");
        }
        call.with("id", self.ids.for_call(exchange.id, call_id, &step.block.tool_name))
            .with("name", tool_name(&step.block.tool_name, MAX_TOOL_NAME_LEN))
            .with("input", Object::of_input(&step.block.input))
    }
}

/// The native form if it is of this type, or else a new block of it.
fn own(native: &Object, tag: &str) -> Object {
    if native.tag() == tag { native.clone() } else { Object::of_type(tag) }
}

fn is_of_another_format(native: &Object) -> bool {
    let tag = native.tag();
    matches!(tag.as_str(), "message" | "reasoning" | "function" | "mcp_approval_request")
        || tag.ends_with("_call")
}

fn user_block(content: &Content) -> Object {
    let base64 = |media_type: &str, data: &str| {
        Object::of_type("base64").with("media_type", media_type).with("data", data)
    };
    match content {
        Content::Text(text) => Object::of_type("text").with("text", &**text),
        Content::Image(image) => {
            Object::of_type("image").with("source", base64(image.media_type, &image.base64))
        }
        Content::ImageUrl(url) => {
            Object::of_type("image").with("source", Object::of_type("url").with("url", url.as_str()))
        }
        Content::Pdf { base64: data, .. } => Object::of_type("document").with("source", base64(PDF, data)),
    }
}

fn result(call: &Object, outcome: &Outcome) -> Object {
    let content = if outcome.is_error || media(&outcome.content).next().is_none() {
        joined_text(&outcome.content).to_json()
    } else {
        outcome.content.iter().map(user_block).collect::<Vec<_>>().to_json()
    };
    Object::of_type("tool_result")
        .with("tool_use_id", call.text("id"))
        .with_copy("toolset_name", call)
        .with("content", content)
        .with_some("is_error", outcome.is_error.then_some(true))
}
