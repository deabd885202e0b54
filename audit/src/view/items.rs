//! The mode, goal, requests, tasks and grants as lists of items that can be shown and compared.

use serde::Serialize;
use sessionlog::goals::Goal;
use sessionlog::inbox::Pending;
use sessionlog::permissions::Grant;
use sessionlog::tasks::Task;
use sessionlog::{Event, Keyed, Ordered, Payload, SessionState};

use super::{NOT_RECORDED, actor, join};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Section {
    Mode,
    Goal,
    Pending,
    Tasks,
    Grants,
}

#[derive(Clone, Default, PartialEq, Eq, Serialize)]
pub struct Item {
    pub text: String,
    pub status: &'static str,
    pub detail: String,
    pub parent: Option<String>,
    pub tokens_used: Option<u64>,
    pub token_budget: Option<u64>,
}

impl Section {
    pub const ALL: [Self; 5] = [Self::Mode, Self::Goal, Self::Pending, Self::Tasks, Self::Grants];

    pub fn title(self) -> &'static str {
        match self {
            Self::Mode => "Mode",
            Self::Goal => "Goal",
            Self::Pending => "Waiting for an answer",
            Self::Tasks => "Tasks",
            Self::Grants => "Grants and deny rules",
        }
    }

    /// Its items and their ids.
    pub fn items(self, state: &SessionState) -> Vec<(&str, Item)> {
        let permissions = &state.permissions;
        match self {
            Self::Mode => {
                let (text, detail) = (permissions.mode.to_string(), permissions.source_mode.clone());
                let detail = if detail.is_empty() || detail == text {
                    String::new()
                } else {
                    format!("recorded as {detail}")
                };
                vec![("mode", Item { text, detail, ..Item::default() })]
            }
            Self::Goal => Vec::from_iter(state.goal().map(goal)),
            Self::Pending => state.pending.iter().map(pending).collect(),
            Self::Tasks => state.tasks.iter().map(task).collect(),
            Self::Grants => permissions.grants.iter().map(grant).collect(),
        }
    }

    /// The items that an event may have added or changed, found without walking the others.
    pub fn items_after<'a>(self, event: &Event, state: &'a SessionState) -> Vec<(&'a str, Item)> {
        let (sequence, grants) = (event.sequence, &state.permissions.grants);
        match (self, named_id(&event.payload)) {
            (Self::Pending, _) => {
                newest(&state.pending, |it| it.requested_at_seq == sequence).map(pending).collect()
            }
            (Self::Grants, _) => newest(grants, |it| it.granted_at_seq == sequence).map(grant).collect(),
            (Self::Tasks, Some(id)) => state.tasks.get(id).into_iter().map(task).collect(),
            (Self::Tasks, None) => {
                newest(&state.tasks, |it| it.updated_at_seq == sequence).map(task).collect()
            }
            _ => self.items(state),
        }
    }

    pub fn len(self, state: &SessionState) -> usize {
        match self {
            Self::Mode => 1,
            Self::Goal => state.goal().iter().len(),
            Self::Pending => state.pending.len(),
            Self::Tasks => state.tasks.len(),
            Self::Grants => state.permissions.grants.len(),
        }
    }

    pub fn has(self, state: &SessionState, id: &str) -> bool {
        match self {
            Self::Mode => true,
            Self::Goal => state.goal().is_some_and(|goal| goal.goal_id == id),
            Self::Pending => state.pending.get(id).is_some(),
            Self::Tasks => state.tasks.get(id).is_some(),
            Self::Grants => state.permissions.grants.get(id).is_some(),
        }
    }
}

/// The task, grant or request that an event changes or removes.
pub fn named_id(payload: &Payload) -> Option<&str> {
    Some(match payload {
        Payload::TaskProgressUpdated(it) => it.task_id.as_str(),
        Payload::TaskBlocked(it) => it.task_id.as_str(),
        Payload::TaskCompleted(it) => it.task_id.as_str(),
        Payload::TaskReviewed(it) => it.task_id.as_str(),
        Payload::TaskRemoved(it) => it.task_id.as_str(),
        Payload::GrantRevoked(it) => it.grant_id.as_str(),
        Payload::PermissionResolved(it) => it.request_id.as_str(),
        Payload::ExecutionApprovalResolved(it) => it.request_id.as_str(),
        Payload::QuestionAnswered(it) => it.question_id.as_str(),
        Payload::PromptResolved(it) => it.prompt_id.as_str(),
        Payload::PromptWithdrawn(it) => it.prompt_id.as_str(),
        _ => return None,
    })
}

/// The last items, for as long as they are new, oldest first.
fn newest<T: Keyed>(items: &Ordered<T>, is_new: impl Fn(&T) -> bool) -> impl Iterator<Item = &T> {
    items.iter().rev().take_while(|item| is_new(item)).collect::<Vec<_>>().into_iter().rev()
}

fn goal(goal: &Goal) -> (&str, Item) {
    let verdict = goal.last_verdict.as_ref().map(|it| join([&it.verdict, &it.reason], ": "));
    let item = Item {
        text: goal.objective.clone(),
        status: goal.status.as_str(),
        detail: if goal.note.is_empty() { verdict.unwrap_or_default() } else { goal.note.clone() },
        parent: None,
        tokens_used: Some(goal.tokens_used).filter(|&used| used > 0 || goal.token_budget.is_some()),
        token_budget: goal.token_budget,
    };
    (goal.goal_id.as_str(), item)
}

fn pending(pending: &Pending) -> (&str, Item) {
    let item =
        Item { text: super::request(&pending.request), status: pending.request.kind(), ..Item::default() };
    (pending.id.as_str(), item)
}

fn task(task: &Task) -> (&str, Item) {
    let item = Item {
        text: task.title.clone(),
        status: task.status.as_str(),
        detail: join([&task.block_reason, &task.progress], "; "),
        parent: task.parent_task_id.as_ref().map(ToString::to_string),
        ..Item::default()
    };
    (task.task_id.as_str(), item)
}

fn grant(grant: &Grant) -> (&str, Item) {
    let who =
        grant.actor.as_ref().map_or(format!("(actor {NOT_RECORDED})"), |it| format!("by {}", actor(it)));
    let detail = format!("added {who} at #{}", grant.granted_at_seq);
    (
        grant.grant_id.as_str(),
        Item { text: grant.rule.to_string(), status: grant.effect.as_str(), detail, ..Item::default() },
    )
}
