//! A response that arrives in pieces.

mod growing;
mod previews;
mod sse;

use std::borrow::Cow;
use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};

pub(super) use self::growing::Growing;
pub use self::previews::Preview;
pub(super) use self::previews::Previews;
use self::sse::Sse;
use super::reply::{INTERRUPTED, Reading, refuse_error};
use super::{Api, Format, ModelReply, Object};
use super::{anthropic, gemini, openai_chat, openai_responses};
use crate::refusal::refusal;
use crate::usage::TurnProviderUsageReported;
use crate::{Json, Refusal};

/// The usual size of a token in English text and code.
const BYTES_PER_TOKEN: usize = 4;

/// One format's way of putting a response together from its events.
pub(super) trait Assemble: Debug + Send + Sync + UnwindSafe + RefUnwindSafe {
    fn add(&mut self, event: &Object, previews: &mut Previews) -> Result<(), Refusal>;

    /// Whether the provider has said why the model stopped.
    fn is_complete(&self) -> bool;

    /// What has arrived, read as a whole response is, or `None` before the response has begun.
    fn reading(&self) -> Option<Result<Reading, Refusal>>;

    /// Notes the `[DONE]` that closes some streams.
    fn close(&mut self) {}
}

/// Reads a streamed response. It gives previews as they come, and at the end the reply that the whole body would.
///
/// ```
/// # use sessionlog_projections::context::{Format, Preview, Stream};
/// let mut stream = Stream::new(Format::OpenaiChat);
/// // The bytes may be cut anywhere.
/// assert_eq!(stream.feed(br#"data: {"choices": [{"delta": {"content": "Hel"#)?, []);
/// assert_eq!(stream.feed(b"lo\"}}]}\n\n")?, [Preview::Text("Hello".into())]);
///
/// // The connection drops here. What arrived can be recorded, and does not end the turn.
/// let partial = stream.finish()?;
/// assert_eq!(partial.reply.blocks[0].text, "Hello");
/// assert!(!partial.ends_turn());
/// # Ok::<(), sessionlog_projections::Refusal>(())
/// ```
#[derive(Debug)]
pub struct Stream {
    api: Api,
    sse: Sse,
    events: Box<dyn Assemble>,
    failure: Option<Refusal>,
    estimated_input_tokens: u64,
}

impl Stream {
    /// Starts reading one response.
    pub fn new(api: impl Into<Api>) -> Self {
        let api = api.into();
        let events: Box<dyn Assemble> = match api.format {
            Format::Anthropic => Box::<anthropic::Events>::default(),
            Format::OpenaiChat => Box::<openai_chat::Events>::default(),
            Format::OpenaiResponses => Box::<openai_responses::Events>::default(),
            Format::Gemini => Box::<gemini::Events>::default(),
        };
        Self { api, sse: Sse::default(), events, failure: None, estimated_input_tokens: 0 }
    }

    /// Sets the input to charge if the stream ends before the provider has reported any, as OpenAI's do.
    #[must_use]
    pub fn estimated_input_tokens(self, tokens: u64) -> Self {
        Self { estimated_input_tokens: tokens, ..self }
    }

    /// Takes the next bytes of the HTTP response's body, which holds server-sent events.
    ///
    /// # Errors
    ///
    /// `invalid` if the provider reports an error, or an event is no JSON object or is over 64 MiB. The stream then
    /// takes nothing more, and [`partial`](Self::partial) gives what came before.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<Vec<Preview>, Refusal> {
        self.unless_failed(|stream, previews| {
            let mut rest = bytes;
            while let Some(data) = stream.sse.next_event(&mut rest)? {
                stream.add(&data, previews)?;
            }
            Ok(())
        })
    }

    /// Takes the next event as JSON, for a host whose client has already split the stream.
    ///
    /// # Errors
    ///
    /// As for [`feed`](Self::feed).
    pub fn feed_event(&mut self, json: &str) -> Result<Vec<Preview>, Refusal> {
        self.unless_failed(|stream, previews| stream.add(json, previews))
    }

    /// Whether the provider has said why the model stopped. Its usage may still follow.
    pub fn is_complete(&self) -> bool {
        self.events.is_complete() && self.failure.is_none()
    }

    /// The reply, once the body has ended or the host has stopped reading it.
    ///
    /// If the stream is not complete, this is the [`partial`](Self::partial) reply. If the server ignored the
    /// request to stream and sent a whole body, that is read.
    ///
    /// # Errors
    ///
    /// `invalid` if the stream has failed, or no response has begun.
    pub fn finish(&mut self) -> Result<ModelReply, Refusal> {
        let is_json = |text: &String| text.parse::<Json>().is_ok();
        // The last event needs no empty line after it, unless it was cut short.
        if let Some(data) = self.sse.end().filter(|data| is_json(data) || data.trim() == "[DONE]") {
            self.feed_event(&data)?;
        }
        if let Some(body) = self.sse.take_plain_body() {
            // Without `alt=sse`, Gemini sends its events as one list.
            let Ok(events) = serde_json::from_str::<Vec<Json>>(&body) else {
                return ModelReply::parse(&self.api, &body);
            };
            for event in events {
                self.feed_event(event.as_str())?;
            }
        }
        match &self.failure {
            Some(failure) => Err(failure.clone()),
            None => self.reply(),
        }
    }

    /// What has arrived so far, even if the stream has failed, or `None` if nothing has.
    ///
    /// Its stop reason is `interrupted`, so recording it runs none of its calls. Its usage is what the provider has
    /// reported so far, with the output raised to a token for every four bytes that arrived.
    pub fn partial(&self) -> Option<ModelReply> {
        self.reply().ok()
    }

    fn reply(&self) -> Result<ModelReply, Refusal> {
        let nothing =
            || refusal!(Invalid, "the stream ended before a response began: is it in another format?");
        let mut reply = ModelReply::of_reading(&self.api, self.events.reading().ok_or_else(nothing)??);
        if !self.is_complete() {
            reply.reply.stop_reason = INTERRUPTED.into();
            self.estimate_usage(&mut reply);
        }
        Ok(reply)
    }

    /// Providers bill what they generated, but report it only at the end.
    fn estimate_usage(&self, partial: &mut ModelReply) {
        let ModelReply { reply, usage, .. } = partial;
        let bytes: usize = reply.blocks.iter().map(|block| block.text.len() + block.input.len()).sum();
        let usage = usage.get_or_insert_with(|| {
            TurnProviderUsageReported::new(1, 1).model(&reply.model).request_id(reply.reply_id.as_str())
        });
        if usage.input_tokens == 0 {
            usage.input_tokens = self.estimated_input_tokens;
        }
        usage.output_tokens = usage.output_tokens.max(bytes.div_ceil(BYTES_PER_TOKEN) as u64);
        usage.total_tokens = usage.total_tokens.max(usage.input_tokens.saturating_add(usage.output_tokens));
    }

    fn unless_failed(
        &mut self,
        work: impl FnOnce(&mut Self, &mut Previews) -> Result<(), Refusal>,
    ) -> Result<Vec<Preview>, Refusal> {
        let mut previews = Previews::default();
        if self.failure.is_none() {
            self.failure = work(self, &mut previews).err();
        }
        self.failure.clone().map_or_else(|| Ok(previews.into()), Err)
    }

    fn add(&mut self, data: &str, previews: &mut Previews) -> Result<(), Refusal> {
        match data.trim() {
            "" => {}
            "[DONE]" => self.events.close(),
            json => {
                let event: Object = serde_json::from_str(json).map_err(|error| {
                    refusal!(Invalid, "an event of the stream is no JSON object: {error}")
                })?;
                // An event that reports an error may hold the usage too.
                let added = self.events.add(&event, previews);
                refuse_error(&event).and(added)?;
            }
        }
        Ok(())
    }
}

/// JSON text without lone surrogates.
pub(super) fn mended(json: &str) -> Json {
    let mut json = Cow::Borrowed(json);
    Json::replace_lone_surrogates(&mut json);
    Json::from_valid(json.into_owned())
}
