//! What imported records become.

use serde_json::{Value, json};

use crate::support::*;

fn prompt(uuid: &str, parent: &str, text: &str) -> Value {
    claude("user", uuid, parent, json!({"content": text}))
}

fn reply(uuid: &str, parent: &str, id: &str, block: Value, output_tokens: u64) -> Value {
    claude(
        "assistant",
        uuid,
        parent,
        json!({"id": id, "content": [block], "usage": {"output_tokens": output_tokens}}),
    )
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// A call and its result.
fn call(id: &str, name: &str, input: Value, output: &str, is_error: bool) -> [Value; 2] {
    let result = json!({"type": "tool_result", "tool_use_id": id, "content": output, "is_error": is_error});
    [
        reply(
            &format!("{id}-use"),
            "",
            id,
            json!({"type": "tool_use", "id": id, "name": name, "input": input}),
            1,
        ),
        claude("user", &format!("{id}-result"), "", json!({"content": [result]})),
    ]
}

fn codex(kind: &str, payload: Value) -> Value {
    json!({"timestamp": "2026-03-02T10:00:00Z", "type": kind, "payload": payload})
}

fn context(scratch: &Scratch, session: &str, format: &str) -> String {
    scratch.text(&["context", session, "--format", format])
}

#[test]
fn claude_code_gives_turns_tasks_a_goal_and_a_denial() {
    let scratch = Scratch::importing(CLAUDE_CODE);
    let state = scratch.json(&["state", "shop"]);
    assert_eq!(
        (&state["title"], &state["source_mode"]),
        (&json!("Fix the cart total"), &json!("acceptEdits"))
    );
    assert_eq!(
        (&state["goal"]["objective"], &state["goal"]["status"]),
        (&json!("The cart tests pass"), &json!("complete"))
    );
    let tasks = state["tasks"].as_array().unwrap();
    assert_eq!(
        (column(tasks, "title"), column(tasks, "status")),
        (json!(["Find the bug"]), json!(["completed"]))
    );
    assert_eq!(
        column(state["turns"].as_array().unwrap(), "status"),
        json!(["canceled", "completed", "completed"])
    );
    assert_eq!(
        scratch.payloads("shop", "call_authorized"),
        [json!({"call_id": "c3", "verdict": "deny", "basis": "reported", "reason": "the user refused it"})]
    );
    assert_eq!(
        scratch.payloads("shop", "source_record").last().unwrap()["raw"],
        CLAUDE_CODE.lines().last().unwrap()
    );

    let compacted = context(&scratch, "shop", "anthropic");
    assert!(
        compacted.contains("now rounded")
            && compacted.contains("Fixed.")
            && !compacted.contains("cart::total")
    );
    let turn_end = state["turns"][0]["last_seq"].to_string();
    assert_contains(
        &scratch.text(&["context", "shop", "--format", "anthropic", "--at", &turn_end]),
        &["c2ln"],
    );
}

#[test]
fn an_imported_session_can_be_forked_before_and_after_each_turn() {
    let scratch = Scratch::importing(CLAUDE_CODE);
    for turn in scratch.json(&["state", "shop"])["turns"].as_array().unwrap() {
        for at in [turn["first_seq"].as_u64().unwrap() - 1, turn["last_seq"].as_u64().unwrap()] {
            scratch.text(&["fork", "shop", "--at", &at.to_string()]);
        }
    }
}

#[test]
fn codex_content_is_taken_once_with_its_outcomes() {
    let scratch = Scratch::importing(CODEX);
    assert_eq!(column(&scratch.payloads("0199-a", "user_message"), "origin"), json!(["injected", "human"]));
    let results = scratch.payloads("0199-a", "tool_exec_end");
    assert_eq!(column(&results, "succeeded"), json!([true, false, false]));
    assert_eq!((&results[1]["exit_code"], &results[2]["disposition"]), (&json!(2), &json!("denied")));
    assert_eq!(scratch.json(&["state", "0199-a"])["tasks"][0]["status"], "in_progress");
    assert!(context(&scratch, "0199-a", "openai-responses").contains("ZW5j"));
    assert!(!context(&scratch, "0199-a", "anthropic").contains("ZW5j"));
}

#[test]
fn where_codex_has_prompt_events_they_decide_what_a_person_typed() {
    let item = |text| {
        codex("response_item", json!({"type": "message", "role": "user", "content": [{"text": text}]}))
    };
    let event = codex("event_msg", json!({"type": "user_message"}));
    let other = codex("event_msg", json!({"type": "token_count"}));
    let more = [
        item("A hook's note"),
        item("<my_xml>typed</my_xml>"),
        event.clone(),
        item("A warning"),
        other.clone(),
        event,
        item("typed"),
        other,
    ];
    let messages = Scratch::importing(CODEX.to_owned() + &jsonl(more)).payloads("0199-a", "user_message");
    assert_eq!(column(&messages[2..], "origin"), json!(["injected", "human", "injected", "human"]));
}

#[test]
fn the_old_codex_layout_starts_a_turn_at_each_prompt() {
    let message = |text| json!({"type": "message", "role": "user", "content": [{"text": text}]});
    let scratch = Scratch::importing(jsonl([
        json!({"id": "old", "timestamp": "2025-08-01T08:00:00Z", "instructions": null}),
        json!({"record_type": "state"}),
        message("<environment_context><cwd>/old</cwd></environment_context>"),
        message("one"),
        json!({"type": "local_shell_call", "call_id": "k", "action": {"command": ["ls"]}}),
        message("two"),
    ]));
    let state = scratch.json(&["state", "old"]);
    assert_eq!((&state["workspace_root"], state["turns"].as_array().unwrap().len()), (&json!("/old"), 2));
    assert!(scratch.lines(&["log", "old"]).iter().all(|event| event["time"] == "2025-08-01T08:00:00Z"));
}

#[test]
fn codex_goals_follow_their_events_and_a_long_objective_is_shortened() {
    let objective = "é".repeat(4001);
    let update = |status, used| {
        let goal = json!({"objective": objective, "status": status, "tokenBudget": 100, "tokensUsed": used});
        codex("event_msg", json!({"type": "thread_goal_updated", "goal": goal}))
    };
    let scratch =
        Scratch::importing(CODEX.to_owned() + &jsonl([update("active", 10), update("budgetLimited", 120)]));
    let goal = &scratch.json(&["state", "0199-a"])["goal"];
    assert_eq!((&goal["status"], &goal["tokens_used"]), (&json!("budget_limited"), &json!(120)));
    assert_eq!(goal["objective"].as_str().unwrap().chars().count(), 4000);
    assert_contains(&scratch.text(&["log", "0199-a", "--json"]), &[&objective]);
}

#[test]
fn a_codex_rollback_takes_turns_out_of_the_context() {
    let more = jsonl([
        codex("event_msg", json!({"type": "task_started", "turn_id": "0199-c"})),
        codex(
            "response_item",
            json!({"type": "message", "role": "user", "content": [{"text": "regretted"}]}),
        ),
        codex("event_msg", json!({"type": "user_message", "message": "regretted"})),
        codex("event_msg", json!({"type": "thread_rolled_back", "num_turns": 1})),
    ]);
    let context = context(&Scratch::importing(CODEX.to_owned() + &more), "0199-a", "openai-chat");
    assert!(context.contains("as you asked") && !context.contains("regretted"), "{context}");
}

#[test]
fn a_task_changes_only_if_its_call_succeeded() {
    let calls = [
        call("a", "TaskCreate", json!({"subject": "One"}), "Task #1 created successfully", false),
        call("b", "TaskCreate", json!({"subject": "Two"}), "Task #2 created successfully", false),
        call("c", "TaskUpdate", json!({"taskId": "1", "status": "completed"}), "no", true),
        call("d", "TaskUpdate", json!({"taskId": "2", "status": "deleted"}), "ok", false),
        call("e", "TaskCreate", json!({"subject": "Three"}), "Task #2 created successfully", false),
        call("f", "TaskUpdate", json!({"taskId": "2", "status": "in_progress", "subject": "3"}), "ok", false),
    ];
    let state = Scratch::importing(jsonl(calls.concat())).json(&["state", "s"]);
    let tasks = state["tasks"].as_array().unwrap();
    assert_eq!(
        (column(tasks, "title"), column(tasks, "status")),
        (json!(["One", "3"]), json!(["pending", "in_progress"]))
    );
}

#[test]
fn a_record_whose_events_are_refused_is_kept_and_the_rest_goes_on() {
    let calls = [
        call("a", "TaskCreate", json!({"subject": " "}), "Task #1 created successfully", false),
        call("b", "Bash", json!({}), "fine", false),
    ];
    let scratch = Scratch::importing(jsonl(calls.concat()));
    assert_eq!(scratch.payloads("s", "tool_exec_end").len(), 2);
    assert_eq!(column(&scratch.payloads("s", "source_record"), "raw"), json!([calls[0][1].to_string()]));
}

#[test]
fn a_prompt_sent_again_replaces_its_branch_but_both_are_counted() {
    let scratch = Scratch::importing(jsonl([
        prompt("p1", "", "first"),
        reply("a1", "p1", "m1", text("kept"), 1),
        prompt("p2", "a1", "abandoned"),
        reply("a2", "p2", "m2", text("abandoned too"), 10),
        prompt("p3", "a1", "instead"),
    ]));
    let context = context(&scratch, "s", "openai-chat");
    assert!(
        context.contains("kept") && context.contains("instead") && !context.contains("abandoned"),
        "{context}"
    );
    assert_eq!(scratch.total(), [0, 0, 11, 0, 0]);
}

#[test]
fn usage_that_grows_long_after_its_first_line_is_counted_once() {
    for between in [254, 255, 256, 300] {
        let others = (0..between).map(|n| reply(&format!("u{n}"), "", &format!("m{n}"), text("x"), 1));
        let [first, second, third] =
            [5, 7, 9].map(|tokens| reply(&format!("a{tokens}"), "", "m", text("x"), tokens));
        let scratch = Scratch::importing(jsonl([first].into_iter().chain(others).chain([second, third])));
        assert_eq!(scratch.total(), [0, 0, between + 9, 0, 0]);
    }
}

#[test]
fn repeated_records_and_odd_types_do_not_change_the_counts() {
    let odd = claude(
        "assistant",
        "odd",
        "",
        json!({"id": 7, "content": [3, null], "usage": {"output_tokens": "many"}}),
    );
    let scratch = Scratch::importing(format!("{CLAUDE_CODE}{odd}\n{CLAUDE_CODE}"));
    assert_eq!(scratch.total(), CLAUDE_CODE_COUNTS);
    assert_eq!(scratch.payloads("shop", "user_message").len(), 2);
}

#[test]
fn atif_calls_with_one_id_and_one_result_are_all_counted_and_closed() {
    let scratch =
        Scratch::importing(ATIF.replace("\"step_id\": 3,", "\"step_id\": 3, \"score\": -Infinity,"));
    assert_eq!(scratch.total(), ATIF_COUNTS);
    assert_eq!(
        column(scratch.json(&["state", "tidy"])["open_calls"].as_array().unwrap(), "call_id"),
        json!(["a"])
    );
    assert_eq!(counts(&scratch.json(&["stats", "tidy"])["sessions"][0]["inherited"]), [1, 0, 0, 0, 0]);
}

#[test]
fn a_call_without_a_result_may_have_run() {
    let [unanswered, _] = call("c1", "Bash", json!({"command": "make deploy"}), "", false);
    let scratch = Scratch::importing(jsonl([prompt("u1", "", "Deploy"), unanswered]));
    let ids = scratch.session_ids();
    let session = ids[0].as_str().unwrap();
    assert_eq!(scratch.json(&["state", session])["open_calls"][0]["phase"], "outcome_unknown");
    assert_contains(&context(&scratch, session, "anthropic"), &["its outcome is unknown"]);
}
