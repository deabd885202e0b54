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
        let mut has_ended_a_call = false;
        let tell = |call: &mut OpenCall, change: Change<'_>| {
            has_ended_a_call |= matches!(change, Change::Finished | Change::Closed(_));
            tell(call, change);
        };
        let pending_count = pending.len();
        Life { open, stopped, pending, event, sees_whole_log: false, tell }.advance();
        // A view has no inbox. It needs a request only to learn what the answer means for a call.
        let holds_a_call =
            |request: &Pending| open.held_by(request).chain(stopped.calls.held_by(request)).next().is_some();
        if pending.len() > pending_count {
            if let Some(id) = pending.last().filter(|new| !holds_a_call(new)).map(|new| new.id.clone()) {
                pending.remove(&id);
            }
        } else if has_ended_a_call {
            pending.retain(holds_a_call);
        }
    }

    /// Whether any call is waiting for its result.
    pub(crate) fn has_unfinished_calls(&self) -> bool {
        !self.open.is_empty() || !self.stopped.calls.is_empty()
    }
}
