//! Empty files by which a session finds its sub-agents without listing the store: `children/<parent>/<child>`.
//!
//! They are a cache, and are not synced. The child's own log says who its parent is, and a child puts its link back
//! before each step. So a lost link only delays the counting of what the child has spent, and a stray one is harmless.

use super::Store;
use super::folder_names::{new_name, plain_name, session_named};
use crate::error::or_warn;
use crate::fs::{Access, Dir};
use crate::{Result, SessionId};

impl Store {
    fn link_name(&self, id: &SessionId) -> String {
        new_name(self.root(), plain_name(id))
    }

    fn links_of(&self, parent: &SessionId) -> Dir {
        self.root().child("children").child(&self.link_name(parent))
    }

    /// The sub-agents of a session that may be at work.
    pub(crate) fn linked_children(&self, parent: &SessionId) -> Vec<SessionId> {
        let names = or_warn(self.links_of(parent).list(), format_args!("list the sub-agents of {parent}"));
        // A link that another system or release spelt differently counts as lost, so that no child is listed twice.
        let child_of = |name: &String| session_named(name).filter(|child| self.link_name(child) == *name);
        names.iter().flatten().filter_map(child_of).collect()
    }

    pub(crate) fn link_child(&self, parent: &SessionId, child: &SessionId) {
        let (links, name) = (self.links_of(parent), self.link_name(child));
        let link = || -> Result<()> {
            if links.len(&name)?.is_none() {
                for folder in links.parent().iter().chain([&links]) {
                    folder.create()?;
                }
                links.open(&name, Access::Create)?;
            }
            Ok(())
        };
        or_warn(link(), format_args!("link {child} to its parent"));
    }

    pub(crate) fn unlink_child(&self, parent: &SessionId, child: &SessionId) {
        or_warn(
            self.links_of(parent).remove(&self.link_name(child)),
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
