//! What a request to a provider was expected to use, and what it did.

use crate::rules::Rules;
use crate::schema::{choices, records};
use crate::turns::TurnState;
use crate::{Cost, Event, SessionState};

choices! {
    /// What a request to a provider was for.
    #[derive(Default)]
    pub enum RequestKind { #[default] Agent = "agent", UtilityCompaction = "utility_compaction" }
}

records! {
    /// Adds an attempt, with the host's estimates, to the turn's usage. A failed attempt that never started
    /// counts for nothing, and one that shows no output has no output cost.
    pub struct TurnProviderUsageRecorded {
        /// The model call within the turn, from 1.
        step: u64 => positive,
        /// The try at that call, from 1.
        attempt: u64 => positive,
        ..
        /// The model that answered.
        model: String,
        /// What the request was for; `agent` by default.
        kind: RequestKind,
        /// What the input should cost.
        estimated_input_cost: Cost,
        /// What the output should cost.
        estimated_output_cost: Cost,
        /// What trimming the input should save.
        estimated_input_savings_cost: Cost,
        /// The whole request.
        estimated_request_tokens: u64,
        /// The system prompt.
        estimated_prompt_tokens: u64,
        /// The history.
        estimated_conversation_tokens: u64,
        /// The tools' names.
        estimated_tool_name_tokens: u64,
        /// The tools' descriptions.
        estimated_tool_description_tokens: u64,
        /// The tools' schemas.
        estimated_tool_schema_tokens: u64,
        /// The response.
        estimated_completion_tokens: u64,
        /// Saved by shortening the prompt.
        estimated_prompt_compaction_tokens_saved: u64,
        /// Saved by compacting the history.
        estimated_history_compaction_tokens_saved: u64,
        /// Saved by shortening this turn.
        estimated_current_turn_projection_tokens_saved: u64,
        /// Saved by shortening the tools' descriptions.
        estimated_tool_description_tokens_saved: u64,
        /// Saved by shortening the tools' schemas.
        estimated_tool_schema_tokens_saved: u64,
        /// Context that the host added.
        estimated_deterministic_context_tokens: u64,
        /// Such context that did not fit.
        estimated_deterministic_context_omitted_tokens: u64,
        /// How many tools were offered.
        tool_count: u64,
        /// The model that was asked for.
        requested_model: String,
        /// How long it took.
        duration_millis: u64,
        /// Whether the request was sent.
        request_started: bool,
        /// The provider's interface that was used.
        request_api_mode: String,
        /// Whether parallel calls were allowed.
        request_parallel_tool_calls: bool,
        /// The models that were tried.
        route_attempts: Vec<RouteAttempt>,
        /// How the request's tokens were counted.
        request_token_source: String,
        /// The most that the model takes.
        input_limit_tokens: u64,
        /// What went wrong.
        error: String,
        /// Whether trying again could help.
        retryable: bool,
        /// Why it was not tried again.
        retry_skipped_reason: String,
        /// Why the model stopped.
        finish_reason: String,
        /// Whether anything of it was stored.
        durable_progress: bool,
        /// How many calls ran.
        executed_tools: u64,
        /// How many reused a result.
        reused_tools: u64,
    }

    /// A model that a request was offered to.
    pub struct RouteAttempt {
        /// The model.
        model: String => not_empty,
        ..
        /// Whether it took the request.
        selected: bool,
        /// Why not.
        error: String,
    }

    /// Adds what the provider reported to the session's totals, and to the turn's attempt with the same kind,
    /// step and number. In the totals it replaces an earlier report with one of the last 256 request ids.
    pub struct TurnProviderUsageReported {
        /// The model call within the turn, from 1.
        step: u64 => positive,
        /// The try at that call, from 1.
        attempt: u64 => positive,
        ..
        /// The model that answered.
        model: String,
        /// What the request was for; `agent` by default.
        kind: RequestKind,
        /// The provider's id for the request.
        request_id: String,
        /// All input, cached or not.
        input_tokens: u64,
        /// The input that was read from the cache.
        cache_read_input_tokens: u64,
        /// The input that was written to the cache.
        cache_write_input_tokens: u64,
        /// All output, reasoning included.
        output_tokens: u64,
        /// The output that was reasoning.
        reasoning_tokens: u64,
        /// The provider's own total.
        total_tokens: u64,
        /// The cost as billed.
        cost: Option<Cost>,
        /// What the input should cost.
        estimated_input_cost: Cost,
        /// What the output should cost.
        estimated_output_cost: Cost,
        /// What the cache should save.
        estimated_cache_savings_cost: Cost,
        /// Whether the estimates use cache prices.
        cache_pricing_applied: bool,
        /// Whether cache prices were unknown.
        cache_pricing_missing: bool,
    }
}

impl TurnProviderUsageReported {
    /// What a goal is charged: the input that was not read from the cache, plus the output.
    pub fn goal_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens).saturating_sub(self.cache_read_input_tokens)
    }
}

impl Rules for TurnProviderUsageRecorded {
    fn apply_to_turn(&self, turn: &mut TurnState, _: &Event) {
        turn.record_attempt(self);
    }
}

/// Reads a report whose step and attempt may be left out, because recording it fills them in.
pub(crate) fn unnumbered<'de, D: serde::Deserializer<'de>, Report: serde::de::DeserializeOwned>(
    deserializer: D,
) -> Result<Option<Report>, D::Error> {
    use serde::Deserialize;
    if !deserializer.is_human_readable() {
        return Option::deserialize(deserializer);
    }
    let fields = Option::<std::collections::BTreeMap<String, crate::Json>>::deserialize(deserializer)?;
    let Some(mut fields) = fields else { return Ok(None) };
    for key in ["step", "attempt"] {
        fields.entry(key.into()).or_insert_with(|| serde_json::json!(1).into());
    }
    let report = crate::Json::of(&fields).and_then(|json| json.decode());
    report.map(Some).map_err(|refusal| serde::de::Error::custom(refusal.message))
}

impl Rules for TurnProviderUsageReported {
    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.usage.report(self, event);
        state.conversation.note_step(event, self.step);
    }

    fn apply_to_turn(&self, turn: &mut TurnState, _: &Event) {
        turn.report_attempt(self);
    }
}
