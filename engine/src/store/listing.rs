//! Listing sessions. There is no index to go stale: each session's folder has a small summary.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use crate::codec;
use crate::error::or_warn;

use super::Store;
use crate::log::snapshot::{Age, Key};
use crate::log::{Bookmark, Writer, closed_end};
use crate::mutex::lock;
use crate::session::Summary;
use crate::{
    Error, ProjectId, Projection, Reader, Refusal, RefusalCode, Result, SessionId, SessionState, Timestamp,
    fold,
};

pub(super) const SUMMARY: Key = Key { name: "sessionlog-summary", version: SessionState::VERSION };

/// The rows that the last listing folded for sessions that were open, each with where its log ended then.
pub(super) type OpenRows = HashMap<SessionId, (Summary, Bookmark)>;

/// Whether archived sessions are listed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Archived {
    /// They are left out.
    #[default]
    Exclude,
    /// They are listed with the rest.
    Include,
    /// Only they are listed.
    Only,
}

/// Which sessions to list. At first, all that are not archived.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ListQuery {
    project: Option<ProjectId>,
    workspace: Option<String>,
    archived: Archived,
    pinned_first: bool,
    limit: Option<usize>,
    cursor: Option<ListCursor>,
}

impl ListQuery {
    /// Every session that is not archived.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps the sessions of one project.
    #[must_use]
    pub fn project(self, project_id: impl Into<ProjectId>) -> Self {
        Self { project: Some(project_id.into()), ..self }
    }

    /// Keeps the sessions whose main root is exactly this string. A blank one matches none.
    #[must_use]
    pub fn workspace(self, root: impl Into<String>) -> Self {
        Self { workspace: Some(root.into()), ..self }
    }

    /// Sets whether archived sessions are listed.
    #[must_use]
    pub fn archived(self, archived: Archived) -> Self {
        Self { archived, ..self }
    }

    /// Puts pinned sessions before the others.
    #[must_use]
    pub fn pinned_first(self, pinned_first: bool) -> Self {
        Self { pinned_first, ..self }
    }

    /// Gives at most this many.
    #[must_use]
    pub fn limit(self, limit: impl Into<Option<usize>>) -> Self {
        Self { limit: limit.into(), ..self }
    }

    /// Goes on where an earlier [`Listing`] of the same query stopped.
    #[must_use]
    pub fn cursor(self, cursor: impl Into<Option<ListCursor>>) -> Self {
        Self { cursor: cursor.into(), ..self }
    }

    fn matches(&self, summary: &Summary) -> bool {
        let root = &summary.workspace_root;
        (self.project.is_none() || self.project == summary.project_id)
            && self.workspace.as_ref().is_none_or(|wanted| wanted == root && !root.trim().is_empty())
            && (self.archived == Archived::Include
                || summary.catalog.archived == (self.archived == Archived::Only))
    }

    /// Where a session goes, before ties are broken by id.
    fn rank(&self, session: &ListedSession) -> Rank {
        match &session.summary {
            Ok(summary) => {
                let group = if self.pinned_first && summary.catalog.pinned { 0 } else { 1 };
                (group, Reverse(summary.catalog.last_active_at))
            }
            Err(_) => (2, Reverse(Timestamp(0))),
        }
    }
}

type Rank = (u8, Reverse<Timestamp>);

/// A place in a listing. It converts to and from text, and stays valid when sessions come and go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListCursor {
    rank: Rank,
    id: SessionId,
}

impl fmt::Display for ListCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (group, Reverse(Timestamp(time))) = self.rank;
        write!(f, "{group}:{time}:{}", self.id)
    }
}

impl FromStr for ListCursor {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let parse = || {
            let mut parts = text.splitn(3, ':');
            let rank = (parts.next()?.parse().ok()?, Reverse(Timestamp(parts.next()?.parse().ok()?)));
            Some(Self { rank, id: parts.next()?.parse().ok()? })
        };
        parse()
            .ok_or_else(|| Refusal::new(RefusalCode::Invalid, format!("{text:?} is no cursor of a listing")))
    }
}

/// One session in a listing.
#[derive(Debug)]
#[non_exhaustive]
pub struct ListedSession {
    /// Its id.
    pub id: SessionId,
    /// Its row, or why it could not be read.
    pub summary: Result<Summary>,
}

/// A page of sessions.
#[derive(Debug)]
#[non_exhaustive]
pub struct Listing {
    /// Newest activity first, ties by id. Sessions that cannot be read come last, whatever the filters.
    pub sessions: Vec<ListedSession>,
    /// Where to go on, if the limit cut the list short.
    pub next: Option<ListCursor>,
}

impl Store {
    /// Lists sessions as they stand, replaying none: a closed session costs two small reads. So does an open one
    /// that has not changed since this store last listed it, and otherwise a snapshot and the log after it. So only damage at a session's end shows here; see [`verify`](Self::verify).
    ///
    /// ```
    /// # use sessionlog::{ListQuery, Store};
    /// # let store = Store::in_memory();
    /// # store.open_or_create("fix-ci", "/work")?;
    /// for session in store.list(&ListQuery::new().workspace("/work").limit(20))?.sessions {
    ///     println!("{}: {}", session.id, session.summary?.display_title());
    /// }
    /// # Ok::<(), sessionlog::Error>(())
    /// ```
    pub fn list(&self, query: &ListQuery) -> Result<Listing> {
        let (mut sessions, mut open_rows) = (Vec::new(), OpenRows::new());
        let mut earlier_rows = std::mem::take(&mut *lock(&self.0.open_rows));
        for id in self.session_ids()? {
            let reader = self.reader_unchecked(id);
            let unchanged =
                earlier_rows.remove(&reader.id).filter(|(_, end)| !end.may_be_behind(&reader.dir));
            let read = unchanged.map_or_else(|| reader.summary_and_end(), |(row, end)| Ok((row, Some(end))));
            if let Ok((row, Some(end))) = &read {
                open_rows.insert(reader.id.clone(), (row.clone(), *end));
            }
            let session = match read.map(|(row, _)| row) {
                Ok(summary) if !query.matches(&summary) => continue,
                // It was deleted just now.
                Err(Error::NotFound { .. }) => continue,
                summary => ListedSession { id: reader.id, summary },
            };
            if query.cursor.as_ref().is_none_or(|at| (query.rank(&session), &session.id) > (at.rank, &at.id))
            {
                sessions.push(session);
            }
        }
        *lock(&self.0.open_rows) = open_rows;
        // The sort is stable, and the ids came in order.
        sessions.sort_by_cached_key(|session| query.rank(session));
        let cut_short = query.limit.is_some_and(|limit| limit < sessions.len());
        sessions.truncate(query.limit.unwrap_or(usize::MAX));
        let last = sessions.last().filter(|_| cut_short);
        let next = last.map(|last| ListCursor { rank: query.rank(last), id: last.id.clone() });
        Ok(Listing { sessions, next })
    }

    /// The readable session with the newest activity in a workspace, leaving out archived ones.
    pub fn most_recent(&self, workspace_root: impl Into<String>) -> Result<Option<SessionId>> {
        let mut sessions = self.list(&ListQuery::new().workspace(workspace_root).limit(1))?.sessions;
        Ok(sessions.pop().filter(|session| session.summary.is_ok()).map(|session| session.id))
    }
}

impl Reader {
    /// The session's row in a listing. For a closed session this costs two small reads.
    pub fn summary(&self) -> Result<Summary> {
        self.summary_and_end().map(|(summary, _)| summary)
    }

    /// The row, and if it had to be folded from the log, where that ended.
    fn summary_and_end(&self) -> Result<(Summary, Option<Bookmark>)> {
        let cached = closed_end(&self.dir)?.and_then(|end| {
            SUMMARY.load(&self.dir, Age::Newest, codec::decode_state).filter(|cached| cached.position == end)
        });
        if let Some(cached) = cached {
            return Ok((cached.value, None));
        }
        let (state, _, end) = fold::resume_to::<SessionState>(&self.dir, None)?;
        Ok((state.summary(), Some(end)))
    }
}

/// Caches the row of a session that is being closed. Without it, a listing only takes longer.
pub(crate) fn save_summary(writer: &Writer, state: &SessionState) {
    let body = codec::encode_state(&state.summary()).map_err(|error| Error::invalid(error.to_string()));
    let saved = body.and_then(|body| Ok(SUMMARY.save(writer, &body)?));
    or_warn(saved, "save the session's summary");
}
