//! Choosing what a request newly tells the model about the goal and the tasks.
//!
//! A notice stays where it was sent, so that each request extends the one before it. A new one is added only when
//! it says something new. A count that has merely grown is not news.

use serde::{Deserialize, Serialize};

use super::RequestSent;
use crate::goals::{Goal, Goals, NoticeTemplates, escape};
use crate::tasks::TaskStatus;
use crate::{Seq, SessionState, Sha256};

/// Why the model is asked to go on with the conversation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Purpose {
    /// To answer a message or results, or to work toward the goal.
    Work,
    /// To say what was done, because the goal has ended or is out of budget.
    WrapUp,
}

impl SessionState {
    /// The record of a request that is sent now. `goals` are those in force: the session's or its route's.
    pub(crate) fn request_now(
        &self,
        goals: &Goals,
        purpose: Purpose,
        templates: &NoticeTemplates,
    ) -> RequestSent {
        let progress = &self.progress;
        let mut request = RequestSent::new(self.last_sequence.unwrap_or(Seq(0)));
        request.for_goal = goals.is_active() || purpose == Purpose::WrapUp;

        let goal_notice = match (goals.notice(), &goals.current) {
            (Some(notice), _) => Some((notice.goal, notice.render(templates))),
            (None, Some(goal)) if purpose == Purpose::WrapUp => {
                Some((goal, goal.fill_in(&templates.wrap_up)))
            }
            (None, _) => None,
        };
        match goal_notice {
            Some((goal, text)) => {
                request.goal_hash = hash_of_goal(goal);
                // When the model has handed back, the notice is what asks it to go on.
                let has_handed_back = progress.last_reply_at > progress.last_input_at
                    && progress.last_reply_at > progress.last_notice_point
                    && self.running_turn().is_none();
                if request.goal_hash != progress.goal_hash || has_handed_back {
                    request.notices.push(text);
                }
            }
            None if progress.goal_hash.is_empty() => {}
            None => request.notices.push(templates.no_goal.clone()),
        }

        let open_tasks = self.open_tasks_in_words();
        request.tasks_hash = open_tasks.as_deref().map(hash).unwrap_or_default();
        if request.tasks_hash != progress.tasks_hash {
            request.notices.push(open_tasks.unwrap_or_else(|| "No task is open now.".into()));
        }
        request
    }

    fn open_tasks_in_words(&self) -> Option<String> {
        let mut list = String::new();
        for task in self.tasks.iter().filter(|task| task.status != TaskStatus::Completed) {
            list += &escape(&format!("- [{}] {}: {}\n", task.status, task.task_id, task.title));
        }
        (!list.is_empty()).then(|| format!("These tasks are open:\n<tasks>\n{list}</tasks>"))
    }
}

fn hash_of_goal(goal: &Goal) -> String {
    let Goal { goal_id, objective, status_at_seq, token_budget, turn_budget, .. } = goal;
    let [tokens, turns] = [token_budget, turn_budget].map(|budget| budget.unwrap_or(0));
    hash(&format!("{goal_id} {status_at_seq} {tokens} {turns} {objective}"))
}

fn hash(text: &str) -> String {
    format!("{:.16}", Sha256::of(text))
}
