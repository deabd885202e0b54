//! Cuts down the events of a record that is too large for one batch. The record itself goes into a blob.

use sessionlog::Payload;

const EXCERPT_BYTES: usize = 64 << 10;

/// Shortens the payload's bulk, and points to the blob that has all of it.
pub(super) fn shorten(payload: &mut Payload, blob_ref: &str) {
    let cut = |text: &mut String| {
        if text.len() > EXCERPT_BYTES {
            text.truncate(text.floor_char_boundary(EXCERPT_BYTES));
            text.extend(["\n[cut short: the whole record is in the blob ", blob_ref, "]"]);
        }
    };
    match payload {
        Payload::UserMessage(message) => {
            cut(&mut message.content);
            message.parts.iter_mut().for_each(|part| part.native = None);
        }
        Payload::AssistantReply(reply) => {
            for block in &mut reply.blocks {
                [&mut block.text, &mut block.input].into_iter().for_each(cut);
                block.native.take_if(|native| native.as_str().len() > EXCERPT_BYTES);
            }
        }
        Payload::ToolExecEnd(result) => {
            [&mut result.output, &mut result.error].into_iter().for_each(cut);
            result.parts.iter_mut().for_each(|part| part.native = None);
        }
        Payload::Continuation(continuation) => {
            cut(&mut continuation.rendered_summary);
            continuation.replacement = None;
        }
        Payload::SystemMessageAdded(message) => cut(&mut message.content),
        Payload::SourceRecord(record) => cut(&mut record.raw),
        Payload::CallObserved(observed) => observed.changes.iter_mut().for_each(|it| cut(&mut it.diff)),
        _ => {}
    }
}
