use serde_json::json;
use sessionlog::{ApplyMode, LogName, RepairReport};

use super::Apply;
use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::Out;
use crate::view::join;

/// Make a damaged session usable again, keeping every event that can be read
///
/// The damaged files are kept aside. If events were lost, no permission check passes until a user
/// sets the mode again.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionlog repair fix-ci --apply")]
pub(super) struct Repair {
    /// The session's whole id
    #[arg(required_unless_present = "routes")]
    session: Option<String>,
    /// Repair the logs of the routes and of the store instead
    #[arg(long, conflicts_with = "session")]
    routes: bool,
    #[command(flatten)]
    apply: Apply,
}

impl Repair {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let store = self.apply.store(app)?;
        let logs = match &self.session {
            Some(id) => vec![LogName::Session(id.parse()?)],
            None => store.shared_logs()?,
        };
        for log in logs {
            self.report(app, &log, &store.repair_log(&log, self.apply.mode())?)?;
        }
        Ok(Status::Success)
    }

    fn report(&self, app: &mut App, log: &LogName, report: &RepairReport) -> Result<()> {
        if app.json {
            let lost = report.lost.iter().map(|gap| json!({"from": gap.start(), "through": gap.end()}));
            app.out.json(&json!({
                "session_id": self.session,
                "log": log.folder(),
                "damage": report.damage.iter().map(ToString::to_string).collect::<Vec<_>>(),
                "lost": lost.collect::<Vec<_>>(),
                "lost_artifacts": report.lost_artifacts,
                "saved_as": report.saved_as.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
                "applied": self.apply.mode() == ApplyMode::Apply,
            }))?;
        } else if report.is_empty() {
            app.out.line(format_args!(
                "{} needs no repair.",
                self.session.clone().unwrap_or_else(|| log.folder())
            ))?;
        } else {
            self.print(&mut app.out, report)?;
        }
        Ok(())
    }

    fn print(&self, out: &mut Out, report: &RepairReport) -> Result<()> {
        let gaps = report.lost.iter().map(|gap| match (gap.start(), gap.end()) {
            (first, last) if first == last => format!("event {first}"),
            (first, last) => format!("events {first} to {last}"),
        });
        let lost =
            join(gaps.chain(report.lost_artifacts.iter().map(|name| format!("the artifact {name}"))), "\n");
        out.field("Damage", join(report.damage.iter().map(ToString::to_string), "\n"))?;
        out.field(self.apply.verb("Lost", "Would lose"), if lost.is_empty() { "nothing" } else { &lost })?;
        out.field("Kept aside", join(report.saved_as.iter().map(|path| path.to_string_lossy()), "\n"))?;
        if self.apply.mode() == ApplyMode::Apply && !report.lost.is_empty() && !self.routes {
            out.line("A lost event may have been a revocation, so nothing is allowed until a user sets the mode again.")?;
        }
        if !lost.is_empty() {
            out.line(
                "If a remote has what is lost, take that instead of repairing: `pull --verify` restores blobs, and `rm` \
                 and then `pull` the whole session. A repaired session diverges from its remote copy.",
            )?;
        }
        self.apply.remind(out)
    }
}
