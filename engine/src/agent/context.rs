//! The model context of a stored session.

use crate::artifact_files::read_blob;
use crate::artifacts::{Artifacts, BlobRef};
use crate::attachments::{AttachmentStaged, Attachments};
use crate::context::{Context, Sources};
use crate::fs::Dir;
use crate::history::History;
use crate::session_handle::Views;
use crate::{AttachmentId, Error, Reader, RefusalCode, Result, Seq, Session, SessionState, fold};

impl Session {
    /// What the model should be sent now: the history made safe to send, then the goal's notice and the open tasks.
    ///
    /// The first call folds the history since its last compaction. After that the handle keeps it current.
    ///
    /// # Errors
    ///
    /// Those of a [`Reader`].
    pub fn context(&mut self) -> Result<Context> {
        self.memo.notice_sent = self.state().goals.notice().map(|notice| notice.delivered());
        let templates = self.store().notice_templates().clone();
        let (state, dir, views) = self.parts()?;
        // The history is lent out while the other views are folded for its blobs and attachments.
        let context = views.with(
            || history(dir, state),
            |history, views| Context::of_history(history, &mut Stored { dir, views }),
        )?;
        Ok(context.with_notices(&state.goals, &state.tasks, &templates))
    }

    /// The messages since the last compaction. It is folded once, from there, and then kept current.
    ///
    /// # Errors
    ///
    /// Those of a [`Reader`].
    pub fn history(&mut self) -> Result<&History> {
        let (state, dir, views) = self.parts()?;
        views.get_or(|_| true, || history(dir, state))
    }
}

impl Reader {
    /// What the model would be sent after an event, or with `None` now. Notices have their default wording.
    ///
    /// # Errors
    ///
    /// `not_found` if there is no such event.
    pub fn context(&self, at: impl Into<Option<Seq>>) -> Result<Context> {
        let state: SessionState = fold::resume(&self.dir, at.into())?.0;
        let mut stored = Stored { dir: &self.dir, views: &mut Views::default() };
        let context = Context::of_history(&history(&self.dir, &state)?, &mut stored)?;
        Ok(context.with_notices(&state.goals, &state.tasks, &Default::default()))
    }
}

fn history(dir: &Dir, state: &SessionState) -> Result<History> {
    fold::over(dir, History::default(), state.history_start(), state.last_sequence)
}

struct Stored<'a> {
    dir: &'a Dir,
    views: &'a mut Views,
}

impl Sources for Stored<'_> {
    type Error = Error;

    fn blob(&mut self, blob: &BlobRef) -> Result<Option<Vec<u8>>> {
        match read_blob(self.dir, self.views.get::<Artifacts>(self.dir)?, &blob.r#ref) {
            Err(error) if matches!(error.code(), Some(RefusalCode::NotFound | RefusalCode::Invalid)) => {
                Ok(None)
            }
            read => read.map(Some),
        }
    }

    fn attachment(&mut self, id: &AttachmentId) -> Result<Option<AttachmentStaged>> {
        Ok(self.views.get::<Attachments>(self.dir)?.attachments.get(id).cloned())
    }
}
