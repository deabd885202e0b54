//! Which folder holds what.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::agent::resolve_path;
use crate::fs::{Dir, SyncPoint};
use crate::log::{Config, Staging};
use crate::{LogName, Result, SessionId};

pub(super) struct Layout {
    pub root: Dir,
    sessions: Dir,
    pub routes: Dir,
    prepared: AtomicBool,
}

impl Layout {
    pub fn new(root: Dir) -> Self {
        Self {
            sessions: root.child(LogName::SESSIONS),
            routes: root.child(LogName::ROUTES),
            root,
            prepared: AtomicBool::new(false),
        }
    }

    pub fn session(&self, id: &SessionId) -> Dir {
        self.sessions.child(&folder_name(id))
    }

    /// The folders that only the store may write. That is its whole folder, unless the workspace is in there too.
    pub fn own_folders(&self, workspace: &Path) -> Vec<PathBuf> {
        let root = self.root.path();
        let real_root = resolve_path(root, "/").map_or_else(|_| root.to_owned(), PathBuf::from);
        if workspace.starts_with(root) || workspace.starts_with(real_root) {
            [LogName::SESSIONS, LogName::ROUTES, "children", "diverged", "locks", "store", "tmp"]
                .map(|name| root.join(name))
                .into()
        } else {
            vec![root.to_owned()]
        }
    }

    pub fn session_ids(&self) -> Result<Vec<SessionId>> {
        let mut ids: Vec<_> =
            self.sessions.list_folders()?.iter().filter_map(|name| session_named(name)).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    /// The folders among the sessions that are not empty, and whose names stand for no id.
    pub fn stray_folders(&self) -> Result<Vec<PathBuf>> {
        let names = self.sessions.list_folders()?;
        let strays =
            names.iter().filter(|name| session_named(name).is_none()).map(|name| self.sessions.child(name));
        let holds_something = |dir: &Dir| dir.list().is_ok_and(|names| !names.is_empty());
        Ok(strays.filter(holds_something).map(|dir| dir.path().to_owned()).collect())
    }

    pub fn staging<'a>(&self, config: &'a Config) -> Result<Staging<'a>> {
        let staging = Staging { dir: self.root.child("tmp"), config };
        // Somebody tidying up may have removed the empty folder.
        if !self.prepared.load(Ordering::Acquire) || !staging.dir.exists()? {
            self.prepare(&staging)?;
            self.prepared.store(true, Ordering::Release);
        }
        Ok(staging)
    }

    /// Removes what dead processes left in the staging folder.
    pub fn sweep(&self, config: &Config) -> Result<()> {
        Ok(Staging { dir: self.root.child("tmp"), config }.sweep(&self.sessions)?)
    }

    fn prepare(&self, staging: &Staging<'_>) -> Result<()> {
        self.root.create_with_parents()?;
        for dir in [&self.sessions, &self.routes, &staging.dir] {
            dir.create()?;
        }
        self.root.sync(SyncPoint::StoreFolders)?;
        Ok(staging.sweep(&self.sessions)?)
    }
}

/// The id itself, unless it has capitals. Then `~` and a bit for each follow, so that ids which differ only in
/// case get different folders on a disk that ignores case.
pub(super) fn folder_name(id: &SessionId) -> String {
    let capitals =
        id.as_str().bytes().rev().fold(0u128, |bits, byte| bits << 1 | u128::from(byte.is_ascii_uppercase()));
    if capitals == 0 { id.as_str().to_owned() } else { format!("{id}~{capitals:x}") }
}

pub(super) fn session_named(name: &str) -> Option<SessionId> {
    let id = SessionId::new(name.split('~').next()?).ok()?;
    (folder_name(&id) == name).then_some(id)
}

/// The session that lives in a folder.
pub(crate) fn session_of_folder(path: &Path) -> Option<SessionId> {
    session_named(path.file_name()?.to_str()?)
        .filter(|_| path.parent().is_some_and(|parent| parent.ends_with(LogName::SESSIONS)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_that_differ_in_case_get_folders_that_differ_in_more() {
        let ids = ["fix-ci", "Fix-ci", "fix-CI", &"Z".repeat(128)].map(|id| SessionId::new(id).unwrap());
        let names = ids.each_ref().map(folder_name);
        assert_eq!(names[..3], ["fix-ci", "Fix-ci~1", "fix-CI~30"]);
        assert_eq!(names.map(|name| session_named(&name).unwrap()), ids);
        assert_eq!(session_named("Fix-ci"), None);
    }
}
