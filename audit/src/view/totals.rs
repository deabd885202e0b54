//! Calls, tokens and cost.

use serde::ser::{SerializeMap, Serializer};
use sessionlog::Cost;
use sessionlog::usage::Tally;

use super::join;
use crate::view::text::{counted, grouped};

/// The cost, if any call had one recorded. It is never estimated from a price list.
pub fn recorded_cost(tally: &Tally) -> Option<Cost> {
    (tally.priced_calls > 0).then_some(tally.cost)
}

/// Writes a tally's disjoint figures, with a cost only if one was recorded.
pub fn as_json<S: Serializer>(tally: &Tally, serializer: S) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(None)?;
    map.serialize_entry("tool_calls", &tally.tool_calls)?;
    map.serialize_entry("uncached_input_tokens", &tally.uncached_input_tokens)?;
    map.serialize_entry("output_tokens", &tally.output_tokens)?;
    map.serialize_entry("cache_read_tokens", &tally.cache_read_tokens)?;
    map.serialize_entry("cache_write_tokens", &tally.cache_write_tokens)?;
    recorded_cost(tally).iter().try_for_each(|cost| map.serialize_entry("cost", cost))?;
    map.end()
}

/// `$0.53`, or nothing.
pub fn dollars(tally: &Tally) -> String {
    money(recorded_cost(tally))
}

pub fn money(cost: Option<Cost>) -> String {
    match cost.map(|cost| cost.0 as f64 / 1e9) {
        Some(dollars) if dollars < 0.1 => format!("${dollars:.4}"),
        Some(dollars) => format!("${dollars:.2}"),
        None => String::new(),
    }
}

pub fn tokens(tally: &Tally) -> String {
    let figures = [
        (tally.uncached_input_tokens, "in"),
        (tally.output_tokens, "out"),
        (tally.cache_read_tokens, "cache read"),
        (tally.cache_write_tokens, "cache write"),
    ];
    join(
        figures
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{} {what}", grouped(*count))),
        ", ",
    )
}

/// All of a tally on one line.
pub fn in_words(tally: &Tally) -> String {
    let tokens = Some(tokens(tally)).filter(|it| !it.is_empty()).map(|tokens| format!("tokens: {tokens}"));
    join([counted(tally.tool_calls, "tool call"), tokens.unwrap_or_default(), dollars(tally)], "; ")
}

/// Adds to `sum` how a running total has changed. Taking changes from the session's state leaves
/// the rules of counting, such as a report that replaces another, with the engine.
pub fn add_change(sum: &mut Tally, before: &Tally, after: &Tally) {
    *sum += *after;
    *sum -= *before;
}
