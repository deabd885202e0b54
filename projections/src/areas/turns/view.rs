//! All turns at once, for an interface.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::TurnState;
use crate::calls::{ToolCall, reaches_other_turns};
use crate::event::Class;
use crate::{Event, Ordered, Payload, Projection, Seq, TurnId};

/// Every turn in full. Fed from a watch, it is the live view: it also takes ephemeral events, and skips
/// those that arrive after a later durable one.
#[doc(alias = "LiveView")]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Turns {
    /// The turns, oldest first.
    pub turns: Ordered<TurnState>,
    /// The last durable event that was applied.
    pub last_sequence: Option<Seq>,
    /// The turns with unfinished calls, which a rewind or a prompt from elsewhere may end.
    #[serde(default)]
    with_calls: BTreeSet<TurnId>,
}

impl Turns {
    /// The call with this id in the last turn that has one. Call ids are unique within a turn only.
    pub fn tool_call(&self, call_id: &str) -> Option<&ToolCall> {
        self.turns.iter().rev().find_map(|turn| turn.tool_calls.get(call_id))
    }

    /// A small copy for display, without previews and most tool output. Do not fold it further.
    #[must_use]
    pub fn slim(&self) -> Self {
        let mut slim = self.clone();
        for turn in slim.turns.iter_mut() {
            turn.streaming_text.clear();
            turn.tool_calls.retain(ToolCall::is_real);
            turn.tool_calls.iter_mut().for_each(ToolCall::slim);
        }
        slim
    }
}

impl Projection for Turns {
    const NAME: &str = "sessionlog-turns";
    const VERSION: u32 = 2;
    const SNAPSHOT: bool = false;

    fn apply(&mut self, event: &Event) {
        let (class, sequence) = (event.kind().class(), Some(event.sequence));
        match class {
            Class::Ephemeral if sequence >= self.last_sequence => {}
            _ if sequence > self.last_sequence => self.last_sequence = sequence,
            _ => return,
        }
        if let Some(id) = event.turn_id.as_ref().filter(|_| creates_turn(event, class)) {
            self.turns.get_or_insert(id, || TurnState::new(id));
        }
        let mut concerned = BTreeSet::from_iter(event.turn_id.clone());
        if reaches_other_turns(event.kind()) {
            concerned.extend(self.with_calls.iter().cloned());
        }
        if let Payload::SessionForked(fork) = &event.payload {
            concerned.extend(fork.interrupted_turns.iter().cloned());
        }
        for id in concerned {
            let Some(turn) = self.turns.get_mut(&id) else { continue };
            turn.apply(event);
            if turn.tracker.has_unfinished_calls() {
                self.with_calls.insert(id);
            } else {
                self.with_calls.remove(&id);
            }
        }
    }
}

/// A request creates its turn only if it also creates a call there.
pub(super) fn creates_turn(event: &Event, class: Class) -> bool {
    match &event.payload {
        Payload::ExecutionApprovalRequested(_) => true,
        Payload::QuestionRequested(question) => question.tool_call_id.is_some(),
        _ => matches!(class, Class::Turn | Class::Ephemeral),
    }
}
