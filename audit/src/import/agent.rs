//! What an importer is, and the list of them. To add one, write its module and name it here.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use super::header::Header;
use super::input::Input;
use super::job::Job;
use super::{atif, claude, codex, copilot, gemini, jsonl, opencode, pi};
use crate::Result;
use crate::calls::tools::Tool;
use crate::loose::Members;

/// The kinds of transcript that can be imported.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Format {
    /// Claude Code's JSONL.
    ClaudeCode,
    /// A Codex rollout, in either layout.
    Codex,
    /// The Agent Trajectory Interchange Format.
    Atif,
    /// A session of pi.
    Pi,
    /// A chat of Gemini CLI, as lines or as one document.
    GeminiCli,
    /// The events of a Copilot CLI session.
    CopilotCli,
    /// What `opencode export` writes.
    OpenCode,
}

impl Format {
    /// In the order in which they are tried. Claude Code has the loosest signs, so it is last.
    pub(crate) const ALL: [Self; 7] = [
        Self::Atif,
        Self::OpenCode,
        Self::Codex,
        Self::Pi,
        Self::GeminiCli,
        Self::CopilotCli,
        Self::ClaudeCode,
    ];

    pub(super) fn agent(self) -> &'static dyn Agent {
        match self {
            Self::ClaudeCode => &claude::ClaudeCode,
            Self::Codex => &codex::Codex,
            Self::Atif => &atif::Atif,
            Self::Pi => &pi::Pi,
            Self::GeminiCli => &gemini::GeminiCli,
            Self::CopilotCli => &copilot::CopilotCli,
            Self::OpenCode => &opencode::OpenCode,
        }
    }

    pub(crate) fn profile(self) -> &'static Profile {
        self.agent().profile()
    }

    pub(crate) fn name(self) -> &'static str {
        self.profile().name
    }

    /// Splits the `source` of an `import_progressed` event, which is `<format>:<path>`.
    pub(crate) fn of_source(source: &str) -> Option<(Self, &Path)> {
        let (name, path) = source.split_once(':')?;
        Some((Self::ALL.into_iter().find(|format| format.name() == name)?, Path::new(path)))
    }

    /// Reads until a record decides.
    pub(super) fn detect(records: &Input) -> Result<Option<Self>> {
        let mut lines = jsonl::lines(records)?;
        while let Some(line) = jsonl::next_line(&mut lines)? {
            for record in jsonl::records::<Members>(&line) {
                let decided = match record {
                    Ok(record) => Self::ALL.into_iter().find(|it| it.agent().recognises(&record.value)),
                    // A trajectory that is cut off should be reported as such, and not as some other file.
                    Err(_) => atif::has_version_marker(&line.text).then_some(Self::Atif),
                };
                if decided.is_some() {
                    return Ok(decided);
                }
            }
        }
        Ok(None)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for Format {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// The importer of one agent's recordings.
pub(super) trait Agent {
    fn profile(&self) -> &'static Profile;

    /// Whether this record, or whole document, can only be this agent's.
    fn recognises(&self, record: &Members<'_>) -> bool;

    /// Where it keeps its sessions on this machine. They need not exist.
    fn usual_folders(&self) -> Vec<PathBuf>;

    /// Whether a folder of this agent's holds no sessions, though its files may look like some.
    fn is_side_folder(&self, _path: &Path) -> bool {
        false
    }

    /// What to do with a file of this agent's that holds sessions but cannot be read.
    fn advice(&self, _path: &Path) -> Option<&'static str> {
        None
    }

    /// Reads as much as it takes to name the session.
    fn header(&self, input: &Input) -> Result<Header>;

    fn import(&self, job: &mut Job<'_>, header: Header, input: &Input) -> Result<()>;
}

/// The facts about a format.
pub(crate) struct Profile {
    pub(super) name: &'static str,
    /// Raise it when the importer reads the same file better, so that `import --refresh` does that.
    pub(super) revision: u64,
    /// The newest version of the agent whose files the importer was written for.
    pub(super) newest_version: &'static str,
    pub(super) growth: Growth,
    /// Whether one session's history turns up in another's file with no mark on it.
    pub(super) has_unmarked_copies: bool,
    pub(crate) tools: &'static [(&'static str, Tool)],
    /// Records and fields that are kept without being mapped, but are no news. A final `*` matches any ending.
    pub(super) known_shapes: &'static [&'static str],
}

/// How a format's files change, and so how an import knows what is new.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Growth {
    /// Records are added at the end. The session notes an offset, and the hash up to there.
    Appended,
    /// The same within one document, whose importer reads the text as it is.
    AppendedSteps,
    /// Anything may be rewritten. The session notes each record's key.
    Rewritten,
}

/// The folder that a variable names, or else one in the user's home.
pub(crate) fn folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    let chosen = std::env::var_os(variable).filter(|path| !path.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(in_home)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_telling_record_decides() {
        let cases = [
            ("{\"n\":1}\nnoise\n{\"type\":\"summary\",\"leafUuid\":null}", Some(Format::ClaudeCode)),
            (r#"{"type":"event_msg","payload":{},"sessionId":"s"}"#, Some(Format::Codex)),
            (r#"{"type":"web_search_call"}"#, Some(Format::Codex)),
            (r#"{"type":"message","role":"user","content":[{"type":"input_text"}]}"#, Some(Format::Codex)),
            (r#"{"steps":[],"schema_version":"ATIF-v1.8"}"#, Some(Format::Atif)),
            (r#"{"agent":{"name":"a"},"steps":[{"source":"user"}]}"#, Some(Format::Atif)),
            ("{\n\"steps\": [\n{\"payload\":1}\n],\n\"schema_version\": \"ATIF-v1.8\"", Some(Format::Atif)),
            (r#"{"type":"message","id":"a","parentId":null,"message":{"role":"user"}}"#, Some(Format::Pi)),
            (r#"{"sessionId":"s","projectHash":"h","startTime":"t"}"#, Some(Format::GeminiCli)),
            (r#"{"type":"user.message","id":"a","data":{}}"#, Some(Format::CopilotCli)),
            (r#"{"info":{"id":"ses_1"},"messages":[]}"#, Some(Format::OpenCode)),
            // A webhook, a reply of Anthropic's API, Gemini's list of prompts, and a CI job.
            (r#"{"type":"push","payload":{}}"#, None),
            (r#"{"type":"message","role":"assistant","content":[{"type":"text"}]}"#, None),
            (r#"[{"sessionId":"s","messageId":0,"type":"user","message":"hi"}]"#, None),
            (r#"{"agent":{"name":"linux"},"steps":[{"run":"make"}]}"#, None),
            ("{\"sessionId\":\"s\"}\n{\"schema_version\":\"2\"}", None),
            ("", None),
        ];
        for (text, expected) in cases {
            let records = Input::bytes("x", text.into()).as_lines().unwrap();
            assert_eq!(Format::detect(&records).unwrap(), expected, "{text}");
        }
    }
}
