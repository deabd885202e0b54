use sessionlog::context::Cache;
use sessionlog::goals::Budget;

use super::*;

fn response(stop_reason: &str, content: Value) -> Value {
    let usage = json!({"input_tokens": 8, "output_tokens": 3});
    let id = format!("msg_{:.8}", sessionlog::Sha256::of(content.to_string()));
    json!({"id": id, "model": "big", "stop_reason": stop_reason, "content": content, "usage": usage})
}

fn call(id: &str) -> Value {
    json!({"type": "tool_use", "id": id, "name": "edit", "input": {"file": "a.rs"}})
}

fn thinking(signature: &str) -> Value {
    json!({"type": "thinking", "thinking": "Hm.", "signature": signature})
}

fn search() -> Value {
    json!({"type": "server_tool_use", "id": "srvtoolu_s", "name": "web_search", "input": {"query": "rust"}})
}

fn found() -> Value {
    let result = json!({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_s", "content": []});
    response("end_turn", json!([result, {"type": "text", "text": "Nothing."}]))
}

pub(super) fn server_and_host_calls() -> Value {
    response("tool_use", json!([thinking("s"), search(), call("toolu_a")]))
}

#[test]
fn a_call_in_a_reply_that_was_cut_off_or_failed_its_schema_never_runs() {
    for reason in ["max_tokens", "model_context_window_exceeded", "schema_enforcement_failed"] {
        let mut host = Host::new(Format::Anthropic);
        host.receive(response(reason, json!([call("toolu_a")])));
        assert_eq!(host.run_calls(), [""; 0], "{reason}");
        assert_eq!(host.messages()[2]["content"][0]["is_error"], true);
    }
}

#[test]
fn what_a_model_did_before_a_fallback_neither_runs_nor_goes_back() {
    let fallback = json!({"type": "fallback", "from": {"model": "big"}, "to": {"model": "small"}});
    let mut host = Host::new(Format::Anthropic);
    host.receive(response(
        "tool_use",
        json!([thinking("1"), call("old"), fallback, thinking("2"), call("new")]),
    ));
    assert_eq!(host.run_calls(), ["new"]);
    assert_eq!(host.messages()[1]["content"], json!([fallback, thinking("2"), call("new")]));
}

#[test]
fn a_paused_reply_ends_the_next_request_and_is_joined_by_its_result() {
    let mut host = Host::new(Format::Anthropic);
    host.session.ensure_goal("Look it up", Budget::default()).unwrap();
    assert!(!host.receive(response("pause_turn", json!([search()]))).ends_turn());
    assert!(host.session.should_continue());
    assert_eq!(host.messages().last().unwrap(), &json!({"role": "assistant", "content": [search()]}));
    host.receive(found());
    let messages = host.messages();
    assert_eq!((&messages[1]["content"], &messages[2]["content"]), (&json!([search()]), &found()["content"]));
}

#[test]
fn a_running_server_call_is_followed_by_results_only_and_outlasts_an_empty_reply() {
    let mut host = Host::new(Format::Anthropic);
    host.session.ensure_goal("Look it up", Budget::default()).unwrap();
    host.receive(server_and_host_calls());
    assert_eq!(host.run_calls(), ["toolu_a"]);
    let messages = host.messages();
    assert_eq!(messages[1]["content"], server_and_host_calls()["content"]);
    assert_eq!((messages.len(), types(&messages[2]["content"])), (3, vec!["tool_result"]));
    host.receive(response("interrupted", json!([])));
    assert_eq!(host.messages(), messages);
    host.receive(found());
    assert_eq!(host.messages()[..3], messages);
}

#[test]
fn a_users_message_ends_a_running_server_call_and_leaves_the_result_alone() {
    let mut host = Host::new(Format::Anthropic);
    host.receive(server_and_host_calls());
    host.run_calls();
    host.session.user_message("Stop").unwrap();
    let messages = host.messages();
    assert_eq!(types(&messages[1]["content"]), ["thinking", "tool_use"]);
    assert_eq!([&messages[2]["content"][0]["content"], &messages[2]["content"][1]["text"]], ["ok", "Stop"]);
}

#[test]
fn a_sentence_that_citations_split_keeps_its_spaces() {
    let cited = |text: &str| json!({"type": "text", "text": text, "citations": [{"type": "char_location"}]});
    let mut host = Host::new(Format::Anthropic);
    host.receive(response(
        "end_turn",
        json!([cited("One"), {"type": "text", "text": " "}, cited("two"), {"type": "text", "text": "."}]),
    ));
    assert_eq!(host.messages()[1]["content"][1], cited(" two"));
    assert_eq!(host.request_for(Format::OpenaiChat)["messages"][1]["content"], "One two.");
}

#[test]
fn code_that_waits_for_the_host_goes_on_in_its_container() {
    let code = json!({"type": "server_tool_use", "id": "srvtoolu_c", "name": "code_execution", "input": {}});
    let mut called = call("toolu_a");
    called["caller"] = json!({"type": "code_execution_20260120", "tool_id": "srvtoolu_c"});
    let mut reply = response("tool_use", json!([code, called]));
    reply["container"] = json!({"id": "box"});
    let mut host = Host::new(Format::Anthropic);
    host.receive(reply);
    host.run_calls();
    let request = host.request();
    assert_eq!(
        (&request["container"], &request["messages"][1]["content"]),
        (&json!("box"), &json!([code, called]))
    );
}

#[test]
fn the_turn_goes_on_after_a_compaction_and_a_signed_one_replaces_what_it_summarises() {
    let unsigned = json!({"type": "compaction", "content": "So far."});
    let signed = json!({"type": "compaction", "content": "So far.", "signature": "s"});
    for (block, position) in [(unsigned, 1), (signed, 0)] {
        let mut host = Host::new(Format::Anthropic);
        host.receive(response("compaction", json!([block])));
        assert!(host.session.should_continue());
        let messages = host.messages();
        assert_eq!((messages.len(), &messages[position]["content"]), (position + 2, &json!([block])));
    }
}

#[test]
fn usage_counts_every_iteration_and_the_thinking() {
    let mut reply = response("end_turn", json!([{"type": "text", "text": "Done"}]));
    reply["usage"] = json!({
        "input_tokens": 70, "output_tokens": 9, "output_tokens_details": {"thinking_tokens": 4},
        "iterations": [
            {"type": "compaction", "input_tokens": 9000, "output_tokens": 100},
            {"type": "message", "input_tokens": 70, "output_tokens": 9},
        ],
    });
    let mut host = Host::new(Format::Anthropic);
    assert_eq!(host.receive(reply).usage.unwrap().reasoning_tokens, 4);
    assert_eq!(host.session.state().usage.own.total_tokens, 9179);
}

#[test]
fn a_long_tool_name_goes_back_unchanged() {
    let mut long = call("toolu_a");
    long["name"] = "n".repeat(100).into();
    let mut host = Host::new(Format::Anthropic);
    host.receive(response("tool_use", json!([long])));
    assert_eq!(host.messages()[1]["content"][0], long);
}

#[test]
fn an_image_goes_by_its_bytes_and_one_that_would_be_refused_becomes_a_note() {
    let sent = |output: Output| {
        let mut host = Host::new(Format::Anthropic);
        host.receive(response("tool_use", json!([call("toolu_a")])));
        host.run_calls_with(&output);
        host.messages()[2]["content"][0]["content"].clone()
    };
    let mislabelled = sent(Output::success("ok").image("image/jpeg", png(2, 2)));
    assert_eq!(mislabelled[1]["source"]["media_type"], "image/png");
    let tall = sent(Output::success("ok").image("image/png", png(1, 8001)));
    assert!(tall.as_str().unwrap().contains("1 by 8001 pixels"), "{tall}");
}

#[test]
fn a_result_over_the_limit_is_sent_as_its_head_and_tail() {
    let mut host = Host::new(Api::new(Format::Anthropic).max_result_bytes(9));
    host.receive(response("tool_use", json!([call("toolu_a")])));
    host.run_calls_with(&Output::success("abcé-the-middle-éxyz"));
    let sent = &host.messages()[2]["content"][0]["content"];
    assert_eq!(sent, "abc\n[16 of this result's 22 bytes are left out here]\nxyz");
}

#[test]
fn cache_marks_stand_on_the_preamble_and_at_the_ends_of_the_last_two_requests() {
    let mut host = Host::new(Format::Anthropic);
    for id in ["toolu_a", "toolu_b"] {
        host.receive(response("tool_use", json!([call(id)])));
        host.run_calls();
    }
    let context = host.session.context().unwrap().with_instructions("Be brief.");
    let request = json!(context.render(Api::new(Format::Anthropic).cache(Cache::OneHour)));
    let mark = json!({"type": "ephemeral", "ttl": "1h"});
    let marked = |message: &Value| message["content"][0]["cache_control"] == mark;
    let marks: Vec<_> = messages_of(Format::Anthropic, &request).iter().map(marked).collect();
    assert_eq!(
        (marks, &request["system"][0]["cache_control"]),
        (vec![false, false, true, false, true], &mark)
    );
}

#[test]
fn half_of_an_emoji_does_not_lose_the_text_in_any_format() {
    let responses = [
        r#"{"content": [{"type": "text", "text": "Hi \ud83d"}]}"#,
        r#"{"choices": [{"message": {"content": "Hi \ud83d"}}]}"#,
        r#"{"output": [{"type": "message", "content": [{"type": "output_text", "text": "Hi \ud83d"}]}]}"#,
        r#"{"candidates": [{"content": {"parts": [{"text": "Hi \ud83d"}]}}]}"#,
    ];
    for (format, response) in Format::ALL.iter().zip(responses) {
        assert_eq!(ModelReply::parse(*format, response).unwrap().reply.blocks[0].text, "Hi \u{fffd}");
    }
}

#[test]
fn a_refusal_stops_the_loop_even_under_a_goal() {
    let mut host = Host::new(Format::Anthropic);
    host.session.ensure_goal("Do it", Budget::default()).unwrap();
    host.receive(response("refusal", json!([])));
    assert!(!host.session.should_continue());
}
