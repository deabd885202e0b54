//! The session itself: its configuration, title and flags, and clearing, forking and repairing it.

mod catalog;
mod lifecycle;
mod settings;
mod titles;
mod word_ids;
mod work_dirs;

pub use catalog::*;
pub use lifecycle::*;
pub use settings::*;
pub(crate) use titles::shorten;
pub use titles::{UNTITLED, clean_title, fallback_title, fork_title};
pub use word_ids::word_id;
pub use work_dirs::*;

pub use super::custom::Custom;
