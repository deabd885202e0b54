//! The order of messages, and the requests that were sent between them.
//!
//! Messages are in the order of the log, with one exception. A reply stands at the point that its request was built
//! from, so what came while the model was writing follows it.

use serde::{Deserialize, Serialize};

use super::{History, Message, ToolResult};
use crate::Seq;
use crate::steps::RequestSent;

/// Sorts messages and notices.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    after: Seq,
    rank: Rank,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Event,
    Request,
    /// A reply to that request, by its id.
    Reply(Seq),
}

impl Place {
    pub(crate) fn of_event(sequence: Seq) -> Self {
        Self { after: sequence, rank: Rank::Event }
    }
}

/// A request that went to the model since the last compaction.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Sent {
    point: Seq,
    pub(crate) notices: Vec<String>,
}

impl Sent {
    pub(crate) fn place(&self) -> Place {
        Place { after: self.point, rank: Rank::Request }
    }
}

impl History {
    pub(crate) fn place(&self, id: Seq) -> Place {
        match self.reply_points.get(&id) {
            Some(&point) => Place { after: point, rank: Rank::Reply(id) },
            None => Place::of_event(id),
        }
    }

    pub(super) fn position(&self, id: Seq) -> Option<usize> {
        let index = self.messages.binary_search_by_key(&self.place(id), |message| self.place(message.id));
        index.ok()
    }

    /// How many messages stand before `self.messages`: the summary and those that it kept.
    pub(super) fn head_len(&self) -> usize {
        usize::from(self.summary.is_some()) + self.kept.len()
    }

    pub(super) fn insert(&mut self, message: Message) {
        let Some((_, point)) = self.next_reply.take_if(|(id, _)| *id == message.id) else {
            self.changes.mark(self.head_len() + self.messages.len());
            return self.messages.push(message);
        };
        if message.reply().is_some() {
            self.reply_points.insert(message.id, point.min(message.id));
        }
        let place = self.place(message.id);
        let index = self.messages.partition_point(|other| self.place(other.id) < place);
        self.changes.mark_before(self.head_len() + index);
        self.messages.insert(index, message);
    }

    pub(super) fn add_request(&mut self, request: &RequestSent) {
        // A request that is recorded late goes before what came meanwhile, and fixes how its calls were sent.
        if let Some(index) = self.changes.first_since(request.point) {
            self.changes.mark_before(index);
        }
        let index = self.requests.partition_point(|sent| sent.point <= request.point);
        self.requests.insert(index, Sent { point: request.point, notices: request.notices.clone() });
    }

    /// The requests since the last compaction, in order.
    pub(crate) fn requests(&self) -> &[Sent] {
        &self.requests
    }

    /// The point of the first request that held this event.
    pub(crate) fn first_sent_at(&self, sequence: Seq) -> Option<Seq> {
        let index = self.requests.partition_point(|sent| sent.point < sequence);
        self.requests.get(index).map(|sent| sent.point)
    }

    /// The results that a message held before its present one, oldest first, if a request may have carried them.
    pub(crate) fn replaced_results(&self, id: Seq) -> &[ToolResult] {
        self.replaced_results.get(&id).map_or(&[], Vec::as_slice)
    }
}
