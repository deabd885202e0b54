//! Whatever a release stored opens, whole, in every later one.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use sessionlog::*;
use sessionlog_format::{Frame, SegmentHeader};
use sessionlog_projections::{codec, ledger};
use sessionlog_tests::golden::{expectations, layout};

const GOLDEN: &str = "golden/format-1";
const SECOND: &str = "golden/format-2";

fn golden(name: &str) -> String {
    fs::read_to_string(Path::new(GOLDEN).join(name)).unwrap()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn copy(keep: impl Fn(&Path) -> bool) -> (tempfile::TempDir, Store) {
    copy_of(GOLDEN, keep)
}

fn copy_of(golden: &str, keep: impl Fn(&Path) -> bool) -> (tempfile::TempDir, Store) {
    let (source, folder) = (Path::new(golden).join("store"), tempfile::tempdir().unwrap());
    for file in files(&source).into_iter().filter(|file| keep(file)) {
        let target = folder.path().join(file.strip_prefix(&source).unwrap());
        fs::create_dir_all(target.parent().unwrap()).and_then(|()| fs::copy(file, target)).unwrap();
    }
    let store = Store::open(&folder).unwrap();
    (folder, store)
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it == extension)
}

#[test]
fn the_golden_store_reads_as_it_did_with_its_snapshots_and_without() {
    for (_folder, store) in [copy(|_| true), copy(|file| !has_extension(file, "snap"))] {
        for (name, text) in expectations(&store).unwrap() {
            // States may gain keys, so a release that adds some refreshes them. Events and digests never change.
            if std::env::var_os("UPDATE_GOLDEN").is_some() && name.ends_with(".json") {
                fs::write(Path::new(GOLDEN).join(&name), &text).unwrap();
            }
            assert!(same_text_or_json(&text, &golden(&name)), "{name} reads differently");
        }
        assert_eq!(store.reader("fork").unwrap().blob("kept").unwrap(), b"A blob.");
        assert_eq!(
            store.reader("fork").unwrap().read_background_log("server", 0, 99).unwrap().bytes,
            b"listening\n"
        );
    }
}

#[test]
fn the_second_store_reads_as_it_did_and_its_erased_sessions_fit_an_earlier_anchor() {
    let expected = |name: &str| fs::read_to_string(Path::new(SECOND).join(name)).unwrap();
    let (_folder, store) = copy_of(SECOND, |_| true);
    for (name, text) in expectations(&store).unwrap().into_iter().filter(|file| !file.0.ends_with(".json")) {
        assert_eq!(text, expected(&name), "{name}");
    }
    for id in ["erased", "erased-fork"] {
        assert!(store.verify(id, &[expected("anchor.txt").trim().parse().unwrap()]).unwrap().is_ok());
        assert_eq!(store.reader(id).unwrap().blob("output").unwrap(), b"It was ********.");
    }
}

fn same_text_or_json(a: &str, b: &str) -> bool {
    a == b || a.parse::<serde_json::Value>().is_ok_and(|a| b.parse().is_ok_and(|b: serde_json::Value| a == b))
}

#[test]
fn a_copy_of_the_golden_store_takes_new_events_and_keeps_its_digests() {
    let (_folder, store) = copy(|_| true);
    for line in golden("digests.txt").lines() {
        let (id, anchor) = line.split_once(' ').unwrap();
        let anchor: Anchor = anchor.parse().unwrap();
        let event = store.open_session(id).unwrap().append(session::SessionTouched::new()).unwrap().unwrap();
        assert_eq!(event.sequence, anchor.sequence.next());
        store.verify(id, &[anchor]).unwrap();
    }
    assert!(
        store
            .route("chat:1")
            .unwrap()
            .append([routes::RouteModelOverridden::new("m")])
            .unwrap()
            .goals
            .current
            .is_some()
    );
}

/// The events in the segments under a folder of a golden store. Each must encode to the bytes it was read from.
fn stored_events(golden: &str, folder: &str) -> Vec<Event> {
    let mut segments = files(&Path::new(golden).join("store").join(folder));
    segments.retain(|file| has_extension(file, "seg"));
    segments.sort();
    let mut events = Vec::new();
    for path in segments {
        let bytes = fs::read(path).unwrap();
        let segment = SegmentHeader::decode(&bytes).unwrap();
        let mut position = segment.start();
        while let Ok(frame) = Frame::decode(&bytes[position.offset as usize..], segment.salt, position) {
            for record in frame.records() {
                let stored = record.header;
                let header = codec::RecordHeader {
                    kind: stored.kind,
                    version: stored.version,
                    ignorable: stored.ignorable,
                };
                let (event, mut again) = (
                    codec::decode(
                        Seq(events.len() as u64),
                        Timestamp(events.len() as i64),
                        header,
                        record.body,
                    )
                    .unwrap(),
                    Vec::new(),
                );
                assert_eq!(
                    (codec::encode(&event, &mut again), &again[..]),
                    (header, record.body),
                    "{}",
                    event.kind()
                );
                events.push(event);
            }
            position = frame.header.end(position.segment, position.offset);
        }
    }
    events
}

fn released_layout(golden: &str) -> String {
    fs::read_to_string(Path::new(golden).join("layout.txt")).unwrap()
}

fn released_kinds(golden: &str) -> Vec<Kind> {
    let layout = released_layout(golden);
    let is_listed = |kind: &Kind| layout.lines().any(|line| line.starts_with(&format!("{kind} ")));
    Kind::ALL.iter().copied().filter(is_listed).collect()
}

#[test]
fn every_released_kind_is_in_a_golden_store_and_encodes_to_the_same_bytes() {
    for golden in [GOLDEN, SECOND] {
        let kinds: BTreeSet<Kind> = stored_events(golden, "").iter().map(Event::kind).collect();
        let mut missing = released_kinds(golden);
        missing.retain(|kind| !kind.is_ephemeral() && !kinds.contains(kind));
        assert!(missing.is_empty(), "{golden} does not hold {missing:?}");
    }
}

/// A store cannot hold every word of every field, so this pins their order too. New words may follow.
#[test]
fn no_stored_field_or_word_has_moved() {
    let now = layout();
    for released in [GOLDEN, SECOND].map(released_layout).concat().lines() {
        assert!(
            now.iter().any(|line| line.starts_with(released)),
            "this needs a new payload version: {released}"
        );
    }
}

fn fingerprint<P: Projection>(events: &[Event]) -> (String, Sha256) {
    fingerprint_from([P::default()], events)
}

fn fingerprint_from<P: Projection>(
    starts: impl IntoIterator<Item = P>,
    events: &[Event],
) -> (String, Sha256) {
    let mut hash = Sha256::default();
    for mut state in starts {
        for event in events {
            state.apply(event);
            hash = Sha256::of([&hash.0[..], &codec::encode_state(&state).unwrap()].concat());
        }
    }
    (format!("{} {}", P::NAME, P::VERSION), hash)
}

/// Otherwise a snapshot of the old fold would be trusted. Updating the file adds lines, and never changes one.
#[test]
fn a_fold_whose_result_changes_has_a_new_version() {
    let (_folder, store) = copy(|_| true);
    let read =
        |id| store.reader(id).unwrap().replay(Filter::new()).unwrap().map(Result::unwrap).collect::<Vec<_>>();
    let sessions = [read("fork"), read("repaired")];
    let folds: [fn(&[Event]) -> _; _] = [
        fingerprint::<SessionState>,
        fingerprint::<artifacts::Artifacts>,
        fingerprint::<history::History>,
        fingerprint::<ledger::Outline>,
    ];
    for fold in folds {
        let [(version, first), (_, second)] = sessions.each_ref().map(|events| fold(events));
        assert_known_fold(&version, &format!("{first:.16}{second:.16}"));
    }

    // These folds pass over most of a session, so each is given the events that it is about.
    let about = |prefixes: &[&str]| -> Vec<Kind> {
        let is_meant = |kind: &Kind| prefixes.iter().any(|prefix| kind.name().starts_with(prefix));
        released_kinds(GOLDEN).into_iter().filter(is_meant).collect()
    };
    let (session, state) = (&sessions[0], store.reader("fork").unwrap().state().unwrap());
    let route_log = [stored_events(GOLDEN, "routes"), session.clone()].concat();
    pin_fold(&[routes::Route::default()], &route_log, &about(&["route_", "epoch_", "goal_set"]));
    let store_log = [stored_events(GOLDEN, "store"), session.clone()].concat();
    pin_fold(&[routes::StoreState::default()], &store_log, &about(&["last_contact", "work_dir_"]));
    let mut blackboards = Vec::new();
    for run in state.runs.iter() {
        blackboards.push_mut(runs::Blackboard::default()).run.run_id = run.run_id.clone();
    }
    let noted = ["run_started", "run_routed", "run_fact", "run_reflection", "run_trajectory", "run_finished"];
    pin_fold(&blackboards, session, &about(&noted));
}

/// Checks a fold's fingerprint, after showing that it would notice a change in how any of `kinds` is folded.
fn pin_fold<P: Projection + Clone>(starts: &[P], events: &[Event], kinds: &[Kind]) {
    let (version, hash) = fingerprint_from(starts.to_vec(), events);
    for &kind in kinds {
        let mut without = events.to_vec();
        for event in without.iter_mut().filter(|event| event.kind() == kind) {
            event.payload = session::SessionTouched::new().into();
        }
        assert_ne!(
            fingerprint_from(starts.to_vec(), &without).1,
            hash,
            "no {kind} has an effect on {version}"
        );
    }
    assert_known_fold(&version, &format!("{hash:.32}"));
}

fn assert_known_fold(version: &str, hash: &str) {
    let mut known = fs::read_to_string("golden/folds.txt").unwrap();
    let line = format!("{version} {hash}\n");
    if !known.contains(&format!("{version} ")) && std::env::var_os("UPDATE_GOLDEN").is_some() {
        known += &line;
        fs::write("golden/folds.txt", &known).unwrap();
    }
    assert!(
        known.contains(&line),
        "{version} folds differently: raise its VERSION, then run with UPDATE_GOLDEN=1"
    );
}

#[test]
#[ignore = "needs python3"]
fn a_reader_written_from_the_specification_alone_agrees() {
    let status = Command::new("python3").args(["golden/check_reader.py", GOLDEN, SECOND]).status().unwrap();
    assert!(status.success());
}
