use sessionlog_audit::secrets;

use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::{Table, Watcher, note};

/// List where something that looks like a secret is stored, without showing it
///
/// Rules cannot find every secret. `erase --secrets` erases those that are listed here, wherever else they stand.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionlog secrets fix-ci")]
pub(super) struct Secrets {
    /// One session [default: all of them]
    session: Option<String>,
}

impl Secrets {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let (scope, mut hits) = (app.scope(self.session.as_deref())?, Vec::new());
        let ((), status) = Watcher::over_sessions(|watcher| {
            secrets::search(&scope, watcher, |hit| {
                hits.push(hit);
                Ok(())
            })
        })?;
        if hits.is_empty() {
            note("the rules found no secret");
        }
        let mut table = Table::new(&["SESSION", ">EVENT", "TYPE", "KIND", "SECRET"]);
        for hit in hits {
            if app.json {
                app.out.json(&hit)?;
            } else {
                table.row(
                    [hit.session_id.as_str(), &hit.sequence.to_string(), hit.r#type, hit.kind, &hit.masked]
                        .map(Into::into),
                );
            }
        }
        table.print(&mut app.out)?;
        Ok(status)
    }
}
