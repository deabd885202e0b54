//! A folder of sessions.

mod claim;
mod file_locks;
mod folder_names;
mod fork;
mod fork_titles;
mod layout;
mod links;
mod listing;
mod log_name;
mod opening;
mod options;
mod purge;
mod repair;
mod shared_log;
mod tie;
mod verify;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub use self::claim::Claim;
pub use self::file_locks::FileLock;
pub use self::fork::ForkOptions;
use self::layout::Layout;
pub(crate) use self::layout::session_of_folder;
use self::listing::OpenRows;
pub(crate) use self::listing::save_summary;
pub use self::listing::{Archived, ListCursor, ListQuery, ListedSession, Listing};
pub use self::log_name::LogName;
pub(crate) use self::opening::until_unlocked;
pub use self::options::StoreOptions;
#[cfg(feature = "remote")]
pub(crate) use self::purge::PULLED;
pub use self::purge::{PurgeReport, Purged};
pub use self::repair::RepairReport;
pub(crate) use self::tie::Tie;
pub use self::verify::{VerifyReport, Warning};
use crate::agent::resolve_path;
use crate::fs::Dir;
use crate::goals::NoticeTemplates;
use crate::log::{self, Staging};
use crate::permissions::Machine;
use crate::session::{SessionConfigured, word_id};
use crate::watch::{Channel, Hub};
use crate::{Batch, Error, Filter, Reader, RefusalCode, Result, Session, SessionId, Timestamp, Watch};

/// Whether a command that removes or replaces data really does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ApplyMode {
    /// Report what would be done, and change no byte.
    DryRun,
    /// Do it.
    Apply,
}

/// A folder of sessions, which any number of threads and processes may use at once.
///
/// The store itself has no lock and no index: each session is a folder of its own, with its own lock. Clones
/// are cheap, and share their [watchers](Self::watch).
///
/// Methods take a session's id as any string, and refuse one that is no [`SessionId`] as `invalid`. Any that
/// touches the disk can fail with [`Error::Io`].
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    layout: Layout,
    options: StoreOptions,
    hub: Hub,
    open_rows: Mutex<OpenRows>,
}

impl Store {
    /// The store in this folder, with the default [options](Self::options). Nothing is created until the first
    /// write, and a folder that does not exist reads as an empty store.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the path is empty or names a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(path)
    }

    /// A store that lives in memory until its last clone and handle are dropped. It runs the same code.
    pub fn in_memory() -> Self {
        Self::options().in_memory()
    }

    /// Chooses the durability, the clock and more, before opening.
    pub fn options() -> StoreOptions {
        StoreOptions::default()
    }

    /// The store's folder.
    pub fn path(&self) -> &Path {
        self.0.layout.root.path()
    }

    /// This machine as the gate sees it for a session in this workspace: with links followed, and the store protected.
    pub fn machine(&self, workspace_root: &str) -> Machine {
        let machine = Machine::default()
            .home(std::env::home_dir().and_then(|home| home.into_os_string().into_string().ok()))
            .follow_links(|path| resolve_path(path, "/").ok().filter(|_| Path::new(path).is_absolute()));
        let folders = self.0.layout.own_folders(Path::new(workspace_root));
        folders.iter().fold(machine, |machine, folder| machine.protect(folder.to_string_lossy()))
    }

    /// How many threads long work on it [may use](StoreOptions::threads).
    #[doc(hidden)]
    pub fn threads(&self) -> usize {
        self.0.options.threads
    }

    /// The time by the store's clock.
    pub fn now(&self) -> Timestamp {
        (self.0.options.clock)()
    }

    /// Creates a session. `first` must start with `session_configured`.
    ///
    /// ```
    /// # use sessionlog::{Store, session::SessionConfigured};
    /// let session = Store::in_memory().create("fix-ci", [SessionConfigured::new("/work").project_id("shop")])?;
    /// # Ok::<(), sessionlog::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Exists`], also for all but one of several that race, or [`Error::Refused`].
    ///
    /// # Durability
    ///
    /// The session appears by one rename, with the batch in it, and survives a power cut on return.
    pub fn create(&self, id: impl AsRef<str>, first: impl Into<Batch>) -> Result<Session> {
        let id = SessionId::new(id.as_ref())?;
        self.ensure_absent(&id)?;
        self.claim_on_remote(Session::create(self, id, first.into())?)
    }

    /// Creates a session under a free id such as `brisk-amber-heron`.
    ///
    /// # Errors and durability
    ///
    /// As for [`create`](Self::create), but never [`Error::Exists`].
    pub fn create_with_word_id(&self, first: impl Into<Batch>) -> Result<Session> {
        let first = first.into();
        self.claim_word_id(&mut |id| self.claim_on_remote(Session::create(self, id, first.clone())?))
    }

    /// Opens a session, or creates it with this workspace root, [resolved](resolve_path). An existing session
    /// keeps its own settings.
    ///
    /// # Errors
    ///
    /// As for [`open_session`](Self::open_session), and [`Error::Io`] if the root cannot be resolved.
    pub fn open_or_create(&self, id: impl AsRef<str>, workspace_root: impl AsRef<Path>) -> Result<Session> {
        let root = || match workspace_root.as_ref() {
            blank if blank.as_os_str().is_empty() => Ok(String::new()),
            root => resolve_path(root, ".").map_err(|cause| Error::Io {
                action: "resolve",
                path: root.into(),
                cause,
            }),
        };
        loop {
            match self.open_session(&id) {
                Err(Error::NotFound { .. }) => {}
                other => return other,
            }
            match self.create(&id, [SessionConfigured::new(root()?)]) {
                Err(Error::Exists { .. }) => {}
                other => return other,
            }
        }
    }

    /// Reads a session without taking its lock.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`].
    pub fn reader(&self, id: impl AsRef<str>) -> Result<Reader> {
        let reader = self.reader_unchecked(SessionId::new(id.as_ref())?);
        if reader.dir.exists()? { Ok(reader) } else { Err(Error::NotFound { session: reader.id }) }
    }

    /// The id of every session, in order, without reading any. For more about each, see [`list`](Self::list).
    pub fn session_ids(&self) -> Result<Vec<SessionId>> {
        self.0.layout.session_ids()
    }

    /// The folders among the sessions that every listing passes over, because their names stand for no id. One may be
    /// a session that was restored as `Backup` or `s (copy)`. Give it a lowercase name to use it.
    pub fn stray_folders(&self) -> Result<Vec<PathBuf>> {
        self.0.layout.stray_folders()
    }

    /// Follows a session, which need not exist yet, whichever process writes it.
    ///
    /// ```
    /// # use sessionlog::{Filter, Seq, Store, tasks::TaskCreated};
    /// # let store = Store::in_memory();
    /// let mut watch = store.watch("s", Filter::new().after(Seq(0)))?;
    /// std::thread::spawn(move || store.open_or_create("s", "/w")?.append(TaskCreated::new("Build")));
    /// assert_eq!(watch.next().unwrap()?.sequence, Seq(1));
    /// # Ok::<(), sessionlog::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of a [`Reader`], except [`Error::NotFound`].
    pub fn watch(&self, id: impl AsRef<str>, filter: Filter) -> Result<Watch> {
        let id = SessionId::new(id.as_ref())?;
        Watch::open(self.0.layout.session(&id), self.channel(&id), filter)
    }

    /// Deletes a session with its snapshots and artifacts, ends its watches, and says whether there was one.
    /// Its forks and sub-agents stay. A damaged session can be deleted too, and a blank id is a no-op.
    ///
    /// # Errors
    ///
    /// [`Error::Locked`] while a [`Session`] has it, in this process or another. On Windows, [`Error::Io`] while a
    /// [lease](crate::agent::Lease) on it is held, or another program keeps one of its files open.
    ///
    /// # Durability
    ///
    /// The session goes by one rename, and a power cut after this returns does not bring it back.
    pub fn delete(&self, id: impl AsRef<str>) -> Result<bool> {
        if id.as_ref().trim().is_empty() {
            return Ok(false);
        }
        let id = SessionId::new(id.as_ref())?;
        let lock = match self.lock(&id) {
            // An earlier try may have died after its rename.
            Err(Error::NotFound { .. }) => return self.sweep().map(|()| false),
            other => other?,
        };
        self.staging()?.delete(lock)?;
        self.unlink_children(&id);
        self.channel(&id).deleted();
        Ok(true)
    }

    /// Tries word ids until `create` does not find one taken: nine draws, and then the last with `-2`, `-3`...
    fn claim_word_id(&self, create: &mut dyn FnMut(SessionId) -> Result<Session>) -> Result<Session> {
        const DRAWS: u64 = 9;
        let (mut words, mut tries) = (String::new(), 0);
        loop {
            tries += 1;
            if tries <= DRAWS {
                words = word_id(self.random());
            }
            let id = SessionId::new(if tries <= DRAWS {
                words.clone()
            } else {
                format!("{words}-{}", tries - DRAWS + 1)
            })?;
            match self.ensure_absent(&id).and_then(|()| create(id)) {
                Err(Error::Exists { .. }) => {}
                other => return other,
            }
        }
    }

    /// Saves the work of building a session that cannot appear. The rename is what really decides.
    fn ensure_absent(&self, id: &SessionId) -> Result<()> {
        if self.0.layout.session(id).exists()? { Err(Error::Exists { session: id.clone() }) } else { Ok(()) }
    }

    pub(crate) fn ensure_writable(&self) -> Result<()> {
        if self.0.options.read_only {
            return Err(Error::refused(RefusalCode::Forbidden, "the store was opened read-only"));
        }
        Ok(())
    }

    /// Where new logs are built. The first call creates the store's folders.
    pub(crate) fn staging(&self) -> Result<Staging<'_>> {
        self.ensure_writable()?;
        self.0.layout.staging(self.config())
    }

    pub(crate) fn root(&self) -> &Dir {
        &self.0.layout.root
    }

    /// Removes what interrupted deletions and forks left behind.
    pub(crate) fn sweep(&self) -> Result<()> {
        self.ensure_writable()?;
        self.0.layout.sweep(self.config())
    }

    /// The same, so that no power cut brings any of it back. It fails if something cannot be removed.
    pub(crate) fn sweep_for_good(&self) -> Result<()> {
        self.ensure_writable()?;
        self.0.layout.sweep_for_good(self.config())
    }

    pub(crate) fn random(&self) -> u64 {
        (self.config().random)()
    }

    pub(crate) fn config(&self) -> &log::Config {
        &self.0.options.log
    }

    pub(crate) fn notice_templates(&self) -> &NoticeTemplates {
        &self.0.options.notice_templates
    }

    pub(crate) fn channel(&self, id: &SessionId) -> Arc<Channel> {
        self.0.hub.channel(id)
    }

    pub(crate) fn reader_unchecked(&self, id: SessionId) -> Reader {
        let dir = self.0.layout.session(&id);
        Reader::new(id, dir)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("path", &self.path()).field("options", &self.0.options).finish()
    }
}
