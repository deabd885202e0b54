//! The verdict on a whole call.

use super::{Basis, Check, Need, Verdict};
use crate::calls::{Allowance, OpenCall};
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

impl SessionState {
    /// The strictest verdict over a call's needs, and the need that it is about. A call with no needs is checked
    /// as its tool, a deny rule for the tool always applies, and what a person approved for this call counts.
    #[doc(hidden)]
    pub fn check_call(&self, call: &OpenCall, needs: &[Need]) -> (Need, Check) {
        let tool = Need::tool(&call.tool_name);
        if let Some(denial) = self.denial(&tool) {
            return (tool, denial);
        }
        let judge = |need: &Need| (need.clone(), self.check_for(call, need));
        // Among allows, name the one that a person decided, since that is what an audit asks about.
        let weight = |(_, check): &(Need, Check)| {
            (check.verdict, check.basis == Basis::Request, check.basis == Basis::Grant)
        };
        needs.iter().rev().map(judge).max_by_key(weight).unwrap_or_else(|| judge(&tool))
    }

    fn check_for(&self, call: &OpenCall, need: &Need) -> Check {
        let check = self.check(need);
        match call.approved.iter().find(|(approved, _)| approved == need) {
            Some((_, request)) if check.verdict == Verdict::Ask => Check::new(
                Verdict::Allow,
                Basis::Request,
                request,
                format!("{request} was approved for this call"),
            ),
            _ => check,
        }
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
            let allowance = || Allowance { sequence: event.sequence, needs: self.needs.clone() };
            call.allowance = (self.verdict == Verdict::Allow).then(allowance);
        }
    }
}
