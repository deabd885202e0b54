//! Following a session's events to every call in it.

use std::collections::HashMap;

use sessionlog::calls::OpenCall;
use sessionlog::inbox::{PromptDecision, Request};
use sessionlog::permissions::{Basis, CallAuthorized, Need, PermissionDecision, PermissionScope, Verdict};
use sessionlog::replies::BlockKind;
use sessionlog::{CallId, Event, Payload, Projection, Reader, RequestId, SessionState, TurnId};

use super::approval::Cover;
use super::call::{Call, Cancellation, Decision, Outcome};
use super::tools;
use crate::Result;
use crate::view::{self, NOT_RECORDED};

/// A fold that follows the session's state, and takes from it what counts as a call.
#[derive(Default)]
pub(crate) struct Trail {
    pub(crate) state: SessionState,
    pub(crate) calls: Vec<Call>,
    /// Events that damage destroyed. Any of them may have been a call.
    pub(crate) lost_events: u64,
    /// The newest call with each id, as an index into `calls`.
    latest: HashMap<(TurnId, CallId), usize>,
}

impl Trail {
    pub(crate) fn of(reader: &Reader) -> Result<Self> {
        let mut trail = Self::default();
        for event in reader.replay(sessionlog::Filter::new())? {
            trail.apply(&event?);
        }
        Ok(trail)
    }

    /// The index of the call that an event of this turn means by this id.
    pub(crate) fn find(&self, event: &Event, call_id: &CallId) -> Option<usize> {
        self.latest.get(&(event.turn_id.clone()?, call_id.clone())).copied()
    }

    fn find_open(&self, open: &OpenCall) -> Option<usize> {
        self.latest.get(&(open.turn_id.clone(), open.call_id.clone())).copied()
    }

    pub(crate) fn apply(&mut self, event: &Event) {
        // An answer removes its request from the state, so it has to be read first.
        self.note_answer(event);
        let counted = |state: &SessionState| state.usage.own.tool_calls + state.usage.inherited.tool_calls;
        let (counted_before, known_before) = (counted(&self.state), self.calls.len());
        let open_before = self.state.open_calls.len();
        self.state.apply(event);
        if self.state.open_calls.len() < open_before && !matches!(event.payload, Payload::ToolExecEnd(_)) {
            self.note_cancellations(event);
        }
        self.note_server_calls(event);
        let opened = (counted(&self.state).saturating_sub(counted_before) as usize)
            .saturating_sub(self.calls.len() - known_before);
        let opened: Vec<OpenCall> = self.state.open_calls.iter().rev().take(opened).cloned().collect();
        for call in opened.iter().rev() {
            match (call.input_in(event), self.find(event, &call.call_id)) {
                (None, Some(earlier)) => self.reopen(event, call, earlier),
                (input, _) => _ = self.add(event, &call.call_id, &call.tool_name, input.unwrap_or("")),
            }
        }
        self.note_progress(event);
    }

    /// A call that is opened again without being declared keeps its input, and the decisions since it ended.
    fn reopen(&mut self, event: &Event, open: &OpenCall, earlier: usize) {
        let earlier = &mut self.calls[earlier];
        let end = earlier.result_sequence.or(earlier.canceled.as_ref().map(|it| it.sequence));
        let spent = earlier.decisions.partition_point(|decision| Some(decision.sequence) < end);
        let kept = (earlier.needs.clone(), earlier.decisions.split_off(spent), earlier.cover.for_restart());
        let input = earlier.input.clone();
        let call = self.add(event, &open.call_id, &open.tool_name, &input);
        (call.needs, call.decisions, call.cover) = kept;
    }

    fn note_cancellations(&mut self, event: &Event) {
        for call in &mut self.calls {
            let is_unfinished = call.declared
                && call.result_sequence.is_none()
                && matches!(call.outcome, Outcome::NotStarted | Outcome::Unknown);
            if is_unfinished && self.state.open_call(&call.turn_id, &call.call_id).is_none() {
                let (by, may_have_run) = (event.kind().name(), call.may_have_run());
                call.canceled = Some(Cancellation { sequence: event.sequence, by, may_have_run });
                call.outcome = Outcome::Canceled;
                call.cover.end(false);
            }
        }
    }

    /// Follows the open calls that a reply declared again, or that an edit rewrote.
    fn note_rewrites(&mut self, event: &Event) {
        let changed = self.state.open_calls.iter().filter(|call| call.changed_at_seq == event.sequence);
        for open in &changed.cloned().collect::<Vec<_>>() {
            if let Some(index) = self.find_open(open) {
                self.set_input(index, &open.tool_name, open.input_in(event).unwrap_or(""));
            }
        }
    }

    fn add(&mut self, event: &Event, call_id: &CallId, tool: &str, input: &str) -> &mut Call {
        let turn_id = event.turn_id.clone().unwrap_or_else(|| "".into());
        self.latest.insert((turn_id.clone(), call_id.clone()), self.calls.len());
        self.calls.push_mut(Call {
            call_id: call_id.clone(),
            turn_id,
            sequence: event.sequence,
            time: event.time,
            tool: tool.into(),
            input: input.into(),
            needs: tools::needs(tool, input, &self.state.settings.workspace_root),
            inherited: event.inherited,
            declared: true,
            decisions: Vec::new(),
            // An imported file does not show when a call starts, only that it has ended.
            outcome: if self.state.import.is_some() { Outcome::Unknown } else { Outcome::NotStarted },
            result_sequence: None,
            canceled: None,
            cover: Cover::default(),
        })
    }

    fn call(&mut self, event: &Event, call_id: &CallId, tool: &str) -> &mut Call {
        match self.find(event, call_id) {
            Some(index) => &mut self.calls[index],
            None => {
                let call = self.add(event, call_id, tool, "");
                call.declared = false;
                call
            }
        }
    }

    fn note_server_calls(&mut self, event: &Event) {
        let Payload::AssistantReply(reply) = &event.payload else { return };
        for block in reply.blocks.iter().filter(|block| block.kind == BlockKind::ServerCall) {
            let call_id =
                block.call_id.clone().unwrap_or_else(|| format!("server-call-{}", event.sequence).into());
            self.add(event, &call_id, &block.tool_name, &block.input).outcome = Outcome::RanAtProvider;
        }
    }

    fn note_progress(&mut self, event: &Event) {
        match &event.payload {
            Payload::ToolCallDeclared(_)
            | Payload::AssistantReply(_)
            | Payload::AssistantMessageEdited(_) => self.note_rewrites(event),
            Payload::ToolExecStart(it) => {
                if let Some(index) = self.find(event, &it.call_id) {
                    self.set_input(index, &it.tool_name, &it.input);
                    self.calls[index].start(event);
                }
            }
            Payload::ExecutionDeclared(it) => {
                self.call(event, &it.tool_call_id, &it.tool_name).needs = vec![Need::argv(&it.command)];
            }
            Payload::ExecutionStarted(it) => self.call(event, &it.tool_call_id, &it.tool_name).start(event),
            Payload::ToolExecEnd(result) => {
                let call = self.call(event, &result.call_id, &result.tool_name);
                (call.outcome, call.result_sequence) = (Outcome::of(result), Some(event.sequence));
                call.canceled = None;
                call.cover.end(call.outcome == Outcome::Succeeded);
            }
            Payload::CallAuthorized(it) => self.note_verdict(event, it),
            Payload::PermissionRequested(it) => {
                self.note_request(event, &it.tool_call_id, &it.tool_name, it.subject(), &it.request_id);
            }
            Payload::ExecutionApprovalRequested(it) => {
                self.note_request(event, &it.tool_call_id, &it.tool_name, it.subject(), &it.request_id);
            }
            Payload::Lost(_) => self.note_loss(),
            Payload::SessionForked(_) => self.calls.iter_mut().for_each(|call| call.inherited = true),
            _ => {}
        }
    }

    /// The start of an open call may be what was lost.
    fn note_loss(&mut self) {
        self.lost_events += 1;
        for open in self.state.open_calls.iter() {
            if let Some(index) = self.find_open(open) {
                self.calls[index].outcome = Outcome::Unknown;
            }
        }
    }

    /// An empty input leaves the one that the call has.
    fn set_input(&mut self, index: usize, tool: &str, input: &str) {
        let call = &mut self.calls[index];
        let is_new = !input.is_empty() && !is_same_input(&call.input, input);
        if !is_new && call.tool == tool {
            return;
        }
        // To learn the input of a call that was never declared is not to change it.
        let open = self.state.open_call(&call.turn_id, &call.call_id);
        let is_change =
            call.tool != tool || !call.input.is_empty() || open.is_some_and(|it| it.input_at_seq.is_some());
        call.tool = tool.into();
        if is_new {
            call.input = input.into();
        }
        if is_change {
            call.cover.change();
        }
        if is_change || call.decisions.is_empty() {
            call.needs = tools::needs(tool, &call.input, &self.state.settings.workspace_root);
        }
    }

    fn note_verdict(&mut self, event: &Event, verdict: &CallAuthorized) {
        let names_rules = matches!(verdict.basis, Basis::Grant | Basis::DenyRule);
        let ids = verdict.basis_id.split(',').filter(|_| names_rules);
        let rules = ids.filter_map(|id| self.state.permissions.grants.get(id)).cloned().collect();
        let call = self.call(event, &verdict.call_id, NOT_RECORDED);
        if !verdict.needs.is_empty() {
            call.needs.clone_from(&verdict.needs);
        }
        let repeats_answer = verdict.basis == Basis::Request
            && call.decisions.last().is_some_and(|last| last.verdict == verdict.verdict);
        if !repeats_answer {
            call.decisions
                .push(Decision { rules, ..decision(event, verdict.verdict, view::verdict_reason(verdict)) });
        }
        call.cover.decide(verdict.verdict);
        if verdict.basis == Basis::Reported {
            call.cover.backdate();
        }
    }

    fn note_request(&mut self, event: &Event, call_id: &CallId, tool: &str, need: Need, id: &RequestId) {
        let call = self.call(event, call_id, tool);
        match call
            .decisions
            .last_mut()
            .filter(|last| last.verdict == Verdict::Ask && last.sequence.next() == event.sequence)
        {
            Some(verdict) => verdict.reason = format!("{}; asked as {id}", verdict.reason),
            None => {
                call.decide(decision(event, Verdict::Ask, format!("{id} asks to {need}")));
                call.needs = vec![need];
            }
        }
    }

    fn note_answer(&mut self, event: &Event) {
        let (id, allows, answer) = match &event.payload {
            Payload::PermissionResolved(it) => {
                let scope = match it.scope {
                    Some(PermissionScope::Session) => " for the session",
                    Some(_) => " once",
                    None => "",
                };
                (
                    &it.request_id,
                    it.decision == PermissionDecision::Approved,
                    format!("{}{scope}", it.decision),
                )
            }
            Payload::ExecutionApprovalResolved(it) => {
                (&it.request_id, it.decision.allows(), format!("answered {}", it.decision))
            }
            Payload::PromptResolved(it) => {
                let allows = matches!(it.decision, PromptDecision::AllowOnce | PromptDecision::Approve);
                (&it.prompt_id, allows, format!("answered {}", it.decision))
            }
            _ => return,
        };
        let index = self.state.pending.get(id).and_then(|pending| {
            let call_id =
                pending.request.call_id().filter(|_| !matches!(pending.request, Request::Question(_)))?;
            match &pending.turn_id {
                Some(turn_id) => self.latest.get(&(turn_id.clone(), call_id.clone())).copied(),
                None => self.calls.iter().rposition(|call| call.call_id == *call_id),
            }
        });
        if let Some(index) = index {
            let verdict = if allows { Verdict::Allow } else { Verdict::Deny };
            let reason = view::join([format!("{id} was {answer}"), view::granted(&event.payload)], ", ");
            self.calls[index].decide(decision(event, verdict, reason));
        }
    }
}

/// Layout and the order of keys make no difference.
fn is_same_input(a: &str, b: &str) -> bool {
    let parse = |text| serde_json::from_str::<serde_json::Value>(text).ok();
    a == b || parse(a).is_some_and(|a| Some(a) == parse(b))
}

fn decision(event: &Event, verdict: Verdict, reason: String) -> Decision {
    let Event { sequence, time, .. } = *event;
    Decision { sequence, time, verdict, reason, actor: event.actor.clone(), rules: Vec::new() }
}
