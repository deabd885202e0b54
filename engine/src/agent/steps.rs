//! The loop: what to do next, and what came of a request to the model.

use std::borrow::Borrow;

use super::{Failure, Keep, ModelRequest, Recorded, Step};
use crate::commands::{FailRequest, GetContext, NextStep, PlanCompaction, RecordReply};
use crate::context::{Context, ModelReply};
use crate::error::or_warn;
use crate::{Result, Session};

/// Each can also fail with the errors of [`append_batch`](Self::append_batch) and a [`Reader`](crate::Reader).
impl Session {
    /// Returns what to do next. Call it in a loop. After a crash, reopen the session and run the same loop: no other
    /// recovery code is needed.
    ///
    /// It first gives each call that a dead process left running the result `outcome_unknown`, and sends queued
    /// input when the model is free. It does not ask the model while a tool of this turn runs or another request is in
    /// progress. The [module's page](super) has the whole loop.
    ///
    /// # Errors
    ///
    /// `unsupported` if the log holds events of a newer release.
    pub fn next_step(&mut self) -> Result<Step> {
        self.follow_other_hosts()?;
        self.run(NextStep::default())
    }

    /// Records the reply to a request, in one batch with its usage, the charge to the goal and the end of the turn.
    ///
    /// The reply is placed in the conversation at the point where its request was built. A message that came meanwhile
    /// follows it, and is answered next. Every reply is charged, also one to a canceled request. Only the same reply to
    /// the same request is a repeat.
    ///
    /// # Errors
    ///
    /// `invalid` if the request is another session's.
    pub fn reply(
        &mut self,
        request: impl Borrow<ModelRequest>,
        reply: impl Into<ModelReply>,
    ) -> Result<Recorded> {
        let ticket = Some(request.borrow().into());
        self.run(RecordReply { ticket, reply: Some(reply.into()), response: None, api: None })
    }

    /// Records that a request got no reply. The next step asks the model again, at once, so wait first if you should.
    /// After a [fatal](Failure::fatal) failure, or five in a row, the turn fails instead.
    ///
    /// # Errors
    ///
    /// `invalid` if the request is another session's.
    pub fn fail_request(&mut self, request: impl Borrow<ModelRequest>, failure: Failure) -> Result<()> {
        self.run(FailRequest { ticket: request.borrow().into(), failure })
    }

    /// The request that summarises all but the latest messages, or `None` if there is nothing to summarise. Recording
    /// its [`reply`](Self::reply) compacts the history. The loop can go on while the model writes the summary.
    ///
    /// To have `next_step` do this by itself, set [`max_context_tokens`](crate::steps::LoopLimitsSet).
    ///
    /// # Errors
    ///
    /// Only those of [`append_batch`](Self::append_batch) and of a [`Reader`](crate::Reader).
    pub fn plan_compaction(&mut self, keep: Keep) -> Result<Option<ModelRequest>> {
        self.run(PlanCompaction { keep, api: None })
    }

    /// Whether the model should be called now, for a loop that does not use [`next_step`](Self::next_step).
    ///
    /// It is true while the model owes an answer, or has ended its turn while the goal is active. It is false when a
    /// goal is paused or out of budget, after the turn was canceled or failed, while a call that this handle started is
    /// running, and while a call or a step limit waits for a person. It is also false if the attached route cannot be
    /// read.
    pub fn should_continue(&self) -> bool {
        or_warn(self.consult(|desk| desk.should_continue()), "read the attached route").unwrap_or(false)
    }

    /// What the model should be sent now: the history made safe to send, with the notices of the goal and the tasks.
    /// It writes nothing. [`record_reply`](Self::record_reply) then answers it.
    ///
    /// The first call folds the history since its last compaction. After that the handle keeps it current.
    ///
    /// # Errors
    ///
    /// Only those of [`append_batch`](Self::append_batch) and of a [`Reader`](crate::Reader).
    pub fn context(&mut self) -> Result<Context> {
        self.run(GetContext { api: None }).map(ModelRequest::into_context)
    }

    /// Records a reply as [`reply`](Self::reply) does. It answers this handle's latest [`context`](Self::context) that
    /// has had no reply, or else the present state.
    ///
    /// A reply with the id and content of the last one is a repeat and adds nothing, also after a restart, unless a
    /// message, a result or a `context` came in between.
    ///
    /// # Errors
    ///
    /// Only those of [`append_batch`](Self::append_batch) and of a [`Reader`](crate::Reader).
    pub fn record_reply(&mut self, reply: impl Into<ModelReply>) -> Result<()> {
        self.run(RecordReply { ticket: None, reply: Some(reply.into()), response: None, api: None }).map(drop)
    }
}
