//! Questions to the user.

use serde::{Deserialize, Serialize};

use super::Request;
use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules};
use crate::schema::marks::{all_distinct, is_blank};
use crate::schema::records;
use crate::turns::TurnState;
use crate::{CallId, Event, Keyed, PlanId, RequestId, Seq};

/// A question with its answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer {
    /// What was asked.
    pub question: QuestionRequested,
    /// What the user said.
    pub answer: String,
    /// The event that said it.
    pub answered_at_seq: Seq,
}

impl Answer {
    pub(crate) fn new(question: QuestionRequested, answered: &QuestionAnswered, event: &Event) -> Self {
        Self { question, answer: answered.answer.clone(), answered_at_seq: event.sequence }
    }
}

/// A turn finds its answers by the call that asked.
impl Keyed for Answer {
    type Key = CallId;

    fn key(&self) -> CallId {
        self.question.tool_call_id.clone().unwrap_or_default()
    }
}

records! {
    /// Asks the user. A call that asks waits for the answer, and loses any earlier one.
    ///
    /// Refused if the id is pending (`exists`); or without options or `free_text`, or with only one of the call
    /// and its tool (`invalid`).
    pub struct QuestionRequested {
        /// Its id.
        question_id: RequestId,
        /// The question.
        question: String => not_blank,
        ..
        /// The answers on offer.
        options: Vec<String> => no_blank_items,
        /// Whether several may be chosen, one to a line.
        multiple: bool,
        /// Whether any answer is allowed.
        free_text: bool,
        /// The call that asks.
        tool_call_id: Option<CallId>,
        /// Its tool.
        tool_name: String,
        /// The plan that it is about.
        plan_id: Option<PlanId>,
        /// What it is for.
        purpose: String,
        /// Joins questions that are asked together.
        group_id: String,
    }
    valid |it| {
        ensure!(it.free_text || !it.options.is_empty(), Invalid, "needs options or free_text");
        ensure!(it.tool_call_id.is_none() == is_blank(&it.tool_name), Invalid, "tool_call_id and tool_name go together");
    }

    /// Answers a question. If a call asked it, the turn keeps the answer under that call.
    ///
    /// Refused if no such question is pending (`not_found`), for an agent (`forbidden`), or in another turn or
    /// with an answer that is not on offer (`invalid`).
    pub struct QuestionAnswered {
        /// The question.
        question_id: RequestId,
        /// What the user said.
        #[read(or_default)] answer: String,
        ..
        /// The call that asked.
        tool_call_id: Option<CallId>,
        /// The plan that it is about.
        plan_id: Option<PlanId>,
    }
}

impl QuestionRequested {
    fn accepts(&self, answer: &str) -> bool {
        let is_option = |text: &str| self.options.iter().any(|option| option.trim() == text.trim());
        let lines = || answer.trim().lines().map(str::trim);
        let several =
            || self.multiple && !is_blank(answer) && lines().all(is_option) && all_distinct(lines());
        self.free_text || is_option(answer) || several()
    }

    fn pause_call(&self, turn: &mut TurnState, event: &Event) {
        if let Some(call_id) = &self.tool_call_id {
            let call = turn.update_call(event, call_id, &self.tool_name);
            (call.executing, call.completed) = (false, false);
        }
    }
}

impl Rules for QuestionRequested {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.ensure_not_pending(&self.question_id)
    }

    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.requests.upsert(Request::Question(Box::new(self.clone())));
        self.tool_call_id.iter().for_each(|call_id| _ = turn.answers.remove(call_id));
        self.pause_call(turn, event);
    }
}

impl Rules for QuestionAnswered {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let question =
            cx.resolving(
                &self.question_id,
                |it| if let Request::Question(it) = it { Some(it) } else { None },
            )?;
        ensure!(question.accepts(&self.answer), Invalid, "the answer must be one of {:?}", question.options);
        Ok(())
    }

    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        if let Some(Request::Question(question)) = turn.requests.remove(&self.question_id)
            && question.tool_call_id.is_some()
        {
            question.pause_call(turn, event);
            turn.answers.upsert(Answer::new(*question, self, event));
        }
    }
}
