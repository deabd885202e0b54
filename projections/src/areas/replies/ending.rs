//! Why a reply stopped, in one vocabulary for all providers.

use super::AssistantReply;
use crate::schema::choices;

choices! {
    /// How a reply ended. It decides whether the reply's calls may run, and whether the turn goes on.
    pub enum Ending {
        /// The model said all that it meant to. Its calls run, and with none the turn is complete.
        Whole = "whole",
        /// The provider paused a long turn, and goes on when it is sent the reply back.
        Paused = "paused",
        /// The provider stopped to compact the conversation, and goes on when it is asked again.
        Compacted = "compacted",
        /// It ran into the output limit or the context window.
        CutOff = "cut_off",
        /// The stream was dropped, or the provider gave `null` as the reason.
        Interrupted = "interrupted",
        /// It failed the provider's own check, such as a tool's schema.
        Malformed = "malformed",
        /// The model or a filter refused. The turn ends, even under a goal.
        Refused = "refused",
    }
}

impl Ending {
    /// Reads a provider's stop reason. A word that is not known here, or none at all, is a whole reply.
    pub(crate) fn of_stop_reason(stop_reason: &str) -> Self {
        match stop_reason.to_ascii_lowercase().as_str() {
            "pause_turn" => Self::Paused,
            "compaction" => Self::Compacted,
            "max_tokens" | "max_output_tokens" | "max_messages" | "length" | "model_length" => Self::CutOff,
            "model_context_window_exceeded" | "continuation" | "too_many_tool_calls" => Self::CutOff,
            "interrupted" | "incomplete" | "cancelled" | "abort" | "steered" | "other" => Self::Interrupted,
            "server_timeout" | "reasoning_deadline_exceeded" => Self::Interrupted,
            "insufficient_system_resource" | "network_error" => Self::Interrupted,
            "malformed" | "malformed_function_call" | "malformed_response" => Self::Malformed,
            "schema_enforcement_failed" | "unexpected_tool_call" => Self::Malformed,
            "missing_thought_signature" => Self::Malformed,
            "refusal" | "content_filter" | "sensitive" => Self::Refused,
            // Gemini names the filter that stopped it.
            "safety" | "recitation" | "language" | "blocklist" | "prohibited_content" | "spii" => {
                Self::Refused
            }
            "image_safety" | "image_prohibited_content" | "image_recitation" | "image_other" => Self::Refused,
            "model_armor" | "escalation" | "pup_limited_disabled" => Self::Refused,
            _ => Self::Whole,
        }
    }
}

impl AssistantReply {
    /// How the reply ended, by its stop reason.
    pub fn ending(&self) -> Ending {
        Ending::of_stop_reason(&self.stop_reason)
    }
}
