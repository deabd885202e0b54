//! Finding and listing sessions.

mod projects;

use serde::Serialize;
use sessionlog::goals::GoalStatus;
use sessionlog::imports::Provenance;
use sessionlog::session::Summary;
use sessionlog::tasks::TaskStatus;
use sessionlog::{Archived, ListQuery, ListedSession, Reader, SessionId, SessionState, Store, Timestamp};

pub use self::projects::Projects;
pub(crate) use self::projects::repository_of;
use crate::error::is_not_found;
use crate::view::join;
use crate::view::text::counted;
use crate::{Error, Result};

/// The fewest characters that may stand for a long id.
const MIN_ABBREVIATION_CHARS: usize = 8;
/// Only generated ids are this long. A name that someone chose is never guessed at.
const MIN_ABBREVIATED_CHARS: usize = 32;

/// Opens a session by its id, or by the first 8 or more characters of a generated one.
///
/// # Errors
///
/// If the name fits no session, or several.
pub fn find(store: &Store, name: &str) -> Result<Reader> {
    let missing = match store.reader(name) {
        Err(error) if is_not_found(&error) && name.len() >= MIN_ABBREVIATION_CHARS => error,
        reader => return Ok(reader?),
    };
    let mut ids = store.session_ids()?;
    ids.retain(|id| id.as_str().len() >= MIN_ABBREVIATED_CHARS && id.as_str().starts_with(name));
    match &ids[..] {
        [] => Err(missing.into()),
        [id] => Ok(store.reader(id)?),
        [first, second, ..] => {
            Err(Error::Ambiguous { name: name.into(), first: first.clone(), second: second.clone() })
        }
    }
}

/// The session that this one was forked from, or else started by.
pub fn parent_id(summary: &Summary) -> Option<&SessionId> {
    let source = summary.catalog.forked_from.as_ref().map(|fork| &fork.session_id);
    source.or(summary.parent.as_ref().map(|parent| &parent.session_id))
}

/// The session that is counted in place of one with this provenance, if the store still has it.
pub(crate) fn successor(store: &Store, provenance: &Provenance) -> Option<SessionId> {
    provenance.superseded_by.clone().filter(|id| store.reader(id).is_ok())
}

/// The id itself, or that of the session that has taken its place.
pub(crate) fn current_id(store: &Store, id: &SessionId) -> SessionId {
    // A limit, because appended events could make the chain a circle.
    const MAX_REFRESHES: usize = 100;
    let next = |id: &SessionId| successor(store, &store.reader(id).ok()?.summary().ok()?.provenance);
    std::iter::successors(Some(id.clone()), next).take(MAX_REFRESHES).last().unwrap_or_else(|| id.clone())
}

pub(crate) fn is_from_progress(provenance: &Provenance) -> bool {
    provenance.description.as_ref().is_some_and(|it| it.from_progress)
}

/// The sub-agents and forks of a session, theirs in turn, and the older imports that any of them supersedes.
///
/// # Errors
///
/// If the store cannot be listed.
pub fn descendants(store: &Store, id: &SessionId) -> Result<Vec<SessionId>> {
    Ok(reachable(id, &ties(store)?).split_off(1))
}

/// The session and all that may hold copies of its text: its descendants, its ancestors, and theirs.
///
/// # Errors
///
/// If the store cannot be listed.
pub fn family(store: &Store, id: &SessionId) -> Result<Vec<SessionId>> {
    let both_ways: Vec<_> =
        ties(store)?.into_iter().flat_map(|(a, b)| [(a.clone(), b.clone()), (b, a)]).collect();
    let mut ids = reachable(id, &both_ways);
    // A deleted parent still ties its children together.
    ids.retain(|id| !store.reader(id).is_err_and(|error| is_not_found(&error)));
    Ok(ids)
}

/// Each session after the one that it depends on.
fn ties(store: &Store) -> Result<Vec<(SessionId, SessionId)>> {
    let mut ties = Vec::new();
    for (id, summary) in summaries(store)? {
        let above = parent_id(&summary).into_iter().chain(&summary.provenance.superseded_by);
        ties.extend(above.map(|above| (above.clone(), id.clone())));
    }
    Ok(ties)
}

/// `start`, and then all that the ties lead to from it.
fn reachable(start: &SessionId, ties: &[(SessionId, SessionId)]) -> Vec<SessionId> {
    let mut next = std::collections::HashMap::<_, Vec<_>>::new();
    for (from, to) in ties {
        next.entry(from).or_default().push(to);
    }
    let (mut found, mut seen, mut done) = (vec![start], std::collections::HashSet::from([start]), 0);
    while let Some(id) = found.get(done) {
        found.extend(next.remove(id).into_iter().flatten().filter(|id| seen.insert(id)));
        done += 1;
    }
    found.into_iter().cloned().collect()
}

/// The size of the files in a session's folder, some of which a fork may share.
pub fn disk_bytes(session: &Reader) -> u64 {
    let entries =
        walkdir::WalkDir::new(session.path()).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
    entries.filter(|entry| entry.is_file()).map(|file| file.len()).sum()
}

/// Every session that can be read, archived or not.
pub(crate) fn summaries(store: &Store) -> Result<Vec<(SessionId, Summary)>> {
    let listing = store.list(&ListQuery::new().archived(Archived::Include))?;
    Ok(listing.sessions.into_iter().filter_map(|session| Some((session.id, session.summary.ok()?))).collect())
}

/// Which sessions to list. The default is all that are not archived.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Query {
    /// Only those whose main root is exactly this.
    pub workspace: Option<String>,
    /// Only those of this [project](Projects), in any letter case.
    pub project: Option<String>,
    /// Only those active since then.
    pub since: Option<Timestamp>,
    /// Only those that had begun by then.
    pub until: Option<Timestamp>,
    /// Only those with something [unfinished](Unfinished).
    pub unfinished: bool,
    /// Only the sub-agents and forks of this session, named as for [`find`]. It may have been deleted.
    pub parent: Option<String>,
    /// Only those that wait for an answer.
    pub pending: bool,
    /// What to do with archived sessions.
    pub archived: Archived,
    /// Put pinned sessions first.
    pub pinned_first: bool,
    /// At most this many.
    pub limit: Option<usize>,
}

impl Query {
    /// The sessions, the most recently active first. One that cannot be read is listed whatever the
    /// filters, since it might have matched.
    ///
    /// # Errors
    ///
    /// If the store cannot be listed, or `parent` is not in it.
    pub fn run(&self, store: &Store) -> Result<Vec<Listed>> {
        let query = ListQuery::new().archived(self.archived).pinned_first(self.pinned_first);
        let query = self.workspace.iter().fold(query, ListQuery::workspace);
        let parent = self.parent.as_ref().map(|name| find_parent(store, name)).transpose()?;
        let projects = Projects::read(store)?;
        let matches = |it: &Summary, project: &str| {
            self.since.is_none_or(|since| it.catalog.last_active_at >= since)
                && self.until.is_none_or(|until| it.catalog.created_at <= until)
                && self.project.as_ref().is_none_or(|name| name.to_lowercase() == project.to_lowercase())
                && parent.as_ref().is_none_or(|parent| {
                    parent_id(it).is_some_and(|id| id == parent || current_id(store, id) == *parent)
                })
                && (!self.pending || it.pending_count > 0)
        };
        let mut kept = Vec::new();
        for ListedSession { id, summary, .. } in store.list(&query)?.sessions {
            if Some(kept.len()) == self.limit {
                break;
            }
            let mut listed = Listed { id, summary, project: String::new(), unfinished: None };
            if let Ok(summary) = &listed.summary {
                listed.project = projects.of(summary);
                if !matches(summary, &listed.project) {
                    continue;
                }
            }
            if self.unfinished && listed.summary.is_ok() {
                match store
                    .reader(&listed.id)
                    .and_then(|session| session.state())
                    .map(|state| Unfinished::of(&state))
                {
                    Ok(None) => continue,
                    Ok(unfinished) => listed.unfinished = unfinished,
                    Err(error) => listed.summary = Err(error),
                }
            }
            kept.push(listed);
        }
        Ok(kept)
    }
}

fn find_parent(store: &Store, name: &str) -> Result<SessionId> {
    let missing = match find(store, name) {
        Ok(parent) => return Ok(parent.id().clone()),
        Err(error) => error,
    };
    let mut parents = summaries(store)?.into_iter().filter_map(|(_, summary)| parent_id(&summary).cloned());
    parents.find(|id| id.as_str() == name).ok_or(missing)
}

/// A session in a listing.
#[derive(Debug)]
#[non_exhaustive]
pub struct Listed {
    /// Its id.
    pub id: SessionId,
    /// Its row, or why it could not be read.
    pub summary: sessionlog::Result<Summary>,
    /// Its project.
    pub project: String,
    /// What it left open, if that was asked for.
    pub unfinished: Option<Unfinished>,
}

/// What a session has left open.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Unfinished {
    /// Whether it has a goal that is neither complete nor canceled.
    pub goal: bool,
    /// How many tasks are not completed.
    pub tasks: usize,
    /// How many calls have no result.
    pub calls: usize,
    /// How many requests wait for a person.
    pub requests: usize,
    /// Whether its last turn stopped before the model had answered, as after a crash.
    pub turn: bool,
}

impl Unfinished {
    /// `None` if there is nothing.
    pub fn of(state: &SessionState) -> Option<Self> {
        let open = Self {
            goal: state
                .goal()
                .is_some_and(|it| !matches!(it.status, GoalStatus::Complete | GoalStatus::Canceled)),
            tasks: state.tasks.iter().filter(|task| task.status != TaskStatus::Completed).count(),
            calls: state.open_calls.len(),
            requests: state.pending.len(),
            turn: state.running_turn().is_some() && state.has_unanswered_input(),
        };
        (open.goal || open.turn || open.tasks + open.calls + open.requests > 0).then_some(open)
    }
}

impl std::fmt::Display for Unfinished {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let counts = [(self.tasks, "task"), (self.calls, "call"), (self.requests, "request")];
        let counts =
            counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun));
        let open = join(self.goal.then(|| "a goal".to_owned()).into_iter().chain(counts), ", ");
        f.write_str(if open.is_empty() { "a turn" } else { &open })
    }
}
