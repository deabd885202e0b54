//! What one handle knows and the log does not: which work is still in the host's hands.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use super::Ticket;
use crate::calls::OpenCall;
use crate::inbox::Pending;
use crate::steps::RequestSent;
use crate::{Seq, SessionState};

/// The in-memory record of a handle's work in progress. A new handle starts with none, so it treats calls that were
/// already running as interrupted.
#[derive(Debug, Clone, Default)]
pub struct Memory {
    /// The handle wrote the events from here on.
    first_own_event: Seq,
    /// The calls that were handed out as running, by the sequence of their start.
    calls: BTreeMap<Seq, Watch>,
    /// The model request in progress.
    request: Option<(Ticket, Watch)>,
    /// The latest `context()` that has had no reply, with its record, which is not in the log yet.
    pub(super) unanswered_context: Option<(Ticket, RequestSent)>,
    /// The requests that the host was told to put to a person, by the event that made each.
    asked: BTreeSet<Seq>,
    /// Whether answers are serialized, as in `drive`. The host then holds no value whose drop would show that it has
    /// abandoned the work.
    pub(super) answers_as_data: bool,
}

/// Travels with a running call or a request. Once it is dropped, the loop stops waiting for that work.
#[derive(Debug, Clone, Default)]
pub(super) struct Claim {
    is_canceled: Arc<AtomicBool>,
}

impl Claim {
    pub(super) fn is_canceled(&self) -> bool {
        self.is_canceled.load(Ordering::Relaxed)
    }
}

/// With nothing to watch, the work counts as going on.
#[derive(Debug, Clone)]
struct Watch(Option<Weak<AtomicBool>>);

impl Watch {
    fn is_alive(&self) -> bool {
        self.0.as_ref().is_none_or(|claim| claim.strong_count() > 0)
    }

    fn cancel(&self) {
        if let Some(is_canceled) = self.0.as_ref().and_then(Weak::upgrade) {
            is_canceled.store(true, Ordering::Relaxed);
        }
    }
}

impl Memory {
    /// The memory of a handle that has just opened a session in this state.
    pub fn new(state: &SessionState) -> Self {
        Self { first_own_event: state.next_sequence(), ..Self::default() }
    }

    /// Notes that other handles wrote the events after the state `last_own` and before the sequence `caught_up`.
    pub fn skip_foreign_events(&mut self, last_own: &SessionState, caught_up: Seq) {
        for started in super::open_starts(last_own).filter(|started| *started >= self.first_own_event) {
            self.calls.entry(started).or_insert(Watch(None));
        }
        self.first_own_event = caught_up;
    }

    fn claim(&self) -> (Claim, Watch) {
        let claim = Claim::default();
        let watch = Watch((!self.answers_as_data).then(|| Arc::downgrade(&claim.is_canceled)));
        (claim, watch)
    }

    /// Marks the running calls and the model request as canceled if `state` no longer wants them, and stops tracking
    /// those calls.
    #[inline]
    pub fn call_off(&mut self, state: &SessionState) {
        if let Some((_, watch)) = self.request.as_ref().filter(|_| !self.awaits_reply(state)) {
            watch.cancel();
        }
        if self.calls.is_empty() {
            return;
        }
        let open: BTreeSet<Seq> = super::open_starts(state).collect();
        for (_, watch) in self.calls.extract_if(.., |started, _| !open.contains(started)) {
            watch.cancel();
        }
    }

    pub(super) fn claim_call(&mut self, started_at_seq: Seq) -> Claim {
        let (claim, watch) = self.claim();
        self.calls.insert(started_at_seq, watch);
        claim
    }

    /// Whether this handle's host is running the call. It also is if it wrote the start as a plain event.
    pub(super) fn is_running(&self, call: &OpenCall) -> bool {
        call.started_at_seq.is_some_and(|started| match self.calls.get(&started) {
            Some(watch) => watch.is_alive(),
            None => started >= self.first_own_event,
        })
    }

    pub(super) fn claim_request(&mut self, ticket: &Ticket) -> Claim {
        let (claim, watch) = self.claim();
        self.request = Some((ticket.clone(), watch));
        claim
    }

    pub(super) fn release_request(&mut self, point: Seq) {
        self.request.take_if(|(out, _)| out.point == point);
    }

    /// The last request that `next_step` gave, unless it has come back.
    pub(super) fn request_out(&self) -> Option<&Ticket> {
        self.request.as_ref().map(|(ticket, _)| ticket)
    }

    /// Whether this handle sent the request that was built from this point.
    pub(super) fn has_sent(&self, point: Seq) -> bool {
        point.next() >= self.first_own_event || self.request_out().is_some_and(|out| out.point == point)
    }

    /// Whether a request is with the model, and its reply is still wanted.
    pub(super) fn awaits_reply(&self, state: &SessionState) -> bool {
        let progress = &state.progress;
        let given_up_at = progress.last_stop.as_ref().map(|(at, _)| *at).max(progress.rewound_at);
        self.request.as_ref().is_some_and(|(out, watch)| watch.is_alive() && given_up_at <= Some(out.point))
    }

    /// The oldest request that the host has not been told of. It counts as told from now on.
    pub(super) fn next_to_ask<'a>(&mut self, state: &'a SessionState) -> Option<&'a Pending> {
        if state.pending.is_empty() {
            self.asked.clear();
        }
        state.pending.iter().find(|pending| self.asked.insert(pending.requested_at_seq))
    }
}
