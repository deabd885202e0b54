//! What a call needs, and what a grant or a deny rule covers.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Access;
use crate::schema::{Field, records};
use crate::{IntoField, Refusal};

/// Something that a call needs permission for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Need {
    /// To run a command line. Paths in its arguments are needs of their own.
    Command(CommandNeed),
    /// To use a path.
    Path(PathNeed),
    /// To reach a host, or a label such as `package registries` when the host is unknown.
    Host(String),
    /// To use a tool, whatever its arguments.
    Tool(String),
}

/// What a grant allows or a deny rule forbids.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rule {
    /// Commands.
    Command(CommandRule),
    /// A path, or a tree.
    Path(PathRule),
    /// A host with an optional port, `*.domain` for a domain and all below it, `*`, or a label.
    Host(String),
    /// A tool, by its exact name.
    Tool(String),
    /// The paths that match a glob: `*`, `?` and `[a-z]` within a name, and `**` for any number of folders.
    PathGlob(PathRule),
    /// The tools whose names match a glob.
    ToolGlob(String),
}

records! {
    /// A command line that a call wants to run.
    pub struct CommandNeed {
        /// The text, as a shell would get it.
        command: String,
        ..
        /// Where it runs, if not in the main root.
        directory: String,
        /// The hosts that it will reach.
        targets: Vec<String>,
    }

    /// A path that a call wants to use.
    pub struct PathNeed {
        /// The path: absolute, with symlinks resolved.
        path: String,
        /// What for.
        access: Access,
        ..
    }

    /// The commands that a rule covers.
    #[derive(PartialOrd, Ord)]
    pub struct CommandRule {
        /// The leading words of a simple command.
        prefix_rule: Vec<String> => not_empty,
        ..
        /// Whether the one word is instead a whole command line, covered whatever its syntax.
        exact: bool,
        /// The directories outside the roots that it may run in.
        session_paths: Vec<String>,
        /// The hosts that it may reach.
        network_targets: Vec<String>,
    }

    /// The paths that a rule covers.
    #[derive(PartialOrd, Ord)]
    pub struct PathRule {
        /// The path.
        path: String,
        /// The access.
        access: Access,
        ..
        /// Whether everything under it is covered too.
        recursive: bool,
    }
}

impl Need {
    /// To run a command line in the main root.
    pub fn command(text: impl IntoField<String>) -> Self {
        Self::Command(CommandNeed::new(text))
    }

    /// To run a program with these arguments, with no shell, in the main root.
    pub fn argv(words: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self::command(words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" "))
    }

    /// To use a path, which must be absolute and have its symlinks resolved.
    pub fn path(path: impl IntoField<String>, access: Access) -> Self {
        Self::Path(PathNeed::new(path, access))
    }

    /// To reach a host.
    pub fn host(host: impl IntoField<String>) -> Self {
        Self::Host(host.into_field())
    }

    /// To use a tool.
    pub fn tool(name: impl IntoField<String>) -> Self {
        Self::Tool(name.into_field())
    }
}

impl Rule {
    /// Simple commands that start with these words.
    pub fn command(words: impl IntoField<Vec<String>>) -> Self {
        Self::Command(CommandRule::new(words))
    }

    /// A path and everything under it.
    pub fn tree(path: impl IntoField<String>, access: Access) -> Self {
        Self::Path(PathRule::new(path, access).recursive(true))
    }

    /// A host, `*.domain` or `*`.
    pub fn host(pattern: impl IntoField<String>) -> Self {
        Self::Host(pattern.into_field())
    }

    /// A tool.
    pub fn tool(name: impl IntoField<String>) -> Self {
        Self::Tool(name.into_field())
    }

    /// Whether it is a tool's name in Claude Code's form `Tool(…)`, which no tool has.
    pub(super) fn has_specifier(&self) -> bool {
        matches!(self, Self::Tool(name) | Self::ToolGlob(name) if name.contains('(') && name.ends_with(')'))
    }
}

/// Quotes a word unless a shell would take it as it is.
pub(super) fn quote(word: &str) -> String {
    let is_plain =
        !word.is_empty() && word.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_./:,+@".contains(&b));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command(need) if need.directory.is_empty() => write!(f, "run `{}`", need.command),
            Self::Command(need) => write!(f, "run `{}` in {}", need.command, need.directory),
            Self::Path(need) => write!(f, "{} {}", need.access, need.path),
            Self::Host(host) => write!(f, "reach {host}"),
            Self::Tool(name) => write!(f, "use the tool {name}"),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command(rule) => {
                if rule.exact {
                    write!(f, "exactly `{}`", rule.prefix_rule.join(" "))?;
                } else if let [words] = rule.prefix_rule.as_slice() {
                    write!(f, "`{words} …`")?;
                } else {
                    write!(
                        f,
                        "`{} …`",
                        rule.prefix_rule.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
                    )?;
                }
                rule.session_paths.iter().try_for_each(|path| write!(f, " in {path}"))?;
                rule.network_targets.iter().try_for_each(|target| write!(f, " reaching {target}"))
            }
            Self::Path(rule) | Self::PathGlob(rule) => {
                write!(f, "{} {}{}", rule.access, if rule.recursive { "under " } else { "" }, rule.path)
            }
            Self::Host(host) => write!(f, "host {host}"),
            Self::Tool(name) | Self::ToolGlob(name) => write!(f, "tool {name}"),
        }
    }
}

impl Field for Need {
    fn edit_texts(&mut self, name: &'static str, edit: crate::schema::TextEditor<'_>) {
        match self {
            Self::Command(command) => command.edit_texts(name, edit),
            Self::Path(path) => path.edit_texts(name, edit),
            Self::Host(host) => host.edit_texts(name, edit),
            Self::Tool(_) => {}
        }
    }

    #[cfg(test)]
    fn describe(page: &mut crate::schema::reference::Page) -> String {
        format!(
            "one key: `command` {}, `path` {}, `host` or `tool`",
            CommandNeed::describe(page),
            PathNeed::describe(page)
        )
    }
}

impl Field for Rule {
    fn edit_texts(&mut self, name: &'static str, edit: crate::schema::TextEditor<'_>) {
        match self {
            Self::Command(command) => command.edit_texts(name, edit),
            Self::Path(path) | Self::PathGlob(path) => path.edit_texts(name, edit),
            Self::Host(host) => host.edit_texts(name, edit),
            Self::Tool(_) | Self::ToolGlob(_) => {}
        }
    }

    fn validate(&mut self) -> Result<(), Refusal> {
        match self {
            Self::Command(rule) => rule.validate(),
            // A request stores its rules in a form that the first release must be able to read.
            Self::PathGlob(_) | Self::ToolGlob(_) => {
                Err(Refusal::invalid("a suggested rule cannot be a glob"))
            }
            _ => Ok(()),
        }
    }

    #[cfg(test)]
    fn describe(page: &mut crate::schema::reference::Page) -> String {
        format!(
            "one key: `command` {}, `path` {}, `host` or `tool`",
            CommandRule::describe(page),
            PathRule::describe(page)
        )
    }
}
