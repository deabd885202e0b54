//! The few rules that would have saved the most prompts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use sessionlog::permissions::{Access, Need, Rule, Verdict, parse_command};

use super::Gate;
use crate::calls::Call;

/// Programs that only look, whatever their arguments, so that all their uses can share one rule.
/// For any other the rule is the gate's own suggestion, or the whole command.
const ONLY_LOOK: [&str; 14] =
    ["cat", "cd", "cut", "diff", "echo", "grep", "head", "ls", "nl", "pwd", "stat", "tail", "wc", "which"];

/// A line of a policy's `[allow]` table.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Entry {
    key: &'static str,
    value: String,
}

/// A rule that would have saved prompts.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Saving {
    #[serde(flatten)]
    entry: Entry,
    /// How many prompts it saves, given the rules before it.
    pub prompts: u64,
}

impl Saving {
    /// The line to add under `[allow]`.
    pub fn to_toml(&self) -> String {
        format!("{} = [{}]", self.entry.key, toml::Value::from(&*self.entry.value))
    }
}

/// For each set of rules that some calls lack, how many such calls there are.
#[derive(Default)]
pub(crate) struct Savings(BTreeMap<BTreeSet<Entry>, u64>);

impl Savings {
    /// Takes a call that the policy would have asked about.
    pub(crate) fn add(&mut self, gate: &Gate, call: &Call) {
        let asked = call.needs.iter().filter(|need| gate.check(need).verdict == Verdict::Ask);
        if let Some(lacking) = asked.map(|need| entries(gate, need)).collect::<Option<Vec<_>>>() {
            *self.0.entry(lacking.into_iter().flatten().collect()).or_default() += 1;
        }
    }

    /// Picks, again and again, the rule that frees the most calls.
    pub(crate) fn best(self, count: usize) -> Vec<Saving> {
        let mut lacking: Vec<_> = self.0.into_iter().collect();
        let next = || {
            let mut freed = BTreeMap::<&Entry, u64>::new();
            for (entries, calls) in lacking.iter().filter(|(entries, _)| entries.len() == 1) {
                *freed.entry(entries.first()?).or_default() += calls;
            }
            let (entry, prompts) = freed.into_iter().min_by_key(|&(_, prompts)| Reverse(prompts))?;
            let entry = entry.clone();
            lacking.iter_mut().for_each(|(entries, _)| _ = entries.remove(&entry));
            Some(Saving { entry, prompts })
        };
        std::iter::from_fn(next).take(count).collect()
    }
}

/// The entries that together would allow a need. `None` if a policy has no way to.
fn entries(gate: &Gate, need: &Need) -> Option<Vec<Entry>> {
    let Need::Command(command) = need else {
        return gate.check(need).suggested_rules.first().and_then(entry).map(|entry| vec![entry]);
    };
    let mut entries = Vec::new();
    for words in parse_command(&command.command).ok()? {
        let mut alone = command.clone();
        alone.command = command_text(&words);
        match gate.check(&Need::Command(alone)).suggested_rules.first() {
            None => {}
            Some(Rule::Command(rule)) if rule.session_paths.is_empty() && rule.network_targets.is_empty() => {
                let prefix = if rule.exact { &words[..] } else { &rule.prefix_rule };
                let prefix = if ONLY_LOOK.contains(&&*words[0]) { &words[..1] } else { prefix };
                entries.push(Entry { key: "commands", value: command_text(prefix) });
            }
            Some(_) => return None,
        }
    }
    Some(entries)
}

fn command_text(words: &[String]) -> String {
    crate::view::need_subject(&Need::argv(words)).unwrap_or_default().into()
}

fn entry(rule: &Rule) -> Option<Entry> {
    let (key, value) = match rule {
        Rule::Path(rule) if rule.access == Access::List => ("read", &*rule.path),
        Rule::Path(rule) => {
            let folder =
                rule.path.rsplit_once('/').map(|(folder, _)| folder).filter(|folder| !folder.is_empty());
            let key =
                [(Access::Read, "read"), (Access::Write, "write")].iter().find(|it| it.0 == rule.access)?.1;
            (key, folder.unwrap_or(&rule.path))
        }
        Rule::Host(host) => ("hosts", &**host),
        Rule::Tool(name) => ("tools", &**name),
        _ => return None,
    };
    Some(Entry { key, value: value.into() })
}
