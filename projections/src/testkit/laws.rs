//! What the engine relies on in every projection.

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, TestCaseError, TestError, TestRunner};

use super::{Sample, sessions};
use crate::codec::{decode_for, decode_state, encode, encode_state};
use crate::{Event, Projection};

const DEFAULT_CASES: u32 = 64;

/// A law that a projection breaks, with the shortest session found that shows it.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}, in this session:{session:?}")]
#[non_exhaustive]
pub struct Violation {
    /// Which law, and where.
    pub message: String,
    /// The session.
    pub session: Sample,
}

/// Checks a projection against the [laws](check_laws) on generated sessions: 64, or `PROPTEST_CASES`.
///
/// # Errors
///
/// The first law that is broken, or the first panic, with a shrunk session.
pub fn check_projection<P: Projection>() -> Result<(), Violation> {
    check_projection_on::<P>(sessions())
}

/// The same on sessions of your choice, such as [those with your own events](super::sessions_with).
///
/// # Errors
///
/// As for [`check_projection`].
pub fn check_projection_on<P: Projection>(sessions: impl Strategy<Value = Sample>) -> Result<(), Violation> {
    let mut config = Config { failure_persistence: None, max_shrink_iters: 1000, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = DEFAULT_CASES;
    }
    let outcome = TestRunner::new(config)
        .run(&sessions, |session| broken_law::<P>(session.events()).map_err(TestCaseError::fail));
    outcome.map_err(|error| match error {
        TestError::Fail(reason, session) => Violation { message: reason.to_string(), session },
        TestError::Abort(reason) => {
            Violation { message: reason.to_string(), session: Sample::from_seeds([]) }
        }
    })
}

/// Checks a projection's laws on these events:
///
/// 1. The same events give the same bytes.
/// 2. Skipping the kinds that it does not [want](Projection::wants), and bodies that it does not read, changes nothing.
/// 3. At every cut, a snapshot plus the tail equals a full replay.
///
/// # Errors
///
/// Says which law is broken, and at which event.
pub fn check_laws<P: Projection>(events: &[Event]) -> Result<(), Violation> {
    broken_law::<P>(events)
        .map_err(|message| Violation { message, session: Sample { events: events.into() } })
}

fn broken_law<P: Projection>(events: &[Event]) -> Result<(), String> {
    let whole = bytes(&fold::<P>(events))?;
    let outcome = check_against::<P>(events, &whole);
    // A hash map breaks every law, but only by chance, so look harder before blaming another.
    for _ in 0..if outcome.is_err() { 32 } else { 1 } {
        if bytes(&fold::<P>(events))? != whole {
            return Err(
                "the same events gave different bytes: look for a hash map, a clock or randomness".into()
            );
        }
    }
    outcome
}

fn check_against<P: Projection>(events: &[Event], whole: &[u8]) -> Result<(), String> {
    if bytes(&fold::<P>(events.iter().filter(|event| P::wants(event.kind()))))? != whole {
        return Err("it is changed by a kind of event that it does not want".into());
    }
    if !P::READS_BODIES && bytes(&fold::<P>(&events.iter().map(without_bodies).collect::<Vec<_>>()))? != whole
    {
        return Err("it is changed by a body, though it says that it reads none".into());
    }
    let mut state = P::default();
    for cut in 0..=events.len() {
        let mut resumed: P = decode_state(&bytes(&state)?)
            .map_err(|error| format!("its snapshot after {cut} events cannot be read: {error}"))?;
        events[cut..].iter().for_each(|event| resumed.apply(event));
        if bytes(&resumed)? != whole {
            return Err(format!(
                "its snapshot after {cut} events, plus the tail, differs from a full replay"
            ));
        }
        events.get(cut).into_iter().for_each(|event| state.apply(event));
    }
    Ok(())
}

fn without_bodies(event: &Event) -> Event {
    let mut stored = Vec::new();
    let header = encode(event, &mut stored);
    decode_for(false, event.sequence, event.time, header, &stored).unwrap_or_else(|_| event.clone())
}

fn bytes(state: &impl Projection) -> Result<Vec<u8>, String> {
    encode_state(state).map_err(|error| format!("its snapshot cannot be written: {error}"))
}

pub(super) fn fold<'a, P: Projection>(events: impl IntoIterator<Item = &'a Event>) -> P {
    let mut state = P::default();
    events.into_iter().for_each(|event| state.apply(event));
    state
}
