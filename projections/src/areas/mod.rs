//! One module for each subject. It holds that subject's events, their rules and its read models.

pub mod artifacts;
pub mod attachments;
pub mod calls;
pub mod compaction;
pub mod context;
mod custom;
pub mod delegation;
pub mod erasure;
pub mod executions;
pub mod family;
pub mod files;
pub mod goals;
pub mod history;
pub mod imports;
pub mod inbox;
pub mod permissions;
pub mod planning;
pub mod replies;
pub mod routes;
pub mod runs;
pub mod session;
pub mod steps;
pub mod tasks;
pub mod turns;
pub mod usage;
pub mod verification;
