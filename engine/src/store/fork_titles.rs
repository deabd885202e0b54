//! Numbering a fork's title without listing the store.
//!
//! A session whose title ends in `(fork N)` has a [link](super::links) in `titles/<byte>/`, where the byte is a checksum
//! of how the title begins. It is made when the session gets that title, and again whenever it is closed. A link that
//! is lost, or that a session copied in by hand does not have yet, can only give two forks the same title.

use std::collections::BTreeSet;

use sessionlog_format::checksum;

use super::Store;
use crate::error::or_warn;
use crate::fs::{Access, Dir};
use crate::session::{Summary, fork_title};
use crate::{Error, Result, SessionId, SessionState};

pub(super) const FOLDER: &str = "titles";
/// An empty file that says that the sessions from before there were links have been given theirs.
const COMPLETE: &str = "complete";
const FORK_MARK: &str = " (fork ";
/// A long title is shortened to make room for its number, but never to less than this.
const KEPT_CHARS: usize = 100;

impl Store {
    /// A fork's title: numbered so as to be new in the source's project, or else its workspace.
    pub(super) fn free_title(&self, source: &SessionState) -> Result<String> {
        let (title, settings) = (&source.catalog.title, &source.settings);
        let is_neighbour = |other: &Summary| match &settings.project_id {
            Some(_) => other.project_id == settings.project_id,
            None => other.workspace_root == settings.workspace_root,
        };
        let similar = self.similar_titles(&fork_title(title, |_| false))?;
        let taken: BTreeSet<_> =
            similar.into_iter().filter(is_neighbour).map(|it| it.catalog.title).collect();
        Ok(fork_title(title, |title| taken.contains(title)))
    }

    /// Makes the session's link, if its title is numbered.
    pub(crate) fn link_title(&self, id: &SessionId, title: &str) {
        if let Some(folder) = self.folder_for(title) {
            or_warn(self.link(&folder, id), format_args!("link the title of {id}"));
        }
    }

    fn folder_for(&self, title: &str) -> Option<Dir> {
        let start: String = title.split_once(FORK_MARK)?.0.chars().take(KEPT_CHARS).collect();
        // One byte is too little to tell anything about a title that is erased later.
        Some(self.root().child(FOLDER).child(&format!("{:02x}", checksum(start.as_bytes()) as u8)))
    }

    /// The rows of some sessions, among them all whose titles differ from this numbered one only in the number.
    fn similar_titles(&self, title: &str) -> Result<Vec<Summary>> {
        let ids = match or_warn(self.linked_by_title(title), "use the links of titles") {
            Some(ids) => ids,
            None => self.session_ids()?,
        };
        // A damaged session has no title to clash with.
        Ok(ids.into_iter().flat_map(|id| self.reader_unchecked(id).summary()).collect())
    }

    fn linked_by_title(&self, title: &str) -> Result<Vec<SessionId>> {
        let all = self.root().child(FOLDER);
        if all.len(COMPLETE)?.is_none() {
            for id in self.session_ids()? {
                let summary = self.reader_unchecked(id.clone()).summary().ok();
                if let Some(folder) = summary.and_then(|it| self.folder_for(&it.catalog.title)) {
                    self.link(&folder, &id)?;
                }
            }
            all.create()?;
            all.open(COMPLETE, Access::Create)?;
        }
        let Some(folder) = self.folder_for(title) else { return Ok(Vec::new()) };
        let mut ids = Vec::new();
        for id in self.linked(&folder)? {
            match self.reader(&id) {
                Err(Error::NotFound { .. }) => self.unlink(&folder, &id)?,
                _ => ids.push(id),
            }
        }
        Ok(ids)
    }
}
