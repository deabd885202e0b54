//! Generated sessions.

use std::fmt;

use proptest::prelude::{Strategy, any};
use proptest::{collection, option};

use super::Dice;
use super::moves::MOVES;
use super::recorder::Recorder;
use crate::{Draft, Event, Kind, Payload, RefusalCode, SessionId, SessionState};

const MAX_MOVES: usize = 80;
const TRIES_PER_MOVE: u64 = 6;

pub(super) fn session_id() -> SessionId {
    SessionId::of_route(crate::Sha256::default())
}

/// A valid session: every event passed validation and admission. It shows itself as JSON lines.
#[derive(Clone, PartialEq, Eq)]
pub struct Sample {
    pub(super) events: Vec<Event>,
}

impl Sample {
    /// The session that these numbers stand for, a move for each. The same numbers give the same session within
    /// a release, and leaving some out gives a similar, shorter one, which suits a fuzzer.
    pub fn from_seeds(seeds: impl IntoIterator<Item = u64>) -> Self {
        let mut recorder = Recorder::new();
        for seed in seeds {
            make_move(&mut recorder, seed);
        }
        Self { events: recorder.into_events() }
    }

    /// Its events, starting with `session_configured`.
    pub fn events(&self) -> &[Event] {
        &self.events
    }
}

fn make_move(recorder: &mut Recorder, seed: u64) {
    let (chosen, before) = (Dice::new(seed, recorder.state()).pick(MOVES), recorder.events().len());
    for attempt in 1..=TRIES_PER_MOVE {
        chosen(recorder, seed.rotate_left(17) ^ attempt);
        if recorder.events().len() > before {
            return;
        }
    }
}

impl fmt::Debug for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = SessionId::new("sample").map_err(|_| fmt::Error)?;
        self.events
            .iter()
            .try_for_each(|event| write!(f, "\n{}", event.to_json(&id).map_err(|_| fmt::Error)?))
    }
}

/// Sessions of up to about a hundred events, over every kind that a session's log can hold. About half of the
/// events follow an agent's usual loop. They shrink by dropping moves.
pub fn sessions() -> impl Strategy<Value = Sample> {
    collection::vec(any::<u64>().no_shrink(), 0..=MAX_MOVES).prop_map(Sample::from_seeds)
}

/// The same, with one of your own drafts after every other move or so. A projection of `custom` events needs this:
/// the ones that [`sessions`] makes up are not yours, so your fold would pass over them all.
///
/// A draft that the session does not admit at its place is left out.
///
/// # Panics
///
/// While generating, if a draft is not valid in any session.
pub fn sessions_with(drafts: impl Strategy<Value: Into<Draft>>) -> impl Strategy<Value = Sample> {
    let steps = collection::vec((any::<u64>().no_shrink(), option::of(drafts)), 0..=MAX_MOVES / 2);
    steps.prop_map(|steps| {
        let mut recorder = Recorder::new();
        for (seed, draft) in steps {
            make_move(&mut recorder, seed);
            if let Some(Err(refusal)) = draft.map(|draft| recorder.append([draft].into())) {
                assert!(
                    refusal.code != RefusalCode::Invalid,
                    "your strategy made an invalid draft: {refusal}"
                );
            }
        }
        Sample { events: recorder.into_events() }
    })
}

/// Valid payloads of one kind, whatever the state. [`Kind::Unknown`] has none.
pub fn payloads(kind: Kind) -> impl Strategy<Value = Payload> {
    any::<u64>().no_shrink().prop_filter_map("no valid payload was drawn", move |seed| {
        let mut payload = Payload::arbitrary(kind, &mut Dice::new(seed, &SessionState::default()))?;
        payload.validate().is_ok().then_some(payload)
    })
}
