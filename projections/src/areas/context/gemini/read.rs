//! Reading a response.

use super::in_camel_case;
use crate::context::Object;
use crate::context::object::ToJson;
use crate::context::reply::{Reading, items, server_call, stop_reason};
use crate::refusal::refusal;
use crate::replies::{Block, BlockKind};
use crate::{Json, Refusal};

/// What a candidate says beside its content that is worth keeping. None of it goes back.
const KEPT_FIELDS: [&str; 4] =
    ["groundingMetadata", "urlContextMetadata", "citationMetadata", "finishMessage"];

pub(in crate::areas::context) fn read(response: &Object) -> Result<Reading, Refusal> {
    let response = in_camel_case(response);
    let feedback = in_camel_case(&response.object("promptFeedback"));
    let (blocks, stop_reason) = if feedback.get("blockReason").is_some() {
        (vec![Block::new(BlockKind::Opaque).native(feedback.to_json())], "refusal".into())
    } else {
        let candidates = items(&response, "candidates")?;
        let (candidate, _) =
            candidates.first().ok_or_else(|| refusal!(Invalid, "the response has no candidate"))?;
        let key = if candidate.is_null("finish_reason") || candidate.get("finish_reason").is_some() {
            "finish_reason"
        } else {
            "finishReason"
        };
        (read_candidate(&in_camel_case(candidate))?, stop_reason(candidate, key))
    };
    let usage = response.get("usageMetadata").cloned();
    Ok(Reading {
        id: response.text("responseId"),
        model: response.text("modelVersion"),
        blocks,
        stop_reason,
        usage,
    })
}

/// The blocks of the model's content.
pub(in crate::areas::context) fn read_message(content: &Json) -> Option<Vec<Block>> {
    read_parts(&content.decode().ok()?).ok()
}

fn read_candidate(candidate: &Object) -> Result<Vec<Block>, Refusal> {
    let mut blocks = read_parts(&candidate.object("content"))?;
    // Grounding leaves no part of its own, unless the request asked for one.
    let grounding = in_camel_case(&candidate.object("groundingMetadata"));
    if grounding.get("webSearchQueries").is_some_and(|queries| queries.as_str() != "[]")
        && blocks.iter().all(|block| block.kind != BlockKind::ServerCall)
    {
        let input = grounding.only(|key| key == "webSearchQueries").to_string();
        blocks.push(server_call(String::new(), "google_search", input));
    }
    let kept = candidate.only(|key| KEPT_FIELDS.contains(&key));
    if !kept.is_empty() {
        let native = Object::default().with("candidate", kept);
        blocks.push(Block::new(BlockKind::Opaque).native(native.to_json()));
    }
    Ok(blocks)
}

fn read_parts(content: &Object) -> Result<Vec<Block>, Refusal> {
    // A candidate that a filter stopped has no parts.
    if content.get("parts").is_none() {
        return Ok(Vec::new());
    }
    Ok(items(content, "parts")?.iter().map(|(part, _)| read_part(in_camel_case(part))).collect())
}

fn read_part(part: Object) -> Block {
    let block = if part.get("functionCall").is_some() {
        let call = part.object("functionCall");
        Block::of_call(call.text("id"), call.text("name"), call.get("args").map_or("{}", Json::as_str))
    } else if let Some(code) = part.get("executableCode") {
        server_call(part.object("executableCode").text("id"), "code_execution", code.to_string())
    } else if part.get("toolCall").is_some() {
        let call = in_camel_case(&part.object("toolCall"));
        server_call(call.text("id"), &call.text("toolType").to_ascii_lowercase(), call.text_or_json("args"))
    } else if part.is_true("thought") {
        Block::new(BlockKind::Reasoning).text(part.text("text"))
    } else if part.get("text").is_some() {
        Block::of_text(part.text("text"))
    } else {
        Block::new(BlockKind::Opaque)
    };
    block.native(part.has_more_than(&["text"]).then(|| part.to_json()))
}
