//! Asking a person to confirm a call, a plan, a goal or more steps.

use super::Request;
use crate::goals::VerificationMode;
use crate::refusal::{ensure, refusal};
use crate::rules::{Admission, Admit, Rules, Stop};
use crate::schema::marks::is_blank;
use crate::schema::{choices, records};
use crate::{CallId, Event, Json, PlanId, RequestId, SessionState};

choices! {
    /// What a prompt asks.
    pub enum PromptKind {
        /// Whether one call may run. It creates no grant.
        ToolConfirm = "tool_confirm",
        /// Whether to go on past the limit on steps.
        StepLimit = "step_limit",
        /// Whether a plan is good.
        PlanApproval = "plan_approval",
        /// Whether to adopt a goal.
        GoalProposal = "goal_proposal",
    }

    /// A person's answer to a prompt. Each kind takes some of these: see [`PromptKind::decisions`].
    pub enum PromptDecision {
        AllowOnce = "allow_once", AllowMore = "allow_more", AllowAlways = "allow_always", Deny = "deny",
        DenyAndStop = "deny_and_stop", Approve = "approve", RequestChanges = "request_changes", Abandon = "abandon",
        Cancel = "cancel",
    }
}

impl PromptKind {
    /// The answers that this kind of prompt takes.
    pub fn decisions(self) -> &'static [PromptDecision] {
        use PromptDecision::*;
        match self {
            Self::ToolConfirm => &[AllowOnce, Deny, DenyAndStop],
            Self::StepLimit => &[AllowOnce, AllowMore, AllowAlways, Deny],
            Self::PlanApproval => &[Approve, RequestChanges, Abandon],
            Self::GoalProposal => &[Approve, Cancel],
        }
    }
}

records! {
    /// Puts a prompt in the inbox.
    ///
    /// Refused if the id is pending (`exists`), the plan is unknown (`not_found`), or the body lacks what the
    /// kind needs (`invalid`).
    pub struct PromptOpened {
        /// Its id.
        prompt_id: RequestId,
        /// What it asks.
        kind: PromptKind,
        /// The particulars.
        body: PromptBody,
        ..
        /// The call that waits for it.
        tool_call_id: Option<CallId>,
    }
    valid |it| {
        let (complete, needs) = match it.kind {
            PromptKind::ToolConfirm => (!is_blank(&it.body.tool), "tool"),
            PromptKind::StepLimit => (it.body.max_steps > 0, "max_steps"),
            PromptKind::PlanApproval => (it.body.plan_id.is_some(), "plan_id"),
            PromptKind::GoalProposal => (!is_blank(&it.body.condition), "condition"),
        };
        ensure!(complete, Invalid, "body: a {} needs {needs}", it.kind);
    }

    /// The particulars of a prompt. Each kind uses some of these.
    pub struct PromptBody {
        ..
        /// For `tool_confirm`, the tool.
        tool: String,
        /// For `tool_confirm`, its arguments.
        args: Option<Json>,
        /// For `tool_confirm`, why the model wants it.
        reasoning: String,
        /// For `step_limit`, the steps so far.
        current_step: u64,
        /// For `step_limit`, the limit.
        max_steps: u64,
        /// For `step_limit`, what tripped, if not the count.
        reason: String,
        /// For `plan_approval`, the plan.
        plan_id: Option<PlanId>,
        /// For `plan_approval`, its file.
        path: String,
        /// For `goal_proposal`, the objective.
        condition: String,
        /// For `goal_proposal`, how to check it.
        verify: String,
        /// For `goal_proposal`, how that check is made.
        verification_mode: Option<VerificationMode>,
    }

    /// Takes a prompt out of the inbox. The same resolution again is a no-op. A "no" stops the call that waits
    /// for it, and `allow_once` approves that call. The batch gains what the decision implies, unless it has such
    /// an event already: the goal of an approved proposal, the cancel of the turn and run for `deny_and_stop`, or
    /// the cancel of the turn when a step limit is denied. The other answers to a step limit allow one more reply,
    /// `max_steps` more, or any number, until a person's next message.
    ///
    /// Refused for an unknown id (`not_found`), an agent (`forbidden`), another kind's decision or changes
    /// requested without feedback (`invalid`), or after another resolution or a withdrawal (`conflict`).
    pub struct PromptResolved {
        /// The prompt.
        prompt_id: RequestId,
        /// The answer.
        decision: PromptDecision,
        ..
        /// What goes with it.
        data: Option<PromptData>,
    }
    valid |it| {
        let has_feedback = it.data.as_ref().is_some_and(|data| !is_blank(&data.feedback));
        ensure!(has_feedback || it.decision != PromptDecision::RequestChanges, Invalid, "request_changes needs feedback");
    }

    /// What goes with the answer to a prompt.
    pub struct PromptData {
        ..
        /// What should change in the plan, or why a call is refused.
        feedback: String,
        /// The goal's objective, if edited.
        condition: Option<String>,
        /// Its check, if edited.
        verify: Option<String>,
        /// How that check is made, if edited.
        verification_mode: Option<VerificationMode>,
        /// The tokens that it may use.
        token_budget: Option<u64> => positive,
        /// The turns that it may use.
        turn_budget: Option<u64> => positive,
    }

    /// Takes anything out of the inbox unanswered. Withdrawing a prompt again is a no-op.
    ///
    /// Refused for an unknown id (`not_found`), a prompt that was resolved (`conflict`), or an actor of kind
    /// `agent` (`forbidden`).
    pub struct PromptWithdrawn {
        /// The prompt, question or request.
        prompt_id: RequestId,
        /// Why.
        #[read(or_default)] reason: String,
        ..
    }

    /// Replaces the automated second opinion on something pending. It resolves nothing.
    ///
    /// Refused if the id is not pending (`not_found`).
    pub struct PromptAdviceAdded {
        /// The prompt, question or request.
        prompt_id: RequestId,
        ..
        /// The opinion.
        reasoning: String,
        /// Why there is none.
        error: String,
    }
}

impl PromptOpened {
    pub(super) fn subject(&self) -> String {
        let body = &self.body;
        match self.kind {
            PromptKind::ToolConfirm => match &body.args {
                Some(args) => format!("May it use the tool {} with {args}?", body.tool),
                None => format!("May it use the tool {}?", body.tool),
            },
            PromptKind::StepLimit if is_blank(&body.reason) => {
                format!("It has taken {} steps. May it go on?", body.current_step)
            }
            PromptKind::StepLimit => format!("{}. May it go on?", body.reason.trim_end_matches('.')),
            PromptKind::PlanApproval => {
                format!("Is the plan {} good?", body.plan_id.as_ref().map_or("", PlanId::as_str))
            }
            PromptKind::GoalProposal => format!("Adopt this goal: {}?", body.condition.trim_end_matches('.')),
        }
    }
}

impl<'a> Admission<'a> {
    /// How a prompt that is no longer pending was resolved, or `None` if it was withdrawn.
    fn closed_prompt(&self, id: &RequestId) -> Result<Option<&'a PromptResolved>, Stop> {
        let closed =
            self.outline()?.prompts.get(id).ok_or_else(|| refusal!(NotFound, "there is no prompt {id}"))?;
        Ok(closed.as_ref())
    }
}

impl Rules for PromptOpened {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        if let Some(plan) = &self.body.plan_id {
            ensure!(cx.state.planning.plan_ids.contains(plan), NotFound, "there is no plan {plan}");
        }
        cx.ensure_not_pending(&self.prompt_id)
    }
}

impl Rules for PromptResolved {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let (id, decision) = (&self.prompt_id, self.decision);
        cx.forbid_agents("resolve a request")?;
        match cx.state.pending.get(id).map(|pending| &pending.request) {
            Some(Request::Prompt(prompt)) if prompt.kind.decisions().contains(&decision) => Ok(()),
            Some(other) => Err(refusal!(Invalid, "{decision} does not answer a {}", other.kind()).into()),
            None => Err(match cx.closed_prompt(id)? {
                Some(earlier) if earlier == self => Stop::NoOp,
                Some(earlier) => refusal!(Conflict, "{id} was resolved as {}", earlier.decision).into(),
                None => refusal!(Conflict, "{id} was withdrawn").into(),
            }),
        }
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        let Some(Request::Prompt(prompt)) = state.pending.get(&self.prompt_id).map(|it| &it.request) else {
            return;
        };
        if (prompt.kind, self.decision) == (PromptKind::GoalProposal, PromptDecision::Approve) {
            state.goals.note_approved_proposal();
        }
    }
}

impl Rules for PromptWithdrawn {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let id = &self.prompt_id;
        if cx.state.pending.contains(id) {
            return cx.forbid_named_agents("withdraw what waits for a person");
        }
        ensure!(cx.closed_prompt(id)?.is_none(), Conflict, "{id} was resolved");
        Err(Stop::NoOp)
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        if let Some(pending) = state.pending.get(&self.prompt_id).filter(|it| state.is_newly_granted(it)) {
            let pending = pending.clone();
            state.covered_requests.remove(self.prompt_id.as_str());
            state.covered_requests.push(self.prompt_id.as_str(), pending);
        }
    }
}

impl Rules for PromptAdviceAdded {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        ensure!(cx.state.pending.contains(&self.prompt_id), NotFound, "{} is not pending", self.prompt_id);
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        if let Some(pending) = state.pending.get_mut(&self.prompt_id) {
            pending.advice = Some(self.clone());
        }
    }
}
