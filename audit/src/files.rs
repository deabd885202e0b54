//! Which files were changed, and by which calls.

use std::collections::BTreeMap;

use serde::Serialize;
use sessionlog::imports::{FileAction, FileChange};
use sessionlog::{CallId, Seq, SessionId, Timestamp};

use crate::calls::{Call, Outcome, walk};
use crate::{Observer, Result, Scope};

/// Which files to list. Only the changes of known file tools are seen, and not what a shell command writes.
#[derive(Debug, Clone, Default)]
pub struct Query {
    path: Option<String>,
    has_diffs: bool,
}

/// A file and what was done to it.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct File {
    /// Its path: in full, if its session has a workspace.
    pub path: String,
    /// How many changes it had.
    pub changes: usize,
    /// The session of the latest.
    pub last_session_id: SessionId,
    /// The changes, oldest first.
    pub calls: Vec<Change>,
}

/// One call's change to one file.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The session.
    pub session_id: SessionId,
    /// The event that declared the call.
    pub sequence: Seq,
    /// When that was.
    #[serde(serialize_with = "crate::view::time_as_json")]
    pub time: Timestamp,
    /// The call.
    pub call_id: CallId,
    /// Its tool.
    pub tool: String,
    /// How it ended. Unless it succeeded, the change may not have been made.
    pub outcome: Outcome,
    /// What it did. A file that was written whole counts as added, unless the recording knows better.
    pub action: FileAction,
    /// How many lines the diff adds.
    pub lines_added: usize,
    /// How many it removes.
    pub lines_removed: usize,
    /// The hunks of a unified diff, if they were asked for. They have line numbers if the recording has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl Change {
    pub(crate) fn new(session_id: &SessionId, call: &Call, change: &FileChange) -> Self {
        let count = |sign| change.diff.lines().filter(|line| line.starts_with(sign)).count();
        Self {
            session_id: session_id.clone(),
            sequence: call.sequence,
            time: call.time,
            call_id: call.call_id.clone(),
            tool: call.tool.clone(),
            outcome: call.outcome,
            action: change.action,
            lines_added: count('+'),
            lines_removed: count('-'),
            diff: None,
        }
    }
}

impl Query {
    /// Every changed file.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only this file, or those in this folder. A relative path may stand anywhere in theirs.
    pub fn path(self, path: &str) -> Self {
        Self {
            path: Some(path.replace('\\', "/").trim_start_matches("./").trim_end_matches('/').into()),
            ..self
        }
    }

    /// Includes each change's diff.
    pub fn diffs(self, has_diffs: bool) -> Self {
        Self { has_diffs, ..self }
    }

    fn matches(&self, path: &str) -> bool {
        let Some(wanted) = &self.path else { return true };
        let path = format!("{}/", path.replace('\\', "/"));
        path.starts_with(&format!("{wanted}/"))
            || (!wanted.starts_with('/') && path.contains(&format!("/{wanted}/")))
    }

    /// The files, the most recently changed first.
    ///
    /// # Errors
    ///
    /// As for [`Scope::for_each`].
    pub fn run(&self, scope: &Scope, observer: &mut dyn Observer) -> Result<Vec<File>> {
        let mut by_path = BTreeMap::<String, Vec<Change>>::new();
        walk::for_each(scope, observer, |session, _, calls| {
            for call in &calls {
                for change in call.changes().into_iter().filter(|change| self.matches(&change.path)) {
                    let counted = Change::new(session.id(), call, &change);
                    let diff = self.has_diffs.then_some(change.diff);
                    by_path.entry(change.path).or_default().push(Change { diff, ..counted });
                }
            }
            Ok(())
        })?;
        let file = |(path, mut calls): (String, Vec<Change>)| {
            calls.sort_by_key(|change| change.time);
            Some(File {
                path,
                changes: calls.len(),
                last_session_id: calls.last()?.session_id.clone(),
                calls,
            })
        };
        let mut files: Vec<File> = by_path.into_iter().filter_map(file).collect();
        files.sort_by_key(|file| std::cmp::Reverse(file.calls.last().map(|change| change.time)));
        Ok(files)
    }
}
