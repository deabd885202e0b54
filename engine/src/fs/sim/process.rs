//! The simulated disk as one process sees it: each call is counted, may meet a fault, and goes to the cache.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use super::platter::{FileChange, Inode};
use super::windows::{Handle, Purpose};
use super::{DiskCall, DiskFault, SimDisk, State};
use crate::fs::{Access, Contention, Fs, LockGuard, Mapping, RawFile, Rules, SyncPoint};
use crate::mutex::lock;

#[derive(Clone)]
pub(super) struct Process {
    pub disk: SimDisk,
    pub generation: u64,
}

fn failure(fault: DiskFault) -> io::Error {
    match fault {
        DiskFault::Kill => io::Error::other("the simulated process is dead"),
        DiskFault::Error => io::Error::other("a simulated I/O error"),
        DiskFault::Full => ErrorKind::StorageFull.into(),
    }
}

impl Process {
    /// Makes a call. `act` is told of the fault that it meets, which is `Full` for as long as the disk is.
    fn call<T>(
        &self,
        call: DiskCall,
        act: impl FnOnce(&mut State, Option<DiskFault>) -> io::Result<T>,
    ) -> io::Result<T> {
        let state = &mut *lock(&self.disk.0);
        if state.generation != self.generation {
            return Err(failure(DiskFault::Kill));
        }
        let index = state.calls.len();
        state.calls.push(call);
        let fault = state.planned.take_if(|(due, _)| *due == index).map(|(_, fault)| fault);
        if fault.is_some() {
            state.struck = fault;
        }
        if fault == Some(DiskFault::Full) {
            state.full = true;
        }
        let result = act(state, fault.or(state.full.then_some(DiskFault::Full)));
        // The power could fail right after any change.
        if !call.only_reads() && result.is_ok() && state.cuts.is_some() {
            let cut = state.after_power_cut();
            state.cuts.get_or_insert_default().push(cut);
        }
        if fault == Some(DiskFault::Kill) {
            state.kill();
        }
        result
    }

    /// Makes a call that needs no space, and that a fault stops before it has any effect.
    fn atomic<T>(&self, call: DiskCall, act: impl FnOnce(&mut State) -> io::Result<T>) -> io::Result<T> {
        self.call(call, |state, fault| match fault {
            None | Some(DiskFault::Full) => act(state),
            Some(fault) => Err(failure(fault)),
        })
    }

    /// Makes a call that adds the name `path`, which takes space.
    fn add_name(&self, path: &Path, add: impl FnOnce(&State) -> io::Result<()>) -> io::Result<()> {
        self.atomic(DiskCall::Write, |state| {
            if state.full && state.cache.node(path).is_err() {
                return Err(failure(DiskFault::Full));
            }
            state.check_name(path)?;
            add(state)?;
            state.platter.names_changed(&state.cache, &[path])
        })
    }

    fn create_if_absent(&self, path: &Path) -> io::Result<bool> {
        let absent = lock(&self.disk.0).cache.node(path).is_err();
        if absent {
            self.add_name(path, |state| state.cache.open(path, Access::Create).map(drop))?;
        }
        Ok(absent)
    }
}

impl State {
    fn check_name(&self, path: &Path) -> io::Result<()> {
        self.on_windows(|windows| windows.check_name(&self.cache, path))
    }

    fn inode_at(&mut self, path: &Path) -> io::Result<Inode> {
        // A name that exists was checked when it was made.
        let node = self.cache.node(path).or_else(|error| self.check_name(path).and(Err(error)))?;
        Ok(self.platter.inode(&node))
    }

    /// Notes that a file is in use, for as long as the result lives.
    fn note_open(&mut self, handle: Handle) -> Arc<Handle> {
        let handle = Arc::new(handle);
        if let Some(windows) = &mut self.windows {
            windows.opened(&handle);
        }
        handle
    }
}

impl Fs for Process {
    fn rules(&self) -> Rules {
        if lock(&self.disk.0).windows.is_some() { Rules::Windows } else { Rules::Unix }
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn RawFile>> {
        let must_empty = access == Access::Create && !self.create_if_absent(path)?;
        let file = self.atomic(DiskCall::Read, |state| {
            let inode = state.inode_at(path)?;
            let cached = state.cache.open(path, Access::Write)?;
            Ok(OpenFile {
                process: self.clone(),
                cached,
                handle: state.note_open(Handle {
                    path: path.to_owned(),
                    inode,
                    purpose: Purpose::File(access),
                }),
                failed_syncs: state.platter.failed_syncs(inode),
            })
        })?;
        if must_empty {
            file.set_len(0)?;
        }
        Ok(Box::new(file))
    }

    fn len(&self, path: &Path) -> io::Result<u64> {
        self.atomic(DiskCall::Read, |state| {
            state.cache.len(path).or_else(|error| state.check_name(path).and(Err(error)))
        })
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        self.atomic(DiskCall::Read, |state| state.cache.list(path))
    }

    fn list_folders(&self, path: &Path) -> io::Result<Vec<String>> {
        self.atomic(DiskCall::Read, |state| state.cache.list_folders(path))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.add_name(path, |state| state.cache.create_dir(path))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.atomic(DiskCall::Write, |state| {
            state.on_windows(|windows| windows.check_rename(&state.cache, from, to))?;
            state.cache.rename(from, to)?;
            state.platter.names_changed(&state.cache, &[from, to])
        })
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.add_name(to, |state| {
            if state.has_hard_links { state.cache.link(from, to) } else { Err(ErrorKind::Unsupported.into()) }
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.atomic(DiskCall::Write, |state| {
            let inode = state.inode_at(path)?;
            state.on_windows(|windows| windows.check_not_mapped(inode))?;
            state.cache.remove(path)?;
            state.platter.names_changed(&state.cache, &[path])
        })
    }

    fn sync_dir(&self, path: &Path, point: SyncPoint) -> io::Result<()> {
        self.atomic(DiskCall::Sync(point), |state| {
            let folder = state.platter.inode(&state.cache.node(path)?);
            if state.ignored != Some(point) {
                state.platter.sync_folder(folder);
            }
            Ok(())
        })
    }

    fn lock(&self, path: &Path, contention: Contention) -> io::Result<LockGuard> {
        self.create_if_absent(path)?;
        // Waiting for the lock must not hold up the disk.
        let guard = self.atomic(DiskCall::Read, |state| Ok(state.cache.clone()))?.lock(path, contention)?;
        // The disk keeps the guard, so that it can free the locks of a process that it kills.
        let mut state = lock(&self.disk.0);
        if state.generation != self.generation {
            return Err(failure(DiskFault::Kill));
        }
        let inode = state.inode_at(path)?;
        let handle = state.note_open(Handle { path: path.to_owned(), inode, purpose: Purpose::Lock });
        state.locks.push(Some(guard));
        Ok(Box::new(HeldLock { disk: self.disk.clone(), index: state.locks.len() - 1, _handle: handle }))
    }
}

struct HeldLock {
    disk: SimDisk,
    index: usize,
    _handle: Arc<Handle>,
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        lock(&self.disk.0).locks[self.index] = None;
    }
}

struct OpenFile {
    process: Process,
    cached: Box<dyn RawFile>,
    handle: Arc<Handle>,
    /// How many syncs of the file had failed when it was opened. Later failures are reported here too.
    failed_syncs: u64,
}

impl RawFile for OpenFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.process.atomic(DiskCall::Read, |state| {
            state.on_windows(|windows| windows.check_not_locked(self.handle.inode))?;
            self.cached.read_at(buffer, offset)
        })
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.process.call(DiskCall::Write, |state, fault| {
            state.on_windows(|windows| windows.check_not_locked(self.handle.inode))?;
            // A full disk still takes a write that needs no new space.
            let grows = offset + bytes.len() as u64 > self.cached.len()?;
            let fault = fault.filter(|fault| grows || *fault != DiskFault::Full);
            // A fault cuts the write anywhere. Without one, every sixteenth write is short.
            let len = match fault {
                Some(_) => state.rng.u64(..=bytes.len() as u64) as usize,
                None if state.rng.u8(..16) == 0 => bytes.len().div_ceil(2),
                None => bytes.len(),
            };
            if len > 0 {
                self.cached.write_at(&bytes[..len], offset)?;
                let change = FileChange::Write { offset: offset as usize, bytes: bytes[..len].to_vec() };
                state.platter.file_changed(self.handle.inode, change);
            }
            fault.map_or(Ok(len), |fault| Err(failure(fault)))
        })
    }

    fn len(&self) -> io::Result<u64> {
        self.process.atomic(DiskCall::Read, |_| self.cached.len())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.process.atomic(DiskCall::Write, |state| {
            state.on_windows(|windows| windows.check_not_mapped(self.handle.inode))?;
            state.platter.file_changed(self.handle.inode, FileChange::SetLen(len as usize));
            self.cached.set_len(len)
        })
    }

    fn sync(&self, point: SyncPoint) -> io::Result<()> {
        self.process.call(DiskCall::Sync(point), |state, fault| {
            state.on_windows(|windows| windows.check_sync(&self.handle))?;
            match fault {
                Some(DiskFault::Kill) => return Err(failure(DiskFault::Kill)),
                Some(DiskFault::Error) => state.platter.fail_sync(self.handle.inode, &mut state.rng),
                _ if state.ignored == Some(point) => {}
                _ => state.platter.sync_file(self.handle.inode),
            }
            if state.platter.failed_syncs(self.handle.inode) == self.failed_syncs {
                Ok(())
            } else {
                Err(failure(DiskFault::Error))
            }
        })
    }

    fn map(&self) -> io::Result<Mapping> {
        self.process.atomic(DiskCall::Map, |state| {
            let Handle { path, inode, .. } = &*self.handle;
            let handle =
                state.note_open(Handle { path: path.clone(), inode: *inode, purpose: Purpose::Mapping });
            Ok(Box::new(MappedFile { bytes: self.cached.map()?, _handle: handle }) as Mapping)
        })
    }
}

/// A mapping keeps its file in use even after the file has been closed.
struct MappedFile {
    bytes: Mapping,
    _handle: Arc<Handle>,
}

impl AsRef<[u8]> for MappedFile {
    fn as_ref(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }
}
