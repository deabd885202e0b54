//! One row of a timeline.

use serde::Serialize;
use sessionlog::replies::{Block, BlockKind};
use sessionlog::turns::{Part, PartKind};
use sessionlog::{CallId, Event};

use super::{call_input, join};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    User,
    Assistant,
    Tool,
    Permission,
    /// The goal and the tasks.
    Plan,
    Other,
}

#[derive(Serialize)]
pub struct Row {
    pub group: Group,
    pub title: String,
    pub note: String,
    pub parts: Vec<RowPart>,
    pub failed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TextKind {
    Text,
    Reasoning,
    Call,
    Code,
}

#[derive(Serialize)]
pub struct RowPart {
    pub kind: TextKind,
    pub label: String,
    #[serde(skip)]
    pub call_id: String,
    pub text: String,
}

impl Row {
    pub(super) fn new(group: Group, title: impl Into<String>) -> Self {
        Self { group, title: title.into(), note: String::new(), parts: Vec::new(), failed: false }
    }

    pub(super) fn note(self, note: impl AsRef<str>) -> Self {
        Self { note: join([&self.note, note.as_ref()], " · "), ..self }
    }

    pub(super) fn by(self, event: &Event) -> Self {
        self.note(event.actor.as_ref().map(|actor| format!("by {}", super::actor(actor))).unwrap_or_default())
    }

    pub(super) fn failed(self, failed: bool) -> Self {
        Self { failed, ..self }
    }

    pub(super) fn part(mut self, kind: TextKind, text: impl Into<String>) -> Self {
        let text = text.into();
        if !text.trim().is_empty() {
            self.parts.push(RowPart { kind, label: String::new(), call_id: String::new(), text });
        }
        self
    }

    pub(super) fn text(self, text: impl Into<String>) -> Self {
        self.part(TextKind::Text, text)
    }

    pub(super) fn code(self, text: impl Into<String>) -> Self {
        self.part(TextKind::Code, text)
    }

    pub(super) fn call(mut self, call_id: Option<&CallId>, tool: &str, input: &str) -> Self {
        let (call_id, text) = (call_id.map(CallId::to_string).unwrap_or_default(), call_input(tool, input));
        self.parts.push(RowPart { kind: TextKind::Call, label: tool.into(), call_id, text });
        self
    }

    pub(super) fn block(self, block: &Block) -> Self {
        match block.kind {
            BlockKind::Text => self.text(&block.text),
            BlockKind::Reasoning => self.part(TextKind::Reasoning, &block.text),
            BlockKind::ToolCall | BlockKind::ServerCall => {
                self.call(block.call_id.as_ref(), &block.tool_name, &block.input)
            }
            _ => self.code(block.native.as_ref().map_or("", |native| native.as_str())),
        }
    }

    pub(super) fn media(self, part: &Part) -> Self {
        match (part.kind, &part.native) {
            (PartKind::Text, _) => self.text(&part.text),
            (PartKind::Opaque, Some(native)) => self.code(native.as_str()),
            (kind, _) => self.text(format!("[{}]", join([kind.as_str(), &part.media_type], ": "))),
        }
    }
}
