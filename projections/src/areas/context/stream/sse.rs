//! Server-sent events, from bytes that may be cut anywhere.

use crate::Refusal;
use crate::refusal::ensure;

/// Generated images arrive inside one event, as base64.
const MAX_EVENT_BYTES: usize = 64 << 20;

/// Splits a body into the data of its events. Their names are not needed, because the data repeats them.
#[derive(Debug, Default)]
pub(super) struct Sse {
    line: Vec<u8>,
    /// Whether the last line ended in a carriage return, so that a line feed now belongs to that ending.
    after_carriage_return: bool,
    /// The `data` lines of the event that is being read.
    data: Option<Vec<u8>>,
    /// Lines that are no part of any event, kept until one shows that this is an event stream.
    plain_body: Vec<u8>,
    has_events: bool,
}

impl Sse {
    /// Consumes `bytes` up to the end of the next event and gives its data, or consumes all and gives `None`.
    pub(super) fn next_event(&mut self, bytes: &mut &[u8]) -> Result<Option<String>, Refusal> {
        while !bytes.is_empty() {
            if std::mem::take(&mut self.after_carriage_return) {
                *bytes = bytes.strip_prefix(b"\n").unwrap_or(bytes);
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            let (line, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
            let held = self.line.len() + self.data.as_ref().map_or(0, Vec::len) + self.plain_body.len();
            ensure!(
                held + line.len() <= MAX_EVENT_BYTES,
                Invalid,
                "an event of the stream is over the limit of {} MiB",
                MAX_EVENT_BYTES >> 20
            );
            self.line.extend_from_slice(line);
            let Some((ending, rest)) = rest.split_first() else { break };
            self.after_carriage_return = *ending == b'\r';
            *bytes = rest;
            if let Some(data) = self.end_line() {
                return Ok(Some(data));
            }
        }
        *bytes = &[];
        Ok(None)
    }

    /// The data of an event that the body ended in.
    pub(super) fn end(&mut self) -> Option<String> {
        self.end_line().or_else(|| self.end_line())
    }

    /// The body, if it was no event stream.
    pub(super) fn take_plain_body(&mut self) -> Option<String> {
        let body = String::from_utf8_lossy(&std::mem::take(&mut self.plain_body)).into_owned();
        Some(body).filter(|body| !body.trim().is_empty())
    }

    fn end_line(&mut self) -> Option<String> {
        let line = std::mem::take(&mut self.line);
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if line.is_empty() {
            return self.data.take().map(|data| String::from_utf8_lossy(&data).into_owned());
        }
        // A space after the colon and the line feeds between data lines are white space to JSON.
        if let Some(value) = line.strip_prefix(b"data:") {
            self.data.get_or_insert_default().extend(value.iter().chain(b"\n"));
            self.has_events = true;
            self.plain_body.clear();
        } else if !self.has_events && !is_other_field(line) {
            self.plain_body.extend(line.iter().chain(b"\n"));
        }
        None
    }
}

/// Whether a line is a comment, or a field that we have no use for.
fn is_other_field(line: &[u8]) -> bool {
    [":", "event:", "id:", "retry:"].iter().any(|field| line.starts_with(field.as_bytes()))
}
