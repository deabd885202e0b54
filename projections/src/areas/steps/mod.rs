//! The loop's own records: which request a reply answers, what the model has been told, and the loop's limits.
//!
//! The loop writes most of them by itself. A host sets [`InstructionsSet`], [`LoopLimitsSet`] and [`RouteAttached`].

mod events;
mod notices;
mod progress;

pub use events::*;
pub(crate) use notices::Purpose;
pub(crate) use progress::Progress;
