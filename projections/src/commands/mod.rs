//! The decision logic of the agent loop and the permission check. It does no I/O of its own.
//!
//! [`Desk::decide`] takes a command and the session's state. It produces an answer, and the [`Effects`] (such as events
//! to append) that the engine must carry out before returning that answer. The Rust methods, `sessionlog drive` and
//! commands posted by other processes all come through here, so they behave alike.
//!
//! This is the engine's interface to the rules. Embedders use a session handle instead.

/// Declares commands. In JSON, a field that is an `Option` or has a default may be left out.
macro_rules! command {
    ($($(#[$meta:meta])+ pub struct $name:ident { $($fields:tt)* })+) => {$(
        $(#[$meta])+
        #[derive(Debug, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields)]
        pub struct $name { $($fields)* }
    )+};
}

mod answering;
mod calls;
mod children;
mod compacting;
mod conversation;
mod desk;
mod goals;
mod mail;
mod memory;
mod next_step;
mod replies;
mod requests;
mod table;
mod tools;
mod waiting;
mod work;

pub use answering::{AnswerRequest, Choice, Response};
pub use calls::{
    Authorization, Authorize, Call, Finish, Image, NextCall, Permit, Running, SettleCalls, Start, open_starts,
};
pub use children::{HandBack, StartChild, first_batch_of_child};
pub use compacting::{Keep, PlanCompaction};
pub use conversation::{Append, Cancel, GetState, Rewind, SendMessage, SendQueuedInput};
pub use desk::{Alone, Decide, Desk, Effects, LeaseState, Others, Past, Surroundings};
pub use goals::{AbandonGoal, EnsureGoal, Pause, Resume};
pub use mail::{Mail, TakeIn, is_answer, unread};
pub use memory::Memory;
pub use next_step::{Idle, NextStep, Step, Wait};
pub use replies::{FailRequest, Failure, RecordReply, Recorded};
pub use requests::{GetContext, ModelRequest, Ticket, history_is_current, history_to_fold};
#[cfg(test)]
pub(crate) use table::answer_schemas;
pub use table::{Answer, AnyCommand, Command};
pub use tools::{ApplyTool, goal_tools, todo_tool};
pub use waiting::{AwaitNews, TakeOver};
pub use work::{RecordTaskResult, SupersedeRun};

pub use crate::family::oversight::Relative;
