//! Which folder holds what.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::folder_names::{name_in, session_in, session_named};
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
        self.sessions.child(&name_in(&self.sessions, id))
    }

    /// The folders that only the store may write. That is its whole folder, unless the workspace is in there too.
    pub fn own_folders(&self, workspace: &Path) -> Vec<PathBuf> {
        let root = self.root.path();
        let real_root = resolve_path(root, "/").map_or_else(|_| root.to_owned(), PathBuf::from);
        if workspace.starts_with(root) || workspace.starts_with(real_root) {
            [
                LogName::SESSIONS,
                LogName::ROUTES,
                "children",
                "diverged",
                "locks",
                "store",
                super::fork_titles::FOLDER,
                "tmp",
            ]
            .map(|name| root.join(name))
            .into()
        } else {
            vec![root.to_owned()]
        }
    }

    pub fn session_ids(&self) -> Result<Vec<SessionId>> {
        let mut ids: Vec<_> = self
            .sessions
            .list_folders()?
            .iter()
            .filter_map(|name| session_in(&self.sessions, name))
            .collect();
        ids.sort_unstable();
        Ok(ids)
    }

    /// The folders among the sessions that are not empty, and whose names stand for no id.
    pub fn stray_folders(&self) -> Result<Vec<PathBuf>> {
        let names = self.sessions.list_folders()?;
        let strays = names
            .iter()
            .filter(|name| session_in(&self.sessions, name).is_none())
            .map(|name| self.sessions.child(name));
        let holds_something = |dir: &Dir| dir.list().is_ok_and(|names| !names.is_empty());
        Ok(strays.filter(holds_something).map(|dir| dir.path().to_owned()).collect())
    }

    pub fn staging<'a>(&self, config: &'a Config) -> Result<Staging<'a>> {
        let staging = self.tmp(config);
        // Somebody tidying up may have removed the empty folder.
        if !self.prepared.load(Ordering::Acquire) || !staging.dir.exists()? {
            self.prepare(&staging)?;
            self.prepared.store(true, Ordering::Release);
        }
        Ok(staging)
    }

    /// Removes what dead processes left in the staging folder.
    pub fn sweep(&self, config: &Config) -> Result<()> {
        Ok(self.tmp(config).sweep(&self.sessions)?)
    }

    /// The same, durably, and with an error if something stays.
    pub fn sweep_for_good(&self, config: &Config) -> Result<()> {
        Ok(self.tmp(config).sweep_for_good(&self.sessions)?)
    }

    fn tmp<'a>(&self, config: &'a Config) -> Staging<'a> {
        Staging { dir: self.root.child("tmp"), config }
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

/// The session that lives in a folder.
pub(crate) fn session_of_folder(path: &Path) -> Option<SessionId> {
    session_named(path.file_name()?.to_str()?)
        .filter(|_| path.parent().is_some_and(|parent| parent.ends_with(LogName::SESSIONS)))
}
