//! Deciding whether a need is allowed.

use serde::Serialize;

use super::hosts::{self, Host};
use super::shell::{mentions, parse_command};
use super::{
    Access, CommandNeed, CommandRule, Effect, Grant, Need, PathNeed, PathRule, PermissionMode, Rule, paths,
};
use crate::SessionState;
use crate::schema::choices;

choices! {
    /// The answer to a check, from the mildest to the strictest.
    pub enum Verdict { Allow = "allow", Ask = "ask", Deny = "deny" }

    /// What a verdict rests on.
    #[derive(Default)]
    pub enum Basis {
        Mode = "mode",
        Root = "root",
        Grant = "grant",
        DenyRule = "deny_rule",
        /// A person's answer to a request.
        Request = "request",
        /// Nothing covers it.
        #[default] Default = "default",
        /// An imported file says so.
        Reported = "reported",
    }
}

/// A verdict, and why.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Check {
    /// The verdict.
    pub verdict: Verdict,
    /// What it rests on.
    pub basis: Basis,
    /// The mode, the root, the request, or the grants joined by commas.
    pub basis_id: String,
    /// The same in words.
    pub reason: String,
    /// For `ask`, rules that together would allow it. There are none if no rule can.
    pub suggested_rules: Vec<Rule>,
}

impl Check {
    pub(super) fn new(verdict: Verdict, basis: Basis, basis_id: impl ToString, reason: String) -> Self {
        Self { verdict, basis, basis_id: basis_id.to_string(), reason, suggested_rules: Vec::new() }
    }

    fn ask(reason: impl Into<String>, suggested_rules: Vec<Rule>) -> Self {
        Self { suggested_rules, ..Self::new(Verdict::Ask, Basis::Default, "", reason.into()) }
    }

    fn granted(mut grants: Vec<&Grant>) -> Self {
        grants.dedup_by_key(|grant| &grant.grant_id);
        let ids: Vec<_> = grants.iter().map(|grant| grant.grant_id.as_str()).collect();
        let reasons: Vec<_> =
            grants.iter().map(|grant| format!("{} allows {}", grant.grant_id, grant.rule)).collect();
        Self::new(Verdict::Allow, Basis::Grant, ids.join(","), reasons.join("; "))
    }
}

impl SessionState {
    /// Decides whether a need is allowed. Deny rules come first, then roots and grants, then the mode.
    ///
    /// ```
    /// # use sessionlog_projections::{SessionState, permissions::{Need, Rule, Verdict}};
    /// let check = SessionState::default().check(&Need::command("cargo test -q"));
    /// assert_eq!(check.verdict, Verdict::Ask);
    /// assert_eq!(check.suggested_rules, [Rule::command(["cargo", "test"])]);
    /// ```
    pub fn check(&self, need: &Need) -> Check {
        if let Some(denial) = self.denial(need) {
            return denial;
        }
        if self.permissions.suspended {
            return Check::ask(
                "events were lost in a repair, and no user has set the permission mode since",
                vec![],
            );
        }
        let (check, is_understood) = match need {
            Need::Command(need) => {
                let (check, is_parsed) = self.check_command(need);
                let is_placed = need.directory.is_empty() || paths::is_canonical(&need.directory);
                (check, is_parsed && is_placed && need.targets.iter().all(|it| Host::of_target(it).is_some()))
            }
            Need::Path(need) => (self.check_path(need), paths::is_canonical(&need.path)),
            Need::Host(target) => (self.check_host(target), Host::of_target(target).is_some()),
            Need::Tool(name) => (self.check_tool(name), true),
        };
        // What we cannot read might hide something that a deny rule forbids.
        let may_hide = !is_understood && self.permissions.has_deny_rules();
        if check.verdict == Verdict::Ask && self.permissions.mode == PermissionMode::FullAccess && !may_hide {
            return Check::new(
                Verdict::Allow,
                Basis::Mode,
                self.permissions.mode,
                "the mode is full_access".into(),
            );
        }
        check
    }

    /// The deny rule that forbids the need, if one does.
    pub(super) fn denial(&self, need: &Need) -> Option<Check> {
        if let Err(refusal) = self.ensure_readable() {
            return Some(Check::new(Verdict::Deny, Basis::Default, "", refusal.message));
        }
        let rules = self.permissions.has_deny_rules().then(|| self.permissions.with_effect(Effect::Deny));
        let Grant { grant_id, rule, .. } = rules?.find(|grant| self.forbids(&grant.rule, need))?;
        Some(Check::new(Verdict::Deny, Basis::DenyRule, grant_id, format!("{grant_id} denies {rule}")))
    }

    fn forbids(&self, rule: &Rule, need: &Need) -> bool {
        let root = &self.settings.workspace_root;
        match (rule, need) {
            (Rule::Command(rule), Need::Command(need)) if rule.exact => rule.is_exactly(need),
            (Rule::Command(rule), Need::Command(need)) => mentions(&need.command, &rule.prefix_rule),
            (Rule::Path(rule), Need::Path(need)) => {
                rule.access.bars(need.access)
                    && paths::covers(&rule.path, rule.recursive, &paths::lexical(&need.path, root))
            }
            (Rule::Path(_), Need::Command(need)) => {
                self.forbids(rule, &Need::path(&need.directory, Access::Workdir))
            }
            (Rule::Host(rule), Need::Host(target)) => {
                let hosts = Host::of_rule(rule).zip(Host::within(target));
                rule == target.trim() || hosts.is_some_and(|(rule, target)| rule.denies(&target))
            }
            (Rule::Host(_), Need::Command(need)) => {
                need.targets.iter().any(|it| self.forbids(rule, &Need::host(it)))
            }
            (Rule::Tool(rule), Need::Tool(name)) => rule == name,
            _ => false,
        }
    }

    fn find_grant(&self, covers: impl Fn(&Rule) -> bool) -> Option<&Grant> {
        self.permissions.with_effect(Effect::Allow).find(|grant| covers(&grant.rule))
    }

    fn grant_or_ask(&self, covers: impl Fn(&Rule) -> bool, reason: &str, suggestion: Rule) -> Check {
        self.find_grant(covers)
            .map_or_else(|| Check::ask(reason, vec![suggestion]), |grant| Check::granted(vec![grant]))
    }

    fn root_of(&self, path: &str) -> Option<&str> {
        self.settings.roots().find(|root| paths::covers(root, true, path))
    }

    fn check_path(&self, &PathNeed { ref path, access }: &PathNeed) -> Check {
        if !paths::is_canonical(path) {
            return Check::ask("the path is relative or has . or .. in it, so nothing can cover it", vec![]);
        }
        let reason = match self.root_of(path) {
            None => "the path is outside the roots, and no grant covers it",
            Some(_) if access == Access::Write && self.permissions.mode == PermissionMode::ReadOnly => {
                "the mode is read_only, and no grant covers the path"
            }
            Some(root) => {
                return Check::new(
                    Verdict::Allow,
                    Basis::Root,
                    root,
                    format!("it is within the root {root}"),
                );
            }
        };
        let covers = |rule: &Rule| matches!(rule, Rule::Path(it) if it.access.covers(access) && paths::covers(&it.path, it.recursive, path));
        self.grant_or_ask(covers, reason, Rule::Path(PathRule::new(path, access)))
    }

    fn check_host(&self, target: &str) -> Check {
        let host = Host::of_target(target);
        let Some(suggestion) =
            hosts::normalize_rule(target).filter(|_| host.is_some() || hosts::is_label(target))
        else {
            return Check::ask(
                "it is not a plain host with an optional port, so nothing can cover it",
                vec![],
            );
        };
        let covers = |rule: &Rule| match (rule, &host) {
            (Rule::Host(rule), Some(host)) => Host::of_rule(rule).is_some_and(|rule| rule.allows(host)),
            (Rule::Host(label), None) => *label == suggestion,
            _ => false,
        };
        self.grant_or_ask(covers, "no grant covers the host", Rule::host(&suggestion))
    }

    fn check_tool(&self, name: &String) -> Check {
        if name.trim().is_empty() {
            return Check::ask("the tool has no name", vec![]);
        }
        self.grant_or_ask(
            |rule| matches!(rule, Rule::Tool(it) if it == name),
            "no grant covers the tool",
            Rule::tool(name),
        )
    }

    /// Also says whether the text could be parsed.
    fn check_command(&self, need: &CommandNeed) -> (Check, bool) {
        let outside = !need.directory.is_empty() && self.root_of(&need.directory).is_none();
        let setting = CommandRule::new(Vec::new())
            .session_paths(Vec::from_iter(outside.then(|| need.directory.clone())))
            .network_targets(need.targets.clone());
        let find = |matches: &dyn Fn(&CommandRule) -> bool| {
            self.find_grant(
                |rule| matches!(rule, Rule::Command(rule) if matches(rule) && rule.permits(&setting)),
            )
        };
        if let Some(grant) = find(&|rule| rule.exact && rule.is_exactly(need)) {
            return (Check::granted(vec![grant]), true);
        }
        let commands = match parse_command(&need.command) {
            Ok(commands) => commands,
            Err(syntax) => return (Check::ask(syntax.to_string(), setting.suggest(need, &[])), false),
        };
        let (mut grants, mut uncovered) = (Vec::new(), Vec::new());
        for words in &commands {
            match find(&|rule| {
                !rule.exact && !rule.prefix_rule.is_empty() && words.starts_with(&rule.prefix_rule)
            }) {
                Some(grant) => grants.push(grant),
                None => uncovered.push(words.as_slice()),
            }
        }
        let check = match uncovered.first() {
            None => Check::granted(grants),
            Some(words) => Check::ask(
                format!("no grant covers `{}`", words.join(" ")),
                setting.suggest(need, &uncovered),
            ),
        };
        (check, true)
    }
}

impl CommandRule {
    fn is_exactly(&self, need: &CommandNeed) -> bool {
        // Only what a shell passes over is trimmed: other white space would be part of a word.
        let trim = |text: &'_ str| text.trim_matches([' ', '\t', '\n']).to_owned();
        matches!(self.prefix_rule.as_slice(), [whole] if trim(whole) == trim(&need.command))
    }

    /// Whether it lists all the directories and hosts that `wanted` does.
    fn permits(&self, wanted: &Self) -> bool {
        wanted.session_paths.iter().all(|path| self.session_paths.contains(path))
            && wanted.network_targets.iter().all(|target| self.network_targets.contains(target))
    }
}
