//! The few rules that would have saved the most prompts.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use sessionlog::permissions::{
    Access, Need, Rule, Script, SimpleCommand, Verdict, only_looks, parse_command, runs_any_code,
};

use super::{Gate, Policy, claude, codex};
use crate::calls::{Call, Outcome, walk};
use crate::view::text::counted;
use crate::{Observer, Result, Scope};

/// Tools that only keep the agent's own plan or talk to its user and sub-agents. No agent prompts for them.
const NEVER_PROMPTED: &[&str] = &[
    "Agent",
    "AskUserQuestion",
    "BashOutput",
    "EnterPlanMode",
    "ExitPlanMode",
    "KillShell",
    "SendMessage",
    "Task",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskOutput",
    "TaskStop",
    "TaskUpdate",
    "TodoRead",
    "TodoWrite",
    "ToolSearch",
    "ask_user",
    "close_agent",
    "create_goal",
    "get_goal",
    "report_intent",
    "request_user_input",
    "resume_agent",
    "send_input",
    "set_todos",
    "spawn_agent",
    "task",
    "todoread",
    "todowrite",
    "tool_search",
    "update_goal",
    "update_plan",
    "wait",
    "wait_agent",
    "write_stdin",
    "write_todos",
];

/// What agents search and page with. Their arguments differ every time, so only a short rule saves anything.
const READERS: [&[&str]; 5] = [&["fd"], &["find"], &["rg"], &["sed", "-n"], &["sort"]];

/// Words in the name of a tool that runs code, as in `execute_code`.
const CODE_WORDS: [&str; 11] =
    ["bash", "eval", "evaluate", "exec", "execute", "js", "python", "repl", "run", "script", "shell"];

const ANY_CODE: &str = "would allow arbitrary code";

/// A list of a policy's `[allow]` table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Key {
    Commands,
    Hosts,
    Read,
    Tools,
    Write,
}

impl Key {
    fn name(self) -> &'static str {
        match self {
            Self::Commands => "commands",
            Self::Hosts => "hosts",
            Self::Read => "read",
            Self::Tools => "tools",
            Self::Write => "write",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Line {
    key: Key,
    value: String,
}

impl Line {
    fn runs_any_code(&self) -> bool {
        match self.key {
            Key::Commands => parse_command(&self.value).iter().flatten().any(|words| runs_any_code(words)),
            // Of a tool only the name is known.
            Key::Tools => {
                self.value.to_lowercase().split(['_', '-', '.']).any(|word| CODE_WORDS.contains(&word))
            }
            _ => false,
        }
    }
}

/// A rule that would have saved prompts.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Saving {
    #[serde(flatten)]
    line: Line,
    /// How many prompts it saves, given the rules before it. It is 0 if it saves some only with a later one.
    pub prompts: u64,
    /// Whether it would let the agent run code of its own choosing, as a rule for `python` does.
    pub arbitrary_code: bool,
}

impl Saving {
    /// The line to add under `[allow]`.
    pub fn to_toml(&self) -> String {
        let line = format!("{} = [{}]", self.key().name(), toml::Value::from(self.value()));
        if self.arbitrary_code { format!("{line}  # {ANY_CODE}") } else { line }
    }

    pub(super) fn key(&self) -> Key {
        self.line.key
    }

    pub(super) fn value(&self) -> &str {
        &self.line.value
    }

    fn comment(&self) -> String {
        let saves = format!("# saves {}", counted(self.prompts, "prompt"));
        if self.arbitrary_code { format!("{saves}; {ANY_CODE}") } else { saves }
    }
}

/// The `count` rules that would have saved the most prompts, if they had been added to `policy`.
///
/// # Errors
///
/// As for [`Scope::for_each`].
pub fn suggest(
    policy: &Policy,
    count: usize,
    scope: &Scope,
    observer: &mut dyn Observer,
) -> Result<Vec<Saving>> {
    let mut savings = Savings::default();
    walk::for_each(scope, observer, |_, state, calls| {
        let gate = policy.gate(&state.settings.workspace_root)?;
        for call in calls.iter().filter(|call| gate.judge(call).verdict == Verdict::Ask) {
            savings.add(&gate, call);
        }
        Ok(())
    })?;
    Ok(savings.best(count))
}

/// For each set of rules that some calls lack, how many such calls there are.
#[derive(Default)]
pub(crate) struct Savings(BTreeMap<BTreeSet<Line>, u64>);

impl Savings {
    /// Takes a call that the policy would have asked about.
    pub(crate) fn add(&mut self, gate: &Gate, call: &Call) {
        let is_prompted = !NEVER_PROMPTED.contains(&call.tool.as_str());
        // Nobody wants a rule for what they refused.
        if !is_prompted
            || call.outcome == Outcome::Denied
            || call.opaque
            || gate.check(&Need::tool(&call.tool)).is_restriction()
        {
            return;
        }
        if let Some(lacking) = call.needs.iter().map(|need| lines(gate, need)).collect::<Option<Vec<_>>>() {
            *self.0.entry(lacking.into_iter().flatten().collect()).or_default() += 1;
        }
    }

    /// Picks, again and again, the set of rules that frees the most calls for each rule in it.
    pub(crate) fn best(mut self, count: usize) -> Vec<Saving> {
        let mut savings = Vec::new();
        while savings.len() < count {
            let room = count - savings.len();
            // A set that is too large for what is left comes last, since a part of it saves nothing yet.
            let by_yield = |(a, a_calls): &(&BTreeSet<Line>, &u64),
                            (b, b_calls): &(&BTreeSet<Line>, &u64)| {
                let by_calls = (**b_calls * a.len() as u64).cmp(&(**a_calls * b.len() as u64));
                (a.len() > room).cmp(&(b.len() > room)).then(by_calls).then(a.len().cmp(&b.len()))
            };
            let sets = self.0.iter().filter(|(lines, _)| !lines.is_empty());
            let Some((lines, _)) = sets.min_by(by_yield) else { break };
            for line in lines.clone().into_iter().take(room) {
                let arbitrary_code = line.runs_any_code();
                savings.push(Saving { prompts: self.grant(&line), line, arbitrary_code });
            }
        }
        savings
    }

    /// Takes a rule as given, and says how many calls that frees.
    fn grant(&mut self, line: &Line) -> u64 {
        let affected: Vec<_> = self.0.extract_if(.., |lines, _| lines.contains(line)).collect();
        let mut freed = 0;
        for (mut lines, calls) in affected {
            lines.remove(line);
            if lines.is_empty() {
                freed += calls;
            } else {
                *self.0.entry(lines).or_default() += calls;
            }
        }
        freed
    }
}

/// The lines that together would allow a need. `None` if a policy has no way to.
fn lines(gate: &Gate, need: &Need) -> Option<Vec<Line>> {
    let check = gate.check(need);
    let command = match need {
        _ if check.verdict == Verdict::Allow => return Some(Vec::new()),
        Need::Command(command) if !check.suggested_rules.is_empty() => command,
        _ => return Some(vec![line(check.suggested_rules.first()?)?]),
    };
    let script = Script::parse(&command.command);
    if script.unknown().is_some() {
        return None;
    }
    let mut lacking = Vec::new();
    let with_text = |text: String| {
        let mut alone = command.clone();
        alone.command = text;
        gate.check(&Need::Command(alone)).suggested_rules
    };
    for simple in script.commands() {
        match with_text(command_text(simple.literal_words())).first() {
            _ if simple.literal_words().next().is_none() => return None,
            None => {}
            Some(Rule::Command(rule)) if rule.session_paths.is_empty() && rule.network_targets.is_empty() => {
                let value = if rule.exact { short_prefix(simple) } else { command_text(&rule.prefix_rule) };
                lacking.push(Line { key: Key::Commands, value });
            }
            Some(_) => return None,
        }
    }
    for file in script.redirections() {
        let operator = if file.access == Access::Write { '>' } else { '<' };
        let path = Some(&file.path).filter(|path| !path.starts_with('~'))?;
        for rule in with_text(format!("{operator} {}", command_text([path]))) {
            lacking.push(line(&rule)?);
        }
    }
    Some(lacking)
}

/// For a command that the gate would grant only as a whole: its program if that only reads, or else all its words.
fn short_prefix(command: &SimpleCommand) -> String {
    let words: Vec<_> = command.literal_words().collect();
    match READERS.iter().find(|reader| words.starts_with(reader)) {
        Some(reader) => command_text(*reader),
        None if only_looks(words[0]) => command_text(&words[..1]),
        None => command_text(words),
    }
}

fn command_text(words: impl IntoIterator<Item: AsRef<str>>) -> String {
    crate::view::need_subject(&Need::argv(words)).unwrap_or_default().into()
}

fn line(rule: &Rule) -> Option<Line> {
    let (key, value) = match rule {
        Rule::Path(rule) if rule.access == Access::List => (Key::Read, &*rule.path),
        Rule::Path(rule) => {
            let folder = rule.path.rsplit_once(['/', '\\']).map(|(folder, _)| folder);
            let folder = folder.filter(|folder| folder.contains(['/', '\\'])).unwrap_or(&rule.path);
            let key = [(Access::Read, Key::Read), (Access::Write, Key::Write)];
            (key.iter().find(|(access, _)| *access == rule.access)?.1, folder)
        }
        Rule::Host(host) => (Key::Hosts, &**host),
        Rule::Tool(name) => (Key::Tools, &**name),
        _ => return None,
    };
    // In a policy it would be a glob.
    (!value.contains('*')).then(|| Line { key, value: value.into() })
}

/// A way to write rules down.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Syntax {
    /// Our own policy file.
    Toml,
    /// Claude Code's `settings.json`.
    ClaudeCode,
    /// A `.rules` file of Codex.
    Codex,
}

/// Suggestions as a file.
#[derive(Debug)]
#[non_exhaustive]
pub struct Exported {
    /// The file's content.
    pub text: String,
    /// What the user must be told besides: each rule that was left out, or whose warning the file has no place for.
    pub notes: Vec<String>,
}

/// Writes suggestions as a file that [`Policy::read`] or the agent itself can read.
pub fn export(savings: &[Saving], syntax: Syntax) -> Exported {
    let (mut rules, mut notes) = (Vec::new(), Vec::new());
    for saving in savings {
        let rule = match syntax {
            Syntax::Toml => Some(toml::Value::from(saving.value()).to_string()),
            Syntax::ClaudeCode => claude::rule(saving),
            Syntax::Codex => codex::rule(saving),
        };
        match rule {
            Some(rule) => rules.push((saving, rule)),
            None => notes.push(format!("{} was left out: that agent has no such rule", saving.to_toml())),
        }
    }
    let mut text = String::new();
    match syntax {
        Syntax::Toml => {
            text.push_str("[allow]\n");
            rules.sort_by_key(|(saving, _)| saving.key());
            for list in rules.chunk_by(|(a, _), (b, _)| a.key() == b.key()) {
                let items: String =
                    list.iter().map(|(it, rule)| format!("  {rule},  {}\n", it.comment())).collect();
                text += &format!("{} = [\n{items}]\n", list[0].0.key().name());
            }
        }
        Syntax::ClaudeCode => {
            notes.extend(
                rules
                    .iter()
                    .filter(|(it, _)| it.arbitrary_code)
                    .map(|(_, rule)| format!("{rule} {ANY_CODE}")),
            );
            let allow: Vec<_> = rules.into_iter().map(|(_, rule)| rule).collect();
            text = format!("{:#}\n", serde_json::json!({"permissions": {"allow": allow}}));
        }
        Syntax::Codex => {
            text.push_str("# Codex runs a command that a rule allows outside its sandbox.\n");
            text.extend(rules.iter().map(|(saving, rule)| format!("{rule}  {}\n", saving.comment())));
        }
    }
    Exported { text, notes }
}
