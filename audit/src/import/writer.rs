//! Appends batches on a thread of its own. Reading and writing take about as long as each other, so
//! overlapping them nearly halves an import's time.

use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread::JoinHandle;

use sessionlog::{Seq, Session};

use super::batch::{BATCH_BYTES, Batch};
use crate::Result;

/// How far reading may get ahead, in units of [`BATCH_BYTES`]: enough to bridge a segment's sync.
const QUEUE_SLOTS: usize = 64;

pub(super) struct Writer {
    /// `None` only takes up room, behind a batch that is larger than one slot.
    queue: Option<SyncSender<Option<Batch>>>,
    /// Gives the session's next sequence once all batches are written.
    written: Receiver<Seq>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Writer {
    pub(super) fn start(mut session: Session) -> Result<Self> {
        let (queue, batches) = sync_channel::<Option<Batch>>(QUEUE_SLOTS);
        let (tell_written, written) = channel();
        let thread = std::thread::Builder::new().spawn(move || {
            batches.into_iter().flatten().try_for_each(|batch| batch.append_to(&mut session))?;
            // Nobody listens after a failure elsewhere.
            _ = tell_written.send(session.state().next_sequence());
            Ok(session.close()?)
        })?;
        Ok(Self { queue: Some(queue), written, thread: Some(thread) })
    }

    /// Returns false if an earlier batch has failed. [`end`](Self::end) then says why.
    pub(super) fn send(&self, batch: Batch) -> bool {
        let padding = (0..batch.source_bytes() / BATCH_BYTES).map(|_| None);
        let send = |slot| self.queue.as_ref().is_some_and(|queue| queue.send(slot).is_ok());
        [Some(batch)].into_iter().chain(padding).all(send)
    }

    /// Waits until all is written, and gives the session's next sequence. The thread goes on to sync and close it.
    pub(super) fn end(&mut self) -> Result<Seq> {
        self.queue = None;
        let written = self.written.recv();
        let failure =
            |_| self.join().and_then(Result::err).expect("the thread gives a sequence unless it fails");
        written.map_err(failure)
    }

    /// Waits until the session is synced and closed.
    pub(super) fn finish(mut self) -> Result<()> {
        self.join().unwrap_or(Ok(()))
    }

    fn join(&mut self) -> Option<Result<()>> {
        self.queue = None;
        Some(self.thread.take()?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }
}

/// After a failure elsewhere, the session is still closed and unlocked before the error is returned.
impl Drop for Writer {
    fn drop(&mut self) {
        self.join();
    }
}
