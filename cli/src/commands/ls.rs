use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use sessionlog::goals::GoalStatus;
use sessionlog::session::{Catalog, Parent, Summary};
use sessionlog::{Archived, ListedSession, ProjectId, Seq, SessionId, Timestamp};

use sessionlog_audit::sessions;

use super::parse_time;
use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::text::grouped;
use crate::terminal::{BAD, Cell, DIM, Table, note};
use crate::view::{self, join, totals};

/// List sessions, the most recently active first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionlog ls --workspace \"$PWD\" --since 2026-01-01")]
pub(super) struct Ls {
    /// Only those whose main root is exactly this
    #[arg(long, value_name = "DIR")]
    workspace: Option<String>,
    /// Only those of this project
    #[arg(long, value_name = "ID")]
    project: Option<String>,
    /// Only those active since this day or time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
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
        let sessions = self.list(app)?;
        let mut table =
            Table::new(&["SESSION", "ACTIVE (UTC)", ">CALLS", ">COST", "WORKSPACE", "STATE", "TITLE"]);
        for ListedSession { id, summary, .. } in &sessions {
            match summary {
                Ok(summary) if app.json => app.out.json(&json(id, summary))?,
                Err(error) if app.json => {
                    app.out.json(&serde_json::json!({"session_id": id, "error": error.to_string()}))?
                }
                Ok(summary) => table.row(cells(id, summary)),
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

    fn list(self, app: &App) -> Result<Vec<ListedSession>> {
        let mut query = sessions::Query::default();
        query.workspace = self.workspace;
        query.project = self.project;
        query.since = self.since;
        query.parent = self.parent;
        query.pending = self.pending;
        query.archived = self.archived;
        query.pinned_first = self.pinned_first;
        query.limit = self.limit;
        Ok(query.run(&app.reading()?)?)
    }
}

fn json<'a>(session_id: &'a SessionId, summary: &'a Summary) -> Row<'a> {
    let Summary { last_sequence, message_count, goal_status, pending_count, .. } = *summary;
    let Summary { workspace_root, project_id, catalog, parent, model, own, .. } = summary;
    Row {
        session_id,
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

fn cells(id: &SessionId, summary: &Summary) -> [Cell; 7] {
    let flags = [
        (summary.catalog.pinned, "pinned"),
        (summary.catalog.archived, "archived"),
        (summary.pending_count > 0, "waiting"),
    ];
    let flags = flags.iter().filter(|(is_set, _)| *is_set).map(|(_, word)| *word);
    let folder = summary.workspace_root.rsplit(['/', '\\']).find(|name| !name.is_empty()).unwrap_or("");
    let child_mark = if sessions::parent_id(summary).is_some() { "↳" } else { "" };
    [
        id.into(),
        Cell::styled(format!("{:.16}", view::time(summary.catalog.last_active_at)), DIM),
        grouped(summary.own.tool_calls).into(),
        totals::dollars(&summary.own).into(),
        Cell::styled(crate::terminal::text::one_line(folder, 20), DIM),
        join(flags.chain(summary.goal_status.map(GoalStatus::as_str)), ", ").into(),
        join([child_mark, summary.display_title()], " ").into(),
    ]
}
