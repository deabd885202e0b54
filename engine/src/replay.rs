//! Streaming a session's events.

use std::fmt;

use sessionlog_format::Record;

use crate::fs::Dir;
use crate::log::Cursor;
use crate::{Event, Kind, Result, RunId, Seq, TaskId, Timestamp, record};

/// Which events a replay or a watch gives. At first, all of them.
///
/// ```
/// # use sessionlog::{Filter, Kind, Seq};
/// let filter = Filter::new().after(Seq(41)).exclude([Kind::ReasoningDelta]);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    after: Option<Seq>,
    through: Option<Seq>,
    only: Option<Vec<Kind>>,
    excluded: Vec<Kind>,
    run: Option<RunId>,
    task: Option<TaskId>,
    skips_bodies: bool,
}

impl Filter {
    /// Lets every event through.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves out the durable events up to and including this one.
    #[must_use]
    pub fn after(self, sequence: impl Into<Option<Seq>>) -> Self {
        Self { after: sequence.into(), ..self }
    }

    /// Ends after this event.
    #[must_use]
    pub fn through(self, sequence: impl Into<Option<Seq>>) -> Self {
        Self { through: sequence.into(), ..self }
    }

    /// Keeps only these kinds. The others are skipped without being decoded.
    #[must_use]
    pub fn only(self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        Self { only: Some(kinds.into_iter().collect()), ..self }
    }

    /// Leaves out these kinds.
    #[must_use]
    pub fn exclude(mut self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        self.excluded.extend(kinds);
        self
    }

    /// Keeps only the events whose scope names this run.
    #[must_use]
    pub fn run(self, run_id: impl Into<RunId>) -> Self {
        Self { run: Some(run_id.into()), ..self }
    }

    /// Keeps only the events whose scope names this task.
    #[must_use]
    pub fn task(self, task_id: impl Into<TaskId>) -> Self {
        Self { task: Some(task_id.into()), ..self }
    }

    /// Leaves the long texts empty, as for a projection that [does not read them](crate::Projection::READS_BODIES).
    #[must_use]
    pub fn without_bodies(self) -> Self {
        Self { skips_bodies: true, ..self }
    }

    #[inline]
    pub(crate) fn wants_kind(&self, kind: Kind) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(&kind)) && !self.excluded.contains(&kind)
    }

    #[inline]
    pub(crate) fn wants_scope(&self, event: &Event) -> bool {
        let scope = event.scope.as_ref();
        (self.run.is_none() || scope.map(|scope| &scope.run_id) == self.run.as_ref())
            && (self.task.is_none() || scope.and_then(|scope| scope.task_id.as_ref()) == self.task.as_ref())
    }

    fn last(&self) -> u64 {
        self.through.map_or(u64::MAX, |through| through.0)
    }
}

/// An event as the log holds it: its checksum is checked, but it is not decoded.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct StoredEvent<'a> {
    /// Its sequence.
    pub sequence: Seq,
    /// Its time.
    pub time: Timestamp,
    /// Its kind.
    pub kind: Kind,
    /// Its fields, in the format of `SPEC.md`. Each text is in there as plain UTF-8.
    pub bytes: &'a [u8],
}

/// A session's stored events, in order. Its memory does not grow with the session.
///
/// A damaged record is an error, never a silent skip, and nothing follows an error.
pub struct Replay {
    pub(crate) cursor: Cursor,
    filter: Filter,
    finished: bool,
}

impl Replay {
    pub(crate) fn open(dir: &Dir, filter: Filter) -> Result<Self> {
        let from = filter.after.map_or(0, |after| after.next().0);
        Ok(Self { cursor: Cursor::open(dir, from)?, filter, finished: false })
    }

    /// Whether the event that it gave last was the last of its batch.
    #[doc(hidden)]
    pub fn ends_batch(&self) -> bool {
        self.cursor.ends_batch()
    }

    /// Goes on to the next event that `wants` accepts. It sees each one undecoded, which takes no allocation, so this
    /// is the quickest way to look through a session.
    ///
    /// ```
    /// # use sessionlog::{Filter, Store, tasks::TaskCreated};
    /// # let mut session = Store::in_memory().open_or_create("s", "/w")?;
    /// session.append_batch([TaskCreated::new("Build"), TaskCreated::new("Test")])?;
    /// let mut replay = session.reader().replay(Filter::new())?;
    /// let found = replay.next_where(|stored| stored.bytes.windows(4).any(|it| it == b"Test"));
    /// assert_eq!(found.unwrap()?.sequence.0, 2);
    /// # Ok::<(), sessionlog::Error>(())
    /// ```
    #[inline]
    pub fn next_where(&mut self, wants: impl FnMut(StoredEvent<'_>) -> bool) -> Option<Result<Event>> {
        if self.finished {
            return None;
        }
        let next = self.next_written_where(wants);
        self.finished = !matches!(next, Ok(Some(_)));
        next.transpose()
    }

    /// The next event that has been written so far.
    #[inline]
    pub(crate) fn next_written(&mut self) -> Result<Option<Event>> {
        self.next_written_where(|_| true)
    }

    #[inline]
    fn next_written_where(
        &mut self,
        mut wants: impl FnMut(StoredEvent<'_>) -> bool,
    ) -> Result<Option<Event>> {
        let filter = &self.filter;
        let mut wants = |sequence, record: &Record<'_>| {
            let (sequence, kind) = (Seq(sequence), record::kind(record));
            filter.wants_kind(kind)
                && wants(StoredEvent { sequence, time: Timestamp(record.time), kind, bytes: record.body })
        };
        loop {
            match record::next_event_for(!filter.skips_bodies, &mut self.cursor, filter.last(), &mut wants) {
                Ok(Some(event)) if !filter.wants_scope(&event) => {}
                other => return other,
            }
        }
    }

    /// Whether the last event that the filter could let through has been read.
    pub(crate) fn is_complete(&self) -> bool {
        self.cursor.next_sequence() > self.filter.last()
    }
}

impl Iterator for Replay {
    type Item = Result<Event>;

    #[inline]
    fn next(&mut self) -> Option<Result<Event>> {
        self.next_where(|_| true)
    }
}

impl std::iter::FusedIterator for Replay {}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").field("filter", &self.filter).finish_non_exhaustive()
    }
}
