//! Epochs: the periods after which a route moves on to a new session.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Route;
use crate::rules::Rules;
use crate::schema::{choices, records};
use crate::{EpochId, Payload, Timestamp};

choices! {
    /// What ends an epoch.
    pub enum EpochStrategy { Calendar = "calendar", Idle = "idle", MaxAge = "max_age" }
}

/// A period of a route.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Epoch {
    /// Its id.
    pub id: EpochId,
    /// What ends it.
    pub strategy: EpochStrategy,
    /// When it began.
    pub start: Timestamp,
    /// When the route was last used in it.
    pub last_activity: Timestamp,
}

records! {
    /// Begins an epoch on the route.
    ///
    /// Refused if it is the current one (`exists`).
    pub struct EpochStarted {
        /// Its id.
        epoch_id: EpochId,
        /// What ends it.
        strategy: EpochStrategy,
        /// When it began.
        started_at: Timestamp,
        ..
    }

    /// Notes activity in the current epoch. For another epoch, or a time that is not later, it is a no-op.
    pub struct EpochTouched {
        /// The epoch.
        epoch_id: EpochId,
        /// When.
        activity_at: Timestamp,
        ..
    }
}

impl Rules for EpochStarted {}
impl Rules for EpochTouched {}

impl Epoch {
    /// An epoch that has just begun.
    #[doc(hidden)]
    pub fn new(id: EpochId, strategy: EpochStrategy, start: Timestamp) -> Self {
        Self { id, strategy, start, last_activity: start }
    }
}

impl Route {
    /// The event, if any, that brings an `idle` or `max_age` epoch with this limit up to `now`.
    #[doc(hidden)]
    pub fn advance_epoch(&self, strategy: EpochStrategy, limit: Duration, now: Timestamp) -> Option<Payload> {
        let is_idle = strategy == EpochStrategy::Idle;
        let lasts =
            |epoch: &&Epoch| now.since(if is_idle { epoch.last_activity } else { epoch.start }) < limit;
        match self.epoch.as_ref().filter(|epoch| epoch.strategy == strategy).filter(lasts) {
            Some(epoch) => is_idle.then(|| EpochTouched::new(&epoch.id, now).into()),
            None => Some(
                EpochStarted::new(
                    format!("{strategy}:{}", self.epoch_count.saturating_add(1)),
                    strategy,
                    now,
                )
                .into(),
            ),
        }
    }
}
