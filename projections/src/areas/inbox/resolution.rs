//! A person's answer, whichever family of events carries it.

use serde::{Deserialize, Serialize};

use super::{PromptDecision, PromptResolved, QuestionAnswered};
use crate::permissions::{ExecutionApprovalResolved, PermissionDecision, PermissionResolved};
use crate::{Payload, RequestId};

/// The event that answers a [`Request`](super::Request).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Resolution {
    /// To a request for a path, command, host or tool.
    Permission(Box<PermissionResolved>),
    /// To a request to run a process.
    Execution(Box<ExecutionApprovalResolved>),
    /// To a question.
    Question(Box<QuestionAnswered>),
    /// To a prompt.
    Prompt(Box<PromptResolved>),
}

impl Resolution {
    #[inline]
    pub(crate) fn of(payload: &Payload) -> Option<Self> {
        match payload {
            Payload::PermissionResolved(it) => Some(Self::Permission(it.clone())),
            Payload::ExecutionApprovalResolved(it) => Some(Self::Execution(it.clone())),
            Payload::QuestionAnswered(it) => Some(Self::Question(it.clone())),
            Payload::PromptResolved(it) => Some(Self::Prompt(it.clone())),
            _ => None,
        }
    }

    /// The request that it answers.
    pub fn request_id(&self) -> &RequestId {
        match self {
            Self::Permission(it) => &it.request_id,
            Self::Execution(it) => &it.request_id,
            Self::Question(it) => &it.question_id,
            Self::Prompt(it) => &it.prompt_id,
        }
    }

    /// Whether it is a "no", which ends the call that asked. The answer to a question never is.
    pub fn refuses(&self) -> bool {
        use PromptDecision::*;
        match self {
            Self::Permission(it) => it.decision == PermissionDecision::Denied,
            Self::Execution(it) => !it.decision.allows(),
            Self::Question(_) => false,
            Self::Prompt(it) => matches!(it.decision, Deny | DenyAndStop | RequestChanges | Abandon | Cancel),
        }
    }

    /// The person's own words for a "no". Only a prompt's answer has room for them.
    pub(crate) fn reason(&self) -> &str {
        match self {
            Self::Prompt(it) => it.data.as_ref().map_or("", |data| &data.feedback),
            _ => "",
        }
    }
}

impl From<Resolution> for Payload {
    fn from(resolution: Resolution) -> Self {
        match resolution {
            Resolution::Permission(it) => Self::PermissionResolved(it),
            Resolution::Execution(it) => Self::ExecutionApprovalResolved(it),
            Resolution::Question(it) => Self::QuestionAnswered(it),
            Resolution::Prompt(it) => Self::PromptResolved(it),
        }
    }
}
