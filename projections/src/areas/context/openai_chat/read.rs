//! Reading a response.

use super::REASONING_FIELDS;
use crate::context::Object;
use crate::context::object::ToJson;
use crate::context::reply::{Reading, items, refuse_error, server_call, stop_reason};
use crate::refusal::{ensure, refusal};
use crate::replies::{Block, BlockKind};
use crate::{Json, Refusal};

/// The fields of a message that become blocks of their own.
const MAPPED_FIELDS: [&str; 6] =
    ["role", "content", "refusal", "tool_calls", "function_call", "executed_tools"];

pub(in crate::areas::context) fn read(response: &Object) -> Result<Reading, Refusal> {
    let choices = items(response, "choices")?;
    let (choice, _) = choices.first().ok_or_else(|| refusal!(Invalid, "the response has no choice"))?;
    refuse_failed_choice(choice)?;
    ensure!(
        choice.get("message").is_some_and(Json::is_object),
        Invalid,
        "the choice has no `message`: is this one event of a stream?"
    );
    let blocks = read_blocks(&choice.object("message"))?;
    Ok(Reading::new(response, blocks, stop_reason(choice, "finish_reason")))
}

/// A gateway reports its upstream's failure inside the choice, under HTTP 200.
pub(super) fn refuse_failed_choice(choice: &Object) -> Result<(), Refusal> {
    refuse_error(choice)?;
    ensure!(
        choice.text("finish_reason") != "error",
        Invalid,
        "the response is an error: its finish_reason says so"
    );
    Ok(())
}

/// The blocks of an assistant's message.
pub(in crate::areas::context) fn read_message(message: &Json) -> Option<Vec<Block>> {
    let message: Object = message.decode().ok()?;
    read_blocks(&message).ok().filter(|_| message.text("role") == "assistant")
}

fn read_blocks(message: &Object) -> Result<Vec<Block>, Refusal> {
    let mut blocks = Vec::from_iter(read_reasoning(message));

    // Groq's models that search or run code list what they did.
    for (tool, raw) in items(message, "executed_tools").unwrap_or_default() {
        blocks.push(server_call(String::new(), &tool.tag(), tool.text_or_json("arguments")).native(raw));
    }
    let (content, texts) = match items(message, "content") {
        Ok(chunks) => {
            (String::new(), chunks.into_iter().map(|(chunk, raw)| read_chunk(&chunk, raw)).collect())
        }
        Err(_) => (message.text_or_json("content"), Vec::new()),
    };
    blocks.extend(texts);
    for text in [content, message.text("refusal"), message.object("audio").text("transcript")] {
        if !text.is_empty() {
            blocks.push(Block::of_text(text));
        }
    }

    if message.get("tool_calls").is_some() {
        blocks.extend(items(message, "tool_calls")?.iter().map(|(call, _)| read_call(call)));
    }
    // The form from before `tool_calls`. Some servers send it empty, or as a copy of the first call.
    let legacy = message.object("function_call");
    if !legacy.text("name").is_empty() && blocks.iter().all(|block| block.kind != BlockKind::ToolCall) {
        blocks.push(Block::of_call("", legacy.text("name"), legacy.text_or_json("arguments")));
    }

    // Audio, images, annotations and whatever else a server adds are kept, though never sent back.
    let rest = message.only(|key| !MAPPED_FIELDS.contains(&key) && !REASONING_FIELDS.contains(&key));
    if rest.has_more_than(&[]) {
        blocks.push(Block::new(BlockKind::Opaque).native(Object::default().with("message", rest).to_json()));
    }
    Ok(blocks)
}

/// One block for all the reasoning fields. Its native form holds them as they came.
fn read_reasoning(message: &Object) -> Option<Block> {
    let fields = message.only(|key| REASONING_FIELDS.contains(&key));
    let details = fields.objects("reasoning_details").unwrap_or_default();
    let detailed = details.iter().map(|detail| detail.text("text") + &detail.text("summary")).collect();
    let texts = [fields.text("reasoning_content"), fields.text("reasoning"), detailed];
    let text = texts.into_iter().find(|text| !text.is_empty()).unwrap_or_default();
    fields.has_more_than(&[]).then(|| Block::new(BlockKind::Reasoning).text(text).native(fields.to_json()))
}

/// Mistral's content is a list of chunks when the model thinks.
fn read_chunk(chunk: &Object, raw: Json) -> Block {
    match chunk.tag().as_str() {
        "text" => Block::of_text(chunk.text("text")),
        "refusal" => Block::of_text(chunk.text("refusal")),
        "thinking" => {
            let text = match chunk.objects("thinking") {
                Some(pieces) => pieces.iter().map(|piece| piece.text("text")).collect(),
                None => chunk.text("thinking"),
            };
            Block::new(BlockKind::Reasoning).text(text).native(raw)
        }
        _ => Block::new(BlockKind::Opaque).native(raw),
    }
}

fn read_call(call: &Object) -> Block {
    let (tag, input_key) =
        if call.tag() == "custom" { ("custom", "input") } else { ("function", "arguments") };
    let body = call.object(tag);
    let additions = call.only(|key| !["type", "id", "index", "function", "custom"].contains(&key));
    let native = (tag == "custom" || !additions.is_empty())
        .then(|| Object::of_type(tag).with_all(&additions).to_json());
    Block::of_call(call.text("id"), body.text("name"), body.text_or_json(input_key)).native(native)
}
