//! Plans and reviews.

use serde::{Deserialize, Serialize};

use crate::refusal::ensure;
use crate::rules::Rules;
use crate::schema::{choices, records};
use crate::turns::{EntryKind, TurnState};
use crate::values::keyed;
use crate::{
    Event, HandoffId, Keyed, Kind, Ordered, Payload, PlanId, Projection, ReviewId, SessionState, TurnId,
};

choices! {
    /// A review's overall judgement.
    pub enum Correctness { Correct = "correct", Incorrect = "incorrect" }

    /// How serious a finding is. `P0` is the worst.
    pub enum Severity { P0 = "P0", P1 = "P1", P2 = "P2", P3 = "P3" }
}

records! {
    /// Adds or replaces a plan.
    ///
    /// Refused with neither source (`invalid`).
    pub struct PlanRecorded {
        /// Its id.
        plan_id: PlanId,
        /// Its title.
        title: String => not_blank,
        /// Its text.
        markdown: String => not_blank,
        /// Who wrote it.
        created_by_agent: String => not_blank,
        ..
        /// The delegation that made it.
        source_handoff_id: Option<HandoffId>,
        /// The turn that made it.
        source_turn_id: Option<TurnId>,
    }
    valid |it| {
        let has_source = it.source_handoff_id.is_some() || it.source_turn_id.is_some();
        ensure!(has_source, Invalid, "needs source_handoff_id or source_turn_id");
    }

    /// Replaces the turn's review. With an id or a source, it is also listed among the session's.
    pub struct ReviewRecorded {
        /// Its title.
        title: String => not_blank,
        /// Its judgement.
        overall_correctness: Correctness,
        /// Why.
        overall_summary: String => not_blank,
        ..
        /// Its id. If absent, the source stands for it.
        review_id: Option<ReviewId>,
        /// The delegation that made it.
        source_handoff_id: Option<HandoffId>,
        /// What it found.
        findings: Vec<Finding>,
    }

    /// Something that a review found.
    pub struct Finding {
        /// How serious it is.
        severity: Severity,
        /// The file.
        path: String => not_blank,
        /// The line.
        line: u64 => positive,
        /// What is wrong.
        title: String => not_blank,
        /// Why.
        explanation: String => not_blank,
        ..
    }
}

keyed!(PlanRecorded, plan_id: PlanId);

impl Keyed for ReviewRecorded {
    type Key = ReviewId;

    fn key(&self) -> ReviewId {
        let source = || Some(self.source_handoff_id.as_ref()?.as_str().into());
        self.review_id.clone().or_else(source).unwrap_or_default()
    }
}

fn trim(text: &mut String) {
    *text = text.trim().into();
}

impl ReviewRecorded {
    fn trimmed(&self) -> Self {
        let mut review = self.clone();
        let findings =
            review.findings.iter_mut().flat_map(|it| [&mut it.path, &mut it.title, &mut it.explanation]);
        findings.chain([&mut review.title, &mut review.overall_summary]).for_each(trim);
        review
    }
}

impl Rules for PlanRecorded {
    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.planning.plan_ids.insert(self.plan_id.clone());
    }
}

impl Rules for ReviewRecorded {
    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.review = Some(self.trimmed());
        turn.log(EntryKind::Review, event.sequence, "");
    }
}

/// A session's plans and reviews. Folded on demand.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Plans {
    /// The plans.
    pub plans: Ordered<PlanRecorded>,
    /// The reviews.
    pub reviews: Ordered<ReviewRecorded>,
}

impl Projection for Plans {
    const NAME: &str = "sessionlog-plans";
    const VERSION: u32 = 1;
    const SNAPSHOT: bool = false;

    fn apply(&mut self, event: &Event) {
        match &event.payload {
            Payload::PlanRecorded(plan) => {
                let mut plan = (**plan).clone();
                [&mut plan.title, &mut plan.created_by_agent].into_iter().for_each(trim);
                plan.markdown.truncate(plan.markdown.trim_end_matches(['\n', '\r']).len());
                self.plans.upsert(plan);
            }
            Payload::ReviewRecorded(review) if review.key() != "" => {
                self.reviews.upsert(review.trimmed().review_id(review.key()));
            }
            _ => {}
        }
    }

    fn wants(kind: Kind) -> bool {
        matches!(kind, Kind::PlanRecorded | Kind::ReviewRecorded)
    }
}
