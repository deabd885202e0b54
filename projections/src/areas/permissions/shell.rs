//! Reads a command line the way a POSIX shell would, but only where no expansion is involved.
//!
//! The two directions have opposite biases. [`parse_command`] feeds allowing rules, so it refuses
//! whatever it is not sure of. [`mentions`] feeds deny rules, so it looks at any text at all.

use std::fmt;
use std::iter::Peekable;
use std::str::Chars;

/// Words that make a shell do something other than run a program when they start a command.
const KEYWORDS: &[&str] = &[
    "!", "]]", "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if", "in",
    "select", "then", "time", "until", "while",
];

/// Programs that hand an argument to a shell, so that its words are a command and not data.
const SCRIPT_RUNNERS: &[&str] = &[
    "ash", "bash", "csh", "dash", "env", "eval", "fish", "flock", "ksh", "script", "sh", "ssh", "su", "tcsh",
    "trap", "watch", "zsh",
];

/// The construct that keeps a command line from being read as plain argument lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ShellSyntax {
    /// There is no command at all.
    Empty,
    /// A separator with no command before it, or an `&&`, `||` or `|` with none after it.
    DanglingSeparator,
    /// `$` or a backtick outside single quotes.
    Substitution,
    /// An unquoted `*`, `?` or `[`.
    Glob,
    /// An unquoted `{` or `}`.
    Braces,
    /// An unquoted `~`.
    Tilde,
    /// An unquoted `<` or `>`.
    Redirection,
    /// A single `&`, or a `%job` in place of a program.
    JobControl,
    /// An unquoted `(` or `)`.
    Subshell,
    /// A word that starts with an unquoted `#`.
    Comment,
    /// A command that starts with a word such as `if` or `time`.
    Keyword,
    /// A command that starts with `NAME=value`.
    Assignment,
    /// A control character other than tab and newline, or an unquoted non-ASCII space.
    ControlCharacter,
    /// A quote that is never closed, or a backslash with nothing after it.
    UnbalancedQuote,
}

impl fmt::Display for ShellSyntax {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Empty => "no command",
            Self::DanglingSeparator => "a separator with no command beside it",
            Self::Substitution => "a variable or command substitution",
            Self::Glob => "a glob pattern",
            Self::Braces => "braces",
            Self::Tilde => "a tilde",
            Self::Redirection => "a redirection",
            Self::JobControl => "a background job",
            Self::Subshell => "a subshell",
            Self::Comment => "a comment",
            Self::Keyword => "a shell keyword",
            Self::Assignment => "a variable assignment",
            Self::ControlCharacter => "a control character or unusual space",
            Self::UnbalancedQuote => "an unbalanced quote or escape",
        })
    }
}

impl std::error::Error for ShellSyntax {}

/// Splits a command line into the argument lists of its simple commands.
///
/// Plain words, quotes, backslash escapes and the separators `&&`, `||`, `;`, `|` and newline are
/// understood.
///
/// ```
/// use sessionlog_projections::permissions::{ShellSyntax, parse_command};
///
/// let commands = parse_command(r#"cd app && git commit -m "a; b""#)?;
/// assert_eq!(commands, [vec!["cd", "app"], vec!["git", "commit", "-m", "a; b"]]);
/// assert_eq!(parse_command("cat $(which ls)"), Err(ShellSyntax::Substitution));
/// # Ok::<(), ShellSyntax>(())
/// ```
///
/// # Errors
///
/// Names the first construct whose meaning the text alone does not settle.
pub fn parse_command(text: &str) -> Result<Vec<Vec<String>>, ShellSyntax> {
    if text.chars().any(|c| c.is_control() && !matches!(c, '\t' | '\n')) {
        return Err(ShellSyntax::ControlCharacter);
    }
    Parser { chars: text.chars().peekable(), commands: Vec::new(), words: Vec::new(), word: None }.run()
}

struct Parser<'a> {
    chars: Peekable<Chars<'a>>,
    commands: Vec<Vec<String>>,
    words: Vec<String>,
    /// `Some("")` after `''`, which is an argument; `None` between words.
    word: Option<String>,
}

impl Parser<'_> {
    fn run(mut self) -> Result<Vec<Vec<String>>, ShellSyntax> {
        // How many commands there must be in the end, given the `&&`, `||` and `|` seen so far.
        let mut promised = 0;
        while let Some(c) = self.chars.next() {
            match c {
                ' ' | '\t' => self.end_word()?,
                '\n' => drop(self.end_command()?),
                ';' => self.separator()?,
                '&' | '|' => {
                    if self.chars.next_if_eq(&c).is_none() && c == '&' {
                        return Err(ShellSyntax::JobControl);
                    }
                    self.separator()?;
                    promised = self.commands.len() + 1;
                }
                '\'' => self.single_quoted()?,
                '"' => self.double_quoted()?,
                '\\' => match self.next_quoted()? {
                    '\n' => {}
                    escaped => self.word().push(escaped),
                },
                '$' | '`' => return Err(ShellSyntax::Substitution),
                '*' | '?' | '[' => return Err(ShellSyntax::Glob),
                '{' | '}' => return Err(ShellSyntax::Braces),
                '~' => return Err(ShellSyntax::Tilde),
                '<' | '>' => return Err(ShellSyntax::Redirection),
                '(' | ')' => return Err(ShellSyntax::Subshell),
                '#' if self.word.is_none() => return Err(ShellSyntax::Comment),
                // Whether these end a word depends on the shell's locale.
                _ if c.is_whitespace() => return Err(ShellSyntax::ControlCharacter),
                _ => self.word().push(c),
            }
        }
        self.end_command()?;
        match self.commands.len() {
            0 => Err(ShellSyntax::Empty),
            count if count < promised => Err(ShellSyntax::DanglingSeparator),
            _ => Ok(self.commands),
        }
    }

    fn word(&mut self) -> &mut String {
        self.word.get_or_insert_default()
    }

    fn next_quoted(&mut self) -> Result<char, ShellSyntax> {
        self.chars.next().ok_or(ShellSyntax::UnbalancedQuote)
    }

    fn single_quoted(&mut self) -> Result<(), ShellSyntax> {
        self.word();
        loop {
            match self.next_quoted()? {
                '\'' => return Ok(()),
                c => self.word().push(c),
            }
        }
    }

    fn double_quoted(&mut self) -> Result<(), ShellSyntax> {
        self.word();
        loop {
            match self.next_quoted()? {
                '"' => return Ok(()),
                '$' | '`' => return Err(ShellSyntax::Substitution),
                '\\' => match self.next_quoted()? {
                    '\n' => {}
                    c @ ('$' | '`' | '"' | '\\') => self.word().push(c),
                    c => self.word().extend(['\\', c]),
                },
                c => self.word().push(c),
            }
        }
    }

    fn end_word(&mut self) -> Result<(), ShellSyntax> {
        let Some(word) = self.word.take() else { return Ok(()) };
        // Quoting would make some of these ordinary program names, but no real program has one.
        if self.words.is_empty() {
            if KEYWORDS.contains(&word.as_str()) {
                return Err(ShellSyntax::Keyword);
            } else if word.split('/').next().is_some_and(|name| name.contains('=')) {
                return Err(ShellSyntax::Assignment);
            } else if word.starts_with('%') {
                return Err(ShellSyntax::JobControl);
            }
        }
        self.words.push(word);
        Ok(())
    }

    /// Returns whether there was a command to end.
    fn end_command(&mut self) -> Result<bool, ShellSyntax> {
        self.end_word()?;
        let found = !self.words.is_empty();
        if found {
            self.commands.push(std::mem::take(&mut self.words));
        }
        Ok(found)
    }

    fn separator(&mut self) -> Result<(), ShellSyntax> {
        if self.end_command()? { Ok(()) } else { Err(ShellSyntax::DanglingSeparator) }
    }
}

/// Whether the words of a deny rule occur one after another anywhere in `text`.
///
/// The first word is compared by base name, so that neither a wrapper nor a full path hides a
/// program. A quoted argument is searched too when it follows a program that runs scripts, as in
/// `sh -c '…'`; elsewhere, as in a commit message, it is data.
pub(crate) fn mentions(text: &str, rule: &[String]) -> bool {
    let Ok(commands) = parse_command(text) else { return mentions_loosely(text, rule) };
    commands.iter().any(|words| {
        let mut scripts = words.iter().skip_while(|word| !SCRIPT_RUNNERS.contains(&base_name(word))).skip(1);
        contains_run(words, rule) || scripts.any(|script| mentions_loosely(script, rule))
    })
}

/// Matches text of unknown structure twice: with quotes and escapes taken as breaks between words
/// (`"rm"-rf`), and with them taken out as a shell would (`r''m -rf`).
fn mentions_loosely(text: &str, rule: &[String]) -> bool {
    let rule: Vec<&str> = rule.iter().flat_map(|word| loose_words(word)).collect();
    let unquoted = text.replace("\\\n", "").replace(['\'', '"', '\\'], "");
    [text, &unquoted].into_iter().any(|text| contains_run(&loose_words(text).collect::<Vec<_>>(), &rule))
}

fn loose_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || c.is_control() || "'\"\\`$;&|<>(){},=".contains(c))
        .filter(|word| !word.is_empty())
}

fn contains_run<S: AsRef<str> + PartialEq>(words: &[S], rule: &[S]) -> bool {
    let Some((program, arguments)) = rule.split_first() else { return false };
    let program = base_name(program.as_ref());
    words.windows(rule.len()).any(|run| base_name(run[0].as_ref()) == program && run[1..] == *arguments)
}

fn base_name(word: &str) -> &str {
    word.rsplit('/').find(|part| !part.is_empty()).unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_syntax_gives_the_argument_lists() {
        let cases: &[(&str, &[&[&str]])] = &[
            ("  ls\t-l \n", &[&["ls", "-l"]]),
            ("a && b || c | d; e\nf;", &[&["a"], &["b"], &["c"], &["d"], &["e"], &["f"]]),
            ("a &&\n\n b", &[&["a"], &["b"]]),
            (r#"a '' "" x'y'"z""#, &[&["a", "", "", "xyz"]]),
            (r#"a '$x `y` \' "\$ \` \" \\ \n *""#, &[&["a", r"$x `y` \", r#"$ ` " \ \n *"#]]),
            (r"a b\ c \; \~", &[&["a", "b c", ";", "~"]]),
            ("a \\\n b\\\nc \"d\\\ne\"", &[&["a", "bc", "de"]]),
            ("a b#c ''#d x=1 if ! é", &[&["a", "b#c", "#d", "x=1", "if", "!", "é"]]),
            ("./k=v/run", &[&["./k=v/run"]]),
        ];
        for (text, expected) in cases {
            assert_eq!(parse_command(text).unwrap(), *expected, "{text:?}");
        }
    }

    #[test]
    fn everything_else_is_refused_by_name() {
        use ShellSyntax::*;
        let cases: &[(ShellSyntax, &[&str])] = &[
            (Empty, &["", " \n\t", "\\\n"]),
            (DanglingSeparator, &["; a", "a &&", "a |\n", "a ;; b", "a && ; b", "a\n&& b", "a ||| b"]),
            (Substitution, &["a $b", "a `b`", "a \"$(b)\"", "a \"`b`\"", "a $'b'"]),
            (Glob, &["a *", "a b?", "a [bc]"]),
            (Braces, &["a {b,c}", "{ a; }"]),
            (Tilde, &["a ~", "a b=~/c"]),
            (Redirection, &["a > b", "a <b", "a 2>&1"]),
            (JobControl, &["a &", "a & b", "a |& b", "%1"]),
            (Subshell, &["(a)", "a () b"]),
            (Comment, &["a #b", "a;#b", "a \\\n#b"]),
            (Keyword, &["if a; then b; fi", "a && time b", "! a", "ti\\\nme a"]),
            (Assignment, &["X=1 a", "a; X+=1", "PATH=/x a", "X\\\n=1 a"]),
            (ControlCharacter, &["a\r", "a '\0'", "a \u{1b}[2K", "a\u{a0}b", "a \u{85}"]),
            (UnbalancedQuote, &["a 'b", "a \"b", "a \\", "a \"b\\\""]),
        ];
        for (expected, texts) in cases {
            for text in *texts {
                assert_eq!(parse_command(text), Err(*expected), "{text:?}");
            }
        }
    }

    fn rule(words: &[&str]) -> Vec<String> {
        words.iter().map(|word| word.to_string()).collect()
    }

    #[test]
    fn wrappers_and_syntax_do_not_hide_a_denied_command() {
        for text in [
            "rm -rf x",
            "cd a && timeout 5 /bin/rm '-rf' x",
            "sh -c 'rm -rf x'",
            r#"sudo /bin/bash -lc "cd a; sh -c 'r\m -rf x'""#,
            "echo $(rm -rf x)",
            "X=1 r''m -rf *",
            "r\\\nm -rf ~",
            "{rm,-rf,x}",
            "rm -rf 'x",
        ] {
            assert!(mentions(text, &rule(&["rm", "-rf"])), "{text:?}");
        }
        assert!(mentions("rm x", &rule(&["/bin/rm"])));
        assert!(mentions("rm -rf $HOME", &rule(&["rm", "-rf", "$HOME"])));
        assert!(mentions("git push --force=yes >log", &rule(&["git", "push", "--force=yes"])));
    }

    #[test]
    fn other_words_and_quoted_data_do_not_match() {
        for text in ["rm x -rf", "rm; -rf", "farm -rf", "RM -rf", "rm a/-rf", "git commit -m 'rm -rf x'", ""]
        {
            assert!(!mentions(text, &rule(&["rm", "-rf"])), "{text:?}");
        }
        assert!(!mentions("rm", &[]));
        assert!(!mentions("rm $x", &[]));
    }
}
