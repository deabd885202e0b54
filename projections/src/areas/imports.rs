//! What an importer leaves beside the events that it maps.

use serde::{Deserialize, Serialize};

use crate::permissions::Need;
use crate::rules::Rules;
use crate::schema::{choices, records};
use crate::{CallId, Event, SessionId, SessionState, Sha256, TurnId};

/// How an imported session was made, and whether a newer import has taken its place. A fork has neither.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Provenance {
    /// What its importer said of it. The first release said nothing.
    pub description: Option<ImportDescribed>,
    /// The session that is counted in its place, for as long as that exists.
    pub superseded_by: Option<SessionId>,
}

choices! {
    /// What a recording shows of a call, where its result alone would mislead.
    pub enum ObservedStatus {
        /// Its result came while its command was still running.
        Running = "running",
        Succeeded = "succeeded",
        Failed = "failed",
        /// It has not started: it waits for an answer, or was refused or canceled first.
        NeverStarted = "never_started",
    }

    /// What was done to a file.
    pub enum FileAction { Added = "added", Edited = "edited", Deleted = "deleted" }
}

records! {
    /// Keeps a record of another agent's file that was not fully mapped. It has no effect.
    pub struct SourceRecord {
        /// The file's format.
        format: String => not_blank,
        /// The record's own type.
        #[read(or_default)] kind: String,
        /// The record.
        #[read(or_default body)] raw: String,
        ..
    }

    /// Sets how far the source has been read. It shares a batch with the events that it covers, so that an
    /// interrupted import goes on from the right place. A recording does not say when a call began, so the
    /// outcome of every open call becomes unknown.
    pub struct ImportProgressed {
        /// The file.
        source: String => not_blank,
        /// How much of it has been read.
        #[read(or_default)] offset: u64,
        /// The hash of that much, by which a rewritten file is told from a grown one.
        prefix_sha256: Sha256,
        ..
    }

    /// Says how the session was imported.
    pub struct ImportDescribed {
        /// The revision of the format's importer, which rises when it reads the same file better.
        revision: u64 => positive,
        ..
        /// The version of the agent that began the recording.
        agent_version: String,
        /// The name of the repository that the agent worked in.
        repository: String,
        /// Whether it is a sub-agent that is known only from its parent's progress records.
        from_progress: bool,
    }

    /// Names the records that its batch holds, for a source that is rewritten and so has no stable offsets.
    pub struct ImportCovered {
        /// The records, by keys made from the source's own ids.
        keys: Vec<String> => not_empty,
        ..
    }

    /// Says that another session holds a better import of the same recording, and is counted in this one's place.
    pub struct SessionSuperseded {
        /// That session.
        by: SessionId,
        ..
    }

    /// Adds what a recording shows of a call beyond its input and its result. Only the trail reads it.
    pub struct CallObserved {
        /// The call's turn.
        turn_id: TurnId,
        /// The call.
        call_id: CallId,
        ..
        /// The base of its relative paths, if that was not the main root.
        directory: String,
        /// What a script was seen to run, write and call.
        needs: Vec<Need>,
        /// How it stands, whatever its result says.
        status: Option<ObservedStatus>,
        /// The exit code of its command.
        exit_code: Option<i64>,
        /// The files that it changed.
        changes: Vec<FileChange>,
    }

    /// A change to one file.
    pub struct FileChange {
        /// The file, as the recording names it.
        path: String => not_blank,
        /// What was done to it.
        action: FileAction,
        ..
        /// The hunks of a unified diff.
        #[read(body)] diff: String,
    }
}

impl Rules for SourceRecord {}
impl Rules for ImportCovered {}
impl Rules for CallObserved {}

impl Rules for ImportDescribed {
    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.provenance.description = Some(self.clone());
    }
}

impl Rules for SessionSuperseded {
    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.provenance.superseded_by = Some(self.by.clone());
    }
}

impl Rules for ImportProgressed {
    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.import = Some(self.clone());
    }
}
