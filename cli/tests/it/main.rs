//! The command, run as its users run it.

mod append;
mod audit;
mod calls;
mod errors;
mod export;
mod import_files;
mod import_folders;
mod import_meaning;
mod maintenance;
mod reading;
mod recordings;
mod support;
#[cfg(feature = "remote")]
mod transfer;
