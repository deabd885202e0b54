//! Codex has no flag for a failed or denied call, so that is read from the output's text.

use crate::import::recorder::{Outcome, Ruling};
use crate::loose::{self, shapes};
use crate::view::text::one_line;

const EXIT_LINES: [&str; 2] = ["Process exited with code ", "Exit code: "];
const RUNNING_LINES: [&str; 2] = ["Process running with session ID ", "Script running with cell ID "];
const REASON_COLUMNS: usize = 300;
const FAILURES: [&str; 16] = [
    "unsupported call",
    "approval policy is ",
    "apply_patch verification failed",
    "exec_command failed",
    "write_stdin failed",
    "failed in sandbox",
    "failed to parse function arguments",
    "execution error",
    "tool call error",
    "error:",
    "collab spawn failed",
    "resources/list failed",
    "patch rejected",
    "exec command rejected",
    "aborted",
    "Script failed",
];
/// How the sandbox's policy turns a call down.
const POLICY_REJECTION: &str = "; reject command";
const HOOK_REJECTION: &str = "Command blocked by PreToolUse hook";

shapes! {
    struct Output {
        "metadata" => metadata: Metadata,
    }

    struct Metadata {
        "exit_code" => exit_code: Option<i64>,
    }
}

/// What a call's output says of it.
pub(super) struct Ending<'a> {
    pub(super) outcome: Outcome,
    pub(super) ruling: Option<Ruling>,
    pub(super) exit_code: Option<i64>,
    /// The id of the process or the script's cell that is still running.
    pub(super) process: &'a str,
    pub(super) output: &'a str,
    pub(super) is_of_script: bool,
}

pub(super) fn judge(output: &str) -> Ending<'_> {
    let in_json = || output.starts_with('{').then(|| loose::parse::<Output>(output).metadata.exit_code)?;
    let exit_code = in_json().or_else(|| in_heading(output, &EXIT_LINES)?.parse().ok());
    let process = in_heading(output, &RUNNING_LINES);
    let is_aborted = output.starts_with("aborted")
        || (output.starts_with("Wall time") && in_heading(output, &["aborted by user"]).is_some());
    let outcome = match exit_code {
        Some(0) => Outcome::Succeeded,
        Some(_) => Outcome::Failed,
        None if is_aborted => Outcome::Stopped,
        None if process.is_some() => Outcome::Running,
        None if is_bare_refusal(output) => Outcome::Denied,
        None if !FAILURES.iter().any(|start| output.starts_with(start)) => Outcome::Succeeded,
        None if is_rejection(output) => Outcome::Denied,
        None => Outcome::Failed,
    };
    let ruling = (outcome == Outcome::Denied).then(|| refusal(output));
    Ending {
        outcome,
        ruling,
        exit_code,
        process: process.unwrap_or(""),
        output,
        is_of_script: output.starts_with("Script "),
    }
}

pub(super) fn refusal(output: &str) -> Ruling {
    if output.contains("by user") && !output.contains("by user approval settings") {
        Ruling::refused_by_user("", "")
    } else {
        Ruling::refused_by_system("", &one_line(output, REASON_COLUMNS))
    }
}

/// Whether all of an output is a refusal, with no sign of failure before it.
fn is_bare_refusal(output: &str) -> bool {
    let output = output.trim_end();
    (output.starts_with('`') && output.contains("` rejected: "))
        || output.starts_with(HOOK_REJECTION)
        || matches!(output, "blocked by policy" | "rejected by user")
        || output.ends_with("rejected by user approval settings")
}

fn is_rejection(output: &str) -> bool {
    output.starts_with("patch rejected")
        || output.starts_with("exec command rejected")
        || output.contains("Rejected(")
        || output.contains(POLICY_REJECTION)
        || output.split_once("Script error:").is_some_and(|(_, error)| is_bare_refusal(error.trim_start()))
}

/// The rest of the first line with one of these starts, above what the command itself printed.
fn in_heading<'a>(output: &'a str, starts: &[&str]) -> Option<&'a str> {
    let mut heading = output.lines().take_while(|line| !line.starts_with("Output:"));
    heading.find_map(|line| starts.iter().find_map(|start| Some(line.strip_prefix(start)?.trim())))
}

#[cfg(test)]
mod tests {
    use sessionlog::Actor;

    use super::*;

    #[test]
    fn the_first_rule_that_applies_decides() {
        let cases = [
            (r#"{"output":"error: x","metadata":{"exit_code":0}}"#, Outcome::Succeeded, Some(0)),
            ("Wall time: 1\nProcess exited with code -1\nOutput:\n", Outcome::Failed, Some(-1)),
            ("Process running with session ID 4\nOutput:\nExit code: 2", Outcome::Running, None),
            ("error: no such tool", Outcome::Failed, None),
            ("unsupported call: foo", Outcome::Failed, None),
            ("aborted by user after 2s", Outcome::Stopped, None),
            ("Wall time: 2 seconds\naborted by user", Outcome::Stopped, None),
            ("grep found Rejected( by user", Outcome::Succeeded, None),
        ];
        for (output, outcome, exit_code) in cases {
            let ending = judge(output);
            assert_eq!((ending.outcome, ending.exit_code), (outcome, exit_code), "{output}");
        }
    }

    #[test]
    fn only_a_person_s_refusal_is_the_user_s() {
        let cases = [
            ("patch rejected by user", Actor::user()),
            ("patch rejected: read-only; rejected by user approval settings", Actor::system()),
            ("exec_command failed: Rejected(\"blocked by policy\")", Actor::system()),
            ("approval policy is Never; reject command", Actor::system()),
            ("`/bin/bash -lc 'rm -rf x'` rejected: blocked by policy", Actor::system()),
            ("writing is blocked; rejected by user approval settings", Actor::system()),
            ("Command blocked by PreToolUse hook: no", Actor::system()),
            (
                "Script failed\nOutput:\nScript error:\nCommand blocked by PreToolUse hook: no",
                Actor::system(),
            ),
            ("rejected by user", Actor::user()),
        ];
        for (output, actor) in cases {
            let ending = judge(output);
            assert_eq!((ending.outcome, ending.ruling.unwrap().actor), (Outcome::Denied, actor), "{output}");
        }
    }
}
