//! The engine through its public API.

mod artifacts;
mod catalog;
mod damage;
#[cfg(feature = "remote")]
#[path = "../../examples/durable_agent/agent.rs"]
mod example;
mod forks;
#[cfg(feature = "remote")]
mod remote;
#[cfg(feature = "remote")]
mod restoring;
mod sessions;
mod snapshots;
mod spec;
mod support;
mod watching;
