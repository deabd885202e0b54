//! Setting, pausing, resuming and giving up the goal.

use super::work::cancel_run;
use super::{Decide, Desk, Mail};
use crate::goals::{Budget, GoalLimitsSet, GoalSet, GoalStatus, GoalStatusChanged};
use crate::refusal::{ensure, refusal};
use crate::rules::forbid_agents;
use crate::steps::TurnStarted;
use crate::{Actor, Draft, Refusal};

command! {
    /// Sets the goal, unless the session has one with this objective. That one keeps its status, budget and counts.
    pub struct EnsureGoal {
        /// What is to be achieved.
        pub objective: String,
        /// What it may use.
        #[serde(default)]
        pub budget: Budget,
    }

    /// Cancels the goal, the unfinished run, and any turn whose calls have yet to start.
    pub struct AbandonGoal {
        /// Why.
        #[serde(default)]
        pub note: String,
        /// Who gives it up. An agent may not.
        pub actor: Actor,
    }

    /// Pauses the goal in force. No call starts and no request goes out, in sub-agents too, until it is resumed.
    pub struct Pause {
        /// Who pauses it. An agent may not.
        pub actor: Actor,
    }

    /// Goes on without a new message: makes a paused or blocked goal active, and follows a turn that was canceled or
    /// failed with a new one.
    pub struct Resume {
        /// Who resumes it. An agent may not.
        pub actor: Actor,
    }
}

impl Decide for EnsureGoal {
    type Answer = ();

    fn looks_around(&self) -> bool {
        // What sub-agents have spent so far belongs to the earlier goal.
        true
    }

    fn decide(self, desk: &mut Desk<'_>) -> Result<(), Refusal> {
        let Self { objective, budget } = self;
        if desk.state.goal().is_some_and(|goal| goal.objective == objective.trim()) {
            return Ok(());
        }
        let id = format!("goal-{}", desk.next_sequence());
        let goal = GoalSet::new(&id, objective).token_budget(budget.tokens).turn_budget(budget.turns);
        let limits = GoalLimitsSet::new(&id)
            .model_call_budget(budget.model_calls)
            .cost_budget(budget.cost)
            .time_budget_ms(budget.active_ms);
        desk.write(Draft::new(goal).actor(Actor::system()));
        desk.write(Draft::new(limits).actor(Actor::system()));
        Ok(())
    }
}

impl Decide for AbandonGoal {
    type Answer = ();

    fn mail(&self) -> Mail {
        Mail::Hold
    }

    fn decide(self, desk: &mut Desk<'_>) -> Result<(), Refusal> {
        let goal = desk.state.goal().ok_or_else(|| refusal!(NotFound, "the session has no goal"))?;
        let canceled = GoalStatusChanged::new(&goal.goal_id, GoalStatus::Canceled).note(&self.note);
        desk.write(Draft::new(canceled).actor(self.actor.clone()));
        if let Some(canceled) = cancel_run(desk.state, &self.note) {
            desk.write(canceled.actor(self.actor.clone()));
        }
        // The end of a pause would otherwise set them free.
        let unstarted = desk.state.open_calls.iter().filter(|call| !call.has_started());
        let turns = unstarted.map(|call| call.turn_id.clone()).collect();
        desk.cancel_turns(turns, "The goal was given up.", &self.actor);
        Ok(())
    }
}

impl Decide for Pause {
    type Answer = ();

    fn mail(&self) -> Mail {
        Mail::Hold
    }

    fn decide(self, desk: &mut Desk<'_>) -> Result<(), Refusal> {
        let (owner, goals) = desk.goals_in_force();
        let goal = goals.current.as_ref().filter(|goal| !goal.is_over());
        let goal =
            goal.ok_or_else(|| refusal!(NotFound, "there is no goal to pause: cancel the turn instead"))?;
        // The event would be a no-op, and the calls that are left would go on starting.
        let is_spent = goal.status == GoalStatus::BudgetLimited;
        ensure!(
            !is_spent,
            Conflict,
            "the goal is out of budget and cannot be paused: cancel the turn instead"
        );
        let paused = GoalStatusChanged::new(&goal.goal_id, GoalStatus::Paused);
        desk.write_for(owner, Draft::new(paused).actor(self.actor));
        Ok(())
    }
}

impl Decide for Resume {
    type Answer = ();

    fn decide(self, desk: &mut Desk<'_>) -> Result<(), Refusal> {
        forbid_agents(Some(&self.actor), "resume the work")?;
        for (owner, goals) in desk.all_goals() {
            let Some(goal) = goals.current.as_ref().filter(|goal| !goal.is_over()) else { continue };
            ensure!(
                !goal.over_budget(),
                Conflict,
                "the goal is out of budget: first raise that, with goal_edited or goal_limits_set"
            );
            if goal.status != GoalStatus::Active {
                let active = GoalStatusChanged::new(&goal.goal_id, GoalStatus::Active);
                desk.write_for(owner, Draft::new(active).actor(self.actor.clone()));
            }
        }
        if desk.stopped_turn().is_some() || desk.state.progress.refused_at.is_some() {
            desk.write(Draft::new(TurnStarted::new()).turn(desk.state.current_turn()).actor(self.actor));
        }
        Ok(())
    }
}
