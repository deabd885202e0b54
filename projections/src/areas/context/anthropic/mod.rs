//! Anthropic Messages.

mod read;
mod render;
mod server;
mod stream;

pub(super) use read::{read, read_message};
pub(super) use render::render;
pub(super) use server::{
    drop_empty_replies_to_server_work, is_paused, is_signed_compaction, start_at_signed_compaction,
};
pub(super) use stream::Events;
