//! One run of operations on one disk.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use fastrand::Rng;
use sessionlog::testkit::{DiskCall, DiskFault, SimDisk, SyncPoint};
use sessionlog::{Durability, Error, Filter, Session, Store, StoreOptions, Timestamp, Watch};

use super::check::{self, After, Check, ensure};
use super::model::{Item, Model, Secret, Track, session_id};
use super::operations::Operation;
use super::{Counts, Violation, has_windows_rules};

/// A fault, after this many calls of an operation.
type Plan = Option<(usize, DiskFault)>;

pub struct Run {
    seed: u64,
    pub rng: Rng,
    pub disk: SimDisk,
    pub durability: Durability,
    segment_bytes: u64,
    pub store: Store,
    pub handles: BTreeMap<usize, Session>,
    /// A watch on one session, and what it has given.
    pub watch: Option<(usize, Watch, Vec<Item>)>,
    pub model: Model,
    /// The session whose last operation failed.
    pub just_failed: Option<usize>,
    /// Whether sessions are being closed so that an erasure can follow.
    pub wants_erasure: bool,
    story: Vec<(usize, Operation, Plan)>,
    pub counts: Counts,
}

fn options(durability: Durability, segment_bytes: u64, seed: u64) -> StoreOptions {
    let rng = Mutex::new(Rng::with_seed(seed));
    let options = Store::options().durability(durability).segment_bytes(segment_bytes);
    options.clock(|| Timestamp(1)).rng(move || rng.lock().unwrap().u64(..))
}

impl Run {
    pub fn new(seed: u64, ignored: Option<SyncPoint>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let disk =
            if has_windows_rules(seed) { SimDisk::with_windows_rules(seed) } else { SimDisk::new(seed) };
        if let Some(point) = ignored {
            disk.ignore(point);
        }
        if rng.u8(..5) == 0 {
            disk.forbid_links();
        }
        let durability = if rng.bool() { Durability::Synced } else { Durability::Written };
        let segment_bytes = rng.u64(100..900);
        Self {
            seed,
            store: disk.store(options(durability, segment_bytes, rng.u64(..))),
            rng,
            disk,
            durability,
            segment_bytes,
            handles: BTreeMap::new(),
            watch: None,
            model: Model {
                sessions: Vec::new(),
                route: Track::of(Vec::new()),
                secret: Secret::Absent,
                was_ever_erased: false,
            },
            wants_erasure: false,
            just_failed: None,
            story: Vec::new(),
            counts: Counts::default(),
        }
    }

    /// Makes the operations from here on differ from those of other runs of this seed.
    pub fn diverge(&mut self, seed: u64) {
        self.rng = Rng::with_seed(seed);
    }

    pub fn has_just_erased(&self) -> bool {
        matches!(self.story.last(), Some((_, Operation::Erase, _)))
    }

    /// Does the next operation, and returns its calls.
    pub fn quick_step(&mut self, plan: Plan) -> Result<Vec<DiskCall>, Violation> {
        self.step(plan, false).map_err(|error| self.violation(&*error))
    }

    /// Does the next operation, and checks a power cut after each change that it makes. Returns its calls.
    pub fn checked_step(&mut self, plan: Plan) -> Result<Vec<DiskCall>, Violation> {
        self.step(plan, true).map_err(|error| self.violation(&*error))
    }

    fn step(&mut self, plan: Plan, cut_power: bool) -> check::Result<Vec<DiskCall>> {
        let (index, operation) = self.choose();
        self.story.push((index, operation.clone(), plan));
        self.expect(index, &operation);
        let (disk, earlier_calls) = (self.disk.clone(), self.disk.calls().len());
        if let Some((calls, fault)) = plan {
            disk.fail_after(calls, fault);
        }
        let mut perform = || self.perform(index, &operation);
        let (result, cuts) =
            if cut_power { disk.power_cuts_during(perform) } else { (perform(), Vec::new()) };
        let calls = disk.calls().split_off(earlier_calls);
        let fault = disk.heal();
        cuts.iter().try_for_each(|cut| self.check_cut(cut, index))?;

        match &result {
            Ok(()) => self.acknowledge(index, &operation),
            Err(Error::Io { .. }) if fault.is_some() => self.just_failed = Some(index),
            Err(error) => return Err(format!("it failed with: {error}").into()),
        }
        if let Some(fault) = fault {
            self.restart(fault, result.is_err())?;
        }
        if cut_power || fault.is_some() {
            self.check_cut(&disk.after_power_cut(), index)?;
        }
        self.follow(index)?;
        Ok(calls)
    }

    /// Does what a caller does after a fault, and learns from a reader what the operation left.
    fn restart(&mut self, fault: DiskFault, failed: bool) -> check::Result<()> {
        if failed || fault == DiskFault::Kill {
            self.handles.clear();
            self.model.sessions.iter_mut().for_each(|session| session.doubtful = true);
        }
        if fault == DiskFault::Kill {
            self.watch = None;
            self.store = self.disk.store(options(self.durability, self.segment_bytes, self.rng.u64(..)));
        }
        self.counts += Counts { faults: 1, crash_states: 1, ..Counts::default() };
        let check = Check { disk: &self.disk, store: self.store.clone(), after: After::Fault };
        let (found, route) =
            check.store(&self.model, None).map_err(|error| format!("after the fault, {error}"))?;
        self.model.route.settle(route);
        for (session, found) in self.model.sessions.iter_mut().zip(found) {
            session.life.settle(found.life);
            found.batches.into_iter().for_each(|count| session.batches.settle(count));
            found
                .chunks
                .iter()
                .for_each(|(r#ref, count)| session.logs.get_mut(r#ref).unwrap().settle(*count));
        }
        Ok(())
    }

    fn check_cut(&mut self, cut: &SimDisk, focus: usize) -> check::Result<()> {
        self.counts.crash_states += 1;
        self.counts.in_erasures += u64::from(self.model.secret == Secret::BeingErased);
        let store = cut.store(options(self.durability, self.segment_bytes, self.counts.crash_states));
        let checked = Check { disk: cut, store, after: After::PowerCut }.store(&self.model, Some(focus));
        checked.map(drop).map_err(|error| format!("after a power cut, {error}").into())
    }

    /// Keeps a watch going alongside the writers: it must give what the model has, each event once.
    fn follow(&mut self, index: usize) -> check::Result<()> {
        let followable = |index: usize| {
            self.model.sessions[index].exists() && self.model.sessions[index].damaged.is_none()
        };
        self.watch.take_if(|(index, ..)| !followable(*index));
        if self.watch.is_none() && followable(index) {
            self.watch = Some((index, self.store.watch(session_id(index), Filter::new())?, Vec::new()));
        }
        let Some((index, watch, seen)) = &mut self.watch else { return Ok(()) };
        while let Some(event) = watch.next_timeout(Duration::ZERO)? {
            seen.push(Item::from(&event));
        }
        ensure!(
            self.model.sessions[*index].batches.items.iter().flatten().eq(&*seen),
            "a watch gave {seen:?}"
        );
        Ok(())
    }

    fn violation(&self, error: &dyn std::error::Error) -> Violation {
        let rules = if has_windows_rules(self.seed) { "Windows" } else { "Unix" };
        let mut story = format!("{rules}, {:?}, segments of {} bytes", self.durability, self.segment_bytes);
        for (index, operation, plan) in &self.story {
            story += &format!("\n  {}: {:.100}", session_id(*index), format!("{operation:?}"));
            if let Some((calls, fault)) = plan {
                story += &format!("  <- {fault:?} after {calls} calls");
            }
        }
        Violation { seed: self.seed, story, finding: error.to_string() }
    }
}
