//! Our own format, which is TOML.

use serde::Deserialize;
use sessionlog::permissions::{Access, Effect, PermissionMode, Rule};

use super::Policy;
use super::entry::{Entry, Subject};
use crate::calls::tools::Tool;
use crate::{Error, Result};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    mode: Option<PermissionMode>,
    allow: Rules,
    ask: Rules,
    deny: Rules,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Rules {
    commands: Vec<String>,
    read: Vec<String>,
    write: Vec<String>,
    hosts: Vec<String>,
    tools: Vec<String>,
}

pub(super) fn parse(text: &str) -> Result<Policy> {
    let file: File = toml::from_str(text).map_err(|error| Error::InvalidPolicy(error.to_string()))?;
    let mut policy = Policy { mode: file.mode, ..Policy::default() };
    for (effect, rules) in [(Effect::Allow, file.allow), (Effect::Ask, file.ask), (Effect::Deny, file.deny)] {
        let Rules { commands, read, write, hosts, tools } = rules;
        let lists =
            [("commands", commands), ("read", read), ("write", write), ("hosts", hosts), ("tools", tools)];
        for (key, text) in lists.iter().flat_map(|(key, list)| list.iter().map(move |text| (*key, text))) {
            let source = format!("{effect}.{key} = {}", toml::Value::from(text.as_str()));
            let subject =
                subject(key, text, effect).map_err(|fault| Error::InvalidPolicy(fault).at(&source))?;
            // Whoever forbids `.env` or `*.pem` does not mean the top folder alone.
            let is_name = !text.contains(['/', '\\']) && !matches!(text.as_str(), "." | ".." | "~");
            let anywhere = match &subject {
                Subject::Path { access, .. } if effect != Effect::Allow && is_name => {
                    Some(Subject::path(format!("**/{text}"), *access))
                }
                _ => None,
            };
            if effect == Effect::Allow
                && key == "tools"
                && Tool::named(text).is_some_and(|it| it != Tool::Web && it != Tool::Keys)
            {
                policy.notes.push(format!("{source} allows nothing: that tool needs a command or a path"));
            }
            for subject in [subject].into_iter().chain(anywhere) {
                policy.add(Entry { effect, subject, source: source.clone() })?;
            }
        }
    }
    Ok(policy)
}

fn subject(key: &str, text: &str, effect: Effect) -> Result<Subject, String> {
    let has_specifier =
        text.ends_with(')') && text.split_once('(').is_some_and(|(tool, _)| !tool.contains(' '));
    let path = |access| Subject::Path {
        is_glob: text.contains('*') || effect != Effect::Allow && text.contains(['?', '[']),
        path: text.into(),
        access,
    };
    match key {
        "commands" | "tools" if has_specifier => Err(
            "that is Claude Code's form: write what is inside the parentheses under commands, read or write"
                .into(),
        ),
        "commands" => Subject::command(text, effect),
        "read" => Ok(path(Access::Read)),
        "write" => Ok(path(Access::Write)),
        "hosts" => Ok(Subject::Rule(Rule::host(text))),
        _ => Ok(Subject::tool(text)),
    }
}
