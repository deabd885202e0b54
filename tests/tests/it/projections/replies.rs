//! A provider's reply is recorded as it came, and goes back the same.

use serde_json::{Value, json};
use sessionlog_projections::calls::ToolExecEnd;
use sessionlog_projections::context::{Context, ModelReply};
use sessionlog_projections::history::*;
use sessionlog_projections::testkit::given;
use sessionlog_projections::turns::{Part, PartKind, UserMessage};
use sessionlog_projections::*;

use super::context::{Stored, requests};

/// The requests after "Go" at sequence 1, the reply at 2, and these.
fn sent_after(reply: &ModelReply, later: Vec<Payload>) -> [Value; 3] {
    let payloads = [UserMessage::new("Go").into(), reply.reply.clone().into()].into_iter().chain(later);
    let mut sent = None;
    given(payloads.map(|payload| Draft::new(payload).turn("t"))).then(|history: &History| {
        let Ok(context) = Context::of_history(history, &mut Stored::default());
        sent = Some(requests(&context));
    });
    sent.unwrap()
}

fn anthropic_content() -> Value {
    json!([
        {"type": "thinking", "thinking": "", "signature": "c2ln"},
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "x"}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
        {"type": "text", "text": "Found it.", "citations": [{"type": "web_search_result_location", "url": "u"}]},
        {"type": "tool_use", "id": "toolu_1", "name": "shot", "input": {"zoom": 2}},
    ])
}

fn anthropic_reply() -> ModelReply {
    let usage = json!({"input_tokens": 3, "cache_read_input_tokens": 40, "cache_creation_input_tokens": 7, "output_tokens": 5});
    let body = json!({"id": "msg_1", "model": "m", "stop_reason": "tool_use", "content": anthropic_content(), "usage": usage});
    ModelReply::from_anthropic(&body.to_string()).unwrap()
}

fn responses_output() -> Value {
    json!([
        {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Hm"}], "encrypted_content": "ZW5j"},
        {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "read", "arguments": "{\"b\": 1, \"a\": 2}"},
    ])
}

fn responses_reply() -> ModelReply {
    let usage =
        json!({"input_tokens": 50, "input_tokens_details": {"cached_tokens": 40}, "output_tokens": 5});
    let body = json!({"id": "resp_1", "status": "completed", "error": null, "output": responses_output(), "usage": usage});
    ModelReply::from_openai_responses(&body.to_string()).unwrap()
}

#[test]
fn anthropic_gets_its_blocks_back_and_nobody_else_gets_its_reasoning() {
    let reply = anthropic_reply();
    let usage = reply.usage.as_ref().unwrap();
    assert_eq!((usage.input_tokens, usage.cache_write_input_tokens, usage.goal_tokens()), (50, 7, 15));
    let [anthropic, chat, responses] = sent_after(&reply, vec![]);
    assert_eq!(anthropic["messages"][1]["content"], anthropic_content());
    assert!(anthropic["messages"][2]["content"][0]["content"].as_str().unwrap().contains("never started"));
    assert!(!format!("{chat}{responses}").contains("c2ln"));
}

#[test]
fn openai_gets_its_items_back_and_nobody_else_gets_its_reasoning() {
    let reply = responses_reply();
    assert_eq!(
        reply.usage.as_ref().map(|usage| (usage.input_tokens, usage.cache_read_input_tokens)),
        Some((50, 40))
    );
    let [anthropic, chat, responses] = sent_after(&reply, vec![]);
    assert_eq!(responses["input"].as_array().unwrap()[1..3], responses_output().as_array().unwrap()[..]);
    assert!(!format!("{anthropic}{chat}").contains("ZW5j"));
}

#[test]
fn an_edit_drops_signed_reasoning_and_the_item_id_that_depends_on_it() {
    let edit = || {
        vec![AssistantMessageEdited::new(Seq(2), [Edit::new(EditOp::AppendContent).content("More")]).into()]
    };
    let [anthropic, ..] = sent_after(&anthropic_reply(), edit());
    assert!(!anthropic.to_string().contains("c2ln") && anthropic.to_string().contains("Found it.\\n\\nMore"));
    let responses = sent_after(&responses_reply(), edit())[2].to_string();
    assert!(!responses.contains("rs_1") && !responses.contains("fc_1") && responses.contains("call_1"));
}

#[test]
fn an_image_in_a_result_stays_there_except_in_chat_completions() {
    let image = Part::new(PartKind::Image).media_type("image/png").blob(artifacts::BlobRef::new("out/0", 4));
    let [anthropic, chat, responses] =
        sent_after(&anthropic_reply(), vec![ToolExecEnd::new("toolu_1", "shot").parts([image]).into()]);
    assert_eq!(
        anthropic["messages"][2]["content"][0]["content"][0]["source"]["data"],
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB"
    );
    assert_eq!(chat["messages"][2]["role"], "tool");
    assert_eq!(
        chat["messages"][3]["content"][0]["image_url"]["url"],
        "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB"
    );
    assert_eq!(responses["input"][3]["output"][1]["type"], "input_image");
}

#[test]
fn a_purged_output_becomes_a_notice_and_an_excluded_one_is_not_sent() {
    let result = || {
        ToolExecEnd::new("toolu_1", "shot").output("secret").output_blob(artifacts::BlobRef::new("gone", 9))
    };
    let [purged, ..] = sent_after(&anthropic_reply(), vec![result().into()]);
    assert_eq!(purged["messages"][2]["content"][0]["content"], "secret\n[9 bytes of content were purged]");
    let excluded = sent_after(
        &anthropic_reply(),
        vec![result().into(), ContextItemExcluded::new(Seq(3), "leak").into()],
    );
    assert!(!json!(excluded).to_string().contains("secret"));
}

#[test]
fn a_chat_reply_survives_missing_and_repeated_ids_and_broken_arguments() {
    let call =
        |id: &str| json!({"id": id, "type": "function", "function": {"name": "f", "arguments": "{oops"}});
    let message = json!({"role": "assistant", "content": null, "tool_calls": [call("a"), call("a"), call(""), call("x.y:0")]});
    let reply =
        ModelReply::from_openai_chat(&json!({"id": "r", "choices": [{"message": message}]}).to_string())
            .unwrap();
    let [_, chat, _] = sent_after(&reply, vec![]);
    let calls = chat["messages"][1]["tool_calls"].as_array().unwrap();
    assert_eq!((calls.len(), &calls[0]["id"]), (4, &json!("a")));
    assert_eq!(calls[3]["function"]["arguments"], r#"{"input":"{oops"}"#);
    assert_eq!(
        sent_after(&reply, vec![UserMessage::new("More").into()])[1]["messages"][1],
        chat["messages"][1]
    );
}

#[test]
fn an_error_or_another_format_is_refused_with_its_cause() {
    let error =
        ModelReply::from_anthropic(r#"{"type":"error","error":{"message":"Overloaded"}}"#).unwrap_err();
    assert!(error.message.contains("Overloaded"));
    assert!(ModelReply::from_openai_chat(r#"{"content":[]}"#).unwrap_err().message.contains("choices"));
    assert!(ModelReply::from_openai_responses("<html>").unwrap_err().message.contains("no JSON"));
}
