//! A stream gives the reply that the whole body would.

use proptest::prelude::*;
use sessionlog::context::{Preview, Stream};

use super::*;

/// One response in each format, as its events and as a whole body. It thinks "Hm", says "Café 🦀" and calls `f`.
fn examples() -> [(Format, Vec<Value>, Value); 4] {
    let start = |index: u64, block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta =
        |index: u64, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let anthropic = vec![
        json!({"type": "message_start", "message": {"id": "r", "model": "m", "content": [], "stop_reason": null,
               "usage": {"input_tokens": 50, "output_tokens": 1}}}),
        start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
        delta(0, json!({"type": "thinking_delta", "thinking": "Hm"})),
        delta(0, json!({"type": "signature_delta", "signature": "s"})),
        json!({"type": "ping"}),
        start(1, json!({"type": "text", "text": ""})),
        delta(1, json!({"type": "text_delta", "text": "Café"})),
        delta(1, json!({"type": "text_delta", "text": " 🦀"})),
        start(2, json!({"type": "tool_use", "id": "c", "name": "f", "input": {}})),
        delta(2, json!({"type": "input_json_delta", "partial_json": "{\"a\""})),
        delta(2, json!({"type": "input_json_delta", "partial_json": ":1}"})),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 9}}),
    ];
    let anthropic_body = json!({"id": "r", "model": "m", "stop_reason": "tool_use", "content": [
        {"type": "thinking", "thinking": "Hm", "signature": "s"},
        {"type": "text", "text": "Café 🦀"},
        {"type": "tool_use", "id": "c", "name": "f", "input": {"a": 1}},
    ], "usage": {"input_tokens": 50, "output_tokens": 9}});

    let chunk =
        |delta: Value| json!({"id": "r", "model": "m", "choices": [{"delta": delta, "finish_reason": null}]});
    let usage = json!({"prompt_tokens": 50, "completion_tokens": 9});
    let chat = vec![
        chunk(json!({"role": "assistant", "reasoning_content": "Hm"})),
        chunk(json!({"content": "Café"})),
        chunk(json!({"content": " 🦀"})),
        chunk(
            json!({"tool_calls": [{"index": 0, "id": "c", "function": {"name": "f", "arguments": "{\"a\""}}]}),
        ),
        chunk(json!({"tool_calls": [{"index": 0, "function": {"arguments": ":1}"}}]})),
        json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}], "usage": usage}),
    ];
    let chat_body = json!({"id": "r", "model": "m", "usage": usage, "choices": [{"finish_reason": "tool_calls", "message": {
        "reasoning_content": "Hm", "content": "Café 🦀",
        "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": "{\"a\":1}"}}],
    }}]});

    let output = json!([
        {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Hm"}]},
        {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": "Café 🦀"}]},
        {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "f", "arguments": "{\"a\":1}"},
    ]);
    let responses_body = json!({"id": "r", "model": "m", "status": "completed", "output": output,
                                "usage": {"input_tokens": 50, "output_tokens": 9}});
    let mut responses =
        vec![json!({"type": "response.created", "response": {"id": "r", "status": "in_progress"}})];
    let deltas = [
        ("reasoning_summary_text", "Hm"),
        ("output_text", "Café 🦀"),
        ("function_call_arguments", "{\"a\":1}"),
    ];
    for (index, (kind, text)) in deltas.into_iter().enumerate() {
        responses.extend([
            json!({"type": "response.output_item.added", "output_index": index, "item": output[index]}),
            json!({"type": format!("response.{kind}.delta"), "output_index": index, "delta": text}),
            json!({"type": "response.output_item.done", "output_index": index, "item": output[index]}),
        ]);
    }
    responses.push(json!({"type": "response.completed", "response": responses_body}));

    let content = |parts: Value| json!({"responseId": "r", "candidates": [{"content": {"parts": parts}}]});
    let finished = |parts: Value| {
        let mut response = content(parts);
        response["candidates"][0]["finishReason"] = "STOP".into();
        response["usageMetadata"] = json!({"promptTokenCount": 50, "candidatesTokenCount": 9});
        response
    };
    let (thought, call) =
        (json!({"text": "Hm", "thought": true}), json!({"functionCall": {"name": "f", "args": {"a": 1}}}));
    let gemini = vec![
        content(json!([thought, {"text": "Café"}])),
        content(json!([{"text": " 🦀"}, call])),
        finished(json!([{"text": ""}])),
    ];
    let gemini_body = finished(json!([thought, {"text": "Café 🦀"}, call]));

    [
        (Format::Anthropic, anthropic, anthropic_body),
        (Format::OpenaiChat, chat, chat_body),
        (Format::OpenaiResponses, responses, responses_body),
        (Format::Gemini, gemini, gemini_body),
    ]
}

fn as_bytes(events: &[Value], line_end: &str) -> Vec<u8> {
    let events = events.iter().map(|event| format!(": alive\nevent: e\ndata: {event}\n\n"));
    events.collect::<String>().replace('\n', line_end).into_bytes()
}

/// The reasoning, the text and the input that previews show.
fn shown(previews: &[Preview]) -> [String; 3] {
    let mut shown = <[String; 3]>::default();
    for preview in previews {
        match preview {
            Preview::Reasoning(text) => shown[0].push_str(text),
            Preview::Text(text) => shown[1].push_str(text),
            Preview::Call { input, .. } => shown[2].push_str(input),
            other => panic!("{other:?}"),
        }
    }
    shown
}

proptest! {
    #[test]
    fn bytes_that_are_cut_anywhere_give_the_reply_of_the_whole_body(
        piece_len in 1..200_usize,
        line_end in prop::sample::select(&["\n", "\r\n", "\r"]),
    ) {
        for (format, events, body) in examples() {
            let mut stream = Stream::new(format);
            let bytes = as_bytes(&events, line_end);
            let previews: Vec<_> = bytes.chunks(piece_len).flat_map(|piece| stream.feed(piece).unwrap()).collect();
            prop_assert_eq!(shown(&previews), ["Hm", "Café 🦀", r#"{"a":1}"#]);
            prop_assert_eq!(stream.finish().unwrap(), ModelReply::parse(format, &body.to_string()).unwrap());
        }
    }
}

#[test]
fn a_stream_that_is_dropped_anywhere_is_charged_and_runs_no_call() {
    for (format, events, _) in examples() {
        for count in 1..events.len() {
            let mut stream = Stream::new(format).estimated_input_tokens(50);
            for event in &events[..count] {
                stream.feed_event(&event.to_string()).unwrap();
            }
            let mut host = Host::new(format);
            host.session.record_reply(stream.finish().unwrap()).unwrap();
            assert!(host.run_calls().is_empty() && host.session.should_continue(), "{format} after {count}");
            assert_eq!(host.session.state().usage.own.input_tokens, 50);
            let request = host.request().to_string();
            assert!(count + 1 < events.len() || request.contains("Café 🦀"), "{request}");
        }
    }
}

#[test]
fn an_error_in_a_stream_is_reported_and_what_came_before_is_kept() {
    for (format, events, _) in examples() {
        let mut stream = Stream::new(format);
        stream.feed(&as_bytes(&events[..events.len() - 1], "\n")).unwrap();
        let error = stream.feed(b"data: {\"type\": \"error\", \"error\": {\"message\": \"Overloaded\"}}\n\n");
        assert!(error.unwrap_err().message.contains("Overloaded") && stream.finish().is_err());
        assert!(stream.partial().unwrap().reply.blocks.iter().any(|block| block.text == "Café 🦀"));
    }
}

#[test]
fn a_whole_body_in_place_of_a_stream_is_read_and_a_page_of_html_is_refused() {
    for (format, _, body) in examples() {
        let mut stream = Stream::new(format);
        stream.feed(format!("{body:#}").as_bytes()).unwrap();
        assert_eq!(stream.finish().unwrap().reply.blocks[1].text, "Café 🦀");
        let mut stream = Stream::new(format);
        stream.feed(b"<h1>502</h1>").unwrap();
        assert!(stream.finish().unwrap_err().message.contains("no JSON"));
    }
}

#[test]
fn an_emoji_that_two_events_share_is_joined() {
    let mut stream = Stream::new(Format::OpenaiChat);
    for half in [r"\ud83e", r"\udd80"] {
        stream.feed_event(&format!(r#"{{"choices": [{{"delta": {{"content": "{half}"}}}}]}}"#)).unwrap();
    }
    assert_eq!(stream.finish().unwrap().reply.blocks[0].text, "🦀");
}

#[test]
fn a_host_in_another_language_records_a_stream_as_its_text() {
    for (format, events, _) in examples() {
        let text = String::from_utf8(as_bytes(&events, "\n")).unwrap();
        let command = json!({"reply": {"response": text, "api": {"format": format}}}).to_string();
        let mut host = Host::new(format);
        host.session.execute(sessionlog::agent::Command::from_json(&command).unwrap()).unwrap();
        assert_eq!(host.run_calls().len(), 1);
    }
}
