//! A turn's usage, attempt by attempt.

use serde::{Deserialize, Serialize};

use super::{RequestKind, TurnProviderUsageRecorded, TurnProviderUsageReported};
use crate::Cost;
use crate::schema::marks::is_blank;
use crate::turns::TurnState;

/// One request to a provider.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProviderAttempt {
    /// What the host expected.
    pub recorded: TurnProviderUsageRecorded,
    /// What the provider reported.
    pub report: Option<TurnProviderUsageReported>,
}

/// The sum of a turn's attempts, using reports where there are any and estimates elsewhere.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProviderUsage {
    /// The latest model.
    pub model: String,
    /// The highest step.
    pub steps: u64,
    /// How many attempts there were.
    pub attempts: u64,
    /// The input.
    pub request_tokens: u64,
    /// The output.
    pub completion_tokens: u64,
    /// What the input should cost.
    pub estimated_input_cost: Cost,
    /// What the output should cost.
    pub estimated_output_cost: Cost,
}

/// The sum of a turn's reports, whether or not they match an attempt.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReportedUsage {
    /// The latest model.
    pub model: String,
    /// The latest request id.
    pub request_id: String,
    /// The highest step.
    pub steps: u64,
    /// How many reports there were.
    pub attempts: u64,
    /// All input.
    pub input_tokens: u64,
    /// The input that was read from the cache.
    pub cache_read_input_tokens: u64,
    /// The input that was written to the cache.
    pub cache_write_input_tokens: u64,
    /// All output.
    pub output_tokens: u64,
    /// The output that was reasoning.
    pub reasoning_tokens: u64,
    /// The provider's own totals.
    pub total_tokens: u64,
    /// What the cache should save.
    pub estimated_cache_savings_cost: Cost,
    /// Whether any estimate used cache prices.
    pub cache_pricing_applied: bool,
    /// Whether cache prices were ever unknown.
    pub cache_pricing_missing: bool,
}

/// How much of the model's input limit a request took.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ContextUsage {
    /// The request's size.
    pub tokens: u64,
    /// The limit.
    pub limit: u64,
    /// `exact`, `estimated`, or the host's word for how it counted.
    pub source: String,
}

impl ContextUsage {
    pub(crate) fn new(tokens: u64, limit: u64, source: &str) -> Option<Self> {
        let source = if is_blank(source) { "estimated" } else { source };
        (tokens > 0 && limit > 0).then(|| Self { tokens, limit, source: source.into() })
    }
}

impl TurnProviderUsageReported {
    fn token_counts(&self) -> [u64; 6] {
        let (read, written) = (self.cache_read_input_tokens, self.cache_write_input_tokens);
        [self.input_tokens, read, written, self.output_tokens, self.reasoning_tokens, self.total_tokens]
    }
}

impl ProviderAttempt {
    /// Its report, unless that is empty.
    fn reported(&self) -> Option<&TurnProviderUsageReported> {
        self.report.as_ref().filter(|it| {
            let named = !is_blank(&it.model) || !is_blank(&it.request_id);
            named || it.token_counts() != [0; 6] || it.cache_pricing_applied || it.cache_pricing_missing
        })
    }

    /// Keeps a failed attempt from being charged for what it never used.
    fn normalise(&mut self) {
        let reported = self.reported().is_some();
        let it = &mut self.recorded;
        if is_blank(&it.error) {
            return;
        }
        let shows_output = reported
            || it.durable_progress
            || (it.estimated_completion_tokens | it.executed_tools | it.reused_tools) > 0;
        if !it.request_started || !shows_output {
            it.estimated_output_cost = Cost(0);
        }
        if !it.request_started {
            let estimates = [
                &mut it.estimated_input_cost.0,
                &mut it.estimated_input_savings_cost.0,
                &mut it.estimated_request_tokens,
                &mut it.estimated_prompt_tokens,
                &mut it.estimated_conversation_tokens,
                &mut it.estimated_tool_name_tokens,
                &mut it.estimated_tool_description_tokens,
                &mut it.estimated_tool_schema_tokens,
                &mut it.estimated_completion_tokens,
                &mut it.estimated_prompt_compaction_tokens_saved,
                &mut it.estimated_history_compaction_tokens_saved,
                &mut it.estimated_current_turn_projection_tokens_saved,
                &mut it.estimated_tool_description_tokens_saved,
                &mut it.estimated_tool_schema_tokens_saved,
                &mut it.estimated_deterministic_context_tokens,
                &mut it.estimated_deterministic_context_omitted_tokens,
                &mut it.tool_count,
            ];
            estimates.into_iter().for_each(|estimate| *estimate = 0);
        }
    }

    fn context_usage(&self) -> Option<ContextUsage> {
        let it = &self.recorded;
        match self.report.as_ref().map(|report| report.input_tokens) {
            Some(exact @ 1..) => ContextUsage::new(exact, it.input_limit_tokens, "exact"),
            _ => ContextUsage::new(
                it.estimated_request_tokens,
                it.input_limit_tokens,
                &it.request_token_source,
            ),
        }
    }
}

impl ProviderUsage {
    /// Adds or, with `u64::saturating_sub`, takes back an attempt, so that a long turn needs no recount.
    fn tally(&mut self, attempt: &ProviderAttempt, combine: fn(u64, u64) -> u64) {
        let it = &attempt.recorded;
        let (input, output) = match attempt.reported() {
            Some(report) => (report.input_tokens, report.output_tokens),
            None => (it.estimated_request_tokens, it.estimated_completion_tokens),
        };
        self.steps = self.steps.max(it.step);
        for (sum, amount) in [
            (&mut self.attempts, 1),
            (&mut self.request_tokens, input),
            (&mut self.completion_tokens, output),
            (&mut self.estimated_input_cost.0, it.estimated_input_cost.0),
            (&mut self.estimated_output_cost.0, it.estimated_output_cost.0),
        ] {
            *sum = combine(*sum, amount);
        }
    }
}

impl ReportedUsage {
    fn add(&mut self, report: &TurnProviderUsageReported) {
        for (kept, new) in [(&mut self.model, &report.model), (&mut self.request_id, &report.request_id)] {
            if !is_blank(new) {
                kept.clone_from(new);
            }
        }
        self.steps = self.steps.max(report.step);
        self.attempts = self.attempts.saturating_add(1);
        let sums = [
            &mut self.input_tokens,
            &mut self.cache_read_input_tokens,
            &mut self.cache_write_input_tokens,
            &mut self.output_tokens,
            &mut self.reasoning_tokens,
            &mut self.total_tokens,
        ];
        sums.into_iter().zip(report.token_counts()).for_each(|(sum, count)| *sum = sum.saturating_add(count));
        let savings = &mut self.estimated_cache_savings_cost;
        *savings = savings.saturating_add(report.estimated_cache_savings_cost);
        self.cache_pricing_applied |= report.cache_pricing_applied;
        self.cache_pricing_missing |= report.cache_pricing_missing;
    }
}

impl TurnState {
    /// The last attempt of kind `agent`.
    pub fn latest_agent_attempt(&self) -> Option<&ProviderAttempt> {
        self.provider_attempts.iter().rfind(|attempt| attempt.recorded.kind == RequestKind::Agent)
    }

    /// The stored context usage, or else one derived from the latest agent attempt or the continuation.
    pub fn display_context_usage(&self) -> Option<ContextUsage> {
        let attempted = || self.latest_agent_attempt()?.context_usage();
        self.context_usage.clone().or_else(attempted).or_else(|| self.continuation.as_ref()?.context_usage())
    }

    pub(crate) fn refresh_context_usage(&mut self) {
        let fresh = self.latest_agent_attempt().and_then(ProviderAttempt::context_usage);
        self.context_usage = fresh.or(self.context_usage.take());
    }

    pub(super) fn record_attempt(&mut self, recorded: &TurnProviderUsageRecorded) {
        let mut attempt = ProviderAttempt { recorded: recorded.clone(), report: None };
        attempt.normalise();
        self.provider_usage.get_or_insert_default().tally(&attempt, u64::saturating_add);
        self.provider_attempts.push(attempt);
        if recorded.kind == RequestKind::Agent {
            self.refresh_context_usage();
        }
        // The earlier attempts have given their model already, if they name one.
        let has_model = self.provider_usage.as_ref().is_some_and(|usage| !is_blank(&usage.model));
        if !is_blank(&recorded.model) || !has_model {
            self.find_model(self.provider_attempts.len() - 1);
        }
    }

    pub(super) fn report_attempt(&mut self, report: &TurnProviderUsageReported) {
        self.provider_reported_usage.get_or_insert_default().add(report);
        let key = (report.kind, report.step, report.attempt);
        let mut changes_a_model = !is_blank(&report.model);
        if let Some(usage) = self.provider_usage.as_mut().filter(|usage| usage.steps >= report.step)
            && let Some(attempt) = self
                .provider_attempts
                .iter_mut()
                .rfind(|it| (it.recorded.kind, it.recorded.step, it.recorded.attempt) == key)
        {
            usage.tally(attempt, u64::saturating_sub);
            let replaced = attempt.report.replace(report.clone());
            changes_a_model |= replaced.is_some_and(|replaced| !is_blank(&replaced.model));
            attempt.recorded.estimated_input_cost = report.estimated_input_cost;
            attempt.recorded.estimated_output_cost = report.estimated_output_cost;
            attempt.normalise();
            usage.tally(attempt, u64::saturating_add);
        }
        if report.kind == RequestKind::Agent {
            self.refresh_context_usage();
        }
        if changes_a_model {
            self.find_model(0);
        }
    }

    /// Sets the turn's model from the attempts at `first` and later: the last that answered, or else the first that
    /// was asked for.
    fn find_model(&mut self, first: usize) {
        let attempts = self.provider_attempts[first..].iter();
        let answered = attempts
            .clone()
            .rev()
            .flat_map(|it| it.report.iter().map(|r| &r.model).chain([&it.recorded.model]));
        let reported = self.provider_reported_usage.iter().map(|usage| &usage.model);
        let mut models = answered.chain(reported).chain(attempts.map(|it| &it.recorded.requested_model));
        if let (Some(usage), Some(model)) = (&mut self.provider_usage, models.find(|model| !is_blank(model)))
        {
            usage.model.clone_from(model);
        }
    }
}
