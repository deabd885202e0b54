//! What the agent did, and who allowed it, call by call.

pub(crate) mod call;
pub(crate) mod changes;
pub(crate) mod tools;
pub(crate) mod walk;

use sessionlog::calls::Trail;
pub use sessionlog::calls::{Approval, Outcome};
use sessionlog::{Filter, Payload, Reader, Seq};

pub use self::call::{Call, Cancellation, Decision};
use crate::view::join;
use crate::{Error, Result};

/// The calls with this id. An id is unique only within its turn, so there may be several.
///
/// # Errors
///
/// If there is none, or the session cannot be read.
pub fn find(session: &Reader, call_id: &str) -> Result<Vec<Call>> {
    let records = session.project::<Trail>()?.into_calls().into_iter();
    let calls: Vec<_> = records.filter(|call| call.call_id == call_id).map(Call::from).collect();
    if calls.is_empty() {
        return Err(Error::NotFound(format!("{} has no call {call_id}", session.id())));
    }
    Ok(calls)
}

/// The error and the output that a call's result holds, or nothing if it has no result.
///
/// # Errors
///
/// If the session cannot be read.
pub fn result_text(session: &Reader, call: &Call) -> Result<String> {
    let Some(sequence) = call.result_sequence else { return Ok(String::new()) };
    let event = session.replay(Filter::new().after(sequence.0.checked_sub(1).map(Seq)))?.next();
    Ok(match event.transpose()?.map(|event| event.payload) {
        Some(Payload::ToolExecEnd(result)) => join([result.error, result.output], " "),
        _ => String::new(),
    })
}
