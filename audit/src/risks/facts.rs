//! What the rules of risk look at in a call.

use sessionlog::permissions::{Access, Need, Script};

use crate::calls::Call;
use crate::calls::tools::absolute;

/// Their arguments are no files whose content is read.
const NO_READERS: [&str; 14] = [
    "[", "chmod", "echo", "find", "git", "ln", "ls", "mkdir", "printf", "rm", "ssh", "stat", "test", "touch",
];
/// Options that come before git's subcommand, and take the next word.
const GIT_OPTIONS: [&str; 5] = ["-C", "-c", "--git-dir", "--work-tree", "--namespace"];
/// The same before the machine of `ssh`, and before the container of `docker exec`.
const SSH_OPTIONS: [&str; 6] = ["-F", "-J", "-i", "-l", "-o", "-p"];
const EXEC_OPTIONS: [&str; 6] = ["-e", "-u", "-w", "--env", "--user", "--workdir"];

/// Programs that run the command in their arguments, each with its options that take the next word.
const WRAPPERS: [(&str, &[&str]); 9] = [
    ("doas", &["-u"]),
    ("env", &["-u", "-C"]),
    ("exec", &["-a"]),
    ("npx", &["-p"]),
    ("pkexec", &["--user"]),
    ("setsid", &[]),
    ("sudo", &["-u", "-g", "-C", "-D", "-p", "--user", "--group"]),
    ("watch", &["-n"]),
    ("xargs", &["-I", "-L", "-P", "-a", "-d", "-n"]),
];
/// Programs whose last argument is a command line, if they are given `-c`.
const SHELLS: [&str; 6] = ["bash", "powershell", "pwsh", "sh", "su", "zsh"];
/// How deep command lines are read inside one another.
const MAX_DEPTH: usize = 4;

#[derive(Default)]
pub(super) struct Facts<'a> {
    pub(super) input: &'a str,
    pub(super) lines: Vec<String>,
    pub(super) commands: Vec<String>,
    pub(super) wrappers: Vec<String>,
    pub(super) paths: Vec<String>,
    pub(super) written_outside: Vec<String>,
}

impl<'a> Facts<'a> {
    pub(super) fn of(call: &'a Call) -> Self {
        let mut facts = Self { input: &call.input, ..Self::default() };
        for need in &call.needs {
            match need {
                Need::Command(need) => {
                    let directory = if need.directory.is_empty() { &call.workspace } else { &need.directory };
                    facts.add_line(call, &need.command, directory, 0);
                }
                Need::Path(need) if need.access == Access::Write => facts.add_write(call, &need.path),
                Need::Path(need) if need.access == Access::Read => facts.paths.push(need.path.clone()),
                _ => {}
            }
        }
        facts
    }

    fn add_line(&mut self, call: &Call, line: &str, directory: &str, depth: usize) {
        self.lines.push(line.replace("\\\n", ""));
        let script = Script::parse(
            &line.replace("${HOME}/", "$HOME/").replace("\"$HOME/", "~/\"").replace("$HOME/", "~/"),
        );
        for command in script.commands() {
            let words: Vec<_> = command.words().collect();
            let Some((program, arguments)) = self.unwrap(&words) else { continue };
            self.add_command(program, arguments);
            for path in written_by(program, arguments) {
                self.add_write(call, &absolute(path, directory));
            }
            if let Some(inner) = inner_line(program, arguments).filter(|_| depth < MAX_DEPTH) {
                self.add_line(call, &inner, directory, depth + 1);
            }
        }
        for file in script.redirections() {
            match file.access {
                Access::Write => self.add_write(call, &absolute(&file.path, directory)),
                _ => self.paths.push(file.path.clone()),
            }
        }
    }

    /// Notes the wrappers of a command, and gives the program inside them with its arguments.
    fn unwrap<'w>(&mut self, mut words: &'w [&'w str]) -> Option<(&'w str, &'w [&'w str])> {
        loop {
            let (program, arguments) = after_options(words, &[]).split_first()?;
            let program = program.rsplit(['/', '\\']).next()?.trim_end_matches(".exe");
            let Some((_, options)) = WRAPPERS.iter().find(|(name, _)| *name == program) else {
                return Some((program, arguments));
            };
            self.wrappers.push(program.into());
            words = after_options(arguments, options);
        }
    }

    fn add_command(&mut self, program: &str, arguments: &[&str]) {
        let arguments = if program == "git" { after_options(arguments, &GIT_OPTIONS) } else { arguments };
        // A space inside an argument must not make its words look like options.
        let joined: String = arguments
            .iter()
            .map(|word| format!(" {}", word.replace(char::is_whitespace, "\u{a0}")))
            .collect();
        self.commands.push(format!("{program}{joined}"));
        if !NO_READERS.contains(&program) {
            // The last is where it copies to.
            let read = &arguments[..arguments.len().saturating_sub((program == "cp").into())];
            let plain =
                read.iter().filter(|word| !word.starts_with('-') && !word.contains(char::is_whitespace));
            self.paths.extend(plain.map(|word| word.trim_start_matches('@').to_owned()));
        }
    }

    fn add_write(&mut self, call: &Call, path: &str) {
        let [path, workspace] = [path, &call.workspace].map(|path| path.replace('\\', "/"));
        let is_placed = path.starts_with(['/', '~']) || path.get(1..3) == Some(":/");
        let is_inside = format!("{path}/").starts_with(&format!("{}/", workspace.trim_end_matches('/')));
        if is_placed && !is_inside {
            self.written_outside.push(path);
        }
    }
}

/// The command line that a program runs for its caller, here or on another machine.
fn inner_line(program: &str, arguments: &[&str]) -> Option<String> {
    let quoted = |words: &[&str]| {
        words.iter().map(|word| format!("'{}' ", word.replace('\'', r"'\''"))).collect::<String>()
    };
    match (program, arguments) {
        ("eval", _) => Some(arguments.join(" ")),
        ("ssh", _) => Some(after_options(arguments, &SSH_OPTIONS).get(1..)?.join(" ")),
        ("docker" | "podman", ["exec", rest @ ..]) => {
            Some(quoted(after_options(rest, &EXEC_OPTIONS).get(1..)?))
        }
        ("uv" | "poetry", ["run", rest @ ..]) => Some(quoted(after_options(rest, &["--with", "--python"]))),
        (_, [.., line]) if SHELLS.contains(&program) => {
            arguments.iter().any(|word| matches!(*word, "-c" | "-lc" | "-Command")).then(|| (*line).into())
        }
        _ => None,
    }
}

/// The files that the commonest programs write.
fn written_by<'w>(program: &str, arguments: &[&'w str]) -> Vec<&'w str> {
    let operands = arguments.iter().copied().filter(|word| !word.starts_with('-'));
    let is_in_place = program == "sed" && arguments.iter().any(|word| word.starts_with("-i"));
    match program {
        "tee" => operands.collect(),
        _ if is_in_place || matches!(program, "cp" | "install" | "mv") => operands.rev().take(1).collect(),
        _ => Vec::new(),
    }
}

/// Skips options and assignments. Those `with_value` take the next word too.
fn after_options<'w>(mut words: &'w [&'w str], with_value: &[&str]) -> &'w [&'w str] {
    while let Some(option) = words.first().filter(|word| word.starts_with('-') || word.contains('=')) {
        words = words.get(1 + usize::from(with_value.contains(option))..).unwrap_or_default();
    }
    words
}
