//! Where the history has changed, so that work on its earlier messages can be kept.

use crate::Seq;

/// For any event, the first message that has changed since.
#[derive(Debug, Clone, Default)]
pub(crate) struct Changes {
    /// The event that is being applied, or else the last one.
    pub(crate) now: Seq,
    /// Events, each with the index of a message that it changed. Both rise: a change makes every earlier mark
    /// at or after its index needless.
    marks: Vec<(Seq, usize)>,
}

impl Changes {
    /// Notes that the present event changes the message at this index, and perhaps later ones.
    pub(super) fn mark(&mut self, index: usize) {
        while self.marks.pop_if(|(_, marked)| *marked >= index).is_some() {}
        self.marks.push((self.now, index));
    }

    /// Notes that something now stands between this message and the one before it.
    pub(super) fn mark_before(&mut self, index: usize) {
        self.mark(index.saturating_sub(1));
    }

    pub(super) fn mark_all(&mut self) {
        self.mark(0);
    }

    /// The index of the first message that an event after `sequence` has added or changed.
    pub(crate) fn first_since(&self, sequence: Seq) -> Option<usize> {
        let later = self.marks.partition_point(|(changed_at, _)| *changed_at <= sequence);
        self.marks.get(later).map(|(_, index)| *index)
    }
}
