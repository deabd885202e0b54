//! The agent's tools. Appending is the dangerous one: running it twice would show.

use std::fs;
use std::io::Write;
use std::path::Path;

use serde::Deserialize;
use sessionlog::agent::{Call, resolve_path};
use sessionlog::permissions::{Access, Need};

use super::Result;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tool {
    ReadFile { path: String },
    AppendFile { path: String, line: String },
}

impl Tool {
    pub fn parse(call: &Call, workspace: &Path) -> Result<Self> {
        let mut tool = serde_json::from_str(&format!("{{{:?}: {}}}", call.tool_name(), call.input()))?;
        let (Self::ReadFile { path } | Self::AppendFile { path, .. }) = &mut tool;
        *path = resolve_path(&path, workspace)?;
        Ok(tool)
    }

    pub fn need(&self) -> Need {
        match self {
            Self::ReadFile { path } => Need::path(path, Access::Read),
            Self::AppendFile { path, .. } => Need::path(path, Access::Write),
        }
    }

    pub fn run(self, say: &mut dyn FnMut(&str)) -> Result<String> {
        match self {
            Self::ReadFile { path } => Ok(fs::read_to_string(path)?),
            Self::AppendFile { path, line } => {
                fs::File::options().append(true).open(&path)?.write_all(format!("{line}\n").as_bytes())?;
                say(&format!(
                    "         appended to {}",
                    Path::new(&path).file_name().unwrap_or_default().display()
                ));
                Ok("Appended.".into())
            }
        }
    }
}
