//! Writes a golden store, and what it must always read as: `golden FOLDER`.
//!
//! Run it once for each format that is released. A released folder is never written again.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;
use std::{env, fs};

use serde_json::Value;
use sessionlog::routes::*;
use sessionlog::session::{SessionConfigured, WorkDirAdded};
use sessionlog::testkit::Sample;
use sessionlog::turns::UserMessage;
use sessionlog::*;
use sessionlog_tests::golden::{expectations, layout};

type Outcome = std::result::Result<(), Box<dyn std::error::Error>>;

fn main() -> Outcome {
    let folder = env::args_os().nth(1).ok_or("usage: golden FOLDER")?;
    let folder = Path::new(&folder);
    fs::create_dir(folder)?;
    let (seconds, random) = (AtomicI64::new(1_767_225_600), AtomicU64::new(1));
    let store = Store::options()
        .segment_bytes(16 << 10)
        .clock(move || Timestamp(seconds.fetch_add(1, Ordering::Relaxed) * 1_000_000_000))
        .rng(move || random.fetch_add(0x9e37_79b9_7f4a_7c15, Ordering::Relaxed))
        .open(folder.join("store"))?;
    every_kind(&store)?;
    repaired(&store)?;
    route_and_store(&store)?;
    let anchor = erased(&store)?;
    rare_kinds(&store)?;
    with_mail(&store)?;
    let extras =
        [("layout.txt".into(), layout().join("\n") + "\n"), ("anchor.txt".into(), format!("{anchor}\n"))];
    for (name, text) in expectations(&store)?.into_iter().chain(extras) {
        fs::write(folder.join(name), text)?;
    }
    Ok(())
}

/// Keeps each generated event that sets a field which none before it did, and a few more to give the others a chance.
fn every_kind(store: &Store) -> Outcome {
    let (mut session, mut seen) =
        (store.create("Every-Kind", [SessionConfigured::new("/w").project_id("shop")])?, BTreeSet::new());
    // These depend on what came before too closely to be met by chance.
    for line in include_str!("golden-prelude.jsonl").lines() {
        let drafts = Draft::batch_from_json(line)?.into_iter();
        session.append_batch(Batch::new(drafts.map(|draft| draft.turn("t1").actor(Actor::user()))))?;
    }
    let samples = (0..400).map(|index| Sample::from_seeds(index * 1000..index * 1000 + 150));
    for (index, event) in samples.flat_map(|sample| sample.events().to_vec()).enumerate() {
        let json = event.to_json(session.id())?.parse().unwrap_or_default();
        let fields = fields(&json, event.kind().name().into());
        let is_wanted = index % 1000 == 0 || fields.iter().any(|field| !seen.contains(field));
        if is_wanted && matches!(session.append(Draft::from(event).time(None)), Ok(Some(_))) {
            seen.extend(fields);
        }
    }
    session.append_batch(Batch::new(["one", "two"].map(tasks::TaskCreated::new)).idempotency_key("a key"))?;
    session.save_blob("purged", "gone")?;
    session.purge(store.now())?;
    session.save_blob(ArtifactInfo::new("kept").media_type("text/plain"), "A blob.")?;
    session.create_background_log("server")?;
    session.append_background_log("server", "listening\n")?;
    session.close()?;
    Ok(store.fork("Every-Kind", &ForkOptions::new().id("fork"))?.close()?)
}

/// Gives each kind that no session has yet one of its own: the shortest start of a generated session that has it.
fn rare_kinds(store: &Store) -> Outcome {
    let samples: Vec<_> =
        (0..400).map(|index| Sample::from_seeds(index * 1000..index * 1000 + 150)).collect();
    let mut seen = BTreeSet::new();
    for id in store.session_ids()? {
        seen.extend(store.reader(id)?.replay(Filter::new())?.flatten().map(|event| event.kind()));
    }
    for &kind in Kind::ALL.iter().filter(|kind| !seen.contains(kind)) {
        let starts = samples
            .iter()
            .map(Sample::events)
            .filter_map(|events| Some(&events[..=events.iter().position(|event| event.kind() == kind)?]));
        let Some(start) = starts.min_by_key(|start| start.len()) else { continue };
        let mut session = store.create(kind.name(), [SessionConfigured::new("/w")])?;
        for event in &start[1..] {
            _ = session.append(Draft::from(event.clone()).time(None));
        }
        session.close()?;
    }
    Ok(())
}

fn fields(json: &Value, path: String) -> Vec<String> {
    match json {
        Value::Array(items) => items.iter().flat_map(|item| fields(item, path.clone())).collect(),
        Value::Object(object) => {
            let inner =
                object.iter().filter(|(key, _)| !["actor", "scope", "inherited"].contains(&key.as_str()));
            inner.flat_map(|(key, value)| fields(value, format!("{path}/{key}"))).collect()
        }
        _ => vec![path],
    }
}

fn repaired(store: &Store) -> Outcome {
    let mut session = store.create("repaired", [SessionConfigured::new("/w")])?;
    for text in ["before", "doomed", "after"] {
        session.append(Draft::new(UserMessage::new(text)).turn("t1"))?;
    }
    let segment = session.reader().path().join(format!("{:020}.seg", 0));
    session.close()?;
    let mut bytes = fs::read(&segment)?;
    let place = bytes.windows(6).position(|window| window == b"doomed").ok_or("the message is not there")?;
    bytes[place] ^= 1;
    fs::write(segment, bytes)?;
    store.repair("repaired", ApplyMode::Apply)?;
    Ok(())
}

/// A session and its fork, erased from twice. Gives an anchor from before.
fn erased(store: &Store) -> Result<Anchor> {
    let mut session = store.create("erased", [SessionConfigured::new("/w")])?;
    session.append(Draft::new(UserMessage::new("Use hunter22, or else opensesame")).turn("t1"))?;
    session.save_blob("output", "It was hunter22.")?;
    session.create_background_log("server")?;
    session.append_background_log("server", "token=hunter22\n")?;
    let anchor = session.reader().digest(None)?;
    session.close()?;
    store.fork("erased", &ForkOptions::new().id("erased-fork"))?.close()?;
    for text in ["hunter22", "opensesame"] {
        store.erase(&Erasure::new(erasure::Secrets::text(text)?), ApplyMode::Apply)?;
    }
    Ok(anchor)
}

/// A session with a command that its writer never took in.
fn with_mail(store: &Store) -> Outcome {
    let session = store.create("with-mail", [SessionConfigured::new("/w")])?;
    store.post("with-mail", serde_json::from_str(r#"{"send": {"message": {"content": "Hello"}}}"#)?)?;
    let [mail, hidden] = ["mail", "hidden"].map(|name| session.reader().path().join(name));
    fs::rename(&mail, &hidden)?;
    session.close()?;
    Ok(fs::rename(hidden, mail)?)
}

fn route_and_store(store: &Store) -> Outcome {
    let (route, idle) = (store.route("chat:1")?, EpochPolicy::Idle(Duration::from_hours(1)));
    let pin = RouteFallbackPinned::new(ModelRef::new("p", "large"), ModelRef::new("q", "small"), "billing");
    route.append([
        Draft::new(RouteSessionOverridden::new(SessionId::new("fork")?)),
        RouteModelOverridden::new("large").into(),
        RouteToolFeedbackSet::new(ToolFeedback::On).into(),
        pin.into(),
    ])?;
    route.resolve_epoch(&idle, store.now())?;
    route.resolve_epoch(&idle, store.now())?;
    route.reset(Reset::Restore, None, Actor::user())?;
    route.append([goals::GoalSet::new("g", "Answer everyone").turn_budget(9)])?;
    let contact = LastContactUpdated::new().channel("chat").chat_id("1");
    store.append([Draft::new(contact), WorkDirAdded::new("docs", "/docs").project_id("shop").into()])?;
    Ok(())
}
