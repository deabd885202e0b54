//! Every server's `usage` object comes to the same figures.

use serde_json::{Value, json};
use sessionlog_projections::usage::{UsageItemized, itemize_usage};

/// Input, cache reads, cache writes, output, reasoning and total.
fn figures(usage: Value) -> [u64; 6] {
    let (it, _) = itemize_usage(&usage.into(), "main").unwrap();
    let (read, written) = (it.cache_read_input_tokens, it.cache_write_input_tokens);
    [it.input_tokens, read, written, it.output_tokens, it.reasoning_tokens, it.total_tokens]
}

fn itemized(usage: Value) -> Option<UsageItemized> {
    itemize_usage(&usage.into(), "main").unwrap().1
}

#[test]
fn cache_reads_are_found_under_every_spelling() {
    for key in ["cached_tokens", "prompt_cache_hit_tokens", "num_cached_tokens"] {
        let usage = json!({"prompt_tokens": 50, "completion_tokens": 5, key: 40});
        assert_eq!(figures(usage), [50, 40, 0, 5, 0, 55], "{key}");
    }
    let both = json!({"prompt_tokens": 50, "prompt_cache_hit_tokens": 40, "prompt_tokens_details": {"cached_tokens": 40}});
    assert_eq!(figures(both)[1], 40);
}

#[test]
fn geminis_thoughts_are_output_in_its_own_format_and_in_openais() {
    let own = json!({"promptTokenCount": 30, "toolUsePromptTokenCount": 7, "cachedContentTokenCount": 20,
        "candidatesTokenCount": 10, "thoughtsTokenCount": 500, "totalTokenCount": 547});
    assert_eq!(figures(own), [37, 20, 0, 510, 500, 547]);
    let from_its_sdk = json!({"prompt_token_count": 30, "prompt_tokens_details": [{"modality": "TEXT"}]});
    assert_eq!(figures(from_its_sdk)[0], 30);
    let compatible = json!({"prompt_tokens": 30, "completion_tokens": 10, "total_tokens": 540});
    assert_eq!(figures(compatible), [30, 0, 0, 510, 500, 540]);
}

#[test]
fn a_compaction_pass_is_charged_but_does_not_fill_the_context() {
    let usage = json!({"input_tokens": 100, "output_tokens": 40, "output_tokens_details": {"thinking_tokens": 25},
        "iterations": [{"type": "compaction", "input_tokens": 90_000, "output_tokens": 1000},
                       {"type": "message", "input_tokens": 100, "output_tokens": 40}]});
    assert_eq!(figures(usage.clone()), [90_100, 0, 0, 1040, 25, 91_140]);
    assert_eq!(itemized(usage).unwrap().context_tokens, 140);
}

#[test]
fn an_advisor_and_a_model_that_declined_get_their_shares() {
    let usage = json!({"input_tokens": 100, "output_tokens": 10, "iterations": [
        {"type": "message", "model": "declined", "input_tokens": 100, "output_tokens": 3},
        {"type": "advisor_message", "model": "advisor", "input_tokens": 9000, "output_tokens": 700},
        {"type": "fallback_message", "model": "main", "input_tokens": 100, "output_tokens": 10}]});
    assert_eq!(figures(usage.clone()), [9200, 0, 0, 713, 0, 9913]);
    let shares = itemized(usage).unwrap().shares;
    let shares: Vec<_> = shares.iter().map(|it| (it.model.as_str(), it.output_tokens)).collect();
    assert_eq!(shares, [("declined", 3), ("advisor", 700)]);
}

#[test]
fn only_a_report_that_hides_a_price_is_itemized() {
    let writes = |hour: u64| {
        json!({"input_tokens": 1, "cache_creation_input_tokens": 30,
            "cache_creation": {"ephemeral_5m_input_tokens": 30 - hour, "ephemeral_1h_input_tokens": hour}})
    };
    assert_eq!(itemized(writes(0)), None);
    assert_eq!(itemized(writes(20)), Some(UsageItemized::new().cache_write_1h_tokens(20_u64)));
}
