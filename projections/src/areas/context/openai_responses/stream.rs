//! Putting a response together from its events.

use std::collections::BTreeMap;

use super::read;
use crate::context::Object;
use crate::context::object::ToJson;
use crate::context::reply::{INTERRUPTED, Reading, refuse_error};
use crate::context::stream::{Assemble, Growing, Previews, mended};
use crate::refusal::refusal;
use crate::replies::{Block, BlockKind};
use crate::{Json, Refusal};

#[derive(Debug, Default)]
pub(in crate::areas::context) struct Events {
    /// The latest copy of the response. The last event carries the whole of it.
    response: Option<Object>,
    done: BTreeMap<u64, Json>,
    /// The items that are still arriving, each with the `delta` of its events joined.
    arriving: BTreeMap<u64, Growing>,
    is_complete: bool,
}

impl Assemble for Events {
    fn add(&mut self, event: &Object, previews: &mut Previews) -> Result<(), Refusal> {
        let index = event.number("output_index").unwrap_or_default();
        let tag = event.tag();
        let Some(kind) = tag.strip_prefix("response.") else { return Ok(()) };
        let response = match event.get("response") {
            Some(response) => self.response.insert(mended(response.as_str()).decode().unwrap_or_default()),
            // A stream that is resumed part of the way starts with any event.
            None => self.response.get_or_insert_default(),
        };
        match kind {
            "completed" | "incomplete" => self.is_complete = true,
            "failed" => return refuse_error(response).and(Err(refusal!(Invalid, "the response has failed"))),
            "output_item.added" => {
                let item = event.object("item");
                if matches!(item.tag().as_str(), "function_call" | "custom_tool_call") {
                    previews.call(index, item.text("call_id"), item.text("name"), None);
                }
                self.arriving.insert(index, Growing::from(&item));
            }
            "output_item.done" => {
                self.arriving.remove(&index);
                self.done.extend(event.get("item").map(|item| (index, mended(item.as_str()))));
            }
            _ => self.add_delta(kind, index, event, previews),
        }
        Ok(())
    }

    fn is_complete(&self) -> bool {
        self.is_complete
    }

    fn reading(&self) -> Option<Result<Reading, Refusal>> {
        let mut response = self.response.clone()?;
        // Some servers leave the output out of the last event, since each item has been sent already.
        if !self.is_complete || response.objects("output").is_none_or(|output| output.is_empty()) {
            response = response.with("output", self.done.values().cloned().collect::<Vec<_>>());
        }
        if self.is_complete {
            return Some(read(&response));
        }
        Some(read(&response.with("status", INTERRUPTED)).map(|mut reading| {
            reading.blocks.extend(self.arriving.values().filter_map(unfinished_block));
            reading
        }))
    }
}

impl Events {
    fn add_delta(&mut self, kind: &str, index: u64, event: &Object, previews: &mut Previews) {
        let Some(delta) = event.get("delta") else { return };
        let item = self.arriving.entry(index).or_default();
        let tag = match kind {
            "output_text.delta" | "refusal.delta" => {
                previews.text(Some(delta));
                "message"
            }
            "reasoning_text.delta" | "reasoning_summary_text.delta" => {
                previews.reasoning(Some(delta));
                "reasoning"
            }
            "function_call_arguments.delta" | "custom_tool_call_input.delta" => {
                previews.call(index, item.text("call_id"), item.text("name"), Some(delta));
                "function_call"
            }
            _ => return,
        };
        item.set("type", &tag.to_json());
        item.append("delta", delta);
    }
}

/// An item that never finished has no native form: the server would not know its id.
fn unfinished_block(item: &Growing) -> Option<Block> {
    let said = Some(item.text("delta")).filter(|said| !said.is_empty())?;
    Some(match item.text("type").as_str() {
        "message" => Block::of_text(said),
        "reasoning" => Block::new(BlockKind::Reasoning).text(said),
        _ => Block::of_call(item.text("call_id"), item.text("name"), said),
    })
}
