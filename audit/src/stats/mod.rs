//! Calls, tokens, cost and disk. History that a fork or a resumed session repeats is counted once.

pub(crate) mod charges;
mod prices;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use sessionlog::calls::Trail;
use sessionlog::usage::Tally;
use sessionlog::{Cost, Reader, SessionId};

use self::charges::{Charge, Charges};
pub use self::prices::Prices;
use crate::calls::Outcome;
use crate::sessions::{disk_bytes, is_from_progress};
use crate::view::{NOT_RECORDED, day_and_time, totals};
use crate::{Observer, Result, Scope};

/// A way to group the figures, besides by session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum By {
    /// The model.
    Model,
    /// The tool. Only calls are counted.
    Tool,
    /// The day, in UTC.
    Day,
    /// The month, in UTC.
    Month,
    /// The [project](crate::sessions::Projects).
    Project,
}

/// What to count.
#[derive(Debug, Clone, Default)]
pub struct Query {
    by: Vec<By>,
    prices: Prices,
}

/// The answer to a [`Query`]. A grouping is there if it was asked for.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Each session. With a period, those that used something in it.
    pub sessions: Vec<SessionStats>,
    /// The sum of their own figures.
    pub total: Figures,
    /// The date of the prices behind the estimates.
    pub prices_date: String,
    /// The models that used tokens and have no price. The estimates leave them out.
    pub unpriced_models: BTreeSet<String>,
    /// By model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub models: Option<BTreeMap<String, Figures>>,
    /// By day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub days: Option<BTreeMap<String, Figures>>,
    /// By month.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub months: Option<BTreeMap<String, Figures>>,
    /// By project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub projects: Option<BTreeMap<String, Figures>>,
    /// By tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<BTreeMap<String, ToolStats>>,
    /// By all the groupings but the tool at once, sorted in the order in which those were asked for.
    pub groups: Vec<Group>,
}

/// The figures of one combination, such as a project in a month.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// Its value in each grouping.
    #[serde(flatten)]
    pub key: BTreeMap<By, String>,
    /// What it used.
    #[serde(flatten)]
    pub figures: Figures,
}

/// One session's figures.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct SessionStats {
    /// The session.
    pub session_id: SessionId,
    /// Its project.
    pub project: String,
    /// What it did itself.
    pub own: Figures,
    /// What it repeats of another session.
    pub inherited: Figures,
    /// The size of its files.
    pub disk_bytes: u64,
    /// Whether it is a sub-agent that is known only from its parent's progress records, which lack some usage.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub from_progress: bool,
}

/// Calls, tokens and cost.
#[derive(Debug, Default, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct Figures {
    /// What was recorded.
    #[serde(flatten, serialize_with = "totals::as_json")]
    pub tally: Tally,
    /// The tokens at list prices, whether or not a cost was recorded. `None` if none of them has a price.
    pub estimated_cost: Option<Cost>,
}

impl Figures {
    pub(crate) fn of(charge: &Charge, prices: &Prices) -> Self {
        Self { tally: charge.tally, estimated_cost: charge.estimate(prices) }
    }
}

impl std::ops::AddAssign for Figures {
    fn add_assign(&mut self, other: Self) {
        self.tally += other.tally;
        self.estimated_cost =
            [self.estimated_cost, other.estimated_cost].into_iter().flatten().reduce(Cost::saturating_add);
    }
}

/// The calls of one tool.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ToolStats {
    /// All of them.
    pub tool_calls: u64,
    /// Those that failed, or were denied or canceled.
    pub failed: u64,
    /// Those that were denied.
    pub denied: u64,
}

impl Query {
    /// The figures of each session, and their total.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a grouping.
    pub fn by(mut self, by: By) -> Self {
        if !self.by.contains(&by) {
            self.by.push(by);
        }
        self
    }

    /// Estimates with these prices, and not the bundled ones.
    pub fn prices(self, prices: Prices) -> Self {
        Self { prices, ..self }
    }

    /// Reads the sessions.
    ///
    /// # Errors
    ///
    /// As for [`Scope::for_each`].
    pub fn run(&self, scope: &Scope, observer: &mut dyn Observer) -> Result<Report> {
        let keys: Vec<By> = self.by.iter().copied().filter(|by| *by != By::Tool).collect();
        let mut report = Report { prices_date: self.prices.date().into(), ..Report::default() };
        let (mut groups, mut tools) = (BTreeMap::<Vec<String>, Figures>::new(), BTreeMap::new());
        let read =
            |session: &Reader| scope.counts(session).then(|| (Charges::read(session), disk_bytes(session)));
        scope.map_each(observer, read, |session, read, _| {
            let Some((charged, disk_bytes)) = read else { return Ok(()) };
            let (state, charges) = charged?;
            let project = scope.projects()?.of(&state.summary());
            let (mut own, mut inherited) = (Figures::default(), Figures::default());
            for charge in charges.iter().filter(|charge| scope.covers(charge.time)) {
                let figures = Figures::of(charge, &self.prices);
                if charge.inherited {
                    inherited += figures;
                    continue;
                }
                own += figures;
                if charge.has_tokens() && figures.estimated_cost.is_none() {
                    report.unpriced_models.insert(key(By::Model, charge, &project));
                }
                if !keys.is_empty() {
                    *groups.entry(keys.iter().map(|&by| key(by, charge, &project)).collect()).or_default() +=
                        figures;
                }
            }
            if self.by.contains(&By::Tool) {
                add_tools(&mut tools, scope, session)?;
            }
            if scope.has_period() && own.tally == Tally::default() {
                return Ok(());
            }
            report.total += own;
            let from_progress = is_from_progress(&state.provenance);
            let session_id = session.id().clone();
            report.sessions.push(SessionStats {
                session_id,
                project,
                own,
                inherited,
                disk_bytes,
                from_progress,
            });
            Ok(())
        })?;
        let by_one = |by: By| {
            let index = keys.iter().position(|key| *key == by)?;
            let mut sums = BTreeMap::<String, Figures>::new();
            for (values, figures) in &groups {
                *sums.entry(values[index].clone()).or_default() += *figures;
            }
            Some(sums)
        };
        let [models, days, months, projects] = [By::Model, By::Day, By::Month, By::Project].map(by_one);
        let group = |(values, figures)| Group { key: keys.iter().copied().zip(values).collect(), figures };
        let (groups, tools) =
            (groups.into_iter().map(group).collect(), self.by.contains(&By::Tool).then_some(tools));
        Ok(Report { models, days, months, projects, tools, groups, ..report })
    }
}

fn key(by: By, charge: &Charge, project: &str) -> String {
    match by {
        By::Day => day_and_time(charge.time).0,
        By::Month => format!("{:.7}", day_and_time(charge.time).0),
        By::Project => project.into(),
        _ if charge.model.is_empty() => format!("({NOT_RECORDED})"),
        _ => charge.model.clone(),
    }
}

fn add_tools(tools: &mut BTreeMap<String, ToolStats>, scope: &Scope, session: &Reader) -> Result<()> {
    let calls = session.project::<Trail>()?.into_calls().into_iter();
    for call in calls.filter(|call| call.declared && !call.inherited && scope.covers(call.time)) {
        let stats = tools.entry(call.tool_name).or_default();
        stats.tool_calls += 1;
        stats.failed +=
            u64::from(matches!(call.outcome, Outcome::Failed | Outcome::Denied | Outcome::Canceled));
        stats.denied += u64::from(call.outcome == Outcome::Denied);
    }
    Ok(())
}
