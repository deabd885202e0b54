//! The mode, grants and deny rules.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Access, ApprovedExecution, CommandRule, PathRule, Rule, hosts, is_canonical};
use crate::refusal::{ensure, refusal};
use crate::rules::{Admission, Admit, Rules, only_if};
use crate::schema::marks::is_blank;
use crate::schema::{choices, records};
use crate::values::keyed;
use crate::{Actor, ActorKind, Draft, Event, GrantId, Ordered, Refusal, Seq, SessionState, Timestamp};

choices! {
    /// What is allowed without a grant.
    #[derive(Default)]
    pub enum PermissionMode {
        /// Paths under the roots.
        #[default] Auto = "auto",
        /// The same, except for writing.
        ReadOnly = "read_only",
        /// Everything that no deny rule forbids. It creates no grant, so leaving the mode withdraws it all.
        FullAccess = "full_access",
    }

    /// What a rule does.
    #[derive(Default)]
    pub enum Effect {
        #[default] Allow = "allow",
        Deny = "deny",
        /// A person is asked every time, whatever the grants and the mode say.
        Ask = "ask",
    }
}

impl PermissionMode {
    /// The one of the two that allows less.
    #[must_use]
    pub(crate) fn stricter(self, other: Self) -> Self {
        let latitude = |mode: &Self| match mode {
            Self::ReadOnly => 0,
            Self::Auto => 1,
            Self::FullAccess => 2,
        };
        std::cmp::min_by_key(self, other, latitude)
    }
}

/// A standing rule, with who made it and when. It lasts until it is revoked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Grant {
    /// Its id.
    pub grant_id: GrantId,
    /// Whether it allows or forbids.
    pub effect: Effect,
    /// What it covers.
    pub rule: Rule,
    /// Who made it.
    pub actor: Option<Actor>,
    /// The event that made it.
    pub granted_at_seq: Seq,
    /// When that was.
    pub granted_at: Timestamp,
}

keyed!(Grant, grant_id: GrantId);

/// What a session may do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Permissions {
    /// The mode.
    pub mode: PermissionMode,
    /// An imported agent's own word for its mode.
    pub source_mode: String,
    /// The grants and deny rules, oldest first.
    pub grants: Ordered<Grant>,
    /// One-time approvals that have not been used.
    pub approved_executions: Ordered<ApprovedExecution>,
    /// Whether events were lost to damage. Until a user sets the mode again, no check allows anything.
    pub suspended: bool,
    /// Finds duplicates, and the deny rules, without a search through the grants.
    rules: BTreeSet<(Effect, Rule)>,
}

impl Permissions {
    pub(crate) fn set_mode(&mut self, mode: PermissionMode, source_mode: &str) {
        (self.mode, self.source_mode) = (mode, source_mode.into());
    }

    pub(crate) fn drop_allowing_grants(&mut self) {
        self.grants.retain(|grant| grant.effect != Effect::Allow);
        self.rules.retain(|(effect, _)| *effect != Effect::Allow);
    }

    pub(crate) fn has_rule(&self, effect: Effect, rule: &Rule) -> bool {
        self.rules.contains(&(effect, rule.clone()))
    }

    /// Whether there is a deny rule or an ask rule.
    #[doc(hidden)]
    pub fn has_restrictions(&self) -> bool {
        self.rules.last().is_some_and(|(effect, _)| *effect != Effect::Allow)
    }

    /// The deny rules and the ask rules, oldest first.
    pub(crate) fn restrictions(&self) -> impl Iterator<Item = &Grant> {
        let count = if self.has_restrictions() { usize::MAX } else { 0 };
        self.grants.iter().take(count).filter(|grant| grant.effect != Effect::Allow)
    }

    pub(crate) fn with_effect(&self, effect: Effect) -> impl Iterator<Item = &Grant> + Clone {
        self.grants.iter().filter(move |grant| grant.effect == effect)
    }

    /// How many grants this event has made so far. They are the newest.
    fn count_from(&self, sequence: Seq) -> usize {
        self.grants.iter().rev().take_while(|grant| grant.granted_at_seq >= sequence).count()
    }

    /// Adds a rule, unless an equal one exists.
    pub(super) fn add(&mut self, id: Option<&GrantId>, effect: Effect, rule: Rule, event: &Event) {
        let numbered =
            (self.count_from(event.sequence)..).map(|n| format!("grant-{}-{n}", event.sequence).into());
        let grant_id =
            id.cloned().into_iter().chain(numbered).find(|id| !self.grants.contains(id)).unwrap_or_default();
        if self.rules.insert((effect, rule.clone())) {
            let (actor, granted_at_seq, granted_at) = (event.actor.clone(), event.sequence, event.time);
            self.grants.upsert(Grant { grant_id, effect, rule, actor, granted_at_seq, granted_at });
        }
    }

    pub(super) fn allow(&mut self, rule: Rule, event: &Event) {
        self.add(None, Effect::Allow, rule, event);
    }

    pub(super) fn allow_host(&mut self, target: &str, event: &Event) {
        if let Some(host) = hosts::normalize_rule(target) {
            self.allow(Rule::Host(host), event);
        }
    }
}

impl SessionState {
    /// The events that make this session at least as strict as another: that one's deny and ask rules, each in the name of
    /// whoever made it, and its mode if that is stricter. This is how a fork takes them over.
    #[doc(hidden)]
    pub fn restrictions_from(&self, other: &Self) -> Vec<Draft> {
        let mut drafts = self.deny_rules_from(other, None);
        drafts.extend(self.tighten_mode(other.permissions.mode));
        drafts
    }

    /// The deny and ask rules that another session added `after` an event, and that this one lacks.
    pub(crate) fn deny_rules_from(&self, other: &Self, after: Option<Seq>) -> Vec<Draft> {
        let rules = other.permissions.restrictions().filter(|grant| {
            Some(grant.granted_at_seq) > after
                && !self.permissions.has_rule(grant.effect, &grant.rule)
                && !grant.rule.has_specifier()
        });
        let copy = |grant: &Grant| GrantAdded::allow(grant.rule.clone()).effect(grant.effect);
        rules.map(|grant| Draft::new(copy(grant)).actor(grant.actor.clone())).collect()
    }

    /// The change to this mode, if it is stricter than the present one.
    pub(crate) fn tighten_mode(&self, mode: PermissionMode) -> Option<Draft> {
        let is_stricter = self.permissions.mode.stricter(mode) != self.permissions.mode;
        is_stricter.then(|| Draft::new(SessionPermissionModeUpdated::new(mode)).actor(Actor::system()))
    }
}

records! {
    /// Sets the mode. From a user, it also ends the suspension that follows a repair. Entering `read_only` voids
    /// the approvals of writes that have not been used.
    ///
    /// Refused for an agent (`forbidden`).
    pub struct SessionPermissionModeUpdated {
        /// The mode.
        permission_mode: PermissionMode,
        ..
        /// An imported agent's own word for it.
        source_mode: String,
    }

    /// Adds a grant, an ask rule or a deny rule, for exactly one of a command, domain, tool and path. A duplicate is
    /// a no-op. It is stored as version 1 unless it asks or is a glob.
    /// The batch gains the withdrawal of each waiting request that the grant covers.
    ///
    /// Refused if an agent allows (`forbidden`), the id is taken (`exists`), or the domain is no host, the path
    /// not canonical, or the tool of a deny or ask rule written as `Tool(…)` (`invalid`).
    pub struct GrantAdded {
        ..
        /// Its id. If absent, it becomes `grant-<sequence>-<n>`.
        grant_id: Option<GrantId>,
        /// `allow`, the default, `deny`, or from version 2 `ask`.
        effect: Effect,
        /// The leading words of the commands that it covers.
        argv_prefix: Vec<String>,
        /// Whether the one word is instead a whole command line.
        exact: bool,
        /// The directories outside the roots that those commands may run in.
        session_paths: Vec<String> => no_blank_items,
        /// The hosts that they may reach.
        network_targets: Vec<String> => no_blank_items,
        /// A host with an optional port, `*.domain`, `*`, or a label.
        domain: String,
        /// A tool's exact name.
        tool: String,
        /// An absolute path.
        path: String,
        /// The access to that path.
        access: Option<Access>,
        /// Whether everything under it is covered too.
        recursive: bool,
        /// Since version 2. Whether the path or the tool is a glob. In a deny or ask rule, one with a `*` always is.
        glob: bool,
    }
    valid |it| {
        it.rule()?;
    }

    /// Removes a grant or a deny rule.
    ///
    /// Refused for an unknown id (`not_found`), or if an agent removes a deny or ask rule (`forbidden`).
    pub struct GrantRevoked {
        /// The grant.
        grant_id: GrantId,
        ..
    }
}

impl GrantAdded {
    /// Allows what the rule covers.
    pub fn allow(rule: Rule) -> Self {
        match rule {
            Rule::Command(CommandRule { prefix_rule, exact, session_paths, network_targets }) => {
                Self { argv_prefix: prefix_rule, exact, session_paths, network_targets, ..Self::new() }
            }
            Rule::Path(rule) => Self::new().path(rule.path).access(rule.access).recursive(rule.recursive),
            Rule::Host(domain) => Self::new().domain(domain),
            Rule::Tool(tool) => Self::new().tool(tool),
            Rule::PathGlob(rule) => Self::allow(Rule::Path(rule)).glob(true),
            Rule::ToolGlob(tool) => Self::new().tool(tool).glob(true),
        }
    }

    /// Has a person asked about what the rule covers, whatever the grants and the mode say.
    pub fn ask(rule: Rule) -> Self {
        Self::allow(rule).effect(Effect::Ask)
    }

    /// Forbids what the rule covers, whatever the grants and the mode say.
    pub fn deny(rule: Rule) -> Self {
        Self::allow(rule).effect(Effect::Deny)
    }

    /// What it covers.
    ///
    /// # Errors
    ///
    /// `invalid` if the fields do not make one rule.
    pub fn rule(&self) -> Result<Rule, Refusal> {
        let Self { argv_prefix, exact, session_paths, network_targets, domain, tool, path, .. } =
            self.clone();
        ensure!(!self.glob || !is_blank(&tool) || !is_blank(&path), Invalid, "glob: is for a path or a tool");
        match (argv_prefix.as_slice(), is_blank(&domain), is_blank(&tool), is_blank(&path)) {
            ([program, rest @ ..], true, true, true) => {
                ensure!(!is_blank(program), Invalid, "argv_prefix: must start with a program");
                ensure!(!exact || rest.is_empty(), Invalid, "an exact rule has one item: the whole command");
                Ok(Rule::Command(CommandRule {
                    prefix_rule: argv_prefix,
                    exact,
                    session_paths,
                    network_targets,
                }))
            }
            ([], false, true, true) => hosts::normalize_rule(&domain).map(Rule::Host).ok_or_else(|| {
                refusal!(Invalid, "domain: {domain:?} is not an ASCII host with an optional port")
            }),
            ([], true, false, true) => Ok(if self.glob { Rule::ToolGlob(tool) } else { Rule::Tool(tool) }),
            ([], true, true, false) => {
                ensure!(is_canonical(&path), Invalid, "path: must be absolute, without . or ..");
                let access = self.access.ok_or_else(|| refusal!(Invalid, "a path needs its access"))?;
                let rule = PathRule { path, access, recursive: self.recursive };
                Ok(if self.glob { Rule::PathGlob(rule) } else { Rule::Path(rule) })
            }
            _ => Err(refusal!(Invalid, "needs exactly one of argv_prefix, domain, tool and path")),
        }
    }
}

impl Rules for SessionPermissionModeUpdated {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.forbid_agents("change the permission mode")
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.set_permission_mode(self.permission_mode, &self.source_mode);
        state.permissions.suspended &= event.actor.as_ref().is_none_or(|actor| actor.kind != ActorKind::User);
    }
}

impl Rules for GrantAdded {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        if self.effect == Effect::Allow {
            cx.forbid_agents("add an allowing grant")?;
        }
        let (permissions, rule) = (&cx.state.permissions, self.rule()?);
        ensure!(
            self.effect == Effect::Allow || !rule.has_specifier(),
            Invalid,
            "tool: {:?} would match nothing. Give the command in argv_prefix, or the path in path",
            self.tool
        );
        only_if(!permissions.has_rule(self.effect, &rule))?;
        let taken = self.grant_id.as_ref().filter(|id| permissions.grants.contains(id));
        taken.map_or(Ok(()), |id| Err(refusal!(Exists, "the grant {id} exists").into()))
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        if let Ok(rule) = self.rule() {
            state.permissions.add(self.grant_id.as_ref(), self.effect, rule, event);
        }
    }
}

impl Rules for GrantRevoked {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        match cx.state.permissions.grants.get(&self.grant_id).map(|grant| grant.effect) {
            Some(Effect::Allow) => Ok(()),
            Some(_) => cx.forbid_agents("revoke a deny rule or an ask rule"),
            None => Err(refusal!(NotFound, "there is no grant {}", self.grant_id).into()),
        }
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        if let Some(grant) = state.permissions.grants.remove(&self.grant_id) {
            state.permissions.rules.remove(&(grant.effect, grant.rule));
        }
    }
}
