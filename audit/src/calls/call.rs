//! One call of the engine's trail, with its decisions in words and the needs that its input suggests.

use serde::Serialize;
use sessionlog::calls::{Approval, CallRecord, Grounds, Outcome, StopCause};
use sessionlog::imports::FileChange;
use sessionlog::inbox::Resolution;
use sessionlog::permissions::{Basis, Grant, Need, PermissionScope, Verdict};
use sessionlog::{Actor, CallId, Keyed, Seq, Timestamp, TurnId};

use super::{changes, tools};
use crate::view::{self, NOT_RECORDED};

/// One call of a tool.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Call {
    /// Its id, which is unique within its turn.
    pub call_id: CallId,
    /// Its turn.
    pub turn_id: TurnId,
    /// The event that declared it.
    pub sequence: Seq,
    /// When it was declared.
    #[serde(serialize_with = "view::time_as_json")]
    pub time: Timestamp,
    /// The tool's name.
    pub tool: String,
    /// The arguments.
    pub input: String,
    /// As the gate logged them or a recording shows them, or else as the tool's name and input suggest.
    pub needs: Vec<Need>,
    /// Whether it may have done more than `needs` says, as a script or input to a running command can.
    pub opaque: bool,
    /// The exit code of its command.
    pub exit_code: Option<i64>,
    /// Whether it was copied from another session's history.
    pub inherited: bool,
    /// False if all that the log has of it is a result or a request.
    pub declared: bool,
    /// What was decided about it, in order.
    pub decisions: Vec<Decision>,
    /// How it ended.
    pub outcome: Outcome,
    /// The event that holds its result.
    pub result_sequence: Option<Seq>,
    /// What closed it, if that was no result.
    pub canceled: Option<Cancellation>,
    approval: Approval,
    #[serde(skip)]
    may_have_run: bool,
    #[serde(skip)]
    pub(crate) workspace: String,
    /// The base of its relative paths.
    #[serde(skip)]
    pub(crate) directory: String,
    #[serde(skip)]
    recorded_changes: Vec<FileChange>,
}

/// The event that closed a call without a result.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Cancellation {
    /// The event.
    pub sequence: Seq,
    /// The event's type.
    pub by: &'static str,
    /// What the model was told, with the person's reason if they gave one.
    pub message: String,
    /// Whether the call had started, or may have.
    pub may_have_run: bool,
}

/// A verdict of the gate, a request, or the answer to one.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Decision {
    /// The event.
    pub sequence: Seq,
    /// When it was written.
    pub time: Timestamp,
    /// What was decided.
    pub verdict: Verdict,
    /// Why, in words.
    pub reason: String,
    /// Who wrote the event.
    pub actor: Option<Actor>,
    /// The grants or the deny rule behind it, as they stood then.
    pub rules: Vec<Grant>,
}

impl From<CallRecord> for Call {
    fn from(record: CallRecord) -> Self {
        let (approval, may_have_run) = (record.approval(), record.may_have_run());
        let is_observed = record.needs.is_empty() && !record.observed_needs.is_empty();
        let mut known = if is_observed { record.observed_needs } else { record.needs };
        let opaque = if is_observed {
            tools::complete_script(&record.tool_name, &record.input, &record.workspace_root, &mut known)
        } else {
            known.is_empty() && tools::is_opaque(&record.tool_name, &record.input)
        };
        let needs = if known.is_empty() && !record.tool_name.is_empty() {
            tools::needs(&record.tool_name, &record.input, &record.workspace_root, &record.directory)
        } else {
            known
        };
        let tool = if record.tool_name.is_empty() { NOT_RECORDED.into() } else { record.tool_name };
        Self {
            call_id: record.call_id,
            turn_id: record.turn_id,
            sequence: record.sequence,
            time: record.time,
            needs,
            tool,
            input: record.input,
            inherited: record.inherited,
            declared: record.declared,
            decisions: in_words(record.decisions),
            outcome: record.outcome,
            result_sequence: record.result_sequence,
            canceled: record.stop.map(|stop| Cancellation {
                sequence: stop.sequence,
                by: stopped_by(stop.cause),
                message: stop.message,
                may_have_run,
            }),
            approval,
            may_have_run,
            opaque,
            exit_code: record.exit_code,
            directory: if record.directory.is_empty() {
                record.workspace_root.clone()
            } else {
                record.directory
            },
            workspace: record.workspace_root,
            recorded_changes: record.changes,
        }
    }
}

fn stopped_by(cause: StopCause) -> &'static str {
    match cause {
        StopCause::Denied => "a refusal",
        StopCause::TurnFailed => "turn_error",
        StopCause::Rewound => "history_rewound",
        StopCause::Excluded => "context_item_excluded",
        StopCause::Removed => "assistant_message_edited",
        StopCause::BrokenReply => "a reply that was not whole",
        StopCause::RunCanceled => "run_canceled",
        StopCause::RunFinished => "run_finished",
        StopCause::Forked => "session_forked",
        StopCause::Cleared => "session_cleared",
        other => other.as_str(),
    }
}

/// The decisions, with those that only repeat the one before folded into it.
fn in_words(decisions: Vec<sessionlog::calls::Decision>) -> Vec<Decision> {
    let mut worded: Vec<Decision> = Vec::new();
    for decision in decisions {
        let same = worded.last_mut().filter(|last| last.verdict == decision.verdict);
        let reason = match (decision.grounds, same) {
            (Grounds::Verdict(verdict), Some(_)) if verdict.basis == Basis::Request => continue,
            (Grounds::Verdict(verdict), _) => view::verdict_reason(&verdict),
            (Grounds::Request(request), Some(verdict)) if verdict.sequence.next() == decision.sequence => {
                verdict.reason = format!("{}; asked as {}", verdict.reason, request.key());
                continue;
            }
            (Grounds::Request(request), _) => match request.need() {
                Some(need) => format!("{} asks to {need}", request.key()),
                None => format!("{} asks: {}", request.key(), request.subject()),
            },
            (Grounds::Answer(resolution), _) => answer_in_words(resolution),
            _ => decision.verdict.to_string(),
        };
        let sessionlog::calls::Decision { sequence, time, verdict, actor, rules, .. } = decision;
        worded.push(Decision { sequence, time, verdict, reason, actor, rules });
    }
    worded
}

fn answer_in_words(resolution: Resolution) -> String {
    let answer = match &resolution {
        Resolution::Permission(it) => match it.scope {
            Some(PermissionScope::Session) => format!("{} for the session", it.decision),
            Some(_) => format!("{} once", it.decision),
            None => it.decision.to_string(),
        },
        Resolution::Execution(it) => format!("answered {}", it.decision),
        Resolution::Prompt(it) => view::join(
            [&*format!("answered {}", it.decision), it.data.as_ref().map_or("", |data| &data.feedback)],
            ": ",
        ),
        _ => "answered".into(),
    };
    let answer = format!("{} was {answer}", resolution.request_id());
    view::join([answer, view::granted(&resolution.into())], ", ")
}

impl Call {
    /// Whether it had its effect, or may have.
    pub fn may_have_run(&self) -> bool {
        self.may_have_run
    }

    /// Whether it ran, or would run, under an allow.
    pub fn is_approved(&self) -> bool {
        self.approval() == Approval::Allow
    }

    /// The verdict that it ran under, or would.
    pub fn approval(&self) -> Approval {
        self.approval
    }

    /// What its decisions would hide from a quick reader, if anything.
    pub fn warning(&self) -> Option<&'static str> {
        match self.approval {
            Approval::Lapsed => Some("not approved: the allow was for another input or an earlier start"),
            _ if self.is_approved() || !self.may_have_run => None,
            Approval::Deny => Some("it ran despite a recorded deny"),
            _ if self.decisions.is_empty() => None,
            _ => Some("not approved: no allow is recorded before its start"),
        }
    }

    /// The changes that it made, or would have made.
    pub(crate) fn intended_changes(&self) -> Vec<FileChange> {
        changes::of_call(&self.tool, &self.input, &self.directory, self.recorded_changes.clone())
    }

    /// The files that it changed, as far as its tool is known. What a shell command writes is not seen.
    pub fn changes(&self) -> Vec<FileChange> {
        let may_have_worked = self.may_have_run && self.outcome != Outcome::Failed;
        if !may_have_worked && self.recorded_changes.is_empty() {
            return Vec::new();
        }
        self.intended_changes()
    }

    /// The command, paths or host, or else the input.
    pub fn subject(&self) -> String {
        let subjects: Vec<&str> = self.needs.iter().filter_map(view::need_subject).collect();
        if subjects.is_empty() { view::call_input(&self.tool, &self.input) } else { subjects.join(", ") }
    }
}

impl Decision {
    /// Who stands behind it: for a rule, whoever added that.
    pub fn decider(&self) -> Option<&Actor> {
        self.rules.first().map_or(self.actor.as_ref(), |rule| rule.actor.as_ref())
    }
}
