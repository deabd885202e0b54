//! The import of one file.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use sessionlog::{SessionId, Store};

use super::agent::Growth;
use super::input::{Input, Prefix};
use super::links::Links;
use super::novelties::Novelties;
use super::recorder::Mapped;
use super::repeats::Repeats;
use super::sink::Sink;
use super::target::Target;
use super::writer::Writer;
use super::{Format, Imported, jsonl};
use crate::loose::Loose;
use crate::observer::report_progress;
use crate::view::text::counted;
use crate::{Error, Observer, Result};

const MAX_LISTED_DROPS: usize = 20;
/// No record of any format is shorter.
const MIN_RECORD_BYTES: usize = 20;

/// What the files of one import share.
#[derive(Default)]
pub(super) struct Shared {
    pub(super) refreshes: bool,
    /// How many of the sessions that were met a refresh would read again.
    pub(super) outdated_count: u64,
    /// The sessions that the files are named for.
    pub(super) planned: HashSet<SessionId>,
    pub(super) links: Links,
    pub(super) novelties: Novelties,
    /// The last session, which is synced and closed while the next file is read.
    pub(super) closing: Option<(SessionId, Writer)>,
    /// The sessions that could not be closed, and why.
    pub(super) unclosed: Vec<(SessionId, Error)>,
    unmarked_copies: Repeats,
    listings: HashMap<PathBuf, Vec<PathBuf>>,
}

impl Shared {
    /// Call it before opening a session for writing, since that may be the one that is being closed.
    pub(super) fn wait_for_closing(&mut self) {
        if let Some((id, writer)) = self.closing.take()
            && let Err(error) = writer.finish()
        {
            self.unclosed.push((id, error));
        }
    }

    /// The files under a folder, down to `depth`. Links are not followed.
    pub(super) fn files_under(&mut self, folder: &Path, depth: usize) -> &[PathBuf] {
        self.listings.entry(folder.into()).or_insert_with(|| {
            let entries = walkdir::WalkDir::new(folder).max_depth(depth).into_iter().flatten();
            entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
        })
    }
}

/// What the sessions of one file share.
pub(super) struct Job<'a> {
    pub(super) store: &'a Store,
    pub(super) format: Format,
    /// `<format>:<path>`.
    pub(super) source: String,
    pub(super) observer: &'a mut dyn Observer,
    /// Where this file lies among the bytes of all files, and how many those are.
    pub(super) span_bytes: std::ops::Range<u64>,
    pub(super) total_bytes: u64,
    pub(super) shared: &'a mut Shared,
    /// What earlier versions of this file left in other sessions.
    pub(super) own_repeats: Repeats,
    pub(super) sessions: Vec<Imported>,
    pub(super) warnings: Warnings,
    pub(super) has_message: bool,
}

/// What was amiss in a file, in few enough lines to read.
#[derive(Default)]
pub(super) struct Warnings {
    listed: Vec<String>,
    unlisted_drops: u64,
    malformed_counts: u64,
    pub(super) other: Vec<String>,
}

impl Warnings {
    pub(super) fn drop_part(&mut self, line: u64, cause: &str) {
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
            self.listed.push(format!("in {records}, a token count is not a whole number and counts as 0"));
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

    /// Whether the record that this one follows has been read. `None` if it does not say which that is.
    fn follows_known_record(&self, _record: &Self::Record<'_>) -> Option<bool> {
        None
    }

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
        // A crash can leave NULs as padding, or in the place of records. Only a later record can tell which.
        let mut nuls_on_line = None;
        while let Some(line) = jsonl::next_line(&mut lines)? {
            let is_new = prefix.len_bytes + line.bytes.len() as u64 > stored_offset;
            let mut done = 0;
            if is_new && has_run_of_nuls(&line.text) {
                nuls_on_line.get_or_insert(line.number);
            }
            for record in jsonl::records::<R::Record<'_>>(&line) {
                match record {
                    Ok(record) => {
                        prefix.extend(&line.bytes[done..record.end]);
                        done = record.end;
                        if let Some(number) = nuls_on_line
                            && let Some(is_linked) = reader.follows_known_record(&record.value)
                        {
                            nuls_on_line = None;
                            if !is_linked {
                                reader.sink().count_unreadable();
                                self.warnings.drop_part(number, "a record that NULs have overwritten");
                            }
                        }
                        reader.read(self, record.value, record.text, &prefix)?;
                    }
                    Err(cause) if is_new => {
                        reader.sink().count_unreadable();
                        self.warnings.drop_part(line.number, &cause);
                        nuls_on_line.take_if(|number| *number == line.number);
                    }
                    Err(_) => {}
                }
            }
            prefix.extend(&line.bytes[done..]);
            self.report_progress(prefix.len_bytes)?;
        }
        if let Some(number) = nuls_on_line {
            self.warnings.other.push(format!("line {number}: a run of NULs may have overwritten a record"));
        }
        Ok(())
    }

    pub(super) fn report_progress(&mut self, read_bytes: u64) -> Result<()> {
        // A file that was unpacked is longer than its span.
        let done_bytes = self.span_bytes.end.min(self.span_bytes.start + read_bytes);
        report_progress(self.observer, done_bytes, self.total_bytes)
    }

    /// Takes note of what the user should hear about a new record.
    pub(super) fn note_oddities(&mut self, mapped: &Mapped, kind: &str) {
        self.warnings.malformed_counts += u64::from(mapped.has_malformed_count);
        let fields = mapped.unknown_fields.iter().map(|(name, _)| &**name);
        for shape in fields.chain(mapped.is_unknown.then_some(kind)) {
            self.shared.novelties.note_shape(self.format, shape);
        }
    }

    pub(super) fn repeats(&mut self) -> &mut Repeats {
        if self.format.profile().has_unmarked_copies {
            &mut self.shared.unmarked_copies
        } else {
            &mut self.own_repeats
        }
    }

    /// Makes known the stored sessions whose history the target may repeat.
    pub(super) fn load_repeats(&mut self, target: &Target, workspace: &str) -> Result<()> {
        let (store, format) = (self.store, self.format);
        if format.profile().growth == Growth::Appended {
            for id in &target.earlier {
                self.repeats().load(store, id, format);
            }
        }
        if format.profile().has_unmarked_copies {
            self.repeats().load_workspace(store, workspace, format)?;
        }
        Ok(())
    }
}

fn has_run_of_nuls(line: &str) -> bool {
    let first = memchr::memchr(0, line.as_bytes());
    first.is_some_and(|at| memchr::memmem::find(&line.as_bytes()[at..], &[0; MIN_RECORD_BYTES]).is_some())
}
