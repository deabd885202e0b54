//! Finds the transcripts under some paths.

use std::path::{Path, PathBuf};

use super::Format;
use super::input::Input;
use super::plan::Transcript;
use crate::observer::{report_failure, report_progress};
use crate::{Error, Observer, Result};

const NO_TRANSCRIPT: &str = "not a Claude Code, Codex, pi, Gemini CLI or Copilot CLI transcript, an OpenCode export or an ATIF trajectory; or it is cut off in its first record";

/// Transcripts that are ready for [`Importer::import_found`](super::Importer::import_found).
#[derive(Default)]
pub struct Found {
    pub(super) transcripts: Vec<Transcript>,
    pub(super) other_files: u64,
}

/// Looks at each of these files, and at every file under each of these folders.
///
/// # Errors
///
/// A file that cannot be read, or that was named and is no transcript, goes to the observer.
pub fn find(paths: &[PathBuf], observer: &mut dyn Observer) -> Result<Found> {
    let mut found = Found::default();
    for path in paths {
        if path.is_dir() {
            found.add_folder(path, observer)?;
        } else if let Err(error) = open(path).and_then(|input| found.add_named(input)) {
            report_failure(observer, error)?;
        }
    }
    Ok(found)
}

fn open(path: &Path) -> Result<Input> {
    Input::file(path).map_err(|error| Error::reading(path, error))
}

impl Found {
    /// Whether there is nothing to import.
    pub fn is_empty(&self) -> bool {
        self.transcripts.is_empty()
    }

    pub(super) fn add_named(&mut self, input: Input) -> Result<()> {
        let path = input.path.clone();
        if let Some(advice) = advice(&path) {
            return Err(Error::UnknownFormat(advice.into()).in_file(&path));
        }
        if self.add(input)? { Ok(()) } else { Err(Error::UnknownFormat(NO_TRANSCRIPT.into()).in_file(&path)) }
    }

    fn add_folder(&mut self, folder: &Path, observer: &mut dyn Observer) -> Result<()> {
        let is_side_folder = |entry: &walkdir::DirEntry| {
            let is_subfolder = entry.depth() > 0 && entry.file_type().is_dir();
            is_subfolder && Format::ALL.iter().any(|format| format.agent().is_side_folder(entry.path()))
        };
        let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(|entry| !is_side_folder(entry)) {
            report_progress(observer, 0, 0)?;
            let is_transcript = match entry {
                Ok(entry) if entry.file_type().is_dir() => continue,
                Ok(entry) if could_be_json(entry.path()) => {
                    open(entry.path()).and_then(|input| self.add(input))
                }
                Ok(entry) => {
                    if let Some(advice) = advice(entry.path()) {
                        observer.warning(&format!("{}: {advice}", entry.path().display()));
                    }
                    Ok(false)
                }
                Err(error) => Err(Error::Read(error.into())),
            };
            match is_transcript {
                Ok(is_transcript) => self.other_files += u64::from(!is_transcript),
                Err(error) => report_failure(observer, error)?,
            }
        }
        Ok(())
    }

    /// Returns whether it is a transcript.
    fn add(&mut self, input: Input) -> Result<bool> {
        let path = input.path.clone();
        let transcript = Transcript::recognise(input).map_err(|error| error.in_file(&path))?;
        let is_transcript = transcript.is_some();
        self.transcripts.extend(transcript);
        Ok(is_transcript)
    }
}

fn advice(path: &Path) -> Option<&'static str> {
    Format::ALL.iter().find_map(|format| format.agent().advice(path))
}

/// Spares a folder's documents and binaries from being searched for a record, or matched by one that they quote.
fn could_be_json(path: &Path) -> bool {
    let is_named_so = || {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        [".json", ".jsonl", ".ndjson"].iter().any(|ending| name.trim_end_matches(".zst").ends_with(ending))
    };
    let starts_so = || {
        let mut start = [0; 4];
        let read =
            std::fs::File::open(path).and_then(|mut file| std::io::Read::read_exact(&mut file, &mut start));
        read.is_ok() && start.iter().find(|byte| byte.is_ascii_graphic()) == Some(&b'{')
    };
    path.is_file() && (is_named_so() || starts_so())
}

/// The folders on this machine where the known agents keep their sessions.
///
/// # Errors
///
/// If there is none.
pub fn usual_folders() -> Result<Vec<PathBuf>> {
    let folders = Format::ALL.iter().flat_map(|format| format.agent().usual_folders());
    let (present, absent): (Vec<_>, Vec<_>) = folders.partition(|it| it.is_dir());
    if present.is_empty() {
        let looked_in = crate::view::join(absent.iter().map(|path| path.to_string_lossy()), ", ");
        return Err(Error::NotFound(format!(
            "found none of the usual folders ({looked_in}): name a file or a folder"
        )));
    }
    Ok(present)
}
