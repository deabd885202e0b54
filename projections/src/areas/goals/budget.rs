//! Limits on what a goal may spend.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::refusal::ensure;
use crate::schema::Field;
use crate::{IntoField, Refusal};

/// How many tokens and turns a goal may use. The default is unlimited.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Budget {
    /// The tokens: input that was not read from the cache, plus output.
    pub tokens: Option<u64>,
    /// The turns.
    pub turns: Option<u64>,
}

impl Budget {
    /// A limit on tokens.
    pub fn tokens(tokens: u64) -> Self {
        Self { tokens: Some(tokens), turns: None }
    }

    /// A limit on turns.
    pub fn turns(turns: u64) -> Self {
        Self::default().and_turns(turns)
    }

    /// Adds a limit on turns.
    #[must_use]
    pub fn and_turns(self, turns: u64) -> Self {
        Self { turns: Some(turns), ..self }
    }
}

/// A change to one of a goal's budgets. In JSON it is left out, `null` or a number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum BudgetEdit {
    /// Leaves it as it is.
    #[default]
    Keep,
    /// Makes it unlimited.
    Remove,
    /// Sets it.
    Set(u64),
}

impl BudgetEdit {
    fn replacement(self) -> Option<Option<u64>> {
        match self {
            Self::Keep => None,
            Self::Remove => Some(None),
            Self::Set(budget) => Some(Some(budget)),
        }
    }

    pub(super) fn applied_to(self, budget: Option<u64>) -> Option<u64> {
        self.replacement().unwrap_or(budget)
    }
}

impl IntoField<BudgetEdit> for u64 {
    fn into_field(self) -> BudgetEdit {
        BudgetEdit::Set(self)
    }
}

impl Serialize for BudgetEdit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.replacement().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for BudgetEdit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let replacement = if deserializer.is_human_readable() {
            Some(Option::deserialize(deserializer)?)
        } else {
            Option::<Option<u64>>::deserialize(deserializer)?
        };
        Ok(replacement.map_or(Self::Keep, |budget| budget.map_or(Self::Remove, Self::Set)))
    }
}

impl Field for BudgetEdit {
    /// Here `null` removes the budget, which leaving the field out does not.
    fn from_json<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Self>, D::Error> {
        Self::deserialize(json).map(Some)
    }

    fn validate(&mut self) -> Result<(), Refusal> {
        ensure!(*self != Self::Set(0), Invalid, "must be at least 1");
        Ok(())
    }

    fn is_unset(&self) -> bool {
        *self == Self::Keep
    }

    #[cfg(test)]
    fn describe(_: &mut crate::schema::reference::Page) -> String {
        "count or null".into()
    }
}
