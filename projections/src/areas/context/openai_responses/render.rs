//! Writing a request.

use std::collections::BTreeSet;

use super::outputs::{Output, can_answer, output};
use super::{MCP_APPROVAL_REQUEST, input_part, message};
use crate::Json;
use crate::context::object::ToJson;
use crate::context::profiles::canonical_name;
use crate::context::renderer::FormatWriter;
use crate::context::request::{Tool, unless_empty};
use crate::context::wire_ids::{IdStyle, WireIds, tool_name};
use crate::context::{Api, Content, Context, Exchange, Item, Object, Outcome, RequestBody, Step};
use crate::history::Compacted;
use crate::replies::{BlockKind, Ending};
use crate::schema::marks::is_blank;

const MAX_CALL_ID_LEN: usize = 64;

/// The host's calls that the API refuses without their item id.
const NEED_THEIR_ID: [&str; 3] = ["computer_call", "local_shell_call", MCP_APPROVAL_REQUEST];

impl FormatWriter for Writer {
    fn write(&mut self, items: Vec<Item>, input: &mut Vec<Json>) {
        for item in &items {
            match item {
                Item::System(text) => self.input.push(Object::of_role("developer", text.as_str())),
                Item::Summary(summary) => self.summary(summary),
                Item::User(content) | Item::Notice(content) => self.user(content),
                Item::Assistant(exchange) => self.exchange(exchange),
            }
        }
        input.extend(self.input.drain(..).map(Object::to_json));
    }

    fn finish(self: Box<Self>, input: Vec<Json>, context: &Context, _: &Api) -> RequestBody {
        RequestBody::new("input", input)
            .with_some("tools", unless_empty(context.tools().map(tool).collect()))
            .with_some("instructions", context.instructions())
    }

    fn boxed_clone(&self) -> Box<dyn FormatWriter> {
        Box::new(self.clone())
    }
}

fn tool(tool: Tool) -> Json {
    match tool {
        // Only this format is strict by default, and it then refuses most schemas.
        Tool::Function { fields, input_schema } => Object::of_type("function")
            .with("strict", false)
            .with_all(&fields)
            .with("parameters", input_schema)
            .to_json(),
        Tool::Native(json) => json,
    }
}

#[derive(Clone)]
pub(in crate::areas::context) struct Writer {
    provider: String,
    input: Vec<Object>,
    call_ids: WireIds,
    item_ids: WireIds,
    max_tool_name_len: usize,
}

impl Writer {
    pub(in crate::areas::context) fn new(api: &Api) -> Self {
        Self {
            provider: api.provider(),
            input: Vec::new(),
            call_ids: WireIds::new(IdStyle::Plain(MAX_CALL_ID_LEN)),
            item_ids: WireIds::new(IdStyle::Plain(usize::MAX)),
            max_tool_name_len: api.profile().max_tool_name_len,
        }
    }

    fn user(&mut self, content: &[Content]) {
        if !content.is_empty() {
            self.input.push(message("user", content.iter().map(input_part).collect()));
        }
    }

    /// The vendor's own compacted context, without the items that only a client knows, or else our summary.
    fn summary(&mut self, summary: &Compacted) {
        let replacement =
            summary.replacement.as_ref().filter(|_| canonical_name(&summary.provider) == self.provider);
        let list = |json: &Json| {
            json.decode().ok().or_else(|| json.decode::<Object>().ok()?.get("output")?.decode().ok())
        };
        let items: Vec<Json> = replacement.and_then(list).unwrap_or_default();
        let items = items.iter().filter_map(|item| Object::parse(item.as_str()));
        let kept = unless_empty(items.filter_map(|item| self.compacted_item(item)).collect());
        self.input.extend(kept.unwrap_or_else(|| vec![Object::of_role("developer", summary.to_text())]));
    }

    fn compacted_item(&mut self, item: Object) -> Option<Object> {
        if item.tag() == "compaction" && !is_blank(&item.text("encrypted_content")) {
            return Some(if self.item_ids.claim(&item.text("id")) { item } else { item.without("id") });
        }
        let parts = item.objects("content").unwrap_or_default();
        let content: Vec<_> =
            parts.iter().filter_map(Content::of_native).chain(Content::text(item.text("content"))).collect();
        match item.text("role").as_str() {
            "assistant" => content.iter().find_map(Content::as_text).map(assistant_text),
            role @ ("user" | "developer" | "system") if !content.is_empty() => {
                Some(message(role, content.iter().map(input_part).collect()))
            }
            _ => None,
        }
    }

    /// OpenAI takes a reasoning item only with the item that followed it, and that item's id only with the reasoning.
    fn exchange(&mut self, exchange: &Exchange) {
        let (mut outputs, mut reasoning) = (Vec::new(), Vec::new());
        let mut server_items = ServerItems::of(exchange);
        // Once reasoning is left out, the items after it cannot keep their ids.
        let mut has_lost_reasoning = false;
        let last_said = exchange.steps.iter().rposition(|step| {
            step.outcome.is_some() || step.block.kind == BlockKind::Text && !is_blank(&step.block.text)
        });
        for (index, step) in exchange.steps.iter().enumerate() {
            if step.block.kind == BlockKind::Reasoning {
                reasoning.extend((step.native.tag() == "reasoning").then(|| as_input(&step.native)));
                continue;
            }
            let reasoning = std::mem::take(&mut reasoning);
            let was_intact = !has_lost_reasoning;
            has_lost_reasoning |= !reasoning.is_empty();
            let is_blank_text = step.block.kind == BlockKind::Text && is_blank(&step.block.text);
            let native = match (step.call(), step.block.kind) {
                (Some((_, outcome)), _) => native_call(&step.native, outcome),
                // An empty message goes back only to carry its reasoning to what follows.
                (None, _) if is_blank_text && (reasoning.is_empty() || Some(index) > last_said) => continue,
                (None, BlockKind::Text) => Some(&step.native).filter(|native| is_assistant_message(native)),
                (None, _) if server_items.can_send(step) => Some(&step.native),
                (None, _) => continue,
            };

            // An item that lost its native form has lost its id, and with it the link. One that never had an id
            // was recorded piece by piece, or else was still arriving when its stream ended.
            let id = step.native.text("id");
            let can_link =
                if id.is_empty() { exchange.ending != Ending::Interrupted } else { native.is_some() };
            let is_linked = exchange.intact
                && (was_intact || !reasoning.is_empty())
                && can_link
                && reasoning.iter().all(|reasoning| self.claim_reasoning(reasoning))
                && (id.is_empty() || self.item_ids.claim(&id));
            let keeps_id = is_linked && !id.is_empty();
            let native =
                native.map(|native| if keeps_id { as_input(native) } else { as_input(native).without("id") });

            let item = match (step.call(), native) {
                (Some((call_id, outcome)), native) => {
                    let native =
                        native.filter(|call| keeps_id || !NEED_THEIR_ID.contains(&call.tag().as_str()));
                    let call = self.call(exchange, step, call_id, native);
                    outputs.push(output(&call, outcome));
                    call
                }
                (None, Some(message)) if step.block.kind == BlockKind::Text && keeps_id => message,
                (None, _) if is_blank_text => continue,
                (None, _) if step.block.kind == BlockKind::Text => {
                    assistant_text(&step.block.text).with_copy("phase", &step.native)
                }
                (None, Some(item)) if keeps_id || can_go_without_id(&item) => server_items.sent(step, item),
                (None, _) => continue,
            };
            if is_linked {
                self.input.extend(reasoning);
                has_lost_reasoning = false;
            }
            self.input.push(item);
        }

        let (items, rest): (Vec<_>, Vec<_>) =
            outputs.into_iter().map(|Output { item, rest }| (item, rest)).unzip();
        self.input.extend(items);
        self.user(&rest.concat());
    }

    fn claim_reasoning(&mut self, reasoning: &Object) -> bool {
        reasoning.objects("summary").is_some()
            && match reasoning.get("id") {
                Some(_) => self.item_ids.claim(&reasoning.text("id")),
                None => !is_blank(&reasoning.text("encrypted_content")),
            }
    }

    fn call(&mut self, exchange: &Exchange, step: &Step, call_id: &str, native: Option<Object>) -> Object {
        let block = &step.block;
        let call = native.unwrap_or_else(|| Object::of_type("function_call"));
        let name = tool_name(&block.tool_name, self.max_tool_name_len);
        let call = match call.tag().as_str() {
            MCP_APPROVAL_REQUEST => return call,
            "custom_tool_call" => call.with("name", name).with("input", block.input.as_str()),
            "function_call" => {
                // Other vendors number their items in other ways, and take a call back without that id.
                let call = if call.text("id").starts_with("fc") { call } else { call.without("id") };
                call.with("name", name).with("arguments", Object::of_input(&block.input).as_str())
            }
            _ => call,
        };
        call.with("call_id", self.call_ids.for_call(exchange.id, call_id, &block.tool_name))
    }
}

/// Decides which of a reply's items that are neither text nor the host's calls go back. A server's call that has an
/// output item goes with it, or not at all.
struct ServerItems {
    /// The call ids of the reply's output items.
    answered: BTreeSet<String>,
    /// The call ids of the calls that were written and await their output.
    open: BTreeSet<String>,
    /// A vendor that serves several formats may have given this reply in another. Here every block has a native form.
    is_in_this_format: bool,
}

impl ServerItems {
    fn of(exchange: &Exchange) -> Self {
        let natives = || exchange.steps.iter().map(|step| &step.native);
        let is_anthropics = |tag: String| {
            tag.ends_with("thinking") || tag.contains("tool_use") || tag.contains("tool_result")
        };
        Self {
            answered: natives().filter(|item| is_output(item)).map(|item| item.text("call_id")).collect(),
            open: BTreeSet::new(),
            is_in_this_format: !natives().map(Object::tag).any(is_anthropics),
        }
    }

    fn can_send(&self, step: &Step) -> bool {
        let (item, call_id) = (&step.native, step.native.text("call_id"));
        match item.tag().as_str() {
            "compaction" => !is_blank(&item.text("encrypted_content")),
            "" | "message" | "reasoning" => false,
            _ if !self.is_in_this_format || item.text("id").is_empty() => false,
            _ if call_id.is_empty() => true,
            _ if is_output(item) => self.open.contains(&call_id),
            tag => !tag.ends_with("_call") || self.answered.contains(&call_id),
        }
    }

    fn sent(&mut self, step: &Step, item: Object) -> Object {
        let call_id = step.native.text("call_id");
        if is_output(&item) {
            self.open.remove(&call_id)
        } else {
            self.open.insert(call_id)
        };
        item
    }
}

fn is_output(item: &Object) -> bool {
    let tag = item.tag();
    tag.ends_with("_call_output") || tag == "tool_search_output"
}

fn can_go_without_id(item: &Object) -> bool {
    is_output(item) || item.tag() == "compaction"
}

/// A call's native form, if it is a call of this format that the outcome can answer.
fn native_call<'a>(native: &'a Object, outcome: &Outcome) -> Option<&'a Object> {
    let tag = native.tag();
    let is_call = tag == MCP_APPROVAL_REQUEST || tag.ends_with("_call") && native.get("call_id").is_some();
    Some(native).filter(|_| is_call && can_answer(&tag, outcome))
}

/// An output item without what the API refuses as input. SDKs write `null` for a status that was not sent.
fn as_input(item: &Object) -> Object {
    let item = item.clone().without("created_by").without("parsed_arguments");
    if item.is_null("status") { item.without("status") } else { item }
}

/// The form for a message that has no item id. The one with `output_text` parts needs an id.
fn assistant_text(text: &str) -> Object {
    Object::of_type("message").with("role", "assistant").with("content", text)
}

fn is_assistant_message(item: &Object) -> bool {
    let is_output = |part: &Object| matches!(part.tag().as_str(), "output_text" | "refusal");
    item.tag() == "message"
        && item.text("role") == "assistant"
        && item.objects("content").is_some_and(|parts| !parts.is_empty() && parts.iter().all(is_output))
}
