//! Which records of a rollout are another thread's history.

use super::record::Record;

/// A fork or a sub-agent may start with a copy of its parent's records, at new times and with no mark on them.
pub(super) struct Lineage {
    /// Codex's id of the thread.
    thread_id: String,
    has_parent: bool,
    /// Whether the records before the thread's own `session_meta` are the base that it goes on from.
    is_in_base: bool,
    is_copying: bool,
    has_own_turn: bool,
}

impl Lineage {
    pub(super) fn new(thread_id: &str, has_parent: bool, has_base: bool) -> Self {
        Self {
            thread_id: thread_id.into(),
            has_parent,
            is_in_base: has_base,
            is_copying: false,
            has_own_turn: false,
        }
    }

    pub(super) fn is_inherited(&mut self, record: &Record<'_>) -> bool {
        let item = &record.payload;
        if record.kind == "session_meta" && item.id == self.thread_id {
            self.is_in_base = false;
            self.is_copying = !self.has_own_turn
                && !item.forked_from_id.is_empty()
                && item.history_base.thread_id.is_empty();
            return false;
        } else if self.is_in_base || self.has_own_turn || !self.has_parent {
            return self.is_in_base;
        }
        if record.kind == "session_meta" {
            self.is_copying = true;
        } else if item.kind == "task_started" {
            // These ids start with their time, so a turn that sorts before the thread is older than it.
            let are_timed = is_uuid_v7(&item.turn_id) && is_uuid_v7(&self.thread_id);
            self.is_copying = (self.is_copying || are_timed) && *item.turn_id < *self.thread_id;
            self.has_own_turn = !self.is_copying;
        }
        self.is_copying
    }
}

fn is_uuid_v7(id: &str) -> bool {
    id.len() == 36 && id.as_bytes()[13..15] == *b"-7"
}
