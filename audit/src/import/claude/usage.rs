//! Counts each response's tokens once, though every line of it repeats them and they grow on the way.

use std::collections::HashMap;

use sessionlog::Actor;

use super::record::Usage;
use crate::import::header::fingerprint;
use crate::import::recorder::Recorder;

/// A report replaces an earlier one with its request id only while the engine remembers that id.
const REPLACEABLE_REPORTS: u32 = 256;

/// Uncached input, output, cache read and cache write.
type Tokens = [u64; 4];

struct Response {
    counted: Tokens,
    /// How many reports the file had given before this response's first.
    position: u32,
    /// The session that holds the report, while that is the response's only one.
    holder: Option<u64>,
}

#[derive(Default)]
pub(super) struct Responses {
    by_id: HashMap<u64, Response>,
    report_count: u32,
}

fn combine(a: Tokens, b: Tokens, pick: fn(u64, u64) -> u64) -> Tokens {
    std::array::from_fn(|index| pick(a[index], b[index]))
}

impl Responses {
    /// Reports whatever this line adds to its response's usage.
    pub(super) fn count(&mut self, recorder: &mut Recorder, id: &str, model: &str, usage: Usage) {
        let tokens =
            recorder.counts([usage.uncached_input, usage.output, usage.cache_read, usage.cache_write]);
        let session = Some(fingerprint(recorder.session_id()));
        let fresh = Response { counted: Tokens::default(), position: self.report_count, holder: session };
        let mut unnamed = None;
        let response = if id.is_empty() {
            unnamed.insert(fresh)
        } else {
            self.by_id.entry(fingerprint(id)).or_insert(fresh)
        };
        let (before, total) = (response.counted, combine(response.counted, tokens, u64::max));
        if total == before {
            return;
        }
        response.counted = total;
        let is_recent = self.report_count.wrapping_sub(response.position) < REPLACEABLE_REPORTS;
        response.holder.take_if(|holder| !is_recent || Some(*holder) != session);
        self.report_count = self.report_count.wrapping_add(1);

        // Too late to replace the report, the growth is added as one of its own.
        let (request_id, [uncached_input, output, cache_read, cache_write]) = if response.holder.is_some() {
            (id, total)
        } else {
            ("", combine(total, before, u64::saturating_sub))
        };
        let report = recorder
            .usage_report(model, before == Tokens::default())
            .request_id(request_id)
            .input_tokens(uncached_input.saturating_add(cache_read).saturating_add(cache_write))
            .output_tokens(output)
            .cache_read_input_tokens(cache_read)
            .cache_write_input_tokens(cache_write);
        recorder.push(report, Actor::system());
    }
}
