//! Asking a person to approve one process, with the policy that it would run under.

use serde::{Deserialize, Serialize};

use super::{Access, CommandNeed, CommandRule, Need, PathRule, Permissions, Rule};
use crate::executions::ExecutionStatus;
use crate::inbox::Request;
use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules};
use crate::schema::{choices, records};
use crate::turns::TurnState;
use crate::{CallId, Event, ExecutionId, Keyed, RequestId, Seq, SessionState, TurnId};

choices! {
    /// A person's answer to an execution's request. All but the last two allow it.
    pub enum ExecutionDecision {
        Accept = "accept", AcceptForSession = "acceptForSession",
        AcceptWithExecpolicyAmendment = "acceptWithExecpolicyAmendment",
        ApplyNetworkPolicyAmendment = "applyNetworkPolicyAmendment", Decline = "decline", Cancel = "cancel",
    }
}

impl ExecutionDecision {
    /// Whether the process may run.
    pub fn allows(self) -> bool {
        !matches!(self, Self::Decline | Self::Cancel)
    }
}

records! {
    /// Puts a request to run a process in the inbox, and sets its execution to `pendingApproval`.
    ///
    /// Refused if the id is pending (`exists`).
    pub struct ExecutionApprovalRequested {
        /// Its id.
        request_id: RequestId,
        /// The execution.
        execution_id: ExecutionId,
        /// Its call.
        tool_call_id: CallId,
        /// The call's tool.
        tool_name: String => not_blank,
        /// The command.
        command: String => not_blank,
        /// Where it runs.
        working_directory: String => not_blank,
        /// The answers on offer.
        available_decisions: Vec<ExecutionDecision> => not_empty,
        ..
        /// Why it must be asked.
        reason: String,
        /// The leading words that could be granted.
        prefix_rule: Vec<String> => no_blank_items,
        /// The directories that could be granted.
        session_grant_paths: Vec<String> => no_blank_items,
        /// The hosts that could be granted.
        network_targets: Vec<String> => no_blank_items,
        /// The change that it asks for to how it is run.
        proposed_exec_policy: Option<ExecPolicy>,
        /// The change that it asks for to its network.
        proposed_network_policy: Option<NetworkPolicy>,
    }

    /// How a process is run.
    pub struct ExecPolicy {
        ..
        /// Whether it gets a login shell.
        allow_login_shell: Option<bool>,
    }

    /// A process's network.
    pub struct NetworkPolicy {
        /// Whether it has one.
        #[read(or_default)] enabled: bool,
        ..
    }

    /// Answers an execution's request. Allowing it stores a one-time approval, and `acceptForSession` grants the
    /// rule, paths and hosts given. If it names none and its batch has no grant, the batch gains the requested rule.
    /// Declining completes the execution and stops its call, and `cancel` also cancels the turn and the run.
    ///
    /// Refused if no such request is pending (`not_found`); for an agent (`forbidden`); or in another turn, with
    /// an allowing decision that was not on offer, an amendment without its policy, or a grant of anything that
    /// was not requested or not for the session (`invalid`).
    pub struct ExecutionApprovalResolved {
        /// The request.
        request_id: RequestId,
        /// The answer.
        decision: ExecutionDecision,
        ..
        /// The requested rule or, if there was none, the whole command as its one item.
        grant_prefix_rule: Vec<String> => no_blank_items,
        /// Some of the requested directories.
        grant_paths: Vec<String> => no_blank_items,
        /// Some of the requested hosts.
        grant_network_targets: Vec<String> => no_blank_items,
        /// The change to how it is run.
        applied_exec_policy: Option<ExecPolicy>,
        /// The change to its network.
        applied_network_policy: Option<NetworkPolicy>,
    }
    valid |it| {
        use ExecutionDecision::*;
        ensure!(!it.names_grants() || it.decision == AcceptForSession, Invalid, "granting needs acceptForSession");
        let lacks_policy = it.decision == AcceptWithExecpolicyAmendment && it.applied_exec_policy.is_none()
            || it.decision == ApplyNetworkPolicyAmendment && it.applied_network_policy.is_none();
        ensure!(!lacks_policy, Invalid, "{} needs its applied policy", it.decision);
    }
}

/// A one-time approval that has not been used.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApprovedExecution {
    /// The turn that asked.
    pub turn_id: TurnId,
    /// What was asked.
    pub request: ExecutionApprovalRequested,
    /// The answer.
    pub resolution: ExecutionApprovalResolved,
    /// The event that gave it.
    pub approved_at_seq: Seq,
}

impl Keyed for ApprovedExecution {
    type Key = ExecutionId;

    fn key(&self) -> ExecutionId {
        self.request.execution_id.clone()
    }
}

impl SessionState {
    /// Whether a one-time approval covers this run, given as the request that would ask for it. The turn, call,
    /// tool, command and directory must all be the approved ones, and its proposed policies the applied ones.
    /// A deny rule outranks it.
    pub fn is_approved(&self, turn_id: &TurnId, run: &ExecutionApprovalRequested) -> bool {
        let approved = self.permissions.approved_executions.get(&run.execution_id);
        approved.filter(|_| self.denial(&run.subject()).is_none()).is_some_and(|approved| {
            let ApprovedExecution { request, resolution, .. } = approved;
            (&approved.turn_id, &request.tool_call_id, &request.tool_name)
                == (turn_id, &run.tool_call_id, &run.tool_name)
                && (request.command.trim(), &request.working_directory)
                    == (run.command.trim(), &run.working_directory)
                && resolution.applied_exec_policy == run.proposed_exec_policy
                && resolution.applied_network_policy == run.proposed_network_policy
        })
    }
}

impl ExecutionApprovalRequested {
    /// What is being asked for.
    pub fn subject(&self) -> Need {
        let need = CommandNeed::new(&self.command).directory(&self.working_directory);
        Need::Command(need.targets(self.network_targets.clone()))
    }

    /// The rule that would allow it from now on: its leading words, or else the whole command.
    pub(crate) fn suggested_rule(&self) -> Rule {
        let is_exact = self.prefix_rule.is_empty();
        let words = if is_exact { vec![self.command.clone()] } else { self.prefix_rule.clone() };
        let rule = CommandRule::new(words).exact(is_exact).session_paths(self.session_grant_paths.clone());
        Rule::Command(rule.network_targets(self.network_targets.clone()))
    }
}

impl Rules for ExecutionApprovalRequested {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.ensure_not_pending(&self.request_id)
    }

    fn apply_to_turn(&self, turn: &mut TurnState, _: &Event) {
        turn.requests.upsert(Request::Execution(Box::new(self.clone())));
        if let Some(execution) = &mut turn.call(&self.tool_call_id, &self.tool_name).execution {
            execution.status = ExecutionStatus::PendingApproval;
        }
    }
}

impl ExecutionApprovalResolved {
    pub(crate) fn names_grants(&self) -> bool {
        self.grant_prefix_rule.len() + self.grant_paths.len() + self.grant_network_targets.len() > 0
    }

    fn grant(&self, request: &ExecutionApprovalRequested, permissions: &mut Permissions, event: &Event) {
        if !self.grant_prefix_rule.is_empty() {
            let rule = CommandRule::new(self.grant_prefix_rule.clone())
                .exact(request.prefix_rule.is_empty())
                .session_paths(self.grant_paths.clone())
                .network_targets(self.grant_network_targets.clone());
            permissions.allow(Rule::Command(rule), event);
        }
        self.grant_paths
            .iter()
            .for_each(|path| permissions.allow(Rule::Path(PathRule::new(path, Access::Workdir)), event));
        self.grant_network_targets.iter().for_each(|target| permissions.allow_host(target, event));
    }
}

impl Rules for ExecutionApprovalResolved {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.ensure_not_covered(&self.request_id, self.decision.allows())?;
        let request =
            cx.resolving(
                &self.request_id,
                |it| if let Request::Execution(it) = it { Some(it) } else { None },
            )?;
        let on_offer = !self.decision.allows() || request.available_decisions.contains(&self.decision);
        ensure!(on_offer, Invalid, "{} was not on offer", self.decision);
        let paths = self.grant_paths.iter().map(|path| (path, &request.session_grant_paths));
        for (granted, requested) in
            paths.chain(self.grant_network_targets.iter().map(|it| (it, &request.network_targets)))
        {
            ensure!(requested.contains(granted), Invalid, "{granted} was not requested");
        }
        let as_requested = match (self.grant_prefix_rule.as_slice(), request.prefix_rule.as_slice()) {
            ([], _) => true,
            ([whole], []) => whole.trim() == request.command.trim(),
            (granted, requested) => granted == requested,
        };
        ensure!(
            as_requested,
            Invalid,
            "grant_prefix_rule: must be the requested rule, or else the whole command"
        );
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        let Some(pending) = state.pending.get(&self.request_id) else { return };
        let Request::Execution(request) = &pending.request else { return };
        if !self.decision.allows() {
            state.permissions.approved_executions.remove(&request.execution_id);
            state.executions.jobs.remove(&request.execution_id);
            return;
        }
        self.grant(request, &mut state.permissions, event);
        state.permissions.approved_executions.upsert(ApprovedExecution {
            turn_id: pending.turn_id.clone().unwrap_or_default(),
            request: (**request).clone(),
            resolution: self.clone(),
            approved_at_seq: event.sequence,
        });
    }

    fn apply_to_turn(&self, turn: &mut TurnState, _: &Event) {
        let Some(Request::Execution(request)) = turn.requests.remove(&self.request_id) else { return };
        let Some(execution) = &mut turn.call(&request.tool_call_id, "").execution else { return };
        if self.decision.allows() {
            execution.status = ExecutionStatus::InProgress;
        } else {
            (execution.status, execution.executing, execution.completed) =
                (ExecutionStatus::Declined, false, true);
        }
    }
}
