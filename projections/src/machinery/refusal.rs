//! Why a draft was not accepted.

use std::fmt::Display;

use crate::schema::choices;

choices! {
    /// What kind of [`Refusal`] this is.
    pub enum RefusalCode {
        /// The draft is wrong in itself, or for the thing that it names.
        Invalid = "invalid",
        /// It names something that does not exist.
        NotFound = "not_found",
        /// It would create something that exists.
        Exists = "exists",
        /// It was made from a state that has since changed. Read again and retry.
        Stale = "stale",
        /// The current state does not allow it.
        Conflict = "conflict",
        /// Its actor may not do this, or a deny rule forbids it.
        Forbidden = "forbidden",
        /// The log holds events of a newer release, which this one must not write after.
        Unsupported = "unsupported",
    }
}

/// A draft or a value was refused, and nothing was written.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message} ({code})")]
#[non_exhaustive]
pub struct Refusal {
    /// What kind of refusal this is, for programs.
    pub code: RefusalCode,
    /// The cause, for people.
    pub message: String,
    /// Which draft of a batch was refused, from 0.
    pub draft_index: Option<usize>,
}

impl Refusal {
    /// Makes a refusal.
    #[cold]
    pub fn new(code: RefusalCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), draft_index: None }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(RefusalCode::Invalid, message)
    }

    /// Says where the fault lies.
    #[cold]
    pub(crate) fn within(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

/// Makes a refusal from its code and a format string.
macro_rules! refusal {
    ($code:ident, $($message:tt)+) => {
        $crate::Refusal::new($crate::RefusalCode::$code, format!($($message)+))
    };
}

/// Returns a refusal unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $code:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::refusal::refusal!($code, $($message)+).into());
        }
    };
}

pub(crate) use {ensure, refusal};
