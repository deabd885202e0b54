//! A store, and all that reads it without a session's lock.

use std::ops::ControlFlow;
use std::path::PathBuf;

use pyo3::prelude::*;
use sessionlog::agent::Command;
use sessionlog::{Durability, ForkOptions, Seq, SessionState};
use sessionlog_audit::import::{self, Importer};
use sessionlog_audit::{Observer, Progress, Scope, tables};

use crate::boundary::{Failure, Handle, Owned, Result, json, released};
use crate::conversation::Tail;
use crate::reading::{Changes, Events, MessageRow, Source, filter, message_rows};
use crate::remote::Remote;
use crate::session::{Session, described};

#[pyclass(frozen, module = "sessionlog._native")]
pub(crate) struct Store(pub(crate) Owned<sessionlog::Store>);

impl Store {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&sessionlog::Store) -> Result<T> + Send,
    ) -> Result<T> {
        released(py, || work(self.0.get()?))
    }
}

#[pymethods]
impl Store {
    #[new]
    fn new(
        py: Python<'_>,
        path: Option<PathBuf>,
        synced: bool,
        read_only: bool,
        remote: Option<&Remote>,
    ) -> Result<Self> {
        released(py, || {
            let durability = if synced { Durability::Synced } else { Durability::Written };
            let mut options = sessionlog::Store::options().durability(durability).read_only(read_only);
            if let Some(remote) = remote {
                options = options.remote(remote.0.get()?.clone());
            }
            Ok(Self(Owned::new(match path {
                Some(path) => options.open(path)?,
                None => options.in_memory(),
            })))
        })
    }

    fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }

    fn open(&self, py: Python<'_>, id: &str, workspace: Option<PathBuf>) -> Result<Session> {
        self.with(py, |store| {
            Ok(Session::new(match workspace {
                Some(workspace) => store.open_or_create(id, workspace)?,
                None => store.open_session(id)?,
            }))
        })
    }

    fn fork(
        &self,
        py: Python<'_>,
        source: &str,
        id: Option<&str>,
        at: Option<u64>,
        keep_grants: bool,
    ) -> Result<Session> {
        self.with(py, |store| {
            let mut options = ForkOptions::new().at(at.map(Seq)).keep_grants(keep_grants);
            if let Some(id) = id {
                options = options.id(id);
            }
            Ok(Session::new(store.fork(source, &options)?))
        })
    }

    fn delete(&self, py: Python<'_>, id: &str) -> Result<bool> {
        self.with(py, |store| Ok(store.delete(id)?))
    }

    fn session_ids(&self, py: Python<'_>) -> Result<Vec<String>> {
        self.with(py, |store| Ok(store.session_ids()?.iter().map(ToString::to_string).collect()))
    }

    fn require(&self, py: Python<'_>, id: &str) -> Result<()> {
        self.with(py, |store| Ok(store.reader(id).map(drop)?))
    }

    fn post(&self, py: Python<'_>, id: &str, command: &str) -> Result<bool> {
        self.with(py, |store| Ok(store.post(id, Command::from_json(command)?)?.has_effect))
    }

    /// The requests that wait, and the sessions that could not be read.
    fn inbox(&self, py: Python<'_>) -> Result<(Vec<String>, Vec<String>)> {
        self.with(py, |store| {
            let inbox = store.inbox()?;
            let pending = inbox.pending.iter().map(|(id, pending)| described(id.as_str(), pending));
            Ok((pending.collect::<Result<_>>()?, inbox.unreadable.iter().map(ToString::to_string).collect()))
        })
    }

    fn state(&self, py: Python<'_>, id: &str, at: Option<u64>) -> Result<String> {
        self.with(py, |store| json(&project::<SessionState>(store, id, at)?))
    }

    fn messages(&self, py: Python<'_>, id: &str, at: Option<u64>) -> Result<Vec<MessageRow>> {
        self.with(py, |store| Ok(message_rows(&project(store, id, at)?)))
    }

    fn blob(&self, py: Python<'_>, id: &str, name: &str) -> Result<Vec<u8>> {
        self.with(py, |store| Ok(store.reader(id)?.blob(name)?))
    }

    fn events(
        &self,
        py: Python<'_>,
        id: &str,
        after: Option<u64>,
        through: Option<u64>,
        types: Option<Vec<String>>,
        follow: bool,
    ) -> Result<Events> {
        self.with(py, |store| {
            let (reader, filter) = (store.reader(id)?, filter(after, through, types)?);
            let source = if follow {
                Source::Live(store.watch(id, filter)?)
            } else {
                Source::Stored(reader.replay(filter)?)
            };
            Ok(Events::new(reader.id().clone(), source))
        })
    }

    fn changes(&self, py: Python<'_>) -> Result<Changes> {
        self.with(py, |store| Ok(Changes(Handle::new(store.watch_sessions()?))))
    }

    fn tail(&self, py: Python<'_>, id: &str) -> Result<Tail> {
        self.with(py, |store| Tail::open(store, id))
    }

    fn import_transcripts(&self, py: Python<'_>, paths: Option<Vec<PathBuf>>) -> Result<String> {
        self.with(py, |store| {
            let paths = paths.map_or_else(import::usual_folders, Ok)?;
            let report = until_interrupted(|observer| {
                Importer::new(store.clone()).import_found(import::find(&paths, observer)?, observer)
            });
            json(&report?.sessions)
        })
    }

    fn save_tables(&self, py: Python<'_>, folder: PathBuf) -> Result<String> {
        self.with(py, |store| {
            json(&until_interrupted(|observer| {
                tables::Query::new().save(&Scope::store(store), &folder, observer)
            })?)
        })
    }
}

fn project<P: sessionlog::Projection>(store: &sessionlog::Store, id: &str, at: Option<u64>) -> Result<P> {
    let reader = store.reader(id)?;
    Ok(at.map_or_else(|| reader.project(), |at| reader.project_at(Seq(at)))?)
}

/// Lets Python's signal handlers run during long work, and keeps the exception with which one stops it.
struct Signals(Option<PyErr>);

impl Observer for Signals {
    fn progress(&mut self, _: Progress) -> ControlFlow<()> {
        self.0 = self.0.take().or_else(|| Python::try_attach(|py| py.check_signals().err()).flatten());
        if self.0.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn warning(&mut self, text: &str) {
        log::warn!(target: "sessionlog", "{text}");
    }
}

fn until_interrupted<T>(work: impl FnOnce(&mut dyn Observer) -> sessionlog_audit::Result<T>) -> Result<T> {
    let mut signals = Signals(None);
    let outcome = work(&mut signals);
    signals.0.map_or_else(|| Ok(outcome?), |error| Err(Failure::Python(error)))
}
