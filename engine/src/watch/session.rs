//! Following a session as it is written.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use super::bell::Look;
use super::hub::{Channel, News, Watcher};
use crate::fs::Dir;
use crate::mutex::lock;
use crate::{Error, Event, Filter, Replay, Result};

/// A session's stored events and then its new ones, each once and in order. As an iterator it blocks.
///
/// Ephemeral events come too, in their place, if they are published through the same [`Store`](crate::Store) or
/// a clone of it. A watcher that falls 1,024 of those behind loses the oldest. It never loses a durable event,
/// and never holds up the writer. The stream ends when the session is deleted, and after an error.
pub struct Watch {
    dir: Dir,
    watcher: Arc<Watcher>,
    /// Keeps the channel in the hub, for a writer that comes later.
    channel: Arc<Channel>,
    /// None until the session exists.
    replay: Option<Replay>,
    /// The next durable event, which waits while earlier ephemeral ones go first.
    upcoming: Option<Event>,
    ended: bool,
}

impl Watch {
    pub(crate) fn open(dir: Dir, channel: Arc<Channel>, filter: Filter) -> Result<Self> {
        let watcher = channel.subscribe(filter);
        let mut watch = Self { dir, watcher, channel, replay: None, upcoming: None, ended: false };
        watch.refresh()?;
        Ok(watch)
    }

    /// The next event, if one comes within `timeout`. Use zero to take only what is there.
    ///
    /// # Errors
    ///
    /// [`Error::Replaced`] if events that were given are no longer in the log, and any error of reading it.
    pub fn next_timeout(&mut self, timeout: Duration) -> Result<Option<Event>> {
        let deadline = Instant::now().checked_add(timeout);
        loop {
            if let Poll::Ready(outcome) = self.try_next() {
                return outcome;
            }
            let is_late = deadline.is_some_and(|deadline| deadline <= Instant::now());
            if is_late || !self.watcher.bell.wait(deadline, &self.look()) {
                return Ok(None);
            }
        }
    }

    /// The next event, in any async runtime, or `None` when the watch has ended. It reads the log on the calling
    /// thread, which takes microseconds for new events. While tasks wait, one thread for the whole store looks for
    /// what other processes have written.
    ///
    /// # Errors
    ///
    /// As for [`next_timeout`](Self::next_timeout).
    pub async fn next_async(&mut self) -> Result<Option<Event>> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    fn poll_next(&mut self, cx: &Context<'_>) -> Poll<Result<Option<Event>>> {
        loop {
            if let Poll::Ready(outcome) = self.try_next() {
                return Poll::Ready(outcome);
            }
            ready!(self.watcher.bell.poll(cx, &self.channel.lookout, self.look()));
        }
    }

    /// Whether no more events will come.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// The next event, an error or the end, unless it must be waited for.
    fn try_next(&mut self) -> Poll<Result<Option<Event>>> {
        if self.ended {
            return Poll::Ready(Ok(None));
        }
        let is_deleted = |watcher: &Watcher| lock(&watcher.news).deleted;
        let mut outcome = self.take();
        if matches!(outcome, Ok(None)) && !is_deleted(&self.watcher) && self.look()() {
            outcome = self.refresh().and_then(|()| self.take());
        }
        let is_deleted = is_deleted(&self.watcher) || matches!(outcome, Err(Error::NotFound { .. }));
        match outcome {
            Ok(Some(event)) => Poll::Ready(Ok(Some(event))),
            Ok(None) if !is_deleted && !self.replay.as_ref().is_some_and(Replay::is_complete) => {
                Poll::Pending
            }
            end => {
                self.ended = true;
                Poll::Ready(if is_deleted { Ok(None) } else { end })
            }
        }
    }

    /// Says whether the log has more than was read.
    fn look(&self) -> Look {
        let (dir, bookmark) = (self.dir.clone(), self.replay.as_ref().map(|replay| replay.cursor.bookmark()));
        Arc::new(move || match bookmark {
            Some(bookmark) => bookmark.may_be_behind(&dir),
            None => dir.exists().unwrap_or(true),
        })
    }

    /// The next event that can be given without waiting.
    fn take(&mut self) -> Result<Option<Event>> {
        if let (None, Some(replay)) = (&self.upcoming, &mut self.replay) {
            self.upcoming = replay.next_written()?;
        }
        // The queue is looked at second: whatever was published before that event is in it by now.
        let mut news = lock(&self.watcher.news);
        Ok(if self.is_due(&news) { news.ephemeral.pop_front() } else { self.upcoming.take() })
    }

    /// Whether every durable event before the oldest ephemeral one has been given.
    fn is_due(&self, news: &News) -> bool {
        let (Some(ephemeral), Some(replay)) = (news.ephemeral.front(), &self.replay) else { return false };
        match &self.upcoming {
            Some(upcoming) => ephemeral.sequence < upcoming.sequence,
            None => ephemeral.sequence.0 < replay.cursor.next_sequence() && !replay.is_complete(),
        }
    }

    fn refresh(&mut self) -> Result<()> {
        match &mut self.replay {
            Some(replay) => replay.cursor.refresh()?,
            None => match Replay::open(&self.dir, self.watcher.filter.clone()) {
                Err(Error::NotFound { .. }) => {}
                other => self.replay = Some(other?),
            },
        }
        Ok(())
    }
}

impl Iterator for Watch {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Result<Event>> {
        self.next_timeout(Duration::MAX).transpose()
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch")
            .field("path", &self.dir.path())
            .field("ended", &self.ended)
            .finish_non_exhaustive()
    }
}
