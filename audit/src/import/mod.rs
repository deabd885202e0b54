//! Brings other agents' transcripts into a store.
//!
//! Each agent has a module behind the `Agent` trait. It turns records into drafts through a `Recorder`, without
//! any I/O. A `Sink` writes them, and in the same batch which records they cover, so an import can stop anywhere
//! and go on.

mod agent;
mod atif;
mod batch;
mod claude;
mod codex;
mod copilot;
mod events;
mod files;
mod gemini;
mod header;
mod input;
mod job;
mod jsonl;
mod lane;
mod layout;
mod ledger;
mod links;
mod novelties;
mod opencode;
mod oversize;
mod pi;
mod placeholder;
mod plan;
mod recorder;
pub(crate) mod refresh;
mod repeats;
mod sink;
mod target;
mod writer;

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use sessionlog::session::Parent;
use sessionlog::{Claim, SessionId, Store};

pub use self::agent::Format;
pub(crate) use self::agent::folder as agent_folder;
pub use self::events::append_events;
pub use self::files::{Found, find, usual_folders};
pub use self::input::Input;
pub(crate) use self::input::read_side_file;
use self::job::{Job, Shared, Warnings};
pub use self::novelties::Novelty;
pub(crate) use self::placeholder::Placeholder;
use self::plan::{Transcript, in_import_order};
pub use self::refresh::outdated_files;
use self::repeats::Repeats;
use crate::observer::{report_failure, report_progress};
use crate::{Observer, Result};

/// How often an import that waits for another looks whether that has ended.
const CLAIM_INTERVAL: Duration = Duration::from_millis(20);
/// How many such looks go by before the user is told.
const QUIET_TRIES: u64 = 100;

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
    /// The session whose place it takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<SessionId>,
}

impl Imported {
    fn new(session_id: SessionId, format: Format, supersedes: Option<SessionId>) -> Self {
        Self { session_id, format, path: PathBuf::new(), appended: 0, skipped: 0, unreadable: 0, supersedes }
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
    /// What the importers were not written for.
    pub novelties: Vec<Novelty>,
    /// How many of the sessions an older importer read, which a [refresh](Importer::refresh) would read again.
    pub outdated_sessions: u64,
}

/// Imports transcripts one after another, and links those that belong together.
pub struct Importer {
    store: Store,
    shared: Shared,
    /// The session of the trajectory that refers to each file.
    referrers: HashMap<PathBuf, SessionId>,
    /// It is the last field, so that it is let go only once every session is closed.
    claim: Option<Claim>,
}

impl Importer {
    /// An importer into `store`. Every session is synced before the import returns, so `Written` durability will do.
    pub fn new(store: Store) -> Self {
        Self { store, shared: Shared::default(), referrers: HashMap::new(), claim: None }
    }

    /// Reads a file again if an older importer read it, into a session that supersedes the old one. The old one is
    /// archived and no longer counted. One with events of someone else's is left alone, with a warning.
    #[must_use]
    pub fn refresh(mut self, refresh: bool) -> Self {
        self.shared.refreshes = refresh;
        self
    }

    /// Appends whatever of these transcripts the store does not have yet. It first waits for any other import
    /// into the store to end.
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
        if transcripts.is_empty() {
            return Ok(report);
        }
        self.claim = Some(claim(&self.store, observer)?);
        self.shared.planned = transcripts.iter().map(|it| it.header.id.clone()).collect();
        let (mut done_bytes, total_bytes) = (0, transcripts.iter().map(Transcript::len_bytes).sum());
        for transcript in &transcripts {
            let span_bytes = done_bytes..done_bytes + transcript.len_bytes();
            done_bytes = span_bytes.end;
            match self.import_one(transcript, observer, span_bytes, total_bytes) {
                Ok(sessions) => report.sessions.extend(sessions),
                Err(error) => report_failure(observer, error.in_file(transcript.path()))?,
            }
        }
        self.shared.wait_for_closing();
        for (id, error) in self.shared.unclosed {
            report.sessions.retain(|session| session.session_id != id);
            report_failure(observer, error.at(&id))?;
        }
        report.novelties = self.shared.novelties.into_list();
        report.outdated_sessions = self.shared.outdated_count;
        Ok(report)
    }

    fn import_one(
        &mut self,
        transcript: &Transcript,
        observer: &mut dyn Observer,
        span_bytes: Range<u64>,
        total_bytes: u64,
    ) -> Result<Vec<Imported>> {
        let format = transcript.format;
        let mut header = transcript.header.clone();
        if let Some(referrer) = self.referrers.get(&transcript.real_path) {
            header.parent = Some(Parent::new(referrer));
        }
        let mut job = Job {
            store: &self.store,
            format,
            source: format!("{format}:{}", transcript.real_path.display()),
            observer,
            span_bytes,
            total_bytes,
            shared: &mut self.shared,
            own_repeats: Repeats::default(),
            sessions: Vec::new(),
            warnings: Warnings::default(),
            has_message: false,
        };
        format.agent().import(&mut job, header, &transcript.content()?)?;
        let Job { mut sessions, mut warnings, has_message, .. } = job;
        if !has_message && sessions.iter().any(|session| session.appended > 0) {
            warnings.other.push(format!("it was read as {format}, but holds no message"));
        }
        // The file's own session is finished last, so that it is complete only if its sub-agents are.
        sessions.rotate_right(1);
        for path in transcript.references() {
            self.referrers.insert(path, sessions[0].session_id.clone());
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

/// Waits until no other import runs. Two at once would each take history that both files hold for its own.
pub(crate) fn claim(store: &Store, observer: &mut dyn Observer) -> Result<Claim> {
    let mut tries = 0;
    loop {
        if let Some(claim) = store.try_claim("import")? {
            return Ok(claim);
        }
        tries += 1;
        if tries == QUIET_TRIES {
            observer.warning("waiting for another import into this store to end");
        }
        report_progress(observer, 0, 0)?;
        std::thread::sleep(CLAIM_INTERVAL);
    }
}
