//! Reads a command line the way a POSIX shell would.
//!
//! `syntax` and `word` give its structure, and `script` works out what it runs and which files it opens. We keep a
//! parser of our own because it must say where it is unsure, on any input and in bounded depth. Those for a real
//! shell accept what they can, and recurse without a limit.

pub(super) mod programs;
mod script;
mod syntax;
mod word;

use std::fmt;

pub use self::script::{Redirection, Script, SimpleCommand};
pub(super) use self::word::Word;

/// A construct that keeps a command line from being read: by [`parse_command`], or in full by a [`Script`].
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
    /// A shell that reads its commands from a pipe, a file or a here-document.
    PipedScript,
    /// More than 32 levels of groups, substitutions and `sh -c`.
    TooDeep,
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
            Self::PipedScript => "text that is fed to a shell",
            Self::TooDeep => "more than 32 levels of nesting",
        })
    }
}

impl std::error::Error for ShellSyntax {}

/// Splits a command line into the argument lists of its simple commands.
///
/// Plain words, quotes, backslash escapes and the separators `&&`, `||`, `;`, `|` and newline are
/// understood. A [`Script`] reads much more.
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
    let parsed = syntax::parse(text, 0);
    match parsed.special {
        Some(syntax) => Err(syntax),
        None => {
            let texts = |step: syntax::Step| step.words.into_iter().map(|word| word.text).collect();
            Ok(parsed.steps.into_iter().map(texts).collect())
        }
    }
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

    fn commands(script: &Script) -> Vec<String> {
        script.commands().iter().map(|command| command.words().collect::<Vec<_>>().join("·")).collect()
    }

    #[test]
    fn a_script_is_read_through_what_changes_nothing() {
        let cases: &[(&str, &[&str])] = &[
            ("a 2>&1 | b >/dev/null # c; d", &["a", "b"]),
            ("(a; { b; }) && ! c |& d", &["a", "b", "c", "d"]),
            ("a *.rs ~/x HEAD~1 HEAD@{1} {} \"^x$\"", &["a·*.rs·~/x·HEAD~1·HEAD@{1}·{}·^x$"]),
            ("timeout -k 5 1m nice -n 2 env time -p a b", &["a·b"]),
            ("./timeout 5 a; env -C x a; timeout a", &["./timeout·5·a", "env·-C·x·a", "timeout·a"]),
            ("/bin/bash -lc 'a && sh -c \"b c\"' name", &["a", "b·c"]),
            ("a <<'E' && b\n$(c)\nE\nd <<< e", &["a", "b", "d"]),
            ("a -m \"$(cat <<'EOF'\nit's (1) `x`\n\nEOF\n)\" b", &["a·-m·it's (1) `x`·b"]),
            ("[ -f x ] || a", &["[·-f·x·]", "a"]),
        ];
        for (text, expected) in cases {
            let script = Script::parse(text);
            assert_eq!(
                (script.unknown(), commands(&script)),
                (None, Vec::from_iter(expected.iter().map(|it| it.to_string()))),
                "{text:?}"
            );
        }
    }

    #[test]
    fn a_redirection_leads_from_wherever_the_shell_may_be() {
        let cases: &[(&str, &[&str])] = &[
            ("a <i >o 2>>'e f' &>~/g", &["read i", "write o", "write e f", "write ~/g"]),
            ("a >'~'/g", &["write ./~/g"]),
            ("cd d && cd e && a >f", &["write d/e/f"]),
            ("cd d; a >f", &["write d/f", "write f"]),
            ("cd d || a >f", &["write f"]),
            ("(cd /d && a >f); a >g", &["write /d/f", "write g"]),
            ("cd d >f && sh -c 'a >g'", &["write f", "write d/g"]),
            ("popd; a >/f", &["write /f"]),
        ];
        for (text, expected) in cases {
            let script = Script::parse(text);
            let files: Vec<_> =
                script.redirections().iter().map(|it| format!("{} {}", it.access, it.path)).collect();
            assert_eq!(script.unknown(), None, "{text:?}");
            assert_eq!(files, *expected, "{text:?}");
        }
    }

    #[test]
    fn what_cannot_be_known_is_named() {
        use ShellSyntax::*;
        let cases: &[(ShellSyntax, &[&str])] = &[
            (
                Substitution,
                &["a $b", "a >$f", "a <(b)", "a <<E\n$b\nE", "a $(cat <<E\nb\nE\n)", "sh -c 'a $1' x y"],
            ),
            (Substitution, &["a \"$(cat <<E\nb\nE\nc)\"", "test -v 'x[$(a)]'"]),
            (Assignment, &["X=1 a", "time X=1 a", "env X=1 a", "printf -v PATH x"]),
            (PipedScript, &["a | sh", "a | sudo bash -s", "bash <<E\na\nE", "sh <f", "a | (b; sh -c sh)"]),
            (Redirection, &["a >", "a >&f", "a 1<f", "a &>f b", "cd -; a >f", "a >/dev/tcp/h/80", "a {x}>f"]),
            (Glob, &["r? x", "a >*.rs", "sudo r? x"]),
            (Braces, &["a {b,c}", "a {1..3}", "{ a }"]),
            (Tilde, &["a ~b", "a B=~/c"]),
            (Subshell, &["((a))", "a () (b)", "(a", "a)", "a \"$(cat <<'E'\nE)\"; b\nE\n)\""]),
            (UnbalancedQuote, &["a <<E\nb", "a <<E", "a <<E\nE\\\n\nb\nE"]),
        ];
        for (expected, texts) in cases {
            for text in *texts {
                assert_eq!(Script::parse(text).unknown(), Some(*expected), "{text:?}");
            }
        }
    }

    #[test]
    fn the_commands_around_what_cannot_be_known_are_still_found() {
        let script = Script::parse("for f in *; do X=1 a \"$f\" $(b `c`); done; if d; then e; fi");
        assert_eq!(commands(&script), ["for·f·in·*", "c", "b·$(…)", "a·$f·$(…)", "d", "e"]);
    }

    #[test]
    fn deep_nesting_is_not_followed() {
        for opener in ["( ", "{ ", "$(", "\"$(cat <<", "<("] {
            assert!(Script::parse(&opener.repeat(100_000)).unknown().is_some());
        }
    }
}
