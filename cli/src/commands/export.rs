use std::path::PathBuf;

use sessionlog_audit::{Redactor, export};

use crate::app::App;
use crate::failure::{Result, Status};

/// Write a session as one file to share
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sessionlog export fix-ci --format html -o fix-ci.html
  sessionlog export fix-ci --format markdown --redact --redact-pattern 'acme-[0-9]+'")]
pub(super) struct Export {
    /// The session
    session: String,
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
}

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
        let is_redacted = self.redact || !self.redact_pattern.is_empty();
        let redactor = is_redacted.then(|| Redactor::with_patterns(&self.redact_pattern)).transpose()?;
        let export = export::Export::new(&app.reading()?, &self.session)?.redact(redactor);
        match self.output.filter(|path| path != "-") {
            Some(path) => export.save(format, &path)?,
            None => export.write(format, app.out.raw())?,
        }
        Ok(Status::Success)
    }
}
