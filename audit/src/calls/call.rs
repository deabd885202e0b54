//! One call, with the decisions about it and its outcome.

use serde::Serialize;
use sessionlog::calls::{Disposition, ToolExecEnd};
use sessionlog::permissions::{Grant, Need, Verdict};
use sessionlog::{Actor, CallId, Event, Seq, Timestamp, TurnId};

use super::approval::{Approval, Cover};
use crate::view;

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
    pub time: Timestamp,
    /// The tool's name.
    pub tool: String,
    /// The arguments.
    pub input: String,
    /// As the gate logged them, or else as the tool's name and input suggest.
    pub needs: Vec<Need>,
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
    #[serde(rename = "approval", serialize_with = "as_approval")]
    pub(super) cover: Cover,
}

fn as_approval<S: serde::Serializer>(cover: &Cover, serializer: S) -> Result<S::Ok, S::Error> {
    cover.approval().serialize(serializer)
}

/// The event that closed a call without a result.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Cancellation {
    /// The event.
    pub sequence: Seq,
    /// The event's type.
    pub by: &'static str,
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

/// How a call ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// It ran, and reported success.
    Succeeded,
    /// It ran, and reported failure.
    Failed,
    /// It was refused, and did not run.
    Denied,
    /// It was called off.
    Canceled,
    /// It has not run.
    NotStarted,
    /// It started, or may have, and no result is recorded.
    Unknown,
    /// The model's provider ran it, out of the host's reach.
    RanAtProvider,
}

impl Outcome {
    pub(crate) fn of(result: &ToolExecEnd) -> Self {
        match result.disposition {
            Disposition::Ran if result.is_success() => Self::Succeeded,
            Disposition::Ran => Self::Failed,
            Disposition::Denied => Self::Denied,
            Disposition::Canceled => Self::Canceled,
            Disposition::NotStarted => Self::NotStarted,
            _ => Self::Unknown,
        }
    }

    /// The outcome for people to read.
    pub fn words(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Denied => "denied",
            Self::Canceled => "canceled",
            Self::NotStarted => "not started",
            Self::Unknown => "unknown",
            Self::RanAtProvider => "ran at the provider",
        }
    }
}

impl Call {
    /// Whether it had its effect, or may have.
    pub fn may_have_run(&self) -> bool {
        match &self.canceled {
            Some(canceled) => canceled.may_have_run,
            None => !matches!(self.outcome, Outcome::Denied | Outcome::NotStarted),
        }
    }

    /// Whether it ran, or would run, under an allow.
    pub fn is_approved(&self) -> bool {
        self.approval() == Approval::Allow
    }

    /// The verdict that it ran under, or would.
    pub fn approval(&self) -> Approval {
        self.cover.approval()
    }

    pub(super) fn decide(&mut self, decision: Decision) {
        self.cover.decide(decision.verdict);
        self.decisions.push(decision);
    }

    pub(super) fn start(&mut self, event: &Event) {
        self.cover.start(event.kind());
        self.outcome = Outcome::Unknown;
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
