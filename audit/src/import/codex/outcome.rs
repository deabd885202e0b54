//! Codex has no flag for a failed or denied call, so that is read from the output's text.

use sessionlog::Actor;

use crate::import::recorder::Outcome;
use crate::loose::{self, Raw, shapes};

const EXIT_LINES: [&str; 2] = ["Process exited with code ", "Exit code: "];
const FAILURES: [&str; 14] = [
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
/// How the sandbox's policy turns a call down inside a script.
const POLICY_REJECTION: &str = "; reject command";

shapes! {
    struct Output<'a> {
        "metadata" => metadata: Metadata<'a>,
    }

    struct Metadata<'a> {
        "exit_code" => exit_code: Raw<'a>,
    }
}

/// How the call ended, and its exit code if it has one.
pub(super) fn judge(output: &str) -> (Outcome, Option<i64>) {
    let exit_code = exit_code(output);
    let outcome = match exit_code {
        Some(0) => Outcome::Succeeded,
        Some(_) => Outcome::Failed,
        None if !FAILURES.iter().any(|start| output.starts_with(start)) => Outcome::Succeeded,
        None if output.starts_with("aborted") => Outcome::Canceled,
        None if is_rejection(output) && output.contains("by user") => Outcome::Denied(Actor::user()),
        None if is_rejection(output) => Outcome::Denied(Actor::system()),
        None => Outcome::Failed,
    };
    (outcome, exit_code)
}

fn is_rejection(output: &str) -> bool {
    output.starts_with("patch rejected")
        || output.starts_with("exec command rejected")
        || output.contains("Rejected(")
        || output.contains(POLICY_REJECTION)
}

fn exit_code(output: &str) -> Option<i64> {
    if output.starts_with('{')
        && let Some(code) = loose::parse::<Output>(output).metadata.exit_code
    {
        return code.get().parse().ok();
    }
    let mut heading = output.lines().take_while(|line| !line.starts_with("Output:"));
    heading.find_map(|line| EXIT_LINES.iter().find_map(|start| line.strip_prefix(start)?.trim().parse().ok()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rule_that_applies_decides() {
        let cases = [
            (r#"{"output":"error: x","metadata":{"exit_code":0}}"#, Outcome::Succeeded, Some(0)),
            ("Wall time: 1\nProcess exited with code -1\nOutput:\n", Outcome::Failed, Some(-1)),
            ("Process running with session ID 4\nOutput:\nExit code: 2", Outcome::Succeeded, None),
            ("error: no such tool", Outcome::Failed, None),
            ("aborted by user after 2s", Outcome::Canceled, None),
            ("patch rejected by user", Outcome::Denied(Actor::user()), None),
            ("exec_command failed: Rejected(\"blocked by policy\")", Outcome::Denied(Actor::system()), None),
            ("grep found Rejected( by user", Outcome::Succeeded, None),
        ];
        for (output, outcome, exit_code) in cases {
            assert_eq!(judge(output), (outcome, exit_code), "{output}");
        }
    }
}
