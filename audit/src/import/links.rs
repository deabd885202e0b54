//! Which call started a sub-agent. Only the parent's transcript says so.

use std::collections::HashMap;

use sessionlog::{CallId, Filter, Kind, Payload, SessionId, Store};

/// The calls by parent and sub-agent. Each parent's log is read once.
#[derive(Default)]
pub(super) struct Links(HashMap<SessionId, HashMap<SessionId, CallId>>);

impl Links {
    /// `None` also if the parent is not in the store, or cannot be read.
    pub(super) fn call_that_started(
        &mut self,
        store: &Store,
        parent: &SessionId,
        child: &SessionId,
    ) -> Option<CallId> {
        let read = || {
            let events =
                store.reader(parent).and_then(|it| it.replay(Filter::new().only([Kind::AgentHandoff])));
            let handoffs =
                events.into_iter().flatten().map_while(Result::ok).filter_map(|event| match event.payload {
                    Payload::AgentHandoff(handoff) => Some((handoff.child_session_id, handoff.tool_call_id?)),
                    _ => None,
                });
            handoffs.collect()
        };
        self.0.entry(parent.clone()).or_insert_with(read).get(child).cloned()
    }
}
