//! The command, run as its users run it.

mod append;
mod audit;
mod browser;
mod calls;
#[cfg(unix)]
mod coding_agent;
mod drive;
mod erase;
mod errors;
mod export;
mod hooks;
mod import_agents;
mod import_files;
mod import_folders;
mod import_meaning;
mod import_newer;
mod import_refresh;
mod import_unrun;
mod maintenance;
mod policies;
mod posting;
mod questions;
mod reading;
mod recordings;
mod strays;
mod support;
#[cfg(feature = "remote")]
mod transfer;
