//! Reading a response.

use super::server::is_server_call;
use crate::context::Object;
use crate::context::object::ToJson;
use crate::context::reply::{Reading, items, server_call, stop_reason};
use crate::replies::{Block, BlockKind};
use crate::{Json, Refusal};

pub(in crate::areas::context) fn read(response: &Object) -> Result<Reading, Refusal> {
    let mut blocks = read_blocks(items(response, "content")?);
    // Code that waits for one of the host's calls can go on only in the same container.
    if let Some(container) = response.get("container") {
        let native = Object::default().with("container", container.clone());
        blocks.push(Block::new(BlockKind::Opaque).native(native.to_json()));
    }
    Ok(Reading::new(response, blocks, stop_reason(response, "stop_reason")))
}

/// The blocks of an assistant's message.
pub(in crate::areas::context) fn read_message(message: &Json) -> Option<Vec<Block>> {
    let message: Object = message.decode().ok()?;
    match message.get("content")?.decode::<String>() {
        Ok(text) => Some(vec![Block::of_text(text)]),
        Err(_) => items(&message, "content").ok().map(read_blocks),
    }
}

fn read_blocks(content: Vec<(Object, Json)>) -> Vec<Block> {
    let last_fallback = content.iter().rposition(|(block, _)| block.tag() == "fallback").unwrap_or(0);
    let read = |(index, (block, raw)): (usize, (Object, Json))| {
        // The model that made this call then declined the request, so the call must not run.
        if index < last_fallback && block.tag() == "tool_use" {
            return Block::new(BlockKind::Opaque).native(raw);
        }
        read_block(&block, raw)
    };
    content.into_iter().enumerate().map(read).collect()
}

fn read_block(block: &Object, raw: Json) -> Block {
    let input = || if block.get("input").is_some() { block.text_or_json("input") } else { "{}".into() };
    match block.tag().as_str() {
        "text" => {
            Block::of_text(block.text("text")).native(block.has_more_than(&["type", "text"]).then_some(raw))
        }
        "tool_use" => Block::of_call(block.text("id"), block.text("name"), input())
            .native(block.has_more_than(&["type", "id", "name", "input"]).then_some(raw)),
        "thinking" | "redacted_thinking" => {
            Block::new(BlockKind::Reasoning).text(block.text("thinking")).native(raw)
        }
        _ if is_server_call(block) => server_call(block.text("id"), &block.text("name"), input()).native(raw),
        _ => Block::new(BlockKind::Opaque).native(raw),
    }
}
