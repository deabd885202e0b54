//! A route as it stands.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Epoch, RouteFallbackPinned, ToolFeedback, stage_all};
use crate::goals::{GoalRule, Goals, goal_rule};
use crate::refusal::{ensure, refusal};
use crate::rules::{Admit, only_if};
use crate::{
    Draft, EpochId, Event, Payload, Projection, Refusal, RouteKey, Seq, SessionId, Sha256, Timestamp,
};

/// A value, and when it was set.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Setting<T> {
    /// The value.
    pub value: T,
    /// When it was set.
    pub updated_at: Timestamp,
}

impl<T> Setting<T> {
    pub(super) fn new(value: T, event: &Event) -> Self {
        Self { value, updated_at: event.time }
    }
}

fn value<T>(setting: Option<&Setting<T>>) -> Option<&T> {
    setting.map(|setting| &setting.value)
}

/// A route's settings. An unknown route reads as empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Route {
    /// Its key.
    pub key: RouteKey,
    /// Its goals, which outlast its sessions.
    pub goals: Goals,
    /// The sessions that it points at, by epoch. The empty id stands for no epoch.
    pub session_overrides: BTreeMap<EpochId, Setting<SessionId>>,
    /// Its model.
    pub model_override: Option<Setting<String>>,
    /// Whether tool calls are shown, unless that is left to the host.
    pub tool_feedback: Option<Setting<bool>>,
    /// The model that stands in for the intended one.
    pub fallback: Option<Setting<RouteFallbackPinned>>,
    /// Its current `idle` or `max_age` epoch.
    pub epoch: Option<Epoch>,
    /// How many such epochs it has had.
    pub epoch_count: u64,
    /// The time of its last event.
    pub updated_at: Option<Timestamp>,
    last_sequence: Option<Seq>,
    unreadable: bool,
}

impl Route {
    /// The session of a route and epoch when nothing overrides it.
    pub fn default_session(key: &RouteKey, epoch: Option<&EpochId>) -> SessionId {
        SessionId::of_route(Sha256::of(format!("{key}\0{}", epoch.map_or("", EpochId::as_str))))
    }

    /// The session that overrides the usual one in this epoch.
    pub fn session_override(&self, epoch: Option<&EpochId>) -> Option<&SessionId> {
        value(self.session_overrides.get(epoch.map_or("", EpochId::as_str)))
    }

    /// The model to use: the request's choice, else the route's, else the session's, else the host's default.
    pub fn intended_model<'a>(
        &'a self,
        requested: Option<&'a str>,
        session: &'a str,
        default: &'a str,
    ) -> &'a str {
        let overridden = value(self.model_override.as_ref()).map(String::as_str);
        requested.or(overridden).unwrap_or(if session.is_empty() { default } else { session })
    }

    /// Validates and admits drafts for the route's log, for the engine to write. No-ops are dropped.
    #[doc(hidden)]
    pub fn stage(
        &self,
        key: &RouteKey,
        mut drafts: Vec<Draft>,
        now: Timestamp,
    ) -> Result<Vec<Event>, Refusal> {
        ensure!(!self.unreadable, Unsupported, "the route's log was written by a newer release");
        for draft in &mut drafts {
            if let Payload::RouteFallbackPinned(pin) = &mut draft.payload {
                pin.settle_expiry(draft.time.unwrap_or(now))?;
            }
            if let Payload::GoalSet(goal) = &mut draft.payload {
                goal.complete(&self.goals, draft.actor.as_ref());
            }
        }
        drafts.insert(0, super::RouteNamed::new(key).into());
        let mut events =
            stage_all(self, Self::admit, drafts, self.last_sequence.map_or(Seq(0), Seq::next), now)?;
        // A route comes into being only with its first change.
        if self.last_sequence.is_none() && events.len() == 1 {
            events.clear();
        }
        Ok(events)
    }

    fn admit(&self, draft: &Draft) -> Admit {
        only_if(match &draft.payload {
            Payload::RouteNamed(_) => self.last_sequence.is_none(),
            Payload::RouteSessionOverridden(it) => {
                self.session_override(it.epoch_id.as_ref()) != Some(&it.session_id)
            }
            Payload::RouteSessionOverrideCleared(it) => self.session_override(it.epoch_id.as_ref()).is_some(),
            Payload::RouteModelOverridden(it) => value(self.model_override.as_ref()) != Some(&it.model),
            Payload::RouteModelOverrideCleared(_) => self.model_override.is_some(),
            Payload::RouteToolFeedbackSet(it) => {
                value(self.tool_feedback.as_ref()).copied() != it.value.choice()
            }
            Payload::RouteFallbackPinned(it) => value(self.fallback.as_ref()) != Some(it),
            Payload::RouteFallbackCleared(_) => self.fallback.is_some(),
            Payload::EpochStarted(it) => {
                ensure!(
                    self.epoch.as_ref().is_none_or(|epoch| epoch.id != it.epoch_id),
                    Exists,
                    "{} has begun",
                    it.epoch_id
                );
                true
            }
            Payload::EpochTouched(it) => self
                .epoch
                .as_ref()
                .is_some_and(|epoch| epoch.id == it.epoch_id && epoch.last_activity < it.activity_at),
            other => {
                let rule = goal_rule(other)
                    .ok_or_else(|| refusal!(Invalid, "it does not belong in a route's log"))?;
                return rule.admit_to(&self.goals, draft.actor.as_ref());
            }
        })
    }
}

impl ToolFeedback {
    fn choice(self) -> Option<bool> {
        (self != Self::Default).then_some(self == Self::On)
    }
}

impl Projection for Route {
    const NAME: &str = "sessionlog-route";
    const VERSION: u32 = 2;

    fn apply(&mut self, event: &Event) {
        (self.last_sequence, self.updated_at) = (Some(event.sequence), Some(event.time));
        match &event.payload {
            Payload::RouteNamed(it) => self.key = it.key.clone(),
            Payload::RouteSessionOverridden(it) => {
                let epoch = it.epoch_id.clone().unwrap_or_default();
                self.session_overrides.insert(epoch, Setting::new(it.session_id.clone(), event));
            }
            Payload::RouteSessionOverrideCleared(it) => {
                self.session_overrides.remove(&it.epoch_id.clone().unwrap_or_default());
            }
            Payload::RouteModelOverridden(it) => {
                self.model_override = Some(Setting::new(it.model.clone(), event))
            }
            Payload::RouteModelOverrideCleared(_) => self.model_override = None,
            Payload::RouteToolFeedbackSet(it) => {
                self.tool_feedback = it.value.choice().map(|on| Setting::new(on, event))
            }
            Payload::RouteFallbackPinned(it) => self.fallback = Some(Setting::new((**it).clone(), event)),
            Payload::RouteFallbackCleared(_) => self.fallback = None,
            Payload::EpochStarted(it) => {
                (self.epoch, self.epoch_count) = (
                    Some(Epoch::new(it.epoch_id.clone(), it.strategy, it.started_at)),
                    self.epoch_count.saturating_add(1),
                );
            }
            Payload::EpochTouched(it) => {
                self.epoch.iter_mut().for_each(|epoch| epoch.last_activity = it.activity_at)
            }
            Payload::Unknown(it) => self.unreadable |= !it.ignorable,
            other => goal_rule(other).into_iter().for_each(|rule| rule.apply_to(&mut self.goals, event)),
        }
    }
}
