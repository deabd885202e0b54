//! Every call of a session, for an audit.

mod hooked;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::approval::{Starter, Verdicts};
use super::{CallRecord, Change, Grounds, OpenCall, Outcome, StopCause};
use crate::inbox::{Pending, Request, Resolution};
use crate::permissions::{Basis, CallAuthorized, Machine, Need, Verdict};
use crate::replies::{AssistantReply, BlockKind};
use crate::{CallId, Event, Payload, Projection, SessionState, TurnId};

/// Every call of a session, with what was decided about it and how it ended.
///
/// It folds the session's state as it goes, and asks that state's own gate whether an allow still held when the
/// call started. So an audit that reads it agrees with what the loop would have done.
///
/// ```
/// # use sessionlog_projections::{Draft, Projection, Seq, Timestamp, calls::*};
/// let mut trail = Trail::default(); // or, from a store: reader.project::<Trail>()?
/// trail.apply(&Draft::new(ToolExecStart::new("c1", "sh")).turn("t1").into_event(Seq(1), Timestamp(0)));
/// let call = &trail.calls()[0];
/// assert!(call.may_have_run());
/// assert_eq!(call.approval(), Approval::NotRecorded);
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trail {
    state: SessionState,
    records: Records,
    lost_events: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Records {
    calls: Vec<CallRecord>,
    /// The newest call with each id, as an index into `calls`.
    latest: BTreeMap<TurnId, BTreeMap<CallId, usize>>,
    /// The calls that only a hook has seen so far.
    hooked: BTreeMap<CallId, usize>,
    workspace_root: String,
    is_imported: bool,
}

impl Trail {
    /// The calls, in the order in which the log first named them.
    pub fn calls(&self) -> &[CallRecord] {
        &self.records.calls
    }

    /// The same, by value.
    pub fn into_calls(self) -> Vec<CallRecord> {
        self.records.calls
    }

    /// Where in [`calls`](Self::calls) the newest call with this id in this turn is.
    pub fn position(&self, turn_id: &TurnId, call_id: &CallId) -> Option<usize> {
        self.records.position(turn_id, call_id)
    }

    /// The session's state after the same events.
    pub fn state(&self) -> &SessionState {
        &self.state
    }

    /// How many events damage destroyed. Any of them may have been a call.
    pub fn lost_events(&self) -> u64 {
        self.lost_events
    }

    /// Whether the gate would let a call start, as far as the needs that the log shows.
    fn gate_allows(&self, turn_id: &TurnId, call_id: &CallId, needs: &[Need]) -> bool {
        let call = self.state.open_call(turn_id, call_id);
        call.is_some_and(|call| {
            self.state.gate(&Machine::default()).check_call(call, needs).1.verdict == Verdict::Allow
        })
    }

    /// Judges a call again as it starts, by the state before the start.
    fn judge_start(&mut self, event: &Event, call_id: &CallId) {
        let Some(turn_id) = &event.turn_id else { return };
        let Some(index) = self.position(turn_id, call_id) else { return };
        let (record, open) = (&self.records.calls[index], self.state.open_call(turn_id, call_id));
        let holds = match open {
            // The process of a tool that has started is the same run.
            Some(open) if open.has_started() => true,
            Some(_) if self.state.holds_back_calls() => false,
            Some(_) => !record.rests_on_rules || self.gate_allows(turn_id, call_id, &record.needs),
            None => record.stop.is_none(),
        };
        let record = &mut self.records.calls[index];
        if record.stop.as_ref().is_some_and(|stop| stop.cause == StopCause::Denied) {
            record.verdicts.decide(Verdict::Deny);
        } else if !holds {
            record.verdicts.lapse();
        }
    }

    fn note_verdict(&mut self, event: &Event, verdict: &CallAuthorized) {
        let names_rules = matches!(verdict.basis, Basis::Grant | Basis::DenyRule);
        let ids = verdict.basis_id.split(',').filter(|_| names_rules);
        let rules = ids.filter_map(|id| self.state.permissions.grants.get(id)).cloned().collect();
        let is_reported = verdict.basis == Basis::Reported;
        let turn_id = event.turn_id.clone().unwrap_or_default();
        // A host with a gate of its own may allow what ours would ask about. Ours cannot take that back.
        let rests_on_rules = !is_reported && self.gate_allows(&turn_id, &verdict.call_id, &verdict.needs);

        let call = self.records.find_or_add(event, &verdict.call_id, "");
        if !verdict.needs.is_empty() {
            call.needs.clone_from(&verdict.needs);
        }
        call.rests_on_rules = rests_on_rules;
        call.decide(event, verdict.verdict, Grounds::Verdict(Box::new(verdict.clone()))).rules = rules;
        if is_reported {
            call.verdicts.backdate();
        }
    }

    fn note_request(&mut self, event: &Event, request: Request) {
        let Some(pending) = self.state.pending.get(&crate::Keyed::key(&request)) else { return };
        let (Some(call_id), Some(tool_name)) = (request.call_id(), request.tool_to_allow()) else { return };
        let call = match self.records.asker(pending) {
            Some(index) => &mut self.records.calls[index],
            None if event.turn_id.is_some() => self.records.find_or_add(event, call_id, tool_name),
            None => return,
        };
        // The gate's own verdict has listed all of the call's needs, and a request shows only one.
        if let Some(need) = request.need().filter(|need| !call.needs.contains(need)) {
            call.needs = vec![need];
        }
        call.decide(event, Verdict::Ask, Grounds::Request(request));
    }

    /// Reads an answer by the state before it, which still has the request.
    fn note_answer(&mut self, event: &Event, resolution: Resolution) {
        let Some(pending) = self.state.pending.get(resolution.request_id()) else { return };
        let Some(index) = self.records.asker(pending) else { return };
        let call = &mut self.records.calls[index];
        if resolution.refuses() {
            call.decide(event, Verdict::Deny, Grounds::Answer(resolution));
        } else if pending.request.tool_to_allow().is_some() {
            let open = self.state.open_call(&call.turn_id, &call.call_id);
            call.decide(event, Verdict::Allow, Grounds::Answer(resolution));
            call.rests_on_rules = open.is_some();
            // A yes to a call that has since ended is no yes to running it again.
            let has_ended_since = call.result_sequence > Some(pending.requested_at_seq);
            if has_ended_since || open.is_some_and(|open| !open.is_as_asked(pending)) {
                call.verdicts.lapse();
            }
        }
    }
}

impl Projection for Trail {
    const NAME: &str = "sessionlog-trail";
    const VERSION: u32 = 1;
    const SNAPSHOT: bool = false;

    fn apply(&mut self, event: &Event) {
        match &event.payload {
            Payload::ToolExecStart(start) => self.judge_start(event, &start.call_id),
            Payload::ExecutionStarted(start) => self.judge_start(event, &start.tool_call_id),
            Payload::AssistantReply(reply) => self.records.add_server_calls(event, reply),
            other => {
                if let Some(resolution) = Resolution::of(other) {
                    self.note_answer(event, resolution);
                }
            }
        }
        let records = &mut self.records;
        if self.state.apply_and_tell(event, |call, change| records.follow(event, call, change)).is_err() {
            return;
        }
        match &event.payload {
            Payload::SessionConfigured(configured) => {
                records.workspace_root.clone_from(&configured.workspace_root)
            }
            Payload::ImportProgressed(_) => records.is_imported = true,
            // What a host's own log says of a call is never overruled this way.
            Payload::CallObserved(observed) if records.is_imported => {
                if let Some(index) = records.position(&observed.turn_id, &observed.call_id) {
                    records.calls[index].observe(observed);
                }
            }
            Payload::HookVerdictRecorded(verdict) if records.is_imported => {
                records.note_hook_verdict(event, verdict)
            }
            Payload::HookResultRecorded(result) if records.is_imported => records.note_hook_result(result),
            Payload::SessionForked(_) => records.fork(),
            Payload::Lost(_) => self.lost_events += 1,
            Payload::ExecutionDeclared(process) => {
                let call = records.find_or_add(event, &process.tool_call_id, &process.tool_name);
                if call.decisions.is_empty() {
                    call.needs = vec![Need::argv(&process.command)];
                }
            }
            Payload::ToolExecEnd(result) => {
                records.find_or_add(event, &result.call_id, &result.tool_name).finish(result, event.sequence);
            }
            Payload::CallAuthorized(verdict) => self.note_verdict(event, verdict),
            other => {
                if let Some(request) = Request::of(other) {
                    self.note_request(event, request);
                }
            }
        }
    }
}

impl Records {
    fn position(&self, turn_id: &TurnId, call_id: &CallId) -> Option<usize> {
        self.latest.get(turn_id)?.get(call_id).copied()
    }

    /// The call that a request is about. One that names no turn means the newest call with the id.
    fn asker(&self, pending: &Pending) -> Option<usize> {
        let call_id = pending.request.call_id()?;
        match &pending.turn_id {
            Some(turn_id) => self.position(turn_id, call_id),
            None => self.calls.iter().rposition(|call| call.call_id == *call_id),
        }
    }

    fn follow(&mut self, event: &Event, open: &OpenCall, change: Change<'_>) {
        if let Change::Opened = change {
            return self.open(event, open);
        }
        let Some(index) = self.position(&open.turn_id, &open.call_id) else { return };
        match (change, &event.payload) {
            (Change::Declared, _) => {
                self.set_input(index, open, &open.tool_name, open.input_in(event));
                // The gate takes any new declaration for a change, also one that only repeats the old.
                self.calls[index].verdicts.change_input();
            }
            (Change::Started, Payload::ToolExecStart(start)) => {
                self.set_input(
                    index,
                    open,
                    &start.tool_name,
                    Some(start.input.as_str()).filter(|it| !it.is_empty()),
                );
                self.start(index, Starter::Tool);
            }
            (Change::Started, _) => self.start(index, Starter::Process),
            (Change::Doubted, _) => self.calls[index].doubt(),
            (Change::Stopped(stop) | Change::Closed(stop), _) => self.calls[index].halt(stop),
            _ => {}
        }
    }

    fn open(&mut self, event: &Event, open: &OpenCall) {
        let earlier = self.position(&open.turn_id, &open.call_id);
        let is_declaration =
            matches!(event.payload, Payload::AssistantReply(_) | Payload::ToolCallDeclared(_));
        let Some(earlier) = earlier.map(|index| &mut self.calls[index]) else {
            self.add(event, &open.call_id, &open.tool_name);
            return;
        };
        let Some(end) = earlier.result_sequence.or(earlier.stop.as_ref().map(|stop| stop.sequence)) else {
            // Only a verdict or a request has named it so far.
            if earlier.declared {
                self.add(event, &open.call_id, &open.tool_name);
            } else {
                earlier.declared = true;
                earlier.tool_name.clone_from(&open.tool_name);
            }
            return;
        };
        // A recording can have a result a few lines before its call.
        if is_declaration && self.is_imported && !earlier.declared {
            earlier.declared = true;
            earlier.tool_name.clone_from(&open.tool_name);
            return;
        }
        if is_declaration {
            self.add(event, &open.call_id, &open.tool_name);
            return;
        }
        // It runs again without being declared, so it keeps its input, and the decisions since it ended.
        let spent = earlier.decisions.partition_point(|decision| decision.sequence <= end);
        let (decisions, verdicts) = (earlier.decisions.split_off(spent), earlier.verdicts.for_restart());
        let (input, needs) = (earlier.input.clone(), earlier.needs.clone());
        let call = self.add(event, &open.call_id, &open.tool_name);
        call.input = input;
        call.needs = needs;
        call.decisions = decisions;
        call.verdicts = verdicts;
    }

    fn add(&mut self, event: &Event, call_id: &CallId, tool_name: &str) -> &mut CallRecord {
        let turn_id = event.turn_id.clone().unwrap_or_default();
        let hooked = self.hooked.remove(call_id);
        let index = hooked.unwrap_or(self.calls.len());
        self.latest.entry(turn_id).or_default().insert(call_id.clone(), index);
        let call = self.new_call(event, call_id, tool_name);
        match hooked {
            Some(index) => self.calls[index].become_imported(call),
            None => self.calls.push(call),
        }
        &mut self.calls[index]
    }

    fn new_call(&self, event: &Event, call_id: &CallId, tool_name: &str) -> CallRecord {
        CallRecord {
            call_id: call_id.clone(),
            turn_id: event.turn_id.clone().unwrap_or_default(),
            sequence: event.sequence,
            time: event.time,
            tool_name: tool_name.into(),
            input: String::new(),
            workspace_root: self.workspace_root.clone(),
            needs: Vec::new(),
            observed_needs: Vec::new(),
            directory: String::new(),
            changes: Vec::new(),
            exit_code: None,
            inherited: event.inherited,
            declared: true,
            decisions: Vec::new(),
            // An imported file does not show when a call starts, only that it has ended.
            outcome: if self.is_imported { Outcome::Unknown } else { Outcome::NotStarted },
            result_sequence: None,
            stop: None,
            stopped_late: false,
            never_started: false,
            verdicts: Verdicts::default(),
            rests_on_rules: false,
            hook_verdict: None,
        }
    }

    fn find_or_add(&mut self, event: &Event, call_id: &CallId, tool_name: &str) -> &mut CallRecord {
        match event.turn_id.as_ref().and_then(|turn_id| self.position(turn_id, call_id)) {
            Some(index) => &mut self.calls[index],
            None => {
                let call = self.add(event, call_id, tool_name);
                call.declared = false;
                call
            }
        }
    }

    fn add_server_calls(&mut self, event: &Event, reply: &AssistantReply) {
        for block in reply.blocks.iter().filter(|block| block.kind == BlockKind::ServerCall) {
            let call_id =
                block.call_id.clone().unwrap_or_else(|| format!("server-call-{}", event.sequence).into());
            let call = self.add(event, &call_id, &block.tool_name);
            call.input.clone_from(&block.input);
            call.outcome = Outcome::RanAtProvider;
        }
    }

    fn set_input(&mut self, index: usize, open: &OpenCall, tool_name: &str, input: Option<&str>) {
        let call = &mut self.calls[index];
        let new_input = input.filter(|input| !is_same_input(&call.input, input));
        // To learn the input of a call that was never declared is not to change it.
        let was_known = !call.input.is_empty() || open.input_at_seq.is_some();
        if call.tool_name != tool_name || new_input.is_some() && was_known {
            call.verdicts.change_input();
            call.needs.clear();
        }
        tool_name.clone_into(&mut call.tool_name);
        if let Some(input) = new_input {
            input.clone_into(&mut call.input);
            call.workspace_root.clone_from(&self.workspace_root);
        }
    }

    fn start(&mut self, index: usize, starter: Starter) {
        let call = &mut self.calls[index];
        call.verdicts.start(starter);
        call.outcome = Outcome::Unknown;
        call.stop = None;
    }

    fn fork(&mut self) {
        self.is_imported = false;
        for call in &mut self.calls {
            call.inherited = true;
        }
    }
}

/// Layout and the order of keys make no difference.
fn is_same_input(a: &str, b: &str) -> bool {
    let parse = |text| serde_json::from_str::<serde_json::Value>(text).ok();
    a == b || parse(a).is_some_and(|a| Some(a) == parse(b))
}
