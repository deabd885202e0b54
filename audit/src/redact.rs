//! Masks secrets in text that is about to be shared.

use std::borrow::Cow;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::{Error, Result};

const MASK: &str = "[REDACTED]";

/// How the names of secret settings end.
const SECRET_NAME: &str =
    "(?:api[_-]?key|(?:access|private|secret)[_-]?key|secret|token|passw(?:or)?d|passphrase|credentials?)";

/// Secrets that are known by their shape. Where there is a `secret` group, only that is masked.
const SHAPES: &[&str] = &[
    r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----|$)",
    r"(?:(?-u:\b)|\\[nrt])(?<secret>sk-[A-Za-z0-9_-]{16,})",
    r"[rs]k_(?:live|test)_[A-Za-z0-9]{16,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"gh[opsur]_[A-Za-z0-9]{20,}|github_pat_[A-Za-z0-9_]{20,}|glpat-[A-Za-z0-9_-]{20,}",
    r"xox[abeprs]-[A-Za-z0-9-]{10,}|hooks\.slack\.com/services/(?<secret>[A-Za-z0-9/]+)",
    r"AIza[A-Za-z0-9_-]{35}|(?:npm|hf)_[A-Za-z0-9]{30,}|pypi-[A-Za-z0-9_-]{50,}",
    r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*",
    r#"(?i-u:bearer +|authorization["':= \\]+(?:basic|token) +)(?<secret>[A-Za-z0-9._~+/=-]{12,})"#,
    r#"://[^\s:/@"]*:(?<secret>[^\s/@"]+)@"#,
];

/// The last word of a shortened title, which may be too little of a secret for any pattern to know it.
const CUT_WORD: &str = r"(?<secret>[!-~]+)…(?: \(fork [0-9]+\))*$";

/// A terminal's colour and erase codes, which tools put right up against names and values.
const COLOUR: &str = r"\x1b\[[0-9;]*[mK]";

/// No title is longer.
const TITLE_BYTES: usize = 800;

/// Replaces common kinds of secret, and whatever the user's own patterns match.
#[derive(Debug, Clone)]
pub struct Redactor {
    patterns: Vec<Regex>,
    secret_key: Regex,
    colour: Regex,
}

impl Default for Redactor {
    fn default() -> Self {
        Self::new(&[])
    }
}

impl Redactor {
    /// The built-in rules, and these regular expressions.
    ///
    /// # Errors
    ///
    /// If one of them is not valid.
    pub fn with_patterns(patterns: &[String]) -> Result<Self> {
        let compiled: Result<Vec<_>, _> = patterns.iter().map(|pattern| Regex::new(pattern)).collect();
        Ok(Self::new(&compiled.map_err(|error| Error::InvalidPattern(error.to_string()))?))
    }

    fn new(own_patterns: &[Regex]) -> Self {
        let assigned = format!(r#"(?i-u:{SECRET_NAME})(?:\\?["'])?[ \t]*[:=][ \t]*"#);
        let assignments = [
            format!(r#"{assigned}\\?["'](?<secret>[^"'\\\n]{{4,}})"#),
            format!(r#"{assigned}(?<secret>[^\s"'\\,;&(){{}}\[\]<>$:=][^\s"'\\]{{3,}})"#),
        ];
        let compile = |pattern: &str| Regex::new(pattern).expect("the built-in patterns are valid");
        let built_in = SHAPES.iter().copied().chain(assignments.iter().map(String::as_str));
        let built_in = built_in.chain([CUT_WORD]).map(compile);
        Self {
            patterns: own_patterns.iter().cloned().chain(built_in).collect(),
            secret_key: compile(&format!("(?i-u:{SECRET_NAME})$")),
            colour: compile(COLOUR),
        }
    }

    /// Text that holds a secret loses whatever could hide one from the patterns. Other text stays as it is.
    fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut plain = self.colour.replace_all(text, "");
        if let Some(original) = self.uncapitalised(&plain) {
            plain = original.into();
        }
        match self.replace(&plain) {
            Cow::Owned(masked) => masked.into(),
            Cow::Borrowed(_) => text.into(),
        }
    }

    /// A title that starts with a secret, as it was before its first letter was made a capital.
    fn uncapitalised(&self, title: &str) -> Option<String> {
        let first =
            title.chars().next().filter(|first| first.is_uppercase() && title.len() <= TITLE_BYTES)?;
        let original: String = first.to_lowercase().chain(title.chars().skip(1)).collect();
        self.replace(&original).starts_with(MASK).then_some(original)
    }

    fn replace<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.patterns.iter().fold(text.into(), |text, pattern| match pattern.replace_all(&text, masked) {
            Cow::Borrowed(_) => text,
            Cow::Owned(changed) => changed.into(),
        })
    }

    /// Masks every string in `value`, also inside strings that are themselves JSON, where escapes
    /// could otherwise hide a secret from the patterns. Returns whether anything changed.
    pub(crate) fn json(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => self.string(text),
            Value::Array(items) => items.iter_mut().fold(false, |changed, item| self.json(item) | changed),
            Value::Object(members) => {
                let mut changed = false;
                for (mut key, mut member) in std::mem::take(members) {
                    if member.is_string() && self.secret_key.is_match(&key) {
                        (member, changed) = (MASK.into(), true);
                    }
                    changed |= self.string(&mut key) | self.json(&mut member);
                    members.insert(key, member);
                }
                changed
            }
            _ => false,
        }
    }

    /// The same for one string.
    pub(crate) fn string(&self, text: &mut String) -> bool {
        let mut changed = false;
        if text.starts_with(['{', '['])
            && let Ok(mut inner) = serde_json::from_str(text)
            && self.json(&mut inner)
        {
            (*text, changed) = (inner.to_string(), true);
        }
        if let Cow::Owned(masked) = self.text(text) {
            (*text, changed) = (masked, true);
        }
        changed
    }
}

fn masked(found: &Captures<'_>) -> String {
    let whole = found.get_match();
    let secret = found.name("secret").unwrap_or(whole);
    let (before, after) = (secret.start() - whole.start(), secret.end() - whole.start());
    let mask = if secret.is_empty() { "" } else { MASK };
    [&whole.as_str()[..before], mask, &whole.as_str()[after..]].concat()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn common_secrets_are_masked_and_their_surroundings_kept() {
        let filler = "a1B2".repeat(10);
        let cases = [
            (format!("key sk-ant-{filler}."), "key [REDACTED]."),
            (format!("ghp_{filler} AKIA{}", "Q".repeat(16)), "[REDACTED] [REDACTED]"),
            (format!("-H 'Authorization: Bearer {filler}'"), "-H 'Authorization: Bearer [REDACTED]'"),
            ("postgres://app:hunter2@db/x".into(), "postgres://app:[REDACTED]@db/x"),
            ("DB_PASSWORD=hunter22 run".into(), "DB_PASSWORD=[REDACTED] run"),
            (
                "DB_PASSWORD=Xk9&mQ2;v(Lp7 DB_PASSWORD=admin".into(),
                "DB_PASSWORD=[REDACTED] DB_PASSWORD=[REDACTED]",
            ),
            (format!("\x1b[1msk-{filler}\x1b[m"), "[REDACTED]"),
            ("\x1b[01;31m\x1b[KDB_PASSWORD\x1b[m\x1b[K=horse".into(), "DB_PASSWORD=[REDACTED]"),
            (format!("Ghp_{filler} is my key"), "[REDACTED] is my key"),
            ("Use postgres://app:hunter2… (fork 1)".into(), "Use [REDACTED]… (fork 1)"),
            (r#"apiKey: "two words""#.into(), r#"apiKey: "[REDACTED]""#),
            (
                "a\n-----BEGIN RSA PRIVATE KEY-----\nxyz\n-----END RSA PRIVATE KEY-----\nb".into(),
                "a\n[REDACTED]\nb",
            ),
        ];
        let redactor = Redactor::new(&[]);
        for (text, expected) in cases {
            assert_eq!(redactor.text(&text), expected);
        }
        for text in [
            "task-list-of-many-things-to-do",
            "input_tokens: 1234567",
            "TOKEN=$TOKEN",
            "http://h:80/a@b",
            "\x1b[1mBold… text",
        ] {
            assert_eq!(redactor.text(text), text);
        }
    }

    #[test]
    fn nested_json_and_own_patterns_are_covered() {
        let redactor = Redactor::new(&[Regex::new("Zürich-[0-9]+").unwrap()]);
        let mut value = json!({"input": r#"{"site":"Z\u00fcrich-7"}"#, "list": [{"password": "x"}], "n": 1});
        assert!(redactor.json(&mut value));
        assert_eq!(value, json!({"input": r#"{"site":"[REDACTED]"}"#, "list": [{"password": MASK}], "n": 1}));
    }
}
