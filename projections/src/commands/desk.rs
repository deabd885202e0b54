//! The inputs that a command can read, and the writes that it can request.

use super::{Mail, Memory, Relative, Wait};
use crate::calls::OpenCall;
use crate::context::Context;
use crate::goals::{GoalSpendingRecorded, GoalUsageRecorded, Goals, NoticeTemplates, Spending};
use crate::history::History;
use crate::permissions::Machine;
use crate::{Batch, Draft, Event, Payload, Refusal, Seq, SessionId, SessionState, Timestamp};

/// A command, with the type of its answer.
pub trait Decide: Sized {
    /// What the caller gets back.
    type Answer;

    /// Whether the command starts or allows work. If so, the engine first reads the related sessions, since an
    /// ancestor's cancel or deny rule may forbid it.
    fn looks_around(&self) -> bool {
        false
    }

    /// What the engine does about the session's mail first.
    fn mail(&self) -> Mail {
        Mail::TakeIn
    }

    /// Writes what must be in the log before the command can be decided. The engine carries that out and asks again,
    /// until nothing is left.
    ///
    /// # Errors
    ///
    /// As for [`decide`](Self::decide).
    fn prepare(&self, _desk: &mut Desk<'_>) -> Result<(), Refusal> {
        Ok(())
    }

    /// Returns the answer, and adds to `desk` the events that must be written before the caller gets it.
    ///
    /// # Errors
    ///
    /// Why the command is refused. Nothing is then written.
    fn decide(self, desk: &mut Desk<'_>) -> Result<Self::Answer, Refusal>;
}

/// What the state does not hold, read from the log when a command asks.
///
/// If a read fails, the method returns a placeholder refusal, which the command passes on. The engine replaces it with
/// the real error.
#[expect(clippy::missing_errors_doc, reason = "they all fail alike")]
pub trait Past {
    /// The present history.
    fn history(&mut self) -> Result<&History, Refusal>;
    /// The context of the history, or of its first `count` messages, without any new notice.
    fn context(&mut self, count: Option<usize>) -> Result<Context, Refusal>;
    /// One event.
    fn event(&mut self, sequence: Seq) -> Result<&Event, Refusal>;
    /// The state just after an event.
    fn state_at(&mut self, sequence: Seq) -> Result<SessionState, Refusal>;
    /// The state and history of another session, if there is one with this id.
    fn other_session(&mut self, id: &SessionId) -> Result<Option<(SessionState, History)>, Refusal>;
}

/// Everything from outside the log that a decision depends on.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    /// The session.
    pub session_id: &'a SessionId,
    /// Gives the time.
    pub clock: &'a dyn Fn() -> Timestamp,
    /// Gives a random number.
    pub random: &'a dyn Fn() -> u64,
    /// Gives what the gate must know about the machine, such as where the store is.
    pub machine: &'a dyn Fn() -> Machine,
    /// The wording of notices.
    pub templates: &'a NoticeTemplates,
    /// The goals of the attached route.
    pub route: Option<&'a Goals>,
    /// Its ancestors and all their descendants, as far as they were read.
    pub relatives: &'a [Relative<'a>],
    /// What other processes and hosts are doing with the session.
    pub others: &'a dyn Others,
}

/// What other processes and hosts are doing with a session. The defaults are those of a handle that is alone.
pub trait Others {
    /// What this machine knows of the call that this event started.
    fn lease_of_call(&self, _started_at_seq: Seq) -> LeaseState {
        LeaseState::Absent
    }

    /// Whether another handle has leased the whole run.
    fn has_leased_run(&self) -> bool {
        false
    }

    /// Whether the store is tied to a remote, which other hosts may use.
    fn shares_remote(&self) -> bool {
        false
    }
}

/// The [`Others`] of a session that no other process or host is using.
pub struct Alone;

impl Others for Alone {}

/// The state of a lease on this machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeaseState {
    /// There never was one.
    Absent,
    /// A live process holds it.
    Held,
    /// Its process has died or let go.
    Lapsed,
}

/// What the engine must do, in this order. A crash in between leaves a valid state.
#[derive(Debug, Default)]
pub struct Effects {
    /// Goal events for the attached route. They go first, so that a crash never leaves spending uncharged.
    pub route: Vec<Draft>,
    /// The session's batch.
    pub batch: Batch,
    /// Whether the batch must be synced whatever the store's setting (`true`), or need not be (`false`).
    pub sync: Option<bool>,
    /// With a tied remote, the start that the batch holds, and the result to write if it cannot be pushed.
    pub start: Option<(Seq, Draft)>,
    /// A sub-agent's session with its first batch, to be created unless it exists.
    pub child: Option<(SessionId, Batch)>,
    /// A sub-agent whose spending is counted and whose work is over, so that it need not be read any more.
    pub finished_child: Option<SessionId>,
}

impl Effects {
    /// Whether there is nothing to write.
    pub fn is_empty(&self) -> bool {
        self.route.is_empty() && self.batch.drafts.is_empty()
    }
}

/// The working context of one command: everything that it can read, and the effects that it has requested so far.
pub struct Desk<'a> {
    pub(super) state: &'a SessionState,
    pub(super) around: Surroundings<'a>,
    pub(super) past: &'a mut dyn Past,
    pub(super) memory: Memory,
    pub(super) effects: Effects,
}

/// Whose goal it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Session,
    Route,
}

impl<'a> Desk<'a> {
    /// Creates a context with no effects yet.
    pub fn new(
        state: &'a SessionState,
        memory: Memory,
        around: Surroundings<'a>,
        past: &'a mut dyn Past,
    ) -> Self {
        Self { state, around, past, memory, effects: Effects::default() }
    }

    /// Decides a command. The same inputs always give the same result.
    ///
    /// # Errors
    ///
    /// Why the command is refused.
    pub fn decide<C: Decide>(&mut self, command: C) -> Result<C::Answer, Refusal> {
        command.decide(self)
    }

    /// What must be written, and what the handle remembers once it is.
    pub fn finish(self) -> (Effects, Memory) {
        (self.effects, self.memory)
    }

    pub(super) fn now(&self) -> Timestamp {
        (self.around.clock)()
    }

    pub(super) fn write(&mut self, draft: impl Into<Draft>) {
        self.effects.batch.drafts.push(draft.into());
    }

    pub(super) fn write_for(&mut self, owner: Owner, draft: impl Into<Draft>) {
        match owner {
            Owner::Session => self.write(draft),
            Owner::Route => self.effects.route.push(draft.into()),
        }
    }

    /// The sequence of the next draft, if none of those before it is a no-op or brings others with it.
    pub(super) fn next_sequence(&self) -> Seq {
        Seq(self.state.next_sequence().0.saturating_add(self.effects.batch.drafts.len() as u64))
    }

    pub(super) fn all_goals(&self) -> impl Iterator<Item = (Owner, &'a Goals)> + use<'a> {
        let of_route = self.around.route.map(|goals| (Owner::Route, goals));
        [(Owner::Session, &self.state.goals)].into_iter().chain(of_route)
    }

    /// The goals that the model works toward: the session's own, unless only the route has an unfinished one.
    pub(super) fn goals_in_force(&self) -> (Owner, &'a Goals) {
        let unfinished = self.all_goals().find(|(_, goals)| goals.current.iter().any(|goal| !goal.is_over()));
        let any = || self.all_goals().find(|(_, goals)| goals.current.is_some());
        unfinished.or_else(any).unwrap_or((Owner::Session, &self.state.goals))
    }

    /// Whether a person has paused a goal of this session, of its route or of an ancestor.
    pub(super) fn is_paused(&self) -> bool {
        self.state.holds_back_calls() || self.around.route.is_some_and(Goals::is_paused)
    }

    /// What the loop waits for, if somebody is still running this call.
    pub(super) fn runner_of(&self, call: &OpenCall) -> Option<Wait> {
        if self.memory.is_running(call) {
            return Some(Wait::Tool);
        }
        match self.around.others.lease_of_call(call.started_at_seq?) {
            LeaseState::Held => Some(Wait::Worker),
            LeaseState::Absent if call.is_claimed => Some(Wait::Host),
            LeaseState::Absent | LeaseState::Lapsed => None,
        }
    }

    /// Charges the session's goal and the route's.
    pub(super) fn charge(&mut self, id: &str, charge: Charge) {
        for (owner, goals) in self.all_goals() {
            let Some(goal) = &goals.current else { continue };
            let id = match owner {
                Owner::Session => id.to_owned(),
                Owner::Route => format!("{}:{id}", self.around.session_id),
            };
            let usage = GoalUsageRecorded::new(&goal.goal_id, &id)
                .tokens(charge.own.tokens)
                .turns(charge.turns)
                .active_ms(charge.active_ms);
            let spending = GoalSpendingRecorded::new(&goal.goal_id, &id)
                .model_calls(charge.own.model_calls)
                .cost(charge.own.cost)
                .sub_agents(charge.sub_agents);
            self.write_for(owner, usage);
            self.write_for(owner, spending);
        }
    }
}

/// What a goal is charged for one step.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Charge {
    pub(super) own: Spending,
    pub(super) turns: u64,
    pub(super) active_ms: u64,
    pub(super) sub_agents: Option<Spending>,
}

/// A draft in the call's turn and scope, written by the host.
pub(super) fn about(call: &OpenCall, payload: impl Into<Payload>) -> Draft {
    Draft::new(payload).turn(&call.turn_id).scope(call.scope.clone()).actor(crate::Actor::system())
}
