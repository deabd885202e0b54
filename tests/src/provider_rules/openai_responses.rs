//! The rules of OpenAI's Responses API.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    Calls, Checked, content, each, filled, list, openai_custom_call, openai_file, openai_function_call,
    openai_image_url, require, string,
};

const MAX_CALL_ID_LEN: usize = 64;

/// The item types of the calls that the host runs, each with the type of the item that answers it.
const CALLS_AND_OUTPUTS: &[(&str, &str)] = &[
    ("function_call", "function_call_output"),
    ("custom_tool_call", "custom_tool_call_output"),
    ("local_shell_call", "local_shell_call_output"),
    ("shell_call", "shell_call_output"),
    ("apply_patch_call", "apply_patch_call_output"),
    ("computer_call", "computer_call_output"),
    ("tool_search_call", "tool_search_output"),
    ("mcp_approval_request", "mcp_approval_response"),
];

/// The item types of work that the provider did itself, which nothing answers.
const SERVER_ITEMS: &[&str] = &[
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
    "mcp_list_tools",
];

/// Checks the `input` of a request to OpenAI's Responses API.
///
/// # Errors
///
/// Names the first rule that is broken, and where.
pub fn check_openai_responses(request: &Value) -> Result<(), String> {
    let mut input = Input {
        calls: Calls::new(MAX_CALL_ID_LEN),
        item_ids: BTreeSet::new(),
        hosted_shells: BTreeSet::new(),
        previous: Role::Prompt,
    };
    each(request, "input", |item| input.item(item))?;
    // The end of the input must leave things as a new prompt would need them.
    require(input.hosted_shells.is_empty(), "a hosted shell call has no output")?;
    input.advance(Role::Prompt)
}

/// The part that an item plays in the order of a conversation.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// A message that is not the model's, or a compacted context.
    Prompt,
    Reasoning,
    /// Anything else that the model produced.
    Reply,
    /// The result of a call that the host ran.
    Output,
}

struct Input<'a> {
    calls: Calls<'a>,
    item_ids: BTreeSet<&'a str>,
    /// The shell calls that ran at the provider, and whose output has not appeared yet.
    hosted_shells: BTreeSet<&'a str>,
    previous: Role,
}

impl<'a> Input<'a> {
    fn item(&mut self, item: &'a Value) -> Checked {
        if let Some(id) = item["id"].as_str() {
            require(self.item_ids.insert(id), &format!("item id `{id}` is used twice"))?;
        }
        let kind = item["type"].as_str().unwrap_or("message");
        match kind {
            "message" => self.message(item),
            "reasoning" => self.advance(Role::Reasoning).and_then(|()| reasoning(item)),
            "compaction" => self.advance(Role::Prompt).and_then(|()| filled(item, "encrypted_content")),
            "tool_search_call" | "tool_search_output" if item["execution"] == "server" => {
                self.advance(Role::Reply)
            }
            "shell_call" if item["environment"]["type"] == "container_reference" => {
                self.hosted_shells.insert(string(item, "call_id")?);
                self.advance(Role::Reply)
            }
            "shell_call_output" if self.hosted_shells.remove(string(item, "call_id")?) => {
                self.advance(Role::Reply)
            }
            _ if SERVER_ITEMS.contains(&kind) => self.advance(Role::Reply).and_then(|()| filled(item, "id")),
            _ if CALLS_AND_OUTPUTS.iter().any(|pair| pair.0 == kind) => self.call(kind, item),
            _ if CALLS_AND_OUTPUTS.iter().any(|pair| pair.1 == kind) => self.output(kind, item),
            // The API gains kinds of item, and takes back those that it gave. An agent's private ones have no id.
            _ if item["id"].is_string() && !kind.contains("tool_use") => self.advance(Role::Reply),
            other => Err(format!("a `{other}` item is not accepted")),
        }
    }

    /// Checks that an item in the role `next` may follow the items so far.
    fn advance(&mut self, next: Role) -> Checked {
        let previous = std::mem::replace(&mut self.previous, next);
        match (previous, next) {
            (Role::Reasoning, Role::Prompt | Role::Output) => {
                Err("reasoning is not followed by the item that it led to".to_owned())
            }
            (_, Role::Prompt) | (Role::Output, Role::Reasoning | Role::Reply) => {
                self.calls.require_all_answered()
            }
            _ => Ok(()),
        }
    }

    fn message(&mut self, item: &Value) -> Checked {
        match string(item, "role")? {
            // The model may say nothing between its reasoning and a call.
            "assistant" if self.previous == Role::Reasoning && item["id"].is_string() => {
                self.advance(Role::Reply)?;
                each(item, "content", |part| {
                    if part["text"].is_string() && part["type"] == "output_text" {
                        Ok(())
                    } else {
                        output_part(part)
                    }
                })
            }
            "assistant" => self.advance(Role::Reply).and_then(|()| content(item, "content", output_part)),
            "user" | "developer" | "system" => {
                self.advance(Role::Prompt).and_then(|()| content(item, "content", input_part))
            }
            other => Err(format!("role `{other}` is not accepted")),
        }
    }

    fn call(&mut self, kind: &str, item: &'a Value) -> Checked {
        self.advance(Role::Reply)?;
        let id_key = if kind == "mcp_approval_request" { "id" } else { "call_id" };
        self.calls.declare(string(item, id_key)?, item)?;
        match kind {
            "function_call" => {
                let has_own_id = item["id"].as_str().is_none_or(|id| id.starts_with("fc"));
                require(has_own_id, "the item id does not begin with `fc`")?;
                openai_function_call(item)
            }
            "custom_tool_call" => openai_custom_call(item),
            _ => Ok(()),
        }
    }

    fn output(&mut self, kind: &str, item: &Value) -> Checked {
        self.advance(Role::Output)?;
        let id_key = match kind {
            "local_shell_call_output" => "id",
            "mcp_approval_response" => "approval_request_id",
            _ => "call_id",
        };
        let call = self.calls.answer(string(item, id_key)?)?;
        let call_kind = string(call, "type")?;
        require(
            CALLS_AND_OUTPUTS.iter().any(|pair| pair.0 == call_kind && pair.1 == kind),
            &format!("a `{kind}` cannot answer a `{call_kind}`"),
        )?;
        match kind {
            "function_call_output" | "custom_tool_call_output" => content(item, "output", input_part),
            _ => Ok(()),
        }
    }
}

fn reasoning(item: &Value) -> Checked {
    list(item, "summary")?;
    let can_be_restored = filled(item, "id").is_ok() || filled(item, "encrypted_content").is_ok();
    require(can_be_restored, "reasoning has neither an id nor encrypted content")
}

fn input_part(part: &Value) -> Checked {
    match string(part, "type")? {
        "input_text" => filled(part, "text"),
        "input_image" if part["file_id"].is_string() => Ok(()),
        "input_image" => openai_image_url(string(part, "image_url")?),
        "input_file" => openai_file(part),
        other => Err(format!("a `{other}` part is not accepted as input")),
    }
}

fn output_part(part: &Value) -> Checked {
    match string(part, "type")? {
        "output_text" => filled(part, "text"),
        "refusal" => filled(part, "refusal"),
        other => Err(format!("a `{other}` part is not accepted from the assistant")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::check_openai_responses;
    use crate::provider_rules::assert_rejects;

    fn reasoning() -> Value {
        json!({"type": "reasoning", "summary": [], "encrypted_content": "sealed"})
    }

    fn said_by(role: &str) -> Value {
        json!({"role": role, "content": "hello"})
    }

    fn valid() -> Value {
        let image =
            json!({"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "auto"});
        let pdf = json!({"type": "input_file", "filename": "a.pdf", "file_data": "data:application/pdf;base64,AAAA"});
        let answer = json!({"type": "output_text", "text": "Done.", "annotations": []});
        json!({"input": [
            {"type": "compaction", "encrypted_content": "sealed"},
            {"role": "user", "content": [{"type": "input_text", "text": "hello"}, image, pdf]},
            reasoning(),
            {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "read", "arguments": "{}"},
            {"type": "custom_tool_call", "call_id": "c2", "name": "patch", "input": "free text"},
            {"type": "function_call_output", "call_id": "c1", "output": [image]},
            {"type": "custom_tool_call_output", "call_id": "c2", "output": "two"},
            {"type": "web_search_call", "id": "ws_1", "status": "completed"},
            {"type": "message", "id": "msg_1", "role": "assistant", "content": [answer]},
        ]})
    }

    fn rejects(cases: &[(&str, Value, &str)]) {
        assert_rejects(check_openai_responses, &valid(), cases);
    }

    #[test]
    fn an_empty_conversation_passes() {
        assert_eq!(check_openai_responses(&json!({"input": []})), Ok(()));
    }

    #[test]
    fn items_are_known_whole_and_unique() {
        rejects(&[
            ("/input/0/type", json!("ghost_snapshot"), "`ghost_snapshot` item"),
            ("/input/0/encrypted_content", json!(""), "`encrypted_content` is blank"),
            ("/input/1/role", json!("tool"), "role `tool`"),
            ("/input/7/id", Value::Null, "`id` is not a string"),
            ("/input/8/id", json!("ws_1"), "item id `ws_1` is used twice"),
        ]);
    }

    #[test]
    fn content_suits_its_role_and_is_not_blank() {
        rejects(&[
            ("/input/1/content", json!([]), "`content` is empty"),
            ("/input/1/content/0/text", json!(" "), "`text` is blank"),
            ("/input/1/content/0/type", json!("output_text"), "not accepted as input"),
            ("/input/1/content/1/image_url", json!("data:image/svg+xml;base64,AAAA"), "media type"),
            ("/input/1/content/2/file_data", json!("AAAA"), "data URL"),
            ("/input/6/output", json!(""), "`output` is blank"),
            ("/input/8/content/0/text", json!(""), "`text` is blank"),
            ("/input/8/content/0/type", json!("input_text"), "not accepted from the assistant"),
        ]);
    }

    #[test]
    fn outputs_come_first_once_and_in_call_order() {
        let unanswered = json!({"type": "function_call", "call_id": "c3", "name": "read", "arguments": "{}"});
        rejects(&[
            ("/input/8", unanswered, "`c3` is not followed"),
            ("/input/5", said_by("user"), "`c1` is not followed"),
            ("/input/6", said_by("assistant"), "`c2` is not followed"),
            ("/input/5/call_id", json!("c2"), "`c1` is due"),
            ("/input/7", valid()["input"][6].clone(), "no open call"),
            ("/input/6/type", json!("function_call_output"), "cannot answer"),
        ]);
    }

    #[test]
    fn calls_are_well_formed() {
        rejects(&[
            ("/input/4/call_id", json!("c1"), "used twice"),
            ("/input/3/call_id", json!("c 1"), "character outside"),
            ("/input/3/call_id", json!("c".repeat(65)), "1 to 64"),
            ("/input/3/id", json!("call_1"), "begin with `fc`"),
            ("/input/3/name", json!(""), "tool name"),
            ("/input/3/arguments", json!("7"), "JSON object"),
            ("/input/4/input", json!({}), "`input` is not a string"),
        ]);
    }

    #[test]
    fn reasoning_can_be_restored_and_keeps_the_item_after_it() {
        rejects(&[
            ("/input/2/encrypted_content", Value::Null, "neither an id"),
            ("/input/2/summary", Value::Null, "`summary` is not a list"),
            ("/input/3", said_by("user"), "item that it led to"),
            ("/input/4", reasoning(), "item that it led to"),
            ("/input/8", reasoning(), "item that it led to"),
        ]);
    }
}
