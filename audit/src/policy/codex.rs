//! Codex's `.rules` files, read and written. They are Starlark, of which we read calls with literal arguments.

use std::sync::LazyLock;

use regex::Regex;
use sessionlog::permissions::{Effect, Rule, parse_command};

use super::Policy;
use super::entry::{Entry, Subject};
use super::savings::{Key, Saving};
use crate::view::text::one_line;
use crate::{Error, Result};

/// How many commands the alternatives of one pattern may stand for.
const MAX_ALTERNATIVES: usize = 1000;

pub(super) fn parse(text: &str) -> Result<Policy> {
    let mut policy = Policy::default();
    for statement in statements(text)? {
        let source = one_line(&statement.tokens.concat(), 200);
        let added = statement.rule().and_then(|(effect, patterns)| {
            let entry = |words| Entry {
                effect,
                subject: Subject::Rule(Rule::command(words)),
                source: source.clone(),
            };
            let mut entries = patterns.into_iter().map(entry);
            entries.try_for_each(|entry| policy.add(entry)).map_err(|error| error.root().to_string())
        });
        if let Err(why) = added {
            let is_restricting =
                |token: &&str| ["forbid", "prompt", "deny"].iter().any(|it| token.contains(it));
            policy.leave_out(&source, &why, statement.tokens.iter().any(is_restricting));
        }
    }
    Ok(policy)
}

struct Statement<'a> {
    tokens: Vec<&'a str>,
    /// Whether it is inside an `if`, a `for` or a function, and so may not run as it stands.
    is_indented: bool,
}

fn statements(text: &str) -> Result<Vec<Statement<'_>>> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let strings = r#""""(?s:.*?)"""|'''(?s:.*?)'''|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"#;
        Regex::new(&format!(r"#.*|{strings}|\w+|\n|\S")).expect("the pattern is valid")
    });
    let (mut statements, mut current, mut depth) = (Vec::new(), None::<Statement<'_>>, 0_usize);
    let broken = |at: usize, fault: &str| {
        Error::InvalidPolicy(format!("line {}: {fault}", text[..at].matches('\n').count() + 1))
    };
    for found in TOKEN.find_iter(text) {
        match found.as_str() {
            "\n" | ";" if depth == 0 => statements.extend(current.take()),
            token if token == "\n" || token.starts_with('#') => {}
            "\"" | "'" => return Err(broken(found.start(), "a string is not closed")),
            ")" | "]" | "}" if depth == 0 => return Err(broken(found.start(), "a bracket closes nothing")),
            token => {
                depth += usize::from(matches!(token, "(" | "[" | "{"));
                depth -= usize::from(matches!(token, ")" | "]" | "}"));
                let is_indented = text[..found.start()].ends_with([' ', '\t']);
                current.get_or_insert(Statement { tokens: Vec::new(), is_indented }).tokens.push(token);
            }
        }
    }
    if depth > 0 {
        return Err(broken(text.len(), "a bracket is not closed"));
    }
    statements.extend(current);
    Ok(statements)
}

impl Statement<'_> {
    /// What it decides, and each list of words that its pattern stands for. An error says why there is no such rule.
    fn rule(&self) -> Result<(Effect, Vec<Vec<String>>), String> {
        let (["prefix_rule", "(", arguments @ .., ")"], false) = (self.tokens.as_slice(), self.is_indented)
        else {
            return Err("only calls of prefix_rule at the top level are read".into());
        };
        let (mut effect, mut patterns) = (Effect::Allow, None);
        for (index, argument) in items(arguments).enumerate() {
            let (name, value) = match argument {
                [name, "=", value @ ..] => (*name, value),
                value => (*["pattern", "decision"].get(index).unwrap_or(&""), value),
            };
            match name {
                "pattern" => patterns = Some(alternatives(value)?),
                "decision" => {
                    effect = match string(value)?.as_str() {
                        "allow" => Effect::Allow,
                        "prompt" => Effect::Ask,
                        "forbidden" => Effect::Deny,
                        other => return Err(format!("the decision {other:?} is not known")),
                    };
                }
                "justification" | "match" | "not_match" => {}
                other => return Err(format!("the argument {other:?} is not known")),
            }
        }
        Ok((effect, patterns.ok_or("it has no pattern")?))
    }
}

/// Splits at the commas that are outside brackets.
fn items<'t, 'a>(tokens: &'t [&'a str]) -> impl Iterator<Item = &'t [&'a str]> {
    let mut depth = 0;
    let is_comma = move |token: &&str| {
        depth += i64::from(matches!(*token, "(" | "[" | "{")) - i64::from(matches!(*token, ")" | "]" | "}"));
        depth == 0 && *token == ","
    };
    tokens.split(is_comma).filter(|item| !item.is_empty())
}

fn alternatives(pattern: &[&str]) -> Result<Vec<Vec<String>>, String> {
    let ["[", places @ .., "]"] = pattern else { return Err("its pattern is not a plain list".into()) };
    let mut patterns = vec![Vec::new()];
    for place in items(places) {
        let words: Vec<String> = match place {
            ["[", words @ .., "]"] => items(words).map(string).collect::<Result<_, _>>()?,
            word => vec![string(word)?],
        };
        if !(1..=MAX_ALTERNATIVES).contains(&(patterns.len() * words.len())) {
            return Err(format!("its pattern must stand for 1 to {MAX_ALTERNATIVES} commands"));
        }
        let longer = |start: &Vec<String>| {
            Vec::from_iter(words.iter().map(|it| [&start[..], std::slice::from_ref(it)].concat()))
        };
        patterns = patterns.iter().flat_map(longer).collect();
    }
    Ok(patterns)
}

fn string(tokens: &[&str]) -> Result<String, String> {
    let text = match tokens {
        [token] if token.starts_with('"') => serde_json::from_str(token).ok(),
        [token] if token.starts_with('\'') && !token.contains('\\') => Some(token.trim_matches('\'').into()),
        _ => None,
    };
    text.ok_or_else(|| format!("`{}` is not a plain string", one_line(&tokens.concat(), 60)))
}

/// A suggestion as a line of a `.rules` file, if there is one like it.
pub(super) fn rule(saving: &Saving) -> Option<String> {
    let words = parse_command(saving.value()).ok().filter(|_| saving.key() == Key::Commands)?.pop()?;
    let words: Vec<_> = words.into_iter().map(|word| serde_json::Value::from(word).to_string()).collect();
    Some(format!(r#"prefix_rule(pattern=[{}], decision="allow")"#, words.join(", ")))
}
