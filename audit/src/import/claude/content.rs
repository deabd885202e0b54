//! The content blocks of Claude Code's messages.

use std::collections::HashSet;

use sessionlog::Json;
use sessionlog::replies::{Block, BlockKind};
use sessionlog::turns::{Part, PartKind};

use super::record::ContentBlock;
use crate::import::header::fingerprint;
use crate::import::recorder::{Recorder, join_text, or_unknown};
use crate::loose::{self, Raw};

/// Finds a list of blocks in its record's text. Few records need their blocks verbatim, so this is
/// put off until one does.
pub(super) struct Verbatim<'a> {
    record: &'a str,
    path: &'a [&'a str],
    blocks: Option<Vec<Raw<'a>>>,
}

impl<'a> Verbatim<'a> {
    pub(super) fn new(record: &'a str, path: &'a [&'a str]) -> Self {
        Self { record, path, blocks: None }
    }

    pub(super) fn raw(&mut self, index: usize) -> Raw<'a> {
        let list =
            || loose::find(self.record, self.path).map_or_else(Vec::new, |list| loose::parse(list.get()));
        *self.blocks.get_or_insert_with(list).get(index)?
    }

    fn json(&mut self, index: usize) -> Option<Json> {
        self.raw(index).map(Json::from)
    }
}

/// The text of a user message or tool result, and its other parts. Tool results are left to the caller.
pub(super) fn text_and_parts(
    recorder: &mut Recorder,
    blocks: Vec<ContentBlock<'_>>,
    mut verbatim: Verbatim<'_>,
) -> (String, Vec<Part>) {
    let (mut text, mut parts) = (String::new(), Vec::new());
    for (index, block) in blocks.into_iter().enumerate() {
        let kind = match &*block.kind {
            "text" => {
                recorder.keep_fields("content.", &block.other);
                join_text(&mut text, block.text);
                continue;
            }
            "tool_result" => continue,
            "image" => PartKind::Image,
            "document" => PartKind::Document,
            _ => PartKind::Opaque,
        };
        let source = &block.source;
        let is_inline = kind != PartKind::Opaque && source.kind == "base64";
        if is_inline && let Some(part) = recorder.media(&source.media_type, &source.data) {
            recorder.keep_fields("content.", &block.other);
            parts.push(part);
        } else {
            parts.push(Part::new(kind).media_type(&*source.media_type).native(verbatim.json(index)));
        }
    }
    (text, parts)
}

/// The blocks of a reply, without the calls that the file has declared before.
pub(super) fn reply_blocks(
    recorder: &mut Recorder,
    blocks: Vec<ContentBlock<'_>>,
    mut verbatim: Verbatim<'_>,
    declared: &mut HashSet<u64>,
) -> Vec<Block> {
    for block in blocks.iter().filter(|block| matches!(&*block.kind, "text" | "tool_use")) {
        recorder.keep_fields("content.", &block.other);
    }
    let mut map = |(index, block): (usize, ContentBlock<'_>)| match &*block.kind {
        "text" => Some(Block::of_text(block.text.into_owned())),
        "thinking" if block.signature.is_empty() => {
            Some(Block::new(BlockKind::Reasoning).text(&*block.thinking))
        }
        "thinking" | "redacted_thinking" => {
            Some(Block::new(BlockKind::Reasoning).text(&*block.thinking).native(verbatim.json(index)))
        }
        "tool_use" => {
            let call_id = recorder.call_id(&block.id);
            let input = block.input.map_or("{}", |input| input.get());
            declared
                .insert(fingerprint(&call_id))
                .then(|| Block::of_call(call_id, or_unknown(&block.name), input))
        }
        // `server_tool_use` too: Claude Code's calls are its `tool_use` blocks, and only those are counted.
        _ => Some(Block::new(BlockKind::Opaque).native(verbatim.json(index))),
    };
    blocks.into_iter().enumerate().filter_map(&mut map).collect()
}
