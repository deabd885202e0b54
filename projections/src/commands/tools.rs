//! Ready-made tools with which the model keeps its goal and its todo list.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::desk::{Owner, about};
use super::{Authorize, Call, Decide, Desk, Mail};
use crate::calls::{ToolExecEnd, ToolExecStart};
use crate::goals::{GoalSet, GoalStatus, GoalStatusChanged, goal_rule};
use crate::ledger::{Author, Ledger};
use crate::permissions::{Basis, Verdict};
use crate::refusal::{ensure, refusal};
use crate::rules::Stop;
use crate::tasks::{Task, TaskCompleted, TaskCreated, TaskProgressUpdated, TaskRemoved, TaskStatus};
use crate::{Actor, Batch, Draft, Json, Payload, Refusal};

/// The `kind` of the tasks that the todo list consists of. It leaves all other tasks alone.
const TODO_KIND: &str = "todo";

/// The definitions of `create_goal`, `get_goal` and `update_goal`, to offer to the model.
pub fn goal_tools() -> Vec<Json> {
    let create = json!({
        "objective": {"type": "string", "description": "What is to be achieved."},
        "token_budget": {"type": "integer", "minimum": 1, "description": "Set this only if the user gave one."},
    });
    let update = json!({
        "status": {"type": "string", "enum": ["complete", "blocked"]},
        "note": {"type": "string", "description": "The evidence that it is complete, or what blocks it."},
    });
    vec![
        tool(
            "create_goal",
            "Set a goal to work toward over many turns. Do so only when the user asks for it, and no goal is unfinished.",
            create,
            &["objective"],
        ),
        tool("get_goal", "Read the goal, with its status and what is left of its budget.", json!({}), &[]),
        tool(
            "update_goal",
            "Say that the goal is complete, or that you cannot go on with it.",
            update,
            &["status"],
        ),
    ]
}

/// The definition of `set_todos`, to offer to the model. Its items are the session's tasks of the kind `todo`.
pub fn todo_tool() -> Json {
    let item = json!({
        "type": "object",
        "properties": {
            "title": {"type": "string"},
            "status": {"type": "string", "enum": ["pending", "in_progress", "completed"]},
        },
        "required": ["title", "status"],
    });
    let description =
        "Replace your todo list. Give every item each time, and keep the titles of those that stay.";
    tool("set_todos", description, json!({"todos": {"type": "array", "items": item}}), &["todos"])
}

fn tool(name: &str, description: &str, properties: Value, required: &[&str]) -> Json {
    let input_schema = json!({"type": "object", "properties": properties, "required": required});
    json!({"name": name, "description": description, "input_schema": input_schema}).into()
}

command! {
    /// Runs a call of a ready-made tool: `create_goal`, `get_goal`, `update_goal` or `set_todos`. Its verdict, its
    /// start, its effect and its result are one batch. For any other tool it does nothing, and answers `false`.
    pub struct ApplyTool {
        /// The call, as it was handed out.
        pub call: Call,
    }
}

/// What a tool does, and what it tells the model.
struct Work {
    owner: Owner,
    payloads: Vec<Payload>,
    output: String,
}

impl Decide for ApplyTool {
    type Answer = bool;

    fn mail(&self) -> Mail {
        Mail::Hold
    }

    fn looks_around(&self) -> bool {
        true
    }

    fn decide(self, desk: &mut Desk<'_>) -> Result<bool, Refusal> {
        let call = self.call;
        let run: fn(&Desk<'_>, &str) -> Result<Work, Refusal> = match call.tool_name() {
            "create_goal" => create_goal,
            "get_goal" => get_goal,
            "update_goal" => update_goal,
            "set_todos" => set_todos,
            _ => return Ok(false),
        };
        let open = desk.unchanged(&call)?;
        ensure!(!desk.is_paused(), Conflict, "the goal is paused, so the call {} must wait", call.id());
        let (_, mut check) = desk.check_call(open, &[]);
        // These tools touch nothing outside the session, so they need no grant. A rule about them still holds.
        if (check.verdict, check.basis) == (Verdict::Ask, Basis::Default) {
            check.verdict = Verdict::Allow;
            check.reason = "it changes only the session's own goal or tasks".into();
        }
        if check.verdict != Verdict::Allow || desk.state.pending_for(open).is_some() {
            return desk.decide(Authorize { call, needs: Vec::new() }).map(|_| true);
        }

        desk.write_verdict(open, &check, Vec::new());
        desk.write(about(open, ToolExecStart::new(call.id(), call.tool_name())));
        let input = desk.hand_out(open)?;
        let result = match run(desk, input.input()).and_then(|work| desk.try_out(work)) {
            Ok(Work { owner, payloads, output }) => {
                for payload in payloads {
                    desk.write_for(owner, Draft::new(payload).turn(call.turn_id()).actor(Actor::agent()));
                }
                ToolExecEnd::new("", "").succeeded(true).output(output)
            }
            Err(refusal) => ToolExecEnd::new("", "").succeeded(false).error(refusal.message),
        };
        desk.write_result(&call, result);
        Ok(true)
    }
}

impl Desk<'_> {
    /// Checks that a tool's events would be admitted. A refusal is for the model to hear, and not for the host.
    fn try_out(&self, work: Work) -> Result<Work, Refusal> {
        let agent = Actor::agent();
        if let (Owner::Route, Some(goals)) = (work.owner, self.around.route) {
            for rule in work.payloads.iter().filter_map(goal_rule) {
                if let Err(Stop::Refused(refusal)) = rule.admit_to(goals, Some(&agent)) {
                    return Err(refusal);
                }
            }
        } else if !work.payloads.is_empty() {
            let drafts = work.payloads.iter().map(|payload| Draft::new(payload.clone()).actor(agent.clone()));
            let mut ledger = Ledger::new(self.around.session_id.clone(), self.state.clone());
            ledger
                .stage::<Refusal>(Batch::new(drafts), Author::Host, self.now(), || Ok(Default::default()))?;
        }
        Ok(work)
    }
}

fn arguments<T: DeserializeOwned>(input: &str) -> Result<T, Refusal> {
    serde_json::from_str(input).map_err(|error| refusal!(Invalid, "the arguments are not valid: {error}"))
}

fn create_goal(desk: &Desk<'_>, input: &str) -> Result<Work, Refusal> {
    #[derive(Deserialize)]
    struct Arguments {
        objective: String,
        token_budget: Option<u64>,
    }
    let Arguments { objective, token_budget } = arguments(input)?;
    if let Some(goal) = desk.goals_in_force().1.current.as_ref().filter(|goal| !goal.is_over()) {
        return Err(refusal!(Exists, "there is a goal already, which is {}", goal.status));
    }
    let goal = GoalSet::new(format!("goal-{}", desk.next_sequence()), objective).token_budget(token_budget);
    Ok(Work { owner: Owner::Session, payloads: vec![goal.into()], output: "The goal is set.".into() })
}

fn get_goal(desk: &Desk<'_>, _: &str) -> Result<Work, Refusal> {
    let (owner, goals) = desk.goals_in_force();
    let output = match &goals.current {
        None => "There is no goal.".into(),
        Some(goal) => json!({
            "objective": goal.objective,
            "status": goal.status,
            "note": goal.note,
            "tokens_used": goal.tokens_used.saturating_add(goal.sub_agents_used.tokens),
            "remaining_tokens": goal.remaining_tokens(),
            "remaining_turns": goal.remaining_turns(),
            "remaining_model_calls": goal.remaining_model_calls(),
            "remaining_time_ms": goal.remaining_time_ms(),
        })
        .to_string(),
    };
    Ok(Work { owner, payloads: Vec::new(), output })
}

fn update_goal(desk: &Desk<'_>, input: &str) -> Result<Work, Refusal> {
    #[derive(Deserialize)]
    struct Arguments {
        status: GoalStatus,
        note: Option<String>,
    }
    let Arguments { status, note } = arguments(input)?;
    let (owner, goals) = desk.goals_in_force();
    let goal = goals.current.as_ref().ok_or_else(|| refusal!(NotFound, "there is no goal"))?;
    let changed = GoalStatusChanged::new(&goal.goal_id, status).note(note.unwrap_or_default());
    Ok(Work { owner, payloads: vec![changed.into()], output: format!("The goal is marked {status}.") })
}

fn set_todos(desk: &Desk<'_>, input: &str) -> Result<Work, Refusal> {
    #[derive(Deserialize)]
    struct Arguments {
        todos: Vec<Todo>,
    }
    #[derive(Deserialize)]
    struct Todo {
        title: String,
        status: TaskStatus,
    }
    let Arguments { todos } = arguments(input)?;
    let titles: BTreeSet<&str> = todos.iter().map(|todo| todo.title.trim()).collect();
    ensure!(titles.len() == todos.len(), Invalid, "two items have the same title");
    let (kept, dropped): (Vec<&Task>, Vec<&Task>) = (desk.state.tasks.iter())
        .filter(|task| task.kind == TODO_KIND && task.parent_task_id.is_none())
        .partition(|task| titles.contains(task.title.as_str()));
    let kept: std::collections::BTreeMap<&str, &Task> =
        kept.into_iter().map(|task| (&*task.title, task)).collect();

    let mut payloads: Vec<Payload> =
        dropped.iter().map(|task| TaskRemoved::new(&task.task_id).into()).collect();
    // Items start last, because a session may allow only one to be in progress.
    let mut starts = Vec::new();
    for (index, todo) in todos.iter().enumerate() {
        let (id, status) = match kept.get(todo.title.trim()) {
            Some(task) => (task.task_id.clone(), task.status),
            None => {
                let id = crate::TaskId::from(format!("todo-{}-{index}", desk.next_sequence()));
                payloads.push(TaskCreated::new(&todo.title).task_id(&id).kind(TODO_KIND).into());
                (id, TaskStatus::Pending)
            }
        };
        match todo.status {
            same if same == status => {}
            TaskStatus::Completed => payloads.push(TaskCompleted::new(id).into()),
            TaskStatus::InProgress => starts.push(TaskProgressUpdated::new(id).status(todo.status).into()),
            other => payloads.push(TaskProgressUpdated::new(id).status(other).into()),
        }
    }
    payloads.extend(starts);
    let open = todos.iter().filter(|todo| todo.status != TaskStatus::Completed).count();
    Ok(Work {
        owner: Owner::Session,
        payloads,
        output: format!("The list is saved. Items still open: {open}."),
    })
}
