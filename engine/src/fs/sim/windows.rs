//! What Windows refuses and Unix allows. Each rule names the page of Microsoft's documentation that it is from.
//!
//! | Rule | Refused | Page |
//! |---|---|---|
//! | W1 | Renaming a folder that holds an open file, at any depth | `FILE_RENAME_INFORMATION` |
//! | W2 | Renaming onto a folder, even an empty one | `FILE_RENAME_INFORMATION` |
//! | W3 | Renaming a file that is open, or onto one | `FILE_RENAME_INFORMATION` |
//! | W4 | Removing a mapped file, or changing its length | `FILE_DISPOSITION_INFORMATION_EX`, `SetEndOfFile` |
//! | W5 | Reading or writing a locked file | `LockFileEx` |
//! | W6 | Syncing a file that was opened for reading | `FlushFileBuffers` |
//! | W7 | A device's name, or a name that ends in a dot or a space | Naming Files, Paths, and Namespaces |
//! | W8 | A name that differs from another only in case, or is another's short alias | Naming Files, Paths, and Namespaces |
//!
//! Windows 10 can lift W3 on NTFS, but the engine does not rely on that. Under W7 and W8 the real system silently opens
//! some other file. Here the call fails, so that a test notices.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use super::platter::Inode;
use crate::fs::memory::Node;
use crate::fs::{Access, MemoryFs, is_reserved_on_windows};
use crate::mutex::lock;

/// What a file is open for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    File(Access),
    Mapping,
    Lock,
}

/// One open use of a file. It ends when it is dropped.
pub(super) struct Handle {
    pub path: PathBuf,
    pub inode: Inode,
    pub purpose: Purpose,
}

/// The files that are open on a disk, and the rules that follow from that.
#[derive(Default)]
pub(super) struct Windows {
    handles: Vec<Weak<Handle>>,
}

fn refuse_if(is_broken: bool, rule: &str) -> io::Result<()> {
    if is_broken { Err(io::Error::new(ErrorKind::PermissionDenied, rule)) } else { Ok(()) }
}

impl Windows {
    pub fn opened(&mut self, handle: &Arc<Handle>) {
        self.handles.retain(|handle| handle.strong_count() > 0);
        self.handles.push(Arc::downgrade(handle));
    }

    /// The system closes the files of a process that dies.
    pub fn close_all(&mut self) {
        self.handles.clear();
    }

    fn any(&self, matches: impl Fn(&Handle) -> bool) -> bool {
        self.handles.iter().filter_map(Weak::upgrade).any(|handle| matches(&handle))
    }

    fn is_used_for(&self, purpose: Purpose, inode: Inode) -> bool {
        self.any(|handle| handle.inode == inode && handle.purpose == purpose)
    }

    pub fn check_rename(&self, cache: &MemoryFs, from: &Path, to: &Path) -> io::Result<()> {
        let holds_open_file = self.any(|handle| handle.path != from && handle.path.starts_with(from));
        refuse_if(holds_open_file, "W1: the folder holds an open file")?;
        refuse_if(matches!(cache.node(to), Ok(Node::Folder(_))), "W2: a folder has that name")?;
        refuse_if(self.any(|handle| handle.path == from || handle.path == to), "W3: the file is open")?;
        self.check_name(cache, to)
    }

    pub fn check_not_mapped(&self, inode: Inode) -> io::Result<()> {
        refuse_if(self.is_used_for(Purpose::Mapping, inode), "W4: the file is mapped")
    }

    pub fn check_not_locked(&self, inode: Inode) -> io::Result<()> {
        refuse_if(self.is_used_for(Purpose::Lock, inode), "W5: the file is locked")
    }

    pub fn check_sync(&self, handle: &Handle) -> io::Result<()> {
        refuse_if(handle.purpose == Purpose::File(Access::Read), "W6: the file was opened for reading")
    }

    /// Checks the last part of a path. The folders before it were checked when they were made.
    pub fn check_name(&self, cache: &MemoryFs, path: &Path) -> io::Result<()> {
        let Ok((folder, name)) = cache.place(path) else { return Ok(()) };
        refuse_if(is_reserved_on_windows(name), "W7: the name is reserved")?;
        let entries = lock(&folder.entries);
        let leads_to = |other: &String| name.eq_ignore_ascii_case(other) || is_short_alias(name, other);
        refuse_if(!entries.contains_key(name) && entries.keys().any(leads_to), "W8: the name is another's")
    }
}

/// A name of more than eight characters can also be opened by its first six and `~1`.
fn is_short_alias(name: &str, long_name: &str) -> bool {
    let (Some(stem), Some(start)) = (name.strip_suffix("~1"), long_name.get(..6)) else { return false };
    long_name.len() > 8 && !long_name.contains('.') && stem.eq_ignore_ascii_case(start)
}

#[cfg(test)]
mod tests {
    use std::any::Any;

    use super::super::SimDisk;
    use crate::fs::error::Result;
    use crate::fs::{Access, Contention, Dir, SyncPoint};

    /// A disk with the files `a/b/file` and `other`, and the empty folders `empty` and `review-the-plan`.
    fn root_of(disk: &SimDisk) -> Dir {
        let root = Dir::new(disk.process(), "/".into());
        for folder in ["a", "a/b", "empty", "review-the-plan"] {
            root.child(folder).create().unwrap();
        }
        for file in [FILE, "other"] {
            root.open(file, Access::Create).unwrap().write_at(b"bytes", 0).unwrap();
        }
        root
    }

    const FILE: &str = "a/b/file";

    type Call = fn(&Dir) -> Result<()>;
    type Obstacle = fn(&Dir) -> Box<dyn Any>;

    #[track_caller]
    fn assert_refused(rule: &str, result: Result<()>) {
        let error = result.expect_err(rule).source.to_string();
        assert!(error.starts_with(rule), "{rule} was expected, and not {error}");
    }

    #[test]
    fn a_file_in_use_blocks_calls_until_it_is_closed_or_its_process_dies() {
        let open: Obstacle = |root| Box::new(root.open(FILE, Access::Read).unwrap());
        let mapped: Obstacle = |root| Box::new(root.open(FILE, Access::Read).unwrap().map().unwrap());
        let locked: Obstacle = |root| Box::new(root.lock(FILE, Contention::Fail).unwrap());
        let cases: [(&str, Obstacle, Call); _] = [
            ("W1", open, |root| root.rename("a", "moved")),
            ("W1", mapped, |root| root.rename("a", "moved")),
            ("W1", locked, |root| root.rename("a/b", "moved")),
            ("W3", open, |root| root.rename(FILE, "moved")),
            ("W3", open, |root| root.rename("other", FILE)),
            ("W3", mapped, |root| root.rename("other", FILE)),
            ("W4", mapped, |root| root.remove(FILE)),
            ("W4", mapped, |root| root.open(FILE, Access::Write)?.set_len(1)),
            ("W5", locked, |root| root.read(FILE, 9).map(drop)),
            ("W5", locked, |root| root.open(FILE, Access::Write)?.write_at(b"x", 0)),
        ];
        for (rule, obstacle, call) in cases {
            let unix = root_of(&SimDisk::new(0));
            let _held = obstacle(&unix);
            call(&unix).unwrap();

            let windows = root_of(&SimDisk::with_windows_rules(0));
            let held = obstacle(&windows);
            assert_refused(rule, call(&windows));
            drop(held);
            call(&windows).unwrap();

            let disk = SimDisk::with_windows_rules(0);
            let _held = obstacle(&root_of(&disk));
            disk.kill();
            call(&Dir::new(disk.process(), "/".into())).unwrap();
        }
    }

    #[test]
    fn some_calls_are_always_refused_also_after_a_power_cut() {
        let cases: [(&str, Call); _] = [
            ("W2", |root| root.rename("a", "empty")),
            ("W6", |root| root.open(FILE, Access::Read)?.sync(SyncPoint::Source)),
            ("W7", |root| root.child("nul").create().map(drop)),
            ("W7", |root| root.child("a.").exists().map(drop)),
            ("W7", |root| root.lock("COM1.claim", Contention::Fail).map(drop)),
            ("W7", |root| root.rename("other", "aux")),
            ("W8", |root| root.open("OTHER", Access::Create).map(drop)),
            ("W8", |root| root.child("Review~1").exists().map(drop)),
        ];
        for (rule, call) in cases {
            call(&root_of(&SimDisk::new(0))).unwrap();
            assert_refused(rule, call(&root_of(&SimDisk::with_windows_rules(0).after_power_cut())));
        }
    }
}
