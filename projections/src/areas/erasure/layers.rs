//! Looks through escapes and colour codes, and overwrites text without breaking the JSON around it.

use std::ops::Range;

use serde::de::IgnoredAny;

/// JSON inside JSON, in a tool's output, in a record of an import, is as deep as real text goes.
const MAX_LAYERS: usize = 5;

/// Bytes to overwrite.
#[derive(Debug, Clone)]
pub(super) struct Mark {
    pub(super) range: Range<usize>,
    /// Whether they are a number in JSON, which has to stay one.
    pub(super) is_number: bool,
}

impl Mark {
    pub(super) fn text(range: Range<usize>) -> Self {
        Self { range, is_number: false }
    }

    pub(super) fn apply(&self, bytes: &mut [u8]) {
        let bytes = &mut bytes[self.range.clone()];
        bytes.fill(if self.is_number { b' ' } else { b'*' });
        if let Some(first) = bytes.first_mut().filter(|_| self.is_number) {
            *first = b'0';
        }
    }
}

type Find<'a> = &'a mut dyn FnMut(&str) -> Vec<Range<usize>>;

/// Shows `visit` a text, and each form that it takes without its escapes and colour codes.
pub fn visit_layers(text: &str, visit: &mut dyn FnMut(&str)) {
    marks(text, &mut |layer| {
        visit(layer);
        Vec::new()
    });
}

/// What to overwrite in `text`, so that `find` finds nothing in any layer of it.
pub(super) fn marks(text: &str, find: Find<'_>) -> Vec<Mark> {
    marks_within(text, find, MAX_LAYERS)
}

fn marks_within(text: &str, find: Find<'_>, layers_left: usize) -> Vec<Mark> {
    let mut found = find(text);
    let has_escapes = |text: &str| layers_left > 1 && memchr::memchr2(b'\\', 0x1b, text.as_bytes()).is_some();
    if found.is_empty() && !has_escapes(text) {
        return Vec::new();
    }
    let mut deeper = |span: Range<usize>, decoded: &Decoded| {
        let marks = if decoded.steps.is_empty() {
            Vec::new()
        } else {
            marks_within(&decoded.text, find, layers_left - 1)
        };
        let moved = |mark: Mark| Mark { range: shift(decoded.source_range(mark.range), span.start), ..mark };
        marks.into_iter().map(moved).collect::<Vec<_>>()
    };
    if !is_json(text) {
        let inner = if has_escapes(text) { deeper(0..text.len(), &Decoded::of(text)) } else { Vec::new() };
        return found.into_iter().map(Mark::text).chain(inner).collect();
    }
    found.sort_by_key(|range| range.start);
    let (mut marks, mut found) = (Vec::new(), merged(found).into_iter().peekable());
    for token in tokens(text) {
        let content = &text[token.range.clone()];
        let decoded = if content.contains('\\') { Decoded::of(content) } else { Decoded::default() };
        // Only what lies in a value or a key is overwritten, and an escape goes whole or not at all.
        while let Some(range) = found.peek().filter(|range| range.start < token.range.end).cloned() {
            let (start, end) = (range.start.max(token.range.start), range.end.min(token.range.end));
            if start < end && token.is_number {
                marks.push(token.clone());
            } else if start < end {
                let inside = start - token.range.start..end - token.range.start;
                marks.push(Mark::text(shift(decoded.whole_escapes(inside), token.range.start)));
            }
            if found.next_if(|range| range.end <= token.range.end).is_none() {
                break;
            }
        }
        // These come later, so that a number in inner JSON ends as a number.
        if has_escapes(content) {
            marks.extend(deeper(token.range, &decoded));
        }
    }
    marks
}

fn shift(range: Range<usize>, by: usize) -> Range<usize> {
    range.start + by..range.end + by
}

fn merged(sorted: Vec<Range<usize>>) -> Vec<Range<usize>> {
    let mut merged: Vec<Range<usize>> = Vec::new();
    for range in sorted {
        match merged.last_mut().filter(|last| last.end >= range.start) {
            Some(last) => last.end = last.end.max(range.end),
            None => merged.push(range),
        }
    }
    merged
}

pub(super) fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[', '"']) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// The numbers of valid JSON, and its strings without their quotes.
pub(super) fn tokens(json: &str) -> impl Iterator<Item = Mark> {
    let (bytes, mut at) = (json.as_bytes(), 0);
    std::iter::from_fn(move || {
        at += bytes[at..].iter().position(|byte| matches!(byte, b'"' | b'-' | b'0'..=b'9'))?;
        let start = at;
        if bytes[at] != b'"' {
            at += bytes[at..].iter().take_while(|byte| b"+-.0123456789Ee".contains(byte)).count();
            return Some(Mark { range: start..at, is_number: true });
        }
        at += 1;
        while *bytes.get(at)? != b'"' {
            at += if bytes[at] == b'\\' { 2 } else { 1 };
        }
        at += 1;
        Some(Mark::text(start + 1..at - 1))
    })
}

/// Text without one layer of JSON's escapes, and without colour codes.
#[derive(Default)]
struct Decoded {
    text: String,
    /// For each escape, where it is in the source and where its character is in `text`.
    steps: Vec<(Range<usize>, Range<usize>)>,
}

impl Decoded {
    fn of(source: &str) -> Self {
        let (mut decoded, mut done, mut at) = (Self::default(), 0, 0);
        while let Some(gap) = memchr::memchr2(b'\\', 0x1b, &source.as_bytes()[at..]) {
            at += gap;
            let Some((len, character)) = escape(&source[at..]) else {
                at += 1;
                continue;
            };
            decoded.text.push_str(&source[done..at]);
            let start = decoded.text.len();
            decoded.text.extend(character);
            decoded.steps.push((at..at + len, start..decoded.text.len()));
            at += len;
            done = at;
        }
        decoded.text.push_str(&source[done..]);
        decoded
    }

    fn source_range(&self, range: Range<usize>) -> Range<usize> {
        let after = |step_count: usize, offset: usize| match step_count.checked_sub(1) {
            Some(last) => self.steps[last].0.end + offset.saturating_sub(self.steps[last].1.end),
            None => offset,
        };
        // A colour code at either edge stays outside.
        let before_start = self.steps.partition_point(|(_, place)| place.end <= range.start);
        let before_end = self.steps.partition_point(|(_, place)| place.start < range.end);
        after(before_start, range.start)..after(before_end, range.end)
    }

    /// Widens a range of the source, so that it cuts no escape in two.
    fn whole_escapes(&self, range: Range<usize>) -> Range<usize> {
        let around = |offset: usize| {
            let step = self.steps.get(self.steps.partition_point(|(place, _)| place.end <= offset));
            step.map(|(place, _)| place).filter(|place| place.start < offset)
        };
        around(range.start).map_or(range.start, |place| place.start)
            ..around(range.end).map_or(range.end, |place| place.end)
    }
}

/// The length of the escape that `text` starts with, and its character unless it is a colour code.
fn escape(text: &str) -> Option<(usize, Option<char>)> {
    if let Some(rest) = text.strip_prefix("\x1b[") {
        let len = rest.bytes().take_while(|byte| matches!(byte, b'0'..=b'9' | b';')).count();
        return rest[len..].starts_with(['m', 'K']).then_some((len + 3, None));
    }
    let unit = |at: usize| {
        let digits = text
            .get(at..at + 6)?
            .strip_prefix("\\u")
            .filter(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        u16::from_str_radix(digits, 16).ok()
    };
    let character = match text.strip_prefix('\\')?.bytes().next()? {
        b'u' => {
            let character = char::decode_utf16([unit(0)?].into_iter().chain(unit(6))).next()?;
            let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
            return Some((6 * character.len_utf16(), Some(character)));
        }
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'b' => '\x08',
        b'f' => '\x0c',
        byte @ (b'"' | b'\\' | b'/') => byte.into(),
        _ => return None,
    };
    Some((2, Some(character)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_overwritten_and_json_stays_valid() {
        let cases = [
            ("a pé/\"😀 b", "pé/\"😀", "a ********* b"),
            (r#"{"k":"a p\u00e9\/\"\ud83d\ude00 b"}"#, "pé/\"😀", r#"{"k":"a *********************** b"}"#),
            (r#"{"k":"{\"j\":\"a\\nb\"}"}"#, "a\nb", r#"{"k":"{\"j\":\"*****\"}"}"#),
            (r#"log: "a\nb"."#, "a\nb", r#"log: "****"."#),
            (r#"["x\nope"]"#, "nope", r#"["x*****"]"#),
            (r#"{"pin":912345,"in":"{\"pin\":1234}"}"#, "1234", r#"{"pin":0     ,"in":"{\"pin\":0   }"}"#),
            (r#"{"ab":true,"c":"de"}"#, r#"b":true,"c":"d"#, r#"{"a*":true,"*":"*e"}"#),
            ("\x1b[1mhun\x1b[mter\x1b[K2", "hunter", "\x1b[1m*********\x1b[K2"),
        ];
        for (text, secret, expected) in cases {
            let mut bytes = text.as_bytes().to_vec();
            let mut find =
                |text: &str| text.match_indices(secret).map(|(at, _)| at..at + secret.len()).collect();
            marks(text, &mut find).iter().for_each(|mark| mark.apply(&mut bytes));
            assert_eq!(String::from_utf8(bytes).unwrap(), expected);
        }
    }
}
