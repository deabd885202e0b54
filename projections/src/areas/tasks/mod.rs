//! The task tree. Text is trimmed here; the log keeps it as it was given.

mod events;
mod tree;

pub use events::*;
pub use tree::{Task, TaskStatus, Tasks};
