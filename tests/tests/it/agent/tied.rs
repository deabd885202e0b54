//! Hosts that share sessions through a remote: on a folder, and on a real S3 server.

use sessionlog::agent::*;
use sessionlog::remote::{Kept, Remote};

use super::stepping::*;
use super::*;

fn open(url: &str) -> Result<Remote> {
    Remote::options()
        .setting("AWS_ENDPOINT_URL", std::env::var("SESSIONLOG_TEST_S3").unwrap_or_default())
        .setting("AWS_ACCESS_KEY_ID", "test-key-id")
        .setting("AWS_SECRET_ACCESS_KEY", "test-secret-key")
        .open(url)
}

fn host(url: &str) -> Result<(Store, Remote)> {
    let remote = open(url)?;
    Ok((Store::options().remote(remote.clone()).in_memory(), remote))
}

fn authorized(store: &Store) -> Result<(Session, Permit)> {
    let mut session = store.open_session("s")?;
    let call = next_call(&mut session);
    let Authorization::Allow(permit) = session.authorize(&call, [])? else { panic!("it was not allowed") };
    Ok((session, permit))
}

fn of_two_hosts_that_start_one_call_exactly_one_may_run_it(url: &str, rounds: u32) -> Result<()> {
    for round in 0..rounds {
        let url = &format!("{url}/race-{round}");
        // With one clock for both, only the start's token tells their events apart.
        let remote = || open(url).unwrap();
        let hosts = [0, 1].map(|_| Store::options().remote(remote()).clock(|| Timestamp(1)).in_memory());
        let mut session = begun(&hosts[0])?;
        exchange(&mut session, calls("sh", "{}"))?;
        session.close()?;

        let ready = [authorized(&hosts[0])?, authorized(&hosts[1])?];
        let mut outcomes = std::thread::scope(|scope| {
            let racers =
                ready.map(|(mut session, permit)| scope.spawn(move || (session.start(permit), session)));
            racers.map(|racer| racer.join().unwrap())
        });
        outcomes.sort_by_key(|(started, _)| started.is_err());
        let [(won, mut winner), (lost, loser)] = outcomes;
        assert_eq!(lost.unwrap_err().kind(), ErrorKind::Diverged);

        let store = loser.store().clone();
        drop(loser);
        let (kept, _) = remote().follow(&store, &LogName::Session(SessionId::new("s")?))?;
        let Some(Kept::Fork(fork)) = kept else { panic!("its events were not kept") };
        assert!(contents(&mut store.open_session(fork)?)?.pop().unwrap().contains("never started"));
        assert_eq!(next(&mut store.open_session("s")?)?, "wait host");
        winner.finish(won?, Output::success("ok"))?;
        winner.close()?;
        assert_eq!(contents(&mut store.open_session("s")?)?, ["Go", "", "ok"]);
    }
    Ok(())
}

fn another_host_finishes_what_a_lost_one_began_and_repeats_nothing(url: &str) -> Result<()> {
    let url = &format!("{url}/lost");
    let (disk, remote) = (testkit::SimDisk::new(1), open(url)?);
    let mut doomed = begun(&disk.store(Store::options().remote(remote.clone())))?;
    run_a_tool(&mut doomed)?;
    let (permit, before) = (permit(&mut doomed, "deploy"), remote.traffic().requests);
    let _running = doomed.start(permit)?;
    assert_eq!(remote.traffic().requests - before, 2);
    disk.kill();

    // The same machine knows that the call was its own.
    let mut rebooted = disk.store(Store::options()).open_session("s")?;
    assert_eq!(next(&mut rebooted)?, "model");

    let mut heir = host(url)?.0.open_session("s")?;
    assert_eq!((next(&mut heir)?.as_str(), heir.settle_interrupted_calls()?.len()), ("wait host", 0));
    heir.take_over()?;
    assert!(text_of(&request(&mut heir)).contains("outcome is unknown"));
    exchange(&mut heir, says("Done"))?;
    assert_eq!(next(&mut heir)?, "idle answered");
    heir.close()
}

fn a_post_returns_once_it_is_pushed(url: &str) -> Result<()> {
    let url = &format!("{url}/post");
    let [here, there, reader] = [host(url)?.0, host(url)?.0, host(url)?.0];
    begun(&here)?.close()?;
    assert!(matches!(there.create("s", [session::SessionConfigured::new("/w")]), Err(Error::Exists { .. })));
    there.post("s", Command::send("From afar", Actor::user()))?;

    let mut session = here.open_session("s")?;
    std::thread::scope(|scope| {
        let poster = scope.spawn(|| here.post("s", Command::send("From nearby", Actor::user())));
        while !poster.is_finished() {
            session.wait(std::time::Duration::from_millis(10))?;
            session.next_call()?;
        }
        poster.join().unwrap()
    })?;
    assert_eq!(contents(&mut reader.open_session("s")?)?, ["Go", "From afar", "From nearby"]);
    Ok(())
}

fn a_waiting_host_goes_on_once_the_other_has_pushed_its_result(url: &str) -> Result<()> {
    for takes_over in [false, true] {
        let url = &format!("{url}/wait-{takes_over}");
        let mut first = begun(&host(url)?.0)?;
        let running = start(&mut first, "sh");
        let mut second = host(url)?.0.open_session("s")?;
        assert_eq!(next(&mut second)?, "wait host");
        first.finish(running, Output::success("The real result"))?;
        first.close()?;
        if takes_over {
            second.take_over()?;
        } else {
            assert!(second.wait(std::time::Duration::MAX)?);
        }
        assert!(text_of(&request(&mut second)).contains("The real result"));
        second.close()?;
    }
    Ok(())
}

fn a_cancel_from_elsewhere_stops_work_that_was_never_pushed(url: &str) -> Result<()> {
    let url = &format!("{url}/unseen");
    let mut session = begun(&host(url)?.0)?;
    let permit = permit(&mut session, "sh");
    assert!(host(url)?.0.post("s", Command::cancel("", Actor::user()))?.has_effect);
    assert_eq!(session.start(permit).unwrap_err().kind(), ErrorKind::Diverged);
    Ok(())
}

fn a_cancel_from_elsewhere_reaches_a_sub_agent(url: &str) -> Result<()> {
    for (parent_is_open, code) in [(true, RefusalCode::Conflict), (false, RefusalCode::Stale)] {
        let url = &format!("{url}/child-{parent_is_open}");
        let mut parent = begun(&host(url)?.0)?;
        let running = start(&mut parent, "delegate");
        let mut child = parent.child(&running, "Do a part")?;
        let permit = permit(&mut child, "sh");
        if !parent_is_open {
            parent.let_go()?;
        }
        host(url)?.0.post("s", Command::cancel("", Actor::user()))?;
        assert_eq!(refused(child.start(permit)), code);
    }
    Ok(())
}

fn a_no_reaches_the_local_agent_although_the_remote_is_ahead(url: &str) -> Result<()> {
    let url = &format!("{url}/ahead");
    let here = host(url)?.0;
    let mut session = begun(&here)?;
    let running = start(&mut session, "sh");
    host(url)?.0.post("s", Command::send("From afar", Actor::user()))?;
    assert_eq!(here.post("s", Command::send("Hi", Actor::user())).unwrap_err().kind(), ErrorKind::Locked);
    assert!(!session.reader().has_mail());
    assert!(matches!(here.post("s", Command::cancel("", Actor::user())), Err(Error::Unpushed { .. })));
    assert_eq!((next(&mut session)?.as_str(), running.is_canceled()), ("idle canceled", true));
    Ok(())
}

fn all_of_it(url: &str, rounds: u32) -> Result<()> {
    of_two_hosts_that_start_one_call_exactly_one_may_run_it(url, rounds)?;
    another_host_finishes_what_a_lost_one_began_and_repeats_nothing(url)?;
    a_post_returns_once_it_is_pushed(url)?;
    a_waiting_host_goes_on_once_the_other_has_pushed_its_result(url)?;
    a_cancel_from_elsewhere_stops_work_that_was_never_pushed(url)?;
    a_cancel_from_elsewhere_reaches_a_sub_agent(url)?;
    a_no_reaches_the_local_agent_although_the_remote_is_ahead(url)
}

#[test]
fn hosts_share_sessions_through_a_folder() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    all_of_it(&format!("file://{}", folder.path().display()), 5)
}

#[test]
#[ignore = "needs an S3 server: run it under .ci/s3"]
fn hosts_share_sessions_through_s3() -> Result<()> {
    assert!(std::env::var_os("SESSIONLOG_TEST_S3").is_some(), "run this under .ci/s3");
    all_of_it(&format!("s3://tests/tied-{}", std::process::id()), 50)
}

#[test]
fn a_call_whose_start_cannot_be_pushed_does_not_run() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (store, _) = host(&format!("file://{}/remote", folder.path().display()))?;
    let mut session = begun(&store)?;
    let permit = permit(&mut session, "sh");
    std::fs::rename(folder.path().join("remote"), folder.path().join("away")).unwrap();
    std::fs::write(folder.path().join("remote"), "").unwrap();
    assert_eq!(session.start(permit).unwrap_err().kind(), ErrorKind::Remote);
    assert!(text_of(&request(&mut session)).contains("never started"));
    Ok(())
}

#[test]
fn a_remote_that_has_vanished_is_not_made_anew_by_a_start() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let url = &format!("file://{}/remote", folder.path().display());
    let mut first = begun(&host(url)?.0)?;
    exchange(&mut first, calls("sh", "{}"))?;
    first.close()?;
    let (store, remote) = host(url)?;
    let (mut second, permit) = authorized(&store)?;
    std::fs::remove_dir_all(folder.path().join("remote")).unwrap();
    assert_eq!(second.start(permit).unwrap_err().kind(), ErrorKind::Remote);

    remote.push(&store, "s")?;
    run_a_tool(&mut second)
}

#[test]
fn a_push_takes_in_the_mail_that_a_dead_writer_left() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (url, disk) = (&format!("file://{}", folder.path().display()), testkit::SimDisk::new(1));
    let mut doomed = begun(&disk.store(Store::options()))?;
    let _permit = permit(&mut doomed, "sh");
    assert!(doomed.store().post("s", Command::cancel("", Actor::user()))?.waits);
    disk.kill();
    open(url)?.push(&disk.store(Store::options()), "s")?;
    assert_eq!(next(&mut host(url)?.0.open_session("s")?)?, "idle canceled");
    Ok(())
}
