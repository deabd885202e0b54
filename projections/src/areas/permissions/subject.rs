//! A need, taken apart into what rules are compared with.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use super::globs::Name;
use super::paths::{MAX_PATH_LEN, Paths, absolute_path, below_home, home_around, is_windows, joined};
use super::shell::programs::{changes_nothing, has_subcommands, is_interpreter, program_name, runs_scripts};
use super::shell::{Script, SimpleCommand, Word};
use super::words::{loose_lines, loose_words};
use super::{Access, CommandNeed, Gate};

/// Links are followed for only so many of a line's arguments, because each costs system calls.
const MAX_FOLLOWED: usize = 128;

/// Rules are not compared with a line that is larger than this. A here-document counts for its bytes only.
pub(super) const MAX_WORDS: usize = 4096;
pub(super) const MAX_BYTES: usize = 4 << 20;

/// Programs that take away a folder with all that is in it.
const REMOVERS: [&str; 4] = ["mv", "rm", "rmdir", "trash"];

/// Programs that put their first arguments into the folder that is their last.
const COPIERS: [&str; 5] = ["cp", "install", "ln", "mv", "rsync"];

/// A path that a need opens or names.
#[derive(Debug)]
pub(super) struct Place {
    /// As a message shows it.
    pub(super) path: String,
    /// The most that may be done to it.
    pub(super) access: Access,
    /// Whether all that is under it may be removed.
    pub(super) is_removed: bool,
    is_glob: bool,
    /// What it stands for as it is spelt, and where links lead.
    spellings: Vec<Paths>,
}

impl Place {
    /// `path` is absolute, or starts with `~`, or is relative to the main root.
    pub(super) fn new(gate: Gate<'_>, path: &str, access: Access) -> Self {
        Self::with(gate, path, access, false, true)
    }

    fn with(gate: Gate<'_>, path: &str, access: Access, is_glob: bool, follows_links: bool) -> Self {
        let root = &gate.state.settings.workspace_root;
        let at_home =
            below_home(path).zip(gate.machine.home.as_ref()).map(|(rest, home)| format!("{home}{rest}"));
        let whole = at_home.unwrap_or_else(|| path.into());
        let mut spellings = BTreeSet::from_iter([root, "/"].iter().find_map(|it| absolute_path(&whole, it)));
        // On Windows `/c/app` and `/etc` get a drive, but a rule may spell them as they are.
        spellings.extend(absolute_path(&whole, ""));
        if follows_links {
            let whole = joined(root, &whole);
            spellings.extend(gate.machine.target_of(&whole));
            spellings.extend(gate.machine.target_within(&whole, gate.state.settings.roots()));
        }
        let spell = |path: &String| match gate.machine.matches_of(path) {
            Some(files) => files.iter().map(|file| paths(file, false)).collect(),
            None => vec![paths(path, true)],
        };
        let spellings = if is_glob {
            spellings.iter().flat_map(spell).collect()
        } else {
            spellings.iter().map(|path| paths(path, false)).collect()
        };
        let path = absolute_path(path, root).unwrap_or_else(|| path.into());
        Self { path, access, is_removed: false, is_glob, spellings }
    }

    /// Whether one of its spellings passes a test. `~` may be the home folder that `near` is in.
    pub(super) fn is(&self, near: &str, test: impl Fn(&Paths) -> bool) -> bool {
        let at_home = below_home(&self.path).and_then(|rest| absolute_path(&(home_around(near)? + rest), ""));
        self.spellings.iter().any(&test) || at_home.is_some_and(|path| test(&paths(&path, self.is_glob)))
    }
}

fn paths(path: &str, is_glob: bool) -> Paths {
    Paths::new(path, if is_glob { Name::in_shell } else { Name::literal })
}

/// A command line that is being judged.
pub(super) struct Line<'a> {
    pub(super) need: &'a CommandNeed,
    pub(super) script: Script,
    gate: Gate<'a>,
    loose: OnceCell<Vec<Vec<Word>>>,
    opened: OnceCell<Vec<Place>>,
    named: OnceCell<Vec<Place>>,
}

/// An argument that may be a path.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Argument {
    path: String,
    access: Access,
    is_glob: bool,
    is_removed: bool,
}

impl<'a> Line<'a> {
    pub(super) fn new(gate: Gate<'a>, need: &'a CommandNeed) -> Self {
        let (loose, opened, named) = Default::default();
        Self { need, script: Script::parse(&need.command), gate, loose, opened, named }
    }

    pub(super) fn is_too_large(&self) -> bool {
        let words: usize = self.script.written.iter().map(|command| command.words.len()).sum();
        words + self.script.redirections().len() > MAX_WORDS || self.need.command.len() > MAX_BYTES
    }

    /// Whether it gives code to an interpreter such as Python, whose text may hold commands and paths.
    pub(super) fn has_foreign_code(&self) -> bool {
        let is_inline = |word: &str| word.contains([' ', '(']);
        self.script.commands().iter().any(|command| {
            is_interpreter(&command.words[0].text) && (command.has_input() || command.words().any(is_inline))
        })
    }

    /// Its words without their structure, if that could not be read in full.
    pub(super) fn loose(&self) -> &[Vec<Word>] {
        if self.script.unknown().is_some() { self.all_words() } else { &[] }
    }

    /// The same, also if it has foreign code.
    pub(super) fn all_words(&self) -> &[Vec<Word>] {
        let is_read = self.script.unknown().is_none() && !self.has_foreign_code();
        self.loose.get_or_init(|| if is_read { Vec::new() } else { loose_lines(&self.need.command).into() })
    }

    /// A path of the script as seen from the main root.
    pub(super) fn placed(&self, path: &str) -> String {
        joined(&self.need.directory, path)
    }

    /// The directory that it runs in, and the files that its redirections open.
    pub(super) fn opened(&self) -> &[Place] {
        self.opened.get_or_init(|| {
            let files: BTreeSet<_> =
                self.script.redirections().iter().map(|it| (&it.path, it.access)).collect();
            let files =
                files.into_iter().map(|(path, access)| Place::new(self.gate, &self.placed(path), access));
            let directory = Place::with(self.gate, &self.need.directory, Access::Workdir, false, false);
            files.chain([directory]).collect()
        })
    }

    /// Whatever its arguments would name if they were paths.
    pub(super) fn named(&self) -> &[Place] {
        self.named.get_or_init(|| {
            let mut arguments = BTreeSet::new();
            for command in self.script.commands() {
                self.add_arguments(command, &mut arguments);
            }
            for path in self.unstructured_paths() {
                let (path, is_glob) = (self.placed(&path), path.contains(['*', '?']));
                arguments.insert(Argument { path, access: Access::Write, is_glob, is_removed: false });
            }
            let place = |(index, it): (usize, Argument)| Place {
                is_removed: it.is_removed,
                ..Place::with(self.gate, &it.path, it.access, it.is_glob, index < MAX_FOLLOWED)
            };
            arguments.into_iter().enumerate().map(place).collect()
        })
    }

    fn add_arguments(&self, command: &SimpleCommand, arguments: &mut BTreeSet<Argument>) {
        let [program, rest @ ..] = command.words.as_slice() else { return };
        let name = program_name(&program.text);
        let access = if changes_nothing(&command.words) { Access::Read } else { Access::Write };
        let removes = command.words().any(|word| REMOVERS.contains(&program_name(word)));
        let takes_code = runs_scripts(name);

        let mut add = |path: &str, access, is_glob, is_removed| {
            if (1..=MAX_PATH_LEN).contains(&path.len()) && !path.contains('\n') {
                for directory in command.directories.known.iter() {
                    let path = self.placed(&joined(directory, path));
                    arguments.insert(Argument { path, access, is_glob, is_removed });
                }
            }
        };
        if program.text.contains('/') {
            add(&program.as_path(), Access::Read, false, false);
        }
        // The `test` of `cargo test` is no folder.
        let is_subcommand = |word: &Word| has_subcommands(name) && word.text.chars().all(char::is_alphabetic);
        for (index, word) in
            rest.iter().enumerate().skip(usize::from(rest.first().is_some_and(is_subcommand)))
        {
            let is_destination = name == "mv" && index + 1 == rest.len();
            if !word.text.starts_with('-') {
                add(&word.as_path(), access, word.is_glob, removes && !is_destination);
            }
            if let Some(folder) = rest.last().filter(|_| COPIERS.contains(&name) && index + 1 < rest.len()) {
                let file = word.text.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
                add(&format!("{}/{file}", folder.as_path()), access, word.is_glob, true);
            }
            // What follows an expansion, as in `$(pwd)/.env`, most likely starts here or at home.
            let expanded = word.text.rsplit_once('$').filter(|_| word.is_unknown);
            if let Some((_, below)) = expanded.and_then(|(_, rest)| rest.split_once('/')) {
                add(below, access, word.is_glob, false);
                add(&format!("~/{below}"), access, word.is_glob, false);
            }
            // As in `--env-file=.env`, `HEAD:.env`, `@.env` and `-f.env`.
            let values = ['=', ':', '@'].map(|mark| word.text.split_once(mark).map(|(_, value)| value));
            let attached =
                word.text.get(2..).filter(|it| word.text.starts_with('-') && it.contains(['.', '/']));
            let quoted = loose_words(&word.text).filter(|it| takes_code && it.contains(['.', '/']));
            for path in values.into_iter().flatten().chain(attached).chain(quoted) {
                add(path, access, false, false);
            }
        }
    }

    /// What may be paths where the parser's words cannot be trusted: in a line that it could not read in full, in code, and
    /// on Windows, where the shell may be one that does not take a backslash for an escape.
    fn unstructured_paths(&self) -> Vec<String> {
        let text = &self.need.command;
        let is_windows_line = is_windows(&self.gate.state.settings.workspace_root) && text.contains('\\');
        if self.script.unknown().is_none() && !is_windows_line && !self.has_foreign_code() {
            return Vec::new();
        }
        let text =
            text.replace("${HOME}", "~").replace("$HOME", "~").replace("${PWD}", ".").replace("$PWD", ".");
        let words = text.split(|c: char| c.is_whitespace() || "'\"`$;&|<>(){},=".contains(c));
        let is_path = |word: &&str| word.len() <= MAX_PATH_LEN && word.contains(['.', '/', '\\']);
        words.filter(is_path).map(String::from).collect()
    }
}
