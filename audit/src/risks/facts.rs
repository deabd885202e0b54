//! What the rules of risk look at in a call.

use sessionlog::permissions::{Access, Need, parse_command};

use crate::calls::Call;

/// Their arguments are no files whose content is read.
const NO_READERS: [&str; 14] = [
    "[", "chmod", "echo", "find", "git", "ln", "ls", "mkdir", "printf", "rm", "ssh", "stat", "test", "touch",
];
/// Options that come before git's subcommand, and take the next word.
const GIT_OPTIONS: [&str; 5] = ["-C", "-c", "--git-dir", "--work-tree", "--namespace"];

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
                    facts.lines.push(need.command.clone());
                    for words in parse_command(&need.command).unwrap_or_default() {
                        facts.add_command(&words);
                    }
                }
                Need::Path(need) if need.access == Access::Write => facts.add_write(call, &need.path),
                Need::Path(need) if need.access == Access::Read => facts.paths.push(need.path.clone()),
                _ => {}
            }
        }
        facts
    }

    fn add_command(&mut self, words: &[String]) {
        let Some((program, mut arguments)) = words.split_first() else { return };
        let program = program.rsplit(['/', '\\']).next().unwrap_or(program).trim_end_matches(".exe");
        while let Some(option) = arguments.first().filter(|word| program == "git" && word.starts_with('-')) {
            arguments =
                arguments.get(1 + usize::from(GIT_OPTIONS.contains(&&**option))..).unwrap_or_default();
        }
        // A space inside an argument must not make its words look like options.
        let joined: String = arguments
            .iter()
            .map(|word| format!(" {}", word.replace(char::is_whitespace, "\u{a0}")))
            .collect();
        self.commands.push(format!("{program}{joined}"));
        if !NO_READERS.contains(&program) {
            let plain =
                arguments.iter().filter(|word| !word.starts_with('-') && !word.contains(char::is_whitespace));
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
