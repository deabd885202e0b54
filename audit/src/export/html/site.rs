//! Many reports, and an index of them.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};
use sessionlog::{Cost, SessionId, Store};

use super::family::relation;
use super::{Family, INDEX};
use crate::calls::walk;
use crate::export::{Export, Options, file};
use crate::observer::report_failure;
use crate::sessions::{self, Listed, Unfinished};
use crate::stats::Figures;
use crate::stats::charges::Charges;
use crate::view::text::one_line;
use crate::view::{UNKNOWN_TIME, day_and_time, totals};
use crate::{Error, Observer, Result, Scope};

/// A folder of their own, since a session may be called `index`.
const REPORT_FOLDER: &str = "sessions";
const SUBJECT_COLUMNS: usize = 300;

/// What [`save_site`] wrote.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Site {
    /// The page to open.
    pub index: PathBuf,
    /// How many sessions have a report.
    pub reports: usize,
}

/// Writes the report of each session that `query` lists, and an index of them, into a folder.
///
/// # Errors
///
/// If a file cannot be written. A session that cannot be read goes to the observer, and is left out.
pub fn save_site(
    store: &Store,
    query: &sessions::Query,
    options: &Options,
    folder: &Path,
    observer: &mut dyn Observer,
) -> Result<Site> {
    let mut index = Index::default();
    // The index is read first, so that no report links to a session that turns out to be damaged.
    let mut ids = BTreeSet::new();
    let listed: BTreeMap<SessionId, Listed> =
        query.run(store)?.into_iter().map(|it| (it.id.clone(), it)).collect();
    let options = &*options.for_sessions(listed.keys().flat_map(|id| store.reader(id)))?;
    walk::for_each(&Scope::store(store).only(listed.keys().cloned()), observer, |session, _, calls| {
        if !ids.contains(session.id()) {
            index.add_session(session, &listed[session.id()].project, options)?;
            ids.insert(session.id().clone());
        }
        for call in calls {
            let risks = options.risks.of(&call);
            if !risks.is_empty() {
                index.risky.push(json!({
                    "session_id": session.id(), "sequence": call.sequence, "risks": risks, "tool": call.tool,
                    "time": (call.time != UNKNOWN_TIME).then_some(call.time), "outcome": call.outcome,
                    "approval": call.approval(), "subject": one_line(&options.masked(call.subject()), SUBJECT_COLUMNS),
                }));
            }
        }
        Ok(())
    })?;

    let reports = folder.join(REPORT_FOLDER);
    std::fs::create_dir_all(&reports).map_err(|error| Error::Write(error).in_file(folder))?;
    let is_exported = |id: &_| ids.contains(id);
    let mut family = Family::read(store, &is_exported)?;
    family.has_index = true;
    let mut written = BTreeSet::new();
    Scope::store(store).only(ids.clone()).for_each(observer, |session, observer| {
        let id = session.id();
        let export = Export::of(store, session.clone(), Cow::Borrowed(options));
        let path = reports.join(format!("{id}.html"));
        match export.and_then(|export| file::replace_with(&path, |out| super::report(&export, &family, out)))
        {
            Ok(()) => {}
            Err(error) if matches!(error.root(), Error::Write(_)) => return Err(error),
            Err(error) => return report_failure(observer, error.at(id)),
        }
        written.insert(id.to_string());
        Ok(())
    })?;
    for rows in [&mut index.sessions, &mut index.risky] {
        rows.retain(|row| row["session_id"].as_str().is_some_and(|id| written.contains(id)));
    }
    index.left_out = listed.len() - written.len();
    index.prices_date = options.prices.date().into();
    index.risk_titles = options.risks.categories().map(|(name, title)| (name.into(), title.into())).collect();
    let path = folder.join("index.html");
    let data = options.masked_json(&index)?.to_string();
    file::replace_with(&path, |out| {
        INDEX.fill(out, |out| out.write_all(data.as_bytes()).map_err(Error::Write))
    })?;
    Ok(Site { index: path, reports: written.len() })
}

/// The data of the index, in the shape that `data.js` describes.
#[derive(Default, Serialize)]
struct Index {
    sessions: Vec<Value>,
    risky: Vec<Value>,
    risk_titles: BTreeMap<String, String>,
    unpriced_models: BTreeSet<String>,
    prices_date: String,
    left_out: usize,
}

impl Index {
    fn add_session(&mut self, session: &sessionlog::Reader, project: &str, options: &Options) -> Result<()> {
        let (state, charges) = Charges::read(session)?;
        let (mut own, mut days) = (Figures::default(), BTreeMap::<String, Cost>::new());
        for charge in charges.iter().filter(|charge| !charge.inherited) {
            let figures = Figures::of(charge, &options.prices);
            own += figures;
            match figures.estimated_cost {
                Some(cost) if charge.time != UNKNOWN_TIME => {
                    let sum = days.entry(day_and_time(charge.time).0).or_default();
                    *sum = sum.saturating_add(cost);
                }
                None if charge.has_tokens() => _ = self.unpriced_models.insert(charge.model.clone()),
                _ => {}
            }
        }
        let (summary, time) = (state.summary(), state.catalog.last_active_at);
        self.sessions.push(json!({
            "session_id": session.id(),
            "title": summary.display_title(),
            "project": project,
            "model": summary.model,
            "time": (time != UNKNOWN_TIME).then_some(time),
            "relation": sessions::parent_id(&summary).map(|_| relation(&summary)),
            "unfinished": Unfinished::of(&state).map(|open| open.to_string()),
            "tool_calls": own.tally.tool_calls,
            "cost": totals::recorded_cost(&own.tally),
            "estimated_cost": own.estimated_cost,
            "days": days,
        }));
        Ok(())
    }
}
