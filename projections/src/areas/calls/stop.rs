//! How a call ends when it gets no result.

use serde::{Deserialize, Serialize};

use super::Disposition;
use crate::Seq;
use crate::replies::Ending;
use crate::schema::choices;

choices! {
    /// Why a call ended without a result.
    pub enum StopCause {
        /// A person refused its request.
        Denied = "denied",
        TurnCanceled = "turn_canceled",
        TurnFailed = "turn_failed",
        /// Its message was rewound away.
        Rewound = "rewound",
        /// Its message was kept out of the model's context.
        Excluded = "excluded",
        /// An edit took it out of its message.
        Removed = "removed",
        /// Its reply was cut off, refused, or failed the provider's own check.
        BrokenReply = "broken_reply",
        RunCanceled = "run_canceled",
        /// Its run finished while it waited for a person.
        RunFinished = "run_finished",
        Forked = "forked",
        Cleared = "cleared",
    }
}

/// The end of a call that has no result. The host may still record one result for it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stop {
    /// Why it ended.
    pub cause: StopCause,
    /// The event that ended it.
    pub sequence: Seq,
    /// The same in words, as the model is told it. For a canceled turn they are the host's.
    pub message: String,
}

impl StopCause {
    /// The disposition that a result with this meaning would have.
    pub fn disposition(self) -> Disposition {
        match self {
            Self::Denied => Disposition::Denied,
            Self::BrokenReply => Disposition::NotStarted,
            _ => Disposition::Canceled,
        }
    }

    pub(super) fn in_words(self) -> &'static str {
        match self {
            Self::Denied => "The user refused this call.",
            Self::TurnCanceled => "The turn was canceled.",
            Self::TurnFailed => "This call never started: its turn failed.",
            Self::Rewound => "This call never started: the conversation was rewound.",
            Self::Excluded => "This call never started: it was taken out of the conversation.",
            Self::Removed => "This call never started: it was removed from its message.",
            Self::BrokenReply => "This call never started: its reply was not whole.",
            Self::RunCanceled | Self::RunFinished => "This call never started: its run ended.",
            Self::Forked => "The session was forked.",
            Self::Cleared => "The session was cleared.",
        }
    }
}

/// What the model is told if a reply that ended this way may not run its calls.
pub(super) fn broken_reply(ending: Ending) -> Option<&'static str> {
    match ending {
        Ending::Whole | Ending::Paused | Ending::Compacted => None,
        Ending::CutOff => Some(
            "This call never started: the reply was cut off at the token limit, so its arguments may be \
             incomplete. Make the call again, in smaller pieces if it was large.",
        ),
        Ending::Interrupted => Some(
            "This call never started: the reply was interrupted, so its arguments may be incomplete. Make the \
             call again.",
        ),
        Ending::Malformed => Some(
            "This call never started: the provider found it malformed. Check it against the tool's schema.",
        ),
        Ending::Refused => Some("This call never started: the reply was refused."),
    }
}
