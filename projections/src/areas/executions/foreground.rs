//! Declaring, starting and ending a process.

use serde::{Deserialize, Serialize};

use super::{Background, Job};
use crate::calls::{ToolCall, ToolExecEnd};
use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules};
use crate::schema::marks::is_blank;
use crate::schema::{choices, records};
use crate::turns::TurnState;
use crate::{CallId, Event, ExecutionId, Ordered, SessionState, TurnId};

choices! {
    /// How an execution stands.
    pub enum ExecutionStatus {
        PendingApproval = "pendingApproval", InProgress = "inProgress", Completed = "completed",
        Failed = "failed", Declined = "declined",
    }
}

/// The process of a call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Execution {
    /// Its id.
    pub execution_id: ExecutionId,
    /// What was to be run.
    pub declaration: Option<ExecutionDeclared>,
    /// How it stands.
    pub status: ExecutionStatus,
    /// What it was started with.
    pub input: String,
    /// Its output, exit code and duration.
    pub result: ToolExecEnd,
    /// Whether it is running.
    pub executing: bool,
    /// Whether it has ended.
    pub completed: bool,
    /// Its life after the call returned.
    pub background: Option<Background>,
}

/// What is live of a session's processes. The details are in each call's turn.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Executions {
    /// The processes that were declared or started and have not ended.
    pub jobs: Ordered<Job>,
    /// The turn and call of the latest to end.
    pub last_finished: Option<(TurnId, CallId)>,
}

impl Executions {
    pub(crate) fn end_call(&mut self, turn_id: &TurnId, result: &ToolExecEnd) {
        let is_its = |job: &Job| job.turn_id == *turn_id && job.call_id == result.call_id;
        let in_background = self.jobs.iter().find(|job| is_its(job)).map(|job| job.pid.is_some());
        if in_background.map_or(result.execution_id.is_some(), |in_background| !in_background) {
            self.jobs.retain(|job| !is_its(job));
            self.last_finished = Some((turn_id.clone(), result.call_id.clone()));
        }
    }
}

records! {
    /// Gives a call a fresh execution that awaits approval.
    pub struct ExecutionDeclared {
        /// The execution.
        execution_id: ExecutionId,
        /// Its call.
        tool_call_id: CallId,
        /// The call's tool.
        tool_name: String => not_blank,
        /// The sort of execution.
        kind: String => not_blank,
        /// The program, which is not blank, and its arguments.
        command: Vec<String>,
        /// Where it runs.
        working_directory: String => not_blank,
        ..
        /// What it is for. A `watcher` is never ready.
        intent: String,
        /// What it may change.
        effect: String,
        /// The command, for people.
        command_preview: String,
        /// How long it may take.
        timeout_ms: u64,
        /// How much output is kept.
        output_limit: u64,
    }
    valid |it| {
        ensure!(it.command.first().is_some_and(|program| !is_blank(program)), Invalid, "command: needs a program");
    }

    /// Starts the call and its execution afresh, and uses up its one-time approval.
    ///
    /// Refused if the call was authorised and a deny rule now matches its tool or needs (`forbidden`).
    pub struct ExecutionStarted {
        /// The execution.
        execution_id: ExecutionId,
        /// Its call.
        tool_call_id: CallId,
        /// The call's tool.
        tool_name: String => not_blank,
        /// What it is started with.
        input: String => not_blank,
        ..
    }

    /// Adds to the live view of a process's output, or of its last 8,192 characters if in the background.
    pub struct ExecutionOutput {
        /// The execution.
        execution_id: ExecutionId,
        /// Its call.
        tool_call_id: CallId,
        /// The new text.
        chunk: String => not_empty,
        ..
        /// Which stream it came from.
        stream: String,
    }
}

impl Execution {
    fn new(execution_id: &ExecutionId, call: &ToolCall) -> Self {
        Self {
            execution_id: execution_id.clone(),
            declaration: None,
            status: ExecutionStatus::PendingApproval,
            input: String::new(),
            result: ToolExecEnd::new(&call.call_id, &call.tool_name),
            executing: false,
            completed: false,
            background: None,
        }
    }
}

impl ToolCall {
    /// Hands the call's result to its execution.
    pub(crate) fn end_execution(&mut self) {
        let result = &self.result;
        if let (None, Some(id)) = (&self.execution, &result.execution_id) {
            self.execution = Some(Execution::new(id, self));
        }
        let Some(execution) = &mut self.execution else { return };
        execution.status = match (&result.execution_id, result.execution_status) {
            (Some(id), Some(status)) => {
                execution.execution_id = id.clone();
                status
            }
            _ if execution.status == ExecutionStatus::Declined => ExecutionStatus::Declined,
            _ if result.is_success() => ExecutionStatus::Completed,
            _ => ExecutionStatus::Failed,
        };
        execution.result = result.clone();
        (execution.executing, execution.completed) = (false, true);
    }
}

impl Rules for ExecutionDeclared {
    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.executions.add_job(event, &self.execution_id, &self.tool_call_id, None);
    }

    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.resume(event.sequence);
        let call = turn.update_call(event, &self.tool_call_id, &self.tool_name);
        call.execution =
            Some(Execution { declaration: Some(self.clone()), ..Execution::new(&self.execution_id, call) });
    }
}

impl Rules for ExecutionStarted {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.recheck_deny_rules(&self.tool_call_id)
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.permissions.approved_executions.remove(&self.execution_id);
        state.executions.add_job(event, &self.execution_id, &self.tool_call_id, None);
    }

    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.resume(event.sequence);
        let call = turn.update_call(event, &self.tool_call_id, &self.tool_name);
        call.input.clone_from(&self.input);
        call.result.clear_output();
        call.result.backend.clear();
        if let Some(Execution { execution_id, declaration, .. }) = call.execution.take() {
            let (status, input) = (ExecutionStatus::InProgress, self.input.clone());
            call.execution = Some(Execution {
                declaration,
                status,
                input,
                executing: true,
                ..Execution::new(&execution_id, call)
            });
        }
    }
}

impl Rules for ExecutionOutput {
    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        let call = turn.update_call(event, &self.tool_call_id, "");
        match &mut call.execution {
            Some(Execution { background: Some(background), .. }) => {
                return background.add_output(&self.chunk);
            }
            Some(execution) => execution.result.output.push_str(&self.chunk),
            None => {}
        }
        call.result.output.push_str(&self.chunk);
    }
}
