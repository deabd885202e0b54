use proptest::prelude::*;
use sessionlog::agent::{Authorization, Choice, Output, Permit, resolve_path};
use sessionlog::calls::{CallPhase, Disposition, ToolCallDeclared, ToolExecEnd};
use sessionlog::history::{AssistantMessageEdited, Edit, EditOp};
use sessionlog::permissions::*;
use sessionlog::turns::TurnCanceled;

use super::*;

fn authorize(session: &mut Session, needs: &[Need]) -> Result<Authorization> {
    let call = session.next_call()?.unwrap();
    session.authorize(&call, needs.to_vec())
}

fn permit(session: &mut Session) -> Result<Permit> {
    match authorize(session, &[Need::path("/w/a", Access::Write)])? {
        Authorization::Allow(permit) => Ok(permit),
        other => panic!("{other:?}"),
    }
}

fn last_verdict(session: &Session) -> Result<(CallAuthorized, Option<Actor>)> {
    match session.reader().latest(&[Kind::CallAuthorized])? {
        Some(Event { payload: Payload::CallAuthorized(verdict), actor, .. }) => Ok((*verdict, actor)),
        other => panic!("{other:?}"),
    }
}

on_both_stores!(
    a_started_call_is_settled_once_and_never_handed_out_again,
    a_permit_is_void_once_its_call_changes_or_ends,
    two_permits_start_one_call_once_and_none_works_in_another_session,
    a_deny_rule_added_after_the_permit_stops_the_start,
    a_denied_tool_is_denied_whatever_it_needs,
    each_need_is_asked_for_in_turn_and_once_covers_that_call_alone,
    an_approval_does_not_carry_over_to_changed_arguments,
    always_grants_the_suggested_rule_in_the_users_name_and_deny_ends_the_call,
    a_child_takes_the_mode_and_deny_rules_but_no_grants,
);

fn a_started_call_is_settled_once_and_never_handed_out_again(store: &Store) -> Result<()> {
    let mut session = asked(store, &["c1", "c2"])?;
    let permit = permit(&mut session)?;
    let _lost = session.start(permit)?;
    let mut session = restart(session)?;
    let phases: Vec<_> = session.state().open_calls.iter().map(|call| call.phase).collect();
    assert_eq!(phases, [CallPhase::OutcomeUnknown, CallPhase::NotStarted]);

    assert_eq!(session.settle_interrupted_calls()?.len(), 1);
    let end = session.state().last_sequence;
    assert_eq!((session.settle_interrupted_calls()?, session.state().last_sequence), (vec![], end));
    assert_eq!(
        session.next_call()?.map(|call| (call.id().clone(), call.input().to_owned())),
        Some(("c2".into(), "{}".into()))
    );

    session.append(Draft::new(ToolExecEnd::new("c1", "bash").output("it had worked")).turn("turn-1"))?;
    assert!(session.context()?.to_anthropic()[2].as_str().contains("it had worked"));
    Ok(())
}

fn a_permit_is_void_once_its_call_changes_or_ends(store: &Store) -> Result<()> {
    let rewrite = Edit::new(EditOp::RewriteCall).call_id("c1").arguments("{\"rm\": 1}");
    let changes: [Payload; 3] = [
        ToolCallDeclared::new("c1", "bash").input("{\"rm\": 1}").into(),
        AssistantMessageEdited::new(Seq(2), [rewrite]).into(),
        TurnCanceled::new("stop").into(),
    ];
    for change in changes {
        let mut session = asked(store, &["c1"])?;
        let permit = permit(&mut session)?;
        session.append(Draft::new(change).turn("turn-1"))?;
        assert_eq!(refused(session.start(permit)), RefusalCode::Stale);
        assert!(session.next_call()?.is_none_or(|call| call.input() == "{\"rm\": 1}"));
        drop(session);
        store.delete("s")?;
    }
    Ok(())
}

fn two_permits_start_one_call_once_and_none_works_in_another_session(store: &Store) -> Result<()> {
    let mut session = asked(store, &["c1"])?;
    let (first, second) = (permit(&mut session)?, permit(&mut session)?);
    let mut twin =
        asked(&Store::in_memory(), &["c1"]).and_then(|it| it.store().fork("s", &ForkOptions::new()))?;
    assert_eq!(refused(session.start(first)), RefusalCode::Stale);
    let running = session.start(second)?;
    assert_eq!(refused(session.authorize(&running.call().clone(), [])), RefusalCode::Stale);
    assert_eq!(refused(twin.finish(running, Output::success("x"))), RefusalCode::Invalid);
    Ok(())
}

fn a_deny_rule_added_after_the_permit_stops_the_start(store: &Store) -> Result<()> {
    let mut session = asked(store, &["c1"])?;
    let permit = permit(&mut session)?;
    session.append(GrantAdded::deny(Rule::tree("/w", Access::Write)))?;
    assert_eq!(refused(session.start(permit)), RefusalCode::Forbidden);

    assert!(matches!(authorize(&mut session, &[Need::path("/w/a", Access::Write)])?, Authorization::Deny(_)));
    let (verdict, actor) = last_verdict(&session)?;
    assert_eq!(
        (verdict.basis, verdict.basis_id.as_str(), actor),
        (Basis::DenyRule, "grant-4-0", Some(Actor::system()))
    );
    let call = session.turn("turn-1")?.unwrap().tool_calls.get("c1").unwrap();
    assert_eq!((call.completed, call.result.disposition), (true, Disposition::Denied));
    Ok(())
}

fn a_denied_tool_is_denied_whatever_it_needs(store: &Store) -> Result<()> {
    let mut session = asked(store, &["c1"])?;
    session.append(GrantAdded::deny(Rule::tool("bash")))?;
    assert!(matches!(authorize(&mut session, &[Need::path("/w/a", Access::Read)])?, Authorization::Deny(_)));
    Ok(())
}

fn each_need_is_asked_for_in_turn_and_once_covers_that_call_alone(store: &Store) -> Result<()> {
    let mut session = asked(store, &["c1", "c2"])?;
    let needs = [Need::command("make deploy"), Need::host("pkg.example")];
    for need in &needs {
        assert!(matches!(authorize(&mut session, &needs)?, Authorization::Ask(_)));
        assert!(!session.should_continue());
        session = restart(session)?;
        let request = session.next_request().unwrap();
        assert_eq!(&request.subject(), need);
        assert_eq!(refused(session.resolve(&request, Choice::Once, Actor::agent())), RefusalCode::Forbidden);
        session.resolve(&request, Choice::Once, Actor::user())?;
        assert_eq!(refused(session.resolve(&request, Choice::Once, Actor::user())), RefusalCode::NotFound);
    }
    let Authorization::Allow(permit) = authorize(&mut session, &needs)? else { panic!("not allowed") };
    assert_eq!(last_verdict(&session)?.0.basis, Basis::Request);
    let _running = session.start(permit)?;
    assert!(session.state().permissions.grants.is_empty());
    assert!(matches!(authorize(&mut session, &needs)?, Authorization::Ask(_)));
    Ok(())
}

fn an_approval_does_not_carry_over_to_changed_arguments(store: &Store) -> Result<()> {
    let mut session = asked(store, &["c1"])?;
    let Authorization::Ask(request) = authorize(&mut session, &[])? else { panic!("not asked") };
    session.append(Draft::new(ToolCallDeclared::new("c1", "bash").input("{\"rm\": 1}")).turn("turn-1"))?;
    session.resolve(&request, Choice::Once, Actor::user())?;
    assert!(matches!(authorize(&mut session, &[])?, Authorization::Ask(_)));
    Ok(())
}

fn always_grants_the_suggested_rule_in_the_users_name_and_deny_ends_the_call(store: &Store) -> Result<()> {
    let mut session = asked(store, &["c1", "c2"])?;
    let Authorization::Ask(request) = authorize(&mut session, &[Need::command("git status -s")])? else {
        panic!("not asked")
    };
    session.resolve(&request, Choice::Always, Actor::user().name("ops"))?;
    let grant = session.state().permissions.grants.last().unwrap();
    assert_eq!(
        (&grant.rule, &grant.actor),
        (&Rule::command(["git", "status"]), &Some(Actor::user().name("ops")))
    );

    let Authorization::Ask(request) = authorize(&mut session, &[Need::command("git status && git push")])?
    else {
        panic!("not asked")
    };
    session.resolve(&request, Choice::Deny, Actor::user())?;
    assert_eq!(session.next_call()?.unwrap().id(), &"c2");
    assert!(session.context()?.to_anthropic()[2].as_str().contains("The user refused"));
    Ok(())
}

fn a_child_takes_the_mode_and_deny_rules_but_no_grants(store: &Store) -> Result<()> {
    let mut parent = asked(store, &["c1"])?;
    parent.append_batch([
        by_user(SessionPermissionModeUpdated::new(PermissionMode::ReadOnly)),
        by_user(GrantAdded::allow(Rule::command(["ls"]))),
        by_user(GrantAdded::deny(Rule::command(["rm"]))),
    ])?;
    let child = parent.spawn_child("child", Some(&"c1".into()))?;
    let verdicts = [Need::path("/w/a", Access::Write), Need::command("ls"), Need::command("rm x")]
        .map(|it| child.state().check(&it).verdict);
    assert_eq!(verdicts, [Verdict::Ask, Verdict::Ask, Verdict::Deny]);
    assert_eq!(child.state().settings.parent, Some(session::Parent::new(parent.id()).call_id("c1")));
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..ProptestConfig::default() })]

    /// The host reopens with another root and other options, after a close or with no snapshot to help.
    #[test]
    fn the_mode_grants_and_requests_survive_a_restart(sample in testkit::sessions()) {
        let folder = tempfile::tempdir().unwrap();
        let mut session = Store::options().durability(Durability::Written).open(&folder)?.open_or_create("s", "/w")?;
        // Events that only the engine writes are refused, and so is what depended on them.
        sample.events().iter().for_each(|event| _ = session.append(event.clone()));
        let (before, path) = (session.state().clone(), session.reader().path().to_owned());
        session.close()?;
        for _ in 0..2 {
            let mut session = Store::open(&folder)?.open_or_create("s", "/elsewhere")?;
            prop_assert_eq!(session.state(), &before);
            let unknown = PermissionRequested::new("never asked", PermissionKind::Tool, "c", "bash");
            prop_assert_eq!(refused(session.resolve(&unknown, Choice::Once, Actor::user())), RefusalCode::NotFound);
            drop(session);
            let files = std::fs::read_dir(&path)?.map(|entry| entry.unwrap().path());
            files.filter(|file| file.extension().is_some_and(|it| it == "snap")).try_for_each(std::fs::remove_file)?;
        }
    }
}

#[cfg(unix)]
#[test]
fn a_symlink_does_not_lead_out_of_the_root_unnoticed() {
    use std::os::unix::fs::symlink;
    let folder = tempfile::tempdir().unwrap();
    let top = folder.path().canonicalize().unwrap();
    std::fs::create_dir_all(top.join("root/src")).unwrap();
    std::fs::create_dir_all(top.join("outside/deep")).unwrap();
    for (link, target) in [
        ("out", "../outside/deep"),
        ("dangling", "../outside/new.txt"),
        ("loop", "loop"),
        ("../alias", "root"),
    ] {
        symlink(target, top.join("root").join(link)).unwrap();
    }
    let session = Store::in_memory().open_or_create("s", top.join("alias")).unwrap();
    for (path, real, verdict) in [
        ("src/./new/../a.rs", "root/src/a.rs", Verdict::Allow),
        ("out/x", "outside/deep/x", Verdict::Ask),
        ("out/../x", "outside/x", Verdict::Ask),
        ("missing/../out/x", "outside/deep/x", Verdict::Ask),
        ("dangling", "outside/new.txt", Verdict::Ask),
    ] {
        let resolved = resolve_path(path, top.join("alias")).unwrap();
        assert_eq!(resolved, top.join(real).to_str().unwrap());
        assert_eq!(session.state().check(&Need::path(resolved, Access::Write)).verdict, verdict, "{path}");
    }
    assert!(resolve_path("loop", top.join("root")).is_err());
    let home = std::env::home_dir().unwrap();
    assert_eq!(resolve_path("~/x", &top).unwrap(), resolve_path("x", home).unwrap());
}

#[test]
#[cfg(unix)]
fn a_write_into_the_store_needs_a_person_every_time_even_through_a_link() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let root = sessionlog::agent::resolve_path(&folder, "/").unwrap();
    let mut session = Store::open(format!("{root}/.agent"))?.open_or_create("s", &root)?;
    std::os::unix::fs::symlink(".agent/sessions", folder.path().join("link")).unwrap();
    session.append(by_user(SessionPermissionModeUpdated::new(PermissionMode::FullAccess)))?;
    session.user_message("Go")?;

    let write = Need::path(format!("{root}/.agent/sessions/s/x"), Access::Write);
    for (id, need) in [("c1", write.clone()), ("c2", write), ("c3", Need::command("echo > link/s/x"))] {
        session.record_reply(AssistantReply::new(id, [Block::of_call(id, "bash", "{}")]))?;
        let call = session.next_call()?.unwrap();
        let Authorization::Ask(request) = session.authorize(&call, [need.clone()])? else { panic!("{need}") };
        session.resolve(&request, Choice::Always, Actor::user())?;
        let Authorization::Allow(permit) = session.authorize(&call, [need])? else { panic!("not approved") };
        let running = session.start(permit)?;
        session.finish(running, Output::success("ok"))?;
    }
    Ok(())
}
