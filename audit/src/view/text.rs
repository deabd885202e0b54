//! Stored text and numbers in a form that is safe and quick to read.

use std::borrow::Cow;

use unicode_width::UnicodeWidthChar;

/// Whether a terminal could act on this character, or reorder the text around it.
fn is_active(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t'))
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}')
}

/// Spells out control characters other than newline and tab, so that they show and do nothing.
pub fn harmless(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        match c {
            // The Control Pictures block has a sign for each of these.
            '\0'..' ' if is_active(c) => safe.extend(char::from_u32(0x2400 + u32::from(c))),
            _ if is_active(c) => safe.extend(c.escape_unicode()),
            _ => safe.push(c),
        }
    }
    safe.into()
}

/// The start of `text` on one line of at most `columns`, ending in `…` if there was more.
pub fn one_line(text: &str, columns: usize) -> String {
    // Enough for any line, without walking megabytes to show eighty characters.
    let start = &text[..text.floor_char_boundary(columns.saturating_mul(64))];
    let mut line = harmless(&start.split_whitespace().collect::<Vec<_>>().join(" ")).into_owned();
    if start.len() < text.len() || width(&line) > columns {
        let mut used = 0;
        let cut = line.find(|c: char| {
            used += c.width().unwrap_or(0);
            used >= columns
        });
        line.truncate(cut.unwrap_or(line.len()));
        line.push('…');
    }
    line
}

pub fn width(text: &str) -> usize {
    text.chars().filter_map(char::width).sum()
}

/// `1234567` as `1,234,567`.
pub fn grouped(count: u64) -> String {
    let mut text = count.to_string();
    for at in (1..text.len().saturating_sub(2)).rev().step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// `1 call`, `2 calls`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_direction_overrides_are_spelled_out() {
        assert_eq!(harmless("a\u{1b}[2J\r\n\tb\r\u{9b}\u{202e}"), "a␛[2J\n\tb␍\\u{9b}\\u{202e}");
    }

    #[test]
    fn digits_are_grouped_in_threes() {
        assert_eq!(
            [0, 999, 1000, 123_456, 1_234_567].map(grouped),
            ["0", "999", "1,000", "123,456", "1,234,567"]
        );
    }

    #[test]
    fn a_line_is_cut_by_its_width_on_screen() {
        assert_eq!(one_line(" a\n\n b ", 3), "a b");
        assert_eq!(one_line("abcd", 3), "ab…");
        assert_eq!(one_line("語語語", 4), "語…");
    }
}
