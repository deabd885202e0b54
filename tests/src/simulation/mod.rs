//! The real engine on a simulated disk, against a plain model.
//!
//! A seed gives a store's settings and a run of operations. Each operation is checked against the state that a
//! power cut could leave after each of its writes and syncs. Then the run is repeated once for every I/O call of one
//! operation, with a fault at that call, and the operations that follow (recovery first) are checked likewise.
//!
//! Odd seeds run on a disk with the rules of Windows, and even seeds on one with those of Unix.

mod check;
mod model;
mod operations;
mod run;

use std::fmt;
use std::ops::AddAssign;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;
use sessionlog::testkit::{DiskCall, DiskFault, SyncPoint};

use self::run::Run;

/// How much was explored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Seeds that were run.
    pub seeds: u64,
    /// Kills, I/O errors and full disks that struck.
    pub faults: u64,
    /// Disks that were checked after a power cut or a fault.
    pub crash_states: u64,
    /// Those of them that had the rules of Windows.
    pub on_windows: u64,
    /// Those of them on which an interrupted erasure was run again.
    pub in_erasures: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.seeds += other.seeds;
        self.faults += other.faults;
        self.crash_states += other.crash_states;
        self.on_windows += other.on_windows;
        self.in_erasures += other.in_erasures;
    }
}

/// A broken promise.
#[derive(Clone, Debug)]
pub struct Violation {
    /// The seed that repeats it.
    pub seed: u64,
    /// What was done.
    pub story: String,
    /// What was then found.
    pub finding: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "seed {}: {}\n{}", self.seed, self.story, self.finding)?;
        write!(f, "to repeat it: cargo run -p sessionlog-tests --bin simulate -- 1 {}", self.seed)
    }
}

/// Runs seeds from `first_seed` on, on every core, until at least `crash_states` have been checked.
///
/// # Errors
///
/// The first violation.
pub fn explore(first_seed: u64, crash_states: u64) -> Result<Counts, Violation> {
    let (next_seed, total) = (AtomicU64::new(first_seed), Mutex::new(Ok(Counts::default())));
    let work = || {
        while matches!(*total.lock().unwrap(), Ok(Counts { crash_states: done, .. }) if done < crash_states) {
            let outcome = run_seed(next_seed.fetch_add(1, Ordering::Relaxed), None, Depth::Faults);
            match (&mut *total.lock().unwrap(), outcome) {
                (Ok(total), Ok(counts)) => *total += counts,
                (total @ Ok(_), Err(violation)) => *total = Err(violation),
                (Err(_), _) => {}
            }
        }
    };
    let cores =
        if crash_states > 1 { std::thread::available_parallelism().map_or(1, usize::from) } else { 1 };
    std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));
    total.into_inner().unwrap()
}

/// Looks for a violation on a disk that ignores the engine's syncs at one place. There should be one.
pub fn without_sync(point: SyncPoint) -> Option<Violation> {
    // Most are missed at the first power cut. Those that cover for a dead process need it to die at a sync first.
    let covers_for_the_dead = matches!(
        point,
        SyncPoint::Sweep | SyncPoint::Recovered | SyncPoint::RecoveredFolder | SyncPoint::RecoveredParent
    );
    let depth = if covers_for_the_dead { Depth::KillsAtSyncs } else { Depth::PowerCuts };
    (0..400).find_map(|seed| run_seed(seed, Some(point), depth).err())
}

/// Which faults to try besides power cuts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    PowerCuts,
    KillsAtSyncs,
    Faults,
}

fn has_windows_rules(seed: u64) -> bool {
    seed % 2 == 1
}

fn run_seed(seed: u64, ignored: Option<SyncPoint>, depth: Depth) -> Result<Counts, Violation> {
    const OPERATIONS: usize = 24;
    const AFTER_A_FAULT: usize = 2;
    const CALLS_OF_AN_ERASURE: usize = 60;
    let mut rng = Rng::with_seed(!seed);
    let target = rng.usize(..OPERATIONS);

    let mut run = Run::new(seed, ignored);
    let mut calls = Vec::new();
    for step in 0..OPERATIONS {
        // A search for what only a kill can show needs nothing from this first run but its calls.
        let made = if depth == Depth::KillsAtSyncs { run.quick_step(None)? } else { run.checked_step(None)? };
        if step == target {
            calls = made.into_iter().enumerate().collect();
            // An erasure makes so many calls that trying them all would use up the time of many seeds.
            if run.has_just_erased() {
                rng.shuffle(&mut calls);
                calls.truncate(CALLS_OF_AN_ERASURE);
            }
        }
    }
    let mut counts = Counts { seeds: 1, ..run.counts };

    for (index, call) in calls {
        let faults: &[DiskFault] = match (depth, call) {
            (Depth::Faults, DiskCall::Read | DiskCall::Map) => &[DiskFault::Error],
            (Depth::Faults, DiskCall::Write) => &[DiskFault::Kill, DiskFault::Error, DiskFault::Full],
            (Depth::Faults, _) => &[DiskFault::Kill, DiskFault::Error],
            (Depth::KillsAtSyncs, DiskCall::Sync(_)) => &[DiskFault::Kill],
            _ => &[],
        };
        for &fault in faults {
            let mut run = Run::new(seed, ignored);
            (0..target).try_for_each(|_| run.quick_step(None).map(drop))?;
            run.quick_step(Some((index, fault)))?;
            run.diverge(rng.u64(..));
            // A failed read leaves the disk as a kill at the next write would, which is tried too.
            for _ in (0..AFTER_A_FAULT).filter(|_| !call.only_reads()) {
                let again = [DiskFault::Kill, DiskFault::Error, DiskFault::Full].get(rng.usize(..6));
                run.checked_step(again.map(|&fault| (rng.usize(..60), fault)))?;
            }
            counts += run.counts;
        }
    }
    if has_windows_rules(seed) {
        counts.on_windows = counts.crash_states;
    }
    Ok(counts)
}
