//! The parts of Claude Code's records that are mapped.

use crate::loose::{Content, Count, Raw, Text, first_of, shapes};

shapes! {
    struct Record<'a> {
        "type" => kind: Text<'a>,
        "subtype" => subtype: Text<'a>,
        "uuid" => uuid: Text<'a>,
        "parentUuid" => parent_uuid: Text<'a>,
        "timestamp" => timestamp: Text<'a>,
        "sessionId" => session_id: Text<'a>,
        "agentId" => agent_id: Text<'a>,
        "isSidechain" => is_sidechain: bool,
        "cwd" => cwd: Text<'a>,
        "gitBranch" => git_branch: Text<'a>,
        "permissionMode" => permission_mode: Text<'a>,
        "message" => message: Message<'a>,
        "isMeta" => is_meta: bool,
        "isCompactSummary" => is_compact_summary: bool,
        "isApiErrorMessage" => is_api_error: bool,
        "toolUseResult" => tool_use_result: ToolUseResult<'a>,
        "attachment" => attachment: Attachment<'a>,
        "compactMetadata" => compact_metadata: CompactMetadata<'a>,
        "data" => progress: Progress<'a>,
        "error" => error: ApiError,
        "retryAttempt" => retry_attempt: u64,
        "maxRetries" => max_retries: u64,
        "retryInMs" => retry_in_ms: Raw<'a>,
        "summary" => summary: Text<'a>,
        "leafUuid" => leaf_uuid: Text<'a>,
        "aiTitle" => ai_title: Text<'a>,
        "customTitle" => custom_title: Text<'a>,
    }

    struct Message<'a> {
        "id" => id: Text<'a>,
        "model" => model: Text<'a>,
        "stop_reason" => stop_reason: Text<'a>,
        "content" => content: Content<ContentBlock<'a>>,
        "usage" => usage: Usage,
    }

    struct ContentBlock<'a> {
        "type" => kind: Text<'a>,
        "text" => text: Text<'a>,
        "thinking" => thinking: Text<'a>,
        "signature" => signature: Text<'a>,
        "id" => id: Text<'a>,
        "name" => name: Text<'a>,
        "input" => input: Raw<'a>,
        "tool_use_id" => tool_use_id: Text<'a>,
        "content" => content: Content<ContentBlock<'a>>,
        "is_error" => is_error: bool,
        "source" => source: Source<'a>,
    }

    struct Source<'a> {
        "media_type" => media_type: Text<'a>,
    }

    struct Usage {
        "input_tokens" => uncached_input: Count,
        "output_tokens" => output: Count,
        "cache_read_input_tokens" => cache_read: Count,
        "cache_creation_input_tokens" => cache_write: Count,
    }

    struct ToolUseResult<'a> {
        "agentId" => agent_id: Text<'a>,
        "task" => task: Task<'a>,
    }

    struct Task<'a> {
        "id" => id: Text<'a>,
    }

    struct Attachment<'a> {
        "type" => kind: Text<'a>,
        "condition" => condition: Text<'a>,
        "reason" => reason: Text<'a>,
        "met" => met: bool,
        "failed" => failed: bool,
        "sentinel" => sentinel: bool,
        "prompt" => prompt: Content<ContentBlock<'a>>,
    }

    struct CompactMetadata<'a> {
        "trigger" => trigger: Text<'a>,
        "preTokens" => pre_tokens: u64,
        "postTokens" => post_tokens: u64,
    }

    struct Progress<'a> {
        "type" => kind: Text<'a>,
    }

    struct ApiError {
        "status" => status: u64,
    }
}

impl<'a> From<Text<'a>> for ContentBlock<'a> {
    fn from(text: Text<'a>) -> Self {
        Self { kind: "text".into(), text, ..Self::default() }
    }
}

impl<'a> Record<'a> {
    /// Its type and subtype, such as `attachment/goal_status`.
    pub(super) fn full_kind(&self) -> Text<'a> {
        match first_of([&self.subtype, &self.attachment.kind, &self.progress.kind]) {
            "" => self.kind.clone(),
            detail => format!("{}/{detail}", self.kind).into(),
        }
    }
}
