//! Noticing sessions that appear, change or go.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::time::{Duration, Instant};

use crate::log::{self, Bookmark, Cursor};
use crate::{Result, SessionId, Store};

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

/// What happened to a session.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SessionChange {
    /// It was created, forked, imported or pulled.
    Appeared(SessionId),
    /// It has new events, or was repaired. Many appends may come as one change.
    Changed(SessionId),
    /// It was deleted.
    Gone(SessionId),
}

/// The changes to a store's sessions, whichever process makes them. As an iterator it blocks.
///
/// It looks at the end of each session every 50 ms. In a large store it looks less often, so as to take at most a
/// tenth of a core.
pub struct StoreWatch {
    store: Store,
    /// Where each session ended. One that could not be read has no end.
    ends: BTreeMap<SessionId, Option<End>>,
    changes: VecDeque<SessionChange>,
    next_look: Instant,
}

struct End {
    bookmark: Bookmark,
    /// The next sequence and the last checksum, which closing a session leaves alone.
    content: (u64, u32),
}

impl Store {
    /// Watches for sessions that appear, change or go from now on. To read one's events, [`watch`](Self::watch) it.
    ///
    /// ```
    /// # use sessionlog::{SessionChange, Store};
    /// # let store = Store::in_memory();
    /// let mut changes = store.watch_sessions()?;
    /// let session = store.open_or_create("s", "/w")?;
    /// assert_eq!(changes.next().unwrap()?, SessionChange::Appeared(session.id().clone()));
    /// # Ok::<(), sessionlog::Error>(())
    /// ```
    pub fn watch_sessions(&self) -> Result<StoreWatch> {
        let (ends, changes) = Default::default();
        let mut watch = StoreWatch { store: self.clone(), ends, changes, next_look: Instant::now() };
        watch.look()?;
        watch.changes.clear();
        Ok(watch)
    }
}

impl StoreWatch {
    /// The next change, if one comes within `timeout`. Use zero to look just once.
    ///
    /// # Errors
    ///
    /// [`Error::Io`](crate::Error::Io) if the store cannot be listed.
    pub fn next_timeout(&mut self, timeout: Duration) -> Result<Option<SessionChange>> {
        let deadline = Instant::now().checked_add(timeout);
        while self.changes.is_empty() {
            let at = deadline.map_or(self.next_look, |deadline| deadline.min(self.next_look));
            std::thread::sleep(at.saturating_duration_since(Instant::now()));
            self.look()?;
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                break;
            }
        }
        Ok(self.changes.pop_front())
    }

    fn look(&mut self) -> Result<()> {
        let (started, ids) = (Instant::now(), self.store.session_ids()?);
        let mut earlier = std::mem::take(&mut self.ends);
        for id in ids {
            let known = earlier.remove(&id);
            let before = known.as_ref().map(|end| end.as_ref().map(|end| end.content));
            let end = match self.end_of(&id, known.flatten()) {
                Err(log::Error::Missing(_)) => {
                    self.changes.extend(before.map(|_| SessionChange::Gone(id)));
                    continue;
                }
                end => end.ok(),
            };
            match before {
                None => self.changes.push_back(SessionChange::Appeared(id.clone())),
                Some(before) if before == end.as_ref().map(|end| end.content) => {}
                Some(_) => self.changes.push_back(SessionChange::Changed(id.clone())),
            }
            self.ends.insert(id, end);
        }
        self.changes.extend(earlier.into_keys().map(SessionChange::Gone));
        self.next_look = Instant::now() + SHORTEST_PAUSE.max(started.elapsed() * 9);
        Ok(())
    }

    fn end_of(&self, id: &SessionId, known: Option<End>) -> log::Result<End> {
        let dir = self.store.reader_unchecked(id.clone()).dir;
        let resumed = match known {
            Some(end) if !end.bookmark.may_be_behind(&dir) => return Ok(end),
            Some(end) => Cursor::resume(&dir, &end.bookmark)?,
            None => None,
        };
        let mut cursor = resumed.map_or_else(|| Cursor::open(&dir, u64::MAX), Ok)?;
        cursor.skip_to_end()?;
        let position = cursor.position();
        Ok(End { bookmark: cursor.bookmark(), content: (position.next_sequence, position.chain) })
    }
}

impl Iterator for StoreWatch {
    type Item = Result<SessionChange>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_timeout(Duration::MAX).transpose()
    }
}

impl fmt::Debug for StoreWatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreWatch").field("path", &self.store.path()).finish_non_exhaustive()
    }
}
