//! Work on several threads, with its results in order.

use std::sync::Mutex;
use std::sync::mpsc::sync_channel;

use crate::mutex::lock;

/// Runs `work` on each item on up to `threads` threads, and lets `take` go through the results in the items' order.
///
/// The work gets no more than about `ahead` items ahead of `take`, and ends when `take` returns. With one thread, or
/// if the system has none to spare, it is done on the caller's.
#[doc(hidden)]
pub fn map_in_order<T: Sync, R: Send, O>(
    items: &[T],
    threads: usize,
    ahead: usize,
    work: impl Fn(&T) -> R + Sync,
    take: impl FnOnce(&mut dyn Iterator<Item = R>) -> O,
) -> O {
    if threads.min(items.len()) <= 1 {
        return take(&mut items.iter().map(work));
    }
    // Each result has a channel of its own, and those channels are queued in the items' order.
    let (queue, queued) = sync_channel(ahead);
    let (waiting, work) = (&Mutex::new(items.iter()), &work);
    std::thread::scope(|scope| {
        let mut started = 0;
        for _ in 0..threads.min(items.len()) {
            let queue = queue.clone();
            let worker = move || loop {
                let mut waiting = lock(waiting);
                let Some(item) = waiting.next() else { return };
                let (result, receiver) = sync_channel(1);
                if queue.send(receiver).is_err() {
                    return;
                }
                drop(waiting);
                // Nobody may want it any more.
                _ = result.send(work(item));
            };
            started += usize::from(std::thread::Builder::new().spawn_scoped(scope, worker).is_ok());
        }
        drop(queue);
        if started == 0 {
            return take(&mut items.iter().map(work));
        }
        // A result is missing only if its worker panicked, and the scope then panics too.
        take(&mut queued.into_iter().map_while(|receiver| receiver.recv().ok()))
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn results_keep_their_order_and_the_work_ends_with_the_taker() {
        let (items, done) = (Vec::from_iter(0..1000), AtomicUsize::new(0));
        for threads in [1, 4] {
            let doubled: Vec<_> = map_in_order(&items, threads, 2, |it| it * 2, |results| results.collect());
            assert_eq!(doubled, Vec::from_iter((0..2000).step_by(2)));
        }
        map_in_order(&items, 4, 2, |_| done.fetch_add(1, Ordering::Relaxed), |results| results.next());
        assert!(done.into_inner() < 10);
    }
}
