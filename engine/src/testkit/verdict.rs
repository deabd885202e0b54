//! Comparing the logs at the end of a schedule with what the world saw.

use std::collections::{BTreeMap, BTreeSet};

use super::World;
use super::world::{BASE_TOKENS, REPLY, numbers_after};
use crate::agent::{Idle, Step};
use crate::calls::{Approval, Trail};
use crate::goals::GoalStatus;
use crate::{Event, Filter, Kind, Payload, Projection, Result, Seq, Session, SessionId, Timestamp};

/// What the logs of all the sessions say.
#[derive(Default)]
struct Logs {
    /// When each response was charged, by its number.
    charges: Vec<(u64, Timestamp)>,
    /// The responses that became part of a conversation, by their events.
    replies: BTreeMap<(SessionId, Seq), u64>,
    trails: BTreeMap<SessionId, Trail>,
    /// When the main session's work was last stopped in a way that the person can see.
    stopped_at: Option<Timestamp>,
    goal_ended_at: Option<Timestamp>,
}

impl Logs {
    fn read(main: &Session) -> Result<Self> {
        let mut logs = Self::default();
        for id in main.store().session_ids()? {
            for event in main.store().reader(&id)?.replay(Filter::new())? {
                logs.note(&id, id == *main.id(), &event?);
            }
        }
        Ok(logs)
    }

    fn note(&mut self, id: &SessionId, is_main: bool, event: &Event) {
        self.trails.entry(id.clone()).or_default().apply(event);
        match &event.payload {
            Payload::TurnProviderUsageReported(usage) => {
                self.charges.push((usage.input_tokens.saturating_sub(BASE_TOKENS), event.time));
            }
            Payload::AssistantReply(reply) => {
                for number in reply.blocks.iter().flat_map(|block| numbers_after(REPLY, &block.text)) {
                    self.replies.insert((id.clone(), event.sequence), number);
                }
            }
            Payload::ContextItemExcluded(excluded) => {
                _ = self.replies.remove(&(id.clone(), excluded.sequence))
            }
            Payload::GoalStatusChanged(changed) if is_main && changed.status == GoalStatus::Complete => {
                self.goal_ended_at.get_or_insert(event.time);
            }
            _ if is_main
                && matches!(
                    event.kind(),
                    Kind::TurnCanceled | Kind::TurnError | Kind::HistoryRewoundBefore
                ) =>
            {
                self.stopped_at = Some(event.time);
            }
            _ => {}
        }
    }
}

fn tokens_of(number: u64) -> u64 {
    BASE_TOKENS + number
}

impl World {
    /// The first promise that the finished schedule has broken.
    pub(super) fn broken_promise(&self, main: &mut Session) -> Result<Option<String>> {
        let idle = match main.next_step()? {
            Step::Idle(idle) => idle,
            // A host that does without `next_step` never makes this request.
            Step::Model(request) if request.is_wrap_up() => Idle::OutOfBudget,
            Step::Wait(_) if self.is_paused => Idle::Paused,
            Step::Model(_) => return Ok(Some("the agent stopped while the model owed an answer".into())),
            step => return Ok(Some(format!("the agent stopped with work left: {step:?}"))),
        };
        let logs = Logs::read(main)?;
        Ok((self.unanswered_message(&logs, idle))
            .or_else(|| self.wrong_charge(&logs))
            .or_else(|| self.overspending(&logs, main))
            .or_else(|| self.wrong_goal_total(&logs, main))
            .or_else(|| self.audit_disagrees(&logs)))
    }

    fn unanswered_message(&self, logs: &Logs, idle: Idle) -> Option<String> {
        if matches!(idle, Idle::Paused | Idle::OutOfBudget) {
            return None;
        }
        let responses = logs.replies.values().filter_map(|number| self.responses.get(number));
        let answered: BTreeSet<u64> = responses.flat_map(|response| &response.saw).copied().collect();
        let mut due = self.messages.iter().filter(|(_, typed_at)| Some(**typed_at) > logs.stopped_at);
        let (number, _) = due.find(|(number, _)| !answered.contains(number))?;
        Some(format!("message {number} was never answered, and the loop is idle as {idle}"))
    }

    fn wrong_charge(&self, logs: &Logs) -> Option<String> {
        self.responses.iter().find_map(|(number, response)| {
            let count = logs.charges.iter().filter(|(charged, _)| charged == number).count();
            // A response is lost with its process, unless that had recorded it.
            let is_due = response.life == self.life || logs.replies.values().any(|reply| reply == number);
            (count > 1 || is_due && count == 0)
                .then(|| format!("response {number} was charged {count} times"))
        })
    }

    /// Once the recorded spending has reached the budget, only the main session may ask again, once, to wrap up.
    fn overspending(&self, logs: &Logs, main: &Session) -> Option<String> {
        let budget = main.state().goal()?.token_budget?;
        let spent_before = |time: Timestamp| -> u64 {
            logs.charges.iter().filter(|(_, at)| *at < time).map(|(number, _)| tokens_of(*number)).sum()
        };
        let mut has_wrapped_up = false;
        for (number, response) in &self.responses {
            let (at, spent) = (response.asked_at, spent_before(response.asked_at));
            if spent < budget || logs.goal_ended_at.is_some_and(|ended_at| ended_at < at) {
                continue;
            }
            if response.session != *main.id() || has_wrapped_up {
                return Some(format!(
                    "response {number} was asked for with {spent} of a budget of {budget} spent"
                ));
            }
            has_wrapped_up = logs.replies.values().any(|reply| reply == number);
        }
        None
    }

    fn wrong_goal_total(&self, logs: &Logs, main: &Session) -> Option<String> {
        let goal = main.state().goal()?;
        let counted = goal.tokens_used + goal.sub_agents_used.tokens;
        let spent: u64 = logs.charges.iter().map(|(number, _)| tokens_of(*number)).sum();
        // A sub-agent that is killed between a write and its sync leaves a reply that its parent can count, and that a
        // later power cut takes. Those tokens were spent, although no log shows the reply.
        let mut right_totals = BTreeSet::from([spent]);
        for (number, response) in &self.responses {
            let is_logged = logs.charges.iter().any(|(charged, _)| charged == number);
            if response.session != *main.id() && response.life != self.life && !is_logged {
                right_totals.extend(right_totals.clone().into_iter().map(|total| total + tokens_of(*number)));
            }
        }
        (!right_totals.contains(&counted))
            .then(|| format!("the goal was charged {counted} tokens, but {spent} were spent"))
    }

    fn audit_disagrees(&self, logs: &Logs) -> Option<String> {
        self.calls.iter().filter(|(_, call)| call.has_run).find_map(|((tool, input), call)| {
            let records = logs.trails.get(&call.session).map_or(&[][..], Trail::calls);
            let record = records.iter().find(|record| record.tool_name == *tool && record.input == *input);
            let seen = record.map(|record| (record.may_have_run(), record.approval()));
            (seen != Some((true, Approval::Allow))).then(|| {
                format!("{tool} {input} ran, but the audit has it as (may have run, approval) {seen:?}")
            })
        })
    }
}
