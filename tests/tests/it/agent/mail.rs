//! Posting to a session from elsewhere.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use sessionlog::agent::*;
use sessionlog::permissions::{PermissionDecision, PermissionResolved, PermissionScope};
use sessionlog::testkit::{DiskFault, SimDisk, SyncPoint};

use super::stepping::*;
use super::*;

const PATIENCE: Duration = Duration::from_secs(60);

on_both_stores!(
    a_post_takes_effect_at_once_or_at_the_writers_next_command,
    of_two_answers_the_first_wins_and_the_other_is_told,
    a_waiting_writer_is_woken_by_a_post_or_by_its_own_threads,
    no_call_starts_after_a_cancel_has_returned,
    opening_waits_out_posters_and_probes,
);

fn send(text: &str) -> Command {
    Command::send(text, Actor::user().name("ada"))
}

fn asking(store: &Store) -> Result<(Session, RequestId)> {
    let mut session = asked(store, &["c"])?;
    let call = next_call(&mut session);
    let Authorization::Ask(request) = session.authorize(&call, [])? else { panic!("it did not ask") };
    Ok((session, request.request_id))
}

fn a_post_takes_effect_at_once_or_at_the_writers_next_command(store: &Store) -> Result<()> {
    assert!(matches!(store.post("s", send("Nobody")), Err(Error::NotFound { .. })));
    begun(store)?.close()?;
    assert!(!store.post("s", send("One"))?.waits && !store.has_writer("s")?);

    let mut session = store.open_session("s")?;
    assert!(store.post("s", send("Two"))?.waits && store.has_writer("s")?);
    session.user_message("Three")?;
    store.post("s", send("Four"))?;
    session.close()?;

    let reader = store.reader("s")?;
    let messages = reader.replay(Filter::new().only([Kind::UserMessage]))?;
    let names: Vec<_> = messages.map(|event| event.unwrap().actor.unwrap().name).collect();
    assert_eq!(names, ["", "ada", "ada", "", "ada"]);
    assert_eq!(refused(store.post("s", Command::from_json(r#"{"next_step": {}}"#)?)), RefusalCode::Invalid);
    Ok(())
}

fn of_two_answers_the_first_wins_and_the_other_is_told(store: &Store) -> Result<()> {
    let (mut session, id) = asking(store)?;
    assert_eq!(
        refused(store.post("s", Command::answer(&id, Choice::Once, Actor::agent()))),
        RefusalCode::Forbidden
    );
    assert_eq!(store.inbox()?.pending.len(), 1);
    store.post("s", Command::answer(&id, Response::Deny("Too risky".into()), Actor::user()))?;
    assert_eq!(store.inbox()?.pending.len(), 0);

    assert_eq!(
        refused(store.post("s", Command::answer(&id, Choice::Once, Actor::user()))),
        RefusalCode::NotFound
    );
    let approved = PermissionResolved::new(&id, PermissionDecision::Approved).scope(PermissionScope::Once);
    let turn_id = session.state().turns.last().unwrap().turn_id.clone();
    assert_eq!(refused(session.append(by_user(approved).turn(turn_id))), RefusalCode::NotFound);
    assert!(text_of(&request(&mut session)).contains("Too risky"));
    Ok(())
}

fn a_waiting_writer_is_woken_by_a_post_or_by_its_own_threads(store: &Store) -> Result<()> {
    let (mut session, id) = asking(store)?;
    assert!(!session.wait(Duration::ZERO)?);
    session.wakeup().wake();
    assert!(session.wait(PATIENCE)?);
    std::thread::scope(|scope| {
        scope.spawn(|| store.post("s", Command::answer(id, Choice::Once, Actor::user())).unwrap());
        assert!(session.wait(PATIENCE).unwrap());
    });
    assert_eq!(next(&mut session)?, "call bash");
    Ok(())
}

fn no_call_starts_after_a_cancel_has_returned(store: &Store) -> Result<()> {
    let mut session = begun(store)?;
    for _ in 0..30 {
        let (permit, is_ready) = (permit(&mut session, "sh"), AtomicBool::new(false));
        let (seen_by_poster, started) = std::thread::scope(|scope| {
            let poster = scope.spawn(|| {
                is_ready.store(true, Ordering::Relaxed);
                store.post("s", Command::cancel("", Actor::user())).unwrap();
                store.reader("s").unwrap().state().unwrap().last_sequence
            });
            while !is_ready.load(Ordering::Relaxed) {
                std::thread::yield_now();
            }
            let started = session.start(permit).ok().map(|running| running.started_at_seq());
            (poster.join().unwrap(), started)
        });
        assert!(started <= seen_by_poster, "the start at {started:?} came after the cancel had returned");
        session.user_message("Again")?;
    }
    Ok(())
}

fn opening_waits_out_posters_and_probes(store: &Store) -> Result<()> {
    begun(store)?.close()?;
    std::thread::scope(|scope| {
        scope.spawn(|| (0..20).for_each(|_| _ = store.post("s", send("Hi")).unwrap()));
        scope.spawn(|| (0..200).for_each(|_| _ = store.has_writer("s").unwrap()));
        (0..40).for_each(|_| store.open_session("s").unwrap().close().unwrap());
    });
    assert_eq!(store.reader("s")?.state()?.conversation.message_count, 21);
    Ok(())
}

#[test]
fn a_post_to_a_holder_that_reads_no_mail_is_refused_as_locked() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder)?;
    begun(&store)?.close()?;
    // This is all that the first release does.
    let lock = std::fs::File::open(folder.path().join("sessions/s/lock")).unwrap();
    lock.lock().unwrap();
    assert_eq!(store.post("s", send("Hi")).unwrap_err().kind(), ErrorKind::Locked);
    assert!(store.has_writer("s")?);
    Ok(())
}

#[test]
fn damaged_mail_is_reported_and_repair_sets_it_aside() -> Result<()> {
    let disk = SimDisk::new(1);
    let session = begun(&disk.store(Store::options()))?;
    session.store().post("s", send("Hi"))?;
    disk.kill();
    disk.damage("/simulated/sessions/s/mail/head", b"garbage").unwrap();

    let store = disk.store(Store::options());
    assert_eq!(store.open_session("s").unwrap_err().kind(), ErrorKind::Damaged);
    assert!(!store.verify("s", &[])?.is_ok());
    assert!(!store.repair("s", ApplyMode::Apply)?.saved_as.is_empty());
    assert!(store.verify("s", &[])?.is_ok());
    // What could still be read of it takes effect.
    assert_eq!(contents(&mut store.open_session("s")?)?, ["Go", "Hi"]);
    Ok(())
}

/// Posts to a live writer, which takes the mail in and goes on. `acknowledged` counts the posts that have returned.
fn correspond(session: &mut Session, acknowledged: &mut dyn FnMut()) -> Result<()> {
    let store = session.store().clone();
    // The last has no effect now. Taken in a second time, it would cancel the turn that follows.
    for command in
        [send("One"), send("Two"), Command::cancel("", Actor::user()), Command::cancel("", Actor::user())]
    {
        store.post("s", command)?;
        acknowledged();
    }
    session.user_message("After")?;
    session.sync()?;
    acknowledged();
    Ok(())
}

fn judge(disk: &SimDisk, acknowledged: usize) -> std::result::Result<(), String> {
    let store = disk.store(Store::options());
    let mut session = store.open_session("s").map_err(|error| error.to_string())?;
    let said = contents(&mut session).map_err(|error| error.to_string())?;
    let at_least = [1, 2, 3, 3, 3, 4][acknowledged];
    let is_prefix =
        ["Go", "One", "Two", "After"].starts_with(&said.iter().map(String::as_str).collect::<Vec<_>>());
    let is_canceled = session.state().running_turn().is_none();
    let cancel_is_right = if said.len() == 4 { !is_canceled } else { is_canceled || acknowledged < 3 };
    let is_right = is_prefix && said.len() >= at_least && cancel_is_right;
    if is_right {
        Ok(())
    } else {
        Err(format!("{said:?}, canceled: {is_canceled}, after {acknowledged} acknowledgements"))
    }
}

/// Kills the process at each call to the disk in turn, and judges what that leaves, with a power cut and without.
fn crash_everywhere(seed: u64, ignored: Option<SyncPoint>) -> std::result::Result<(), String> {
    for call in 0.. {
        let (disk, mut acknowledged) = (SimDisk::new(seed * 1000 + call), 0);
        let mut session = begun(&disk.store(Store::options().durability(Durability::Written))).unwrap();
        session.sync().unwrap();
        ignored.into_iter().for_each(|point| disk.ignore(point));
        disk.fail_after(call as usize, DiskFault::Kill);
        _ = correspond(&mut session, &mut || acknowledged += 1);
        let has_struck = disk.heal().is_some();
        disk.kill();
        for disk in [disk.after_power_cut(), disk.after_power_cut(), disk] {
            judge(&disk, acknowledged).map_err(|fault| format!("killed at call {call}: {fault}"))?;
        }
        if !has_struck {
            assert!(call > 100);
            break;
        }
    }
    Ok(())
}

#[test]
fn a_posted_command_takes_effect_exactly_once_wherever_the_process_dies() {
    crash_everywhere(0, None).unwrap();
}

#[test]
#[ignore = "takes a minute"]
fn each_sync_that_mail_makes_is_needed() {
    use SyncPoint::*;
    for point in [Staged, Head, HeadName, Publish, Flush] {
        assert!((0..20).any(|seed| crash_everywhere(seed, Some(point)).is_err()), "{point:?} is not needed");
    }
}
