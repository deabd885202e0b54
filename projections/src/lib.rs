//! The events of an AI agent's session, the rules that guard them, and the read models folded from them.
//!
//! Nothing here does I/O, reads a clock or draws a random number, so the same events always give the
//! same state. Embedders use these types through the `sessionlog` crate, which re-exports them.
//!
//! A [`Draft`] is validated on its own, admitted against the [`SessionState`], written as an [`Event`],
//! and only then applied. Each area's module holds its events, their rules and its read models together.

mod areas;
pub mod commands;
mod machinery;
mod state;
#[cfg(feature = "testkit")]
pub mod testkit;

pub use areas::{
    artifacts, attachments, calls, compaction, context, delegation, erasure, executions, family, files,
    goals, history, imports, inbox, permissions, planning, replies, routes, runs, session, steps, tasks,
    turns, usage, verification,
};
pub use batch::Batch;
pub use event::{Actor, ActorKind, Draft, Event, Kind, Payload, Scope, UnknownEvent};
use machinery::{batch, event, projection, refusal, rules, schema, values};
pub use machinery::{codec, ledger};
pub use projection::Projection;
pub use refusal::{Refusal, RefusalCode};
pub use schema::IntoField;
pub use state::SessionState;
pub use values::*;
