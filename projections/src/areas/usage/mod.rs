//! Tokens, cost and how full the context is.
//!
//! Everywhere here, `input_tokens` includes what was read from the provider's cache or written to it.

mod events;
mod fill;
mod itemized;
mod normalize;
mod totals;
mod turn;

pub use events::*;
pub use fill::*;
pub use itemized::{UsageItemized, UsageShare};
pub(crate) use normalize::itemize_what_can_be_read;
pub use normalize::{itemize_usage, normalize_usage};
pub use totals::{Tally, Usage};
pub use turn::{ContextUsage, ProviderAttempt, ProviderUsage, ReportedUsage};
