//! A reply belongs to its request, and the context only grows.

use sessionlog::agent::*;
use sessionlog::calls::ToolExecEnd;
use sessionlog::inbox::InputQueued;
use sessionlog::steps::InstructionsSet;

use super::stepping::*;
use super::*;

on_both_stores!(
    what_is_typed_during_a_reply_follows_it_and_is_answered_next,
    the_reply_to_a_canceled_request_is_charged_and_runs_nothing,
    replies_with_one_id_are_each_a_message_and_a_charge,
    the_model_waits_for_tools_and_for_the_request_that_is_out,
    three_replies_in_a_row_that_stop_early_fail_the_turn,
    a_failed_request_is_charged_and_asked_again_until_the_limit,
    a_late_result_is_a_note_and_the_earlier_one_stays,
    recorded_instructions_let_any_request_be_rebuilt,
    work_that_is_out_learns_of_a_cancel,
    a_reply_that_names_no_request_answers_the_one_that_is_out,
);

fn what_is_typed_during_a_reply_follows_it_and_is_answered_next(store: &Store) -> Result<()> {
    let mut session = begun(store)?;
    let first = request(&mut session);
    session.user_message("Also this")?;
    session.append(by_user(InputQueued::new("i", "And this")))?;
    assert_eq!(session.reply(first, says("One"))?, Recorded::Added);
    exchange(&mut session, says("Two"))?;
    assert_eq!(next(&mut session)?, "idle answered");
    assert_eq!(contents(&mut restart(session)?)?, ["Go", "One", "Also this", "And this", "Two"]);
    Ok(())
}

fn the_reply_to_a_canceled_request_is_charged_and_runs_nothing(store: &Store) -> Result<()> {
    let mut session = begun(store)?;
    let first = request(&mut session);
    assert!(session.cancel("", Actor::user())?);
    assert_eq!(next(&mut session)?, "idle canceled");
    session.user_message("Do something else")?;
    assert_eq!(session.reply(first, calls("delete", "{}"))?, Recorded::Late);
    assert_eq!((next(&mut session)?.as_str(), session.state().usage.own.output_tokens), ("model", 10));
    Ok(())
}

fn replies_with_one_id_are_each_a_message_and_a_charge(store: &Store) -> Result<()> {
    let mut session = begun(store)?;
    for _ in 0..3 {
        run_a_tool(&mut session)?;
    }
    let last = request(&mut session);
    assert_eq!(session.reply(&last, says("Done"))?, Recorded::Added);
    let mut session = restart(session)?;
    assert_eq!(session.reply(&last, says("Done"))?, Recorded::Repeat);
    assert_eq!(contents(&mut session)?, ["Go", "", "ok", "", "ok", "", "ok", "Done"]);
    assert_eq!(session.state().usage.own.output_tokens, 40);
    Ok(())
}

fn the_model_waits_for_tools_and_for_the_request_that_is_out(store: &Store) -> Result<()> {
    let mut session = begun(store)?;
    let out = request(&mut session);
    assert_eq!(next(&mut session)?, "wait model");
    drop(out);
    let running = start(&mut session, "sh");
    session.user_message("Hurry")?;
    assert_eq!(next(&mut session)?, "wait tool");
    // As when its thread panics.
    drop(running);
    assert!(text_of(&request(&mut session)).contains("outcome is unknown"));
    Ok(())
}

fn three_replies_in_a_row_that_stop_early_fail_the_turn(store: &Store) -> Result<()> {
    let mut session = begun(store)?;
    for stop_reason in ["max_tokens", "pause_turn", "pause_turn", "interrupted", "length"] {
        exchange(&mut session, stopped(says("Par"), stop_reason))?;
    }
    assert_eq!(next(&mut session)?, "idle failed");
    session.resume(Actor::user())?;
    exchange(&mut session, stopped(says("No"), "refusal"))?;
    assert_eq!(next(&mut session)?, "idle refused");
    Ok(())
}

fn a_failed_request_is_charged_and_asked_again_until_the_limit(store: &Store) -> Result<()> {
    let mut session = begun(store)?;
    for _ in 0..5 {
        let request = request(&mut session);
        session.fail_request(request, Failure::retry("Busy").usage(says("").usage.unwrap()))?;
    }
    assert_eq!((next(&mut session)?.as_str(), session.state().usage.own.input_tokens), ("idle failed", 450));
    session.user_message("Again")?;
    let request = request(&mut session);
    session.fail_request(request, Failure::fatal("Bad key"))?;
    assert_eq!(next(&mut session)?, "idle failed");
    Ok(())
}

fn a_late_result_is_a_note_and_the_earlier_one_stays(store: &Store) -> Result<()> {
    let mut session = begun(store)?;
    let turn_id = start(&mut session, "sh").call().turn_id().clone();
    let mut session = restart(session)?;
    let before = request(&mut session);
    session.reply(&before, says("I will check"))?;
    session.append(Draft::new(ToolExecEnd::new("c", "sh").output("It worked")).turn(turn_id))?;

    let (before, after) = (before.to_openai_chat(), session.context()?.to_openai_chat());
    assert_eq!(after[..before.len()], before);
    assert!(after.last().unwrap().as_str().contains("It worked"), "{after:?}");
    Ok(())
}

fn recorded_instructions_let_any_request_be_rebuilt(store: &Store) -> Result<()> {
    let mut session = begun(store)?;
    let instructions = || InstructionsSet::new("Be brief.").tools([todo_tool()]);
    assert!(session.append(instructions())?.is_some() && session.append(instructions())?.is_none());
    let sent = request(&mut session);
    let sent_at = session.state().last_sequence;
    session.reply(&sent, says("Done"))?;
    session.append(InstructionsSet::new("Be thorough."))?;

    assert!(text_of(&sent).contains("Be brief.") && text_of(&sent).contains("set_todos"));
    assert_eq!(text_of(&session.reader().context(sent_at)?), text_of(&sent));
    Ok(())
}

fn work_that_is_out_learns_of_a_cancel(store: &Store) -> Result<()> {
    let mut session = begun(store)?;
    let running = start(&mut session, "sh");
    session.user_message("Still there?")?;
    assert!(!running.is_canceled());
    store.post("s", Command::cancel("", Actor::user()))?;
    assert_eq!(next(&mut session)?, "idle canceled");
    assert!(running.is_canceled());

    session.user_message("Next")?;
    let request = request(&mut session);
    assert!(!request.is_canceled());
    session.cancel("", Actor::user())?;
    assert!(request.is_canceled());
    Ok(())
}

fn a_reply_that_names_no_request_answers_the_one_that_is_out(store: &Store) -> Result<()> {
    let mut session = begun(store)?;
    let _out = request(&mut session);
    session.user_message("Also this")?;
    session.record_reply(says("One"))?;
    assert_eq!(contents(&mut session)?, ["Go", "One", "Also this"]);
    assert_eq!(next(&mut session)?, "model");
    Ok(())
}
