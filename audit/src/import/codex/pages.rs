//! Joins a rollout with the files that it goes on from.
//!
//! A thread's files are named `rollout-<time>-<thread>[_<page>].jsonl`. Its later pages, such as the one after a
//! revert, go into one session, which reads them as one growing file. A fork starts with a part of its parent's.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::record::Record;
use super::{FOLDERS, Meta};
use crate::Result;
use crate::import::input::{Input, stem};
use crate::import::job::Job;
use crate::import::jsonl;

/// `sessions/YYYY/MM/DD/FILE`.
const FOLDER_DEPTH: usize = 4;
/// How many forks of forks are followed.
const MAX_ANCESTORS: usize = 64;

/// A file, and the ordinal before which it is cut.
type Piece = (Input, Option<i64>);

/// The rollout with all that comes before it, and whether that starts in another thread.
pub(super) fn joined(job: &mut Job<'_>, input: &Input, meta: &Meta) -> Result<(Input, bool)> {
    if meta.base_id.is_empty() {
        return Ok((input.clone(), false));
    }
    let rollouts = rollouts(job, input);
    let mut pieces: Vec<Piece> = vec![(input.clone(), None)];
    let (mut name, mut meta, mut has_other_thread) = (input.stem(), meta.clone(), false);
    for _ in 0..MAX_ANCESTORS {
        for page in
            rollouts.iter().rev().filter(|path| stem(path) < name && is_of_thread(path, &meta.thread_id))
        {
            pieces.push((open(page)?, None));
        }
        let first = Meta::read(&pieces[pieces.len() - 1].0)?;
        if first.base_id.is_empty() {
            break;
        }
        let is_base =
            |path: &&PathBuf| !is_of_thread(path, &first.thread_id) && stem(path).ends_with(&first.base_id);
        let Some(base) = rollouts.iter().find(is_base) else {
            let warning =
                format!("it goes on from the rollout {}, which was not found beside it", first.base_id);
            job.warnings.other.push(warning);
            break;
        };
        let content = open(base)?;
        (name, meta, has_other_thread) = (stem(base), Meta::read(&content)?, true);
        pieces.push((content, first.base_end));
    }
    let joined = input.derive(|out| pieces.iter().rev().try_for_each(|piece| copy(piece, out)))?;
    Ok((joined, has_other_thread))
}

/// The rollouts in Codex's folders around the input, or else in its own, oldest first.
fn rollouts(job: &mut Job<'_>, input: &Input) -> Vec<PathBuf> {
    let Some(folder) = input.folder() else { return Vec::new() };
    let root = folder.ancestors().take(FOLDER_DEPTH).find(|it| FOLDERS.iter().any(|name| it.ends_with(name)));
    let mut paths = match root.and_then(Path::parent) {
        Some(home) => {
            FOLDERS.map(|name| job.shared.files_under(&home.join(name), FOLDER_DEPTH).to_vec()).concat()
        }
        None => job.shared.files_under(&folder, 1).to_vec(),
    };
    paths.retain(|path| {
        stem(path).starts_with("rollout-")
            && [".jsonl", ".jsonl.zst"].iter().any(|end| path.to_string_lossy().ends_with(end))
    });
    paths.sort_by_cached_key(|path| stem(path));
    paths.dedup_by_key(|path| stem(path));
    paths
}

fn is_of_thread(path: &Path, thread_id: &str) -> bool {
    !thread_id.is_empty() && stem(path).split('_').next().is_some_and(|start| start.ends_with(thread_id))
}

fn open(path: &Path) -> Result<Input> {
    Input::file(path)?.unpacked()?.as_lines()
}

fn copy((input, end): &Piece, out: &mut dyn Write) -> Result<()> {
    let mut lines = jsonl::lines(input)?;
    while let Some(line) = lines.next()? {
        let is_past = |end| jsonl::records::<Record>(&line).flatten().any(|it| it.value.ordinal >= Some(end));
        if end.is_some_and(is_past) {
            break;
        }
        write_line(out, &line.text)?;
    }
    Ok(())
}

fn write_line(out: &mut dyn Write, text: &str) -> io::Result<()> {
    out.write_all(text.as_bytes())?;
    if text.ends_with('\n') { Ok(()) } else { out.write_all(b"\n") }
}
