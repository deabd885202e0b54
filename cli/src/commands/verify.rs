use serde::Serialize;
use sessionlog::{Anchor, Reader, Seq, SessionId, VerifyReport};
use sessionlog_audit::Error;

use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::{BAD, Cell, GOOD, Table, Watcher, error, warn};

/// Check every checksum, event, blob and snapshot, and print each session's anchor
///
/// Keep an anchor somewhere else, and it later shows that nothing up to that event was changed or cut off.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sessionlog verify\n  sessionlog verify fix-ci --anchor \"$(cat fix-ci.anchor)\""
)]
pub(super) struct Verify {
    /// One session [default: all of them, and the routes]
    session: Option<String>,
    /// An event's number and the digest up to it, from an earlier run; may be repeated
    #[arg(long, value_name = "N:DIGEST", requires = "session")]
    anchor: Vec<Anchor>,
}

#[derive(Serialize)]
struct Row<'a> {
    session_id: &'a SessionId,
    ok: bool,
    last_sequence: Option<Seq>,
    digest: Option<String>,
    damage: Vec<String>,
    warnings: Vec<String>,
}

impl Verify {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let store = app.reading()?;
        let (mut table, mut found) = (Table::new(&["SESSION", "RESULT", "ANCHOR"]).uncut(), Status::Success);
        let scope = app.scope(self.session.as_deref())?;
        let verify = |session: &Reader| store.verify(session.id(), &self.anchor);
        let mut show = |id: &SessionId, report: VerifyReport| {
            let row = Row {
                session_id: id,
                ok: report.is_ok(),
                last_sequence: report.last.map(|last| last.sequence),
                digest: report.last.map(|last| last.digest.to_string()),
                damage: report.damage.iter().map(ToString::to_string).collect(),
                warnings: report.warnings.iter().map(ToString::to_string).collect(),
            };
            row.damage.iter().for_each(|damage| error("damaged", &format!("{id}: {damage}")));
            row.warnings.iter().for_each(|warning| warn(format_args!("{id}: {warning}")));
            if !row.ok {
                found = Status::Damaged;
            }
            if app.json {
                return app.out.json(&row).map_err(Error::Write);
            }
            let result = if row.ok { Cell::styled("ok", GOOD) } else { Cell::styled("damaged", BAD) };
            table.row([
                id.into(),
                result,
                report.last.map(|last| last.to_string()).unwrap_or_default().into(),
            ]);
            Ok(())
        };
        let ((), status) = Watcher::quiet(|watcher| {
            scope.map_each(watcher, verify, |session, report, _| show(session.id(), report?))
        })?;
        table.print(&mut app.out)?;
        for log in if self.session.is_none() { store.shared_logs()? } else { Vec::new() } {
            for damage in store.verify_log(&log)?.damage {
                error("damaged", &format!("{log}: {damage} (see `sessionlog repair --routes`)"));
                found = Status::Damaged;
            }
        }
        Ok(status.max(found))
    }
}
