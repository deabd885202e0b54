//! The rules of OpenAI's Chat Completions API.

use serde_json::Value;

use super::{
    Calls, Checked, content, each, filled, list, openai_custom_call, openai_file, openai_function_call,
    openai_image_url, require, string,
};

const MAX_CALL_ID_LEN: usize = 40;

/// Checks the `messages` of a request to OpenAI's Chat Completions API.
///
/// # Errors
///
/// Names the first rule that is broken, and where.
pub fn check_openai_chat(request: &Value) -> Result<(), String> {
    let mut calls = Calls::new(MAX_CALL_ID_LEN);
    each(request, "messages", |message| {
        let role = string(message, "role")?;
        if role == "tool" {
            calls.answer(string(message, "tool_call_id")?)?;
        } else {
            calls.require_all_answered()?;
        }
        match role {
            "system" | "developer" | "tool" => content(message, "content", text_part),
            "user" => content(message, "content", user_part),
            "assistant" => assistant_message(message, &mut calls),
            other => Err(format!("role `{other}` is not accepted")),
        }
    })?;
    calls.require_all_answered()
}

fn assistant_message<'a>(message: &'a Value, calls: &mut Calls<'a>) -> Checked {
    let has_content = !message["content"].is_null();
    if has_content {
        content(message, "content", assistant_part)?;
    }
    if message["tool_calls"].is_null() {
        return require(has_content, "the message has neither content nor calls");
    }
    require(!list(message, "tool_calls")?.is_empty(), "`tool_calls` is empty")?;
    each(message, "tool_calls", |call| {
        match string(call, "id")? {
            kimis if kimis.starts_with("functions.") => calls.declare_as_given(kimis, call)?,
            id => calls.declare(id, call)?,
        }
        match string(call, "type")? {
            "function" => openai_function_call(&call["function"]),
            "custom" => openai_custom_call(&call["custom"]),
            other => Err(format!("a `{other}` call is not accepted")),
        }
    })
}

fn assistant_part(part: &Value) -> Checked {
    match string(part, "type")? {
        "refusal" => filled(part, "refusal"),
        // Mistral's.
        "thinking" if part["thinking"].is_array() => Ok(()),
        _ => text_part(part),
    }
}

fn user_part(part: &Value) -> Checked {
    match string(part, "type")? {
        "image_url" => openai_image_url(string(&part["image_url"], "url")?),
        "file" => openai_file(&part["file"]),
        "document_url" => filled(part, "document_url"),
        "input_audio" => filled(&part["input_audio"], "data"),
        _ => text_part(part),
    }
}

fn text_part(part: &Value) -> Checked {
    match string(part, "type")? {
        "text" => filled(part, "text"),
        other => Err(format!("a `{other}` part is not accepted here")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::check_openai_chat;
    use crate::provider_rules::assert_rejects;

    fn image() -> Value {
        json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}})
    }

    fn valid() -> Value {
        let pdf = json!({"filename": "a.pdf", "file_data": "data:application/pdf;base64,AAAA"});
        json!({"messages": [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "hello"}, image(), {"type": "file", "file": pdf}]},
            {"role": "assistant", "content": "Looking."},
            {"role": "assistant", "content": null, "tool_calls": [
                {"id": "c1", "type": "function", "function": {"name": "read", "arguments": "{}"}},
                {"id": "c2", "type": "custom", "custom": {"name": "patch", "input": "free text"}},
            ]},
            {"role": "tool", "tool_call_id": "c1", "content": "one"},
            {"role": "tool", "tool_call_id": "c2", "content": "two"},
        ]})
    }

    fn rejects(cases: &[(&str, Value, &str)]) {
        assert_rejects(check_openai_chat, &valid(), cases);
    }

    #[test]
    fn an_empty_conversation_passes() {
        assert_eq!(check_openai_chat(&json!({"messages": []})), Ok(()));
    }

    #[test]
    fn messages_have_a_known_role_and_are_not_blank() {
        rejects(&[
            ("/messages/0/role", json!("model"), "role `model`"),
            ("/messages/0/content", json!(" "), "`content` is blank"),
            ("/messages/1/content", json!([]), "`content` is empty"),
            ("/messages/1/content/0/text", json!(""), "`text` is blank"),
            ("/messages/2/content", Value::Null, "neither content nor calls"),
            ("/messages/3/content", json!(""), "`content` is blank"),
            ("/messages/3/tool_calls", json!([]), "`tool_calls` is empty"),
            ("/messages/4/content", json!(""), "`content` is blank"),
        ]);
    }

    #[test]
    fn results_come_first_once_and_in_call_order() {
        let mut cut = valid()["messages"].clone();
        cut.as_array_mut().unwrap().pop();
        rejects(&[
            ("/messages", cut, "`c2` is not followed"),
            ("/messages/5", json!({"role": "user", "content": [image()]}), "`c2` is not followed"),
            ("/messages/4/tool_call_id", json!("c2"), "`c1` is due"),
            ("/messages/2", json!({"role": "tool", "tool_call_id": "c1", "content": "x"}), "no open call"),
        ]);
    }

    #[test]
    fn calls_are_well_formed() {
        rejects(&[
            ("/messages/3/tool_calls/1/id", json!("c1"), "used twice"),
            ("/messages/3/tool_calls/0/id", json!("c|1"), "character outside"),
            ("/messages/3/tool_calls/0/id", json!("c".repeat(41)), "1 to 40"),
            ("/messages/3/tool_calls/0/type", json!("tool_use"), "`tool_use` call"),
            ("/messages/3/tool_calls/0/function/name", json!("fs.read"), "character outside"),
            ("/messages/3/tool_calls/1/custom/name", json!("n".repeat(65)), "1 to 64"),
            ("/messages/3/tool_calls/0/function/arguments", json!({}), "not a string"),
            ("/messages/3/tool_calls/0/function/arguments", json!("[1]"), "JSON object"),
            ("/messages/3/tool_calls/0/function/arguments", json!("{\"cut"), "JSON object"),
        ]);
    }

    #[test]
    fn media_is_of_an_accepted_type_and_only_from_the_user() {
        rejects(&[
            ("/messages/1/content/1/image_url/url", json!("data:image/bmp;base64,AAAA"), "media type"),
            ("/messages/1/content/1/image_url/url", json!("data:image/png;base64,"), "not base64"),
            ("/messages/1/content/1/image_url/url", json!("shot.png"), "data URL"),
            ("/messages/1/content/2/file/file_data", json!("data:text/html;base64,AAAA"), "media type"),
            ("/messages/1/content/2/file/filename", Value::Null, "`filename`"),
            ("/messages/2/content", json!([image()]), "`image_url` part"),
            ("/messages/2/content", json!([{"type": "thinking"}]), "`thinking` part"),
            ("/messages/4/content", json!([image()]), "`image_url` part"),
        ]);
    }
}
