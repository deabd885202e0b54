//! Compacting and rewinding through the loop.

use sessionlog::agent::*;
use sessionlog::history::{ContextItemExcluded, FullHistory, SystemMessageAdded};
use sessionlog::steps::LoopLimitsSet;
use sessionlog::tasks::TaskCreated;

use super::stepping::*;
use super::*;

on_both_stores!(
    a_summary_replaces_only_what_it_saw_and_is_charged,
    a_summary_of_what_was_since_excluded_is_not_used,
    the_loop_compacts_a_full_context_once_between_two_requests,
    a_rewind_goes_behind_a_compaction_and_can_take_the_tasks_back,
);

fn after_two_turns(store: &Store) -> Result<Session> {
    let mut session = begun(store)?;
    exchange(&mut session, says("One"))?;
    session.append(SystemMessageAdded::new("Be brief"))?;
    session.user_message("More")?;
    exchange(&mut session, says("Two"))?;
    Ok(session)
}

fn a_summary_replaces_only_what_it_saw_and_is_charged(store: &Store) -> Result<()> {
    let mut session = after_two_turns(store)?;
    session.user_message("Unanswered")?;
    let plan = session.plan_compaction(Keep::Messages(0))?.unwrap();
    assert!(text_of(&plan).contains("Two") && !text_of(&plan).contains("Unanswered"));
    exchange(&mut session, says("Three"))?;

    assert_eq!(session.reply(plan, says("Summary"))?, Recorded::Added);
    assert_eq!(session.state().usage.own.output_tokens, 40);
    assert_eq!(contents(&mut restart(session)?)?, ["Summary", "Be brief", "Unanswered", "Three"]);
    Ok(())
}

fn a_summary_of_what_was_since_excluded_is_not_used(store: &Store) -> Result<()> {
    let mut session = after_two_turns(store)?;
    let plan = session.plan_compaction(Keep::Messages(1))?.unwrap();
    let first = session.history()?.messages().next().unwrap().id;
    session.append(by_user(ContextItemExcluded::new(first, "A secret")))?;
    assert_eq!(session.reply(plan, says("Summary"))?, Recorded::Unused);
    assert!(!text_of(&session.context()?).contains("Summary"));
    Ok(())
}

fn the_loop_compacts_a_full_context_once_between_two_requests(store: &Store) -> Result<()> {
    let mut session = begun(store)?;
    session.append(by_user(LoopLimitsSet::new().max_context_tokens(100).keep_tokens(0)))?;
    session.append(TaskCreated::new("Stay in view"))?;
    run_a_tool(&mut session)?;
    let summary = request(&mut session);
    assert!(summary.is_summary());
    session.fail_request(summary, Failure::fatal("No"))?;

    // A provider that finds the context too long gives no reply, so a failure must earn another try too.
    let work = request(&mut session);
    assert!(!work.is_summary());
    session.fail_request(work, Failure::retry("Too long"))?;
    let summary = request(&mut session);
    assert!(summary.is_summary());
    session.fail_request(summary, Failure::fatal("No"))?;

    run_a_tool(&mut session)?;
    assert_eq!(next(&mut session)?, "summary");
    exchange(&mut session, says("Summary"))?;
    let next = text_of(&request(&mut session));
    assert!(next.contains("Summary") && next.contains("Stay in view") && !next.contains("Go"), "{next}");
    Ok(())
}

fn a_rewind_goes_behind_a_compaction_and_can_take_the_tasks_back(store: &Store) -> Result<()> {
    let mut session = after_two_turns(store)?;
    session.append(TaskCreated::new("Later"))?;
    let plan = session.plan_compaction(Keep::Messages(0))?.unwrap();
    session.reply(plan, says("Summary"))?;
    let ids: Vec<Seq> = session.view::<FullHistory>()?.messages().map(|message| message.id).collect();

    session.rewind(ids[3], TakeBack::Messages, Actor::user())?;
    assert_eq!(contents(&mut session)?, ["Go", "One", "Be brief"]);
    assert_eq!(session.state().tasks.iter().count(), 1);

    let mut session = restart(session)?;
    session.rewind(ids[0], TakeBack::MessagesAndTasks, Actor::user())?;
    assert_eq!((contents(&mut session)?.len(), session.state().tasks.iter().count()), (0, 0));
    assert_eq!(refused(session.rewind(ids[0], TakeBack::Messages, Actor::user())), RefusalCode::NotFound);
    Ok(())
}
