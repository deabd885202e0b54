//! The data of the page, in the shape that `data.js` describes.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};
use sessionlog::Projection;
use sessionlog::calls::Trail;
use sessionlog::usage::Tally;
use sessionlog::{Event, Payload, Seq, SessionId, SessionState, Timestamp};

use crate::calls::call::Call;
use crate::export::Export;
use crate::view::items::{Item, Section};
use crate::view::row::Row;
use crate::view::rows::{Rows, is_bookkeeping};
use crate::view::text::one_line;
use crate::view::{self, totals};
use crate::{Error, Result};

/// How much of one text the page holds, so that it stays small enough to mail and quick to open.
const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_BOOKKEEPING_BYTES: usize = 2 << 10;
const TITLE_COLUMNS: usize = 80;

#[derive(Clone, Serialize)]
pub(crate) struct SessionLink {
    pub(crate) id: SessionId,
    pub(crate) title: String,
}

#[derive(Serialize)]
struct EventRow {
    sequence: Seq,
    time: Timestamp,
    r#type: &'static str,
    inherited: bool,
    #[serde(flatten)]
    row: Row,
}

#[derive(Serialize)]
struct StateChange {
    sequence: Seq,
    section: Section,
    id: String,
    item: Option<Item>,
}

#[derive(Serialize)]
struct Report {
    session: Value,
    events: Vec<EventRow>,
    changes: Value,
    decisions: Value,
    tokens: Vec<Value>,
    fill: Vec<Value>,
}

#[derive(Default)]
struct Builder {
    trail: Trail,
    events: Vec<EventRow>,
    /// What the page has been told of each section.
    shown: [BTreeMap<String, Item>; Section::ALL.len()],
    changes: Vec<StateChange>,
    tokens: Vec<Value>,
    fill: Vec<Value>,
    children: Vec<SessionLink>,
}

pub(super) fn build(export: &Export, relatives: &[SessionLink]) -> Result<String> {
    let mut builder = Builder::default();
    let mut rows = Rows::new(export.reader.id());
    for event in export.events()? {
        let event = event?;
        // Masked before it is cut, so that the cut cannot leave half a secret unrecognised.
        builder.apply(&event, export.masked_row(rows.describe(&event)));
    }
    let Builder { trail, events, changes, tokens, fill, children, .. } = builder;
    let mut decisions: Vec<_> = trail
        .calls()
        .iter()
        .filter(|call| !call.inherited)
        .flat_map(|call| decisions(&call.clone().into()))
        .collect();
    decisions.sort_by_key(|(sequence, _)| *sequence);
    let report = Report {
        session: export.masked_json(&summary(export, trail.state(), relatives, children)?)?,
        events,
        changes: export.masked_json(&changes)?,
        decisions: export.masked_json(&decisions.into_iter().map(|(_, json)| json).collect::<Value>())?,
        tokens,
        fill,
    };
    serde_json::to_string(&report).map_err(Error::invalid)
}

impl Builder {
    fn apply(&mut self, event: &Event, mut row: Row) {
        let sequence = event.sequence;
        let (used_before, fill_before) =
            (self.trail.state().usage.own, self.trail.state().usage.fill.clone());
        self.trail.apply(event);
        if !matches!(
            event.payload,
            Payload::AssistantReply(_) | Payload::ToolExecEnd(_) | Payload::SourceRecord(_)
        ) {
            self.note_changes(sequence);
        }
        let usage = &self.trail.state().usage;
        match &event.payload {
            Payload::SessionForked(_) => {
                self.events.iter_mut().for_each(|event| event.inherited = true);
                self.tokens.clear();
            }
            Payload::TurnProviderUsageReported(report) => {
                if usage.own != used_before {
                    self.tokens.push(token_point(sequence, &usage.own));
                }
                // Where the host records no fill, a call's input is the next best measure of it.
                if usage.fill.is_none() && report.input_tokens > 0 {
                    self.fill.push(json!({"sequence": sequence, "tokens": report.input_tokens}));
                }
            }
            Payload::AgentHandoff(handoff) if !event.inherited => {
                let title =
                    row.parts.first().map(|task| one_line(&task.text, TITLE_COLUMNS)).unwrap_or_default();
                self.children.push(SessionLink { id: handoff.child_session_id.clone(), title });
            }
            _ => {}
        }
        if let Some(fill) = usage.fill.as_ref().filter(|_| usage.fill != fill_before) {
            let limit = if fill.window > 0 { fill.window } else { fill.effective_max };
            self.fill.push(json!({"sequence": sequence, "tokens": fill.used_tokens, "limit": limit}));
        }

        let limit = if is_bookkeeping(event.kind()) { MAX_BOOKKEEPING_BYTES } else { MAX_TEXT_BYTES };
        for part in row.parts.iter_mut().filter(|part| part.text.len() > limit) {
            part.omitted_bytes = Some(part.text.split_off(part.text.floor_char_boundary(limit)).len());
        }
        let (time, inherited) = (event.time, event.inherited);
        self.events.push(EventRow { sequence, time, r#type: event.kind().name(), inherited, row });
    }

    fn note_changes(&mut self, sequence: Seq) {
        let state = self.trail.state();
        for (section, shown) in Section::ALL.into_iter().zip(&mut self.shown) {
            for (id, item) in section.items_since(state, sequence) {
                if shown.insert(id.into(), item.clone()).as_ref() != Some(&item) {
                    self.changes.push(StateChange { sequence, section, id: id.into(), item: Some(item) });
                }
            }
            if shown.len() > section.len(state) {
                let gone = shown.extract_if(.., |id, _| !section.has(state, id));
                self.changes.extend(gone.map(|(id, _)| StateChange { sequence, section, id, item: None }));
            }
        }
    }
}

fn token_point(sequence: Seq, tally: &Tally) -> Value {
    let mut point = tokens(tally);
    point["sequence"] = json!(sequence);
    point["cost"] = json!(totals::recorded_cost(tally));
    point
}

fn tokens(tally: &Tally) -> Value {
    json!({
        "uncached_input_tokens": tally.uncached_input_tokens,
        "output_tokens": tally.output_tokens,
        "cache_read_tokens": tally.cache_read_tokens,
        "cache_write_tokens": tally.cache_write_tokens,
    })
}

fn decisions(call: &Call) -> Vec<(Seq, Value)> {
    let entry = |sequence: Seq, verdict: &str, reason: &str, actor: Option<String>| {
        let (tool, subject) = (&call.tool, call.subject());
        let fields = json!({"sequence": sequence, "verdict": verdict, "tool": tool, "subject": subject, "reason": reason, "actor": actor});
        (sequence, fields)
    };
    if call.decisions.is_empty() {
        return vec![entry(call.sequence, "not_recorded", "", None)];
    }
    let decided = call.decisions.iter();
    decided
        .map(|it| entry(it.sequence, it.verdict.as_str(), &it.reason, it.decider().map(view::actor)))
        .collect()
}

/// Sub-agents that the store does not have are linked all the same, under their task.
fn summary(
    export: &Export,
    state: &SessionState,
    relatives: &[SessionLink],
    handed_off: Vec<SessionLink>,
) -> Result<Value> {
    let parent_id = crate::sessions::parent_id(&state.summary()).cloned();
    let mut links: Vec<SessionLink> = Vec::new();
    let unstored_parent = parent_id.clone().map(|id| SessionLink { id, title: String::new() });
    for link in relatives.iter().cloned().chain(handed_off).chain(unstored_parent) {
        if !links.iter().any(|known| known.id == link.id) {
            links.push(link);
        }
    }
    let (parent, children): (Vec<_>, Vec<_>) =
        links.into_iter().partition(|link| Some(&link.id) == parent_id.as_ref());
    let mut models: Vec<&String> = state.usage.by_model.keys().chain([&state.settings.model]).collect();
    models.sort();
    models.dedup();
    models.retain(|model| !model.is_empty());
    Ok(json!({
        "id": export.reader.id(),
        "title": state.catalog.title,
        "workspace": state.settings.workspace_root,
        "models": models,
        "digest": export.digest()?,
        "redacted": export.redactor.is_some(),
        "tool_calls": state.usage.own.tool_calls,
        "tokens": tokens(&state.usage.own),
        "cost": totals::recorded_cost(&state.usage.own),
        "parent": parent.first(),
        "children": children,
    }))
}
