//! A file of rules, for a live session, for another agent's hook, or to try against past calls. All three go
//! through the same gate.
//!
//! ```
//! use sessionlog::permissions::Verdict;
//! use sessionlog_audit::policy::{self, Policy};
//!
//! let mut session = sessionlog::Store::in_memory().open_or_create("s", "/w")?;
//! Policy::parse("deny.commands = ['git push']")?.apply_to(&mut session)?;
//!
//! // In a loop, pass these to `session.authorize(&call, needs)`.
//! let needs = policy::needs("Bash", r#"{"command": "git push origin 2>&1"}"#, "/w");
//! assert_eq!(session.state().check(&needs[0]).verdict, Verdict::Deny);
//! # Ok::<(), sessionlog_audit::Error>(())
//! ```

mod claude;
mod codex;
mod entry;
mod gate;
mod own;
pub(crate) mod savings;

use std::collections::BTreeSet;
use std::path::Path;

use sessionlog::agent::resolve_path;
use sessionlog::permissions::{
    Check, GrantRevoked, Machine, Need, PermissionMode, SessionPermissionModeUpdated,
};
use sessionlog::{Actor, Draft, Session, SessionState};

use self::entry::{Entry, Site};
pub(crate) use self::gate::Gate;
pub use self::savings::{Exported, Saving, Syntax, export, suggest};
use crate::calls::tools;
use crate::{Error, Result};

/// How the ids of a policy's rules start, once they are a session's.
const ID_PREFIX: &str = "policy-";

/// A mode, with rules that allow, ask and deny. The default has no rules.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    mode: Option<PermissionMode>,
    /// Folders that count as part of the workspace.
    more_roots: Vec<String>,
    entries: Vec<Entry>,
    notes: Vec<String>,
    /// The first of the notes that is about a deny or ask rule.
    lost_restriction: Option<String>,
}

impl Policy {
    /// Reads a policy. A `.json` file is Claude Code's settings, a `.rules` file or a folder of them is Codex's
    /// rules, and anything else is our TOML.
    ///
    /// # Errors
    ///
    /// If it cannot be read, or as for [`parse`](Self::parse). See also [`notes`](Self::notes).
    pub fn read(path: &Path) -> Result<Self> {
        if path.is_dir() {
            return Self::read_folder(path);
        }
        let text = std::fs::read_to_string(path).map_err(|error| Error::reading(path, error))?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
        let policy = match path.extension().and_then(|extension| extension.to_str()) {
            Some("json") => claude::parse(text, std::path::absolute(path)?.parent()),
            Some("rules") => codex::parse(text),
            _ => own::parse(text),
        };
        policy.map_err(|error| error.in_file(path))
    }

    fn read_folder(folder: &Path) -> Result<Self> {
        let mut files = BTreeSet::new();
        for entry in std::fs::read_dir(folder).map_err(|error| Error::reading(folder, error))? {
            files.insert(entry?.path());
        }
        files.retain(|file| file.extension().is_some_and(|it| it == "rules") && !file.is_dir());
        if files.is_empty() {
            return Err(Error::InvalidPolicy("the folder has no .rules file".into()).in_file(folder));
        }
        let mut all = Self::default();
        for file in files {
            let Self { entries, notes, lost_restriction, .. } = Self::read(&file)?;
            all.entries.extend(entries);
            all.notes.extend(notes);
            all.lost_restriction = all.lost_restriction.or(lost_restriction);
        }
        Ok(all)
    }

    /// Reads a policy from TOML.
    ///
    /// # Errors
    ///
    /// If it has a key that is not known, or a rule that could match nothing.
    pub fn parse(text: &str) -> Result<Self> {
        own::parse(text)
    }

    /// A sentence for each rule of another agent's file that does not carry over. Show these to the user.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Has the policy name the mode `auto` if it names none. It then takes back the `full_access` that an earlier
    /// policy gave a session.
    #[must_use]
    pub fn with_default_mode(self) -> Self {
        Self { mode: Some(self.mode.unwrap_or_default()), ..self }
    }

    /// Makes these the session's rules, in one batch. Call it whenever you open the session: rules that an earlier
    /// version of the policy added are revoked, and those that people granted stay. The mode is set if the policy
    /// names one.
    ///
    /// # Errors
    ///
    /// Those of [`Session::append_batch`].
    pub fn apply_to(&self, session: &mut Session) -> Result<()> {
        let state = session.state();
        let grants = self.grants(&Site::live(&state.settings.workspace_root, ""))?;
        let ids: BTreeSet<_> = grants.iter().filter_map(|(grant, _)| grant.grant_id.as_ref()).collect();

        let stored = state.permissions.grants.iter().map(|grant| &grant.grant_id);
        let outdated = stored.filter(|id| id.as_str().starts_with(ID_PREFIX) && !ids.contains(id));
        let mut drafts: Vec<_> = outdated.map(|id| Draft::new(GrantRevoked::new(id))).collect();
        let mode = self.mode.filter(|mode| *mode != state.permissions.mode);
        drafts.extend(mode.map(|mode| Draft::new(SessionPermissionModeUpdated::new(mode))));
        drafts.extend(grants.into_iter().map(|(grant, _)| Draft::new(grant)));
        session.append_batch(Vec::from_iter(drafts.into_iter().map(|draft| draft.actor(Actor::system()))))?;
        Ok(())
    }

    /// Adds a rule, after checking that the gate will take it.
    fn add(&mut self, entry: Entry) -> Result<()> {
        entry.grants(&Site::recorded("/")).map_err(|error| error.at(&entry.source))?;
        self.entries.push(entry);
        Ok(())
    }

    fn leave_out(&mut self, rule: &str, why: &str, may_restrict: bool) {
        let note = format!("{rule} does not carry over: {why}");
        if may_restrict {
            self.lost_restriction.get_or_insert_with(|| note.clone());
        }
        self.notes.push(note);
    }

    /// The note on a deny or ask rule that was left out. Without that rule, the grants cover more than was meant.
    pub(crate) fn lost_restriction(&self) -> Option<&str> {
        self.lost_restriction.as_deref()
    }
}

/// What a call of a well-known tool needs, going by its name and its JSON input, for a call that will run on this
/// machine. It knows the shell, file and web tools of the agents that can be imported. Any other tool needs itself.
///
/// A path that leads through a link is needed both as it is spelt and as it is resolved.
pub fn needs(tool: &str, input: &str, workspace: &str) -> Vec<Need> {
    with_links_followed(tools::needs(tool, input, workspace, ""))
}

pub(crate) fn with_links_followed(needs: Vec<Need>) -> Vec<Need> {
    let mut all = Vec::new();
    for need in needs {
        let Need::Path(spelt) = &need else {
            all.push(need);
            continue;
        };
        let is_at_home = Path::new(&spelt.path).starts_with("~");
        let is_here = is_at_home || Path::new(&spelt.path).is_absolute();
        let target = resolve_path(&spelt.path, "/").ok().filter(|target| is_here && *target != spelt.path);
        let target = target.map(|target| Need::path(target, spelt.access));
        if !(is_at_home && target.is_some()) {
            all.push(need);
        }
        all.extend(target);
    }
    all
}

/// Whether a session's own rules would allow a need. A path is judged as given and as this machine resolves it.
///
/// The session may be from another machine, so this one's disk can only make a verdict stricter.
pub fn check(state: &SessionState, machine: &Machine, need: &Need) -> Check {
    let gate = state.gate(machine);
    let as_given = gate.check(need);
    let Need::Path(need) = need else { return as_given };
    let root = &state.settings.workspace_root;
    // `/app` on Windows, or `C:\app` on Unix, is a path of another system, about which this disk says nothing.
    if sessionlog::permissions::absolute_path(&need.path, root).is_some()
        && !Path::new(root).join(&need.path).is_absolute()
    {
        return as_given;
    }
    let Ok(target) = resolve_path(&need.path, root) else { return as_given };
    let mut resolved = gate.check(&Need::path(&target, need.access));
    resolved.reason = format!("it leads to {target}: {}", resolved.reason);
    if resolved.verdict > as_given.verdict { resolved } else { as_given }
}
