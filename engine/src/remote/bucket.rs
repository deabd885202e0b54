//! Requests with retries, and creating an object in a way that tells a rival's from our own.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::backend::{self, Backend, Failure};
use crate::mutex::lock;
use crate::{Error, Result};

const TRIES: u32 = 6;

/// The object that is created twice, to see that the second time is refused.
const PROBE: &str = "create-only-check";

/// Counts of what has gone to and from a [`Remote`](super::Remote).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Requests, retries included. A listing counts once, however many pages it has.
    pub requests: u64,
    /// The size of the objects that were uploaded.
    pub bytes_sent: u64,
    /// The size of the objects that were downloaded.
    pub bytes_received: u64,
}

pub(super) struct Bucket {
    backend: Box<dyn Backend>,
    url: String,
    /// The pause before the first retry. Each later one is three times as long.
    pause: Duration,
    probed: AtomicBool,
    traffic: Mutex<Traffic>,
}

impl Bucket {
    pub fn new(backend: Box<dyn Backend>, url: &str, pause: Duration) -> Self {
        Self {
            backend,
            url: url.trim_end_matches('/').to_owned(),
            pause,
            probed: false.into(),
            traffic: Mutex::default(),
        }
    }

    pub fn url(&self, key: &str) -> String {
        format!("{}/{key}", self.url)
    }

    pub fn traffic(&self) -> Traffic {
        *lock(&self.traffic)
    }

    pub fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.retry(key, || self.get_once(key, None))
    }

    pub fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        self.retry(key, || self.get_once(key, Some(range.clone())))
    }

    /// Uploads an object in the parts that `send_parts` passes on. It appears only if that succeeds.
    pub fn upload(
        &self,
        key: &str,
        send_parts: impl FnOnce(&mut dyn FnMut(Vec<u8>) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let mut upload = self.retry(key, || self.counted().upload(key))?;
        let failed =
            |(Failure::Passing(cause) | Failure::Lasting(cause))| Error::Remote { url: self.url(key), cause };
        send_parts(&mut |part| {
            let mut traffic = lock(&self.traffic);
            traffic.requests += 1;
            traffic.bytes_sent += part.len() as u64;
            drop(traffic);
            upload.add(part.into()).map_err(failed)
        })?;
        lock(&self.traffic).requests += 1;
        upload.complete().map_err(failed)
    }

    pub fn sweep(&self, folder: &str) {
        self.backend.sweep(folder);
    }

    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.retry(folder, || self.counted().list(folder))
    }

    pub fn list_first(&self, folder: &str) -> Result<Vec<String>> {
        self.retry(folder, || self.counted().list_first(folder))
    }

    /// Makes sure that `key` exists. Returns what it holds if that is not `bytes`.
    pub fn create(&self, key: &str, bytes: Bytes) -> Result<Option<Bytes>> {
        self.probe()?;
        self.retry(key, || {
            if self.counted().create(key, bytes.clone())? {
                lock(&self.traffic).bytes_sent += bytes.len() as u64;
                return Ok(None);
            }
            // "It exists" is also the answer to a retry of a write that had got through, and to one that met
            // another still in flight, which may yet fail. Only the object itself can say.
            let found = self
                .get_once(key, None)?
                .ok_or_else(|| Failure::Passing("another write of it is under way".into()))?;
            Ok((found != bytes).then_some(found))
        })
    }

    /// Refuses a server that would let one machine overwrite what another has pushed.
    fn probe(&self) -> Result<()> {
        let create =
            || self.retry(PROBE, || self.counted().create(PROBE, Bytes::from_static(b"sessionlog\n")));
        if !self.probed.load(Ordering::Relaxed) && create()? && create()? {
            let cause =
                "the server ignores create-if-absent (If-None-Match), so pushes could overwrite each other";
            return Err(Error::Remote { url: self.url.clone(), cause: cause.into() });
        }
        self.probed.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn get_once(&self, key: &str, range: Option<Range<u64>>) -> backend::Result<Option<Bytes>> {
        let found = self.counted().get(key, range)?;
        lock(&self.traffic).bytes_received += found.as_ref().map_or(0, |bytes| bytes.len() as u64);
        Ok(found)
    }

    /// Overwrites an object, or with `None` deletes it.
    pub fn replace(&self, key: &str, bytes: Option<Bytes>) -> Result<()> {
        self.retry(key, || self.counted().replace(key, bytes.clone()))
    }

    fn counted(&self) -> &dyn Backend {
        lock(&self.traffic).requests += 1;
        &*self.backend
    }

    fn retry<T>(&self, key: &str, attempt: impl Fn() -> backend::Result<T>) -> Result<T> {
        let mut pauses = (0..TRIES - 1).map(|retry| self.pause * 3u32.pow(retry));
        let started = Instant::now();
        loop {
            // A stall is not tried again, so that it fails within a minute.
            match (attempt(), pauses.next().filter(|_| started.elapsed() < backend::STALL)) {
                (Ok(answer), _) => return Ok(answer),
                // The pause varies, so that a fleet that was throttled together does not return together.
                (Err(Failure::Passing(_)), Some(pause)) => {
                    std::thread::sleep(pause.mul_f32(0.5 + fastrand::f32()))
                }
                (Err(Failure::Passing(cause) | Failure::Lasting(cause)), _) => {
                    return Err(Error::Remote { url: self.url(key), cause });
                }
            }
        }
    }
}
