//! Processes that calls run, in the foreground and the background. The host runs them; we keep the record.

mod background;
mod foreground;
mod terminal;

pub use background::*;
pub use foreground::*;
pub use terminal::*;
