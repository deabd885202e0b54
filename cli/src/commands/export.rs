use std::path::PathBuf;

use sessionlog_audit::{Redactor, export};

use super::filters::{PricesFile, RisksFile};
use super::ls::Selection;
use crate::app::App;
use crate::failure::{Failure, Result, Status};
use crate::terminal::Watcher;
use crate::terminal::text::counted;

/// Write a session as one file to share, or all of them as a site
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sessionlog export fix-ci --format html -o fix-ci.html
  sessionlog export --all --format html -o site --since 2026-03
  sessionlog export fix-ci --format markdown --redact --redact-pattern 'acme-[0-9]+'")]
pub(super) struct Export {
    /// The session
    #[arg(required_unless_present = "all", conflicts_with_all = SELECTION)]
    session: Option<String>,
    /// Write a site into the folder of -o: an index, and the report of each session that `ls` would list
    #[arg(long, conflicts_with = "session", requires = "output")]
    all: bool,
    /// The kind of file
    #[arg(long, value_enum)]
    format: Format,
    /// Where to write it [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Mask common kinds of keys, tokens and passwords in the exported copy
    #[arg(long)]
    redact: bool,
    /// Also mask what this regular expression matches; may be repeated, and implies --redact
    #[arg(long, value_name = "REGEX")]
    redact_pattern: Vec<String>,
    /// Also mask the names in home paths, and mail addresses; implies --redact
    #[arg(long)]
    redact_personal: bool,
    #[command(flatten)]
    prices: PricesFile,
    #[command(flatten)]
    risks: RisksFile,
    #[command(flatten, next_help_heading = "With --all")]
    selection: Selection,
}

const SELECTION: [&str; 9] =
    ["workspace", "project", "since", "until", "unfinished", "parent", "pending", "archived", "limit"];

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// An interactive report that works offline
    Html,
    /// The state and the timeline as text
    Markdown,
    /// A trajectory for other tools
    Atif,
}

impl Export {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let format = match self.format {
            Format::Html => export::Format::Html,
            Format::Markdown => export::Format::Markdown,
            Format::Atif => export::Format::Atif,
        };
        let is_redacted = self.redact || self.redact_personal || !self.redact_pattern.is_empty();
        let redactor = is_redacted.then(|| Redactor::with_patterns(&self.redact_pattern)).transpose()?;
        let redactor = redactor.map(|it| if self.redact_personal { it.personal() } else { it });
        let options =
            export::Options::new().redact(redactor).prices(self.prices.read()?).risks(self.risks.read()?);
        let store = app.whole_store()?;
        let Some(session) = &self.session else {
            let Some(folder) = self.output.filter(|path| format == export::Format::Html && path != "-")
            else {
                return Err(Failure::usage("--all writes a site: give --format html, and a folder with -o"));
            };
            let query = self.selection.query();
            let (site, status) = Watcher::over_sessions(|watcher| {
                export::save_site(&store, &query, &options, &folder, watcher)
            })?;
            if app.json {
                app.out.json(&site)?;
            } else {
                app.out.line(format_args!(
                    "Wrote {}. Open {}",
                    counted(site.reports, "report"),
                    site.index.display()
                ))?;
            }
            return Ok(status);
        };
        let export = export::Export::new(&store, session, &options)?;
        match self.output.filter(|path| path != "-") {
            Some(path) => export.save(format, &path)?,
            None => export.write(format, app.out.raw())?,
        }
        Ok(Status::Success)
    }
}
