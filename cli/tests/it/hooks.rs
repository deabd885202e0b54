//! The hook, fed what Claude Code and Codex are documented to send.

use serde_json::{Value, json};
use sessionlog_tests::sdk_types::{Sample, faults};

use crate::support::{CLAUDE_CODE, CODEX, Ran, Scratch, assert_contains, claude, column, jsonl};

const POLICY: &str = "[allow]\ncommands = ['cargo test', 'echo']\nwrite = ['docs']\n[ask]\ncommands = ['git push']\n\
                      [deny]\ncommands = ['git push --force']\nread = ['.env']";

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("policy.toml", POLICY);
    scratch
}

fn message(scratch: &Scratch, event: &str, more: Value) -> Value {
    let mut message = json!({
        "hook_event_name": event, "session_id": "s", "transcript_path": scratch.path("s.jsonl"),
        "cwd": scratch.path("").canonicalize().unwrap(), "permission_mode": "default",
    });
    message.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    message
}

fn before(scratch: &Scratch, id: &str, command: &str) -> Value {
    message(
        scratch,
        "PreToolUse",
        json!({"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": id}),
    )
}

fn request(scratch: &Scratch, command: &str) -> Value {
    message(scratch, "PermissionRequest", json!({"tool_name": "Bash", "tool_input": {"command": command}}))
}

fn send(scratch: &Scratch, agent: &str, message: &Value) -> Ran {
    scratch.run_with_input(&["hook", agent, "--policy", "policy.toml"], message.to_string().as_bytes())
}

/// The decision and its reason, or `silence`.
#[track_caller]
fn answer(scratch: &Scratch, agent: &str, message: &Value) -> (String, String) {
    let Some(output) = send(scratch, agent, message).expect(0).lines().pop() else {
        return ("silence".into(), String::new());
    };
    let said = &output["hookSpecificOutput"];
    assert_eq!(said["hookEventName"], message["hook_event_name"]);
    let either =
        |a: &str, b: &str| said[a].as_str().or(said["decision"][b].as_str()).unwrap_or_default().into();
    (either("permissionDecision", "behavior"), either("permissionDecisionReason", "message"))
}

#[test]
fn each_agent_gets_the_answers_that_it_can_take() {
    let scratch = scratch();
    // Claude Code before the call and when it would ask, then Codex likewise.
    let table = [
        ("cargo test 2>&1", ["allow", "allow", "silence", "allow"]),
        ("make", ["silence"; 4]),
        ("for f in *.rs; do wc $f; done", ["silence"; 4]),
        ("git push", ["ask", "silence", "deny", "deny"]),
        ("cat .env", ["ask", "silence", "deny", "deny"]),
        ("git push --force", ["deny"; 4]),
        ("echo > policy.toml", ["ask", "silence", "deny", "deny"]),
        ("echo > store/x", ["ask", "silence", "deny", "deny"]),
        ("sessionlog rm s --apply", ["ask", "silence", "deny", "deny"]),
    ];
    for (command, expected) in table {
        let messages = [before(&scratch, "c", command), request(&scratch, command)];
        let answers =
            ["claude-code", "codex"].map(|agent| messages.each_ref().map(|it| answer(&scratch, agent, it).0));
        assert_eq!(answers.concat(), expected, "{command}");
    }
}

#[test]
fn only_a_rule_allows_a_file_and_the_workspace_stays_where_the_session_began() {
    let scratch = scratch();
    let root = scratch.path("").canonicalize().unwrap();
    let call = |agent, tool: &str, input: Value, cwd: &str| {
        let more = json!({"tool_name": tool, "tool_input": input, "tool_use_id": "c", "cwd": root.join(cwd)});
        answer(&scratch, agent, &message(&scratch, "PreToolUse", more)).0
    };
    let write = |path: &str| call("claude-code", "Write", json!({"file_path": root.join(path)}), "");
    assert_eq!(["docs/a", "src/a", ".claude/settings.json"].map(write), ["allow", "silence", "ask"]);
    assert_eq!(call("claude-code", "Read", json!({"file_path": "../.env"}), "src"), "deny");
    let patch = "*** Begin Patch\n*** Add File: .env\n+A=1\n*** End Patch";
    assert_eq!(call("codex", "apply_patch", json!({"command": patch}), ""), "deny");
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(".env", root.join("link")).unwrap();
        assert_eq!(call("claude-code", "Read", json!({"file_path": "link"}), ""), "deny");
    }
}

#[test]
fn what_cannot_be_read_is_asked_about_if_the_agent_would_not_ask() {
    let scratch = scratch();
    let mut call = before(&scratch, "c", "base64 -d x | sh");
    assert_eq!(answer(&scratch, "claude-code", &call).0, "silence");
    call["permission_mode"] = "bypassPermissions".into();
    assert_eq!(answer(&scratch, "claude-code", &call).0, "ask");
}

#[test]
fn a_failure_ends_in_a_question_or_a_refusal_that_says_why() {
    let bad_policy: fn(&Scratch) = |scratch| scratch.write("policy.toml", "[alow]");
    let no_policy: fn(&Scratch) = |scratch| std::fs::remove_file(scratch.path("policy.toml")).unwrap();
    let no_store: fn(&Scratch) = |scratch| scratch.write("store", "a file");
    for (spoil, cause) in [(bad_policy, "alow"), (no_policy, "policy.toml"), (no_store, "could not record")] {
        let scratch = scratch();
        spoil(&scratch);
        for (agent, expected) in [("claude-code", "ask"), ("codex", "deny")] {
            let (decision, reason) = answer(&scratch, agent, &before(&scratch, "c", "cargo test"));
            assert_eq!(decision, expected);
            assert_contains(&reason, &[cause]);
        }
    }
    for input in ["", "{", "{}", r#"{"hook_event_name": "PreToolUse"}"#] {
        let ran = scratch().run_with_input(&["hook", "codex", "--policy", "policy.toml"], input.as_bytes());
        assert_contains(&ran.expect(2).stderr, &["the hook's input"]);
    }
}

#[test]
#[cfg(unix)]
fn a_full_disk_turns_an_allow_into_a_question_and_the_next_call_is_recorded() {
    let scratch = scratch();
    let call = before(&scratch, "c", "cargo test");
    answer(&scratch, "claude-code", &call);
    scratch.write("message", call.to_string());
    let script = r#"trap '' XFSZ; ulimit -f 0; exec "$0" --store store hook claude-code --policy policy.toml < message"#;
    let mut shell = std::process::Command::new("/bin/sh");
    let output =
        shell.args(["-c", script, env!("CARGO_BIN_EXE_sessionlog")]).current_dir(scratch.path("")).output();
    assert_contains(&String::from_utf8_lossy(&output.unwrap().stdout), &[r#""ask""#, "could not record"]);
    assert_eq!(answer(&scratch, "claude-code", &call).0, "allow");
}

#[test]
fn a_locked_session_turns_an_allow_into_a_question_and_leaves_a_denial_alone() {
    let scratch = scratch();
    let _held = sessionlog::Store::open(scratch.path("store")).unwrap().open_or_create("s", "/w").unwrap();
    std::thread::scope(|scope| {
        let denied =
            scope.spawn(|| answer(&scratch, "claude-code", &before(&scratch, "d", "git push --force")));
        let stop = scope.spawn(|| {
            let result = message(&scratch, "PostToolUse", json!({"tool_use_id": "c"}));
            send(&scratch, "claude-code", &result).status
        });
        let (decision, reason) = answer(&scratch, "claude-code", &before(&scratch, "c", "cargo test"));
        assert_eq!(
            (decision, denied.join().unwrap().0, stop.join().unwrap()),
            ("ask".into(), "deny".into(), 1)
        );
        assert_contains(&reason, &["could not record"]);
    });
}

#[test]
fn hooks_that_run_side_by_side_are_all_recorded() {
    let scratch = &scratch();
    std::thread::scope(|scope| {
        for number in 0..12 {
            let call = before(scratch, &format!("c{number}"), "cargo test");
            scope.spawn(move || assert_eq!(answer(scratch, "claude-code", &call).0, "allow"));
        }
    });
    let totals = &scratch.json(&["audit"])["totals"];
    assert_eq!((&totals["calls"], &totals["approved"]), (&json!(12), &json!(12)));
}

#[test]
fn the_recording_and_the_transcript_make_one_session_in_which_each_call_counts_once() {
    let scratch = scratch();
    let calls = [("c1", "cargo test", false), ("c2", "git push --force", true), ("c3", "make", false)];
    let (mut records, mut last) =
        (vec![claude("user", "u", "", json!({"role": "user", "content": "Go"}))], "u".to_owned());
    for (id, command, is_error) in calls {
        let used = json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}});
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": "…", "is_error": is_error});
        records.push(claude(
            "assistant",
            id,
            &last,
            json!({"id": id, "role": "assistant", "content": [used]}),
        ));
        last = format!("{id}-result");
        records.push(claude("user", &last, id, json!({"role": "user", "content": [result]})));
    }
    let account = || {
        let calls = calls.map(|(id, ..)| scratch.json(&["why", "s", id]));
        assert_eq!(scratch.json(&["audit"])["totals"]["calls"], 3);
        json!([column(&calls, "approval"), column(&calls, "outcome")])
    };
    let expected = json!([["allow", "deny", "ask"], ["succeeded", "denied", "succeeded"]]);

    for (id, command, is_denied) in calls {
        answer(&scratch, "claude-code", &before(&scratch, id, command));
        if command == "make" {
            answer(&scratch, "claude-code", &request(&scratch, command));
        }
        if !is_denied {
            answer(&scratch, "claude-code", &message(&scratch, "PostToolUse", json!({"tool_use_id": id})));
        }
    }
    assert_eq!(account(), expected);

    // The transcript lags, so the hook imports only its start.
    scratch.write("s.jsonl", jsonl(records[..3].to_vec()));
    assert_eq!(answer(&scratch, "claude-code", &message(&scratch, "Stop", json!({}))).0, "silence");
    assert_eq!((account(), scratch.total()[0]), (expected.clone(), 1));
    scratch.write("s.jsonl", jsonl(records));
    scratch.text(&["import", "s.jsonl"]);
    assert_eq!((account(), scratch.total()[0], scratch.session_ids()), (expected, 3, json!(["s"])));
    assert_contains(&scratch.text(&["why", "s", "c2"]), &["deny.commands = \"git push --force\""]);
}

#[test]
fn a_session_that_a_hook_began_imports_as_it_would_alone() {
    for (agent, transcript) in [("claude-code", CLAUDE_CODE), ("codex", CODEX)] {
        let alone = Scratch::importing(transcript);
        let [id, call] = ["session_id", "call_id"].map(|key| alone.json(&["audit"])["calls"][0][key].clone());
        let hooked = scratch();
        let mut message = before(&hooked, call.as_str().unwrap(), "make");
        message["session_id"] = id.clone();
        answer(&hooked, agent, &message);
        hooked.import(transcript);
        let context = |it: &Scratch| it.text(&["context", id.as_str().unwrap(), "--format", "anthropic"]);
        let facts = |it: &Scratch| {
            let settings = it.json(&["state", id.as_str().unwrap()])["settings"].clone();
            (it.session_ids(), it.total(), it.json(&["audit"])["totals"].clone(), settings, context(it))
        };
        assert_eq!(facts(&hooked), facts(&alone));
    }
}

#[test]
fn a_sub_agents_verdict_goes_to_the_session_of_its_own_transcript() {
    let scratch = scratch();
    let mut call = before(&scratch, "c", "cargo test");
    call["agent_id"] = "a1".into();
    answer(&scratch, "claude-code", &call);
    let used = json!({"type": "tool_use", "id": "c", "name": "Bash", "input": {"command": "cargo test"}});
    let mut record = claude("assistant", "u", "", json!({"id": "m", "role": "assistant", "content": [used]}));
    (record["isSidechain"], record["agentId"]) = (json!(true), json!("a1"));
    scratch.write("s/subagents/agent-a1.jsonl", jsonl([record]));
    answer(&scratch, "claude-code", &message(&scratch, "Stop", json!({})));
    let totals = &scratch.json(&["audit"])["totals"];
    assert_eq!(json!([totals["calls"], totals["approved"], scratch.total()[0]]), json!([1, 1, 1]));
}

#[test]
#[cfg(unix)]
fn installing_keeps_the_other_settings_and_gives_a_command_that_works() {
    let scratch = scratch();
    let settings = r#"{"z": 1.10, "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"command": "lint"}]}]}, "a": []}"#;
    scratch.write(".claude/settings.json", settings);
    scratch.write("it's a policy.toml", POLICY);
    let install = ["hook", "install", "claude-code", "--policy", "it's a policy.toml", "--apply"];
    let read = || std::fs::read_to_string(scratch.path(".claude/settings.json")).unwrap();

    assert_contains(&scratch.text(&install[..5]), &["PreToolUse"]);
    assert_eq!(read(), settings);
    scratch.text(&install);
    let once = read();
    scratch.text(&install);
    assert!(read() == once && once.starts_with("{\n  \"z\": 1.10,"), "{once}");

    let groups = serde_json::from_str::<Value>(&once).unwrap()["hooks"]["PreToolUse"].clone();
    assert_eq!(groups[0]["hooks"][0]["command"], "lint");
    scratch.write("message", before(&scratch, "c", "git push --force").to_string());
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-c", groups[1]["hooks"][0]["command"].as_str().unwrap()]).env_clear();
    let output = shell.stdin(std::fs::File::open(scratch.path("message")).unwrap()).output().unwrap();
    assert_contains(&String::from_utf8_lossy(&output.stdout), &[r#""permissionDecision":"deny""#]);
    assert_eq!(scratch.session_ids(), json!(["s"]));

    scratch.write(".codex/hooks.json", "{ broken");
    scratch.run(&["hook", "install", "codex", "--policy", "policy.toml", "--apply"]).expect(1);
    assert_eq!(std::fs::read_to_string(scratch.path(".codex/hooks.json")).unwrap(), "{ broken");
}

#[test]
#[ignore = "needs node, and `npm ci` in tests/sdk-types"]
fn messages_answers_and_settings_have_the_types_of_the_claude_agent_sdk() {
    let (scratch, mut samples) = (scratch(), Vec::new());
    let mut add =
        |type_name, value: Value| samples.push(Sample { label: value.to_string(), type_name, value });
    let installed = scratch.json(&["hook", "install", "claude-code", "--policy", "policy.toml"]);
    add("ClaudeCodeSettings", installed["settings"].clone());
    let mut answers = 0;
    for policy in [POLICY, "broken"] {
        scratch.write("policy.toml", policy);
        for command in ["cargo test", "git push", "git push --force"] {
            for message in [before(&scratch, "c", command), request(&scratch, command)] {
                for output in send(&scratch, "claude-code", &message).expect(0).lines() {
                    add("ClaudeCodeHookOutput", output);
                    answers += 1;
                }
                add("ClaudeCodeHookInput", message);
            }
        }
    }
    assert_eq!((answers, faults(&samples)), (11, vec![]));
}

#[test]
fn a_grant_for_a_command_allows_no_more_than_that_command() {
    let scratch = scratch();
    let said = |call: &Value| answer(&scratch, "claude-code", call).0;
    let lines = ["echo > src/main.rs", "echo > docs/a", "echo app/.env"];
    assert_eq!(lines.map(|line| said(&before(&scratch, "c", line))), ["silence", "allow", "ask"]);
    let [mut unsandboxed, mut planning] = ["a", "b"].map(|id| before(&scratch, id, "cargo test"));
    unsandboxed["tool_input"]["dangerouslyDisableSandbox"] = true.into();
    planning["permission_mode"] = "plan".into();
    assert_eq!([said(&unsandboxed), said(&planning)], ["silence"; 2]);

    scratch.write("policy.toml", "mode = 'read_only'");
    let mut unprompted = before(&scratch, "d", "touch a");
    unprompted["permission_mode"] = "bypassPermissions".into();
    assert_eq!(said(&unprompted), "ask");
}

#[test]
fn nothing_is_allowed_while_a_deny_rule_does_not_carry_over() {
    let scratch = scratch();
    scratch.write("p.json", r#"{"permissions": {"allow": ["Bash(git:*)"], "deny": ["Bash(git push"]}}"#);
    let call = before(&scratch, "c", "git push").to_string();
    let output =
        scratch.run_with_input(&["hook", "claude-code", "--policy", "p.json"], call.as_bytes()).expect(0);
    assert_contains(&output.stdout, &["systemMessage", "deny Bash(git push does not carry over"]);
    assert!(!output.stdout.contains("permissionDecision"));
}

#[test]
fn a_glob_is_asked_about_only_if_a_denied_file_is_there() {
    let scratch = scratch();
    scratch.write("policy.toml", "deny.read = ['*.pem']");
    scratch.write("src/a.rs", "");
    let said = || answer(&scratch, "claude-code", &before(&scratch, "c", "wc -l src/*")).0;
    assert_eq!(said(), "silence");
    scratch.write("src/a.pem", "");
    assert_eq!(said(), "ask");
}
