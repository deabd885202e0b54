//! Getting back what a remote or a store has lost, and what goes to a remote besides events.

use std::fs;
use std::path::{Path, PathBuf};

use sessionlog::remote::Remote;
use sessionlog::{ErrorKind, ForkOptions, Session, Store};

struct Site {
    folder: tempfile::TempDir,
    store: Store,
    remote: Remote,
}

impl Site {
    fn new() -> (Self, Session) {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path().join("store")).unwrap();
        let remote = Remote::open(&format!("file://{}/remote", folder.path().display())).unwrap();
        let session = store.open_or_create("s", "/w").unwrap();
        (Self { folder, store, remote }, session)
    }

    fn files(&self, folder: &str) -> Vec<PathBuf> {
        let mut files: Vec<_> =
            fs::read_dir(self.folder.path().join(folder)).unwrap().map(|it| it.unwrap().path()).collect();
        files.sort();
        files
    }

    fn fresh_pull(&self) -> sessionlog::Result<Store> {
        let store = Store::in_memory();
        self.remote.pull(&store, "s")?;
        assert!(store.verify("s", &[self.store.reader("s")?.digest(None)?])?.is_ok());
        Ok(store)
    }
}

fn flip_last_byte(path: &Path, from_end: usize) {
    let mut bytes = fs::read(path).unwrap();
    let index = bytes.len() - 1 - from_end;
    bytes[index] ^= 1;
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_verifying_push_sends_again_whichever_objects_are_lost() {
    let (site, mut session) = Site::new();
    for turn in 0..3 {
        session.save_blob(format!("b{turn}"), format!("Blob {turn}")).unwrap();
        site.remote.push(&site.store, "s").unwrap();
    }
    let objects = [site.files("remote/sessions/s/events"), site.files("remote/sessions/s/blobs")].concat();
    for lost in &objects {
        fs::remove_file(lost).unwrap();
        let transfer = site.remote.verifying().push(&site.store, "s").unwrap();
        assert_eq!(transfer.restored + transfer.events, 1, "{}", lost.display());
        site.fresh_pull().unwrap();
    }
    for damaged in &objects {
        flip_last_byte(damaged, 0);
        let error = site.remote.verifying().push(&site.store, "s").unwrap_err();
        assert!(error.to_string().contains(damaged.file_name().unwrap().to_str().unwrap()), "{error}");
        flip_last_byte(damaged, 0);
    }
}

#[test]
fn a_pull_restores_a_lost_blob_and_a_fork_does_not_hide_the_loss() {
    let (site, mut session) = Site::new();
    session.save_blob("b", "A blob").unwrap();
    session.close().unwrap();
    site.remote.push(&site.store, "s").unwrap();
    let blob = &site.files("store/sessions/s/blobs")[0];

    fs::remove_file(blob).unwrap();
    assert_eq!(site.store.fork("s", &ForkOptions::new()).unwrap_err().kind(), ErrorKind::Damaged);
    assert_eq!(site.remote.pull(&site.store, "s").unwrap().restored, 1);
    flip_last_byte(blob, 0);
    assert_eq!(site.remote.verifying().pull(&site.store, "s").unwrap().restored, 1);
    assert_eq!(site.store.reader("s").unwrap().blob("b").unwrap(), b"A blob");
}

#[test]
fn a_large_blob_goes_in_pieces_and_a_damaged_one_does_not_arrive() {
    let (site, mut session) = Site::new();
    let bytes: Vec<u8> = (0..11_u32 << 18).flat_map(u32::to_le_bytes).collect();
    session.save_blob("large", &bytes).unwrap();

    flip_last_byte(&site.files("store/sessions/s/blobs")[0], 0);
    assert_eq!(site.remote.push(&site.store, "s").unwrap_err().kind(), ErrorKind::Damaged);
    assert!(site.files("remote/sessions/s/blobs").is_empty());
    flip_last_byte(&site.files("store/sessions/s/blobs")[0], 0);

    site.remote.push(&site.store, "s").unwrap();
    let before = site.remote.traffic().requests;
    assert!(site.fresh_pull().unwrap().reader("s").unwrap().blob("large").unwrap() == bytes);
    assert_eq!(site.remote.traffic().requests - before, 2 + 3);
    flip_last_byte(&site.files("remote/sessions/s/blobs")[0], 0);
    assert_eq!(site.fresh_pull().unwrap_err().kind(), ErrorKind::Damaged);
}

#[test]
fn background_logs_are_pushed_as_they_grow_and_checksummed_on_both_sides() {
    let (site, mut session) = Site::new();
    let replica = Store::in_memory();
    session.create_background_log("server").unwrap();
    for (chunk, whole) in [("one ", "one "), ("", "one "), ("two", "one two")] {
        session.append_background_log("server", chunk).unwrap();
        site.remote.push(&site.store, "s").unwrap();
        site.remote.pull(&replica, "s").unwrap();
        assert_eq!(
            replica.reader("s").unwrap().read_background_log("server", 0, 99).unwrap().bytes,
            whole.as_bytes()
        );
    }

    flip_last_byte(&site.files("remote/sessions/s/logs")[1], 0);
    assert_eq!(site.fresh_pull().unwrap_err().kind(), ErrorKind::Damaged);
    // The log's last byte comes before a spare of its header.
    flip_last_byte(&site.files("store/sessions/s/logs")[0], 20);
    assert!(!site.store.verify("s", &[]).unwrap().is_ok());
}

#[test]
fn what_an_interrupted_upload_left_is_gone_after_the_next_push() {
    let (site, _session) = Site::new();
    let events = site.folder.path().join("remote/sessions/s/events");
    fs::create_dir_all(&events).unwrap();
    fs::write(events.join(format!("{}#1", u64::MAX)), "half").unwrap();
    site.remote.push(&site.store, "s").unwrap();
    assert_eq!(site.files("remote/sessions/s/events"), [events.join(u64::MAX.to_string())]);
}
