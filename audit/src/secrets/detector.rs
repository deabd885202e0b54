//! Finds secrets in text by the rules of `rules.toml`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

/// A secret in a text.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Its bytes, without the name or the command around it.
    pub range: Range<usize>,
    /// The kind of rule that found it, such as `api_key` or `url_password`.
    pub kind: &'static str,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    harmless_names: String,
    placeholders: String,
    not_mixed: String,
    end_of_unquoted: String,
    words: BTreeMap<String, String>,
    rule: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    kind: String,
    value: Value,
    #[serde(default)]
    unquoted: bool,
    patterns: Vec<String>,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "snake_case")]
enum Value {
    Shape,
    Plain,
    Mixed,
}

struct Detector {
    harmless_names: Regex,
    placeholders: Regex,
    not_mixed: Regex,
    end_of_unquoted: Regex,
    rules: Vec<(Rule, Vec<Regex>)>,
}

static DETECTOR: LazyLock<Detector> = LazyLock::new(|| {
    let table: Table = toml::from_str(include_str!("rules.toml")).expect("the bundled rules are valid");
    let compile = |pattern: &String| {
        let whole = table
            .words
            .iter()
            .fold(pattern.clone(), |text, (name, word)| text.replace(&format!("{{{name}}}"), word));
        // Over bytes, classes such as `\w` are small and word boundaries are quick.
        RegexBuilder::new(&whole).unicode(false).build().expect("the bundled patterns are valid")
    };
    let patterns: Vec<Vec<_>> =
        table.rule.iter().map(|rule| rule.patterns.iter().map(compile).collect()).collect();
    Detector {
        harmless_names: compile(&table.harmless_names),
        placeholders: compile(&table.placeholders),
        not_mixed: compile(&table.not_mixed),
        end_of_unquoted: compile(&table.end_of_unquoted),
        rules: table.rule.into_iter().zip(patterns).collect(),
    }
});

/// The secrets in a text, in their order. Those that overlap are one.
///
/// ```
/// let line = "export TOKEN=Tulip7Word;rm -rf build";
/// assert_eq!(&line[sessionlog_audit::secrets::find(line)[0].range.clone()], "Tulip7Word");
/// ```
pub fn find(text: &str) -> Vec<Finding> {
    let mut found = Vec::new();
    for (rule, patterns) in &DETECTOR.rules {
        for captures in patterns.iter().flat_map(|pattern| pattern.captures_iter(text.as_bytes())) {
            let range = DETECTOR.secret_in(rule, &captures, text.as_bytes());
            let whole_characters =
                range.map(|it| text.floor_char_boundary(it.start)..text.ceil_char_boundary(it.end));
            found.extend(whole_characters.map(|range| Finding { range, kind: &rule.kind }));
        }
    }
    // The sort is stable, so of two rules that agree the earlier and more exact one names the kind.
    found.sort_by_key(|finding| finding.range.start);
    found.dedup_by(|later, earlier| {
        let overlaps = later.range.start < earlier.range.end;
        if overlaps {
            earlier.range.end = earlier.range.end.max(later.range.end);
        }
        overlaps
    });
    found
}

impl Detector {
    fn secret_in(
        &self,
        rule: &Rule,
        captures: &regex::bytes::Captures<'_>,
        text: &[u8],
    ) -> Option<Range<usize>> {
        if captures.name("name").is_some_and(|name| self.harmless_names.is_match(name.as_bytes())) {
            return None;
        }
        let secret = ["secret", "secret2", "secret3"].iter().find_map(|name| captures.name(name));
        let mut range = secret.unwrap_or(captures.get_match()).range();
        let is_quoted = matches!(text[..range.start].last(), Some(b'"' | b'\''));
        if rule.unquoted
            && !is_quoted
            && let Some(end) = self.end_of_unquoted.find(&text[range.clone()])
        {
            range.end = range.start + end.start();
        }
        let value = &text[range.clone()];
        let is_harmless = (rule.value >= Value::Plain && self.placeholders.is_match(value))
            || (rule.value == Value::Mixed && self.not_mixed.is_match(value));
        (!is_harmless && !value.is_empty()).then_some(range)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "Mapl3Sirup88";

    fn masked(text: &str) -> String {
        let mut masked = text.to_owned();
        find(text).into_iter().rev().for_each(|finding| masked.replace_range(finding.range, "§"));
        masked
    }

    fn lines(section: usize) -> impl Iterator<Item = &'static str> {
        let section = include_str!("examples.txt").split("\n\n").nth(section).unwrap();
        section.lines().filter(|line| !line.starts_with("##"))
    }

    #[test]
    fn the_secret_alone_is_found_in_each_form() {
        let missed: Vec<_> = lines(0).filter(|form| masked(&form.replace('§', SECRET)) != *form).collect();
        assert_eq!(missed, [""; 0]);
    }

    #[test]
    fn ordinary_code_and_words_are_left_alone() {
        assert_eq!(lines(1).filter(|line| masked(line) != *line).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn vendors_keys_are_known_by_their_shape() {
        let filler = "a1B2".repeat(15);
        for start in [
            "sk-ant-",
            "sk_live_",
            "ghp_",
            "github_pat_",
            "glpat-",
            "xoxb-",
            "npm_",
            "hf_",
            "pypi-",
            "gsk_",
            "ya29.",
        ] {
            assert_eq!(masked(&format!("use {start}{filler}.")), "use §.", "{start}");
        }
    }
}
