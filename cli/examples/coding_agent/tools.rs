//! The tools: what the model is told of them, what each needs, and what each does.

use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use sessionlog::agent::{Call, Running, resolve_path, todo_tool};
use sessionlog::permissions::{Access, Need};
use sessionlog::{Json, Session};

use crate::Result;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tool {
    Shell { command: String },
    Read { path: String },
    Edit { path: String, old: String, new: String },
    Delegate { task: String },
}

pub fn definitions() -> Vec<Json> {
    let tool = |name: &str, description: &str, fields: &[&str]| {
        let properties: serde_json::Map<_, _> =
            fields.iter().map(|&it| (it.into(), json!({"type": "string"}))).collect();
        let input_schema = json!({"type": "object", "properties": properties, "required": fields});
        Json::from(json!({"name": name, "description": description, "input_schema": input_schema}))
    };
    vec![
        tool("shell", "Run a command in the project's folder.", &["command"]),
        tool("read", "Read a text file.", &["path"]),
        tool(
            "edit",
            "Replace text that a file has once. With `old` empty, create the file.",
            &["path", "old", "new"],
        ),
        tool("delegate", "Have a sub-agent do a task, and get its answer.", &["task"]),
        todo_tool(),
    ]
}

impl Tool {
    pub fn parse(call: &Call) -> Result<Self> {
        let input: serde_json::Value = serde_json::from_str(call.input())?;
        let mut tool = serde_json::from_value(json!({call.tool_name(): input}))?;
        // Resolved once, so that the path which is checked is the path which is used.
        if let Self::Read { path } | Self::Edit { path, .. } = &mut tool {
            *path = resolve_path(&path, ".")?;
        }
        Ok(tool)
    }

    /// A call that needs nothing in particular is checked by its tool's name.
    pub fn need(&self) -> Option<Need> {
        match self {
            Self::Shell { command } => Some(Need::command(command)),
            Self::Read { path } => Some(Need::path(path, Access::Read)),
            Self::Edit { path, .. } => Some(Need::path(path, Access::Write)),
            Self::Delegate { .. } => None,
        }
    }
}

pub fn shell(command: &str, running: &Running) -> Result<String> {
    let mut log = tempfile::tempfile()?;
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    let mut process = shell.spawn()?;
    let status = loop {
        match process.try_wait()? {
            Some(status) => break status,
            None if running.is_canceled() => process.kill()?,
            None => {}
        }
        std::thread::sleep(Duration::from_millis(10));
    };
    let mut bytes = Vec::new();
    log.rewind().and_then(|()| log.read_to_end(&mut bytes))?;
    let text = String::from_utf8_lossy(&bytes);
    if status.success() { Ok(text.into()) } else { Err(format!("{text}[{status}]").into()) }
}

pub fn read(path: &str) -> Result<String> {
    Ok(std::fs::read_to_string(path)?)
}

pub fn edit(session: &Session, path: &str, old: &str, new: &str) -> Result<String> {
    // A sub-agent may be editing the same file.
    let _lock = session.lock_file(path)?;
    if old.is_empty() {
        std::io::Write::write_all(&mut std::fs::File::create_new(path)?, new.as_bytes())?;
        return Ok("Created.".into());
    }
    let text = read(path)?;
    match text.matches(old).count() {
        1 => std::fs::write(path, text.replace(old, new))?,
        count => return Err(format!("the file has that text {count} times").into()),
    }
    Ok("Edited.".into())
}
