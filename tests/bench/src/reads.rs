//! Reading a session of 200,000 events.

use std::hint::black_box;

use sessionlog::{Durability, Filter, Projection, SessionState, Store, StoredEvent};

use crate::measure::{bytes_in, entrant, files_in, megabytes, race, store, timed};
use crate::peers::{Jsonl, Sqlite, each_line};
use crate::workload::{Row, fill, rows};
use crate::{Result, child};

const EVENTS: usize = 200_000;

pub fn replay_rebuild_and_resume() -> Result {
    let folder = tempfile::tempdir()?;
    let [ours, database, lines] = ["store", "s.db", "s.jsonl"].map(|name| folder.path().join(name));
    let (store, sqlite) = (store(&ours, Durability::Written)?, Sqlite::open(&database, "OFF")?);
    let mut jsonl = Jsonl::create(&lines)?;
    fill(&store, "s", rows(0).take(EVENTS).map(Row::into_draft))?;
    for row in rows(0).take(EVENTS) {
        sqlite.append("s", row.sequence, &serde_json::to_string(&row)?)?;
        jsonl.append(&row, false)?;
    }
    drop(sqlite);

    println!("\nDisk for 200,000 events, snapshots included");
    let sizes = [bytes_in(&ours)?, lines.metadata()?.len(), database.metadata()?.len()];
    for (name, bytes) in ["sessionlog", "JSONL", "SQLite"].iter().zip(sizes) {
        println!("  {name:<42}{:>12}{:>9.2}× our size", megabytes(bytes), bytes as f64 / sizes[0] as f64);
    }

    let reader = store.reader("s")?;
    let medians = race(
        "Replay of 200,000 events, decoded",
        9,
        1,
        vec![
            entrant("sessionlog", || {
                timed(|| Ok(reader.replay(Filter::new())?.try_for_each(|event| event.map(consume))?))
            }),
            entrant("sessionlog, a scan that borrows", || {
                let look = |stored: StoredEvent<'_>| black_box(stored).bytes.is_empty();
                timed(|| Ok(reader.replay(Filter::new())?.next_where(look).transpose()?))
            }),
            entrant("SQLite", || timed(|| Sqlite::open(&database, "FULL")?.replay("s", consume))),
            entrant("JSONL", || {
                timed(|| each_line(&lines, |line| Ok(serde_json::from_str::<Row>(line).map(consume)?)))
            }),
        ],
    )?;

    println!("  SQLite takes {:.1}× the time of the scan", medians[2].div_duration_f64(medians[1]));

    let every_core = Store::options().threads(std::thread::available_parallelism()?.get()).open(&ours)?;
    let verify = |store: &Store| timed(|| Ok(store.verify("s", &[])?));
    let entrants =
        vec![entrant("on every core", || verify(&every_core)), entrant("on one thread", || verify(&store))];
    race("Verifying 200,000 events", 5, 1, entrants)?;

    let sqlite_rebuild = || {
        let mut state = SessionState::default();
        timed(|| Sqlite::open(&database, "FULL")?.replay("s", |row| state.apply(&row.into_event())))
    };
    let synced = crate::measure::store(&ours, Durability::Synced)?;
    let resume = || timed(|| Ok(synced.open_session("s")?));
    let resume_after_kill = || child::append_and_die(&ours).and_then(|()| resume());
    // The rebuild comes first, while the log is as the peers have it.
    let snapshots = Vec::from_iter(
        files_in(&ours)?
            .iter()
            .map(|file| file.path())
            .filter(|it| it.extension().is_some_and(|it| it == "snap")),
    );
    snapshots.iter().try_for_each(|path| std::fs::rename(path, path.with_extension("hidden")))?;
    race(
        "Rebuilding SessionState with no snapshot",
        9,
        1,
        vec![
            entrant("sessionlog", || timed(|| Ok(reader.state()?))),
            entrant("SQLite feeding the same fold", sqlite_rebuild),
        ],
    )?;
    snapshots.iter().try_for_each(|path| std::fs::rename(path.with_extension("hidden"), path))?;

    let medians = race(
        "Resuming 200,000 events",
        15,
        1,
        vec![
            entrant("sessionlog, after a close", resume),
            entrant("sessionlog, after a kill", resume_after_kill),
            entrant("SQLite feeding the same fold", sqlite_rebuild),
        ],
    )?;
    println!("  SQLite takes {:.1}× our time after a kill", medians[2].div_duration_f64(medians[1]));
    Ok(())
}

fn consume<T>(decoded: T) {
    black_box(decoded);
}
