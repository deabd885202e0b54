//! Brings a transcript that was compressed, indented or saved as one array back to a record on each line.

use std::io::{self, BufRead, Read};

use super::input::Input;
use super::jsonl;
use crate::lines::is_filler;
use crate::{Error, Result};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];
/// A few kilobytes can unpack to any size.
const MAX_UNPACKED_BYTES: u64 = 4 << 30;
/// What some versions of `opencode export` print before the document.
const STATUS_LINE: &str = "Exporting session";

impl Input {
    /// The input without its Zstandard compression, if it has that.
    pub(super) fn unpacked(&self) -> Result<Self> {
        let mut packed = self.read_from(0)?;
        if !packed.fill_buf()?.starts_with(&ZSTD_MAGIC) {
            return Ok(self.clone());
        }
        let broken = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("compressed with Zstandard, but damaged or cut off: {cause}"))
        };
        self.derive(|out| {
            let (mut len_bytes, mut buffer) = (0, vec![0; 64 << 10]);
            while !packed.fill_buf()?.is_empty() {
                let mut frame =
                    ruzstd::decoding::StreamingDecoder::new(&mut packed).map_err(|it| broken(&it))?;
                while let len @ 1.. = frame.read(&mut buffer).map_err(|it| broken(&it))? {
                    len_bytes += len as u64;
                    if len_bytes > MAX_UNPACKED_BYTES {
                        return Err(Error::invalid("it unpacks to more than the limit of 4 GiB"));
                    }
                    out.write_all(&buffer[..len])?;
                }
            }
            Ok(())
        })
    }

    /// The input with each object of a document, or of an array of them, on a line of its own.
    pub(super) fn as_lines(&self) -> Result<Self> {
        if !self.is_document()? {
            return Ok(self.clone());
        }
        self.derive(|out| {
            let (mut lines, mut splitter) = (jsonl::lines(self)?, Splitter::default());
            while let Some(line) = jsonl::next_line(&mut lines)? {
                if line.is_too_long {
                    return Err(Error::invalid(format!("line {} is over the limit of 256 MiB", line.number)));
                }
                out.write_all(splitter.push(&line.text).as_bytes())?;
            }
            Ok(())
        })
    }

    fn is_document(&self) -> io::Result<bool> {
        let mut lines = jsonl::lines(self)?;
        while let Some(line) = lines.next()? {
            let text = line.text.trim_matches(is_filler);
            let opens_array = |rest: &str| rest.is_empty() || rest.trim_start().starts_with('{');
            if !text.is_empty() {
                return Ok(text == "{"
                    || text.starts_with(STATUS_LINE)
                    || text.strip_prefix('[').is_some_and(opens_array));
            }
        }
        Ok(false)
    }
}

/// Follows JSON's nesting without parsing it, so that a document that is cut off loses only its last object.
#[derive(Default)]
struct Splitter {
    depth: u64,
    in_string: bool,
    is_escaped: bool,
}

impl Splitter {
    /// The next piece without its layout, and without what lies between the outermost objects.
    fn push(&mut self, text: &str) -> String {
        let mut kept = String::with_capacity(text.len());
        for c in text.chars() {
            if self.in_string {
                kept.push(c);
                self.in_string = self.is_escaped || c != '"';
                self.is_escaped = !self.is_escaped && c == '\\';
            } else if c == '{' {
                kept.push(c);
                self.depth += 1;
            } else if self.depth > 0 && !is_filler(c) {
                kept.push(c);
                self.in_string = c == '"';
                self.depth -= u64::from(c == '}');
                if self.depth == 0 {
                    kept.push('\n');
                }
            }
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines_of(text: &str) -> String {
        io::read_to_string(Input::bytes("x", text.into()).as_lines().unwrap().read_from(0).unwrap()).unwrap()
    }

    #[test]
    fn each_outermost_object_gets_a_line() {
        let expected = "{\"a\":[{\"b\":\"} \\\" \\\\\"}]}\n{}\n";
        assert_eq!(lines_of(r#"[{"a": [{"b": "} \" \\"}]}, {}]"#), expected);
        assert_eq!(lines_of("{\r\n  \"a\": [{\"b\": \"} \\\" \\\\\"}]\r\n}\r\n{\r\n}"), expected);
        assert_eq!(lines_of("Exporting session: ses_1\n{\n\"a\": 1,"), "{\"a\":1,");
    }

    #[test]
    fn lines_stay_as_they_are() {
        for text in ["{\"a\": 1}\n", "[warning] x\n{}"] {
            assert_eq!(lines_of(text), text);
        }
    }
}
