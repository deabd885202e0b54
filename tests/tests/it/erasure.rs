//! Erased text is in no file, whatever the session and wherever the erasure is interrupted.

use proptest::prelude::*;
use serde_json::{Value, json};
use sessionlog::context::{Api, Format, ModelReply};
use sessionlog::erasure::Secrets;
use sessionlog::permissions::{Effect, GrantAdded};
use sessionlog::replies::{AssistantCommit, ReasoningDelta};
use sessionlog::testkit::{DiskFault, SimDisk, sessions};
use sessionlog::turns::UserMessage;
use sessionlog::*;
use sessionlog_tests::provider_rules;

/// JSON has to escape its middle. Each end is looked for by itself.
const SECRET: &str = "q7x2Lk9Z\"é\\p4Vb8NmW";
const ENDS: [&str; 2] = ["7x2Lk9Z", "p4Vb8NmW"];

fn open(disk: &SimDisk) -> Store {
    disk.store(Store::options().segment_bytes(600))
}

fn erase(store: &Store) -> Result<EraseReport> {
    store.erase(&Erasure::new(Secrets::text(SECRET)?), ApplyMode::Apply)
}

fn holders(disk: &SimDisk) -> Vec<std::path::PathBuf> {
    let holds = |bytes: &[u8]| ENDS.iter().any(|end| String::from_utf8_lossy(bytes).contains(end));
    disk.files(open(disk).path()).into_iter().filter(|file| holds(&file.1)).map(|file| file.0).collect()
}

fn valid_requests(store: &Store, id: &str) -> Vec<Value> {
    let context = store.open_session(id).unwrap().context().unwrap();
    let request = |format| {
        let request = json!(context.render(Api::new(format)));
        provider_rules::check(format, &request).unwrap_or_else(|fault| panic!("{fault}\n{request}"));
        request
    };
    [Format::Anthropic, Format::OpenaiChat, Format::OpenaiResponses].map(request).into()
}

/// Puts the secret after words that the generator uses in prose, commands, paths and arguments.
fn plant(value: &mut Value) {
    match value {
        Value::String(text) => {
            let escaped = json!(SECRET).to_string();
            let secret = if text.starts_with('{') { &escaped[1..escaped.len() - 1] } else { SECRET };
            for word in ["fox", "failing", "--force", "a.rs", "milk"] {
                *text = text.replace(word, &format!("{word}{secret}"));
            }
        }
        Value::Array(items) => items.iter_mut().for_each(plant),
        Value::Object(fields) => {
            // Ids and fixed words are never erased.
            let is_fixed = |key: &str| {
                key.ends_with("_id")
                    || key.ends_with("_ids")
                    || ["id", "keys", "kind", "format", "source", "stop_reason", "stream"].contains(&key)
            };
            fields.iter_mut().filter(|field| !is_fixed(field.0)).for_each(|field| plant(field.1));
        }
        _ => {}
    }
}

proptest! {
    #![proptest_config(crate::projections::cases(48))]

    #[test]
    fn a_planted_secret_is_in_no_file_and_the_session_goes_on(sample in sessions()) {
        let disk = SimDisk::new(0);
        let store = open(&disk);
        let mut session = store.open_or_create("s", "/w").unwrap();
        session.user_message(format!("Use {SECRET}")).unwrap();
        for event in sample.events() {
            let Ok(mut line) = event.to_json(session.id()).unwrap().parse::<Value>() else { continue };
            plant(&mut line["payload"]);
            let Ok(planted) = Draft::batch_from_json(&json!({"type": line["type"], "payload": line["payload"]}).to_string())
            else { continue };
            let mut draft = Draft::from(event.clone());
            draft.payload = planted[0].payload.clone();
            // Some events are the engine's alone, and some follow from those.
            _ = session.append(draft);
        }
        let anchor = session.reader().digest(None).unwrap();
        session.close().unwrap();
        store.fork("s", &ForkOptions::new().id("fork")).unwrap().close().unwrap();
        prop_assert!(!holders(&disk).is_empty());

        let report = erase(&store).unwrap();
        prop_assert!(report.skipped.is_empty() && report.erased.iter().all(|it| it.kept.is_empty()), "{report:?}");
        prop_assert_eq!(holders(&disk), Vec::<std::path::PathBuf>::new());
        for id in ["s", "fork"] {
            prop_assert!(store.verify(id, &[anchor]).unwrap().is_ok());
            store.open_session(id).unwrap().append(Draft::new(UserMessage::new("Go on")).turn("last")).unwrap();
            valid_requests(&store, id);
        }
    }
}

/// A disk with the secret in several segments, a blob, a background log, a fork and a route, and an anchor.
fn leaky(disk: SimDisk) -> (SimDisk, Anchor) {
    let store = open(&disk);
    let mut session = store.open_or_create("s", "/w").unwrap();
    for text in [SECRET, "harmless", SECRET] {
        session.append(Draft::new(UserMessage::new(format!("{text} ").repeat(20))).turn("t1")).unwrap();
    }
    session.save_blob("blob", format!("<{SECRET}>")).unwrap();
    session.create_background_log("log").unwrap();
    session.append_background_log("log", format!("<{SECRET}>")).unwrap();
    let anchor = session.reader().digest(None).unwrap();
    session.close().unwrap();
    store.fork("s", &ForkOptions::new().id("fork")).unwrap().close().unwrap();
    store.route("chat").unwrap().append([goals::GoalSet::new("g", SECRET)]).unwrap();
    (disk, anchor)
}

fn assert_whole_and_erasable(disk: &SimDisk, anchor: Anchor) {
    let (store, masked) = (open(disk), format!("<{}>", "*".repeat(SECRET.len())));
    for is_finished in [false, true] {
        for id in ["s", "fork"] {
            let report = store.verify(id, &[anchor]).unwrap();
            assert!(report.is_ok(), "{report:?}");
            let reader = store.reader(id).unwrap();
            for bytes in
                [reader.blob("blob").unwrap(), reader.read_background_log("log", 0, 99).unwrap().bytes]
            {
                assert!(
                    bytes == masked.as_bytes() || !is_finished && bytes == format!("<{SECRET}>").as_bytes()
                );
            }
        }
        let report = erase(&store).unwrap();
        assert!(report.skipped.is_empty() && (report.erased.is_empty() || !is_finished), "{report:?}");
    }
    assert_eq!(holders(&disk.after_power_cut()), Vec::<std::path::PathBuf>::new());
}

#[test]
fn the_power_may_fail_at_any_point_of_an_erasure() {
    for disk in (0..3).map(SimDisk::new).chain([SimDisk::with_windows_rules(3)]) {
        let (disk, anchor) = leaky(disk);
        let store = open(&disk);
        let (report, cuts) = disk.power_cuts_during(|| erase(&store));
        assert_eq!(report.unwrap().erased.len(), 3);
        cuts.iter().for_each(|cut| assert_whole_and_erasable(cut, anchor));
    }
}

#[test]
fn an_erasure_may_be_killed_or_fail_at_any_call_that_changes_something() {
    interrupt_at_each_change(SimDisk::new);
}

#[test]
fn so_it_may_under_the_rules_of_windows() {
    interrupt_at_each_change(SimDisk::with_windows_rules);
}

fn interrupt_at_each_change(new_disk: fn(u64) -> SimDisk) {
    let (rehearsal, _) = leaky(new_disk(0));
    let (store, earlier) = (open(&rehearsal), rehearsal.calls().len());
    assert_eq!(erase(&store).unwrap().erased.len(), 3);
    for (index, _) in rehearsal.calls()[earlier..].iter().enumerate().filter(|(_, call)| !call.only_reads()) {
        for fault in [DiskFault::Kill, DiskFault::Error] {
            let (disk, anchor) = leaky(new_disk(0));
            let store = open(&disk);
            disk.fail_after(index, fault);
            _ = erase(&store);
            disk.heal();
            disk.kill();
            assert_whole_and_erasable(&disk, anchor);
        }
    }
}

#[test]
fn a_secret_that_is_split_between_events_is_erased() {
    let disk = SimDisk::new(0);
    let store = open(&disk);
    let mut session = store.open_or_create("s", "/w").unwrap();
    session.append(Draft::new(UserMessage::new("Go")).turn("t1")).unwrap();
    let (start, end) = SECRET.split_at(8);
    let pieces: [Draft; _] = [
        ReasoningDelta::new(format!("a {start}")).into(),
        ReasoningDelta::new(format!("{end} b")).into(),
        AssistantCommit::new(format!("a {start}")).into(),
        AssistantCommit::new(format!("a {SECRET} b")).into(),
    ];
    session.append_batch(Batch::new(pieces.map(|draft| draft.turn("t1")))).unwrap();
    session.close().unwrap();
    assert_eq!(erase(&store).unwrap().erased[0].events.len(), 4);
    assert!(holders(&disk).is_empty());
    assert!(
        valid_requests(&store, "s")[0].to_string().contains(&format!("a {} b", "*".repeat(SECRET.len())))
    );
}

#[test]
fn what_was_signed_approved_or_planned_does_not_outlast_a_change() {
    let store = Store::in_memory();
    let mut session = store.open_or_create("s", "/w").unwrap();
    for (id, effect) in [("allow", Effect::Allow), ("deny", Effect::Deny)] {
        let grant = GrantAdded::new().grant_id(id).effect(effect).argv_prefix(["login", SECRET]);
        session.append(Draft::new(grant).actor(Actor::user())).unwrap();
    }
    session.user_message("Go").unwrap();
    let response = json!({"role": "assistant", "model": "m", "stop_reason": "tool_use", "content": [
        {"type": "thinking", "thinking": SECRET, "signature": "c2lnbmVk"},
        {"type": "tool_use", "id": "c", "name": "bash", "input": {"command": SECRET}},
    ]});
    session
        .record_reply(ModelReply::parse(Api::new(Format::Anthropic), &response.to_string()).unwrap())
        .unwrap();
    session.close().unwrap();

    let erased = erase(&store).unwrap().erased.remove(0);
    assert_eq!(
        json!([erased.unrun_calls, erased.revoked, erased.deny_rules]),
        json!([["c"], ["allow"], ["deny"]])
    );
    assert!(store.open_session("s").unwrap().next_call().unwrap().is_none());
    let request = valid_requests(&store, "s")[0].to_string();
    assert!(!request.contains("thinking") && request.contains("never started"), "{request}");
}

#[test]
fn mail_that_a_dead_writer_left_is_erased() {
    let disk = SimDisk::new(0);
    let session = open(&disk).open_or_create("s", "/w").unwrap();
    let command = serde_json::from_value(json!({"send": {"message": {"content": SECRET}}})).unwrap();
    open(&disk).post("s", command).unwrap();
    disk.kill();
    drop(session);
    assert!(holders(&disk).iter().any(|path| path.parent().unwrap().ends_with("mail")));
    erase(&open(&disk)).unwrap();
    assert!(holders(&disk).is_empty());
}

#[test]
fn a_background_log_is_erased_in_replicas_and_in_the_bucket() {
    let ((disk, _), folder) = (leaky(SimDisk::new(0)), tempfile::tempdir().unwrap());
    let remote = remote::Remote::open(&format!("file://{}", folder.path().display())).unwrap();
    let (store, replicas) = (open(&disk), [1, 2, 3].map(SimDisk::new));
    remote.push(&store, "s").unwrap();
    remote.pull(&open(&replicas[0]), "s").unwrap();
    erase(&store).unwrap();
    store.open_session("s").unwrap().append_background_log("log", " and more").unwrap();
    remote.push(&store, "s").unwrap();
    remote.pull(&open(&replicas[1]), "s").unwrap();

    let replace =
        || remote.replace_erased(&store, &LogName::Session(SessionId::new("s").unwrap()), ApplyMode::Apply);
    assert_eq!([replace().unwrap(), replace().unwrap()], [3, 0]);
    for replica in &replicas {
        remote.pull(&open(replica), "s").unwrap();
        assert!(holders(replica).is_empty() && open(replica).verify("s", &[]).unwrap().is_ok());
        let log = open(replica).reader("s").unwrap().read_background_log("log", 0, 99).unwrap();
        assert!(log.bytes.ends_with(b"*> and more"));
    }
}
