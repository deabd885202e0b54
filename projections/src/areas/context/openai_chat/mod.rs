//! OpenAI Chat Completions, and the many servers that speak it with additions of their own.

mod read;
mod render;
mod stream;

pub(super) use read::{read, read_message};
pub(super) use render::Writer;
pub(super) use stream::Events;

/// The fields in which servers add reasoning or its signature to a message, and which they may need back.
const REASONING_FIELDS: [&str; 4] = ["reasoning_content", "reasoning", "reasoning_details", "extra_content"];
