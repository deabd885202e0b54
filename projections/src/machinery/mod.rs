//! What every area is built from: declaring events, encoding them, and admitting them to a log.

pub(crate) mod batch;
pub mod codec;
pub(crate) mod event;
pub mod ledger;
pub(crate) mod projection;
pub(crate) mod refusal;
pub(crate) mod rules;
pub(crate) mod schema;
pub(crate) mod values;
