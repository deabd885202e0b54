//! One rule of a policy, and the gate's rules that it becomes in a given workspace.

use std::collections::BTreeSet;

use sessionlog::Sha256;
use sessionlog::agent::resolve_path;
use sessionlog::permissions::{
    Access, CommandRule, Effect, GrantAdded, PathRule, Rule, ShellSyntax, absolute_path, home_around,
    parse_command,
};

use super::{ID_PREFIX, Policy};
use crate::{Error, Result};

/// Where the home folder of a recorded machine may have been.
const USUAL_HOMES: [&str; 4] = ["/home/*", "/Users/*", "/root", r"C:\Users\*"];

#[derive(Debug, Clone)]
pub(super) struct Entry {
    pub(super) effect: Effect,
    pub(super) subject: Subject,
    /// The rule as its file has it.
    pub(super) source: String,
}

#[derive(Debug, Clone)]
pub(super) enum Subject {
    /// The same in every workspace.
    Rule(Rule),
    /// A file, or a folder with all in it. The path may be relative, start with `~`, and be a glob.
    Path { path: String, access: Access, is_glob: bool },
}

impl Subject {
    pub(super) fn path(path: impl Into<String>, access: Access) -> Self {
        let path = path.into();
        Self::Path { is_glob: path.contains('*'), path, access }
    }

    pub(super) fn tool(name: &str) -> Self {
        Self::Rule(if name.contains('*') { Rule::ToolGlob(name.into()) } else { Rule::tool(name) })
    }

    pub(super) fn exact_command(line: &str) -> Self {
        Self::Rule(Rule::Command(CommandRule::new([line]).exact(true)))
    }

    /// The commands that start with these words. They may end in ` *` or `:*`. An error says what is wrong.
    pub(super) fn command(text: &str, effect: Effect) -> Result<Self, String> {
        let text = text.trim();
        let prefix = text.strip_suffix(" *").or(text.strip_suffix(":*")).unwrap_or(text);
        match parse_command(prefix) {
            Ok(mut commands) if commands.len() == 1 => Ok(Self::Rule(Rule::command(commands.remove(0)))),
            Err(ShellSyntax::Empty) => Err("it names no command".into()),
            // The gate reads these itself, wildcards and pipes included, since it need not be sure to forbid.
            _ if effect != Effect::Allow => Ok(Self::Rule(Rule::command([text]))),
            Ok(_) => Err("it has several commands: give each its own rule".into()),
            Err(syntax) => Err(format!("it has {syntax}: give only the words that the command starts with")),
        }
    }
}

/// What a policy's paths start from.
pub(super) struct Site {
    pub(super) workspace: String,
    /// Other spellings of the workspace, and where the agent is now. They count for deny and ask rules only.
    other_bases: Vec<String>,
    home: Option<String>,
    is_this_machine: bool,
}

impl Site {
    /// A session that may be from another machine.
    pub(super) fn recorded(workspace: &str) -> Self {
        let home = home_around(workspace).or_else(own_home);
        Self { workspace: workspace.into(), other_bases: Vec::new(), home, is_this_machine: false }
    }

    /// A session whose calls run here, at present in `directory`.
    pub(super) fn live(workspace: &str, directory: &str) -> Self {
        let other_bases = resolved(workspace).into_iter().chain(absolute_path(directory, "")).collect();
        Self { workspace: workspace.into(), other_bases, home: own_home(), is_this_machine: true }
    }

    /// The absolute paths or globs that a rule's path stands for, each with whether it is a glob.
    pub(super) fn place(&self, path: &str, is_glob: bool, effect: Effect) -> BTreeSet<(String, bool)> {
        let restricts = effect != Effect::Allow;
        let at_home = path.strip_prefix('~').map(|rest| rest.trim_start_matches(['/', '\\']));
        let mut bases = Vec::new();
        if at_home.is_some() {
            bases.extend(&self.home);
        } else {
            bases.push(&self.workspace);
            bases.extend(self.other_bases.iter().filter(|_| restricts));
        }
        let path = at_home.unwrap_or(path);
        let under = |base: &str| absolute_path(path, &if is_glob { escaped(base) } else { base.into() });
        let mut places: BTreeSet<_> = bases.iter().filter_map(|base| Some((under(base)?, is_glob))).collect();

        // A rule that forbids must not go dead for want of a place, nor be dodged by another spelling.
        let anywhere = |base: &str| Some((absolute_path(path, base)?, true));
        if restricts && at_home.is_some() && !self.is_this_machine {
            places.extend(USUAL_HOMES.iter().filter_map(|home| anywhere(home)));
        } else if restricts && places.is_empty() {
            places.extend(anywhere("/**"));
        }
        if self.is_this_machine && restricts {
            let targets: Vec<_> = places.iter().filter_map(|(path, _)| resolved(path)).collect();
            places.extend(targets.into_iter().map(|path| (path, is_glob)));
        }
        places
    }
}

fn own_home() -> Option<String> {
    std::env::home_dir()?.into_os_string().into_string().ok()
}

pub(super) fn resolved(path: &str) -> Option<String> {
    std::path::Path::new(path).is_absolute().then(|| resolve_path(path, "/").ok())?.filter(|it| it != path)
}

/// A folder's path as a glob that matches only itself.
fn escaped(path: &str) -> String {
    path.chars().map(|c| if "*?[".contains(c) { format!("[{c}]") } else { c.into() }).collect()
}

impl Entry {
    pub(super) fn grants(&self, site: &Site) -> Result<Vec<GrantAdded>> {
        let rules = match &self.subject {
            Subject::Rule(rule) => vec![rule.clone()],
            Subject::Path { path, access, is_glob } => {
                let is_others_home =
                    path.starts_with('~') && !matches!(path.get(1..2), None | Some("/" | "\\"));
                if path.trim().is_empty() || is_others_home || path.starts_with(['$', '%', '!']) {
                    let advice =
                        "give a full path, or one from the workspace or from ~/, without variables or !";
                    return Err(Error::InvalidPolicy(advice.into()));
                }
                if path.split_once('{').is_some_and(|(_, rest)| rest.contains(',') && rest.contains('}')) {
                    return Err(Error::InvalidPolicy(
                        "braces are not expanded: give each path its own rule".into(),
                    ));
                }
                let rule = |(path, is_glob): (String, bool)| {
                    let rule = PathRule::new(path, *access).recursive(true);
                    if is_glob { Rule::PathGlob(rule) } else { Rule::Path(rule) }
                };
                site.place(path, *is_glob, self.effect).into_iter().map(rule).collect()
            }
        };
        let grant = |rule: Rule| {
            let grant = GrantAdded::allow(rule).effect(self.effect);
            let rule = grant.rule().map_err(|refusal| Error::InvalidPolicy(refusal.message))?;
            // The same rule always gets the same id, so a policy can be applied again.
            let digest = Sha256::of(sessionlog::Json::of(&(self.effect, rule))?.as_str());
            Ok(grant.grant_id(format!("{ID_PREFIX}{digest:.12}")))
        };
        rules.into_iter().map(grant).collect()
    }
}

impl Policy {
    /// The gate's rules, each beside the entry that it comes from.
    pub(super) fn grants(&self, site: &Site) -> Result<Vec<(GrantAdded, &Entry)>> {
        let mut grants = Vec::new();
        for entry in &self.entries {
            grants.extend(entry.grants(site)?.into_iter().map(|grant| (grant, entry)));
        }
        Ok(grants)
    }
}
