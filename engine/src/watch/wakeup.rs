//! Waking the host of a session that waits.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Channel;
use super::bell::Look;

/// Tells a host that its session may have a next step. It does not borrow the session, and clones are cheap.
///
/// [`Session::wakeup`](crate::Session::wakeup) gives one. A wake that comes before the wait is not lost. One thread or
/// task should wait at a time.
#[derive(Clone)]
pub struct Wakeup {
    channel: Arc<Channel>,
    has_news: Look,
}

impl Wakeup {
    pub(crate) fn new(channel: Arc<Channel>, has_news: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { channel, has_news: Arc::new(has_news) }
    }

    /// Ends the wait, as a tool's thread does when it has a result.
    pub fn wake(&self) {
        self.channel.writer.ring();
    }

    /// Blocks until there is mail or a [`wake`](Self::wake), and says whether that came within `timeout`.
    pub fn wait(&self, timeout: Duration) -> bool {
        self.channel.writer.wait(Instant::now().checked_add(timeout), &self.has_news)
    }

    /// Waits for the same in any async runtime. While tasks wait, one thread for the whole store looks for what other
    /// processes have posted.
    pub async fn woken(&self) {
        poll_fn(|cx| self.channel.writer.poll(cx, &self.channel.lookout, self.has_news.clone())).await;
    }
}

impl fmt::Debug for Wakeup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wakeup").finish_non_exhaustive()
    }
}
