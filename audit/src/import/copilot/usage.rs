//! Copilot CLI reports only output as it goes, and all tokens when it shuts down.
//!
//! So each run has one report for each model, which every message replaces, and at last the shutdown.

use std::collections::BTreeMap;

use sessionlog::Actor;
use sessionlog::usage::UsageItemized;

use crate::import::recorder::{Recorder, Tokens};
use crate::loose::{self, Count, Members, Text, shapes};

shapes! {
    struct Metrics<'a> {
        "usage" => usage: Usage<'a>,
        "requests" => requests: Requests,
    }

    struct Requests {
        "count" => count: Count,
    }

    struct Usage<'a> {
        "model" => model: Text<'a>,
        "inputTokens" => input: Count,
        "outputTokens" => output: Count,
        "cacheReadTokens" => cache_read: Count,
        "cacheWriteTokens" => cache_write: Count,
    }
}

type ByModel = BTreeMap<String, Tokens>;

#[derive(Default)]
pub(super) struct Meter {
    run: u64,
    /// The messages' output in this run, and in all earlier ones.
    current: ByModel,
    earlier_output: u64,
    /// The latest shutdown's totals, and the reports that add up to them.
    totals: ByModel,
    reports: Vec<(u64, String)>,
}

impl Meter {
    pub(super) fn message(&mut self, recorder: &mut Recorder, model: &str, output: Count) {
        let [output] = recorder.counts([output]);
        if output > 0 {
            let tokens = self.current.entry(model.into()).or_default();
            tokens.output = tokens.output.saturating_add(output);
            report(recorder, self.run, model, *tokens);
        }
    }

    pub(super) fn shutdown(&mut self, recorder: &mut Recorder, metrics: &Members<'_>) {
        if metrics.0.is_empty() {
            return;
        }
        let read = |(model, json): &(Text<'_>, &serde_json::value::RawValue)| {
            (model.to_string(), tokens(recorder, &loose::parse::<Metrics>(json.get()).usage))
        };
        let totals: ByModel = metrics.0.iter().map(read).collect();
        let (total, of_run) = (output(&totals), output(&self.current));
        let of_all_runs = self.earlier_output.saturating_add(of_run);
        // After a resume the totals run on, but in older versions they start again.
        let runs_on = total.abs_diff(of_all_runs) < total.abs_diff(of_run);
        let has_shrunk = self
            .totals
            .iter()
            .any(|(model, before)| totals.get(model).is_none_or(|now| now.zip(*before, u64::max) != *now));
        if !runs_on || has_shrunk {
            // A rewind takes usage out of the totals, so they then replace all that they cover.
            for (run, model) in self.reports.drain(..).filter(|_| runs_on) {
                report(recorder, run, &model, Tokens::default());
            }
            self.totals.clear();
        }
        for model in self.current.keys().filter(|model| !totals.contains_key(*model)) {
            report(recorder, self.run, model, Tokens::default());
        }
        for (model, total) in &totals {
            let before = self.totals.get(model).copied().unwrap_or_default();
            report(recorder, self.run, model, total.zip(before, u64::saturating_sub));
            // The report sums many requests, and their prices depend on the size of each.
            let request_count = metrics.read::<Metrics>(model).requests.count.value;
            if request_count > 1 {
                recorder.push(
                    UsageItemized::new().context_tokens(total.input() / request_count),
                    Actor::system(),
                );
            }
            self.reports.push((self.run, model.clone()));
        }
        self.totals = totals;
        self.current.clear();
        self.earlier_output = of_all_runs;
        self.run += 1;
    }
}

/// The shutdown's totals leave a compaction out.
pub(super) fn compaction(recorder: &mut Recorder, usage: &Usage<'_>) {
    let tokens = tokens(recorder, usage);
    if tokens != Tokens::default() {
        let model =
            if usage.model.is_empty() { recorder.model().to_owned() } else { usage.model.to_string() };
        let report = recorder.tokens_report(&model, true, tokens);
        recorder.push(report, Actor::system());
    }
}

fn tokens(recorder: &mut Recorder, usage: &Usage<'_>) -> Tokens {
    let [input, output, cache_read, cache_write] =
        recorder.counts([usage.input, usage.output, usage.cache_read, usage.cache_write]);
    Tokens::of_inclusive(input, output, cache_read, cache_write)
}

fn output(by_model: &ByModel) -> u64 {
    by_model.values().fold(0, |sum, tokens| tokens.output.saturating_add(sum))
}

fn report(recorder: &mut Recorder, run: u64, model: &str, tokens: Tokens) {
    let report = recorder.tokens_report(model, false, tokens).request_id(format!("run-{run}/{model}"));
    recorder.push(report, Actor::system());
}
