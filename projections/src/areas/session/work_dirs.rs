//! Additional roots that carry a label.

use crate::refusal::{ensure, refusal};
use crate::rules::{Admission, Admit, Rules, only_if};
use crate::schema::records;
use crate::values::keyed;
use crate::{DirId, Event, Ordered, ProjectId, Refusal, SessionState};

records! {
    /// Adds a labelled root to a session, or in the store's log to a project, whose new sessions copy it.
    ///
    /// Refused if the path is relative (`invalid`), the id or path is taken (`exists`), or the actor is of
    /// kind `agent` (`forbidden`).
    pub struct WorkDirAdded {
        /// Its id.
        dir_id: DirId,
        /// Its absolute path.
        path: String => not_blank,
        ..
        /// What it is for.
        description: String,
        /// The project, in the store's log.
        project_id: Option<ProjectId>,
    }
    valid |it| {
        ensure!(crate::permissions::is_canonical(&it.path), Invalid, "path: must be absolute, without . or ..");
    }

    /// Changes a work dir's label. An equal label is a no-op.
    ///
    /// Refused for an unknown id (`not_found`).
    pub struct WorkDirDescribed {
        /// The work dir.
        dir_id: DirId,
        /// What it is for.
        #[read(or_default)] description: String,
        ..
        /// The project, in the store's log.
        project_id: Option<ProjectId>,
    }

    /// Removes a work dir, which stops being a root.
    ///
    /// Refused for an unknown id (`not_found`).
    pub struct WorkDirRemoved {
        /// The work dir.
        dir_id: DirId,
        ..
        /// The project, in the store's log.
        project_id: Option<ProjectId>,
    }
}

keyed!(WorkDirAdded, dir_id: DirId);

/// The rules that a session's list and a project's share.
impl Ordered<WorkDirAdded> {
    pub(crate) fn admit_added(&self, dir: &WorkDirAdded) -> Admit {
        ensure!(!self.contains(&dir.dir_id), Exists, "the work dir {} exists", dir.dir_id);
        ensure!(
            self.iter().all(|known| known.path != dir.path),
            Exists,
            "{} is a work dir already",
            dir.path
        );
        Ok(())
    }

    pub(crate) fn admit_described(&self, change: &WorkDirDescribed) -> Admit {
        only_if(self.find(&change.dir_id)?.description != change.description)
    }

    pub(crate) fn find(&self, id: &DirId) -> Result<&WorkDirAdded, Refusal> {
        self.get(id).ok_or_else(|| refusal!(NotFound, "there is no work dir {id}"))
    }

    pub(crate) fn describe(&mut self, change: &WorkDirDescribed) {
        if let Some(dir) = self.get_mut(&change.dir_id) {
            dir.description.clone_from(&change.description);
        }
    }
}

impl Rules for WorkDirAdded {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let dirs = &cx.state.settings.work_dirs;
        // A copy of a session repeats the project's work dirs, which the new session has been given already.
        only_if(self.project_id.is_none() || dirs.get(&self.dir_id) != Some(self))?;
        cx.forbid_named_agents("add a root")?;
        dirs.admit_added(self)
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.settings.work_dirs.upsert(self.clone());
        state.settings.add_root(&self.path);
    }
}

impl Rules for WorkDirDescribed {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.state.settings.work_dirs.admit_described(self)
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.settings.work_dirs.describe(self);
    }
}

impl Rules for WorkDirRemoved {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.state.settings.work_dirs.find(&self.dir_id)?;
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        if let Some(dir) = state.settings.work_dirs.remove(&self.dir_id) {
            state.settings.additional_workspace_roots.retain(|root| *root != dir.path);
        }
    }
}
