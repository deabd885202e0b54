//! The rules of Anthropic's Messages API.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    Calls, Checked, IMAGE_TYPES, PDF_TYPES, content, each, filled, inline_media, list, require, string,
};

const MAX_CALL_ID_LEN: usize = 64;
const MAX_NAME_CHARS: usize = 200;

/// Checks the `messages` of a request to Anthropic's Messages API.
///
/// # Errors
///
/// Names the first rule that is broken, and where.
pub fn check_anthropic(request: &Value) -> Result<(), String> {
    let messages = list(request, "messages")?;
    let may_start = |first: &Value| first["role"] == "user" || is_signed_compaction(&first["content"][0]);
    require(messages.first().is_none_or(may_start), "the first message is not a user's")?;
    let may_end = |last: &Value| last["role"] == "user" || may_be_paused(last);
    require(messages.last().is_none_or(may_end), "the last message is not a user's")?;
    let blocks = || messages.iter().filter_map(|message| message["content"].as_array()).flatten();
    require(!blocks().skip(1).any(is_signed_compaction), "a signed compaction block is not the first")?;
    require(
        blocks().filter(|block| block.get("cache_control").is_some()).count() <= 3,
        "too many cache marks",
    )?;
    let mut conversation = Conversation { calls: Calls::new(MAX_CALL_ID_LEN), server_calls: BTreeSet::new() };
    each(request, "messages", |message| match string(message, "role")? {
        "user" => conversation.user_message(message),
        "assistant" => conversation.assistant_message(message),
        other => Err(format!("role `{other}` is not accepted")),
    })
}

fn is_signed_compaction(block: &Value) -> bool {
    block["type"] == "compaction" && block["signature"].is_string()
}

/// Only the server's own tool loop pauses.
fn may_be_paused(message: &Value) -> bool {
    let is_the_servers = |kind: &str| kind.ends_with("_tool_use") || kind.ends_with("_tool_result");
    message["content"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|block| block["type"].as_str())
        .any(is_the_servers)
}

struct Conversation<'a> {
    calls: Calls<'a>,
    /// Calls that the provider runs itself, and whose results have not appeared yet.
    server_calls: BTreeSet<&'a str>,
}

impl<'a> Conversation<'a> {
    fn user_message(&mut self, message: &'a Value) -> Checked {
        if message["content"].is_string() {
            self.require_nothing_open()?;
        }
        content(message, "content", |block| {
            if block["type"] == "tool_result" {
                let call = self.calls.answer(string(block, "tool_use_id")?)?;
                tool_result(block, call)
            } else {
                self.require_nothing_open()?;
                user_block(block)
            }
        })?;
        self.calls.require_all_answered()
    }

    /// Anything but a result ends the assistant's turn, and so strands whatever is still open.
    fn require_nothing_open(&self) -> Checked {
        self.calls.require_all_answered()?;
        match self.server_calls.first() {
            Some(id) => Err(format!("server call `{id}` has no result")),
            None => Ok(()),
        }
    }

    fn assistant_message(&mut self, message: &'a Value) -> Checked {
        self.calls.require_all_answered()?;
        content(message, "content", |block| self.assistant_block(block))?;
        let last = message["content"].as_array().and_then(|blocks| blocks.last());
        let ends_in_thinking =
            last.is_some_and(|block| block["type"] == "thinking" || block["type"] == "redacted_thinking");
        require(!ends_in_thinking, "the message ends in thinking")
    }

    fn assistant_block(&mut self, block: &'a Value) -> Checked {
        match string(block, "type")? {
            "text" => filled(block, "text"),
            "thinking" => string(block, "thinking").and_then(|_| filled(block, "signature")),
            "redacted_thinking" => filled(block, "data"),
            "tool_use" => {
                self.calls.declare(string(block, "id")?, block)?;
                tool_use(block)
            }
            "server_tool_use" | "mcp_tool_use" => {
                let id = string(block, "id")?;
                require(self.server_calls.insert(id), &format!("server call id `{id}` is used twice"))?;
                tool_use(block)
            }
            kind if kind.ends_with("_tool_result") => {
                let id = string(block, "tool_use_id")?;
                require(self.server_calls.remove(id), &format!("the server result for `{id}` has no call"))
            }
            other @ ("image" | "document" | "tool_result" | "reasoning" | "message" | "function_call") => {
                Err(format!("a `{other}` block is not accepted from the assistant"))
            }
            // The API gains kinds of block, and takes back those that it gave.
            _ => Ok(()),
        }
    }
}

fn tool_use(block: &Value) -> Checked {
    let name_chars = string(block, "name")?.chars().count();
    require((1..=MAX_NAME_CHARS).contains(&name_chars), "the tool name is empty or too long")?;
    require(block["input"].is_object(), "`input` is not an object")
}

fn tool_result(result: &Value, call: &Value) -> Checked {
    require(result["toolset_name"] == call["toolset_name"], "`toolset_name` differs from the call's")?;
    let is_error = result["is_error"].as_bool() == Some(true);
    if result.get("content").is_none() {
        return require(!is_error, "an error result has no content");
    }
    content(result, "content", |block| {
        require(!is_error || block["type"] == "text", "an error result holds more than text")?;
        if block["type"] == "tool_reference" { filled(block, "tool_name") } else { user_block(block) }
    })
}

fn user_block(block: &Value) -> Checked {
    match string(block, "type")? {
        "text" => filled(block, "text"),
        "image" => media_source(&block["source"], IMAGE_TYPES),
        "document" => document_source(&block["source"]),
        "search_result" | "container_upload" => Ok(()),
        other => Err(format!("a `{other}` block is not accepted from the user")),
    }
}

fn document_source(source: &Value) -> Checked {
    match string(source, "type")? {
        "text" => {
            require(source["media_type"] == "text/plain", "a text document is not `text/plain`")?;
            filled(source, "data")
        }
        "content" => content(source, "content", user_block),
        _ => media_source(source, PDF_TYPES),
    }
}

fn media_source(source: &Value, accepted: &[&str]) -> Checked {
    match string(source, "type")? {
        "base64" => inline_media(string(source, "media_type")?, string(source, "data")?, accepted),
        "url" => filled(source, "url"),
        "file" => filled(source, "file_id"),
        other => Err(format!("a `{other}` source is not accepted")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::check_anthropic;
    use crate::provider_rules::assert_rejects;

    fn text() -> Value {
        json!({"type": "text", "text": "hello"})
    }

    fn image() -> Value {
        json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAA="}})
    }

    fn valid() -> Value {
        let pdf = json!({"type": "base64", "media_type": "application/pdf", "data": "AAAA"});
        let note = json!({"type": "text", "media_type": "text/plain", "data": "note"});
        json!({"messages": [
            {"role": "user", "content": [
                text(), image(), {"type": "document", "source": pdf}, {"type": "document", "source": note},
            ]},
            {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "", "signature": "sig"},
                {"type": "redacted_thinking", "data": "sealed"},
                {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}},
                {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []},
                {"type": "tool_use", "id": "c1", "name": "read", "input": {}},
                {"type": "tool_use", "id": "c2", "name": "zoom", "input": {}, "toolset_name": "computer"},
            ]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "c1", "content": "no such file", "is_error": true},
                {"type": "tool_result", "tool_use_id": "c2", "content": [image()], "toolset_name": "computer"},
                text(),
            ]},
            {"role": "assistant", "content": [text()]},
            {"role": "user", "content": "thanks"},
        ]})
    }

    fn rejects(cases: &[(&str, Value, &str)]) {
        assert_rejects(check_anthropic, &valid(), cases);
    }

    #[test]
    fn an_empty_conversation_passes() {
        assert_eq!(check_anthropic(&json!({"messages": []})), Ok(()));
    }

    #[test]
    fn a_user_starts_and_ends() {
        rejects(&[
            ("/messages", Value::Null, "not a list"),
            ("/messages/0/role", json!("assistant"), "first message"),
            ("/messages/4/role", json!("assistant"), "last message"),
            ("/messages/3/role", json!("tool"), "role `tool`"),
        ]);
    }

    #[test]
    fn nothing_is_blank() {
        let silent_error = json!({"type": "tool_result", "tool_use_id": "c1", "is_error": true});
        rejects(&[
            ("/messages/4/content", json!(" \n"), "`content` is blank"),
            ("/messages/3/content", json!([]), "`content` is empty"),
            ("/messages/0/content/0/text", json!(""), "`text` is blank"),
            ("/messages/3/content/0/text", json!("\t"), "`text` is blank"),
            ("/messages/2/content/0/content", json!(""), "`content` is blank"),
            ("/messages/2/content/0", silent_error, "has no content"),
        ]);
    }

    #[test]
    fn results_come_first_once_and_in_call_order() {
        let repeated = json!({"type": "tool_result", "tool_use_id": "c2"});
        rejects(&[
            ("/messages/2/content", json!("go on"), "`c1` is not followed"),
            (
                "/messages/2/content",
                json!([{"type": "tool_result", "tool_use_id": "c1"}]),
                "`c2` is not followed",
            ),
            ("/messages/2/content/0", text(), "`c1` is not followed"),
            ("/messages/2/role", json!("assistant"), "`c1` is not followed"),
            ("/messages/2/content/0/tool_use_id", json!("c2"), "`c1` is due"),
            ("/messages/2/content/2", repeated, "no open call"),
            ("/messages/2/content/1/toolset_name", Value::Null, "`toolset_name` differs"),
        ]);
    }

    #[test]
    fn calls_are_well_formed() {
        rejects(&[
            ("/messages/1/content/5/id", json!("c1"), "used twice"),
            ("/messages/1/content/4/id", json!("c.1"), "character outside"),
            ("/messages/1/content/4/id", json!("c".repeat(65)), "1 to 64"),
            ("/messages/1/content/4/name", json!(""), "tool name"),
            ("/messages/1/content/4/name", json!("n".repeat(201)), "tool name"),
            ("/messages/1/content/4/input", json!("ls"), "not an object"),
        ]);
    }

    #[test]
    fn thinking_is_signed_and_leads_somewhere() {
        let thinking = json!({"type": "thinking", "thinking": "hm", "signature": "sig"});
        rejects(&[
            ("/messages/1/content/0/signature", json!(""), "`signature` is blank"),
            ("/messages/1/content/1/data", Value::Null, "`data` is not a string"),
            ("/messages/1/content/0/type", json!("reasoning"), "not accepted from the assistant"),
            ("/messages/0/content/0", thinking.clone(), "not accepted from the user"),
            ("/messages/3/content/0", thinking, "ends in thinking"),
        ]);
    }

    #[test]
    fn server_calls_are_paired() {
        rejects(&[
            ("/messages/1/content/3", text(), "server call `s1` has no result"),
            ("/messages/1/content/2", text(), "`s1` has no call"),
            ("/messages/1/content/3", valid()["messages"][1]["content"][2].clone(), "used twice"),
        ]);
    }

    #[test]
    fn media_is_of_an_accepted_type_and_in_an_accepted_place() {
        rejects(&[
            ("/messages/0/content/1/source/media_type", json!("image/bmp"), "media type"),
            ("/messages/0/content/1/source/data", json!("[cut]"), "not base64"),
            ("/messages/0/content/1/source/type", json!("path"), "`path` source"),
            ("/messages/0/content/2/source/media_type", json!("text/html"), "media type"),
            ("/messages/0/content/3/source/media_type", json!("text/html"), "`text/plain`"),
            ("/messages/3/content/0", image(), "not accepted from the assistant"),
            ("/messages/2/content/0/content", json!([image()]), "more than text"),
        ]);
    }
}
