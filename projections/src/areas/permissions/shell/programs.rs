//! What is known about particular programs.

use super::Word;

/// Shells whose `-c` script is read like any other line.
const POSIX_SHELLS: &[&str] = &["bash", "dash", "sh", "zsh"];

/// Other programs that run their input as a shell script.
const OTHER_SHELLS: &[&str] =
    &[".", "ash", "cmd", "csh", "fish", "ksh", "powershell", "pwsh", "source", "ssh", "su", "tcsh"];

/// Other programs that hand an argument to a shell, so that its words are a command and not data.
const SCRIPT_RUNNERS: &[&str] = &["env", "eval", "flock", "parallel", "script", "trap", "watch"];

/// Programs that run the command in their arguments.
const LAUNCHERS: &[&str] = &[
    "builtin", "busybox", "chroot", "command", "doas", "env", "exec", "ionice", "nice", "nohup", "parallel",
    "setsid", "stdbuf", "sudo", "time", "timeout", "xargs",
];

/// Programs that run whatever code they are given. A version may follow the name.
const INTERPRETERS: &[&str] =
    &["awk", "bun", "deno", "gawk", "lua", "node", "osascript", "perl", "php", "python", "ruby", "tsx"];

/// Programs that write no file and run no other program, whatever their arguments.
const ONLY_LOOK: &[&str] = &[
    "cat", "cd", "cut", "diff", "du", "echo", "grep", "head", "jq", "ls", "nl", "pwd", "stat", "tail", "tr",
    "true", "wc", "which",
];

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

/// Subcommands with an option that runs any command, as `git rebase --exec` has.
const HAVE_EXEC_OPTIONS: &[&str] = &["bisect", "difftool", "filter-branch", "rebase", "submodule"];

/// Programs with an option or an argument that runs code.
const CAN_RUN_CODE: &[&str] = &["bunx", "fd", "find", "npx", "pipx", "rg", "sed", "sort", "tar", "uvx"];

/// A program's name without its folder, and without Windows' `.exe`.
pub(crate) fn program_name(word: &str) -> &str {
    let name = word.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or(word);
    name.strip_suffix(".exe").unwrap_or(name)
}

pub(super) fn is_shell(word: &str) -> bool {
    POSIX_SHELLS.contains(&program_name(word)) || OTHER_SHELLS.contains(&program_name(word))
}

pub(crate) fn runs_scripts(word: &str) -> bool {
    word != "." && is_shell(word) || SCRIPT_RUNNERS.contains(&program_name(word))
}

pub(crate) fn is_launcher(word: &str) -> bool {
    LAUNCHERS.contains(&program_name(word))
}

pub(crate) fn is_interpreter(word: &str) -> bool {
    INTERPRETERS.contains(&program_name(word).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}

pub(crate) fn has_subcommands(word: &str) -> bool {
    HAVE_SUBCOMMANDS.contains(&word)
}

/// Whether a program writes no file and runs no other program, whatever its arguments.
pub fn only_looks(program: &str) -> bool {
    ONLY_LOOK.contains(&program)
}

/// Whether a command changes none of the files that it names.
pub(crate) fn changes_nothing(words: &[Word]) -> bool {
    let lacks = |option: &str| !words.iter().any(|word| word.text.starts_with(option));
    match words.iter().map(|word| word.text.as_str()).take(2).collect::<Vec<_>>()[..] {
        ["git", "blame" | "diff" | "log" | "show" | "status"] => lacks("--out"),
        ["rg", ..] => lacks("--pre"),
        [program, ..] => only_looks(program),
        [] => true,
    }
}

/// Whether allowing every command that starts with these words would let an agent run code of its own choosing.
///
/// It knows shells, interpreters and the like. A build tool is not counted, although it runs the project's code.
pub fn runs_any_code(prefix: &[String]) -> bool {
    let Some((program, arguments)) = prefix.split_first() else { return true };
    let name = program_name(program);
    let first_operand = arguments.iter().find(|word| !word.starts_with('-'));
    if has_subcommands(name) && !is_interpreter(name) {
        return first_operand
            .is_none_or(|word| RUN_ANYTHING.iter().chain(HAVE_EXEC_OPTIONS).any(|it| it == word));
    }
    is_shell(name)
        || runs_scripts(name)
        || is_launcher(name)
        || is_interpreter(name)
        || CAN_RUN_CODE.contains(&name)
}

/// The program and its subcommand, if those say what a command does.
pub(crate) fn telling_prefix(words: &[Word]) -> Option<Vec<String>> {
    let [program, action] = words.first_chunk()?;
    let is_word = action.text.starts_with(|c: char| c.is_ascii_alphabetic())
        && action.text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    (is_word && has_subcommands(&program.text) && !RUN_ANYTHING.contains(&action.text.as_str()))
        .then(|| vec![program.text.clone(), action.text.clone()])
}

/// The name of a program that is the system's own. One such as `./timeout` could do anything.
fn system_name(word: &Word) -> &str {
    word.text.strip_prefix("/usr/bin/").or(word.text.strip_prefix("/bin/")).unwrap_or(&word.text)
}

/// The command inside a wrapper that changes neither what it is nor what it may touch, such as `timeout 60`.
pub(super) fn unwrapped(words: &[Word]) -> Option<&[Word]> {
    let (wrapper, rest) = words.split_first()?;
    let is_number = |text: &str| {
        let digits = text.strip_suffix(['s', 'm', 'h', 'd']).unwrap_or(text);
        !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    };
    let text = |index: usize| rest.get(index).filter(|word| word.is_literal()).map_or("", |word| &word.text);

    let mut skipped = 0;
    match system_name(wrapper) {
        "!" if !wrapper.is_quoted && wrapper.text == "!" => {}
        "command" | "env" | "nohup" => {}
        "time" => skipped += usize::from(text(0) == "-p"),
        "nice" => skipped += if text(0) == "-n" && is_number(text(1)) { 2 } else { 0 },
        "stdbuf" => {
            while matches!(text(skipped), "-oL" | "-eL" | "-o0" | "-e0" | "-i0") {
                skipped += 1;
            }
        }
        "timeout" => {
            loop {
                skipped += match text(skipped) {
                    "-k" | "-s" if !text(skipped + 1).is_empty() => 2,
                    "--foreground" | "--preserve-status" => 1,
                    option if option.starts_with("--kill-after=") || option.starts_with("--signal=") => 1,
                    _ => break,
                };
            }
            skipped += is_number(text(skipped)).then_some(1)?;
        }
        _ => return None,
    }
    // An option that is not known here might change anything.
    rest.get(skipped..).filter(|inner| inner.first().is_some_and(|program| !program.text.starts_with('-')))
}

/// The script of `sh -c SCRIPT`.
pub(super) fn inline_script(words: &[Word]) -> Option<&Word> {
    let (shell, arguments) = words.split_first()?;
    let is_plain_option = |word: &&Word| {
        let letters = word.text.strip_prefix('-').unwrap_or_default();
        !letters.is_empty() && letters.chars().all(|letter| "celux".contains(letter))
    };
    let (options, rest) = arguments.split_at(arguments.iter().take_while(is_plain_option).count());
    let has_script =
        POSIX_SHELLS.contains(&system_name(shell)) && options.iter().any(|it| it.text.contains('c'));
    rest.first().filter(|script| has_script && !script.text.starts_with(['-', '+']))
}
