//! Tells the formats apart by their content.

use std::fmt;
use std::io;

use serde::{Serialize, Serializer};

use super::input::Input;
use super::{codex, jsonl};
use crate::lines::is_filler;
use crate::loose::{Present, Text, shapes};

/// The kinds of transcript that can be imported.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// Claude Code's JSONL.
    ClaudeCode,
    /// A Codex rollout, in either layout.
    Codex,
    /// The Agent Trajectory Interchange Format.
    Atif,
}

impl Format {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::Atif => "atif",
        }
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

shapes! {
    struct Signs<'a> {
        "type" => kind: Text<'a>,
        "schema_version" => schema_version: Text<'a>,
        "payload" => payload: Present,
        "record_type" => record_type: Present,
        "id" => id: Present,
        "timestamp" => timestamp: Present,
        "instructions" => instructions: Present,
        "sessionId" => session_id: Present,
        "parentUuid" => parent_uuid: Present,
        "leafUuid" => leaf_uuid: Present,
        "messageId" => message_id: Present,
    }
}

impl Signs<'_> {
    fn format(&self) -> Option<Format> {
        let is_old_codex_header =
            self.kind.is_empty() && self.id.0 && self.timestamp.0 && self.instructions.0;
        let is_codex_item = self.kind == "message" || codex::is_call(&self.kind);
        let claude_keys = [self.session_id, self.parent_uuid, self.leaf_uuid, self.message_id];
        if self.schema_version.starts_with("ATIF-") {
            Some(Format::Atif)
        } else if self.payload.0 || self.record_type.0 || is_codex_item || is_old_codex_header {
            Some(Format::Codex)
        } else if !self.kind.is_empty() && claude_keys.iter().any(|key| key.0) {
            Some(Format::ClaudeCode)
        } else {
            None
        }
    }
}

/// Reads until a record decides. An ATIF document that spans lines is known by its version marker,
/// so that one that is cut off is reported as such and not as some other kind of file.
pub(super) fn detect(input: &Input) -> io::Result<Option<Format>> {
    let mut lines = jsonl::lines(input)?;
    // An object inside an indented document is no record, whatever keys it has.
    let mut is_document = None;
    while let Some(line) = jsonl::next_line(&mut lines)? {
        let text = line.text.trim_matches(is_filler);
        if text.is_empty() {
            continue;
        }
        let is_document = *is_document.get_or_insert(matches!(text, "{" | "["));
        let decided = jsonl::records::<Signs>(&line).find_map(|record| match record {
            Ok(record) if !is_document => record.value.format(),
            _ => has_atif_marker(text).then_some(Format::Atif),
        });
        if decided.is_some() {
            return Ok(decided);
        }
    }
    Ok(None)
}

fn has_atif_marker(text: &str) -> bool {
    text.split("\"schema_version\"")
        .skip(1)
        .any(|rest| rest.trim_start_matches([' ', ':']).starts_with("\"ATIF-"))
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
            (r#"{"steps":[],"schema_version":"ATIF-v1.8"}"#, Some(Format::Atif)),
            ("{\n\"steps\": [\n{\"payload\":1}\n],\n\"schema_version\": \"ATIF-v1.8\"", Some(Format::Atif)),
            ("{\"sessionId\":\"s\"}\n{\"schema_version\":\"2\"}", None),
            ("", None),
        ];
        for (text, expected) in cases {
            assert_eq!(detect(&Input::bytes("x", text.into())).unwrap(), expected, "{text}");
        }
    }
}
