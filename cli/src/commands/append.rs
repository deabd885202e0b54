use std::io;

use serde_json::json;
use sessionlog::{Durability, SessionId};
use sessionlog_audit::import;

use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::Watcher;

/// Append events from standard input
///
/// Each line is JSON: an object is one event, an array one atomic batch. `{"sequence":N}` is printed
/// once a line is on disk. The first refused line stops the command; the lines before it stay.
#[derive(clap::Args)]
#[command(after_help = "Example:
  echo '{\"type\":\"session_configured\",\"payload\":{\"workspace_root\":\"/w\"}}' | sessionlog append demo")]
pub(super) struct Append {
    /// The session. A first event of `session_configured` creates it
    session: String,
}

impl Append {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let id = SessionId::new(self.session)?;
        let store = app.writing(Durability::Synced)?;
        let acknowledge = |sequence| {
            app.out.json(&json!({"sequence": sequence}))?;
            app.out.flush()
        };
        let ((), status) = Watcher::quiet(|watcher| {
            import::append_events(&store, &id, io::stdin().lock(), watcher, acknowledge)
        })?;
        Ok(status)
    }
}
