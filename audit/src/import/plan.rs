//! Recognises transcripts, and puts them in an order in which originals come before their copies.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use sessionlog::Timestamp;

use super::detect::detect;
use super::header::Header;
use super::input::Input;
use super::recorder::parse_time;
use super::{Format, atif, claude, codex};
use crate::Result;

/// An input of a known format.
pub(super) struct Transcript {
    pub(super) input: Input,
    pub(super) format: Format,
    pub(super) header: Header,
    pub(super) real_path: PathBuf,
    /// The files that it names as its sub-agents or its continuation. They are never opened for that.
    pub(super) references: Vec<PathBuf>,
    len_bytes: u64,
    /// A copy starts at the same time as its original, but goes on for longer.
    ended: Option<Timestamp>,
}

impl Transcript {
    /// Reads as much of the input as it takes to know its format and session. `None` if it is no transcript.
    pub(super) fn recognise(input: Input) -> Result<Option<Self>> {
        let Some(format) = detect(&input)? else { return Ok(None) };
        let real_path = input.path.canonicalize().unwrap_or_else(|_| input.path.clone());
        let (header, references) = match format {
            Format::ClaudeCode => (claude::header(&input)?, Vec::new()),
            Format::Codex => (codex::header(&input)?, Vec::new()),
            Format::Atif => atif::header(&input)?,
        };
        let folder = real_path.parent().unwrap_or(Path::new(""));
        let references = references.iter().map(|path| folder.join(path)).collect();
        let (len_bytes, ended) = (input.len_bytes()?, last_time(&input)?);
        Ok(Some(Self { input, format, header, real_path, references, len_bytes, ended }))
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
        .flat_map(|referrer| {
            referrer.references.iter().map(|path| (path.clone(), referrer.real_path.clone()))
        })
        .collect();
    transcripts.sort_by_cached_key(|it| {
        let ancestors = std::iter::successors(referrers.get(&it.real_path), |path| referrers.get(*path));
        let depth = ancestors.take(referrers.len()).count() + usize::from(it.header.parent.is_some());
        (depth, it.ended, it.len_bytes, it.real_path.clone())
    });
    transcripts.dedup_by(|a, b| a.real_path == b.real_path);
    transcripts
}
