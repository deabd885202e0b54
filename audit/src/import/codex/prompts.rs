//! Tells a person's prompts from the context that Codex injects in the user's name.

use sessionlog::turns::Origin;

use super::record::Record;

const INJECTED: [&str; 6] = [
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md instructions",
    "<turn_aborted>",
    "<subagent_notification>",
    "<user_shell_command>",
];

/// The interface's event for a prompt stands next to its response item, nearly always after it.
#[derive(Default)]
pub(super) struct Prompts {
    /// Whether the file has had such an event. Until then, and in files without any, the text decides.
    has_events: bool,
    /// Whether the last event came before its item.
    is_announced: bool,
    /// Whether the record after the current one is such an event, unless the file ends here.
    next_is_event: Option<bool>,
}

fn is_event(record: &Record<'_>) -> bool {
    record.kind == "event_msg"
        && (record.payload.kind == "user_message" || record.payload.item.kind == "UserMessage")
}

impl Prompts {
    pub(super) fn look_ahead(&mut self, next: Option<&Record<'_>>) {
        self.next_is_event = next.map(is_event);
    }

    pub(super) fn note(&mut self, record: &Record<'_>) {
        if is_event(record) {
            self.has_events = true;
            self.is_announced = self.next_is_event.take() != Some(true);
        }
    }

    pub(super) fn origin(&mut self, text: &str) -> Origin {
        let text = text.trim();
        if INJECTED.iter().any(|start| text.starts_with(start)) {
            self.next_is_event = None;
            return Origin::Injected;
        }
        let is_marked = std::mem::take(&mut self.is_announced) || self.next_is_event == Some(true);
        let lacks_mark = self.has_events && self.next_is_event.is_some();
        if is_marked || !(lacks_mark || is_one_element(text)) { Origin::Human } else { Origin::Injected }
    }
}

/// Newer versions inject context under ever new names, as one element with `_` in its tag.
fn is_one_element(text: &str) -> bool {
    let tag = text.strip_prefix('<').and_then(|rest| rest.split(['>', ' ']).next());
    tag.is_some_and(|tag| tag.contains('_') && text.ends_with(&format!("</{tag}>")))
}
