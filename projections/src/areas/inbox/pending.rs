//! The inbox.

use serde::{Deserialize, Serialize};

use super::{PromptAdviceAdded, PromptOpened, QuestionRequested};
use crate::calls::OpenCall;
use crate::permissions::{ExecutionApprovalRequested, PermissionRequested};
use crate::refusal::{ensure, refusal};
use crate::rules::{Admission, Admit, Stop};
use crate::values::keyed;
use crate::{CallId, Event, Keyed, RequestId, RunId, Seq, SessionState, Timestamp, TurnId};

/// Something that waits for a person.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pending {
    /// Its id.
    pub id: RequestId,
    /// What is asked.
    pub request: Request,
    /// The turn that asks.
    pub turn_id: Option<TurnId>,
    /// The run that asks. When that ends, the request is withdrawn.
    pub run_id: Option<RunId>,
    /// The event that asked.
    pub requested_at_seq: Seq,
    /// When it did.
    pub requested_at: Timestamp,
    /// The latest automated second opinion on it.
    pub advice: Option<PromptAdviceAdded>,
}

keyed!(Pending, id: RequestId);

impl Pending {
    /// Whether this call waits for it.
    pub fn holds(&self, call: &OpenCall) -> bool {
        self.request.call_id() == Some(&call.call_id)
            && self.turn_id.as_ref().is_none_or(|turn| *turn == call.turn_id)
    }
}

/// What a person is asked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Request {
    /// To allow a path, command, host or tool.
    Permission(Box<PermissionRequested>),
    /// To approve a process.
    Execution(Box<ExecutionApprovalRequested>),
    /// To answer a question.
    Question(Box<QuestionRequested>),
    /// To confirm a call, a plan, a goal or more steps.
    Prompt(Box<PromptOpened>),
}

impl Request {
    /// `permission`, `execution`, `question`, or the kind of prompt.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Permission(_) => "permission",
            Self::Execution(_) => "execution",
            Self::Question(_) => "question",
            Self::Prompt(prompt) => prompt.kind.as_str(),
        }
    }

    /// The call that waits for the answer.
    pub fn call_id(&self) -> Option<&CallId> {
        match self {
            Self::Permission(request) => Some(&request.tool_call_id),
            Self::Execution(request) => Some(&request.tool_call_id),
            Self::Question(question) => question.tool_call_id.as_ref(),
            Self::Prompt(prompt) => prompt.tool_call_id.as_ref(),
        }
    }
}

impl Keyed for Request {
    type Key = RequestId;

    fn key(&self) -> RequestId {
        match self {
            Self::Permission(request) => &request.request_id,
            Self::Execution(request) => &request.request_id,
            Self::Question(question) => &question.question_id,
            Self::Prompt(prompt) => &prompt.prompt_id,
        }
        .clone()
    }
}

impl SessionState {
    /// The oldest request that this call waits on.
    pub fn pending_for(&self, call: &OpenCall) -> Option<&Pending> {
        self.pending.iter().find(|pending| pending.holds(call))
    }

    pub(crate) fn ask(&mut self, request: Request, event: &Event) {
        self.pending.upsert(Pending {
            id: request.key(),
            request,
            turn_id: event.turn_id.clone(),
            run_id: event.run_id().cloned(),
            requested_at_seq: event.sequence,
            requested_at: event.time,
            advice: None,
        });
    }
}

impl<'a> Admission<'a> {
    pub(crate) fn ensure_not_pending(&self, id: &RequestId) -> Admit {
        ensure!(!self.state.pending.contains(id), Exists, "the request {id} is already pending");
        Ok(())
    }

    /// The request that a draft resolves, if it is of the kind that `pick` takes and the draft may resolve it.
    pub(crate) fn resolving<T>(
        &self,
        id: &RequestId,
        pick: fn(&Request) -> Option<&T>,
    ) -> Result<&'a T, Stop> {
        let unknown = || refusal!(NotFound, "no request {id} of this kind is pending");
        let pending = self.state.pending.get(id).ok_or_else(unknown)?;
        let request = pick(&pending.request).ok_or_else(unknown)?;
        self.forbid_agents("resolve a request")?;
        ensure!(pending.turn_id.as_ref() == self.turn_id, Invalid, "turn_id: must be that of the request");
        Ok(request)
    }
}
