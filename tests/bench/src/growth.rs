//! What ten times the size costs, in each direction that a session can grow.

use std::time::Duration;

use sessionlog::calls::ToolCallDeclared;
use sessionlog::permissions::{GrantAdded, Rule};
use sessionlog::tasks::{TaskCompleted, TaskCreated};
use sessionlog::turns::{TurnCanceled, UserMessage};
use sessionlog::{Actor, Draft, Durability, Filter, Projection, SessionState, Store};
use tempfile::TempDir;

use crate::measure::{MAX_GROWTH, entrant, medians, megabytes, store, timed};
use crate::workload::{Row, fill, rows, rows_with_turns_of};
use crate::{Result, child};

const SMALL: usize = 10_000;
const ROUNDS: usize = 9;
const APPENDS_PER_ROUND: usize = 1_000;

type Drafts = Box<dyn Iterator<Item = Draft>>;
type Workload = fn() -> Drafts;

const DIRECTIONS: [(&str, Workload); 6] = [
    ("canceled turns", || {
        let turn = |n: u64| {
            let call = ToolCallDeclared::new("call", "bash").input("{}");
            let events: [Draft; _] =
                [UserMessage::new("Hello").into(), call.into(), TurnCanceled::new("No").into()];
            events.map(|draft| draft.turn(n.to_string()))
        };
        Box::new((0..).flat_map(turn))
    }),
    ("events", || Box::new(rows(0).map(Row::into_draft))),
    ("events within one turn", || Box::new(rows_with_turns_of(u64::MAX, 0).map(Row::into_draft))),
    ("turns", || Box::new((0..).map(|n: u64| Draft::new(UserMessage::new("Hello")).turn(n.to_string())))),
    ("tasks", || {
        let task = |n: u64| {
            [
                TaskCreated::new("Build").task_id(n.to_string()).into(),
                TaskCompleted::new(n.to_string()).into(),
            ]
        };
        Box::new((0..).flat_map(task))
    }),
    ("grants", || {
        let grant = |n: u64| {
            Draft::new(GrantAdded::allow(Rule::host(format!("host{n}.example")))).actor(Actor::user())
        };
        Box::new((0..).map(grant))
    }),
];

pub fn appends_and_replay() -> Result {
    println!("\nGrowth from 10,000 to 100,000 events (median of {ROUNDS})");
    for (direction, drafts) in DIRECTIONS {
        let folder = tempfile::tempdir()?;
        let store = store(folder.path(), Durability::Written)?;
        let (mut small, mut large) = (drafts(), drafts());
        fill(&store, "small", small.by_ref().take(SMALL))?;
        fill(&store, "large", large.by_ref().take(SMALL * 10))?;
        let replay = medians(ROUNDS, &mut ["small", "large"].map(|id| entrant(id, || fold(&store, id))))?;
        let append = medians(
            ROUNDS,
            &mut [
                entrant("small", appender(&store, "small", small)?),
                entrant("large", appender(&store, "large", large)?),
            ],
        )?;
        let [append, replay] = [append, replay].map(|medians| medians[1].div_duration_f64(medians[0]));
        println!("  {direction:<26}an append costs {append:.2}×, a replay {replay:.1}×");
    }
    Ok(())
}

fn fold(store: &Store, id: &str) -> Result<Duration> {
    let mut state = SessionState::default();
    timed(|| {
        Ok(store
            .reader(id)?
            .replay(Filter::new())?
            .try_for_each(|event| event.map(|event| state.apply(&event)))?)
    })
}

fn appender(store: &Store, id: &str, mut drafts: Drafts) -> Result<impl FnMut() -> Result<Duration> + use<>> {
    let mut session = store.open_session(id)?;
    Ok(move || {
        let round = Vec::from_iter(drafts.by_ref().take(APPENDS_PER_ROUND));
        timed(|| Ok(round.into_iter().try_for_each(|draft| session.append(draft).map(drop))?))
    })
}

pub fn memory_of_log() -> Result {
    println!("\nPeak memory of `sessionlog log`, at 20,000 and at 200,000 events");
    for (direction, drafts) in DIRECTIONS {
        let peak = |events| {
            let folder = tempfile::tempdir()?;
            fill(&store(folder.path(), Durability::Written)?, "s", drafts().take(events))?;
            Result::Ok(megabytes(child::command(folder.path(), &["log", "s"])?.peak_bytes))
        };
        println!("  {direction:<26}{:>10}{:>10}", peak(SMALL * 2)?, peak(SMALL * 20)?);
    }
    Ok(())
}

/// Every command that only reads, on the session `s` or its store.
const READING_COMMANDS: &[&str] = &[
    "ls",
    "ls --unfinished",
    "log s",
    "state s",
    "inbox",
    "audit",
    "audit --risky",
    "stats --by model --by tool",
    "files",
    "search hello",
    "secrets",
    "verify",
    "policy suggest",
    "context s --format anthropic",
    "export s --format markdown",
    "export s --format atif",
    "export s --format html",
    "tables -o",
];

pub fn commands() -> Result {
    const EVENTS: usize = 2_000;
    println!(
        "\nGrowth of each reading command, from {EVENTS} to {} events; over {MAX_GROWTH}× is listed",
        EVENTS * 10
    );
    for (direction, drafts) in DIRECTIONS {
        let (small, large, output) = (tempfile::tempdir()?, tempfile::tempdir()?, tempfile::tempdir()?);
        for (folder, events) in [(&small, EVENTS), (&large, EVENTS * 10)] {
            let greeting = Draft::new(UserMessage::new("Hello")).turn("first");
            fill(
                &store(folder.path(), Durability::Written)?,
                "s",
                [greeting].into_iter().chain(drafts().take(events)),
            )?;
        }
        let mut worst = (0.0, "");
        for command in READING_COMMANDS {
            let mut arguments = Vec::from_iter(command.split(' '));
            arguments.extend(output.path().to_str().filter(|_| command.ends_with("-o")));
            let time = |folder: &TempDir| Result::Ok(child::command(folder.path(), &arguments)?.elapsed);
            let times =
                medians(3, &mut [entrant("small", || time(&small)), entrant("large", || time(&large))])?;
            let ratio = times[1].div_duration_f64(times[0]);
            if ratio > MAX_GROWTH {
                println!("  {direction:<26}{command:<32}{ratio:>6.1}×{:>10.1?}", times[1]);
            }
            if ratio > worst.0 {
                worst = (ratio, command);
            }
        }
        println!(
            "  {direction:<26}the highest of {} is {:.1}×, for `{}`",
            READING_COMMANDS.len(),
            worst.0,
            worst.1
        );
    }
    Ok(())
}
