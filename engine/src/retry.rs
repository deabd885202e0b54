//! Trying again for a short while.

use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_micros(250);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

/// Repeats `attempt` for as long as it fails with an error that `may_pass`, but for no longer than `timeout`.
pub(crate) fn retry<T, E>(
    timeout: Duration,
    may_pass: impl Fn(&E) -> bool,
    mut attempt: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    let started = Instant::now();
    let mut pause = FIRST_PAUSE;
    loop {
        match attempt() {
            Err(error) if may_pass(&error) && started.elapsed() < timeout => std::thread::sleep(pause),
            outcome => return outcome,
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
