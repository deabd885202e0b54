//! Planning: boards over the task tree, checklists, tasks' results, plans and reviews.

mod board;
mod documents;
mod phase;
mod results;

pub use board::*;
pub use documents::*;
pub use phase::*;
pub use results::*;
