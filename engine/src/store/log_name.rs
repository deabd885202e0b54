//! Naming any of a store's logs, for what treats them all alike.

use std::fmt;

use super::Store;
use super::folder_names::{plain_name, session_named};
use crate::fs::{Contention, Dir};
use crate::log::{Config, Lock};
use crate::{Result, RouteKey, SessionId, Sha256};

/// Each command on a route checks its last segment again, so such logs keep theirs small.
const MAX_SHARED_SEGMENT_BYTES: u64 = 256 << 10;

/// One of a store's logs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum LogName {
    /// A session's.
    Session(SessionId),
    /// A route's. Its key can be any text, so it goes by the first 32 hex digits of the key's SHA-256.
    #[non_exhaustive]
    Route {
        /// Those digits.
        hash: String,
    },
    /// The store's own.
    Store,
}

impl LogName {
    pub(crate) const SESSIONS: &str = "sessions";
    pub(crate) const ROUTES: &str = "routes";

    pub(crate) fn of_route(key: &RouteKey) -> Self {
        Self::Route { hash: format!("{:.32}", Sha256::of(key.as_str())) }
    }

    /// The log with this name in one of those two folders, if it is a name that we would give one.
    pub(crate) fn in_folder(folder: &str, name: &str) -> Option<Self> {
        if folder == Self::SESSIONS {
            return session_named(name).filter(|id| plain_name(id) == name).map(Self::Session);
        }
        let is_hash = name.len() == 32 && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        is_hash.then(|| Self::Route { hash: name.to_owned() })
    }

    /// Its folder, relative to a store or a remote. In a store, a name that Windows cannot use, such as `nul`, may stand
    /// between underscores: [`Reader::path`](crate::Reader::path) has a session's real folder.
    pub fn folder(&self) -> String {
        match self {
            Self::Session(id) => format!("{}/{}", Self::SESSIONS, plain_name(id)),
            Self::Route { hash } => format!("{}/{hash}", Self::ROUTES),
            Self::Store => "store".to_owned(),
        }
    }
}

impl fmt::Display for LogName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Session(id) => write!(f, "the session {id}"),
            Self::Route { hash } => write!(f, "the route {hash}"),
            Self::Store => write!(f, "the store's log"),
        }
    }
}

impl Store {
    /// The logs that belong to no session: each route's, and the store's own if it has one.
    pub fn shared_logs(&self) -> Result<Vec<LogName>> {
        let routes = self.0.layout.routes.list_folders()?;
        let routes = routes.iter().filter_map(|name| LogName::in_folder(LogName::ROUTES, name));
        Ok(routes.chain(self.log_dir(&LogName::Store).exists()?.then_some(LogName::Store)).collect())
    }

    pub(crate) fn log_dir(&self, log: &LogName) -> Dir {
        match log {
            LogName::Session(id) => self.0.layout.session(id),
            _ => self.0.layout.root.child(&log.folder()),
        }
    }

    /// Locks a log. Only a session is held for long, so only for a session is there no waiting.
    pub(crate) fn lock_log(&self, log: &LogName) -> Result<Lock> {
        if let LogName::Session(id) = log {
            return self.lock(id);
        }
        self.ensure_writable()?;
        Ok(Lock::take(&self.log_dir(log), Contention::Wait)?)
    }

    /// For a writer that appends a little and then closes: zeros written ahead would be trimmed at once.
    pub(crate) fn brief_config(&self, log: &LogName) -> Config {
        let mut config = Config { zeros_ahead: false, ..self.config().clone() };
        if !matches!(log, LogName::Session(_)) {
            config.segment_bytes = config.segment_bytes.min(MAX_SHARED_SEGMENT_BYTES);
        }
        config
    }
}
