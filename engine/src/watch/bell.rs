//! Waking a thread or a task, when this process rings or when a look at the disk finds news.

use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use crate::mutex::lock;

/// How often the disk is looked at, in case another process has written to it.
const INTERVAL: Duration = Duration::from_millis(40);

/// A quick look at the disk, which says whether there is news.
pub(crate) type Look = Arc<dyn Fn() -> bool + Send + Sync>;

/// Remembers a ring until somebody has waited for it.
#[derive(Default)]
pub(super) struct Bell {
    state: Mutex<State>,
    ringing: Condvar,
}

#[derive(Default)]
struct State {
    has_rung: bool,
    task: Option<(Waker, Look)>,
}

impl Bell {
    pub fn ring(&self) {
        let mut state = lock(&self.state);
        state.has_rung = true;
        let task = state.task.take();
        drop(state);
        self.ringing.notify_all();
        if let Some((waker, _)) = task {
            waker.wake();
        }
    }

    /// Blocks until it rings or `look` finds news, and says whether that came before the deadline.
    pub fn wait(&self, deadline: Option<Instant>, look: &Look) -> bool {
        loop {
            let left =
                deadline.map_or(INTERVAL, |deadline| deadline.saturating_duration_since(Instant::now()));
            let waited =
                self.ringing.wait_timeout_while(lock(&self.state), left.min(INTERVAL), |it| !it.has_rung);
            let has_rung = std::mem::take(&mut waited.unwrap_or_else(PoisonError::into_inner).0.has_rung);
            if has_rung || look() {
                return true;
            }
            if left.is_zero() {
                return false;
            }
        }
    }

    /// The same for a task, for which the lookout does the looking.
    pub fn poll(self: &Arc<Self>, cx: &Context<'_>, lookout: &Arc<Lookout>, look: Look) -> Poll<()> {
        let mut state = lock(&self.state);
        if std::mem::take(&mut state.has_rung) {
            return Poll::Ready(());
        }
        state.task = Some((cx.waker().clone(), look));
        drop(state);
        lookout.add(self);
        Poll::Pending
    }
}

/// Looks at the disk for all of a store's waiting tasks, on one thread that lives only while some task waits.
#[derive(Default)]
pub(super) struct Lookout(Mutex<Option<Vec<Weak<Bell>>>>);

impl Lookout {
    fn add(self: &Arc<Self>, bell: &Arc<Bell>) {
        let (mut guard, weak) = (lock(&self.0), Arc::downgrade(bell));
        if let Some(bells) = &mut *guard {
            if !bells.iter().any(|other| other.ptr_eq(&weak)) {
                bells.push(weak);
            }
            return;
        }
        let lookout = self.clone();
        match std::thread::Builder::new().name("sessionlog-lookout".into()).spawn(move || lookout.run()) {
            Ok(_) => *guard = Some(vec![weak]),
            // The task is still woken by this process, and tries again when it is next polled.
            Err(error) => {
                log::warn!(target: "sessionlog", "cannot start the thread that wakes tasks: {error}")
            }
        }
    }

    fn run(&self) {
        while let Some(waiting) = self.waiting() {
            std::thread::sleep(INTERVAL);
            for bell in waiting.iter().filter_map(Weak::upgrade) {
                let look = lock(&bell.state).task.as_ref().map(|(_, look)| look.clone());
                if look.is_some_and(|look| look()) {
                    bell.ring();
                }
            }
        }
    }

    /// The bells that a task waits for. With none, the thread must end, and the next task starts another.
    fn waiting(&self) -> Option<Vec<Weak<Bell>>> {
        let mut guard = lock(&self.0);
        guard.as_mut()?.retain(|bell| bell.upgrade().is_some_and(|bell| lock(&bell.state).task.is_some()));
        guard.take_if(|bells| bells.is_empty());
        guard.clone()
    }
}
