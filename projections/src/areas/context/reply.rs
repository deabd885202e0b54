//! A provider's response, ready to be recorded.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Api, Format, Object};
use super::{anthropic, gemini, openai_chat, openai_responses};
use crate::refusal::refusal;
use crate::replies::{AssistantReply, Block, BlockKind, Ending};
use crate::usage::{TurnProviderUsageReported, UsageItemized, itemize_what_can_be_read};
use crate::{CallId, Json, Refusal};

/// The stop reason of a reply whose provider gave `null`, or whose stream ended early.
pub(super) const INTERRUPTED: &str = "interrupted";

/// A model's response with its usage, as a session records it. Read one from a provider's JSON or a
/// [`Stream`](super::Stream), or make one from an [`AssistantReply`].
///
/// ```
/// # use sessionlog_projections::context::ModelReply;
/// let response = ModelReply::from_anthropic(
///     r#"{"id": "msg_1", "model": "m", "stop_reason": "end_turn", "content": [{"type": "text", "text": "Hi"}],
///         "usage": {"input_tokens": 9, "output_tokens": 2}}"#,
/// )?;
/// assert_eq!(response.reply.blocks[0].text, "Hi");
/// assert!(response.ends_turn());
/// # Ok::<(), sessionlog_projections::Refusal>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ModelReply {
    /// What the model said. If the response had no id, recording gives it one.
    pub reply: AssistantReply,
    /// What that used. Recording fills in its step.
    #[serde(default, deserialize_with = "crate::usage::unnumbered")]
    #[cfg_attr(test, schemars(with = "Option<crate::Json>"))]
    pub usage: Option<TurnProviderUsageReported>,
    /// The details of `usage` that change its price. Recording puts them right after it.
    #[serde(default)]
    pub itemized: Option<UsageItemized>,
}

/// What a format's reader finds in a response.
pub(super) struct Reading {
    pub(super) id: String,
    pub(super) model: String,
    pub(super) blocks: Vec<Block>,
    pub(super) stop_reason: String,
    pub(super) usage: Option<Json>,
}

impl Reading {
    /// For the formats that keep `id`, `model` and `usage` under those keys.
    pub(super) fn new(response: &Object, blocks: Vec<Block>, stop_reason: String) -> Self {
        let usage = response.get("usage").cloned();
        Self { id: response.text("id"), model: response.text("model"), blocks, stop_reason, usage }
    }
}

impl From<AssistantReply> for ModelReply {
    fn from(reply: AssistantReply) -> Self {
        Self { reply, usage: None, itemized: None }
    }
}

impl ModelReply {
    /// Reads the body of a response. Of several choices or candidates it takes the first.
    ///
    /// # Errors
    ///
    /// `invalid` if it is an error, is still queued or in progress, or is not in this format.
    pub fn parse(api: impl Into<Api>, json: &str) -> Result<Self, Refusal> {
        let mut json = Cow::Borrowed(json.strip_prefix('\u{feff}').unwrap_or(json));
        Json::replace_lone_surrogates(&mut json);
        let response: Object = serde_json::from_str(&json)
            .map_err(|error| refusal!(Invalid, "the response is no JSON object: {error}"))?;
        refuse_error(&response)?;
        let api = api.into();
        let reading = match api.format {
            Format::Anthropic => anthropic::read(&response),
            Format::OpenaiChat => openai_chat::read(&response),
            Format::OpenaiResponses => openai_responses::read(&response),
            Format::Gemini => gemini::read(&response),
        };
        Ok(Self::of_reading(&api, reading?))
    }

    /// Reads the body of an Anthropic Messages response.
    ///
    /// # Errors
    ///
    /// As for [`parse`](Self::parse).
    pub fn from_anthropic(json: &str) -> Result<Self, Refusal> {
        Self::parse(Format::Anthropic, json)
    }

    /// Reads the body of an OpenAI Chat Completions response.
    ///
    /// # Errors
    ///
    /// As for [`parse`](Self::parse).
    pub fn from_openai_chat(json: &str) -> Result<Self, Refusal> {
        Self::parse(Format::OpenaiChat, json)
    }

    /// Reads the body of an OpenAI Responses response.
    ///
    /// # Errors
    ///
    /// As for [`parse`](Self::parse).
    pub fn from_openai_responses(json: &str) -> Result<Self, Refusal> {
        Self::parse(Format::OpenaiResponses, json)
    }

    /// Reads the body of a Gemini `generateContent` response.
    ///
    /// # Errors
    ///
    /// As for [`parse`](Self::parse).
    pub fn from_gemini(json: &str) -> Result<Self, Refusal> {
        Self::parse(Format::Gemini, json)
    }

    /// Sets what the reply used.
    #[must_use]
    pub fn usage(self, usage: TurnProviderUsageReported) -> Self {
        Self { usage: Some(usage), ..self }
    }

    /// Whether the model has handed back to the user: it refused, or it finished and calls no tool.
    pub fn ends_turn(&self) -> bool {
        match self.reply.ending() {
            Ending::Whole => self.reply.tool_calls().next().is_none(),
            ending => ending == Ending::Refused,
        }
    }

    pub(super) fn of_reading(api: &Api, reading: Reading) -> Self {
        let Reading { id, model, mut blocks, stop_reason, usage } = reading;
        let id = id.trim();
        name_calls(&mut blocks);
        let (usage, itemized) = usage.and_then(|usage| itemize_what_can_be_read(&usage, &model)).unzip();
        Self {
            usage: usage.map(|usage| usage.request_id(id)),
            itemized: itemized.flatten(),
            reply: AssistantReply::new(id, blocks)
                .provider(api.provider())
                .model(model)
                .stop_reason(stop_reason),
        }
    }
}

/// Refuses a response, a choice or an event that reports an error.
pub(super) fn refuse_error(response: &Object) -> Result<(), Refusal> {
    let error = match response.get("error") {
        Some(error) => error.to_string(),
        // Mistral, vLLM and Responses' streams put the message at the top.
        None if response.tag() == "error" || response.text("object") == "error" => response.to_string(),
        None => return Ok(()),
    };
    Err(refusal!(Invalid, "the response is an error: {error}"))
}

/// The stop reason under a key. `null` means that the model never got to stop; a script leaves the key out.
pub(super) fn stop_reason(object: &Object, key: &str) -> String {
    if object.is_null(key) { INTERRUPTED.into() } else { object.text(key) }
}

/// The list under a key, which shows that the response is of the expected format.
pub(super) fn items(response: &Object, key: &str) -> Result<Vec<(Object, Json)>, Refusal> {
    response
        .get(key)
        .and_then(objects_with_json)
        .ok_or_else(|| refusal!(Invalid, "the response has no list `{key}`: is it in another format?"))
}

/// A list of objects, each beside its own text.
pub(super) fn objects_with_json(list: &Json) -> Option<Vec<(Object, Json)>> {
    let items: Vec<Json> = list.decode().ok()?;
    items.into_iter().map(|json| Some((json.decode().ok()?, json))).collect()
}

/// A call that the provider ran itself.
pub(super) fn server_call(id: String, tool_name: &str, input: String) -> Block {
    Block { kind: BlockKind::ServerCall, ..Block::of_call(id, tool_name, input) }
}

/// Compatible servers leave out or repeat call ids, and a reply must not be lost over that.
pub(super) fn name_calls(blocks: &mut [Block]) {
    let mut seen = BTreeSet::new();
    for (index, block) in blocks.iter_mut().enumerate().filter(|(_, block)| block.call_id.is_some()) {
        let mut id = CallId::from(block.call_id.as_ref().map_or("", |id| id.as_str().trim()));
        while id == "" || !seen.insert(id.clone()) {
            id = format!("{}-{index}", if id == "" { "call" } else { id.as_str() }).into();
        }
        block.call_id = Some(id);
        if block.kind == BlockKind::ToolCall && block.tool_name.trim().is_empty() {
            block.tool_name = "unnamed".into();
        }
    }
}
