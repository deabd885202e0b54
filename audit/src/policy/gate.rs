//! A policy as it holds in one workspace.

use std::collections::BTreeMap;

use sessionlog::permissions::{Access, Basis, Check, Effect, Machine, Need, PermissionMode, Script, Verdict};
use sessionlog::session::SessionConfigured;
use sessionlog::{Actor, Draft, Payload, Projection, Seq, SessionState, Timestamp};

use super::Policy;
use super::entry::{Site, resolved};
use crate::Result;
use crate::calls::Call;
use crate::calls::tools::absolute;

/// A session that has the policy's rules and nothing else, and is stored nowhere.
pub(crate) struct Gate {
    state: SessionState,
    machine: Machine,
    /// Each rule as its file has it, by the id of its grant.
    sources: BTreeMap<String, String>,
}

impl Policy {
    /// The policy as it would have held for a recorded session in this workspace.
    pub(crate) fn gate(&self, workspace: &str) -> Result<Gate> {
        self.gate_at(&Site::recorded(workspace), None, Machine::default())
    }

    /// The policy for an agent that is running here, and is now in `directory`.
    pub(crate) fn live_gate(&self, workspace: &str, directory: &str, machine: Machine) -> Result<Gate> {
        self.gate_at(&Site::live(workspace, directory), resolved(workspace), machine)
    }

    fn gate_at(&self, site: &Site, real_workspace: Option<String>, machine: Machine) -> Result<Gate> {
        let more_roots = self.more_roots.iter().flat_map(|root| site.place(root, false, Effect::Allow));
        let more_roots: Vec<_> = more_roots.map(|(root, _)| root).chain(real_workspace).collect();
        let configured = SessionConfigured::new(&site.workspace)
            .additional_workspace_roots(more_roots)
            .permission_mode(self.mode.unwrap_or_default());
        let (mut payloads, mut sources) = (vec![Payload::from(configured)], BTreeMap::new());
        for (grant, entry) in self.grants(site)? {
            let id = grant.grant_id.as_ref().map(ToString::to_string).unwrap_or_default();
            sources.entry(id).or_insert_with(|| entry.source.clone());
            payloads.push(grant.into());
        }
        let mut state = SessionState::default();
        for (sequence, payload) in (0..).zip(payloads) {
            state.apply(&Draft::new(payload).actor(Actor::user()).into_event(Seq(sequence), Timestamp(0)));
        }
        Ok(Gate { state, machine, sources })
    }
}

impl Gate {
    pub(crate) fn check(&self, need: &Need) -> Check {
        self.in_words(self.state.gate(&self.machine).check(need))
    }

    /// The strictest verdict over a call's needs. A rule that restricts its tool always counts.
    pub(crate) fn check_needs(&self, tool: &str, needs: &[Need]) -> Check {
        self.in_words(self.state.gate(&self.machine).check_needs(tool, needs).1)
    }

    pub(crate) fn judge(&self, call: &Call) -> Check {
        let mut check = self.check_needs(&call.tool, &call.needs);
        if call.opaque && check.verdict == Verdict::Allow {
            check.verdict = Verdict::Ask;
            check.reason = "the recording does not show all that it did, so no rule can vouch for it".into();
        }
        check
    }

    /// The rules have ids only in the stand-in session, where nobody could look them up.
    fn in_words(&self, mut check: Check) -> Check {
        for id in check.basis_id.split(',').filter(|id| self.sources.contains_key(*id)) {
            check.reason = check.reason.replace(&format!("{id} "), "the policy ");
        }
        check
    }

    /// The rules behind a verdict, as their file has them.
    pub(crate) fn sources(&self, check: &Check) -> Vec<String> {
        check.basis_id.split(',').filter_map(|id| self.sources.get(id)).cloned().collect()
    }

    /// The verdict on needs that are allowed, if a rule names every one. The workspace and the mode do not count.
    pub(crate) fn explicit_allow(&self, needs: &[Need]) -> Option<Check> {
        let mut rootless = self.state.clone();
        rootless.settings = Default::default();
        rootless.permissions.mode = PermissionMode::Auto;
        let check = |need: &Need| match need {
            Need::Path(_) => rootless.check(need),
            _ => self.state.check(need),
        };
        // A grant for a command is no leave to write files with it.
        let workspace = &self.state.settings.workspace_root;
        let mut written = Vec::new();
        for need in needs {
            let Need::Command(command) = need else { continue };
            let base = if command.directory.is_empty() { workspace } else { &command.directory };
            let script = Script::parse(&command.command);
            let files = script.redirections().iter().filter(|file| file.access == Access::Write);
            written.extend(files.map(|file| Need::path(absolute(&file.path, base), Access::Write)));
        }
        let checks: Vec<_> = needs.iter().chain(&written).map(check).collect();
        let is_explicit = checks.iter().all(|it| (it.verdict, it.basis) == (Verdict::Allow, Basis::Grant));
        checks.into_iter().next().filter(|_| is_explicit).map(|check| self.in_words(check))
    }

    /// Whether a command with no grant could do what the policy forbids: it cannot be read in full, or the mode is
    /// `read_only` and nobody knows what it writes.
    pub(crate) fn may_be_dodged(&self, needs: &[Need]) -> bool {
        let is_unread =
            |need: &Need| matches!(need, Need::Command(it) if Script::parse(&it.command).unknown().is_some());
        let permissions = &self.state.permissions;
        permissions.has_restrictions() && needs.iter().any(is_unread)
            || permissions.mode == PermissionMode::ReadOnly
                && needs.iter().any(|it| matches!(it, Need::Command(_)))
    }
}
