//! Reading a response.

use std::collections::BTreeSet;

use super::{MCP_APPROVAL_REQUEST, said};
use crate::context::Object;
use crate::context::reply::{Reading, items, objects_with_json, server_call};
use crate::refusal::ensure;
use crate::replies::{Block, BlockKind, Ending};
use crate::{Json, Refusal};

/// Calls that only the server can run, whatever fields they have.
const SERVER_CALLS: [&str; 6] = [
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
    "clock_call",
];

pub(in crate::areas::context) fn read(response: &Object) -> Result<Reading, Refusal> {
    let status = response.text("status");
    ensure!(
        !matches!(status.as_str(), "queued" | "in_progress"),
        Invalid,
        "the response is still {status}: fetch it again when it has finished"
    );
    ensure!(status != "failed", Invalid, "the response is an error: its status says so");
    // A reason that we do not know must not make a reply that stopped early look whole.
    let reason = response.object("incomplete_details").text("reason");
    let stop_reason = if Ending::of_stop_reason(&reason) == Ending::Whole { status } else { reason };
    Ok(Reading::new(response, read_items(items(response, "output")?), stop_reason))
}

/// The blocks of a reply that is stored as a list of output items, or as one.
pub(in crate::areas::context) fn read_message(output: &Json) -> Option<Vec<Block>> {
    let items = objects_with_json(output).or_else(|| Some(vec![(output.decode().ok()?, output.clone())]))?;
    items.iter().all(|(item, _)| !item.tag().is_empty()).then(|| read_items(items))
}

fn read_items(items: Vec<(Object, Json)>) -> Vec<Block> {
    let outputs = items.iter().filter(|(item, _)| item.tag().ends_with("_output"));
    let answered: BTreeSet<_> = outputs.map(|(output, _)| output.text("call_id")).collect();
    items.into_iter().map(|(item, raw)| read_item(&item, &answered).native(raw)).collect()
}

fn read_item(item: &Object, answered: &BTreeSet<String>) -> Block {
    let texts =
        |key, separator| item.objects(key).iter().flatten().map(said).collect::<Vec<_>>().join(separator);
    let tag = item.tag();
    let (tool, input) = match tag.as_str() {
        "message" if item.objects("content").is_none() => return Block::of_text(item.text("content")),
        "message" => return Block::of_text(texts("content", "")),
        "reasoning" => {
            let text =
                [texts("summary", "\n\n"), texts("content", "\n\n")].into_iter().find(|it| !it.is_empty());
            return Block::new(BlockKind::Reasoning).text(text.unwrap_or_default());
        }
        MCP_APPROVAL_REQUEST => {
            let input = item.only(|key| matches!(key, "server_label" | "name" | "arguments"));
            // A grant for the tool must cover only this tool of this server.
            let tool =
                format!("{MCP_APPROVAL_REQUEST}__{}__{}", item.text("server_label"), item.text("name"));
            return Block::of_call(item.text("id"), tool, input.to_string());
        }
        "function_call" => (item.text("name"), item.text_or_json("arguments")),
        "custom_tool_call" => (item.text("name"), item.text("input")),
        "computer_call" => ("computer".into(), computer_input(item)),
        _ => match tag.strip_suffix("_call") {
            Some(tool) => (tool.into(), built_in_input(item)),
            None => return Block::new(BlockKind::Opaque),
        },
    };
    let call_id = item.text("call_id");
    let is_always_the_hosts = matches!(tag.as_str(), "function_call" | "custom_tool_call");
    let is_the_servers = SERVER_CALLS.contains(&tag.as_str())
        || item.text("execution") == "server"
        || item.object("environment").tag().starts_with("container")
        || if call_id.is_empty() { !is_always_the_hosts } else { answered.contains(&call_id) };
    if is_the_servers {
        server_call(item.text("id"), &tool, input)
    } else {
        Block::of_call(call_id, tool, input)
    }
}

/// The one field that holds a built-in tool's arguments, or else all the fields that are not about the item itself.
fn built_in_input(call: &Object) -> String {
    let about_the_item =
        ["type", "id", "call_id", "status", "execution", "caller", "result", "results", "outputs"];
    match ["action", "operation", "arguments"].into_iter().find(|key| call.get(key).is_some()) {
        Some(key) => call.text_or_json(key),
        None => call.only(|key| !about_the_item.contains(&key)).to_string(),
    }
}

/// The action or the `actions`, with any safety checks: running the call acknowledges them, so the host must see them.
fn computer_input(call: &Object) -> String {
    let checks = call.objects("pending_safety_checks").filter(|checks| !checks.is_empty());
    call.object("action").with_copy("actions", call).with_some("pending_safety_checks", checks).to_string()
}
