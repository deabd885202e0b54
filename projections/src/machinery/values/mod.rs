//! The small types that events are made of.

mod bytes;
mod cost;
mod ids;
mod json;
mod ordered;
mod recent;
mod sha256;
mod time;

pub use bytes::Bytes;
pub use cost::Cost;
pub use ids::*;
pub use json::{Json, MAX_NESTING};
pub(crate) use ordered::keyed;
pub use ordered::{Keyed, Ordered};
pub(crate) use recent::Recent;
pub use sha256::Sha256;
pub use time::Timestamp;
