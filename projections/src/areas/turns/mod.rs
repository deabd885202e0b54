//! Turns: a user's message and the work that answers it.
//!
//! There is no event that starts a turn: any event of a turn creates it. [`SessionState`](crate::SessionState)
//! keeps a [`TurnRow`] for each, and the whole [`TurnState`] is folded on demand over the row's range.

mod lifecycle;
mod message;
mod row;
mod setup;
mod state;
mod view;

pub use lifecycle::*;
pub use message::*;
pub use row::TurnRow;
pub use setup::*;
pub use state::*;
pub use view::Turns;
