//! Empty files, named for sessions, by which some of them are found without listing the store. They are caches, and
//! are not synced.
//!
//! `children/<parent>/<child>` are a session's sub-agents. The child's own log says who its parent is, and a child puts
//! its link back before each step. So a lost link only delays the counting of what the child has spent, and a stray one
//! is harmless.

use super::Store;
use super::folder_names::{new_name, plain_name, session_named};
use crate::error::or_warn;
use crate::fs::{Access, Dir};
use crate::{Result, SessionId};

impl Store {
    fn link_name(&self, id: &SessionId) -> String {
        new_name(self.root(), plain_name(id))
    }

    /// The sessions that have a link in a folder.
    pub(super) fn linked(&self, folder: &Dir) -> Result<Vec<SessionId>> {
        // A link that another system or release spelt differently counts as lost, so that no session is listed twice.
        let session_of = |name: &String| session_named(name).filter(|id| self.link_name(id) == *name);
        Ok(folder.list()?.iter().filter_map(session_of).collect())
    }

    pub(super) fn link(&self, folder: &Dir, id: &SessionId) -> Result<()> {
        let name = self.link_name(id);
        if folder.len(&name)?.is_none() {
            for folder in folder.parent().iter().chain([folder]) {
                folder.create()?;
            }
            folder.open(&name, Access::Create)?;
        }
        Ok(())
    }

    pub(super) fn unlink(&self, folder: &Dir, id: &SessionId) -> Result<()> {
        Ok(folder.remove(&self.link_name(id))?)
    }

    fn children_of(&self, parent: &SessionId) -> Dir {
        self.root().child("children").child(&self.link_name(parent))
    }

    /// The sub-agents of a session that may be at work.
    pub(crate) fn linked_children(&self, parent: &SessionId) -> Vec<SessionId> {
        or_warn(self.linked(&self.children_of(parent)), format_args!("list the sub-agents of {parent}"))
            .unwrap_or_default()
    }

    pub(crate) fn link_child(&self, parent: &SessionId, child: &SessionId) {
        or_warn(self.link(&self.children_of(parent), child), format_args!("link {child} to its parent"));
    }

    pub(crate) fn unlink_child(&self, parent: &SessionId, child: &SessionId) {
        or_warn(
            self.unlink(&self.children_of(parent), child),
            format_args!("unlink {child} from its parent"),
        );
    }

    /// A new session with the same id must not take these for its own.
    pub(super) fn unlink_children(&self, parent: &SessionId) {
        for child in self.linked_children(parent) {
            self.unlink_child(parent, &child);
        }
    }
}
