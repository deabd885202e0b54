//! The rows of the report's timeline, and what only later events say about them.

use serde::Serialize;
use sessionlog::imports::{FileAction, FileChange};
use sessionlog::{Event, Payload, Seq, Timestamp};

use super::markup::{self, Node};
use crate::calls::tools::Tool;
use crate::calls::{Call, Outcome};
use crate::export::Options;
use crate::view::row::{Group, Row, TextKind};
use crate::view::rows::{is_adapter_record, is_bookkeeping};
use crate::view::text::{grouped, one_line};
use crate::view::{self, join};

/// How much of one text the page holds, so that it stays small enough to mail and quick to open.
const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_BOOKKEEPING_BYTES: usize = 2 << 10;
const SUBJECT_COLUMNS: usize = 200;

#[derive(Serialize)]
pub(super) struct EventRow {
    sequence: Seq,
    #[serde(serialize_with = "view::time_as_json")]
    time: Timestamp,
    r#type: &'static str,
    group: Group,
    title: String,
    note: String,
    parts: Vec<Part>,
    failed: bool,
    inherited: bool,
    rewound: bool,
    /// Whether no list shows it. It has a row only so that rows can be found by their sequence.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    hidden: bool,
    /// For a result, the event that made its call.
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<Seq>,
}

#[derive(Serialize)]
struct Part {
    kind: TextKind,
    label: String,
    text: String,
    #[serde(skip)]
    call_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    markup: Option<Vec<Node>>,
    /// If the text is a diff.
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<Change>,
}

#[derive(Serialize)]
struct Change {
    path: String,
    action: FileAction,
    /// False if its call failed or never ran.
    made: bool,
    lines_added: usize,
    lines_removed: usize,
}

#[derive(Default, Serialize)]
pub(super) struct Timeline(Vec<EventRow>);

impl Timeline {
    /// `row` is masked already, so that a cut cannot leave half a secret unrecognised.
    pub(super) fn push(&mut self, event: &Event, row: Row) {
        match &event.payload {
            Payload::SessionForked(_) => self.0.iter_mut().for_each(|row| row.inherited = true),
            Payload::HistoryRewound(rewind) => {
                // The results of the message that stays come after it, and stay too.
                let later = self.0.iter_mut().skip(rewind.to_message.0 as usize + 1);
                for row in later.skip_while(|row| !matches!(row.group, Group::User | Group::Assistant)) {
                    row.rewound = row.r#type != event.kind().name();
                }
            }
            Payload::HistoryRewoundBefore(rewind) => {
                for row in self.0.iter_mut().skip(rewind.message_id.0 as usize) {
                    row.rewound = row.r#type != event.kind().name();
                }
            }
            Payload::ContextItemExcluded(excluded) => {
                if let Some(row) = self.0.get_mut(excluded.sequence.0 as usize) {
                    row.rewound = true;
                }
            }
            _ => {}
        }
        let limit = if is_bookkeeping(event.kind()) { MAX_BOOKKEEPING_BYTES } else { MAX_TEXT_BYTES };
        let Row { group, title, note, parts, failed } = row;
        let parts = parts.into_iter().map(|part| {
            let text = with_both_ends(part.text, limit);
            let is_prose =
                group == Group::Assistant && matches!(part.kind, TextKind::Text | TextKind::Reasoning);
            let markup = is_prose.then(|| markup::parse(&text)).flatten();
            Part { kind: part.kind, label: part.label, text, call_id: part.call_id, markup, change: None }
        });
        self.0.push(EventRow {
            sequence: event.sequence,
            time: event.time,
            r#type: event.kind().name(),
            group,
            title,
            note,
            parts: parts.collect(),
            failed,
            inherited: event.inherited,
            rewound: false,
            hidden: is_adapter_record(event),
            call: None,
        });
    }

    /// Shows a call's edits as diffs, and has its result name it.
    pub(super) fn note_call(&mut self, call: &Call, options: &Options) {
        if let Some(row) = call.result_sequence.and_then(|at| self.0.get_mut(at.0 as usize)) {
            let exit = call.exit_code.filter(|&code| code != 0).map(|code| format!("exit {code}"));
            let subject = one_line(&options.masked(call.subject()), SUBJECT_COLUMNS);
            row.note = join([exit.unwrap_or_default(), subject], " · ");
            row.call = Some(call.sequence).filter(|_| call.declared);
            // Its exit code came later.
            if call.outcome == Outcome::Failed && !row.failed {
                row.title = options.masked(format!("{} failed", call.tool));
                row.failed = true;
            }
        }
        let Some(row) = self.0.get_mut(call.sequence.0 as usize) else { return };
        let changes = call.intended_changes();
        let place = row.parts.iter().position(|part| call.call_id.as_str() == part.call_id);
        let (mut start, end) = place.map_or((row.parts.len(), row.parts.len()), |at| (at + 1, at + 1));
        // The input of a tool that only edits says no more than its diffs.
        let only_edits = !matches!(Tool::named(&call.tool), Some(Tool::Script | Tool::Shell));
        if only_edits && changes.iter().any(|change| !change.diff.is_empty()) {
            start = place.unwrap_or(start);
        }
        let made = !changes.is_empty() && !call.changes().is_empty();
        let part = |FileChange { path, action, diff, .. }| {
            let count = |sign| diff.lines().filter(|line| line.starts_with(sign)).count();
            let (lines_added, lines_removed) = (count('+'), count('-'));
            let change =
                Some(Change { path: options.masked(path), action, made, lines_added, lines_removed });
            let (label, text) =
                (options.masked(call.tool.clone()), with_both_ends(options.masked(diff), MAX_TEXT_BYTES));
            Part { kind: TextKind::Call, label, text, call_id: String::new(), markup: None, change }
        };
        row.parts.splice(start..end, changes.into_iter().map(part));
    }

    /// The text of a result.
    pub(super) fn text_at(&self, sequence: Seq) -> &str {
        self.0.get(sequence.0 as usize).and_then(|row| row.parts.first()).map_or("", |part| &part.text)
    }
}

/// Leaves out the middle of a long text, since a failure is usually at its end.
pub(super) fn with_both_ends(text: String, limit_bytes: usize) -> String {
    if text.len() <= limit_bytes {
        return text;
    }
    let (start, end) =
        (text.floor_char_boundary(limit_bytes / 2), text.ceil_char_boundary(text.len() - limit_bytes / 2));
    format!(
        "{}\n[{} bytes are not in this report]\n{}",
        &text[..start],
        grouped((end - start) as u64),
        &text[end..]
    )
}
