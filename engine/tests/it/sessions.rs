//! Creating, appending, reading and deleting.

use std::time::Duration;

use sessionlog::session::{SessionConfigured, SessionPinSet};
use sessionlog::tasks::{TaskBlocked, TaskCreated};
use sessionlog::turns::UserMessage;
use sessionlog::*;

use crate::support::*;

#[test]
fn refusal_is_free() {
    on_both(Store::options(), |store| {
        let mut session = with_messages(store, "s", 0);
        let mut watch = store.watch("s", Filter::new().after(Seq(0))).unwrap();
        assert_eq!(code(session.append(TaskBlocked::new("nothing", "why"))), RefusalCode::NotFound);
        assert_eq!(watch.next_timeout(Duration::ZERO).unwrap(), None);
        assert_eq!(session.append(message("hello")).unwrap().unwrap().sequence, Seq(1));
    });
}

#[test]
fn a_batch_is_whole_or_absent() {
    on_both(Store::options(), |store| {
        let mut session = with_messages(store, "s", 0);
        let before = session.state().clone();
        let refused = [Draft::new(TaskCreated::new("fine")), Draft::new(TaskBlocked::new("nothing", "why"))];
        assert_eq!(code(session.append_batch(refused)), RefusalCode::NotFound);
        assert_eq!((session.state(), &session.reader().state().unwrap()), (&before, &before));

        let with_no_op = [message("a"), SessionPinSet::new(false).into(), message("b")];
        assert_eq!(session.append_batch(with_no_op).unwrap().sequences, Seq(1)..Seq(3));
        assert_eq!(session.append(SessionPinSet::new(false)).unwrap(), None);
    });
}

#[test]
fn a_refused_first_batch_creates_nothing() {
    let (store, _folder) = on_disk(Store::options());
    assert_eq!(code(store.create("s", [message("too early")])), RefusalCode::NotFound);
    assert_eq!(code(store.create("s", Batch::default())), RefusalCode::Invalid);
    assert!(matches!(store.reader("s"), Err(Error::NotFound { .. })));
    assert!(matches!(store.open_session("s"), Err(Error::NotFound { .. })));
    assert!(store.list(&ListQuery::new()).unwrap().sessions.is_empty());
    assert!(!store.path().exists());
}

#[test]
fn the_expected_sequence_and_the_idempotency_key_hold_across_a_restart() {
    on_both(Store::options(), |store| {
        let batch = Batch::new([message("a"), message("b")]).expected_sequence(Seq(1));
        with_messages(store, "s", 0).append_batch(batch.clone().idempotency_key("k")).unwrap();
        let mut session = store.open_session("s").unwrap();
        assert_eq!(code(session.append_batch(batch.clone())), RefusalCode::Stale);
        let again = session.append_batch(batch.idempotency_key("k")).unwrap();
        assert_eq!((again.repeated, again.sequences), (true, Seq(1)..Seq(3)));
        assert_eq!(events(store, "s").unwrap().len(), 3);
    });
}

#[test]
fn sequences_have_no_gaps_and_the_clock_does_not_order_them() {
    let (options, set_time) = with_clock();
    on_both(options.segment_bytes(300), |store| {
        let times = [50, 10, i64::MIN, i64::MAX, 10, -3];
        set_time(99);
        drop(with_messages(store, "s", 0));
        for time in times {
            set_time(time);
            store.open_session("s").unwrap().append(message("tick")).unwrap();
        }
        let stored: Vec<_> =
            events(store, "s").unwrap().iter().map(|event| (event.sequence.0, event.time.0)).collect();
        assert_eq!(stored, (0..).zip([99].into_iter().chain(times)).collect::<Vec<_>>());
    });
}

#[test]
fn any_unicode_text_comes_back_exactly() {
    let every_character: String = ('\0'..=char::MAX).collect();
    on_both(small_segments(), |store| {
        let texts = ["\0", " a\0b\r\n", "\u{feff}\u{202e}\x1b[2J", "sk-secret-key", &every_character];
        with_messages(store, "s", 0).append_batch(texts.map(message)).unwrap();
        let stored = events(store, "s").unwrap().into_iter().skip(1).map(|event| event.payload);
        assert!(stored.eq(texts.map(|text| Payload::from(UserMessage::new(text)))));
    });
}

#[test]
fn input_past_a_limit_is_refused_by_name() {
    on_both(Store::options(), |store| {
        let mut session = with_messages(store, "s", 0);
        let half = || message("x".repeat(32 << 20));
        let error = session.append_batch([half(), half()]).unwrap_err();
        assert!(
            error.code() == Some(RefusalCode::Invalid) && error.to_string().contains("64 MiB"),
            "{error}"
        );
        let error = session.save_blob("big", vec![0; MAX_BLOB_BYTES as usize + 1]).unwrap_err();
        assert!(error.code() == Some(RefusalCode::Invalid) && error.to_string().contains("1 GiB"), "{error}");

        assert_eq!(session.append_batch([message("a"), message("b")]).unwrap().sequences, Seq(1)..Seq(3));
        assert_eq!(*session.state(), session.reader().state().unwrap());
    });
}

#[test]
fn replay_filters_by_sequence_kind_and_scope() {
    on_both(small_segments(), |store| {
        let mut session = with_messages(store, "s", 20);
        session.append_batch([TaskCreated::new("a"), TaskCreated::new("b")]).unwrap();
        session.append(message("scoped").scope(Scope::new("run").task_id("sub"))).unwrap();
        let sequences = |filter| -> Vec<u64> {
            session.reader().replay(filter).unwrap().map(|event| event.unwrap().sequence.0).collect()
        };
        assert_eq!(sequences(Filter::new().after(Seq(18)).through(Seq(21))), [19, 20, 21]);
        assert_eq!(sequences(Filter::new().exclude([Kind::UserMessage])), [0, 21, 22]);
        assert_eq!(sequences(Filter::new().only([Kind::TaskCreated]).after(Seq(21))), [22]);
        assert_eq!(sequences(Filter::new().run("run").task("sub")), [23]);
        assert_eq!(sequences(Filter::new().run("other")), [0; 0]);
        assert_eq!(sequences(Filter::new().after(Seq(u64::MAX))), [0; 0]);
        assert_eq!(sequences(Filter::new().after(Seq(9)).through(Seq(3))), [0; 0]);
    });
}

#[test]
fn the_header_the_latest_event_and_a_turn_are_found() {
    on_both(small_segments(), |store| {
        let mut session = with_messages(store, "s", 30);
        let reader = session.reader();
        let latest = |kinds: &[Kind]| reader.latest(kinds).unwrap().map(|event| event.sequence.0);
        assert_eq!(reader.header().unwrap().kind(), Kind::SessionConfigured);
        assert_eq!(latest(&[Kind::SessionConfigured]), Some(0));
        assert_eq!(latest(&[Kind::SessionConfigured, Kind::UserMessage]), Some(30));
        assert_eq!(latest(&[Kind::TaskCreated]), None);
        assert_eq!(code(reader.latest(&[])), RefusalCode::Invalid);

        let whole = reader.project::<turns::Turns>().unwrap();
        assert_eq!(reader.turn("t1").unwrap().as_ref(), whole.turns.get("t1"));
        assert_eq!(session.turn("t2").unwrap(), None);
    });
}

#[test]
fn one_writer_at_a_time() {
    on_both(Store::options(), |store| {
        let session = with_messages(store, "s", 1);
        assert!(matches!(store.open_session("s"), Err(Error::Locked { .. })));
        assert!(matches!(store.delete("s"), Err(Error::Locked { .. })));
        assert!(matches!(store.create("s", [SessionConfigured::new("/w")]), Err(Error::Exists { .. })));
        session.close().unwrap();
        store.open_session("s").unwrap();
    });
}

#[test]
fn of_threads_that_race_to_create_a_session_one_wins() {
    on_both(Store::options().rng(|| 7), |store| {
        let create = || store.create("s", [SessionConfigured::new("/w")]);
        let results =
            std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(create)).map(|it| it.join().unwrap()));
        assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 1);
        assert_eq!(results.iter().filter(|result| matches!(result, Err(Error::Exists { .. }))).count(), 7);
    });
}

#[test]
fn a_deleted_id_starts_again_empty() {
    on_both(small_segments(), |store| {
        drop(with_messages(store, "s", 20));
        assert_eq!(
            [store.delete("s"), store.delete("s"), store.delete(" ")].map(Result::unwrap),
            [true, false, false]
        );
        assert_eq!(with_messages(store, "s", 0).state().last_sequence, Some(Seq(0)));
    });
}

#[test]
fn word_ids_never_overwrite() {
    on_both(Store::options().rng(|| 7), |store| {
        let create = || store.create_with_word_id([SessionConfigured::new("/w")]).unwrap().id().to_string();
        let first = create();
        assert_eq!([create(), create()], [format!("{first}-2"), format!("{first}-3")]);
        assert_eq!(code(store.open_or_create("../x", "/w")), RefusalCode::Invalid);
    });
}

#[test]
fn reading_changes_no_byte_and_files_are_private() {
    let (store, _folder) = on_disk(small_segments());
    with_messages(&store, "S", 20).save_blob("b", "bytes").unwrap();
    let before = contents(store.path());
    let read_only = Store::options().read_only(true).open(store.path()).unwrap();
    assert_eq!(events(&read_only, "S").unwrap().len(), 22);
    assert!(
        read_only.verify("S", &[]).unwrap().is_ok()
            && read_only.repair("S", ApplyMode::DryRun).unwrap().is_empty()
    );
    assert_eq!(read_only.purge(Timestamp(i64::MAX), ApplyMode::DryRun).unwrap().blob_count(), 1);
    assert_eq!(code(read_only.open_session("S")), RefusalCode::Forbidden);
    assert_eq!(code(read_only.fork("S", &ForkOptions::new())), RefusalCode::Forbidden);
    assert_eq!(code(read_only.delete("S")), RefusalCode::Forbidden);
    assert_eq!(contents(store.path()), before);

    #[cfg(unix)]
    for path in before.keys().flat_map(|path| [path.as_path(), path.parent().unwrap()]) {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
}

#[test]
fn what_a_dead_process_left_half_built_is_swept_up_and_nothing_else() {
    let (store, _folder) = on_disk(Store::options());
    let files = [
        "tmp/0123456789abcdef/file",
        "tmp/sessionlog-notes/file",
        "tmp/sessionlog-0123456789abcdef/blobs/file",
    ];
    let files = files.map(|file| store.path().join(file));
    for file in &files {
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, "bytes").unwrap();
    }
    with_messages(&store, "s", 0);
    assert_eq!(paths(&store.path().join("tmp")), files[..2]);

    // Windows lets few users make a symbolic link.
    #[cfg(unix)]
    {
        let link = store.path().join("tmp/sessionlog-0000000000000000");
        std::os::unix::fs::symlink(files[0].parent().unwrap(), link).unwrap();
        with_messages(&Store::open(store.path()).unwrap(), "after-a-link", 0);
        assert_eq!(paths(&store.path().join("tmp")), files[..2]);
    }
    std::fs::remove_dir_all(store.path().join("tmp")).unwrap();
    with_messages(&store, "after-tidying", 0);
}
