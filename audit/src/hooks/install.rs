//! Adding the hook to an agent's settings.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sessionlog::permissions::{Need, Script};

use super::{Agent, Hook};
use crate::import::agent_folder;
use crate::policy::Policy;
use crate::{Error, Result};

/// Far longer than a hook waits for its session.
const TIMEOUT_SECONDS: u64 = 30;

/// A JSON object whose keys keep their order, and whose values stay as they were written.
type Object = IndexMap<String, Box<RawValue>>;

/// An agent's settings with the hook added. Nothing is written before [`apply`](Self::apply).
#[derive(Debug)]
#[non_exhaustive]
pub struct Installation {
    /// The settings file.
    pub path: PathBuf,
    /// What is added, as JSON. It takes the place of any earlier hook of ours.
    pub added: Value,
    /// The policy's [notes](Policy::notes).
    pub notes: Vec<String>,
    content: String,
}

/// A user's or a project's folder of settings, and the files in it that decide whether the hook runs.
fn settings_names(agent: Agent) -> (&'static str, &'static str, [&'static str; 2]) {
    match agent {
        Agent::ClaudeCode => ("CLAUDE_CONFIG_DIR", ".claude", ["settings.json", "settings.local.json"]),
        Agent::Codex => ("CODEX_HOME", ".codex", ["hooks.json", "config.toml"]),
    }
}

pub(super) fn settings_files(agent: Agent, workspace: &Path) -> Vec<PathBuf> {
    let (variable, folder, files) = settings_names(agent);
    let folders = agent_folder(variable, folder).into_iter().chain([workspace.join(folder)]);
    folders.flat_map(|folder| files.map(|file| folder.join(file))).collect()
}

impl Hook {
    /// Plans to have the agent run `program` as this hook. `settings` is by default the user's own file.
    ///
    /// # Errors
    ///
    /// If the policy or the settings cannot be read.
    pub fn install(&self, program: &Path, settings: Option<PathBuf>) -> Result<Installation> {
        let notes = Policy::read(&self.policy)?.notes().to_vec();
        let (variable, folder, [file, _]) = settings_names(self.agent);
        let path = settings.or_else(|| Some(agent_folder(variable, folder)?.join(file)));
        let path = path
            .ok_or_else(|| Error::NotFound("this user has no home folder: name the settings file".into()))?;
        let old = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.map_err(|error| Error::reading(&path, error))?,
        };
        let groups = self.groups(&self.command_line(program)?);
        let content = merged(old.trim_start_matches('\u{feff}').trim(), &groups)
            .map_err(|error| Error::invalid(format!("the settings are not valid: {error}")).in_file(&path))?;
        let added: IndexMap<_, _> = groups.into_iter().map(|(event, group)| (event, [group])).collect();
        Ok(Installation { path, added: json!({"hooks": added}), notes, content })
    }

    /// Every path in it is absolute, because the agent has another directory and environment.
    fn command_line(&self, program: &Path) -> Result<String> {
        let text = |path: &Path| {
            let path = std::path::absolute(path)?.into_os_string().into_string();
            path.map_err(|path| Error::invalid(format!("{} is not Unicode", path.display())))
        };
        let (program, policy, store) = (text(program)?, text(&self.policy)?, text(&self.store)?);
        let words = [&program, "hook", self.agent.name(), "--policy", &policy, "--store", &store];
        Ok(crate::view::need_subject(&Need::argv(words)).unwrap_or_default().into())
    }

    /// What is added to the list of each event.
    fn groups(&self, command: &str) -> Vec<(&'static str, Value)> {
        // Only exit status 2 stops a call, and a program that is missing or killed gives another.
        let mut gate =
            json!({"type": "command", "command": format!("{command} || exit 2"), "timeout": TIMEOUT_SECONDS});
        let mut others = vec!["PermissionRequest", "PostToolUse", "Stop"];
        if self.agent == Agent::ClaudeCode {
            gate["onFailure"] = "block".into();
            others.push("PostToolUseFailure");
        }
        let other = json!({"hooks": [{"type": "command", "command": command}]});
        let others = others.into_iter().map(|event| (event, other.clone()));
        [("PreToolUse", json!({"hooks": [gate]}))].into_iter().chain(others).collect()
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Part<T> {
    Kept(Box<RawValue>),
    New(T),
}

/// The settings with our groups in place of any earlier ones.
fn merged(settings: &str, groups: &[(&str, Value)]) -> serde_json::Result<String> {
    let settings: Object = serde_json::from_str(if settings.is_empty() { "{}" } else { settings })?;
    let old_hooks = settings.get("hooks").map_or("{}", |hooks| hooks.get());
    let mut hooks = IndexMap::new();
    for (event, old_groups) in serde_json::from_str::<IndexMap<String, Vec<Box<RawValue>>>>(old_hooks)? {
        hooks.insert(event, old_groups.into_iter().filter_map(without_ours).collect::<Vec<_>>());
    }
    for (event, group) in groups {
        hooks.entry(event.to_string()).or_default().push(Part::New(group.clone()));
    }
    let mut settings: IndexMap<_, _> =
        settings.into_iter().map(|(key, value)| (key, Part::Kept(value))).collect();
    settings.insert("hooks".into(), Part::New(hooks));
    Ok(serde_json::to_string_pretty(&settings)? + "\n")
}

/// A group of hooks without any of ours, unless that leaves nothing.
fn without_ours(group: Box<RawValue>) -> Option<Part<Value>> {
    let is_ours = |hook: &Value| {
        let script = Script::parse(hook["command"].as_str().unwrap_or_default());
        let words: Vec<_> = script.commands().iter().take(1).flat_map(|command| command.words()).collect();
        let is_program = |word: &&str| Path::new(word).file_stem().is_some_and(|name| name == "sessionlog");
        words.first().is_some_and(is_program) && words.contains(&"hook")
    };
    let mut parsed: Value = serde_json::from_str(group.get()).unwrap_or_default();
    match parsed.get_mut("hooks").and_then(Value::as_array_mut).filter(|hooks| hooks.iter().any(is_ours)) {
        Some(hooks) => {
            hooks.retain(|hook| !is_ours(hook));
            (!hooks.is_empty()).then_some(Part::New(parsed))
        }
        None => Some(Part::Kept(group)),
    }
}

impl Installation {
    /// Writes the settings, whole or not at all.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub fn apply(&self) -> Result<()> {
        if let Some(folder) = self.path.parent() {
            std::fs::create_dir_all(folder).map_err(|error| Error::Write(error).in_file(folder))?;
        }
        crate::export::file::replace(&self.path, self.content.as_bytes())
    }
}
