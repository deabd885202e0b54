//! Finding and listing sessions.

use sessionlog::imports::Provenance;
use sessionlog::session::Summary;
use sessionlog::{Archived, ListQuery, ListedSession, Reader, SessionId, Store, Timestamp};

use crate::error::is_not_found;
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
    /// Only those of this project.
    pub project: Option<String>,
    /// Only those active since then.
    pub since: Option<Timestamp>,
    /// Only the sub-agents and forks of this session, named as for [`find`].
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
    pub fn run(&self, store: &Store) -> Result<Vec<ListedSession>> {
        let mut query = ListQuery::new().archived(self.archived).pinned_first(self.pinned_first);
        query = self.workspace.iter().fold(query, ListQuery::workspace);
        query = self.project.iter().fold(query, ListQuery::project);
        let parent = self.parent.as_ref().map(|name| find(store, name)).transpose()?;
        let matches = |it: &Summary| {
            self.since.is_none_or(|since| it.catalog.last_active_at >= since)
                && parent.as_ref().is_none_or(|parent| parent_id(it) == Some(parent.id()))
                && (!self.pending || it.pending_count > 0)
        };
        let sessions = store.list(&query)?.sessions.into_iter();
        let kept = sessions.filter(|session| session.summary.as_ref().ok().is_none_or(matches));
        Ok(kept.take(self.limit.unwrap_or(usize::MAX)).collect())
    }
}
