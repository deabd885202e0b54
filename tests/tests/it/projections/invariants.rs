use proptest::prelude::*;
use sessionlog_projections::goals::GoalStatus;
use sessionlog_projections::history::History;
use sessionlog_projections::ledger::{Author, Ledger, Staged};
use sessionlog_projections::runs::RunStatus;
use sessionlog_projections::testkit::sessions;
use sessionlog_projections::turns::{TurnState, Turns};
use sessionlog_projections::*;

use super::{at_every_cut, cases, fold};

proptest! {
    #![proptest_config(cases(128))]

    #[test]
    fn the_state_is_coherent(session in sessions()) {
        at_every_cut(session.events(), |state: &SessionState, _| {
            assert!(!state.goal().is_some_and(|goal| goal.status == GoalStatus::Active && goal.over_budget()));
            let unfinished = state.runs.iter().filter(|run| matches!(run.status, RunStatus::InProgress | RunStatus::Failed));
            assert_eq!(unfinished.collect::<Vec<_>>(), Vec::from_iter(state.unfinished_run()));
            for task in state.tasks.iter() {
                let parent = task.parent_task_id.as_ref().map(|parent| state.tasks.get(parent).unwrap());
                assert!(parent.is_none_or(|parent| parent.children.contains(&task.task_id)));
            }
            assert!(state.board(None).iter().flat_map(|it| &it.items).all(|it| state.tasks.get(&it.task_id).is_some()));
            assert!(state.open_calls.iter().all(|call| state.turns.get(&call.turn_id).is_some()));
        });
    }

    #[test]
    fn a_turn_folded_over_its_range_equals_the_same_turn_in_a_full_replay(session in sessions()) {
        let (state, all): (SessionState, Turns) = (fold(session.events()), fold(session.events()));
        prop_assert_eq!(state.turns.len(), all.turns.len());
        for (row, whole) in state.turns.iter().zip(all.turns.iter()) {
            let mut turn = TurnState::new(&row.turn_id);
            session.events().iter().filter(|event| row.range().contains(&event.sequence)).for_each(|event| turn.apply(event));
            prop_assert_eq!((&turn, row.status), (whole, whole.status));
        }
    }

    #[test]
    fn the_history_folded_from_its_start_equals_a_full_replay(session in sessions()) {
        let events = session.events();
        let mut whole = History::default();
        at_every_cut(events, |state: &SessionState, event| {
            whole.apply(event);
            let part: History = fold(&events[state.history_start().0 as usize..event.sequence.next().0 as usize]);
            assert!(part.messages().eq(whole.messages()), "at {}", event.sequence);
        });
    }

    #[test]
    fn compaction_leaves_goals_tasks_and_permissions_alone(session in sessions()) {
        let with: SessionState = fold(session.events());
        let without: SessionState = fold(session.events().iter().filter(|event| event.kind() != Kind::Continuation));
        prop_assert_eq!((with.goals, with.tasks, with.permissions, with.pending), (without.goals, without.tasks, without.permissions, without.pending));
    }

    /// However the drafts are batched, and whatever refused batches come between, the log is the same.
    #[test]
    fn a_refused_batch_leaves_no_trace(session in sessions(), size in 1..6usize) {
        let mut ledger = Ledger::new(SessionId::new(format!("rt-{:032}", 0)).unwrap(), SessionState::default());
        let mut log: Vec<Event> = Vec::new();
        // An event stays in one batch with those that the ledger added for it, which have the same time.
        let batches: Vec<&[Event]> = session.events().chunk_by(|a, b| a.time == b.time).collect();
        for chunk in batches.chunks(size).map(<[_]>::concat) {
            let drafts = || chunk.iter().cloned().map(Draft::from);
            let mut stage = |batch| ledger.stage::<Refusal>(batch, Author::Engine, Timestamp(0), || Ok(fold(&log)));
            let doomed = Batch::new(drafts().chain([tasks::TaskCompleted::new("no such task").into()]));
            prop_assert_eq!(stage(doomed).unwrap_err().draft_index, Some(chunk.len()));
            let Staged::Events(events) = stage(Batch::new(drafts())).unwrap() else { panic!("a repeat without a key") };
            ledger.commit(&events);
            log.extend(events);
        }
        // A draft does not carry its batch's idempotency key.
        let without_key = |event: &Event| Draft::from(event.clone()).into_event(event.sequence, event.time);
        prop_assert_eq!(&log, &session.events().iter().map(without_key).collect::<Vec<_>>());
        prop_assert_eq!(ledger.state(), &fold::<SessionState>(&log));
    }
}
