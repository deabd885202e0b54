//! What an answer or a grant brings with it.
//!
//! The ledger adds these events to the batch, so an answer means the same whoever writes it. They are stored
//! rather than derived on replay, because a log must always fold to the grants that it had when it was written.

use super::{
    Pending, PromptBody, PromptData, PromptDecision, PromptKind, PromptResolved, PromptWithdrawn, Request,
    Resolution,
};
use crate::goals::GoalSet;
use crate::permissions::{
    Basis, Effect, ExecutionDecision, GrantAdded, PermissionKind, PermissionScope, Rule, Verdict,
};
use crate::runs::RunCanceled;
use crate::schema::marks::is_blank;
use crate::turns::TurnCanceled;
use crate::{Actor, Draft, Kind, Payload, RequestId, SessionState};

/// The rest of a batch, for rules that give way to what its author has written out.
pub(crate) struct Others<'a> {
    pub(crate) earlier: &'a [crate::Event],
    pub(crate) later: &'a std::collections::VecDeque<(usize, Draft)>,
}

impl Others<'_> {
    fn payloads(&self) -> impl Iterator<Item = &Payload> {
        let earlier = self.earlier.iter().map(|event| &event.payload);
        earlier.chain(self.later.iter().map(|(_, draft)| &draft.payload))
    }

    pub(crate) fn will_write(&self, kind: Kind) -> bool {
        self.later.iter().any(|(_, draft)| draft.payload.kind() == kind)
    }

    fn names_grants(&self) -> bool {
        self.payloads().any(|it| matches!(it, Payload::GrantAdded(grant) if grant.effect == Effect::Allow))
    }

    fn will_settle(&self, id: &RequestId) -> bool {
        self.later.iter().any(|(_, draft)| match &draft.payload {
            Payload::PromptWithdrawn(withdrawn) => withdrawn.prompt_id == *id,
            other => Resolution::of(other).is_some_and(|resolution| resolution.request_id() == id),
        })
    }
}

impl SessionState {
    /// The events that follow an answer which was admitted against this state, in the name of the same actor.
    pub(crate) fn consequences(&self, answer: &Draft, others: &Others<'_>) -> Vec<Draft> {
        let Some(resolution) = Resolution::of(&answer.payload) else { return Vec::new() };
        let Some(pending) = self.pending.get(resolution.request_id()) else { return Vec::new() };
        let drafts = match (&pending.request, &resolution) {
            (Request::Prompt(prompt), Resolution::Prompt(resolved)) => {
                self.after_prompt(pending, prompt.kind, &prompt.body, resolved, others)
            }
            (_, Resolution::Execution(resolved)) if resolved.decision == ExecutionDecision::Cancel => {
                self.stop_work(pending, "The user refused a call and said to stop.", others)
            }
            _ if others.names_grants() => Vec::new(),
            (request, _) => {
                let rules = rules_for_the_session(request, &resolution).into_iter();
                rules.map(|rule| Draft::new(GrantAdded::allow(rule)).turn(pending.turn_id.clone())).collect()
            }
        };
        drafts.into_iter().map(|draft| draft.actor(answer.actor.clone())).collect()
    }

    fn after_prompt(
        &self,
        pending: &Pending,
        kind: PromptKind,
        body: &PromptBody,
        resolved: &PromptResolved,
        others: &Others<'_>,
    ) -> Vec<Draft> {
        match (kind, resolved.decision) {
            (PromptKind::GoalProposal, PromptDecision::Approve) if !others.will_write(Kind::GoalSet) => {
                vec![self.proposed_goal(body, resolved.data.clone()).into()]
            }
            (PromptKind::ToolConfirm, PromptDecision::DenyAndStop) => {
                self.stop_work(pending, "The user refused a call and said to stop.", others)
            }
            (PromptKind::StepLimit, decision) => {
                // The host may have asked as well as the loop. One answer settles the matter.
                let same = self.pending.iter().filter(|it| it.is_step_limit() && it.id != pending.id);
                let mut drafts: Vec<Draft> = same
                    .filter(|it| !others.will_settle(&it.id))
                    .map(|it| PromptWithdrawn::new(&it.id, "Another prompt has settled the limit.").into())
                    .collect();
                if decision == PromptDecision::Deny && !others.will_write(Kind::TurnCanceled) {
                    let canceled = TurnCanceled::new("The user stopped the work at the limit on steps.");
                    let is_driven = self.running_turn().is_some() || self.goals.is_active();
                    drafts.extend(is_driven.then(|| Draft::new(canceled).turn(self.current_turn())));
                }
                drafts
            }
            _ => Vec::new(),
        }
    }

    fn proposed_goal(&self, proposal: &PromptBody, edits: Option<PromptData>) -> GoalSet {
        let edits = edits.unwrap_or_else(PromptData::new);
        let id = format!("goal-{}", self.next_sequence().next());
        GoalSet::new(id, edits.condition.as_ref().unwrap_or(&proposal.condition))
            .verify(edits.verify.as_ref().unwrap_or(&proposal.verify))
            .verification_mode(edits.verification_mode.or(proposal.verification_mode).unwrap_or_default())
            .token_budget(edits.token_budget)
            .turn_budget(edits.turn_budget)
    }

    /// Cancels the turn that asked, and the unfinished run.
    fn stop_work(&self, pending: &Pending, reason: &str, others: &Others<'_>) -> Vec<Draft> {
        let call = self.open_calls.held_by(pending).next_back();
        let turn_id = call.map(|call| &call.turn_id).or(self.running_turn().map(|turn| &turn.turn_id));
        let mut drafts = Vec::new();
        if let Some(turn_id) = turn_id.filter(|_| !others.will_write(Kind::TurnCanceled)) {
            drafts.push(Draft::new(TurnCanceled::new(reason)).turn(turn_id));
        }
        if let Some(run) = self.unfinished_run().filter(|_| !others.will_write(Kind::RunCanceled)) {
            drafts.push(RunCanceled::new(&run.run_id).reason(reason).into());
        }
        drafts
    }

    /// Withdraws the requests that an event of this kind, the last one applied, has made pointless.
    pub(crate) fn withdrawals(&self, cause: Kind, others: &Others<'_>) -> Vec<Draft> {
        let may_grant =
            matches!(cause, Kind::GrantAdded | Kind::PermissionResolved | Kind::ExecutionApprovalResolved)
                && !self.permissions.grants.is_empty();
        let mut drafts = Vec::new();
        if !may_grant && self.stopped.calls.is_empty() {
            return drafts;
        }
        for pending in self.pending.iter() {
            let reason = if self.has_only_stopped_calls(pending) {
                "Its call will not run."
            } else if may_grant && self.is_newly_granted(pending) {
                "A grant now covers it."
            } else {
                continue;
            };
            if !others.will_settle(&pending.id) {
                let withdrawn = Draft::new(PromptWithdrawn::new(&pending.id, reason));
                drafts.push(withdrawn.turn(pending.turn_id.clone()).actor(Actor::system()));
            }
        }
        drafts
    }

    pub(crate) fn has_only_stopped_calls(&self, pending: &Pending) -> bool {
        self.stopped.calls.held_by(pending).next().is_some()
            && self.open_calls.held_by(pending).next().is_none()
    }

    /// Whether a grant that was made after the request allows what it asks for. One that asks to change how a
    /// process is run asks for more than any grant gives.
    pub(super) fn is_newly_granted(&self, pending: &Pending) -> bool {
        let asks_for_more = matches!(&pending.request, Request::Execution(it)
            if it.proposed_exec_policy.is_some() || it.proposed_network_policy.is_some());
        let Some(need) = pending.request.need().filter(|_| !asks_for_more) else { return false };
        let check = self.check(&need);
        let mut grants = check.basis_id.split(',').filter_map(|id| self.permissions.grants.get(id));
        (check.verdict, check.basis) == (Verdict::Allow, Basis::Grant)
            && grants.any(|grant| grant.granted_at_seq > pending.requested_at_seq)
    }

    /// A person may refuse a request just after a grant withdrew it. While its call has not started, the request
    /// is put back for that "no" to answer.
    pub(crate) fn request_to_put_back(&self, answer: &Draft) -> Option<Draft> {
        let resolution = Resolution::of(&answer.payload).filter(Resolution::refuses)?;
        let id = resolution.request_id();
        let covered = self.covered_requests.get(id.as_str()).filter(|_| !self.pending.contains(id))?;
        self.open_calls.held_by(covered).find(|call| !call.has_started())?;
        Some(Draft::new(covered.request.clone()).turn(covered.turn_id.clone()).actor(Actor::system()))
    }
}

/// What "approved for the session" grants when the answer itself names nothing.
fn rules_for_the_session(request: &Request, resolution: &Resolution) -> Vec<Rule> {
    let rules = match (request, resolution) {
        (Request::Permission(request), Resolution::Permission(resolved)) => {
            let names_paths = !is_blank(&resolved.grant_path) || !resolved.grant_paths.is_empty();
            // The answer to a request for a host grants that host by itself.
            let grants_itself = names_paths || request.kind == PermissionKind::Network;
            if resolved.scope != Some(PermissionScope::Session) || grants_itself {
                return Vec::new();
            }
            request.suggested_rules.clone()
        }
        (Request::Execution(request), Resolution::Execution(resolved)) => {
            if resolved.decision != ExecutionDecision::AcceptForSession || resolved.names_grants() {
                return Vec::new();
            }
            vec![request.suggested_rule()]
        }
        _ => Vec::new(),
    };
    // A host may have suggested a rule that cannot be granted. That must not make the answer fail.
    rules.into_iter().filter(|rule| GrantAdded::allow(rule.clone()).rule().is_ok()).collect()
}
