//! The inbox.

use serde::{Deserialize, Serialize};

use super::{PromptAdviceAdded, PromptKind, PromptOpened, QuestionRequested};
use crate::calls::OpenCall;
use crate::permissions::{ExecutionApprovalRequested, Need, PermissionRequested};
use crate::refusal::{ensure, refusal};
use crate::rules::{Admission, Admit, Stop};
use crate::{CallId, Event, Keyed, Payload, RequestId, RunId, Seq, SessionState, Timestamp, TurnId};

/// Something that waits for a person.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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

impl crate::Keyed for Pending {
    type Key = RequestId;

    fn key(&self) -> RequestId {
        self.id.clone()
    }

    fn group(&self) -> &str {
        self.turn_id.as_ref().map_or("", TurnId::as_str)
    }
}

impl crate::Ordered<OpenCall> {
    /// The calls that wait on a request, oldest first.
    pub(crate) fn held_by(&self, pending: &Pending) -> impl DoubleEndedIterator<Item = &OpenCall> {
        let key = pending.turn_id.clone().zip(pending.request.call_id().cloned());
        // Only a request without a turn has to be tried on every call.
        let has_no_turn = pending.turn_id.is_none() && pending.request.call_id().is_some();
        let others = has_no_turn.then(|| self.iter().filter(|call| pending.holds(call)));
        key.and_then(|key| self.get(&key)).into_iter().chain(others.into_iter().flatten())
    }
}

impl Pending {
    pub(crate) fn new(request: Request, event: &Event) -> Self {
        Self {
            id: request.key(),
            request,
            turn_id: event.turn_id.clone(),
            run_id: event.run_id().cloned(),
            requested_at_seq: event.sequence,
            requested_at: event.time,
            advice: None,
        }
    }

    /// Its id, which an answer names.
    pub fn id(&self) -> &RequestId {
        &self.id
    }

    pub(crate) fn is_step_limit(&self) -> bool {
        matches!(&self.request, Request::Prompt(prompt) if prompt.kind == PromptKind::StepLimit)
    }

    /// Whether this call waits for it.
    pub fn holds(&self, call: &OpenCall) -> bool {
        self.request.call_id() == Some(&call.call_id)
            && self.turn_id.as_ref().is_none_or(|turn| *turn == call.turn_id)
    }
}

/// What a person is asked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
    #[inline]
    pub(crate) fn of(payload: &Payload) -> Option<Self> {
        match payload {
            Payload::PermissionRequested(it) => Some(Self::Permission(it.clone())),
            Payload::ExecutionApprovalRequested(it) => Some(Self::Execution(it.clone())),
            Payload::QuestionRequested(it) => Some(Self::Question(it.clone())),
            Payload::PromptOpened(it) => Some(Self::Prompt(it.clone())),
            _ => None,
        }
    }

    /// The path, command, host or tool that it asks for. A question or a prompt has none.
    pub fn need(&self) -> Option<Need> {
        match self {
            Self::Permission(request) => Some(request.subject()),
            Self::Execution(request) => Some(request.subject()),
            Self::Question(_) | Self::Prompt(_) => None,
        }
    }

    /// Whether a "yes" approves the whole of its call, whatever that needs.
    pub(crate) fn confirms_call(&self) -> bool {
        matches!(self, Self::Prompt(prompt) if prompt.kind == PromptKind::ToolConfirm)
    }

    /// The tool of its call, if it asks whether that call may run.
    pub(crate) fn tool_to_allow(&self) -> Option<&str> {
        match self {
            Self::Permission(request) => Some(&request.tool_name),
            Self::Execution(request) => Some(&request.tool_name),
            Self::Prompt(prompt) if self.confirms_call() => Some(&prompt.body.tool),
            _ => None,
        }
    }

    /// What is asked, as a question to show to the person.
    pub fn subject(&self) -> String {
        match self {
            Self::Permission(request) => format!("May it {}?", request.subject()),
            Self::Execution(request) => format!("May it {}?", request.subject()),
            Self::Question(question) => question.question.clone(),
            Self::Prompt(prompt) => prompt.subject(),
        }
    }

    /// What the model is told when the person refuses, perhaps with a reason of their own.
    pub(crate) fn refusal(&self, reason: &str) -> String {
        let refusal = match self.need() {
            Some(need) => format!("The user refused permission to {need}."),
            None => "The user refused this call.".to_owned(),
        };
        match reason.trim() {
            "" => refusal,
            reason => format!("{refusal} They said: {reason}"),
        }
    }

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

impl From<Request> for Payload {
    fn from(request: Request) -> Self {
        match request {
            Request::Permission(it) => Self::PermissionRequested(it),
            Request::Execution(it) => Self::ExecutionApprovalRequested(it),
            Request::Question(it) => Self::QuestionRequested(it),
            Request::Prompt(it) => Self::PromptOpened(it),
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
}

impl<'a> Admission<'a> {
    pub(crate) fn ensure_not_pending(&self, id: &RequestId) -> Admit {
        ensure!(!self.state.pending.contains(id), Exists, "the request {id} is already pending");
        Ok(())
    }

    /// Handles an answer to a request that a grant has withdrawn. A "yes" adds nothing. A "no" gets here only if
    /// its call has started or ended: see [`request_to_put_back`](SessionState::request_to_put_back).
    pub(crate) fn ensure_not_covered(&self, id: &RequestId, approves: bool) -> Admit {
        if self.state.pending.contains(id) || self.state.covered_requests.get(id.as_str()).is_none() {
            return Ok(());
        }
        self.forbid_agents("resolve a request")?;
        ensure!(approves, Conflict, "a grant covered {id}, and its call has started or ended since");
        Err(Stop::NoOp)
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
