//! Properties of the events, folds, gate and model context, on generated sessions.

mod codec;
mod context;
mod gate;
mod invariants;
mod laws;
mod queries;
mod replies;
mod rules;
mod usage;

pub use context::png;
use proptest::test_runner::Config;
use sessionlog_projections::{Event, Projection};

fn fold<'a, P: Projection>(events: impl IntoIterator<Item = &'a Event>) -> P {
    let mut state = P::default();
    events.into_iter().for_each(|event| state.apply(event));
    state
}

/// Calls `check` with the projection after each event.
fn at_every_cut<P: Projection>(events: &[Event], mut check: impl FnMut(&P, &Event)) {
    let mut state = P::default();
    for event in events {
        state.apply(event);
        check(&state, event);
    }
}

/// `PROPTEST_CASES` overrides the count, for a longer hunt.
pub fn cases(count: u32) -> Config {
    let config = Config { failure_persistence: None, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_some() { config } else { Config { cases: count, ..config } }
}
