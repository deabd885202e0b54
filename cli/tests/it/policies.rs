//! Policies in our format and in other agents', and the rules that past calls suggest.

use serde_json::{Value, json};
use sessionlog::permissions::{Need, Verdict};
use sessionlog_audit::policy::Policy;

use crate::support::{Scratch, assert_contains, column, jsonl};

/// A store whose session `s` made these calls in this workspace.
fn having_called(workspace: &str, calls: &[(&str, Value)]) -> Scratch {
    let declared = calls.iter().enumerate().map(|(number, (tool, input))| {
        let payload = json!({"call_id": format!("c{number}"), "tool_name": tool, "input": input.to_string()});
        json!({"type": "tool_call_declared", "turn_id": "t", "payload": payload})
    });
    let start = json!({"type": "session_configured", "payload": {"workspace_root": workspace}});
    let scratch = Scratch::new();
    scratch.append("s", jsonl([start].into_iter().chain(declared))).expect(0);
    scratch
}

fn bash(command: &str) -> (&'static str, Value) {
    ("Bash", json!({"command": command}))
}

fn file(tool: &'static str, path: &str) -> (&'static str, Value) {
    (tool, json!({"file_path": path}))
}

/// Checks each call's verdict, and gives the warnings.
#[track_caller]
fn assert_verdicts(workspace: &str, name: &str, policy: &str, table: &[((&str, Value), &str)]) -> String {
    let scratch = having_called(workspace, &Vec::from_iter(table.iter().map(|(call, _)| call.clone())));
    scratch.write(name, policy);
    let ran = scratch.run(&["audit", "--policy", name, "--json"]).expect(0);
    let calls = ran.lines()[0]["calls"].as_array().unwrap().clone();
    assert_eq!(calls.len(), table.len());
    for (call, (_, verdict)) in calls.iter().zip(table) {
        assert_eq!(call["verdict"], *verdict, "{call}");
    }
    ran.stderr
}

#[test]
fn our_own_policy_has_ask_rules_globs_and_homes() {
    let policy = "\u{feff}[allow]\r\ncommands = ['git:*', 'cat']\r\nread = ['~/notes']\r\ntools = ['mcp__docs__*']\r\n\
                  [ask]\r\ncommands = ['git * main']\r\n[deny]\r\nread = ['*.pem', '~/.ssh']\r\nwrite = ['gen/**/*.rs']";
    assert_verdicts(
        "/Users/kim/[app]",
        "p.toml",
        policy,
        &[
            (bash("git status 2>&1"), "allow"),
            (bash("git push origin main"), "ask"),
            (bash("cat ~/.ssh/id"), "ask"),
            (file("Read", "/Users/kim/notes/a"), "allow"),
            (file("Read", "/home/other/.ssh/id"), "deny"),
            (file("Read", "certs/deep/a.pem"), "deny"),
            (file("Edit", "gen/a/b.rs"), "deny"),
            (file("Edit", "gen/a/b.md"), "allow"),
            (("mcp__docs__find", json!({})), "allow"),
        ],
    );
}

#[test]
fn a_deny_rule_holds_on_windows_and_without_a_workspace() {
    let policy = r"deny.read = ['.env', 'C:\keys', '~\.aws']";
    let denied =
        [r"C:\app\.env", r"c:\KEYS\k", r"C:\Users\kim\.aws\config"].map(|path| (file("Read", path), "deny"));
    assert_verdicts(r"C:\app", "p.toml", policy, &denied);
    assert_verdicts(r"C:\app", "p.toml", policy, &[(file("Read", r"src\a.rs"), "allow")]);
    assert_verdicts(
        "",
        "p.toml",
        policy,
        &[(file("Read", "/any/.env"), "deny"), (file("Read", ".env"), "deny")],
    );
}

#[test]
fn claude_codes_settings_are_a_policy_and_what_does_not_carry_over_is_named() {
    let settings = json!({"model": "opus", "permissions": {
        "allow": ["Bash(npm run test:*)", "Bash(make)", "Bash(git * main)", "Read(//opt/docs/**)", "mcp__db",
                  "WebFetch(domain:a.test)", "WebFetch(domain:*.b.test)"],
        "ask": ["Bash(npm run test -- -u *)"],
        "deny": ["Bash(git * --force)", "Read(.env)", "Edit(/gen/**)", "WebSearch", "Agent(Explore)"],
    }});
    let fetch = |url: &str| ("WebFetch", json!({"url": url}));
    let warnings = assert_verdicts(
        "/w",
        "settings.json",
        &settings.to_string(),
        &[
            (bash("npm run test -- x && make"), "allow"),
            (bash("make clean"), "ask"),
            (bash("npm run test -- -u"), "ask"),
            (bash("git push origin --force"), "deny"),
            (file("Read", "/opt/docs/a/b"), "allow"),
            (file("Read", "/w/api/.env"), "deny"),
            (file("Write", "/w/gen/a"), "deny"),
            (("mcp__db__query", json!({})), "allow"),
            (("WebSearch", json!({})), "deny"),
            (fetch("https://a.test/x"), "allow"),
            (fetch("https://b.test/x"), "ask"),
        ],
    );
    assert_contains(
        &warnings,
        &["allow Bash(git * main)", "WebFetch(domain:*.b.test)", "deny Agent(Explore)"],
    );
    assert_eq!(warnings.lines().count(), 3, "{warnings}");
}

#[test]
fn codexs_rules_are_a_policy_and_what_does_not_carry_over_is_named() {
    let rules = r##"
# Reading is fine (mostly).
prefix_rule(pattern=["git"])
prefix_rule(
    pattern = ["git", ["push", 'tag']],  # both publish
    decision = "prompt",
    justification = "It's \"public\" # really",
    match = [["git", "push"], "git tag v1"],
)
prefix_rule(pattern=["git", "push", "-f"], decision="forbidden")
for name in ["ls"]:
    prefix_rule(pattern=["cat"])
prefix_rule(pattern=PREFIX + ["x"], decision="forbidden")
"##;
    let table = [("git log", "allow"), ("git tag v1", "ask"), ("git push -f", "deny"), ("cat a", "ask")];
    let warnings =
        assert_verdicts("/w", "a.rules", rules, &table.map(|(line, verdict)| (bash(line), verdict)));
    assert_contains(&warnings, &["for", "[\"cat\"]", "PREFIX"]);
    assert_eq!(warnings.lines().count(), 3, "{warnings}");

    let scratch = Scratch::gated();
    scratch.write("rules/a.rules", "\nprefix_rule(pattern=[\"a])");
    assert_contains(&scratch.run(&["audit", "--policy", "rules"]).expect(1).stderr, &["a.rules", "line 2"]);
}

fn busy_session() -> Scratch {
    let mut calls = vec![bash("go vet ./... 2>&1 | tail -5"); 3];
    calls.extend([
        bash("python3 -c 'print(1)'"),
        bash("make all > /tmp/out/log"),
        file("Read", "/opt/lib/a.h"),
    ]);
    calls.extend(vec![("TodoWrite", json!({})); 9]);
    having_called("/w", &calls)
}

#[test]
fn as_many_rules_are_suggested_as_asked_for_and_arbitrary_code_is_marked() {
    let scratch = busy_session();
    let all = scratch.lines(&["policy", "suggest", "--limit", "0"]);
    assert_eq!(
        column(&all, "value"),
        json!(["go vet", "tail", "python3 -c 'print(1)'", "/opt/lib", "make all", "/tmp/out"])
    );
    assert_eq!(column(&all, "prompts"), json!([0, 3, 1, 1, 0, 1]));
    assert_eq!(column(&all, "arbitrary_code"), json!([false, false, true, false, false, false]));
    for limit in 1..=6 {
        assert_eq!(scratch.lines(&["policy", "suggest", "--limit", &limit.to_string()]).len(), limit);
    }
}

#[test]
fn suggestions_in_each_format_read_back_and_save_their_prompts() {
    let scratch = busy_session();
    for (format, name, left) in [("toml", "p.toml", 0), ("claude-code", "p.json", 1), ("codex", "p.rules", 2)]
    {
        let ran = scratch.run(&["policy", "suggest", "--format", format]).expect(0);
        assert_eq!(ran.stderr.matches("was left out").count(), left, "{}", ran.stderr);
        assert!(format == "claude-code" || ran.stdout.contains("would allow arbitrary code"));
        scratch.write(name, ran.stdout);
        assert_eq!(scratch.lines(&["policy", "suggest", "--policy", name]).len(), left, "{format}");
    }
}

#[test]
fn a_policy_that_is_applied_again_replaces_its_own_rules_and_no_others() {
    use sessionlog::permissions::{GrantAdded, Rule};
    let mut session = sessionlog::Store::in_memory().open_or_create("s", "/w").unwrap();
    session.append(GrantAdded::deny(Rule::command(["sudo"]))).unwrap();
    for text in ["allow.commands = ['ls', 'make']\ndeny.commands = ['sudo']", "allow.commands = ['ls']"] {
        let policy = Policy::parse(text).unwrap();
        policy.apply_to(&mut session).unwrap();
        let end = session.state().next_sequence();
        policy.apply_to(&mut session).unwrap();
        assert_eq!(session.state().next_sequence(), end);
    }
    let verdicts = ["ls", "make", "sudo ls"].map(|line| session.state().check(&Need::command(line)).verdict);
    assert_eq!(verdicts, [Verdict::Allow, Verdict::Ask, Verdict::Deny]);
}
