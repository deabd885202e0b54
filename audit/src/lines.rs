//! Text as it is really found on disk, one line at a time.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    /// JSON starts with an ASCII character, so UTF-16 shows even without a byte-order mark.
    fn of(start: &[u8]) -> Self {
        match start {
            [0xFF, 0xFE, ..] | [b'{' | b'[', 0, ..] => Self::Utf16Le,
            [0xFE, 0xFF, ..] | [0, b'{' | b'[', 0, 1..=0xFF, ..] => Self::Utf16Be,
            _ => Self::Utf8,
        }
    }

    /// The text, and whether anything in it had to be replaced by U+FFFD.
    fn decode(self, bytes: &[u8]) -> (Cow<'_, str>, bool) {
        let unit = match self {
            Self::Utf16Le => u16::from_le_bytes,
            Self::Utf16Be => u16::from_be_bytes,
            // The strict check is several times quicker than the lossy one.
            Self::Utf8 => match str::from_utf8(bytes) {
                Ok(text) => return (text.into(), false),
                Err(_) => return (String::from_utf8_lossy(bytes), true),
            },
        };
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        match String::from_utf16(&units) {
            Ok(text) => (text.into(), false),
            Err(_) => (String::from_utf16_lossy(&units).into(), true),
        }
    }
}

/// Reads UTF-8 or UTF-16 lines, holding no more than one in memory.
pub(crate) struct Lines<R> {
    reader: R,
    limit_bytes: u64,
    encoding: Option<Encoding>,
    bytes: Vec<u8>,
    count: u64,
    in_long_line: bool,
}

/// One line, with its line ending and any byte-order mark.
pub(crate) struct Line<'a> {
    /// Counted from 1.
    pub(crate) number: u64,
    pub(crate) text: Cow<'a, str>,
    /// The line as it is in the source.
    pub(crate) bytes: &'a [u8],
    /// Whether it was not valid in its encoding, so that `text` has replacement characters.
    pub(crate) is_lossy: bool,
    /// Whether this is only a piece of a line over the limit. Its `text` is then empty.
    pub(crate) is_too_long: bool,
    encoding: Encoding,
}

impl<R: BufRead> Lines<R> {
    /// `limit_bytes` does not count the line ending.
    pub(crate) fn new(reader: R, limit_bytes: u64) -> Self {
        Self { reader, limit_bytes, encoding: None, bytes: Vec::new(), count: 0, in_long_line: false }
    }

    pub(crate) fn next(&mut self) -> io::Result<Option<Line<'_>>> {
        let encoding = match self.encoding {
            Some(encoding) => encoding,
            None => *self.encoding.insert(Encoding::of(self.reader.fill_buf()?)),
        };
        let is_whole = self.fill(encoding)?;
        if self.bytes.is_empty() {
            return Ok(None);
        }
        self.count += u64::from(!self.in_long_line);
        let is_too_long = std::mem::replace(&mut self.in_long_line, !is_whole) || !is_whole;
        let (text, is_lossy) = encoding.decode(if is_too_long { &[] } else { &self.bytes });
        Ok(Some(Line { number: self.count, text, bytes: &self.bytes, is_lossy, is_too_long, encoding }))
    }

    /// Reads through the next line ending. Returns false if the limit came first.
    fn fill(&mut self, encoding: Encoding) -> io::Result<bool> {
        self.bytes.clear();
        let mut reader = (&mut self.reader).take((self.limit_bytes + 2) & !1);
        while read_through_newline(&mut reader, &mut self.bytes)? {
            // In UTF-16 the byte 0x0A is also half of many other characters.
            if encoding != Encoding::Utf8 && self.bytes.len() % 2 == 1 {
                reader.by_ref().take(1).read_to_end(&mut self.bytes)?;
            }
            let ending: &[u8] = match encoding {
                Encoding::Utf8 => b"\n",
                Encoding::Utf16Le => b"\n\0",
                Encoding::Utf16Be => b"\0\n",
            };
            if self.bytes.ends_with(ending) {
                return Ok(true);
            }
        }
        Ok(reader.limit() > 0)
    }
}

/// [`BufRead::read_until`] with a vectorised search. Returns whether there was a newline.
fn read_through_newline(reader: &mut impl BufRead, bytes: &mut Vec<u8>) -> io::Result<bool> {
    loop {
        let available = match reader.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            available => available?,
        };
        let newline = memchr::memchr(b'\n', available);
        let len = newline.map_or(available.len(), |at| at + 1);
        bytes.extend_from_slice(&available[..len]);
        reader.consume(len);
        if newline.is_some() || len == 0 {
            return Ok(newline.is_some());
        }
    }
}

impl Line<'_> {
    /// How many source bytes, from `start` on, became `text`.
    pub(crate) fn source_len(&self, start: usize, text: &str) -> usize {
        if self.encoding != Encoding::Utf8 {
            return text.encode_utf16().count() * 2;
        } else if !self.is_lossy {
            return text.len();
        }
        let (mut source_len, mut wanted) = (0, text.len());
        for chunk in self.bytes[start..].utf8_chunks() {
            if wanted <= chunk.valid().len() {
                break;
            }
            source_len += chunk.valid().len() + chunk.invalid().len();
            wanted = wanted.saturating_sub(chunk.valid().len() + char::REPLACEMENT_CHARACTER.len_utf8());
        }
        source_len + wanted
    }
}

/// The whole of a file of settings.
pub(crate) fn read_text(path: &std::path::Path) -> crate::Result<String> {
    let bytes = std::fs::read(path).map_err(|error| crate::Error::reading(path, error))?;
    decode(&bytes).ok_or_else(|| crate::Error::invalid("not valid UTF-8 or UTF-16").in_file(path))
}

/// Text without its byte-order mark. `None` if it is not valid.
pub(crate) fn decode(bytes: &[u8]) -> Option<String> {
    let (text, is_lossy) = Encoding::of(bytes).decode(bytes);
    (!is_lossy).then(|| text.trim_start_matches('\u{feff}').into())
}

/// White space, and what editors, crashes and `cat` leave between records: NULs, Ctrl-Z and
/// byte-order marks.
pub(crate) fn is_filler(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\0' | '\u{1a}' | '\u{feff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8], limit_bytes: u64) -> Vec<(u64, String)> {
        let mut lines = Lines::new(bytes, limit_bytes);
        let mut all = Vec::new();
        while let Some(line) = lines.next().unwrap() {
            all.push((
                line.number,
                if line.is_too_long { "too long".into() } else { line.text.into_owned() },
            ));
        }
        all
    }

    #[test]
    fn utf16_is_not_split_inside_a_character() {
        for text in ["\u{feff}{\u{10a}\u{a00}\u{a0a}\u{100}😀\r\nb", "{\"\u{100}\u{a01}\nb"] {
            let expected: Vec<_> = (1..).zip(text.split_inclusive('\n').map(String::from)).collect();
            for unit in [u16::to_le_bytes, u16::to_be_bytes] {
                assert_eq!(read(&text.encode_utf16().flat_map(unit).collect::<Vec<_>>(), 100), expected);
            }
        }
    }

    #[test]
    fn a_line_over_the_limit_comes_in_pieces_and_keeps_the_numbering() {
        let expected = [(1, "1234\n"), (2, "too long"), (2, "too long"), (3, "x")];
        assert_eq!(read(b"1234\n123456789\nx", 4), expected.map(|(number, text)| (number, text.into())));
    }

    #[test]
    fn positions_in_repaired_text_map_back_to_the_source() {
        let mut lines = Lines::new(&b"a\xff\xf0\x9fb}c\xffd}"[..], 100);
        let line = lines.next().unwrap().unwrap();
        let pieces: Vec<&str> = line.text.split_inclusive('}').collect();
        assert_eq!((line.source_len(0, pieces[0]), line.source_len(6, pieces[1])), (6, 4));
    }
}
