use sessionlog_audit::calls::Outcome;
use sessionlog_audit::files::{Change, File, Query};

use super::filters::Narrow;
use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::text::grouped;
use crate::terminal::{ACCENT, BAD, Cell, DIM, GOOD, Out, PLAIN, Table, Watcher, note};
use crate::view::{self, join};

/// List the files that were changed, or show one's changes with their diffs
///
/// It sees the agents' file tools, and not what a shell command writes.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sessionlog files --since 2026-03\n  sessionlog files src/cart.rs")]
pub(super) struct Files {
    /// Show each change to this file, or to those in this folder. The end of a path will do
    path: Option<String>,
    /// One session [default: all of them]
    #[arg(long)]
    session: Option<String>,
    /// Show each change, though no path is given
    #[arg(long)]
    diff: bool,
    #[command(flatten)]
    narrow: Narrow,
}

impl Files {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let has_diffs = self.diff || self.path.is_some();
        let here = std::env::current_dir().unwrap_or_default();
        let path = self.path.map(|path| if path == "." { here.to_string_lossy().into() } else { path });
        let query = path.iter().fold(Query::new().diffs(has_diffs), |query, path| query.path(path));
        let scope = self.narrow.scope(app, self.session.as_deref())?;
        let (files, status) = Watcher::over_sessions(|watcher| query.run(&scope, watcher))?;
        if files.is_empty() {
            note(
                "no file tool is recorded to have changed such a file; what shell commands write is not seen",
            );
        } else if app.json {
            files.iter().try_for_each(|file| app.out.json(file))?;
        } else if has_diffs {
            files.iter().try_for_each(|file| print_changes(&mut app.out, file))?;
        } else {
            print_list(&mut app.out, &files)?;
        }
        Ok(status)
    }
}

fn print_list(out: &mut Out, files: &[File]) -> Result<()> {
    let mut table =
        Table::new(&["LAST (UTC)", "BY SESSION", ">CHANGES", ">ADDED", ">REMOVED", "FILE"]).uncut();
    for file in files {
        let sum = |lines: fn(&Change) -> usize| grouped(file.calls.iter().map(lines).sum::<usize>() as u64);
        let last = file.calls.last().map(|change| view::time(change.time)).unwrap_or_default();
        table.row([
            Cell::styled(format!("{last:.16}"), DIM),
            Cell::styled(&file.last_session_id, DIM),
            grouped(file.changes as u64).into(),
            Cell::styled(sum(|change| change.lines_added), GOOD),
            Cell::styled(sum(|change| change.lines_removed), BAD),
            (&file.path).into(),
        ]);
    }
    Ok(table.print(out)?)
}

fn print_changes(out: &mut Out, file: &File) -> Result<()> {
    out.heading(&file.path)?;
    for change in &file.calls {
        let Change { action, tool, session_id, call_id, outcome, .. } = change;
        let doubt = if *outcome == Outcome::Succeeded {
            String::new()
        } else {
            format!("outcome {}", outcome.words())
        };
        let facts = [
            view::time_in_utc(change.time),
            format!("{action} by {tool}"),
            format!("{session_id} {call_id}"),
            doubt,
        ];
        out.paint(ACCENT, format_args!("{}\n", join(facts, " · ")))?;
        for line in change.diff.iter().flat_map(|diff| diff.lines()) {
            let style = match line.bytes().next() {
                Some(b'+') => GOOD,
                Some(b'-') => BAD,
                Some(b'@') => DIM,
                _ => PLAIN,
            };
            out.paint(style, format_args!("{line}\n"))?;
        }
    }
    Ok(())
}
