//! Push and pull, to a folder and (under `.ci/s3`) to a real S3 server.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Barrier;

use sessionlog::goals::GoalStatus;
use sessionlog::remote::{Remote, RemoteOptions};
use sessionlog::routes::RouteModelOverridden;
use sessionlog::*;
use tempfile::TempDir;

use crate::example::{self, SESSION, User};
use crate::support::*;

/// An empty remote. Each call of `open` is another machine's view of it.
struct Place {
    options: RemoteOptions,
    url: String,
    scratch: TempDir,
}

impl Place {
    fn folder() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        Self {
            options: Remote::options(),
            url: format!("file://{}/the remote", scratch.path().display()),
            scratch,
        }
    }

    fn s3() -> Self {
        let endpoint = std::env::var("SESSIONLOG_TEST_S3").expect("run this under .ci/s3");
        let options = Remote::options()
            .setting("AWS_ENDPOINT_URL", endpoint)
            .setting("AWS_ACCESS_KEY_ID", "test-key-id")
            .setting("AWS_SECRET_ACCESS_KEY", "test-secret-key");
        let scratch = tempfile::tempdir().unwrap();
        Self {
            options,
            url: format!("s3://tests/run{}", scratch.path().file_name().unwrap().display()),
            scratch,
        }
    }

    fn open(&self) -> Remote {
        self.options.clone().open(&self.url).unwrap()
    }

    /// The objects of the session `s` in a folder remote, oldest first.
    fn objects(&self, kind: &str) -> Vec<std::path::PathBuf> {
        paths(&self.scratch.path().join("the remote/sessions/s").join(kind)).into_iter().rev().collect()
    }
}

/// Makes two tests of each function: one on a folder, and one on S3.
macro_rules! on_both_remotes {
    ($($name:ident),+ $(,)?) => {
        mod folder {
            $(#[test] fn $name() { super::$name(&super::Place::folder()) })+
        }
        mod s3 {
            $(#[test] #[ignore = "needs the server of .ci/s3"] fn $name() { super::$name(&super::Place::s3()) })+
        }
    };
}

on_both_remotes!(
    a_whole_store_is_rebuilt_and_then_extended,
    one_more_turn_costs_the_same_however_long_the_session,
    of_two_machines_that_race_exactly_one_wins,
    a_session_is_pushed_while_it_is_written,
    the_example_agent_is_killed_on_one_store_and_finishes_on_another,
);

fn anchor(store: &Store, id: &str) -> Anchor {
    let report = store.verify(id, &[]).unwrap();
    assert!(report.is_ok() && report.warnings.is_empty(), "{report:?}");
    report.last.unwrap()
}

fn moved(outcomes: Result<Vec<(LogName, Result<sessionlog::remote::Transfer>)>>) -> Vec<u64> {
    outcomes.unwrap().into_iter().map(|(_, transfer)| transfer.unwrap().events).collect()
}

fn a_whole_store_is_rebuilt_and_then_extended(place: &Place) {
    let (here, (there, _folder)) = (small_segments().in_memory(), on_disk(small_segments()));
    let mut session = with_messages(&here, "Mixed-Case", 20);
    session.append_batch([message("one"), message("batch")]).unwrap();
    session.save_blob("b", "bytes").unwrap();
    session.create_background_log("job").unwrap();
    here.fork("Mixed-Case", &ForkOptions::new().at(Seq(5)).id("fork")).unwrap();
    here.route("chat").unwrap().append([RouteModelOverridden::new("small")]).unwrap();
    assert_eq!(moved(place.open().pull_all(&there)), [0; 0]);

    assert_eq!(moved(place.open().push_all(&here)), [25, 7, 2]);
    assert_eq!(moved(place.open().pull_all(&there)), [25, 7, 2]);
    assert_eq!(there.routes().unwrap(), here.routes().unwrap());
    let reader = there.reader("Mixed-Case").unwrap();
    assert_eq!(reader.blob("b").unwrap(), b"bytes");
    assert_eq!(reader.read_background_log("job", 0, 1).unwrap().bytes, b"");
    assert_eq!(code(there.fork("Mixed-Case", &ForkOptions::new().at(Seq(21)))), RefusalCode::Invalid);

    session.append(message("more")).unwrap();
    assert_eq!(moved(place.open().push_all(&here)), [1, 0, 0]);
    assert_eq!(moved(place.open().push_all(&there)), [0, 0, 0]);
    let held = there.open_session("Mixed-Case").unwrap();
    assert!(matches!(place.open().pull(&there, "Mixed-Case"), Err(Error::Locked { .. })));
    drop(held);
    assert_eq!(moved(place.open().pull_all(&there)), [1, 0, 0]);
    assert_eq!(moved(place.open().pull_all(&here)), [0, 0, 0]);
    assert_eq!(
        ["Mixed-Case", "fork"].map(|id| anchor(&there, id)),
        ["Mixed-Case", "fork"].map(|id| anchor(&here, id))
    );
    assert_eq!(code(place.open().pull(&there, "unknown")), RefusalCode::NotFound);
}

fn one_more_turn_costs_the_same_however_long_the_session(place: &Place) {
    let (store, remote) = (Store::in_memory(), place.open());
    let mut session = with_messages(&store, "s", 0);
    remote.push(&store, "s").unwrap();
    let mut turn = |remote: &Remote| {
        session.append_batch([message("question"), message("answer")]).unwrap();
        let before = remote.traffic();
        remote.push(&store, "s").unwrap();
        let after = remote.traffic();
        (after.requests - before.requests, after.bytes_sent - before.bytes_sent)
    };
    let first = turn(&remote);
    assert_eq!(first.0, 2);
    assert!((0..30).all(|_| turn(&remote) == first));
    assert_eq!(turn(&place.open()), (4, first.1));

    let idle = place.open();
    idle.push(&store, "s").unwrap();
    let before = idle.traffic();
    idle.push(&store, "s").unwrap();
    assert_eq!(idle.traffic(), before);
}

fn of_two_machines_that_race_exactly_one_wins(place: &Place) {
    let stores = [Store::in_memory(), Store::in_memory()];
    drop(with_messages(&stores[0], "s", 3));
    place.open().push(&stores[0], "s").unwrap();
    place.open().pull(&stores[1], "s").unwrap();
    let start = Barrier::new(2);
    let go_on = |index: usize| {
        let (remote, mut session) = (place.open(), stores[index].open_session("s").unwrap());
        session
            .append_batch([message("the same").time(Timestamp(1)), message(format!("machine {index}"))])
            .unwrap();
        start.wait();
        remote.push(&stores[index], "s")
    };
    let outcomes = std::thread::scope(|scope| {
        [0, 1].map(|index| scope.spawn(move || go_on(index))).map(|it| it.join().unwrap())
    });
    let winner = outcomes.iter().position(Result::is_ok).unwrap();
    assert!(matches!(outcomes[1 - winner], Err(Error::Diverged { sequence: Seq(5), .. })), "{outcomes:?}");

    // The loser keeps its events, whatever it tries, until it saves them as a fork and takes the winner's.
    let (loser, remote) = (&stores[1 - winner], place.open());
    for _ in 0..9 {
        with_messages(&stores[winner], "s", 1);
        remote.push(&stores[winner], "s").unwrap();
    }
    drop(with_messages(loser, "s", 6));
    let own = anchor(loser, "s");
    for outcome in [remote.push(loser, "s"), remote.pull(loser, "s")] {
        assert!(matches!(outcome, Err(Error::Diverged { sequence: Seq(5), .. })), "{outcome:?}");
    }
    loser.fork("s", &ForkOptions::new().id("saved")).unwrap();
    loser.delete("s").unwrap();
    remote.pull(loser, "s").unwrap();
    assert_eq!(anchor(loser, "s"), anchor(&stores[winner], "s"));
    assert!(loser.verify("saved", &[own]).unwrap().is_ok());
}

fn a_session_is_pushed_while_it_is_written(place: &Place) {
    let ((here, _folder), there) =
        (on_disk(small_segments().durability(Durability::Written)), Store::in_memory());
    let (mut session, remote) = (with_messages(&here, "s", 0), place.open());
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            (0..300).for_each(|_| drop(session.append_batch([message("a"), message("b")]).unwrap()))
        });
        let mut finished = false;
        while !finished {
            finished = writer.is_finished();
            let pushed = remote.push(&here, "s").unwrap().last_sequence;
            assert_eq!(remote.pull(&there, "s").unwrap().last_sequence, pushed);
            assert_eq!(pushed.unwrap().0 % 2, 0);
        }
    });
    assert_eq!(anchor(&there, "s"), anchor(&here, "s"));
}

fn the_example_agent_is_killed_on_one_store_and_finishes_on_another(place: &Place) {
    const FIRST_LIFE: &str = "SESSIONLOG_TEST_FIRST_LIFE";
    const KILL_AT: &str = "appended to CHANGELOG.md";
    // The test runs itself in a second process, which is the one to be killed.
    if let Some(folder) = std::env::var_os(FIRST_LIFE) {
        let (folder, mut say) = (Path::new(&folder), |line: &str| {
            println!("{line}");
            if line.contains(KILL_AT) {
                std::thread::sleep(std::time::Duration::from_mins(1));
            }
        });
        example::work(
            &Store::open(folder.join("first")).unwrap(),
            &folder.join("project"),
            User::Away,
            &mut say,
        )
        .unwrap();
        panic!("it was not killed");
    }
    let folder = place.scratch.path();
    let workspace = example::prepare(folder).unwrap();
    let name = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args([&name, "--exact", "--include-ignored", "--nocapture"])
        .env(FIRST_LIFE, folder)
        .stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let reached =
        BufReader::new(child.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap().contains(KILL_AT));
    child.kill().unwrap();
    assert!(!child.wait().unwrap().success() && reached);

    place.open().push_all(&Store::open(folder.join("first")).unwrap()).unwrap();
    fs::remove_dir_all(folder.join("first")).unwrap();
    let second = Store::open(folder.join("second")).unwrap();
    place.open().pull(&second, SESSION).unwrap();
    let state = second.reader(SESSION).unwrap().state().unwrap();
    assert!(!state.pending.is_empty() && !state.open_calls.is_empty());
    example::work(&second, &workspace, User::Present, &mut |_| {}).unwrap();

    assert_eq!(second.reader(SESSION).unwrap().state().unwrap().goal().unwrap().status, GoalStatus::Complete);
    assert_eq!(fs::read_to_string(workspace.join("CHANGELOG.md")).unwrap().matches("1.2").count(), 1);
    assert!(place.open().push(&second, SESSION).unwrap().events > 0);
}

/// A folder remote with the session `s` in four objects, the second of which names a blob.
fn four_objects() -> (Place, Store) {
    let (place, store) = (Place::folder(), Store::in_memory());
    let (remote, mut session) = (place.open(), with_messages(&store, "s", 0));
    for turn in 0..4 {
        session.append(message("hello")).unwrap();
        if turn == 1 {
            session.save_blob("b", "bytes").unwrap();
        }
        remote.push(&store, "s").unwrap();
    }
    (place, store)
}

#[test]
fn a_missing_damaged_or_misplaced_object_is_an_error_that_names_it() {
    let (other, _) = four_objects();
    for (kind, index) in [("events", 0), ("events", 1), ("events", 2), ("blobs", 0)] {
        let spoilers: [&dyn Fn(&Path); 5] = [
            &|path| fs::remove_file(path).unwrap(),
            &|path| edit(path, |bytes| *bytes.last_mut().unwrap() ^= 1),
            &|path| edit(path, |bytes| bytes.truncate(3)),
            &|path| _ = fs::copy(&other.objects("events")[3], path).unwrap(),
            &|path| _ = fs::copy(&other.objects("events")[index], path).unwrap(),
        ];
        // Another session's first object is a valid start: it is the second that then does not fit.
        for spoil in &spoilers[..if (kind, index) == ("events", 0) { 4 } else { 5 }] {
            let ((place, store), there) = (four_objects(), Store::in_memory());
            let path = place.objects(kind).swap_remove(index);
            spoil(&path);
            for _ in 0..2 {
                let Err(Error::Damaged(damage)) = place.open().pull(&there, "s") else {
                    panic!("{kind} {index} passed")
                };
                assert_eq!(damage.path.file_name(), path.file_name(), "{damage}");
            }
            if there.reader("s").is_ok() {
                assert!(store.verify("s", &[anchor(&there, "s")]).unwrap().is_ok());
            }
        }
    }
}

#[test]
fn a_purged_blob_is_not_kept_by_a_pull_and_may_be_deleted_from_the_remote() {
    let (place, store) = four_objects();
    store.purge(Timestamp(i64::MAX), ApplyMode::Apply).unwrap();
    place.open().push(&store, "s").unwrap();
    for _ in 0..2 {
        let (there, _folder) = on_disk(Store::options());
        place.open().pull(&there, "s").unwrap();
        assert_eq!(anchor(&there, "s"), anchor(&store, "s"));
        assert!(paths(&there.path().join("sessions/s/blobs")).is_empty());
        place.objects("blobs").iter().for_each(|path| fs::remove_file(path).unwrap());
    }
}

#[test]
fn a_damaged_blob_is_not_pushed() {
    let (place, (store, _folder)) = (Place::folder(), on_disk(Store::options()));
    with_messages(&store, "s", 0).save_blob("b", "bytes").unwrap();
    edit(&paths(&store.path().join("sessions/s/blobs"))[0], |bytes| bytes[0] ^= 1);
    assert!(matches!(place.open().push(&store, "s"), Err(Error::Damaged(_))));
    assert_eq!(code(place.open().pull(&Store::in_memory(), "s")), RefusalCode::NotFound);
}

#[test]
#[cfg(feature = "testkit")]
fn what_was_pushed_survives_a_power_cut_at_home() {
    let (place, disk) = (Place::folder(), testkit::SimDisk::new(0));
    let store = disk.store(Store::options().durability(Durability::Written));
    let _open = with_messages(&store, "s", 5);
    let survivors =
        || (0..20).map(|_| events(&disk.after_power_cut().store(Store::options()), "s").unwrap().len()).min();
    assert_eq!(survivors(), Some(1));
    assert_eq!(place.open().push(&store, "s").unwrap().events, 6);
    assert_eq!(survivors(), Some(6));
}

#[test]
fn a_remote_that_was_emptied_gets_everything_again() {
    let (place, store) = four_objects();
    let remote = place.open();
    remote.push(&store, "s").unwrap();
    fs::remove_dir_all(place.scratch.path().join("the remote")).unwrap();
    with_messages(&store, "s", 1);
    assert_eq!(remote.push(&store, "s").unwrap().events, 7);

    fs::remove_dir_all(place.scratch.path().join("the remote")).unwrap();
    place.open().push(with_messages(&Store::in_memory(), "s", 20).store(), "s").unwrap();
    with_messages(&store, "s", 1);
    assert!(matches!(remote.push(&store, "s"), Err(Error::Diverged { sequence: Seq(0), .. })));
}

#[test]
fn a_remote_can_be_used_and_dropped_inside_an_async_runtime() {
    let (place, store) = four_objects();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_eq!(
        runtime.block_on(async { place.open().push(&store, "s") }).unwrap().last_sequence,
        Some(Seq(5))
    );
}

#[test]
fn bad_urls_and_settings_are_refused_without_being_quoted() {
    // Opening sends no request.
    let keyless = Remote::options().setting("AWS_ENDPOINT_URL", "http://127.0.0.1:1");
    assert!(keyless.clone().open("s3://bucket").unwrap_err().to_string().contains("AWS_ACCESS_KEY_ID"));
    let keyed = keyless.setting("AWS_ACCESS_KEY_ID", "id").setting("AWS_SECRET_ACCESS_KEY", "hunter2");
    let urls = [
        "",
        "hunter2",
        "/folder",
        "file://relative/x",
        "ftp://x",
        "s3://",
        "s3://id:hunter2@bucket",
        "s3://b/a//c",
    ];
    let settings = [
        ("AWS_SESSION_TOKEN", "hunter2\n"),
        ("AWS_ENDPOINT_URL", "127.0.0.1:1"),
        ("AWS_ENDPOINT_URL", "http://id:hunter2@127.0.0.1:1"),
        ("AWS_REGION", "a b"),
        ("AWS_NONSENSE", "hunter2"),
    ];
    let by_setting = settings.map(|(name, value)| keyed.clone().setting(name, value).open("s3://bucket"));
    for outcome in urls.map(|url| keyed.clone().open(url)).into_iter().chain(by_setting) {
        let error = outcome.unwrap_err();
        assert!(
            error.code() == Some(RefusalCode::Invalid) && !format!("{error} {keyed:?}").contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
#[ignore = "needs the server of .ci/s3"]
fn s3_listings_are_read_through_every_page() {
    let (place, here, there) = (Place::s3(), Store::in_memory(), Store::in_memory());
    let (remote, mut session) = (place.open(), with_messages(&here, "s", 0));
    for _ in 0..1010 {
        session.append(message("hello")).unwrap();
        remote.push(&here, "s").unwrap();
    }
    assert_eq!(place.open().pull(&there, "s").unwrap().events, 1011);
    assert_eq!(anchor(&there, "s"), anchor(&here, "s"));
}

#[test]
#[ignore = "needs the server of .ci/s3"]
fn s3_refusing_our_keys_does_not_put_them_in_the_message() {
    let (place, store) = (Place::s3(), Store::in_memory());
    with_messages(&store, "s", 0);
    let remote = place.options.setting("AWS_SECRET_ACCESS_KEY", "the-wrong-secret").open(&place.url).unwrap();
    let error = remote.push(&store, "s").unwrap_err().to_string();
    assert!(
        error.contains("403") && !error.contains("wrong-secret") && !error.contains("test-key-id"),
        "{error}"
    );
}
