//! Staying on a fallback model for a while after the intended one has failed.

use std::time::Duration;

use super::Route;
use crate::refusal::{ensure, refusal};
use crate::rules::Rules;
use crate::schema::{choices, records};
use crate::{Refusal, Timestamp};

choices! {
    /// Why a fallback ended.
    pub enum FallbackEnd {
        Explicit = "explicit", Expired = "expired", SelectedModelMismatch = "selected_model_mismatch",
        ActiveCandidateMissing = "active_candidate_missing", PrimaryRecovered = "primary_recovered",
    }
}

records! {
    /// A provider's model.
    pub struct ModelRef {
        /// The provider, compared without case.
        provider: String => not_blank,
        /// The model.
        model: String => not_blank,
        ..
    }

    /// Prefers another model on the route until a time. An equal pin is a no-op.
    ///
    /// Refused if the two models are the same, or the time has passed or is missing and has no default (`invalid`).
    pub struct RouteFallbackPinned {
        /// The intended model.
        selected: ModelRef,
        /// The one to use instead.
        active: ModelRef,
        /// Why.
        reason: String => not_blank,
        ..
        /// Until when. By default 20 minutes for `rate_limit` and `overloaded`, and 6 hours for `billing`.
        expires_at: Option<Timestamp>,
    }
    valid |it| {
        ensure!(!it.selected.is(&it.active), Invalid, "active: must differ from selected");
    }

    /// Ends the route's fallback, or is a no-op.
    pub struct RouteFallbackCleared {
        /// Why.
        cause: FallbackEnd,
        ..
    }
}

impl Rules for RouteFallbackPinned {}
impl Rules for RouteFallbackCleared {}

impl ModelRef {
    fn is(&self, other: &Self) -> bool {
        self.provider.eq_ignore_ascii_case(&other.provider) && self.model == other.model
    }
}

impl RouteFallbackPinned {
    /// Stores the default expiry in the event, so that replay does not depend on it.
    pub(super) fn settle_expiry(&mut self, at: Timestamp) -> Result<(), Refusal> {
        let lifetime = match self.reason.as_str() {
            "rate_limit" | "overloaded" => Some(Duration::from_mins(20)),
            "billing" => Some(Duration::from_hours(6)),
            _ => None,
        };
        let expiry = self.expires_at.or(lifetime.map(|lifetime| at.saturating_add(lifetime)));
        let expiry = expiry
            .ok_or_else(|| refusal!(Invalid, "expires_at: the reason {} has no default", self.reason))?;
        ensure!(expiry > at, Invalid, "expires_at: has passed");
        self.expires_at = Some(expiry);
        Ok(())
    }
}

impl Route {
    /// Moves the pinned model to the front of `candidates`, which start with the intended one. If the pin no
    /// longer applies, it leaves them alone and returns the cause, for the host to record.
    pub fn order_models(&self, candidates: &mut [ModelRef], now: Timestamp) -> Option<FallbackEnd> {
        let pin = &self.fallback.as_ref()?.value;
        if Some(now) >= pin.expires_at {
            return Some(FallbackEnd::Expired);
        }
        if !candidates.first().is_some_and(|first| first.is(&pin.selected)) {
            return Some(FallbackEnd::SelectedModelMismatch);
        }
        let Some(index) = candidates.iter().position(|candidate| candidate.is(&pin.active)) else {
            return Some(FallbackEnd::ActiveCandidateMissing);
        };
        candidates[..=index].rotate_right(1);
        None
    }
}
