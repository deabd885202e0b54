//! Following a session as it is written.
//!
//! Durable events always come from the log, so a slow watcher costs the writer nothing and misses nothing. A
//! writer in the same process only wakes its watchers, and hands them ephemeral events.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use crate::fs::Dir;
use crate::mutex::lock;
use crate::{Error, Event, Filter, Replay, Result, SessionId};

/// How often the log is looked at, in case another process is writing it.
const POLL: Duration = Duration::from_millis(25);
const MAX_EPHEMERAL: usize = 1024;

/// The channels of the sessions that this process is writing or watching.
#[derive(Default)]
pub(crate) struct Hub(Mutex<HashMap<SessionId, Weak<Channel>>>);

impl Hub {
    pub fn channel(&self, id: &SessionId) -> Arc<Channel> {
        let mut channels = lock(&self.0);
        if let Some(channel) = channels.get(id).and_then(Weak::upgrade) {
            return channel;
        }
        if channels.len() == channels.capacity() {
            channels.retain(|_, channel| channel.strong_count() > 0);
        }
        let channel = Arc::default();
        channels.insert(id.clone(), Arc::downgrade(&channel));
        channel
    }
}

/// The watchers of one session.
#[derive(Default)]
pub(crate) struct Channel(Mutex<Vec<Weak<Inbox>>>);

impl Channel {
    pub fn appended(&self) {
        self.tell(|_, news| news.appended = true);
    }

    pub fn deleted(&self) {
        self.tell(|_, news| news.deleted = true);
    }

    pub fn publish(&self, event: &Event) {
        self.tell(|filter, news| {
            if filter.wants_kind(event.kind()) && filter.wants_scope(event) {
                if news.ephemeral.len() == MAX_EPHEMERAL {
                    news.ephemeral.pop_front();
                }
                news.ephemeral.push_back(event.clone());
            }
        });
    }

    fn tell(&self, write: impl Fn(&Filter, &mut News)) {
        lock(&self.0).retain(|inbox| {
            let Some(inbox) = inbox.upgrade() else { return false };
            write(&inbox.filter, &mut lock(&inbox.news));
            inbox.wake.notify_one();
            true
        });
    }
}

struct Inbox {
    filter: Filter,
    news: Mutex<News>,
    wake: Condvar,
}

#[derive(Default)]
struct News {
    ephemeral: VecDeque<Event>,
    appended: bool,
    deleted: bool,
}

/// A session's stored events and then its new ones, each once and in order. As an iterator it blocks.
///
/// Ephemeral events come too, in their place, if they are published through the same [`Store`](crate::Store) or
/// a clone of it. A watcher that falls 1,024 of those behind loses the oldest. It never loses a durable event,
/// and never holds up the writer. The stream ends when the session is deleted, and after an error.
pub struct Watch {
    dir: Dir,
    inbox: Arc<Inbox>,
    /// Keeps the channel in the hub, for a writer that comes later.
    _channel: Arc<Channel>,
    /// None until the session exists.
    replay: Option<Replay>,
    /// The next durable event, which waits while earlier ephemeral ones go first.
    upcoming: Option<Event>,
    ended: bool,
}

impl Watch {
    pub(crate) fn open(dir: Dir, channel: Arc<Channel>, filter: Filter) -> Result<Self> {
        let inbox = Arc::new(Inbox { filter, news: Mutex::default(), wake: Condvar::new() });
        let mut inboxes = lock(&channel.0);
        inboxes.retain(|inbox| inbox.strong_count() > 0);
        inboxes.push(Arc::downgrade(&inbox));
        drop(inboxes);
        let mut watch = Self { dir, inbox, _channel: channel, replay: None, upcoming: None, ended: false };
        watch.refresh()?;
        Ok(watch)
    }

    /// The next event, if one comes within `timeout`. Use zero to take only what is there.
    ///
    /// # Errors
    ///
    /// [`Error::Replaced`] if events that were given are no longer in the log, and any error of reading it.
    pub fn next_timeout(&mut self, timeout: Duration) -> Result<Option<Event>> {
        if self.ended {
            return Ok(None);
        }
        self.wait(Instant::now().checked_add(timeout)).or_else(|error| {
            self.ended = true;
            let deleted = matches!(error, Error::NotFound { .. }) || lock(&self.inbox.news).deleted;
            if deleted { Ok(None) } else { Err(error) }
        })
    }

    /// Whether no more events will come.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    fn wait(&mut self, deadline: Option<Instant>) -> Result<Option<Event>> {
        let mut out_of_time = false;
        loop {
            let event = self.take()?;
            if event.is_some() || out_of_time {
                return Ok(event);
            }
            let left = deadline.map_or(POLL, |deadline| deadline.saturating_duration_since(Instant::now()));
            out_of_time = left.is_zero();
            let news = lock(&self.inbox.news);
            if news.deleted || self.replay.as_ref().is_some_and(Replay::is_complete) {
                self.ended = true;
                return Ok(None);
            }
            let quiet = |news: &mut News| !news.appended && !news.deleted && !self.is_due(news);
            let waited = self.inbox.wake.wait_timeout_while(news, left.min(POLL), quiet);
            let (mut news, waited) = waited.unwrap_or_else(PoisonError::into_inner);
            let stale = (std::mem::take(&mut news.appended) || waited.timed_out()) && !news.deleted;
            drop(news);
            if stale {
                self.refresh()?;
            }
        }
    }

    /// The next event that can be given without waiting.
    fn take(&mut self) -> Result<Option<Event>> {
        if let (None, Some(replay)) = (&self.upcoming, &mut self.replay) {
            self.upcoming = replay.next_written()?;
        }
        // The queue is looked at second: whatever was published before that event is in it by now.
        let mut news = lock(&self.inbox.news);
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
            None => match Replay::open(&self.dir, self.inbox.filter.clone()) {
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
