//! The details of a usage report that change its price.

use super::{Tally, TurnProviderUsageReported};
use crate::rules::Rules;
use crate::schema::records;
use crate::{Event, SessionState};

records! {
    /// Breaks down the latest `turn_provider_usage_reported`, and goes in its batch. It adds no tokens: that report
    /// has them all. In the totals by model, it moves each share to the model that used it.
    pub struct UsageItemized {
        ..
        /// The report's cache writes that last for an hour, those of the shares included.
        cache_write_1h_tokens: u64,
        /// What other models used for this request, such as an advisor, or one that declined it.
        shares: Vec<UsageShare>,
        /// The size of the context after the reply, if the provider ran several passes and the report is their sum.
        context_tokens: u64,
    }

    /// The part of a usage report that one model used.
    pub struct UsageShare {
        /// The model.
        model: String => not_empty,
        ..
        /// All of its input, cached or not.
        input_tokens: u64,
        /// The input that was read from the cache.
        cache_read_input_tokens: u64,
        /// The input that was written to the cache.
        cache_write_input_tokens: u64,
        /// The cache writes that last for an hour.
        cache_write_1h_tokens: u64,
        /// All of its output.
        output_tokens: u64,
    }
}

impl UsageItemized {
    /// Divides a report's tally among models. The tallies add up to `whole`, with its one-hour cache writes.
    ///
    /// The first is what is left for the report's own `model`, and keeps the call and its cost.
    pub fn split<'a>(&'a self, model: &'a str, whole: Tally) -> Vec<(&'a str, Tally)> {
        let mut rest = whole;
        rest.cache_write_1h_tokens = self.cache_write_1h_tokens.min(whole.cache_write_tokens);
        let mut tallies = Vec::new();
        for share in &self.shares {
            // A share that claims more than is left gets what is left.
            let before = rest;
            rest -= share.tally();
            let mut taken = before;
            taken -= rest;
            tallies.push((share.model.as_str(), taken));
        }
        tallies.insert(0, (model, rest));
        tallies
    }
}

impl UsageShare {
    fn tally(&self) -> Tally {
        let report = TurnProviderUsageReported::new(1, 1)
            .input_tokens(self.input_tokens)
            .cache_read_input_tokens(self.cache_read_input_tokens)
            .cache_write_input_tokens(self.cache_write_input_tokens)
            .output_tokens(self.output_tokens);
        Tally { model_calls: 0, cache_write_1h_tokens: self.cache_write_1h_tokens, ..Tally::of(&report) }
    }
}

impl Rules for UsageItemized {
    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.usage.itemize(self);
    }
}
