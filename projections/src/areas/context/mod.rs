//! The model context: the history, made safe to send to a provider. And the way back, for its replies.
//!
//! An [`Api`] says whom you talk to. [`Context::render`] writes the request for it, and [`ModelReply::parse`] or a
//! [`Stream`] reads the answer.
//!
//! Whatever happened to the session, in every format each call is followed by exactly one result, call ids are
//! unique and acceptable, nothing is blank, and reasoning goes back only to the vendor that gave it. A longer
//! history gives a request that starts with the shorter one. `docs/provider-rules.md` lists each provider's rules.

// A request is made in three steps. `build` turns the history into items that suit any provider, `prepare` fits
// them to one vendor's profile and limits, and a format's `render` writes them. Each step can go on from where it
// stopped, and `cache` keeps that place between two requests.
mod anthropic;
mod api;
mod build;
mod cache;
mod content;
mod gemini;
mod limits;
mod object;
mod openai_chat;
mod openai_responses;
mod prepare;
mod profiles;
mod renderer;
mod reply;
mod request;
mod stream;
mod wire_ids;

use std::sync::Arc;

pub use api::{Api, Cache, Format};
pub use build::Sources;
pub use cache::ContextCache;
pub use reply::ModelReply;
pub use request::RequestBody;
pub use stream::{Preview, Stream};

use self::cache::Settled;
use self::content::Content;
use self::object::Object;
use crate::history::{Compacted, MessageNativeStored};
use crate::replies::{Block, Ending};
use crate::{Json, Seq};

/// What a model is sent, before it is put in a provider's form.
///
/// [`render`](Self::render) gives the body of a request. The `to_…` methods give its list of messages alone, as
/// [`Json`] values that serialise as they are: `json!({"model": …, "messages": context.to_anthropic()})`.
#[derive(Debug, Clone, Default)]
pub struct Context {
    instructions: String,
    tools: Vec<Json>,
    settled: Settled,
    /// What follows `settled`.
    items: Vec<Item>,
}

#[derive(Debug, Clone)]
enum Item {
    System(String),
    Summary(Compacted),
    User(Vec<Content>),
    /// Sent as the user's, but nobody waits for an answer, so it can be held back while a server call runs.
    Notice(Vec<Content>),
    Assistant(Exchange),
}

/// A reply together with the results of its calls, so that nothing can come between them.
#[derive(Debug, Clone)]
struct Exchange {
    id: Seq,
    provider: String,
    ending: Ending,
    /// Whether it is as the provider sent it, so that its signatures hold.
    intact: bool,
    /// Whether a request was sent that had nothing after it.
    ended_a_request: bool,
    steps: Vec<Step>,
    /// The host's own record of how the provider spells this reply.
    stored: Option<Arc<MessageNativeStored>>,
}

#[derive(Debug, Clone)]
struct Step {
    block: Arc<Block>,
    /// The block's native form. `prepare` fills it in if the request goes to the vendor that gave it.
    native: Object,
    /// Set for exactly the calls that the host runs.
    outcome: Option<Outcome>,
}

#[derive(Debug, Clone)]
struct Outcome {
    is_error: bool,
    /// Never empty.
    content: Vec<Content>,
}

impl Step {
    fn new(block: Block, outcome: Option<Outcome>) -> Self {
        Self { block: Arc::new(block), native: Object::default(), outcome }
    }

    /// The id and the outcome, if this is a call that the host runs.
    fn call(&self) -> Option<(&str, &Outcome)> {
        Some((self.block.call_id.as_ref()?.as_str(), self.outcome.as_ref()?))
    }
}

impl Exchange {
    fn outcomes(&self) -> impl DoubleEndedIterator<Item = &Outcome> {
        self.steps.iter().filter_map(|step| step.outcome.as_ref())
    }

    fn has_calls(&self) -> bool {
        self.outcomes().next().is_some()
    }
}

impl Compacted {
    fn to_text(&self) -> String {
        match self.text.trim() {
            "" => "Earlier messages were compacted into a form that only another provider can read.".into(),
            text => format!("A summary of the conversation so far:\n\n{text}"),
        }
    }
}
