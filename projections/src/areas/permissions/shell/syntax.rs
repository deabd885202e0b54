//! The grammar of a command line: lists, pipelines, groups and redirections.
//!
//! The parser never fails. Where the text alone does not settle what will happen, it notes why and reads on as well as
//! it can, so that deny rules and an audit still see the commands around that place.

use super::{ShellSyntax, Word};
use crate::permissions::Access;

/// How deep groups, substitutions and `sh -c` may nest.
pub(super) const MAX_DEPTH: usize = 32;

/// How a step is joined to the one before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Joint {
    #[default]
    Sequence,
    And,
    Or,
    Pipe,
}

/// A simple command or a group, with its redirections.
#[derive(Debug, Default)]
pub(super) struct Step {
    pub(super) joint: Joint,
    pub(super) words: Vec<Word>,
    pub(super) group: Option<Group>,
    pub(super) files: Vec<(Word, Access)>,
    /// Whether a file, a here-document or a here-string is its input.
    pub(super) has_input: bool,
    /// The commands inside its words.
    pub(super) substitutions: Vec<Vec<Step>>,
}

#[derive(Debug)]
pub(super) struct Group {
    pub(super) steps: Vec<Step>,
    pub(super) is_subshell: bool,
}

/// What ends a list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Text,
    Parenthesis,
    Brace,
}

/// A here-document whose body starts after the next line break.
pub(super) struct HereDocument {
    delimiter: Word,
    strips_tabs: bool,
}

pub(super) struct Parsed {
    pub(super) steps: Vec<Step>,
    /// The first construct whose effect cannot be known.
    pub(super) unknown: Option<ShellSyntax>,
    /// The first construct, known or not, that is more than plain words and separators.
    pub(super) special: Option<ShellSyntax>,
}

pub(super) fn parse(text: &str, depth: usize) -> Parsed {
    let mut parser = Parser { rest: text, depth, ..Parser::default() };
    if text.chars().any(|c| c.is_control() && !matches!(c, '\t' | '\n')) {
        parser.unknown(ShellSyntax::ControlCharacter);
    }
    let steps = parser.list(End::Text);
    if !parser.awaited.is_empty() {
        parser.unknown(ShellSyntax::UnbalancedQuote);
    }
    Parsed { steps, unknown: parser.unknown, special: parser.special }
}

#[derive(Default)]
pub(super) struct Parser<'a> {
    pub(super) rest: &'a str,
    pub(super) depth: usize,
    pub(super) awaited: Vec<HereDocument>,
    /// The substitutions of the step that is being read.
    pub(super) substitutions: Vec<Vec<Step>>,
    unknown: Option<ShellSyntax>,
    special: Option<ShellSyntax>,
}

pub(super) fn ends_word(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')')
}

impl Parser<'_> {
    pub(super) fn special(&mut self, syntax: ShellSyntax) {
        self.special.get_or_insert(syntax);
    }

    pub(super) fn unknown(&mut self, syntax: ShellSyntax) {
        self.special(syntax);
        self.unknown.get_or_insert(syntax);
    }

    pub(super) fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub(super) fn next(&mut self) -> Option<char> {
        let c = self.peek()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        let rest = self.rest.strip_prefix(token);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    pub(super) fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
    }

    fn is_at_word(&self, word: &str) -> bool {
        self.rest.strip_prefix(word).is_some_and(|rest| rest.chars().next().is_none_or(ends_word))
    }

    /// Reads a list inside another.
    pub(super) fn inner_list(&mut self, end: End) -> Vec<Step> {
        if self.depth >= MAX_DEPTH {
            self.unknown(ShellSyntax::TooDeep);
            self.rest = "";
            return Vec::new();
        }
        let outer = std::mem::take(&mut self.substitutions);
        self.depth += 1;
        let steps = self.list(end);
        self.depth -= 1;
        self.substitutions = outer;
        steps
    }

    fn list(&mut self, end: End) -> Vec<Step> {
        let (mut steps, mut joint) = (Vec::new(), Joint::Sequence);
        loop {
            let step = self.step(end);
            let has_step = step.is_some();
            if let Some(step) = step {
                steps.push(Step { joint: std::mem::take(&mut joint), ..step });
            }
            if self.eat("\n") {
                for document in std::mem::take(&mut self.awaited) {
                    self.here_document_body(&document);
                }
            } else if let Some(separator) = self.separator() {
                if !has_step {
                    self.unknown(ShellSyntax::DanglingSeparator);
                }
                joint = separator;
            } else if self.closes(end) {
                break;
            }
        }
        if joint != Joint::Sequence {
            self.unknown(ShellSyntax::DanglingSeparator);
        }
        if steps.is_empty() {
            self.unknown(ShellSyntax::Empty);
        }
        steps
    }

    fn separator(&mut self) -> Option<Joint> {
        Some(if self.eat("&&") {
            Joint::And
        } else if self.eat("||") {
            Joint::Or
        } else if self.eat("|&") {
            self.special(ShellSyntax::JobControl);
            Joint::Pipe
        } else if self.eat("|") {
            Joint::Pipe
        } else if self.eat(";") {
            Joint::Sequence
        } else if self.eat("&") {
            // The job would outlive the call that was allowed.
            self.unknown(ShellSyntax::JobControl);
            Joint::Sequence
        } else {
            return None;
        })
    }

    /// Takes the `)` or `}` that a step stopped at, and says whether the list is over.
    fn closes(&mut self, end: End) -> bool {
        let found = match self.next() {
            Some(')') => End::Parenthesis,
            Some(_) => End::Brace,
            None => End::Text,
        };
        if found != end {
            self.unknown(if end == End::Brace { ShellSyntax::Braces } else { ShellSyntax::Subshell });
        }
        found == end || found == End::Text
    }

    /// Reads up to the next separator or the end of the list.
    fn step(&mut self, end: End) -> Option<Step> {
        let (mut step, mut is_empty) = (Step::default(), true);
        // `sh` reads `a &> f b` as two commands, and bash as one.
        let mut has_redirected_both = false;
        loop {
            self.skip_blanks();
            match self.peek() {
                Some('&') if self.eat("&>") => {
                    self.eat(">");
                    self.redirect_to_file(&mut step, Access::Write);
                    has_redirected_both = true;
                }
                None | Some('\n' | ';' | '&' | '|' | ')') => break,
                Some('}') if is_empty && end == End::Brace && self.is_at_word("}") => break,
                Some('#') => {
                    self.special(ShellSyntax::Comment);
                    self.rest = &self.rest[self.rest.find('\n').unwrap_or(self.rest.len())..];
                    break;
                }
                Some('<' | '>') => self.redirection(&mut step, None),
                Some('(') => self.group(&mut step, End::Parenthesis, is_empty),
                Some('{') if step.words.is_empty() && self.is_at_word("{") => {
                    self.group(&mut step, End::Brace, is_empty);
                }
                Some(_) => {
                    if has_redirected_both || step.group.is_some() {
                        self.unknown(ShellSyntax::Redirection);
                    }
                    self.word_or_redirection(&mut step);
                }
            }
            is_empty = false;
        }
        step.substitutions.append(&mut self.substitutions);
        (!is_empty).then_some(step)
    }

    fn group(&mut self, step: &mut Step, end: End, starts_step: bool) {
        let is_subshell = end == End::Parenthesis;
        let syntax = if is_subshell { ShellSyntax::Subshell } else { ShellSyntax::Braces };
        self.special(syntax);
        self.next();
        self.skip_blanks();
        // These are arithmetic, a function's definition or an array.
        if !starts_step || self.peek() == Some('(') {
            self.unknown(syntax);
        }
        let steps = self.inner_list(end);
        if starts_step {
            step.group = Some(Group { steps, is_subshell });
        } else {
            step.substitutions.push(steps);
        }
    }

    fn word_or_redirection(&mut self, step: &mut Step) {
        let word = self.word();
        let names_descriptor = !word.is_quoted
            && matches!(self.peek(), Some('<' | '>'))
            && (word.text.starts_with('{') || word.text.bytes().all(|byte| byte.is_ascii_digit()));
        if names_descriptor {
            // Only a single digit means the same in every shell.
            if word.text.len() > 1 {
                self.unknown(ShellSyntax::Redirection);
            }
            return self.redirection(step, Some(word.text));
        }
        if step.words.is_empty() {
            if matches!(word.text.as_str(), "!" | "time") {
                self.special(ShellSyntax::Keyword);
            } else if let Some(syntax) = word.objection_as_program() {
                self.unknown(syntax);
                // The command itself follows these.
                if matches!(syntax, ShellSyntax::Keyword | ShellSyntax::Assignment) && word.text != "for" {
                    return;
                }
            }
        }
        step.words.push(word);
    }

    fn redirection(&mut self, step: &mut Step, descriptor: Option<String>) {
        self.special(ShellSyntax::Redirection);
        if self.eat("<(") || self.eat(">(") {
            self.unknown(ShellSyntax::Substitution);
            return step.substitutions.push(self.inner_list(End::Parenthesis));
        }
        // Reading into another descriptor, or copying the input, would let `> /dev/stdout` reopen any file.
        let is_input = self.peek() == Some('<');
        if descriptor.is_some_and(|descriptor| is_input != (descriptor == "0")) {
            self.unknown(ShellSyntax::Redirection);
        }
        step.has_input |= is_input;

        if self.eat("<<<") {
            self.target();
        } else if self.eat("<<") {
            let document = self.here_document();
            self.awaited.push(document);
        } else if self.eat(">&") || self.eat("<&") {
            let target = self.target();
            if is_input || !target.is_literal() || !matches!(target.text.as_str(), "1" | "2" | "-") {
                self.unknown(ShellSyntax::Redirection);
                step.files.push((target, Access::Write));
            }
        } else if self.eat(">>") || self.eat(">|") || self.eat("<>") || self.eat(">") {
            self.redirect_to_file(step, Access::Write);
        } else if self.eat("<") {
            self.redirect_to_file(step, Access::Read);
        }
    }

    fn redirect_to_file(&mut self, step: &mut Step, access: Access) {
        self.special(ShellSyntax::Redirection);
        let target = self.target();
        // To zsh, `>!` is an operator and `=name` the path of a program.
        if target.text.is_empty() || target.text.starts_with(['!', '=']) {
            self.unknown(ShellSyntax::Redirection);
        } else if target.is_glob {
            self.unknown(ShellSyntax::Glob);
        }
        step.files.push((target, access));
    }

    fn target(&mut self) -> Word {
        self.skip_blanks();
        let is_missing = self.peek().is_none_or(|c| ends_word(c) || c == '#');
        let word = self.word();
        // In `> 2>f` the digit belongs to the next operator.
        let is_descriptor = matches!(self.peek(), Some('<' | '>')) && word.text.parse::<u64>().is_ok();
        if is_missing || is_descriptor {
            self.unknown(ShellSyntax::Redirection);
        }
        word
    }

    /// Reads what follows `<<`.
    pub(super) fn here_document(&mut self) -> HereDocument {
        let strips_tabs = self.eat("-");
        let delimiter = self.target();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        if !delimiter.is_literal() || delimiter.text.starts_with('-') || !delimiter.text.chars().all(is_plain)
        {
            self.unknown(ShellSyntax::Redirection);
        }
        HereDocument { delimiter, strips_tabs }
    }

    /// Reads the lines up to the delimiter, and gives the text that the command will get.
    pub(super) fn here_document_body(&mut self, document: &HereDocument) -> String {
        let (delimiter, mut body) = (document.delimiter.text.as_str(), String::new());
        while !self.rest.is_empty() {
            let (line, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
            self.rest = rest;
            let line = if document.strips_tabs { line.trim_start_matches('\t') } else { line };
            if line == delimiter {
                return body;
            }
            // Inside parentheses, bash also ends the document at `EOF)`.
            if self.depth > 0 && line.starts_with(delimiter) && line.contains(')') {
                self.unknown(ShellSyntax::Subshell);
            }
            if document.delimiter.is_quoted {
                body.push_str(line);
            } else {
                self.unquoted_line(line, &mut body);
            }
            body.push('\n');
        }
        self.unknown(ShellSyntax::UnbalancedQuote);
        body
    }

    fn unquoted_line(&mut self, line: &str, body: &mut String) {
        let mut chars = line.chars();
        while let Some(c) = chars.next() {
            match c {
                '$' | '`' => self.unknown(ShellSyntax::Substitution),
                '\\' => match chars.next() {
                    Some(escaped @ ('$' | '`' | '\\')) => body.push(escaped),
                    Some(other) => body.extend(['\\', other]),
                    // Joining two lines can make or hide the delimiter.
                    None => self.unknown(ShellSyntax::UnbalancedQuote),
                },
                _ => body.push(c),
            }
        }
    }
}
