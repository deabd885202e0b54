//! The agent loop, on top of a [`Session`](crate::Session).
//!
//! [`next_step`](crate::Session::next_step) says what to do, and you do it. Each step is a batch in the log, so the
//! loop can be killed anywhere and simply run again. A call starts only with a [`Permit`], and its start is recorded on
//! disk before it runs, so it never runs twice.
//!
//! ```
//! # use sessionlog::{Actor, Store, agent::{Authorization, Call, Response, Step}, context::ModelReply, permissions::Need};
//! # fn needs(_: &Call) -> Vec<Need> { vec![] }
//! # fn run(_: &Call) -> Result<String, String> { Ok("ok".into()) }
//! # let mut replies = [r#"{"content":[{"type":"tool_use","id":"c","name":"ls","input":{}}]}"#, r#"{"content":[]}"#].into_iter();
//! # let (mut model, ask) = (|_| replies.next().unwrap(), |_: &_| Response::Allow);
//! # let mut session = Store::in_memory().open_or_create("s", "/w")?;
//! session.user_message("Why is the build red?")?;
//! loop {
//!     match session.next_step()? {
//!         Step::Model(request) => {
//!             let response = model(request.to_anthropic());
//!             session.reply(request, ModelReply::from_anthropic(response)?)?;
//!         }
//!         Step::Call(call) => {
//!             if let Authorization::Allow(permit) = session.authorize(&call, needs(&call))? {
//!                 let running = session.start(permit)?;
//!                 session.finish(running, run(&call))?;
//!             }
//!         }
//!         Step::Ask(request) => session.answer(request.id(), ask(&request), Actor::user())?,
//!         _ => break,
//!     }
//! }
//! # assert_eq!(session.state().conversation.message_count, 4);
//! # Ok::<(), sessionlog::Error>(())
//! ```
//!
//! Each method wraps its arguments in a [`Command`], so Rust callers, other languages and other processes all go
//! through the same rules.

mod calls;
mod children;
mod execute;
mod files;
mod goals;
mod hosts;
mod leases;
mod output;
mod past;
mod paths;
mod people;
mod posting;
mod queries;
mod relatives;
mod steps;

pub use sessionlog_projections::commands::{
    Answer, Authorization, Call, Choice, Command, Failure, Idle, Keep, ModelRequest, Permit, Recorded,
    Response, Running, Step, Wait, goal_tools, todo_tool,
};

pub use self::files::{ChangedBy, FileCheck, Staging};
pub use self::leases::Lease;
pub use self::output::Output;
pub use self::paths::resolve_path;
pub use self::people::TakeBack;
pub use self::posting::Posted;
pub use self::queries::{FoundCall, Inbox};
pub(crate) use self::relatives::Relatives;
pub use crate::store::FileLock;
