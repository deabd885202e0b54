//! A session's background logs on a remote.
//!
//! A log grows without events, so it goes as stretches: objects named `<sequence>-<start>-<end>`. Each holds the
//! checksum of the log up to its end, which shows both that it is whole and that it follows what came before.

use std::collections::BTreeMap;
use std::ops::Range;

use super::objects::Objects;
use crate::artifact_files::{self, BackgroundLog};
use crate::artifacts::{Artifact, ArtifactKind, Artifacts};
use crate::erase::journal::Journal;
use crate::fs::{Access, Dir};
use crate::{ApplyMode, Error, Result, Seq, Store, Timestamp, fold, log};

/// How much of each log the remote has, by the event that created it.
pub(super) type Lengths = BTreeMap<Seq, u64>;

/// The stretches of each log, by their start.
type Stretches = BTreeMap<Seq, Vec<Range<u64>>>;

fn logs_of(dir: &Dir) -> Result<Vec<Artifact>> {
    let artifacts = fold::resume::<Artifacts>(dir, None)?.0.by_ref.into_values();
    Ok(artifacts.filter(|artifact| artifact.saved.kind == ArtifactKind::Log).collect())
}

impl Objects<'_> {
    fn stretch_key(&self, log: Seq, stretch: &Range<u64>) -> String {
        format!("{}/logs/{log}-{}-{}", self.folder, stretch.start, stretch.end)
    }

    fn stretches(&self) -> Result<Stretches> {
        let mut stretches = Stretches::new();
        for name in self.bucket.list(&format!("{}/logs", self.folder))? {
            let numbers: Option<Vec<u64>> = name.split('-').map(|number| number.parse().ok()).collect();
            if let Some(&[log, start, end]) = numbers.as_deref() {
                stretches.entry(Seq(log)).or_default().push(start..end);
            }
        }
        for stretches in stretches.values_mut() {
            stretches.sort_by_key(|stretch| stretch.start);
        }
        Ok(stretches)
    }
}

/// How far the stretches reach without a gap.
fn reach(stretches: &[Range<u64>]) -> u64 {
    stretches.iter().fold(0, |end, stretch| if stretch.start <= end { end.max(stretch.end) } else { end })
}

/// Uploads what the remote lacks of the logs that its events have created, which end before `remote_end`.
pub(super) fn push(
    objects: &Objects<'_>,
    dir: &Dir,
    remote_end: Option<Seq>,
    known: &mut Lengths,
) -> Result<()> {
    if !artifact_files::any_logs(dir)? {
        return Ok(());
    }
    let logs: Vec<_> = logs_of(dir)?.into_iter().filter(|log| Some(log.sequence) <= remote_end).collect();
    if logs.iter().any(|log| !known.contains_key(&log.sequence)) {
        *known = objects.stretches()?.iter().map(|(log, stretches)| (*log, reach(stretches))).collect();
    }
    for artifact in logs {
        let sent = known.entry(artifact.sequence).or_default();
        let log = match BackgroundLog::open(dir, &artifact, Access::Read) {
            // It was purged just now, or never pulled.
            Err(Error::Refused(_)) => continue,
            opened => opened?,
        };
        if *sent >= log.len() {
            continue;
        }
        let mut sum = log.sum_through(*sent)?;
        while sum.bytes < log.len() {
            let piece = log.piece(sum.bytes, log.len())?;
            sum = sum.and(&piece);
            let object = encode(sum.crc, &log, &piece);
            // One that is there already differs at most in its time, or a pull will report it.
            objects
                .bucket
                .create(&objects.stretch_key(artifact.sequence, &(*sent..sum.bytes)), object.into())?;
            *sent = sum.bytes;
        }
    }
    Ok(())
}

fn encode(crc: u32, log: &BackgroundLog<'_>, bytes: &[u8]) -> Vec<u8> {
    [&crc.to_le_bytes()[..], &log.updated_at().0.to_le_bytes(), bytes].concat()
}

/// Overwrites the stretches whose bytes or checksum an erasure has changed here, and gives their number.
pub(super) fn replace_erased(
    objects: &Objects<'_>,
    dir: &Dir,
    journal: &Journal,
    mode: ApplyMode,
) -> Result<u64> {
    if journal.logs.is_empty() {
        return Ok(0);
    }
    let (logs, mut count) = (logs_of(dir)?, 0);
    for (sequence, stretches) in
        objects.stretches()?.into_iter().filter(|it| journal.logs.contains_key(&it.0))
    {
        let artifact = logs.iter().find(|artifact| artifact.sequence == sequence);
        let log = artifact.map(|artifact| BackgroundLog::open(dir, artifact, Access::Read)).transpose()?;
        for stretch in stretches {
            let key = objects.stretch_key(sequence, &stretch);
            let new = match &log {
                // It was purged since.
                None => None,
                Some(log) if stretch.end > log.len() => continue,
                Some(log) => Some(encode(
                    log.sum_through(stretch.end)?.crc,
                    log,
                    &log.piece(stretch.start, stretch.end)?,
                )),
            };
            let old = objects.bucket.get_range(&key, 0..4)?;
            if old.as_deref() != new.as_ref().map(|new| &new[..4]) {
                count += 1;
                if mode == ApplyMode::Apply {
                    objects.bucket.replace(&key, new.map(Into::into))?;
                }
            }
        }
    }
    Ok(count)
}

/// Adds to the local logs what the remote has beyond them.
pub(super) fn pull(objects: &Objects<'_>, store: &Store) -> Result<()> {
    let dir = store.log_dir(objects.log);
    let logs = logs_of(&dir)?;
    if logs.is_empty() {
        return Ok(());
    }
    let (stretches, mut lock) = (objects.stretches()?, None);
    for artifact in &logs {
        let stretches = stretches.get(&artifact.sequence).map_or(&[][..], Vec::as_slice);
        let local_len = || match BackgroundLog::open(&dir, artifact, Access::Read) {
            Err(Error::Refused(_)) => Ok(None),
            opened => opened.map(|log| Some(log.len())),
        };
        if local_len()? >= Some(reach(stretches)) {
            continue;
        }
        if lock.is_none() {
            lock = Some(store.lock_log(objects.log)?);
        }
        if local_len()?.is_none() {
            artifact_files::create_background_log(&dir, artifact.sequence, artifact.created_at)?;
        }
        let mut log = BackgroundLog::open(&dir, artifact, Access::Write)?;
        // Stretches from before an erasure and from after it do not follow each other.
        let is_erased = Journal::read(&dir)?.logs.contains_key(&artifact.sequence);
        for stretch in stretches {
            if stretch.contains(&log.len()) {
                append(objects, &mut log, artifact.sequence, stretch, is_erased)?;
            }
        }
    }
    Ok(())
}

fn append(
    objects: &Objects<'_>,
    log: &mut BackgroundLog<'_>,
    sequence: Seq,
    stretch: &Range<u64>,
    is_erased: bool,
) -> Result<()> {
    let key = objects.stretch_key(sequence, stretch);
    let (object, sum) = (objects.bucket.get(&key)?.unwrap_or_default(), log.sum_through(log.len())?);
    let new_part = || {
        let (crc, rest) = object.split_first_chunk()?;
        let (time, bytes) = rest.split_first_chunk()?;
        let new = bytes.get(usize::try_from(log.len() - stretch.start).ok()?..)?;
        let is_whole = bytes.len() as u64 == stretch.end - stretch.start;
        (is_erased && is_whole || sum.and(new).crc == u32::from_le_bytes(*crc))
            .then_some((new, Timestamp(i64::from_le_bytes(*time))))
    };
    let Some((new, time)) = new_part() else {
        let cause = "the object is damaged, or does not continue this store's background log";
        return Err(log::Error::damaged(objects.bucket.url(&key).into(), 0, Some(sequence.0), cause).into());
    };
    log.append(new, time)
}
