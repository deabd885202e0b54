//! Processes that outlive their call.

use serde::{Deserialize, Serialize};

use super::Executions;
use crate::refusal::refusal;
use crate::rules::{Admission, Admit, Rules};
use crate::schema::{choices, records};
use crate::turns::TurnState;
use crate::values::keyed;
use crate::{CallId, Event, ExecutionId, Seq, SessionState, TurnId};

const TAIL_CHARS: usize = 8192;

choices! {
    /// How a background process stands. `exited` is final until it is started again.
    #[derive(Default)]
    pub enum BackgroundStatus {
        Starting = "starting", #[default] Running = "running", Ready = "ready", Exited = "exited",
        SupervisionLost = "supervisionLost",
    }
}

/// A process's life in the background.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Background {
    /// How it stands.
    pub status: BackgroundStatus,
    /// Its process id, log and patterns.
    pub start: Option<ExecutionBackgroundStarted>,
    /// The event that started it.
    pub started_at_seq: Option<Seq>,
    /// The end of its output.
    pub output_tail: String,
    /// The size of all its output.
    pub output_bytes: u64,
    /// The event that said it was ready.
    pub ready_at_seq: Option<Seq>,
    /// What showed that.
    pub ready_message: String,
    /// The port that it listens on, or 0.
    pub port: u64,
    /// The event that said it had exited.
    pub exited_at_seq: Option<Seq>,
    /// Its exit code.
    pub exit_code: Option<i64>,
    /// What went wrong.
    pub error: String,
}

impl Background {
    pub(super) fn add_output(&mut self, chunk: &str) {
        self.output_bytes = self.output_bytes.saturating_add(chunk.len() as u64);
        self.output_tail.push_str(chunk);
        if let Some((start, _)) = self.output_tail.char_indices().nth_back(TAIL_CHARS - 1) {
            self.output_tail.drain(..start);
        }
    }
}

/// A process that has not ended: enough to find it again after a restart.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Job {
    /// Its execution.
    pub execution_id: ExecutionId,
    /// Its turn.
    pub turn_id: TurnId,
    /// Its call.
    pub call_id: CallId,
    /// Its process id, once it is in the background.
    pub pid: Option<u64>,
    /// Whether somebody has asked it to stop.
    pub stop_requested: bool,
    /// The signal that they asked for.
    pub last_signal: String,
}

keyed!(Job, execution_id: ExecutionId);

impl Executions {
    pub(super) fn add_job(&mut self, event: &Event, id: &ExecutionId, call_id: &CallId, pid: Option<u64>) {
        let Some(turn_id) = event.turn_id.clone() else { return };
        let (execution_id, call_id) = (id.clone(), call_id.clone());
        self.jobs.upsert(Job {
            execution_id,
            turn_id,
            call_id,
            pid,
            stop_requested: false,
            last_signal: String::new(),
        });
    }
}

records! {
    /// Moves an execution to the background: `starting` if it has patterns to wait for, else `running`.
    pub struct ExecutionBackgroundStarted {
        /// The execution.
        execution_id: ExecutionId,
        /// Its call.
        tool_call_id: CallId,
        /// The call's tool.
        tool_name: String => not_blank,
        /// The process id.
        pid: u64 => positive,
        /// What tells the process from a later one with the same id.
        process_identity: String => not_blank,
        /// The artifact that takes its output.
        log_ref: String => not_blank,
        ..
        /// Its process group.
        process_group: u64,
        /// Who watches it.
        supervisor_id: String,
        /// Output that means it is ready.
        ready_patterns: Vec<String>,
    }

    /// Replaces what is known of a background process's output.
    pub struct ExecutionBackgroundObserved {
        /// The execution.
        execution_id: ExecutionId,
        /// Its call.
        tool_call_id: CallId,
        /// The call's tool.
        tool_name: String => not_blank,
        ..
        /// The end of the output.
        output_tail: String,
        /// The size of all of it.
        output_bytes: u64,
    }

    /// Marks a background process `ready`, unless it has exited.
    pub struct ExecutionBackgroundReady {
        /// The execution.
        execution_id: ExecutionId,
        /// Its call.
        tool_call_id: CallId,
        /// The call's tool.
        tool_name: String => not_blank,
        /// What showed that it is ready.
        message: String => not_blank,
        ..
        /// The port that it listens on.
        port: u64,
    }

    /// Marks a background process `exited`.
    pub struct ExecutionBackgroundExited {
        /// The execution.
        execution_id: ExecutionId,
        /// Its call.
        tool_call_id: CallId,
        /// The call's tool.
        tool_name: String => not_blank,
        ..
        /// Its exit code.
        exit_code: Option<i64>,
        /// What went wrong.
        error: String,
    }

    /// Marks a background process `supervisionLost`, unless it has exited. It may still be running.
    pub struct ExecutionBackgroundLost {
        /// The execution.
        execution_id: ExecutionId,
        /// Its call.
        tool_call_id: CallId,
        /// The call's tool.
        tool_name: String => not_blank,
        /// How it was lost.
        error: String => not_blank,
        ..
    }

    /// Notes on a live job that somebody asked it to stop.
    ///
    /// Refused if the job is unknown or has ended (`not_found`).
    pub struct ExecutionStopRequested {
        /// The execution.
        execution_id: ExecutionId,
        /// The signal.
        signal: String => not_blank,
        ..
    }
}

impl TurnState {
    /// The background record of the call's execution, if it has an execution.
    fn background(&mut self, event: &Event, call_id: &CallId, tool_name: &str) -> Option<&mut Background> {
        Some(
            self.update_call(event, call_id, tool_name)
                .execution
                .as_mut()?
                .background
                .get_or_insert_default(),
        )
    }

    fn live_background(
        &mut self,
        event: &Event,
        call_id: &CallId,
        tool_name: &str,
    ) -> Option<&mut Background> {
        self.background(event, call_id, tool_name)
            .filter(|background| background.status != BackgroundStatus::Exited)
    }
}

impl Rules for ExecutionBackgroundStarted {
    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.executions.add_job(event, &self.execution_id, &self.tool_call_id, Some(self.pid));
    }

    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        let Some(execution) = &mut turn.update_call(event, &self.tool_call_id, &self.tool_name).execution
        else {
            return;
        };
        let is_watcher = execution.declaration.as_ref().is_some_and(|declared| declared.intent == "watcher");
        let waits = !is_watcher && !self.ready_patterns.is_empty();
        execution.background.take_if(|earlier| earlier.status == BackgroundStatus::Exited);
        let background = execution.background.get_or_insert_default();
        background.status = if waits { BackgroundStatus::Starting } else { BackgroundStatus::Running };
        background.start = Some(self.clone());
        background.started_at_seq = Some(event.sequence);
    }
}

impl Rules for ExecutionBackgroundObserved {
    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        if let Some(background) = turn.background(event, &self.tool_call_id, &self.tool_name) {
            background.output_tail.clone_from(&self.output_tail);
            background.output_bytes = self.output_bytes;
        }
    }
}

impl Rules for ExecutionBackgroundReady {
    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        if let Some(background) = turn.live_background(event, &self.tool_call_id, &self.tool_name) {
            background.status = BackgroundStatus::Ready;
            background.ready_at_seq = Some(event.sequence);
            background.ready_message.clone_from(&self.message);
            background.port = self.port;
        }
    }
}

impl Rules for ExecutionBackgroundExited {
    fn apply(&self, state: &mut SessionState, _: &Event) {
        if let Some(job) = state.executions.jobs.remove(&self.execution_id) {
            state.executions.last_finished = Some((job.turn_id, job.call_id));
        }
    }

    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        if let Some(background) = turn.background(event, &self.tool_call_id, &self.tool_name) {
            background.status = BackgroundStatus::Exited;
            background.exited_at_seq = Some(event.sequence);
            background.exit_code = self.exit_code;
            background.error.clone_from(&self.error);
        }
    }
}

impl Rules for ExecutionBackgroundLost {
    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        if let Some(background) = turn.live_background(event, &self.tool_call_id, &self.tool_name) {
            background.status = BackgroundStatus::SupervisionLost;
            background.error.clone_from(&self.error);
        }
    }
}

impl Rules for ExecutionStopRequested {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let id = &self.execution_id;
        cx.state
            .executions
            .jobs
            .get(id)
            .ok_or_else(|| refusal!(NotFound, "there is no live execution {id}"))?;
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        if let Some(job) = state.executions.jobs.get_mut(&self.execution_id) {
            job.stop_requested = true;
            job.last_signal.clone_from(&self.signal);
        }
    }
}
