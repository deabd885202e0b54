//! The choices that are made when a store is opened. None of them is stored.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fmt, io};

use super::{Layout, Shared, Store, Tie};
use crate::fs::{Dir, DiskFs, Fs, MemoryFs};
use crate::goals::NoticeTemplates;
use crate::{Durability, Error, Result, Timestamp, log};

const MAX_SEGMENT_BYTES: u64 = 1 << 30;

/// How to open a [`Store`].
///
/// ```
/// # use sessionlog::{Durability, Store, Timestamp};
/// let store = Store::options().durability(Durability::Written).clock(|| Timestamp(42)).in_memory();
/// assert_eq!(store.open_or_create("s", "/w")?.state().catalog.created_at, Timestamp(42));
/// # Ok::<(), sessionlog::Error>(())
/// ```
#[derive(Clone)]
pub struct StoreOptions {
    pub(super) log: log::Config,
    pub(super) clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    pub(super) read_only: bool,
    pub(super) threads: usize,
    pub(super) notice_templates: NoticeTemplates,
    pub(crate) tie: Option<Arc<dyn Tie>>,
}

impl Default for StoreOptions {
    fn default() -> Self {
        // Each `RandomState` has a new key, derived from the system's random source.
        let random = Arc::new(|| RandomState::new().hash_one(()));
        let log =
            log::Config { durability: Durability::Synced, segment_bytes: 4 << 20, zeros_ahead: true, random };
        Self {
            log,
            clock: Arc::new(system_time),
            read_only: false,
            threads: 1,
            notice_templates: NoticeTemplates::default(),
            tie: None,
        }
    }
}

impl StoreOptions {
    /// Sets when an append counts as done. The default is [`Durability::Synced`].
    #[must_use]
    pub fn durability(mut self, durability: Durability) -> Self {
        self.log.durability = durability;
        self
    }

    /// Sets the size at which a segment is sealed, up to 1 GiB. The default is 4 MiB. A fork copies at most
    /// one segment, and opening a session checks about one.
    #[must_use]
    pub fn segment_bytes(mut self, bytes: u64) -> Self {
        self.log.segment_bytes = bytes.min(MAX_SEGMENT_BYTES);
        self
    }

    /// Replaces the system clock, which gives events their time. It never affects their order.
    #[must_use]
    pub fn clock(self, clock: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    /// Replaces the source of random numbers for word ids and checksum salts.
    #[must_use]
    pub fn rng(mut self, rng: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        self.log.random = Arc::new(rng);
        self
    }

    /// Replaces the wording of the goal notices in a session's model context.
    #[must_use]
    pub fn notice_templates(self, notice_templates: NoticeTemplates) -> Self {
        Self { notice_templates, ..self }
    }

    /// Makes every call that would write fail as `forbidden`. Reading never writes in any case.
    #[must_use]
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Lets [`verify`](Store::verify), and the audit's questions about a whole store, use this many threads. The
    /// default is 1: all work is done on the caller's.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: threads.max(1), ..self }
    }

    /// Opens the store in this folder, as [`Store::open`] does.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the path is empty or names a file.
    pub fn open(self, path: impl AsRef<Path>) -> Result<Store> {
        let path = path.as_ref();
        // The path is fixed now, because agents change their working directory.
        let absolute =
            if path.is_file() { Err(io::ErrorKind::NotADirectory.into()) } else { std::path::absolute(path) };
        let absolute =
            absolute.map_err(|cause| Error::Io { action: "open the store", path: path.to_owned(), cause })?;
        Ok(self.on(Arc::new(DiskFs), absolute))
    }

    /// Makes an empty store in memory, as [`Store::in_memory`] does.
    pub fn in_memory(self) -> Store {
        self.on(Arc::new(MemoryFs::default()), "/memory".into())
    }

    pub(crate) fn on(self, fs: Arc<dyn Fs>, path: PathBuf) -> Store {
        Store(Arc::new(Shared {
            layout: Layout::new(Dir::new(fs, path)),
            options: self,
            hub: Default::default(),
            open_rows: Default::default(),
        }))
    }
}

impl fmt::Debug for StoreOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreOptions")
            .field("durability", &self.log.durability)
            .field("segment_bytes", &self.log.segment_bytes)
            .field("read_only", &self.read_only)
            .finish_non_exhaustive()
    }
}

fn system_time() -> Timestamp {
    Timestamp(0).saturating_add(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}
