//! A call as its turn holds it.

use serde::{Deserialize, Serialize};

use super::{Change, OpenCall, Stop, ToolExecEnd};
use crate::executions::Execution;
use crate::turns::{EntryKind, TurnState};
use crate::values::keyed;
use crate::{CallId, Event, Seq};

/// Everything about one call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Its id.
    pub call_id: CallId,
    /// Its tool.
    pub tool_name: String,
    /// Its arguments.
    pub input: String,
    /// Its result; until it is completed, the output so far.
    pub result: ToolExecEnd,
    /// Whether the model has finished asking for it.
    pub declared: bool,
    /// Whether it is running.
    pub executing: bool,
    /// Whether it has its result.
    pub completed: bool,
    /// The last event that changed it.
    pub last_updated_seq: Option<Seq>,
    /// The process that it runs.
    pub execution: Option<Execution>,
}

keyed!(ToolCall, call_id: CallId);

/// Calls that the model made together.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallBatch {
    /// The calls.
    pub call_ids: Vec<CallId>,
    /// The event that grouped them.
    pub sequence: Seq,
}

impl ToolCall {
    /// Whether it is more than a preview.
    pub(crate) fn is_real(&self) -> bool {
        self.declared || self.executing || self.completed || self.execution.is_some()
    }

    pub(crate) fn complete(&mut self) {
        self.executing = false;
        self.completed = true;
    }

    /// Shows the call as ended without a result, unless it has ended already.
    pub(crate) fn stop(&mut self, stop: &Stop) {
        if !self.completed {
            self.complete();
            self.result.succeeded = Some(false);
            self.result.disposition = stop.cause.disposition();
            self.result.error.clone_from(&stop.message);
        }
    }

    fn follow(&mut self, change: Change<'_>) {
        match change {
            Change::Opened => self.completed = false,
            Change::Started => {
                self.executing = true;
                self.completed = false;
            }
            Change::Stopped(stop) | Change::Closed(stop) => self.stop(stop),
            _ => {}
        }
    }

    pub(crate) fn slim(&mut self) {
        let of_execution = self.execution.as_mut().map(|execution| &mut execution.result);
        // An interface shows what these two wrote in place of a diff.
        let keeps_text = matches!(self.tool_name.as_str(), "write" | "mkdir");
        for result in [&mut self.result].into_iter().chain(of_execution) {
            if self.executing {
                result.clear_output();
            } else if self.completed && !keeps_text {
                (result.output, result.error) = Default::default();
            }
        }
    }
}

impl TurnState {
    /// Shows what an event did to the turn's calls.
    pub(crate) fn follow_calls(&mut self, event: &Event) {
        let calls = &mut self.tool_calls;
        self.tracker.apply(event, |open: &OpenCall, change| {
            if let Some(call) = calls.get_mut(&open.call_id) {
                call.follow(change);
            }
        });
    }

    /// Finds or creates a call. A name that is not empty replaces its tool's.
    pub(crate) fn call(&mut self, call_id: &CallId, tool_name: &str) -> &mut ToolCall {
        let call = self.tool_calls.get_or_insert(call_id, || ToolCall {
            call_id: call_id.clone(),
            tool_name: String::new(),
            input: String::new(),
            result: ToolExecEnd::new(call_id, tool_name),
            declared: false,
            executing: false,
            completed: false,
            last_updated_seq: None,
            execution: None,
        });
        if !tool_name.is_empty() {
            tool_name.clone_into(&mut call.tool_name);
        }
        call
    }

    /// [`call`](Self::call), noting that the event changed it.
    pub(crate) fn update_call(&mut self, event: &Event, call_id: &CallId, tool_name: &str) -> &mut ToolCall {
        let call = self.call(call_id, tool_name);
        call.last_updated_seq = Some(event.sequence);
        call
    }

    pub(crate) fn declare_call(&mut self, event: &Event, call_id: &CallId, tool_name: &str, input: &str) {
        let call = self.update_call(event, call_id, tool_name);
        input.clone_into(&mut call.input);
        call.declared = true;
        self.log(EntryKind::Tool, event.sequence, "").call_id = Some(call_id.clone());
    }
}
