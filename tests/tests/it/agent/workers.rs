//! Several handles that take turns on one session, and hosts that wait for news.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Wake};
use std::time::Duration;

use sessionlog::agent::*;
use sessionlog::calls::Outcome;
use sessionlog::replies::AssistantPreviewDelta;
use sessionlog::testkit::SimDisk;

use super::stepping::*;
use super::*;

const PATIENCE: Duration = Duration::from_secs(60);

on_both_stores!(
    a_handle_that_let_go_catches_up_with_its_views,
    a_leased_call_is_waited_for_until_its_lease_ends,
    a_leased_run_gives_steps_only_to_its_holder,
    a_store_is_watched_for_sessions_that_appear_change_and_go,
    previews_are_published_without_the_handle,
    a_file_lock_keeps_another_session_waiting,
);

fn a_handle_that_let_go_catches_up_with_its_views(store: &Store) -> Result<()> {
    let mut first = begun(store)?;
    assert_eq!(contents(&mut first)?, ["Go"]);
    first.let_go()?;
    assert_eq!(refused(first.user_message("Too soon")), RefusalCode::Conflict);

    let mut second = store.open_session_within("s", PATIENCE)?;
    run_a_tool(&mut second)?;
    assert_eq!(first.take_turn(Duration::from_millis(5)).unwrap_err().kind(), ErrorKind::Locked);
    std::thread::scope(|scope| {
        scope.spawn(|| second.let_go());
        first.take_turn(PATIENCE)
    })?;
    assert_eq!(
        (contents(&mut first)?, first.state()),
        (vec!["Go".into(), String::new(), "ok".into()], second.state())
    );
    let found = first.find_call("c")?.unwrap();
    assert_eq!((found.record.outcome, found.result.unwrap().output), (Outcome::Succeeded, "ok".into()));
    assert_eq!(first.find_call("unknown")?, None);

    // Another session under the same id is read from its start.
    first.let_go()?;
    store.delete("s")?;
    store.open_or_create("s", "/other")?.close()?;
    first.take_turn(PATIENCE)?;
    assert_eq!((contents(&mut first)?.len(), first.state().settings.workspace_root.as_str()), (0, "/other"));
    Ok(())
}

fn a_leased_call_is_waited_for_until_its_lease_ends(store: &Store) -> Result<()> {
    let mut first = begun(store)?;
    let running = start(&mut first, "sh");
    let lease = first.lease(&running)?;
    first.let_go()?;

    let mut second = store.open_session("s")?;
    assert_eq!((next(&mut second)?.as_str(), second.should_continue()), ("wait worker", false));
    assert_eq!(second.settle_interrupted_calls()?, []);
    drop(lease);
    assert!(text_of(&request(&mut second)).contains("outcome is unknown"));
    Ok(())
}

#[test]
fn a_lease_ends_with_its_process_and_survives_no_power_cut() -> Result<()> {
    let disk = SimDisk::new(3);
    let mut session = begun(&disk.store(Store::options()))?;
    let running = start(&mut session, "sh");
    let _leases = [session.lease(&running)?, session.lease_run()?];
    session.let_go()?;
    assert_eq!(next(&mut disk.store(Store::options()).open_session("s")?)?, "wait worker");
    disk.kill();
    for disk in (0..20).map(|_| disk.after_power_cut()).collect::<Vec<_>>().into_iter().chain([disk]) {
        let mut session = disk.store(Store::options()).open_session("s")?;
        assert!(text_of(&request(&mut session)).contains("outcome is unknown"));
    }
    Ok(())
}

fn a_leased_run_gives_steps_only_to_its_holder(store: &Store) -> Result<()> {
    let mut first = begun(store)?;
    let (_lease, out) = (first.lease_run()?, request(&mut first));
    first.let_go()?;

    let mut second = store.open_session("s")?;
    assert_eq!(
        (next(&mut second)?.as_str(), refused(second.lease_run())),
        ("wait worker", RefusalCode::Conflict)
    );
    second.close()?;
    first.take_turn(PATIENCE)?;
    assert_eq!(first.reply(out, calls("sh", "{}"))?, Recorded::Added);
    assert_eq!(next(&mut first)?, "call sh");
    Ok(())
}

fn a_store_is_watched_for_sessions_that_appear_change_and_go(store: &Store) -> Result<()> {
    store.open_or_create("old", "/w")?.close()?;
    let (mut watch, id) = (store.watch_sessions()?, SessionId::new("s")?);
    let mut session = begun(store)?;
    assert_eq!(watch.next_timeout(PATIENCE)?, Some(SessionChange::Appeared(id.clone())));
    session.user_message("More")?;
    assert_eq!(watch.next_timeout(PATIENCE)?, Some(SessionChange::Changed(id.clone())));
    session.close()?;
    assert_eq!(watch.next_timeout(Duration::ZERO)?, None);
    store.delete("s")?;
    assert_eq!(watch.next_timeout(PATIENCE)?, Some(SessionChange::Gone(id)));
    Ok(())
}

fn previews_are_published_without_the_handle(store: &Store) -> Result<()> {
    let session = begun(store)?;
    let mut watch = store.watch("s", Filter::new().after(session.state().last_sequence))?;
    let publisher = session.publisher();
    let preview = Draft::new(AssistantPreviewDelta::new("Hel")).turn("t");
    let published = std::thread::spawn(move || publisher.publish(preview)).join().unwrap()?;
    assert_eq!(watch.next_timeout(PATIENCE)?, Some(published));
    Ok(())
}

fn a_file_lock_keeps_another_session_waiting(store: &Store) -> Result<()> {
    let inside = AtomicI64::new(0);
    std::thread::scope(|scope| {
        for id in ["a", "b", "c"] {
            let (session, inside) = (store.open_or_create(id, "/w").unwrap(), &inside);
            scope.spawn(move || {
                for _ in 0..50 {
                    let _lock = session.lock_file("/w/a.rs").unwrap();
                    assert_eq!(inside.fetch_add(1, Ordering::SeqCst), 0);
                    std::thread::yield_now();
                    inside.fetch_sub(1, Ordering::SeqCst);
                }
            });
        }
    });
    Ok(())
}

/// Runs a future that must wait for `cause`, and that is polled again only when it has been woken.
fn woken_by<T>(future: impl Future<Output = T>, cause: impl FnOnce()) -> T {
    struct Signal(std::sync::mpsc::Sender<()>);
    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            _ = self.0.send(());
        }
    }
    let (sender, wakes) = std::sync::mpsc::channel();
    let waker = Arc::new(Signal(sender)).into();
    let (mut future, cx) = (pin!(future), &mut std::task::Context::from_waker(&waker));
    assert!(future.as_mut().poll(cx).is_pending());
    cause();
    loop {
        wakes.recv_timeout(PATIENCE).expect("nothing woke the task");
        if let Poll::Ready(value) = future.as_mut().poll(cx) {
            return value;
        }
    }
}

#[test]
fn a_task_is_woken_by_what_another_process_writes() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    // Two stores on one folder share nothing but the disk.
    let (here, there) = (Store::open(&folder)?, Store::open(&folder)?);
    let mut session = begun(&here)?;
    let mut watch = there.watch("s", Filter::new().after(session.state().last_sequence))?;

    let post = || _ = there.post("s", Command::send("Hello", Actor::user())).unwrap();
    woken_by(session.wakeup().woken(), post);
    let event = woken_by(watch.next_async(), || _ = session.next_step().unwrap())?;
    assert_eq!(event.unwrap().kind(), Kind::UserMessage);
    Ok(())
}

#[test]
fn any_text_is_a_key_and_no_two_share_an_id() {
    let hashed = SessionId::for_key("a b");
    let keys =
        ["", " ", "a b", "a/b", "a-b", "../x", "語", hashed.as_str(), &"x".repeat(500), &"x".repeat(501)];
    let ids: std::collections::BTreeSet<_> = keys.iter().map(|key| SessionId::for_key(key)).collect();
    assert_eq!(ids.len(), keys.len());
    assert!(ids.iter().all(|id| SessionId::new(id.as_str()).is_ok()));
}
