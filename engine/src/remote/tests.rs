//! Transfers on object storage in memory, with faults at each request.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use object_store::memory::InMemory;

use super::backend::{self, Backend, Background, Failure, ObjectBackend, describe};
use super::{Bucket, Remote};
use crate::mutex::lock;
use crate::turns::UserMessage;
use crate::{Anchor, Draft, Error, Seq, Session, Store};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// The request never arrives.
    Lost,
    /// It takes effect, and its answer is lost.
    Unanswered,
    /// A write is told of a conflict with another, which then fails.
    Conflict,
    /// A write replaces what is there.
    Overwrites,
}

/// Is told the number and the key of each request, and picks its fault.
type Plan = Box<dyn FnMut(usize, &str) -> Option<Fault> + Send>;

struct Faulty {
    inner: ObjectBackend,
    plan: Mutex<(usize, Plan)>,
}

impl Faulty {
    fn next(&self, key: &str) -> Option<Fault> {
        let (count, plan) = &mut *lock(&self.plan);
        *count += 1;
        plan(*count - 1, key)
    }

    fn send<T>(fault: Option<Fault>, request: impl FnOnce() -> backend::Result<T>) -> backend::Result<T> {
        match fault {
            Some(Fault::Lost) => Err(Failure::Passing("lost".into())),
            Some(Fault::Unanswered) => request().and(Err(Failure::Passing("timed out".into()))),
            _ => request(),
        }
    }
}

impl Backend for Faulty {
    fn replace(&self, key: &str, bytes: Option<Bytes>) -> backend::Result<()> {
        self.inner.replace(key, bytes)
    }

    fn create(&self, key: &str, bytes: Bytes) -> backend::Result<bool> {
        match self.next(key) {
            Some(Fault::Conflict) => Ok(false),
            Some(Fault::Overwrites) => Ok(true),
            fault => Self::send(fault, || self.inner.create(key, bytes)),
        }
    }

    fn get(&self, key: &str, range: Option<std::ops::Range<u64>>) -> backend::Result<Option<Bytes>> {
        Self::send(self.next(key), || self.inner.get(key, range))
    }

    fn upload(&self, key: &str) -> backend::Result<Box<dyn backend::Upload + '_>> {
        Self::send(self.next(key), || self.inner.upload(key))
    }

    fn sweep(&self, _: &str) {}

    fn list(&self, folder: &str) -> backend::Result<Vec<String>> {
        Self::send(self.next(folder), || self.inner.list(folder))
    }

    fn list_first(&self, folder: &str) -> backend::Result<Vec<String>> {
        Self::send(self.next(folder), || self.inner.list_first(folder))
    }
}

#[derive(Clone, Default)]
struct Server(Arc<InMemory>);

impl Server {
    fn with(&self, plan: impl FnMut(usize, &str) -> Option<Fault> + Send + 'static) -> Remote {
        let (store, runtime) = (self.0.clone(), Background::start().unwrap());
        let inner = ObjectBackend {
            store,
            ordered: None,
            prefix: "p".into(),
            folder: None,
            secrets: Vec::new(),
            runtime,
            stall: backend::STALL,
        };
        let backend = Faulty { inner, plan: Mutex::new((0, Box::new(plan))) };
        Remote::on(Bucket::new(Box::new(backend), "memory://", Duration::ZERO))
    }

    fn remote(&self) -> Remote {
        self.with(|_, _| None)
    }

    /// What a pull into an empty store gives, if it gives a session, which must then be sound.
    fn contents(&self) -> Option<Anchor> {
        let store = Store::in_memory();
        self.remote().pull_all(&store).unwrap().into_iter().for_each(|(_, outcome)| _ = outcome.unwrap());
        sound(&store)
    }
}

fn sound(store: &Store) -> Option<Anchor> {
    let report = store.reader("s").is_ok().then(|| store.verify("s", &[]).unwrap())?;
    assert!(report.is_ok(), "{report:?}");
    report.last
}

fn turn(session: &mut Session, text: &str) {
    session.append(Draft::new(UserMessage::new(text)).turn("t1")).unwrap();
    session.save_blob(format!("blob-{}", session.state().next_sequence()), text).unwrap();
}

/// A session of two bundles' worth, whose first blob has been purged.
fn long_session() -> Store {
    let store = Store::in_memory();
    let mut session = store.open_or_create("s", "/w").unwrap();
    turn(&mut session, "purged");
    session.append(Draft::new(UserMessage::new("x".repeat(4 << 20))).turn("t1")).unwrap();
    session.purge(crate::Timestamp(i64::MAX)).unwrap();
    turn(&mut session, "one");
    turn(&mut session, "two");
    store
}

#[test]
fn a_passing_fault_at_any_request_is_retried() {
    let store = long_session();
    let clean = Server::default().remote();
    clean.push(&store, "s").unwrap();
    for fault in [Fault::Lost, Fault::Unanswered, Fault::Conflict] {
        for at in 0..clean.traffic().requests as usize {
            let (server, copy) = (Server::default(), Store::in_memory());
            let once = move |number, _: &str| (number == at).then_some(fault);
            assert_eq!(server.with(once).push(&store, "s").unwrap().events, 9, "{fault:?} at {at}");
            server.with(once).pull(&copy, "s").unwrap();
            assert_eq!(sound(&copy), sound(&store));
        }
    }
}

#[test]
fn a_push_cut_off_at_any_request_leaves_a_valid_remote_and_can_be_finished() {
    let store = long_session();
    let mut reached = Vec::new();
    for at in 0.. {
        let server = Server::default();
        let cut = move |number, _: &str| {
            (number >= at).then_some(if number == at { Fault::Unanswered } else { Fault::Lost })
        };
        let Err(error) = server.with(cut).push(&store, "s") else { break };
        assert!(matches!(error, Error::Remote { .. }), "{error}");
        let partial = server.contents();
        assert!(store.verify("s", partial.as_slice()).unwrap().is_ok());
        reached.push(partial.map(|anchor| anchor.sequence.0));
        server.remote().push(&store, "s").unwrap();
        assert_eq!(server.contents(), sound(&store));
    }
    reached.dedup();
    assert_eq!(reached, [None, Some(3), Some(8)]);
}

#[test]
fn a_pull_cut_off_at_any_request_leaves_a_valid_store_and_can_be_finished() {
    let (server, store) = (Server::default(), long_session());
    server.remote().push(&store, "s").unwrap();
    let mut partial = 0;
    for at in 0.. {
        let copy = Store::in_memory();
        if server.with(move |number, _| (number >= at).then_some(Fault::Lost)).pull(&copy, "s").is_ok() {
            break;
        }
        partial += usize::from(sound(&copy).is_some());
        server.remote().pull(&copy, "s").unwrap();
        assert_eq!(sound(&copy), sound(&store));
    }
    assert!(partial > 0);
}

#[test]
fn a_rival_that_gets_in_between_the_comparison_and_the_write_wins() {
    let (server, ours, theirs) = (Server::default(), Store::in_memory(), Store::in_memory());
    let mut session = ours.open_or_create("s", "/w").unwrap();
    server.remote().push(&ours, "s").unwrap();
    server.remote().pull(&theirs, "s").unwrap();
    turn(&mut session, "ours");
    turn(&mut theirs.open_session("s").unwrap(), "theirs");

    let (rival, rival_store) = (server.remote(), theirs.clone());
    let overtaken = server.with(move |_, key| {
        key.contains("blobs").then(|| rival.push(&rival_store, "s").unwrap());
        None
    });
    assert!(matches!(overtaken.push(&ours, "s"), Err(Error::Diverged { sequence: Seq(1), .. })));
    assert_eq!(server.contents(), sound(&theirs));
}

#[test]
fn another_push_of_the_same_log_is_no_rival_wherever_it_cut_its_bundles() {
    let (server, store) = (Server::default(), Store::in_memory());
    let mut session = store.open_or_create("s", "/w").unwrap();
    let (slow, quick) = (server.remote(), server.remote());
    slow.push(&store, "s").unwrap();
    for text in ["one", "two"] {
        turn(&mut session, text);
        quick.push(&store, "s").unwrap();
    }
    turn(&mut session, "three");
    let transfer = slow.push(&store, "s").unwrap();
    assert_eq!(transfer.last_sequence, Some(Seq(6)));
    assert_eq!(server.contents(), sound(&store));
}

#[test]
fn a_server_that_ignores_create_if_absent_is_refused_before_any_event_is_sent() {
    let remote = Server::default().with(|_, key| {
        assert!(!key.contains("events/") && !key.contains("blobs/"));
        Some(Fault::Overwrites)
    });
    let error = remote.push(&long_session(), "s").unwrap_err();
    assert!(error.to_string().contains("ignores create-if-absent"), "{error}");
}

#[test]
fn of_a_servers_answer_only_the_code_is_shown() {
    let answer =
        "403 for hunter2: <?xml?><Error><Code>SignatureDoesNotMatch</Code><Token>temporary</Token></Error>";
    assert_eq!(
        describe(&std::io::Error::other(answer), &["hunter2".into()]),
        "403 for ***: SignatureDoesNotMatch"
    );
}

#[test]
fn a_request_that_stalls_fails() {
    use object_store::throttle::{ThrottleConfig, ThrottledStore};
    let forever = Duration::from_hours(1);
    let config =
        ThrottleConfig { wait_get_per_call: forever, wait_put_per_call: forever, ..Default::default() };
    let backend = ObjectBackend {
        store: Arc::new(ThrottledStore::new(InMemory::new(), config)),
        ordered: None,
        prefix: "p".into(),
        folder: None,
        secrets: Vec::new(),
        runtime: Background::start().unwrap(),
        stall: Duration::from_millis(5),
    };
    for failure in [backend.get("k", None).unwrap_err(), backend.create("k", Bytes::new()).unwrap_err()] {
        assert!(matches!(&failure, Failure::Passing(cause) if cause.contains("stalled")), "{failure:?}");
    }
}
