use indicatif::HumanBytes;
use serde_json::json;
use sessionlog::{Error, SessionId, Store};
use sessionlog_audit::sessions::{descendants, disk_bytes};

use super::Apply;
use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::text::{counted, one_line};
use crate::view::join;

/// Delete a session with its snapshots and artifacts
///
/// Its forks and sub-agents stay and are named, unless you add --with-relatives. The file that it was imported from
/// always stays.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionlog rm fix-ci --with-relatives --apply")]
pub(super) struct Rm {
    /// The session's whole id
    session: String,
    /// Also delete its sub-agents and forks, and theirs
    #[arg(long)]
    with_relatives: bool,
    #[command(flatten)]
    apply: Apply,
}

impl Rm {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let (store, id) = (self.apply.store(app)?, SessionId::new(&*self.session)?);
        let relatives = descendants(&store, &id)?;
        let mut doomed = if self.with_relatives { relatives.clone() } else { Vec::new() };
        match store.reader(&id) {
            Ok(_) => doomed.insert(0, id.clone()),
            // The relatives of a deleted session can still go.
            Err(Error::NotFound { .. }) if !doomed.is_empty() => {}
            Err(error) => {
                // This frees what an interrupted deletion left.
                if self.apply.apply {
                    store.delete(&id)?;
                }
                return Err(error.into());
            }
        }
        let mut bytes = 0;
        // The furthest go first, so that after a failure the rest can still be found from the session.
        for doomed_id in doomed.iter().rev() {
            let (content, session_bytes) = describe(&store, doomed_id)?;
            if self.apply.apply {
                store.delete(doomed_id)?;
            }
            bytes += session_bytes;
            if !app.json {
                let verb = self.apply.verb("Deleted", "Would delete");
                app.out
                    .line(format_args!("{verb} {doomed_id} ({content}, {}).", HumanBytes(session_bytes)))?;
            }
        }
        if app.json {
            let (with_relatives, applied) = (self.with_relatives, self.apply.apply);
            app.out.json(&json!({
                "session_id": id, "disk_bytes": bytes, "relatives": relatives, "with_relatives": with_relatives, "applied": applied,
            }))?;
            return Ok(Status::Success);
        }
        if !self.with_relatives && !relatives.is_empty() {
            app.out.line(format_args!(
                "These sub-agents and forks stay, and may hold its text: {}.",
                join(&relatives, ", ")
            ))?;
            app.out.line("Add --with-relatives to delete them too.")?;
        }
        self.apply.remind(&mut app.out)?;
        Ok(Status::Success)
    }
}

fn describe(store: &Store, id: &SessionId) -> Result<(String, u64)> {
    let session = store.reader(id)?;
    // A damaged session must be removable too.
    let content = session.summary().map_or("unreadable".into(), |summary| {
        let events = summary.last_sequence.map_or(0, |last| last.next().0);
        format!("\"{}\", {}", one_line(summary.display_title(), 60), counted(events, "event"))
    });
    Ok((content, disk_bytes(&session)))
}
