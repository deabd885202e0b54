//! A file of rules, tried against past calls by the same gate that guards live ones.

pub(crate) mod savings;

use std::path::Path;

use serde::Deserialize;
use sessionlog::agent::resolve_path;
use sessionlog::permissions::{
    Access, Check, GrantAdded, Need, PermissionMode, Rule, Verdict, parse_command,
};
use sessionlog::session::SessionConfigured;
use sessionlog::{Actor, Draft, SessionState, Store};

pub use self::savings::Saving;
use crate::calls::Call;
use crate::calls::tools::absolute;
use crate::{Error, Result};

/// A mode, with rules that allow and deny.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    #[serde(default)]
    mode: PermissionMode,
    #[serde(default)]
    allow: Rules,
    #[serde(default)]
    deny: Rules,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Rules {
    commands: Vec<String>,
    read: Vec<String>,
    write: Vec<String>,
    hosts: Vec<String>,
    tools: Vec<String>,
}

impl Rules {
    fn in_workspace(&self, workspace: &str) -> Result<Vec<Rule>> {
        let mut rules = self.commands.iter().map(|text| command_rule(text)).collect::<Result<Vec<_>>>()?;
        for (paths, access) in [(&self.read, Access::Read), (&self.write, Access::Write)] {
            for path in paths {
                if path.starts_with('~') || path.contains('*') || path.trim().is_empty() {
                    let advice =
                        "name a file or a folder, by its full path or from the workspace, without ~ or *";
                    return Err(Error::InvalidPolicy(format!("the path {path:?}: {advice}")));
                }
                let path = absolute(path, workspace);
                // Without a workspace, a relative path is no place at all.
                rules.extend(
                    sessionlog::permissions::absolute_path(&path, "")
                        .is_some()
                        .then(|| Rule::tree(path, access)),
                );
            }
        }
        rules.extend(self.hosts.iter().map(Rule::host).chain(self.tools.iter().map(Rule::tool)));
        Ok(rules)
    }
}

fn command_rule(text: &str) -> Result<Rule> {
    let fault = match parse_command(text) {
        Ok(mut commands) if commands.len() == 1 => return Ok(Rule::command(commands.remove(0))),
        Ok(_) => "several commands".into(),
        Err(syntax) => syntax.to_string(),
    };
    Err(Error::InvalidPolicy(format!(
        "the command {text:?} has {fault}: give only the words that it starts with"
    )))
}

impl Policy {
    /// Reads a policy's TOML file.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or as for [`parse`](Self::parse).
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).map_err(|error| Error::reading(path, error))?;
        Self::parse(&text).map_err(|error| error.in_file(path))
    }

    /// Reads a policy from TOML.
    ///
    /// # Errors
    ///
    /// If it has a key that is not known, or a rule that could match nothing.
    pub fn parse(text: &str) -> Result<Self> {
        let policy: Self = toml::from_str(text).map_err(|error| Error::InvalidPolicy(error.to_string()))?;
        policy.gate("/")?;
        Ok(policy)
    }

    /// The policy as it would hold for a session in this workspace.
    pub(crate) fn gate(&self, workspace: &str) -> Result<Gate> {
        let allowed = self.allow.in_workspace(workspace)?.into_iter().map(GrantAdded::allow);
        let denied = self.deny.in_workspace(workspace)?.into_iter().map(GrantAdded::deny);
        let configured = SessionConfigured::new(workspace).permission_mode(self.mode);
        let mut session = Store::in_memory().create("policy", [configured])?;
        for grant in allowed.chain(denied) {
            session.append(Draft::new(grant).actor(Actor::user()))?;
        }
        Ok(Gate(session.state().clone()))
    }
}

pub(crate) struct Gate(SessionState);

impl Gate {
    pub(crate) fn check(&self, need: &Need) -> Check {
        let mut check = self.0.check(need);
        // The rules have ids only in the stand-in session, where nobody could look them up.
        for id in check.basis_id.split(',').filter(|id| self.0.permissions.grants.get(*id).is_some()) {
            check.reason = check.reason.replace(&format!("{id} "), "the policy ");
        }
        check
    }

    /// The strictest verdict over the call's needs. A rule that denies its tool always counts.
    pub(crate) fn judge(&self, call: &Call) -> Check {
        let tool = self.check(&Need::tool(&call.tool));
        let strictest =
            call.needs.iter().rev().map(|need| self.check(need)).max_by_key(|check| check.verdict);
        let mut check = strictest.filter(|_| tool.verdict != Verdict::Deny).unwrap_or(tool);
        if call.opaque && check.verdict == Verdict::Allow {
            check.verdict = Verdict::Ask;
            check.reason = "the recording does not show all that it did, so no rule can vouch for it".into();
        }
        check
    }
}

/// Whether a session's own rules would allow a need. A path is judged as given and as this machine resolves it.
///
/// The session may be from another machine, so this one's disk can only make a verdict stricter.
pub fn check(state: &SessionState, need: &Need) -> Check {
    let as_given = state.check(need);
    let Need::Path(need) = need else { return as_given };
    let Ok(target) = resolve_path(&need.path, &state.settings.workspace_root) else { return as_given };
    let mut resolved = state.check(&Need::path(&target, need.access));
    resolved.reason = format!("it leads to {target}: {}", resolved.reason);
    if resolved.verdict > as_given.verdict { resolved } else { as_given }
}
