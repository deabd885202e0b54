//! Making the history shorter. Compaction changes what the model is sent, and nothing else: the log keeps
//! every event, and goals, tasks and permissions are untouched.

mod artifact;
mod checkpoint;
mod continuation;
mod progress;

pub use artifact::*;
pub use checkpoint::*;
pub use continuation::*;
pub use progress::*;
