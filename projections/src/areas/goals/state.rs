//! The goal as it stands.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{GoalVerdictRecorded, Spending, VerificationMode};
use crate::refusal::refusal;
use crate::schema::choices;
use crate::values::Recent;
use crate::{Cost, Event, GoalId, Refusal, Seq, SessionState, Timestamp, UsageId};

choices! {
    /// How a goal stands.
    pub enum GoalStatus {
        Active = "active",
        Paused = "paused",
        Blocked = "blocked",
        /// The provider's quota ran out. Only the `system` sets it.
        UsageLimited = "usage_limited",
        /// An active goal has used its budget. Nobody sets it.
        BudgetLimited = "budget_limited",
        Complete = "complete",
        Canceled = "canceled",
    }
}

/// A goal, with what it has used.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Goal {
    /// Its id.
    pub goal_id: GoalId,
    /// What is to be achieved.
    pub objective: String,
    /// How it stands.
    pub status: GoalStatus,
    /// Why, if the last change of status said.
    pub note: String,
    /// How to check that it is met.
    pub verify: String,
    /// How that check is made.
    pub verification_mode: VerificationMode,
    /// The tokens that it may use.
    pub token_budget: Option<u64>,
    /// The turns that it may use.
    pub turn_budget: Option<u64>,
    /// The model calls that it may make.
    #[serde(default)]
    pub model_call_budget: Option<u64>,
    /// What it may cost.
    #[serde(default)]
    pub cost_budget: Option<Cost>,
    /// How long it may be worked on.
    #[serde(default)]
    pub time_budget_ms: Option<u64>,
    /// The tokens that it has used, without those of sub-agents.
    pub tokens_used: u64,
    /// The turns that it has used.
    pub turns_used: u64,
    /// How long the model and the tools have worked on it. Waiting for a person does not count.
    pub time_used_ms: u64,
    /// The model calls that it has made, without those of sub-agents.
    #[serde(default)]
    pub model_calls_used: u64,
    /// What those cost, as far as that was reported.
    #[serde(default)]
    pub cost_used: Cost,
    /// What sub-agents have spent, at any depth. It counts against the budgets too.
    #[serde(default)]
    pub sub_agents_used: Spending,
    /// The latest judgement of it.
    pub last_verdict: Option<GoalVerdictRecorded>,
    /// When it was set.
    pub created_at: Timestamp,
    /// When it last changed.
    pub updated_at: Timestamp,
    /// When it last became blocked.
    pub blocked_at: Option<Timestamp>,
    /// When it last became complete.
    pub completed_at: Option<Timestamp>,
    /// The event that last changed its status.
    pub status_at_seq: Seq,
}

impl Goal {
    /// The tokens left, if they are limited.
    pub fn remaining_tokens(&self) -> Option<u64> {
        Some(self.token_budget?.saturating_sub(self.tokens_used).saturating_sub(self.sub_agents_used.tokens))
    }

    /// The turns left, if they are limited.
    pub fn remaining_turns(&self) -> Option<u64> {
        Some(self.turn_budget?.saturating_sub(self.turns_used))
    }

    /// Whether any budget is used up.
    pub fn over_budget(&self) -> bool {
        let cost = self.remaining_cost().map(|cost| cost.0);
        [
            self.remaining_tokens(),
            self.remaining_turns(),
            self.remaining_model_calls(),
            self.remaining_time_ms(),
            cost,
        ]
        .contains(&Some(0))
    }

    /// Whether it is complete, canceled or out of budget.
    pub fn is_final(&self) -> bool {
        self.is_over() || self.status == GoalStatus::BudgetLimited
    }

    /// The time since it was set.
    pub fn age(&self, now: Timestamp) -> Duration {
        now.since(self.created_at)
    }

    /// Whether another goal may take its place unasked.
    pub(crate) fn is_over(&self) -> bool {
        matches!(self.status, GoalStatus::Complete | GoalStatus::Canceled)
    }

    pub(super) fn enter(&mut self, status: GoalStatus, event: &Event) {
        if status == self.status {
            return;
        }
        (self.status, self.status_at_seq, self.updated_at) = (status, event.sequence, event.time);
        match status {
            GoalStatus::Blocked => self.blocked_at = Some(event.time),
            GoalStatus::Complete => self.completed_at = Some(event.time),
            _ => {}
        }
    }
}

/// The goals of a session or a route: at most one current, and those before it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Goals {
    /// The current goal, in any status.
    pub current: Option<Goal>,
    /// The goals that were replaced or cleared, oldest first.
    pub history: Vec<Goal>,
    pub(super) unannounced_limit: Option<Seq>,
    pub(super) unannounced_edit: Option<Seq>,
    pub(super) usage_ids: Recent<()>,
    #[serde(default)]
    pub(super) last_spending_id: Option<UsageId>,
    /// Whether it was a fork that paused the goal. That only keeps the goal from beginning new turns.
    #[serde(default)]
    pub(super) paused_by_fork: bool,
    #[serde(default)]
    pub(super) proposal: Proposal,
}

/// Approving a proposal sets its goal. A host may still follow the approval with a goal of its own making.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Proposal {
    #[default]
    None,
    /// The next goal is the proposed one.
    Approved,
    /// The current goal is the proposed one, and is untouched, so another may take its place unasked.
    Adopted,
}

impl Goals {
    pub(super) fn named(&self, id: &GoalId) -> Result<&Goal, Refusal> {
        let goal = self.current.as_ref().filter(|goal| goal.goal_id == *id);
        goal.ok_or_else(|| refusal!(Stale, "{id} is not the current goal"))
    }

    /// Changes the current goal if it has this id, and then holds it to its budget.
    pub(super) fn update(&mut self, id: &GoalId, event: &Event, change: impl FnOnce(&mut Goal)) {
        let Some(goal) = self.current.as_mut().filter(|goal| goal.goal_id == *id) else { return };
        change(goal);
        self.proposal = Proposal::None;
        goal.updated_at = event.time;
        if goal.status == GoalStatus::Active && goal.over_budget() {
            goal.enter(GoalStatus::BudgetLimited, event);
            self.unannounced_limit = Some(event.sequence);
        }
    }

    pub(super) fn retire(&mut self) {
        self.history.extend(self.current.take());
        (self.unannounced_limit, self.unannounced_edit, self.usage_ids) = Default::default();
        self.last_spending_id = None;
        self.paused_by_fork = false;
    }

    /// The current goal, or else the last one that there was.
    pub(super) fn latest(&self) -> Option<&Goal> {
        self.current.as_ref().or(self.history.last())
    }

    pub(crate) fn pause_for_fork(&mut self, event: &Event) {
        if let Some(goal) = self.current.as_mut().filter(|goal| goal.status == GoalStatus::Active) {
            goal.enter(GoalStatus::Paused, event);
            self.paused_by_fork = true;
        }
    }

    /// Whether somebody has paused the goal, which holds back calls and the model alike.
    pub(crate) fn is_paused(&self) -> bool {
        self.current.as_ref().is_some_and(|goal| goal.status == GoalStatus::Paused) && !self.paused_by_fork
    }

    pub(crate) fn is_active(&self) -> bool {
        self.current.as_ref().is_some_and(|goal| goal.status == GoalStatus::Active)
    }

    pub(crate) fn note_approved_proposal(&mut self) {
        self.proposal = Proposal::Approved;
    }
}

impl SessionState {
    /// The current goal, in any status.
    pub fn goal(&self) -> Option<&Goal> {
        self.goals.current.as_ref()
    }
}
