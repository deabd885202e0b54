//! Sending ephemeral events to watchers.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::Channel;
use crate::mutex::lock;
use crate::{Draft, Event, Result, Seq, Store, ledger};

/// Publishes a session's previews from any thread or task, without the session's handle.
///
/// [`Session::publisher`](crate::Session::publisher) gives one. Clones are cheap.
#[derive(Clone)]
pub struct Publisher(Arc<Shared>);

struct Shared {
    store: Store,
    channel: Arc<Channel>,
    last_stored: AtomicU64,
    published: Mutex<u64>,
}

impl Publisher {
    pub(crate) fn new(store: Store, channel: Arc<Channel>, last_stored: Seq) -> Self {
        Self(Arc::new(Shared {
            store,
            channel,
            last_stored: last_stored.0.into(),
            published: Mutex::default(),
        }))
    }

    /// Does what [`Session::publish`](crate::Session::publish) does. It never touches the disk.
    ///
    /// # Errors
    ///
    /// `invalid` if the draft is not valid, or is of a durable kind.
    pub fn publish(&self, draft: impl Into<Draft>) -> Result<Event> {
        let mut published = lock(&self.0.published);
        let after = Seq(self.0.last_stored.load(Ordering::Acquire));
        let event = ledger::ephemeral(draft.into(), after, *published + 1, self.0.store.now())?;
        *published += 1;
        self.0.channel.publish(&event);
        Ok(event)
    }

    /// Wakes the watchers, now that the log ends with this event.
    #[inline]
    pub(crate) fn stored(&self, last: Seq) {
        self.0.last_stored.store(last.0, Ordering::Release);
        self.0.channel.appended();
    }

    pub(crate) fn channel(&self) -> &Arc<Channel> {
        &self.0.channel
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publisher").finish_non_exhaustive()
    }
}
