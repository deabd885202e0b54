use std::path::PathBuf;

use sessionlog::Durability;
use sessionlog_audit::import::{self, Imported, Importer, Report};

use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::text::{counted, grouped};
use crate::terminal::{Table, Watcher, note};

/// Import the transcripts of Claude Code, Codex, pi, Gemini CLI, Copilot CLI and OpenCode, and ATIF
///
/// The files are only read. Importing again appends only what is new.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sessionlog import
  sessionlog import ~/.claude/projects/my-app trajectory.json
  sessionlog import --refresh")]
pub(super) struct Import {
    /// Files, or folders to search [default: the folders where these agents keep their sessions]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Read again what an older importer read, into sessions that supersede the old ones [default: all such files]
    #[arg(long)]
    refresh: bool,
}

impl Import {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let (paths, listed) = match self.paths {
            paths if !paths.is_empty() => (paths, Status::Success),
            _ if self.refresh => {
                let store = app.reading()?;
                Watcher::over_sessions(|watcher| import::outdated_files(&store, watcher))?
            }
            _ => (import::usual_folders()?, Status::Success),
        };
        let store = app.store_path()?;
        let (report, status) = Watcher::over_bytes("importing", |watcher| {
            let found = import::find(&paths, watcher)?;
            // With nothing to import, no store is created.
            let options = sessionlog::Store::options().read_only(found.is_empty());
            let importer = Importer::new(options.durability(Durability::Written).open(store)?);
            importer.refresh(self.refresh).import_found(found, watcher)
        })?;
        let Report { sessions, other_files, novelties, outdated_sessions, .. } = report;
        for novelty in novelties {
            note(format_args!("note: {novelty}"));
        }
        if outdated_sessions > 0 {
            let sessions = counted(outdated_sessions, "session");
            note(format_args!(
                "note: an older importer read {sessions}. `sessionlog import --refresh` reads them better"
            ));
        }
        if other_files > 0 {
            note(format_args!("skipped {} (no transcript)", counted(other_files, "other file")));
        }
        if app.json {
            sessions.iter().try_for_each(|session| app.out.json(session))?;
        } else if status == Status::Success || !sessions.is_empty() {
            print(app, &sessions)?;
        }
        Ok(status.max(listed))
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
    for it in imported {
        if let Some(old) = &it.supersedes {
            app.out.line(format_args!(
                "{} supersedes {old}, which is archived and no longer counted.",
                it.session_id
            ))?;
        }
    }
    let events: u64 = imported.iter().map(|it| it.appended).sum();
    Ok(app.out.line(format_args!(
        "{} in {}.",
        counted(events, "new event"),
        counted(imported.len(), "session")
    ))?)
}
