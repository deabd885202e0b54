//! What a session has seen of files, so that it notices when something else changes one.
//!
//! The host supplies canonical absolute paths, and holds its own lock from a check to its write.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::artifacts::{BlobRef, Content};
use crate::calls::ToolExecEnd;
use crate::refusal::ensure;
use crate::rules::Rules;
use crate::schema::{choices, records};
use crate::{CallId, Event, Kind, Payload, Projection, Seq, Timestamp, TurnId};

choices! {
    /// What a line of a diff is.
    pub enum DiffKind { Context = "context", Delete = "delete", Insert = "insert", Skip = "skip" }

    /// What a call looked at.
    pub enum ResourceKind { FileContent = "file_content", DirEntries = "dir_entries" }
}

records! {
    /// Tells one state of a file from another.
    pub struct Signature {
        /// Its size in bytes.
        #[read(or_default)] size: u64,
        /// When it was last modified, in nanoseconds since 1970.
        #[read(or_default)] mtime_ns: i64,
        ..
        /// A hash of its content.
        hash: String,
    }

    /// Sets the session's baseline for a file, or without a signature removes it.
    pub struct FileRead {
        /// The file.
        path: String => not_blank,
        ..
        /// Its state. Absent if it is missing.
        sig: Option<Signature>,
        /// What was read.
        content: Option<Content>,
    }

    /// Sets the session's baseline for a file, and counts it as modified.
    pub struct FileWritten {
        /// The file.
        path: String => not_blank,
        /// Its new state.
        sig: Signature,
        ..
    }

    /// Removes the session's baseline for a file, and counts it as modified.
    pub struct FileDeleted {
        /// The file.
        path: String => not_blank,
        ..
    }

    /// Records, for the audit, that a turn's writes were undone. It has no effect.
    pub struct WorkspaceWriteRestored {
        /// The turn that wrote.
        source_turn_id: TurnId,
        /// What was undone.
        restores: Vec<Restore> => not_empty,
        ..
    }

    /// A write that was undone.
    pub struct Restore {
        /// The call that wrote.
        call_id: CallId,
        /// The file.
        path: String => not_blank,
        ..
        /// Whether it existed before the write.
        existed_before: bool,
    }

    /// A file that a call wrote, with what it takes to undo that.
    pub struct Write {
        /// The file.
        path: String => not_blank,
        ..
        /// Its new state. With this, the write counts as a `file_written`.
        sig: Option<Signature>,
        /// Whether it existed before.
        existed: bool,
        /// Its content before.
        before: String,
        /// The same, if it is large.
        before_blob: Option<BlobRef>,
        /// Whether `before` is cut short.
        before_truncated: bool,
        /// Its permission bits.
        mode: u32,
        /// The change, for display.
        diff_preview: Option<DiffPreview>,
    }

    /// A change, for display. If it has lines, its start lines are not both 0.
    pub struct DiffPreview {
        ..
        /// Where it starts in the old file.
        old_start_line: u64,
        /// Where it starts in the new one.
        new_start_line: u64,
        /// Its lines.
        ops: Vec<DiffLine>,
    }
    valid |it| {
        let placed = it.ops.is_empty() || it.old_start_line > 0 || it.new_start_line > 0;
        ensure!(placed, Invalid, "the start lines must not both be 0");
    }

    /// A line of a diff.
    pub struct DiffLine {
        /// What it is.
        kind: DiffKind,
        /// Its text.
        #[read(or_default)] text: String,
        ..
    }

    /// A file or directory that a call looked at. Its lines lie in order and within the total.
    pub struct ObservedResource {
        /// What was looked at.
        kind: ResourceKind,
        /// Its path.
        path: String => not_blank,
        /// Its version.
        version: String => not_blank,
        ..
        /// Its state. With this, reading a file counts as a `file_read`.
        sig: Option<Signature>,
        /// Its condition, in the host's words.
        state: String,
        /// Whether all of it was seen.
        complete: bool,
        /// The first line seen.
        start_line: u64,
        /// The last line seen.
        end_line: u64,
        /// How many lines it has.
        total_lines: u64,
    }
    valid |it| {
        let in_order = it.end_line == 0 || (1..=it.end_line).contains(&it.start_line);
        let within = it.total_lines == 0 || it.start_line.max(it.end_line) <= it.total_lines;
        ensure!(in_order && within, Invalid, "needs 1 <= start_line <= end_line <= total_lines");
    }
}

impl Rules for FileRead {}
impl Rules for FileWritten {}
impl Rules for FileDeleted {}
impl Rules for WorkspaceWriteRestored {}

impl Signature {
    /// Whether two signatures are of the same content: by hash if both have one, else by size and time.
    pub fn matches(&self, other: &Self) -> bool {
        if self.hash.is_empty() || other.hash.is_empty() {
            (self.size, self.mtime_ns) == (other.size, other.mtime_ns)
        } else {
            self.hash == other.hash
        }
    }
}

/// A session's latest write or deletion of a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileChange {
    /// The event that recorded it.
    pub sequence: Seq,
    /// When that was.
    pub at: Timestamp,
    /// The file's new state, or `None` if it was deleted.
    pub sig: Option<Signature>,
}

impl FileChange {
    /// Whether it accounts for the file being as it is now, or missing.
    #[doc(hidden)]
    pub fn explains(&self, current: Option<&Signature>) -> bool {
        match (&self.sig, current) {
            (Some(written), Some(current)) => written.matches(current),
            (written, current) => written.is_none() && current.is_none(),
        }
    }
}

/// What a session has seen of files, by path. Folded on demand. Clearing and forking empty it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Files {
    /// Each file's state when the session last read or wrote it.
    pub baselines: BTreeMap<String, Signature>,
    /// The files that it has read, with their content if that was recorded.
    pub read: BTreeMap<String, Option<Content>>,
    /// The files that it has written or deleted.
    pub modified: BTreeMap<String, FileChange>,
}

impl Files {
    /// The modified files, newest first.
    pub fn recent_changes(&self) -> impl Iterator<Item = (&str, &FileChange)> {
        let mut changes: Vec<_> =
            self.modified.iter().map(|(path, change)| (path.as_str(), change)).collect();
        changes.sort_by_key(|(_, change)| Reverse(change.sequence));
        changes.into_iter()
    }

    fn set_baseline(&mut self, path: &str, sig: Option<&Signature>) {
        match sig {
            Some(sig) => _ = self.baselines.insert(path.into(), sig.clone()),
            None => _ = (self.baselines.remove(path), self.read.remove(path)),
        }
    }

    fn note_read(&mut self, path: &str, sig: Option<&Signature>, content: Option<&Content>) {
        self.read.insert(path.into(), content.cloned());
        self.set_baseline(path, sig);
    }

    fn note_change(&mut self, path: &str, sig: Option<&Signature>, event: &Event) {
        self.set_baseline(path, sig);
        self.modified
            .insert(path.into(), FileChange { sequence: event.sequence, at: event.time, sig: sig.cloned() });
    }

    fn note_result(&mut self, result: &ToolExecEnd, event: &Event) {
        let reads = result.observed_resources.iter().filter(|it| it.kind == ResourceKind::FileContent);
        for read in reads.filter(|read| read.sig.is_some()) {
            self.note_read(&read.path, read.sig.as_ref(), None);
        }
        for write in
            result.write_mutation.iter().chain(&result.write_mutations).filter(|write| write.sig.is_some())
        {
            self.note_change(&write.path, write.sig.as_ref(), event);
        }
    }
}

impl Projection for Files {
    const NAME: &str = "sessionlog-files";
    const VERSION: u32 = 1;
    const SNAPSHOT: bool = false;

    fn apply(&mut self, event: &Event) {
        match &event.payload {
            Payload::FileRead(read) => self.note_read(&read.path, read.sig.as_ref(), read.content.as_ref()),
            Payload::FileWritten(written) => self.note_change(&written.path, Some(&written.sig), event),
            Payload::FileDeleted(deleted) => self.note_change(&deleted.path, None, event),
            Payload::ToolExecEnd(result) => self.note_result(result, event),
            Payload::SessionCleared(_) | Payload::SessionForked(_) => *self = Self::default(),
            _ => {}
        }
    }

    fn wants(kind: Kind) -> bool {
        use Kind::*;
        matches!(kind, FileRead | FileWritten | FileDeleted | ToolExecEnd | SessionCleared | SessionForked)
    }
}
