//! The item that answers a call. Each built-in tool has a type of its own for it.

use super::{MCP_APPROVAL_REQUEST, input_part};
use crate::Json;
use crate::context::content::{joined_text, media};
use crate::context::{Content, Object, Outcome};

/// An output item, and what it has no place for, which follows as a user message.
pub(super) struct Output {
    pub(super) item: Object,
    pub(super) rest: Vec<Content>,
}

/// Whether a call of this type can be answered with this outcome. If not, it is sent as a function call.
pub(super) fn can_answer(tag: &str, outcome: &Outcome) -> bool {
    tag != "computer_call" || screenshot(outcome).is_some()
}

pub(super) fn output(call: &Object, outcome: &Outcome) -> Output {
    let tag = call.tag();
    let item = Object::of_type(&format!("{tag}_output")).with_copy("call_id", call).with_copy("caller", call);
    let mut rest: Vec<_> = media(&outcome.content).cloned().collect();
    let item = match tag.as_str() {
        "function_call" | "custom_tool_call" if !rest.is_empty() => {
            let text = Content::Text(outcome.flagged_text().into());
            let parts = [text].into_iter().chain(rest.drain(..)).map(|part| input_part(&part));
            item.with("output", parts.collect::<Vec<_>>())
        }
        "apply_patch_call" => item
            .with("status", if outcome.is_error { "failed" } else { "completed" })
            .with("output", joined_text(&outcome.content)),
        "shell_call" => {
            item.with_copy("max_output_length", &call.object("action")).with("output", shell_output(outcome))
        }
        // The SDK names the call in `id`, and the guide in `call_id`.
        "local_shell_call" => item.with("id", call.text("call_id")).with("output", outcome.flagged_text()),
        "computer_call" => {
            let (index, url) = screenshot(outcome).unwrap_or_default();
            let others = outcome.content.iter().enumerate().filter(|(other, _)| *other != index);
            rest = others.map(|(_, part)| part.clone()).collect();
            let checks = call.objects("pending_safety_checks").filter(|checks| !checks.is_empty());
            item.with("output", Object::of_type("computer_screenshot").with("image_url", url))
                .with_some("acknowledged_safety_checks", checks)
        }
        "tool_search_call" => {
            let tools = listed_objects(outcome);
            if tools.is_none() {
                rest.insert(
                    0,
                    Content::Text(format!("The tool search gave: {}", outcome.flagged_text()).into()),
                );
            }
            item.with("type", "tool_search_output")
                .with("execution", "client")
                .with("status", "completed")
                .with("tools", tools.unwrap_or_default())
        }
        // The host approves by giving the call a result, and refuses by denying or failing it.
        MCP_APPROVAL_REQUEST => Object::of_type("mcp_approval_response")
            .with("approval_request_id", call.text("id"))
            .with("approve", !outcome.is_error)
            .with_some("reason", outcome.is_error.then(|| joined_text(&outcome.content))),
        _ => item.with("output", outcome.flagged_text()),
    };
    Output { item, rest }
}

/// The place and the address of a successful result's last image.
fn screenshot(outcome: &Outcome) -> Option<(usize, String)> {
    let url = |(index, part): (usize, &Content)| match part {
        Content::Image(image) => Some((index, image.data_url())),
        Content::ImageUrl(url) => Some((index, url.clone())),
        _ => None,
    };
    outcome.content.iter().enumerate().rev().find_map(url).filter(|_| !outcome.is_error)
}

/// The result's text as a JSON list of objects, if it is one.
fn listed_objects(outcome: &Outcome) -> Option<Vec<Object>> {
    let list: Vec<Json> = serde_json::from_str(&joined_text(&outcome.content)).ok()?;
    list.iter().map(|item| Object::parse(item.as_str())).collect()
}

/// The host's own list of `{stdout, stderr, outcome}`, or else one entry that is made from its text.
fn shell_output(outcome: &Outcome) -> Vec<Object> {
    let is_entry =
        |entry: &Object| ["stdout", "stderr", "outcome"].iter().all(|key| entry.get(key).is_some());
    let own = listed_objects(outcome).filter(|entries| !entries.is_empty() && entries.iter().all(is_entry));
    own.unwrap_or_else(|| {
        let (used, unused) = if outcome.is_error { ("stderr", "stdout") } else { ("stdout", "stderr") };
        let exit = Object::of_type("exit").with("exit_code", u64::from(outcome.is_error));
        vec![
            Object::default()
                .with(used, joined_text(&outcome.content))
                .with(unused, "")
                .with("outcome", exit),
        ]
    })
}
