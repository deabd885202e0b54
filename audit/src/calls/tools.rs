//! What the tools of well-known agents need permission for.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use sessionlog::permissions::{Access, CommandNeed, Need};

use super::changes;
use crate::import::Format;
use crate::loose::{self, Content, Text, first_of, shapes};

/// What a tool does. Each importer lists its agent's.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Tool {
    Shell,
    /// It types into a command that is running.
    Keys,
    /// It runs a script that calls other tools.
    Script,
    Read,
    /// It reads the files under a folder, by default the current one.
    Search,
    List,
    Write,
    /// It applies a patch in Codex's format.
    Patch,
    /// It reads or writes, as its `command` says.
    Editor,
    Web,
}

impl Tool {
    /// A name means the same whichever agent uses it, since a trajectory or a host may use any agent's tools.
    pub(crate) fn named(name: &str) -> Option<Self> {
        static TOOLS: LazyLock<HashMap<&str, Tool>> =
            LazyLock::new(|| Format::ALL.iter().flat_map(|format| format.profile().tools).copied().collect());
        TOOLS.get(name).copied()
    }
}

shapes! {
    struct Input<'a> {
        "command" => command: Content<Text<'a>>,
        "cmd" => cmd: Text<'a>,
        "keystrokes" => keystrokes: Text<'a>,
        "chars" => chars: Text<'a>,
        "workdir" => workdir: Text<'a>,
        "working_directory" => working_directory: Text<'a>,
        "dir_path" => dir_path: Text<'a>,
        "directory" => directory: Text<'a>,
        "file_path" => file_path: Text<'a>,
        "filePath" => camel_file_path: Text<'a>,
        "absolute_path" => absolute_path: Text<'a>,
        "notebook_path" => notebook_path: Text<'a>,
        "path" => path: Text<'a>,
        "paths" => paths: Vec<Text<'a>>,
        "include" => include: Vec<Text<'a>>,
        "url" => url: Text<'a>,
        "prompt" => prompt: Text<'a>,
        "input" => input: Text<'a>,
        "patch" => patch: Text<'a>,
        "patchText" => patch_text: Text<'a>,
    }
}

impl Input<'_> {
    fn words(&self) -> Vec<&str> {
        let line = [&self.cmd, &self.keystrokes].into_iter().find(|line| !line.is_empty());
        self.command.0.iter().chain(line.filter(|_| self.command.0.is_empty())).map(|word| &**word).collect()
    }

    pub(super) fn file(&self) -> &str {
        first_of([
            &self.file_path,
            &self.camel_file_path,
            &self.absolute_path,
            &self.notebook_path,
            &self.path,
            &self.dir_path,
        ])
    }

    pub(super) fn is_view(&self) -> bool {
        self.command.0 == ["view"]
    }

    /// The patch that a call applies, whose `whole` input this is.
    pub(super) fn patch<'s>(&'s self, tool: Tool, whole: &'s str) -> Option<&'s str> {
        match tool {
            Tool::Patch => Some(first_of([&self.input, &self.patch, &self.patch_text]))
                .filter(|it| !it.is_empty())
                // Codex gives it to a hook as the `command`.
                .or(self.command.0.last().map(|patch| &**patch))
                .or(Some(whole)),
            Tool::Shell => patch_in(&self.command.0).or_else(|| patch_in(std::slice::from_ref(&self.cmd))),
            _ => None,
        }
    }
}

/// The script of `sh -c`, or else the words as one command line.
fn command_line(words: &[impl AsRef<str>]) -> Option<String> {
    let is_shell = |program: &str| matches!(program.rsplit('/').next(), Some("bash" | "sh" | "zsh"));
    let is_powershell = |program: &str| {
        matches!(program.trim_end_matches(".exe").rsplit(['/', '\\']).next(), Some("powershell" | "pwsh"))
    };
    match words {
        [] => None,
        [line] => Some(line.as_ref().into()),
        [shell, flag, script] if is_shell(shell.as_ref()) && matches!(flag.as_ref(), "-c" | "-lc") => {
            Some(script.as_ref().into())
        }
        [shell, .., flag, script]
            if is_powershell(shell.as_ref()) && flag.as_ref().eq_ignore_ascii_case("-command") =>
        {
            Some(script.as_ref().into())
        }
        words => crate::view::need_subject(&Need::argv(words)).map(Into::into),
    }
}

/// Codex takes `apply_patch` through its shell tool too, as an argument or a here-document.
fn patch_in<T: AsRef<str>>(words: &[T]) -> Option<&str> {
    let (first, last) = (words.first()?.as_ref(), words.last()?.as_ref());
    let before = last.split_once("*** Begin Patch")?.0;
    (first == "apply_patch" || before.contains("apply_patch")).then_some(last)
}

/// The command line of a shell tool's call.
pub(crate) fn command(tool: &str, input: &str) -> Option<String> {
    (Tool::named(tool) == Some(Tool::Shell)).then(|| command_line(&loose::parse::<Input>(input).words()))?
}

/// What it takes to run these words in a directory, which is relative to `base`.
pub(crate) fn command_needs(words: &[impl AsRef<str>], directory: &str, base: &str) -> Vec<Need> {
    let place = absolute(directory, base);
    let mut needs = Vec::new();
    if words.first().is_some_and(|program| program.as_ref() != "apply_patch") {
        let directory = if directory.is_empty() { "" } else { &place };
        needs.extend(
            command_line(words).map(|line| Need::Command(CommandNeed::new(line).directory(directory))),
        );
    }
    needs.extend(patch_needs(patch_in(words).unwrap_or(""), &place));
    needs
}

fn patch_needs(patch: &str, base: &str) -> Vec<Need> {
    changes::of_patch(patch)
        .iter()
        .map(|change| Need::path(absolute(&change.path, base), Access::Write))
        .collect()
}

/// Whether a call may do more than [`needs`] can tell from its input.
pub(crate) fn is_opaque(tool: &str, input: &str) -> bool {
    match Tool::named(tool) {
        Some(Tool::Script) => !input.starts_with('{'),
        Some(Tool::Keys) => !typed(&loose::parse(input)).is_empty(),
        _ => false,
    }
}

/// What is typed, unless that is only a key such as Ctrl-C.
fn typed<'s>(fields: &'s Input<'_>) -> &'s str {
    first_of([&fields.chars, &fields.input]).trim_matches(|c: char| c.is_control() && c != '\n')
}

/// What a call would have to be allowed. A tool that is not known here needs only itself.
///
/// `directory` is where the agent was, if it had left the workspace.
pub(crate) fn needs(tool: &str, input: &str, workspace: &str, directory: &str) -> Vec<Need> {
    let fields: Input = loose::parse(input);
    let base = if directory.is_empty() { workspace } else { directory };
    let file = |access| vec![Need::path(absolute(fields.file(), base), access)];
    let needs = match Tool::named(tool) {
        Some(Tool::Shell) => {
            let given =
                first_of([&fields.workdir, &fields.working_directory, &fields.dir_path, &fields.directory]);
            command_needs(&fields.words(), if given.is_empty() { directory } else { given }, base)
        }
        Some(Tool::Keys) => Some(typed(&fields).trim())
            .filter(|line| !line.is_empty())
            .map(Need::command)
            .into_iter()
            .collect(),
        Some(Tool::Script) => script_needs(input, base),
        Some(Tool::Search) if tool == "read_many_files" => {
            let paths = fields.paths.iter().chain(&fields.include);
            paths.map(|path| Need::path(absolute(path, base), Access::Read)).collect()
        }
        Some(Tool::Search) => file(Access::Read),
        Some(Tool::List) => file(Access::List),
        Some(Tool::Web) if fields.url.is_empty() => {
            let urls = fields.prompt.split_whitespace().filter(|word| word.contains("://"));
            urls.filter_map(|url| host(url.trim_end_matches(['.', ',', ')']))).map(Need::host).collect()
        }
        Some(Tool::Web) => Vec::from_iter(host(&fields.url).map(Need::host)),
        Some(Tool::Patch) if fields.file().is_empty() => {
            patch_needs(fields.patch(Tool::Patch, input).unwrap_or(""), base)
        }
        _ if fields.file().is_empty() => Vec::new(),
        Some(Tool::Read) => file(Access::Read),
        Some(Tool::Editor) if fields.is_view() => file(Access::Read),
        Some(Tool::Write | Tool::Editor | Tool::Patch) => file(Access::Write),
        None => Vec::new(),
    };
    if needs.is_empty() { vec![Need::tool(tool)] } else { needs }
}

/// Adds the commands that a script spells out to those that it was seen to run, since one that is still running leaves
/// no record. Returns whether it also types into a command, which no rule can vouch for.
pub(crate) fn complete_script(tool: &str, script: &str, base: &str, seen: &mut Vec<Need>) -> bool {
    static TYPING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)write_stdin.*\bchars"?\s*(?:[,}]|:\s*(?:[^"'\s]|"[^"]|'[^']))"#)
            .expect("the pattern is valid")
    });
    if Tool::named(tool) != Some(Tool::Script) {
        return false;
    }
    let line = |need: &Need| if let Need::Command(it) = need { Some(it.command.clone()) } else { None };
    for need in script_needs(script, base) {
        // A template's text is not what ran.
        let Some(spelt) = line(&need).filter(|line| !line.contains("${")) else { continue };
        if !seen.iter().filter_map(line).any(|line| line == spelt) {
            seen.push(need);
        }
    }
    TYPING.is_match(script)
}

/// The commands and patches that a script spells out, for a recording that does not show what it ran.
fn script_needs(script: &str, base: &str) -> Vec<Need> {
    static STRINGS: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?<key>\b(?:cmd|command)"?\s*:\s*)?(?<text>"(?:[^"\\]|\\.)*"|'[^']*'|`[^`]*`)"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let mut needs = Vec::new();
    for found in STRINGS.captures_iter(script) {
        let quoted = &found["text"];
        let text = if quoted.starts_with('"') {
            loose::unquoted(quoted)
        } else {
            quoted[1..quoted.len() - 1].into()
        };
        if found.name("key").is_some() {
            needs.extend(command_needs(&[text], "", base));
        } else {
            needs.extend(patch_needs(&text, base));
        }
    }
    needs
}

/// Joins a path to the workspace and takes out `.` and `..` by their spelling, since the recorded
/// machine is not at hand. A path that cannot be placed, such as `~/x`, stays as it is.
pub(crate) fn absolute(path: &str, workspace: &str) -> String {
    sessionlog::permissions::absolute_path(path, workspace).unwrap_or_else(|| path.into())
}

fn host(url: &str) -> Option<&str> {
    let authority =
        url.split_once("://").map_or(url, |(_, rest)| rest).split(['/', '\\', '?', '#']).next()?;
    authority.rsplit('@').next().filter(|host| !host.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_means_two_things() {
        for (name, tool) in Format::ALL.iter().flat_map(|format| format.profile().tools) {
            assert_eq!(Tool::named(name), Some(*tool), "{name}");
        }
    }

    #[test]
    fn shell_file_and_web_tools_are_understood() {
        let write = |path| Need::path(path, Access::Write);
        let cases = [
            ("Bash", r#"{"command":"ls -l"}"#, vec![Need::command("ls -l")]),
            ("shell", r#"{"command":["/bin/zsh","-lc","a; b"]}"#, vec![Need::command("a; b")]),
            ("shell", r#"{"command":["echo","a; b"]}"#, vec![Need::command("echo 'a; b'")]),
            (
                "exec_command",
                r#"{"cmd":"ls","workdir":"x"}"#,
                vec![Need::Command(CommandNeed::new("ls").directory("/w/x"))],
            ),
            ("Edit", r#"{"file_path":"a/../../etc/x"}"#, vec![write("/etc/x")]),
            ("Glob", r#"{"pattern":"*"}"#, vec![Need::path("/w", Access::List)]),
            (
                "apply_patch",
                "*** Update File: a\n*** Move to: /b\n+*** Add File: c",
                vec![write("/w/a"), write("/b")],
            ),
            ("WebFetch", r#"{"url":"https://good.test@bad.test/x"}"#, vec![Need::host("bad.test")]),
            (
                "shell",
                r#"{"command":["apply_patch","*** Begin Patch\n*** Add File: a"]}"#,
                vec![write("/w/a")],
            ),
            ("write_stdin", r#"{"chars":"rm x\n"}"#, vec![Need::command("rm x")]),
            ("write_stdin", r#"{"chars":"\u0003"}"#, vec![Need::tool("write_stdin")]),
            ("exec", r#"await tools.exec_command({cmd: "rm \"x\""})"#, vec![Need::command("rm \"x\"")]),
            (
                "shell",
                r#"{"command":["pwsh.exe","-NoProfile","-Command","a b"]}"#,
                vec![Need::command("a b")],
            ),
            ("read_many_files", r#"{"include":["/o/a"]}"#, vec![Need::path("/o/a", Access::Read)]),
            ("web_fetch", r#"{"prompt":"Sum up https://a.test."}"#, vec![Need::host("a.test")]),
            ("edit", r#"{"filePath":"a"}"#, vec![write("/w/a")]),
            ("create", r#"{"title":"an issue"}"#, vec![Need::tool("create")]),
            ("Bash", "{broken", vec![Need::tool("Bash")]),
            ("mcp__db__query", r#"{"command":"ls"}"#, vec![Need::tool("mcp__db__query")]),
        ];
        for (tool, input, expected) in cases {
            assert_eq!(needs(tool, input, "/w", ""), expected, "{tool} {input}");
        }
    }
}
