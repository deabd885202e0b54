//! Runs: one resumable handling of a request, which may span turns and outlive its worker.

mod blackboard;
mod lifecycle;
mod notes;
mod state;

pub use blackboard::{Blackboard, in_timeline};
pub use lifecycle::*;
pub use notes::*;
pub use state::{Run, RunState, RunStatus};
