//! Checking every byte of a session.

use std::fmt;
use std::iter::Peekable;
use std::path::PathBuf;

use crate::codec;
use sessionlog_format::{Position, Snapshot};

use super::Store;
use super::listing::SUMMARY;
use crate::artifacts::Artifacts;
use crate::fs::Dir;
use crate::log::{self, Cursor, snapshot};
use crate::{
    Anchor, Damage, Digest, Error, Kind, LogName, Projection, Result, Seq, SessionState, Sha256,
    artifact_files, fold, mail, map_in_order, record,
};

/// What [`Store::verify`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct VerifyReport {
    /// The last event that could be read, and the digest up to it.
    pub last: Option<Anchor>,
    /// The last event that the log's head says is synced. Losing any up to there would be noticed.
    pub synced_through: Option<Seq>,
    /// Damage to the log, at which reading stopped; each bad blob; and each anchor that does not hold.
    pub damage: Vec<Damage>,
    /// What is amiss but loses nothing.
    pub warnings: Vec<Warning>,
}

impl VerifyReport {
    /// Whether there is no damage.
    pub fn is_ok(&self) -> bool {
        self.damage.is_empty()
    }

    fn note(&mut self, result: Result<()>) -> Result<()> {
        match result {
            Err(Error::Damaged(damage)) => self.damage.push(*damage),
            other => other?,
        }
        Ok(())
    }
}

/// Something amiss that loses nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// An append is under way, or a crash interrupted one. The next writer sets those bytes aside.
    #[non_exhaustive]
    TornTail {
        /// The last segment.
        path: PathBuf,
        /// Where its good frames end.
        offset: u64,
    },
    /// One of a segment's two headers is bad. Repair rewrites it.
    #[non_exhaustive]
    SpareHeader {
        /// The segment.
        path: PathBuf,
    },
    /// A snapshot is garbled, or differs from a replay. Deleting it is always safe.
    #[non_exhaustive]
    BadSnapshot {
        /// The snapshot.
        path: PathBuf,
    },
    /// Events were written by a newer release, so only their checksums were checked.
    #[non_exhaustive]
    UnknownEvents {
        /// How many.
        count: u64,
    },
    /// Events were lost before a repair.
    #[non_exhaustive]
    LostEvents {
        /// How many.
        count: u64,
    },
    /// Text was erased from events. They keep their old hashes, so a digest no longer vouches for what they say.
    #[non_exhaustive]
    ErasedEvents {
        /// Which.
        sequences: Vec<Seq>,
    },
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TornTail { path, offset } => {
                write!(
                    f,
                    "{} has a torn tail at offset {offset}: an append that did not finish",
                    path.display()
                )
            }
            Self::SpareHeader { path } => write!(f, "one of the two headers of {} is bad", path.display()),
            Self::BadSnapshot { path } => {
                write!(f, "the snapshot {} is bad, and can be deleted", path.display())
            }
            Self::UnknownEvents { count } => write!(f, "events written by a newer release: {count}"),
            Self::ErasedEvents { sequences } => {
                let list = sequences.iter().map(Seq::to_string).collect::<Vec<_>>().join(", ");
                write!(f, "text was erased from these events, so no anchor vouches for what they say: {list}")
            }
            Self::LostEvents { count } => write!(f, "events lost before a repair: {count}"),
        }
    }
}

impl Store {
    /// Checks every checksum, sequence, event and blob of a session, each snapshot against a replay, and each
    /// anchor. It changes nothing, and works while the session is being written.
    ///
    /// ```
    /// # use sessionlog::{Store, tasks::TaskCreated};
    /// # let store = Store::in_memory();
    /// let mut session = store.open_or_create("s", "/w")?;
    /// let kept_elsewhere = session.reader().digest(None)?;
    /// session.append(TaskCreated::new("Build"))?;
    /// assert!(store.verify("s", &[kept_elsewhere])?.is_ok());
    /// # Ok::<(), sessionlog::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] or [`Error::Newer`]. Damage is not an error here: it is in the report.
    pub fn verify(&self, id: impl AsRef<str>, anchors: &[Anchor]) -> Result<VerifyReport> {
        let dir = self.reader(id)?.dir;
        let mut report = self.verify_folder(&dir, anchors)?;
        report.note(mail::read(&dir).map(drop))?;
        Ok(report)
    }

    /// Checks any log as [`verify`](Self::verify) does a session's: see [`shared_logs`](Self::shared_logs).
    pub fn verify_log(&self, log: &LogName) -> Result<VerifyReport> {
        self.verify_folder(&self.log_dir(log), &[])
    }

    fn verify_folder(&self, dir: &Dir, anchors: &[Anchor]) -> Result<VerifyReport> {
        let dir = &dir.unmapped();
        let mut check = Check::new(dir, anchors)?;
        // Hashing is most of the work, and each record's hash stands alone. So other threads hash ahead of this one.
        let ranges = if self.threads() > 1 { log::sealed_ranges(dir)? } else { Vec::new() };
        let hash = |range: &_| log::record_hashes(dir, range);
        let read = map_in_order(&ranges, self.threads(), self.threads(), hash, |hashes| {
            check.read_log(hashes.flatten().peekable())
        });
        let (read_whole, mut report) = (read.is_ok(), check.report);
        report.note(read)?;
        for artifact in check.artifacts.by_ref.values().filter(|_| read_whole) {
            let checked = artifact_files::check(dir, artifact);
            // It may have been purged since we read its event.
            if checked.is_err()
                && fold::resume::<Artifacts>(dir, None)?.0.by_ref.get(&artifact.saved.r#ref) == Some(artifact)
            {
                report.note(checked)?;
            }
        }
        Ok(report)
    }
}

/// A snapshot that has yet to be compared with the replay.
struct Claim {
    path: PathBuf,
    name: String,
    version: u32,
    position: Position,
    body: Sha256,
}

struct Check<'a> {
    dir: &'a Dir,
    anchors: &'a [Anchor],
    claims: Vec<Claim>,
    state: SessionState,
    artifacts: Artifacts,
    report: VerifyReport,
}

impl<'a> Check<'a> {
    /// Reads the snapshots. That comes before the log, so that none can be ahead of it.
    fn new(dir: &'a Dir, anchors: &'a [Anchor]) -> Result<Self> {
        let (mut claims, mut report) = (Vec::new(), VerifyReport::default());
        for file in snapshot::list(dir)? {
            let (path, Some(bytes)) = (dir.join(&file), snapshot::read(dir, &file)?) else { continue };
            match Snapshot::decode(&bytes) {
                Ok(Snapshot { name, version, position, body, .. }) => {
                    claims.push(Claim {
                        path,
                        name: name.to_owned(),
                        version,
                        position,
                        body: Sha256::of(body),
                    });
                }
                Err(_) => report.warnings.push(Warning::BadSnapshot { path }),
            }
        }
        Ok(Self {
            dir,
            anchors,
            claims,
            state: SessionState::default(),
            artifacts: Artifacts::default(),
            report,
        })
    }

    /// `hashes` has the hashes of any number of records, by their sequences.
    fn read_log(&mut self, mut hashes: Peekable<impl Iterator<Item = (u64, [u8; 32])>>) -> Result<()> {
        let mut cursor = Cursor::open(self.dir, 0)?;
        self.report.synced_through = cursor.head().next_sequence.checked_sub(1).map(Seq);
        let (mut digest, mut lost, mut erased) = (Digest::EMPTY, 0, Vec::new());
        loop {
            let event = record::next_event(&mut cursor, u64::MAX, |sequence, record| {
                match hashes.next_if(|(hashed, _)| *hashed == sequence) {
                    Some((_, hash)) => digest.push_hash(hash),
                    None => digest.push(sequence, record),
                }
                erased.extend(record.original_hash.map(|_| Seq(sequence)));
                true
            })?;
            if !cursor.header_is_whole() {
                let warning = Warning::SpareHeader { path: cursor.path().to_owned() };
                if !self.report.warnings.contains(&warning) {
                    self.report.warnings.push(warning);
                }
            }
            let Some(event) = event else { break };
            lost += u64::from(event.kind() == Kind::Lost);
            self.state.apply(&event);
            self.artifacts.apply(&event);
            self.report.last = Some(Anchor::new(event.sequence, digest));
            for anchor in self
                .anchors
                .iter()
                .filter(|anchor| anchor.sequence == event.sequence && anchor.digest != digest)
            {
                self.broken(anchor, &format!("the digest is {digest}, not the anchor's {}", anchor.digest))?;
            }
            self.compare_snapshots(cursor.position());
        }
        for anchor in self.anchors.iter().filter(|anchor| anchor.sequence.0 >= cursor.next_sequence()) {
            self.broken(anchor, "the log ends before the anchor")?;
        }
        let warnings = &mut self.report.warnings;
        warnings.extend(self.claims.drain(..).map(|claim| Warning::BadSnapshot { path: claim.path }));
        if cursor.tail_is_torn() {
            warnings
                .push(Warning::TornTail { path: cursor.path().to_owned(), offset: cursor.position().offset });
        }
        let unknown = self.state.unknown_events;
        warnings.extend((unknown > 0).then_some(Warning::UnknownEvents { count: unknown }));
        warnings.extend((!erased.is_empty()).then_some(Warning::ErasedEvents { sequences: erased }));
        warnings.extend((lost > 0).then_some(Warning::LostEvents { count: lost }));
        Ok(())
    }

    fn broken(&mut self, anchor: &Anchor, cause: &str) -> Result<()> {
        self.report.note(Err(log::Error::damaged(
            self.dir.path().to_owned(),
            0,
            Some(anchor.sequence.0),
            cause,
        )
        .into()))
    }

    /// Clears the snapshots that cover the events so far and agree with them. Of an embedder's projection, or
    /// another version of ours, only the position can be checked.
    fn compare_snapshots(&mut self, position: Position) {
        let (state, artifacts) = (&self.state, &self.artifacts);
        self.claims.retain(|claim| {
            if (claim.position.next_sequence, claim.position.chain)
                != (state.next_sequence().0, position.chain)
            {
                return true;
            }
            let is = |key: snapshot::Key| (key.name, key.version) == (&claim.name, claim.version);
            let replayed = if is(fold::key::<SessionState>()) {
                codec::encode_state(state)
            } else if is(fold::key::<Artifacts>()) {
                codec::encode_state(artifacts)
            } else if is(SUMMARY) {
                codec::encode_state(&state.summary())
            } else {
                return false;
            };
            replayed.map(Sha256::of) != Ok(claim.body)
        });
    }
}
