//! The conversation: the list of messages that a model call goes on from.
//!
//! It is derived from the events and never stored twice. It invents nothing, so it may hold a call with no
//! result; the [model context](crate::context) is the history made safe to send.

mod changes;
mod conversation;
mod edit;
mod events;
mod fold;
mod message;
mod order;
mod queries;
mod reshape;

pub use conversation::Conversation;
pub use edit::*;
pub use events::*;
pub use fold::{FullHistory, History};
pub use message::*;
pub(crate) use order::Place;
