//! The `sessionlog` command. This library exists so that the benchmark and the Python package can run it. It has no
//! stable API: embedders use the `sessionlog` and `sessionlog-audit` crates.
#![doc(hidden)]

mod app;
mod commands;
mod failure;
mod terminal;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use sessionlog_audit::view;

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    ExitCode::from(run(None, std::env::args_os().collect()))
}

/// Runs a command line, and gives its exit status. `script` is the file that was started, if that is not this
/// process's executable.
pub fn run(script: Option<PathBuf>, arguments: Vec<OsString>) -> u8 {
    terminal::show_engine_errors();
    let outcome = commands::Cli::read(&arguments).and_then(|cli| cli.run(script));
    outcome.unwrap_or_else(|failure| failure.report()) as u8
}
