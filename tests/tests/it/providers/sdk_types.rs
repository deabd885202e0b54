//! Our requests have the types that the vendors' own SDKs declare.

use std::collections::BTreeSet;

use sessionlog::context::Cache;
use sessionlog::turns::{Attachment, UserMessage};
use sessionlog_tests::sdk_types::{Sample, faults};

use super::*;

/// Replies in which the server itself went beyond its SDK's types. They go back as they came.
const BEYOND_THE_TYPES: [&str; 2] = [
    // The result of the code has an `abort_reason`.
    "/test_receive_history_from_another_provider.yaml as AnthropicRequest",
    // An MCP call's `error` is an object, not a string.
    "/test_openai_responses_model_mcp_server_tool_with_connector.yaml as OpenaiResponsesRequest",
];

/// The session's next request for each vendor that has an SDK, with instructions and a tool.
fn samples(host: &mut Host, label: &str) -> Vec<Sample> {
    let tool = json!({"name": "read", "description": "Reads a file", "input_schema": {"type": "object"}});
    let context = host.session.context().unwrap().with_instructions("Be brief.").with_tools([tool]);
    let apis = [
        ("AnthropicRequest", Api::new(Format::Anthropic).vendor("anthropic").cache(Cache::OneHour)),
        ("OpenaiChatRequest", Api::new(Format::OpenaiChat).vendor("openai")),
        ("OpenaiResponsesRequest", Api::new(Format::OpenaiResponses).vendor("openai")),
        ("GeminiRequest", Api::new(Format::Gemini).vendor("google")),
        ("GroqRequest", Api::new(Format::OpenaiChat).vendor("groq")),
    ];
    let sample = |(type_name, api)| Sample {
        label: format!("{label} as {type_name}"),
        type_name,
        value: json!(context.render(api)),
    };
    apis.map(sample).map(without_local_shell_call_ids).into()
}

/// OpenAI's guide has a `call_id` in this item, and its SDK an `id`. We send both.
fn without_local_shell_call_ids(mut sample: Sample) -> Sample {
    for item in sample.value.get_mut("input").and_then(Value::as_array_mut).into_iter().flatten() {
        if item["type"] == "local_shell_call_output" {
            assert_eq!(item.as_object_mut().unwrap().remove("call_id").unwrap(), item["id"]);
        }
    }
    sample
}

#[track_caller]
fn assert_typed(samples: &[Sample], exceptions: &[&str]) {
    let mut faults = faults(samples);
    for exception in exceptions {
        let excepted = faults.extract_if(.., |(label, _)| label.ends_with(exception)).count();
        assert!(excepted > 0, "{exception} needs no exception");
    }
    let faults: Vec<_> = faults.iter().map(|(label, words)| format!("{label}\n{words}")).collect();
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}

#[test]
#[ignore = "needs node, and `npm ci` in tests/sdk-types"]
fn requests_with_every_kind_of_content_have_the_sdks_types() {
    let replies = [
        (Format::Anthropic, anthropic::server_and_host_calls()),
        (Format::OpenaiResponses, responses::built_in_calls()),
        (Format::OpenaiChat, chat::calling(json!({}), "call_1")),
        (Format::Gemini, gemini::signed_calls()),
    ];
    let mut all = Vec::new();
    for (format, response) in replies {
        for (name, output) in [("an image", screenshot()), ("an error", Output::failure("no"))] {
            let mut host = Host::new(format);
            let pdf = Attachment::new("a.pdf", "application/pdf", "data:application/pdf;base64,JVBERi0=");
            host.session.user_message(UserMessage::new("Read this").attachments([pdf])).unwrap();
            host.receive(response.clone());
            assert!(!host.run_calls_with(&output).is_empty());
            all.extend(samples(&mut host, &format!("a reply of {format} and {name}")));
        }
    }
    assert_typed(&all, &[]);
}

#[test]
#[ignore = "needs the recordings, node, and `npm ci` in tests/sdk-types"]
fn requests_after_recorded_replies_have_the_sdks_types() {
    let mut all = Vec::new();
    for conversation in recorded::conversations() {
        conversation.replay(|host, _, next| {
            // The last request holds the earlier ones.
            if next.is_none() {
                all.extend(samples(host, &conversation.source));
            }
        });
    }
    assert_typed(&all, &BEYOND_THE_TYPES);
}

#[test]
#[ignore = "needs node, and `npm ci` in tests/sdk-types"]
fn the_types_refuse_a_wrong_a_missing_and_an_unknown_field() {
    let broken = [
        ("AnthropicRequest", json!({"messages": [{"role": "tool", "content": "x"}]})),
        ("OpenaiChatRequest", json!({"messages": [{"role": "tool", "content": "x"}]})),
        ("OpenaiResponsesRequest", json!({"input": [{"type": "function_call", "name": "f"}]})),
        ("GeminiRequest", json!({"contents": [{"parts": [{"thought_signature": "x"}]}]})),
        ("GroqRequest", json!({"messages": [{"role": "assistant", "reasoning_content": "x"}]})),
    ];
    let samples = broken.map(|(type_name, value)| Sample { label: type_name.into(), type_name, value });
    let refused: BTreeSet<_> = faults(&samples).into_iter().map(|(label, _)| label).collect();
    assert_eq!(refused, samples.into_iter().map(|sample| sample.label).collect());
}
