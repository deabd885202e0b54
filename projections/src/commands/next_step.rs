//! Choosing what the host does next.

use serde::Serialize;

use super::calls::outcome_unknown;
use super::desk::{Charge, Owner, about};
use super::{Call, Decide, Desk, ModelRequest, Running};
use crate::calls::{OpenCall, ToolExecEnd};
use crate::context::Api;
use crate::goals::{GoalStatus, Spending};
use crate::inbox::{Pending, PromptBody, PromptKind, PromptOpened};
use crate::schema::choices;
use crate::steps::Purpose;
use crate::turns::{TurnRow, TurnStatus};
use crate::{Actor, Draft, Refusal, TurnId};

/// What the host does next.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Step {
    /// Send this to the model, and record its reply or the failure.
    Model(ModelRequest),
    /// Authorize this call, and if it is allowed start, run and finish it.
    Call(Call),
    /// Put this to a person. Each handle gives a request once; it waits until it is answered.
    Ask(Box<Pending>),
    /// A sub-agent was doing this call's work when its host stopped. Open its session, drive it, and hand back.
    SubAgent(Running),
    /// Nothing can be done until this comes back.
    Wait(Wait),
    /// Nothing is left to do.
    Idle(Idle),
}

choices! {
    /// What the loop waits for.
    pub enum Wait {
        /// A call that is running.
        Tool = "tool",
        /// The reply to a request.
        Model = "model",
        /// The answer to a request in the inbox.
        Person = "person",
        /// Another process, which has leased a call or the run. Let go of the session, so that it can finish.
        Worker = "worker",
        /// Another host, which is running a call. If that host is lost, take over.
        Host = "host",
    }

    /// Why there is nothing to do.
    pub enum Idle {
        /// Every message has its answer.
        Answered = "answered",
        /// The goal is complete.
        Complete = "complete",
        /// The goal is blocked.
        Blocked = "blocked",
        /// A goal is paused: this session's, its route's or an ancestor's. A message waits until it is resumed.
        Paused = "paused",
        /// A budget is used up. A message waits until it is raised and the goal resumed, or the goal is ended.
        OutOfBudget = "out_of_budget",
        /// The provider's quota ran out.
        UsageLimited = "usage_limited",
        /// The turn or the goal was canceled.
        Canceled = "canceled",
        /// The turn failed.
        Failed = "failed",
        /// The model refused.
        Refused = "refused",
    }
}

command! {
    /// Settles what a dead process left, sends queued input, and says what to do next.
    #[derive(Default)]
    pub struct NextStep {
        /// The API for which a request to the model gets its `body`. Without it, it gets none.
        pub api: Option<Api>,
    }
}

impl Decide for NextStep {
    type Answer = Step;

    fn looks_around(&self) -> bool {
        true
    }

    fn prepare(&self, desk: &mut Desk<'_>) -> Result<(), Refusal> {
        if desk.around.others.has_leased_run() {
            return Ok(());
        }
        desk.settle_lost_calls();
        let has_work = desk.ready_call().is_some() || desk.lost_sub_agent().is_some();
        if !desk.effects.is_empty() || has_work || desk.waits_for().is_some() || desk.is_paused() {
            return Ok(());
        }
        let (state, turn_id) = (desk.state, desk.state.current_turn());
        if desk.queued_input_is_due() {
            for input in state.queued_input.iter() {
                desk.send_queued(input, &turn_id);
            }
        }
        if desk.effects.is_empty() && desk.purpose() == Ok(Purpose::Work) {
            desk.ask_at_step_limit(state.progress.steps, state.running_turn().map(|turn| &turn.turn_id));
        }
        desk.charge_lost_request();
        Ok(())
    }

    fn decide(self, desk: &mut Desk<'_>) -> Result<Step, Refusal> {
        desk.state.ensure_readable()?;
        if desk.around.others.has_leased_run() {
            return Ok(Step::Wait(Wait::Worker));
        }
        if let Some(pending) = desk.memory.next_to_ask(desk.state) {
            return Ok(Step::Ask(Box::new(pending.clone())));
        }
        if let Some(call) = desk.ready_call() {
            return desk.hand_out(call).map(Step::Call);
        }
        if let Some(open) = desk.lost_sub_agent() {
            let call = desk.hand_out(open)?;
            return Ok(Step::SubAgent(desk.running(call, open.started_at_seq.unwrap_or_default())));
        }
        if let Some(wait) = desk.waits_for() {
            return Ok(Step::Wait(wait));
        }
        let mut request = match desk.purpose() {
            Err(idle) => return Ok(Step::Idle(idle)),
            // A goal's last request is one request, so no summary comes before it.
            Ok(Purpose::WrapUp) => desk.send_request(Purpose::WrapUp)?,
            Ok(Purpose::Work) => match desk.compaction_if_due()? {
                Some(request) => request,
                None => desk.send_request(Purpose::Work)?,
            },
        };
        request.render_for(self.api.as_ref());
        request.put_out(desk);
        Ok(Step::Model(request))
    }
}

impl<'a> Desk<'a> {
    /// Whether the model should be called now, for a host that drives the loop step by step. It leaves out what only
    /// [`NextStep`] does, such as the last request of a goal.
    pub fn should_continue(&self) -> bool {
        self.waits_for().is_none()
            && self.purpose() == Ok(Purpose::Work)
            && !self.around.others.has_leased_run()
    }

    /// The calls that have started, and that nobody is running or deciding about.
    fn lost_calls(&self) -> impl Iterator<Item = &'a OpenCall> {
        let state = self.state;
        let is_lost = move |call: &&OpenCall| {
            call.has_started() && self.runner_of(call).is_none() && state.pending_for(call).is_none()
        };
        state.open_calls.iter().filter(is_lost)
    }

    fn lost_sub_agent(&self) -> Option<&'a OpenCall> {
        self.lost_calls().find(|call| call.child.is_some()).filter(|_| !self.is_paused())
    }

    fn settle_lost_calls(&mut self) {
        let lost: Vec<_> = self.lost_calls().filter(|call| call.child.is_none()).collect();
        for call in lost {
            self.write(match &call.answer {
                // All that it did was to ask, and the answer has come.
                Some(answer) => about(
                    call,
                    ToolExecEnd::new(&call.call_id, &call.tool_name).succeeded(true).output(answer),
                ),
                None => outcome_unknown(call),
            });
        }
    }

    /// A request that died with its process counts as a model call. Otherwise a host that crashes on every reply
    /// would pay without bound. A second charge with the same id is a no-op.
    fn charge_lost_request(&mut self) {
        let open = self.state.progress.open_request.map(|request| request.point);
        if let Some(point) = open.filter(|point| !self.memory.has_sent(*point)) {
            let own = Spending::new().model_calls(1);
            self.charge(&format!("lost-{point}"), Charge { own, ..Charge::default() });
            // If that was the goal's last request, there is no budget for another.
            let (owner, goals) = self.goals_in_force();
            let was_last = goals.current.as_ref().is_some_and(|goal| {
                goal.status == GoalStatus::BudgetLimited
                    && (owner == Owner::Route || goal.status_at_seq <= point)
            });
            if let Some(notice) = goals.notice().filter(|_| was_last) {
                self.write_for(owner, notice.delivered());
            }
        }
    }

    fn waits_for(&self) -> Option<Wait> {
        let state = self.state;
        let is_of_this_turn =
            |call: &&OpenCall| state.turns.last().is_some_and(|turn| turn.turn_id == call.turn_id);
        let calls = state.open_calls.iter().filter(is_of_this_turn).filter(|call| !call.is_in_task());
        let blocks = |it: &Pending| it.is_step_limit() || state.open_calls.iter().any(|call| it.holds(call));
        let mut unblocked = calls.filter(|call| state.pending_for(call).is_none());
        if let Some(wait) = unblocked.find_map(|call| self.runner_of(call)) {
            Some(wait)
        } else if self.memory.awaits_reply(state) {
            Some(Wait::Model)
        } else {
            state.pending.iter().any(blocks).then_some(Wait::Person)
        }
    }

    /// The latest turn, if it was canceled or failed and nobody has made the goal active since.
    pub(super) fn stopped_turn(&self) -> Option<&'a TurnRow> {
        let state = self.state;
        let turn =
            state.turns.last().filter(|it| matches!(it.status, TurnStatus::Canceled | TurnStatus::Failed))?;
        let stopped_at = state.progress.last_stop.as_ref().map_or(turn.last_seq, |(at, _)| *at);
        let was_resumed =
            state.goals.is_active() && state.goal().is_some_and(|it| it.status_at_seq > stopped_at);
        (!was_resumed).then_some(turn)
    }

    /// The reason to call the model, or else the reason to be idle. It assumes that no call or request is in progress.
    pub(super) fn purpose(&self) -> Result<Purpose, Idle> {
        let (state, (owner, goals)) = (self.state, self.goals_in_force());
        let progress = &state.progress;
        let is_running = state.running_turn().is_some();
        if self.is_paused() {
            return Err(Idle::Paused);
        }
        if let Some(turn) = self.stopped_turn() {
            return Err(if turn.status == TurnStatus::Failed { Idle::Failed } else { Idle::Canceled });
        }
        if state.has_used_allowance() && (is_running || goals.is_active()) {
            return Err(Idle::OutOfBudget);
        }
        for (whose, goals) in self.all_goals() {
            match goals.current.as_ref().map(|goal| goal.status) {
                Some(GoalStatus::UsageLimited) => return Err(Idle::UsageLimited),
                Some(GoalStatus::BudgetLimited) => {
                    let is_due = whose == owner && goals.notice().is_some();
                    return if is_due { Ok(Purpose::WrapUp) } else { Err(Idle::OutOfBudget) };
                }
                _ => {}
            }
        }
        let Some(goal) = &goals.current else {
            return match (is_running, progress.refused_at) {
                (true, _) => Ok(Purpose::Work),
                (false, Some(_)) => Err(Idle::Refused),
                (false, None) => Err(Idle::Answered),
            };
        };
        // A route's log has sequences of its own, which say nothing about the order of this session's events.
        let status_at = (owner == Owner::Session).then_some(goal.status_at_seq);
        if goal.status == GoalStatus::Active {
            let has_refused = !is_running && progress.refused_at > status_at;
            return if has_refused { Err(Idle::Refused) } else { Ok(Purpose::Work) };
        }

        // The goal no longer drives the work, but a person's message is still answered, to the end of its turn.
        let has_new_message =
            progress.unanswered_from.is_some_and(|from| progress.last_human_at >= Some(from));
        let is_for_person = match status_at {
            Some(ended_at) => progress.last_human_at > Some(ended_at),
            None => !progress.last_request_was_for_goal,
        };
        match goal.status {
            _ if is_running && (has_new_message || is_for_person) => Ok(Purpose::Work),
            GoalStatus::Complete | GoalStatus::Blocked if is_running => Ok(Purpose::WrapUp),
            GoalStatus::Complete => Err(Idle::Complete),
            GoalStatus::Blocked => Err(Idle::Blocked),
            GoalStatus::Canceled => Err(Idle::Canceled),
            _ => Err(Idle::Paused),
        }
    }

    /// Opens a `step_limit` prompt if this many steps are all that a person has allowed.
    pub(super) fn ask_at_step_limit(&mut self, steps: u64, turn_id: Option<&TurnId>) {
        let is_asked = self.state.pending.iter().any(Pending::is_step_limit);
        if let Some(batch) = self.state.step_limit_reached(steps).filter(|_| !is_asked) {
            let id = format!("steps-{}", self.state.next_sequence());
            let body = PromptBody::new().current_step(steps).max_steps(batch);
            let prompt = PromptOpened::new(id, PromptKind::StepLimit, body);
            self.write(Draft::new(prompt).turn(turn_id.cloned()).actor(Actor::system()));
        }
    }
}
