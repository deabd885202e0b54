//! Handing out calls, judging them, and running each at most once.

use serde::{Deserialize, Serialize};

use super::desk::about;
use super::memory::Claim;
use super::{Decide, Desk, Mail, Wait};
use crate::calls::{Disposition, OpenCall, ToolExecEnd, ToolExecStart};
use crate::permissions::{CallAuthorized, Check, Need, PermissionRequested, Verdict};
use crate::refusal::{ensure, refusal};
use crate::steps::StartClaimed;
use crate::{Actor, Bytes, CallId, Draft, Payload, Refusal, Scope, Seq, SessionId, TurnId};

/// A call that the model has asked for, with the arguments that it had when it was handed out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Call {
    session_id: SessionId,
    turn_id: TurnId,
    call_id: CallId,
    tool_name: String,
    /// The group that its tool is in, if the provider has groups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    namespace: Option<Box<str>>,
    /// Its arguments as the model wrote them: usually JSON, but not always valid.
    #[serde(default)]
    input: String,
    /// What a person answered to a question that it asked before it started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    answer: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    scope: Option<Box<Scope>>,
    /// The event that last changed its tool or arguments.
    changed_at_seq: Seq,
}

impl Call {
    /// Its id, which is unique within its turn.
    pub fn id(&self) -> &CallId {
        &self.call_id
    }

    /// Its turn.
    pub fn turn_id(&self) -> &TurnId {
        &self.turn_id
    }

    /// Its tool.
    pub fn tool_name(&self) -> &str {
        &self.tool_name
    }

    /// The group that its tool is in, if the provider has groups. Tools in two groups can have the same name.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// Its arguments as the model wrote them: usually JSON, but not always valid.
    pub fn input(&self) -> &str {
        &self.input
    }

    /// What a person answered, if you asked a question for this call before starting it.
    pub fn answer(&self) -> Option<&str> {
        self.answer.as_deref()
    }
}

/// Permission to run one tool call, once.
///
/// A session's `authorize` returns it and `start` consumes it. If the call's arguments change in between, or it may
/// no longer run, `start` fails.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[must_use = "a permit does nothing until it is passed to `start`"]
pub struct Permit {
    call: Call,
    allowed_at_seq: Seq,
}

/// A call whose start is on the disk. It is `Send`, so calls can run side by side.
///
/// The loop waits for the call while this exists. If it is dropped unfinished, as when its thread panics, `next_step`
/// gives the call the result `outcome_unknown`.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[must_use = "the call's outcome stays unknown until this is passed to `finish`"]
pub struct Running {
    call: Call,
    started_at_seq: Seq,
    #[serde(skip)]
    claim: Claim,
}

impl Running {
    /// The call.
    pub fn call(&self) -> &Call {
        &self.call
    }

    /// The event that started it. No other call of the session has the same.
    pub fn started_at_seq(&self) -> Seq {
        self.started_at_seq
    }

    /// Whether the call has been canceled, so that its tool should stop. It changes when the session's handle writes
    /// the cancel or applies a posted one. Any thread can call this.
    pub fn is_canceled(&self) -> bool {
        self.claim.is_canceled()
    }

    /// A copy that the loop does not wait for.
    pub(super) fn detached(&self) -> Self {
        Self { call: self.call.clone(), started_at_seq: self.started_at_seq, claim: Claim::default() }
    }
}

/// The gate's answer for a call. It is in the log by the time that you get it.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Authorization {
    /// Pass the permit to `start`.
    Allow(Permit),
    /// The call waits until this is answered, through restarts too.
    Ask(Box<PermissionRequested>),
    /// The denial is the call's result. There is nothing more to do.
    Deny(Check),
}

command! {
    /// Gives the oldest call that may run and has not started, if there is one.
    pub struct NextCall {}

    /// Gives each call that started but has no result the result `outcome_unknown`, and lists those calls.
    pub struct SettleCalls {}

    /// Checks everything that a call needs, and logs the strictest verdict with the rule behind it.
    pub struct Authorize {
        /// The call, as it was handed out.
        pub call: Call,
        /// What it will touch. With no needs it is checked as its tool.
        #[serde(default)]
        pub needs: Vec<Need>,
    }

    /// Judges a call once more, and records that it is about to run. Run it only after the answer has come.
    pub struct Start {
        /// What `authorize` gave.
        pub permit: Permit,
    }

    /// Records a call's result.
    pub struct Finish {
        /// What `start` gave.
        pub running: Running,
        /// What the tool printed.
        #[serde(default)]
        pub output: String,
        /// What went wrong. With this, the call has failed.
        pub error: Option<String>,
        /// Images for the model.
        #[serde(default)]
        pub images: Vec<Image>,
        /// The whole result in place of `output` and `error`. Its call id and tool name are replaced.
        pub result: Option<Box<ToolExecEnd>>,
    }

    /// An image that a tool gave.
    #[derive(Clone)]
    pub struct Image {
        /// Such as `image/png`.
        pub media_type: String,
        /// Its bytes.
        pub data: Bytes,
    }
}

/// The result of a call that did not run to its end.
pub(super) fn failure(call: &OpenCall, disposition: Disposition, error: impl Into<String>) -> Draft {
    let result = ToolExecEnd::new(&call.call_id, &call.tool_name).succeeded(false);
    about(call, result.disposition(disposition).error(error.into()))
}

pub(super) fn outcome_unknown(call: &OpenCall) -> Draft {
    const ERROR: &str =
        "The agent was interrupted while this call ran: its outcome is unknown. Check before you repeat it.";
    failure(call, Disposition::OutcomeUnknown, ERROR)
}

impl<'a> Desk<'a> {
    /// The oldest declared call that has not started and awaits no answer. While a goal is paused, all wait.
    pub(super) fn ready_call(&self) -> Option<&'a OpenCall> {
        let state = self.state;
        let is_ready = |call: &&OpenCall| {
            !call.has_started() && call.input_at_seq.is_some() && state.pending_for(call).is_none()
        };
        state.open_calls.iter().find(is_ready).filter(|_| !self.is_paused())
    }

    pub(super) fn hand_out(&mut self, open: &OpenCall) -> Result<Call, Refusal> {
        let (mut input, mut namespace) = ("", None);
        if let Some(sequence) = open.input_at_seq {
            let event = self.past.event(sequence)?;
            let lost = || refusal!(NotFound, "event {sequence} lacks the input of {}", open.call_id);
            input = open.input_in(event).ok_or_else(lost)?;
            if let Payload::AssistantReply(reply) = &event.payload {
                let block = reply.tool_calls().find(|(id, _)| **id == open.call_id);
                namespace = block.and_then(|(_, block)| block.namespace());
            }
        }
        Ok(Call {
            session_id: self.around.session_id.clone(),
            turn_id: open.turn_id.clone(),
            call_id: open.call_id.clone(),
            tool_name: open.tool_name.clone(),
            namespace: namespace.map(Into::into),
            input: input.to_owned(),
            answer: open.answer.clone(),
            scope: open.scope.clone().map(Box::new),
            changed_at_seq: open.changed_at_seq,
        })
    }

    pub(super) fn running(&mut self, call: Call, started_at_seq: Seq) -> Running {
        Running { call, started_at_seq, claim: self.memory.claim_call(started_at_seq) }
    }

    /// The call as it is now, if it is still waiting to run as it was handed out.
    pub(super) fn unchanged(&self, call: &Call) -> Result<&'a OpenCall, Refusal> {
        let is_same = |now: &&OpenCall| {
            !now.has_started()
                && now.changed_at_seq == call.changed_at_seq
                && call.session_id == *self.around.session_id
        };
        let now = self.state.open_call(call.turn_id(), call.id()).filter(is_same);
        now.ok_or_else(|| refusal!(Stale, "the call {} has changed, started or ended", call.id()))
    }

    /// The call as it is now, unless it has ended since it started.
    pub(super) fn still_running(&self, running: &Running) -> Result<Option<&'a OpenCall>, Refusal> {
        let Running { call, started_at_seq, .. } = running;
        let is_ours = call.session_id == *self.around.session_id;
        ensure!(is_ours, Invalid, "the call {} was started in {}", call.id(), call.session_id);
        let open = self.state.open_call(call.turn_id(), call.id());
        let is_another = open.is_some_and(|open| open.opened_at_seq > *started_at_seq);
        ensure!(!is_another, Stale, "the call {} has ended, and its id now names another", call.id());
        Ok(open)
    }

    pub(super) fn check_call(&self, call: &OpenCall, needs: &[Need]) -> (Need, Check) {
        self.state.gate(&(self.around.machine)()).check_call(call, needs)
    }

    pub(super) fn write_verdict(&mut self, call: &OpenCall, check: &Check, needs: Vec<Need>) {
        let verdict = CallAuthorized::new(&call.call_id, check.verdict, check.basis);
        self.write(about(call, verdict.basis_id(&check.basis_id).reason(&check.reason).needs(needs)));
    }

    pub(super) fn write_result(&mut self, call: &Call, mut result: ToolExecEnd) {
        result.call_id = call.call_id.clone();
        result.tool_name.clone_from(&call.tool_name);
        result.succeeded = Some(result.is_success());
        let scope = call.scope.as_deref().cloned();
        self.write(Draft::new(result).turn(&call.turn_id).scope(scope).actor(Actor::system()));
    }
}

impl Decide for NextCall {
    type Answer = Option<Call>;

    fn looks_around(&self) -> bool {
        true
    }

    fn decide(self, desk: &mut Desk<'_>) -> Result<Option<Call>, Refusal> {
        let call = desk.ready_call().filter(|_| !desk.around.others.has_leased_run());
        call.map(|call| desk.hand_out(call)).transpose()
    }
}

impl Decide for SettleCalls {
    type Answer = Vec<OpenCall>;

    fn decide(self, desk: &mut Desk<'_>) -> Result<Vec<OpenCall>, Refusal> {
        if desk.around.others.has_leased_run() {
            return Ok(Vec::new());
        }
        let is_ours = |call: &&OpenCall| matches!(desk.runner_of(call), None | Some(Wait::Tool));
        let started = desk.state.open_calls.iter().filter(|call| call.has_started());
        let started: Vec<_> = started.filter(is_ours).cloned().collect();
        for call in &started {
            desk.write(outcome_unknown(call));
        }
        Ok(started)
    }
}

impl Decide for Authorize {
    type Answer = Authorization;

    fn looks_around(&self) -> bool {
        true
    }

    fn decide(self, desk: &mut Desk<'_>) -> Result<Authorization, Refusal> {
        let Self { call, needs } = self;
        let (state, open) = (desk.state, desk.unchanged(&call)?);
        if let Some(pending) = state.pending_for(open) {
            return Err(refusal!(Conflict, "the call {} waits on {}", call.id(), pending.id));
        }
        let (need, check) = desk.check_call(open, &needs);
        let allowed_at_seq = desk.next_sequence();
        desk.write_verdict(open, &check, needs);
        Ok(match check.verdict {
            Verdict::Allow => Authorization::Allow(Permit { call, allowed_at_seq }),
            Verdict::Ask => {
                let id = format!("request-{}", desk.next_sequence());
                let request = PermissionRequested::for_need(id, open, need, &state.settings.workspace_root)
                    .reason(check.reason)
                    .suggested_rules(check.suggested_rules);
                desk.write(about(open, request.clone()));
                Authorization::Ask(Box::new(request))
            }
            Verdict::Deny => {
                let error = format!("Permission to {need} was denied: {}.", check.reason);
                desk.write(failure(open, Disposition::Denied, error));
                Authorization::Deny(check)
            }
        })
    }
}

impl Decide for Start {
    type Answer = Running;

    fn mail(&self) -> Mail {
        Mail::Hold
    }

    fn looks_around(&self) -> bool {
        true
    }

    fn decide(self, desk: &mut Desk<'_>) -> Result<Running, Refusal> {
        let Permit { call, allowed_at_seq } = self.permit;
        let (id, open) = (call.id(), desk.unchanged(&call)?);
        let allowance = open.allowance.as_ref().filter(|allowance| allowance.sequence == allowed_at_seq);
        let allowance = allowance.ok_or_else(|| refusal!(Stale, "the permit for {id} no longer holds"))?;
        ensure!(desk.state.pending_for(open).is_none(), Stale, "the call {id} now waits for a person");
        ensure!(!desk.is_paused(), Conflict, "the goal is paused, so the call {id} must wait");

        // The mode, the grants and the deny rules may all have changed since the permit was given.
        let (_, check) = desk.check_call(open, &allowance.needs);
        match check.verdict {
            Verdict::Deny => return Err(refusal!(Forbidden, "{}", check.reason)),
            Verdict::Ask => {
                return Err(refusal!(Stale, "the call {id} is no longer allowed: {}", check.reason));
            }
            Verdict::Allow if check.basis_id == allowance.basis_id => {}
            // The audit must name the rule that allows it now.
            Verdict::Allow => desk.write_verdict(open, &check, allowance.needs.clone()),
        }
        let started_at_seq = desk.next_sequence();
        desk.write(about(open, ToolExecStart::new(id, call.tool_name())));
        if desk.around.others.shares_remote() {
            const UNPUSHED: &str = "This call never started: its start could not be stored on the remote.";
            desk.write(StartClaimed::new((desk.around.random)()));
            desk.effects.start = Some((started_at_seq, failure(open, Disposition::NotStarted, UNPUSHED)));
        }
        // Otherwise a power cut could lose the start after the tool had its effect.
        desk.effects.sync = Some(true);
        Ok(desk.running(call, started_at_seq))
    }
}

impl Finish {
    /// The result in one piece, which the engine may then move into blobs.
    pub fn whole_result(&mut self) -> &mut ToolExecEnd {
        self.result.get_or_insert_with(|| {
            let result = ToolExecEnd::new("", "").succeeded(self.error.is_none());
            Box::new(
                result.output(std::mem::take(&mut self.output)).error(self.error.take().unwrap_or_default()),
            )
        })
    }
}

impl Decide for Finish {
    type Answer = ();

    fn decide(mut self, desk: &mut Desk<'_>) -> Result<(), Refusal> {
        desk.still_running(&self.running)?;
        let result = std::mem::replace(self.whole_result(), ToolExecEnd::new("", ""));
        desk.write_result(&self.running.call, result);
        Ok(())
    }
}

/// The starts of the calls that are running, or were when their process died.
pub fn open_starts(state: &crate::SessionState) -> impl Iterator<Item = Seq> {
    state.open_calls.iter().filter_map(|call| call.started_at_seq)
}
