//! Finds the JSON records in lines that a crash, an editor or a careless writer has been at.

use std::io::{self, BufRead};
use std::ops::ControlFlow;

use serde::de::IgnoredAny;

use super::input::Input;
use crate::lines::{Line, Lines, is_filler};
use crate::loose::{Loose, Loosely};

/// Far above any line seen in a recording, yet a bound on memory for a file with no line breaks.
const MAX_LINE_BYTES: u64 = 256 << 20;

pub(super) fn lines(input: &Input) -> io::Result<Lines<impl BufRead>> {
    Ok(Lines::new(input.read_from(0)?, MAX_LINE_BYTES))
}

/// Reads the next line, with its lone surrogates replaced.
pub(super) fn next_line<R: BufRead>(lines: &mut Lines<R>) -> io::Result<Option<Line<'_>>> {
    let mut line = lines.next()?;
    if let Some(line) = &mut line {
        sessionlog::Json::replace_lone_surrogates(&mut line.text);
    }
    Ok(line)
}

/// Shows `visit` the text of each record on the first lines, until it has seen enough.
pub(super) fn scan_start(input: &Input, mut visit: impl FnMut(&str) -> ControlFlow<()>) -> io::Result<()> {
    const START_LINES: u64 = 50;
    let mut lines = lines(input)?;
    while let Some(line) = next_line(&mut lines)?.filter(|line| line.number <= START_LINES) {
        if records::<bool>(&line).flatten().try_for_each(|record| visit(record.text)).is_break() {
            break;
        }
    }
    Ok(())
}

/// A JSON object on a line.
pub(super) struct Record<'a, T> {
    pub(super) value: T,
    pub(super) text: &'a str,
    /// Where it ends in the line's source bytes.
    pub(super) end: usize,
}

/// The objects on a line, and in place of each part that has to be dropped, the reason.
pub(super) fn records<'a, T: Loose<'a>>(
    line: &'a Line<'_>,
) -> impl Iterator<Item = Result<Record<'a, T>, String>> {
    let mut rest: &str = &line.text;
    let mut end = 0;
    let too_long = line.is_too_long.then(|| Err(format!("a line over {} MiB", MAX_LINE_BYTES >> 20)));
    too_long.into_iter().chain(std::iter::from_fn(move || {
        let start = rest.trim_start_matches(is_filler);
        let (value, len) = first_value(start)?;
        let (passed, after) = rest.split_at(rest.len() - start.len() + len);
        end += line.source_len(end, passed);
        rest = after;
        Some(value.map(|value| Record { value, text: &start[..len], end }))
    }))
}

/// The first value of `text` or why there is none, and how much of the text that accounts for.
fn first_value<'a, T: Loose<'a>>(text: &'a str) -> Option<(Result<T, String>, usize)> {
    let mut typed = serde_json::Deserializer::from_str(text).into_iter();
    if text.starts_with('{')
        && let Ok(Loosely(value)) = typed.next()?
    {
        return Some((Ok(value), typed.byte_offset()));
    }
    let mut untyped = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    Some(match untyped.next()? {
        // Valid, but too deep or with too large a number: the record is kept without being mapped.
        Ok(_) if text.starts_with('{') => (Ok(T::default()), untyped.byte_offset()),
        Ok(_) => (Err("a JSON value that is not an object".into()), untyped.byte_offset()),
        Err(error) => {
            // A crash leaves NULs after half a record, and a later run writes whole ones after those.
            let len = text.find('\0').unwrap_or(text.len());
            let part = text[..len].trim_end();
            let is_cut = serde_json::from_str::<IgnoredAny>(part).is_err_and(|error| error.is_eof());
            let cause = match is_cut {
                true => "an unfinished record".into(),
                false => format!("text that is not JSON at character {}", error.column()),
            };
            (Err(format!("{cause} ({} bytes)", part.len())), len)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loose::{Text, shapes};

    shapes! {
        struct Sample<'a> {
            "a" => text: Text<'a>,
        }
    }

    fn read(bytes: &[u8]) -> Vec<String> {
        let mut lines = Lines::new(bytes, MAX_LINE_BYTES);
        let mut found = Vec::new();
        while let Some(line) = next_line(&mut lines).unwrap() {
            found.extend(records::<Sample>(&line).map(|record| match record {
                Ok(record) => record.value.text.into_owned(),
                Err(cause) => format!("line {}: {cause}", line.number),
            }));
        }
        found
    }

    #[test]
    fn what_lies_between_records_is_skipped() {
        let bytes =
            "\u{feff}{\"a\":\"1\"}\r\n\n \n\0\0{\"a\":\"2\"}{\"a\":\"3\"}\0\n\u{feff}{\"a\":\"4\"}\u{1a}";
        assert_eq!(read(bytes.as_bytes()), ["1", "2", "3", "4"]);
    }

    #[test]
    fn only_the_unreadable_part_of_a_line_is_dropped() {
        let found = read(b"{\"a\":\"1\"}{\"a\":\"x\0\0{\"a\":\"2\"}\n[1]\n{oops}\n{\"a\":");
        let expected = [
            "1",
            "line 1: an unfinished record (7 bytes)",
            "2",
            "line 2: a JSON value that is not an object",
            "line 3: text that is not JSON at character 2 (6 bytes)",
            "line 4: an unfinished record (5 bytes)",
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn broken_characters_are_replaced_and_the_record_kept() {
        let found = read(br#"{"a":"\ud83d \uDE00 \ud83d\ud83d\ude00 \\ud83d \\\ud83d"}"#);
        assert_eq!(found, ["\u{fffd} \u{fffd} \u{fffd}😀 \\ud83d \\\u{fffd}"]);
        assert_eq!(read(b"{\"a\":\"x\xffy\"}"), ["x\u{fffd}y"]);
    }
}
