//! Routes, and what belongs to the store as a whole.
//!
//! A route is a stable key for a conversation outside the store, such as a chat. It outlives the sessions that
//! it points at, and has a log of its own. So has the store.

mod epochs;
mod events;
mod fallback;
mod shared_log;
mod state;
mod store;

pub use epochs::*;
pub use events::*;
pub use fallback::*;
pub(crate) use shared_log::stage_all;
pub use state::{Route, Setting};
pub use store::*;
