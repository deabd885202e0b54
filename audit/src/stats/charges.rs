//! A session's usage, item by item.

use std::collections::HashMap;

use sessionlog::usage::{Tally, UsageItemized};
use sessionlog::{Cost, Event, Filter, Payload, Projection, Reader, Seq, SessionState, Timestamp, TurnId};

use super::Prices;
use crate::Result;

/// One model's tokens for one request, or some tool calls.
#[derive(Clone)]
pub(crate) struct Charge {
    pub(crate) sequence: Seq,
    pub(crate) time: Timestamp,
    pub(crate) turn_id: Option<TurnId>,
    pub(crate) model: String,
    pub(crate) tally: Tally,
    pub(crate) inherited: bool,
    /// The size of its request, which decides between two tiers of prices.
    request_tokens: u64,
}

impl Charge {
    pub(crate) fn has_tokens(&self) -> bool {
        self.tally.input_tokens > 0 || self.tally.output_tokens > 0
    }

    /// `None` if it has no tokens, or its model no price.
    pub(crate) fn estimate(&self, prices: &Prices) -> Option<Cost> {
        self.has_tokens().then(|| prices.estimate(&self.model, &self.tally, self.request_tokens))?
    }
}

/// Follows a session's totals. Reading their changes leaves the rules of counting with the engine.
#[derive(Default)]
pub(crate) struct Charges {
    /// A report that was replaced stays, with nothing in its tally.
    items: Vec<(Charge, Option<UsageItemized>)>,
    by_request: HashMap<String, usize>,
    latest_report: Option<usize>,
    total: Tally,
}

impl Charges {
    pub(crate) fn read(session: &Reader) -> Result<(SessionState, Vec<Charge>)> {
        let (mut state, mut charges) = (SessionState::default(), Self::default());
        for event in session.replay(Filter::new().without_bodies())? {
            let event = event?;
            state.apply(&event);
            charges.note(&event, &state);
        }
        Ok((state, charges.into_list()))
    }

    /// Takes an event, and the state after it.
    pub(crate) fn note(&mut self, event: &Event, state: &SessionState) {
        let mut added = state.usage.own;
        added += state.usage.inherited;
        let before = std::mem::replace(&mut self.total, added);
        added -= before;
        let charge = |model: &str, tally: Tally| Charge {
            sequence: event.sequence,
            time: event.time,
            turn_id: event.turn_id.clone(),
            model: if model.is_empty() { &state.settings.model } else { model }.into(),
            tally,
            inherited: event.inherited,
            request_tokens: tally.input_tokens,
        };
        match &event.payload {
            Payload::TurnProviderUsageReported(report) => {
                let mut charge = charge(&report.model, Tally::of(report));
                let earlier = self.by_request.insert(report.request_id.trim().into(), self.items.len());
                // A report that adds no model call has replaced another.
                if let Some((replaced, details)) =
                    earlier.filter(|_| added.model_calls == 0).map(|at| &mut self.items[at])
                {
                    charge.inherited |= replaced.inherited;
                    replaced.tally = Tally::default();
                    *details = None;
                }
                self.latest_report = Some(self.items.len());
                self.items.push((charge, None));
            }
            Payload::UsageItemized(itemized) => {
                if let Some(at) = self.latest_report {
                    self.items[at].1 = Some(UsageItemized::clone(itemized));
                }
            }
            Payload::SessionForked(_) => {
                for (charge, _) in &mut self.items {
                    charge.inherited = true;
                }
            }
            _ if added.tool_calls == 0 => {}
            Payload::AssistantReply(reply) => self.items.push((charge(&reply.model, added), None)),
            _ => self.items.push((charge("", added), None)),
        }
    }

    pub(crate) fn into_list(self) -> Vec<Charge> {
        let mut list = Vec::new();
        for (charge, itemized) in self.items {
            let Some(itemized) = itemized else {
                list.push(charge);
                continue;
            };
            for (model, tally) in itemized.split(&charge.model, charge.tally) {
                // A report that sums several passes is larger than any one of them.
                let request_tokens =
                    if itemized.context_tokens > 0 { itemized.context_tokens } else { tally.input_tokens };
                list.push(Charge { model: model.into(), tally, request_tokens, ..charge.clone() });
            }
        }
        list
    }
}
