//! How full the model's context is.

use serde::{Deserialize, Serialize};

use super::Usage;
use crate::rules::Rules;
use crate::schema::{choices, records};
use crate::{Event, SessionState};

const FULL: u128 = 10_000;

choices! {
    /// What the host makes of the context's size.
    #[derive(Default)]
    pub enum FillStatus {
        #[default] Ok = "ok", Compact = "compact", Warning = "warning", Emergency = "emergency", Reject = "reject",
    }
}

records! {
    /// Replaces the session's context fill, or that of the task in its scope.
    pub struct ContextFillRecorded {
        /// The tokens in the context.
        #[read(or_default)] used_tokens: u64,
        /// The most that may be used: the window less the output's reserve and a margin.
        effective_max: u64 => positive,
        ..
        /// The model's whole window.
        window: u64,
        /// What the host makes of it; `ok` by default.
        status: FillStatus,
    }
}

/// The latest reading of how full a context is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ContextFill {
    /// The tokens in the context.
    pub used_tokens: u64,
    /// The most that may be used.
    pub effective_max: u64,
    /// The model's whole window, or 0.
    pub window: u64,
    /// What the host made of it.
    pub status: FillStatus,
    /// Whether the model has changed since.
    pub stale: bool,
}

impl ContextFill {
    /// The fill to display, from 0 to 10,000: of the window if that is known, else of the effective maximum.
    pub fn basis_points(&self) -> u16 {
        let max = if self.window > 0 { self.window } else { self.effective_max };
        (u128::from(self.used_tokens) * FULL).checked_div(max.into()).map_or(FULL, |fill| fill.min(FULL))
            as u16
    }
}

impl Usage {
    /// The fill that an event concerns: its task's, or the session's.
    pub(crate) fn fill_mut(&mut self, event: &Event) -> Option<&mut ContextFill> {
        match event.task_id() {
            Some(task_id) => self.task_fills.get_mut(task_id),
            None => self.fill.as_mut(),
        }
    }
}

impl Rules for ContextFillRecorded {
    fn apply(&self, state: &mut SessionState, event: &Event) {
        let Self { used_tokens, effective_max, window, status } = *self;
        let fill = ContextFill { used_tokens, effective_max, window, status, stale: false };
        match event.task_id() {
            Some(task_id) => _ = state.usage.task_fills.insert(task_id.clone(), fill),
            None => state.usage.fill = Some(fill),
        }
    }
}
