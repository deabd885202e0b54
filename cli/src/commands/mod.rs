//! The command line. Each command's module holds its arguments and what it prints.

mod append;
mod audit;
mod check;
mod context;
mod diff;
mod drive;
mod erase;
mod export;
mod files;
mod filters;
mod fork;
mod hook;
mod import;
mod log;
mod ls;
mod policy;
mod post;
mod purge;
mod repair;
mod rm;
mod search;
mod secrets;
mod state;
mod stats;
mod tables;
#[cfg(feature = "remote")]
mod transfer;
mod verify;
mod why;

use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};
use sessionlog::{ApplyMode, Durability, Store};

use crate::app::App;
use crate::failure::{Failure, Result, Status};
use crate::terminal::{self, Out};

const AFTER_HELP: &str = "\
Example:
  sessionlog import && sessionlog ls

Exit status: 0 success, 1 refused, not found or a negative answer, 2 wrong usage,
3 damaged data, 4 locked by another writer, 5 any other I/O error.";

/// Import, replay and audit the sessions of AI agents
#[derive(Parser)]
#[command(name = "sessionlog", version, after_help = AFTER_HELP)]
pub(crate) struct Cli {
    /// The store [default: $SESSIONLOG_STORE, else `sessionlog` in your data folder]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    store: Option<PathBuf>,
    /// Print JSON for programs
    #[arg(long, global = true, display_order = 101)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Import(import::Import),
    Append(append::Append),
    Drive(drive::Drive),
    Inbox(post::Inbox),
    Approve(post::Approve),
    Deny(post::Deny),
    Send(post::Send),
    Cancel(post::Cancel),
    Ls(ls::Ls),
    Log(log::Log),
    State(state::State),
    Stats(stats::Stats),
    Search(search::Search),
    Audit(audit::Audit),
    Files(files::Files),
    Why(why::Why),
    Check(check::Check),
    Policy(policy::Policy),
    Hook(hook::Hook),
    Context(context::Context),
    Diff(diff::Diff),
    Export(export::Export),
    Tables(tables::Tables),
    Fork(fork::Fork),
    Verify(verify::Verify),
    Repair(repair::Repair),
    Secrets(secrets::Secrets),
    Erase(erase::Erase),
    Rm(rm::Rm),
    Purge(purge::Purge),
    #[cfg(feature = "remote")]
    Push(transfer::Push),
    #[cfg(feature = "remote")]
    Pull(transfer::Pull),
    /// Print completions for a shell
    #[command(after_help = "Example:\n  source <(sessionlog completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// Whether it is run for its effect or its exit status, and so has to finish with nobody reading.
    fn must_finish(&self) -> bool {
        match self {
            Self::Import(_)
            | Self::Append(_)
            | Self::Fork(_)
            | Self::Repair(_)
            | Self::Erase(_)
            | Self::Rm(_)
            | Self::Purge(_)
            | Self::Hook(_)
            | Self::Verify(_)
            | Self::Check(_) => true,
            #[cfg(feature = "remote")]
            Self::Push(_) | Self::Pull(_) => true,
            _ => false,
        }
    }
}

impl Cli {
    /// Parses a command line. Help, and wrong usage without `--json`, end the process here.
    pub(crate) fn read(arguments: &[std::ffi::OsString]) -> Result<Self> {
        let parsed = Self::try_parse_from(arguments);
        let has_flag = || arguments.iter().take_while(|word| *word != "--").any(|word| word == "--json");
        let is_json = parsed.as_ref().map_or_else(|_| has_flag(), |cli| cli.json);
        terminal::set_json_errors(is_json);
        match parsed {
            Ok(cli) => Ok(cli),
            Err(error) if is_json && error.use_stderr() => {
                Err(Failure::usage(error.to_string().trim_start_matches("error: ").trim_end()))
            }
            Err(error) => error.exit(),
        }
    }

    pub(crate) fn run(self, script: Option<PathBuf>) -> Result<Status> {
        let app = &mut App::new(self.store, self.json, script);
        if self.command.must_finish() {
            app.out.outlive_reader();
        }
        let status = match self.command {
            Command::Import(command) => command.run(app),
            Command::Append(command) => command.run(app),
            Command::Drive(command) => command.run(app),
            Command::Inbox(command) => command.run(app),
            Command::Approve(command) => command.run(app),
            Command::Deny(command) => command.run(app),
            Command::Send(command) => command.run(app),
            Command::Cancel(command) => command.run(app),
            Command::Ls(command) => command.run(app),
            Command::Log(command) => command.run(app),
            Command::State(command) => command.run(app),
            Command::Stats(command) => command.run(app),
            Command::Search(command) => command.run(app),
            Command::Audit(command) => command.run(app),
            Command::Files(command) => command.run(app),
            Command::Tables(command) => command.run(app),
            Command::Why(command) => command.run(app),
            Command::Check(command) => command.run(app),
            Command::Policy(command) => command.run(app),
            Command::Hook(command) => command.run(app),
            Command::Context(command) => command.run(app),
            Command::Diff(command) => command.run(app),
            Command::Export(command) => command.run(app),
            Command::Fork(command) => command.run(app),
            Command::Verify(command) => command.run(app),
            Command::Repair(command) => command.run(app),
            Command::Secrets(command) => command.run(app),
            Command::Erase(command) => command.run(app),
            Command::Rm(command) => command.run(app),
            Command::Purge(command) => command.run(app),
            #[cfg(feature = "remote")]
            Command::Push(command) => command.run(app),
            #[cfg(feature = "remote")]
            Command::Pull(command) => command.run(app),
            Command::Completions { shell } => completions(app, shell),
        };
        // A closed pipe must not turn a `deny`, or damage, into success.
        match app.out.flush() {
            Err(error) if status.is_ok() && error.kind() != std::io::ErrorKind::BrokenPipe => {
                Err(error.into())
            }
            _ => status,
        }
    }
}

fn completions(app: &mut App, shell: clap_complete::Shell) -> Result<Status> {
    // The generator panics if its writer fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "sessionlog", &mut script);
    std::io::Write::write_all(app.out.raw(), &script)?;
    Ok(Status::Success)
}

/// For commands that can work on a store that hosts share.
#[derive(clap::Args)]
struct Tie {
    /// Tie the store to this remote: pull the session first, and push what is written
    #[cfg(feature = "remote")]
    #[arg(long, value_name = "URL")]
    remote: Option<String>,
}

impl Tie {
    fn store(&self, app: &App, durability: Durability) -> Result<Store> {
        #[cfg(feature = "remote")]
        if let Some(url) = &self.remote {
            let options =
                Store::options().durability(durability).remote(sessionlog::remote::Remote::open(url)?);
            return Ok(options.open(app.store_path()?)?);
        }
        app.writing(durability)
    }
}

/// For commands that destroy something, and by default only say what they would do.
#[derive(clap::Args)]
struct Apply {
    /// Do it, and do not just show what would be done
    #[arg(long)]
    apply: bool,
}

impl Apply {
    fn mode(&self) -> ApplyMode {
        if self.apply { ApplyMode::Apply } else { ApplyMode::DryRun }
    }

    fn store(&self, app: &App) -> Result<Store> {
        if self.apply { app.writing(Durability::Synced) } else { app.reading() }
    }

    fn verb(&self, done: &'static str, would: &'static str) -> &'static str {
        if self.apply { done } else { would }
    }

    fn remind(&self, out: &mut Out) -> Result<()> {
        if !self.apply {
            out.line("Nothing was changed. Add --apply to do it.")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains(&format!("sessionlog {}", command.get_name())), "{command}");
        }
    }
}
