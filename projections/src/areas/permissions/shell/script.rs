//! What a command line will run, and which files it will open.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::programs::{inline_script, is_launcher, is_shell, runs_scripts, unwrapped};
use super::syntax::{Joint, MAX_DEPTH, Step, parse};
use super::{ShellSyntax, Word};
use crate::permissions::Access;
use crate::permissions::paths::joined;

/// Past this many places where a line may be, the rest count as not known.
const MAX_DIRECTORIES: usize = 16;

/// A longer directory or file counts as not known, so that a chain of `cd`s cannot make the work quadratic.
const MAX_FOLLOWED_LEN: usize = 1024;

/// Builtins that can move the shell to a directory that the line does not show.
const MAY_MOVE: &[&str] = &[".", "builtin", "cd", "chdir", "eval", "popd", "pushd", "source", "trap"];

/// Builtins that take a variable's name, and run any substitution in its subscript.
const TAKE_VARIABLES: &[&str] = &[
    "[", "declare", "export", "let", "local", "printf", "read", "readonly", "test", "typeset", "unset",
    "wait",
];

/// A command line, read the way bash reads it.
///
/// ```
/// use sessionlog_projections::permissions::Script;
///
/// let script = Script::parse("cd app && timeout 60 cargo test > log 2>&1");
/// let commands: Vec<Vec<&str>> = script.commands().iter().map(|it| it.words().collect()).collect();
/// assert_eq!(commands, [["cd", "app"], ["cargo", "test"]]);
/// assert_eq!(script.redirections()[0].path, "app/log");
/// assert_eq!(script.unknown(), None);
/// ```
#[derive(Debug, Clone, Default)]
pub struct Script {
    commands: Vec<SimpleCommand>,
    redirections: Vec<Redirection>,
    unknown: Option<ShellSyntax>,
    /// The commands with their wrappers, and each `sh -c` as well as the commands in it.
    pub(crate) written: Vec<Written>,
}

/// One program with its arguments, without wrappers such as `timeout 60`.
#[derive(Debug, Clone)]
pub struct SimpleCommand {
    pub(crate) words: Vec<Word>,
    has_input: bool,
    /// The command of the line itself that this one is inside, as an index into `written`.
    pub(crate) outermost: usize,
    pub(crate) directories: Directories,
}

#[derive(Debug, Clone)]
pub(crate) struct Written {
    pub(crate) words: Vec<Word>,
    /// Whether it is a `sh -c` whose script was read.
    is_opened: bool,
}

impl Written {
    /// The arguments that follow a program which runs scripts. Elsewhere, as in a commit message, text is only data.
    pub(crate) fn unread_scripts(&self) -> impl Iterator<Item = &Word> {
        let scripts = self.words.iter().skip_while(|word| !runs_scripts(&word.text)).skip(1);
        scripts.filter(|_| !self.is_opened)
    }
}

/// A file that the shell itself opens.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Redirection {
    /// Absolute, or from `~`, or from where the line starts. If a `cd` may have failed, each outcome is listed.
    pub path: String,
    /// Reading or writing.
    pub access: Access,
}

/// Where the shell may be. Each is spelt like [`Redirection::path`], and the empty one is where the line starts.
#[derive(Debug, Clone)]
pub(crate) struct Directories {
    pub(crate) known: Arc<BTreeSet<String>>,
    has_unknown: bool,
}

/// Where the shell may be after a command has succeeded, and after it has failed.
struct Outcomes {
    success: Directories,
    failure: Directories,
}

/// What a command takes over from those around it.
#[derive(Clone, Copy, Default)]
struct Setting {
    has_input: bool,
    outermost: Option<usize>,
    depth: usize,
}

impl Script {
    /// Reads a command line. It never fails: see [`unknown`](Self::unknown).
    pub fn parse(text: &str) -> Self {
        let mut script = Self::default();
        script.add_text(text, &Directories::start(), Setting::default());
        script
    }

    /// The commands that may run, those in subshells, substitutions and `sh -c` included.
    pub fn commands(&self) -> &[SimpleCommand] {
        &self.commands
    }

    /// The files that redirections open, apart from `/dev/null`, `/dev/stdout` and `/dev/stderr`.
    pub fn redirections(&self) -> &[Redirection] {
        &self.redirections
    }

    /// The first construct whose effect the text does not settle, such as a variable.
    ///
    /// If there is none, the shell runs only these commands and opens only these files. Otherwise both lists are a
    /// best effort.
    pub fn unknown(&self) -> Option<ShellSyntax> {
        self.unknown
    }

    fn cannot_know(&mut self, syntax: ShellSyntax) {
        self.unknown.get_or_insert(syntax);
    }

    fn add_text(&mut self, text: &str, start: &Directories, setting: Setting) {
        let parsed = parse(text, setting.depth);
        self.unknown = self.unknown.or(parsed.unknown);
        self.add_list(&parsed.steps, start, setting);
    }

    /// Gives where the shell may be afterwards.
    fn add_list(&mut self, steps: &[Step], start: &Directories, setting: Setting) -> Directories {
        let mut so_far = Outcomes::either(start.clone());
        for pipeline in steps.chunk_by(|_, next| next.joint == Joint::Pipe) {
            so_far = match pipeline[0].joint {
                Joint::And => {
                    let next = self.add_pipeline(pipeline, &so_far.success, setting);
                    Outcomes { success: next.success, failure: so_far.failure.or(&next.failure) }
                }
                Joint::Or => {
                    let next = self.add_pipeline(pipeline, &so_far.failure, setting);
                    Outcomes { success: so_far.success.or(&next.success), failure: next.failure }
                }
                Joint::Sequence | Joint::Pipe => self.add_pipeline(pipeline, &so_far.any(), setting),
            };
        }
        so_far.any()
    }

    fn add_pipeline(&mut self, steps: &[Step], start: &Directories, setting: Setting) -> Outcomes {
        let mut last = Outcomes::either(start.clone());
        for (index, step) in steps.iter().enumerate() {
            let has_input = setting.has_input || step.has_input || index > 0;
            last = self.add_step(step, start, Setting { has_input, ..setting });
        }
        // Bash runs the last stage in a subshell, and zsh does not.
        if steps.len() > 1 { Outcomes::either(last.any().or(start)) } else { last }
    }

    fn add_step(&mut self, step: &Step, start: &Directories, setting: Setting) -> Outcomes {
        let inner = Setting { depth: setting.depth + 1, ..setting };
        for steps in &step.substitutions {
            self.add_list(steps, start, inner);
        }
        for (file, access) in &step.files {
            self.add_file(file, *access, start);
        }
        match &step.group {
            Some(group) => {
                let end = self.add_list(&group.steps, start, inner);
                // A group whose redirection fails is not run at all.
                Outcomes::either(if group.is_subshell { start.clone() } else { end.or(start) })
            }
            None if step.words.is_empty() => Outcomes::either(start.clone()),
            None => self.add_command(&step.words, start, setting),
        }
    }

    fn add_file(&mut self, file: &Word, access: Access, directories: &Directories) {
        let path = file.as_path();
        if file.is_unknown || matches!(path.as_str(), "/dev/null" | "/dev/stdout" | "/dev/stderr") {
            return;
        }
        // Bash opens a connection for the first two, and the others are whatever a descriptor is.
        let is_no_file =
            ["/dev/tcp/", "/dev/udp/", "/dev/fd/", "/dev/stdin"].iter().any(|it| path.starts_with(it));
        let places = directories.leading_to(&path);
        if is_no_file || places.has_unknown {
            self.cannot_know(ShellSyntax::Redirection);
        }
        self.redirections.extend(places.known.iter().map(|path| Redirection { path: path.clone(), access }));
    }

    fn add_command(&mut self, written: &[Word], start: &Directories, setting: Setting) -> Outcomes {
        let mut words = written;
        while let Some(inner) = unwrapped(words) {
            words = inner;
        }
        let outermost = setting.outermost.unwrap_or(self.written.len());
        let script = inline_script(words);
        self.written.push(Written { words: written.to_vec(), is_opened: script.is_some() });

        if let Some(script) = script {
            if !script.is_literal() {
                self.cannot_know(ShellSyntax::Glob);
            }
            if setting.depth < MAX_DEPTH {
                let setting = Setting { outermost: Some(outermost), depth: setting.depth + 1, ..setting };
                self.add_text(&script.text, start, setting);
            } else {
                self.cannot_know(ShellSyntax::TooDeep);
            }
            return Outcomes::either(start.clone());
        }
        if let Some(syntax) = objection(words, setting.has_input) {
            self.cannot_know(syntax);
        }
        let (has_input, directories) = (setting.has_input, start.clone());
        self.commands.push(SimpleCommand { words: words.to_vec(), has_input, outermost, directories });

        match written {
            [cd, target] if cd.text == "cd" && is_plain_directory(target) => {
                Outcomes { success: start.leading_to(&target.as_path()), failure: start.clone() }
            }
            [cd] if cd.text == "cd" => Outcomes { success: start.leading_to("~"), failure: start.clone() },
            _ if MAY_MOVE.contains(&words[0].text.as_str()) || words[0].text == "command" => {
                // Deny rules still look at the likely places: where `cd -` returns to, and where `pushd x` goes.
                let is_script = matches!(words[0].text.as_str(), "." | "source");
                let target = words[1..].last().filter(|word| !is_script && is_plain_directory(word));
                let likely =
                    target.map_or_else(Directories::start, |target| start.leading_to(&target.as_path()));
                Outcomes::either(Directories { has_unknown: true, ..start.or(&likely) })
            }
            _ => Outcomes::either(start.clone()),
        }
    }
}

fn is_plain_directory(word: &Word) -> bool {
    !(word.is_glob || word.is_unknown || word.text.is_empty() || word.text.starts_with(['-', '+']))
}

/// Why a command does something other than run its program with its arguments.
fn objection(words: &[Word], has_input: bool) -> Option<ShellSyntax> {
    let (program, arguments) = words.split_first()?;
    let launched = if is_launcher(&program.text) { arguments } else { &[] };
    let has_subscript = |word: &Word| word.text.contains('[') && word.text.contains(['$', '`']);
    let is_printf = program.text == "printf";

    if has_input
        && (is_shell(&program.text) || launched.iter().any(|it| it.text != "." && is_shell(&it.text)))
    {
        Some(ShellSyntax::PipedScript)
    } else if launched.iter().find(|word| !word.text.starts_with('-')).is_some_and(|word| word.is_glob) {
        Some(ShellSyntax::Glob)
    } else if is_printf && arguments.first().is_some_and(|word| word.text.starts_with("-v") || word.is_glob) {
        Some(ShellSyntax::Assignment)
    } else if !is_printf
        && TAKE_VARIABLES.contains(&program.text.as_str())
        && arguments.iter().any(has_subscript)
    {
        Some(ShellSyntax::Substitution)
    } else {
        program.objection_as_program()
    }
}

impl SimpleCommand {
    /// The program and its arguments, without quotes. Globs, `~` and variables stand as they were written.
    pub fn words(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.words.iter().map(|word| word.text.as_str())
    }

    /// The leading words that the program will get exactly as they are.
    pub fn literal_words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().take_while(|word| word.is_literal()).map(|word| word.text.as_str())
    }

    /// Whether its input is a pipe, a file or a here-document.
    pub fn has_input(&self) -> bool {
        self.has_input
    }
}

impl Directories {
    fn start() -> Self {
        Self { known: Arc::new([String::new()].into()), has_unknown: false }
    }

    pub(crate) fn is_the_start(&self) -> bool {
        !self.has_unknown && self.known.iter().all(String::is_empty)
    }

    /// Where a path may lead from here.
    fn leading_to(&self, path: &str) -> Self {
        let mut known: BTreeSet<_> = self.known.iter().map(|directory| joined(directory, path)).collect();
        let count = known.len();
        known.retain(|path| path.len() <= MAX_FOLLOWED_LEN);
        let is_relative = joined("x", path) != path;
        Self { has_unknown: self.has_unknown && is_relative || known.len() < count, known: Arc::new(known) }
    }

    fn or(&self, other: &Self) -> Self {
        let has_unknown = self.has_unknown || other.has_unknown;
        if Arc::ptr_eq(&self.known, &other.known) || other.known.is_subset(&self.known) {
            return Self { known: self.known.clone(), has_unknown };
        }
        let mut all = self.known.union(&other.known);
        let known = Arc::new(all.by_ref().take(MAX_DIRECTORIES).cloned().collect());
        Self { known, has_unknown: has_unknown || all.next().is_some() }
    }
}

impl Outcomes {
    fn either(directories: Directories) -> Self {
        Self { success: directories.clone(), failure: directories }
    }

    fn any(&self) -> Directories {
        self.success.or(&self.failure)
    }
}
