//! One call as the trail lists it.

use serde::{Deserialize, Serialize};

use super::approval::Verdicts;
use super::{Approval, Disposition, Stop, StopCause, ToolExecEnd};
use crate::imports::{CallObserved, FileChange, ObservedStatus};
use crate::inbox::{Request, Resolution};
use crate::permissions::{CallAuthorized, Grant, Need, Verdict};
use crate::schema::choices;
use crate::{Actor, CallId, Event, Seq, Timestamp, TurnId};

choices! {
    /// How a call ended, or how it stands.
    pub enum Outcome {
        Succeeded = "succeeded",
        Failed = "failed",
        /// It was refused, and did not run.
        Denied = "denied",
        /// It was called off, before or after it started.
        Canceled = "canceled",
        NotStarted = "not_started",
        /// It started, or may have, and no result is recorded.
        Unknown = "unknown",
        /// The model's provider ran it, out of the host's reach.
        RanAtProvider = "ran_at_provider",
    }
}

/// One call, with the decisions about it and its outcome.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallRecord {
    /// Its id, which is unique within its turn.
    pub call_id: CallId,
    /// Its turn.
    pub turn_id: TurnId,
    /// The first event that named it.
    pub sequence: Seq,
    /// When that was.
    pub time: Timestamp,
    /// Its tool. It is empty if all that the log has is a verdict.
    pub tool_name: String,
    /// Its latest arguments.
    pub input: String,
    /// The session's main root when it got those arguments.
    pub workspace_root: String,
    /// What the log says that those arguments need. It is empty if the host never said.
    pub needs: Vec<Need>,
    /// What an imported recording shows that its script ran, wrote and called.
    pub observed_needs: Vec<Need>,
    /// The base of its relative paths, if a recording shows that this was not `workspace_root`.
    pub directory: String,
    /// The files that a recording shows it to have changed.
    pub changes: Vec<FileChange>,
    /// The exit code of its command.
    pub exit_code: Option<i64>,
    /// Whether it was copied from another session's history.
    pub inherited: bool,
    /// False if all that the log has of it is a result, a verdict or a request.
    pub declared: bool,
    /// What was decided about it, in order.
    pub decisions: Vec<Decision>,
    /// How it ended.
    pub outcome: Outcome,
    /// The event that holds its result.
    pub result_sequence: Option<Seq>,
    /// What ended it, if it has no result.
    pub stop: Option<Stop>,
    /// Whether it had started when it was stopped, or may have.
    pub(super) stopped_late: bool,
    /// Whether a recording shows that it was canceled before it started.
    pub(super) never_started: bool,
    pub(super) verdicts: Verdicts,
    /// Whether its allow is one that this session's own rules and answers give, so that they can take it back.
    pub(super) rests_on_rules: bool,
    /// What a hook last answered. It stands apart, because it may come before the call is declared.
    pub(super) hook_verdict: Option<Verdict>,
}

/// A verdict of the gate, a request, or the answer to one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// The event.
    pub sequence: Seq,
    /// When it was written.
    pub time: Timestamp,
    /// Who wrote it.
    pub actor: Option<Actor>,
    /// What was decided.
    pub verdict: Verdict,
    /// What the event said.
    pub grounds: Grounds,
    /// The grants or the deny rule behind it, as they stood then.
    pub rules: Vec<Grant>,
}

/// The event behind a [`Decision`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Grounds {
    /// The gate, or the host's own, gave a verdict.
    Verdict(Box<CallAuthorized>),
    /// A person was asked.
    Request(Request),
    /// They answered.
    Answer(Resolution),
}

impl Outcome {
    /// What a result says of its call.
    pub fn of(result: &ToolExecEnd) -> Self {
        match result.disposition {
            Disposition::Ran if result.is_success() => Self::Succeeded,
            disposition => Self::without_success(disposition),
        }
    }

    fn without_success(disposition: Disposition) -> Self {
        match disposition {
            Disposition::Ran => Self::Failed,
            Disposition::Denied => Self::Denied,
            Disposition::Canceled => Self::Canceled,
            Disposition::NotStarted => Self::NotStarted,
            Disposition::OutcomeUnknown => Self::Unknown,
        }
    }

    /// The outcome for people to read.
    #[doc(hidden)]
    pub fn words(self) -> &'static str {
        match self {
            Self::NotStarted => "not started",
            Self::RanAtProvider => "ran at the provider",
            other => other.as_str(),
        }
    }
}

impl CallRecord {
    /// Whether it had its effect, or may have.
    pub fn may_have_run(&self) -> bool {
        match self.stop {
            Some(_) => self.stopped_late,
            None => !self.never_started && !matches!(self.outcome, Outcome::Denied | Outcome::NotStarted),
        }
    }

    /// The verdict that it ran under, or would. Of several runs it is the worst.
    pub fn approval(&self) -> Approval {
        match (self.verdicts.approval(), self.hook_verdict) {
            (_, Some(Verdict::Deny)) => Approval::Deny,
            (Approval::NotRecorded, Some(verdict)) => verdict.into(),
            (recorded, _) => recorded,
        }
    }

    pub(super) fn decide(&mut self, event: &Event, verdict: Verdict, grounds: Grounds) -> &mut Decision {
        self.verdicts.decide(verdict);
        let Event { sequence, time, .. } = *event;
        let actor = event.actor.clone();
        self.decisions.push_mut(Decision { sequence, time, actor, verdict, grounds, rules: Vec::new() })
    }

    pub(super) fn halt(&mut self, stop: &Stop) {
        // The first "no" is the reason. A later cancel only tidies up after it.
        if self.stop.is_some() {
            return;
        }
        self.stopped_late = self.may_have_run();
        self.outcome = match stop.cause {
            _ if self.stopped_late => Outcome::Canceled,
            cause => Outcome::without_success(cause.disposition()),
        };
        self.stop = Some(stop.clone());
        if self.stopped_late {
            self.verdicts.end(false);
        } else {
            self.verdicts.lapse();
        }
    }

    /// The log may have lost its start. After a person's "no" there was none to lose.
    pub(super) fn doubt(&mut self) {
        match &self.stop {
            Some(stop) if stop.cause == StopCause::Denied => {}
            _ if self.hook_verdict == Some(Verdict::Deny) => self.outcome = Outcome::Denied,
            None if self.never_started => {}
            _ => {
                self.outcome = Outcome::Unknown;
                self.stop = None;
            }
        }
    }

    pub(super) fn observe(&mut self, observed: &CallObserved) {
        self.observed_needs.extend_from_slice(&observed.needs);
        self.changes.extend_from_slice(&observed.changes);
        self.exit_code = observed.exit_code.or(self.exit_code);
        if !observed.directory.is_empty() {
            self.directory.clone_from(&observed.directory);
        }
        match observed.status {
            Some(ObservedStatus::Running) => (self.outcome, self.never_started) = (Outcome::Unknown, false),
            Some(ObservedStatus::Succeeded) => self.outcome = Outcome::Succeeded,
            Some(ObservedStatus::Failed) => self.outcome = Outcome::Failed,
            Some(ObservedStatus::NeverStarted) if self.result_sequence.is_none() && self.stop.is_none() => {
                let is_denied = self.decisions.last().is_some_and(|it| it.verdict == Verdict::Deny);
                self.outcome = if is_denied { Outcome::Denied } else { Outcome::NotStarted };
                self.never_started = true;
            }
            Some(ObservedStatus::NeverStarted) => self.never_started = self.outcome == Outcome::Canceled,
            None => {}
        }
    }

    pub(super) fn finish(&mut self, result: &ToolExecEnd, sequence: Seq) {
        self.outcome = match Outcome::of(result) {
            // An agent may record a hook's refusal as a plain failure.
            Outcome::Failed if self.hook_verdict == Some(Verdict::Deny) => Outcome::Denied,
            outcome => outcome,
        };
        self.result_sequence = Some(sequence);
        self.exit_code = result.exit_code;
        self.never_started = false;
        self.stop = None;
        self.verdicts.end(self.outcome == Outcome::Succeeded);
    }
}
