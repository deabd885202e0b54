//! What every command works with.

use std::path::PathBuf;

use sessionlog::{Durability, Reader, Seq, SessionState, Store};
use sessionlog_audit::{Scope, sessions};

use crate::failure::{Failure, Result};
use crate::terminal::{Out, warn};

pub(crate) const STRAY_ADVICE: &str = "Its name is no session id, or another folder has that id. If it is a session, rename it in lowercase to a free id";

pub(crate) struct App {
    store_path: Option<PathBuf>,
    /// The script that runs the command inside an interpreter, if there is one.
    pub(crate) script: Option<PathBuf>,
    pub(crate) json: bool,
    pub(crate) out: Out,
}

/// The state after event `at`, or after the last one.
pub(crate) fn state_at(session: &Reader, at: Option<u64>) -> Result<SessionState> {
    Ok(at.map_or_else(|| session.state(), |at| session.state_at(Seq(at)))?)
}

impl App {
    pub(crate) fn new(store_path: Option<PathBuf>, json: bool, script: Option<PathBuf>) -> Self {
        Self { store_path, script, json, out: Out::new() }
    }

    pub(crate) fn store_path(&self) -> Result<PathBuf> {
        let from_env =
            || std::env::var_os("SESSIONLOG_STORE").filter(|path| !path.is_empty()).map(PathBuf::from);
        let in_data_folder = || Some(dirs::data_local_dir()?.join("sessionlog"));
        let path = self.store_path.clone().or_else(from_env).or_else(in_data_folder);
        path.ok_or_else(|| Failure::usage("this user has no data folder: name a store with --store"))
    }

    /// The store for commands that only read. They change no byte of it, and do not create it.
    pub(crate) fn reading(&self) -> Result<Store> {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Store::options().read_only(true).threads(threads).open(self.store_path()?)?)
    }

    /// The same for a command that goes over every session, and so must say what it passes over.
    pub(crate) fn whole_store(&self) -> Result<Store> {
        let store = self.reading()?;
        for folder in store.stray_folders()? {
            warn(format_args!("passed over {}. {STRAY_ADVICE}", folder.display()));
        }
        Ok(store)
    }

    pub(crate) fn writing(&self, durability: Durability) -> Result<Store> {
        Ok(Store::options().durability(durability).open(self.store_path()?)?)
    }

    /// Opens a session by its id, or by the start of a long one.
    pub(crate) fn open(&self, name: &str) -> Result<Reader> {
        Ok(sessions::find(&self.reading()?, name)?)
    }

    /// The named session, or else the whole store.
    pub(crate) fn scope(&self, name: Option<&str>) -> Result<Scope> {
        Ok(match name {
            Some(name) => Scope::session(&self.reading()?, name)?,
            None => Scope::store(&self.whole_store()?),
        })
    }
}
