//! Handing work to a sub-agent that has a session of its own. These events change neither that session nor
//! this one's inbox.

use serde::{Deserialize, Serialize};

use crate::permissions::{Access, ExecutionApprovalRequested, PermissionKind};
use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules};
use crate::schema::marks::is_blank;
use crate::schema::{choices, records};
use crate::turns::TurnState;
use crate::values::keyed;
use crate::{CallId, Event, HandoffId, Refusal, RequestId, SessionId, TurnId};

choices! {
    /// How a sub-agent stopped.
    pub enum HandoffStatus {
        Completed = "completed", Failed = "failed", PendingQuestion = "pending_question",
        PendingPermission = "pending_permission",
    }
}

/// A delegation, as its turn holds it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Handoff {
    /// Its id.
    pub handoff_id: HandoffId,
    /// The sub-agent's session.
    pub child_session_id: SessionId,
    /// The sub-agent's turn.
    pub child_turn_id: TurnId,
    /// What was handed over.
    pub request: Option<AgentHandoff>,
    /// What the sub-agent is doing. Only a live view has this.
    pub preview: Option<AgentHandoffPreview>,
    /// How the sub-agent stopped.
    pub result: Option<AgentResult>,
    /// What the parent took over from the result.
    pub reused_content: Option<String>,
}

keyed!(Handoff, handoff_id: HandoffId);

records! {
    /// Starts a handoff afresh, and links it to the parent's call.
    pub struct AgentHandoff {
        /// The handoff.
        handoff_id: HandoffId,
        /// The sub-agent's session.
        child_session_id: SessionId,
        /// The sub-agent's turn.
        child_turn_id: TurnId,
        /// The sub-agent.
        child_agent_id: String => not_blank,
        /// The delegating session.
        parent_session_id: SessionId,
        /// The delegating turn.
        parent_turn_id: TurnId,
        /// The delegating agent.
        parent_agent_id: String => not_blank,
        /// What is to be done.
        task: String => not_blank,
        /// What the sub-agent needs to know.
        context_summary: String => not_blank,
        /// The sub-agent's model.
        model: String => not_blank,
        ..
        /// The call that delegates.
        tool_call_id: Option<CallId>,
        /// Earlier handoffs that it builds on.
        source_handoff_ids: Vec<HandoffId>,
        /// The sorts of context that it is given.
        provided_kinds: Vec<String>,
        /// The tools allowed. Absent means all, and empty means none.
        allowed_tools: Option<Vec<String>>,
        /// What the parent has looked at.
        exploration_entries: Vec<ExplorationEntry>,
        /// Whether this is the parent's own session and turn. Admission works it out, so that forks and copies agree.
        in_parent: bool,
    }

    /// Something that the parent has looked at.
    pub struct ExplorationEntry {
        /// With which tool.
        tool_name: String => not_blank,
        /// At what.
        target: String => not_blank,
        /// What it saw.
        summary: String => not_blank,
        ..
    }

    /// Replaces the handoff's `preview` in the live view.
    pub struct AgentHandoffPreview {
        /// The handoff.
        handoff_id: HandoffId,
        /// The sub-agent's session.
        child_session_id: SessionId,
        /// The sub-agent's turn.
        child_turn_id: TurnId,
        ..
        /// Whether it is working.
        active: bool,
        /// The tool that it is using.
        tool_name: String,
        /// What it is doing.
        action: String,
        /// What it is saying.
        assistant_text: String,
    }

    /// Replaces the handoff's `result`, and clears its preview.
    ///
    /// Refused without the fields that its status needs: `error`, the question, or the permission, whose
    /// `execution_approval` must agree with it (`invalid`).
    pub struct AgentResult {
        /// The handoff.
        handoff_id: HandoffId,
        /// The sub-agent's session.
        child_session_id: SessionId,
        /// The sub-agent's turn.
        child_turn_id: TurnId,
        /// How it stopped.
        status: HandoffStatus,
        ..
        /// Its answer.
        assistant_text: String,
        /// Why it failed.
        error: String,
        /// The permission request that it waits on.
        permission_request_id: Option<RequestId>,
        /// What that is for.
        permission_kind: Option<PermissionKind>,
        /// Its tool.
        permission_tool_name: String,
        /// Its access.
        permission_access: Option<Access>,
        /// Its path or host.
        permission_path: String,
        /// Its working directory.
        permission_dir: String,
        /// Its command.
        permission_command: String,
        /// Why it is needed.
        permission_reason: String,
        /// The request itself, for kind `execution`.
        execution_approval: Option<ExecutionApprovalRequested>,
        /// The question that it waits on.
        question_request_id: Option<RequestId>,
        /// The tool that asks.
        question_tool_name: String,
        /// The question.
        question_text: String,
        /// The answers on offer.
        question_options: Vec<String> => no_blank_items,
    }
    valid |it| {
        it.validate_status()?;
    }

    /// Says that the parent took the result over as its own. Clears the preview and keeps the result.
    pub struct AgentResultReused {
        /// The handoff.
        handoff_id: HandoffId,
        /// The sub-agent's session.
        child_session_id: SessionId,
        /// The sub-agent's turn.
        child_turn_id: TurnId,
        /// What was taken over.
        content: String => not_blank,
        ..
    }
}

impl AgentResult {
    fn validate_status(&self) -> Result<(), Refusal> {
        let (complete, needs) = match self.status {
            HandoffStatus::Completed => (true, ""),
            HandoffStatus::Failed => (!is_blank(&self.error), "error"),
            HandoffStatus::PendingQuestion => (
                self.question_request_id.is_some()
                    && !is_blank(&self.question_text)
                    && !self.question_options.is_empty(),
                "question_request_id, question_text and question_options",
            ),
            HandoffStatus::PendingPermission => self.permission_needs(),
        };
        ensure!(complete, Invalid, "the status {} needs {needs}", self.status);
        Ok(())
    }

    fn permission_needs(&self) -> (bool, &'static str) {
        let named = !is_blank(&self.permission_tool_name) && !is_blank(&self.permission_command);
        let (has_path, approval) = (!is_blank(&self.permission_path), self.execution_approval.as_ref());
        match self.permission_kind.filter(|_| named && self.permission_request_id.is_some()) {
            None => (false, "the permission's request id, kind, tool name and command"),
            Some(PermissionKind::Path) => (
                has_path && self.permission_access.is_some() && approval.is_none(),
                "permission_access and permission_path, and no execution_approval",
            ),
            Some(PermissionKind::Network) => {
                (has_path && approval.is_none(), "permission_path, and no execution_approval")
            }
            Some(PermissionKind::Tool) => (approval.is_none(), "no execution_approval"),
            Some(PermissionKind::Execution) => (
                approval.is_some_and(|it| {
                    Some(&it.request_id) == self.permission_request_id.as_ref()
                        && [&it.tool_name, &it.command, &it.working_directory]
                            == [&self.permission_tool_name, &self.permission_command, &self.permission_dir]
                }),
                "an execution_approval with the same request id, tool name, command and directory",
            ),
        }
    }
}

impl Handoff {
    pub(crate) fn fail_if_waiting(&mut self, error: &str) {
        let waiting = [HandoffStatus::PendingPermission, HandoffStatus::PendingQuestion];
        if let Some(result) = self.result.as_mut().filter(|result| waiting.contains(&result.status)) {
            (result.status, result.error) = (HandoffStatus::Failed, error.into());
            (result.permission_request_id, result.question_request_id) = (None, None);
        }
    }
}

impl TurnState {
    /// Finds or creates a handoff, with its child's ids set and no preview.
    fn handoff(&mut self, id: &HandoffId, session: &SessionId, turn: &TurnId) -> &mut Handoff {
        let handoff = self.handoffs.get_or_insert(id, || Handoff {
            handoff_id: id.clone(),
            child_session_id: session.clone(),
            child_turn_id: turn.clone(),
            request: None,
            preview: None,
            result: None,
            reused_content: None,
        });
        (handoff.child_session_id, handoff.child_turn_id, handoff.preview) =
            (session.clone(), turn.clone(), None);
        handoff
    }
}

impl Rules for AgentHandoff {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        self.in_parent |=
            self.parent_session_id == *cx.session_id && Some(&self.parent_turn_id) == cx.turn_id;
        Ok(())
    }

    fn apply_to_turn(&self, turn: &mut TurnState, _: &Event) {
        let handoff = turn.handoff(&self.handoff_id, &self.child_session_id, &self.child_turn_id);
        (handoff.request, handoff.result, handoff.reused_content) = (Some(self.clone()), None, None);
        if let Some(call_id) = self.tool_call_id.as_ref().filter(|_| self.in_parent) {
            let named = turn.tool_calls.get(call_id).is_some_and(|call| !call.tool_name.is_empty());
            turn.call(call_id, if named { "" } else { "delegate" }).result.handoff_id =
                Some(self.handoff_id.clone());
        }
    }
}

impl Rules for AgentHandoffPreview {
    fn apply_to_turn(&self, turn: &mut TurnState, _: &Event) {
        turn.handoff(&self.handoff_id, &self.child_session_id, &self.child_turn_id).preview =
            Some(self.clone());
    }
}

impl Rules for AgentResult {
    fn apply_to_turn(&self, turn: &mut TurnState, _: &Event) {
        turn.handoff(&self.handoff_id, &self.child_session_id, &self.child_turn_id).result =
            Some(self.clone());
    }
}

impl Rules for AgentResultReused {
    fn apply_to_turn(&self, turn: &mut TurnState, _: &Event) {
        let handoff = turn.handoff(&self.handoff_id, &self.child_session_id, &self.child_turn_id);
        handoff.reused_content = Some(self.content.clone());
    }
}
