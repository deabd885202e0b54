//! Limits on what a goal may spend.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::refusal::ensure;
use crate::schema::Field;
use crate::{Cost, IntoField, Refusal};

/// What a goal may use. The default is unlimited.
///
/// A budget is checked between requests, so the request that crosses it is still answered and charged.
///
/// ```
/// # use std::time::Duration;
/// # use sessionlog_projections::goals::Budget;
/// let budget = Budget::tokens(200_000).and_cost("1.50".parse()?).and_active_time(Duration::from_mins(10));
/// # Ok::<(), sessionlog_projections::Refusal>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Budget {
    /// The tokens: input that was not read from the cache, plus output.
    pub tokens: Option<u64>,
    /// The turns.
    pub turns: Option<u64>,
    /// The model calls, failed ones included.
    pub model_calls: Option<u64>,
    /// The cost. Only what a provider or the host reports is counted.
    pub cost: Option<Cost>,
    /// How long the model and the tools may work, in milliseconds.
    pub active_ms: Option<u64>,
}

impl Budget {
    /// A limit on tokens.
    pub fn tokens(tokens: u64) -> Self {
        Self { tokens: Some(tokens), ..Self::default() }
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

    /// Adds a limit on model calls.
    #[must_use]
    pub fn and_model_calls(self, model_calls: u64) -> Self {
        Self { model_calls: Some(model_calls), ..self }
    }

    /// Adds a limit on cost.
    #[must_use]
    pub fn and_cost(self, cost: Cost) -> Self {
        Self { cost: Some(cost), ..self }
    }

    /// Adds a limit on the time that the model and the tools work.
    #[must_use]
    pub fn and_active_time(self, time: Duration) -> Self {
        Self { active_ms: Some(time.as_millis().try_into().unwrap_or(u64::MAX)), ..self }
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
