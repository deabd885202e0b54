//! The phase in which the agent plans rather than acts.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{BoardSet, ChecklistItem};
use crate::inbox::{Answer, QuestionRequested};
use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules, only_if};
use crate::schema::records;
use crate::{Event, Kind, Payload, PlanId, Projection, RequestId, SessionState, TaskId, Timestamp};

/// What is live of a session's planning.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Planning {
    /// Whether the agent is planning now.
    pub active: bool,
    /// What it last planned for.
    pub objective: String,
    /// When it last began to.
    pub started_at: Option<Timestamp>,
    /// The session's board.
    pub board: Option<BoardSet>,
    /// The session's checklist.
    pub checklist: Vec<ChecklistItem>,
    /// The tasks' checklists.
    pub task_checklists: BTreeMap<TaskId, Vec<ChecklistItem>>,
    pub(crate) plan_ids: BTreeSet<PlanId>,
}

impl Planning {
    pub(crate) fn clear(&mut self) {
        *self = Self { plan_ids: std::mem::take(&mut self.plan_ids), ..Self::default() };
    }
}

records! {
    /// Begins planning. Questions answered from now until its end are kept in `PlanningAnswers`.
    ///
    /// Refused while planning (`conflict`).
    pub struct PlanningStarted {
        /// What to plan for.
        objective: String => not_blank,
        ..
    }

    /// Ends planning, or is a no-op. Its answers stay.
    pub struct PlanningEnded { .. }

    /// Forgets the answers given during planning.
    pub struct PlanningAnswersCleared { .. }
}

impl Rules for PlanningStarted {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        ensure!(!cx.state.planning.active, Conflict, "planning has already started");
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        let planning = &mut state.planning;
        (planning.active, planning.started_at) = (true, Some(event.time));
        self.objective.trim().clone_into(&mut planning.objective);
    }
}

impl Rules for PlanningEnded {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        only_if(cx.state.planning.active)
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.planning.active = false;
    }
}

impl Rules for PlanningAnswersCleared {}

/// The questions that were answered during planning. Folded on demand.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlanningAnswers {
    /// The answers, oldest first.
    pub answers: Vec<Answer>,
    planning: bool,
    asked: BTreeMap<RequestId, QuestionRequested>,
}

impl Projection for PlanningAnswers {
    const NAME: &str = "sessionlog-planning-answers";
    const VERSION: u32 = 1;
    const SNAPSHOT: bool = false;

    fn apply(&mut self, event: &Event) {
        match &event.payload {
            Payload::PlanningStarted(_) => self.planning = true,
            Payload::PlanningEnded(_) => self.planning = false,
            Payload::PlanningAnswersCleared(_) => self.answers.clear(),
            Payload::SessionCleared(_) => (self.answers, self.planning) = Default::default(),
            Payload::QuestionRequested(asked) => {
                _ = self.asked.insert(asked.question_id.clone(), (**asked).clone())
            }
            Payload::QuestionAnswered(answered) => {
                let asked = self.asked.remove(&answered.question_id).filter(|_| self.planning);
                self.answers.extend(asked.map(|asked| Answer::new(asked, answered, event)));
            }
            _ => {}
        }
    }

    fn wants(kind: Kind) -> bool {
        use Kind::*;
        matches!(kind, PlanningStarted | PlanningEnded | PlanningAnswersCleared | SessionCleared)
            || matches!(kind, QuestionRequested | QuestionAnswered)
    }
}
