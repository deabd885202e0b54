use sessionlog::agent::{Authorization, Output};
use sessionlog::context::ModelReply;
use sessionlog::goals::*;
use sessionlog::permissions::{Access, Need};
use sessionlog::turns::{TurnCanceled, TurnError};
use sessionlog::usage::{TurnProviderUsageReported, normalize_usage};

use super::*;

fn reply(id: &str, blocks: Vec<Block>, output_tokens: u64) -> ModelReply {
    let usage = TurnProviderUsageReported::new(1, 1).request_id(id).output_tokens(output_tokens);
    ModelReply::from(AssistantReply::new(id, blocks)).usage(usage)
}

fn says(id: &str, output_tokens: u64) -> ModelReply {
    reply(id, vec![Block::of_text("Done")], output_tokens)
}

fn set_status(session: &mut Session, status: GoalStatus) -> Result<()> {
    let goal_id = session.state().goal().unwrap().goal_id.clone();
    session.append(by_user(GoalStatusChanged::new(goal_id, status))).map(drop)
}

on_both_stores!(
    without_a_goal_the_loop_ends_with_the_turn,
    a_goal_keeps_the_loop_going_until_it_is_paused_blocked_finished_or_spent,
    a_notice_is_acknowledged_by_the_reply_to_the_context_that_carried_it,
    a_reply_that_comes_after_a_cancel_runs_nothing,
    usage_is_counted_once_across_retries_forks_and_sub_agents,
    replies_without_ids_are_not_taken_for_retries,
    a_large_output_is_stored_once_as_a_blob_and_sent_whole_until_it_is_purged,
    usage_in_any_spelling_adds_up,
);

fn without_a_goal_the_loop_ends_with_the_turn(store: &Store) -> Result<()> {
    let mut session = store.open_or_create("s", "/w")?;
    assert!(!session.should_continue());
    let first = session.user_message("Hi")?;
    assert!(session.should_continue());
    session.record_reply(says("r1", 1))?;
    assert!(!session.should_continue());
    assert_ne!(session.user_message("More")?, first);
    session
        .append(Draft::new(TurnError::new("down")).turn(&session.state().running_turn().unwrap().turn_id))?;
    assert!(!session.should_continue());
    Ok(())
}

fn a_goal_keeps_the_loop_going_until_it_is_paused_blocked_finished_or_spent(store: &Store) -> Result<()> {
    let mut session = store.open_or_create("s", "/w")?;
    session.ensure_goal("Ship", Budget::tokens(100))?;
    session.user_message("Go")?;
    session.record_reply(says("r1", 60))?;
    for status in [GoalStatus::Paused, GoalStatus::Blocked, GoalStatus::Complete] {
        assert!(session.should_continue());
        set_status(&mut session, status)?;
        assert!(!session.should_continue(), "{status}");
        set_status(&mut session, GoalStatus::Active)?;
    }
    let next = session.state().next_sequence();
    session.record_reply(says("r2", 40))?;
    let mut session = restart(session)?;
    session.ensure_goal("Ship", Budget::tokens(1_000_000))?;
    let goal = session.state().goal().unwrap();
    assert_eq!((goal.status, goal.tokens_used, goal.turns_used), (GoalStatus::BudgetLimited, 100, 2));
    assert!(!session.should_continue());
    assert_eq!(refused(session.ensure_goal("Other", Budget::default())), RefusalCode::Exists);
    // The reply and its charge are one batch, so no fork can part them.
    assert_eq!(refused(store.fork("s", &ForkOptions::new().at(next))), RefusalCode::Invalid);
    Ok(())
}

fn a_notice_is_acknowledged_by_the_reply_to_the_context_that_carried_it(store: &Store) -> Result<()> {
    let mut session = store.open_or_create("s", "/w")?;
    session.ensure_goal("Ship", Budget::default())?;
    session.append(by_user(GoalEdited::new("goal-1").objective("Ship <b> & {tokens_used}")))?;
    let sent = session.context()?.to_anthropic()[0].to_string();
    assert!(
        sent.contains("changed the goal") && sent.contains("Ship &lt;b&gt; &amp; {tokens_used}"),
        "{sent}"
    );
    session.record_reply(says("r1", 1))?;
    assert_eq!(session.state().goals.notice().unwrap().kind, NoticeKind::Continuation);
    Ok(())
}

fn a_reply_that_comes_after_a_cancel_runs_nothing(store: &Store) -> Result<()> {
    let mut session = store.open_or_create("s", "/w")?;
    session.ensure_goal("Ship", Budget::default())?;
    let turn = session.user_message("Go")?;
    session.append(by_user(TurnCanceled::new("stop")).turn(turn))?;
    session.record_reply(reply("r1", vec![Block::of_call("c1", "bash", "{}")], 7))?;
    assert_eq!((session.next_call()?, session.should_continue()), (None, false));
    assert_eq!(session.state().goal().unwrap().tokens_used, 7);
    Ok(())
}

fn usage_is_counted_once_across_retries_forks_and_sub_agents(store: &Store) -> Result<()> {
    let mut session = store.open_or_create("s", "/w")?;
    session.ensure_goal("Ship", Budget::default())?;
    session.user_message("Go")?;
    let first = reply("r1", vec![Block::of_call("c1", "bash", "{}")], 100);
    session.record_reply(first.clone())?;
    let mut session = restart(session)?;
    session.record_reply(first)?;
    assert_eq!(session.state().goal().unwrap().tokens_used, 100);

    let mut child = session.spawn_child("child", None)?;
    child.record_reply(says("r2", 20))?;
    let mut fork = store.fork("s", &ForkOptions::new())?;
    fork.user_message("Again")?;
    fork.record_reply(says("r3", 3))?;
    fork.append(
        Draft::new(TurnProviderUsageReported::new(1, 1).request_id("r1").output_tokens(100)).turn("turn-2"),
    )?;

    let mut total = usage::Tally::default();
    store.list(&ListQuery::new())?.sessions.into_iter().for_each(|it| total += it.summary.unwrap().own);
    assert_eq!((total.output_tokens, total.model_calls, total.tool_calls), (123, 3, 1));
    assert_eq!(fork.state().usage.inherited.output_tokens, 100);
    Ok(())
}

fn replies_without_ids_are_not_taken_for_retries(store: &Store) -> Result<()> {
    let mut session = store.open_or_create("s", "/w")?;
    for _ in 0..2 {
        session.record_reply(ModelReply::from_anthropic(
            r#"{"content": [{"type": "text", "text": "Same"}]}"#,
        )?)?;
    }
    assert_eq!(session.history()?.messages().count(), 2);
    Ok(())
}

fn a_large_output_is_stored_once_as_a_blob_and_sent_whole_until_it_is_purged(store: &Store) -> Result<()> {
    let mut session = asked(store, &["c1"])?;
    let call = session.next_call()?.unwrap();
    let Authorization::Allow(permit) = session.authorize(&call, [Need::path("/w", Access::Read)])? else {
        panic!("not allowed")
    };
    let (running, output) = (session.start(permit)?, "語".repeat(100_000));
    session.finish(
        running,
        Output::success(&output).image("image/png", *b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01"),
    )?;
    let stored = session.reader().latest(&[Kind::ToolExecEnd])?.unwrap().to_json(session.id())?;
    assert!(stored.len() < 4096);
    for context in [session.context()?, session.reader().context(None)?] {
        let sent = context.to_anthropic()[2].to_string();
        assert!(sent.contains(&output) && sent.contains("iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB"));
    }
    session.purge(Timestamp(i64::MAX))?;
    assert!(session.context()?.to_anthropic()[2].as_str().contains("300000 bytes of content were purged"));
    Ok(())
}

fn usage_in_any_spelling_adds_up(store: &Store) -> Result<()> {
    let mut session = store.open_or_create("s", "/w")?;
    for usage in [
        r#"{"prompt_tokens": 70, "completion_tokens": 30}"#,
        r#"{"input_tokens": 10, "cache_read_input_tokens": 40, "output_tokens": 5}"#,
        r#"{"cost": 0.02, "total_cost": 0.02}"#,
    ] {
        session.append(Draft::new(normalize_usage(&usage.parse()?)?).turn("t"))?;
    }
    let own = session.state().usage.own;
    assert_eq!(
        (own.input_tokens, own.output_tokens, own.total_tokens, own.cost),
        (120, 35, 155, Cost(20_000_000))
    );
    for bad in [r#"{"input_tokens": -1}"#, r#"{"output_tokens": "5"}"#, "[]"] {
        assert_eq!(normalize_usage(&bad.parse()?).unwrap_err().code, RefusalCode::Invalid);
    }
    Ok(())
}
