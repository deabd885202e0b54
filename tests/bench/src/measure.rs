//! Rounds, medians and the printed table.

use std::path::Path;
use std::time::{Duration, Instant};

use sessionlog::{Durability, Store};

use crate::Result;

/// A name, and one round of what it does. The round says how long its measured part took.
pub type Entrant<'a> = (&'static str, Box<dyn FnMut() -> Result<Duration> + 'a>);

pub fn entrant<'a>(name: &'static str, round: impl FnMut() -> Result<Duration> + 'a) -> Entrant<'a> {
    (name, Box::new(round))
}

pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let start = Instant::now();
    let kept = std::hint::black_box(work()?);
    let elapsed = start.elapsed();
    drop(kept);
    Ok(elapsed)
}

/// Ten times the input may take this many times as long.
pub const MAX_GROWTH: f64 = 15.0;

/// The time for which this thread ran, which other work on the machine disturbs little.
pub fn processor_time(work: impl FnOnce()) -> Result<Duration> {
    let now = || Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime));
    let start = now()?;
    work();
    Ok(now()? - start)
}

pub fn percentile(samples: &mut [Duration], percent: usize) -> Duration {
    samples.sort();
    samples[(samples.len() - 1) * percent / 100]
}

/// Runs the entrants in turn, starting with another each round so that drift hits all alike, and gives medians.
pub fn medians(rounds: usize, entrants: &mut [Entrant<'_>]) -> Result<Vec<Duration>> {
    let mut samples = vec![Vec::new(); entrants.len()];
    for round in 0..rounds {
        for index in (0..entrants.len()).map(|offset| (round + offset) % samples.len()).collect::<Vec<_>>() {
            // What an earlier entrant left unsynced must not be charged to this one.
            rustix::fs::sync();
            samples[index].push(entrants[index].1()?);
        }
    }
    Ok(samples.iter_mut().map(|samples| percentile(samples, 50)).collect())
}

/// Prints each entrant's median for one of `count` operations, and its ratio to the first's, which is ours.
pub fn race(
    title: &str,
    rounds: usize,
    count: usize,
    mut entrants: Vec<Entrant<'_>>,
) -> Result<Vec<Duration>> {
    let medians = medians(rounds, &mut entrants)?;
    println!("\n{title} (median of {rounds})");
    for ((name, _), median) in entrants.iter().zip(&medians) {
        println!(
            "  {name:<42}{:>12.2?}{:>9.2}× our time",
            median.div_f64(count as f64),
            median.div_duration_f64(medians[0])
        );
    }
    Ok(medians)
}

pub fn store(folder: &Path, durability: Durability) -> Result<Store> {
    Ok(Store::options().durability(durability).open(folder)?)
}

pub fn files_in(folder: &Path) -> Result<Vec<std::fs::DirEntry>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        files.extend(if entry.file_type()?.is_dir() { files_in(&entry.path())? } else { vec![entry] });
    }
    Ok(files)
}

pub fn bytes_in(folder: &Path) -> Result<u64> {
    files_in(folder)?.iter().map(|file| Ok(file.metadata()?.len())).sum()
}

pub fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}
