//! A simulated disk. A [`MemoryFs`] is its page cache, and the [`Platter`] is what a power cut would leave.

mod platter;
mod process;
mod windows;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use fastrand::Rng;

use self::platter::Platter;
use self::process::Process;
use self::windows::Windows;
use super::memory::Node;
use super::{Access, Fs, LockGuard, MemoryFs, SyncPoint};
use crate::mutex::lock;
use crate::{Store, StoreOptions};

/// What goes wrong at one call to a [`SimDisk`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DiskFault {
    /// The process dies, as by [`SimDisk::kill`]. A write may be left half done.
    Kill,
    /// This one call fails. A write may be left half done. After a failed sync, what was written still reads
    /// back, but some of it never reaches the disk, even if a later sync succeeds.
    Error,
    /// The disk is full from this call until [`SimDisk::heal`]: whatever needs more space fails.
    Full,
}

/// What a call to a [`SimDisk`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum DiskCall {
    /// Changes nothing.
    Read,
    /// Maps a file, and changes nothing.
    Map,
    /// Changes a file or a folder.
    Write,
    /// Syncs a file or a folder.
    Sync(SyncPoint),
}

#[doc(hidden)]
impl DiskCall {
    /// Whether it changes nothing.
    pub fn only_reads(self) -> bool {
        matches!(self, Self::Read | Self::Map)
    }
}

/// A disk in memory that fails on request, and shows what a power cut would leave.
///
/// Killing a process leaves the system's cache intact, so it cannot show a missing sync. This can. On a power cut,
/// each 64-byte sector that was written since its file was synced is kept or lost on its own, and so is each
/// change of a file's length and each change to a folder since that was synced. Writes are sometimes short. The
/// seed decides all of it, so a run that uses one thread can be repeated.
///
/// ```
/// use sessionlog::tasks::TaskCreated;
/// use sessionlog::testkit::SimDisk;
/// use sessionlog::Store;
///
/// let disk = SimDisk::new(7);
/// let mut session = disk.store(Store::options()).open_or_create("s", "/w")?;
/// let (appended, cuts) = disk.power_cuts_during(|| session.append_batch([TaskCreated::new("a"), TaskCreated::new("b")]));
/// appended?;
///
/// let tasks = |disk: &SimDisk| disk.store(Store::options()).open_session("s").unwrap().state().tasks.iter().count();
/// assert!(cuts.iter().all(|cut| [0, 2].contains(&tasks(cut)))); // whole or absent
/// assert_eq!(tasks(&disk.after_power_cut()), 2); // acknowledged, so it is there
/// # Ok::<(), sessionlog::Error>(())
/// ```
#[derive(Clone)]
pub struct SimDisk(Arc<Mutex<State>>);

struct State {
    cache: Arc<MemoryFs>,
    platter: Platter,
    /// Set if the disk follows the rules of Windows.
    windows: Option<Windows>,
    /// Decides what happens to calls.
    rng: Rng,
    /// Decides what power cuts leave. It is separate, so that looking at one does not change what happens next.
    cut_rng: Rng,
    /// Counts kills. A store of an earlier generation is dead.
    generation: u64,
    /// The locks that live stores hold. A slot is emptied when its lock is released.
    locks: Vec<Option<LockGuard>>,
    calls: Vec<DiskCall>,
    /// A fault, and the index of the call that it waits for.
    planned: Option<(usize, DiskFault)>,
    /// The last fault that happened since the disk was healed.
    struck: Option<DiskFault>,
    full: bool,
    ignored: Option<SyncPoint>,
    has_hard_links: bool,
    /// While they are being collected, one disk after a power cut for each change so far.
    cuts: Option<Vec<SimDisk>>,
}

impl SimDisk {
    /// An empty disk.
    pub fn new(seed: u64) -> Self {
        Self::holding(MemoryFs::default(), None, seed)
    }

    /// An empty disk that refuses what Windows refuses, such as renaming a folder that holds an open file. On it the
    /// engine works as it does on Windows, whatever system the test runs on.
    pub fn with_windows_rules(seed: u64) -> Self {
        Self::holding(MemoryFs::default(), Some(Windows::default()), seed)
    }

    fn holding(cache: MemoryFs, windows: Option<Windows>, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self(Arc::new(Mutex::new(State {
            platter: Platter::of(&cache),
            cache: Arc::new(cache),
            windows,
            cut_rng: rng.fork(),
            rng,
            generation: 0,
            locks: Vec::new(),
            calls: Vec::new(),
            planned: None,
            struck: None,
            full: false,
            ignored: None,
            has_hard_links: true,
            cuts: None,
        })))
    }

    /// Opens the one store that the disk has, as a new process would.
    pub fn store(&self, options: StoreOptions) -> Store {
        options.on(self.process(), "/simulated".into())
    }

    fn process(&self) -> Arc<Process> {
        Arc::new(Process { disk: self.clone(), generation: lock(&self.0).generation })
    }

    /// Every call that the disk has had, in order.
    #[doc(hidden)]
    pub fn calls(&self) -> Vec<DiskCall> {
        lock(&self.0).calls.clone()
    }

    /// Lets `calls` more calls pass, and makes the next one meet `fault`.
    pub fn fail_after(&self, calls: usize, fault: DiskFault) {
        let mut state = lock(&self.0);
        state.planned = Some((state.calls.len().saturating_add(calls), fault));
    }

    /// Gives space back and drops a fault that is still waiting. Returns the one that struck since the last time.
    pub fn heal(&self) -> Option<DiskFault> {
        let mut state = lock(&self.0);
        state.planned = None;
        state.full = false;
        state.struck.take()
    }

    /// Kills every store that is open on the disk: their locks are freed, and all their later calls fail. What
    /// they wrote can still be read, but is no more durable than it was.
    pub fn kill(&self) {
        lock(&self.0).kill();
    }

    /// A new disk with what might be left if the power failed now. Each call draws another outcome.
    #[must_use]
    pub fn after_power_cut(&self) -> Self {
        lock(&self.0).after_power_cut()
    }

    /// Runs `work`, and also returns a disk [after a power cut](Self::after_power_cut) for each change and each
    /// sync that it made.
    pub fn power_cuts_during<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<Self>) {
        lock(&self.0).cuts = Some(Vec::new());
        let result = work();
        (result, lock(&self.0).cuts.take().unwrap_or_default())
    }

    /// Makes the engine's syncs at one place do nothing, to show that a test would notice if they were missing.
    #[doc(hidden)]
    pub fn ignore(&self, point: SyncPoint) {
        lock(&self.0).ignored = Some(point);
    }

    /// Makes hard links fail, as they do on some file systems.
    pub fn forbid_links(&self) {
        lock(&self.0).has_hard_links = false;
    }

    /// The path and the bytes of every file under a folder, in order. This is no call, and meets no fault.
    pub fn files(&self, folder: impl AsRef<Path>) -> Vec<(PathBuf, Vec<u8>)> {
        fn collect(path: PathBuf, node: &Node, files: &mut Vec<(PathBuf, Vec<u8>)>) {
            match node {
                Node::File(file) => files.push((path, lock(&file.bytes).to_vec())),
                Node::Folder(folder) => {
                    for (name, node) in lock(&folder.entries).iter() {
                        collect(path.join(name), node, files);
                    }
                }
            }
        }
        let mut files = Vec::new();
        if let Ok(node) = lock(&self.0).cache.node(folder.as_ref()) {
            collect(folder.as_ref().to_owned(), &node, &mut files);
        }
        files
    }

    /// Durably puts other bytes in place of a file, as damage would. Other links to the file keep the old ones.
    ///
    /// # Errors
    ///
    /// `NotFound` if there is no such file.
    pub fn damage(&self, path: impl AsRef<Path>, bytes: &[u8]) -> std::io::Result<()> {
        let path = path.as_ref();
        let state = &mut *lock(&self.0);
        state.cache.remove(path)?;
        state.cache.open(path, Access::Create)?.write_at(bytes, 0)?;
        state.platter.make_durable(&state.cache, path)
    }
}

impl State {
    fn kill(&mut self) {
        self.generation += 1;
        self.locks.fill_with(|| None);
        if let Some(windows) = &mut self.windows {
            windows.close_all();
        }
    }

    /// Applies a rule of Windows, if the disk follows them.
    fn on_windows(&self, check: impl FnOnce(&Windows) -> std::io::Result<()>) -> std::io::Result<()> {
        self.windows.as_ref().map_or(Ok(()), check)
    }

    fn after_power_cut(&mut self) -> SimDisk {
        let files = self.platter.after_power_cut(&mut self.cut_rng);
        let windows = self.windows.is_some().then(Windows::default);
        SimDisk::holding(files, windows, self.cut_rng.u64(..))
    }
}

impl fmt::Debug for SimDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.files("/").iter().map(|(path, bytes)| (path, bytes.len()))).finish()
    }
}
