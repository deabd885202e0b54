use std::path::{Path, PathBuf};

use sessionlog_audit::policy::{self, Syntax};

use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::{Watcher, warn};

/// Work out rules from past calls
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sessionlog policy suggest --limit 20 > policy.toml
  sessionlog policy suggest --policy ~/.claude/settings.json --format claude-code")]
pub(super) struct Policy {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the rules that would have saved the most prompts
    Suggest {
        /// One session [default: all of them]
        session: Option<String>,
        /// How many rules; 0 for all
        #[arg(long, value_name = "N", default_value_t = 10)]
        limit: usize,
        /// Whose file to write them for
        #[arg(long, default_value = "toml")]
        format: Format,
        /// The rules that you have already
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Toml,
    ClaudeCode,
    Codex,
}

/// Reads a policy, and names each rule of it that does not carry over.
pub(super) fn read(path: &Path) -> Result<policy::Policy> {
    let policy = policy::Policy::read(path)?;
    policy.notes().iter().for_each(warn);
    Ok(policy)
}

impl Policy {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let Command::Suggest { session, limit, format, policy } = self.command;
        let policy = policy.as_deref().map(read).transpose()?.unwrap_or_default();
        let (scope, count) = (app.scope(session.as_deref())?, if limit == 0 { usize::MAX } else { limit });
        let (savings, status) =
            Watcher::over_sessions(|watcher| policy::suggest(&policy, count, &scope, watcher))?;
        if app.json {
            savings.iter().try_for_each(|saving| app.out.json(saving))?;
            return Ok(status);
        }
        let syntax = match format {
            Format::Toml => Syntax::Toml,
            Format::ClaudeCode => Syntax::ClaudeCode,
            Format::Codex => Syntax::Codex,
        };
        let exported = policy::export(&savings, syntax);
        exported.notes.iter().for_each(warn);
        exported.text.lines().try_for_each(|line| app.out.line(line))?;
        Ok(status)
    }
}
