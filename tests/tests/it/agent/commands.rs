use sessionlog::attachments::Attachments;
use sessionlog::goals::*;
use sessionlog::inbox::*;
use sessionlog::planning::{TaskOutcome, TaskResultRecorded};
use sessionlog::runs::{RunStarted, RunStatus};
use sessionlog::session::*;
use sessionlog::tasks::{TaskCreated, TaskStatus};
use sessionlog::turns::UserMessage;
use sessionlog::verification::InputQueued;

use super::*;

fn run_statuses(session: &Session) -> Vec<RunStatus> {
    session.state().runs.iter().map(|run| run.status).collect()
}

on_both_stores!(
    approving_an_edited_proposal_sets_that_goal_in_the_same_batch,
    deny_and_stop_cancels_the_run_and_the_other_calls,
    superseding_and_abandoning_cancel_the_unfinished_run,
    a_result_completes_or_blocks_its_task,
    queued_input_is_sent_once,
    staged_files_survive_a_restart_and_a_message_consumes_them,
    a_new_session_copies_its_projects_work_dirs,
);

fn approving_an_edited_proposal_sets_that_goal_in_the_same_batch(store: &Store) -> Result<()> {
    let mut session = store.open_or_create("s", "/w")?;
    let propose = |id| {
        PromptOpened::new(
            id,
            PromptKind::GoalProposal,
            PromptBody::new().condition("Tests pass").verify("make"),
        )
    };
    let approve = |id| {
        PromptResolved::new(id, PromptDecision::Approve)
            .data(PromptData::new().condition("CI passes").token_budget(9))
    };
    session.append_batch([propose("p1"), propose("p2")])?;
    session.resolve_prompt(approve("p1"), Actor::user())?;
    let goal = session.state().goal().unwrap();
    assert_eq!(
        (goal.objective.as_str(), goal.verify.as_str(), goal.token_budget),
        ("CI passes", "make", Some(9))
    );
    assert_eq!(refused(store.fork("s", &ForkOptions::new().at(Seq(3)))), RefusalCode::Invalid);

    session.resolve_prompt(approve("p1"), Actor::user())?;
    assert_eq!(refused(session.resolve_prompt(approve("p2"), Actor::user())), RefusalCode::Exists);
    assert_eq!(
        store.inbox()?.pending.iter().map(|(_, pending)| pending.id.as_str()).collect::<Vec<_>>(),
        ["p2"]
    );
    Ok(())
}

fn deny_and_stop_cancels_the_run_and_the_other_calls(store: &Store) -> Result<()> {
    let mut session = asked(store, &["c1", "c2"])?;
    session.append(RunStarted::new("r1", "Do it", "w1"))?;
    session.append(
        PromptOpened::new("p", PromptKind::ToolConfirm, PromptBody::new().tool("bash")).tool_call_id("c1"),
    )?;
    session.resolve_prompt(PromptResolved::new("p", PromptDecision::DenyAndStop), Actor::user())?;
    assert_eq!(
        (run_statuses(&session), session.next_call()?, session.should_continue()),
        (vec![RunStatus::Canceled], None, false)
    );
    Ok(())
}

fn superseding_and_abandoning_cancel_the_unfinished_run(store: &Store) -> Result<()> {
    let mut session = store.open_or_create("s", "/w")?;
    session.ensure_goal("Ship", Budget::default())?;
    session.append(RunStarted::new("r1", "First", "w1"))?;
    session.supersede_run(RunStarted::new("r2", "Second", "w1"), Actor::user())?;
    assert_eq!(refused(session.abandon_goal("no", Actor::agent())), RefusalCode::Forbidden);
    assert_eq!(run_statuses(&session), [RunStatus::Canceled, RunStatus::InProgress]);
    session.abandon_goal("Not needed", Actor::user())?;
    assert_eq!(
        (run_statuses(&session), session.state().goal().unwrap().status),
        (vec![RunStatus::Canceled; 2], GoalStatus::Canceled)
    );
    Ok(())
}

fn a_result_completes_or_blocks_its_task(store: &Store) -> Result<()> {
    let mut session = store.open_or_create("s", "/w")?;
    session.append_batch([TaskCreated::new("A"), TaskCreated::new("B")])?;
    session.record_task_result(
        TaskResultRecorded::new("task-1", TaskOutcome::Completed).output("# Done\n\nAll green.\n\nMore"),
    )?;
    session.record_task_result(TaskResultRecorded::new("task-2", TaskOutcome::Partial))?;
    let tasks: Vec<_> = session
        .state()
        .tasks
        .iter()
        .map(|it| (it.status, it.progress.as_str(), it.block_reason.as_str()))
        .collect();
    assert_eq!(tasks, [(TaskStatus::Completed, "All green.", ""), (TaskStatus::Blocked, "", "partial")]);
    Ok(())
}

fn queued_input_is_sent_once(store: &Store) -> Result<()> {
    let mut session = store.open_or_create("s", "/w")?;
    session.append(InputQueued::new("i", "Also this"))?;
    let turn = session.send_queued_input("i")?;
    assert_eq!(session.turn(turn)?.unwrap().user_text, "Also this");
    assert_eq!(refused(session.send_queued_input("i")), RefusalCode::NotFound);
    Ok(())
}

fn staged_files_survive_a_restart_and_a_message_consumes_them(store: &Store) -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["a.pdf", "missing.png", "b.PNG"].map(|name| folder.path().join(name));
    std::fs::write(&paths[0], "%PDF")
        .and_then(|()| std::fs::write(&paths[2], b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01"))
        .unwrap();
    let mut session = store.open_or_create("s", "/w")?;
    session.append(RunStarted::new("r", "Read these", "w"))?;
    let staging = session.stage_files(&paths)?;
    assert_eq!(staging.failed.iter().map(|(path, _)| path).collect::<Vec<_>>(), [&paths[1]]);

    let mut session = restart(session)?;
    let send = |ids: &[AttachmentId]| {
        Draft::new(UserMessage::new("").attachment_ids(ids.to_vec())).turn("t").scope(Scope::new("r"))
    };
    session.append(send(&staging.staged))?;
    assert!(session.state().staged_attachments.is_empty());
    assert_eq!(session.reader().blackboard("r")?.unwrap().run.attachments, staging.staged[..1]);
    assert_eq!(refused(session.append(send(&staging.staged[1..]))), RefusalCode::Invalid);

    let fork = store.fork("s", &ForkOptions::new())?;
    drop(session);
    store.delete("s")?;
    let mut fork = restart(fork)?;
    assert_eq!(fork.view::<Attachments>()?.attachments.len(), 2);
    let sent = fork.context()?.to_anthropic()[0].to_string();
    assert!(sent.contains("JVBERg==") && sent.contains("iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB"), "{sent}");
    Ok(())
}

fn a_new_session_copies_its_projects_work_dirs(store: &Store) -> Result<()> {
    store.append([
        WorkDirAdded::new("d", "/docs").project_id("shop"),
        WorkDirAdded::new("d", "/other").project_id("blog"),
    ])?;
    store.append([WorkDirDescribed::new("d", "The manual").project_id("shop")])?;
    assert_eq!(
        refused(store.append([WorkDirAdded::new("e", "/docs").project_id("shop")])),
        RefusalCode::Exists
    );
    let session = store.create("s", [SessionConfigured::new("/w").project_id("shop")])?;
    assert_eq!(session.state().settings.roots().collect::<Vec<_>>(), ["/w", "/docs"]);
    assert_eq!(session.state().settings.work_dirs.get("d").unwrap().description, "The manual");
    assert!(store.append([WorkDirRemoved::new("d").project_id("shop")])?.work_dirs["shop"].is_empty());
    Ok(())
}

#[test]
fn titles_lose_courtesies_and_are_cut_by_characters() {
    assert_eq!(fallback_title("could you please tidy the parser", 80, None), "Tidy the parser");
    assert_eq!(fallback_title("\n Pleased to\nmeet", 80, None), "Pleased to");
    assert_eq!(fallback_title(&"語".repeat(100), 80, None), "語".repeat(79) + "…");
    assert_eq!(fork_title(&"é".repeat(200), |title| title.ends_with("1)")), "é".repeat(190) + "… (fork 2)");
}
