//! The parts of an ATIF document that are mapped.

use crate::loose::{Content, Count, Raw, Text, shapes};

shapes! {
    struct Trajectory<'a> {
        "schema_version" => schema_version: Text<'a>,
        "session_id" => session_id: Text<'a>,
        "trajectory_id" => trajectory_id: Text<'a>,
        "agent" => agent: Raw<'a>,
        "steps" => steps: Vec<Raw<'a>>,
        "continued_trajectory_ref" => continued_in: Text<'a>,
        "subagent_trajectories" => subagents: Vec<Raw<'a>>,
    }

    struct Agent<'a> {
        "model_name" => model_name: Text<'a>,
        "extra" => extra: AgentExtra<'a>,
    }

    struct AgentExtra<'a> {
        "cwd" => cwd: Text<'a>,
        "cwds" => cwds: Vec<Text<'a>>,
    }

    struct Step<'a> {
        "source" => source: Text<'a>,
        "timestamp" => timestamp: Text<'a>,
        "is_copied_context" => is_copied_context: bool,
        "message" => message: Content<ContentPart<'a>>,
        "model_name" => model_name: Text<'a>,
        "reasoning_content" => reasoning_content: Text<'a>,
        "reasoning_effort" => reasoning_effort: Raw<'a>,
        "tool_calls" => tool_calls: Vec<Raw<'a>>,
        "observation" => observation: Observation<'a>,
        "metrics" => metrics: Metrics<'a>,
        "extra" => extra: Raw<'a>,
        ..other except ["step_id", "llm_call_count"]
    }

    struct StepExtra<'a> {
        "context_management" => context_management: ContextManagement<'a>,
    }

    struct ContextManagement<'a> {
        "type" => kind: Text<'a>,
    }

    struct ContentPart<'a> {
        "type" => kind: Text<'a>,
        "text" => text: Text<'a>,
        "source" => source: MediaSource<'a>,
    }

    struct MediaSource<'a> {
        "path" => path: Text<'a>,
    }

    struct ToolCall<'a> {
        "tool_call_id" => id: Text<'a>,
        "function_name" => name: Text<'a>,
        "arguments" => arguments: Raw<'a>,
        "extra" => extra: Raw<'a>,
        ..other except []
    }

    struct Observation<'a> {
        "results" => results: Vec<StepResult<'a>>,
    }

    struct StepResult<'a> {
        "source_call_id" => source_call_id: Text<'a>,
        "content" => content: Content<ContentPart<'a>>,
        "subagent_trajectory_ref" => subagents: Vec<Reference<'a>>,
        "extra" => extra: Raw<'a>,
        ..other except []
    }

    struct ResultExtra {
        "tool_result_is_error" => is_error: bool,
    }

    struct Reference<'a> {
        "trajectory_id" => trajectory_id: Text<'a>,
        "session_id" => session_id: Text<'a>,
        "trajectory_path" => path: Text<'a>,
    }

    struct Metrics<'a> {
        "prompt_tokens" => prompt_tokens: Count,
        "completion_tokens" => completion_tokens: Count,
        "cached_tokens" => cached_tokens: Count,
        "cost_usd" => cost_usd: Raw<'a>,
        "prompt_token_ids" => prompt_token_ids: Raw<'a>,
        "completion_token_ids" => completion_token_ids: Raw<'a>,
        "logprobs" => logprobs: Raw<'a>,
        "extra" => extra: MetricsExtra,
        ..other except []
    }

    struct MetricsExtra {
        "cache_creation_input_tokens" => cache_creation: Count,
        "cache_write_input_tokens" => cache_write: Count,
    }
}

impl<'a> From<Text<'a>> for ContentPart<'a> {
    fn from(text: Text<'a>) -> Self {
        Self { text, ..Self::default() }
    }
}
