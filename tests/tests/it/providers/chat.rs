use sessionlog::goals::Budget;
use sessionlog::replies::BlockKind;

use super::*;

fn vendor(name: &str) -> Api {
    Api::new(Format::OpenaiChat).vendor(name)
}

fn response(finish_reason: &str, message: Value) -> Value {
    json!({"id": "chat-a", "model": "m", "choices": [{"finish_reason": finish_reason, "message": message}]})
}

/// A response whose message has these fields and one call.
pub(super) fn calling(mut fields: Value, id: &str) -> Value {
    fields["tool_calls"] =
        json!([{"id": id, "type": "function", "function": {"name": "edit", "arguments": "{}"}}]);
    response("tool_calls", fields)
}

#[test]
fn reasoning_goes_back_to_the_vendor_that_gave_it_and_to_no_other() {
    let details = json!([{"type": "reasoning.encrypted", "data": "SECRET", "index": 0}]);
    let cases = [
        ("deepseek", "reasoning_content", json!("SECRET")),
        ("kimi", "reasoning_content", json!("SECRET")),
        ("vllm", "reasoning_content", json!("SECRET")),
        ("groq", "reasoning", json!("SECRET")),
        ("ollama", "reasoning", json!("SECRET")),
        ("openrouter", "reasoning_details", details),
        ("a server with no profile", "reasoning", json!("SECRET")),
    ];
    for (name, key, value) in cases {
        let mut host = Host::new(vendor(name));
        assert_eq!(
            host.receive(calling(json!({key: value}), "c")).reply.blocks[0].kind,
            BlockKind::Reasoning
        );
        host.run_calls();
        assert_eq!(host.messages()[1][key], value, "{name}");
        for other in Api::known_vendors().filter(|other| *other != name) {
            assert!(!host.request_for(vendor(other)).to_string().contains("SECRET"), "{name} to {other}");
        }
    }
}

#[test]
fn a_server_that_was_not_named_gets_back_what_it_sent() {
    let mut host = Host::new(Format::OpenaiChat);
    host.receive(calling(json!({"reasoning_content": "Hm."}), "functions.edit:0"));
    let message = &host.messages()[1];
    assert_eq!(
        (&message["reasoning_content"], &message["tool_calls"][0]["id"]),
        (&json!("Hm."), &json!("functions.edit:0"))
    );
    assert_eq!(host.request_for(vendor("openai"))["messages"][1].get("reasoning_content"), None);
}

#[test]
fn another_models_call_is_given_what_each_vendor_insists_on() {
    let mut host = Host::new(vendor("openai"));
    host.receive(calling(json!({}), "call_abc"));
    host.run_calls();
    host.session.user_message("And?").unwrap();

    assert!(host.request_for(vendor("deepseek"))["messages"][1]["reasoning_content"].is_string());
    assert_eq!(host.request_for(vendor("kimi"))["messages"][2]["tool_call_id"], "functions.edit:0");
    let google = host.request_for(vendor("gemini"));
    assert!(
        google["messages"][1]["tool_calls"][0]["extra_content"]["google"]["thought_signature"].is_string()
    );

    let mistral = host.request_for(vendor("mistral"));
    let roles: Vec<_> = messages_of(Format::OpenaiChat, &mistral).iter().map(|it| &it["role"]).collect();
    assert_eq!(roles, ["user", "assistant", "tool", "assistant", "user"]);
    assert_eq!(mistral["messages"][2]["tool_call_id"].as_str().unwrap().len(), 9);
}

#[test]
fn content_that_is_a_list_is_recorded_and_goes_back() {
    let content = json!([
        {"type": "thinking", "thinking": [{"type": "text", "text": "2 + 3"}]},
        {"type": "text", "text": "Five."},
    ]);
    let mut host = Host::new(vendor("mistral"));
    let blocks = host.receive(response("stop", json!({"content": content}))).reply.blocks;
    assert_eq!([&blocks[0].text, &blocks[1].text], ["2 + 3", "Five."]);
    assert_eq!(host.messages()[1]["content"], content);
    assert_eq!(host.request_for(vendor("openai"))["messages"][1]["content"], "Five.");
}

#[test]
fn geminis_signature_goes_back_and_its_hidden_thinking_is_charged() {
    let signature = json!({"google": {"thought_signature": "s"}});
    let mut reply = calling(json!({}), "c");
    reply["choices"][0]["message"]["tool_calls"][0]["extra_content"] = signature.clone();
    reply["usage"] = json!({"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 325});
    let mut host = Host::new(vendor("google"));
    host.session.ensure_goal("Edit", Budget::default()).unwrap();
    host.receive(reply);
    assert_eq!(host.session.state().goal().unwrap().tokens_used, 325);
    let messages = host.messages();
    let message = messages.iter().find(|message| message["role"] == "assistant").unwrap();
    assert_eq!(message["tool_calls"][0]["extra_content"], signature);
}

#[test]
fn a_call_in_the_old_form_is_a_call() {
    let mut host = Host::new(Format::OpenaiChat);
    host.receive(response("function_call", json!({"function_call": {"name": "edit", "arguments": "{}"}})));
    assert_eq!(host.run_calls().len(), 1);
}

#[test]
fn an_error_inside_a_choice_is_no_reply() {
    let mut failed = response("error", json!({"content": "Half"}));
    assert!(ModelReply::from_openai_chat(&failed.to_string()).is_err());
    failed["choices"][0]["error"] = json!({"message": "gone away"});
    assert!(ModelReply::from_openai_chat(&failed.to_string()).unwrap_err().message.contains("gone away"));
}

#[test]
fn images_past_a_vendors_limits_for_a_request_become_notes() {
    let large = [png(1, 1), vec![0; 2 << 20]].concat();
    for (image, expected) in [(png(1, 1), 5), (large, 1)] {
        let mut host = Host::new(vendor("groq"));
        host.receive(calling(json!({}), "c"));
        host.run_calls_with(
            &(0..6).fold(Output::success("ok"), |output, _| output.image("image/png", image.clone())),
        );
        let messages = host.messages();
        assert_eq!(types(&messages[3]["content"]), vec!["image_url"; expected]);
        assert_eq!(messages[2]["content"].as_str().unwrap().matches("left out").count(), 6 - expected);
    }
}

#[test]
fn a_long_call_id_goes_back_unchanged_to_the_vendor_that_gave_it() {
    let id = "tool_".repeat(10);
    let mut host = Host::new(vendor("openrouter"));
    host.receive(calling(json!({}), &id));
    assert_eq!(host.messages()[2]["tool_call_id"], id);
    assert_ne!(host.request_for(vendor("openai"))["messages"][2]["tool_call_id"], id);
}

#[test]
fn odd_usage_loses_neither_the_reply_nor_the_figures_that_can_be_read() {
    let read = |usage: Value| {
        let mut reply = response("stop", json!({"content": "Hi"}));
        reply["usage"] = usage;
        let usage = ModelReply::from_openai_chat(&reply.to_string()).unwrap().usage?;
        Some((
            usage.input_tokens,
            usage.output_tokens,
            usage.cache_read_input_tokens,
            usage.cost.map(|cost| cost.0),
        ))
    };
    let odd = json!({
        "prompt_tokens": 10.0, "completion_tokens": "3", "cost": {"total_cost": 0.5}, "iterations": 7,
        "completion_tokens_details": {"reasoning_tokens": -1},
    });
    assert_eq!(read(odd), Some((10, 3, 0, Some(500_000_000))));
    assert_eq!(read(json!("none")), None);
    let cached =
        json!({"prompt_tokens": 9, "cached_tokens": 0, "prompt_tokens_details": {"cached_tokens": 8}});
    assert_eq!(read(cached), Some((9, 0, 8, None)));
    let apart = json!({"input_tokens": 9, "output_tokens": 2, "total_tokens": 61, "output_tokens_details": {"reasoning_tokens": 50}});
    assert_eq!(read(apart), Some((9, 52, 0, None)));
}

#[test]
fn reasoning_of_a_server_that_was_not_named_goes_only_to_a_vendor_that_may_need_it() {
    let mut host = Host::new(Format::OpenaiChat);
    host.receive(response("stop", json!({"content": "Hi", "reasoning": "Hm."})));
    assert_eq!(host.request_for(vendor("groq"))["messages"][1].get("reasoning"), None);
    assert_eq!(host.request_for(vendor("openrouter"))["messages"][1]["reasoning"], "Hm.");
    assert_eq!(host.request_for(vendor("deepseek"))["messages"][1]["reasoning_content"], " ");
}
