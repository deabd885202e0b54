use sessionlog::SessionId;
use sessionlog_audit::search::{Hit, Query};

use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::text::one_line;
use crate::terminal::{BOLD, DIM, Out, PLAIN, WARN, Watcher, note};
use crate::view;

/// Find text in messages, tool calls and their results
///
/// Exits with 1 if there is no hit.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionlog search 'git push'")]
pub(super) struct Search {
    /// The text, in any letter case
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    text: String,
    /// Search one session only
    #[arg(long)]
    session: Option<String>,
    /// Take the text as a regular expression
    #[arg(long)]
    regex: bool,
}

impl Search {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let query = if self.regex { Query::regex(&self.text) } else { Query::text(&self.text) }?;
        let scope = app.scope(self.session.as_deref())?;
        let mut last_hit: Option<SessionId> = None;
        let ((), status) = Watcher::quiet(|watcher| {
            query.run(&scope, watcher, |hit| {
                let is_first = last_hit.replace(hit.session_id.clone()).as_ref() != Some(&hit.session_id);
                if app.json { app.out.json(&hit) } else { print(&mut app.out, &hit, is_first) }
            })
        })?;
        if last_hit.is_none() {
            let place = if status == Status::Success { "" } else { " in the sessions that could be read" };
            note(format_args!("no hits for {:?}{place}", self.text));
            return Ok(status.max(Status::Refused));
        }
        Ok(status)
    }
}

fn print(out: &mut Out, hit: &Hit, is_first_of_session: bool) -> std::io::Result<()> {
    if is_first_of_session {
        out.paint(BOLD, &hit.session_id)?;
        out.line(format_args!("  {}", one_line(&hit.session_title, 80)))?;
    }
    let (time, title) = (view::time(hit.time), one_line(&hit.event_title, 20));
    out.paint(DIM, format_args!("{:>6}  {time}  {title:<20}  ", hit.sequence))?;
    out.paint(PLAIN, &hit.excerpt[..hit.found.start])?;
    out.paint(WARN, &hit.excerpt[hit.found.clone()])?;
    out.line(&hit.excerpt[hit.found.end..])
}
