//! What the tools of well-known agents need permission for.

use sessionlog::permissions::{Access, CommandNeed, Need};

use crate::loose::{self, Content, Text, first_of, shapes};

const SHELL_TOOLS: [&str; 10] = [
    "Bash",
    "bash",
    "bash_command",
    "exec_command",
    "execute_bash",
    "local_shell",
    "run_shell_command",
    "shell",
    "shell_command",
    "terminal",
];
const READ_TOOLS: [&str; 6] = ["Read", "NotebookRead", "Grep", "read_file", "search_files", "view_image"];
const LIST_TOOLS: [&str; 3] = ["Glob", "LS", "list_dir"];
const WRITE_TOOLS: [&str; 6] = ["Write", "Edit", "MultiEdit", "NotebookEdit", "write_file", "patch"];
const WEB_TOOLS: [&str; 3] = ["WebFetch", "web_fetch", "web_search"];
const PATCH_HEADINGS: [&str; 4] =
    ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];

shapes! {
    struct Input<'a> {
        "command" => command: Content<Text<'a>>,
        "cmd" => cmd: Text<'a>,
        "keystrokes" => keystrokes: Text<'a>,
        "workdir" => workdir: Text<'a>,
        "working_directory" => working_directory: Text<'a>,
        "file_path" => file_path: Text<'a>,
        "notebook_path" => notebook_path: Text<'a>,
        "path" => path: Text<'a>,
        "url" => url: Text<'a>,
        "input" => patch: Text<'a>,
    }
}

impl Input<'_> {
    fn command(&self) -> Option<CommandNeed> {
        match &self.command.0[..] {
            [] => Some(first_of([&self.cmd, &self.keystrokes]))
                .filter(|it| !it.is_empty())
                .map(CommandNeed::new),
            [text] => Some(CommandNeed::new(&**text)),
            [shell, flag, script] if is_shell(shell) && matches!(&**flag, "-c" | "-lc") => {
                Some(CommandNeed::new(&**script))
            }
            words => match Need::argv(words) {
                Need::Command(need) => Some(need),
                _ => None,
            },
        }
    }
}

fn is_shell(program: &str) -> bool {
    matches!(program.trim_start_matches("/usr").trim_start_matches("/bin/"), "bash" | "sh" | "zsh")
}

/// The command line of a shell tool's call.
pub(crate) fn command(tool: &str, input: &str) -> Option<String> {
    SHELL_TOOLS.contains(&tool).then(|| loose::parse::<Input>(input).command())?.map(|need| need.command)
}

/// What a call would have to be allowed. A tool that is not known here needs only itself.
pub(crate) fn needs(tool: &str, input: &str, workspace: &str) -> Vec<Need> {
    let fields: Input = loose::parse(input);
    let path = first_of([&fields.file_path, &fields.notebook_path, &fields.path]);
    let path_need = |path, access| Need::path(absolute(path, workspace), access);
    let needs = match tool {
        _ if SHELL_TOOLS.contains(&tool) => {
            let directory = match first_of([&fields.workdir, &fields.working_directory]) {
                "" => String::new(),
                directory => absolute(directory, workspace),
            };
            Vec::from_iter(fields.command().map(|need| Need::Command(need.directory(directory))))
        }
        _ if READ_TOOLS.contains(&tool) => vec![path_need(path, Access::Read)],
        _ if LIST_TOOLS.contains(&tool) => vec![path_need(path, Access::List)],
        _ if WRITE_TOOLS.contains(&tool) => vec![path_need(path, Access::Write)],
        _ if WEB_TOOLS.contains(&tool) => Vec::from_iter(host(&fields.url).map(Need::host)),
        "str_replace_editor" => {
            vec![path_need(path, if fields.command.0 == ["view"] { Access::Read } else { Access::Write })]
        }
        "apply_patch" => {
            let lines = if fields.patch.is_empty() { input.lines() } else { fields.patch.lines() };
            let paths = lines.filter_map(|line| PATCH_HEADINGS.iter().find_map(|it| line.strip_prefix(it)));
            paths.map(|path| path_need(path.trim(), Access::Write)).collect()
        }
        _ => Vec::new(),
    };
    if needs.is_empty() { vec![Need::tool(tool)] } else { needs }
}

/// Joins a path to the workspace and takes out `.` and `..` by their spelling, since the recorded
/// machine is not at hand. A path that cannot be placed, such as `~/x`, stays as it is.
pub(crate) fn absolute(path: &str, workspace: &str) -> String {
    let base = if path.starts_with('/') { "/" } else { workspace };
    if !base.starts_with('/') || path.starts_with('~') {
        return path.into();
    }
    let mut parts = Vec::new();
    for part in base.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    format!("/{}", parts.join("/"))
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
            ("Bash", "{broken", vec![Need::tool("Bash")]),
            ("mcp__db__query", r#"{"command":"ls"}"#, vec![Need::tool("mcp__db__query")]),
        ];
        for (tool, input, expected) in cases {
            assert_eq!(needs(tool, input, "/w"), expected, "{tool} {input}");
        }
    }
}
