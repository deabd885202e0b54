use indicatif::HumanBytes;
use serde_json::json;
use sessionlog::{ApplyMode, Error, Timestamp};

use super::Apply;
use super::filters::parse_time;
use crate::app::App;
use crate::failure::{Failure, Result, Status};
use crate::terminal::text::counted;
use crate::terminal::{Table, warn};

/// Delete old blobs and background logs from every session
///
/// Events always stay. A session that is being written is skipped, with a warning. A blob that forks share
/// counts in each of them.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionlog purge --before 2026-01-01 --apply")]
pub(super) struct Purge {
    /// Delete what was last written before this day or time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    before: Timestamp,
    #[command(flatten)]
    apply: Apply,
}

impl Purge {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        app.whole_store()?;
        let report = self.apply.store(app)?.purge(self.before, self.apply.mode())?;
        let bytes: u64 = report.purged.iter().map(|it| it.bytes).sum();
        if app.json {
            app.out.json(&json!({
                "tool_result_blobs": report.blob_count(),
                "background_logs": report.log_count(),
                "bytes": bytes,
                "skipped": report.skipped.iter().map(|(id, _)| id).collect::<Vec<_>>(),
                "applied": self.apply.mode() == ApplyMode::Apply,
            }))?;
        } else {
            let mut table = Table::new(&["SESSION", ">BLOBS", ">LOGS", ">SIZE"]);
            for it in &report.purged {
                let (blobs, logs, size) = (it.blobs.len(), it.logs.len(), HumanBytes(it.bytes));
                table.row(
                    [it.session.to_string(), blobs.to_string(), logs.to_string(), size.to_string()]
                        .map(Into::into),
                );
            }
            table.print(&mut app.out)?;
            let (blobs, logs) = (counted(report.blob_count(), "blob"), counted(report.log_count(), "log"));
            let verb = self.apply.verb("Deleted", "Would delete");
            app.out.line(format_args!("{verb} {blobs} and {logs} ({}).", HumanBytes(bytes)))?;
            self.apply.remind(&mut app.out)?;
        }
        for replica in report.purged.iter().filter(|it| it.was_pulled && it.blobs.len() + it.logs.len() > 0) {
            warn(format_args!(
                "{} was pulled from a remote, and a purge is an event. Push it, or the two will diverge once the \
                 remote's copy grows",
                replica.session
            ));
        }
        let mut status = Status::Success;
        for (id, error) in report.skipped {
            match error {
                Error::Locked { .. } => warn(format_args!("skipped: {error}")),
                _ => status = status.max(Failure::from(error).within(id).report()),
            }
        }
        Ok(status)
    }
}
