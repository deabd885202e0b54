//! Masks secrets in text that is about to be shared.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use regex::Regex;
use serde_json::Value;

use crate::{Error, Result};

const MASK: &str = "[REDACTED]";

/// How the keys of JSON end whose values are masked, whatever they look like.
const SECRET_NAME: &str =
    "(?:api[_-]?key|(?:access|private|secret)[_-]?key|secret|token|passw(?:or)?d|passphrase|credentials?)";

/// The user's name in a home folder, also as agents spell that in their own folders' names, and mail addresses.
const PERSONAL: [&str; 3] = [
    r#"(?:/home/|/Users/|(?i:[a-z]:\\+Users\\+))(?<secret>[^\s/\\"'`:;,()<>\[\]]+)"#,
    r"/-(?:home|Users)-(?<secret>[^\s/-]+)",
    r"(?:\\[nrt])?(?<secret>[A-Za-z0-9._%+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,})",
];

/// The last word of a shortened title, which may be too little of a secret for any pattern to know it.
const CUT_WORD: &str = r"(?<secret>[!-~]+)…(?: \(fork [0-9]+\))*$";

/// A terminal's colour and erase codes, which tools put right up against names and values.
const COLOUR: &str = r"\x1b\[[0-9;]*[mK]";

/// No title is longer.
const TITLE_BYTES: usize = 800;

/// Replaces the secrets that the [detector](super::find) finds, and whatever the user's own patterns match.
#[derive(Debug, Clone)]
pub struct Redactor {
    patterns: Vec<Regex>,
    /// Values that were found once, and are then masked wherever they stand.
    known: Option<AhoCorasick>,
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

    /// Also masks the user's name in home paths, and mail addresses.
    pub fn personal(mut self) -> Self {
        self.patterns.extend(PERSONAL.map(compile));
        self
    }

    pub(crate) fn knowing(&self, secrets: BTreeSet<String>) -> Result<Self> {
        Ok(Self { known: Some(AhoCorasick::new(secrets).map_err(Error::invalid)?), ..self.clone() })
    }

    fn new(own_patterns: &[Regex]) -> Self {
        Self {
            patterns: own_patterns.iter().cloned().chain([compile(CUT_WORD)]).collect(),
            known: None,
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
        let mut ranges: Vec<_> = super::find(text).into_iter().map(|finding| finding.range).collect();
        ranges.extend(self.patterns.iter().flat_map(|pattern| matches(pattern, text)));
        ranges.extend(
            self.known.iter().flat_map(|known| known.find_overlapping_iter(text)).map(|it| it.range()),
        );
        if ranges.is_empty() {
            return text.into();
        }
        ranges.sort_by_key(|range| range.start);
        let (mut masked, mut done) = (String::new(), 0);
        for range in ranges {
            if range.start >= done {
                masked.extend([&text[done..range.start], MASK]);
            }
            done = done.max(range.end);
        }
        (masked + &text[done..]).into()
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

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the built-in patterns are valid")
}

/// Each match, or its group `secret` if it has one.
pub(super) fn matches<'a>(pattern: &'a Regex, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let ranges =
        pattern.captures_iter(text).map(|found| found.name("secret").unwrap_or(found.get_match()).range());
    ranges.filter(|range| !range.is_empty())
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
    fn home_paths_and_mail_addresses_are_masked_on_request() {
        let text = r"/home/ann/x C:\Users\ann\x .claude/projects/-Users-ann-x <ann.b@a.test> react@18.2.0";
        let masked =
            r"/home/§/x C:\Users\§\x .claude/projects/-Users-§-x <§> react@18.2.0".replace('§', MASK);
        assert_eq!(
            [Redactor::default().text(text), Redactor::default().personal().text(text)],
            [text, &masked]
        );
    }

    #[test]
    fn nested_json_and_own_patterns_are_covered() {
        let redactor = Redactor::new(&[Regex::new("Zürich-[0-9]+").unwrap()]);
        let mut value = json!({"input": r#"{"site":"Z\u00fcrich-7"}"#, "list": [{"password": "x"}], "n": 1});
        assert!(redactor.json(&mut value));
        assert_eq!(value, json!({"input": r#"{"site":"[REDACTED]"}"#, "list": [{"password": MASK}], "n": 1}));
    }
}
