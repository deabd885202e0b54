//! A session's totals.

use std::collections::BTreeMap;
use std::ops::{AddAssign, SubAssign};

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::{ContextFill, TurnProviderUsageReported, UsageItemized};
use crate::values::Recent;
use crate::{Cost, Event, RunId, TaskId};

/// Sums of calls, tokens and cost. The uncached, cache-read, cache-write and output figures are disjoint.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tally {
    /// Calls to the model.
    pub model_calls: u64,
    /// Calls to tools, also those that ran at the provider.
    pub tool_calls: u64,
    /// All input.
    pub input_tokens: u64,
    /// The input that did not touch the cache.
    pub uncached_input_tokens: u64,
    /// The input that was read from the cache.
    pub cache_read_tokens: u64,
    /// The input that was written to the cache.
    pub cache_write_tokens: u64,
    /// All output.
    pub output_tokens: u64,
    /// The provider's totals, or input plus output where it gave none.
    pub total_tokens: u64,
    /// The cost as billed, or else as the host estimated it.
    pub cost: Cost,
    /// How many model calls had a cost recorded.
    pub priced_calls: u64,
    /// The part of the cache writes that lasts for an hour, and costs more.
    #[serde(default)]
    pub cache_write_1h_tokens: u64,
}

impl Tally {
    /// The tally of one report.
    pub fn of(report: &TurnProviderUsageReported) -> Self {
        let (read, written) = (report.cache_read_input_tokens, report.cache_write_input_tokens);
        let estimate = report.estimated_input_cost.saturating_add(report.estimated_output_cost);
        let cost = report.cost.or(Some(estimate).filter(|estimate| estimate.0 > 0));
        Self {
            model_calls: 1,
            tool_calls: 0,
            input_tokens: report.input_tokens,
            uncached_input_tokens: report.input_tokens.saturating_sub(read).saturating_sub(written),
            cache_read_tokens: read,
            cache_write_tokens: written,
            output_tokens: report.output_tokens,
            total_tokens: match report.total_tokens {
                0 => report.input_tokens.saturating_add(report.output_tokens),
                total => total,
            },
            cost: cost.unwrap_or_default(),
            priced_calls: cost.is_some().into(),
            cache_write_1h_tokens: 0,
        }
    }

    fn counters(&mut self) -> [&mut u64; 11] {
        [
            &mut self.model_calls,
            &mut self.tool_calls,
            &mut self.input_tokens,
            &mut self.uncached_input_tokens,
            &mut self.cache_read_tokens,
            &mut self.cache_write_tokens,
            &mut self.output_tokens,
            &mut self.total_tokens,
            &mut self.cost.0,
            &mut self.priced_calls,
            &mut self.cache_write_1h_tokens,
        ]
    }

    fn combine(&mut self, mut other: Self, combine: Combine) {
        self.counters()
            .into_iter()
            .zip(other.counters())
            .for_each(|(sum, amount)| *sum = combine(*sum, *amount));
    }
}

type Combine = fn(u64, u64) -> u64;

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.combine(other, u64::saturating_add);
    }
}

/// Each figure stops at zero.
impl SubAssign for Tally {
    fn sub_assign(&mut self, other: Self) {
        self.combine(other, u64::saturating_sub);
    }
}

/// A session's usage. Compaction and clearing leave the totals alone.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// What this session used. Summing this over a store counts everything once.
    pub own: Tally,
    /// What was used in the history that it took over from another session.
    pub inherited: Tally,
    /// Its own model calls, by model.
    pub by_model: BTreeMap<String, Tally>,
    /// Its own usage, by run.
    pub by_run: BTreeMap<RunId, Tally>,
    /// How full its context is.
    pub fill: Option<ContextFill>,
    /// How full its sub-agents' contexts are.
    pub task_fills: BTreeMap<TaskId, ContextFill>,
    recent: Recent<Charge>,
    /// The latest report, if it had no request id and so is not in `recent`.
    #[serde(default)]
    unnamed: Option<Charge>,
}

/// A report, remembered so that a repeat can replace it, or a later event itemize it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Charge {
    model: CompactString,
    run_id: Option<RunId>,
    inherited: bool,
    tally: Tally,
    #[serde(default)]
    itemized: Option<Box<UsageItemized>>,
}

impl Usage {
    /// Whether a report with this request id would replace an earlier one.
    pub(crate) fn has_request_id(&self, request_id: &str) -> bool {
        self.recent.get(request_id.trim()).is_some()
    }

    pub(crate) fn count_tool_call(&mut self, event: &Event) {
        self.book(
            Tally { tool_calls: 1, ..Tally::default() },
            event.inherited,
            event.run_id(),
            u64::saturating_add,
        );
    }

    pub(super) fn report(&mut self, report: &TurnProviderUsageReported, event: &Event) {
        let mut charge = Charge {
            model: report.model.as_str().into(),
            run_id: event.run_id().cloned(),
            inherited: event.inherited,
            tally: Tally::of(report),
            itemized: None,
        };
        let request_id = report.request_id.trim();
        if request_id.is_empty() {
            self.charge(&charge, u64::saturating_add);
            self.unnamed = Some(charge);
            return;
        }
        self.unnamed = None;
        if let Some(earlier) = self.recent.remove(request_id) {
            self.charge(&earlier, u64::saturating_sub);
            // The session that this one was forked from still counts the request.
            charge.inherited |= earlier.inherited;
        }
        self.charge(&charge, u64::saturating_add);
        self.recent.push(request_id, charge);
    }

    pub(super) fn itemize(&mut self, itemized: &UsageItemized) {
        let Some(latest) = self.unnamed.as_mut().or_else(|| self.recent.values_mut().last()) else { return };
        let before = latest.clone();
        latest.itemized = Some(Box::new(itemized.clone()));
        let after = latest.clone();
        self.charge(&before, u64::saturating_sub);
        self.charge(&after, u64::saturating_add);
    }

    fn charge(&mut self, charge: &Charge, combine: Combine) {
        let Some(itemized) = &charge.itemized else {
            return self.charge_model(charge, &charge.model, charge.tally, combine);
        };
        for (model, tally) in itemized.split(&charge.model, charge.tally) {
            self.charge_model(charge, model, tally, combine);
        }
    }

    fn charge_model(&mut self, charge: &Charge, model: &str, tally: Tally, combine: Combine) {
        self.book(tally, charge.inherited, charge.run_id.as_ref(), combine);
        if charge.inherited {
            return;
        }
        match self.by_model.get_mut(model) {
            Some(total) => total.combine(tally, combine),
            None => self.by_model.entry(model.into()).or_default().combine(tally, combine),
        }
    }

    fn book(&mut self, tally: Tally, inherited: bool, run_id: Option<&RunId>, combine: Combine) {
        if inherited {
            return self.inherited.combine(tally, combine);
        }
        self.own.combine(tally, combine);
        if let Some(run_id) = run_id {
            self.by_run.entry(run_id.clone()).or_default().combine(tally, combine);
        }
    }

    /// Counts everything so far as another session's.
    pub(crate) fn inherit(&mut self) {
        self.inherited += std::mem::take(&mut self.own);
        self.by_model.clear();
        self.by_run.clear();
        for charge in self.recent.values_mut().chain(&mut self.unnamed) {
            charge.inherited = true;
        }
    }
}
