//! Recognises transcripts, and puts them in an order in which originals come before their copies.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use sessionlog::Timestamp;

use super::Format;
use super::agent::Growth;
use super::header::Header;
use super::input::Input;
use super::recorder::parse_time;
use crate::Result;

/// An input of a known format.
pub(super) struct Transcript {
    input: Input,
    pub(super) format: Format,
    pub(super) header: Header,
    pub(super) real_path: PathBuf,
    len_bytes: u64,
    /// A copy starts at the same time as its original, but goes on for longer.
    ended: Option<Timestamp>,
}

impl Transcript {
    /// Reads as much of the input as it takes to know its format and session. `None` if it is no transcript.
    pub(super) fn recognise(input: Input) -> Result<Option<Self>> {
        let unpacked = input.unpacked()?;
        let lines = unpacked.as_lines()?;
        let Some(format) = Format::detect(&lines)? else { return Ok(None) };
        let content = if format.profile().growth == Growth::AppendedSteps { unpacked } else { lines };
        let header = format.agent().header(&content)?;
        let real_path = input.path.canonicalize().unwrap_or_else(|_| input.path.clone());
        let (len_bytes, ended) = (input.len_bytes()?, last_time(&content)?);
        Ok(Some(Self { input, format, header, real_path, len_bytes, ended }))
    }

    /// What its importer reads. It is made again, since thousands of files may wait for their turn.
    pub(super) fn content(&self) -> Result<Input> {
        let unpacked = self.input.unpacked()?;
        if self.format.profile().growth == Growth::AppendedSteps { Ok(unpacked) } else { unpacked.as_lines() }
    }

    /// The files that it names as its sub-agents or its continuation.
    pub(super) fn references(&self) -> impl Iterator<Item = PathBuf> {
        let folder = self.real_path.parent().unwrap_or(Path::new(""));
        self.header.references.iter().map(move |path| folder.join(path))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.input.path
    }

    pub(crate) fn len_bytes(&self) -> u64 {
        self.len_bytes
    }
}

fn last_time(input: &Input) -> io::Result<Option<Timestamp>> {
    Ok(input.tail()?.rsplit("\"timestamp\":").find_map(|rest| parse_time(rest.split('"').nth(1)?)))
}

/// Sorts parents before their sub-agents, forks and continuations, and otherwise the oldest first.
/// A file that is given twice is taken once.
pub(super) fn in_import_order(mut transcripts: Vec<Transcript>) -> Vec<Transcript> {
    let referrers: HashMap<PathBuf, PathBuf> = transcripts
        .iter()
        .flat_map(|referrer| referrer.references().map(|path| (path, referrer.real_path.clone())))
        .collect();
    transcripts.sort_by_cached_key(|it| {
        let ancestors = std::iter::successors(referrers.get(&it.real_path), |path| referrers.get(*path));
        let depth = ancestors.take(referrers.len()).count() + usize::from(it.header.parent.is_some());
        (depth, it.ended, it.len_bytes, it.real_path.clone())
    });
    transcripts.dedup_by(|a, b| a.real_path == b.real_path);
    transcripts
}
