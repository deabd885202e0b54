//! The task tree. Text is trimmed here; the log keeps it as it was given.

mod events;
mod restore;
mod tree;

pub use events::*;
pub use restore::*;
pub use tree::{Task, TaskStatus, Tasks};
