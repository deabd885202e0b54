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

#[pymethods]
impl Tail {
    /// What has been written since the last call. `None` if the session was deleted.
    fn read(&self, py: Python<'_>) -> Result<Option<Vec<Row>>> {
        self.0.with(py, |watch| {
            let mut rows = Vec::new();
            while let Some(event) = watch.next_timeout(Duration::ZERO)? {
                rows.push(row(event));
            }
            Ok((!watch.has_ended()).then_some(rows))
        })
    }
}

fn row(event: Event) -> Row {
    let kind = event.kind().name();
    let (words, texts) = match event.payload {
        Payload::SourceRecord(it) => (vec![it.format, it.kind], vec![it.raw]),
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
