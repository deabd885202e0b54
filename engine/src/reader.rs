//! Reading a session without its lock.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::{Arc, Mutex};

use crate::artifacts::Artifacts;
use crate::fold::Follower;
use crate::fs::Dir;
use crate::log::Cursor;
use crate::mutex::lock;
use crate::runs::Blackboard;
use crate::turns::TurnState;
use crate::{
    BackgroundLogChunk, Digest, Error, Event, Filter, Kind, Projection, Refusal, RefusalCode, Replay, Result,
    Seq, SessionId, SessionState, artifact_files, fold, record,
};

/// Reads one session, which may be being written, by this process or another.
///
/// It takes no lock, writes nothing and holds no file open. Each call sees at least every batch that was
/// acknowledged before it.
///
/// # Errors
///
/// Besides what each says, every method can fail with [`Error::NotFound`] once the session is deleted, and
/// with [`Error::Damaged`], [`Error::Newer`], [`Error::Replaced`] or [`Error::Io`].
#[derive(Clone)]
pub struct Reader {
    pub(crate) id: SessionId,
    pub(crate) dir: Dir,
    /// Kept so that reading many blobs does not fold them all again for each.
    artifacts: Arc<Mutex<Follower<Artifacts>>>,
}

impl Reader {
    pub(crate) fn new(id: SessionId, dir: Dir) -> Self {
        Self { id, dir, artifacts: Arc::default() }
    }

    /// The session.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// The session's folder. Copying it into another store, while it is closed, moves the session.
    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// What is live now. It reads a snapshot and the log after it, however long the session.
    pub fn state(&self) -> Result<SessionState> {
        self.project()
    }

    /// What was live just after an event, which may be inside a batch.
    ///
    /// # Errors
    ///
    /// `not_found` if there is no such event.
    pub fn state_at(&self, sequence: Seq) -> Result<SessionState> {
        self.project_at(sequence)
    }

    /// Folds any projection, ours or yours, over the whole session, from a snapshot if there is one.
    ///
    /// ```
    /// # use sessionlog::{Draft, Store, history::History, turns::UserMessage};
    /// # let store = Store::in_memory();
    /// # store.open_or_create("s", "/w")?.append(Draft::new(UserMessage::new("hi")).turn("t1"))?;
    /// let history: History = store.reader("s")?.project()?;
    /// # Ok::<(), sessionlog::Error>(())
    /// ```
    pub fn project<P: Projection>(&self) -> Result<P> {
        Ok(fold::resume(&self.dir, None)?.0)
    }

    /// Folds a projection up to and including an event.
    ///
    /// # Errors
    ///
    /// `not_found` if there is no such event.
    pub fn project_at<P: Projection>(&self, sequence: Seq) -> Result<P> {
        Ok(fold::resume(&self.dir, Some(sequence))?.0)
    }

    /// One turn in full, if there is such a turn. Only its own stretch of the log is folded.
    pub fn turn(&self, turn_id: impl AsRef<str>) -> Result<Option<TurnState>> {
        self.turn_in(&self.state()?, turn_id.as_ref())
    }

    pub(crate) fn turn_in(&self, state: &SessionState, turn_id: &str) -> Result<Option<TurnState>> {
        state.turns.get(turn_id).map(|row| fold::turn(&self.dir, row)).transpose()
    }

    /// What a run has found and written so far, if there is such a run.
    pub fn blackboard(&self, run_id: impl AsRef<str>) -> Result<Option<Blackboard>> {
        let state = self.state()?;
        let Some(run) = state.runs.get(run_id.as_ref()) else { return Ok(None) };
        let (first, last) = run.range().into_inner();
        fold::over(&self.dir, Blackboard::new(run.clone()), first, state.last_sequence.min(Some(last)))
            .map(Some)
    }

    /// Streams the stored events that pass the filter.
    pub fn replay(&self, filter: Filter) -> Result<Replay> {
        Replay::open(&self.dir, filter)
    }

    /// The session's first event, without reading the rest.
    pub fn header(&self) -> Result<Event> {
        self.replay(Filter::new())?
            .next()
            .unwrap_or_else(|| Err(Error::NotFound { session: self.id.clone() }))
    }

    /// The last event of any of these kinds. The search goes backwards, a segment at a time.
    ///
    /// # Errors
    ///
    /// `invalid` if no kind is given.
    pub fn latest(&self, kinds: &[Kind]) -> Result<Option<Event>> {
        if kinds.is_empty() {
            return Err(Error::invalid("name at least one kind of event"));
        }
        let mut through = u64::MAX;
        loop {
            let mut cursor = Cursor::open_segment_of(&self.dir, through)?;
            let (first, mut latest) = (cursor.next_sequence(), None);
            let wants = |_, record: &sessionlog_format::Record<'_>| kinds.contains(&record::kind(record));
            while let Some(event) = record::next_event(&mut cursor, through, wants)? {
                latest = Some(event);
            }
            if latest.is_some() || first == 0 {
                return Ok(latest);
            }
            through = first - 1;
        }
    }

    /// The digest of the session up to an event, or to its last. It reads every event up to there.
    ///
    /// # Errors
    ///
    /// `not_found` if there is no such event.
    pub fn digest(&self, through: impl Into<Option<Seq>>) -> Result<Anchor> {
        let through = through.into();
        let (mut cursor, mut digest) = (Cursor::open(&self.dir, 0)?, Digest::EMPTY);
        while let Some((sequence, record)) = cursor.next_record()? {
            digest.push(sequence, &record);
            if through == Some(Seq(sequence)) {
                return Ok(Anchor::new(Seq(sequence), digest));
            }
        }
        match cursor.next_sequence().checked_sub(1) {
            Some(last) if through.is_none() => Ok(Anchor::new(Seq(last), digest)),
            _ => Err(Error::past_end(cursor.next_sequence())),
        }
    }

    /// A blob's bytes, checked against its hash.
    ///
    /// # Errors
    ///
    /// `not_found` if no blob has this ref, or it was purged.
    pub fn blob(&self, r#ref: &str) -> Result<Vec<u8>> {
        self.with_artifacts(|artifacts| artifact_files::read_blob(&self.dir, artifacts, r#ref))
    }

    /// Up to `limit` bytes of a background log from `offset`, which is clamped to its size.
    ///
    /// # Errors
    ///
    /// `not_found` if no log has this ref, or it was purged.
    pub fn read_background_log(&self, r#ref: &str, offset: u64, limit: u64) -> Result<BackgroundLogChunk> {
        self.with_artifacts(|artifacts| {
            artifact_files::read_background_log(&self.dir, artifacts, r#ref, Some(offset), limit)
        })
    }

    /// The last `limit` bytes of a background log.
    ///
    /// # Errors
    ///
    /// `not_found` if no log has this ref, or it was purged.
    pub fn read_background_log_tail(&self, r#ref: &str, limit: u64) -> Result<BackgroundLogChunk> {
        self.with_artifacts(|artifacts| {
            artifact_files::read_background_log(&self.dir, artifacts, r#ref, None, limit)
        })
    }

    /// Runs `read` on the session's artifacts, and once more if it fails: a file may have been purged or
    /// replaced since the events that name it were read.
    fn with_artifacts<T>(&self, read: impl Fn(&Artifacts) -> Result<T>) -> Result<T> {
        let mut artifacts = lock(&self.artifacts);
        artifacts.catch_up(&self.dir)?;
        read(artifacts.value()).or_else(|_| {
            artifacts.catch_up(&self.dir)?;
            read(artifacts.value())
        })
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("id", &self.id).field("path", &self.path()).finish()
    }
}

/// A session's [`Digest`] up to one event, written `SEQUENCE:DIGEST`. [`Store::verify`](crate::Store::verify)
/// checks a session against anchors that were kept elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Anchor {
    /// The last event that it covers.
    pub sequence: Seq,
    /// The digest up to there.
    pub digest: Digest,
}

impl Anchor {
    /// An anchor with these parts.
    pub fn new(sequence: Seq, digest: Digest) -> Self {
        Self { sequence, digest }
    }
}

impl fmt::Display for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.sequence, self.digest)
    }
}

impl FromStr for Anchor {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let parse = |(sequence, digest): (&str, &str)| {
            Some(Self::new(Seq(sequence.parse().ok()?), digest.parse().ok()?))
        };
        let invalid =
            || Refusal::new(RefusalCode::Invalid, "an anchor is a sequence, a colon and 64 hex digits");
        text.split_once(':').and_then(parse).ok_or_else(invalid)
    }
}
