//! The rows of the report's timeline, and what only later events say about them.

use std::collections::HashSet;
use std::ops::Range;

use serde::Serialize;
use sessionlog::imports::{FileAction, FileChange};
use sessionlog::{Event, Kind, Payload, Seq, Timestamp};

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

/// What later events say about earlier rows. It is gathered in a first pass over the session.
#[derive(Default)]
pub(super) struct Hindsight {
    /// All before the last fork is inherited.
    forked_at: Option<Seq>,
    /// The rows of the user's and the model's messages.
    messages: Vec<Seq>,
    /// In order, and without overlaps.
    rewound: Vec<Range<Seq>>,
    excluded: HashSet<Seq>,
}

impl Hindsight {
    pub(super) fn note(&mut self, event: &Event, row: &Row) {
        match &event.payload {
            Payload::SessionForked(_) => self.forked_at = Some(event.sequence),
            Payload::HistoryRewound(rewind) => {
                // The results of the message that stays come after it, and stay too.
                let next = self.messages.partition_point(|message| *message <= rewind.to_message);
                self.rewind(self.messages.get(next).copied().unwrap_or(event.sequence)..event.sequence);
            }
            Payload::HistoryRewoundBefore(rewind) => self.rewind(rewind.message_id..event.sequence),
            Payload::ContextItemExcluded(exclusion) => _ = self.excluded.insert(exclusion.sequence),
            _ => {}
        }
        if matches!(row.group, Group::User | Group::Assistant) {
            self.messages.push(event.sequence);
        }
    }

    fn rewind(&mut self, mut rows: Range<Seq>) {
        while let Some(earlier) = self.rewound.pop_if(|earlier| earlier.end >= rows.start) {
            rows.start = rows.start.min(earlier.start);
        }
        self.rewound.push(rows);
    }

    fn is_rewound(&self, event: &Event) -> bool {
        let index = self.rewound.partition_point(|rows| rows.end <= event.sequence);
        let is_a_rewind = matches!(event.kind(), Kind::HistoryRewound | Kind::HistoryRewoundBefore);
        !is_a_rewind && self.rewound.get(index).is_some_and(|rows| rows.contains(&event.sequence))
    }
}

impl EventRow {
    /// `row` is masked already, so that a cut cannot leave half a secret unrecognised.
    pub(super) fn new(event: &Event, row: Row, hindsight: &Hindsight) -> Self {
        let limit = if is_bookkeeping(event.kind()) { MAX_BOOKKEEPING_BYTES } else { MAX_TEXT_BYTES };
        let Row { group, title, note, parts, failed } = row;
        let parts = parts.into_iter().map(|part| {
            let text = with_both_ends(part.text, limit);
            let is_prose =
                group == Group::Assistant && matches!(part.kind, TextKind::Text | TextKind::Reasoning);
            let markup = is_prose.then(|| markup::parse(&text)).flatten();
            Part { kind: part.kind, label: part.label, text, call_id: part.call_id, markup, change: None }
        });
        Self {
            sequence: event.sequence,
            time: event.time,
            r#type: event.kind().name(),
            group,
            title,
            note,
            parts: parts.collect(),
            failed,
            inherited: event.inherited || Some(event.sequence) < hindsight.forked_at,
            rewound: hindsight.is_rewound(event) || hindsight.excluded.contains(&event.sequence),
            hidden: is_adapter_record(event),
            call: None,
        }
    }

    /// Has the row of a call's result name that call.
    pub(super) fn show_as_result_of(&mut self, call: &Call, options: &Options) {
        let exit = call.exit_code.filter(|&code| code != 0).map(|code| format!("exit {code}"));
        let subject = one_line(&options.masked(call.subject()), SUBJECT_COLUMNS);
        self.note = join([exit.unwrap_or_default(), subject], " · ");
        self.call = Some(call.sequence).filter(|_| call.declared);
        // Its exit code came later.
        if call.outcome == Outcome::Failed && !self.failed {
            self.title = options.masked(format!("{} failed", call.tool));
            self.failed = true;
        }
    }

    /// Shows the edits of a call that this row makes as diffs.
    pub(super) fn show_edits_of(&mut self, call: &Call, options: &Options) {
        let changes = call.intended_changes();
        let place = self.parts.iter().position(|part| call.call_id.as_str() == part.call_id);
        let (mut start, end) = place.map_or((self.parts.len(), self.parts.len()), |at| (at + 1, at + 1));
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
        self.parts.splice(start..end, changes.into_iter().map(part));
    }

    /// The text of a result.
    pub(super) fn text(&self) -> &str {
        self.parts.first().map_or("", |part| &part.text)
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
