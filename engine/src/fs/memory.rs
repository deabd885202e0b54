//! A file system in memory. The simulated disk uses one as its page cache.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Component, Path};
use std::sync::{Arc, Condvar, Mutex};

use super::{Access, Contention, Fs, LockGuard, Mapping, RawFile, Rules, SyncPoint};
use crate::mutex::{lock, wait_while};

#[derive(Default)]
pub(crate) struct MemoryFs {
    root: Arc<Folder>,
    /// Held while names are looked up or changed, which makes a rename atomic.
    names: Mutex<()>,
}

/// A file or a folder. Clones are the same one, as hard links are.
#[derive(Clone)]
pub(crate) enum Node {
    File(Arc<Contents>),
    Folder(Arc<Folder>),
}

#[derive(Default)]
pub(crate) struct Folder {
    pub entries: Mutex<BTreeMap<String, Node>>,
}

#[derive(Default)]
pub(crate) struct Contents {
    /// Shared with mappings, and copied if it is written while one exists.
    pub bytes: Mutex<Arc<Vec<u8>>>,
    locked: Mutex<bool>,
    unlocked: Condvar,
}

impl MemoryFs {
    #[cfg(feature = "testkit")]
    pub fn with_root(root: Arc<Folder>) -> Self {
        Self { root, names: Mutex::default() }
    }

    pub fn root(&self) -> Node {
        Node::Folder(self.root.clone())
    }

    /// What `path` names.
    pub fn node(&self, path: &Path) -> io::Result<Node> {
        let mut node = self.root();
        for component in path.components() {
            if let Component::Normal(name) = component {
                node = node.into_folder()?.get(&name.to_string_lossy())?;
            }
        }
        Ok(node)
    }

    /// The folder that holds `path`, and the name in it.
    pub fn place<'a>(&self, path: &'a Path) -> io::Result<(Arc<Folder>, &'a str)> {
        // Only the root has no name, and whoever tries to make that is told that it exists.
        let name = path.file_name().and_then(|name| name.to_str()).ok_or(ErrorKind::AlreadyExists)?;
        Ok((self.node(path.parent().unwrap_or(path))?.into_folder()?, name))
    }

    fn add(&self, path: &Path, node: Node) -> io::Result<()> {
        let (folder, name) = self.place(path)?;
        let mut entries = lock(&folder.entries);
        if entries.contains_key(name) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        entries.insert(name.to_owned(), node);
        Ok(())
    }

    fn file(&self, path: &Path, create: bool) -> io::Result<Arc<Contents>> {
        let _names = lock(&self.names);
        let (folder, name) = self.place(path)?;
        if create {
            lock(&folder.entries).entry(name.to_owned()).or_insert_with(|| Node::File(Arc::default()));
        }
        match folder.get(name)? {
            Node::File(contents) => Ok(contents),
            Node::Folder(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }
}

impl Node {
    pub fn into_folder(self) -> io::Result<Arc<Folder>> {
        match self {
            Self::Folder(folder) => Ok(folder),
            Self::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    fn check_removable(&self) -> io::Result<()> {
        match self {
            Self::Folder(folder) if !lock(&folder.entries).is_empty() => {
                Err(ErrorKind::DirectoryNotEmpty.into())
            }
            _ => Ok(()),
        }
    }
}

impl Folder {
    fn get(&self, name: &str) -> io::Result<Node> {
        lock(&self.entries).get(name).cloned().ok_or(ErrorKind::NotFound.into())
    }
}

impl Fs for MemoryFs {
    fn rules(&self) -> Rules {
        Rules::Unix
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn RawFile>> {
        let file = self.file(path, access == Access::Create)?;
        if access == Access::Create {
            file.set_len(0)?;
        }
        Ok(Box::new(file))
    }

    fn len(&self, path: &Path) -> io::Result<u64> {
        let _names = lock(&self.names);
        match self.node(path)? {
            Node::File(file) => file.len(),
            Node::Folder(_) => Ok(0),
        }
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let _names = lock(&self.names);
        Ok(lock(&self.node(path)?.into_folder()?.entries).keys().cloned().collect())
    }

    fn list_folders(&self, path: &Path) -> io::Result<Vec<String>> {
        let _names = lock(&self.names);
        let folder = self.node(path)?.into_folder()?;
        let entries = lock(&folder.entries);
        Ok(entries
            .iter()
            .filter(|(_, node)| matches!(node, Node::Folder(_)))
            .map(|(name, _)| name.clone())
            .collect())
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        let _names = lock(&self.names);
        self.add(path, Node::Folder(Arc::default()))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let _names = lock(&self.names);
        let (source, old_name) = self.place(from)?;
        let (target, new_name) = self.place(to)?;
        let node = source.get(old_name)?;
        if let Ok(replaced) = target.get(new_name) {
            replaced.check_removable()?;
        }
        lock(&source.entries).remove(old_name);
        lock(&target.entries).insert(new_name.to_owned(), node);
        Ok(())
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        let _names = lock(&self.names);
        self.add(to, self.node(from)?)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let _names = lock(&self.names);
        let (folder, name) = self.place(path)?;
        folder.get(name)?.check_removable()?;
        lock(&folder.entries).remove(name);
        Ok(())
    }

    fn sync_dir(&self, path: &Path, _: SyncPoint) -> io::Result<()> {
        self.len(path).map(drop)
    }

    fn lock(&self, path: &Path, contention: Contention) -> io::Result<LockGuard> {
        loop {
            let file = self.file(path, true)?;
            let mut locked = lock(&file.locked);
            if *locked && contention == Contention::Fail {
                return Err(ErrorKind::WouldBlock.into());
            }
            locked = wait_while(&file.unlocked, locked, |locked| *locked);
            *locked = true;
            drop(locked);
            let held = Held(file);
            // The file may have been removed while we waited. Then the lock to take is that of the new one.
            if self.file(path, false).is_ok_and(|named| Arc::ptr_eq(&named, &held.0)) {
                return Ok(Box::new(held));
            }
        }
    }
}

/// Holds the lock of a file until it is dropped.
struct Held(Arc<Contents>);

impl Drop for Held {
    fn drop(&mut self) {
        *lock(&self.0.locked) = false;
        self.0.unlocked.notify_one();
    }
}

/// Writes into the contents of a file, filling any gap with zeros.
pub(crate) fn write_into(contents: &mut Vec<u8>, bytes: &[u8], offset: usize) {
    if contents.len() < offset {
        contents.extend_from_slice(&vec![0; offset - contents.len()]);
    }
    let (overwriting, appended) = bytes.split_at(bytes.len().min(contents.len() - offset));
    contents[offset..offset + overwriting.len()].copy_from_slice(overwriting);
    contents.extend_from_slice(appended);
}

impl RawFile for Arc<Contents> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let contents = lock(&self.bytes);
        let rest = contents.get(offset as usize..).unwrap_or_default();
        let len = rest.len().min(buffer.len());
        buffer[..len].copy_from_slice(&rest[..len]);
        Ok(len)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        write_into(Arc::make_mut(&mut lock(&self.bytes)), bytes, offset as usize);
        Ok(bytes.len())
    }

    fn len(&self) -> io::Result<u64> {
        Ok(lock(&self.bytes).len() as u64)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        Arc::make_mut(&mut lock(&self.bytes)).resize(len as usize, 0);
        Ok(())
    }

    fn sync(&self, _: SyncPoint) -> io::Result<()> {
        Ok(())
    }

    fn map(&self) -> io::Result<Mapping> {
        struct Shared(Arc<Vec<u8>>);
        impl AsRef<[u8]> for Shared {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        Ok(Box::new(Shared(lock(&self.bytes).clone())))
    }
}
