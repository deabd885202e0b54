//! What stays live of a turn.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::TurnStatus;
use crate::event::Class;
use crate::values::keyed;
use crate::{Event, Seq, SessionState, TurnId};

/// A turn's status, and where its events are.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TurnRow {
    /// The turn.
    pub turn_id: TurnId,
    /// Its status.
    pub status: TurnStatus,
    /// Its first event.
    pub first_seq: Seq,
    /// The last event that affects it.
    pub last_seq: Seq,
}

keyed!(TurnRow, turn_id: TurnId);

impl TurnRow {
    /// The part of the log that its [`TurnState`](super::TurnState) is folded from.
    pub fn range(&self) -> RangeInclusive<Seq> {
        self.first_seq..=self.last_seq
    }
}

impl SessionState {
    /// The latest turn, if it is running.
    pub fn running_turn(&self) -> Option<&TurnRow> {
        self.turns.last().filter(|turn| turn.status == TurnStatus::Running)
    }

    /// The running turn, or else the id for a new one.
    pub(crate) fn current_turn(&self) -> TurnId {
        if let Some(turn) = self.running_turn() {
            return turn.turn_id.clone();
        }
        let mut ids = (self.next_sequence().0..).map(|number| TurnId::from(format!("turn-{number}")));
        ids.find(|id| !self.turns.contains(id)).unwrap_or_default()
    }

    /// Stretches the turn's range over the event, creating the turn if the event does.
    pub(crate) fn extend_turn(&mut self, event: &Event, class: Class) {
        let Some(turn_id) = event.turn_id.as_ref().filter(|_| class.needs_turn()) else { return };
        let seq = event.sequence;
        if super::view::creates_turn(event, class) {
            let new = || TurnRow {
                turn_id: turn_id.clone(),
                status: TurnStatus::Running,
                first_seq: seq,
                last_seq: seq,
            };
            self.turns.get_or_insert(turn_id, new).last_seq = seq;
        } else if let Some(turn) = self.turns.get_mut(turn_id) {
            turn.last_seq = seq;
        }
    }

    pub(crate) fn set_turn_status(&mut self, event: &Event, status: TurnStatus) {
        if let Some(turn) = event.turn_id.as_ref().and_then(|id| self.turns.get_mut(id)) {
            turn.status = status;
        }
    }

    pub(crate) fn interrupt_turn(&mut self, turn_id: &TurnId, event: &Event) {
        let Some(turn) = self.turns.get_mut(turn_id) else { return };
        turn.last_seq = event.sequence;
        if turn.status == TurnStatus::Running {
            turn.status = TurnStatus::Canceled;
        }
    }
}
