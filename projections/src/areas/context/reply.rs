//! A provider's response, ready to be recorded.

use std::collections::BTreeSet;

use super::Object;
use crate::refusal::{ensure, refusal};
use crate::replies::{AssistantReply, Block, BlockKind};
use crate::usage::{TurnProviderUsageReported, normalize_usage};
use crate::{CallId, Json, Refusal};

/// A model's response with its usage, as `record_reply` takes it. Read one from a provider's JSON, or make one
/// from an [`AssistantReply`].
///
/// ```
/// # use sessionlog_projections::context::ModelReply;
/// let response = ModelReply::from_anthropic(
///     r#"{"id": "msg_1", "model": "m", "stop_reason": "end_turn", "content": [{"type": "text", "text": "Hi"}],
///         "usage": {"input_tokens": 9, "output_tokens": 2}}"#,
/// )?;
/// assert_eq!(response.reply.blocks[0].text, "Hi");
/// assert!(response.ends_turn());
/// # Ok::<(), sessionlog_projections::Refusal>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelReply {
    /// What the model said. If the response had no id, recording gives it one.
    pub reply: AssistantReply,
    /// What that used. Recording fills in its step.
    pub usage: Option<TurnProviderUsageReported>,
}

impl From<AssistantReply> for ModelReply {
    fn from(reply: AssistantReply) -> Self {
        Self { reply, usage: None }
    }
}

impl ModelReply {
    /// Sets what the reply used.
    #[must_use]
    pub fn usage(self, usage: TurnProviderUsageReported) -> Self {
        Self { usage: Some(usage), ..self }
    }

    /// Whether the model has handed back to the user: it calls no tool, and has not merely paused.
    pub fn ends_turn(&self) -> bool {
        self.reply.tool_calls().next().is_none() && self.reply.stop_reason != "pause_turn"
    }

    /// Reads what all three formats share. `read` gives the blocks and the reason for stopping.
    pub(super) fn parse(
        json: &str,
        provider: &str,
        read: impl FnOnce(&Object) -> Result<(Vec<Block>, String), Refusal>,
    ) -> Result<Self, Refusal> {
        let response: Object = serde_json::from_str(json)
            .map_err(|e| refusal!(Invalid, "the response is no JSON object: {e}"))?;
        let error = response.get("error").map(Json::as_str);
        ensure!(error.is_none(), Invalid, "the response is an error: {}", error.unwrap_or_default());
        let (mut blocks, stop_reason) = read(&response)?;
        let id = response.text("id").trim().to_owned();
        name_calls(&mut blocks);
        let model = response.text("model");
        let usage = response.get("usage").map(normalize_usage).transpose()?;
        Ok(Self {
            usage: usage.map(|usage| usage.model(&model).request_id(&id)),
            reply: AssistantReply::new(id, blocks).provider(provider).model(model).stop_reason(stop_reason),
        })
    }
}

/// The list under a key, which shows that the response is of the expected format.
pub(super) fn items(response: &Object, key: &str) -> Result<Vec<(Object, Json)>, Refusal> {
    let raw = response.get(key).and_then(|list| list.decode::<Vec<Json>>().ok());
    let both = response.objects(key).zip(raw).map(|(objects, raw)| objects.into_iter().zip(raw).collect());
    both.ok_or_else(|| refusal!(Invalid, "the response has no list `{key}`: is it in another format?"))
}

/// Compatible servers leave out or repeat call ids, and a reply must not be lost over that.
fn name_calls(blocks: &mut [Block]) {
    let mut seen = BTreeSet::new();
    for (index, block) in blocks.iter_mut().enumerate().filter(|(_, block)| block.call_id.is_some()) {
        let mut id = CallId::from(block.call_id.as_ref().map_or("", |id| id.as_str().trim()));
        while id == "" || !seen.insert(id.clone()) {
            id = format!("{}-{index}", if id == "" { "call" } else { id.as_str() }).into();
        }
        block.call_id = Some(id);
        if block.kind == BlockKind::ToolCall && block.tool_name.trim().is_empty() {
            block.tool_name = "unnamed".into();
        }
    }
}
