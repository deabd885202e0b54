use std::path::PathBuf;

use sessionlog::Durability;
use sessionlog_audit::import::{self, Imported, Importer, Report};

use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::text::{counted, grouped};
use crate::terminal::{Table, Watcher, note};

/// Import Claude Code, Codex and ATIF transcripts
///
/// The files are only read. Importing again appends only what is new.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sessionlog import
  sessionlog import ~/.claude/projects/my-app trajectory.json")]
pub(super) struct Import {
    /// Files, or folders to search [default: the folders where Claude Code and Codex keep their sessions]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Import {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let paths = if self.paths.is_empty() { import::usual_folders()? } else { self.paths };
        let store = app.store_path()?;
        let (report, status) = Watcher::over_bytes("importing", |watcher| {
            let found = import::find(&paths, watcher)?;
            // With nothing to import, no store is created.
            let options = sessionlog::Store::options().read_only(found.is_empty());
            Importer::new(options.durability(Durability::Written).open(store)?).import_found(found, watcher)
        })?;
        let Report { sessions, other_files, .. } = report;
        if other_files > 0 {
            note(format_args!("skipped {} (no transcript)", counted(other_files, "other file")));
        }
        if app.json {
            sessions.iter().try_for_each(|session| app.out.json(session))?;
        } else if status == Status::Success || !sessions.is_empty() {
            print(app, &sessions)?;
        }
        Ok(status)
    }
}

fn print(app: &mut App, imported: &[Imported]) -> Result<()> {
    let mut table = Table::new(&["SESSION", "FORMAT", ">APPENDED", ">SKIPPED", "FILE"]);
    for it in imported.iter().filter(|it| it.appended > 0) {
        let file = it.path.file_name().unwrap_or_default().to_string_lossy().into();
        let cells = [
            it.session_id.to_string(),
            it.format.to_string(),
            grouped(it.appended),
            grouped(it.skipped),
            file,
        ];
        table.row(cells.map(Into::into));
    }
    table.print(&mut app.out)?;
    let events: u64 = imported.iter().map(|it| it.appended).sum();
    Ok(app.out.line(format_args!(
        "{} in {}.",
        counted(events, "new event"),
        counted(imported.len(), "session")
    ))?)
}
