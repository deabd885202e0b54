//! Repairing a damaged session.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use crate::ledger::{Author, Ledger, Staged};
use sessionlog_format::FrameBuf;

use super::{ApplyMode, Store};
use crate::artifact_files::{self, Expired};
use crate::artifacts::Artifacts;
use crate::fs::{Contention, Dir};
use crate::log::{self, ASIDE_FOLDER, Lock, RepairMode};
use crate::session::{LogRepaired, Lost, SessionConfigured};
use crate::{
    Batch, Damage, Draft, Durability, Error, Filter, Kind, LogName, Payload, Reader, Result, Seq, Session,
    SessionId, SessionState, Timestamp, mail, record,
};

/// What [`Store::repair`] did, or would do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RepairReport {
    /// The first damage in the log, and each bad artifact. A dry run on a damaged log does not reach artifacts.
    pub damage: Vec<Damage>,
    /// The events that could not be saved.
    pub lost: Vec<RangeInclusive<Seq>>,
    /// The refs of artifacts that were damaged or missing, and are now recorded as purged.
    pub lost_artifacts: Vec<String>,
    /// Where the original bytes are kept.
    pub saved_as: Vec<PathBuf>,
}

impl RepairReport {
    /// Whether there was nothing to do.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Store {
    /// Makes a damaged session readable and writable again. A healthy one is left as it is.
    ///
    /// Every batch that can still be read keeps its sequences. Each sequence that cannot gets a `lost` event, and
    /// a `log_repaired` event names each gap. What was lost may have been a revocation, so no permission check
    /// passes until a user sets the mode again. The damaged files are kept in the session's `damaged` folder.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`], [`Error::Locked`], and [`Error::Newer`] for what only a newer release can judge.
    ///
    /// # Durability
    ///
    /// It can be interrupted at any point. Run it again to finish.
    pub fn repair(&self, id: impl AsRef<str>, mode: ApplyMode) -> Result<RepairReport> {
        let mut reader = self.reader(id)?;
        reader.dir = reader.dir.unmapped();
        let lock = if mode == ApplyMode::Apply { Some(self.lock(reader.id())?.unmapped()) } else { None };
        let mut report = self.rebuild(&reader.dir, lock.as_ref())?;
        if lock.is_none() && !report.damage.is_empty() {
            return Ok(report);
        }
        // The gaps are read back from the log, so that those of an interrupted repair get named too.
        report.lost = unnamed_gaps(&reader)?;
        self.repair_mail(&reader.dir, lock.is_some(), &mut report)?;
        let mut bad_artifacts = Vec::new();
        for artifact in reader.project::<Artifacts>()?.by_ref.into_values() {
            match artifact_files::check(&reader.dir, &artifact) {
                Err(Error::Damaged(damage)) => report.damage.push(*damage),
                other => {
                    other?;
                    continue;
                }
            }
            report.lost_artifacts.push(artifact.saved.r#ref.clone());
            bad_artifacts.push(artifact);
        }
        let Some(lock) = lock.filter(|_| !report.is_empty()) else { return Ok(report) };

        let mut session = Session::open(self, reader.id.clone(), lock)?;
        if !report.lost.is_empty() {
            // A lost event may have named a file, which the next purge would now take for litter.
            let (dir, artifacts) = session.artifacts()?;
            for file in Expired::find(dir, artifacts, Timestamp(i64::MIN))?.files {
                report.saved_as.extend(keep_file_aside(dir, file)?);
            }
        }
        let named = report.lost.iter().map(|gap| LogRepaired::new(*gap.start(), *gap.end(), ASIDE_FOLDER));
        session.write(Batch::new(named), Author::Engine, Durability::Written)?;
        for artifact in &bad_artifacts {
            report.saved_as.extend(keep_file_aside(&reader.dir, artifact_files::place(artifact))?);
        }
        session.remove_artifacts(Expired::refs_only(report.lost_artifacts.clone()))?;
        session.close()?;
        Ok(report)
    }

    /// Repairs any log as [`repair`](Self::repair) does a session's: see [`shared_logs`](Self::shared_logs). In the
    /// log of a route or of the store, the `lost` events alone mark a gap.
    pub fn repair_log(&self, log: &LogName, mode: ApplyMode) -> Result<RepairReport> {
        if let LogName::Session(id) = log {
            return self.repair(id, mode);
        }
        let lock = (mode == ApplyMode::Apply).then(|| self.lock_log(log)).transpose()?;
        self.rebuild(&self.log_dir(log), lock.as_ref())
    }

    /// Keeps the letters that can be read. The session's lock keeps posters out, since a repair reads no mail.
    fn repair_mail(&self, session: &Dir, applies: bool, report: &mut RepairReport) -> Result<()> {
        let Err(Error::Damaged(damage)) = mail::read(session) else { return Ok(()) };
        report.damage.push(*damage);
        if applies {
            let dir = mail::folder(session);
            // The mail's folder goes when it is taken in, so the original is kept in the session's.
            for name in dir.list()? {
                if let Some(file) = dir.find(&name)?.filter(|_| name.ends_with(".seg")) {
                    let name = format!("mail-{:016x}-{name}", self.random());
                    report.saved_as.push(log::keep_aside(session, &name, |copy| file.copy_to(copy, 0))?);
                }
            }
            self.rebuild(&dir, Some(&Lock::take(&dir, Contention::Wait)?))?;
        }
        Ok(())
    }

    /// Rebuilds a log's segments and head, or without its lock only says what that would come to.
    fn rebuild(&self, dir: &Dir, lock: Option<&Lock>) -> Result<RepairReport> {
        let filler = self.lost_record()?;
        let apply = |lock| RepairMode::Apply { lock, config: self.config(), filler: filler.body() };
        let outcome = log::repair(dir, lock.map_or(RepairMode::DryRun, apply), |record| {
            record::decode(0, record).is_ok()
        })?;
        Ok(RepairReport {
            damage: outcome.damage.into_iter().collect(),
            lost: outcome.lost.iter().map(|lost| Seq(lost.start)..=Seq(lost.end - 1)).collect(),
            lost_artifacts: Vec::new(),
            saved_as: outcome.saved.iter().map(|name| dir.child(ASIDE_FOLDER).join(name)).collect(),
        })
    }

    /// A `lost` event as it is stored. Only a ledger makes events, and a record holds no sequence, so that of an
    /// imaginary session serves for any gap.
    fn lost_record(&self) -> Result<FrameBuf> {
        let batch = Batch::new([Draft::new(SessionConfigured::new("")), Draft::new(Lost::new())]);
        let mut ledger = Ledger::new(SessionId::new("repair")?, SessionState::default());
        let mut frame = FrameBuf::new();
        let staged = ledger.stage::<Error>(batch, Author::Engine, self.now(), || Ok(Default::default()))?;
        let Staged::Events(events) = staged else { unreachable!("the batch has no idempotency key") };
        record::encode(&events[1..], &mut frame)?;
        Ok(frame)
    }
}

/// The runs of `lost` events that no `log_repaired` event names.
fn unnamed_gaps(reader: &Reader) -> Result<Vec<RangeInclusive<Seq>>> {
    let mut gaps: Vec<RangeInclusive<Seq>> = Vec::new();
    for event in reader.replay(Filter::new().only([Kind::Lost, Kind::LogRepaired]))? {
        let event = event?;
        match (&event.payload, gaps.last_mut()) {
            (Payload::LogRepaired(named), _) => {
                gaps.retain(|gap| *gap.start() < named.from || named.through < *gap.end())
            }
            (_, Some(gap)) if gap.end().next() == event.sequence => *gap = *gap.start()..=event.sequence,
            _ => gaps.push(event.sequence..=event.sequence),
        }
    }
    Ok(gaps)
}

/// Copies an artifact's file, if it is there, to where no purge reaches it.
fn keep_file_aside(dir: &Dir, (folder, name): (&str, String)) -> Result<Option<PathBuf>> {
    let Some(file) = dir.child(folder).find(&name)? else { return Ok(None) };
    Ok(Some(log::keep_aside(dir, &format!("{name}.damaged"), |copy| file.copy_to(copy, 0))?))
}
