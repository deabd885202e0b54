use indicatif::HumanBytes;
use serde_json::json;
use sessionlog::ApplyMode;
use sessionlog_audit::sessions::disk_bytes;

use super::Apply;
use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::text::{counted, one_line};

/// Delete a session with its snapshots and artifacts
///
/// Its forks and sub-agents stay, and so does the file that it was imported from.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionlog rm fix-ci --apply")]
pub(super) struct Rm {
    /// The session's whole id
    session: String,
    #[command(flatten)]
    apply: Apply,
}

impl Rm {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let store = self.apply.store(app)?;
        let session = store.reader(&self.session)?;
        let bytes = disk_bytes(&session);
        // A damaged session must be removable too.
        let content = session.summary().map_or("unreadable".into(), |summary| {
            let events = summary.last_sequence.map_or(0, |last| last.next().0);
            format!("\"{}\", {}", one_line(summary.display_title(), 60), counted(events, "event"))
        });
        let deleted = self.apply.mode() == ApplyMode::Apply && store.delete(session.id())?;
        if app.json {
            app.out.json(&json!({"session_id": session.id(), "disk_bytes": bytes, "applied": deleted}))?;
        } else {
            let verb = self.apply.verb("Deleted", "Would delete");
            app.out.line(format_args!("{verb} {} ({content}, {}).", session.id(), HumanBytes(bytes)))?;
            self.apply.remind(&mut app.out)?;
        }
        Ok(Status::Success)
    }
}
