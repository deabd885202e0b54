//! Calls that a recording shows as held back, and runs that it shows only in part.

use serde_json::{Value, json};

use crate::support::{Scratch, assert_contains, claude, jsonl};

fn call(scratch: &Scratch, session: &str, id: &str) -> Value {
    scratch.json(&["why", session, id])
}

fn copilot(rest: &[(&str, Value)]) -> Scratch {
    let request = json!({"toolCallId": "c", "name": "bash", "arguments": {"command": "ls"}, "new": "KEPT1"});
    let start = [
        ("session.start", json!({"sessionId": "s"})),
        ("user.message", json!({"content": "Go"})),
        ("assistant.message", json!({"toolRequests": [request]})),
    ];
    let events = start.iter().chain(rest).enumerate();
    Scratch::importing(jsonl(
        events.map(|(id, (kind, data))| json!({"type": kind, "id": id.to_string(), "data": data})),
    ))
}

#[test]
fn a_call_that_waits_or_was_refused_has_not_run() {
    let asked = ("permission.requested", json!({"requestId": "r", "permissionRequest": {"toolCallId": "c"}}));
    let answers =
        [("cancelled", "not_started"), ("denied-interactively-by-user", "denied"), ("approved", "unknown")];
    for (kind, outcome) in answers {
        let answer = ("permission.completed", json!({"requestId": "r", "result": {"kind": kind}}));
        assert_eq!(call(&copilot(&[asked.clone(), answer]), "s", "c")["outcome"], outcome);
    }

    let waiting = json!([{"id": "c", "name": "run_shell_command", "status": "awaiting_approval"}]);
    let gemini = [
        json!({"sessionId": "s", "projectHash": "h"}),
        json!({"id": "m", "type": "gemini", "toolCalls": waiting}),
    ];
    let content = json!([{"type": "toolCall", "id": "c", "name": "bash"}]);
    let pi = [
        json!({"type": "session", "id": "s", "timestamp": "2026-01-01T00:00:00Z", "cwd": "/w"}),
        json!({"type": "message", "message": {"role": "assistant", "content": content, "stopReason": "aborted"}}),
    ];
    for records in [gemini, pi] {
        let scratch = Scratch::importing(jsonl(records));
        assert_eq!(scratch.json(&["audit"])["calls"], json!([]));
    }
}

#[test]
fn what_a_start_or_a_later_version_adds_is_not_lost() {
    let start = json!({"toolCallId": "c", "arguments": {"command": "git push"}, "new": "KEPT2"});
    let scratch = copilot(&[("tool.execution_start", start)]);
    assert_eq!(scratch.json(&["audit"])["calls"][0]["subject"], "git push");
    assert_contains(&scratch.text(&["search", "KEPT"]), &["KEPT1", "KEPT2"]);

    let mut result =
        claude("user", "r", "", json!({"content": [{"type": "tool_result", "tool_use_id": "c"}]}));
    result["toolUseResult"] = json!({"new": "LATER"});
    let message = |text| json!({"id": "m", "type": "gemini", "content": text});
    for records in [vec![result], vec![message("First"), message("First and LATER")]] {
        assert_eq!(Scratch::importing(jsonl(records)).lines(&["search", "LATER"]).len(), 1);
    }
}

#[test]
fn a_script_answers_for_its_own_runs_and_for_what_it_spells_out() {
    let item = |payload| json!({"type": "response_item", "payload": payload});
    let script =
        |id, input| item(json!({"type": "custom_tool_call", "call_id": id, "name": "exec", "input": input}));
    let end =
        |id| item(json!({"type": "custom_tool_call_output", "call_id": id, "output": "Script completed"}));
    let run = |line, status| {
        let run =
            json!({"type": "CommandExecution", "id": "run", "command": ["sh", "-c", line], "status": status});
        json!({"type": "event_msg", "payload": {"type": "item_completed", "item": run}})
    };
    let scratch = Scratch::importing(jsonl([
        json!({"type": "session_meta", "payload": {"id": "s", "cwd": "/w"}}),
        script("first", r#"run({cmd: "ls"}); run({cmd: "make"}); tools.write_stdin({chars: ""})"#),
        script("typing", r#"tools.write_stdin({chars: "rm x\n"})"#),
        run("ls", "completed"),
        end("first"),
        run("bash", "completed"),
        end("typing"),
        script("declined", "x"),
        run("git push", "declined"),
        end("declined"),
    ]));
    let calls = scratch.json(&["audit"])["calls"].clone();
    assert_eq!([&calls[0]["subject"], &calls[1]["subject"]], ["ls, make", "bash"]);
    assert_eq!(["first", "typing"].map(|id| call(&scratch, "s", id)["opaque"].clone()), [false, true]);
    assert_eq!(call(&scratch, "s", "declined")["outcome"], "denied");
}

#[test]
fn opencode_s_calls_keep_their_inputs_and_their_number() {
    let export = |status: &str, input: Value| {
        let part = |id| json!({"id": id, "type": "tool", "callID": "c", "tool": "read", "state": {"status": status, "input": input}});
        let reply = json!({"info": {"id": "a", "role": "assistant"}, "parts": [part("p1"), part("p2")]});
        json!({"info": {"id": "ses_1"}, "messages": [reply, {"info": {"id": "queued", "role": "user"}}]})
            .to_string()
    };
    let scratch = Scratch::importing(export("pending", json!({})));
    scratch.import(export("completed", json!({"filePath": "/a"})));
    assert_eq!(
        crate::support::column(scratch.json(&["audit"])["calls"].as_array().unwrap(), "subject"),
        json!(["/a", "/a"])
    );
}

#[test]
fn a_page_that_came_before_its_base_is_counted_once() {
    let call = |id| json!({"type": "response_item", "payload": {"type": "function_call", "call_id": id, "name": "x"}});
    let meta = |base: Value| json!({"type": "session_meta", "payload": {"id": "t", "cwd": "/w", "history_base": base}});
    let scratch = Scratch::new();
    scratch.write("in/rollout-2-t_p.jsonl", jsonl([meta(json!({"thread_id": "t"})), call("later")]));
    scratch.text(&["import", "in"]);
    scratch.write("in/rollout-1-t.jsonl", jsonl([meta(Value::Null), call("earlier")]));
    scratch.text(&["import", "in"]);
    assert_eq!(scratch.json(&["audit"])["calls"].as_array().unwrap().len(), 2);
}
