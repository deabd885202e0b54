//! Stores of many sessions.

use std::fs;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sessionlog::{Durability, ForkOptions, ListQuery, Store};
use sessionlog_audit::export::{Export, Format, Options};

use crate::Result;
use crate::measure::{entrant, race, store, timed};
use crate::workload::{Row, create, fill, rows};

type Work<'a, T> = &'a dyn Fn(&Store) -> Result<T>;

const EVENTS_EACH: usize = 8;

/// Adds sessions until there are `count`.
fn grow(store: &Store, count: usize) -> Result {
    let events = Vec::from_iter(rows(0).take(EVENTS_EACH));
    let mut ids = (store.session_ids()?.len()..count).map(|index| format!("s{index}"));
    ids.try_for_each(|id| fill(store, &id, events.iter().cloned().map(Row::into_draft)))
}

fn list(store: &Store, count: usize) -> Result {
    if store.list(&ListQuery::new())?.sessions.len() == count {
        Ok(())
    } else {
        Err("some are missing".into())
    }
}

pub fn ten_thousand() -> Result {
    let [folder, small_folder] = [tempfile::tempdir()?, tempfile::tempdir()?];
    let [large, small] =
        [store(folder.path(), Durability::Written)?, store(small_folder.path(), Durability::Written)?];
    for count in [1_000, 10_000] {
        grow(&large, count)?;
        let read_one_each = || {
            let mut sessions = fs::read_dir(folder.path().join("sessions"))?;
            Ok(sessions.try_for_each(|session| fs::read(session?.path().join("head")).map(drop))?)
        };
        let entrants = vec![
            entrant("sessionlog", || timed(|| list(&large, count))),
            entrant("reading one small file from each", || timed(read_one_each)),
        ];
        race(&format!("Listing {count} sessions"), 11, 1, entrants)?;
    }

    grow(&small, 10)?;
    let fork = |store: &Store| timed(|| Ok(store.fork("s0", &ForkOptions::new())?));
    let options = Options::new();
    let export = |store: &Store| {
        timed(|| Ok(Export::new(store, "s0", &options)?.write(Format::Html, &mut std::io::sink())?))
    };
    let cases: [(_, Work<'_, _>); _] = [("The HTML export of one session", &export), ("A fork", &fork)];
    for (title, work) in cases {
        race(
            title,
            11,
            1,
            vec![entrant("among 10", || work(&small)), entrant("among 10,000", || work(&large))],
        )?;
    }
    Ok(())
}

pub fn open_sessions() -> Result {
    const COUNT: usize = 2_000;
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let folders = [tempfile::tempdir()?, tempfile::tempdir()?];
    let [closed, open] =
        [store(folders[0].path(), Durability::Written)?, store(folders[1].path(), Durability::Written)?];
    grow(&closed, COUNT)?;
    let mut handles = Vec::new();
    for index in 0..COUNT {
        let session = handles.push_mut(create(&open, &format!("s{index}"))?);
        rows(0).take(EVENTS_EACH).try_for_each(|row| session.append(row.into_draft()).map(drop))?;
    }
    // As another process would, which knows nothing of those handles.
    let anew = |index: usize| Store::open(folders[index].path());
    let watcher = anew(1)?;
    let inbox = |store: &Store| Result::Ok(store.inbox().map(drop)?);
    let cases: [(_, Work<'_, _>); _] = [("list", &|store| list(store, COUNT)), ("inbox", &inbox)];
    for (name, work) in cases {
        let entrants = vec![
            entrant("closed", || timed(|| work(&anew(0)?))),
            entrant("open, the first time", || timed(|| work(&anew(1)?))),
            entrant("open, again with the same Store", || timed(|| work(&watcher))),
        ];
        race(&format!("`{name}` of {COUNT} sessions"), 11, 1, entrants)?;
    }
    Ok(())
}
