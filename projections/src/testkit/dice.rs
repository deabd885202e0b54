//! Drawing a value for any field, guided by its name and by the session so far.

use std::collections::BTreeMap;

use super::words;
use crate::artifacts::Content;
use crate::goals::BudgetEdit;
use crate::permissions::{Need, Rule};
use crate::schema::Field;
use crate::{Bytes, Cost, Json, Seq, SessionId, SessionState, Sha256, Timestamp};

/// 2026-01-01T00:00:00Z.
pub(super) const START: Timestamp = Timestamp(1_767_225_600_000_000_000);

pub(crate) trait Arbitrary {
    fn arbitrary(dice: &mut Dice<'_>) -> Self;
}

pub(crate) struct Dice<'a> {
    rng: fastrand::Rng,
    pub(super) state: &'a SessionState,
    field: &'static str,
    /// The chance in 100 that an optional field is set.
    density: u64,
}

impl<'a> Dice<'a> {
    pub(super) fn new(seed: u64, state: &'a SessionState) -> Self {
        Self { rng: fastrand::Rng::with_seed(seed), state, field: "", density: 0 }
    }

    pub(super) fn below(&mut self, bound: u64) -> u64 {
        self.rng.u64(..bound.max(1))
    }

    pub(super) fn chance(&mut self, percent: u64) -> bool {
        self.below(100) < percent
    }

    pub(crate) fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize]
    }

    pub(super) fn among<T>(&mut self, mut items: impl ExactSizeIterator<Item = T>) -> Option<T> {
        items.nth(self.below(items.len() as u64) as usize)
    }

    pub(super) fn any<T: Arbitrary>(&mut self) -> T {
        T::arbitrary(self)
    }

    pub(crate) fn required<T: Arbitrary>(&mut self, field: &'static str) -> T {
        self.field = field;
        self.any()
    }

    pub(crate) fn optional<T: Arbitrary + Default>(&mut self, field: &'static str) -> T {
        if self.chance(self.density) { self.required(field) } else { T::default() }
    }

    /// Draws a record until its own rules accept it. Admission refuses the rare one that never gets there.
    pub(crate) fn until_valid<T: Field>(&mut self, draw: fn(&mut Self) -> T) -> T {
        let (outer, mut tries_left) = (self.density, 200);
        loop {
            self.density = self.pick(&[5, 20, 50, 90]);
            let mut record = draw(self);
            tries_left -= 1;
            if record.validate().is_ok() || tries_left == 0 {
                self.density = outer;
                return record;
            }
        }
    }

    /// Mostly the id of something live, so that events meet. Otherwise one of a few, so that they collide.
    pub(crate) fn id(&mut self, id_type: &str) -> String {
        let state = self.state;
        let live = match id_type {
            "TurnId" => state.turns.last().map(|turn| turn.turn_id.as_str()),
            "CallId" => self.among(state.open_calls.iter()).map(|call| call.call_id.as_str()),
            "GoalId" => state.goal().map(|goal| goal.goal_id.as_str()),
            "TaskId" => self.among(state.tasks.iter()).map(|task| task.task_id.as_str()),
            "DirId" => self.among(state.settings.work_dirs.iter()).map(|dir| dir.dir_id.as_str()),
            "RunId" => state.runs.last().map(|run| run.run_id.as_str()),
            "WorkerId" => state.runs.last().map(|run| run.worker.as_str()),
            "RequestId" => self.among(state.pending.iter()).map(|pending| pending.id.as_str()),
            "GrantId" => self.among(state.permissions.grants.iter()).map(|grant| grant.grant_id.as_str()),
            "ExecutionId" => self.among(state.executions.jobs.iter()).map(|job| job.execution_id.as_str()),
            "AttachmentId" => self.among(state.staged_attachments.iter()).map(|it| it.attachment_id.as_str()),
            _ => None,
        };
        match live.filter(|_| self.chance(75)) {
            Some(id) => id.into(),
            None if id_type == "CallId" && self.chance(15) => self.pick(words::ODD_CALL_IDS).into(),
            None => format!("{}{}", id_type.trim_end_matches("Id").to_lowercase(), self.below(6)),
        }
    }
}

macro_rules! arbitrary {
    ($($type:ty: |$dice:ident| $draw:expr;)+) => {$(
        impl Arbitrary for $type {
            fn arbitrary($dice: &mut Dice<'_>) -> Self {
                $draw
            }
        }
    )+};
}

arbitrary! {
    bool: |dice| dice.chance(60);
    u32: |dice| dice.pick(&[0, 0o644, u32::MAX]);
    i64: |dice| dice.pick(&[0, 1, -1, 137, i64::MIN]);
    u64: |dice| match dice.below(20) {
        0 => u64::MAX,
        1..10 => dice.below(4),
        _ => dice.below(2000),
    };
    String: |dice| dice.pick(words::for_text(dice.field)).into();
    Json: |dice| Json::from_valid(dice.pick(words::for_json(dice.field)).into());
    Bytes: |dice| Bytes(vec![0, 255, dice.rng.u8(..)]);
    Cost: |dice| Cost(dice.any());
    Sha256: |dice| Sha256::of([dice.rng.u8(..4)]);
    Seq: |dice| Seq(dice.state.next_sequence().0.saturating_sub(1 + dice.below(12)));
    Timestamp: |dice| Timestamp(START.0 + dice.rng.i64(0..1_000_000) * 1_000_000_000);
    SessionId: |dice| if dice.chance(50) { super::sample::session_id() } else { SessionId::of_route(dice.any()) };
    BTreeMap<String, String>: |dice| [("limit".into(), dice.required("text"))].into();
    BudgetEdit: |dice| if dice.chance(25) { BudgetEdit::Remove } else { BudgetEdit::Set(dice.any()) };
    Content: |dice| if dice.chance(50) { Content::Text(dice.any()) } else { Content::Blob(dice.any()) };
    Need: |dice| match dice.below(6) {
        0..3 => Need::Command(dice.any()),
        3 => Need::Path(dice.any()),
        4 => Need::Host(dice.required("domain")),
        _ => Need::Tool(dice.required("tool")),
    };
    Rule: |dice| match dice.below(4) {
        0 => Rule::Command(dice.any()),
        1 => Rule::Path(dice.any()),
        2 => Rule::Host(dice.required("domain")),
        _ => Rule::Tool(dice.required("tool")),
    };
}

impl<T: Arbitrary> Arbitrary for Option<T> {
    fn arbitrary(dice: &mut Dice<'_>) -> Self {
        Some(dice.any())
    }
}

impl<T: Arbitrary> Arbitrary for Vec<T> {
    fn arbitrary(dice: &mut Dice<'_>) -> Self {
        let field = dice.field;
        (0..dice.pick(&[1, 1, 2, 3])).map(|_| dice.required(field)).collect()
    }
}
