//! Counts each response's tokens once, though every line of it repeats them and they grow on the way.

use std::collections::HashMap;

use sessionlog::Actor;
use sessionlog::usage::{UsageItemized, UsageShare};

use super::record::Usage;
use crate::import::header::fingerprint;
use crate::import::recorder::{Recorder, Tokens};
use crate::import::repeats::ID_SEPARATOR;

/// A report replaces an earlier one with its request id only while the engine remembers that id.
const REPLACEABLE_REPORTS: u32 = 256;

struct Response {
    /// How many earlier responses had its message id. Some gateways give them all the same one.
    namesakes: u64,
    has_request_id: bool,
    counted: Tokens,
    counted_one_hour: u64,
    /// The input of its first line that had any.
    input: u64,
    /// What the file had had by its latest line.
    seen: Seen,
    /// How many reports the file had given before its first.
    position: u32,
    /// The session and the id that its report has, while that is its only one.
    holder: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    prompts: u64,
    results: u64,
}

/// One line of a response.
pub(super) struct Line {
    response: usize,
    /// The message's id, made unique.
    pub(super) reply_id: String,
    pub(super) request_id: String,
}

#[derive(Default)]
pub(super) struct Responses {
    all: Vec<Response>,
    /// Indexes into `all`: the latest with each message id, and the one with each pair of ids.
    by_message: HashMap<u64, usize>,
    by_request: HashMap<u64, usize>,
    seen: Seen,
    report_count: u32,
}

impl Responses {
    pub(super) fn note_prompt(&mut self) {
        self.seen.prompts += 1;
    }

    pub(super) fn note_result(&mut self) {
        self.seen.results += 1;
    }

    /// Finds the response that a line belongs to, or starts one. A repeated record never starts one.
    pub(super) fn line(&mut self, id: &str, request_id: &str, usage: &Usage<'_>, is_repeat: bool) -> Line {
        let input = [usage.uncached_input, usage.cache_read, usage.cache_write];
        let input = input.iter().fold(0, |sum, count| count.value.saturating_add(sum));
        let latest = self.by_message.get(&fingerprint(id)).copied().filter(|_| !id.is_empty());
        let goes_on = |&index: &usize| {
            let response = &self.all[index];
            // Results of parallel calls do come between a response's lines, but its input stays the same.
            let has_other_input = input > 0 && response.input > 0 && input != response.input;
            let is_later = self.seen.prompts > response.seen.prompts
                || (self.seen.results > response.seen.results && has_other_input);
            is_repeat || if request_id.is_empty() { !is_later } else { !response.has_request_id }
        };
        let named = self.by_request.get(&fingerprint((id, request_id))).copied();
        let index = named.or(latest.filter(goes_on)).unwrap_or_else(|| {
            self.all.push(Response {
                namesakes: latest.map_or(0, |index| self.all[index].namesakes + 1),
                has_request_id: false,
                counted: Tokens::default(),
                counted_one_hour: 0,
                input,
                seen: self.seen,
                position: self.report_count,
                holder: None,
            });
            self.by_message.insert(fingerprint(id), self.all.len() - 1);
            self.all.len() - 1
        });
        let response = &mut self.all[index];
        response.seen = self.seen;
        if response.input == 0 {
            response.input = input;
        }
        let reply_id = match response.namesakes {
            0 => id.to_owned(),
            count => format!("{id}#{}", count + 1),
        };
        if request_id.is_empty() {
            return Line { response: index, request_id: reply_id.clone(), reply_id };
        }
        response.has_request_id = true;
        self.by_request.insert(fingerprint((id, request_id)), index);
        Line { response: index, reply_id, request_id: format!("{id}{ID_SEPARATOR}{request_id}") }
    }

    /// Reports whatever this line adds to its response's usage.
    pub(super) fn count(&mut self, recorder: &mut Recorder, line: &Line, model: &str, usage: &Usage<'_>) {
        let (tokens, mut itemized) = with_iterations(recorder, usage);
        let response = &mut self.all[line.response];
        let (before, total) = (response.counted, response.counted.zip(tokens, u64::max));
        if total == before {
            return;
        }
        let is_first = before == Tokens::default();
        let holder = fingerprint((recorder.session_id(), &line.request_id));
        if is_first {
            response.holder = Some(holder);
        }
        let is_recent = self.report_count.wrapping_sub(response.position) < REPLACEABLE_REPORTS;
        response.holder.take_if(|first| !is_recent || *first != holder);
        self.report_count = self.report_count.wrapping_add(1);

        let one_hour = response.counted_one_hour.max(itemized.cache_write_1h_tokens);
        // Too late to replace the report, the growth is added as one of its own.
        let report = if response.holder.is_some() {
            itemized.cache_write_1h_tokens = one_hour;
            recorder.tokens_report(model, is_first, total).request_id(&line.request_id)
        } else {
            itemized = UsageItemized::new().cache_write_1h_tokens(one_hour - response.counted_one_hour);
            recorder.tokens_report(model, is_first, total.zip(before, u64::saturating_sub))
        };
        response.counted = total;
        response.counted_one_hour = one_hour;
        recorder.push(report, Actor::system());
        if itemized != UsageItemized::new() {
            recorder.push(itemized, Actor::system());
        }
    }
}

/// All of a response's tokens. The top-level figures leave out an advisor's and a compaction's.
fn with_iterations(recorder: &mut Recorder, usage: &Usage<'_>) -> (Tokens, UsageItemized) {
    let mut read = |usage: &Usage<'_>| {
        let counts = [
            usage.uncached_input,
            usage.output,
            usage.cache_read,
            usage.cache_write,
            usage.cache_creation.one_hour,
        ];
        let [uncached_input, output, cache_read, cache_write, one_hour] = recorder.counts(counts);
        (Tokens { uncached_input, output, cache_read, cache_write }, one_hour)
    };
    let (mut total, mut total_one_hour) = read(usage);
    let mut shares = Vec::new();
    for iteration in usage.iterations.iter().filter(|it| !matches!(&*it.kind, "message" | "")) {
        let (tokens, one_hour) = read(iteration);
        total = total.zip(tokens, u64::saturating_add);
        total_one_hour = total_one_hour.saturating_add(one_hour);
        if !iteration.model.is_empty() {
            let share =
                UsageShare::new(&*iteration.model).input_tokens(tokens.input()).output_tokens(tokens.output);
            let share =
                share.cache_read_input_tokens(tokens.cache_read).cache_write_input_tokens(tokens.cache_write);
            shares.push(share.cache_write_1h_tokens(one_hour));
        }
    }
    (total, UsageItemized::new().cache_write_1h_tokens(total_one_hour).shares(shares))
}
