//! The events that the framework adapters fold, as tuples. Going through JSON would take most of a resume's time.

use std::time::Duration;

use pyo3::prelude::*;
use sessionlog::{Event, Filter, Kind, Payload, Watch};

use crate::boundary::{Handle, Result};

/// An event's sequence, type and turn, its ids and fixed words, and its texts.
type Row = (u64, &'static str, String, Vec<String>, Vec<String>);

const KINDS: [Kind; 17] = [
    Kind::SourceRecord,
    Kind::UserMessage,
    Kind::SystemMessageAdded,
    Kind::AssistantReply,
    Kind::ToolExecStart,
    Kind::ToolExecEnd,
    Kind::PermissionRequested,
    Kind::PermissionResolved,
    Kind::HistoryRewound,
    Kind::HistoryRewoundBefore,
    Kind::ContextItemExcluded,
    Kind::TurnDone,
    Kind::TurnCanceled,
    Kind::SessionCleared,
    Kind::SessionForked,
    Kind::TextErased,
    Kind::Lost,
];

/// Follows a session without its lock.
#[pyclass(frozen, module = "sessionlog._native")]
pub(crate) struct Tail(Handle<Watch>);

impl Tail {
    pub(crate) fn open(store: &sessionlog::Store, id: &str) -> Result<Self> {
        Ok(Self(Handle::new(store.watch(id, Filter::new().only(KINDS))?)))
    }
}

/// New events: those of the conversation, and the adapter's records as columns.
#[derive(Default, IntoPyObject)]
struct Page {
    rows: Vec<Row>,
    sequences: Vec<u64>,
    /// How many texts the rows before each record have.
    text_counts: Vec<usize>,
    /// Each record's `kind` up to its tab, with commas between them.
    heads: String,
    appendices: Vec<String>,
    bodies: Vec<String>,
}

#[pymethods]
impl Tail {
    /// What has been written since the last call. `None` if the session was deleted.
    fn read(&self, py: Python<'_>, format: &str) -> Result<Option<Page>> {
        self.0.with(py, |watch| {
            let (mut page, mut text_count) = (Page::default(), 0);
            while let Some(event) = watch.next_timeout(Duration::ZERO)? {
                match event.payload {
                    Payload::SourceRecord(record) if record.format == format => {
                        let (head, appendix) = record.kind.split_once('\t').unwrap_or((&record.kind, ""));
                        page.heads.push_str(if page.sequences.is_empty() { "" } else { "," });
                        page.heads.push_str(head);
                        page.appendices.push(appendix.to_owned());
                        page.sequences.push(event.sequence.0);
                        page.text_counts.push(text_count);
                        page.bodies.push(record.raw);
                    }
                    _ => {
                        let row = row(event);
                        text_count += row.4.len();
                        page.rows.push(row);
                    }
                }
            }
            Ok((!watch.has_ended()).then_some(page))
        })
    }
}

fn row(event: Event) -> Row {
    let kind = event.kind().name();
    let (words, texts) = match event.payload {
        // Its text shows that another program has written here.
        Payload::SourceRecord(it) => (Vec::new(), vec![it.format]),
        Payload::UserMessage(it) => (Vec::new(), vec![it.content]),
        Payload::SystemMessageAdded(it) => (Vec::new(), vec![it.content]),
        Payload::AssistantReply(it) => {
            // Two words and one text for each block. A block of text has blank words.
            let (mut words, mut texts) = (Vec::new(), Vec::new());
            for block in it.blocks {
                texts.push(if block.call_id.is_some() { block.input } else { block.text });
                words.push(block.call_id.map(|id| id.to_string()).unwrap_or_default());
                words.push(block.tool_name);
            }
            (words, texts)
        }
        Payload::ToolExecStart(it) => (vec![it.call_id.to_string()], Vec::new()),
        Payload::ToolExecEnd(it) => {
            let succeeded = it.is_success();
            let words = vec![it.call_id.to_string(), succeeded.to_string()];
            (words, vec![if succeeded { it.output } else { it.error }])
        }
        Payload::PermissionRequested(it) => (
            vec![it.request_id.to_string(), it.tool_call_id.to_string(), it.subject().to_string()],
            Vec::new(),
        ),
        Payload::PermissionResolved(it) => {
            let name = event.actor.map(|actor| actor.name.to_string()).unwrap_or_default();
            (vec![it.request_id.to_string(), it.decision.to_string(), name], Vec::new())
        }
        Payload::HistoryRewound(it) => (vec![it.to_message.to_string()], Vec::new()),
        Payload::HistoryRewoundBefore(it) => (vec![it.message_id.to_string()], Vec::new()),
        Payload::ContextItemExcluded(it) => (vec![it.sequence.to_string()], Vec::new()),
        _ => Default::default(),
    };
    (event.sequence.0, kind, event.turn_id.map(|id| id.to_string()).unwrap_or_default(), words, texts)
}
