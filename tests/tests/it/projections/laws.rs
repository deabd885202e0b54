use std::collections::{BTreeSet, HashMap};

use proptest::collection::vec;
use proptest::sample::select;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde::{Deserialize, Serialize};
use sessionlog_projections::testkit::{Sample, check_laws, check_projection, payloads};
use sessionlog_projections::*;

macro_rules! obey_the_laws {
    ($($test:ident: $projection:ty,)+) => {$(
        #[test]
        fn $test() {
            check_projection::<$projection>().unwrap_or_else(|violation| panic!("{violation}"));
        }
    )+};
}

obey_the_laws! {
    a_snapshot_of_the_state_plus_the_tail_equals_a_full_replay_at_every_cut: SessionState,
    turns: turns::Turns,
    history: history::History,
    full_history: history::FullHistory,
    outline: ledger::Outline,
    trail: calls::Trail,
    artifacts: artifacts::Artifacts,
    attachments: attachments::Attachments,
    decisions: permissions::Decisions,
    files: files::Files,
    plans: planning::Plans,
    planning_answers: planning::PlanningAnswers,
    task_results: planning::TaskResults,
    terminal_history: executions::TerminalHistory,
}

/// A fold that is about one run or turn, started on one that generated sessions often have.
macro_rules! started {
    ($name:ident, $projection:ty, $start:expr) => {
        #[derive(Serialize, Deserialize)]
        struct $name($projection);

        impl Default for $name {
            fn default() -> Self {
                Self($start)
            }
        }

        impl Projection for $name {
            const NAME: &str = <$projection>::NAME;
            const VERSION: u32 = <$projection>::VERSION;
            const READS_BODIES: bool = <$projection>::READS_BODIES;

            fn apply(&mut self, event: &Event) {
                self.0.apply(event);
            }

            fn wants(kind: Kind) -> bool {
                <$projection>::wants(kind)
            }
        }
    };
}

started!(OneTurn, turns::TurnState, turns::TurnState::new("turn1"));
started!(OneRun, runs::Blackboard, {
    let mut blackboard = runs::Blackboard::default();
    blackboard.run.run_id = "run1".into();
    blackboard
});

fn kinds_named(prefixes: &[&str]) -> Vec<Kind> {
    let is_meant = |kind: &Kind| prefixes.iter().any(|prefix| kind.name().starts_with(prefix));
    Kind::ALL.iter().copied().filter(is_meant).collect()
}

/// Checks the laws on logs of the `kinds` that a fold is about, which a generated session seldom or never holds.
/// Replay admits nothing, so any valid payloads make a fair log. Each of `effective` must be seen to change the fold.
fn obeys_the_laws_on<P: Projection>(kinds: &[Kind], effective: &[Kind]) {
    let logs = vec(select(kinds.to_vec()).prop_flat_map(payloads), 60);
    let (mut runner, mut changed_by) = (TestRunner::deterministic(), BTreeSet::new());
    for _ in 0..40 {
        let payloads = logs.new_tree(&mut runner).unwrap().current();
        let event = |(index, payload)| {
            Draft::new(payload).turn("turn1").into_event(Seq(index), Timestamp(index as i64))
        };
        let events: Vec<Event> = (0..).zip(payloads).map(event).collect();
        check_laws::<P>(&events).unwrap_or_else(|violation| panic!("{violation}"));

        let mut state = P::default();
        for event in &events {
            // An event that means nothing still moves some folds' clock, so that is what to compare with.
            let mut idle: P = codec::decode_state(&codec::encode_state(&state).unwrap()).unwrap();
            let mut nothing = event.clone();
            nothing.payload = session::SessionTouched::new().into();
            idle.apply(&nothing);
            state.apply(event);
            if codec::encode_state(&state).unwrap() != codec::encode_state(&idle).unwrap() {
                changed_by.insert(event.kind());
            }
        }
    }
    let idle: Vec<_> = effective.iter().filter(|kind| !changed_by.contains(kind)).collect();
    assert!(idle.is_empty(), "the laws were never tried on an effect of {idle:?}");
}

#[test]
fn route() {
    let mut effective = kinds_named(&["route_", "epoch_", "goal_set"]);
    // This one is a session's.
    effective.retain(|kind| *kind != Kind::RouteAttached);
    obeys_the_laws_on::<routes::Route>(&kinds_named(&["route_", "epoch_", "goal_"]), &effective);
}

#[test]
fn store() {
    let kinds = kinds_named(&["last_contact", "work_dir_"]);
    obeys_the_laws_on::<routes::StoreState>(&kinds, &kinds);
}

#[test]
fn blackboard() {
    let others = ["board_set", "task_result"];
    let effective =
        ["run_started", "run_routed", "run_fact", "run_reflection", "run_trajectory", "run_finished"];
    let kinds = [kinds_named(&["run_"]), kinds_named(&others)].concat();
    obeys_the_laws_on::<OneRun>(&kinds, &[kinds_named(&effective), kinds_named(&others)].concat());
}

#[test]
fn turn() {
    let kinds = kinds_named(&["user_message", "assistant_", "tool_", "turn_"]);
    obeys_the_laws_on::<OneTurn>(&kinds, &[Kind::UserMessage, Kind::AssistantReply, Kind::TurnDone]);
}

#[test]
fn generated_sessions_reach_every_kind_that_a_session_can_hold() {
    let sessions = (0..300).map(|session| Sample::from_seeds(session * 1000..session * 1000 + 150));
    let seen: BTreeSet<Kind> =
        sessions.flat_map(|it| it.events().iter().map(Event::kind).collect::<Vec<_>>()).collect();
    let elsewhere = |kind: &Kind| {
        ["route_", "epoch_", "last_contact", "command_posted"].iter().any(|it| kind.name().starts_with(it))
    };
    let missed: Vec<_> =
        Kind::ALL.iter().filter(|it| !it.is_ephemeral() && !elsewhere(it) && !seen.contains(it)).collect();
    assert_eq!(missed, [&Kind::Unknown; 0]);
}

macro_rules! is_caught {
    ($test:ident, $state:ty, $symptom:literal, wants $wants:expr, |$it:ident, $event:ident| $apply:expr) => {
        #[test]
        fn $test() {
            #[derive(Default, Serialize, Deserialize)]
            struct Buggy($state);
            impl Projection for Buggy {
                const NAME: &str = "buggy";
                const VERSION: u32 = 1;
                fn apply(&mut self, $event: &Event) {
                    let $it = &mut self.0;
                    $apply;
                }
                fn wants(_: Kind) -> bool {
                    $wants
                }
            }
            let violation = check_projection::<Buggy>().unwrap_err();
            assert!(violation.message.contains($symptom), "{violation}");
            assert!(violation.session.events().len() <= 12, "not shrunk: {violation}");
        }
    };
}

is_caught!(a_hash_map_is_caught, HashMap<u64, ()>, "differ", wants true, |it, event| it.insert(event.sequence.0, ()));
is_caught!(a_wrong_filter_is_caught, u64, "does not want", wants false, |it, _event| *it += 1);
is_caught!(loose_json_is_caught, serde_json::Value, "cannot be read", wants true, |it, _event| *it = true.into());
#[test]
fn reading_a_body_after_declining_them_is_caught() {
    #[derive(Default, Serialize, Deserialize)]
    struct Typed(usize);
    impl Projection for Typed {
        const NAME: &str = "typed";
        const VERSION: u32 = 1;
        const READS_BODIES: bool = false;
        fn apply(&mut self, event: &Event) {
            if let Payload::UserMessage(message) = &event.payload {
                self.0 += message.content.len();
            }
        }
    }
    assert!(check_projection::<Typed>().unwrap_err().message.contains("body"));
}

is_caught!(a_panic_is_caught, u64, "boom", wants true, |_it, event| assert!(event.kind() != Kind::TurnDone, "boom"));
