//! The narrowest rules that are still worth granting for a command line.

use std::collections::BTreeSet;

use super::rule::quote;
use super::shell::programs::{only_looks, telling_prefix};
use super::shell::{Script, SimpleCommand};
use super::{CommandNeed, CommandRule, Rule};
use crate::schema::marks::is_blank;

impl CommandRule {
    /// A rule with this one's directories and hosts for each of the `uncovered` commands, if all can have one.
    pub(super) fn suggest_each(&self, script: &Script, uncovered: &[&SimpleCommand]) -> Option<Vec<Rule>> {
        let rule = |command: &&SimpleCommand| {
            if let Some(prefix_rule) = telling_prefix(&command.words) {
                return Some(Self { prefix_rule, ..self.clone() });
            }
            // Approving `make backup && rm data` is not approving `rm data`.
            let stands_alone = script.commands().len() == 1 || only_looks(&command.words[0].text);
            let text = command.exact_text().filter(|_| stands_alone)?;
            Some(Self { prefix_rule: vec![text], exact: true, ..self.clone() })
        };
        let rules: BTreeSet<_> = uncovered.iter().map(rule).collect::<Option<_>>()?;
        Some(rules.into_iter().map(Rule::Command).collect()).filter(|_| self.can_be_granted())
    }

    /// The rule with this one's directories and hosts that allows exactly this line.
    pub(super) fn suggest_whole(&self, need: &CommandNeed) -> Vec<Rule> {
        let rule = Self { prefix_rule: vec![need.command.clone()], exact: true, ..self.clone() };
        Vec::from_iter((self.can_be_granted() && !is_blank(&need.command)).then_some(Rule::Command(rule)))
    }

    fn can_be_granted(&self) -> bool {
        !self.session_paths.iter().chain(&self.network_targets).any(|text| is_blank(text))
    }
}

impl SimpleCommand {
    /// The text of the exact rule that covers this command inside a longer line.
    ///
    /// There is none if the line changes what the command would do: by another directory, or by giving it input.
    pub(super) fn exact_text(&self) -> Option<String> {
        let is_filter = only_looks(&self.words[0].text);
        let is_as_alone = if self.has_input() { is_filter } else { self.directories.is_the_start() };
        let is_plain = self.words.iter().all(|word| word.is_literal()) && !is_blank(&self.words[0].text);
        (is_as_alone && is_plain).then(|| self.words().map(quote).collect::<Vec<_>>().join(" "))
    }
}
