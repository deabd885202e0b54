//! Working out what a session must copy from its relatives.

use std::collections::BTreeMap;

use super::{AllowanceCopied, Ancestor, ChildSpendingSeen, Hold};
use crate::goals::{Goal, GoalStatus, Goals, Spending};
use crate::{Actor, Cost, Draft, Seq, SessionId, SessionState};

/// A session of the family as it was just read.
#[derive(Debug, Clone, Copy)]
pub struct Relative<'a> {
    /// Its id.
    pub id: &'a SessionId,
    /// Its state.
    pub state: &'a SessionState,
    /// The goals of the route that it has attached.
    pub route: Option<&'a Goals>,
}

/// The sessions of one family by id, the one that is looking included.
type Members<'a> = BTreeMap<&'a SessionId, Relative<'a>>;

/// What a sub-agent must write in order to follow its ancestors.
#[derive(Default)]
pub(crate) struct Orders {
    pub(crate) drafts: Vec<Draft>,
    /// Whether an ancestor has canceled its work since the last look.
    pub(crate) cancel: bool,
}

impl<'a> Relative<'a> {
    fn members(self, others: &[Self]) -> Members<'a> {
        others.iter().chain([&self]).map(|member| (member.id, *member)).collect()
    }

    /// Its parent, that one's parent, and so on, as far as they could be read.
    fn ancestors(self, members: &Members<'a>) -> impl Iterator<Item = Self> {
        let parent = |member: &Self| members.get(member.state.overseer()?).copied();
        // A host can write parents that form a ring.
        let chain = std::iter::successors(parent(&self), parent).take(members.len());
        chain.take_while(move |ancestor| ancestor.id != self.id)
    }

    /// Each descendant whose spending this session has not counted in full, with its total and the part that is new.
    fn uncounted(self, members: &Members<'a>) -> Vec<(&'a SessionId, Spending, Spending)> {
        let mut totals: BTreeMap<&SessionId, Spending> = BTreeMap::new();
        let is_below = |member: &&Self| member.ancestors(members).any(|ancestor| ancestor.id == self.id);
        for member in members.values().filter(is_below) {
            // A sub-agent that has finished or was deleted is no longer read, but its parent has its figures.
            let known = member.state.family.spent.iter().map(|(id, spent)| (id, *spent));
            for (id, spent) in known.chain([(member.id, Spending::of(&member.state.usage.own))]) {
                let total = totals.entry(id).or_default();
                *total = total.zip(spent, u64::max);
            }
        }
        let mut uncounted = Vec::new();
        for (id, total) in totals {
            let counted = self.state.family.spent.get(id).copied().unwrap_or_default();
            let new = total.zip(counted, u64::saturating_sub);
            if new != Spending::default() {
                uncounted.push((id, total.zip(counted, u64::max), new));
            }
        }
        uncounted
    }

    /// What its descendants have spent since it last looked, and the records that mark that as counted.
    pub(crate) fn new_spending(self, others: &[Self]) -> (Spending, Vec<ChildSpendingSeen>) {
        let (mut sum, mut records) = (Spending::default(), Vec::new());
        for (id, total, new) in self.uncounted(&self.members(others)) {
            sum = sum.zip(new, u64::saturating_add);
            records.push(ChildSpendingSeen::new(id, total));
        }
        (sum, records)
    }

    /// The goals whose budgets bind its sub-agents. One that has ended still does until a person writes again.
    fn binding_goals(self) -> impl Iterator<Item = &'a Goal> {
        let state = self.state;
        let own = state
            .goal()
            .filter(|goal| goal.is_in_pursuit() || Some(goal.status_at_seq) > state.progress.last_human_at);
        let of_route = self.route.and_then(|goals| goals.current.as_ref());
        own.into_iter().chain(of_route.filter(|goal| goal.is_in_pursuit()))
    }

    pub(crate) fn orders(self, others: &[Self]) -> Orders {
        let members = self.members(others);
        let ancestors: Vec<Self> = self.ancestors(&members).collect();
        let Some(top) = ancestors.last() else { return Orders::default() };
        let last_copy = self.state.family.allowance.clone().unwrap_or_default();
        // What a missing ancestor last allowed stays in force.
        let mut allowance = match top.state.overseer() {
            Some(_) => AllowanceCopied { ancestors: Vec::new(), ..last_copy.clone() },
            None => AllowanceCopied::default(),
        };
        let mut orders = Orders::default();
        let mut mode = self.state.permissions.mode;
        let (mut below, mut time_between) = (self, 0);
        for ancestor in ancestors {
            self.limit_by(ancestor, &members, time_between, &mut allowance);
            let followed = last_copy.ancestors.iter().find(|it| it.session_id == *ancestor.id);
            let through = followed.map(|followed| followed.through);
            let (theirs, canceled_at) = (&ancestor.state.permissions, ancestor.called_off(below));

            // Only what is new is copied, so a user can still loosen one sub-agent on purpose.
            orders.drafts.extend(self.state.deny_rules_from(ancestor.state, through));
            if followed.is_none_or(|followed| followed.mode != theirs.mode) {
                mode = mode.stricter(theirs.mode);
            }
            orders.cancel |= followed.is_some() && canceled_at > through;

            let last_rule = theirs.restrictions().map(|grant| grant.granted_at_seq).max();
            let through = through.max(last_rule).max(canceled_at).unwrap_or(Seq(0));
            allowance.ancestors.push(Ancestor::new(ancestor.id, through, theirs.mode));
            below = ancestor;
            time_between = ancestor.state.progress.active_ms.saturating_add(time_between);
        }
        orders.drafts.extend(self.state.tighten_mode(mode));
        if self.state.family.allowance.as_ref() != Some(&allowance) {
            orders.drafts.push(Draft::new(allowance).actor(Actor::system()));
        }
        orders
    }

    /// When it last stopped a child's work: by a cancel, or by ending the call that the child was still working on.
    fn called_off(self, child: Self) -> Option<Seq> {
        // A later turn of the child is something new that it was asked, unless a goal drives it.
        let is_on_that_call = child.state.turns.len() <= 1 || child.state.goals.is_active();
        let ended_at = self.state.family.ended_at.get(child.id).filter(|_| is_on_that_call);
        self.state.progress.canceled_at.max(ended_at.copied())
    }

    /// Lowers an allowance to what one ancestor's goals have left. `time_between` is the active time of the sessions
    /// between the two.
    fn limit_by(
        self,
        ancestor: Self,
        members: &Members<'a>,
        time_between: u64,
        allowance: &mut AllowanceCopied,
    ) {
        if ancestor.state.goals.is_paused() || ancestor.route.is_some_and(Goals::is_paused) {
            allowance.hold = Some(Hold::Paused);
        }
        let own = Spending::of(&self.state.usage.own);
        for goal in ancestor.binding_goals() {
            if goal.is_in_pursuit() && goal.status != GoalStatus::Active {
                allowance.hold.get_or_insert(Hold::OutOfBudget);
            }
            let uncounted = ancestor.uncounted(members).into_iter();
            let spent =
                uncounted.fold(Spending::default(), |sum, (.., new)| sum.zip(new, u64::saturating_add));
            // Stated as a limit on its own total, the allowance does not change when this session spends.
            let lower = |limit: Option<u64>, left: Option<u64>, own: u64, spent: u64| {
                let new = left.map(|left| left.saturating_add(own).saturating_sub(spent));
                limit.into_iter().chain(new).min()
            };
            allowance.tokens = lower(allowance.tokens, goal.remaining_tokens(), own.tokens, spent.tokens);
            allowance.model_calls = lower(
                allowance.model_calls,
                goal.remaining_model_calls(),
                own.model_calls,
                spent.model_calls,
            );
            let [limit, left] = [allowance.cost, goal.remaining_cost()].map(|cost| cost.map(|it| it.0));
            allowance.cost = lower(limit, left, own.cost.0, spent.cost.0).map(Cost);
            // The ancestor is charged a sub-agent's time as that of a tool, which is only after the call has ended.
            let uncharged = ancestor.state.progress.tool_ms.saturating_add(time_between);
            allowance.active_ms = lower(allowance.active_ms, goal.remaining_time_ms(), 0, uncharged);
        }
    }
}
