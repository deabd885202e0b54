//! Calls, tokens, cost and disk. History that a fork or a resumed session repeats is counted once.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use sessionlog::SessionState;
use sessionlog::calls::Trail;
use sessionlog::usage::Tally;
use sessionlog::{Filter, Payload, Projection, Reader, SessionId};

use crate::calls::Outcome;
use crate::sessions::disk_bytes;
use crate::view::{NOT_RECORDED, day_and_time, totals};
use crate::{Observer, Result, Scope};

/// A way to group the figures, besides by session.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum By {
    /// The model.
    Model,
    /// The tool. Only calls are counted.
    Tool,
    /// The day, in UTC.
    Day,
}

/// What to count.
#[derive(Debug, Clone, Default)]
pub struct Query {
    by: Vec<By>,
}

/// The answer to a [`Query`]. A grouping is there if it was asked for.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Each session.
    pub sessions: Vec<SessionStats>,
    /// The sum of their own figures.
    pub total: Figures,
    /// By model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub models: Option<BTreeMap<String, Figures>>,
    /// By day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub days: Option<BTreeMap<String, Figures>>,
    /// By tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<BTreeMap<String, ToolStats>>,
}

/// One session's figures.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct SessionStats {
    /// The session.
    pub session_id: SessionId,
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
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Figures {
    /// What was recorded.
    #[serde(flatten, serialize_with = "totals::as_json")]
    pub tally: Tally,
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
        self.by.push(by);
        self
    }

    /// Reads the sessions.
    ///
    /// # Errors
    ///
    /// As for [`Scope::for_each`].
    pub fn run(&self, scope: &Scope, observer: &mut dyn Observer) -> Result<Report> {
        let mut report = Report {
            models: self.by.contains(&By::Model).then(BTreeMap::new),
            days: self.by.contains(&By::Day).then(BTreeMap::new),
            tools: self.by.contains(&By::Tool).then(BTreeMap::new),
            ..Report::default()
        };
        scope.for_each_counted(observer, |session, _| report.add(session))?;
        Ok(report)
    }
}

impl Report {
    fn add(&mut self, session: &Reader) -> Result<()> {
        let SessionState { usage, provenance, .. } = session.state()?;
        if let Some(models) = &mut self.models {
            add_groups(models, session, By::Model)?;
        }
        if let Some(days) = &mut self.days {
            add_groups(days, session, By::Day)?;
        }
        if let Some(tools) = &mut self.tools {
            add_tools(tools, session.project::<Trail>()?);
        }
        self.total.tally += usage.own;
        self.sessions.push(SessionStats {
            session_id: session.id().clone(),
            own: Figures { tally: usage.own },
            inherited: Figures { tally: usage.inherited },
            disk_bytes: disk_bytes(session),
            from_progress: crate::sessions::is_from_progress(&provenance),
        });
        Ok(())
    }
}

fn add_tools(tools: &mut BTreeMap<String, ToolStats>, trail: Trail) {
    for call in trail.into_calls().into_iter().filter(|call| call.declared && !call.inherited) {
        let stats = tools.entry(call.tool_name).or_default();
        stats.tool_calls += 1;
        stats.failed +=
            u64::from(matches!(call.outcome, Outcome::Failed | Outcome::Denied | Outcome::Canceled));
        stats.denied += u64::from(call.outcome == Outcome::Denied);
    }
}

/// Books each event's effect on the session's own totals to its day or its model.
fn add_groups(groups: &mut BTreeMap<String, Figures>, session: &Reader, by: By) -> Result<()> {
    let (mut state, mut own) = (SessionState::default(), BTreeMap::<String, Tally>::new());
    let mut booked = HashMap::<String, (String, Tally)>::new();
    for event in session.replay(Filter::new())? {
        let (event, mut before) = (event?, state.usage.own);
        state.apply(&event);
        let report = match &event.payload {
            Payload::TurnProviderUsageReported(it) if !it.request_id.trim().is_empty() => Some(it),
            _ => None,
        };
        // A report that adds no model call replaced another, which leaves the group that it was in.
        let earlier = report.and_then(|it| booked.remove(it.request_id.trim()));
        if let Some((key, tally)) = earlier.filter(|_| state.usage.own.model_calls <= before.model_calls) {
            *own.entry(key).or_default() -= tally;
            before -= tally;
        }
        let key = match &event.payload {
            Payload::SessionForked(_) => {
                own.clear();
                booked.clear();
                continue;
            }
            _ if state.usage.own == before => continue,
            _ if by == By::Day => &day_and_time(event.time).0,
            Payload::TurnProviderUsageReported(it) if !it.model.is_empty() => &it.model,
            Payload::AssistantReply(it) if !it.model.is_empty() => &it.model,
            _ => &state.settings.model,
        };
        let key = if key.is_empty() { format!("({NOT_RECORDED})") } else { key.clone() };
        booked.extend(report.map(|it| (it.request_id.trim().to_owned(), (key.clone(), Tally::of(it)))));
        totals::add_change(own.entry(key).or_default(), &before, &state.usage.own);
    }
    own.into_iter().for_each(|(key, tally)| groups.entry(key).or_default().tally += tally);
    Ok(())
}
