//! Goes over every call of a scope, once.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use sessionlog::calls::{CallRecord, Trail};
use sessionlog::{Reader, SessionState};

use super::Call;
use crate::observer::report_failure;
use crate::view::text::counted;
use crate::{Observer, Result, Scope};

/// Gives `visit` each session with its calls, and returns how many events damage has destroyed.
///
/// Across a store, a call belongs to the session that made it. If that is gone, it comes at the end with the
/// first copy that holds it, so such a session is visited twice.
pub(crate) fn for_each(
    scope: &Scope,
    observer: &mut dyn Observer,
    mut visit: impl FnMut(&Reader, &SessionState, Vec<Call>) -> Result<()>,
) -> Result<u64> {
    let (mut seen, mut copies, mut lost_events) = (Seen::default(), Vec::new(), 0);
    scope.for_each_counted(observer, |session, observer| {
        let trail = session.project::<Trail>()?;
        if trail.lost_events() > 0 {
            let lost = counted(trail.lost_events(), "event");
            observer
                .warning(&format!("{} lost {lost} to damage, so calls may be missing here", session.id()));
            lost_events += trail.lost_events();
        }
        let state = trail.state().clone();
        let (mut own, mut inherited, mut made_here) = (Vec::new(), Vec::new(), HashSet::new());
        for call in trail.into_calls() {
            let keys @ [_, loose] = seen.keys(&call);
            if !call.inherited {
                made_here.insert(loose);
                own.push(call);
            } else if made_here.contains(&loose) {
                // A framework adapter has written its message again, after an edit or on going back to a branch.
                seen.add(keys, false);
                inherited.push(call);
            } else if scope.is_one_session() {
                own.push(call);
            } else {
                inherited.push(call);
            }
        }
        for call in &own {
            seen.add(seen.keys(call), false);
        }
        if !inherited.is_empty() && !scope.is_one_session() {
            let keys: Vec<_> = inherited.iter().map(|call| seen.keys(call)).collect();
            copies.push((state.import.is_some(), state.catalog.created_at, session.clone(), keys));
        }
        visit(
            session,
            &state,
            own.into_iter().filter(|call| scope.covers(call.time)).map(Call::from).collect(),
        )
    })?;
    // A fork of an imported copy has that copy's times, so imports go first.
    copies.sort_by_key(|(is_imported, created_at, ..)| (!is_imported, *created_at));
    for (is_imported, _, session, keys) in copies {
        let are_orphans: Vec<bool> = keys.into_iter().map(|keys| seen.add(keys, is_imported)).collect();
        if !are_orphans.contains(&true) {
            continue;
        }
        let mut visit_orphans = || {
            let trail = session.project::<Trail>()?;
            let inherited = trail.calls().iter().filter(|call| call.inherited).zip(&are_orphans);
            let orphans = inherited
                .filter(|(call, is_orphan)| **is_orphan && scope.covers(call.time))
                .map(|(call, _)| Call::from(call.clone()));
            visit(&session, trail.state(), orphans.collect())
        };
        if let Err(error) = visit_orphans() {
            report_failure(observer, error.at(session.id()))?;
        }
    }
    Ok(lost_events)
}

#[derive(Default)]
struct Seen {
    hasher: RandomState,
    keys: HashSet<u64>,
}

impl Seen {
    /// A fork keeps a call's time and place. Another agent's copy may keep only its id and input.
    fn keys(&self, call: &CallRecord) -> [u64; 2] {
        let exact = self.hasher.hash_one((&call.call_id, call.time, call.sequence));
        [exact, self.hasher.hash_one((&call.call_id, &call.tool_name, &call.input))]
    }

    /// Returns whether the call is new.
    fn add(&mut self, [exact, loose]: [u64; 2], is_imported: bool) -> bool {
        let (is_new_exactly, is_new_loosely) = (self.keys.insert(exact), self.keys.insert(loose));
        if is_imported { is_new_loosely } else { is_new_exactly }
    }
}
