//! The model context: the history, made safe to send to a provider. And the way back, for its replies.
//!
//! Whatever happened to the session, in every format each call is followed by exactly one result, call ids are
//! unique and acceptable, nothing is blank, and reasoning goes back only to the provider that signed it. The
//! goal and the open tasks come last. `docs/providers.md` lists each provider's rules.

mod anthropic;
mod build;
mod content;
mod object;
mod openai_chat;
mod openai_responses;
mod reply;
mod wire_ids;

pub use build::Sources;
pub use reply::ModelReply;

use self::content::Content;
use self::object::Object;
use crate::Seq;
use crate::history::Compacted;
use crate::replies::Block;

/// What a model is sent, before it is put in a provider's form. Each form is a list of [`Json`](crate::Json)
/// values, which serialise as they are: `json!({"model": …, "messages": context.to_anthropic()})`.
#[derive(Debug, Clone, Default)]
pub struct Context {
    items: Vec<Item>,
}

#[derive(Debug, Clone)]
enum Item {
    System(String),
    Summary(Compacted),
    User(Vec<Content>),
    Assistant(Exchange),
}

/// A reply together with the results of its calls, so that nothing can come between them.
#[derive(Debug, Clone)]
struct Exchange {
    id: Seq,
    provider: String,
    /// Whether it is as the provider sent it, so that its signatures hold.
    intact: bool,
    steps: Vec<Step>,
}

#[derive(Debug, Clone)]
struct Step {
    block: Block,
    /// Set for exactly the calls that the host runs.
    outcome: Option<Outcome>,
}

#[derive(Debug, Clone)]
struct Outcome {
    is_error: bool,
    /// Never empty.
    content: Vec<Content>,
}

impl Exchange {
    /// A block's native form, if it is this provider's.
    fn native(&self, step: &Step, provider: &str) -> Option<Object> {
        Object::parse(
            step.block.native.as_ref().filter(|_| self.provider.eq_ignore_ascii_case(provider))?.as_str(),
        )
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
