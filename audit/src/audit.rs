//! Which calls ran with no recorded approval, and what a policy would have said to each.

use serde::Serialize;
use sessionlog::permissions::{Check, Verdict};
use sessionlog::{CallId, Reader, Seq, SessionId, Timestamp};

use crate::calls::{Approval, Call, Outcome, walk};
use crate::policy::savings::Savings;
use crate::policy::{Policy, Saving};
use crate::view::text::one_line;
use crate::{Observer, Result, Scope};

const SUGGESTION_COUNT: usize = 5;
const SUBJECT_COLUMNS: usize = 1000;

/// What to audit. The default lists the calls that ran with no recorded approval.
#[derive(Default)]
pub struct Query {
    policy: Option<Policy>,
}

/// The answer to a [`Query`].
#[derive(Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The count of all calls, listed or not.
    pub totals: Totals,
    /// Events that damage destroyed. Any of them may have been a call.
    pub lost_events: u64,
    /// Oldest first. Without a policy, those that ran with no approval. With one, all.
    pub calls: Vec<Entry>,
    /// With a policy, the rules that would have saved the most prompts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suggested_rules: Option<Vec<Saving>>,
}

/// How many calls there were. The other figures add up to `calls`.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Totals {
    /// All of them.
    pub calls: u64,
    /// Those with a recorded allow.
    pub approved: u64,
    /// Those that were refused.
    pub denied: u64,
    /// The others that did not run.
    pub not_started: u64,
    /// Those that ran, or may have, with no recorded allow.
    pub ran_without_approval: u64,
}

/// A call in a [`Report`].
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// Its session.
    pub session_id: SessionId,
    /// The event that declared it.
    pub sequence: Seq,
    /// When it was declared.
    #[serde(serialize_with = "crate::view::time_as_json")]
    pub time: Timestamp,
    /// Its id.
    pub call_id: CallId,
    /// The tool's name.
    pub tool: String,
    /// The command, paths or host, or else the input, on one line.
    pub subject: String,
    /// How it ended.
    pub outcome: Outcome,
    /// The verdict that it ran under.
    pub approval: Approval,
    /// Whether it was copied from another session's history.
    pub inherited: bool,
    /// What the policy would have said.
    #[serde(flatten)]
    pub policy: Option<Check>,
}

impl Query {
    /// The default audit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Tries a policy against every call.
    pub fn policy(mut self, policy: impl Into<Option<Policy>>) -> Self {
        self.policy = policy.into();
        self
    }

    /// Reads the sessions.
    ///
    /// # Errors
    ///
    /// As for [`Scope::for_each`].
    pub fn run(&self, scope: &Scope, observer: &mut dyn Observer) -> Result<Report> {
        let (mut report, mut savings) = (Report::default(), Savings::default());
        report.lost_events = walk::for_each(scope, observer, |session, state, calls| {
            let gate =
                self.policy.as_ref().map(|policy| policy.gate(&state.settings.workspace_root)).transpose()?;
            for call in calls {
                let call = &call;
                report.totals.add(call);
                let check = gate.as_ref().map(|gate| gate.judge(call));
                match (&gate, &check) {
                    (Some(gate), Some(check)) if check.verdict == Verdict::Ask => savings.add(gate, call),
                    (None, _) if call.is_approved() || !call.may_have_run() => continue,
                    _ => {}
                }
                report.calls.push(Entry::new(session, call, check));
            }
            Ok(())
        })?;
        report.calls.sort_by_key(|entry| entry.time);
        report.suggested_rules = self.policy.as_ref().map(|_| savings.best(SUGGESTION_COUNT));
        Ok(report)
    }
}

impl Entry {
    fn new(session: &Reader, call: &Call, policy: Option<Check>) -> Self {
        Self {
            session_id: session.id().clone(),
            sequence: call.sequence,
            time: call.time,
            call_id: call.call_id.clone(),
            tool: call.tool.clone(),
            subject: one_line(&call.subject(), SUBJECT_COLUMNS),
            outcome: call.outcome,
            approval: call.approval(),
            inherited: call.inherited,
            policy,
        }
    }
}

impl Totals {
    fn add(&mut self, call: &Call) {
        self.calls += 1;
        match call.outcome {
            Outcome::Denied => self.denied += 1,
            _ if call.is_approved() => self.approved += 1,
            _ if call.may_have_run() => self.ran_without_approval += 1,
            _ => self.not_started += 1,
        }
    }
}
