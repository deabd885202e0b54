//! The engine under the rules of Windows, and stores that move between systems.

use sessionlog::erasure::Secrets;
use sessionlog::testkit::{DiskCall, DiskFault, SimDisk};
use sessionlog::turns::UserMessage;
use sessionlog::{ApplyMode, Draft, Erasure, Error, Filter, ForkOptions, Result, Session, Store};

/// Ids that Windows would take for a device, for another id, or for a short alias of the first.
const AWKWARD_IDS: [&str; 8] = ["review-the-plan", "Review", "review", "a", "a.", "nul", "NUL", "com1.x"];

fn on_windows() -> (SimDisk, Store) {
    let disk = SimDisk::with_windows_rules(0);
    let store = disk.store(Store::options().segment_bytes(20_000));
    (disk, store)
}

/// A session of several segments, each too long for a reader to take in with one read.
fn long_session(store: &Store, id: &str) -> Result<Session> {
    let mut session = store.open_or_create(id, "/w")?;
    for number in 0..60 {
        session.append(Draft::new(UserMessage::new(format!("text-{number:03} ").repeat(100))).turn("t1"))?;
    }
    Ok(session)
}

fn ids(store: &Store) -> Vec<String> {
    store.session_ids().unwrap().iter().map(ToString::to_string).collect()
}

#[test]
fn every_id_has_a_session_of_its_own_on_windows() -> Result<()> {
    let (_, store) = on_windows();
    for id in AWKWARD_IDS {
        store.open_or_create(id, "/w")?.user_message(id)?;
        assert!(store.try_claim(&id.to_lowercase())?.is_some());
    }
    let mut sorted = AWKWARD_IDS;
    sorted.sort_unstable();
    assert_eq!(ids(&store), sorted);
    for id in AWKWARD_IDS {
        let session = store.open_session(id)?;
        assert_eq!(session.state().turns.len(), 1, "{id}");
        assert!(
            matches!(store.open_session(id), Err(Error::Locked { session, .. }) if session.as_str() == id)
        );
        session.close()?;
        assert!(store.delete(id)?);
    }
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_session_opens_under_either_name_of_its_folder() -> Result<()> {
    // The first release gave the first two names, and Windows gives the third.
    for (id, name) in [("nul", "nul"), ("a.", "a."), ("Review", "_Review~1_")] {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path())?;
        let usual = store.open_or_create(id, "/w")?.reader().path().to_owned();
        let other = usual.with_file_name(name);
        assert_ne!(usual, other);
        std::fs::rename(&usual, &other).unwrap();

        assert_eq!(ids(&store), [id]);
        store.open_or_create(id, "/w")?.user_message("hunter22")?;
        let report = store.erase(&Erasure::new(Secrets::text("hunter22")?), ApplyMode::Apply)?;
        assert_eq!(report.erased.len(), 1);
        assert!(!usual.exists() && store.verify(id, &[])?.is_ok());

        // With both names taken, one folder is the session and the other is reported.
        store.fork(id, &ForkOptions::new().id("copy"))?.close()?;
        std::fs::rename(usual.with_file_name("copy"), &usual).unwrap();
        assert_eq!((ids(&store), store.stray_folders()?.len()), (vec![id.to_owned()], 1));
    }
    Ok(())
}

#[test]
fn a_reader_on_windows_blocks_no_deletion_and_never_ends_early_in_silence() -> Result<()> {
    let (_, store) = on_windows();
    let mut handle = long_session(&store, "s")?;
    handle.let_go()?;
    let (mut replay, mut watch) =
        (store.reader("s")?.replay(Filter::new())?, store.watch("s", Filter::new())?);
    replay.next().unwrap()?;
    watch.next().unwrap()?;

    assert!(store.delete("s")?);
    assert!(matches!(replay.last(), Some(Err(Error::NotFound { .. }))));
    assert!(watch.all(|event| event.is_ok()));
    Ok(())
}

#[test]
fn a_reader_on_windows_blocks_no_erasure_and_is_told_if_its_place_is_gone() -> Result<()> {
    let (_, store) = on_windows();
    long_session(&store, "s")?.close()?;
    let mut replay = store.reader("s")?.replay(Filter::new())?;
    replay.nth(2).unwrap()?;

    let report = store.erase(&Erasure::new(Secrets::text("text-000")?), ApplyMode::Apply)?;
    assert!(report.skipped.is_empty() && report.erased.len() == 1, "{report:?}");
    assert!(matches!(replay.last(), Some(Err(Error::Replaced { .. }))));
    Ok(())
}

#[test]
fn a_new_session_on_windows_is_locked_and_takes_mail_from_the_moment_it_appears() -> Result<()> {
    let (disk, store) = on_windows();
    let session = store.open_or_create("s", "/w")?;
    assert!(store.has_writer("s")?);
    store.post("s", serde_json::from_str(r#"{"send": {"message": {"content": "Hello"}}}"#).unwrap())?;
    session.close()?;
    assert_eq!(store.reader("s")?.state()?.turns.len(), 1);

    let paths: Vec<_> = disk.files(store.path()).into_iter().map(|(path, _)| path).collect();
    assert!(paths.iter().all(|path| path.parent().unwrap().ends_with("sessions/s")), "{paths:?}");
    Ok(())
}

#[test]
fn what_a_killed_creator_leaves_on_windows_is_swept_up() -> Result<()> {
    let (rehearsal, store) = on_windows();
    store.open_or_create("s", "/w")?;
    for calls in 0..rehearsal.calls().len() {
        let (disk, store) = on_windows();
        disk.fail_after(calls, DiskFault::Kill);
        _ = store.open_or_create("s", "/w");
        disk.heal();
        let store = disk.store(Store::options());
        store.open_or_create("other", "/w")?.close()?;
        assert_eq!(disk.files(store.path().join("tmp")), [], "killed after {calls} calls");
    }
    Ok(())
}

/// The counts in docs/platforms.md.
#[test]
fn each_operation_syncs_as_often_as_the_docs_say() -> Result<()> {
    let disk = SimDisk::new(0);
    let store = disk.store(Store::options());
    store.open_or_create("first", "/w")?.close()?;
    let mut seen = disk.calls().len();
    let mut syncs = || {
        let calls = disk.calls().split_off(seen);
        seen += calls.len();
        calls.iter().filter(|call| matches!(call, DiskCall::Sync(_))).count()
    };
    let mut session = store.open_or_create("s", "/w")?;
    assert_eq!(syncs(), 4);
    session.append(Draft::new(UserMessage::new("Hello")).turn("t1"))?;
    assert_eq!(syncs(), 1);
    session.close()?;
    assert_eq!(syncs(), 2);
    let _session = store.open_session("s")?;
    assert_eq!(syncs(), 2);
    Ok(())
}
