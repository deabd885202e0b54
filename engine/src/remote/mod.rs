//! Sessions that follow an agent across hosts, on S3-compatible storage. Needs the `remote` feature.
//!
//! A push uploads whole batches as objects that are created if absent and never changed, each named by its first
//! sequence. That is all the coordination there is: of two machines that continue one session, the first to push
//! wins, and the other is told so and keeps its events.
//!
//! ```
//! use sessionlog::Store;
//! use sessionlog::remote::Remote;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let url = format!("file://{}", folder.path().display());
//! let remote = Remote::open(&url)?; // such as "s3://bucket/agents"
//! let here = Store::in_memory();
//! let session = here.open_or_create("fix-ci", "/work")?;
//! remote.push(&here, "fix-ci")?; // after each turn, say
//!
//! let there = Store::in_memory();
//! remote.pull(&there, "fix-ci")?;
//! assert_eq!(there.reader("fix-ci")?.digest(None)?, session.reader().digest(None)?);
//! # Ok::<(), sessionlog::Error>(())
//! ```

mod backend;
mod background;
mod blobs;
mod bucket;
mod compare;
mod erased;
mod objects;
mod options;
mod pull;
mod push;
mod refill;
#[cfg(test)]
mod tests;
mod tied;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use self::bucket::Bucket;
pub use self::bucket::Traffic;
use self::objects::Objects;
pub use self::options::RemoteOptions;
use self::push::WhenLost;
pub use self::tied::Kept;
use crate::mutex::lock;
use crate::{Error, LogName, Result, Seq, SessionId, Store, map_in_order};

/// How many logs, or objects of one log, are transferred at once.
const PARALLEL: usize = 8;

/// A place in a bucket, or a folder, that holds copies of sessions.
///
/// Its calls block; it runs its requests on threads of its own. Keep one and clone it: it remembers where each
/// push ended, so that the next reads only what is new.
///
/// # Errors
///
/// Besides what each says, every transfer can fail with [`Error::Remote`] once retries are used up, with
/// [`Error::Damaged`] naming a missing, damaged or misplaced object, and with the errors of the store. A transfer
/// that is interrupted leaves both sides valid, and running it again finishes it.
#[derive(Clone)]
pub struct Remote {
    shared: Arc<Shared>,
    effort: Effort,
}

/// How hard a transfer looks for what the receiving side has lost.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effort {
    Quick,
    Verifying,
}

struct Shared {
    bucket: Bucket,
    pushed: Mutex<HashMap<LogName, Pushed>>,
}

/// Where the last push of a log ended.
#[derive(Clone, Default)]
struct Pushed {
    tip: Option<push::Tip>,
    background_logs: background::Lengths,
}

/// What a push or a pull of one log did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfer {
    /// How many events the receiving side gained. Zero if it was level or ahead.
    pub events: u64,
    /// The last event that both sides are now known to have.
    pub last_sequence: Option<Seq>,
    /// How many objects or blobs the receiving side had lost, and now has again.
    pub restored: u64,
}

impl Transfer {
    fn new(events: u64, next_sequence: u64) -> Self {
        Self { events, last_sequence: next_sequence.checked_sub(1).map(Seq), restored: 0 }
    }

    fn has_brought(&self, sequence: Seq) -> bool {
        self.last_sequence
            .and_then(|last| last.0.checked_sub(sequence.0))
            .is_some_and(|age| age < self.events)
    }
}

impl Remote {
    /// Opens `s3://bucket/prefix`, with the `AWS_*` variables of the environment, or `file:///folder`. It sends
    /// no request yet.
    ///
    /// # Errors
    ///
    /// `invalid` for another kind of URL, a bad setting or missing keys.
    pub fn open(url: &str) -> Result<Self> {
        Self::options().environment().open(url)
    }

    /// Gives settings in code, instead of or on top of the environment.
    pub fn options() -> RemoteOptions {
        RemoteOptions::default()
    }

    fn on(bucket: Bucket) -> Self {
        Self { shared: Arc::new(Shared { bucket, pushed: Mutex::default() }), effort: Effort::Quick }
    }

    /// The same remote, but its transfers first check every byte that the receiving side has. A push downloads every
    /// object, and sends again those that are missing. A pull replaces blobs that are damaged.
    ///
    /// An object that is damaged is reported. Delete it with your bucket's own tools, and push again.
    #[must_use]
    pub fn verifying(&self) -> Self {
        Self { effort: Effort::Verifying, ..self.clone() }
    }

    /// Uploads the events of a session that the remote lacks, each blob before the event that names it. The
    /// session may be being written: what has been appended is synced first, and only that is sent. Mail that a dead
    /// writer has left is taken in first, unless the store is read-only: see [`has_mail`](crate::Reader::has_mail).
    ///
    /// One more turn costs two requests, and one for each new blob, however long the session.
    ///
    /// # Errors
    ///
    /// [`Error::Diverged`] if the remote has another continuation; nothing is overwritten on either side.
    /// [`Error::Remote`] if the server does not honour create-if-absent.
    pub fn push(&self, store: &Store, id: impl AsRef<str>) -> Result<Transfer> {
        self.push_log(store, &LogName::Session(SessionId::new(id.as_ref())?))
    }

    /// Creates a session from the remote, or adds the events, blobs and background output that it lacks,
    /// checking every byte. An erasure among them is applied, also to the forks that only this store has.
    ///
    /// # Errors
    ///
    /// `not_found` if the remote has no such session; [`Error::Diverged`], with nothing changed;
    /// [`Error::Locked`] if there is something to add and a writer has the session.
    ///
    /// # Durability
    ///
    /// What was pulled survives a power cut on return.
    pub fn pull(&self, store: &Store, id: impl AsRef<str>) -> Result<Transfer> {
        self.pull_log(store, &LogName::Session(SessionId::new(id.as_ref())?))
    }

    /// Pushes every session, and then every route and the store's own log. One that fails stops no other.
    pub fn push_all(&self, store: &Store) -> Result<Vec<(LogName, Result<Transfer>)>> {
        let sessions = store.session_ids()?.into_iter().map(LogName::Session).collect();
        let mut outcomes = each_log([sessions, store.shared_logs()?], |log| self.push_log(store, log));
        // It was deleted since the listing.
        outcomes.retain(|(_, outcome)| !matches!(outcome, Err(Error::NotFound { .. })));
        Ok(outcomes)
    }

    /// Pulls every session, and then every route and the store's own log. One that fails stops no other.
    pub fn pull_all(&self, store: &Store) -> Result<Vec<(LogName, Result<Transfer>)>> {
        let mut outcomes =
            each_log(objects::list_logs(&self.shared.bucket)?, |log| self.pull_log(store, log));
        // It has no events: at most, a first push got as far as its blobs.
        outcomes.retain(|(_, outcome)| !matches!(outcome, Err(Error::Refused(refusal)) if refusal.code == crate::RefusalCode::NotFound));
        Ok(outcomes)
    }

    /// What this remote and its clones have sent and received so far. Poll it to show progress.
    pub fn traffic(&self) -> Traffic {
        self.shared.bucket.traffic()
    }

    fn push_log(&self, store: &Store, log: &LogName) -> Result<Transfer> {
        if let LogName::Session(id) = log {
            store.take_in_orphaned_mail(id)?;
        }
        self.send(store, log, WhenLost::Refill)
    }

    fn send(&self, store: &Store, log: &LogName, when_lost: WhenLost) -> Result<Transfer> {
        let (objects, dir) = (Objects::new(&self.shared.bucket, log), store.log_dir(log));
        let (mut known, restored) = match self.effort {
            Effort::Quick => (lock(&self.shared.pushed).get(log).cloned().unwrap_or_default(), 0),
            Effort::Verifying => (Pushed::default(), refill::remote(&objects, &dir)?),
        };
        let is_first = known.tip.is_none();
        let (transfer, tip) = push::push(&objects, &dir, known.tip, when_lost)?;
        background::push(&objects, &dir, transfer.last_sequence, &mut known.background_logs)?;
        if is_first {
            objects.sweep();
        }
        known.tip = tip.or(known.tip);
        lock(&self.shared.pushed).insert(log.clone(), known);
        Ok(Transfer { restored, ..transfer })
    }

    fn pull_log(&self, store: &Store, log: &LogName) -> Result<Transfer> {
        let objects = Objects::new(&self.shared.bucket, log);
        let mut transfer = pull::pull(&objects, store)?;
        if let LogName::Session(_) = log {
            transfer.restored = refill::local(&objects, store, self.effort)?;
            background::pull(&objects, store)?;
        }
        // Also when nothing was new, since the last pull may have been interrupted here.
        let last_erasure = store.finish_erasures(log)?;
        if let LogName::Session(id) = log
            && last_erasure.is_some_and(|erasure| transfer.has_brought(erasure))
        {
            self.erase_from_own_forks(store, id)?;
        }
        Ok(transfer)
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote").field("url", &self.shared.bucket.url("")).finish_non_exhaustive()
    }
}

/// Transfers one group of logs after the other, so that a route does not arrive before the session that it names.
fn each_log(
    groups: [Vec<LogName>; 2],
    transfer: impl Fn(&LogName) -> Result<Transfer> + Sync,
) -> Vec<(LogName, Result<Transfer>)> {
    groups.iter().flat_map(|logs| in_parallel(logs, |log| (log.clone(), transfer(log)))).collect()
}

/// Maps the items on up to [`PARALLEL`] threads, and gives the results in order.
fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    map_in_order(items, PARALLEL, items.len(), work, |results| results.collect())
}
