//! The parts of Codex's records that are mapped.

use crate::loose::{Content, Count, Raw, Text, shapes};

shapes! {
    /// A line. In the old layout it has no `payload`, and is itself an [`Item`].
    struct Record<'a> {
        "type" => kind: Text<'a>,
        "record_type" => record_type: Text<'a>,
        "timestamp" => timestamp: Text<'a>,
        "ordinal" => ordinal: Option<i64>,
        "payload" => payload: Item<'a>,
    }

    /// Any payload. One type for them all lets a line be read in one pass, wherever its `type` stands.
    struct Item<'a> {
        "type" => kind: Text<'a>,
        "id" => id: Text<'a>,
        "turn_id" => turn_id: Text<'a>,

        "cwd" => cwd: Text<'a>,
        "cli_version" => cli_version: Text<'a>,
        "history_base" => history_base: HistoryBase<'a>,
        "git" => git: Git<'a>,
        "source" => source: Source<'a>,
        "forked_from_id" => forked_from_id: Text<'a>,
        "parent_thread_id" => parent_thread_id: Text<'a>,
        "model" => model: Text<'a>,
        "approval_policy" => approval_policy: Text<'a>,
        "sandbox_policy" => sandbox_policy: SandboxPolicy<'a>,

        "phase" => phase: Text<'a>,
        "role" => role: Text<'a>,
        "content" => content: Content<ContentPart<'a>>,
        "summary" => summary: Content<ContentPart<'a>>,
        "encrypted_content" => encrypted_content: Text<'a>,
        "call_id" => call_id: Text<'a>,
        "name" => name: Text<'a>,
        "namespace" => namespace: Text<'a>,
        "arguments" => arguments: Raw<'a>,
        "input" => input: Raw<'a>,
        "action" => action: Raw<'a>,
        "output" => output: Content<ContentPart<'a>>,

        "message" => message: Text<'a>,
        "reason" => reason: Text<'a>,
        "num_turns" => num_turns: u64,
        "replacement_history" => replacement_history: Raw<'a>,
        "info" => info: TokenInfo<'a>,
        "goal" => goal: Goal<'a>,
        "item" => item: ShownItem<'a>,
        "thread_name" => thread_name: Text<'a>,
        "error" => error: Raw<'a>,
        "response_id" => response_id: Text<'a>,
        "usage" => usage: Usage,
        ..other except ["timestamp", "status", "execution", "internal_chat_message_metadata_passthrough"]
    }

    struct HistoryBase<'a> {
        "thread_id" => thread_id: Text<'a>,
        "end_ordinal_exclusive" => end_ordinal: Option<i64>,
    }

    struct Git<'a> {
        "branch" => branch: Text<'a>,
        "repository_url" => repository_url: Text<'a>,
    }

    struct Source<'a> {
        "subagent" => subagent: Subagent<'a>,
    }

    struct Subagent<'a> {
        "thread_spawn" => thread_spawn: ThreadSpawn<'a>,
    }

    struct ThreadSpawn<'a> {
        "parent_thread_id" => parent_thread_id: Text<'a>,
    }

    struct SandboxPolicy<'a> {
        "type" => kind: Text<'a>,
        "mode" => mode: Text<'a>,
    }

    struct ContentPart<'a> {
        "text" => text: Text<'a>,
        "image_url" => image_url: Text<'a>,
    }

    struct TokenInfo<'a> {
        "total_token_usage" => total: Raw<'a>,
        "last_token_usage" => last: Usage,
        "model_context_window" => context_window: u64,
    }

    struct Usage {
        "input_tokens" => input: Count,
        "output_tokens" => output: Count,
        "cached_input_tokens" => cache_read: Count,
        "cache_write_input_tokens" => cache_write: Count,
        "reasoning_output_tokens" => reasoning: Count,
    }

    struct Goal<'a> {
        "objective" => objective: Text<'a>,
        "status" => status: Text<'a>,
        "tokenBudget" => token_budget: u64,
        "tokensUsed" => tokens_used: u64,
    }

    struct ShownItem<'a> {
        "type" => kind: Text<'a>,
    }
}

impl<'a> From<Text<'a>> for ContentPart<'a> {
    fn from(text: Text<'a>) -> Self {
        Self { text, ..Self::default() }
    }
}
