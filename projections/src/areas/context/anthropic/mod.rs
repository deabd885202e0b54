//! Anthropic Messages.

mod read;
mod render;
mod server;
mod stream;

pub(super) use read::{read, read_message};
pub(super) use render::Writer;
pub(super) use server::{ServerWork, Survivors, is_paused, is_signed_compaction};
pub(super) use stream::Events;
