//! The goal that the other agent worked toward.

use sessionlog::goals::{
    GoalEdited, GoalSet, GoalStatus, GoalStatusChanged, GoalUsageRecorded, GoalVerdictRecorded,
};
use sessionlog::{Actor, GoalId};

use super::Recorder;

const MAX_OBJECTIVE_CHARS: usize = 4000;

pub(super) struct Goal {
    id: GoalId,
    objective: String,
    token_budget: Option<u64>,
    tokens_used: u64,
}

impl Recorder {
    /// Starts a goal, in place of any other.
    pub(in crate::import) fn set_goal(&mut self, objective: &str, token_budget: u64, actor: Actor) {
        let objective = objective.trim();
        let mut shortened = objective.to_owned();
        if objective.chars().count() > MAX_OBJECTIVE_CHARS {
            shortened = objective.chars().take(MAX_OBJECTIVE_CHARS - 1).chain(['…']).collect();
            self.keep();
        }
        self.goal_count += 1;
        let id = GoalId::from(format!("goal-{}", self.goal_count));
        let token_budget = (token_budget > 0).then_some(token_budget);
        let replaces = self.goal.is_some();
        // An agent may not replace a goal here, so that is put down to the program that let it.
        let actor = if replaces && actor == Actor::agent() { Actor::system() } else { actor };
        self.push(GoalSet::new(&id, shortened).token_budget(token_budget).replace(replaces), actor);
        self.goal = Some(Goal { id, objective: objective.into(), token_budget, tokens_used: 0 });
    }

    /// Catches up with a report on a goal whose setting the file may not show.
    pub(in crate::import) fn report_goal(&mut self, objective: &str, token_budget: u64, tokens_used: u64) {
        if self.goal.as_ref().is_none_or(|goal| goal.objective != objective.trim()) {
            self.set_goal(objective, token_budget, Actor::system());
        }
        let Some(mut goal) = self.goal.take() else { return };
        if token_budget > 0 && goal.token_budget.replace(token_budget) != Some(token_budget) {
            self.push(GoalEdited::new(&goal.id).token_budget(token_budget), Actor::system());
        }
        if tokens_used > goal.tokens_used {
            let charge = GoalUsageRecorded::new(&goal.id, format!("{}-up-to-{tokens_used}", goal.id));
            self.push(charge.tokens(tokens_used - goal.tokens_used), Actor::system());
            goal.tokens_used = tokens_used;
        }
        self.goal = Some(goal);
    }

    pub(in crate::import) fn goal_verdict(&mut self, verdict: &str, reason: &str) {
        if let Some(goal) = &self.goal {
            self.push(GoalVerdictRecorded::new(&goal.id, verdict).reason(reason), Actor::system());
        }
    }

    pub(in crate::import) fn goal_status(&mut self, status: GoalStatus, note: &str, actor: Actor) {
        if let Some(goal) = &self.goal {
            self.push(GoalStatusChanged::new(&goal.id, status).note(note), actor);
        }
    }
}
