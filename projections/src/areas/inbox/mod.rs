//! Everything that waits for a person: permission requests, questions and prompts, in one list. And the other way
//! round, what a person has typed that waits for the agent.
//!
//! Only a user or the system resolves them, and a restart resolves nothing.

mod consequences;
mod pending;
mod prompts;
mod questions;
mod queue;
mod resolution;

pub(crate) use consequences::Others;
pub use pending::{Pending, Request};
pub use prompts::*;
pub use questions::*;
pub use queue::*;
pub use resolution::Resolution;
