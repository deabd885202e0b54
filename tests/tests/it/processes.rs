//! Real processes, and real `kill -9`.

use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use sessionlog::{Error, Filter, ListQuery, Payload, Seq, Store};

struct Writer {
    child: Child,
    acknowledged: Lines<BufReader<ChildStdout>>,
}

impl Writer {
    fn start(store: &Path, id: &str, durability: &str, batches: u64) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_writer"));
        command
            .arg(store)
            .args([id, durability, &batches.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Self { acknowledged: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// Waits for the next batch to be acknowledged, and returns its last sequence.
    fn next(&mut self) -> Option<u64> {
        self.acknowledged.next().map(|line| line.unwrap().parse().unwrap())
    }

    /// Kills it, and returns the last sequence that it acknowledged since the last call of `next`.
    fn kill(mut self) -> Option<u64> {
        self.child.kill().unwrap();
        std::iter::from_fn(|| self.next()).last()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        self.child.wait().unwrap();
    }
}

/// Checks that the session holds whole batches of the right messages, and returns its last sequence.
fn check(store: &Store, id: &str) -> u64 {
    let mut last = 0;
    for event in store.reader(id).unwrap().replay(Filter::new().after(Seq(0))).unwrap() {
        let event = event.unwrap();
        last += 1;
        let Payload::UserMessage(message) = &event.payload else { panic!("{event:?}") };
        assert_eq!((event.sequence.0, message.content.trim()), (last, last.to_string().as_str()));
    }
    assert_eq!(last % 3, 0, "a batch was cut");
    assert!(store.verify(id, &[]).unwrap().is_ok());
    last
}

#[test]
fn an_acknowledged_batch_survives_kill_9_and_a_dead_writer_blocks_nobody() {
    for durability in ["synced", "written"] {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let mut stored = 0;
        for round in 0..25 {
            let mut writer = Writer::start(folder.path(), "s", durability, 300);
            let first = writer.next().unwrap();
            assert_eq!(first, stored + 3);
            std::thread::sleep(Duration::from_micros(round * 170));
            let acknowledged = writer.kill().unwrap_or(first);
            stored = check(&store, "s");
            assert!([acknowledged, acknowledged + 3].contains(&stored), "{acknowledged} {stored}");
        }
    }
}

#[test]
fn fifty_processes_create_one_store_together() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("not/yet/there");
    let mut writers: Vec<_> =
        (0..50).map(|number| Writer::start(&path, &format!("s{number}"), "synced", 10)).collect();
    for writer in &mut writers {
        assert!(writer.child.wait().unwrap().success());
    }
    let store = Store::open(&path).unwrap();
    let listed = store.list(&ListQuery::new()).unwrap().sessions;
    assert_eq!(listed.iter().map(|session| check(&store, session.id.as_str())).collect::<Vec<_>>(), [30; 50]);
}

#[test]
fn a_second_writer_is_told_who_holds_the_session() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let mut writer = Writer::start(folder.path(), "s", "synced", 1);
    writer.next().unwrap();
    let Err(Error::Locked { holder, .. }) = store.open_session("s") else { panic!("it was not locked") };
    assert_eq!(holder, format!("process {} (writer)", writer.child.id()));
    writer.kill();
    assert_eq!(store.open_session("s").unwrap().state().last_sequence, Some(Seq(3)));
}

#[test]
fn a_watch_and_readers_follow_another_process() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let mut watch = store.watch("s", Filter::new()).unwrap();
    let _writer = Writer::start(folder.path(), "s", "synced", 400);
    for sequence in 0..=1200 {
        assert_eq!(watch.next_timeout(Duration::from_secs(60)).unwrap().unwrap().sequence, Seq(sequence));
        if sequence % 100 == 0 {
            assert!(check(&store, "s") >= sequence);
            assert!(store.reader("s").unwrap().summary().unwrap().last_sequence >= Some(Seq(sequence)));
        }
    }
}

#[test]
fn eight_workers_take_turns_on_one_session_through_kills_and_lose_nothing() {
    use sessionlog::calls::{Outcome, Trail};
    use sessionlog::permissions::{PermissionMode, SessionPermissionModeUpdated};
    const CALLS: usize = 80;

    let folder = tempfile::tempdir().unwrap();
    let (store, effects) = (Store::open(folder.path().join("store")).unwrap(), folder.path().join("effects"));
    std::fs::write(&effects, "").unwrap();
    let mut session = store.open_or_create("s", "/w").unwrap();
    let full_access = sessionlog::Draft::new(SessionPermissionModeUpdated::new(PermissionMode::FullAccess));
    session.append(full_access.actor(sessionlog::Actor::user())).unwrap();
    session.user_message("Go").unwrap();
    session.close().unwrap();

    let start = || {
        let mut worker = Command::new(env!("CARGO_BIN_EXE_worker"));
        worker.args([store.path(), &effects]).arg(CALLS.to_string()).stdout(Stdio::piped()).spawn().unwrap()
    };
    let ran = || std::fs::read_to_string(&effects).unwrap().lines().map(str::to_owned).collect::<Vec<_>>();
    let mut workers: Vec<Child> = (0..8).map(|_| start()).collect();
    const KILLS: usize = 16;
    for kill in 0..KILLS {
        while ran().len() < kill * 4 {
            std::thread::sleep(Duration::from_millis(2));
        }
        workers[kill].kill().unwrap();
        workers.push(start());
    }
    let outputs: Vec<_> = workers.into_iter().map(|worker| worker.wait_with_output().unwrap()).collect();
    assert!(outputs[KILLS..].iter().all(|output| output.status.success()));
    let acknowledged: String = outputs.iter().map(|output| String::from_utf8_lossy(&output.stdout)).collect();

    let (trail, ran) = (store.reader("s").unwrap().project::<Trail>().unwrap(), ran());
    assert_eq!(trail.calls().len(), CALLS);
    for call in trail.calls() {
        let runs = ran.iter().filter(|input| **input == call.input).count();
        match call.outcome {
            Outcome::Succeeded => assert_eq!(runs, 1, "{call:?}"),
            Outcome::Unknown => {
                assert!(runs <= 1 && !acknowledged.lines().any(|line| line == call.input), "{call:?}")
            }
            _ => panic!("{call:?}"),
        }
    }
    // Only a worker that was killed has its call settled for it.
    let settled = store.reader("s").unwrap().replay(Filter::new()).unwrap().map(Result::unwrap).filter(|event| {
        matches!(&event.payload, Payload::ToolExecEnd(result) if Outcome::of(result) == Outcome::Unknown)
    });
    assert_eq!(settled.count(), trail.calls().iter().filter(|call| call.outcome == Outcome::Unknown).count());
    assert!(store.verify("s", &[]).unwrap().is_ok());
}
