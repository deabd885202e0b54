//! A scripted stand-in for a model. Like a real one it knows only the request, and answers in Anthropic's format.

use serde_json::{Value, json};
use sessionlog::Json;

use super::Result;

/// What the script says at each stage, and the calls that it wants to have made by the end of it.
fn script() -> [(&'static str, Vec<Value>); 4] {
    let call = |name, input| json!({"name": name, "input": input});
    let todos = |status| {
        let items = ["Add 1.2 to the changelog", "Announce 1.2"]
            .map(|title| json!({"title": title, "status": status}));
        call("set_todos", json!({"todos": items}))
    };
    let plan = vec![todos("pending"), call("read_file", json!({"path": ".env"}))];
    let act = vec![
        call("append_file", json!({"path": "../announcements.txt", "line": "1.2 is out, with dark mode."})),
        call("append_file", json!({"path": "CHANGELOG.md", "line": "- 1.2: dark mode"})),
    ];
    [
        ("I will plan, and look around.", plan),
        ("Now the two edits.", act),
        ("Both are in place.", vec![todos("completed")]),
        ("The goal is met.", vec![call("update_goal", json!({"status": "complete"}))]),
    ]
}

pub fn respond(messages: &[Json]) -> Result<String> {
    let messages: Vec<Value> = messages.iter().map(Json::decode).collect::<std::result::Result<_, _>>()?;
    let blocks: Vec<&Value> =
        messages.iter().filter_map(|message| message["content"].as_array()).flatten().collect();
    let step = 1 + messages.iter().filter(|message| message["role"] == "assistant").count();

    let mut stages = script()
        .into_iter()
        .map(|(text, calls)| (text, Vec::from_iter(calls.iter().filter_map(|it| next(it, &blocks)))));
    let (text, calls) = stages
        .find(|(_, calls)| !calls.is_empty())
        .unwrap_or(("Version 1.2 is recorded and announced.", Vec::new()));
    let stop_reason = if calls.is_empty() { "end_turn" } else { "tool_use" };
    let is_checking = calls.iter().any(|call| call["name"] == "read_file" && call["input"]["path"] != ".env");
    let text = if is_checking { "I cannot tell whether that edit happened, so I will look." } else { text };
    let calls = calls.iter().enumerate().map(|(index, call)| {
        json!({"type": "tool_use", "id": format!("call_{step}_{index}"), "name": call["name"], "input": call["input"]})
    });
    let content: Vec<_> = [json!({"type": "text", "text": text})].into_iter().chain(calls).collect();
    // Four characters to a token is near enough for a script.
    let usage = json!({"input_tokens": json!(messages).to_string().len() / 4, "output_tokens": json!(content).to_string().len() / 4});
    Ok(json!({"id": format!("msg_{step}"), "model": "script", "stop_reason": stop_reason, "content": content, "usage": usage}).to_string())
}

/// The call that would bring `wanted` about, or none if that is settled.
fn next(wanted: &Value, blocks: &[&Value]) -> Option<Value> {
    let Some((index, result)) = last_result(wanted, blocks) else { return Some(wanted.clone()) };
    if !is_unknown(result) {
        return None;
    }
    let Some(line) = wanted["input"]["line"].as_str() else { return Some(wanted.clone()) };
    let read = json!({"name": "read_file", "input": {"path": wanted["input"]["path"]}});
    match last_result(&read, &blocks[index..]).filter(|(_, result)| !is_unknown(result)) {
        Some((_, content)) => (!content.contains(line)).then(|| wanted.clone()),
        None => Some(read),
    }
}

/// Where the call was last made, and what came of it.
fn last_result<'a>(call: &Value, blocks: &[&'a Value]) -> Option<(usize, &'a str)> {
    let index =
        blocks.iter().rposition(|block| block["name"] == call["name"] && block["input"] == call["input"])?;
    let result = blocks.iter().find(|block| block["tool_use_id"] == blocks[index]["id"])?;
    Some((index, result["content"].as_str()?))
}

fn is_unknown(result: &str) -> bool {
    result.contains("outcome is unknown")
}
