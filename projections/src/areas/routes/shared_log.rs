//! Admission for the logs that belong to no session.

use crate::rules::{Admit, Stop};
use crate::{Draft, Event, Projection, Refusal, Seq, Timestamp};

/// Validates and admits drafts against a small state, which is simply copied to try them out.
pub(crate) fn stage_all<S: Projection + Clone>(
    state: &S,
    admit: fn(&S, &Draft) -> Admit,
    drafts: Vec<Draft>,
    first: Seq,
    now: Timestamp,
) -> Result<Vec<Event>, Refusal> {
    let (mut trial, mut events, mut sequence) = (state.clone(), Vec::new(), first);
    for mut draft in drafts {
        match draft.validate().map_err(Stop::from).and_then(|()| admit(&trial, &draft)) {
            Ok(()) => {
                trial.apply(events.push_mut(draft.into_event(sequence, now)));
                sequence = sequence.next();
            }
            Err(Stop::Refused(refusal)) => return Err(refusal.within(draft.payload.kind())),
            Err(Stop::NoOp | Stop::NeedsOutline) => {}
        }
    }
    Ok(events)
}
