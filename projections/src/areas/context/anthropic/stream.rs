//! Putting a response together from its events.

use std::collections::BTreeMap;

use super::read;
use crate::context::Object;
use crate::context::reply::{INTERRUPTED, Reading};
use crate::context::stream::{Assemble, Growing, Previews};
use crate::{Json, Refusal};

#[derive(Debug, Default)]
pub(in crate::areas::context) struct Events {
    /// The response without its content.
    message: Option<Object>,
    blocks: BTreeMap<u64, Growing>,
}

impl Assemble for Events {
    fn add(&mut self, event: &Object, previews: &mut Previews) -> Result<(), Refusal> {
        let index = event.number("index").unwrap_or_default();
        match event.tag().as_str() {
            "message_start" => {
                // When the server's code calls one of the host's tools, the whole reply comes in this event.
                let message = event.object("message");
                for (index, block) in (0..).zip(message.objects("content").unwrap_or_default()) {
                    self.start_block(index, &block, previews);
                }
                self.message = Some(message);
            }
            "content_block_start" => self.start_block(index, &event.object("content_block"), previews),
            "content_block_delta" => self.extend_block(index, &event.object("delta"), previews),
            "message_delta" => {
                // The counts are totals so far, and one that is left out keeps its value.
                let message = self.message.take().unwrap_or_default().with_all(&event.object("delta"));
                let usage = message.object("usage").with_all(&event.object("usage"));
                self.message =
                    Some(message.with_some("usage", Some(usage).filter(|usage| !usage.is_empty())));
            }
            _ => {}
        }
        Ok(())
    }

    fn is_complete(&self) -> bool {
        self.message.as_ref().is_some_and(|message| message.get("stop_reason").is_some())
    }

    fn reading(&self) -> Option<Result<Reading, Refusal>> {
        let content: Vec<_> = self.blocks.values().map(finished_block).collect();
        let message = self.message.clone()?.with("content", content);
        Some(read(&message.with_some("stop_reason", (!self.is_complete()).then_some(INTERRUPTED))))
    }
}

impl Events {
    fn start_block(&mut self, index: u64, block: &Object, previews: &mut Previews) {
        match block.tag().as_str() {
            "text" => previews.text(block.get("text")),
            "thinking" => previews.reasoning(block.get("thinking")),
            "tool_use" => previews.call(index, block.text("id"), block.text("name"), None),
            "fallback" => {
                let model = block.object("to");
                self.message = self.message.take().map(|message| message.with_copy("model", &model));
            }
            _ => {}
        }
        self.blocks.insert(index, Growing::from(block));
    }

    fn extend_block(&mut self, index: u64, delta: &Object, previews: &mut Previews) {
        let Some(block) = self.blocks.get_mut(&index) else { return };
        match delta.tag().as_str() {
            "text_delta" => previews.text(delta.get("text")),
            "thinking_delta" => previews.reasoning(delta.get("thinking")),
            "input_json_delta" if block.text("type") == "tool_use" => {
                previews.call(index, block.text("id"), block.text("name"), delta.get("partial_json"));
            }
            _ => {}
        }
        // A delta's fields extend the block's fields of the same name, which also holds for kinds we do not know.
        for (key, value) in delta.entries() {
            match key {
                "type" => {}
                "citation" => block.push("citations", value.clone()),
                _ => block.append(key, value),
            }
        }
    }
}

fn finished_block(block: &Growing) -> Object {
    let block = block.to_object();
    let input = block.text("partial_json");
    let block = block.without("partial_json");
    let mut mended = input.trim().into();
    Json::replace_lone_surrogates(&mut mended);
    match mended.parse::<Json>() {
        _ if input.is_empty() => block,
        Ok(json) => block.with("input", json),
        // The stream ended inside the input, which is kept as text.
        Err(_) => block.with("input", input),
    }
}
