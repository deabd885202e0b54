//! Counts each model call once, from either of the two records that Codex has for it.

use std::collections::HashSet;

use sessionlog::Actor;
use sessionlog::usage::ContextFillRecorded;

use super::record::{TokenInfo, Usage};
use crate::import::header::fingerprint;
use crate::import::recorder::Recorder;
use crate::loose;

/// Input with both cache figures, output, cache read, cache write and reasoning.
type Figures = [u64; 5];

#[derive(Default)]
pub(super) struct Meter {
    running_total: Option<[u64; 4]>,
    /// The responses that have had a `token_usage_record`. From the first on, `token_count` is not counted.
    responses: HashSet<u64>,
    /// What the last `token_count` added, in case the first record is of the same call.
    last_counted: Option<Figures>,
}

impl Meter {
    pub(super) fn usage_record(&mut self, recorder: &mut Recorder, response_id: &str, usage: &Usage) {
        let figures = figures(recorder, usage);
        let is_new = self.responses.insert(fingerprint(response_id)) || response_id.is_empty();
        if is_new && self.last_counted.take() != Some(figures) {
            report(recorder, figures, response_id);
        }
    }

    /// The event is sent again with an unchanged total, and the total can start over, so neither
    /// the sum of all nor the last total is right.
    pub(super) fn token_count(&mut self, recorder: &mut Recorder, info: &TokenInfo<'_>) {
        let Some(total) = info.total.map(|raw| raw.get()).filter(|total| !loose::members(total).is_empty())
        else {
            return;
        };
        let [input, output, cache_read, cache_write, _] = figures(recorder, &loose::parse(total));
        let total = [input, output, cache_read, cache_write];
        if self.running_total.replace(total) == Some(total) {
            return;
        }
        let last @ [input, output, ..] = figures(recorder, &info.last);
        if self.responses.is_empty() {
            self.last_counted = Some(last);
            report(recorder, last, "");
        }
        if info.context_window > 0 {
            let fill = ContextFillRecorded::new(input.saturating_add(output), info.context_window);
            recorder.push(fill, Actor::system());
        }
    }
}

fn figures(recorder: &mut Recorder, usage: &Usage) -> Figures {
    recorder.counts([usage.input, usage.output, usage.cache_read, usage.cache_write, usage.reasoning])
}

fn report(
    recorder: &mut Recorder,
    [input, output, cache_read, cache_write, reasoning]: Figures,
    response_id: &str,
) {
    let model = recorder.model().to_owned();
    let report = recorder.usage_report(&model, true).input_tokens(input).output_tokens(output);
    let report = report.cache_read_input_tokens(cache_read).cache_write_input_tokens(cache_write);
    recorder.push(report.reasoning_tokens(reasoning).request_id(response_id), Actor::system());
}
