use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use sessionlog::goals::GoalStatus;
use sessionlog::session::{Catalog, Parent, Summary};
use sessionlog::{Archived, ProjectId, Seq, SessionId};

use sessionlog_audit::sessions::{self, Listed, Unfinished};

use super::filters::Narrow;
use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::text::grouped;
use crate::terminal::{BAD, Cell, DIM, Table, note};
use crate::view::{self, join, totals};

/// List sessions, the most recently active first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionlog ls --workspace \"$PWD\" --since 2026-01-01")]
pub(super) struct Ls {
    #[command(flatten)]
    selection: Selection,
}

/// Which sessions are meant.
#[derive(clap::Args)]
pub(super) struct Selection {
    /// Only those whose main root is exactly this
    #[arg(long, value_name = "DIR")]
    workspace: Option<String>,
    #[command(flatten)]
    narrow: Narrow,
    /// Only those with an open goal, task, call or request
    #[arg(long)]
    unfinished: bool,
    /// Only the sub-agents and forks of this session
    #[arg(long, value_name = "SESSION")]
    parent: Option<String>,
    /// Only those that wait for an answer
    #[arg(long)]
    pending: bool,
    /// What to do with archived sessions
    #[arg(long, value_name = "WHICH", default_value = "exclude", num_args = 0..=1, default_missing_value = "only")]
    #[arg(value_parser = PossibleValuesParser::new(["exclude", "include", "only"]).map(|word| archived(&word)))]
    archived: Archived,
    /// Put pinned sessions first
    #[arg(long)]
    pinned_first: bool,
    /// At most this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

fn archived(word: &str) -> Archived {
    match word {
        "include" => Archived::Include,
        "only" => Archived::Only,
        _ => Archived::Exclude,
    }
}

#[derive(Serialize)]
struct Row<'a> {
    session_id: &'a SessionId,
    last_sequence: Option<Seq>,
    workspace_root: &'a str,
    project_id: &'a Option<ProjectId>,
    project: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    unfinished: &'a Option<Unfinished>,
    #[serde(flatten)]
    catalog: &'a Catalog,
    parent: &'a Option<Parent>,
    model: &'a str,
    message_count: u64,
    goal_status: Option<GoalStatus>,
    pending_count: u64,
    #[serde(serialize_with = "totals::as_json")]
    own: &'a sessionlog::usage::Tally,
}

impl Ls {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let sessions = self.selection.query().run(&app.whole_store()?)?;
        let mut table =
            Table::new(&["SESSION", "ACTIVE (UTC)", ">CALLS", ">COST", "PROJECT", "STATE", "TITLE"]);
        for listed @ Listed { id, summary, .. } in &sessions {
            match summary {
                Ok(summary) if app.json => app.out.json(&json(listed, summary))?,
                Err(error) if app.json => {
                    app.out.json(&serde_json::json!({"session_id": id, "error": error.to_string()}))?
                }
                Ok(summary) => table.row(cells(listed, summary)),
                Err(error) => {
                    let known = [id.as_str(), "", "", "", ""].map(Cell::from);
                    table.row(
                        known.into_iter().chain([Cell::styled("unreadable", BAD), error.to_string().into()]),
                    );
                }
            }
        }
        if sessions.is_empty() && !app.json {
            note(format_args!("no sessions found in {}", app.store_path()?.display()));
        }
        table.print(&mut app.out)?;
        Ok(Status::Success)
    }
}

impl Selection {
    pub(super) fn query(self) -> sessions::Query {
        let mut query = sessions::Query::default();
        query.workspace = self.workspace;
        query.project = self.narrow.project;
        query.since = self.narrow.since;
        query.until = self.narrow.until;
        query.unfinished = self.unfinished;
        query.parent = self.parent;
        query.pending = self.pending;
        query.archived = self.archived;
        query.pinned_first = self.pinned_first;
        query.limit = self.limit;
        query
    }
}

fn json<'a>(listed: &'a Listed, summary: &'a Summary) -> Row<'a> {
    let Summary { last_sequence, message_count, goal_status, pending_count, .. } = *summary;
    let Summary { workspace_root, project_id, catalog, parent, model, own, .. } = summary;
    Row {
        session_id: &listed.id,
        project: &listed.project,
        unfinished: &listed.unfinished,
        last_sequence,
        workspace_root,
        project_id,
        catalog,
        parent,
        model,
        message_count,
        goal_status,
        pending_count,
        own,
    }
}

fn cells(listed: &Listed, summary: &Summary) -> [Cell; 7] {
    let flags = [
        (summary.catalog.pinned, "pinned"),
        (summary.catalog.archived, "archived"),
        (summary.pending_count > 0, "waiting"),
    ];
    let flags = flags.iter().filter(|(is_set, _)| *is_set).map(|(_, word)| *word);
    let state = match &listed.unfinished {
        Some(open) => format!("open: {open}"),
        None => join(flags.chain(summary.goal_status.map(GoalStatus::as_str)), ", "),
    };
    let child_mark = if sessions::parent_id(summary).is_some() { "↳" } else { "" };
    [
        (&listed.id).into(),
        Cell::styled(format!("{:.16}", view::time(summary.catalog.last_active_at)), DIM),
        grouped(summary.own.tool_calls).into(),
        totals::dollars(&summary.own).into(),
        Cell::styled(crate::terminal::text::one_line(&listed.project, 20), DIM),
        state.into(),
        join([child_mark, summary.display_title()], " ").into(),
    ]
}
