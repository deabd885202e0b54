//! What came of each task.

use serde::{Deserialize, Serialize};

use crate::artifacts::Content;
use crate::rules::{Admission, Admit, Rules};
use crate::schema::marks::is_blank;
use crate::schema::{choices, records};
use crate::session::shorten;
use crate::values::keyed;
use crate::{Event, Json, Kind, Ordered, Payload, Projection, RunId, SessionState, TaskId};

const DEFAULT_SUMMARY_CHARS: usize = 500;

choices! {
    /// How a task ended.
    pub enum TaskOutcome { Completed = "completed", Partial = "partial", Failed = "failed" }
}

records! {
    /// Replaces a task's result. It does not change the task's status: `record_task_result` does both.
    ///
    /// Refused if the task is unknown (`not_found`), or the run in its scope is not in progress (`conflict`).
    pub struct TaskResultRecorded {
        /// The task.
        task_id: TaskId,
        /// How it ended.
        outcome: TaskOutcome,
        ..
        /// The result in brief. If blank, it is made from the output, in at most 500 characters.
        summary: String,
        /// The result in full.
        output: Option<Content>,
        /// What went wrong.
        errors: Vec<String>,
        /// The files that were read.
        files_read: Vec<String>,
        /// The files that were changed.
        files_modified: Vec<String>,
        /// How long it took.
        duration_ms: Option<u64>,
        /// How it was done.
        trace: Option<Json>,
        /// Anything else.
        metadata: Option<Json>,
    }
    valid |it| {
        it.fill_in_summary();
    }
}

keyed!(TaskResultRecorded, task_id: TaskId);

impl TaskResultRecorded {
    /// Makes a blank summary from an inline output.
    pub(crate) fn fill_in_summary(&mut self) {
        if let Some(Content::Text(output)) = self.output.as_ref().filter(|_| is_blank(&self.summary)) {
            self.summary = summarize(output, DEFAULT_SUMMARY_CHARS);
        }
    }
}

/// The first paragraph after any leading Markdown headings, cut to `max_chars`.
///
/// ```
/// # use sessionlog_projections::planning::summarize;
/// assert_eq!(summarize("# Report\n\nAll green.\nNo flakes.\n\nDetails…", 500), "All green.\nNo flakes.");
/// assert_eq!(summarize("# Only a heading", 9), "# Only a…");
/// ```
pub fn summarize(output: &str, max_chars: usize) -> String {
    let body = output.lines().skip_while(|line| is_blank(line) || line.trim_start().starts_with('#'));
    let paragraph = body.take_while(|line| !is_blank(line)).collect::<Vec<_>>().join("\n");
    shorten(if paragraph.is_empty() { output } else { &paragraph }.trim(), max_chars)
}

impl Rules for TaskResultRecorded {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.scope.map(|scope| cx.run_in_progress(&scope.run_id)).transpose()?;
        cx.ensure_task(&self.task_id)
    }
}

/// The latest result of each task. Folded on demand.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskResults {
    /// The results, in the order of each task's first.
    pub results: Ordered<TaskResultRecorded>,
}

impl Projection for TaskResults {
    const NAME: &str = "sessionlog-task-results";
    const VERSION: u32 = 1;
    const SNAPSHOT: bool = false;

    fn apply(&mut self, event: &Event) {
        if let Payload::TaskResultRecorded(result) = &event.payload {
            self.results.upsert((**result).clone());
        }
    }

    fn wants(kind: Kind) -> bool {
        kind == Kind::TaskResultRecorded
    }
}

/// What a sub-agent needs to know about its task's place in the plan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TaskContext {
    /// The run whose board has the task.
    pub run_id: Option<RunId>,
    /// That run's request, or else the last objective of planning.
    pub objective: String,
    /// The task's place among the board's top-level items, from 0. A subtask has its ancestor's.
    pub index: usize,
    /// How many top-level items there are.
    pub count: usize,
    /// The results of the earlier ones.
    pub earlier_results: Vec<TaskResultRecorded>,
}

impl TaskResults {
    /// The task's context on the newest board that has it, or `None` if no board does. The objective is that
    /// of planning: a run's request is a body, which the engine adds from its blackboard.
    #[doc(hidden)]
    pub fn task_context(&self, state: &SessionState, task_id: &TaskId) -> Option<TaskContext> {
        let mut boards =
            state.runs.iter().rev().filter_map(|run| run.board.as_ref()).chain(&state.planning.board);
        let board = boards.find(|board| board.has(task_id))?;
        let is_top =
            |id: &&TaskId| !state.tasks.lineage(id).skip(1).any(|ancestor| board.has(&ancestor.task_id));
        let top: Vec<&TaskId> = board.items.iter().map(|item| &item.task_id).filter(is_top).collect();
        let index =
            top.iter().position(|id| state.tasks.lineage(task_id).any(|task| task.task_id == **id))?;
        Some(TaskContext {
            run_id: board.run_id.clone(),
            objective: state.planning.objective.clone(),
            index,
            count: top.len(),
            earlier_results: top[..index].iter().filter_map(|id| self.results.get(*id).cloned()).collect(),
        })
    }
}
