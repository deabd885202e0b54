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
        "version" => version: Text<'a>,
        "requestId" => request_id: Text<'a>,
        "forkedFrom" => forked_from: Raw<'a>,
        "parentToolUseID" => parent_call_id: Text<'a>,
        "permissionDecision" => decision: Decision<'a>,
        "toolDenialKind" => denial_kind: Text<'a>,
        ..other except [
            "userType", "entrypoint", "slug", "promptId", "promptSource", "session_id", "sourceToolAssistantUUID",
            "sourceToolUseID", "thinkingMetadata", "todos", "isVisibleInTranscriptOnly", "effort",
        ]
    }

    struct Decision<'a> {
        "decision" => verdict: Text<'a>,
        "source" => source: Text<'a>,
        "reasonType" => reason_type: Text<'a>,
        ..other except []
    }

    struct Message<'a> {
        "id" => id: Text<'a>,
        "model" => model: Text<'a>,
        "stop_reason" => stop_reason: Text<'a>,
        "content" => content: Content<ContentBlock<'a>>,
        "usage" => usage: Usage<'a>,
        ..other except ["role", "type", "stop_sequence", "context_management", "diagnostics"]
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
        ..other except ["caller", "cache_control"]
    }

    struct Source<'a> {
        "type" => kind: Text<'a>,
        "media_type" => media_type: Text<'a>,
        "data" => data: Text<'a>,
    }

    /// A response's usage, or that of one of its iterations.
    struct Usage<'a> {
        "type" => kind: Text<'a>,
        "model" => model: Text<'a>,
        "input_tokens" => uncached_input: Count,
        "output_tokens" => output: Count,
        "cache_read_input_tokens" => cache_read: Count,
        "cache_creation_input_tokens" => cache_write: Count,
        "cache_creation" => cache_creation: CacheCreation,
        "iterations" => iterations: Vec<Usage<'a>>,
        ..other except ["service_tier", "inference_geo", "server_tool_use", "output_tokens_details", "speed"]
    }

    struct CacheCreation {
        "ephemeral_1h_input_tokens" => one_hour: Count,
    }

    /// A second copy of a result. Only what the first one lacks is read.
    struct ToolUseResult<'a> {
        "agentId" => agent_id: Text<'a>,
        "task" => task: Task<'a>,
        "type" => kind: Text<'a>,
        "filePath" => file_path: Text<'a>,
        "structuredPatch" => hunks: Vec<Hunk<'a>>,
        ..other except [
            "agentType", "answers", "appliedLimit", "appliedOffset", "backgroundTaskId", "bytes", "code", "codeText",
            "content", "durationMs", "durationSeconds", "edits", "file", "filenames", "interrupted", "isAgent", "isImage",
            "matches", "mode", "newString", "newTodos", "noOutputExpected", "numFiles", "numLines", "numMatches",
            "oldString", "oldTodos", "originalFile", "originalFileContents", "persistedOutputPath", "persistedOutputSize",
            "plan", "prompt", "query", "questions", "replaceAll", "result", "results", "returnCodeInterpretation",
            "status", "statusChange", "stderr", "stdout", "success", "taskId", "toolStats", "totalDurationMs",
            "totalTokens", "totalToolUseCount", "total_deferred_tools", "truncated", "updatedFields", "url", "usage",
            "userModified",
        ]
    }

    struct Hunk<'a> {
        "oldStart" => old_start: u64,
        "oldLines" => old_lines: u64,
        "newStart" => new_start: u64,
        "newLines" => new_lines: u64,
        "lines" => lines: Vec<Text<'a>>,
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
        "agentId" => agent_id: Text<'a>,
        "message" => record: Raw<'a>,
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
    /// The ids of the calls that it makes.
    pub(super) fn calls(&self) -> impl Iterator<Item = &str> {
        self.message.content.0.iter().filter(|block| block.kind == "tool_use").map(|block| &*block.id)
    }

    /// The id of the first call that it answers.
    pub(super) fn answered_call(&self) -> Option<&str> {
        self.message
            .content
            .0
            .iter()
            .find(|block| block.kind == "tool_result")
            .map(|block| &*block.tool_use_id)
    }

    /// Its type and subtype, such as `attachment/goal_status`.
    pub(super) fn full_kind(&self) -> Text<'a> {
        match first_of([&self.subtype, &self.attachment.kind, &self.progress.kind]) {
            "" => self.kind.clone(),
            detail => format!("{}/{detail}", self.kind).into(),
        }
    }
}
