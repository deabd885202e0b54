//! Joins what a hook recorded to the calls of the transcript that is imported beside it.

use super::Records;
use crate::Event;
use crate::calls::{CallRecord, Decision, Grounds, HookResultRecorded, HookVerdictRecorded, Outcome};
use crate::permissions::{Basis, CallAuthorized, Need, Verdict};

/// A hook runs while its call is one of the newest, so no search need go further back.
const RECENT_CALLS: usize = 256;

impl Records {
    fn recent(&self, is_wanted: impl Fn(&CallRecord) -> bool) -> Option<usize> {
        (0..self.calls.len()).rev().take(RECENT_CALLS).find(|index| is_wanted(&self.calls[*index]))
    }

    pub(super) fn note_hook_verdict(&mut self, event: &Event, hook: &HookVerdictRecorded) {
        let Some(index) = self.hooked_call(event, hook) else { return };
        let (verdict, mut reason) = match hook.verdict {
            Some(verdict) => (verdict, format!("the hook answered: {}", hook.reason)),
            None if hook.is_permission_request => (Verdict::Ask, "the agent asked its user".into()),
            None => return,
        };
        if !hook.rules.is_empty() {
            reason = format!("{reason} ({})", hook.rules.join("; "));
        }
        let call = &mut self.calls[index];
        // The agent asks because a rule of ours said to. That rule is the better reason.
        if verdict == Verdict::Ask && call.hook_verdict == Some(Verdict::Ask) {
            return;
        }
        call.hook_verdict = Some(verdict);
        if verdict == Verdict::Deny && call.result_sequence.is_none() {
            call.outcome = Outcome::Denied;
        }
        let said = CallAuthorized::new(&call.call_id, verdict, Basis::Reported).reason(reason);
        let (grounds, actor) = (Grounds::Verdict(Box::new(said)), event.actor.clone());
        let Event { sequence, time, .. } = *event;
        call.decisions.push(Decision { sequence, time, actor, verdict, grounds, rules: Vec::new() });
    }

    /// Finds the call that a verdict is about, or adds it.
    fn hooked_call(&mut self, event: &Event, hook: &HookVerdictRecorded) -> Option<usize> {
        let Some(call_id) = &hook.call_id else {
            // An agent may add to the input, such as a description of why it asks.
            let has_telling_needs = hook.needs.iter().any(|need| !matches!(need, Need::Tool(_)));
            let is_same =
                |call: &CallRecord| call.input == hook.input || has_telling_needs && call.needs == hook.needs;
            return self.recent(|call| call.tool_name == hook.tool_name && is_same(call));
        };
        let known =
            self.hooked.get(call_id).copied().or_else(|| self.recent(|call| call.call_id == *call_id));
        if known.is_none() {
            let call = self.new_call(event, call_id, &hook.tool_name);
            self.hooked.insert(call_id.clone(), self.calls.len());
            self.calls.push(CallRecord { input: hook.input.clone(), needs: hook.needs.clone(), ..call });
        }
        known.or(self.calls.len().checked_sub(1))
    }

    pub(super) fn note_hook_result(&mut self, result: &HookResultRecorded) {
        let Some(call) = self.hooked.get(&result.call_id).map(|index| &mut self.calls[*index]) else {
            return;
        };
        call.outcome = match result.succeeded {
            Some(true) => Outcome::Succeeded,
            Some(false) => Outcome::Failed,
            None => Outcome::Unknown,
        };
    }
}

impl CallRecord {
    /// Gives way to the transcript's account of the same call. What the hook decided stays.
    pub(super) fn become_imported(&mut self, imported: Self) {
        let (decisions, hook_verdict) = (std::mem::take(&mut self.decisions), self.hook_verdict);
        *self = Self { decisions, hook_verdict, ..imported };
    }
}
