//! One word of a command line: quotes, escapes and expansions.

use super::ShellSyntax;
use super::syntax::{End, MAX_DEPTH, Parser, ends_word, parse};

/// Words that make a shell do something other than run a program when they start a command.
const KEYWORDS: &[&str] = &[
    "!", "[[", "]]", "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if",
    "in", "select", "then", "until", "while", "{", "}",
];

/// A word without its quotes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Word {
    /// What is still to be expanded stands as it was written, but a command substitution is `$(…)`.
    pub(crate) text: String,
    /// Whether the shell will put the names of matching files in its place.
    pub(crate) is_glob: bool,
    /// Whether its leading `~` is the home folder.
    pub(crate) is_at_home: bool,
    /// Whether it has a part that cannot be known, such as a variable.
    pub(crate) is_unknown: bool,
    pub(super) is_quoted: bool,
}

impl Word {
    /// Whether the program will get exactly its text.
    pub(crate) fn is_literal(&self) -> bool {
        !(self.is_glob || self.is_at_home || self.is_unknown)
    }

    /// The word as a path, in which a leading `~` always means the home folder.
    pub(crate) fn as_path(&self) -> String {
        if self.text.starts_with('~') && !self.is_at_home {
            format!("./{}", self.text)
        } else {
            self.text.clone()
        }
    }

    /// Why a command that starts with this word does not simply run it.
    pub(super) fn objection_as_program(&self) -> Option<ShellSyntax> {
        // Quoting would make some of these ordinary program names, but no real program has one.
        if KEYWORDS.contains(&self.text.as_str()) {
            Some(ShellSyntax::Keyword)
        } else if self.text.split('/').next().is_some_and(|name| name.contains('=')) {
            Some(ShellSyntax::Assignment)
        } else if self.text.starts_with('%') {
            Some(ShellSyntax::JobControl)
        } else {
            // An unclosed `[` can start an array's subscript, which runs on over spaces.
            (self.is_glob || self.text.contains('[') && self.text != "[").then_some(ShellSyntax::Glob)
        }
    }
}

impl Parser<'_> {
    pub(super) fn word(&mut self) -> Word {
        let mut word = Word::default();
        let (mut has_bracket, mut has_brace, mut has_alternatives) = (false, false, false);
        while let Some(c) = self.peek().filter(|c| !ends_word(*c)) {
            self.next();
            match c {
                '\'' => self.single_quoted(&mut word),
                '"' => self.double_quoted(&mut word),
                '$' => self.dollar(&mut word, false),
                '`' => self.backticks(&mut word),
                '~' => self.tilde(&mut word),
                '\\' => match self.next() {
                    Some('\n') => {}
                    Some(escaped) => {
                        word.is_quoted = true;
                        word.text.push(escaped);
                    }
                    None => self.unknown(ShellSyntax::UnbalancedQuote),
                },
                _ => {
                    match c {
                        '*' | '?' | '[' => self.special(ShellSyntax::Glob),
                        '{' | '}' => self.special(ShellSyntax::Braces),
                        // Whether these end a word depends on the shell's locale.
                        _ if c.is_whitespace() => self.unknown(ShellSyntax::ControlCharacter),
                        _ => {}
                    }
                    // `[`, `{}` and `HEAD@{1}` stay as they are, unlike `[ab]` and `{a,b}`.
                    word.is_glob |= matches!(c, '*' | '?') || c == ']' && has_bracket;
                    has_bracket |= c == '[';
                    has_brace |= c == '{';
                    has_alternatives |= has_brace && (c == ',' || c == '.' && word.text.ends_with('.'));
                    if c == '}' && has_alternatives {
                        self.cannot_know(&mut word, ShellSyntax::Braces);
                    }
                    word.text.push(c);
                }
            }
        }
        word
    }

    fn cannot_know(&mut self, word: &mut Word, syntax: ShellSyntax) {
        word.is_unknown = true;
        self.unknown(syntax);
    }

    fn tilde(&mut self, word: &mut Word) {
        self.special(ShellSyntax::Tilde);
        let starts_word = word.text.is_empty() && !word.is_quoted;
        if starts_word && self.peek().is_none_or(|c| c == '/' || ends_word(c)) {
            word.is_at_home = true;
        } else if starts_word || word.text.ends_with(['=', ':']) && !word.text.starts_with('-') {
            // Another user's home, or the one in `PREFIX=~/x`, which only some shells expand.
            self.cannot_know(word, ShellSyntax::Tilde);
        }
        word.text.push('~');
    }

    fn single_quoted(&mut self, word: &mut Word) {
        word.is_quoted = true;
        let (text, rest) = self.rest.split_once('\'').unwrap_or_else(|| {
            self.unknown(ShellSyntax::UnbalancedQuote);
            (self.rest, "")
        });
        word.text.push_str(text);
        self.rest = rest;
    }

    fn double_quoted(&mut self, word: &mut Word) {
        word.is_quoted = true;
        loop {
            match self.next() {
                Some('"') => return,
                Some('$') => self.dollar(word, true),
                Some('`') => self.backticks(word),
                Some('\\') => match self.next() {
                    Some('\n') | None => {}
                    Some(escaped @ ('$' | '`' | '"' | '\\')) => word.text.push(escaped),
                    Some(other) => word.text.extend(['\\', other]),
                },
                Some(c) => word.text.push(c),
                None => return self.unknown(ShellSyntax::UnbalancedQuote),
            }
        }
    }

    fn dollar(&mut self, word: &mut Word, is_quoted: bool) {
        self.special(ShellSyntax::Substitution);
        // A dollar that nothing can follow up, as at the end of a regular expression, is an ordinary character.
        let is_quote = |c: char| is_quoted && matches!(c, '"' | '\'');
        let is_escaped_bar = self.rest.starts_with("\\|");
        if is_escaped_bar || self.peek().is_none_or(|c| " \t\n|)/.,".contains(c) || is_quote(c)) {
            return word.text.push('$');
        }
        if !self.eat("(") {
            self.cannot_know(word, ShellSyntax::Substitution);
            return word.text.push('$');
        }
        // A line break in here must not start the body of a here-document from outside.
        let awaited = std::mem::take(&mut self.awaited);
        match (is_quoted && awaited.is_empty()).then(|| self.catted_text()).flatten() {
            Some(text) => word.text.push_str(text.trim_end_matches('\n')),
            None => {
                self.cannot_know(word, ShellSyntax::Substitution);
                word.text.push_str("$(…)");
                let steps = self.inner_list(End::Parenthesis);
                self.substitutions.push(steps);
            }
        }
        self.awaited = awaited;
    }

    /// Reads the rest of `$(cat <<'EOF' … EOF)`, which is how agents quote a long text. Reads nothing if it is more.
    fn catted_text(&mut self) -> Option<String> {
        let start = self.rest;
        let operand =
            start.trim_start_matches(' ').strip_prefix("cat")?.trim_start_matches(' ').strip_prefix("<<")?;
        // Only a plain delimiter is tried, so that nothing nested is ever read twice.
        let (first_line, _) = operand.char_indices().take(80).find(|(_, c)| *c == '\n')?;
        if operand[..first_line].contains(['$', '`']) {
            return None;
        }
        self.rest = operand;
        let document = self.here_document();
        self.skip_blanks();
        if self.eat("\n") {
            self.depth += 1;
            let body = self.here_document_body(&document);
            self.depth -= 1;
            self.rest = self.rest.trim_start_matches([' ', '\t', '\n']);
            if self.eat(")") {
                return Some(body);
            }
        }
        self.rest = start;
        None
    }

    fn backticks(&mut self, word: &mut Word) {
        self.cannot_know(word, ShellSyntax::Substitution);
        word.text.push_str("$(…)");
        let (inner, rest) = self.rest.split_once('`').unwrap_or((self.rest, ""));
        self.rest = rest;
        if self.depth < MAX_DEPTH {
            self.substitutions.push(parse(inner, self.depth + 1).steps);
        }
    }
}

impl From<&str> for Word {
    fn from(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}
