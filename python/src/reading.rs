//! Messages, and iterators over events and over a store's changes.

use std::collections::HashSet;
use std::time::Duration;

use pyo3::prelude::*;
use sessionlog::history::{Body, History};
use sessionlog::{Filter, Kind, Replay, Seq, SessionChange, SessionId, StoreWatch, Watch};

use crate::boundary::{Handle, Result};

/// How many events cross into Python at once.
const PAGE_EVENTS: usize = 256;

pub(crate) fn filter(after: Option<u64>, through: Option<u64>, types: Option<Vec<String>>) -> Result<Filter> {
    let filter = Filter::new().after(after.map(Seq)).through(through.map(Seq));
    let Some(types) = types else { return Ok(filter) };
    let kinds = types.iter().map(|name| Ok(name.parse()?)).collect::<Result<Vec<Kind>>>()?;
    Ok(filter.only(kinds))
}

/// A message's sequence, role and text, and the id, tool and input of each of its calls.
pub(crate) type MessageRow = (u64, &'static str, String, Vec<(String, String, String)>);

/// The messages that have not been excluded. A call takes its result with it.
pub(crate) fn message_rows(history: &History) -> Vec<MessageRow> {
    let (mut rows, mut excluded_results) = (Vec::new(), HashSet::new());
    for message in history.messages() {
        let mut calls = Vec::new();
        for call in message.tool_calls() {
            if call.excluded {
                excluded_results.extend(call.result_id);
            } else if let Some(id) = &call.block.call_id {
                calls.push((id.to_string(), call.block.tool_name.clone(), call.block.input.clone()));
            }
        }
        let is_emptied =
            matches!(&message.body, Body::Assistant(it) if it.pieces.iter().all(|it| it.excluded));
        if !(message.excluded || is_emptied || excluded_results.contains(&message.id)) {
            rows.push((message.id.0, message.role().as_str(), message.content().into(), calls));
        }
    }
    rows
}

#[allow(clippy::large_enum_variant)]
pub(crate) enum Source {
    Stored(Replay),
    Live(Watch),
    /// Met after some events of a page, which are given first.
    Failed(Option<sessionlog::Error>),
}

#[pyclass(frozen, module = "sessionlog._native")]
pub(crate) struct Events {
    session: SessionId,
    source: Handle<Source>,
}

impl Events {
    pub(crate) fn new(session: SessionId, source: Source) -> Self {
        Self { session, source: Handle::new(source) }
    }
}

#[pymethods]
impl Events {
    /// The next events, which are none if none came in time. `None` is the end.
    fn page(&self, py: Python<'_>, timeout_ms: u64) -> Result<Option<Vec<String>>> {
        self.source.with(py, |source| {
            let mut page = Vec::new();
            while page.len() < PAGE_EVENTS {
                let timeout = Duration::from_millis(if page.is_empty() { timeout_ms } else { 0 });
                let next = match source {
                    Source::Stored(replay) => replay.next().transpose(),
                    Source::Live(watch) => watch.next_timeout(timeout),
                    Source::Failed(error) => error.take().map_or(Ok(None), Err),
                };
                match next {
                    Ok(Some(event)) => page.push(event.to_json(&self.session)?),
                    Ok(None) => break,
                    Err(error) if page.is_empty() => return Err(error.into()),
                    Err(error) => {
                        *source = Source::Failed(Some(error));
                        break;
                    }
                }
            }
            let goes_on = !page.is_empty() || matches!(source, Source::Live(watch) if !watch.has_ended());
            Ok(goes_on.then_some(page))
        })
    }
}

#[pyclass(frozen, module = "sessionlog._native")]
pub(crate) struct Changes(pub(crate) Handle<StoreWatch>);

#[pymethods]
impl Changes {
    /// The next change, if one comes in time.
    fn page(&self, py: Python<'_>, timeout_ms: u64) -> Result<Vec<(&'static str, String)>> {
        self.0.with(py, |watch| {
            Ok(match watch.next_timeout(Duration::from_millis(timeout_ms))? {
                Some(SessionChange::Appeared(id)) => vec![("appeared", id.to_string())],
                Some(SessionChange::Changed(id)) => vec![("changed", id.to_string())],
                Some(SessionChange::Gone(id)) => vec![("gone", id.to_string())],
                _ => Vec::new(),
            })
        })
    }
}
