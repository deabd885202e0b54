//! Everything that a run has learned.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Run, RunFactAdded, RunReflectionAdded, RunRouted};
use crate::artifacts::Content;
use crate::planning::TaskResultRecorded;
use crate::{Event, Json, Kind, Ordered, Payload, Projection, RunId, TaskId};

/// A run with its bodies. It is folded on demand over the run's [range](Run::range).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Blackboard {
    /// The run, with its goal, board and attachments.
    pub run: Run,
    /// What was asked.
    pub request: String,
    /// How that was classified.
    pub routing: Option<RunRouted>,
    /// The latest result of each of its tasks.
    pub task_results: Ordered<TaskResultRecorded>,
    /// The facts, oldest first.
    pub facts: Vec<RunFactAdded>,
    /// The reflections, oldest first.
    pub reflections: Vec<RunReflectionAdded>,
    /// The host's own record of its steps.
    pub trajectory: Vec<Json>,
    /// Its latest answer.
    pub output: String,
    planned: BTreeSet<TaskId>,
}

impl Blackboard {
    /// The run's blackboard before any event.
    #[doc(hidden)]
    pub fn new(run: Run) -> Self {
        Self { run, ..Self::default() }
    }

    /// The facts with any of these keywords, ignoring case: most matches first, then oldest first.
    pub fn search_facts(&self, keywords: &[&str]) -> Vec<&RunFactAdded> {
        let fold = |word: &str| word.trim().to_lowercase();
        let wanted: BTreeSet<_> = keywords.iter().map(|word| fold(word)).collect();
        let matches = |fact: &RunFactAdded| {
            wanted.iter().filter(|word| fact.keywords.iter().any(|keyword| fold(keyword) == **word)).count()
        };
        let mut found: Vec<_> = self.facts.iter().filter(|fact| matches(fact) > 0).collect();
        found.sort_by_cached_key(|fact| Reverse(matches(fact)));
        found
    }

    /// The tasks' summaries and inline outputs that contain the text, ignoring case, then the reflections'.
    pub fn search(&self, text: &str) -> Vec<&str> {
        let text = text.to_lowercase();
        let results = self.task_results.iter().flat_map(|result| match &result.output {
            Some(Content::Text(output)) if *output != result.summary => vec![&result.summary, output],
            _ => vec![&result.summary],
        });
        let candidates = results.chain(self.reflections.iter().map(|reflection| &reflection.summary));
        candidates.filter(|candidate| candidate.to_lowercase().contains(&text)).map(String::as_str).collect()
    }
}

impl Projection for Blackboard {
    const NAME: &str = "sessionlog-blackboard";
    const VERSION: u32 = 1;
    const SNAPSHOT: bool = false;

    fn apply(&mut self, event: &Event) {
        match &event.payload {
            Payload::TaskResultRecorded(result) if self.planned.contains(&result.task_id) => {}
            _ if run_of(event) == Some(&self.run.run_id) => {}
            _ => return,
        }
        match &event.payload {
            Payload::RunStarted(start) => self.request.clone_from(&start.request),
            Payload::RunRouted(routing) => self.routing = Some((**routing).clone()),
            Payload::RunFactAdded(fact) => self.facts.push((**fact).clone()),
            Payload::RunReflectionAdded(reflection) => self.reflections.push((**reflection).clone()),
            Payload::RunFinished(end) => self.output.clone_from(&end.output),
            Payload::BoardSet(board) => {
                self.planned.extend(board.items.iter().map(|item| item.task_id.clone()))
            }
            Payload::TaskResultRecorded(result) => self.task_results.upsert((**result).clone()),
            Payload::RunTrajectoryWritten(written) => {
                self.trajectory.truncate(written.from_index.try_into().unwrap_or(usize::MAX));
                self.trajectory.extend_from_slice(&written.steps);
            }
            _ => {}
        }
    }

    fn wants(kind: Kind) -> bool {
        kind.name().starts_with("run_") || matches!(kind, Kind::BoardSet | Kind::TaskResultRecorded)
    }
}

/// The run that an event is about, or else the one that it is scoped to.
fn run_of(event: &Event) -> Option<&RunId> {
    match &event.payload {
        Payload::RunStarted(it) => Some(&it.run_id),
        Payload::RunRouted(it) => Some(&it.run_id),
        Payload::RunFactAdded(it) => Some(&it.run_id),
        Payload::RunReflectionAdded(it) => Some(&it.run_id),
        Payload::RunTrajectoryWritten(it) => Some(&it.run_id),
        Payload::RunNoteAdded(it) => Some(&it.run_id),
        Payload::RunFinished(it) => Some(&it.run_id),
        Payload::RunCanceled(it) => Some(&it.run_id),
        Payload::RunResumed(it) => Some(&it.run_id),
        Payload::RunAttachmentRemoved(it) => Some(&it.run_id),
        Payload::BoardSet(it) => it.run_id.as_ref(),
        _ => event.run_id(),
    }
}

/// Whether an event belongs on a run's timeline, or on that of one of its tasks.
#[doc(hidden)]
pub fn in_timeline(event: &Event, run_id: &RunId, task_id: Option<&TaskId>) -> bool {
    run_of(event) == Some(run_id) && task_id.is_none_or(|task_id| event.task_id() == Some(task_id))
}
