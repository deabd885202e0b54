//! What holds a call back whatever the grants and the mode say: deny rules, ask rules, and the store's own protection.

use std::cell::OnceCell;

use super::globs::Name;
use super::hosts::Host;
use super::paths::Paths;
use super::shell::Word;
use super::shell::programs::program_name;
use super::subject::{Line, MAX_BYTES, MAX_WORDS, Place};
use super::words::{Words, loose_lines, matches_as_text};
use super::{Access, Basis, Check, CommandRule, Effect, Gate, Need, PathNeed, PathRule, Rule, Verdict};

/// The subcommands of `sessionlog` that answer, grant or erase.
const GUARDED_SUBCOMMANDS: [&str; 12] = [
    "append", "approve", "cancel", "deny", "drive", "erase", "hook", "pull", "purge", "repair", "rm", "send",
];

/// Programs that take a host without a scheme.
const FETCHERS: [&str; 6] = ["curl", "nc", "ping", "scp", "ssh", "wget"];

/// How well a rule fits a need.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Match {
    No,
    /// The need may do what the rule is about, so a person must look.
    Maybe,
    Yes,
}

impl Match {
    fn of(is_certain: bool, is_possible: impl FnOnce() -> bool) -> Self {
        match is_certain {
            true => Self::Yes,
            false if is_possible() => Self::Maybe,
            false => Self::No,
        }
    }
}

/// A need, ready to be compared with rules.
pub(super) enum Subject<'a> {
    Line(Line<'a>),
    Path(&'a PathNeed, OnceCell<Place>, Gate<'a>),
    Host(&'a str),
    Tool(&'a str),
}

impl<'a> Gate<'a> {
    pub(super) fn subject(self, need: &'a Need) -> Subject<'a> {
        match need {
            Need::Command(need) => Subject::Line(Line::new(self, need)),
            Need::Path(need) => Subject::Path(need, OnceCell::new(), self),
            Need::Host(target) => Subject::Host(target),
            Need::Tool(name) => Subject::Tool(name),
        }
    }

    /// The `deny` or the `ask` that no grant can lift, if there is one.
    pub(super) fn restriction(self, subject: &Subject<'_>) -> Option<Check> {
        if let Err(refusal) = self.state.ensure_readable() {
            return Some(Check::new(Verdict::Deny, Basis::Default, "", refusal.message));
        }
        let has_guards = self.state.permissions.has_restrictions() || !self.machine.protected.is_empty();
        if has_guards && matches!(subject, Subject::Line(line) if line.is_too_large()) {
            let reason =
                format!("a command of over {MAX_WORDS} words or {} MiB cannot be checked", MAX_BYTES >> 20);
            return Some(Check::new(Verdict::Ask, Basis::Default, Check::PROTECTED, reason));
        }
        let mut question = None;
        for grant in self.state.permissions.restrictions() {
            let (id, rule) = (&grant.grant_id, &grant.rule);
            let (basis, reason) = match (grant.effect, subject.compare(rule)) {
                (_, Match::No) => continue,
                (Effect::Deny, Match::Yes) => {
                    return Some(Check::new(
                        Verdict::Deny,
                        Basis::DenyRule,
                        id,
                        format!("{id} denies {rule}"),
                    ));
                }
                (Effect::Deny, _) => {
                    (Basis::DenyRule, format!("{id} denies {rule}, which this may amount to"))
                }
                _ => (Basis::Grant, format!("{id} asks about {rule}")),
            };
            question.get_or_insert_with(|| Check::new(Verdict::Ask, basis, id, reason));
        }
        question.or_else(|| {
            Some(Check::new(Verdict::Ask, Basis::Default, Check::PROTECTED, self.threat(subject)?))
        })
    }

    /// How a need could let an agent answer for its user, or change the record.
    fn threat(self, subject: &Subject<'_>) -> Option<String> {
        let is_written = |path: &&String| {
            subject.compare_path(&PathRule::new(*path, Access::Write).recursive(true), Name::literal)
                > Match::No
        };
        if let Some(path) = self.machine.protected.iter().find(is_written) {
            return Some(format!("it may change {path}, which only a person can allow"));
        }
        let Subject::Line(line) = subject else { return None };
        let written = &line.script.written;
        let scripts = written.iter().flat_map(|command| command.unread_scripts());
        let scripts: Vec<_> = scripts.flat_map(|script| loose_lines(&script.text)).collect();
        let mut commands =
            written.iter().map(|command| &command.words).chain(&scripts).chain(line.all_words());
        let reason = "it may use `sessionlog` to answer, grant or erase, which only a person can allow";
        commands.any(|words| runs_guarded_subcommand(words)).then(|| reason.into())
    }
}

fn runs_guarded_subcommand(words: &[Word]) -> bool {
    let is_program = words.first().is_some_and(|word| program_name(&word.text) == "sessionlog");
    let mut rest = words.iter();
    while rest.any(|word| program_name(&word.text) == "sessionlog") {
        // The subcommand is the first word that is neither an option nor the store's path.
        let mut is_store = false;
        let first = rest.find(|word| {
            !std::mem::replace(&mut is_store, word.text == "--store") && !word.text.starts_with('-')
        });
        let is_open = first.is_none() && words.iter().any(|word| program_name(&word.text) == "xargs");
        if is_open
            || first.is_some_and(|word| {
                GUARDED_SUBCOMMANDS.contains(&word.text.as_str()) || !word.is_literal() && is_program
            })
        {
            return true;
        }
    }
    false
}

impl Subject<'_> {
    fn compare(&self, rule: &Rule) -> Match {
        match (rule, self) {
            (Rule::Command(rule), Self::Line(line)) => line.compare_command(rule),
            (Rule::Path(rule), _) if !rule.path.contains('*') => self.compare_path(rule, Name::literal),
            (Rule::Path(rule) | Rule::PathGlob(rule), _) => self.compare_path(rule, Name::in_rule),
            (Rule::Host(rule), Self::Host(target)) => Match::of(denies_host(rule, target), || false),
            (Rule::Host(rule), Self::Line(line)) => {
                let is_target = line.need.targets.iter().any(|target| denies_host(rule, target));
                Match::of(is_target, || line.addresses().any(|address| denies_host(rule, address)))
            }
            (Rule::Tool(rule) | Rule::ToolGlob(rule), Self::Tool(name)) => {
                Match::of(denies_tool(rule, name), || false)
            }
            _ => Match::No,
        }
    }

    fn compare_path(&self, rule: &PathRule, read_name: fn(&str) -> Name) -> Match {
        let paths = Paths::new(&rule.path, read_name);
        let is_barred = |place: &Place| {
            rule.access.bars(place.access) && place.is(&rule.path, |it| paths.meets(rule.recursive, it))
        };
        let line = match self {
            Self::Line(line) => line,
            Self::Path(need, place, gate) if rule.access.bars(need.access) => {
                return Match::of(
                    is_barred(place.get_or_init(|| Place::new(*gate, &need.path, need.access))),
                    || false,
                );
            }
            _ => return Match::No,
        };
        // Nobody knows what a program does with an argument. Only a ban on writing spares one that cannot write.
        let may_be_barred = |place: &Place| {
            let is_named = |it: &Paths| paths.meets(rule.recursive, it);
            let is_around = |it: &Paths| place.is_removed && it.meets(true, &paths.fixed_part());
            (rule.access != Access::Write || place.access == Access::Write)
                && place.is(&rule.path, |it| is_named(it) || is_around(it))
        };
        Match::of(line.opened().iter().any(is_barred), || line.named().iter().any(may_be_barred))
    }
}

impl Line<'_> {
    fn compare_command(&self, rule: &CommandRule) -> Match {
        if rule.exact && rule.is_exactly(self.need) || matches_as_text(rule, &self.need.command, &self.script)
        {
            return Match::Yes;
        }
        let commands = Words::of_rule(rule);
        let find = |words: &Words| match words.find(&self.script, self.loose()) {
            Match::No if words.are_mentioned(self.all_words()) => Match::Maybe,
            found => found,
        };
        let found = commands.iter().map(find).min().unwrap_or(Match::No);
        // A program's path can have a space in it, and is then one word after all.
        let is_program = |words: &[Word]| matches!(&rule.prefix_rule[..], [only] if words[0].text == *only);
        if !rule.exact && self.script.commands().iter().any(|it| is_program(&it.words)) {
            Match::Yes
        } else {
            found
        }
    }

    /// The arguments that look like the address of a host.
    fn addresses(&self) -> impl Iterator<Item = &str> {
        let commands = self.script.written.iter().map(|command| &command.words).chain(self.loose());
        commands.flat_map(|words| {
            let fetches = words.iter().any(|word| FETCHERS.contains(&program_name(&word.text)));
            let texts = words
                .iter()
                .map(|word| word.text.as_str())
                .filter(|text| !text.contains(char::is_whitespace));
            texts.filter_map(move |text| match text.split_once(':') {
                _ if text.contains("://") => Some(text),
                // As in `git@host:path`.
                Some((host, path)) if path.parse::<u16>().is_err() && (fetches || host.contains('@')) => {
                    Some(host)
                }
                _ => (fetches && text.contains('.')).then_some(text),
            })
        })
    }
}

fn denies_host(rule: &str, target: &str) -> bool {
    let hosts = Host::of_rule(rule).zip(Host::within(target));
    rule == target.trim() || hosts.is_some_and(|(rule, target)| rule.denies(&target))
}

/// Case is ignored, and `mcp__server` stands for all of that server's tools.
fn denies_tool(rule: &str, name: &str) -> bool {
    let (rule, name) = (rule.to_lowercase(), name.to_lowercase());
    let is_server =
        rule.starts_with("mcp__") && name.strip_prefix(&rule).is_some_and(|it| it.starts_with("__"));
    is_server || Name::in_rule(&rule).matches(&name)
}
