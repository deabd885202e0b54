//! A person's answer to anything that waits for one.
//!
//! This only picks the event that says the answer. What follows from it, such as a grant or a cancel, is added by the
//! ledger, and so also follows when a host writes that event itself.

use serde::{Deserialize, Serialize};

use super::calls::failure;
use super::{Decide, Desk, Mail};
use crate::calls::Disposition;
use crate::inbox::{
    Pending, PromptData, PromptDecision, PromptKind, PromptResolved, PromptWithdrawn, QuestionAnswered,
    Request, Resolution,
};
use crate::permissions::{
    ExecutionApprovalRequested, ExecutionApprovalResolved, ExecutionDecision, PermissionDecision,
    PermissionRequested, PermissionResolved, PermissionScope,
};
use crate::refusal::{ensure, refusal};
use crate::rules::forbid_agents;
use crate::schema::marks::is_blank;
use crate::{Actor, Draft, Payload, Refusal, RequestId};

/// A person's answer to a permission request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Choice {
    /// Allow it for this call alone.
    Once,
    /// Allow it, and grant the request's suggested rules for the rest of the session. With none, it is `Once`.
    Always,
    /// Refuse it. The model is told.
    Deny,
}

/// A person's answer to any kind of request. A [`Choice`] converts into one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Response {
    /// Yes, this time: run the call, take one more step, or adopt the plan or the goal.
    Allow,
    /// Yes, and do not ask again: grant the suggested rules, or lift the step limit. Where there is nothing to
    /// remember, it is `Allow`.
    Always,
    /// For a step limit: as many steps again.
    More,
    /// No, with the person's reason for the model, which may be empty. For a plan, a reason asks for changes.
    Deny(String),
    /// The same, and cancel the turn.
    Stop(String),
    /// The answer to a question.
    Text(String),
    /// Exactly this event, for answers with particulars, such as an edited goal or the paths to grant.
    Exactly(Resolution),
}

impl From<Choice> for Response {
    fn from(choice: Choice) -> Self {
        match choice {
            Choice::Once => Self::Allow,
            Choice::Always => Self::Always,
            Choice::Deny => Self::Deny(String::new()),
        }
    }
}

command! {
    /// Answers a permission request, an execution's request, a question or a prompt.
    pub struct AnswerRequest {
        /// The request.
        pub id: RequestId,
        /// The answer.
        pub response: Response,
        /// Who answered. An agent may not.
        pub actor: Actor,
    }
}

impl Decide for AnswerRequest {
    type Answer = ();

    fn mail(&self) -> Mail {
        Mail::Hold
    }

    fn decide(self, desk: &mut Desk<'_>) -> Result<(), Refusal> {
        let (Self { id, response, actor }, state) = (self, desk.state);
        forbid_agents(Some(&actor), "resolve a request")?;
        // A grant may have withdrawn the request while the person was deciding. The ledger knows what to do then.
        let Some(pending) = state.pending.get(&id).or(state.covered_requests.get(id.as_str())) else {
            let Response::Exactly(resolution) = response else {
                return Err(refusal!(
                    NotFound,
                    "no request {id} is waiting: it was answered, withdrawn or never made"
                ));
            };
            desk.write(Draft::new(resolution).actor(actor));
            return Ok(());
        };

        let answer = event_for(pending, &response)?;
        let refusal = match (&response, Resolution::of(&answer)) {
            (Response::Deny(reason) | Response::Stop(reason), _) => Some(pending.request.refusal(reason)),
            (_, Some(resolution)) if resolution.refuses() => {
                Some(pending.request.refusal(resolution.reason()))
            }
            _ => None,
        };
        desk.write(Draft::new(answer).turn(pending.turn_id.clone()).actor(actor.clone()));
        if let Some(words) = refusal {
            for call in state.open_calls.iter().filter(|call| pending.holds(call)) {
                // A call that asked a question while it ran has no other way to hear the "no".
                let waits_unattended =
                    matches!(pending.request, Request::Question(_)) && desk.runner_of(call).is_none();
                if !call.has_started() {
                    desk.write(failure(call, Disposition::Denied, &words));
                } else if waits_unattended {
                    desk.write(failure(call, Disposition::Ran, "The user did not answer."));
                }
            }
        }
        if matches!(response, Response::Stop(_)) {
            desk.cancel("The user refused a request and said to stop.", &actor);
        }
        Ok(())
    }
}

fn event_for(pending: &Pending, response: &Response) -> Result<Payload, Refusal> {
    let id = &pending.id;
    if let Response::Exactly(resolution) = response {
        ensure!(
            resolution.request_id() == id,
            Invalid,
            "the answer is to {}, not {id}",
            resolution.request_id()
        );
        return Ok(resolution.clone().into());
    }
    let event = match (&pending.request, response) {
        (Request::Permission(request), _) => for_permission(request, response).map(Payload::from),
        (Request::Execution(request), _) => for_execution(request, response).map(Payload::from),
        (Request::Prompt(prompt), _) => for_prompt(id, prompt.kind, response).map(Payload::from),
        (Request::Question(question), Response::Text(text)) => {
            let answered = QuestionAnswered::new(id, text).tool_call_id(question.tool_call_id.clone());
            Some(answered.plan_id(question.plan_id.clone()).into())
        }
        (Request::Question(_), Response::Deny(_) | Response::Stop(_)) => {
            Some(PromptWithdrawn::new(id, "The user did not answer.").into())
        }
        (Request::Question(_), _) => None,
    };
    event.ok_or_else(|| match &pending.request {
        Request::Question(_) => refusal!(Invalid, "{id} is a question: answer it with text"),
        other => refusal!(Invalid, "{id} is a {} request, which takes a yes or a no", other.kind()),
    })
}

fn for_permission(request: &PermissionRequested, response: &Response) -> Option<PermissionResolved> {
    let approved = PermissionResolved::new(&request.request_id, PermissionDecision::Approved);
    Some(match response {
        Response::Always if !request.suggested_rules.is_empty() => approved.scope(PermissionScope::Session),
        Response::Allow | Response::Always => approved.scope(PermissionScope::Once),
        Response::Deny(_) | Response::Stop(_) => {
            PermissionResolved::new(&request.request_id, PermissionDecision::Denied)
        }
        _ => return None,
    })
}

fn for_execution(
    request: &ExecutionApprovalRequested,
    response: &Response,
) -> Option<ExecutionApprovalResolved> {
    use ExecutionDecision::*;
    let on_offer = |decision: &ExecutionDecision| request.available_decisions.contains(decision);
    // A plain "yes" to a request for a change of policy accepts that change.
    let once =
        [Accept, AcceptWithExecpolicyAmendment, ApplyNetworkPolicyAmendment].into_iter().find(on_offer);
    let decision = match response {
        Response::Always if on_offer(&AcceptForSession) => AcceptForSession,
        Response::Allow | Response::Always => once.unwrap_or(Accept),
        Response::Deny(_) | Response::Stop(_) => Decline,
        _ => return None,
    };
    let mut resolved = ExecutionApprovalResolved::new(&request.request_id, decision);
    if decision.allows() {
        resolved.applied_exec_policy.clone_from(&request.proposed_exec_policy);
        resolved.applied_network_policy.clone_from(&request.proposed_network_policy);
    }
    Some(resolved)
}

fn for_prompt(id: &RequestId, kind: PromptKind, response: &Response) -> Option<PromptResolved> {
    use PromptKind::*;
    let (decision, reason) = match (kind, response) {
        (StepLimit, Response::More) => (PromptDecision::AllowMore, ""),
        (StepLimit, Response::Always) => (PromptDecision::AllowAlways, ""),
        (StepLimit | ToolConfirm, Response::Allow | Response::Always) => (PromptDecision::AllowOnce, ""),
        (PlanApproval | GoalProposal, Response::Allow | Response::Always) => (PromptDecision::Approve, ""),
        (PlanApproval, Response::Deny(reason)) if !is_blank(reason) => {
            (PromptDecision::RequestChanges, &**reason)
        }
        (_, Response::Deny(reason) | Response::Stop(reason)) => match kind {
            StepLimit | ToolConfirm => (PromptDecision::Deny, &**reason),
            PlanApproval => (PromptDecision::Abandon, &**reason),
            GoalProposal => (PromptDecision::Cancel, &**reason),
        },
        _ => return None,
    };
    let data = (!is_blank(reason)).then(|| PromptData::new().feedback(reason));
    Some(PromptResolved::new(id, decision).data(data))
}
