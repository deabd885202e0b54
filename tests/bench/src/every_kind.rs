//! Ten times as many of each kind of event, in search of anything that grows faster than its input.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use sessionlog::calls::Trail;
use sessionlog::history::History;
use sessionlog::testkit::Sample;
use sessionlog::turns::Turns;
use sessionlog::{Draft, Event, Kind, Projection, Seq, SessionId, SessionState, Store, Timestamp};

use crate::Result;
use crate::measure::{MAX_GROWTH, processor_time};

const SMALL: u64 = 500;

/// How the copies of an event differ.
#[derive(Clone, Copy, Debug)]
enum Ids {
    /// Not at all.
    Repeated,
    /// Each is about something of its own, in one turn.
    Distinct,
    /// The same, each in a turn of its own.
    DistinctTurns,
}

/// What an event of this kind acts on. All of those come first, and then the events, oldest first.
fn preparation(kind: Kind) -> &'static [Kind] {
    use Kind::*;
    match kind {
        CallAuthorized | ToolExecStart | ToolExecEnd | PermissionRequested | TurnCanceled | TurnError => {
            &[ToolCallDeclared]
        }
        PermissionResolved => &[ToolCallDeclared, PermissionRequested],
        ExecutionApprovalResolved => &[ExecutionApprovalRequested],
        QuestionAnswered => &[QuestionRequested],
        PromptResolved | PromptWithdrawn | PromptAdviceAdded => &[PromptOpened],
        TaskProgressUpdated | TaskBlocked | TaskCompleted | TaskReviewed | TaskRemoved
        | TaskResultRecorded => &[TaskCreated],
        GrantRevoked => &[GrantAdded],
        InputDequeued => &[InputQueued],
        AttachmentUnstaged => &[AttachmentStaged],
        WorkDirDescribed | WorkDirRemoved => &[WorkDirAdded],
        ExecutionBackgroundObserved | ExecutionBackgroundExited | ExecutionBackgroundLost => {
            &[ExecutionBackgroundStarted]
        }
        AgentResult => &[AgentHandoff],
        ContextItemExcluded
        | MessageNativeStored
        | MessageAnnotated
        | AssistantMessageEdited
        | Continuation => &[UserMessage],
        _ => &[],
    }
}

/// For each kind, the shortest and the longest event that generated sessions have.
fn examples() -> Result<BTreeMap<Kind, [Value; 2]>> {
    let (mut examples, id) = (BTreeMap::<Kind, [String; 2]>::new(), SessionId::new("s")?);
    for sample in (0..200).map(|index| Sample::from_seeds(index * 1000..index * 1000 + 150)) {
        for event in sample.events().iter().filter(|event| event.scope.is_none()) {
            let json = event.to_json(&id)?;
            // A `Value` cannot hold every number that an event can.
            if json.parse::<Value>().is_err() {
                continue;
            }
            let [shortest, longest] =
                examples.entry(event.kind()).or_insert_with(|| [json.clone(), json.clone()]);
            if json.len() < shortest.len() {
                *shortest = json;
            } else if json.len() > longest.len() {
                *longest = json;
            }
        }
    }
    examples.into_iter().map(|(kind, [a, b])| Ok((kind, [a.parse()?, b.parse()?]))).collect()
}

/// Makes every id and every reference to an event name the `n`th of its kind.
fn renumber(value: &mut Value, key: &str, n: u64) {
    let is_id = key.ends_with("_id") && key != "parent_task_id" || ["ref", "tool"].contains(&key);
    match value {
        Value::Object(fields) => fields.iter_mut().for_each(|(key, value)| renumber(value, key, n)),
        Value::Array(items) => items.iter_mut().for_each(|item| renumber(item, key, n)),
        Value::String(text) if is_id => *text = format!("x{n}"),
        Value::String(text) if key == "path" => *text = format!("/w/x{n}"),
        Value::Number(_)
            if ["sequence", "message_id", "through_message", "cut_after", "point", "step"].contains(&key) =>
        {
            *value = json!(n + 1);
        }
        _ => {}
    }
}

fn drafts(examples: &[&Value], ids: Ids, count: u64) -> Vec<Draft> {
    let copy = |example: &Value, n: u64| {
        let mut event = example.clone();
        if !matches!(ids, Ids::Repeated) {
            renumber(&mut event["payload"], "", n);
        }
        event["turn_id"] =
            json!(if matches!(ids, Ids::DistinctTurns) { format!("x{n}") } else { "t".into() });
        event["actor"] = json!({"kind": "user"});
        Draft::batch_from_json(&event.to_string()).unwrap_or_default()
    };
    examples.iter().flat_map(|example| (0..count).flat_map(move |n| copy(example, n))).collect()
}

fn fold<P: Projection>(drafts: &[Draft]) -> Result<Duration> {
    let events: Vec<Event> =
        (1..).zip(drafts).map(|(n, it)| it.clone().into_event(Seq(n), Timestamp(0))).collect();
    let mut projection = P::default();
    processor_time(|| events.iter().for_each(|event| projection.apply(event)))
}

/// A refusal is a result like any other here: it must not grow either.
fn append(drafts: &[Draft]) -> Result<Duration> {
    let (mut session, drafts) = (Store::in_memory().open_or_create("s", "/w")?, drafts.to_vec());
    processor_time(|| drafts.into_iter().for_each(|draft| _ = session.append(draft)))
}

type Work = fn(&[Draft]) -> Result<Duration>;

const WORK: [(&str, Work); 5] = [
    ("appending", append),
    ("the state", fold::<SessionState>),
    ("the history", fold::<History>),
    ("the trail", fold::<Trail>),
    ("the turns", fold::<Turns>),
];

pub fn growth() -> Result {
    println!(
        "\nGrowth from {SMALL} to {} events of each kind, in processor time; over {MAX_GROWTH}× is listed",
        SMALL * 10
    );
    let (examples, mut count, mut flagged) = (examples()?, 0, 0);
    for (kind, own) in &examples {
        let prepared = preparation(*kind).iter().filter_map(|kind| Some(&examples.get(kind)?[0]));
        let mut worst: BTreeMap<&str, (f64, Duration, Ids)> = BTreeMap::new();
        for (example, ids) in
            [(0, Ids::Repeated), (0, Ids::Distinct), (1, Ids::Distinct), (1, Ids::DistinctTurns)]
        {
            let chosen: Vec<_> = prepared.clone().chain([&own[example]]).collect();
            let [small, large] = [SMALL, SMALL * 10].map(|count| drafts(&chosen, ids, count));
            for (name, work) in WORK {
                count += 1;
                // Noise only ever adds time, so a high ratio must show three times.
                let mut lowest = (f64::MAX, Duration::ZERO, ids);
                for _ in 0..3 {
                    let (small, large) = (work(&small)?.max(Duration::from_micros(200)), work(&large)?);
                    if large.div_duration_f64(small) < lowest.0 {
                        lowest = (large.div_duration_f64(small), large, ids);
                    }
                    if lowest.0 <= MAX_GROWTH || lowest.0 > 3.0 * MAX_GROWTH {
                        break;
                    }
                }
                if lowest.0 > worst.get(name).map_or(MAX_GROWTH, |worst| worst.0) {
                    worst.insert(name, lowest);
                }
            }
        }
        for (name, (ratio, time, ids)) in worst {
            flagged += 1;
            println!("  {kind:<38}{name:<13}{ratio:>6.1}×{time:>10.1?}   {ids:?}");
        }
    }
    println!("  {count} measurements of {} kinds, {flagged} listed", examples.len());
    Ok(())
}
