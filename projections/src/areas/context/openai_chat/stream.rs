//! Putting a response together from its chunks.

use std::collections::BTreeMap;

use super::read::{read, refuse_failed_choice};
use crate::context::Object;
use crate::context::object::ToJson;
use crate::context::reply::Reading;
use crate::context::request::unless_empty;
use crate::context::stream::{Assemble, Growing, Previews};
use crate::{Json, Refusal};

/// The fields of a message that each chunk adds to. A chunk replaces any other that it has.
const EXTENDED_FIELDS: [&str; 5] = ["refusal", "reasoning_content", "reasoning", "annotations", "images"];

#[derive(Debug, Default)]
pub(in crate::areas::context) struct Events {
    /// The response's own fields, once it has begun.
    response: Option<Growing>,
    message: Growing,
    /// The runs of text and thinking that make up the content.
    content: Vec<Chunk>,
    reasoning_details: Vec<Growing>,
    executed_tools: BTreeMap<u64, Growing>,
    audio: Growing,
    legacy_call: Growing,
    calls: Vec<Call>,
    /// Which call each of the server's indexes stands for at present.
    call_positions: BTreeMap<u64, usize>,
    finish_reason: Option<String>,
    /// Whether a chunk had `null` there, so that a reason is still to come.
    promises_finish_reason: bool,
    is_closed: bool,
}

#[derive(Debug)]
struct Chunk {
    tag: String,
    fields: Growing,
    /// The `text` of a text or a thinking chunk.
    said: Growing,
}

#[derive(Debug, Default)]
struct Call {
    fields: Growing,
    /// Its `function` or its `custom`.
    body: Growing,
}

impl Assemble for Events {
    fn add(&mut self, event: &Object, previews: &mut Previews) -> Result<(), Refusal> {
        let choices = event.objects("choices");
        if choices.is_none() && event.get("usage").is_none() {
            return Ok(());
        }
        let choice = choices.into_iter().flatten().find(|choice| choice.number("index").unwrap_or(0) == 0);
        let choice = choice.unwrap_or_default();

        // Groq and Kimi report the usage in places of their own.
        let response = self.response.get_or_insert_default();
        response.merge(&event.object("x_groq").only(|key| key == "usage"), &[]);
        response.merge(&choice.only(|key| key == "usage"), &[]);
        response.merge(&event.only(|key| matches!(key, "id" | "model" | "usage")), &[]);

        self.add_delta(&choice.object("delta"), previews);
        self.promises_finish_reason |= choice.is_null("finish_reason");
        refuse_failed_choice(&choice)?;
        if let Some(reason) = Some(choice.text("finish_reason")).filter(|reason| !reason.is_empty()) {
            self.finish_reason = Some(reason);
        }
        Ok(())
    }

    fn close(&mut self) {
        self.is_closed = true;
    }

    /// Some servers never give a reason. Their `[DONE]` has to do.
    fn is_complete(&self) -> bool {
        self.finish_reason.is_some() || self.is_closed && !self.promises_finish_reason
    }

    fn reading(&self) -> Option<Result<Reading, Refusal>> {
        let objects =
            |list: &mut dyn Iterator<Item = &Growing>| unless_empty(list.map(Growing::to_object).collect());
        let unless_blank = |object: &Growing| Some(object.to_object()).filter(|object| !object.is_empty());
        let message = self
            .message
            .to_object()
            .with("content", self.content.iter().filter_map(Chunk::to_object).collect::<Vec<_>>())
            .with_some("reasoning_details", objects(&mut self.reasoning_details.iter()))
            .with_some("executed_tools", objects(&mut self.executed_tools.values()))
            .with_some("audio", unless_blank(&self.audio))
            .with_some("function_call", unless_blank(&self.legacy_call))
            .with("tool_calls", self.calls.iter().map(Call::to_object).collect::<Vec<_>>());
        let choice =
            Object::default().with("message", message).with_some("finish_reason", self.finish_reason.clone());
        Some(read(&self.response.as_ref()?.to_object().with("choices", vec![choice])))
    }
}

impl Events {
    fn add_delta(&mut self, delta: &Object, previews: &mut Previews) {
        // Servers that fill in several of these fields say the same in each.
        let details = delta.objects("reasoning_details").unwrap_or_default();
        let detailed = details.iter().filter_map(|detail| detail.get("text").or(detail.get("summary")));
        match ["reasoning_content", "reasoning"]
            .iter()
            .filter_map(|key| delta.get(key))
            .find(|it| is_filled(it))
        {
            Some(reasoning) => previews.reasoning(Some(reasoning)),
            None => detailed.for_each(|reasoning| previews.reasoning(Some(reasoning))),
        }
        previews.text(delta.get("refusal"));

        for (key, value) in delta.entries() {
            match key {
                "content" => self.add_content(value, previews),
                "reasoning_details" => details.iter().for_each(|detail| self.add_reasoning_detail(detail)),
                "tool_calls" => {
                    for call in delta.objects(key).unwrap_or_default() {
                        self.add_call(&call, previews);
                    }
                }
                "executed_tools" => {
                    for tool in delta.objects(key).unwrap_or_default() {
                        self.executed_tools
                            .entry(tool.number("index").unwrap_or(0))
                            .or_default()
                            .merge(&tool, &[]);
                    }
                }
                "function_call" => self.legacy_call.merge(&delta.object(key), &["arguments"]),
                "audio" => {
                    previews.text(delta.object(key).get("transcript"));
                    self.audio.merge(&delta.object(key), &["transcript", "data"]);
                }
                _ if EXTENDED_FIELDS.contains(&key) => self.message.append(key, value),
                _ => self.message.set(key, value),
            }
        }
    }

    fn add_content(&mut self, content: &Json, previews: &mut Previews) {
        let plain = || {
            Vec::from_iter(is_filled(content).then(|| Object::of_type("text").with("text", content.clone())))
        };
        for delta in content.decode::<Vec<Object>>().unwrap_or_else(|_| plain()) {
            let tag = delta.tag();
            let continues = |last: &mut Chunk| last.tag == tag && matches!(tag.as_str(), "text" | "thinking");
            let new = || Chunk { tag: tag.clone(), fields: Growing::default(), said: Growing::default() };
            let mut chunk = self.content.pop_if(continues).unwrap_or_else(new);

            chunk.fields.merge(&delta, &[]);
            let pieces = delta.objects("thinking").unwrap_or_default();
            let thought =
                delta.get("thinking").filter(|_| pieces.is_empty() && !delta.text("thinking").is_empty());
            for text in pieces.iter().chain([&delta]).filter_map(|piece| piece.get("text")).chain(thought) {
                if tag == "thinking" {
                    previews.reasoning(Some(text))
                } else {
                    previews.text(Some(text))
                }
                chunk.said.append("text", text);
            }
            self.content.push(chunk);
        }
    }

    /// OpenRouter streams a detail's text in pieces, and its signature last. An encrypted one comes whole.
    fn add_reasoning_detail(&mut self, delta: &Object) {
        let continues = |last: &mut Growing| {
            last.text("type") == delta.tag()
                && delta.get("data").is_none()
                && last.text("signature").is_empty()
                && last.text("id") == delta.text("id")
        };
        let mut detail = self.reasoning_details.pop_if(continues).unwrap_or_default();
        detail.merge(delta, &["text", "summary"]);
        self.reasoning_details.push(detail);
    }

    fn add_call(&mut self, delta: &Object, previews: &mut Previews) {
        let index = delta.number("index");
        let body = delta.object(if delta.object("function").is_empty() { "custom" } else { "function" });
        // Some servers number every call 0, or not at all. A new id, or a name with no index, then starts the next.
        let continues = |position: &usize| {
            let known_id = self.calls[*position].fields.text("id");
            match delta.text("id") {
                id if id.is_empty() => index.is_some() || body.text("name").is_empty(),
                id => id == known_id || known_id.is_empty() || body.text("name").is_empty(),
            }
        };
        let slot = index.unwrap_or(0);
        let position = self.call_positions.get(&slot).copied().filter(continues).unwrap_or(self.calls.len());
        if position == self.calls.len() {
            self.calls.push(Call::default());
            self.call_positions.insert(slot, position);
        }

        let call = &mut self.calls[position];
        call.fields.merge(&delta.only(|key| !matches!(key, "function" | "custom")), &[]);
        call.body.merge(&body, &["arguments", "input"]);
        let input = body.get("arguments").or(body.get("input"));
        previews.call(position as u64, call.fields.text("id"), call.body.text("name"), input);
    }
}

fn is_filled(text: &Json) -> bool {
    text.as_str() != r#""""#
}

impl Chunk {
    fn to_object(&self) -> Option<Object> {
        let (chunk, said) = (self.fields.to_object(), self.said.to_object());
        match self.tag.as_str() {
            "text" => (!said.text("text").is_empty()).then(|| chunk.with_all(&said)),
            "thinking" => {
                Some(chunk.with("thinking", vec![Object::of_type("text").with("text", said.text("text"))]))
            }
            _ => Some(chunk),
        }
    }
}

impl Call {
    fn to_object(&self) -> Json {
        let key = if self.fields.text("type") == "custom" { "custom" } else { "function" };
        self.fields.to_object().with(key, self.body.to_object()).to_json()
    }
}
