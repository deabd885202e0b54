//! Authorizing tool calls, and running each at most once.

use super::{Authorization, Call, Output, Permit, Running};
use crate::calls::OpenCall;
use crate::commands::{ApplyTool, Authorize, NextCall, SettleCalls, Start};
use crate::permissions::Need;
use crate::{Result, Session};

/// Each can also fail with the errors of [`append_batch`](Self::append_batch) and a [`Reader`](crate::Reader).
impl Session {
    /// Checks whether a call may run, and records the verdict with the rule behind it.
    ///
    /// `needs` are the paths, commands and hosts that the call will use, and the strictest of their verdicts wins. A
    /// call with no needs is checked by its tool's name. If it is allowed, pass the permit to [`start`](Self::start).
    /// Paths must be [resolved](super::resolve_path).
    ///
    /// A call with several needs that no rule covers asks for them one at a time.
    ///
    /// # Errors
    ///
    /// `stale` if the call has changed, started or ended, and `conflict` if it awaits an answer.
    pub fn authorize(&mut self, call: &Call, needs: impl IntoIterator<Item = Need>) -> Result<Authorization> {
        self.run(Authorize { call: call.clone(), needs: needs.into_iter().collect() })
    }

    /// Checks the call's permission again, and records that it is about to run. Run it only after this has returned.
    ///
    /// # Errors
    ///
    /// `stale` if the call has since changed, started, ended or been authorised again, or would now need a person's
    /// answer; `forbidden` if a deny rule now matches it; and `conflict` while a goal is paused. In each case do not
    /// run it, and go on with the loop.
    ///
    /// # Durability
    ///
    /// It is synced before it returns, in either mode.
    pub fn start(&mut self, permit: Permit) -> Result<Running> {
        self.run(Start { permit })
    }

    /// Records a call's result, also after its turn was canceled. Images, and text over 64 KiB, are stored as blobs.
    ///
    /// # Errors
    ///
    /// `invalid` if the call is another session's, and those of [`save_blob`](Self::save_blob).
    pub fn finish(&mut self, running: Running, output: impl Into<Output>) -> Result<()> {
        let mut finish = output.into().into_command(running);
        let blobs = self.move_into_blobs(&mut finish)?;
        self.run_after(blobs, finish)
    }

    /// Runs a call of one of the [goal tools](super::goal_tools) or the [todo tool](super::todo_tool), from its
    /// verdict to its result. For any other tool it does nothing and returns `false`.
    ///
    /// These tools need no grant, but a rule that names one holds. Bad arguments become an error for the model.
    ///
    /// # Errors
    ///
    /// `stale` if the call has changed, started or ended, and `conflict` if it must wait.
    pub fn apply_tool(&mut self, call: &Call) -> Result<bool> {
        self.run(ApplyTool { call: call.clone() })
    }

    /// Returns the oldest call that is ready to run and has not started, including one from before a crash. Use it in a
    /// loop that does not use [`next_step`](Self::next_step).
    ///
    /// # Errors
    ///
    /// Only those of [`append_batch`](Self::append_batch) and of a [`Reader`](crate::Reader).
    pub fn next_call(&mut self) -> Result<Option<Call>> {
        self.run(NextCall {})
    }

    /// Gives each call that started but has no result the result `outcome_unknown`, and returns those calls. The
    /// model then decides what to do about them: they are never run again blindly.
    ///
    /// If you do not use [`next_step`](Self::next_step), call this after opening a session, while none of its calls is
    /// running. Doing it twice adds nothing. If you learn the real result later, append it as a `tool_exec_end`, which
    /// replaces this one.
    ///
    /// # Errors
    ///
    /// Only those of [`append_batch`](Self::append_batch) and of a [`Reader`](crate::Reader).
    pub fn settle_interrupted_calls(&mut self) -> Result<Vec<OpenCall>> {
        self.run(SettleCalls {})
    }
}
