//! Tool calls, from their declaration to their result.
//!
//! A call is *open* in between, and [`OpenCall`] says whether it may have run.

mod events;
mod open;
mod result;
mod state;

pub use events::*;
pub(crate) use open::Allowance;
pub use open::{CallPhase, OpenCall};
pub use result::*;
pub use state::{CallBatch, ToolCall};
