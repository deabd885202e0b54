//! A route's overrides.

use crate::rules::Rules;
use crate::schema::{choices, records};
use crate::{EpochId, RouteKey, SessionId};

choices! {
    /// Whether tool calls are shown in a route's conversation.
    pub enum ToolFeedback { On = "on", Off = "off", Default = "default" }
}

records! {
    /// Names a route. The engine writes it before the route's first event.
    pub struct RouteNamed {
        /// The route.
        key: RouteKey,
        ..
    }

    /// Points the route, in one epoch, at a session. An equal override is a no-op.
    pub struct RouteSessionOverridden {
        /// The session.
        session_id: SessionId,
        ..
        /// The epoch.
        epoch_id: Option<EpochId>,
    }

    /// Points the route, in one epoch, at its usual session again, or is a no-op.
    pub struct RouteSessionOverrideCleared {
        ..
        /// The epoch.
        epoch_id: Option<EpochId>,
    }

    /// Sets the route's model. An equal one is a no-op.
    pub struct RouteModelOverridden {
        /// The model.
        model: String => not_blank,
        ..
    }

    /// Removes the route's model, or is a no-op.
    pub struct RouteModelOverrideCleared { .. }

    /// Sets whether tool calls are shown on the route. An equal value is a no-op.
    pub struct RouteToolFeedbackSet {
        /// `default` leaves it to the host.
        value: ToolFeedback,
        ..
    }
}

// These never enter a session's log. `Route` admits and applies them.
impl Rules for RouteNamed {}
impl Rules for RouteSessionOverridden {}
impl Rules for RouteSessionOverrideCleared {}
impl Rules for RouteModelOverridden {}
impl Rules for RouteModelOverrideCleared {}
impl Rules for RouteToolFeedbackSet {}
