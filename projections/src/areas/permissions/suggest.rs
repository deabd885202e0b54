//! The narrowest rule that is still worth granting for a command.

use super::{CommandNeed, CommandRule, Rule};
use crate::schema::marks::is_blank;

/// Programs whose second word says what they do, so that `git status` is safe to grant apart from `git push`.
const HAVE_SUBCOMMANDS: &[&str] = &[
    "apt",
    "brew",
    "bun",
    "bundle",
    "cargo",
    "deno",
    "docker",
    "dotnet",
    "gh",
    "git",
    "go",
    "gradle",
    "helm",
    "just",
    "kubectl",
    "make",
    "mvn",
    "npm",
    "pip",
    "pnpm",
    "poetry",
    "rustup",
    "terraform",
    "uv",
    "yarn",
];

/// Subcommands that run whatever follows them, so that a prefix would grant far more than it shows.
const RUN_ANYTHING: &[&str] = &["api", "config", "dlx", "eval", "exec", "run", "shell", "tool", "x"];

impl CommandRule {
    /// Rules with this one's directories and hosts that allow the `uncovered` simple commands: a prefix for each
    /// if all have a telling one, and otherwise the whole text exactly.
    pub(super) fn suggest(&self, need: &CommandNeed, uncovered: &[&[String]]) -> Vec<Rule> {
        let mut texts = self.session_paths.iter().chain(&self.network_targets).chain([&need.command]);
        if texts.any(|text| is_blank(text)) {
            return Vec::new();
        }
        let prefixes: Option<std::collections::BTreeSet<_>> =
            uncovered.iter().map(|words| prefix(words)).collect();
        match prefixes.filter(|prefixes| !prefixes.is_empty()) {
            Some(prefixes) => prefixes
                .into_iter()
                .map(|words| Rule::Command(Self { prefix_rule: words.into(), ..self.clone() }))
                .collect(),
            None => vec![Rule::Command(Self {
                prefix_rule: vec![need.command.clone()],
                exact: true,
                ..self.clone()
            })],
        }
    }
}

fn prefix(words: &[String]) -> Option<&[String]> {
    let prefix @ [program, action] = words.first_chunk()?;
    let is_word = action.starts_with(|c: char| c.is_ascii_alphabetic())
        && action.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    (is_word && HAVE_SUBCOMMANDS.contains(&program.as_str()) && !RUN_ANYTHING.contains(&action.as_str()))
        .then_some(prefix)
}
