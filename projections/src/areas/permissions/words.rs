//! Finding the words of a deny rule or an ask rule in a command line.
//!
//! An allowing rule matches only what it spells out. These lean the other way, and match what their author meant.

use super::globs::Name;
use super::shell::programs::{is_launcher, program_name, runs_scripts};
use super::shell::{Script, Word};
use super::{CommandRule, restrictions::Match};

const SEPARATORS: [&str; 4] = ["|", "&&", "||", ";"];

/// The words of one command in a rule.
#[derive(Debug)]
pub(super) struct Words {
    /// They are split at each `*`, which stands for any number of words. No run is empty.
    runs: Vec<Vec<String>>,
    /// Whether nothing may follow them.
    is_exact: bool,
}

impl Words {
    /// The commands that a rule names. It matches a line that has all of them, as in `curl | sh`.
    pub(super) fn of_rule(rule: &CommandRule) -> Vec<Self> {
        match rule.prefix_rule.as_slice() {
            // Other agents write a whole prefix as one word, and end it in `:*`.
            [line] if rule.exact || line.trim().contains([' ', '<', '>', '|', '&', ';']) => {
                let script = Script::parse(line);
                let commands: Vec<_> =
                    script.commands().iter().map(|it| Self::new(it.words(), rule.exact)).collect();
                // Its commands alone would say too much: `echo * > f` is not about `echo`, nor `* | sh` about `sh`.
                let is_more_than_commands = !script.redirections().is_empty()
                    || commands.len() > 1 && commands.iter().any(|words| words.runs.is_empty());
                if is_more_than_commands { Vec::new() } else { commands }
            }
            words => {
                let commands = words.split(|word| SEPARATORS.contains(&word.as_str()));
                let commands = commands.filter(|words| !words.is_empty());
                commands.map(|words| Self::new(words.iter().map(String::as_str), false)).collect()
            }
        }
    }

    fn new<'a>(words: impl Iterator<Item = &'a str>, is_exact: bool) -> Self {
        let mut words: Vec<&str> = words.collect();
        if let Some(last) = words.last_mut().filter(|last| last.len() > 2 && last.ends_with(":*")) {
            *last = &last[..last.len() - 2];
            words.push("*");
        }
        let runs = words.split(|word| *word == "*").filter(|run| !run.is_empty());
        Self {
            runs: runs.map(|run| run.iter().map(|word| word.to_string()).collect()).collect(),
            is_exact: is_exact && words.last() != Some(&"*"),
        }
    }

    /// How well they match a line. `loose` is its [`loose_lines`] if it could not be read in full.
    pub(super) fn find(&self, script: &Script, loose: &[Vec<Word>]) -> Match {
        let (mut best, loosened) = (Match::No, self.loosened());
        for command in &script.written {
            let found = self.compare(&command.words);
            best = best.max(if self.is_only_an_argument(&command.words) {
                found.min(Match::Maybe)
            } else {
                found
            });
            for line in command.unread_scripts().flat_map(|word| loose_lines(&word.text)) {
                best = best.max(loosened.compare(&line));
            }
        }
        loose.iter().map(|line| loosened.compare(line)).fold(best, Match::max)
    }

    /// Whether they are one word, which is not what the command runs: `env` in `python -m venv env`.
    fn is_only_an_argument(&self, command: &[Word]) -> bool {
        let [[only]] = &self.runs.iter().map(Vec::as_slice).collect::<Vec<_>>()[..] else { return false };
        let only = name(only, true);
        let before = command.iter().take_while(|word| !only.matches(program_name(&word.text)));
        let before: Vec<_> = before.map(|word| word.text.as_str()).collect();
        let runs_it = |word: &&str| is_launcher(word) || runs_scripts(word) || word.starts_with("-exec");
        !before.is_empty() && !before.iter().any(runs_it)
    }

    /// Whether they stand side by side in text that may or may not be a command.
    pub(super) fn are_mentioned(&self, lines: &[Vec<Word>]) -> bool {
        let loosened = Self { is_exact: false, ..self.loosened() };
        lines.iter().any(|line| loosened.are_in(line))
    }

    fn loosened(&self) -> Self {
        let loosen =
            |run: &Vec<String>| run.iter().flat_map(|word| loose_words(word)).map(String::from).collect();
        let runs = self.runs.iter().map(loosen).filter(|run: &Vec<String>| !run.is_empty());
        let runs: Vec<_> = runs.collect();
        // A rule of nothing but punctuation must not turn into one that matches everything.
        Self { runs: if runs.is_empty() { self.runs.clone() } else { runs }, is_exact: self.is_exact }
    }

    fn compare(&self, command: &[Word]) -> Match {
        if self.are_in(command) {
            Match::Yes
        } else if self.may_be_in(command) {
            Match::Maybe
        } else {
            Match::No
        }
    }

    /// Whether each run stands unbroken in the command, anywhere, so that no wrapper hides it.
    fn are_in(&self, command: &[Word]) -> bool {
        let mut rest = command;
        for (number, run) in self.runs.iter().enumerate() {
            let names: Vec<_> =
                run.iter().enumerate().map(|(index, word)| name(word, number + index == 0)).collect();
            let is_run = |words: &[Word]| {
                let mut pairs = names.iter().zip(words).enumerate();
                pairs.all(|(index, (name, word))| name.matches(text(&word.text, number + index == 0)))
            };
            let mut windows = rest.windows(run.len());
            if self.is_exact && number + 1 == self.runs.len() {
                return windows.next_back().is_some_and(is_run);
            }
            let Some(start) = windows.position(is_run) else { return false };
            rest = &rest[start + run.len()..];
        }
        true
    }

    /// Whether the command has the words in order with others between, and the flags in any order and grouping.
    fn may_be_in(&self, command: &[Word]) -> bool {
        let mut words = self.runs.iter().flatten();
        let Some(first) = words.next() else { return false };
        let (program, last) = (name(first, true), words.clone().last());
        let is_program = |(index, word): (usize, &Word)| {
            let word = program_name(&word.text);
            program.matches(word) || index == 0 && last.is_none() && continues(word, first)
        };
        let Some(start) = command.iter().enumerate().position(is_program) else { return false };
        let arguments = &command[start + 1..];
        let (flags, operands): (Vec<_>, Vec<_>) = words.partition(|word| is_flag(word));

        // These add arguments that the line does not show. Those that it shows must not rule the match out.
        let gets_more =
            command[..start].iter().any(|it| matches!(program_name(&it.text), "xargs" | "parallel"));
        let is_open =
            |word: &Word| is_flag(&word.text) || word.text.contains("{}") || operands.contains(&&word.text);
        if gets_more && arguments.iter().all(is_open) {
            return true;
        }
        // A bare `*` can be a subcommand, but not once another stands before it, as in `git add *`.
        let first_operand = arguments.iter().position(|word| !is_flag(&word.text));
        let mut rest = arguments.iter().enumerate();
        let has_operands = operands.iter().all(|operand| {
            let (wanted, is_last) = (name(operand, false), Some(*operand) == last && !self.is_exact);
            rest.any(|(index, word)| {
                (word.text != "*" || Some(index) == first_operand) && wanted.meets(&expansions(word))
                    || is_last && continues(&word.text, operand)
            })
        });
        has_operands
            && flags.iter().all(|flag| has_flag(arguments, flag))
            && (!self.is_exact || rest.all(|(_, word)| is_flag(&word.text)))
    }
}

/// A program is compared without its folder, so that a full path does not hide it.
fn text(word: &str, is_program: bool) -> &str {
    if is_program { program_name(word) } else { word }
}

fn name(word: &str, is_program: bool) -> Name {
    let word = text(word, is_program);
    if word.contains('*') { Name::in_rule(word) } else { Name::literal(word) }
}

fn expansions(word: &Word) -> Name {
    if word.is_glob { Name::in_shell(&word.text) } else { Name::literal(&word.text) }
}

/// Whether a word goes on from another across punctuation, as `mkfs.ext4` and `if=/dev/zero` do.
fn continues(word: &str, start: &str) -> bool {
    let marks = ['.', ':', '='];
    word.strip_prefix(start).is_some_and(|rest| rest.starts_with(marks) || start.ends_with(marks))
}

/// Whether a rule that has a `*` or a redirection matches a line as text, where a `*` spans words.
pub(super) fn matches_as_text(rule: &CommandRule, line: &str, script: &Script) -> bool {
    let mut text = rule.prefix_rule.join(" ").replace(":*", " *");
    if !text.contains(['*', '<', '>']) {
        return false;
    }
    if !rule.exact && !text.contains('*') {
        text.push('*');
    }
    let squeezed = |text: &str| {
        text.split_whitespace().collect::<Vec<_>>().join(" ").replace(" >", ">").replace("> ", ">")
    };
    let pattern = squeezed(&text).split('*').map(glob::Pattern::escape).collect::<Vec<_>>().join("*");
    if text.contains(['<', '>', '|', '&', ';']) {
        let line = squeezed(line);
        return [format!("* {pattern}"), pattern].iter().any(|pattern| Name::in_rule(pattern).matches(&line));
    }
    let pattern = Name::in_rule(&pattern);
    script.commands().iter().any(|command| pattern.matches(&command.words().collect::<Vec<_>>().join(" ")))
}

fn is_flag(word: &str) -> bool {
    word.starts_with('-') && !matches!(word, "-" | "--")
}

/// Whether the arguments may set a flag. A long flag and its first letter, as `--force` and `-f`, count as one.
fn has_flag(arguments: &[Word], flag: &str) -> bool {
    let (mut letters, mut long_flags) = (String::new(), Vec::new());
    for word in arguments.iter().map(|word| word.text.as_str()).filter(|word| is_flag(word)) {
        match word.strip_prefix("--") {
            Some(long) => long_flags.extend(long.split('=').next().filter(|long| !long.is_empty())),
            None => letters.push_str(&word[1..].to_ascii_lowercase()),
        }
    }
    let is_spelt = arguments.iter().any(|word| name(flag, false).meets(&expansions(word)));
    let flag = flag.trim_end_matches('*');
    is_spelt
        || match flag.strip_prefix("--") {
            // A long flag can be shortened, and `--force-with-lease` is a kind of `--force`.
            Some(wanted) => {
                wanted.starts_with(|first| letters.contains(first))
                    || long_flags.iter().any(|long| long.starts_with(wanted) || wanted.starts_with(long))
            }
            None => {
                flag.len() > 1
                    && flag[1..].to_ascii_lowercase().chars().all(|letter| {
                        letters.contains(letter) || long_flags.iter().any(|long| long.starts_with(letter))
                    })
            }
        }
}

/// Text of unknown structure as two lists of words: with quotes and escapes taken as breaks between words
/// (`"rm"-rf`), and with them taken out as a shell would (`r''m -rf`).
pub(super) fn loose_lines(text: &str) -> [Vec<Word>; 2] {
    let unquoted = text.replace("\\\n", "").replace(['\'', '"', '\\'], "");
    [text, &unquoted].map(|text| loose_words(text).map(Word::from).collect())
}

pub(super) fn loose_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || c.is_control() || "'\"\\`$;&|<>(){}[],=".contains(c))
        .filter(|word| !word.is_empty())
}
