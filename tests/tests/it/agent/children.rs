//! Sub-agents and what reaches them from above.

use sessionlog::agent::*;
use sessionlog::goals::Budget;
use sessionlog::permissions::*;

use super::stepping::*;
use super::*;

on_both_stores!(
    a_sub_agent_is_taken_up_again_after_a_crash_and_hands_back,
    a_no_from_above_reaches_a_permit_two_levels_down,
    the_whole_family_spends_one_budget_and_a_lost_parent_lifts_nothing,
    the_cancel_of_an_earlier_turn_reaches_its_sub_agent,
    a_sub_agent_stops_when_its_call_has_ended_but_can_be_asked_something_new,
);

fn delegate(parent: &mut Session) -> Result<(Running, Session)> {
    let running = start(parent, "delegate");
    let child = parent.child(&running, "Do a part")?;
    Ok((running, child))
}

fn a_sub_agent_is_taken_up_again_after_a_crash_and_hands_back(store: &Store) -> Result<()> {
    let mut parent = begun(store)?;
    let (_, mut child) = delegate(&mut parent)?;
    run_a_tool(&mut child)?;
    drop(child);

    let mut parent = restart(parent)?;
    let Step::SubAgent(running) = parent.next_step()? else { panic!("the call was not taken up") };
    let mut child = parent.child(&running, "Ignored")?;
    exchange(&mut child, says("The answer"))?;
    assert_eq!(contents(&mut child)?, ["Do a part", "", "ok", "The answer"]);
    parent.hand_back(running)?;
    assert_eq!(contents(&mut parent)?, ["Go", "", "The answer"]);
    Ok(())
}

fn a_no_from_above_reaches_a_permit_two_levels_down(store: &Store) -> Result<()> {
    let ways: [fn(&mut Session) -> Result<()>; 6] = [
        |top| top.append(by_user(GrantAdded::deny(Rule::tool("sh")))).map(drop),
        |top| top.append(by_user(SessionPermissionModeUpdated::new(PermissionMode::ReadOnly))).map(drop),
        |top| top.pause(Actor::user()),
        |top| top.cancel("", Actor::user()).map(drop),
        // The parent is busy, and does not read its mail.
        |top| top.store().post("s", Command::pause(Actor::user())).map(drop),
        |top| top.store().post("s", Command::cancel("", Actor::user())).map(drop),
    ];
    for (index, say_no) in ways.into_iter().enumerate() {
        let mut top = begun(store)?;
        top.ensure_goal("Ship it", Budget::default())?;
        let (_running, mut child) = delegate(&mut top)?;
        let (_running, mut grandchild) = delegate(&mut child)?;
        let permit = permit(&mut grandchild, "sh");
        say_no(&mut top)?;
        assert!(grandchild.start(permit).is_err_and(|error| error.code().is_some()), "way {index}");
        drop(top);
        store.delete("s")?;
    }
    Ok(())
}

fn the_whole_family_spends_one_budget_and_a_lost_parent_lifts_nothing(store: &Store) -> Result<()> {
    let mut top = begun(store)?;
    top.ensure_goal("Ship it", Budget::tokens(500))?;
    let (running, mut child) = delegate(&mut top)?;
    let (_running, mut grandchild) = delegate(&mut child)?;
    for _ in 0..3 {
        run_a_tool(&mut grandchild)?;
    }
    assert_eq!(next(&mut grandchild)?, "idle out_of_budget");

    top.hand_back(running)?;
    let goal = top.state().goal().unwrap();
    assert_eq!((goal.tokens_used, goal.sub_agents_used.tokens), (100, 400));
    assert!(contents(&mut top)?.pop().unwrap().contains("before it had finished"));
    assert_eq!(next(&mut top)?, "wrap-up");

    drop(top);
    store.delete("s")?;
    assert_eq!(next(&mut restart(grandchild)?)?, "idle out_of_budget");
    Ok(())
}

fn the_cancel_of_an_earlier_turn_reaches_its_sub_agent(store: &Store) -> Result<()> {
    let mut parent = begun(store)?;
    let (running, mut child) = delegate(&mut parent)?;
    parent.append(Draft::new(turns::TurnError::new("Broken")).turn(running.call().turn_id()))?;
    parent.user_message("Something else")?;
    exchange(&mut parent, says("Done"))?;
    assert!(parent.cancel("", Actor::user())?);
    assert_eq!(next(&mut child)?, "idle canceled");
    Ok(())
}

fn a_sub_agent_stops_when_its_call_has_ended_but_can_be_asked_something_new(store: &Store) -> Result<()> {
    let mut top = begun(store)?;
    let (running, mut child) = delegate(&mut top)?;
    let (_running, mut grandchild) = delegate(&mut child)?;
    let permit = permit(&mut grandchild, "sh");
    top.finish(running, Output::failure("It took too long"))?;
    assert_eq!(refused(grandchild.start(permit)), RefusalCode::Stale);
    assert_eq!(next(&mut child)?, "idle canceled");

    let (running, mut child) = delegate(&mut top)?;
    exchange(&mut child, says("Done"))?;
    top.hand_back(running)?;
    child.user_message("One more thing")?;
    assert_eq!(next(&mut child)?, "model");
    Ok(())
}

#[test]
fn a_time_budget_holds_for_sub_agents() -> Result<()> {
    let now = std::sync::Arc::new(AtomicI64::new(1));
    let clock = now.clone();
    let store = Store::options().clock(move || Timestamp(clock.load(Ordering::Relaxed))).in_memory();
    let mut top = begun(&store)?;
    top.ensure_goal("Ship it", Budget::default().and_active_time(std::time::Duration::from_secs(3)))?;
    let (_running, mut child) = delegate(&mut top)?;
    let running = start(&mut child, "sh");
    now.fetch_add(1_000_000_000, Ordering::Relaxed);
    child.finish(running, Output::success("ok"))?;

    let (_running, mut grandchild) = delegate(&mut child)?;
    for _ in 0..2 {
        let request = request(&mut grandchild);
        now.fetch_add(1_000_000_000, Ordering::Relaxed);
        grandchild.reply(request, stopped(says("Still at it"), "pause_turn"))?;
    }
    assert_eq!(next(&mut grandchild)?, "idle out_of_budget");
    Ok(())
}
