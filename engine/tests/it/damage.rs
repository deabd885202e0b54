//! Damage, torn tails, newer releases, verify and repair, on real files.

use std::fs;

use sessionlog::*;
use sessionlog_format::{FrameBuf, Position, RecordHeader, SegmentHeader};

use crate::support::*;

/// Appends a record of our own making to the closed session `s`.
fn append_record(store: &Store, header: RecordHeader, body: &[u8]) {
    let folder = store.path().join("sessions/s");
    let head = Position::decode_head(&fs::read(folder.join("head")).unwrap()).unwrap();
    let mut frame = FrameBuf::new();
    let write = |out: &mut Vec<u8>| {
        out.extend(body);
        header
    };
    frame.push(0, write).unwrap();
    edit(&paths_ending(&folder, "seg").pop().unwrap(), |bytes| {
        let salt = SegmentHeader::decode(bytes).unwrap().salt;
        bytes.extend(frame.seal(salt, head, head.offset).unwrap().0);
    });
}

#[test]
fn damage_is_an_error_that_says_where_and_changes_nothing() {
    let (store, _folder) = on_disk(Store::options());
    drop(with_messages(&store, "s", 3));
    let path = spoil(store.path(), "message 3");
    let before = contents(store.path());

    let reader = store.reader("s").unwrap();
    let mut replay = reader.replay(Filter::new()).unwrap().skip(3);
    let errors = [
        replay.next().unwrap().unwrap_err(),
        reader.state().unwrap_err(),
        store.open_session("s").unwrap_err(),
    ];
    let report = store.verify("s", &[]).unwrap();
    for error in errors {
        assert!(matches!(&error, Error::Damaged(damage) if report.damage == [*damage.clone()]), "{error}");
    }
    assert!(replay.next().is_none());
    assert_eq!((&report.damage[0].path, report.damage[0].sequence), (&path, Some(3)));
    assert_eq!(report.last.unwrap().sequence, Seq(2));
    assert_eq!(store.repair("s", ApplyMode::DryRun).unwrap().lost, [Seq(3)..=Seq(3)]);
    assert_eq!(contents(store.path()), before);
    assert!(store.delete("s").unwrap());
}

#[test]
fn a_torn_tail_is_a_warning_until_the_next_writer_sets_it_aside() {
    let (store, _folder) = on_disk(Store::options());
    drop(with_messages(&store, "s", 2));
    edit(&paths_ending(store.path(), "seg")[0], |bytes| bytes.extend(b"half a frame"));
    let report = store.verify("s", &[]).unwrap();
    assert!(report.is_ok() && matches!(report.warnings[..], [Warning::TornTail { .. }]));
    assert!(store.repair("s", ApplyMode::Apply).unwrap().is_empty());

    let mut session = store.open_session("s").unwrap();
    assert_eq!(fs::read(&session.torn_tail().unwrap().saved_as).unwrap(), b"half a frame");
    assert_eq!(session.append(message("next")).unwrap().unwrap().sequence, Seq(3));
    assert_eq!(store.verify("s", &[]).unwrap().warnings, []);
}

#[test]
fn repair_saves_every_readable_event_and_names_the_gap() {
    let (store, _folder) = on_disk(small_segments());
    let mut session = with_messages(&store, "s", 9);
    session.append_batch([message("doomed"), message("its neighbour")]).unwrap();
    session.append_batch(vec![message("later"); 20]).unwrap();
    session.append(message("last")).unwrap();
    drop(session);
    let before = events(&store, "s").unwrap();
    let damaged = fs::read(spoil(store.path(), "doomed")).unwrap();

    let report = store.repair("s", ApplyMode::Apply).unwrap();
    assert_eq!(report.lost, [Seq(10)..=Seq(11)]);
    assert_eq!(report.saved_as.iter().map(|path| fs::read(path).unwrap()).collect::<Vec<_>>(), [damaged]);
    let mut after = events(&store, "s").unwrap();
    let named = sessionlog::session::LogRepaired::new(Seq(10), Seq(11), "damaged");
    assert_eq!(after.pop().unwrap().payload, named.into());
    assert_eq!((&after[..10], &after[12..]), (&before[..10], &before[12..]));
    assert_eq!([after[10].kind(), after[11].kind()], [Kind::Lost; 2]);

    assert!(store.open_session("s").unwrap().state().permissions.suspended);
    assert!(matches!(store.verify("s", &[]).unwrap().warnings[..], [Warning::LostEvents { count: 2, .. }]));
    assert!(store.repair("s", ApplyMode::Apply).unwrap().is_empty());
}

#[test]
fn a_session_that_lost_its_first_event_can_be_repaired_and_written() {
    let (store, _folder) = on_disk(Store::options());
    drop(store.open_or_create("s", "/the-root").unwrap());
    spoil(store.path(), "the-root");
    assert_eq!(store.repair("s", ApplyMode::Apply).unwrap().lost, [Seq(0)..=Seq(0)]);
    assert_eq!(with_messages(&store, "s", 1).state().last_sequence, Some(Seq(2)));
}

#[test]
fn a_bad_blob_is_damage_until_repair_records_it_as_gone() {
    let (store, _folder) = on_disk(Store::options());
    with_messages(&store, "s", 0).save_blob("b", "original").unwrap();
    edit(&paths(&store.path().join("sessions/s/blobs"))[0], |bytes| bytes[0] = b'O');
    let reader = store.reader("s").unwrap();
    assert!(matches!(reader.blob("b"), Err(Error::Damaged(_))));
    assert_eq!(store.verify("s", &[]).unwrap().damage[0].sequence, Some(1));

    let report = store.repair("s", ApplyMode::Apply).unwrap();
    assert_eq!(
        (report.lost_artifacts, fs::read(&report.saved_as[0]).unwrap()),
        (vec!["b".into()], b"Original".into())
    );
    assert_eq!(code(reader.blob("b")), RefusalCode::NotFound);
    assert!(store.verify("s", &[]).unwrap().is_ok());
}

#[test]
fn an_anchor_shows_that_events_were_changed_or_cut_off() {
    on_both(Store::options(), |store| {
        let anchor = with_messages(store, "s", 3).reader().digest(Seq(2)).unwrap();
        assert_eq!(anchor.to_string().parse(), Ok(anchor));
        let holds = |id: &str| store.verify(id, &[anchor]).unwrap().is_ok();
        drop((with_messages(store, "other", 3), with_messages(store, "short", 1)));
        assert_eq!(["s", "other", "short"].map(holds), [true, false, false]);
    });
}

#[test]
fn an_unknown_kind_is_kept_and_stops_writers_unless_it_is_ignorable() {
    for ignorable in [true, false] {
        let (store, _folder) = on_disk(Store::options());
        drop(with_messages(&store, "s", 0));
        append_record(&store, RecordHeader::new(60_000, 1, ignorable), b"\0\0\0\0\0from the future");
        assert_eq!(events(&store, "s").unwrap()[1].kind(), Kind::Unknown);
        assert!(matches!(
            store.verify("s", &[]).unwrap().warnings[..],
            [Warning::UnknownEvents { count: 1, .. }]
        ));
        let refusal =
            store.open_session("s").unwrap().append(message("hello")).err().and_then(|error| error.code());
        assert_eq!(refusal, (!ignorable).then_some(RefusalCode::Unsupported));
    }
}

#[test]
fn a_length_inside_a_record_sizes_no_allocation() {
    let (store, _folder) = on_disk(Store::options());
    drop(with_messages(&store, "s", 0));
    append_record(&store, RecordHeader::new(1, 1, false), b"\0\0\0\0\0\xfd\xff\xff\xff\xff\xff\xff\xff\x7f");
    assert!(matches!(events(&store, "s"), Err(Error::Damaged(damage)) if damage.sequence == Some(1)));
    assert_eq!(store.repair("s", ApplyMode::Apply).unwrap().lost, [Seq(1)..=Seq(1)]);
    assert!(store.verify("s", &[]).unwrap().is_ok());
}

#[test]
fn nothing_is_purged_or_snapshotted_past_a_newer_releases_event() {
    let (store, _folder) = on_disk(Store::options());
    with_messages(&store, "s", 0).save_blob("b", "bytes").unwrap();
    append_record(&store, RecordHeader::new(60_000, 1, false), &[0; 5000]);
    fs::write(store.path().join("sessions/s/blobs/named-by-that-event"), "bytes").unwrap();
    let others =
        || contents(store.path()).into_iter().filter(|(path, _)| !path.ends_with("head")).collect::<Vec<_>>();
    let before = others();
    assert_eq!(
        store.purge(Timestamp(0), ApplyMode::Apply).unwrap().skipped[0].1.code(),
        Some(RefusalCode::Unsupported)
    );
    assert_eq!(others(), before);
}

#[test]
fn a_routes_log_is_verified_and_repaired_too() {
    let (store, _folder) = on_disk(Store::options());
    let route = store.route("chat").unwrap();
    let set = |model| route.append([routes::RouteModelOverridden::new(model)]);
    ["first", "second", "third"].into_iter().for_each(|model| drop(set(model).unwrap()));
    let [log] = &store.shared_logs().unwrap()[..] else { panic!("expected one route") };
    assert_eq!(store.verify_log(log).unwrap().warnings, []);
    spoil(store.path(), "third");
    assert!(matches!(route.state(), Err(Error::Damaged(_))) && !store.verify_log(log).unwrap().is_ok());

    assert_eq!(store.repair_log(log, ApplyMode::Apply).unwrap().lost, [Seq(3)..=Seq(3)]);
    assert_eq!(route.state().unwrap().model_override.unwrap().value, "second");
    set("fourth").unwrap();
    assert_eq!(store.verify_log(log).unwrap().last.unwrap().sequence, Seq(4));
}

#[test]
fn the_blob_of_a_lost_event_is_kept_aside() {
    let (store, _folder) = on_disk(Store::options());
    with_messages(&store, "s", 0).save_blob("the-ref", "bytes").unwrap();
    spoil(store.path(), "the-ref");
    let report = store.repair("s", ApplyMode::Apply).unwrap();
    store.purge(Timestamp(0), ApplyMode::Apply).unwrap();
    assert_eq!(fs::read(report.saved_as.last().unwrap()).unwrap(), b"bytes");
}

#[test]
fn a_background_log_whose_header_was_left_half_written_loses_nothing() {
    let (store, _folder) = on_disk(Store::options());
    let mut session = with_messages(&store, "s", 0);
    session.create_background_log("job").unwrap();
    for (chunk, whole) in [("one", "one"), ("two", "onetwo")] {
        session.append_background_log("job", chunk).unwrap();
        edit(&paths_ending(store.path(), "log")[0], |bytes| bytes[10..20].fill(0));
        assert_eq!(session.reader().read_background_log("job", 0, 99).unwrap().bytes, whole.as_bytes());
    }
}

#[test]
fn after_a_lost_head_nothing_is_allowed_because_the_end_may_be_gone_too() {
    let (store, _folder) = on_disk(Store::options());
    drop(with_messages(&store, "s", 1));
    fs::remove_file(store.path().join("sessions/s/head")).unwrap();
    assert_eq!(store.repair("s", ApplyMode::Apply).unwrap().lost, [Seq(2)..=Seq(2)]);
    assert!(store.open_session("s").unwrap().state().permissions.suspended);
}
