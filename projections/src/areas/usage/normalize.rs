//! Reading any provider's `usage` object.

use serde::Deserialize;

use super::TurnProviderUsageReported;
use crate::refusal::ensure;
use crate::{Cost, Json, Refusal};

#[derive(Deserialize)]
struct Spellings {
    prompt_tokens: Option<u64>,
    input_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cached_tokens: Option<u64>,
    total_tokens: Option<u64>,
    cost: Option<Cost>,
    total_cost: Option<Cost>,
    prompt_tokens_details: Option<Details>,
    input_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
    output_tokens_details: Option<Details>,
}

#[derive(Default, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

/// Reads a provider's `usage` object as the report of a first step and attempt. Of synonyms it takes the
/// first that is present, never their sum.
///
/// ```
/// # use sessionlog_projections::usage::normalize_usage;
/// let usage = r#"{"input_tokens": 10, "cache_read_input_tokens": 40, "output_tokens": 5}"#.parse()?;
/// let report = normalize_usage(&usage)?;
/// assert_eq!((report.input_tokens, report.total_tokens, report.goal_tokens()), (50, 55, 15));
/// # Ok::<(), sessionlog_projections::Refusal>(())
/// ```
///
/// # Errors
///
/// `invalid` if it is no object, or a figure is negative or no number.
pub fn normalize_usage(usage: &Json) -> Result<TurnProviderUsageReported, Refusal> {
    ensure!(usage.is_object(), Invalid, "usage: must be an object");
    let it: Spellings = usage.decode().map_err(|refusal| refusal.within("usage"))?;
    let input_details = it.prompt_tokens_details.or(it.input_tokens_details).unwrap_or_default();
    let output_details = it.completion_tokens_details.or(it.output_tokens_details).unwrap_or_default();
    // Anthropic's `input_tokens` leaves out its two cache figures. Everyone else's count includes theirs.
    let disjoint = [it.input_tokens, it.cache_read_input_tokens, it.cache_creation_input_tokens];
    let input =
        it.prompt_tokens.unwrap_or_else(|| disjoint.into_iter().flatten().fold(0, u64::saturating_add));
    let output = it.completion_tokens.or(it.output_tokens).unwrap_or(0);
    let read = it.cache_read_input_tokens.or(it.cached_tokens).or(input_details.cached_tokens);
    let written = it.cache_creation_input_tokens.or(input_details.cache_write_tokens);
    Ok(TurnProviderUsageReported::new(1, 1)
        .input_tokens(input)
        .output_tokens(output)
        .cache_read_input_tokens(read.unwrap_or(0))
        .cache_write_input_tokens(written.unwrap_or(0))
        .reasoning_tokens(output_details.reasoning_tokens.unwrap_or(0))
        .total_tokens(it.total_tokens.unwrap_or(input.saturating_add(output)))
        .cost(it.cost.or(it.total_cost)))
}
