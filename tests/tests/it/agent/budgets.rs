//! Goals, budgets and limits in the loop.

use std::sync::Arc;
use std::time::Duration;

use sessionlog::agent::*;
use sessionlog::goals::*;
use sessionlog::steps::{LoopLimitsSet, RouteAttached};
use sessionlog::tasks::TaskStatus;

use super::stepping::*;
use super::*;

on_both_stores!(
    a_spent_budget_gets_one_last_request_whose_calls_do_not_run,
    a_completed_goal_is_wrapped_up_and_a_later_message_is_answered,
    a_message_is_answered_in_a_fork_but_waits_under_a_pause,
    model_calls_and_cost_can_be_budgets,
    a_request_that_dies_with_its_process_counts_as_a_model_call,
    a_failure_is_charged_once_and_a_message_typed_meanwhile_is_still_answered,
    giving_up_a_paused_goal_does_not_set_its_calls_free,
    a_cancel_holds_back_the_last_request_and_queued_input,
    an_agents_goal_has_no_more_room_than_the_users_had_left,
    identical_calls_fail_the_turn_at_the_limit,
    the_answers_to_a_step_limit_do_what_they_say,
    an_attached_routes_goal_is_told_charged_and_obeyed,
    the_todo_tool_keeps_the_tasks_and_tells_the_model_of_bad_input,
);

fn with_goal(store: &Store, budget: Budget) -> Result<Session> {
    let mut session = begun(store)?;
    session.ensure_goal("Ship it", budget)?;
    Ok(session)
}

fn use_tool(session: &mut Session, tool: &str, input: &str) -> Result<String> {
    exchange(session, calls(tool, input))?;
    let call = next_call(session);
    assert!(session.apply_tool(&call)?);
    Ok(contents(session)?.pop().unwrap())
}

/// How many requests the loop makes before it stops for another reason.
fn count_requests(session: &mut Session, reply: impl Fn() -> context::ModelReply) -> Result<u64> {
    let mut count = 0;
    while let Step::Model(request) = session.next_step()? {
        session.reply(request, reply())?;
        count += 1;
    }
    Ok(count)
}

fn a_spent_budget_gets_one_last_request_whose_calls_do_not_run(store: &Store) -> Result<()> {
    let mut session = with_goal(store, Budget::tokens(150))?;
    exchange(&mut session, says("One"))?;
    exchange(&mut session, says("Two"))?;
    assert_eq!(next(&mut session)?, "wrap-up");
    exchange(&mut session, calls("sh", "{}"))?;
    assert_eq!(next(&mut session)?, "idle out_of_budget");
    session.user_message("More?")?;
    assert_eq!(next(&mut restart(session)?)?, "idle out_of_budget");
    Ok(())
}

fn a_completed_goal_is_wrapped_up_and_a_later_message_is_answered(store: &Store) -> Result<()> {
    let mut session = with_goal(store, Budget::default())?;
    use_tool(&mut session, "update_goal", r#"{"status": "complete"}"#)?;
    assert_eq!(next(&mut session)?, "wrap-up");
    exchange(&mut session, says("Shipped"))?;
    assert_eq!(next(&mut session)?, "idle complete");

    session.user_message("What did you change?")?;
    run_a_tool(&mut session)?;
    assert_eq!(next(&mut session)?, "model");
    exchange(&mut session, says("This"))?;
    assert_eq!(next(&mut session)?, "idle complete");
    Ok(())
}

fn a_message_is_answered_in_a_fork_but_waits_under_a_pause(store: &Store) -> Result<()> {
    let mut session = with_goal(store, Budget::default())?;
    let mut fork = store.fork("s", &ForkOptions::new())?;
    fork.user_message("And here?")?;
    run_a_tool(&mut fork)?;
    assert_eq!(count_requests(&mut fork, || says("Yes"))?, 1);

    let permit = permit(&mut session, "sh");
    session.pause(Actor::user())?;
    assert_eq!(refused(session.start(permit)), RefusalCode::Conflict);
    assert_eq!(next(&mut session)?, "idle paused");
    session.resume(Actor::user())?;
    assert_eq!(next(&mut session)?, "call sh");
    Ok(())
}

fn model_calls_and_cost_can_be_budgets(store: &Store) -> Result<()> {
    let mut session = with_goal(store, Budget::default().and_model_calls(3))?;
    assert_eq!(count_requests(&mut session, || says("On it"))?, 3 + 1);

    session.abandon_goal("", Actor::user())?;
    session.ensure_goal("Cheaply", Budget::default().and_cost(Cost(50)))?;
    let costly = || says("On it").usage(says("").usage.unwrap().cost(Cost(30)));
    assert_eq!(count_requests(&mut session, costly)?, 2 + 1);
    Ok(())
}

#[test]
fn active_time_counts_the_model_and_the_tools_but_not_the_wait_between() -> Result<()> {
    let seconds = Arc::new(AtomicI64::new(0));
    let clock = seconds.clone();
    let store =
        Store::options().clock(move || Timestamp(clock.load(Ordering::Relaxed) * 1_000_000_000)).in_memory();
    let pass = |count| seconds.fetch_add(count, Ordering::Relaxed);
    let mut session = with_goal(&store, Budget::default().and_active_time(Duration::from_secs(10)))?;

    let running = start(&mut session, "sh");
    pass(7);
    session.finish(running, Output::success("ok"))?;
    pass(1000);
    let request = request(&mut session);
    pass(4);
    session.reply(request, says("Slow"))?;
    assert_eq!(
        (session.state().goal().unwrap().time_used_ms, next(&mut session)?.as_str()),
        (11_000, "wrap-up")
    );
    Ok(())
}

fn an_agents_goal_has_no_more_room_than_the_users_had_left(store: &Store) -> Result<()> {
    let mut session = with_goal(store, Budget::tokens(1000))?;
    use_tool(&mut session, "update_goal", r#"{"status": "complete"}"#)?;
    exchange(&mut session, says("Shipped"))?;
    session.user_message("Set yourself a goal")?;
    use_tool(&mut session, "create_goal", r#"{"objective": "More", "token_budget": 999999}"#)?;
    let goal = session.state().goal().unwrap();
    assert!(goal.objective == "More" && goal.token_budget.is_some_and(|tokens| tokens <= 900), "{goal:?}");
    assert!(use_tool(&mut session, "get_goal", "{}")?.contains("More"));
    Ok(())
}

fn identical_calls_fail_the_turn_at_the_limit(store: &Store) -> Result<()> {
    let mut session = begun(store)?;
    session.append(by_user(LoopLimitsSet::new().max_identical_calls(2)))?;
    run_a_tool(&mut session)?;
    run_a_tool(&mut session)?;
    exchange(&mut session, calls("sh", "{}"))?;
    assert_eq!(next(&mut session)?, "idle failed");
    Ok(())
}

fn the_answers_to_a_step_limit_do_what_they_say(store: &Store) -> Result<()> {
    let mut session = with_goal(store, Budget::default().and_model_calls(20))?;
    session.append(by_user(LoopLimitsSet::new().max_steps(3)))?;
    let mut after = |response: Option<Response>| {
        if let Some(response) = response {
            let id = session.state().pending.iter().next().unwrap().id.clone();
            session.answer(id, response, Actor::user())?;
        } else {
            session.user_message("Go on")?;
        }
        Result::<_>::Ok((count_requests(&mut session, || says("On it"))?, next(&mut session)?))
    };
    assert_eq!(after(None)?, (3, "wait person".into()));
    assert_eq!(after(Some(Response::Allow))?, (1, "wait person".into()));
    assert_eq!(after(Some(Response::More))?, (3, "wait person".into()));
    assert_eq!(after(Some(Response::Deny(String::new())))?, (0, "idle canceled".into()));
    assert_eq!(after(None)?, (3, "wait person".into()));
    assert_eq!(after(Some(Response::Always))?, (10 + 1, "idle out_of_budget".into()));
    Ok(())
}

fn an_attached_routes_goal_is_told_charged_and_obeyed(store: &Store) -> Result<()> {
    let (mut session, route) = (begun(store)?, store.route("chat:1")?);
    route.append([by_user(GoalSet::new("g", "Answer everyone").token_budget(250))])?;
    session.append(by_user(RouteAttached::new(RouteKey::from("chat:1"))))?;
    assert!(text_of(&request(&mut session)).contains("Answer everyone"));

    session.pause(Actor::user())?;
    assert_eq!(next(&mut session)?, "idle paused");
    session.resume(Actor::user())?;
    assert_eq!(count_requests(&mut session, || says("On it"))?, 3 + 1);
    let goal = route.state()?.goals.current.unwrap();
    assert_eq!((goal.status, goal.tokens_used), (GoalStatus::BudgetLimited, 400));
    Ok(())
}

fn the_todo_tool_keeps_the_tasks_and_tells_the_model_of_bad_input(store: &Store) -> Result<()> {
    let mut session = store.open_or_create("s", "/w")?;
    session.user_message("Plan")?;
    let list = |items: &[(&str, &str)]| {
        let todos: Vec<_> = items
            .iter()
            .map(|(title, status)| serde_json::json!({"title": title, "status": status}))
            .collect();
        serde_json::json!({"todos": todos}).to_string()
    };
    use_tool(&mut session, "set_todos", &list(&[("A", "in_progress"), ("B", "pending")]))?;
    use_tool(&mut session, "set_todos", &list(&[("A", "completed"), ("C", "pending")]))?;
    assert!(use_tool(&mut session, "set_todos", "{")?.contains("not valid"));
    let tasks: Vec<_> = session.state().tasks.iter().map(|task| (task.title.as_str(), task.status)).collect();
    assert_eq!(tasks, [("A", TaskStatus::Completed), ("C", TaskStatus::Pending)]);
    Ok(())
}

fn a_request_that_dies_with_its_process_counts_as_a_model_call(store: &Store) -> Result<()> {
    let mut session = with_goal(store, Budget::default().and_model_calls(2))?;
    for expected in ["model", "model", "wrap-up"] {
        assert_eq!(next(&mut session)?, expected);
        session = restart(session)?;
    }
    // A last request that is lost is not sent again.
    assert_eq!(next(&mut session)?, "idle out_of_budget");
    assert_eq!(session.state().goal().unwrap().model_calls_used, 3);
    Ok(())
}

fn a_failure_is_charged_once_and_a_message_typed_meanwhile_is_still_answered(store: &Store) -> Result<()> {
    let mut session = with_goal(store, Budget::default())?;
    let first = request(&mut session);
    session.user_message("Another question")?;
    let failure = r#"{"message": "Too large", "fatal": true, "usage": {"input_tokens": 7}}"#;
    for _ in 0..6 {
        session.fail_request(&first, serde_json::from_str(failure).unwrap())?;
    }
    let goal = session.state().goal().unwrap();
    assert_eq!((goal.model_calls_used, goal.tokens_used), (1, 7));

    let second = request(&mut session);
    session.fail_request(second, Failure::fatal("Too large"))?;
    assert_eq!(next(&mut session)?, "idle failed");
    Ok(())
}

fn giving_up_a_paused_goal_does_not_set_its_calls_free(store: &Store) -> Result<()> {
    let mut session = with_goal(store, Budget::default())?;
    let permit = permit(&mut session, "rm");
    session.pause(Actor::user())?;
    session.abandon_goal("", Actor::user())?;
    assert_eq!(refused(session.start(permit)), RefusalCode::Stale);
    assert_eq!(next(&mut session)?, "idle canceled");
    Ok(())
}

fn a_cancel_holds_back_the_last_request_and_queued_input(store: &Store) -> Result<()> {
    let mut session = with_goal(store, Budget::tokens(50))?;
    exchange(&mut session, says("A start"))?;
    assert!(session.cancel("", Actor::user())?);
    assert_eq!(next(&mut session)?, "idle canceled");
    session.abandon_goal("", Actor::user())?;

    session.user_message("Build it")?;
    let _out = request(&mut session);
    session.append(inbox::InputQueued::new("i", "Then deploy"))?;
    session.cancel("", Actor::user())?;
    assert_eq!((next(&mut session)?.as_str(), session.state().queued_input.len()), ("idle canceled", 1));
    session.user_message("Go on")?;
    assert!(text_of(&request(&mut session)).contains("Then deploy"));
    Ok(())
}
