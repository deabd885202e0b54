//! What a program can learn of a failure: its kind, its source, or a warning where there is no caller to tell.

use std::cell::RefCell;
use std::error::Error as _;

use serde::{Deserialize, Serialize};
use sessionlog::tasks::TaskCreated;
use sessionlog::testkit::{DiskFault, SimDisk};
use sessionlog::*;

thread_local!(static WARNINGS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) });

struct Collector;

impl log::Log for Collector {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target() == "sessionlog"
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            WARNINGS.with_borrow_mut(|warnings| warnings.push(record.args().to_string()));
        }
    }

    fn flush(&self) {}
}

fn warnings_of(work: impl FnOnce()) -> Vec<String> {
    // Another test may have set it already.
    _ = log::set_logger(&Collector);
    log::set_max_level(log::LevelFilter::Warn);
    WARNINGS.take();
    work();
    WARNINGS.take()
}

fn session_on(disk: &SimDisk) -> (Store, Session) {
    let store = disk.store(Store::options());
    let mut session = store.open_or_create("s", "/w").unwrap();
    session.append(TaskCreated::new("Build")).unwrap();
    (store, session)
}

#[test]
fn an_error_has_a_stable_word_and_the_systems_error_as_its_source() {
    let disk = SimDisk::new(1);
    let (store, mut session) = session_on(&disk);
    assert_eq!(store.open_session("s").unwrap_err().kind().as_str(), "locked");
    assert_eq!(session.append(TaskCreated::new("")).unwrap_err().kind().as_str(), "invalid");

    disk.fail_after(0, DiskFault::Error);
    let error = session.append(TaskCreated::new("Test")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert!(error.source().unwrap().is::<std::io::Error>());
    assert_eq!(session.sync().unwrap_err().kind().to_string(), "poisoned");
    assert_eq!(warnings_of(|| drop(session)), [""; 0], "the caller has heard of it");
}

#[test]
fn whichever_write_fails_while_a_session_is_dropped_there_is_a_warning() {
    let (_, session) = session_on(&SimDisk::new(1));
    assert_eq!(warnings_of(|| drop(session)), [""; 0]);

    let mut heard = Vec::new();
    for calls in 0.. {
        let disk = SimDisk::new(1);
        let (_store, session) = session_on(&disk);
        let before = disk.calls().len();
        disk.fail_after(calls, DiskFault::Error);
        let warnings = warnings_of(|| drop(session));
        if disk.calls().len() - before <= calls {
            break;
        }
        assert!(!warnings.is_empty(), "call {calls} failed in silence");
        heard.extend(warnings);
    }
    for action in
        ["close a dropped session", "save the snapshot sessionlog-state", "save the session's summary"]
    {
        assert!(heard.iter().any(|warning| warning.contains(action)), "{action}: {heard:#?}");
    }
}

#[test]
fn a_garbled_snapshot_is_a_warning_and_changes_no_answer() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder).unwrap();
    store.open_or_create("s", "/w").unwrap().append(TaskCreated::new("Build")).unwrap();
    let reader = store.reader("s").unwrap();
    let state = reader.state().unwrap();
    std::fs::write(reader.path().join("sessionlog-state.snap"), "garbage").unwrap();
    let warnings = warnings_of(|| assert_eq!(reader.state().unwrap(), state));
    assert!(matches!(&warnings[..], [only] if only.contains("sessionlog-state.snap")), "{warnings:?}");
}

#[test]
fn a_projection_says_whether_it_is_snapshotted_and_its_name_does_not() {
    #[derive(Default, Serialize, Deserialize)]
    struct Count<const SAVED: bool>(u64);

    impl<const SAVED: bool> Projection for Count<SAVED> {
        const NAME: &str = if SAVED { "sessionlog-saved" } else { "declined" };
        const VERSION: u32 = 1;
        const SNAPSHOT: bool = SAVED;

        fn apply(&mut self, _: &Event) {
            self.0 += 1;
        }
    }

    let folder = tempfile::tempdir().unwrap();
    let mut session = Store::open(&folder).unwrap().open_or_create("s", "/w").unwrap();
    session.view::<Count<true>>().unwrap();
    session.view::<Count<false>>().unwrap();
    session.history().unwrap();
    let path = session.reader().path().to_owned();
    session.close().unwrap();
    let is_saved = |name: &str| path.join(format!("{name}.snap")).exists();
    assert_eq!(["sessionlog-saved", "declined", "sessionlog-history"].map(is_saved), [true, false, false]);
}
