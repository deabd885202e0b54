use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;

use serde::Serialize;
use sessionlog::agent::{Answer, Command};
use sessionlog::{Durability, Refusal, RefusalCode, Session};

use crate::app::App;
use crate::failure::{Result, Status};

/// A batch holds 64 MiB, and JSON's escapes can double that.
const MAX_LINE_BYTES: u64 = 128 << 20;

/// Run the agent loop from any language
///
/// Reads one JSON command a line from standard input, and prints one line for each: `{"ok": ANSWER}` once
/// its events are on disk, or `{"error": {"kind": …, "message": …}}`. It holds the session until the input
/// ends. A refused command changes nothing and the next is read; any other error ends the command.
#[derive(clap::Args)]
#[command(after_help = r#"Example:
  printf '%s\n' '{"send":{"message":{"content":"Hi"}}}' '{"next_step":{"api":{"format":"anthropic"}}}' |
    sessionlog drive demo --workspace ."#)]
pub(super) struct Drive {
    /// The session
    #[arg(required_unless_present = "schema")]
    session: Option<String>,
    /// Create the session with this workspace root, if it does not exist
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    #[command(flatten)]
    tie: super::Tie,
    /// Print the JSON Schema of commands, answers and events
    #[arg(long, conflicts_with = "session")]
    schema: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Line<'a> {
    Ok(&'a Answer),
    Error { kind: &'static str, message: String },
}

impl Drive {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let Some(id) = self.session else {
            app.out.raw().write_all(include_bytes!("../../schema.json"))?;
            return Ok(Status::Success);
        };
        let store = self.tie.store(app, Durability::Synced)?;
        let mut session = match self.workspace {
            Some(root) => store.open_or_create(id, root)?,
            None => store.open_session(id)?,
        };
        let mut input = io::stdin().lock();
        while let Some(line) = read_line(&mut input).map_err(sessionlog_audit::Error::Read)? {
            if !line.as_ref().is_ok_and(|line| line.trim().is_empty()) {
                answer(app, &mut session, line)?;
            }
        }
        session.close()?;
        Ok(Status::Success)
    }
}

fn answer(app: &mut App, session: &mut Session, line: Result<String, Refusal>) -> Result<()> {
    let command = line.and_then(|line| Command::from_json(&line));
    let outcome = command.map_err(Into::into).and_then(|command| session.execute(command));
    app.out.json(&match &outcome {
        Ok(answer) => Line::Ok(answer),
        Err(error) => Line::Error { kind: error.kind().as_str(), message: error.to_string() },
    })?;
    app.out.flush()?;
    match outcome {
        Err(error) if error.code().is_none() => Err(error.into()),
        _ => Ok(()),
    }
}

/// The next line, or why it is refused. At the end of the input there is none.
fn read_line(input: &mut impl BufRead) -> io::Result<Option<Result<String, Refusal>>> {
    let mut line = Vec::new();
    if input.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    if line.len() as u64 > MAX_LINE_BYTES && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
        return Ok(Some(Err(Refusal::new(RefusalCode::Invalid, "a line holds at most 128 MiB"))));
    }
    let not_text = |error| Refusal::new(RefusalCode::Invalid, format!("the line is not UTF-8: {error}"));
    Ok(Some(String::from_utf8(line).map_err(not_text)))
}
