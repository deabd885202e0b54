//! The body of a request.

use std::fmt;

use indexmap::IndexMap;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::object::ToJson;
use super::{Api, Context, Format, Object};
use crate::Json;

/// The JSON body of a request, less what the host chooses: the model, the output limit and the like.
///
/// Add those with [`with`](Self::with), then take its `to_string()`. Serde gives the same bytes, but takes longer,
/// because it checks each message again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RequestBody {
    fields: IndexMap<String, Json>,
    messages_key: &'static str,
    messages: Vec<Json>,
}

impl RequestBody {
    pub(super) fn new(messages_key: &'static str, messages: Vec<Json>) -> Self {
        Self { fields: IndexMap::new(), messages_key, messages }
    }

    pub(super) fn with_some(mut self, key: &str, value: Option<impl ToJson>) -> Self {
        self.fields.extend(value.map(|value| (key.to_owned(), value.to_json())));
        self
    }

    /// Sets a field, in place of any that has this key.
    #[must_use]
    pub fn with(self, key: &str, value: impl Into<serde_json::Value>) -> Self {
        self.with_some(key, Some(Json::from(value.into())))
    }

    /// The conversation: the `messages`, `input` or `contents`.
    pub fn messages(&self) -> &[Json] {
        &self.messages
    }
}

impl Serialize for RequestBody {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_replaced = self.fields.contains_key(self.messages_key);
        let mut map = serializer.serialize_map(Some(self.fields.len() + usize::from(!is_replaced)))?;
        for (key, value) in &self.fields {
            map.serialize_entry(key, value)?;
        }
        if !is_replaced {
            map.serialize_entry(self.messages_key, &self.messages)?;
        }
        map.end()
    }
}

impl fmt::Display for RequestBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut before_key = "{";
        for (key, value) in &self.fields {
            write!(f, "{before_key}{}:{value}", key.as_str().to_json())?;
            before_key = ",";
        }
        if !self.fields.contains_key(self.messages_key) {
            write!(f, "{before_key}\"{}\":[", self.messages_key)?;
            for (index, message) in self.messages.iter().enumerate() {
                f.write_str(if index == 0 { "" } else { "," })?;
                f.write_str(message.as_str())?;
            }
            f.write_str("]")?;
        }
        f.write_str("}")
    }
}

/// A tool that the model is offered.
pub(super) enum Tool {
    /// One of the host's. `fields` has its name, its description and any options, such as `strict`.
    Function { fields: Object, input_schema: Json },
    /// Anything else is taken to be in the provider's own form already.
    Native(Json),
}

impl Context {
    /// Sets the system prompt, which [`render`](Self::render) puts where the format has it.
    #[must_use]
    pub fn with_instructions(self, instructions: impl Into<String>) -> Self {
        Self { instructions: instructions.into(), ..self }
    }

    /// Sets the tools that the model is offered.
    ///
    /// [`render`](Self::render) translates each `{"name", "description", "input_schema"}` into the format. One with
    /// a `type`, or with no `input_schema`, is a provider's built-in tool, and is sent as it is.
    #[must_use]
    pub fn with_tools(self, tools: impl IntoIterator<Item = impl Into<Json>>) -> Self {
        Self { tools: tools.into_iter().map(Into::into).collect(), ..self }
    }

    /// The request for an API: the instructions, the tools and the conversation.
    ///
    /// The contexts of one session's handle share their work, so with the same API each renders only what is new.
    ///
    /// ```
    /// # use sessionlog_projections::context::{Context, Format};
    /// # let context = Context::default();
    /// let body = context.with_instructions("Be brief.").render(Format::OpenaiResponses).with("model", "m");
    /// assert_eq!(body.to_string(), r#"{"instructions":"Be brief.","model":"m","input":[]}"#);
    /// ```
    pub fn render(&self, api: impl Into<Api>) -> RequestBody {
        let mut renderer = self.settled.renderer(api.into());
        renderer.add(&self.items);
        renderer.finish(self)
    }

    /// The `messages` of an Anthropic Messages request. Summaries, system messages and notices are user text.
    pub fn to_anthropic(&self) -> Vec<Json> {
        self.render(Format::Anthropic).messages
    }

    /// The `messages` of an OpenAI Chat Completions request. Images in results move to a user message after them.
    pub fn to_openai_chat(&self) -> Vec<Json> {
        self.render(Format::OpenaiChat).messages
    }

    /// The `input` of an OpenAI Responses request.
    pub fn to_openai_responses(&self) -> Vec<Json> {
        self.render(Format::OpenaiResponses).messages
    }

    /// The `contents` of a Gemini `generateContent` request.
    pub fn to_gemini(&self) -> Vec<Json> {
        self.render(Format::Gemini).messages
    }

    pub(super) fn instructions(&self) -> Option<&str> {
        Some(self.instructions.as_str()).filter(|text| !text.trim().is_empty())
    }

    pub(super) fn tools(&self) -> impl Iterator<Item = Tool> {
        self.tools.iter().map(|json| {
            let fields: Object = json.decode().unwrap_or_default();
            match fields.get("input_schema").filter(|_| fields.get("type").is_none()).cloned() {
                Some(input_schema) => Tool::Function { fields: fields.without("input_schema"), input_schema },
                None => Tool::Native(json.clone()),
            }
        })
    }
}

/// Providers refuse an empty list of tools.
pub(super) fn unless_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
    Some(list).filter(|list| !list.is_empty())
}
