//! The life of a call. This is the one place that decides what an event does to one.
//!
//! ```text
//!             ┌── asked ◄──┐
//!             ▼            │
//! declared ─► not started ─┴─► started ─► finished, with a result
//!                  │              │
//!                  └─► stopped ◄──┘       (a started call only by a cancel, a fork or a clear)
//! ```
//!
//! The state, the history, the turn view and the trail all run this code, and differ only in what they do with
//! the [`Change`]s that it reports.
//!
//! The log accepts what happened: a start is recorded even for a stopped call, and the trail shows it. It is the
//! commands that refuse to hand such a call out.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::signal::{Named, Signal};
use super::stop::broken_reply;
use super::{CallPhase, OpenCall, Stop, StopCause};
use crate::history::{AssistantMessageEdited, EditOp};
use crate::inbox::{Pending, Request, Resolution};
use crate::replies::AssistantReply;
use crate::{CallId, Event, Keyed, Ordered, ReplyId, RequestId, RunId, TurnId};

/// What names a call within a session.
type Key = (TurnId, CallId);

/// What an event did to one call.
#[derive(Clone, Copy)]
pub(crate) enum Change<'a> {
    /// The log names it for the first time, or again after it was closed.
    Opened,
    /// It has new arguments or a new tool. This follows `Opened` when the model asks for it.
    Declared,
    Asked,
    Answered(&'a Pending, &'a Resolution),
    Started,
    /// It may have started, though the log does not show it.
    Doubted,
    Finished,
    /// It may not run. Declaring it again changes nothing.
    Stopped(&'a Stop),
    /// It is over and forgotten, without a result. Its id may name a new call from now on.
    Closed(&'a Stop),
    /// Only its bookkeeping changed.
    Noted,
}

/// What must be remembered so that a "no" holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stopped {
    /// Calls that may not run, and have no result yet.
    pub(crate) calls: Ordered<OpenCall>,
    /// Turns in which a call that is declared later is stopped at once.
    turns: BTreeMap<TurnId, StopCause>,
}

/// The calls and requests that one event acts on, and who is told what it did.
pub(crate) struct Life<'a, F> {
    pub(crate) open: &'a mut Ordered<OpenCall>,
    pub(crate) stopped: &'a mut Stopped,
    pub(crate) pending: &'a mut Ordered<Pending>,
    pub(crate) event: &'a Event,
    /// Whether a request that was made before its call was declared counts. A fold that starts in the middle of
    /// the log may not have seen it, so such folds ignore it wherever they start.
    pub(crate) sees_whole_log: bool,
    pub(crate) tell: F,
}

impl<F: FnMut(&mut OpenCall, Change<'_>)> Life<'_, F> {
    #[inline]
    pub(crate) fn advance(mut self) {
        let event = self.event;
        let Some(signal) = Signal::of(event) else { return };
        match signal {
            Signal::Reply(reply) => self.reply(reply),
            Signal::Declare(call) => self.declare(call, None),
            Signal::Mention(call) => _ = self.find_or_open(call),
            Signal::Edit(edit) => self.edit(edit),
            Signal::Ask(request) => self.ask(request),
            Signal::Answer(resolution) => self.answer(&resolution),
            Signal::Withdraw(id) => self.withdraw(id),
            Signal::Start(call) => self.start(call),
            Signal::Finish(result) => self.finish(&result.call_id),
            Signal::StopTurn(cause, message) => self.stop_turn(cause, message),
            Signal::ReviveTurn => {
                if let Some(turn_id) = &event.turn_id {
                    self.stopped.turns.remove(turn_id);
                }
            }
            Signal::EndRun { run_id, canceled } => self.end_run(run_id, canceled),
            Signal::RewindTo(message) => self.stop(StopCause::Rewound, None, |call| {
                // A summary is the first message, so going back to it drops even what is older than it.
                call.declared_at_seq > message || call.summary_at_seq == Some(message)
            }),
            Signal::RewindBefore(message) => {
                self.stop(StopCause::Rewound, None, |call| call.declared_at_seq >= message);
            }
            Signal::Exclude(sequence) => self.stop(StopCause::Excluded, None, |call| {
                call.declared_at_seq == sequence || call.input_at_seq == Some(sequence)
            }),
            Signal::Summarise => self.note_summary(),
            Signal::Fork(turns) => {
                self.stopped.turns.extend(turns.iter().map(|turn| (turn.clone(), StopCause::TurnCanceled)));
                self.close(StopCause::Forked, None, |_| true);
                self.pending.clear();
            }
            Signal::Clear => self.close(StopCause::Cleared, None, |_| true),
            Signal::Doubt => self.doubt(),
        }
    }

    fn key(&self, call_id: &CallId) -> Option<Key> {
        Some((self.event.turn_id.clone()?, call_id.clone()))
    }

    /// Makes sure that the call is open or stopped, and gives its key.
    fn find_or_open(&mut self, named: Named<'_>) -> Option<Key> {
        let key = self.key(named.call_id)?;
        if !self.open.contains(&key) && !self.stopped.calls.contains(&key) {
            let mut call = OpenCall::new(&key, named.tool_name, self.event);
            (self.tell)(&mut call, Change::Opened);
            self.open.upsert(call);
        }
        Some(key)
    }

    fn reply(&mut self, reply: &AssistantReply) {
        for (call_id, block) in reply.tool_calls() {
            self.declare(Named { call_id, tool_name: &block.tool_name }, Some(&reply.reply_id));
        }
        // The stop reason may come with a later part of the reply than the calls did.
        if !self.open.is_empty()
            && let Some(message) = broken_reply(reply.ending())
            && let Some(turn_id) = &self.event.turn_id
        {
            let mut keys = self.open.keys_in(turn_id.as_str());
            keys.retain(|key| {
                self.open.get(key).is_some_and(|call| call.reply_id.as_ref() == Some(&reply.reply_id))
            });
            self.stop_each(StopCause::BrokenReply, Some(message), keys);
        }
    }

    fn declare(&mut self, named: Named<'_>, reply_id: Option<&ReplyId>) {
        let Some(key) = self.find_or_open(named) else { return };
        if let Some(call) = self.open.get_mut(&key).or_else(|| self.stopped.calls.get_mut(&key)) {
            if call.input_at_seq.is_none() {
                call.declared_at_seq = self.event.sequence;
            }
            named.tool_name.clone_into(&mut call.tool_name);
            call.input_at_seq = Some(self.event.sequence);
            call.reply_id = reply_id.cloned();
            call.change(self.event.sequence);
            (self.tell)(call, Change::Declared);
        }
        if let Some(&cause) = self.stopped.turns.get(&key.0) {
            self.stop_each(cause, None, vec![key]);
        }
    }

    fn edit(&mut self, edited: &AssistantMessageEdited) {
        for edit in &edited.ops {
            let mut calls = self.open.iter_mut().chain(self.stopped.calls.iter_mut());
            // A call with this id from before the message is another turn's, and one in a task is a sub-agent's.
            let found = calls.find(|call| {
                Some(&call.call_id) == edit.call_id.as_ref()
                    && call.changed_at_seq >= edited.message_id
                    && !call.is_in_task()
            });
            let Some(call) = found.filter(|call| call.phase == CallPhase::NotStarted) else { continue };
            if edit.op == EditOp::RemoveCall {
                let key = call.key();
                drop(calls);
                self.close_each(StopCause::Removed, None, vec![key]);
                continue;
            }
            if let Some(name) = &edit.name {
                call.tool_name.clone_from(name);
            }
            if edit.arguments.is_some() {
                call.input_at_seq = Some(self.event.sequence);
            }
            call.change(self.event.sequence);
            (self.tell)(call, Change::Declared);
        }
    }

    /// The open and the stopped calls that wait on a request.
    fn held_by(&self, pending: &Pending) -> Vec<Key> {
        let calls = self.open.held_by(pending).chain(self.stopped.calls.held_by(pending));
        calls.filter(|call| holds(pending, call, self.sees_whole_log)).map(OpenCall::key).collect()
    }

    fn tell_held(&mut self, pending: &Pending, change: Change<'_>) {
        for key in self.held_by(pending) {
            if let Some(call) = self.open.get_mut(&key).or_else(|| self.stopped.calls.get_mut(&key)) {
                (self.tell)(call, change);
            }
        }
    }

    fn ask(&mut self, request: Request) {
        let pending = Pending::new(request, self.event);
        self.tell_held(&pending, Change::Asked);
        self.pending.upsert(pending);
    }

    fn answer(&mut self, resolution: &Resolution) {
        let Some(pending) = self.pending.remove(resolution.request_id()) else { return };
        self.tell_held(&pending, Change::Answered(&pending, resolution));
        if resolution.refuses() {
            let message = pending.request.refusal(resolution.reason());
            self.stop_each(StopCause::Denied, Some(&message), self.held_by(&pending));
        }
    }

    fn withdraw(&mut self, id: &RequestId) {
        if let Some(pending) = self.pending.remove(id) {
            self.tell_held(&pending, Change::Noted);
        }
    }

    fn start(&mut self, named: Named<'_>) {
        let Some(key) = self.find_or_open(named) else { return };
        // The host has ignored a "no". The call runs all the same, so it is open again.
        if let Some(call) = self.stopped.calls.remove(&key) {
            self.open.upsert(call);
        }
        if let Some(call) = self.open.get_mut(&key) {
            call.phase = CallPhase::OutcomeUnknown;
            call.started_at_seq = Some(self.event.sequence);
            call.void_approvals();
            (self.tell)(call, Change::Started);
        }
    }

    fn finish(&mut self, call_id: &CallId) {
        let Some(key) = self.key(call_id) else { return };
        if let Some(mut call) = self.open.remove(&key).or_else(|| self.stopped.calls.remove(&key)) {
            (self.tell)(&mut call, Change::Finished);
        }
    }

    fn stop_turn(&mut self, cause: StopCause, message: &str) {
        let Some(turn_id) = &self.event.turn_id else { return };
        self.stopped.turns.insert(turn_id.clone(), cause);
        let mut keys = self.open.keys_in(turn_id.as_str());
        if cause == StopCause::TurnFailed {
            // A tool that is running will still report.
            return self.stop_each(cause, None, keys);
        }
        keys.extend(self.stopped.calls.keys_in(turn_id.as_str()));
        self.close_each(cause, Some(message), keys);
        for id in self.pending.keys_in(turn_id.as_str()) {
            self.withdraw(&id);
        }
    }

    fn end_run(&mut self, run_id: &RunId, canceled: bool) {
        // A call must not be set free by the withdrawal of the very request that was holding it.
        let of_run = |pending: &Pending| pending.run_id.as_ref() == Some(run_id);
        let requests: Vec<Pending> = self.pending.iter().filter(|it| of_run(it)).cloned().collect();
        let is_held = |call: &OpenCall, whole| requests.iter().any(|pending| holds(pending, call, whole));
        let cause = if canceled { StopCause::RunCanceled } else { StopCause::RunFinished };
        self.close(cause, None, |call| {
            let is_in_run = call.scope.as_ref().is_some_and(|scope| scope.run_id == *run_id);
            call.phase == CallPhase::NotStarted && (is_held(call, false) || canceled && is_in_run)
        });
        let whole = self.sees_whole_log;
        self.stop(cause, None, |call| is_held(call, whole));
        for request in &requests {
            self.withdraw(&request.id);
        }
    }

    fn note_summary(&mut self) {
        for call in self.open.iter_mut().filter(|call| call.phase == CallPhase::NotStarted) {
            call.summary_at_seq = Some(self.event.sequence);
            (self.tell)(call, Change::Noted);
        }
    }

    fn doubt(&mut self) {
        for call in self.open.iter_mut().chain(self.stopped.calls.iter_mut()) {
            if call.phase == CallPhase::NotStarted {
                call.phase = CallPhase::OutcomeUnknown;
                (self.tell)(call, Change::Doubted);
            }
        }
    }

    fn new_stop(&self, cause: StopCause, message: Option<&str>) -> Stop {
        Stop { cause, sequence: self.event.sequence, message: message.unwrap_or(cause.in_words()).into() }
    }

    fn stop(&mut self, cause: StopCause, message: Option<&str>, is_chosen: impl Fn(&OpenCall) -> bool) {
        let chosen = self.open.iter().filter(|call| is_chosen(call));
        self.stop_each(cause, message, chosen.map(OpenCall::key).collect());
    }

    /// Stops those of these calls that are open and have not started.
    fn stop_each(&mut self, cause: StopCause, message: Option<&str>, keys: Vec<Key>) {
        for key in keys {
            if self.open.get(&key).is_some_and(|call| !call.has_started())
                && let Some(mut call) = self.open.remove(&key)
            {
                let stop = self.new_stop(cause, message);
                call.void_approvals();
                (self.tell)(&mut call, Change::Stopped(&stop));
                self.stopped.calls.upsert(call);
            }
        }
    }

    fn close(&mut self, cause: StopCause, message: Option<&str>, is_chosen: impl Fn(&OpenCall) -> bool) {
        let chosen = self.open.iter().chain(self.stopped.calls.iter()).filter(|call| is_chosen(call));
        self.close_each(cause, message, chosen.map(OpenCall::key).collect());
    }

    /// Ends and forgets these calls, whether or not they have started.
    fn close_each(&mut self, cause: StopCause, message: Option<&str>, keys: Vec<Key>) {
        for key in keys {
            if let Some(mut call) = self.open.remove(&key).or_else(|| self.stopped.calls.remove(&key)) {
                let stop = self.new_stop(cause, message);
                (self.tell)(&mut call, Change::Closed(&stop));
            }
        }
    }
}

fn holds(pending: &Pending, call: &OpenCall, sees_whole_log: bool) -> bool {
    pending.holds(call) && (sees_whole_log || pending.requested_at_seq > call.opened_at_seq)
}
