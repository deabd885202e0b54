//! The `sessionlog` command. This library exists so that the benchmark can run it. It has no stable API:
//! embedders use the `sessionlog` and `sessionlog-audit` crates.
#![doc(hidden)]

mod app;
mod commands;
mod failure;
mod terminal;

use std::process::ExitCode;

use sessionlog_audit::view;

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let status =
        commands::Cli::read().and_then(commands::Cli::run).unwrap_or_else(|failure| failure.report());
    ExitCode::from(status as u8)
}
