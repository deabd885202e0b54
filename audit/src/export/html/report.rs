//! The data of the page, in the shape that `data.js` describes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};
use sessionlog::Projection;
use sessionlog::calls::Trail;
use sessionlog::usage::Tally;
use sessionlog::{Event, Payload, Seq, SessionId, Timestamp};

use super::Family;
use super::timeline::{Timeline, with_both_ends};
use crate::Result;
use crate::audit::Totals;
use crate::calls::{Call, Outcome};
use crate::export::Export;
use crate::stats::Figures;
use crate::stats::charges::Charges;
use crate::view::items::{Item, Section, named_id};
use crate::view::row::Row;
use crate::view::rows::Rows;
use crate::view::text::one_line;
use crate::view::{self, UNKNOWN_TIME, totals};

const TITLE_COLUMNS: usize = 80;
/// The timeline has the whole of a call's input and result.
const MAX_SUBJECT_BYTES: usize = 2 << 10;

#[derive(Serialize)]
struct StateChange {
    sequence: Seq,
    section: Section,
    id: String,
    item: Option<Item>,
}

#[derive(Serialize)]
pub(super) struct Report {
    session: Value,
    events: Timeline,
    changes: Value,
    calls: Vec<Value>,
    tokens: Vec<Value>,
    fill: Vec<Value>,
}

#[derive(Default)]
struct Builder {
    trail: Trail,
    charges: Charges,
    timeline: Timeline,
    /// What the page has been told of each section.
    shown: [BTreeMap<String, Item>; Section::ALL.len()],
    changes: Vec<StateChange>,
    tokens: Vec<Value>,
    fill: Vec<Value>,
    handed_off: Vec<(SessionId, String)>,
    /// The first and the last time of its own events.
    period: Option<(Timestamp, Timestamp)>,
}

pub(super) fn build(export: &Export<'_>, family: &Family) -> Result<Report> {
    let (mut builder, options) = (Builder::default(), export.options);
    let mut rows = Rows::new(export.reader.id());
    for event in export.events()? {
        let event = event?;
        builder.apply(&event, export.masked_row(rows.describe(&event)));
    }
    let Builder { trail, charges, mut timeline, changes, tokens, fill, handed_off, period, .. } = builder;
    let (mut totals, mut calls) = (Totals::default(), Vec::new());
    for call in trail.calls().iter().cloned().map(Call::from) {
        totals.add(&call);
        timeline.note_call(&call, options);
        calls.push(call_row(export, &call, &timeline)?);
    }
    let mut own = Figures::default();
    for charge in charges.into_list().iter().filter(|charge| !charge.inherited) {
        own += Figures::of(charge, &options.prices);
    }
    let (state, summary) = (trail.state(), trail.state().summary());
    let mut models: BTreeSet<&String> = state.usage.by_model.keys().chain([&state.settings.model]).collect();
    models.retain(|model| !model.is_empty());
    let session = json!({
        "id": export.reader.id(),
        "title": state.catalog.title,
        "project": family.projects.of(&summary),
        "workspace": state.settings.workspace_root,
        "models": models,
        "started": period.map(|(started, _)| started),
        "ended": period.map(|(_, ended)| ended),
        "digest": export.digest()?,
        "redacted": options.redactor.is_some(),
        "has_index": family.has_index,
        "lost_events": trail.lost_events(),
        "totals": totals,
        "tokens": self::tokens(&own.tally),
        "cost": totals::recorded_cost(&own.tally),
        "estimated_cost": own.estimated_cost,
        "relatives": family.links(export.reader.id(), &summary, &handed_off),
    });
    let (session, changes) = (options.masked_json(&session)?, options.masked_json(&changes)?);
    Ok(Report { session, events: timeline, changes, calls, tokens, fill })
}

impl Builder {
    fn apply(&mut self, event: &Event, row: Row) {
        let sequence = event.sequence;
        let (used_before, fill_before) =
            (self.trail.state().usage.own, self.trail.state().usage.fill.clone());
        self.trail.apply(event);
        self.charges.note(event, self.trail.state());
        if !matches!(
            event.payload,
            Payload::AssistantReply(_) | Payload::ToolExecEnd(_) | Payload::SourceRecord(_)
        ) {
            self.note_changes(event);
        }
        let usage = &self.trail.state().usage;
        match &event.payload {
            Payload::SessionForked(_) => {
                self.period = None;
                self.handed_off.clear();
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
                self.handed_off.push((handoff.child_session_id.clone(), title));
            }
            _ => {}
        }
        if let Some(fill) = usage.fill.as_ref().filter(|_| usage.fill != fill_before) {
            let limit = if fill.window > 0 { fill.window } else { fill.effective_max };
            self.fill.push(json!({"sequence": sequence, "tokens": fill.used_tokens, "limit": limit}));
        }

        // Other events may be an importer's or a maintainer's, long after the work.
        let is_work = event.turn_id.is_some() || matches!(event.payload, Payload::SessionForked(_));
        if is_work && !event.inherited && event.time != UNKNOWN_TIME {
            let (started, ended) = self.period.unwrap_or((event.time, event.time));
            self.period = Some((started.min(event.time), ended.max(event.time)));
        }
        self.timeline.push(event, row);
    }

    fn note_changes(&mut self, event: &Event) {
        let (state, sequence) = (self.trail.state(), event.sequence);
        for (section, shown) in Section::ALL.into_iter().zip(&mut self.shown) {
            for (id, item) in section.items_after(event, state) {
                if shown.insert(id.into(), item.clone()).as_ref() != Some(&item) {
                    self.changes.push(StateChange { sequence, section, id: id.into(), item: Some(item) });
                }
            }
            let named = named_id(&event.payload).filter(|id| !section.has(state, id));
            if let Some((id, _)) = named.and_then(|id| shown.remove_entry(id)) {
                self.changes.push(StateChange { sequence, section, id, item: None });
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

fn call_row(export: &Export<'_>, call: &Call, timeline: &Timeline) -> Result<Value> {
    let shortened = |text: String| with_both_ends(export.options.masked(text), MAX_SUBJECT_BYTES);
    let decisions = call.decisions.iter().map(|it| {
        let (reason, actor) = (shortened(it.reason.clone()), it.decider().map(view::actor));
        json!({"sequence": it.sequence, "verdict": it.verdict, "reason": reason, "actor": actor})
    });
    // What the model was told of a refusal holds the person's own reason.
    let told = match (&call.canceled, call.result_sequence) {
        (Some(cancellation), _) => &cancellation.message,
        (None, Some(sequence)) if call.outcome == Outcome::Denied => timeline.text_at(sequence),
        _ => "",
    };
    export.options.masked_json(&json!({
        "sequence": call.sequence,
        "call_id": call.call_id,
        "tool": call.tool,
        "subject": shortened(call.subject()),
        "outcome": call.outcome,
        "approval": call.approval(),
        "unapproved": call.may_have_run() && !call.is_approved(),
        "inherited": call.inherited,
        "warning": call.warning(),
        "risks": export.options.risks.of(call),
        "decisions": decisions.collect::<Value>(),
        "told": shortened(told.into()),
        "result_sequence": call.result_sequence,
    }))
}
