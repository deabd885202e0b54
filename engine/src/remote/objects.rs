//! The objects of one log on a remote: their names, and checking them as they arrive.

use std::fmt::Display;

use sessionlog_format::{Bundle, Record};

use super::Bucket;
use crate::fs::Dir;
use crate::{Digest, Error, Filter, LogName, Payload, Replay, Result, Seq, log};

pub(super) struct Objects<'a> {
    pub bucket: &'a Bucket,
    pub log: &'a LogName,
    pub folder: String,
}

/// The sessions that a remote has, and then the routes and the store's log, which it may have.
pub(super) fn list_logs(bucket: &Bucket) -> Result<[Vec<LogName>; 2]> {
    let list = |folder| -> Result<Vec<_>> {
        let mut logs: Vec<_> =
            bucket.list(folder)?.iter().filter_map(|name| LogName::in_folder(folder, name)).collect();
        logs.sort_unstable();
        Ok(logs)
    };
    Ok([list(LogName::SESSIONS)?, [list(LogName::ROUTES)?, vec![LogName::Store]].concat()])
}

/// Each record of a bundle, with its sequence.
pub(super) fn records(bundle: &Bundle) -> impl Iterator<Item = (u64, Record<'_>)> {
    (bundle.first_sequence..bundle.next_sequence()).zip(bundle.batches().flatten())
}

impl<'a> Objects<'a> {
    pub fn new(bucket: &'a Bucket, log: &'a LogName) -> Self {
        Self { bucket, log, folder: log.folder() }
    }

    /// Names count down, so that the newest is listed first.
    pub fn key(&self, first_sequence: u64) -> String {
        format!("{}/events/{:020}", self.folder, u64::MAX - first_sequence)
    }

    fn first_sequence(name: &str) -> Option<u64> {
        let number: u64 = name.parse().ok().filter(|_| name.len() == 20 && !name.starts_with('+'))?;
        Some(u64::MAX - number)
    }

    pub fn url(&self) -> String {
        self.bucket.url(&self.folder)
    }

    /// The first sequence of each bundle, in order.
    pub fn list(&self) -> Result<Vec<u64>> {
        let names = self.bucket.list(&format!("{}/events", self.folder))?;
        let mut firsts: Vec<_> = names.iter().filter_map(|name| Self::first_sequence(name)).collect();
        firsts.sort_unstable();
        Ok(firsts)
    }

    /// The first sequence of the last bundle.
    pub fn last(&self) -> Result<Option<u64>> {
        let names = self.bucket.list_first(&format!("{}/events", self.folder))?;
        match names.iter().filter_map(|name| Self::first_sequence(name)).max() {
            // Somebody else's object sorts first.
            None if !names.is_empty() => Ok(self.list()?.pop()),
            last => Ok(last),
        }
    }

    /// Whether there is a bundle here that ends with this digest, without downloading it.
    pub fn ends_with(&self, first_sequence: u64, digest: Digest) -> Result<bool> {
        let start = self.bucket.get_range(&self.key(first_sequence), 0..Bundle::PEEK_BYTES)?;
        Ok(start.and_then(|start| Bundle::peek_digest_after(&start)) == Some(digest.0))
    }

    pub fn get(&self, first_sequence: u64) -> Result<Bundle> {
        self.check(
            first_sequence,
            &self.bucket.get(&self.key(first_sequence))?.ok_or_else(|| self.missing(first_sequence))?,
        )
    }

    /// Uploads a bundle. Returns the one that is in its place, if another push got there first.
    pub fn create(&self, bundle: &Bundle) -> Result<Option<Bundle>> {
        let rival = self.bucket.create(&self.key(bundle.first_sequence), bundle.encode().into())?;
        rival.map(|bytes| self.check(bundle.first_sequence, &bytes)).transpose()
    }

    fn check(&self, first_sequence: u64, bytes: &[u8]) -> Result<Bundle> {
        let url = self.bucket.url(&self.key(first_sequence));
        let bundle = Bundle::decode(bytes)
            .map_err(|fault| log::Error::from_fault(url.into(), 0, Some(first_sequence), fault))?;
        if bundle.first_sequence != first_sequence {
            return Err(self.damaged(
                first_sequence,
                format!("the object starts at sequence {}", bundle.first_sequence),
            ));
        }
        let mut digest = Digest(bundle.digest_before);
        records(&bundle).for_each(|(sequence, record)| digest.push(sequence, &record));
        if digest.0 != bundle.digest_after {
            return Err(self.damaged(first_sequence, "its events do not match its digests"));
        }
        Ok(bundle)
    }

    /// Removes what interrupted uploads have left.
    pub fn sweep(&self) {
        for folder in ["events", "blobs", "logs"] {
            self.bucket.sweep(&format!("{}/{folder}", self.folder));
        }
    }

    /// `dir` is the local log, which knows a route's key.
    pub fn diverged(&self, dir: &Dir, sequence: Seq) -> Error {
        let first =
            Replay::open(dir, Filter::new().through(Seq(0))).ok().and_then(|mut events| events.next()?.ok());
        let key = match first.map(|event| event.payload) {
            Some(Payload::RouteNamed(named)) => Some(named.key),
            _ => None,
        };
        Error::Diverged { log: self.log.clone(), sequence, key }
    }

    pub fn missing(&self, first_sequence: u64) -> Error {
        self.damaged(first_sequence, "the object is missing")
    }

    pub fn out_of_order(&self, first_sequence: u64) -> Error {
        self.damaged(first_sequence, "the object does not follow the one before it")
    }

    pub fn damaged(&self, first_sequence: u64, cause: impl Display) -> Error {
        log::Error::damaged(self.bucket.url(&self.key(first_sequence)).into(), 0, Some(first_sequence), cause)
            .into()
    }
}
