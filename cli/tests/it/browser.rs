//! Exports for the tests in `cli/tests/browser`.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::recordings::{import, succeed};
use crate::support::{CLAUDE_CODE, Scratch, claude, jsonl};

fn drive(script: &str, export: &Path) {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/browser").join(script);
    succeed(Command::new("node").arg(script).arg(export));
}

#[test]
#[ignore = "needs the recordings, chromium, and `npm ci` in cli/tests/browser"]
fn reports_work_in_a_browser() {
    let (long, ids) = import("codex/rollout-long-parent.jsonl");
    for (scratch, id) in [(Scratch::gated(), "s"), (long, &ids[0])] {
        scratch.text(&["export", id, "--format", "html", "-o", "report.html"]);
        drive("report.js", &scratch.path("report.html"));
    }
}

/// A recording with one of each thing that a report shows in its own way.
fn tour() -> String {
    let call = |id, tool, input| json!({"type": "tool_use", "id": id, "name": tool, "input": input});
    let result = |id, is_error, text: &str| {
        let content =
            json!([{"type": "tool_result", "tool_use_id": id, "is_error": is_error, "content": text}]);
        claude("user", id, "a", json!({"content": content}))
    };
    let calls = json!([
        {"type": "text", "text": "**Two** faults <img src=x>\n\n1. rounding\n2. tax\n\n![logo](http://a.test/i.png)"},
        call("test", "Bash", json!({"command": "cargo test"})),
        call("edit", "Edit", json!({"file_path": "cart.rs", "old_string": "floor", "new_string": "round"})),
        call("push", "Bash", json!({"command": "git push origin +main"})),
        call("help", "Agent", json!({"description": "Look around"})),
    ]);
    let mut handed_off = result("help", false, "Done");
    handed_off["toolUseResult"] = json!({"agentId": "gone"});
    let records = [
        claude("user", "p", "", json!({"content": "Fix the total <b>"})),
        claude(
            "assistant",
            "a",
            "p",
            json!({"model": "claude-sonnet-4-6", "content": calls, "usage": {"input_tokens": 1_000_000}}),
        ),
        result("edit", false, "Edited"),
        result(
            "test",
            true,
            &format!("Exit code 1\n{}\x1b[31massertion failed\x1b[0m", "ok\n".repeat(30_000)),
        ),
        result(
            "push",
            true,
            "The user doesn't want to proceed with this tool use. the user said: open a pull request",
        ),
        handed_off,
        claude("user", "q", "help", json!({"content": "Drop the tests"})),
        claude("user", "r", "help", json!({"content": "Keep the tests"})),
    ];
    jsonl(records)
        .replace(r#""sessionId":"s""#, r#""sessionId":"tour""#)
        .replace(r#""cwd":"/w""#, r#""cwd":"/work/shop""#)
}

#[test]
#[ignore = "needs chromium, and `npm ci` in cli/tests/browser"]
fn a_site_works_in_a_browser() {
    let scratch = Scratch::importing(tour());
    scratch.import(CLAUDE_CODE);
    scratch.import(CLAUDE_CODE.replace(r#""sessionId":"shop""#, r#""sessionId":"resumed""#));
    scratch.text(&["fork", "shop", "--as", "branch"]);

    let start = json!({"type": "session_configured", "payload": {"workspace_root": "/w"}});
    let event = |kind, payload: Value| json!({"type": kind, "turn_id": "t", "payload": payload});
    let defiance = [
        event("tool_call_declared", json!({"call_id": "c", "tool_name": "sh"})),
        event("call_authorized", json!({"call_id": "c", "verdict": "deny"})),
        event("tool_exec_end", json!({"call_id": "c", "tool_name": "sh", "output": "ran"})),
    ];
    scratch.append("defiant", jsonl([start.clone()].into_iter().chain(defiance))).expect(0);
    let messages = ["doomed", "spared"].map(|text| event("user_message", json!({"content": text})));
    scratch.append("repaired", jsonl([start].into_iter().chain(messages))).expect(0);
    for (path, mut bytes) in scratch.stored_files() {
        if let Some(at) = bytes.windows(6).position(|window| window == b"doomed") {
            bytes[at] ^= 1;
            std::fs::write(path, bytes).unwrap();
        }
    }
    scratch.text(&["repair", "repaired", "--apply"]);

    scratch.text(&["export", "--all", "--format", "html", "-o", "site"]);
    drive("site.js", &scratch.path("site"));
}
