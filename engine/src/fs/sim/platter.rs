//! What is durable on the simulated disk, and what is waiting to be.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;

use crate::fs::MemoryFs;
use crate::fs::memory::{Contents, Folder, Node, write_into};
use crate::mutex::lock;

/// Far smaller than a real sector, so that small frames tear too.
const SECTOR_BYTES: usize = 64;

/// Numbers a file or a folder. The root is 0.
pub(super) type Inode = usize;

/// The disk behind the cache. It knows what has been synced, and which changes have not.
pub(super) struct Platter {
    inodes: Vec<Stored>,
    /// Finds an inode by the address of its node in the cache.
    by_address: HashMap<usize, Inode>,
    /// Changes to folders that no sync has covered, oldest first. The edits of one happen together or not at all.
    changes: Vec<Vec<Edit>>,
}

/// One file or folder on the disk.
struct Stored {
    /// The same thing in the cache. Holding it keeps its address from being used again.
    cached: Node,
    /// The durable names, if it is a folder.
    entries: BTreeMap<String, Inode>,
    /// The durable contents, if it is a file.
    bytes: Arc<Vec<u8>>,
    /// What was done to the file since its last sync, oldest first.
    unsynced: Vec<FileChange>,
    failed_syncs: u64,
}

pub(super) enum FileChange {
    Write { offset: usize, bytes: Vec<u8> },
    SetLen(usize),
}

/// Sets or removes one name.
struct Edit {
    folder: Inode,
    name: String,
    inode: Option<Inode>,
}

impl Platter {
    /// A platter on which all that `cache` holds is durable.
    pub fn of(cache: &MemoryFs) -> Self {
        let mut platter = Self { inodes: Vec::new(), by_address: HashMap::new(), changes: Vec::new() };
        platter.store(&cache.root());
        platter
    }

    /// The inode of a node. One that is new is durably empty.
    pub fn inode(&mut self, node: &Node) -> Inode {
        let address = match node {
            Node::File(file) => Arc::as_ptr(file).addr(),
            Node::Folder(folder) => Arc::as_ptr(folder).addr(),
        };
        *self.by_address.entry(address).or_insert_with(|| {
            self.inodes.push(Stored {
                cached: node.clone(),
                entries: BTreeMap::new(),
                bytes: Arc::default(),
                unsynced: Vec::new(),
                failed_syncs: 0,
            });
            self.inodes.len() - 1
        })
    }

    /// Makes a node durable as it is in the cache, with all that is in it.
    fn store(&mut self, node: &Node) -> Inode {
        let inode = self.inode(node);
        match node {
            Node::File(file) => self.inodes[inode].bytes = lock(&file.bytes).clone(),
            Node::Folder(folder) => {
                let entries = lock(&folder.entries)
                    .iter()
                    .map(|(name, node)| (name.clone(), self.store(node)))
                    .collect();
                self.inodes[inode].entries = entries;
            }
        }
        inode
    }

    /// Makes a path durable as it is in the cache.
    pub fn make_durable(&mut self, cache: &MemoryFs, path: &Path) -> io::Result<()> {
        self.store(&cache.node(path)?);
        let edit = self.current_entry(cache, path)?;
        self.apply_durably(edit, self.changes.len());
        Ok(())
    }

    /// The edit that makes a name on the disk what it now is in the cache.
    fn current_entry(&mut self, cache: &MemoryFs, path: &Path) -> io::Result<Edit> {
        let (folder, name) = cache.place(path)?;
        let inode = cache.node(path).ok().map(|node| self.inode(&node));
        Ok(Edit { folder: self.inode(&Node::Folder(folder)), name: name.to_owned(), inode })
    }

    /// Notes that these names have just changed in the cache, together.
    pub fn names_changed(&mut self, cache: &MemoryFs, paths: &[&Path]) -> io::Result<()> {
        let edits = paths.iter().map(|path| self.current_entry(cache, path)).collect::<io::Result<_>>()?;
        self.changes.push(edits);
        Ok(())
    }

    /// Makes every change to this folder durable. A rename between two folders becomes durable in both.
    pub fn sync_folder(&mut self, folder: Inode) {
        for index in 0..self.changes.len() {
            if self.changes[index].iter().any(|edit| edit.folder == folder) {
                for edit in std::mem::take(&mut self.changes[index]) {
                    self.apply_durably(edit, index);
                }
            }
        }
        self.changes.retain(|change| !change.is_empty());
    }

    /// Makes an edit durable. The first `before` changes are older, so their edits of the same name are dropped: a
    /// power cut must not apply them on top of this one.
    fn apply_durably(&mut self, edit: Edit, before: usize) {
        for earlier in &mut self.changes[..before] {
            earlier.retain(|earlier| (earlier.folder, &earlier.name) != (edit.folder, &edit.name));
        }
        edit.apply(&mut self.inodes[edit.folder].entries);
    }

    pub fn file_changed(&mut self, file: Inode, change: FileChange) {
        self.inodes[file].unsynced.push(change);
    }

    pub fn sync_file(&mut self, file: Inode) {
        let stored = &mut self.inodes[file];
        stored.bytes = stored.bytes_after(|| true);
        stored.unsynced.clear();
    }

    /// As on Linux, the writes that a failed sync did not save count as clean, and no later sync tries again.
    pub fn fail_sync(&mut self, file: Inode, rng: &mut Rng) {
        let stored = &mut self.inodes[file];
        let len = stored.bytes_after(|| true).len();
        stored.bytes = stored.bytes_after(biased_coin(rng));
        // Only the file's length is still waiting for a sync.
        stored.unsynced = vec![FileChange::SetLen(len)];
        stored.failed_syncs += 1;
    }

    pub fn failed_syncs(&self, file: Inode) -> u64 {
        self.inodes[file].failed_syncs
    }

    /// Draws one of the file systems that a power cut could leave.
    pub fn after_power_cut(&self, rng: &mut Rng) -> MemoryFs {
        // Each unsynced change to a folder is kept or lost. `folders` has the names of the folders that this alters.
        let mut folders: HashMap<Inode, BTreeMap<String, Inode>> = HashMap::new();
        let mut keep = biased_coin(rng);
        for edit in self.changes.iter().filter(move |_| keep()).flatten() {
            let entries =
                folders.entry(edit.folder).or_insert_with(|| self.inodes[edit.folder].entries.clone());
            edit.apply(entries);
        }
        match self.rebuild(0, &folders, &mut HashMap::new(), rng) {
            Node::Folder(root) => MemoryFs::with_root(root),
            Node::File(_) => unreachable!("the root is a folder"),
        }
    }

    /// Builds an inode and all below it for the new file system. `built` keeps hard links as one file.
    fn rebuild(
        &self,
        inode: Inode,
        folders: &HashMap<Inode, BTreeMap<String, Inode>>,
        built: &mut HashMap<Inode, Node>,
        rng: &mut Rng,
    ) -> Node {
        if let Some(linked) = built.get(&inode) {
            return linked.clone();
        }
        let stored = &self.inodes[inode];
        let node = match stored.cached {
            Node::File(_) => {
                let file = Contents::default();
                *lock(&file.bytes) = stored.bytes_after(biased_coin(rng));
                Node::File(Arc::new(file))
            }
            Node::Folder(_) => {
                let entries = folders.get(&inode).unwrap_or(&stored.entries).iter();
                let entries =
                    entries.map(|(name, &child)| (name.clone(), self.rebuild(child, folders, built, rng)));
                Node::Folder(Arc::new(Folder { entries: entries.collect::<BTreeMap<_, _>>().into() }))
            }
        };
        built.insert(inode, node.clone());
        node
    }
}

impl Edit {
    fn apply(&self, entries: &mut BTreeMap<String, Inode>) {
        match self.inode {
            Some(inode) => entries.insert(self.name.clone(), inode),
            None => entries.remove(&self.name),
        };
    }
}

impl Stored {
    /// The file's bytes if those of its unsynced sectors and lengths that `keep` picks reach the disk.
    fn bytes_after(&self, mut keep: impl FnMut() -> bool) -> Arc<Vec<u8>> {
        let mut result = self.bytes.clone();
        for change in &self.unsynced {
            let contents = Arc::make_mut(&mut result);
            match change {
                FileChange::SetLen(len) if keep() => contents.resize(*len, 0),
                FileChange::SetLen(_) => {}
                FileChange::Write { offset, bytes } => {
                    let mut start = *offset;
                    let end = offset + bytes.len();
                    if keep() {
                        // A file can grow although none of the bytes arrive.
                        write_into(contents, &[], end);
                    }
                    // Each sector that the write touches arrives or not on its own.
                    while start < end {
                        let stop = end.min((start + 1).next_multiple_of(SECTOR_BYTES));
                        if keep() {
                            write_into(contents, &bytes[start - offset..stop - offset], start);
                        }
                        start = stop;
                    }
                }
            }
        }
        result
    }
}

/// A coin whose bias is itself drawn, because "none", "all" and "all but one" find what a fair one misses.
fn biased_coin(rng: &mut Rng) -> impl FnMut() -> bool {
    let tenths = [0, 5, 5, 9, 10][rng.u8(..5) as usize];
    move || rng.u8(..10) < tenths
}
