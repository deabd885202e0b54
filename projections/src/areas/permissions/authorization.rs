//! The verdict on a whole call.

use super::{Access, Basis, Check, Gate, Machine, Need, PermissionMode, Verdict};
use crate::calls::{Allowance, OpenCall};
use crate::inbox::{Pending, Resolution};
use crate::refusal::refusal;
use crate::rules::{Admission, Admit, Rules};
use crate::schema::records;
use crate::{CallId, Event, SessionState};

records! {
    /// Logs the gate's verdict on a call. An `allow` lasts until the call starts or its input changes.
    pub struct CallAuthorized {
        /// The call.
        call_id: CallId,
        /// The strictest verdict over its needs.
        verdict: Verdict,
        /// What that rests on.
        #[read(or_default)] basis: Basis,
        ..
        /// The mode, the root, the request, or the grants joined by commas.
        basis_id: String,
        /// What the call needs.
        needs: Vec<Need>,
        /// The verdict's grounds, in words.
        reason: String,
    }
}

impl Gate<'_> {
    /// The strictest verdict over a call's needs, and the need that it is about. A call with no needs is checked
    /// as its tool, and a deny or ask rule for the tool always applies.
    pub fn check_needs(self, tool_name: &str, needs: &[Need]) -> (Need, Check) {
        self.strictest(tool_name, needs, |_, check| check)
    }

    /// The same for an open call, where what a person approved for it counts.
    pub fn check_call(self, call: &OpenCall, needs: &[Need]) -> (Need, Check) {
        self.strictest(&call.tool_name, needs, |need, check| {
            let approval = call.approved.iter().find(|(approved, _)| self.state.covers(approved, need));
            match approval.map(|(_, request)| request).or(call.confirmed.as_ref()) {
                Some(request) if check.verdict == Verdict::Ask => {
                    let reason = format!("{request} was approved for this call");
                    Check::new(Verdict::Allow, Basis::Request, request, reason)
                }
                _ => check,
            }
        })
    }

    fn strictest(
        self,
        tool_name: &str,
        needs: &[Need],
        amend: impl Fn(&Need, Check) -> Check,
    ) -> (Need, Check) {
        let tool = Need::tool(tool_name);
        let judge = |need: &Need| (need.clone(), amend(need, self.check(need)));
        let is_restricted = self.restriction(&self.subject(&tool)).is_some();
        // Among asks, name one that a rule is behind. Among allows, name the one that a person decided, since that
        // is what an audit asks about.
        let weight = |(_, check): &(Need, Check)| {
            let is_ruled = check.verdict == Verdict::Ask && check.is_restriction();
            (check.verdict, is_ruled, check.basis == Basis::Request, check.basis == Basis::Grant)
        };
        let needs = needs.iter().rev().chain(is_restricted.then_some(&tool));
        needs.map(judge).max_by_key(weight).unwrap_or_else(|| judge(&tool))
    }
}

impl SessionState {
    /// The deny rule that forbids the need, if one does.
    pub(super) fn denial(&self, need: &Need) -> Option<Check> {
        let machine = Machine::default();
        let gate = self.gate(&machine);
        gate.restriction(&gate.subject(need)).filter(|check| check.verdict == Verdict::Deny)
    }

    /// Whether the approval of one need is also that of another. A command that names no directory runs in the
    /// main root, and may reach fewer hosts than were approved.
    fn covers(&self, approved: &Need, need: &Need) -> bool {
        let (Need::Command(approved), Need::Command(need)) = (approved, need) else {
            return approved == need;
        };
        let root = &self.settings.workspace_root;
        let [there, here] =
            [&approved.directory, &need.directory].map(|it| if it.is_empty() { root } else { it });
        approved.command == need.command
            && there == here
            && need.targets.iter().all(|target| approved.targets.contains(target))
    }

    /// Entering `read_only` takes back what a person has approved for writing, if it is not used yet.
    pub(crate) fn set_permission_mode(&mut self, mode: PermissionMode, source_mode: &str) {
        if mode == PermissionMode::ReadOnly && self.permissions.mode != mode {
            for call in self.open_calls.iter_mut() {
                call.approved
                    .retain(|(need, _)| !matches!(need, Need::Path(it) if it.access == Access::Write));
                call.confirmed = None;
            }
        }
        self.permissions.set_mode(mode, source_mode);
    }
}

impl OpenCall {
    /// Takes in a person's answer. A "yes" counts only if the call is still the one that they were asked about.
    pub(crate) fn take_answer(&mut self, pending: &Pending, resolution: &Resolution) {
        if let Resolution::Question(answered) = resolution {
            self.answer = Some(answered.answer.clone());
        } else if !resolution.refuses() && self.is_as_asked(pending) {
            match pending.request.need() {
                Some(need) => self.approved.push((need, pending.id.clone())),
                None if pending.request.confirms_call() => self.confirmed = Some(pending.id.clone()),
                None => {}
            }
        }
    }

    pub(crate) fn is_as_asked(&self, pending: &Pending) -> bool {
        self.changed_at_seq <= pending.requested_at_seq
    }
}

impl Admission<'_> {
    /// A deny rule may have been added between a call's authorisation and its start.
    pub(crate) fn recheck_deny_rules(&self, call_id: &CallId) -> Admit {
        let Some(call) = self.turn_id.and_then(|turn_id| self.state.open_call(turn_id, call_id)) else {
            return Ok(());
        };
        if call.allowance.is_none() && call.approved.is_empty() {
            return Ok(());
        }
        let allowed = call.allowance.iter().flat_map(|allowance| &allowance.needs);
        let needs = allowed.chain(call.approved.iter().map(|(need, _)| need));
        let denial = needs.chain([&Need::tool(&call.tool_name)]).find_map(|need| self.state.denial(need));
        denial.map_or(Ok(()), |denial| Err(refusal!(Forbidden, "{}", denial.reason).into()))
    }
}

impl Rules for CallAuthorized {
    fn apply(&self, state: &mut SessionState, event: &Event) {
        if let Some(call) = state.open_call_mut(event, &self.call_id) {
            let allowance = || Allowance {
                sequence: event.sequence,
                needs: self.needs.clone(),
                basis_id: self.basis_id.clone(),
            };
            call.allowance = (self.verdict == Verdict::Allow).then(allowance);
        }
    }
}
