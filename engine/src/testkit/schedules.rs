//! Running an agent under seeded interleavings and crashes.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use super::world::MakeCall;
use super::{DiskFault, SimDisk, World};
use crate::{Durability, Result, Session, Store, Timestamp};

const SESSION: &str = "main";
/// An agent that has not come to rest after this many undisturbed steps is spinning.
const MAX_CALM_STEPS: u32 = 200;

/// Runs your agent while a person types, answers, cancels, rewinds and pauses, the model fails and repeats its ids,
/// and the process is killed. A seed decides all of it.
///
/// Your agent is a function that does one small piece of work and says whether there was any. The person acts between
/// two steps, and a kill can come inside one. To have a reply or a result come late, keep it for a later step.
///
/// ```
/// use sessionlog::Session;
/// use sessionlog::agent::{Authorization, Output, Step};
/// use sessionlog::testkit::{Schedules, World};
///
/// fn step(session: &mut Session, world: &mut World) -> sessionlog::Result<bool> {
///     match session.next_step()? {
///         Step::Model(request) => match world.ask_model(session, &request) {
///             Ok(reply) => _ = session.reply(request, reply)?,
///             Err(failure) => session.fail_request(request, failure)?,
///         },
///         Step::Call(call) => {
///             if let Authorization::Allow(permit) = session.authorize(&call, [])? {
///                 let running = session.start(permit)?;
///                 world.run_tool(&call);
///                 session.finish(running, Output::success("Done"))?;
///             }
///         }
///         Step::Ask(_) => {} // the person answers by themselves
///         _ => return Ok(false),
///     }
///     Ok(true)
/// }
///
/// let explored = Schedules::new(0..20).check(|| step)?;
/// assert!(explored.tool_runs > 0 && explored.kills > 0);
/// # Ok::<(), sessionlog::testkit::Counterexample>(())
/// ```
///
/// It checks that:
///
/// - no call runs twice, or after a denial, a cancel, a rewind, a pause or a deny rule was acknowledged;
/// - every message is answered or visibly waits, the model hears the conversation in order, and the agent comes to rest;
/// - every response is charged once, and nobody asks the model once the budget is spent, sub-agents included;
/// - the audit shows each call that ran as allowed.
#[derive(Clone, Debug)]
pub struct Schedules {
    seeds: Range<u64>,
    make_call: MakeCall,
}

/// How much the schedules did. Assert on it, so that a check which does nothing cannot pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explored {
    /// The requests to the model.
    pub requests: u64,
    /// The tools that ran.
    pub tool_runs: u64,
    /// The sessions besides the main ones.
    pub sub_agents: u64,
    /// The times that the process was killed.
    pub kills: u64,
}

/// A schedule on which the agent broke a promise, or failed.
#[derive(Clone, thiserror::Error)]
#[error("seed {seed}: {message}\n{}", story.join("\n"))]
#[non_exhaustive]
pub struct Counterexample {
    /// The seed that repeats it.
    pub seed: u64,
    /// What went wrong.
    pub message: String,
    /// What had happened, a line each.
    pub story: Vec<String>,
}

impl fmt::Debug for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Schedules {
    /// One schedule for each seed. The model calls the tools `read` and `write`, with the input `{"n": NUMBER}`.
    pub fn new(seeds: Range<u64>) -> Self {
        let make_call = |n| (["read", "write"][n as usize % 2].into(), format!(r#"{{"n":{n}}}"#));
        Self { seeds, make_call }
    }

    /// Has the model call your tools. `make_call` gives the tool and the input of call number `n`, and the two
    /// together must differ for each `n`.
    #[must_use]
    pub fn calls(self, make_call: fn(u64) -> (String, String)) -> Self {
        Self { make_call, ..self }
    }

    /// Runs the schedules. `new_agent` is called at the start of each, and after each kill.
    ///
    /// # Errors
    ///
    /// The first schedule that breaks a promise, or in which your agent returns an error that no kill caused.
    pub fn check<A>(&self, mut new_agent: impl FnMut() -> A) -> Result<Explored, Counterexample>
    where
        A: FnMut(&mut Session, &mut World) -> Result<bool>,
    {
        let mut explored = Explored::default();
        for seed in self.seeds.clone() {
            let mut world = World::new(seed, self.make_call);
            let outcome = Run::start(&mut world, &mut new_agent).and_then(|run| run.play(&mut explored));
            let failure = outcome.unwrap_or_else(|error| Some(format!("an error: {error}")));
            if let Some(message) = world.violation.or(failure) {
                return Err(Counterexample { seed, message, story: world.story });
            }
        }
        Ok(explored)
    }
}

/// One schedule under way.
struct Run<'a, A> {
    world: &'a mut World,
    new_agent: &'a mut dyn FnMut() -> A,
    disk: SimDisk,
    agent: A,
    session: Session,
}

fn durability(world: &World) -> Durability {
    if world.seed.is_multiple_of(2) { Durability::Synced } else { Durability::Written }
}

/// Opens the store as a new process would.
fn boot(disk: &SimDisk, world: &mut World) -> Store {
    let (clock, random) = (world.clock.clone(), AtomicU64::new(world.rng.u64(..)));
    let options = Store::options()
        .durability(durability(world))
        .clock(move || Timestamp(clock.load(Ordering::Relaxed)))
        .rng(move || random.fetch_add(0x9e37_79b9_7f4a_7c15, Ordering::Relaxed));
    disk.store(options)
}

impl<'a, A: FnMut(&mut Session, &mut World) -> Result<bool>> Run<'a, A> {
    fn start(world: &'a mut World, new_agent: &'a mut dyn FnMut() -> A) -> Result<Self> {
        let disk = SimDisk::new(world.seed);
        let mut session =
            boot(&disk, world).create(SESSION, [crate::session::SessionConfigured::new("/w")])?;
        world.brief(&mut session)?;
        Ok(Self { agent: new_agent(), world, new_agent, disk, session })
    }

    /// Gives the promise that was broken, if one was.
    fn play(mut self, explored: &mut Explored) -> Result<Option<String>> {
        for _ in 0..self.world.rng.u8(10..70) {
            self.world.tick();
            match self.world.rng.u8(..100) {
                0..2 => self.restart()?,
                2..6 => self.step_and_die()?,
                6..26 => self.world.interfere(&mut self.session)?,
                _ => _ = (self.agent)(&mut self.session, self.world)?,
            }
        }
        if !self.come_to_rest()? {
            return Ok(Some(format!("the agent was still busy after {MAX_CALM_STEPS} undisturbed steps")));
        }
        explored.requests += self.world.responses.len() as u64;
        explored.tool_runs += self.world.calls.values().filter(|call| call.has_run).count() as u64;
        explored.sub_agents += self.session.store().session_ids()?.len() as u64 - 1;
        explored.kills += self.world.life;
        self.world.broken_promise(&mut self.session)
    }

    /// Kills the process at one of the step's calls to the disk, if it makes that many.
    fn step_and_die(&mut self) -> Result<()> {
        self.disk.fail_after(self.world.rng.usize(..16), DiskFault::Kill);
        let outcome = (self.agent)(&mut self.session, self.world);
        if self.disk.heal().is_some() { self.restart() } else { outcome.map(drop) }
    }

    fn restart(&mut self) -> Result<()> {
        self.disk.kill();
        // Only what was synced is promised to survive a power cut.
        let cuts_power = durability(self.world) == Durability::Synced && self.world.chance(50);
        if cuts_power {
            self.disk = self.disk.after_power_cut();
        }
        self.world.tell(if cuts_power { "the power fails" } else { "the process is killed" });
        self.world.life += 1;
        self.agent = (self.new_agent)();
        self.session = boot(&self.disk, self.world).open_session(SESSION)?;
        Ok(())
    }

    /// Lets the agent finish, while the person only answers. Says whether it did.
    fn come_to_rest(&mut self) -> Result<bool> {
        self.world.is_calm = true;
        self.world.tell("all is calm from here on");
        // The mail that a step takes in may give the next step work, so rest is two idle steps in a row.
        let mut was_idle = false;
        for _ in 0..MAX_CALM_STEPS {
            if self.world.violation.is_some() {
                break;
            }
            self.world.tick();
            let is_idle =
                !(self.agent)(&mut self.session, self.world)? && !self.world.answer_one(&mut self.session)?;
            if is_idle && was_idle {
                return Ok(true);
            }
            was_idle = is_idle;
        }
        Ok(false)
    }
}
