use std::collections::HashMap;

use anstyle::Style;
use serde::Serialize;
use sessionlog::calls::CallPhase;
use sessionlog::goals::Goal;
use sessionlog::inbox::Request;
use sessionlog::permissions::{Grant, PermissionMode};
use sessionlog::tasks::Task;
use sessionlog::usage::Tally;
use sessionlog::{CallId, RequestId, Seq, SessionState, TurnId};

use crate::app::{App, state_at};
use crate::failure::{Result, Status};
use crate::terminal::text::{counted, grouped};
use crate::terminal::{ACCENT, BAD, Cell, DIM, GOOD, Out, PLAIN, Table, WARN, note};
use crate::view::items::{Item, Section};
use crate::view::{self, join, totals};

/// Show the goal, tasks, grants and open calls, now or as they stood
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionlog state fix-ci --at 120")]
pub(super) struct State {
    /// The session
    session: String,
    /// As they stood after event N
    #[arg(long, value_name = "N")]
    at: Option<u64>,
}

/// It holds nothing but what the events say: not even the session's id, which a copy does not share.
#[derive(Serialize)]
struct Json<'a> {
    last_sequence: Option<Seq>,
    permission_mode: PermissionMode,
    source_mode: &'a str,
    title: &'a str,
    #[serde(flatten)]
    settings: &'a sessionlog::session::Settings,
    goal: Option<&'a Goal>,
    goal_history: &'a [Goal],
    tasks: Vec<&'a Task>,
    grants: Vec<&'a Grant>,
    pending: Vec<Pending<'a>>,
    open_calls: Vec<OpenCall<'a>>,
    turns: Vec<&'a sessionlog::turns::TurnRow>,
    runs: Vec<&'a sessionlog::runs::Run>,
    own: &'a Tally,
    inherited: &'a Tally,
    context_fill: &'a Option<sessionlog::usage::ContextFill>,
}

#[derive(Serialize)]
struct Pending<'a> {
    id: &'a RequestId,
    kind: &'static str,
    turn_id: &'a Option<TurnId>,
    requested_at_seq: Seq,
    request: &'a Request,
}

#[derive(Serialize)]
struct OpenCall<'a> {
    call_id: &'a CallId,
    phase: CallPhase,
    turn_id: &'a TurnId,
    tool_name: &'a str,
}

impl State {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let session = app.open(&self.session)?;
        let state = state_at(&session, self.at)?;
        if app.json {
            app.out.json(&json(&state))?;
        } else {
            app.out.field("Session", session.id())?;
            print_facts(&mut app.out, &state)?;
            print_lists(&mut app.out, &state)?;
        }
        if self.at.is_none() && session.has_mail() {
            note("Something was posted that the agent has not taken in yet. This does not show it.");
        }
        Ok(Status::Success)
    }
}

fn json(state: &SessionState) -> Json<'_> {
    let pending = state.pending.iter().map(|it| Pending {
        id: &it.id,
        kind: it.request.kind(),
        turn_id: &it.turn_id,
        requested_at_seq: it.requested_at_seq,
        request: &it.request,
    });
    let open_calls = state.open_calls.iter().map(|it| OpenCall {
        call_id: &it.call_id,
        phase: it.phase,
        turn_id: &it.turn_id,
        tool_name: &it.tool_name,
    });
    Json {
        last_sequence: state.last_sequence,
        permission_mode: state.permissions.mode,
        source_mode: &state.permissions.source_mode,
        title: &state.catalog.title,
        settings: &state.settings,
        goal: state.goal(),
        goal_history: &state.goals.history,
        tasks: state.tasks.iter().collect(),
        grants: state.permissions.grants.iter().collect(),
        pending: pending.collect(),
        open_calls: open_calls.collect(),
        turns: state.turns.iter().collect(),
        runs: state.runs.iter().collect(),
        own: &state.usage.own,
        inherited: &state.usage.inherited,
        context_fill: &state.usage.fill,
    }
}

fn print_facts(out: &mut Out, state: &SessionState) -> Result<()> {
    let last_sequence = state.last_sequence.unwrap_or_default();
    out.field(
        "After",
        format_args!("event {last_sequence}, {}", view::time_in_utc(state.catalog.updated_at)),
    )?;
    out.field("Title", &state.catalog.title)?;
    out.field("Workspace", join(state.settings.roots(), "\n"))?;
    out.field(
        "Parent",
        sessionlog_audit::sessions::parent_id(&state.summary()).map_or("", |id| id.as_str()),
    )?;
    out.field("Model", &state.settings.model)?;
    for (_, mode) in Section::Mode.items(state) {
        let suspended =
            if state.permissions.suspended { "suspended by a repair until a user sets it" } else { "" };
        out.field("Mode", join([&mode.text, &mode.detail, suspended], ", "))?;
    }
    if let Some(turn) = state.turns.last() {
        out.field("Turns", format_args!("{}, the last {}", state.turns.len(), turn.status))?;
    }
    out.field("Usage", totals::in_words(&state.usage.own))?;
    if state.usage.inherited != Tally::default() {
        out.field("Inherited", totals::in_words(&state.usage.inherited))?;
    }
    if let Some(fill) = &state.usage.fill {
        out.field(
            "Context",
            format_args!("{}, {}% full", counted(fill.used_tokens, "token"), fill.basis_points() / 100),
        )?;
    }
    for (_, goal) in Section::Goal.items(state) {
        out.heading("Goal")?;
        out.field("Objective", &goal.text)?;
        out.field("Status", goal.status)?;
        out.field(
            "Tokens",
            join([goal.tokens_used, goal.token_budget].into_iter().flatten().map(grouped), " of "),
        )?;
        out.field("Note", &goal.detail)?;
    }
    Ok(())
}

fn print_lists(out: &mut Out, state: &SessionState) -> Result<()> {
    for section in [Section::Tasks, Section::Grants, Section::Pending] {
        let items = section.items(state);
        let mut table = Table::new(&["ID", "STATUS", "WHAT"]);
        for (depth, (id, item)) in as_tree(&items) {
            let text = "  ".repeat(depth) + &join([&item.text, &item.detail], " · ");
            table.row([
                Cell::styled(id, DIM),
                Cell::styled(item.status, status_style(item.status)),
                text.into(),
            ]);
        }
        if !items.is_empty() {
            out.heading(section.title())?;
        }
        table.print(out)?;
    }
    let mut table = Table::new(&["CALL", "TOOL", "PHASE"]);
    for call in state.open_calls.iter() {
        table.row([Cell::styled(&call.call_id, DIM), (&call.tool_name).into(), call.phase.as_str().into()]);
    }
    if !state.open_calls.is_empty() {
        out.heading("Calls without a result")?;
    }
    Ok(table.print(out)?)
}

/// Each item after its parent, with its depth.
fn as_tree<'a>(items: &'a [(&'a str, Item)]) -> Vec<(usize, &'a (&'a str, Item))> {
    let mut children = HashMap::<Option<&str>, Vec<_>>::new();
    items.iter().rev().for_each(|entry| children.entry(entry.1.parent.as_deref()).or_default().push(entry));
    let mut below =
        |parent, depth| children.remove(&parent).into_iter().flatten().map(move |entry| (depth, entry));
    let (mut stack, mut ordered): (Vec<_>, _) = (below(None, 0).collect(), Vec::new());
    while let Some((depth, entry)) = stack.pop() {
        ordered.push((depth, entry));
        stack.extend(below(Some(entry.0), depth + 1));
    }
    ordered
}

fn status_style(status: &str) -> Style {
    match status {
        "completed" | "allow" => GOOD,
        "blocked" | "deny" => BAD,
        "in_progress" => ACCENT,
        "pending" => PLAIN,
        _ => WARN,
    }
}
