//! Claude Code's transcripts.

mod content;
mod file;
mod mapper;
mod outcome;
mod record;
mod usage;

use std::path::{Path, PathBuf};

use sessionlog::SessionId;
use sessionlog::session::Parent;

use self::record::Record;
use super::agent::{Agent, Growth, Profile, folder};
use super::header::{Header, session_id};
use super::input::Input;
use super::job::Job;
use super::jsonl;
use super::recorder::parse_time;
use crate::Result;
use crate::calls::tools::Tool;
use crate::loose::Members;

/// The folder of a session's long outputs.
const OUTPUT_FOLDER: &str = "tool-results";

static PROFILE: Profile = Profile {
    name: "claude-code",
    revision: 2,
    newest_version: "2.1.358",
    growth: Growth::Appended,
    has_unmarked_copies: true,
    tools: &[
        ("Bash", Tool::Shell),
        ("Monitor", Tool::Shell),
        ("PowerShell", Tool::Shell),
        ("Read", Tool::Read),
        ("NotebookRead", Tool::Read),
        ("Grep", Tool::Search),
        ("Glob", Tool::List),
        ("LS", Tool::List),
        ("Write", Tool::Write),
        ("Edit", Tool::Write),
        ("MultiEdit", Tool::Write),
        ("NotebookEdit", Tool::Write),
        ("WebFetch", Tool::Web),
    ],
    known_shapes: &[
        "attachment/*",
        "system/*",
        "file-history-snapshot",
        "queue-operation",
        "agent-name",
        "mode",
        "pr-link",
        "worktree-state",
        "bridge-session",
        "atis-latch",
        "origin",
        "planContent",
        "attribution*",
        "imagePasteIds",
        "message.container",
        "message.stop_details",
    ],
};

pub(super) struct ClaudeCode;

impl Agent for ClaudeCode {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn recognises(&self, record: &Members<'_>) -> bool {
        let has_own_key =
            ["sessionId", "parentUuid", "leafUuid", "messageId"].iter().any(|key| record.has(key));
        // Gemini CLI's list of prompts has such keys too, but its `message` is a string.
        let has_bare_message = record.get("message").is_some_and(|json| json.starts_with('"'));
        !record.text("type").is_empty() && has_own_key && !has_bare_message
    }

    fn usual_folders(&self) -> Vec<PathBuf> {
        let homes = [
            folder("CLAUDE_CONFIG_DIR", ".claude"),
            folder("XDG_CONFIG_HOME", ".config").map(|it| it.join("claude")),
        ];
        homes.into_iter().flatten().map(|home| home.join("projects")).collect()
    }

    fn is_side_folder(&self, path: &Path) -> bool {
        path.ends_with(OUTPUT_FOLDER)
    }

    fn header(&self, input: &Input) -> Result<Header> {
        header(input)
    }

    fn import(&self, job: &mut Job<'_>, header: Header, input: &Input) -> Result<()> {
        file::import(job, header, input)
    }
}

/// How many characters of a UUID set it apart well enough for a name.
const SHORT_ID_CHARS: usize = 8;

fn short(id: &str) -> &str {
    &id[..id.floor_char_boundary(SHORT_ID_CHARS)]
}

/// A sub-agent's records carry its parent's `sessionId`, so it takes both ids to name it.
pub(super) fn subagent_id(source_session_id: &str, agent_id: &str) -> SessionId {
    session_id(&format!("agent-{agent_id}.{}", short(source_session_id)))
}

fn is_uuid(name: &str) -> bool {
    name.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && name.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

/// Reads up to the first record of the conversation.
fn header(input: &Input) -> Result<Header> {
    let mut agent_version = String::new();
    let (mut named, mut agent, mut workspace, mut started) =
        (String::new(), String::new(), String::new(), None);
    let mut lines = jsonl::lines(input)?;
    'lines: while let Some(line) = jsonl::next_line(&mut lines)? {
        for record in jsonl::records::<Record>(&line).flatten().map(|record| record.value) {
            started = started.or_else(|| parse_time(&record.timestamp));
            if named.is_empty() {
                named = record.session_id.into();
            }
            if !record.uuid.is_empty() || !record.cwd.is_empty() {
                agent = if record.is_sidechain { record.agent_id.into() } else { agent };
                workspace = record.cwd.into();
                agent_version = record.version.into();
                break 'lines;
            }
        }
    }
    // A resumed session's file starts with records that still name the session that they came from.
    let stem = input.stem();
    let names_stem = |rest: &str| rest.split('"').nth(1) == Some(&stem);
    let is_named_by_file = is_uuid(&stem) || input.tail()?.split("\"sessionId\":").skip(1).any(names_stem);
    let id = match (agent.is_empty(), named.is_empty() || is_named_by_file) {
        (false, _) => subagent_id(&named, &agent),
        (true, true) => session_id(&stem),
        (true, false) => session_id(&named),
    };
    let parent =
        Some(session_id(&named)).filter(|parent| !named.is_empty() && *parent != id).map(Parent::new);
    Ok(Header {
        stand_in: Some(session_id(&stem)),
        workspace,
        parent,
        started,
        agent_version,
        ..Header::with_id(id)
    })
}
