//! Budgets of model calls, cost and time, and what sub-agents spend of a goal's budget.

use super::events::GoalRule;
use super::{Goal, GoalStatus, Goals};
use crate::rules::{Admit, forbid_agents, only_if};
use crate::schema::records;
use crate::usage::Tally;
use crate::{Actor, Cost, Event, GoalId, UsageId};

records! {
    /// Replaces the goal's budgets of model calls, cost and active time. One that is absent is unlimited. Raising
    /// a budget does not resume the goal. No change is a no-op.
    ///
    /// Refused if the goal is not current (`stale`), or for an agent (`forbidden`).
    pub struct GoalLimitsSet {
        /// The goal.
        goal_id: GoalId,
        ..
        /// The model calls that it may make, failed ones included.
        model_call_budget: Option<u64> => positive,
        /// What it may cost. Only a cost that a provider or the host reports is counted.
        cost_budget: Option<Cost>,
        /// How long the model and the tools may work on it.
        time_budget_ms: Option<u64> => positive,
    }

    /// Charges the goal what `goal_usage_recorded` has no field for. A charge of nothing, or with the same id as
    /// the one before it, is a no-op.
    ///
    /// Refused if the goal is not current (`stale`).
    pub struct GoalSpendingRecorded {
        /// The goal.
        goal_id: GoalId,
        /// The charge.
        usage_id: UsageId,
        ..
        /// The model calls that its own session made.
        model_calls: u64,
        /// What those cost.
        cost: Cost,
        /// What sub-agents spent, at any depth.
        sub_agents: Option<Spending>,
    }

    /// What was spent on models, as a budget counts it.
    #[derive(Copy, Default)]
    pub struct Spending {
        ..
        /// The input that was not read from the cache, plus the output.
        tokens: u64,
        /// The model calls.
        model_calls: u64,
        /// What they cost.
        cost: Cost,
    }
}

impl Spending {
    pub(crate) fn of(tally: &Tally) -> Self {
        let tokens = tally.input_tokens.saturating_add(tally.output_tokens);
        Self {
            tokens: tokens.saturating_sub(tally.cache_read_tokens),
            model_calls: tally.model_calls,
            cost: tally.cost,
        }
    }

    /// Combines two, figure by figure: `a.zip(b, u64::max)`.
    pub(crate) fn zip(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            tokens: combine(self.tokens, other.tokens),
            model_calls: combine(self.model_calls, other.model_calls),
            cost: Cost(combine(self.cost.0, other.cost.0)),
        }
    }
}

impl Goal {
    /// The model calls left, if they are limited.
    pub fn remaining_model_calls(&self) -> Option<u64> {
        let used = self.model_calls_used.saturating_add(self.sub_agents_used.model_calls);
        Some(self.model_call_budget?.saturating_sub(used))
    }

    /// The money left, if it is limited.
    pub fn remaining_cost(&self) -> Option<Cost> {
        let used = self.cost_used.saturating_add(self.sub_agents_used.cost);
        Some(Cost(self.cost_budget?.0.saturating_sub(used.0)))
    }

    /// The active time left, if it is limited.
    pub fn remaining_time_ms(&self) -> Option<u64> {
        Some(self.time_budget_ms?.saturating_sub(self.time_used_ms))
    }

    /// Whether it is still being pursued, or would be with more budget.
    pub(crate) fn is_in_pursuit(&self) -> bool {
        matches!(self.status, GoalStatus::Active | GoalStatus::BudgetLimited | GoalStatus::UsageLimited)
    }
}

impl GoalRule for GoalLimitsSet {
    fn admit_to(&self, goals: &Goals, actor: Option<&Actor>) -> Admit {
        let goal = goals.named(&self.goal_id)?;
        forbid_agents(actor, "change a goal's budget")?;
        only_if(
            (self.model_call_budget, self.cost_budget, self.time_budget_ms)
                != (goal.model_call_budget, goal.cost_budget, goal.time_budget_ms),
        )
    }

    fn apply_to(&self, goals: &mut Goals, event: &Event) {
        // This follows `goal_set` in one batch, and must not make an adopted proposal count as worked on.
        let proposal = goals.proposal;
        goals.update(&self.goal_id, event, |goal| {
            goal.model_call_budget = self.model_call_budget;
            goal.cost_budget = self.cost_budget;
            goal.time_budget_ms = self.time_budget_ms;
        });
        goals.proposal = proposal;
    }
}

impl GoalRule for GoalSpendingRecorded {
    fn admit_to(&self, goals: &Goals, _: Option<&Actor>) -> Admit {
        goals.named(&self.goal_id)?;
        let own = Spending::new().model_calls(self.model_calls).cost(self.cost);
        let is_nothing = [own, self.sub_agents.unwrap_or_default()] == [Spending::default(); 2];
        only_if(!is_nothing && goals.last_spending_id.as_ref() != Some(&self.usage_id))
    }

    fn apply_to(&self, goals: &mut Goals, event: &Event) {
        goals.last_spending_id = Some(self.usage_id.clone());
        goals.update(&self.goal_id, event, |goal| {
            goal.model_calls_used = goal.model_calls_used.saturating_add(self.model_calls);
            goal.cost_used = goal.cost_used.saturating_add(self.cost);
            goal.sub_agents_used =
                goal.sub_agents_used.zip(self.sub_agents.unwrap_or_default(), u64::saturating_add);
        });
    }
}
