//! The import of one file.

use sessionlog::Store;

use super::input::{Input, Prefix};
use super::links::Links;
use super::repeats::Repeats;
use super::sink::Sink;
use super::target::Target;
use super::{Format, Imported, jsonl};
use crate::loose::Loose;
use crate::observer::report_progress;
use crate::view::text::counted;
use crate::{Observer, Result};

const MAX_LISTED_DROPS: usize = 20;

/// What the sessions of one file share.
pub(super) struct Job<'a> {
    pub(super) store: &'a Store,
    pub(super) format: Format,
    /// `<format>:<path>`.
    pub(super) source: String,
    pub(super) observer: &'a mut dyn Observer,
    /// The size of the files before this one, and of all.
    pub(super) done_bytes: u64,
    pub(super) total_bytes: u64,
    pub(super) repeats: &'a mut Repeats,
    pub(super) links: &'a mut Links,
    pub(super) sessions: Vec<Imported>,
    pub(super) warnings: Warnings,
}

/// What was amiss in a file, in few enough lines to read.
#[derive(Default)]
pub(super) struct Warnings {
    listed: Vec<String>,
    unlisted_drops: u64,
    pub(super) malformed_counts: u64,
    pub(super) other: Vec<String>,
}

impl Warnings {
    fn drop_part(&mut self, line: u64, cause: &str) {
        if self.listed.len() < MAX_LISTED_DROPS {
            self.listed.push(format!("line {line}: {cause} was dropped"));
        } else {
            self.unlisted_drops += 1;
        }
    }

    pub(super) fn into_lines(mut self) -> Vec<String> {
        if self.unlisted_drops > 0 {
            self.listed.push(format!("dropped {}", counted(self.unlisted_drops, "more unreadable part")));
        }
        if self.malformed_counts > 0 {
            let records = counted(self.malformed_counts, "record");
            self.listed.push(format!(
                "in {records}, a token count is not written as a whole number and counts as 0"
            ));
        }
        [self.other, self.listed].concat()
    }
}

/// Takes the records of a JSONL file to their sessions.
pub(super) trait RecordReader {
    type Record<'a>: Loose<'a>;

    fn read<'a>(
        &mut self,
        job: &mut Job<'_>,
        record: Self::Record<'a>,
        text: &'a str,
        prefix: &Prefix,
    ) -> Result<()>;

    /// The sink of the file's own session.
    fn sink(&mut self) -> &mut Sink;
}

impl Job<'_> {
    /// Reads the whole file, also what is stored already: the mappers need it to understand the rest.
    pub(super) fn read_jsonl<R: RecordReader>(&mut self, input: &Input, reader: &mut R) -> Result<()> {
        let stored_offset = reader.sink().stored_offset();
        if !input.continues_after(stored_offset)? {
            return Ok(());
        }
        let mut lines = jsonl::lines(input)?;
        let mut prefix = Prefix::default();
        while let Some(line) = jsonl::next_line(&mut lines)? {
            let is_new = prefix.len_bytes + line.bytes.len() as u64 > stored_offset;
            let mut done = 0;
            for record in jsonl::records::<R::Record<'_>>(&line) {
                match record {
                    Ok(record) => {
                        prefix.extend(&line.bytes[done..record.end]);
                        done = record.end;
                        reader.read(self, record.value, record.text, &prefix)?;
                    }
                    Err(cause) if is_new => {
                        reader.sink().count_unreadable();
                        self.warnings.drop_part(line.number, &cause);
                    }
                    Err(_) => {}
                }
            }
            prefix.extend(&line.bytes[done..]);
            report_progress(self.observer, self.done_bytes + prefix.len_bytes, self.total_bytes)?;
        }
        Ok(())
    }

    /// Makes known the stored sessions whose history the target may repeat.
    pub(super) fn load_repeats(&mut self, target: &Target, workspace: &str) -> Result<()> {
        if self.format != Format::Atif {
            target.earlier.iter().for_each(|id| self.repeats.load(self.store, id, self.format));
        }
        if self.format == Format::ClaudeCode {
            self.repeats.load_workspace(self.store, workspace, self.format)?;
        }
        Ok(())
    }
}
