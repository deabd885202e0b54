use std::io::{Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use sessionlog_audit::Error;
use sessionlog_audit::hooks::{self, Agent, Message};

use super::Apply;
use crate::app::App;
use crate::failure::{Failure, Result, Status};
use crate::terminal::{note, warn};

/// The only exit status that makes the agents stop a call.
const BLOCK: Status = Status::Usage;

/// The agent gives up on the hook after 30 seconds, and may then go on with the call.
const DEADLINE: Duration = Duration::from_secs(20);

/// Apply a policy to the calls of Claude Code or Codex, and record each verdict
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionlog hook install claude-code --policy policy.toml --apply")]
pub(super) struct Hook {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Be Claude Code's hook: read its message, and print the answer
    ClaudeCode(Policy),
    /// Be Codex's hook: read its message, and print the answer
    Codex(Policy),
    /// Show the settings that make an agent run the hook. With --apply, add them and keep the rest
    Install {
        /// The agent
        #[arg(value_parser = [Agent::ClaudeCode.name(), Agent::Codex.name()])]
        agent: String,
        #[command(flatten)]
        policy: Policy,
        /// The agent's settings [default: ~/.claude/settings.json or ~/.codex/hooks.json]
        #[arg(long, value_name = "FILE")]
        settings: Option<PathBuf>,
        #[command(flatten)]
        apply: Apply,
    },
}

#[derive(clap::Args)]
struct Policy {
    /// A TOML file of rules, Claude Code's settings.json, or Codex's .rules
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
}

impl Hook {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        match self.command {
            Command::ClaudeCode(it) => answer(app, Agent::ClaudeCode, it.policy),
            Command::Codex(it) => answer(app, Agent::Codex, it.policy),
            Command::Install { agent, policy, settings, apply } => {
                let agent = if agent == Agent::Codex.name() { Agent::Codex } else { Agent::ClaudeCode };
                install(app, agent, policy.policy, settings, &apply)
            }
        }
    }
}

fn answer(app: &mut App, agent: Agent, policy: PathBuf) -> Result<Status> {
    let failing_with = |status| move |failure: Failure| Failure::new(status, "hook", failure);
    exit_on_panic(BLOCK);
    let message = read_message().map_err(failing_with(BLOCK))?;
    // Blocking any other event would do harm: after `Stop`, it makes the agent go on.
    let status = if message.asks_for_verdict() { BLOCK } else { Status::Refused };
    exit_on_panic(status);
    if message.asks_for_verdict() {
        block_after(DEADLINE).map_err(|error| failing_with(BLOCK)(error.into()))?;
    }

    let respond = || {
        let answer = hooks::Hook::new(agent, policy, app.store_path()?).answer(&message);
        if let Some(output) = answer.output {
            // Not through `Out`, which would forgive a closed pipe.
            let mut stdout = std::io::stdout();
            writeln!(stdout, "{output}").and_then(|()| stdout.flush())?;
        }
        answer.failure.map_or(Ok(Status::Success), |error| Err(error.into()))
    };
    respond().map_err(failing_with(status))
}

fn read_message() -> Result<Message> {
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).map_err(Error::Read)?;
    Ok(Message::parse(&bytes)?)
}

/// A panic's own status is 101, which the agents would pass over. This also holds where panics abort.
fn exit_on_panic(status: Status) {
    std::panic::set_hook(Box::new(move |panic| {
        note(format_args!("sessionlog: the hook failed: {panic}"));
        std::process::exit(status as i32);
    }));
}

/// Ends a hook that hangs, as on a disk that does not answer.
fn block_after(deadline: Duration) -> std::io::Result<()> {
    let watch = move || {
        std::thread::sleep(deadline);
        note(format_args!("sessionlog: the hook had no verdict after {deadline:?}"));
        std::process::exit(BLOCK as i32);
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}

fn install(
    app: &mut App,
    agent: Agent,
    policy: PathBuf,
    settings: Option<PathBuf>,
    apply: &Apply,
) -> Result<Status> {
    let program = app.script.clone().map_or_else(std::env::current_exe, Ok).map_err(Error::Read)?;
    let installation = hooks::Hook::new(agent, policy, app.store_path()?).install(&program, settings)?;
    installation.notes.iter().for_each(warn);
    if apply.apply {
        installation.apply()?;
    }
    let path = installation.path.display();
    if app.json {
        let (path, settings) = (path.to_string(), &installation.added);
        app.out.json(&serde_json::json!({"path": path, "settings": settings, "applied": apply.apply}))?;
        return Ok(Status::Success);
    }
    for line in format!("{:#}", installation.added).lines() {
        app.out.line(line)?;
    }
    match (apply.apply, agent) {
        (false, _) => note(format_args!("Nothing was changed. Add --apply to add this to {path}.")),
        (true, Agent::Codex) => {
            note(format_args!("Added to {path}. Codex runs it once you trust it in /hooks."))
        }
        (true, _) => note(format_args!("Added to {path}.")),
    }
    Ok(Status::Success)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs one test again in a process of its own, where it fails in this way, and gives what that says.
    fn assert_blocks(test: &str, fail: fn()) -> String {
        if std::env::var_os("FAIL_NOW").is_some() {
            fail();
        }
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again.args([test, "--nocapture"]).env("FAIL_NOW", "1").output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        String::from_utf8(output.stderr).unwrap()
    }

    #[test]
    fn a_panic_blocks_the_call_and_says_why() {
        let said = assert_blocks("a_panic_blocks", || {
            exit_on_panic(BLOCK);
            panic!("on purpose");
        });
        assert!(said.contains("on purpose"));
    }

    #[test]
    fn a_hang_blocks_the_call_and_says_why() {
        let said = assert_blocks("a_hang_blocks", || {
            block_after(Duration::ZERO).unwrap();
            loop {
                std::thread::park();
            }
        });
        assert!(said.contains("no verdict"));
    }
}
