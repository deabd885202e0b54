//! The data of the page, in the shape that `data.js` describes.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Write;

use serde::Serialize;
use serde_json::{Value, json};
use sessionlog::Projection;
use sessionlog::calls::Trail;
use sessionlog::usage::Tally;
use sessionlog::{Event, Payload, Seq, SessionId, Timestamp};

use super::Family;
use super::timeline::{EventRow, Hindsight, with_both_ends};
use crate::Result;
use crate::audit::Totals;
use crate::calls::{Call, Outcome};
use crate::export::streamed::{Failure, Streamed};
use crate::export::{Export, Options};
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
struct Report<'a> {
    session: Value,
    events: Streamed<'a, EventRow>,
    changes: Streamed<'a, Value>,
    calls: Streamed<'a, Value>,
    tokens: Streamed<'a, Value>,
    fill: Vec<Fill>,
}

#[derive(Serialize)]
struct Fill {
    sequence: Seq,
    tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<u64>,
}

#[derive(Default)]
struct Builder {
    trail: Trail,
    charges: Charges,
    hindsight: Hindsight,
    /// What the page has been told of each section.
    shown: [BTreeMap<String, Item>; Section::ALL.len()],
    changes: Vec<StateChange>,
    tokens: Vec<(Seq, Tally)>,
    fill: Vec<Fill>,
    handed_off: Vec<(SessionId, String)>,
    /// The first and the last time of its own events.
    period: Option<(Timestamp, Timestamp)>,
}

/// It reads the session twice. The first pass learns all but the rows, and the second writes each row as it is made.
pub(super) fn write(export: &Export<'_>, family: &Family<'_>, out: &mut dyn Write) -> Result<()> {
    let (mut builder, options) = (Builder::default(), &*export.options);
    let mut rows = Rows::new(export.reader.id());
    for event in export.events()? {
        let event = event?;
        builder.apply(&event, &rows.describe(&event), options);
    }
    let Builder { trail, charges, hindsight, changes, tokens, fill, handed_off, period, .. } = builder;
    let (state, summary, lost_events) = (&export.state, export.state.summary(), trail.lost_events());
    let calls: Vec<Call> = trail.into_calls().into_iter().map(Call::from).collect();
    let mut totals = Totals::default();
    calls.iter().for_each(|call| totals.add(call));
    let mut own = Figures::default();
    for charge in charges.into_list().iter().filter(|charge| !charge.inherited) {
        own += Figures::of(charge, &options.prices);
    }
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
        "lost_events": lost_events,
        "totals": totals,
        "tokens": self::tokens(&own.tally),
        "cost": totals::recorded_cost(&own.tally),
        "estimated_cost": own.estimated_cost,
        "relatives": family.links(export.reader.id(), &summary, &handed_off),
    });
    let (failure, denials) = (Failure::default(), RefCell::default());
    let report = Report {
        session: options.masked_json(&session)?,
        events: failure.list(timeline(export, &hindsight, &calls, &denials)?),
        changes: failure.list(changes.iter().map(|change| options.masked_json(change))),
        calls: failure.list(calls.iter().map(|call| call_row(export, call, &denials.borrow()))),
        tokens: failure.list(tokens.iter().map(|(sequence, tally)| Ok(token_point(*sequence, tally)))),
        fill,
    };
    failure.explain(serde_json::to_writer(out, &report))
}

/// What the model was told of each denial, by the result's sequence.
type Denials = HashMap<Seq, String>;

/// The rows. It fills in `denials` as it goes.
fn timeline<'a>(
    export: &'a Export<'_>,
    hindsight: &'a Hindsight,
    calls: &'a [Call],
    denials: &'a RefCell<Denials>,
) -> Result<impl Iterator<Item = Result<EventRow>>> {
    let mut calls_at = HashMap::<Seq, Vec<&Call>>::new();
    for call in calls {
        for sequence in BTreeSet::from_iter(call.result_sequence.into_iter().chain([call.sequence])) {
            calls_at.entry(sequence).or_default().push(call);
        }
    }
    let mut rows = Rows::new(export.reader.id());
    Ok(export.events()?.map(move |event| {
        let event = event?;
        let mut row = EventRow::new(&event, export.masked_row(rows.describe(&event)), hindsight);
        for call in calls_at.remove(&event.sequence).unwrap_or_default() {
            if call.result_sequence == Some(event.sequence) {
                row.show_as_result_of(call, &export.options);
                if call.outcome == Outcome::Denied {
                    denials.borrow_mut().insert(event.sequence, row.text().into());
                }
            }
            if call.sequence == event.sequence {
                row.show_edits_of(call, &export.options);
            }
        }
        Ok(row)
    }))
}

impl Builder {
    fn apply(&mut self, event: &Event, row: &Row, options: &Options) {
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
                    self.tokens.push((sequence, usage.own));
                }
                // Where the host records no fill, a call's input is the next best measure of it.
                if usage.fill.is_none() && report.input_tokens > 0 {
                    self.fill.push(Fill { sequence, tokens: report.input_tokens, limit: None });
                }
            }
            Payload::AgentHandoff(handoff) if !event.inherited => {
                let task =
                    row.parts.first().map(|task| options.masked(task.text.clone())).unwrap_or_default();
                let title = one_line(&task, TITLE_COLUMNS);
                self.handed_off.push((handoff.child_session_id.clone(), title));
            }
            _ => {}
        }
        if let Some(fill) = usage.fill.as_ref().filter(|_| usage.fill != fill_before) {
            let limit = if fill.window > 0 { fill.window } else { fill.effective_max };
            self.fill.push(Fill { sequence, tokens: fill.used_tokens, limit: Some(limit) });
        }

        // Other events may be an importer's or a maintainer's, long after the work.
        let is_work = event.turn_id.is_some() || matches!(event.payload, Payload::SessionForked(_));
        if is_work && !event.inherited && event.time != UNKNOWN_TIME {
            let (started, ended) = self.period.unwrap_or((event.time, event.time));
            self.period = Some((started.min(event.time), ended.max(event.time)));
        }
        self.hindsight.note(event, row);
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

fn call_row(export: &Export<'_>, call: &Call, denials: &Denials) -> Result<Value> {
    let shortened = |text: String| with_both_ends(export.options.masked(text), MAX_SUBJECT_BYTES);
    let decisions = call.decisions.iter().map(|it| {
        let (reason, actor) = (shortened(it.reason.clone()), it.decider().map(view::actor));
        json!({"sequence": it.sequence, "verdict": it.verdict, "reason": reason, "actor": actor})
    });
    // What the model was told of a refusal holds the person's own reason.
    let told = match (&call.canceled, call.result_sequence) {
        (Some(cancellation), _) => &cancellation.message,
        (None, Some(sequence)) => denials.get(&sequence).map_or("", String::as_str),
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
