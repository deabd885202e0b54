//! What passes between the handles and watchers of one process without going through the disk.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};

use super::bell::{Bell, Lookout};
use crate::mutex::lock;
use crate::{Event, Filter, SessionId};

const MAX_EPHEMERAL: usize = 1024;

/// The channels of the sessions that this process is writing or watching.
#[derive(Default)]
pub(crate) struct Hub {
    channels: Mutex<HashMap<SessionId, Weak<Channel>>>,
    lookout: Arc<Lookout>,
}

impl Hub {
    pub fn channel(&self, id: &SessionId) -> Arc<Channel> {
        let mut channels = lock(&self.channels);
        if let Some(channel) = channels.get(id).and_then(Weak::upgrade) {
            return channel;
        }
        if channels.len() == channels.capacity() {
            channels.retain(|_, channel| channel.strong_count() > 0);
        }
        let (watchers, writer) = Default::default();
        let channel = Arc::new(Channel { watchers, writer, lookout: self.lookout.clone() });
        channels.insert(id.clone(), Arc::downgrade(&channel));
        channel
    }
}

/// Who waits for news of one session.
pub(crate) struct Channel {
    watchers: Mutex<Vec<Weak<Watcher>>>,
    /// Wakes the handle that writes it.
    pub(super) writer: Arc<Bell>,
    pub(super) lookout: Arc<Lookout>,
}

pub(super) struct Watcher {
    pub filter: Filter,
    pub news: Mutex<News>,
    pub bell: Arc<Bell>,
}

#[derive(Default)]
pub(super) struct News {
    pub ephemeral: VecDeque<Event>,
    pub deleted: bool,
}

impl Channel {
    pub(super) fn subscribe(&self, filter: Filter) -> Arc<Watcher> {
        let watcher = Arc::new(Watcher { filter, news: Mutex::default(), bell: Arc::default() });
        let mut watchers = lock(&self.watchers);
        watchers.retain(|watcher| watcher.strong_count() > 0);
        watchers.push(Arc::downgrade(&watcher));
        watcher
    }

    pub fn appended(&self) {
        self.tell(|_, _| {});
    }

    pub fn deleted(&self) {
        self.tell(|_, news| news.deleted = true);
    }

    pub fn posted(&self) {
        self.writer.ring();
    }

    pub(super) fn publish(&self, event: &Event) {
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
        lock(&self.watchers).retain(|watcher| {
            let Some(watcher) = watcher.upgrade() else { return false };
            write(&watcher.filter, &mut lock(&watcher.news));
            watcher.bell.ring();
            true
        });
    }
}
