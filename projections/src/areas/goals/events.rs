//! The events of a goal. They go to a session's log or a route's alike.

use super::state::Proposal;
use super::{BudgetEdit, Goal, GoalStatus, Goals, NoticeKind, Spending};
use crate::refusal::{ensure, refusal};
use crate::rules::{Admission, Admit, Rules, Stop, forbid_agents, only_if};
use crate::schema::{choices, records};
use crate::{Actor, ActorKind, Cost, Event, GoalId, Payload, Refusal, Seq, SessionState, UsageId};

const MAX_OBJECTIVE_CHARS: usize = 4000;

choices! {
    /// How a goal is checked.
    #[derive(Default)]
    pub enum VerificationMode {
        /// By running something.
        #[default] Executable = "executable",
        /// By working the result out again.
        ReDerivation = "re_derivation",
    }

    /// What a piece of [`Evidence`] is.
    pub enum EvidenceType { TestOutput = "test_output", File = "file", Command = "command", Qualitative = "qualitative" }
}

records! {
    /// Sets a new, active goal. The earlier one moves to the history. A goal that an actor of kind `agent` sets
    /// gets no more of any budget than the earlier one had left.
    ///
    /// Refused if the id was used, or a goal that is neither complete nor canceled would be replaced without
    /// `replace` (`exists`); or if an agent would replace it, or has no budget left (`forbidden`).
    pub struct GoalSet {
        /// Its id.
        goal_id: GoalId,
        /// What is to be achieved, in at most 4,000 characters.
        objective: String,
        ..
        /// The tokens that it may use.
        token_budget: Option<u64> => positive,
        /// The turns that it may use.
        turn_budget: Option<u64> => positive,
        /// How to check that it is met.
        verify: String,
        /// How that check is made; `executable` by default.
        verification_mode: VerificationMode,
        /// Whether it may replace an unfinished goal.
        replace: bool,
    }
    valid |it| {
        validate_objective(&it.objective)?;
    }

    /// Changes the goal's text or budgets. Raising a budget does not resume it. No change is a no-op.
    ///
    /// Refused if the goal is not current (`stale`), or for an agent (`forbidden`).
    pub struct GoalEdited {
        /// The goal.
        goal_id: GoalId,
        ..
        /// The new objective.
        objective: Option<String>,
        /// The new check.
        verify: Option<String>,
        /// How the check is now made.
        verification_mode: Option<VerificationMode>,
        /// The new token budget; `null` removes it.
        token_budget: BudgetEdit,
        /// The new turn budget; `null` removes it.
        turn_budget: BudgetEdit,
    }
    valid |it| {
        it.objective.as_deref().map_or(Ok(()), validate_objective)?;
    }

    /// Changes the goal's status and replaces its note. A goal that is out of budget stays so unless it is
    /// finished, or made active after its budget was raised.
    ///
    /// Refused if the goal is not current (`stale`); for `budget_limited` (`invalid`); if it is canceled, or
    /// complete and not being reopened (`conflict`); if an agent sets anything but `complete` or `blocked`,
    /// anyone but the system `usage_limited`, or anyone but a user reopens it (`forbidden`).
    pub struct GoalStatusChanged {
        /// The goal.
        goal_id: GoalId,
        /// The new status.
        status: GoalStatus,
        ..
        /// Why.
        note: String,
    }
    valid |it| {
        ensure!(it.status != GoalStatus::BudgetLimited, Invalid, "budget_limited follows from usage and is never set");
    }

    /// Charges the goal, in any status. A charge of nothing, or with one of the last 256 ids, is a no-op.
    ///
    /// Refused if the goal is not current (`stale`).
    pub struct GoalUsageRecorded {
        /// The goal.
        goal_id: GoalId,
        /// The charge.
        usage_id: UsageId,
        ..
        /// The tokens used.
        tokens: u64,
        /// The turns used.
        turns: u64,
        /// The time used.
        active_ms: u64,
    }

    /// Sets the goal's `last_verdict`. Its status does not change.
    ///
    /// Refused if the goal is not current (`stale`).
    pub struct GoalVerdictRecorded {
        /// The goal.
        goal_id: GoalId,
        /// The judgement, usually `met`, `not_met` or `partial`.
        verdict: String => not_blank,
        ..
        /// Why.
        reason: String,
        /// What it rests on.
        evidence: Vec<Evidence>,
    }

    /// What a verdict rests on.
    pub struct Evidence {
        /// What it is.
        r#type: EvidenceType,
        ..
        /// Where it is.
        r#ref: String,
        /// What it shows.
        summary: String,
    }

    /// Acknowledges the notices of one kind up to their cause. With none due, it is a no-op.
    ///
    /// Refused if the goal is not current (`stale`).
    pub struct GoalNoticeDelivered {
        /// The goal.
        goal_id: GoalId,
        /// The kind of notice.
        kind: NoticeKind,
        /// The event that caused it.
        cause_seq: Seq,
        ..
    }

    /// Moves the goal to the history. With no goal, it is a no-op.
    ///
    /// Refused if another goal is current (`stale`), or for an agent (`forbidden`).
    pub struct GoalCleared {
        /// The goal.
        goal_id: GoalId,
        ..
    }
}

/// Checks an objective as `goal_set` does.
///
/// # Errors
///
/// `invalid` unless it has 1 to 4,000 characters, not counting white space around it.
pub fn validate_objective(objective: &str) -> Result<(), Refusal> {
    let fits = (1..=MAX_OBJECTIVE_CHARS).contains(&objective.trim().chars().count());
    ensure!(fits, Invalid, "objective: must have 1 to {MAX_OBJECTIVE_CHARS} characters");
    Ok(())
}

/// The rules of a goal event, which need nothing but the owner's goals.
pub(crate) trait GoalRule {
    /// Fills in what the goals decide, before the draft is admitted.
    fn complete(&mut self, _goals: &Goals, _actor: Option<&Actor>) {}
    fn admit_to(&self, goals: &Goals, actor: Option<&Actor>) -> Admit;
    fn apply_to(&self, goals: &mut Goals, event: &Event);
}

impl<T: GoalRule> Rules for T {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        self.complete(&cx.state.goals, cx.actor);
        self.admit_to(&cx.state.goals, cx.actor)
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        self.apply_to(&mut state.goals, event);
    }
}

pub(crate) fn goal_rule(payload: &Payload) -> Option<&dyn GoalRule> {
    match payload {
        Payload::GoalSet(rule) => Some(&**rule),
        Payload::GoalEdited(rule) => Some(&**rule),
        Payload::GoalStatusChanged(rule) => Some(&**rule),
        Payload::GoalUsageRecorded(rule) => Some(&**rule),
        Payload::GoalVerdictRecorded(rule) => Some(&**rule),
        Payload::GoalNoticeDelivered(rule) => Some(&**rule),
        Payload::GoalCleared(rule) => Some(&**rule),
        Payload::GoalLimitsSet(rule) => Some(&**rule),
        Payload::GoalSpendingRecorded(rule) => Some(&**rule),
        _ => None,
    }
}

/// The goal whose budget bounds a new one. Otherwise an agent could finish its goal and set it again with no limit.
fn bounding_goal<'a>(goals: &'a Goals, actor: Option<&Actor>) -> Option<&'a Goal> {
    goals.latest().filter(|_| actor.is_some_and(|actor| actor.kind == ActorKind::Agent))
}

impl GoalRule for GoalSet {
    fn complete(&mut self, goals: &Goals, actor: Option<&Actor>) {
        if let Some(earlier) = bounding_goal(goals, actor) {
            self.token_budget = self.token_budget.into_iter().chain(earlier.remaining_tokens()).min();
            self.turn_budget = self.turn_budget.into_iter().chain(earlier.remaining_turns()).min();
        }
    }

    fn admit_to(&self, goals: &Goals, actor: Option<&Actor>) -> Admit {
        if let Some(current) = goals.current.as_ref().filter(|goal| !goal.is_over()) {
            let may_replace = self.replace || goals.proposal == Proposal::Adopted;
            ensure!(may_replace, Exists, "the goal {} is {}: set replace", current.goal_id, current.status);
            forbid_agents(actor, "replace a goal")?;
        }
        let unused = goals.history.iter().chain(&goals.current).all(|goal| goal.goal_id != self.goal_id);
        ensure!(unused, Exists, "the goal id {} was used before", self.goal_id);
        if let Some(earlier) = bounding_goal(goals, actor) {
            let id = &earlier.goal_id;
            ensure!(
                !earlier.over_budget(),
                Forbidden,
                "an agent may not set a goal: {id} used up the budget"
            );
        }
        Ok(())
    }

    fn apply_to(&self, goals: &mut Goals, event: &Event) {
        let earlier = bounding_goal(goals, event.actor.as_ref());
        let model_call_budget = earlier.and_then(Goal::remaining_model_calls);
        let cost_budget = earlier.and_then(Goal::remaining_cost);
        let time_budget_ms = earlier.and_then(Goal::remaining_time_ms);
        goals.retire();
        goals.proposal =
            if goals.proposal == Proposal::Approved { Proposal::Adopted } else { Proposal::None };
        goals.current = Some(Goal {
            goal_id: self.goal_id.clone(),
            objective: self.objective.trim().into(),
            status: GoalStatus::Active,
            note: String::new(),
            verify: self.verify.clone(),
            verification_mode: self.verification_mode,
            token_budget: self.token_budget,
            turn_budget: self.turn_budget,
            model_call_budget,
            cost_budget,
            time_budget_ms,
            tokens_used: 0,
            turns_used: 0,
            time_used_ms: 0,
            model_calls_used: 0,
            cost_used: Cost(0),
            sub_agents_used: Spending::default(),
            last_verdict: None,
            created_at: event.time,
            updated_at: event.time,
            blocked_at: None,
            completed_at: None,
            status_at_seq: event.sequence,
        });
    }
}

impl GoalEdited {
    fn edit(&self, goal: &mut Goal) {
        self.objective.iter().for_each(|objective| objective.trim().clone_into(&mut goal.objective));
        self.verify.iter().for_each(|verify| goal.verify.clone_from(verify));
        goal.verification_mode = self.verification_mode.unwrap_or(goal.verification_mode);
        goal.token_budget = self.token_budget.applied_to(goal.token_budget);
        goal.turn_budget = self.turn_budget.applied_to(goal.turn_budget);
    }
}

impl GoalRule for GoalEdited {
    fn admit_to(&self, goals: &Goals, actor: Option<&Actor>) -> Admit {
        let goal = goals.named(&self.goal_id)?;
        forbid_agents(actor, "edit a goal")?;
        let mut edited = goal.clone();
        self.edit(&mut edited);
        only_if(edited != *goal)
    }

    fn apply_to(&self, goals: &mut Goals, event: &Event) {
        if let (Ok(goal), Some(objective)) = (goals.named(&self.goal_id), &self.objective)
            && goal.objective != objective.trim()
        {
            goals.unannounced_edit = Some(event.sequence);
        }
        goals.update(&self.goal_id, event, |goal| self.edit(goal));
    }
}

impl GoalRule for GoalStatusChanged {
    fn admit_to(&self, goals: &Goals, actor: Option<&Actor>) -> Admit {
        use GoalStatus::{Active, Blocked, BudgetLimited, Canceled, Complete, Paused, UsageLimited};
        let goal = goals.named(&self.goal_id)?;
        let (from, to, kind) = (goal.status, self.status, actor.map(|actor| actor.kind));
        if !matches!(to, Complete | Blocked) {
            forbid_agents(actor, &format!("make a goal {to}"))?;
        }
        ensure!(
            to != UsageLimited || kind == Some(ActorKind::System),
            Forbidden,
            "only the system sets {to}"
        );
        match (from, to) {
            (Canceled, Canceled) | (BudgetLimited, Paused | Blocked) => Err(Stop::NoOp),
            _ if from == to => only_if(self.note != goal.note || goals.paused_by_fork),
            (BudgetLimited, Active) => only_if(!goal.over_budget()),
            (Complete, Active) => {
                ensure!(kind == Some(ActorKind::User), Forbidden, "only a user may reopen a complete goal");
                Ok(())
            }
            (Complete | Canceled, _) | (BudgetLimited, UsageLimited) => {
                Err(refusal!(Conflict, "a {from} goal cannot become {to}").into())
            }
            _ => Ok(()),
        }
    }

    fn apply_to(&self, goals: &mut Goals, event: &Event) {
        goals.paused_by_fork = false;
        goals.update(&self.goal_id, event, |goal| {
            goal.enter(self.status, event);
            goal.note.clone_from(&self.note);
        });
    }
}

impl GoalRule for GoalUsageRecorded {
    fn admit_to(&self, goals: &Goals, _: Option<&Actor>) -> Admit {
        goals.named(&self.goal_id)?;
        only_if(
            [self.tokens, self.turns, self.active_ms] != [0; 3]
                && goals.usage_ids.get(self.usage_id.as_str()).is_none(),
        )
    }

    fn apply_to(&self, goals: &mut Goals, event: &Event) {
        goals.usage_ids.push(self.usage_id.as_str(), ());
        goals.update(&self.goal_id, event, |goal| {
            goal.tokens_used = goal.tokens_used.saturating_add(self.tokens);
            goal.turns_used = goal.turns_used.saturating_add(self.turns);
            goal.time_used_ms = goal.time_used_ms.saturating_add(self.active_ms);
        });
    }
}

impl GoalRule for GoalVerdictRecorded {
    fn admit_to(&self, goals: &Goals, _: Option<&Actor>) -> Admit {
        goals.named(&self.goal_id)?;
        Ok(())
    }

    fn apply_to(&self, goals: &mut Goals, event: &Event) {
        goals.update(&self.goal_id, event, |goal| goal.last_verdict = Some(self.clone()));
    }
}

impl GoalRule for GoalNoticeDelivered {
    fn admit_to(&self, goals: &Goals, _: Option<&Actor>) -> Admit {
        goals.named(&self.goal_id)?;
        let due = match self.kind {
            NoticeKind::BudgetLimit => goals.unannounced_limit,
            NoticeKind::ObjectiveUpdated => goals.unannounced_edit,
            NoticeKind::Continuation => None,
        };
        only_if(due.is_some_and(|cause| cause <= self.cause_seq))
    }

    fn apply_to(&self, goals: &mut Goals, _: &Event) {
        let due = match self.kind {
            NoticeKind::BudgetLimit => &mut goals.unannounced_limit,
            NoticeKind::ObjectiveUpdated => &mut goals.unannounced_edit,
            NoticeKind::Continuation => return,
        };
        due.take_if(|cause| *cause <= self.cause_seq);
    }
}

impl GoalRule for GoalCleared {
    fn admit_to(&self, goals: &Goals, actor: Option<&Actor>) -> Admit {
        forbid_agents(actor, "clear a goal")?;
        only_if(goals.current.is_some())?;
        goals.named(&self.goal_id)?;
        Ok(())
    }

    fn apply_to(&self, goals: &mut Goals, _: &Event) {
        if goals.named(&self.goal_id).is_ok() {
            goals.retire();
        }
    }
}
