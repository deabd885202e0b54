//! Names with wildcards: a component of a path, a tool, or a word of a command.

use glob::Pattern;

const WILDCARDS: [char; 4] = ['*', '?', '[', ']'];

/// One name, or a set of them.
#[derive(Debug, Clone)]
pub(super) enum Name {
    Literal(String),
    Glob(Glob),
    /// The `**` of a path: any number of names.
    AnyDepth,
}

#[derive(Debug, Clone)]
pub(super) struct Glob {
    text: String,
    pattern: Pattern,
    /// A shell's wildcards do not match a leading dot.
    skips_hidden: bool,
}

impl Name {
    pub(super) fn literal(text: &str) -> Self {
        Self::Literal(text.into())
    }

    /// As a rule writes it: with `*`, `?` and `[a-z]`, as in `.gitignore`.
    pub(super) fn in_rule(text: &str) -> Self {
        Self::with_wildcards(text, text, false)
    }

    /// As a shell expands it. Brackets, which shells read in several ways, are taken to match anything.
    pub(super) fn in_shell(text: &str) -> Self {
        match (text.find('['), text.rfind(']')) {
            (Some(open), Some(close)) if open < close => {
                Self::with_wildcards(text, &format!("{}*{}", &text[..open], &text[close + 1..]), true)
            }
            _ => Self::with_wildcards(text, text, true),
        }
    }

    fn with_wildcards(text: &str, pattern: &str, skips_hidden: bool) -> Self {
        if text == "**" {
            return Self::AnyDepth;
        }
        if !text.contains(WILDCARDS) {
            return Self::literal(text);
        }
        // Within a name, `**` is no more than `*`. A bracket that is not closed is an ordinary character.
        let mut chars: Vec<char> = pattern.chars().collect();
        chars.dedup_by(|a, b| [*a, *b] == ['*'; 2]);
        let pattern = String::from_iter(chars);
        match Pattern::new(&pattern).or_else(|_| Pattern::new(&pattern.replace('[', "[[]"))) {
            Ok(pattern) => Self::Glob(Glob { text: text.into(), pattern, skips_hidden }),
            Err(_) => Self::literal(text),
        }
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        match self {
            Self::Literal(text) => text == name,
            Self::Glob(glob) => glob.text == name || !glob.rules_out(name) && glob.pattern.matches(name),
            Self::AnyDepth => true,
        }
    }

    /// Whether some name may be in both sets.
    pub(super) fn meets(&self, other: &Self) -> bool {
        match (self, other) {
            (any, Self::Literal(name)) | (Self::Literal(name), any) => any.matches(name),
            (Self::Glob(a), Self::Glob(b)) => {
                let ((a_start, a_end), (b_start, b_end)) = (a.fixed_ends(), b.fixed_ends());
                (a_start.starts_with(b_start) || b_start.starts_with(a_start))
                    && (a_end.ends_with(b_end) || b_end.ends_with(a_end))
                    && !a.rules_out(b_start)
                    && !b.rules_out(a_start)
            }
            _ => true,
        }
    }
}

impl Glob {
    fn rules_out(&self, start: &str) -> bool {
        self.skips_hidden && start.starts_with('.') && !self.text.starts_with('.')
    }

    /// What every match starts with, and ends with.
    fn fixed_ends(&self) -> (&str, &str) {
        let mut pieces = self.text.split(WILDCARDS);
        (pieces.next().unwrap_or_default(), pieces.next_back().unwrap_or_default())
    }
}
