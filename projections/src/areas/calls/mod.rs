//! Tool calls, from their declaration to their result.
//!
//! A call is *open* in between, and [`OpenCall`] says whether it may have run. One that may no longer run has a
//! [`Stop`]. The [`Trail`] lists every call of a session with the decisions about it.

mod approval;
mod events;
mod finished;
mod hooks;
mod life;
mod open;
mod record;
mod result;
mod signal;
mod stop;
mod tracker;
mod trail;
mod turn_view;

pub use approval::Approval;
pub use events::*;
pub(crate) use finished::{Finished, RecentReplies};
pub use hooks::*;
pub(crate) use life::{Change, Life, Stopped};
pub(crate) use open::Allowance;
pub use open::{CallPhase, OpenCall};
pub use record::{CallRecord, Decision, Grounds, Outcome};
pub use result::*;
pub(crate) use signal::{concerns_calls, reaches_other_turns};
pub use stop::{Stop, StopCause};
pub(crate) use tracker::Tracker;
pub use trail::Trail;
pub use turn_view::{CallBatch, ToolCall};
