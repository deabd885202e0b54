//! Stores, events and file surgery for the tests.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use sessionlog::turns::UserMessage;
use sessionlog::{Draft, Event, Filter, RefusalCode, Result, Session, Store, StoreOptions, Timestamp};
use tempfile::TempDir;

/// Runs a test on a store in memory, and then on one on disk.
pub fn on_both(options: StoreOptions, test: impl Fn(&Store)) {
    test(&options.clone().in_memory());
    test(&on_disk(options).0);
}

/// A store, and the folder that is removed when it is dropped.
pub fn on_disk(options: StoreOptions) -> (Store, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (options.open(folder.path().join("store")).unwrap(), folder)
}

/// Segments of a few events each.
pub fn small_segments() -> StoreOptions {
    Store::options().segment_bytes(600)
}

/// Options with a clock, and the function that sets it.
pub fn with_clock() -> (StoreOptions, impl Fn(i64)) {
    let time = Arc::new(AtomicI64::new(0));
    let read = time.clone();
    let options = Store::options().clock(move || Timestamp(read.load(Ordering::Relaxed)));
    (options, move |now| time.store(now, Ordering::Relaxed))
}

pub fn message(text: impl Into<String>) -> Draft {
    Draft::new(UserMessage::new(text.into())).turn("t1")
}

/// A new session with `count` messages after its first event.
pub fn with_messages(store: &Store, id: &str, count: u64) -> Session {
    let mut session = store.open_or_create(id, "/w").unwrap();
    for number in 1..=count {
        session.append(message(format!("message {number}"))).unwrap();
    }
    session
}

pub fn events(store: &Store, id: &str) -> Result<Vec<Event>> {
    store.reader(id)?.replay(Filter::new())?.collect()
}

#[track_caller]
pub fn code<T>(result: Result<T>) -> RefusalCode {
    let error = result.err().expect("it was not refused");
    error.code().unwrap_or_else(|| panic!("not a refusal: {error}"))
}

/// Every file under a folder, in order.
pub fn paths(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { paths(&path) } else { vec![path] }).collect();
    paths.sort();
    paths
}

pub fn paths_ending(folder: &Path, extension: &str) -> Vec<PathBuf> {
    paths(folder).into_iter().filter(|path| path.extension().is_some_and(|it| it == extension)).collect()
}

pub fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    paths(folder).into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

/// A file as the disk stores it, whatever its names.
pub struct Stored {
    number: u64,
    pub links: u64,
    pub len: u64,
}

#[cfg(unix)]
pub fn stored(path: &Path) -> std::io::Result<Stored> {
    use std::os::unix::fs::MetadataExt;
    let file = path.metadata()?;
    Ok(Stored { number: file.ino(), links: file.nlink(), len: file.len() })
}

#[cfg(windows)]
pub fn stored(path: &Path) -> std::io::Result<Stored> {
    let file = winapi_util::file::information(fs::File::open(path)?)?;
    Ok(Stored { number: file.file_index(), links: file.number_of_links(), len: file.file_size() })
}

/// The size of the files under a folder, counting one with several names once.
pub fn disk_use(folder: &Path) -> u64 {
    let files = paths(folder).into_iter().filter_map(|path| stored(&path).ok());
    files.map(|file| (file.number, file.len)).collect::<BTreeMap<_, _>>().values().sum()
}

pub fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Spoils the stored event that holds this text, and says in which file.
pub fn spoil(folder: &Path, text: &str) -> PathBuf {
    let find = |bytes: &[u8]| bytes.windows(text.len()).position(|window| window == text.as_bytes());
    let path = paths_ending(folder, "seg")
        .into_iter()
        .find(|path| find(&fs::read(path).unwrap()).is_some())
        .unwrap();
    edit(&path, |bytes| {
        let index = find(bytes).unwrap();
        bytes[index] ^= 1;
    });
    path
}
