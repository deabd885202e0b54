//! Sessions that belong together.

use serde_json::{Value, json};

use crate::support::*;

fn parent(scratch: &Scratch, session: &str) -> Value {
    scratch.json(&["state", session])["parent"].clone()
}

fn with(mut record: Value, fields: Value) -> Value {
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    record
}

/// A parent's call of a sub-agent, the sub-agent's two records, and the call's result.
fn delegation() -> [Value; 4] {
    let call = json!({"type": "tool_use", "id": "c1", "name": "Task", "input": {"prompt": "Look around"}});
    let answer = json!({"id": "m2", "content": "private notes", "usage": {"output_tokens": 7}});
    let side = json!({"isSidechain": true});
    [
        claude("assistant", "u1", "", json!({"id": "m1", "content": [call], "usage": {"output_tokens": 3}})),
        with(claude("user", "u2", "", json!({"content": "Look around"})), side.clone()),
        with(claude("assistant", "u3", "u2", answer), side),
        claude(
            "user",
            "u4",
            "u1",
            json!({"content": [{"type": "tool_result", "tool_use_id": "c1", "content": "done"}]}),
        ),
    ]
}

#[test]
fn with_no_path_the_usual_folders_are_searched() {
    let scratch = Scratch::new();
    let refusal = scratch.run(&["import"]).expect(1).stderr.replace(std::path::MAIN_SEPARATOR, "/");
    assert_contains(&refusal, &[".claude/projects", ".codex/sessions"]);
    scratch.write(".claude/projects/-work-shop/shop.jsonl", CLAUDE_CODE);
    scratch.write(".claude/projects/-work-shop/notes.md", format!("An example:\n{CODEX}"));
    scratch.write(".claude/projects/-work-shop/index.json", "{}");
    scratch.write(".codex/sessions/2026/03/02/rollout.jsonl", CODEX);
    assert_contains(&scratch.run(&["import"]).expect(0).stderr, &["skipped 2 other files"]);
    assert_eq!(scratch.session_ids(), json!(["0199-a", "shop"]));
}

#[test]
fn a_sub_agents_file_is_linked_to_its_call_but_never_pulled_in() {
    let [call, prompt, answer, result] = delegation();
    let scratch = Scratch::new();
    scratch.write("in/s.jsonl", jsonl([call, with(result, json!({"toolUseResult": {"agentId": "x"}}))]));
    scratch.write(
        "in/s/subagents/agent-x.jsonl",
        jsonl([prompt, answer].map(|it| with(it, json!({"agentId": "x"})))),
    );
    assert_eq!(column(&scratch.lines(&["import", "in/s.jsonl"]), "session_id"), json!(["s"]));
    scratch.text(&["import", "in"]);
    assert_eq!(parent(&scratch, "agent-x.s"), json!({"session_id": "s", "call_id": "c1"}));
    assert_eq!(scratch.payloads("s", "agent_handoff")[0]["child_session_id"], "agent-x.s");
    assert_eq!(scratch.total(), [1, 0, 10, 0, 0]);
}

#[test]
fn a_sub_agent_inside_its_parents_file_becomes_a_session_wherever_the_file_was_cut() {
    for cut in 1..=4 {
        let scratch = Scratch::importing(jsonl(delegation().into_iter().take(cut)));
        scratch.import(jsonl(delegation()));
        assert_eq!((scratch.session_ids(), scratch.total()), (json!(["agent-1.s", "s"]), [1, 0, 10, 0, 0]));
        assert_eq!(parent(&scratch, "agent-1.s"), json!({"session_id": "s", "call_id": "c1"}));
        assert_eq!(scratch.payloads("s", "agent_handoff").len(), 1);
        assert!(!scratch.text(&["context", "s", "--format", "anthropic"]).contains("private notes"));
    }
}

#[test]
fn history_that_claude_code_copied_into_another_file_is_counted_once() {
    let more = claude(
        "assistant",
        "new",
        "",
        json!({"id": "m9", "content": "more", "usage": {"output_tokens": 1000}}),
    );
    let more = jsonl([with(more, json!({"sessionId": "copy", "timestamp": "2026-03-09T00:00:00Z"}))]);
    let under_new_id = CLAUDE_CODE.replace("\"sessionId\":\"shop\"", "\"sessionId\":\"copy\"");
    for copied in [CLAUDE_CODE, &under_new_id] {
        for runs in [&["in"][..], &["in/shop.jsonl", "in/copy.jsonl"]] {
            let scratch = Scratch::new();
            scratch.write("in/shop.jsonl", CLAUDE_CODE);
            scratch.write("in/copy.jsonl", format!("{copied}{more}"));
            runs.iter().for_each(|path| _ = scratch.text(&["import", path]));
            let copy = &scratch.json(&["stats", "copy"])["sessions"][0];
            assert_eq!(
                (counts(&copy["own"]), counts(&copy["inherited"])),
                ([0, 0, 1000, 0, 0], CLAUDE_CODE_COUNTS)
            );
            assert_eq!(parent(&scratch, "copy")["session_id"], "shop");
        }
    }
}

#[test]
fn a_codex_fork_owns_only_the_turns_from_its_id_on() {
    let meta = json!({"type": "session_meta", "payload": {"id": "0199-c", "forked_from_id": "0199-a"}});
    let own = [
        json!({"type": "event_msg", "payload": {"type": "task_started", "turn_id": "0199-d"}}),
        json!({"type": "response_item", "payload": {"type": "function_call", "call_id": "k9", "name": "shell"}}),
    ];
    let scratch = Scratch::importing(format!("{meta}\n{CODEX}{}", jsonl(own)));
    let fork = &scratch.json(&["stats"])["sessions"][0];
    assert_eq!((counts(&fork["own"]), counts(&fork["inherited"])), ([1, 0, 0, 0, 0], CODEX_COUNTS));
    assert_eq!(parent(&scratch, "0199-c")["session_id"], "0199-a");
}

#[test]
fn trajectories_that_share_an_id_stay_apart_and_are_linked_by_path() {
    let trajectory = |message, next| {
        let steps = [json!({"source": "user", "message": message})];
        json!({"schema_version": "ATIF-v1.7", "session_id": "run", "steps": steps, "continued_trajectory_ref": next})
    };
    let scratch = Scratch::new();
    scratch.write("in/z.json", trajectory("the first part", "a.json").to_string());
    scratch.write("in/a.json", trajectory("then", "../outside.json").to_string());
    scratch.write("outside.json", ATIF);
    scratch.text(&["import", "in"]);
    assert_eq!(
        (scratch.session_ids(), parent(&scratch, "run-2")),
        (json!(["run", "run-2"]), json!({"session_id": "run"}))
    );
    assert_eq!(scratch.json(&["state", "run"])["title"], "The first part");
}
