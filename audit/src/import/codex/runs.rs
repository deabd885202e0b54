//! What Codex's events show of a call: the commands and patches of a script, and exit codes that come late.

use std::collections::{HashMap, VecDeque};

use percent_encoding::percent_decode_str;
use sessionlog::Actor;
use sessionlog::imports::{FileAction, FileChange, ObservedStatus};
use sessionlog::permissions::{Access, Need, Verdict};

use super::outcome::{Ending, refusal};
use crate::calls::{changes, tools};
use crate::import::recorder::{CallRef, Outcome, Recorder, Ruling, file_change};
use crate::loose::{self, Content, Members, Raw, Text, first_of, shapes};

/// The tool of code mode, whose input is a script.
const SCRIPT_TOOL: &str = "exec";

shapes! {
    /// A command, a patch or a call of an MCP tool that has ended.
    struct Run<'a> {
        "id" => id: Text<'a>,
        "call_id" => call_id: Text<'a>,
        "source" => source: Text<'a>,
        "status" => status: Text<'a>,
        "command" => command: Content<Text<'a>>,
        "cwd" => cwd: Text<'a>,
        "exit_code" => exit_code: Option<i64>,
        "changes" => changes: Members<'a>,
        "server" => server: Text<'a>,
        "tool" => tool: Text<'a>,
        "invocation" => invocation: Invocation<'a>,
    }

    struct Invocation<'a> {
        "server" => server: Text<'a>,
        "tool" => tool: Text<'a>,
    }

    struct Change<'a> {
        "type" => kind: Text<'a>,
        "content" => content: Text<'a>,
        "unified_diff" => diff: Text<'a>,
        "move_path" => move_path: Text<'a>,
    }

    /// The input of a call that asks after a running command or script.
    struct Poll<'a> {
        "session_id" => session_id: Raw<'a>,
        "cell_id" => cell_id: Raw<'a>,
    }

    struct Assessment<'a> {
        "target_item_id" => call_id: Text<'a>,
        "status" => status: Text<'a>,
        "rationale" => rationale: Text<'a>,
    }
}

/// A call whose outcome is not settled.
struct Unsettled {
    call: CallRef,
    /// The process or cell that it asks after.
    polls: Option<String>,
    exit_code: Option<i64>,
    has_failure: bool,
    /// Whether any of its commands or patches ran, and whether any was declined.
    has_run: bool,
    has_refusal: bool,
}

impl Unsettled {
    fn note(&mut self, run: &Run<'_>, has_failed: bool) {
        self.has_failure |= has_failed;
        self.has_refusal |= run.status == "declined";
        self.has_run |= run.status != "declined";
    }
}

#[derive(Default)]
pub(super) struct Runs {
    unsettled: HashMap<String, Unsettled>,
    /// The calls that answered while they were running, by their process or cell.
    by_process: HashMap<String, String>,
    /// The scripts that have no output yet, with their ids, oldest first. The latest stays after its output,
    /// because a command that it leaves running ends later.
    scripts: VecDeque<(String, CallRef)>,
}

impl Runs {
    pub(super) fn note_call(&mut self, recorder: &Recorder, call_id: &str, tool: &str, input: &str) {
        let Some(call) = recorder.open_call(call_id) else { return };
        if tool == SCRIPT_TOOL {
            // One from an earlier turn was cut off, and will make no more runs.
            self.scripts
                .retain(|(id, earlier)| recorder.open_tool(id).is_some() && earlier.is_in_turn_of(&call));
            self.scripts.push_back((call_id.into(), call.clone()));
        }
        let poll: Poll =
            if matches!(tool, "write_stdin" | "wait") { loose::parse(input) } else { Poll::default() };
        let polls = poll.session_id.or(poll.cell_id).map(|id| loose::unquoted(id.get()).into());
        let (exit_code, has_failure, has_run, has_refusal) = Default::default();
        self.unsettled
            .insert(call_id.into(), Unsettled { call, polls, exit_code, has_failure, has_run, has_refusal });
    }

    /// Completes what a call's output says with what the events before it said.
    pub(super) fn note_output(&mut self, recorder: &mut Recorder, call_id: &str, ending: &mut Ending<'_>) {
        let Some(known) = self.unsettled.remove(call_id) else { return };
        if ending.outcome != Outcome::Running
            && (ending.exit_code.is_some() || ending.is_of_script)
            && let Some(polled) = known.polls.as_ref().and_then(|process| self.by_process.remove(process))
        {
            self.settle(recorder, &polled, ending.outcome == Outcome::Failed, ending.exit_code);
        }
        ending.exit_code = ending.exit_code.or(known.exit_code);
        ending.outcome = match ending.outcome {
            // A script that was refused one command has still run the others.
            Outcome::Denied if known.has_run => Outcome::Failed,
            Outcome::Succeeded | Outcome::Failed if known.has_refusal && !known.has_run => Outcome::Denied,
            Outcome::Succeeded | Outcome::Running if known.has_failure => Outcome::Failed,
            // A poll has done its job, whatever becomes of the command.
            Outcome::Running if known.polls.is_some() || known.exit_code.is_some() => Outcome::Succeeded,
            outcome => outcome,
        };
        ending.ruling = (ending.outcome == Outcome::Denied).then(|| refusal(ending.output));
        if ending.outcome == Outcome::Running {
            self.by_process.insert(ending.process.into(), call_id.into());
            self.unsettled.insert(call_id.into(), known);
        }
    }

    fn settle(&mut self, recorder: &mut Recorder, call_id: &str, has_failed: bool, exit_code: Option<i64>) {
        if let Some(known) = self.unsettled.remove(call_id) {
            let status = if has_failed || known.has_failure {
                ObservedStatus::Failed
            } else {
                ObservedStatus::Succeeded
            };
            recorder.push(known.call.observed().status(status).exit_code(exit_code), None);
        }
    }

    /// Books a run to its own call, or else to the script that made it.
    pub(super) fn note_run(
        &mut self,
        recorder: &mut Recorder,
        json: &str,
        is_declared: impl Fn(&str) -> bool,
    ) {
        let run: Run = loose::parse(json);
        let call_id = first_of([&run.call_id, &run.id]);
        let has_failed =
            matches!(&*run.status, "failed" | "declined") || run.exit_code.is_some_and(|code| code != 0);
        let changes = if has_failed { Vec::new() } else { run.changes() };
        if is_declared(call_id) {
            let Some(known) = self.unsettled.get_mut(call_id) else { return };
            if !changes.is_empty() {
                recorder.push(known.call.observed().changes(changes), None);
            }
            known.note(&run, has_failed);
            known.exit_code = run.exit_code;
            if recorder.open_tool(call_id).is_none() {
                self.settle(recorder, call_id, has_failed, run.exit_code);
            }
            return;
        }
        // Its output is nowhere else.
        recorder.keep();
        let oldest_open = self.scripts.iter().find(|(id, _)| recorder.open_tool(id).is_some());
        let Some((script_id, script)) =
            oldest_open.or(self.scripts.back()).filter(|_| !run.source.starts_with("user"))
        else {
            return;
        };
        if let Some(known) = self.unsettled.get_mut(script_id) {
            known.note(&run, has_failed);
            known.exit_code = run.exit_code.filter(|_| has_failed).or(known.exit_code);
        }
        let status =
            (has_failed && recorder.open_tool(script_id).is_none()).then_some(ObservedStatus::Failed);
        recorder.push(script.observed().needs(run.needs()).changes(changes).status(status), None);
    }
}

/// Records the verdict of the model that reviews requests in the user's place.
pub(super) fn note_assessment(recorder: &mut Recorder, json: &str) {
    let assessment: Assessment = loose::parse(json);
    let verdict = match &*assessment.status {
        "approved" => Verdict::Allow,
        "denied" => Verdict::Deny,
        _ => return,
    };
    if let Some(call) = recorder.open_call(&assessment.call_id) {
        let reason = format!("the automatic review {} it: {}", assessment.status, assessment.rationale);
        recorder.rule(&call, Ruling::new(verdict, Actor::system(), "guardian", &reason));
    }
}

impl Run<'_> {
    fn needs(&self) -> Vec<Need> {
        let mut needs = tools::command_needs(&self.command.0, &directory(&self.cwd), "");
        needs.extend(self.changes().into_iter().map(|change| Need::path(change.path, Access::Write)));
        let (server, tool) = (
            first_of([&self.server, &self.invocation.server]),
            first_of([&self.tool, &self.invocation.tool]),
        );
        if !tool.is_empty() {
            needs.push(Need::tool(format!("mcp__{server}__{tool}")));
        }
        needs
    }

    fn changes(&self) -> Vec<FileChange> {
        let mut all = Vec::new();
        for (path, change) in &self.changes.0 {
            let Change { kind, content, diff, move_path } = loose::parse(change.get());
            match &*kind {
                "add" => all.extend(file_change(path, FileAction::Added, &changes::diff("", &content))),
                "delete" => all.extend(file_change(path, FileAction::Deleted, &changes::diff(&content, ""))),
                _ if move_path.is_empty() => all.extend(file_change(path, FileAction::Edited, &diff)),
                _ => {
                    all.extend(file_change(path, FileAction::Deleted, ""));
                    all.extend(file_change(&move_path, FileAction::Added, &diff));
                }
            }
        }
        all
    }
}

/// A directory that is given as a path or as a `file://` URL.
pub(super) fn directory(cwd: &str) -> Text<'_> {
    cwd.strip_prefix("file://").map_or(cwd.into(), |path| percent_decode_str(path).decode_utf8_lossy())
}
