//! What current versions of Claude Code and Codex record.

use serde_json::{Value, json};

use crate::support::{Scratch, assert_contains, claude, column, jsonl};

fn with(mut record: Value, more: Value) -> Value {
    record.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    record
}

fn prompt(uuid: &str) -> Value {
    claude("user", uuid, "", json!({"content": format!("Prompt {uuid}")}))
}

fn call(id: &str, tool: &str, input: Value) -> Value {
    let content = json!([{"type": "tool_use", "id": id, "name": tool, "input": input}]);
    claude(
        "assistant",
        id,
        "",
        json!({"id": format!("m-{id}"), "content": content, "usage": {"input_tokens": 3}}),
    )
}

fn bash(id: &str, command: &str) -> Value {
    call(id, "Bash", json!({"command": command}))
}

fn result(id: &str, is_error: bool, text: &str) -> Value {
    let content = json!([{"type": "tool_result", "tool_use_id": id, "is_error": is_error, "content": text}]);
    claude("user", &format!("{id}-result"), id, json!({"content": content}))
}

fn policy_verdicts(scratch: &Scratch) -> Value {
    scratch
        .write("p.toml", "mode = 'full_access'\n[deny]\ncommands = ['make deploy']\nwrite = ['keys', '/x']");
    column(scratch.json(&["audit", "--policy", "p.toml"])["calls"].as_array().unwrap(), "verdict")
}

#[test]
fn claude_code_s_own_fields_say_who_decided_and_whether_it_ran() {
    let decided = |decision, source, reason| json!({"permissionDecision": {"decision": decision, "source": source, "reasonType": reason}});
    let no = "The user doesn't want to proceed with this tool use.";
    let cases = [
        (decided("accept", "user_permanent", ""), false, "", "succeeded allow user", "the user allowed"),
        (decided("accept", "config", "classifier"), false, "", "succeeded allow system", "classifier"),
        (decided("accept", "hook", ""), true, "Permission to use it is a 403", "failed allow system", "hook"),
        (
            with(decided("reject", "hook", ""), json!({"toolDenialKind": "user-rejected"})),
            true,
            no,
            "denied deny system",
            "",
        ),
        (json!({"toolDenialKind": "automode-blocked"}), true, "Too wide", "denied deny system", "Too wide"),
        (json!({}), true, &format!("{no} the user said:\nuse make"), "denied deny user", "use make"),
        (
            json!({}),
            true,
            &format!("{no} Correction to the text above: it ran"),
            "canceled not recorded ",
            "",
        ),
    ];
    for (fields, is_error, text, expected, reason) in cases {
        let scratch = Scratch::importing(jsonl([
            prompt("p"),
            bash("c", "ls"),
            with(result("c", is_error, text), fields),
        ]));
        let call = scratch.json(&["why", "s", "c"]);
        let words = [&call["outcome"], &call["approval"], &call["decisions"][0]["actor"]["kind"]];
        assert_eq!(words.map(|word| word.as_str().unwrap_or("")).join(" "), expected);
        assert_contains(call["decisions"][0]["reason"].as_str().unwrap_or(""), &[reason]);
    }
    for text in ["Sibling tool call errored", "InputValidationError: no command"] {
        let unrun = result("c", true, &format!("<tool_use_error>{text}</tool_use_error>"));
        let scratch = Scratch::importing(jsonl([prompt("p"), bash("c", "ls"), unrun]));
        assert_eq!(scratch.json(&["audit"])["totals"]["not_started"], 1);
    }
}

#[test]
fn a_result_before_its_call_is_that_call_s() {
    let text = jsonl([
        prompt("p"),
        result("b", false, "second"),
        bash("a", "ls"),
        bash("b", "pwd"),
        result("a", false, ""),
    ]);
    let scratch = Scratch::importing(&text);
    assert_eq!(
        column(scratch.json(&["audit"])["calls"].as_array().unwrap(), "outcome"),
        json!(["succeeded", "succeeded"])
    );
    assert_contains(&scratch.text(&["context", "s", "--format", "anthropic"]), &["second"]);

    let grown = Scratch::new();
    for (end, _) in text.match_indices('\n') {
        grown.import(&text[..end]);
    }
    assert_eq!(grown.json(&["audit"])["totals"], scratch.json(&["audit"])["totals"]);
}

#[test]
fn a_sub_agent_s_progress_counts_once_with_or_without_its_file() {
    let own = [bash("inner", "rm -r build"), result("inner", false, "")];
    let progress = own.clone().map(|record| {
        let data = json!({"type": "agent_progress", "agentId": "a", "message": record});
        with(claude("progress", &format!("p-{}", record["uuid"]), "", json!(null)), json!({"data": data}))
    });
    let parent = jsonl([prompt("p"), call("c", "Agent", json!({}))].into_iter().chain(progress));
    let child = jsonl(own.map(|record| with(record, json!({"isSidechain": true, "agentId": "a"}))));
    let alone = Scratch::importing(&parent);
    assert_eq!(
        column(alone.json(&["stats"])["sessions"].as_array().unwrap(), "from_progress"),
        json!([true, null])
    );
    for order in [&["parent"][..], &["parent", "child", "parent", "child"], &["child", "parent"], &["."]] {
        let scratch = Scratch::new();
        scratch.write("in/parent", &parent);
        scratch.write("in/child", &child);
        for name in order {
            scratch.text(&["import", &format!("in/{name}")]);
        }
        assert_eq!(
            (scratch.total(), scratch.lines(&["search", "rm -r"]).len()),
            ([2, 6, 0, 0, 0], 1),
            "{order:?}"
        );
    }
}

#[test]
fn a_long_output_is_read_from_beside_the_transcript_only() {
    let notice = |path: &str| format!("<persisted-output>\nToo large. Full output saved to: {path}\n");
    let scratch = Scratch::new();
    scratch.write("input/tool-results/a.txt", "the whole of it");
    scratch.write("b.txt", "none of its business");
    let [near, far] = ["/gone/tool-results/a.txt", "../../b.txt"].map(notice);
    scratch.import(jsonl([
        prompt("p"),
        bash("a", "ls"),
        result("a", false, &near),
        bash("b", "ls"),
        result("b", false, &far),
    ]));
    assert_eq!(scratch.lines(&["search", "whole of it"]).len(), 1);
    scratch.run(&["search", "its business"]).expect(1);
}

#[test]
fn usage_is_counted_by_request_with_its_iterations() {
    let reply = |uuid: &str, usage| {
        claude("assistant", uuid, "", json!({"id": "same", "model": "a", "content": "x", "usage": usage}))
    };
    let advised = json!({"input_tokens": 1, "iterations": [
        {"type": "message", "input_tokens": 1}, {"type": "advisor_message", "model": "b", "input_tokens": 20}]});
    let requested = |uuid, id| with(reply(uuid, json!({"input_tokens": 300})), json!({"requestId": id}));
    let records = [
        prompt("p"),
        reply("1", advised.clone()),
        reply("2", advised),
        prompt("q"),
        reply("3", json!({"input_tokens": 300})),
    ];
    assert_eq!(Scratch::importing(jsonl(records)).total()[1], 321);
    let scratch = Scratch::importing(jsonl([
        prompt("p"),
        requested("1", "r"),
        requested("2", "s"),
        requested("3", "r"),
    ]));
    assert_eq!(scratch.total()[1], 600);

    let copy = with(requested("4", "s"), json!({"sessionId": "copy", "timestamp": "2026-04-01T00:00:00Z"}));
    scratch.import(jsonl([copy]));
    assert_eq!((scratch.total()[1], scratch.session_ids()), (600, json!(["copy", "s"])));
}

#[test]
fn other_shells_and_a_moved_directory_reach_the_policy() {
    let moved = with(call("b", "Write", json!({"file_path": "y"})), json!({"cwd": "/x"}));
    let records = [prompt("p"), call("a", "Monitor", json!({"command": "make deploy"})), moved];
    assert_eq!(policy_verdicts(&Scratch::importing(jsonl(records))), json!(["deny", "deny"]));
}

#[test]
fn what_is_not_understood_is_kept_named_and_found() {
    let scratch = Scratch::new();
    let attached = json!({"attachment": {"type": "file", "content": {"text": "two\n\"lines\""}}});
    let records = [
        with(prompt("p"), json!({"version": "9.1.0", "mood": "sunny"})),
        with(claude("attachment", "a", "", json!(null)), attached),
    ];
    assert_contains(&scratch.import(jsonl(records)).stderr, &["version 9.1.0", "interpret: mood\n"]);
    for text in ["sunny", "two\n\"lines"] {
        assert_eq!(scratch.lines(&["search", text]).len(), 1);
    }
}

#[test]
fn an_image_is_stored_once_and_still_sent() {
    let image = json!([{"type": "image", "source": {"type": "base64", "media_type": "image/gif", "data": "R0lGODlhAQABAAAAACw="}}]);
    let scratch =
        Scratch::importing(jsonl(["a", "b"].map(|uuid| claude("user", uuid, "", json!({"content": image})))));
    assert_eq!(scratch.payloads("s", "artifact_saved").len(), 1);
    assert_eq!(
        scratch.text(&["context", "s", "--format", "anthropic"]).matches("R0lGODlhAQABAAAAACw=").count(),
        2
    );
}

#[test]
fn a_record_under_nuls_is_reported_and_a_missing_time_is_unknown() {
    let untimed = |record| jsonl([with(record, json!({"timestamp": null}))]);
    let scratch = Scratch::new();
    let ran = scratch
        .import([untimed(bash("a", "ls")), "\0".repeat(80), untimed(result("lost", false, ""))].concat());
    assert_contains(&ran.stderr, &["line 2: a record that NULs have overwritten"]);
    assert_eq!(scratch.json(&["audit"])["calls"][0]["time"], Value::Null);
    for command in [&["ls"][..], &["log", "s"], &["why", "s", "a"], &["export", "s", "--format", "markdown"]]
    {
        let text = scratch.text(command);
        assert!(text.contains("unknown") && !text.contains("1970"), "{text}");
    }
}

/// A rollout whose ordinals start at `first`.
fn rollout(first: u64, meta: Value, records: impl IntoIterator<Item = (&'static str, Value)>) -> String {
    let all = [("session_meta", with(json!({"id": "x", "cwd": "/w"}), meta))].into_iter().chain(records);
    jsonl(
        (first..)
            .zip(all)
            .map(|(ordinal, (kind, payload))| json!({"ordinal": ordinal, "type": kind, "payload": payload})),
    )
}

fn turn(id: &str, text: &str) -> [(&'static str, Value); 3] {
    [
        ("event_msg", json!({"type": "task_started", "turn_id": id})),
        (
            "response_item",
            json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}),
        ),
        ("token_usage_record", json!({"response_id": id, "usage": {"input_tokens": 10}})),
    ]
}

fn codex_call(id: &str, name: &str, arguments: impl ToString) -> (&'static str, Value) {
    (
        "response_item",
        json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()}),
    )
}

fn output(id: &str, text: &str) -> (&'static str, Value) {
    ("response_item", json!({"type": "function_call_output", "call_id": id, "output": text}))
}

#[test]
fn a_script_s_commands_and_patches_are_its_needs_and_outcome() {
    let item = |item| ("event_msg", json!({"type": "item_completed", "item": item}));
    let records = [
        codex_call("a", "exec", "run(steps)"),
        item(
            json!({"type": "CommandExecution", "id": "1", "command": ["sh", "-c", "make deploy"], "cwd": "file:///w/a%20b", "exit_code": 2}),
        ),
        output("a", "Script completed"),
        codex_call("b", "exec", "save()"),
        item(
            json!({"type": "FileChange", "id": "2", "changes": {"/w/keys": {"type": "add", "content": "k"}}}),
        ),
        output("b", "Script completed"),
        codex_call("c", "exec", "who(knows)"),
        codex_call("d", "write_stdin", json!({"chars": "y\n"})),
    ];
    let scratch = Scratch::importing(rollout(0, json!({}), records));
    assert_eq!(policy_verdicts(&scratch), json!(["deny", "deny", "ask", "ask"]));
    let call = scratch.json(&["why", "x", "a"]);
    assert_eq!(
        (&call["outcome"], &call["needs"][0]["command"]["directory"]),
        (&json!("failed"), &json!("/w/a b"))
    );
}

#[test]
fn an_exit_code_that_comes_later_is_its_call_s() {
    let start = |id, process: u64| {
        [
            codex_call(id, "exec_command", json!({"cmd": "go test"})),
            output(id, &format!("Process running with session ID {process}")),
        ]
    };
    let later = [
        ("event_msg", json!({"type": "exec_command_end", "call_id": "a", "exit_code": 1})),
        codex_call("poll", "write_stdin", json!({"session_id": 2})),
        output("poll", "Process exited with code 0"),
        ("event_msg", json!({"type": "task_complete", "error": {"message": "Out of credit"}})),
    ];
    let records = [start("a", 1), start("b", 2), start("c", 3)].into_iter().flatten().chain(later);
    let scratch = Scratch::importing(rollout(0, json!({}), records));
    let outcomes = column(scratch.json(&["audit"])["calls"].as_array().unwrap(), "outcome");
    assert_eq!(outcomes, json!(["failed", "succeeded", "unknown", "succeeded"]));
    assert_eq!(scratch.payloads("x", "turn_error")[0]["message"], "Out of credit");
}

#[test]
fn pages_go_on_from_their_base_in_any_order() {
    let base = json!({"thread_id": "x", "end_ordinal_exclusive": 4});
    let files = [
        (
            "sessions/1/2/3/rollout-1-x.jsonl",
            rollout(0, json!({}), [turn("t1", "First"), turn("t2", "Undone")].concat()),
        ),
        (
            "sessions/1/2/4/rollout-2-x_p.jsonl",
            rollout(4, json!({"history_base": base}), turn("t3", "Instead")),
        ),
        (
            "archived_sessions/rollout-3-y.jsonl",
            rollout(4, json!({"id": "y", "forked_from_id": "x", "history_base": base}), turn("t4", "Forked")),
        ),
    ];
    for order in [[0, 1, 2], [2, 1, 0]] {
        let scratch = Scratch::new();
        files.iter().for_each(|(path, text)| scratch.write(path, text));
        for index in order.repeat(2) {
            scratch.text(&["import", files[index].0]);
        }
        assert_eq!((scratch.total()[1], scratch.session_ids()), (40, json!(["x", "y"])));
        for (id, last) in [("x", "Instead"), ("y", "Forked")] {
            let context = scratch.text(&["context", id, "--format", "openai-chat"]);
            assert!(
                context.contains("First") && context.contains(last) && !context.contains("Undone"),
                "{context}"
            );
        }
    }
    assert_contains(&Scratch::new().import(&files[2].1).stderr, &["goes on from the rollout x"]);
}

#[test]
fn a_child_s_copy_of_its_parent_is_inherited() {
    let id = |time| format!("0000000{time}-0000-7000-8000-000000000000");
    let meta = json!({"id": id(2), "parent_thread_id": id(0)});
    let scratch =
        Scratch::importing(rollout(0, meta, [turn(&id(1), "Copied"), turn(&id(3), "Own")].concat()));
    assert_eq!(scratch.total()[1], 10);
}
