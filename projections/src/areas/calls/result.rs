//! A call's result.

use std::collections::BTreeMap;

use crate::artifacts::BlobRef;
use crate::executions::ExecutionStatus;
use crate::files::{ObservedResource, Write};
use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules};
use crate::schema::marks::is_blank;
use crate::schema::{choices, records};
use crate::turns::{Part, TurnState};
use crate::{CallId, Event, ExecutionId, HandoffId, Json, SessionId, SessionState, TurnId};

choices! {
    /// How a call came to its result.
    #[derive(Default)]
    pub enum Disposition {
        #[default] Ran = "ran",
        Denied = "denied",
        Canceled = "canceled",
        NotStarted = "not_started",
        /// It was interrupted. A real result may still replace this one.
        OutcomeUnknown = "outcome_unknown",
    }
}

records! {
    /// Closes a call with its result, and completes its execution. The call need not have been declared,
    /// and one that was stopped without a result still takes one.
    ///
    /// Refused if the call has a result and was not started again, unless a real result replaces
    /// `outcome_unknown` (`conflict`); or without `succeeded`, output, error or blob, with an execution id but
    /// no status, or with a `reused_from_*` field but not the ones above it (`invalid`).
    pub struct ToolExecEnd {
        /// The call.
        call_id: CallId,
        /// Its tool.
        tool_name: String => not_blank,
        ..
        /// Whether it worked. If absent, it did if there is output and no error.
        succeeded: Option<bool>,
        /// How it came to this result; `ran` by default.
        disposition: Disposition,
        /// What it gave.
        #[read(body)] output: String,
        /// What went wrong.
        #[read(body)] error: String,
        /// The whole output, if it is large.
        output_blob: Option<BlobRef>,
        /// The whole error, if it is large.
        error_blob: Option<BlobRef>,
        /// Whether `output` is cut short.
        output_truncated: bool,
        /// Whether `error` is cut short.
        error_truncated: bool,
        /// Images and other content, which follow the output.
        parts: Vec<Part>,
        /// The result for programs.
        structured_result: Option<Json>,
        /// The error for programs.
        error_detail: Option<ErrorDetail>,
        /// The sort of failure.
        failure_class: String,
        /// The sort of tool.
        tool_kind: String,
        /// Where it ran.
        backend: String,
        /// The process that it ran.
        execution_id: Option<ExecutionId>,
        /// How that ended.
        execution_status: Option<ExecutionStatus>,
        /// Its exit code.
        exit_code: Option<i64>,
        /// How long it took.
        duration_ms: u64,
        /// What the command did, in words.
        command_actions: Vec<String>,
        /// The delegation that it made.
        handoff_id: Option<HandoffId>,
        /// The call that it retries.
        retry_of_call_id: Option<CallId>,
        /// The call whose result it reuses.
        reused_from_call_id: Option<CallId>,
        /// That call's session.
        reused_from_session_id: Option<SessionId>,
        /// That call's turn.
        reused_from_turn_id: Option<TurnId>,
        /// Where in a file its changes start.
        mutation_ranges: Vec<MutationRange>,
        /// The file that it wrote.
        write_mutation: Option<Write>,
        /// The files that it wrote, if several.
        write_mutations: Vec<Write>,
        /// The files and directories that it read.
        observed_resources: Vec<ObservedResource>,
    }
    valid |it| {
        let has_status = it.execution_id.is_none() || it.execution_status.is_some();
        ensure!(has_status, Invalid, "execution_id needs execution_status");
        let from = [it.reused_from_turn_id.is_some(), it.reused_from_session_id.is_some(), it.reused_from_call_id.is_some()];
        ensure!(from.is_sorted(), Invalid, "reused_from_turn_id needs reused_from_session_id, which needs reused_from_call_id");
        ensure!(it.succeeded.is_some() || it.has_output() || it.has_error(), Invalid, "needs succeeded, output or error");
    }

    /// An error that a program can act on.
    pub struct ErrorDetail {
        /// What kind of error it is, without white space.
        code: String => not_blank,
        /// The error in words.
        message: String => not_blank,
        ..
        /// Whether trying again could help.
        retryable: bool,
        /// What to do about it, without white space.
        recovery: String,
        /// Particulars. Keys are not empty and have no white space.
        fields: BTreeMap<String, String>,
    }
    valid |it| {
        let mut words = it.fields.keys().chain([&it.code, &it.recovery]);
        let one_word_each = !words.any(|word| word.contains(char::is_whitespace)) && !it.fields.contains_key("");
        ensure!(one_word_each, Invalid, "code, recovery and the keys of fields must each be one word");
    }

    /// Where a change starts. The two lines are never both 0.
    pub struct MutationRange {
        /// The line before the change.
        #[read(or_default)] old_start_line: u64,
        /// The line after it.
        #[read(or_default)] new_start_line: u64,
        ..
    }
    valid |it| {
        ensure!(it.old_start_line > 0 || it.new_start_line > 0, Invalid, "the start lines must not both be 0");
    }
}

impl ToolExecEnd {
    /// Whether the call worked.
    pub fn is_success(&self) -> bool {
        self.succeeded.unwrap_or_else(|| self.has_output() && !self.has_error())
    }

    fn has_output(&self) -> bool {
        !is_blank(&self.output) || self.output_blob.is_some() || !self.parts.is_empty()
    }

    fn has_error(&self) -> bool {
        !is_blank(&self.error) || self.error_blob.is_some()
    }

    pub(crate) fn clear_output(&mut self) {
        (self.output, self.output_blob, self.output_truncated) = Default::default();
        (self.error, self.error_blob, self.error_truncated) = Default::default();
    }
}

impl Rules for ToolExecEnd {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let Some(turn_id) = cx.turn_id else { return Ok(()) };
        let key = (turn_id.clone(), self.call_id.clone());
        if cx.state.open_calls.contains(&key) || cx.state.stopped.calls.contains(&key) {
            return Ok(());
        }
        let is_new = cx.outline()?.finished.takes(turn_id, self);
        ensure!(is_new, Conflict, "the call {} already has a result", self.call_id);
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        let Some(turn_id) = &event.turn_id else { return };
        state.count_message(event);
        state.executions.end_call(turn_id, self);
    }

    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        let call = turn.update_call(event, &self.call_id, &self.tool_name);
        call.result = self.clone().succeeded(self.is_success());
        call.complete();
        call.end_execution();
    }
}
