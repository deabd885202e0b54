//! Where two histories part, and how their goals, tasks and grants differ.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use sessionlog::{Event, Filter, Reader, Replay, Seq, SessionId, SessionState};

use crate::Result;
use crate::view::items::{Item, Section};
use crate::view::text::grouped;
use crate::view::{join, totals};

/// What [`compare`] found.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The first history.
    pub left: Point,
    /// The second.
    pub right: Point,
    /// How many events they share, which is also the first sequence that they do not.
    pub common_events: u64,
    /// What differs in their states.
    pub differences: Vec<Difference>,
}

/// One of the two histories.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Point {
    /// The session.
    pub session_id: SessionId,
    /// The last event that was compared.
    pub last_sequence: Option<Seq>,
    /// Its first event that the other does not share.
    #[serde(skip)]
    pub next_event: Option<Event>,
}

/// A setting, goal, task, grant or open call that is not the same on both sides.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The heading that it stands under.
    pub section: &'static str,
    /// Its id or name.
    pub id: String,
    /// How it is on the left, in words, if it is there.
    pub left: Option<String>,
    /// How it is on the right.
    pub right: Option<String>,
}

/// Compares two sessions, each up to an event or to its end.
///
/// # Errors
///
/// If a session cannot be read, or has no such event.
pub fn compare(left: &Reader, left_at: Option<Seq>, right: &Reader, right_at: Option<Seq>) -> Result<Report> {
    let (left, right) = (Side::read(left, left_at)?, Side::read(right, right_at)?);
    let (mut left_events, mut right_events, mut common_events) = (left.events()?, right.events()?, 0);
    let [left_next, right_next] = loop {
        match [left_events.next().transpose()?, right_events.next().transpose()?] {
            [Some(left), Some(right)] if left == right => common_events += 1,
            next => break next,
        }
    };
    let differences = differences(&left, &right);
    Ok(Report { left: left.point(left_next), right: right.point(right_next), common_events, differences })
}

struct Side<'a> {
    session: &'a Reader,
    state: SessionState,
}

impl<'a> Side<'a> {
    fn read(session: &'a Reader, at: Option<Seq>) -> Result<Self> {
        Ok(Self { state: at.map_or_else(|| session.state(), |at| session.state_at(at))?, session })
    }

    fn events(&self) -> Result<Replay> {
        Ok(self.session.replay(Filter::new().through(self.state.last_sequence))?)
    }

    fn point(&self, next_event: Option<Event>) -> Point {
        Point { session_id: self.session.id().clone(), last_sequence: self.state.last_sequence, next_event }
    }

    /// Everything that is compared, by section and id.
    fn facts(&self) -> BTreeMap<(usize, &'static str, String), String> {
        let state = &self.state;
        let settings = [
            ("title", state.catalog.title.clone()),
            ("workspace", join(state.settings.roots(), ", ")),
            ("model", state.settings.model.clone()),
            ("usage", totals::in_words(&state.usage.own)),
        ];
        let mut facts: BTreeMap<_, _> =
            settings.into_iter().map(|(id, text)| ((0, "Session", id.into()), text)).collect();
        for (rank, section) in (1..).zip(Section::ALL) {
            let items = section.items(state).into_iter();
            facts.extend(items.map(|(id, item)| ((rank, section.title(), id.into()), in_words(&item))));
        }
        let open_calls = state
            .open_calls
            .iter()
            .map(|it| (it.call_id.to_string(), format!("{} · {}", it.phase, it.tool_name)));
        facts.extend(open_calls.map(|(id, text)| ((usize::MAX, "Calls without a result", id), text)));
        facts.retain(|_, text| !text.is_empty());
        facts
    }
}

fn in_words(item: &Item) -> String {
    let tokens = join([item.tokens_used, item.token_budget].into_iter().flatten().map(grouped), " of ");
    let tokens = if tokens.is_empty() { tokens } else { tokens + " tokens" };
    join([item.status, &tokens, &item.text, &item.detail], " · ")
}

fn differences(left: &Side, right: &Side) -> Vec<Difference> {
    let (mut left, mut right) = (left.facts(), right.facts());
    let keys: BTreeSet<_> = left.keys().chain(right.keys()).cloned().collect();
    let pairs = keys.into_iter().map(|key| Difference {
        left: left.remove(&key),
        right: right.remove(&key),
        section: key.1,
        id: key.2,
    });
    pairs.filter(|pair| pair.left != pair.right).collect()
}
