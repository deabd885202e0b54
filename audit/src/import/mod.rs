//! Brings other agents' transcripts into a store.
//!
//! A format's mapper turns records into drafts through a `Recorder`, without any I/O. A `Sink` writes
//! them, and in the same batch how far the file has been read, so an import can stop anywhere and go on.

mod atif;
mod batch;
mod claude;
mod codex;
mod detect;
mod events;
mod files;
mod header;
mod input;
mod job;
mod jsonl;
mod links;
mod oversize;
mod plan;
mod recorder;
mod repeats;
mod sink;
mod target;
mod writer;

use std::collections::HashMap;
use std::path::PathBuf;

use serde::Serialize;
use sessionlog::session::Parent;
use sessionlog::{SessionId, Store};

pub use self::detect::Format;
pub use self::events::append_events;
pub use self::files::{Found, find, usual_folders};
pub use self::input::Input;
use self::job::{Job, Warnings};
use self::links::Links;
use self::plan::{Transcript, in_import_order};
use self::repeats::Repeats;
use crate::observer::report_failure;
use crate::{Observer, Result};

/// What an import did to one session.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// The session.
    pub session_id: SessionId,
    /// What it came from.
    pub format: Format,
    /// The file.
    #[serde(skip)]
    pub path: PathBuf,
    /// How many events it gained.
    pub appended: u64,
    /// How many new records gave no event: duplicates, progress ticks and the unreadable ones.
    pub skipped: u64,
    /// How many parts of the file could not be read.
    pub unreadable: u64,
}

impl Imported {
    fn new(session_id: SessionId, format: Format) -> Self {
        Self { session_id, format, path: PathBuf::new(), appended: 0, skipped: 0, unreadable: 0 }
    }
}

/// What an import did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// For each file its own session, then those of the sub-agents inside it.
    pub sessions: Vec<Imported>,
    /// How many files in the folders were no transcripts.
    pub other_files: u64,
}

/// Imports transcripts one after another, and links those that belong together.
pub struct Importer {
    store: Store,
    claude_repeats: Repeats,
    links: Links,
    /// The session of the trajectory that refers to each file.
    referrers: HashMap<PathBuf, SessionId>,
}

impl Importer {
    /// An importer into `store`. Each session is synced when it is done, so `Written` durability will do.
    pub fn new(store: Store) -> Self {
        let (claude_repeats, links, referrers) = Default::default();
        Self { store, claude_repeats, links, referrers }
    }

    /// Appends whatever of these transcripts the store does not have yet.
    ///
    /// # Errors
    ///
    /// An input that is no transcript, or that fails, goes to the observer. What was appended until then stays.
    pub fn import(self, inputs: Vec<Input>, observer: &mut dyn Observer) -> Result<Report> {
        let mut found = Found::default();
        for input in inputs {
            if let Err(error) = found.add_named(input) {
                report_failure(observer, error)?;
            }
        }
        self.import_found(found, observer)
    }

    /// The same for what [`find`] found.
    ///
    /// # Errors
    ///
    /// As for [`import`](Self::import).
    pub fn import_found(mut self, found: Found, observer: &mut dyn Observer) -> Result<Report> {
        let mut report = Report { other_files: found.other_files, ..Report::default() };
        let transcripts = in_import_order(found.transcripts);
        let (mut done_bytes, total_bytes) = (0, transcripts.iter().map(Transcript::len_bytes).sum());
        for transcript in &transcripts {
            match self.import_one(transcript, observer, done_bytes, total_bytes) {
                Ok(sessions) => report.sessions.extend(sessions),
                Err(error) => report_failure(observer, error.in_file(transcript.path()))?,
            }
            done_bytes += transcript.len_bytes();
        }
        Ok(report)
    }

    fn import_one(
        &mut self,
        transcript: &Transcript,
        observer: &mut dyn Observer,
        done_bytes: u64,
        total_bytes: u64,
    ) -> Result<Vec<Imported>> {
        let Transcript { input, format, .. } = transcript;
        let mut header = transcript.header.clone();
        if let Some(referrer) = self.referrers.get(&transcript.real_path) {
            header.parent = Some(Parent::new(referrer));
        }
        // Only Claude Code repeats history across sessions without saying so.
        let mut own_repeats = Repeats::default();
        let mut job = Job {
            store: &self.store,
            format: *format,
            source: format!("{format}:{}", transcript.real_path.display()),
            observer,
            done_bytes,
            total_bytes,
            repeats: if *format == Format::ClaudeCode { &mut self.claude_repeats } else { &mut own_repeats },
            links: &mut self.links,
            sessions: Vec::new(),
            warnings: Warnings::default(),
        };
        match format {
            Format::ClaudeCode => claude::import(&mut job, header, input),
            Format::Codex => codex::import(&mut job, header, input),
            Format::Atif => atif::import(&mut job, header, input),
        }?;
        let Job { mut sessions, warnings, .. } = job;
        // The file's own session is finished last, so that it is complete only if its sub-agents are.
        sessions.rotate_right(1);
        for path in &transcript.references {
            self.referrers.insert(path.clone(), sessions[0].session_id.clone());
        }
        for warning in warnings.into_lines() {
            observer.warning(&format!("{}: {warning}", transcript.path().display()));
        }
        for session in &mut sessions {
            session.path = transcript.path().into();
        }
        Ok(sessions)
    }
}
