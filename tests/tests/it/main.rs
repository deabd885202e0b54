//! Tests that cross crates or need real processes.

mod agent;
mod crashes;
#[path = "../../../engine/examples/durable_agent/agent.rs"]
#[allow(dead_code)]
mod durable_agent;
mod erasure;
mod failures;
mod golden;
mod platforms;
mod processes;
mod projections;
mod providers;
mod shell_differential;
