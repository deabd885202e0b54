//! The `permissions` of Claude Code's `settings.json`, read and written.

use std::path::Path;

use serde::Deserialize;
use sessionlog::permissions::{Access, Effect, PermissionMode, Rule, absolute_path};

use super::Policy;
use super::entry::{Entry, Subject};
use super::savings::{Key, Saving};
use crate::{Error, Result};

const EDITORS: [&str; 4] = ["Edit", "MultiEdit", "NotebookEdit", "Write"];

#[derive(Deserialize)]
struct Settings {
    permissions: Option<Permissions>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Permissions {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
    default_mode: String,
    additional_directories: Vec<String>,
}

/// `folder` is the one that the settings are in.
pub(super) fn parse(text: &str, folder: Option<&Path>) -> Result<Policy> {
    let settings: Settings =
        serde_json::from_str(text).map_err(|error| Error::InvalidPolicy(error.to_string()))?;
    let mut policy = Policy::default();
    let Some(permissions) = settings.permissions else {
        policy.notes.push("the settings have no `permissions`, so the policy has no rules".into());
        return Ok(policy);
    };
    policy.more_roots = permissions.additional_directories;
    policy.mode = match permissions.default_mode.as_str() {
        "" => None,
        "bypassPermissions" => Some(PermissionMode::FullAccess),
        "plan" => Some(PermissionMode::ReadOnly),
        _ => Some(PermissionMode::Auto),
    };
    let is_users =
        folder.and_then(Path::parent).is_some_and(|parent| Some(parent) == std::env::home_dir().as_deref());
    let folder = folder.and_then(Path::to_str).filter(|_| is_users);

    let lists = [
        (Effect::Allow, permissions.allow),
        (Effect::Ask, permissions.ask),
        (Effect::Deny, permissions.deny),
    ];
    for (effect, rule) in lists.iter().flat_map(|(effect, list)| list.iter().map(move |rule| (*effect, rule)))
    {
        let source = format!("{effect} {rule}");
        let added = subjects(rule.trim(), effect, folder).and_then(|subjects| {
            let mut entries =
                subjects.into_iter().map(|subject| Entry { effect, subject, source: source.clone() });
            entries.try_for_each(|entry| policy.add(entry)).map_err(|error| error.root().to_string())
        });
        if let Err(why) = added {
            policy.leave_out(&source, &why, effect != Effect::Allow);
        }
    }
    Ok(policy)
}

/// What a rule is about, or why we have no rule like it. `users_folder` is set for the user's own settings.
fn subjects(rule: &str, effect: Effect, users_folder: Option<&str>) -> Result<Vec<Subject>, String> {
    let (tool, specifier) = match rule.split_once('(') {
        Some((tool, rest)) => (tool, rest.strip_suffix(')').ok_or("its parenthesis is not closed")?),
        None => (rule, "*"),
    };
    let access = match tool {
        "Read" | "Grep" | "Glob" | "NotebookRead" => Some(Access::Read),
        _ => EDITORS.contains(&tool).then_some(Access::Write),
    };
    if matches!(specifier, "*" | "") {
        return whole_tool(tool, access, effect);
    }
    match (tool, access) {
        ("Bash" | "PowerShell", _) if specifier.contains('*') => {
            Ok(vec![Subject::command(specifier, effect)?])
        }
        ("Bash" | "PowerShell", _) => Ok(vec![Subject::exact_command(specifier)]),
        ("WebFetch", _) => match specifier.strip_prefix("domain:") {
            Some(domain) if domain.starts_with("*.") && effect == Effect::Allow => {
                Err(format!("ours would allow {} itself too", &domain[2..]))
            }
            Some(domain) => Ok(vec![Subject::Rule(Rule::host(domain))]),
            None => Err("it names no domain".into()),
        },
        (_, Some(access)) => {
            let paths = paths(specifier, effect, users_folder).into_iter();
            Ok(paths
                .map(|path| Subject::Path { is_glob: path.contains(['*', '?', '[']), path, access })
                .collect())
        }
        _ => Err(format!("our rules do not look into the input of {tool}")),
    }
}

fn whole_tool(tool: &str, access: Option<Access>, effect: Effect) -> Result<Vec<Subject>, String> {
    let is_server =
        tool.strip_prefix("mcp__").is_some_and(|name| !name.contains("__") && !name.contains('*'));
    Ok(match (tool, access) {
        _ if is_server => vec![Subject::tool(&format!("{tool}__*"))],
        ("Edit", _) if effect != Effect::Allow => EDITORS.map(Subject::tool).into(),
        _ if effect != Effect::Allow => vec![Subject::tool(tool)],
        // The calls of these tools need a command, a path or a host, and not the tool.
        ("Bash" | "PowerShell", _) => return Err("only the mode full_access allows every command".into()),
        ("WebFetch", _) => vec![Subject::Rule(Rule::host("*"))],
        ("Read" | "Edit" | "Write", Some(access)) => vec![Subject::path("/", access)],
        _ => vec![Subject::tool(tool)],
    })
}

/// A pattern in the style of `.gitignore`, as our paths.
fn paths(pattern: &str, effect: Effect, users_folder: Option<&str>) -> Vec<String> {
    if pattern.starts_with("//") {
        return vec![pattern[1..].into()];
    }
    let Some(relative) = pattern.strip_prefix('/') else {
        let is_anywhere =
            !pattern.trim_end_matches('/').contains(['/', '\\']) && !pattern.starts_with(['~', '!', '$']);
        return vec![if is_anywhere && pattern != "." { format!("**/{pattern}") } else { pattern.into() }];
    };
    let in_project = format!("./{relative}");
    let beside_settings = users_folder.and_then(|folder| absolute_path(&in_project, folder));
    match effect {
        Effect::Allow => vec![beside_settings.unwrap_or(in_project)],
        // People also write one slash for the root. Forbid every reading.
        _ => [in_project, pattern.into()].into_iter().chain(beside_settings).collect(),
    }
}

/// A suggestion as an entry of `permissions.allow`, if there is one like it.
pub(super) fn rule(saving: &Saving) -> Option<String> {
    let value = saving.value();
    let is_posix_path = value.starts_with('/') && !value.contains(['?', '[', '\\']);
    match saving.key() {
        _ if value.contains(['*', '(', ')']) => None,
        Key::Commands => Some(format!("Bash({value} *)")),
        Key::Read => is_posix_path.then(|| format!("Read(/{value}/**)")),
        Key::Write => is_posix_path.then(|| format!("Edit(/{value}/**)")),
        Key::Hosts => (!value.contains([':', ' '])).then(|| format!("WebFetch(domain:{value})")),
        Key::Tools => Some(value.into()),
    }
}
