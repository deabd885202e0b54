//! Writing a request.

use super::REASONING_FIELDS;
use crate::Json;
use crate::context::content::{PDF, data_url, media};
use crate::context::gemini::UNSIGNED_CALL;
use crate::context::object::ToJson;
use crate::context::profiles::{Pdfs, Profile};
use crate::context::renderer::FormatWriter;
use crate::context::request::{Tool, unless_empty};
use crate::context::wire_ids::{WireIds, tool_name};
use crate::context::{Api, Content, Context, Exchange, Item, Object, RequestBody, Step};
use crate::replies::BlockKind;
use crate::schema::marks::is_blank;

impl FormatWriter for Writer {
    fn write(&mut self, items: Vec<Item>, messages: &mut Vec<Json>) {
        for item in &items {
            match item {
                Item::System(text) => self.messages.push(Object::of_role("system", text.as_str())),
                Item::User(content) | Item::Notice(content) => self.user(content.iter().collect()),
                Item::Assistant(exchange) => self.exchange(exchange),
                // `prepare` has made it the user's.
                Item::Summary(_) => {}
            }
        }
        // The last one stays, since its role decides what may follow.
        messages.extend(self.messages.drain(..self.messages.len().saturating_sub(1)).map(Object::to_json));
    }

    fn finish(self: Box<Self>, mut messages: Vec<Json>, context: &Context, api: &Api) -> RequestBody {
        messages.extend(self.messages.into_iter().map(Object::to_json));
        messages.splice(0..0, context.instructions().map(|text| Object::of_role("system", text).to_json()));
        RequestBody::new("messages", messages)
            .with_some("tools", unless_empty(context.tools().map(tool).collect()))
            .with_some("cache_control", api.cache.mark().filter(|_| self.profile.takes_cache_field))
    }

    fn boxed_clone(&self) -> Box<dyn FormatWriter> {
        Box::new(self.clone())
    }
}

fn tool(tool: Tool) -> Json {
    match tool {
        Tool::Function { fields, input_schema } => {
            Object::of_type("function").with("function", fields.with("parameters", input_schema)).to_json()
        }
        Tool::Native(json) => json,
    }
}

#[derive(Clone)]
pub(in crate::areas::context) struct Writer {
    profile: &'static Profile,
    vendor: Option<String>,
    messages: Vec<Object>,
    ids: WireIds,
}

impl Writer {
    pub(in crate::areas::context) fn new(api: &Api) -> Self {
        let profile = api.profile();
        // Replies of any server that was not named are recorded as OpenAI's, so that name proves nothing.
        let vendor = Some(api.provider()).filter(|vendor| vendor != api.format.vendor());
        Self { profile, vendor, messages: Vec::new(), ids: WireIds::new(profile.call_ids) }
    }

    fn user(&mut self, parts: Vec<&Content>) {
        let content = match parts[..] {
            [] => return,
            [Content::Text(text)] => text.to_json(),
            _ => parts.into_iter().map(|part| self.user_part(part)).collect::<Vec<_>>().to_json(),
        };
        let follows_result = self.messages.last().is_some_and(|last| last.text("role") == "tool");
        if follows_result && self.profile.needs_reply_after_results {
            self.messages.push(Object::of_role("assistant", "OK"));
        }
        self.messages.push(Object::of_role("user", content));
    }

    fn user_part(&self, content: &Content) -> Object {
        let image =
            |url: String| Object::of_type("image_url").with("image_url", Object::default().with("url", url));
        match content {
            Content::Text(text) => Object::of_type("text").with("text", &**text),
            Content::Image(inline) => image(inline.data_url()),
            Content::ImageUrl(url) => image(url.clone()),
            Content::Pdf { base64, .. } if self.profile.pdfs == Pdfs::AsDocumentUrl => {
                Object::of_type("document_url").with("document_url", data_url(PDF, base64))
            }
            Content::Pdf { name, base64 } => {
                let file = Object::default()
                    .with("filename", name.as_str())
                    .with("file_data", data_url(PDF, base64));
                Object::of_type("file").with("file", file)
            }
        }
    }

    fn exchange(&mut self, exchange: &Exchange) {
        let (mut calls, mut results, mut moved) = (Vec::new(), Vec::new(), Vec::new());
        for step in &exchange.steps {
            let Some((call_id, outcome)) = step.call() else { continue };
            let id = if self.vendor.as_ref() == Some(&exchange.provider) && self.ids.claim_own(call_id) {
                call_id.to_owned()
            } else {
                self.ids.for_call(exchange.id, call_id, &step.block.tool_name)
            };
            calls.push(self.call(step, &id, calls.is_empty()));
            results.push(Object::of_role("tool", outcome.flagged_text()).with("tool_call_id", id));
            moved.extend(media(&outcome.content));
        }
        let content = self.content(exchange);
        if content.is_none() && calls.is_empty() {
            return;
        }

        let mut message = Object::of_role("assistant", content.unwrap_or_default());
        if exchange.intact {
            for Step { native, .. } in exchange.steps.iter().filter(|step| step.native.tag().is_empty()) {
                let fields =
                    native.only(|key| REASONING_FIELDS.contains(&key) && self.profile.takes_back(key));
                message = message.with_all(&fields);
            }
        }
        if let Some(field) =
            self.profile.needs_with_calls.filter(|_| !calls.is_empty() || self.profile.needs_it_without_calls)
            && message.text(field).is_empty()
        {
            // Kimi takes an empty string for a missing one.
            message = message.with(field, " ");
        }
        self.messages.push(message.with_some("tool_calls", unless_empty(calls)));
        self.messages.append(&mut results);
        // A `tool` message holds only text.
        self.user(moved);
    }

    /// The text as one string, or as a list if there are thinking chunks to go with it.
    fn content(&self, exchange: &Exchange) -> Option<Json> {
        let is_text = |step: &Step| step.block.kind == BlockKind::Text && !is_blank(&step.block.text);
        // Anthropic's blocks have the same type, but their `thinking` is a string.
        let is_thinking =
            |step: &Step| step.native.tag() == "thinking" && step.native.objects("thinking").is_some();

        if exchange.intact && self.profile.takes_back("thinking") && exchange.steps.iter().any(is_thinking) {
            let chunk = |step: &Step| match is_thinking(step) {
                true => Some(step.native.clone()),
                false => {
                    is_text(step).then(|| Object::of_type("text").with("text", step.block.text.as_str()))
                }
            };
            return Some(exchange.steps.iter().filter_map(chunk).collect::<Vec<_>>().to_json());
        }
        let (mut text, mut previous) = (String::new(), None::<&Step>);
        for step in &exchange.steps {
            if is_text(step) {
                // Citations split one passage into blocks, in the middle of its sentences.
                let is_cited = |step: &Step| {
                    step.block.native.as_ref().is_some_and(|it| it.as_str().contains("\"citations\""))
                };
                let goes_on = previous.is_some_and(|previous| {
                    previous.block.kind == BlockKind::Text
                        && (!is_text(previous) && !previous.block.text.is_empty()
                            || is_cited(previous)
                            || is_cited(step))
                });
                if !text.is_empty() && !goes_on {
                    text.push_str("\n\n");
                }
                text.push_str(&step.block.text);
            }
            previous = Some(step);
        }
        (!text.is_empty()).then(|| text.to_json())
    }

    fn call(&self, step: &Step, id: &str, is_first: bool) -> Object {
        let Step { block, native, .. } = step;
        let named =
            Object::default().with("name", tool_name(&block.tool_name, self.profile.max_tool_name_len));
        let mut call = match native.tag().as_str() {
            "custom" => Object::of_type("custom").with("custom", named.with("input", block.input.as_str())),
            _ => Object::of_type("function")
                .with("function", named.with("arguments", Object::of_input(&block.input).as_str())),
        };
        if matches!(native.tag().as_str(), "function" | "custom") {
            let is_addition = |key: &str| !["type", "id", "index", "function", "custom"].contains(&key);
            call = call.with_all(&native.only(|key| is_addition(key) && self.profile.takes_back(key)));
        }
        if is_first && self.profile.needs_signed_calls && call.get("extra_content").is_none() {
            let signature = Object::default().with("thought_signature", UNSIGNED_CALL);
            call = call.with("extra_content", Object::default().with("google", signature));
        }
        call.with("id", id)
    }
}
