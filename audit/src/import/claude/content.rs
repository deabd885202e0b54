//! The content blocks of Claude Code's messages.

use std::collections::HashSet;

use sessionlog::replies::{Block, BlockKind};
use sessionlog::turns::{Part, PartKind};
use sessionlog::{Actor, Json};

use super::record::ContentBlock;
use crate::import::header::fingerprint;
use crate::import::recorder::{Outcome, Recorder, join_text, or_unknown};
use crate::loose::{self, Raw};

const DENIED_BY_USER: &str = "The user doesn't want to proceed with this tool use";
const DENIED_BY_HOST: [&str; 3] =
    ["Permission to use ", "Permission for this action was denied", "Claude requested permissions to"];
const PLAN_APPROVED: &str = "User has approved your plan";
pub(super) const INTERRUPTED: &str = "[Request interrupted by user";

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
    blocks: Vec<ContentBlock<'_>>,
    mut verbatim: Verbatim<'_>,
) -> (String, Vec<Part>) {
    let (mut text, mut parts) = (String::new(), Vec::new());
    for (index, block) in blocks.into_iter().enumerate() {
        let kind = match &*block.kind {
            "text" => {
                join_text(&mut text, block.text);
                continue;
            }
            "tool_result" => continue,
            "image" => PartKind::Image,
            "document" => PartKind::Document,
            _ => PartKind::Opaque,
        };
        parts.push(Part::new(kind).media_type(&*block.source.media_type).native(verbatim.json(index)));
    }
    (text, parts)
}

pub(super) fn outcome(tool: Option<&str>, is_error: bool, text: &str) -> Outcome {
    match is_error {
        false if tool == Some("ExitPlanMode") && text.starts_with(PLAN_APPROVED) => Outcome::Approved,
        false => Outcome::Succeeded,
        true if text.starts_with(DENIED_BY_USER) => Outcome::Denied(Actor::user()),
        true if DENIED_BY_HOST.iter().any(|start| text.starts_with(start)) => {
            Outcome::Denied(Actor::system())
        }
        true if text.starts_with(INTERRUPTED) => Outcome::Canceled,
        true => Outcome::Failed,
    }
}

/// The blocks of a reply, without the calls that the file has declared before.
pub(super) fn reply_blocks(
    recorder: &mut Recorder,
    blocks: Vec<ContentBlock<'_>>,
    mut verbatim: Verbatim<'_>,
    declared: &mut HashSet<u64>,
) -> Vec<Block> {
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
