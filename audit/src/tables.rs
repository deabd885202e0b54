//! The store as flat tables of JSON lines, for SQL engines. Every row has every column, and nothing counts twice.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufWriter, Write};
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};
use sessionlog::turns::Origin;
use sessionlog::{Filter, Payload, Projection, Reader, SessionId, SessionState, Timestamp, TurnId};

use crate::calls::{Call, walk};
use crate::export::file::Replacement;
use crate::files::Change;
use crate::risks::Risks;
use crate::sessions::{self, Unfinished};
use crate::stats::charges::Charges;
use crate::stats::{Figures, Prices};
use crate::view::{UNKNOWN_TIME, totals};
use crate::{Error, Observer, Result, Scope};

/// A table. Its file is `<name>.jsonl`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Table {
    /// A row for each session.
    Sessions,
    /// One for each turn.
    Turns,
    /// One for each tool call.
    Calls,
    /// One for each model's part in a request.
    Usage,
    /// One for each change to a file.
    Files,
    /// One for each verdict, request and answer.
    Decisions,
}

impl Table {
    const ALL: [Self; 6] =
        [Self::Sessions, Self::Turns, Self::Calls, Self::Usage, Self::Files, Self::Decisions];

    /// Its name.
    pub fn name(self) -> &'static str {
        ["sessions", "turns", "calls", "usage", "files", "decisions"][self as usize]
    }
}

/// What the tables are worked out with.
#[derive(Debug, Clone, Default)]
pub struct Query {
    prices: Prices,
    risks: Risks,
}

impl Query {
    /// With the bundled prices and categories of risk.
    pub fn new() -> Self {
        Self::default()
    }

    /// Estimates with these prices.
    pub fn prices(self, prices: Prices) -> Self {
        Self { prices, ..self }
    }

    /// Uses these categories.
    pub fn risks(self, risks: Risks) -> Self {
        Self { risks, ..self }
    }

    /// Writes the tables into a folder, which is created, and gives the number of rows in each.
    ///
    /// # Errors
    ///
    /// If they cannot be written, and as for [`Scope::for_each`]. Earlier tables then stay as they were.
    pub fn save(
        &self,
        scope: &Scope,
        folder: &Path,
        observer: &mut dyn Observer,
    ) -> Result<BTreeMap<Table, u64>> {
        let failed = |error| Error::Write(error).in_file(folder);
        std::fs::create_dir_all(folder).map_err(failed)?;
        let mut out =
            Out { files: Vec::new(), row_counts: Table::ALL.into_iter().map(|it| (it, 0)).collect() };
        for table in Table::ALL {
            let path = folder.join(table.name()).with_extension("jsonl");
            out.files.push(BufWriter::new(Replacement::new(&path).map_err(failed)?));
        }
        let mut written = std::collections::HashSet::new();
        walk::for_each(scope, observer, |session, _, calls| {
            if written.insert(session.id().clone()) {
                self.write_session(&mut out, scope, session, !calls.is_empty())?;
            }
            calls.iter().try_for_each(|call| self.write_call(&mut out, session.id(), call))
        })?;
        out.files.iter_mut().try_for_each(Write::flush).map_err(failed)?;
        out.files.into_iter().try_for_each(|file| file.into_parts().0.finish()).map_err(failed)?;
        Ok(out.row_counts)
    }

    fn write_session(&self, out: &mut Out, scope: &Scope, session: &Reader, has_calls: bool) -> Result<()> {
        let (id, mut state, mut charges) = (session.id(), SessionState::default(), Charges::default());
        let (mut turns, mut is_in_period) = (HashMap::<TurnId, Turn>::new(), has_calls);
        for event in session.replay(Filter::new())? {
            let event = event?;
            state.apply(&event);
            charges.note(&event, &state);
            is_in_period |= scope.covers(event.time);
            if let Payload::SessionForked(_) = event.payload {
                turns.clear();
            } else if let Some(turn_id) = event.turn_id.filter(|_| !event.inherited) {
                let turn =
                    turns.entry(turn_id).or_insert_with(|| Turn { started: event.time, ..Turn::default() });
                turn.ended = event.time;
                turn.is_in_period |= scope.covers(event.time);
                if let Payload::UserMessage(message) = event.payload
                    && message.origin == Origin::Human
                {
                    turn.prompt.get_or_insert(message.content);
                }
            }
        }
        if !is_in_period {
            return Ok(());
        }
        let mut own = Figures::default();
        for charge in charges.into_list().iter().filter(|it| !it.inherited && scope.covers(it.time)) {
            let figures = Figures::of(charge, &self.prices);
            own += figures;
            if let Some(turn) = charge.turn_id.as_ref().and_then(|turn_id| turns.get_mut(turn_id)) {
                turn.figures += figures;
            }
            if charge.has_tokens() || charge.tally.model_calls > 0 {
                let row = json!({
                    "turn_id": charge.turn_id, "sequence": charge.sequence, "time": time(charge.time), "model": charge.model,
                });
                out.row(Table::Usage, id, [row, tokens(&figures)])?;
            }
        }
        for row in state.turns.iter() {
            let Some(turn) = turns.get(&row.turn_id).filter(|turn| turn.is_in_period) else {
                continue;
            };
            let row = json!({
                "turn_id": row.turn_id, "sequence": row.first_seq, "status": row.status, "prompt": turn.prompt,
                "started_at": time(turn.started), "ended_at": time(turn.ended), "tool_calls": turn.figures.tally.tool_calls,
            });
            out.row(Table::Turns, id, [row, tokens(&turn.figures)])?;
        }
        let summary = state.summary();
        let source =
            state.import.as_ref().and_then(|import| crate::import::Format::of_source(&import.source));
        let row = json!({
            "title": summary.display_title(), "project": scope.projects()?.of(&summary), "workspace": summary.workspace_root,
            "agent": source.map(|(format, _)| format), "model": summary.model,
            "parent_id": sessions::parent_id(&summary).map(|parent| sessions::current_id(&scope.store, parent)),
            "started_at": time(summary.catalog.created_at), "last_active_at": time(summary.catalog.last_active_at),
            "archived": summary.catalog.archived, "unfinished": Unfinished::of(&state).is_some(),
            "tool_calls": own.tally.tool_calls,
        });
        out.row(Table::Sessions, id, [row, tokens(&own)])
    }

    fn write_call(&self, out: &mut Out, id: &SessionId, call: &Call) -> Result<()> {
        let key = || json!({"turn_id": call.turn_id, "call_id": call.call_id, "tool": call.tool});
        let place = || json!({"sequence": call.sequence, "time": time(call.time), "outcome": call.outcome});
        let row = json!({
            "subject": call.subject(), "input": call.input, "exit_code": call.exit_code, "approval": call.approval(),
            "may_have_run": call.may_have_run(), "risks": self.risks.of(call).join(","),
        });
        out.row(Table::Calls, id, [key(), place(), row])?;
        for change in call.changes() {
            let Change { lines_added, lines_removed, .. } = Change::new(id, call, &change);
            let row = json!({
                "path": change.path, "action": change.action, "lines_added": lines_added, "lines_removed": lines_removed,
            });
            out.row(Table::Files, id, [key(), place(), row])?;
        }
        for decision in &call.decisions {
            let decider = decision.decider();
            let row = json!({
                "sequence": decision.sequence, "time": time(decision.time), "verdict": decision.verdict,
                "reason": decision.reason, "actor": decider.map(|it| it.kind), "actor_name": decider.map(|it| &it.name),
            });
            out.row(Table::Decisions, id, [key(), row])?;
        }
        Ok(())
    }
}

#[derive(Default)]
struct Turn {
    started: Timestamp,
    ended: Timestamp,
    is_in_period: bool,
    prompt: Option<String>,
    figures: Figures,
}

struct Out {
    /// In the order of [`Table::ALL`].
    files: Vec<BufWriter<Replacement>>,
    row_counts: BTreeMap<Table, u64>,
}

impl Out {
    /// Writes the members of these objects as one row.
    fn row<const N: usize>(
        &mut self,
        table: Table,
        session_id: &SessionId,
        objects: [Value; N],
    ) -> Result<()> {
        let mut row = serde_json::Map::from_iter([("session_id".to_owned(), json!(session_id))]);
        for object in objects {
            if let Value::Object(members) = object {
                row.extend(members);
            }
        }
        *self.row_counts.entry(table).or_default() += 1;
        writeln!(self.files[table as usize], "{}", Value::Object(row)).map_err(Error::Write)
    }
}

/// Always with milliseconds, since SQL engines take a column for timestamps only if all have one form.
fn time(time: Timestamp) -> Option<String> {
    let millis = time.0.rem_euclid(1_000_000_000) / 1_000_000;
    (time != UNKNOWN_TIME).then(|| format!("{:.19}.{millis:03}Z", time.to_string()))
}

fn tokens(Figures { tally, estimated_cost }: &Figures) -> Value {
    // As floats, so that a column's type does not depend on its first rows.
    let dollars = |cost: sessionlog::Cost| cost.0 as f64 / 1e9;
    json!({
        "uncached_input_tokens": tally.uncached_input_tokens, "output_tokens": tally.output_tokens,
        "cache_read_tokens": tally.cache_read_tokens, "cache_write_tokens": tally.cache_write_tokens,
        "cost": totals::recorded_cost(tally).map(dollars), "estimated_cost": estimated_cost.map(dollars),
    })
}
