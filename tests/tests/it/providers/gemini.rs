use super::*;

fn response(finish_reason: &str, parts: Value) -> Value {
    json!({
        "responseId": "a",
        "modelVersion": "m",
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish_reason}],
        "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 4, "thoughtsTokenCount": 20, "totalTokenCount": 33},
    })
}

pub(super) fn signed_calls() -> Value {
    let parts = json!([
        {"text": "Hm.", "thought": true},
        {"functionCall": {"name": "read", "args": {"file": "a"}}, "thoughtSignature": "c2ln"},
        {"functionCall": {"name": "read", "args": {"file": "b"}}},
    ]);
    response("STOP", parts)
}

#[test]
fn signed_calls_go_back_as_they_came_with_their_responses_in_order() {
    let mut host = Host::new(Format::Gemini);
    let usage = host.receive(signed_calls()).usage.unwrap();
    assert_eq!((usage.input_tokens, usage.output_tokens, usage.reasoning_tokens), (9, 24, 20));
    assert_eq!(host.run_calls().len(), 2);
    let contents = host.messages();
    assert_eq!(contents[1], signed_calls()["candidates"][0]["content"]);
    let answer = json!({"functionResponse": {"name": "read", "response": {"output": "ok"}}});
    assert_eq!(contents[2], json!({"role": "user", "parts": [answer, answer]}));
    for format in [Format::Anthropic, Format::OpenaiChat, Format::OpenaiResponses] {
        assert!(!host.request_for(format).to_string().contains("c2ln"));
    }
}

#[test]
fn another_models_call_gets_the_signature_that_stands_for_none() {
    let mut host = Host::new(Format::OpenaiChat);
    host.receive(chat::calling(json!({}), "c"));
    let part = &host.request_for(Format::Gemini)["contents"][1]["parts"][0];
    assert_eq!(part["thoughtSignature"], "skip_thought_signature_validator");
}

#[test]
fn a_blocked_prompt_or_a_filtered_reply_ends_the_turn_and_a_malformed_call_does_not() {
    let ends_turn = |response: Value| Host::new(Format::Gemini).receive(response).ends_turn();
    assert!(ends_turn(json!({"promptFeedback": {"blockReason": "SAFETY"}})));
    assert!(ends_turn(json!({"candidates": [{"finishReason": "SAFETY"}]})));
    assert!(!ends_turn(response("MALFORMED_FUNCTION_CALL", json!([]))));
}

#[test]
fn calls_without_ids_run_in_every_reply_of_a_turn() {
    let mut host = Host::new(Format::Gemini);
    for _ in 0..3 {
        host.receive(signed_calls());
        assert_eq!(host.run_calls().len(), 2);
    }
    assert_eq!(host.messages().len(), 7);
}
