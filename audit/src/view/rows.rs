//! A session's events as the rows of a timeline.

use sessionlog::{CallId, Event, Kind, Payload, SessionId, TaskId};

use super::names::Names;
use super::row::{Group, Row};
use super::{given_fields, wording};
use crate::loose;

/// Whether events of this kind are of no interest to someone following the story.
pub fn is_bookkeeping(kind: Kind) -> bool {
    matches!(
        kind,
        Kind::SourceRecord
            | Kind::ImportProgressed
            | Kind::ImportDescribed
            | Kind::ImportCovered
            | Kind::CallObserved
            | Kind::UsageItemized
            | Kind::TurnProviderUsageRecorded
            | Kind::TurnProviderUsageReported
            | Kind::ContextFillRecorded
            | Kind::GoalUsageRecorded
            | Kind::GoalSpendingRecorded
            | Kind::ChildSpendingSeen
            | Kind::RequestSent
            | Kind::ReplyPlaced
            | Kind::StartClaimed
    )
}

/// How the format of a source record starts if a framework adapter of the Python package wrote it.
const ADAPTER_FORMAT_PREFIX: &str = "adapter:";

/// Whether an event holds a framework's own values. Other events say all that a reader needs of them.
pub fn is_adapter_record(event: &Event) -> bool {
    matches!(&event.payload, Payload::SourceRecord(it) if it.format.starts_with(ADAPTER_FORMAT_PREFIX))
}

/// Describes a session's events in order. It remembers what later events leave out: the titles of
/// tasks, and the tools of calls.
pub struct Rows {
    session_id: SessionId,
    task_titles: Names<TaskId>,
    tools: Names<CallId>,
}

impl Rows {
    pub fn new(session_id: &SessionId) -> Self {
        Self { session_id: session_id.clone(), task_titles: Names::default(), tools: Names::default() }
    }

    /// Learns the tools of an event's calls, without describing it.
    pub(crate) fn note_tools(&mut self, event: &Event) {
        match &event.payload {
            Payload::AssistantReply(it) => {
                it.tool_calls().for_each(|(id, call)| self.tools.set(id, &call.tool_name))
            }
            Payload::ToolCallDeclared(it) => self.tools.set(&it.call_id, &it.tool_name),
            _ => {}
        }
    }

    pub fn describe(&mut self, event: &Event) -> Row {
        self.note_tools(event);
        wording::conversation(event)
            .or_else(|| wording::permission(event, &self.tools).map(|row| row.by(event)))
            .or_else(|| wording::question(event))
            .or_else(|| wording::process(event))
            .or_else(|| wording::run(event))
            .or_else(|| wording::goal(event))
            .or_else(|| self.task(event))
            .or_else(|| wording::session(event))
            .unwrap_or_else(|| self.any(event))
    }

    fn task(&mut self, event: &Event) -> Option<Row> {
        let (id, title, what, text) = match &event.payload {
            Payload::TaskCreated(it) => (it.task_id.as_ref()?, &*it.title, "created", &it.notes),
            Payload::TaskProgressUpdated(it) => {
                let what = it.status.map_or("updated", |status| status.as_str());
                (&it.task_id, &*it.title, what, if it.progress.is_empty() { &it.notes } else { &it.progress })
            }
            Payload::TaskBlocked(it) => (&it.task_id, "", "blocked", &it.block_reason),
            Payload::TaskCompleted(it) => (&it.task_id, "", "completed", &it.summary),
            Payload::TaskReviewed(it) => {
                (&it.task_id, "", &*format!("reviewed: {}", it.review_status), &it.review_summary)
            }
            Payload::TaskRemoved(it) => (&it.task_id, "", "removed", &String::new()),
            _ => return None,
        };
        if !title.trim().is_empty() {
            self.task_titles.set(id, title);
        }
        let title = self.task_titles.get(id).unwrap_or(id.as_str());
        Some(Row::new(Group::Plan, format!("Task {}", what.replace('_', " "))).note(title).text(text))
    }

    /// An event with no wording of its own is shown by its name and fields.
    fn any(&self, event: &Event) -> Row {
        let name = event.kind().name();
        let group = match name.split('_').next() {
            Some("goal" | "task" | "plan" | "board" | "checklist") => Group::Plan,
            Some("question" | "grant") => Group::Permission,
            Some("execution" | "tool") => Group::Tool,
            _ if name.starts_with("prompt_") && event.kind() != Kind::PromptCompiled => Group::Permission,
            _ => Group::Other,
        };
        let json = event.to_json(&self.session_id).unwrap_or_default();
        let payload = loose::find(&json, &["payload"]).map_or("", |payload| payload.get());
        Row::new(group, name[..1].to_uppercase() + &name[1..].replace('_', " ")).code(given_fields(payload))
    }
}
