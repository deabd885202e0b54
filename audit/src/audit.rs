//! Which calls deserve a look, which ran with no recorded approval, and what a policy would have said to each.

use serde::Serialize;
use sessionlog::permissions::{Check, Verdict};
use sessionlog::{CallId, Reader, Seq, SessionId, Timestamp};

use crate::calls::{Approval, Call, Outcome, walk};
use crate::policy::savings::Savings;
use crate::policy::{Policy, Saving};
use crate::risks::Risks;
use crate::view::text::one_line;
use crate::{Observer, Result, Scope};

const SUGGESTION_COUNT: usize = 5;
const SUBJECT_COLUMNS: usize = 1000;

/// What to audit. The default lists the calls that ran with no recorded approval.
#[derive(Default)]
pub struct Query {
    policy: Option<Policy>,
    risks: Risks,
    is_only_risky: bool,
}

/// The answer to a [`Query`].
#[derive(Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The count of all calls, listed or not.
    pub totals: Totals,
    /// Events that damage destroyed. Any of them may have been a call.
    pub lost_events: u64,
    /// How many calls each category of risk has, listed or not.
    pub risks: Vec<RiskCount>,
    /// Oldest first: the risky ones if those were asked for, all with a policy, and else those that ran with no approval.
    pub calls: Vec<Entry>,
    /// With a policy, the rules that would have saved the most prompts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suggested_rules: Option<Vec<Saving>>,
}

/// The calls of one category of risk.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct RiskCount {
    /// The name that calls list.
    pub name: String,
    /// The same for people.
    pub title: String,
    /// All of them.
    pub calls: u64,
    /// Those that ran, or may have.
    pub ran: u64,
    /// Those of them with no recorded allow.
    pub ran_without_approval: u64,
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
    /// The categories of risk that it is in.
    pub risks: Vec<String>,
    /// Its whole arguments, if it is in one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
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

    /// Uses these categories, and not the bundled ones.
    pub fn risks(self, risks: Risks) -> Self {
        Self { risks, ..self }
    }

    /// Lists the risky calls only, also those that were approved or did not run.
    pub fn only_risky(self, is_only_risky: bool) -> Self {
        Self { is_only_risky, ..self }
    }

    /// Reads the sessions.
    ///
    /// # Errors
    ///
    /// As for [`Scope::for_each`].
    pub fn run(&self, scope: &Scope, observer: &mut dyn Observer) -> Result<Report> {
        let (mut report, mut savings) = (Report::default(), Savings::default());
        for (name, title) in self.risks.categories() {
            report.risks.push(RiskCount {
                name: name.into(),
                title: title.into(),
                calls: 0,
                ran: 0,
                ran_without_approval: 0,
            });
        }
        report.lost_events = walk::for_each(scope, observer, |session, state, calls| {
            let gate =
                self.policy.as_ref().map(|policy| policy.gate(&state.settings.workspace_root)).transpose()?;
            for call in calls {
                let call = &call;
                report.totals.add(call);
                let risks = self.risks.of(call);
                for count in report.risks.iter_mut().filter(|count| risks.contains(&count.name)) {
                    count.calls += 1;
                    count.ran += u64::from(call.may_have_run());
                    count.ran_without_approval += u64::from(call.may_have_run() && !call.is_approved());
                }
                if self.is_only_risky && risks.is_empty() {
                    continue;
                }
                let check = gate.as_ref().map(|gate| gate.judge(call));
                match (&gate, &check) {
                    (Some(gate), Some(check)) if check.verdict == Verdict::Ask => savings.add(gate, call),
                    (None, _) if !self.is_only_risky && (call.is_approved() || !call.may_have_run()) => {
                        continue;
                    }
                    _ => {}
                }
                report.calls.push(Entry::new(session, call, risks, check));
            }
            Ok(())
        })?;
        report.calls.sort_by_key(|entry| entry.time);
        report.suggested_rules = self.policy.as_ref().map(|_| savings.best(SUGGESTION_COUNT));
        Ok(report)
    }
}

impl Entry {
    fn new(session: &Reader, call: &Call, risks: Vec<String>, policy: Option<Check>) -> Self {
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
            input: (!risks.is_empty()).then(|| call.input.clone()),
            risks,
            policy,
        }
    }
}

impl Totals {
    pub(crate) fn add(&mut self, call: &Call) {
        self.calls += 1;
        match call.outcome {
            Outcome::Denied => self.denied += 1,
            _ if call.is_approved() => self.approved += 1,
            _ if call.may_have_run() => self.ran_without_approval += 1,
            _ => self.not_started += 1,
        }
    }
}
