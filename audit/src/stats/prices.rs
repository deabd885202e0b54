//! What tokens cost at list prices.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;
use sessionlog::Cost;
use sessionlog::usage::Tally;

use crate::{Error, Result};

/// A dated table of prices. The default is the bundled one.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    #[serde(deserialize_with = "date_or_text")]
    date: String,
    models: HashMap<String, Price>,
}

fn date_or_text<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => Ok(text),
        toml::Value::Datetime(date) => Ok(date.to_string()),
        _ => Err(serde::de::Error::custom("expected a date, such as 2026-01-31")),
    }
}

/// In dollars for a million tokens.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Price {
    input: f64,
    output: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    cache_write_1h: Option<f64>,
    long: Option<Long>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Long {
    above: u64,
    input: f64,
    output: f64,
}

impl Default for Prices {
    fn default() -> Self {
        Self::parse(Self::BUNDLED).expect("the bundled table is valid")
    }
}

impl Prices {
    /// The bundled table, as TOML to start your own from.
    pub const BUNDLED: &str = include_str!("prices.toml");

    /// Reads a table from a file.
    ///
    /// # Errors
    ///
    /// If it cannot be read, or as for [`parse`](Self::parse).
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&crate::lines::read_text(path)?).map_err(|error| error.in_file(path))
    }

    /// Reads a table from TOML.
    ///
    /// # Errors
    ///
    /// If it has an unknown key, or a price that is negative or no number.
    pub fn parse(text: &str) -> Result<Self> {
        let table: Self = toml::from_str(text).map_err(Error::invalid)?;
        let mut models = HashMap::new();
        for (name, price) in table.models {
            let long = price.long.iter().flat_map(|long| [long.input, long.output]);
            let cache = [price.cache_read, price.cache_write, price.cache_write_1h].into_iter().flatten();
            if !long.chain(cache).chain([price.input, price.output]).all(|it| it.is_finite() && it >= 0.0) {
                return Err(Error::invalid(format!("{name} has a price that is negative or no number")));
            }
            if models.insert(spelling(&name), price).is_some() {
                return Err(Error::invalid(format!("{name} is listed twice, in different spellings")));
            }
        }
        Ok(Self { models, ..table })
    }

    /// The day on which the prices held.
    pub fn date(&self) -> &str {
        &self.date
    }

    /// The cost of one request with this much input. `None` if its model has no price.
    pub(crate) fn estimate(&self, model: &str, tokens: &Tally, request_tokens: u64) -> Option<Cost> {
        let name = spelling(model);
        let price = self.models.get(&name).or_else(|| self.models.get(without_release(&name)))?;
        let (input_factor, output) = match price.long.as_ref().filter(|long| request_tokens > long.above) {
            Some(long) if price.input > 0.0 => (long.input / price.input, long.output),
            _ => (1.0, price.output),
        };
        let cache_write = price.cache_write.unwrap_or(price.input);
        let inputs = [
            (tokens.uncached_input_tokens, price.input),
            (tokens.cache_read_tokens, price.cache_read.unwrap_or(price.input)),
            (tokens.cache_write_tokens.saturating_sub(tokens.cache_write_1h_tokens), cache_write),
            (tokens.cache_write_1h_tokens, price.cache_write_1h.unwrap_or(cache_write)),
        ];
        let input: f64 = inputs.iter().map(|&(count, price)| count as f64 * price).sum();
        let micro_dollars = input * input_factor + tokens.output_tokens as f64 * output;
        Some(Cost((micro_dollars * 1000.0).round() as u64))
    }
}

/// Gateways write `claude-opus-4.6` for `claude-opus-4-6`.
fn spelling(model: &str) -> String {
    model.trim().to_lowercase().replace('.', "-")
}

/// A model's name without a gateway's prefix, and without the date or version of its release.
fn without_release(name: &str) -> &str {
    let name = name.rsplit('/').next().unwrap_or(name);
    let name = name.rsplit_once("anthropic-").map_or(name, |(_, rest)| rest);
    let name = name.split(['@', '[', ':']).next().unwrap_or(name).trim_end_matches("-v1");
    let is_date = |text: &str| {
        text.replace('-', "").len() == 8 && text.bytes().all(|it| it == b'-' || it.is_ascii_digit())
    };
    let date_at = name.match_indices("-20").map(|(at, _)| at).find(|&at| is_date(&name[at..]));
    &name[..date_at.unwrap_or(name.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str = r#"date = "x"
        models."a-1.5" = { input = 2, output = 10, cache_read = 1, cache_write_1h = 4, long = { above = 9, input = 4, output = 15 } }"#;

    #[test]
    fn each_tier_has_its_price() {
        let mut tokens = Tally::default();
        tokens.uncached_input_tokens = 1;
        tokens.cache_read_tokens = 10;
        tokens.cache_write_tokens = 1100;
        tokens.cache_write_1h_tokens = 1000;
        tokens.output_tokens = 10_000;
        let estimate =
            |request_tokens| Prices::parse(TABLE).unwrap().estimate("a-1.5", &tokens, request_tokens);
        assert_eq!([estimate(9), estimate(10)], [Some(Cost(104_212_000)), Some(Cost(158_424_000))]);
    }

    #[test]
    fn a_model_is_known_under_its_gateways_names_but_never_guessed() {
        let has_price = |model| Prices::parse(TABLE).unwrap().estimate(model, &Tally::default(), 0).is_some();
        for model in [
            "A-1-5",
            "x/a-1.5",
            "a-1.5-2026-01-31",
            "us.anthropic.a-1-5-20260131-v1:0",
            "a-1-5@2026",
            "a-1-5[1m]",
        ] {
            assert!(has_price(model), "{model}");
        }
        assert!(!has_price("a-1.5-mini") && !has_price("a-1") && !has_price(""));
    }
}
