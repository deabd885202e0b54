//! Deciding whether a need is allowed.

use std::collections::BTreeSet;

use serde::Serialize;

use super::globs::Name;
use super::hosts::{self, Host};
use super::paths::{self, Paths, absolute_path};
use super::restrictions::Subject;
use super::shell::{SimpleCommand, Word, parse_command};
use super::subject::Line;
use super::{Access, CommandNeed, CommandRule, Effect, Grant, Machine, Need, PathRule, PermissionMode, Rule};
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
        /// A grant, or with `ask` an ask rule.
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
    /// The `basis_id` of the `ask` that guards the store.
    pub(super) const PROTECTED: &str = "protected";

    /// Whether something speaks against the need: a rule, the mode or the store's protection. It is false for an
    /// `allow`, and for an `ask` that only lacks a grant.
    pub fn is_restriction(&self) -> bool {
        match self.verdict {
            Verdict::Allow => false,
            Verdict::Ask => self.basis != Basis::Default || self.basis_id == Self::PROTECTED,
            Verdict::Deny => true,
        }
    }

    pub(super) fn new(verdict: Verdict, basis: Basis, basis_id: impl ToString, reason: String) -> Self {
        Self { verdict, basis, basis_id: basis_id.to_string(), reason, suggested_rules: Vec::new() }
    }

    fn ask(reason: impl Into<String>, suggested_rules: Vec<Rule>) -> Self {
        Self { suggested_rules, ..Self::new(Verdict::Ask, Basis::Default, "", reason.into()) }
    }

    fn granted(mut grants: Vec<&Grant>) -> Self {
        grants.sort_by_key(|grant| (grant.granted_at_seq, &grant.grant_id));
        grants.dedup_by_key(|grant| &grant.grant_id);
        let ids: Vec<_> = grants.iter().map(|grant| grant.grant_id.as_str()).collect();
        let reasons: Vec<_> =
            grants.iter().map(|grant| format!("{} allows {}", grant.grant_id, grant.rule)).collect();
        Self::new(Verdict::Allow, Basis::Grant, ids.join(","), reasons.join("; "))
    }
}

/// A session's rules, together with what is known about the machine.
#[derive(Debug, Clone, Copy)]
pub struct Gate<'a> {
    pub(super) state: &'a SessionState,
    pub(super) machine: &'a Machine,
}

impl SessionState {
    /// Decides whether a need is allowed. Deny and ask rules come first, then roots and grants, then the mode.
    ///
    /// It goes by the state alone. A session's `authorize` also [knows its machine](Self::gate).
    ///
    /// ```
    /// # use sessionlog_projections::{SessionState, permissions::{Need, Rule, Verdict}};
    /// let check = SessionState::default().check(&Need::command("cargo test -q"));
    /// assert_eq!(check.verdict, Verdict::Ask);
    /// assert_eq!(check.suggested_rules, [Rule::command(["cargo", "test"])]);
    /// ```
    pub fn check(&self, need: &Need) -> Check {
        self.gate(&Machine::default()).check(need)
    }

    /// The gate for calls that run on this machine.
    pub fn gate<'a>(&'a self, machine: &'a Machine) -> Gate<'a> {
        Gate { state: self, machine }
    }
}

impl<'a> Gate<'a> {
    /// Decides whether a need is allowed, as [`SessionState::check`] does.
    pub fn check(self, need: &'a Need) -> Check {
        let (permissions, subject) = (&self.state.permissions, self.subject(need));
        if let Some(restriction) = self.restriction(&subject) {
            return restriction;
        }
        if permissions.suspended {
            return Check::ask(
                "events were lost in a repair, and no user has set the permission mode since",
                vec![],
            );
        }
        let (check, is_understood) = match &subject {
            Subject::Line(line) => {
                let CommandNeed { directory, targets, .. } = line.need;
                let is_placed = directory.is_empty() || paths::is_canonical(directory);
                let has_hosts = targets.iter().all(|it| Host::of_target(it).is_some());
                (self.check_line(line), line.script.unknown().is_none() && is_placed && has_hosts)
            }
            Subject::Path(need, ..) => {
                (self.check_path(&need.path, need.access), paths::is_canonical(&need.path))
            }
            Subject::Host(target) => (self.check_host(target), Host::of_target(target).is_some()),
            Subject::Tool(name) => (self.check_tool(name), true),
        };
        if check.verdict != Verdict::Ask || permissions.mode != PermissionMode::FullAccess {
            return check;
        }
        if !is_understood && permissions.has_restrictions() {
            let reason = format!("{}; that could hide what a rule forbids", check.reason);
            return Check { basis: Basis::DenyRule, reason, ..check };
        }
        Check::new(Verdict::Allow, Basis::Mode, permissions.mode, "the mode is full_access".into())
    }

    fn find_grant(self, covers: impl Fn(&Rule) -> bool) -> Option<&'a Grant> {
        self.state.permissions.with_effect(Effect::Allow).find(|grant| covers(&grant.rule))
    }

    fn grant_or_ask(self, covers: impl Fn(&Rule) -> bool, reason: &str, suggestion: Rule) -> Check {
        self.find_grant(covers)
            .map_or_else(|| Check::ask(reason, vec![suggestion]), |grant| Check::granted(vec![grant]))
    }

    fn root_of(self, path: &str) -> Option<&'a str> {
        self.state.settings.roots().find(|root| paths::covers(root, true, path))
    }

    fn check_path(self, path: &str, access: Access) -> Check {
        if !paths::is_canonical(path) {
            return Check::ask("the path is relative or has . or .. in it, so nothing can cover it", vec![]);
        }
        let mode = self.state.permissions.mode;
        let is_barred_by_mode = access == Access::Write && mode == PermissionMode::ReadOnly;
        if let Some(root) = self.root_of(path).filter(|_| !is_barred_by_mode) {
            return Check::new(Verdict::Allow, Basis::Root, root, format!("it is within the root {root}"));
        }
        let covers = |rule: &Rule| match rule {
            Rule::Path(it) => it.access.covers(access) && paths::covers(&it.path, it.recursive, path),
            Rule::PathGlob(it) => {
                let glob = Paths::new(&it.path, Name::in_rule);
                it.access.covers(access) && glob.meets(it.recursive, &Paths::new(path, Name::literal))
            }
            _ => false,
        };
        let suggestion = Rule::Path(PathRule::new(path, access));
        if !is_barred_by_mode {
            return self.grant_or_ask(
                covers,
                "the path is outside the roots, and no grant covers it",
                suggestion,
            );
        }
        match self.grant_or_ask(covers, "the mode is read_only, and no grant covers the path", suggestion) {
            check if check.verdict == Verdict::Ask => {
                Check { basis: Basis::Mode, basis_id: mode.to_string(), ..check }
            }
            check => check,
        }
    }

    fn check_host(self, target: &str) -> Check {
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

    fn check_tool(self, name: &str) -> Check {
        if name.trim().is_empty() {
            return Check::ask("the tool has no name", vec![]);
        }
        self.grant_or_ask(
            |rule| match rule {
                Rule::Tool(it) => it == name,
                Rule::ToolGlob(it) => Name::in_rule(it).matches(name),
                _ => false,
            },
            "no grant covers the tool",
            Rule::tool(name),
        )
    }

    /// A line needs a grant for each of its commands, and leave to open each file that it redirects.
    fn check_line(self, line: &Line<'_>) -> Check {
        let Line { need, script, .. } = line;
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
            return Check::granted(vec![grant]);
        }
        if let Some(syntax) = script.unknown() {
            return Check::ask(format!("the command has {syntax}"), setting.suggest_whole(need));
        }

        let (mut grants, mut uncovered) = (Vec::new(), Vec::new());
        for command in script.commands() {
            match find(&|rule| rule.covers(command, &script.written[command.outermost].words)) {
                Some(grant) => grants.push(grant),
                None => uncovered.push(command),
            }
        }
        let files = self.check_redirections(line);
        let (allowed, asked): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|it| it.verdict == Verdict::Allow);
        if uncovered.is_empty() && asked.is_empty() {
            grants.extend(
                allowed.iter().filter_map(|it| self.state.permissions.grants.get(it.basis_id.as_str())),
            );
            return match (grants.is_empty(), allowed.into_iter().next()) {
                (false, _) => Check::granted(grants),
                (true, Some(within_root)) => within_root,
                (true, None) => Check::ask("the command runs nothing", setting.suggest_whole(need)),
            };
        }

        let mut suggested_rules = setting.suggest_each(script, &uncovered);
        for check in &asked {
            suggested_rules = suggested_rules.filter(|_| !check.suggested_rules.is_empty());
            if let Some(rules) = &mut suggested_rules {
                rules.extend_from_slice(&check.suggested_rules);
            }
        }
        let suggested_rules = suggested_rules.unwrap_or_else(|| setting.suggest_whole(need));
        // What the mode says matters more than a missing grant, to a host that leaves those to another gate.
        match (asked.into_iter().max_by_key(|check| check.basis == Basis::Mode), uncovered.first()) {
            (Some(file), command) if command.is_none() || file.basis == Basis::Mode => {
                Check { suggested_rules, ..file }
            }
            (_, command) => {
                let words: Vec<_> = command.into_iter().flat_map(|command| command.words()).collect();
                Check::ask(format!("no grant covers `{}`", words.join(" ")), suggested_rules)
            }
        }
    }

    /// A check for each file that a redirection may open, as it is spelt and where links lead.
    fn check_redirections(self, line: &Line<'_>) -> Vec<Check> {
        let (settings, mut files) = (&self.state.settings, BTreeSet::new());
        for redirection in line.script.redirections() {
            let path = line.placed(&redirection.path);
            let target =
                self.machine.target_within(&paths::joined(&settings.workspace_root, &path), settings.roots());
            let spelt = absolute_path(&path, &settings.workspace_root).unwrap_or(path);
            files.extend(target.into_iter().chain([spelt]).map(|path| (path, redirection.access)));
        }
        let check = |(path, access): (String, Access)| {
            let check = self.check_path(&path, access);
            Check { reason: format!("a redirection would {access} {path}: {}", check.reason), ..check }
        };
        files.into_iter().map(check).collect()
    }
}

impl CommandRule {
    /// Whether it covers one command of a line. `written` is that command with its wrappers.
    fn covers(&self, command: &SimpleCommand, written: &[Word]) -> bool {
        let starts = |prefix: &[String], words: &[Word]| {
            (1..=words.len()).contains(&prefix.len())
                && prefix.iter().zip(words).all(|(text, word)| word.is_literal() && word.text == *text)
        };
        if !self.exact {
            return starts(&self.prefix_rule, &command.words) || starts(&self.prefix_rule, written);
        }
        match self.prefix_rule.first().map(|text| parse_command(text)).and_then(Result::ok).as_deref() {
            Some([words]) => {
                words.len() == command.words.len()
                    && starts(words, &command.words)
                    && command.exact_text().is_some()
            }
            _ => false,
        }
    }

    pub(super) fn is_exactly(&self, need: &CommandNeed) -> bool {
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
