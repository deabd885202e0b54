//! Following calls outside the session's state.

use serde::{Deserialize, Serialize};

use super::life::{Change, Life, Stopped};
use super::{OpenCall, concerns_calls};
use crate::inbox::Pending;
use crate::{Event, Ordered};

/// Runs the life of calls for a view that may be folded from the middle of the log, such as the history or a turn.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tracker {
    open: Ordered<OpenCall>,
    stopped: Stopped,
    pending: Ordered<Pending>,
}

impl Tracker {
    pub(crate) fn apply(&mut self, event: &Event, mut tell: impl FnMut(&OpenCall, Change<'_>)) {
        if !concerns_calls(event.kind()) {
            return;
        }
        let Self { open, stopped, pending } = self;
        let tell = |call: &mut OpenCall, change: Change<'_>| tell(call, change);
        Life { open, stopped, pending, event, sees_whole_log: false, tell }.advance();
        // A view has no inbox. It needs a request only to learn what the answer means for a call.
        pending.retain(|request| open.iter().chain(stopped.calls.iter()).any(|call| request.holds(call)));
    }

    /// Whether any call is waiting for its result.
    pub(crate) fn has_unfinished_calls(&self) -> bool {
        !self.open.is_empty() || !self.stopped.calls.is_empty()
    }
}
