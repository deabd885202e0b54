//! Reading any provider's `usage` object.

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::{TurnProviderUsageReported, UsageItemized, UsageShare};
use crate::refusal::ensure;
use crate::{Cost, Json, Refusal};

#[derive(Deserialize)]
struct Spellings {
    prompt_tokens: Option<u64>,
    input_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    output_tokens: Option<u64>,
    total_tokens: Option<u64>,
    cost: Option<Cost>,
    total_cost: Option<Cost>,
    #[serde(default, deserialize_with = "details_unless_a_list")]
    prompt_tokens_details: Option<Details>,
    input_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
    output_tokens_details: Option<Details>,

    // Anthropic's. The last two belong to an entry of `iterations`.
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_creation: Option<Details>,
    iterations: Option<Vec<Spellings>>,
    r#type: Option<String>,
    model: Option<String>,

    // Cache reads as Kimi, DeepSeek and Mistral spell them.
    cached_tokens: Option<u64>,
    prompt_cache_hit_tokens: Option<u64>,
    num_cached_tokens: Option<u64>,

    // Gemini's, which its Python SDK writes in snake case.
    #[serde(alias = "promptTokenCount")]
    prompt_token_count: Option<u64>,
    #[serde(alias = "toolUsePromptTokenCount")]
    tool_use_prompt_token_count: Option<u64>,
    #[serde(alias = "cachedContentTokenCount")]
    cached_content_token_count: Option<u64>,
    #[serde(alias = "candidatesTokenCount")]
    candidates_token_count: Option<u64>,
    #[serde(alias = "thoughtsTokenCount")]
    thoughts_token_count: Option<u64>,
    #[serde(alias = "totalTokenCount")]
    total_token_count: Option<u64>,
}

#[derive(Default, Clone, Copy, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    ephemeral_1h_input_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
    thinking_tokens: Option<u64>,
}

/// Gemini's Python SDK has a list of modalities under the same key.
fn details_unless_a_list<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Details>, D::Error> {
    let json = Json::deserialize(json)?;
    if json.is_object() { json.decode().map_err(de::Error::custom) } else { Ok(None) }
}

fn sum<const N: usize>(counts: [Option<u64>; N]) -> Option<u64> {
    counts.into_iter().flatten().reduce(u64::saturating_add)
}

impl Spellings {
    fn tokens(&self) -> UsageShare {
        let details = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        // Anthropic's `input_tokens` leaves out its two cache figures. Everyone else's count includes theirs.
        let anthropic =
            sum([self.input_tokens, self.cache_read_input_tokens, self.cache_creation_input_tokens]);
        let gemini = sum([self.prompt_token_count, self.tool_use_prompt_token_count]);
        let gemini_output = sum([self.candidates_token_count, self.thoughts_token_count]);
        let reads = [
            self.cache_read_input_tokens,
            self.cached_tokens,
            details.cached_tokens,
            self.prompt_cache_hit_tokens,
            self.num_cached_tokens,
            self.cached_content_token_count,
        ];
        let writes = [
            self.cache_creation_input_tokens,
            details.cache_write_tokens,
            details.cache_creation_input_tokens,
        ];
        UsageShare::new(self.model.clone().unwrap_or_default())
            .input_tokens(self.prompt_tokens.or(anthropic).or(gemini).unwrap_or(0))
            .output_tokens(self.completion_tokens.or(self.output_tokens).or(gemini_output).unwrap_or(0))
            .cache_read_input_tokens(reads.into_iter().flatten().find(|count| *count > 0).unwrap_or(0))
            .cache_write_input_tokens(writes.into_iter().flatten().find(|count| *count > 0).unwrap_or(0))
            .cache_write_1h_tokens(
                self.cache_creation.and_then(|it| it.ephemeral_1h_input_tokens).unwrap_or(0),
            )
    }

    /// Whether this iteration wrote the reply itself. The top-level figures leave out the others.
    fn is_message(&self) -> bool {
        matches!(self.r#type.as_deref(), None | Some("message" | "fallback_message"))
    }
}

impl UsageShare {
    fn combine(mut self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        self.input_tokens = combine(self.input_tokens, other.input_tokens);
        self.cache_read_input_tokens = combine(self.cache_read_input_tokens, other.cache_read_input_tokens);
        self.cache_write_input_tokens =
            combine(self.cache_write_input_tokens, other.cache_write_input_tokens);
        self.cache_write_1h_tokens = combine(self.cache_write_1h_tokens, other.cache_write_1h_tokens);
        self.output_tokens = combine(self.output_tokens, other.output_tokens);
        self
    }
}

fn total_of<'a>(iterations: impl Iterator<Item = &'a Spellings>) -> UsageShare {
    iterations.fold(UsageShare::new(""), |total, it| total.combine(it.tokens(), u64::saturating_add))
}

/// Reads a provider's `usage` object as the report of a first step and attempt. Of synonyms it takes the
/// first that is present, never their sum. The report covers all of Anthropic's `iterations`.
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
    Ok(itemize_usage(usage, "")?.0)
}

/// Like [`normalize_usage`], for a reply of `model`. If the report leaves out something that changes its price, this
/// also gives the event to record after it.
///
/// # Errors
///
/// As for [`normalize_usage`].
pub fn itemize_usage(
    usage: &Json,
    model: &str,
) -> Result<(TurnProviderUsageReported, Option<UsageItemized>), Refusal> {
    ensure!(usage.is_object(), Invalid, "usage: must be an object");
    let it: Spellings = usage.decode().map_err(|refusal| refusal.within("usage"))?;
    let iterations = it.iterations.as_deref().unwrap_or_default();
    let messages = || iterations.iter().filter(|pass| pass.is_message());

    // After a fallback the top-level figures cover only the last model, so the messages' own sum can be larger.
    let mut tokens = it.tokens().combine(total_of(messages()), u64::max);
    tokens =
        tokens.combine(total_of(iterations.iter().filter(|pass| !pass.is_message())), u64::saturating_add);

    let details = it.completion_tokens_details.or(it.output_tokens_details).unwrap_or_default();
    let mut reasoning =
        details.reasoning_tokens.or(details.thinking_tokens).or(it.thoughts_token_count).unwrap_or(0);
    let counted = tokens.input_tokens.saturating_add(tokens.output_tokens);
    let total = it.total_tokens.or(it.total_token_count).filter(|_| iterations.is_empty()).unwrap_or(counted);
    // Some servers bill reasoning as output, and show it only in the total.
    let is_chat = it.prompt_tokens.is_some() && it.completion_tokens.is_some();
    if total > counted && (is_chat || total - counted == reasoning) {
        tokens.output_tokens += total - counted;
        reasoning = reasoning.max(total - counted);
    }
    let report = TurnProviderUsageReported::new(1, 1)
        .model(model)
        .input_tokens(tokens.input_tokens)
        .output_tokens(tokens.output_tokens)
        .cache_read_input_tokens(tokens.cache_read_input_tokens)
        .cache_write_input_tokens(tokens.cache_write_input_tokens)
        .reasoning_tokens(reasoning)
        .total_tokens(total)
        .cost(it.cost.or(it.total_cost));

    let mut itemized = UsageItemized::new().cache_write_1h_tokens(tokens.cache_write_1h_tokens);
    let shares = iterations.iter().map(Spellings::tokens);
    itemized.shares = shares.filter(|share| !share.model.trim().is_empty() && share.model != model).collect();
    if iterations.iter().any(|pass| !pass.is_message()) || iterations.len() > 1 {
        itemized.context_tokens = match messages().next_back().map(Spellings::tokens) {
            Some(last) => last.input_tokens.saturating_add(last.output_tokens),
            // The request only compacted, so its summary is all that is left.
            None => tokens.output_tokens,
        };
    }
    Ok((report, Some(itemized).filter(|itemized| *itemized != UsageItemized::new())))
}

/// Like [`itemize_usage`], but passes over a figure that cannot be read: that must not cost a reply that was paid for.
pub(crate) fn itemize_what_can_be_read(
    usage: &Json,
    model: &str,
) -> Option<(TurnProviderUsageReported, Option<UsageItemized>)> {
    itemize_usage(usage, model).ok().or_else(|| {
        let Value::Object(mut fields) = mended("", usage.decode().ok()?) else { return None };
        fields.retain(|key, value| {
            let alone = Value::from_iter([(key.clone(), value.clone())]);
            Json::from(alone).decode::<Spellings>().is_ok()
        });
        itemize_usage(&Value::Object(fields).into(), model).ok()
    })
}

/// Makes `12.0` and `"12"` a count and any other odd count null, and finds the cost in Perplexity's breakdown of it.
fn mended(key: &str, value: Value) -> Value {
    match value {
        Value::Object(mut parts) if key == "cost" => parts.remove("total_cost").unwrap_or_default(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, value)| (key.clone(), mended(&key, value))).collect()
        }
        Value::Array(items) => items.into_iter().map(|item| mended("", item)).collect(),
        count if key.ends_with("_tokens") || key.ends_with("Count") || key.ends_with("_count") => {
            let text = count.as_str().map_or_else(|| count.to_string(), String::from);
            text.strip_suffix(".0").unwrap_or(&text).parse::<u64>().ok().into()
        }
        other => other,
    }
}
