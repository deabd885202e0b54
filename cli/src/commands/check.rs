use clap::ArgGroup;
use sessionlog::permissions::{Access, Need, Verdict};
use sessionlog_audit::policy;

use crate::app::{App, state_at};
use crate::failure::{Result, Status};
use crate::terminal::verdict_style;
use crate::view::join;

/// Ask whether a command, path, host or tool would be allowed
///
/// Exits with 0 only for `allow`.
#[derive(clap::Args)]
#[command(group(ArgGroup::new("need").required(true)))]
#[command(after_help = "Examples:
  sessionlog check fix-ci --command 'cargo test -q'
  sessionlog check fix-ci --path /etc/hosts --access write --at 40")]
pub(super) struct Check {
    /// The session
    session: String,
    /// A command line, with the files that it redirects
    #[arg(long, group = "need", value_name = "TEXT", allow_hyphen_values = true)]
    command: Option<String>,
    /// An absolute path. If it leads through a link on this machine, its target must be allowed too
    #[arg(long, group = "need", requires = "access")]
    path: Option<String>,
    /// What the path is for: read, write, list, exec or workdir
    #[arg(long, requires = "path", conflicts_with_all = ["command", "host", "tool"])]
    access: Option<Access>,
    /// A host, with or without a port
    #[arg(long, group = "need")]
    host: Option<String>,
    /// The name of a tool
    #[arg(long, group = "need")]
    tool: Option<String>,
    /// By the rules as they stood after event N
    #[arg(long, value_name = "N")]
    at: Option<u64>,
}

impl Check {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let path = self.path.zip(self.access).map(|(path, access)| Need::path(path, access));
        let need = path.or(self.command.map(Need::command)).or(self.host.map(Need::host));
        let need = need.unwrap_or_else(|| Need::tool(self.tool.unwrap_or_default()));
        let state = state_at(&app.open(&self.session)?, self.at)?;
        let check = policy::check(&state, &app.reading()?.machine(&state.settings.workspace_root), &need);
        if app.json {
            app.out.json(&check)?;
        } else {
            app.out.paint(verdict_style(check.verdict), check.verdict)?;
            app.out.line(format_args!(": {}", check.reason))?;
            app.out
                .field("Would allow", join(check.suggested_rules.iter().map(ToString::to_string), "\n"))?;
        }
        Ok(if check.verdict == Verdict::Allow { Status::Success } else { Status::Refused })
    }
}
