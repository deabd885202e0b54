//! What the agents send to a hook, and what they take back.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::json;
use sessionlog::permissions::Verdict;
use sessionlog::{CallId, Json};

use super::Agent;
use crate::{Error, Result};

/// What an agent writes to a hook's standard input.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Message {
    hook_event_name: String,
    pub(super) session_id: String,
    pub(super) agent_id: Option<String>,
    pub(super) transcript_path: Option<String>,
    pub(super) agent_transcript_path: Option<String>,
    pub(super) cwd: String,
    permission_mode: Option<String>,
    pub(super) tool_name: String,
    tool_input: Option<Json>,
    tool_use_id: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    BeforeCall,
    /// The agent is about to ask its user.
    PermissionRequest,
    AfterCall {
        has_failed: bool,
    },
    Stop,
    Other,
}

impl Message {
    /// Reads a message.
    ///
    /// # Errors
    ///
    /// If it is not one, or asks for a verdict without saying on what. The call must then be refused.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = String::from_utf8_lossy(bytes);
        let mut text = Cow::Borrowed(text.trim_start_matches('\u{feff}'));
        Json::replace_lone_surrogates(&mut text);
        let invalid = |fault: &dyn std::fmt::Display| Error::invalid(format!("the hook's input {fault}"));
        let mut message: Self =
            serde_json::from_str(&text).map_err(|error| invalid(&format!("is not valid: {error}")))?;
        if message.hook_event_name.is_empty() {
            return Err(invalid(&"has no hook_event_name"));
        }
        if message.asks_for_verdict() && (message.tool_name.trim().is_empty() || message.tool_input.is_none())
        {
            return Err(invalid(&"has no tool_name or no tool_input"));
        }
        // On Windows a resolved folder is written `\\?\C:\app`. No rule for `C:\app` would match the paths joined to that.
        if message.cwd.starts_with(r"\\?\")
            && let Some(plain) = sessionlog::permissions::absolute_path(&message.cwd, "")
        {
            message.cwd = plain;
        }
        Ok(message)
    }

    /// Whether a call waits for the answer, so that a failure must stop it.
    pub fn asks_for_verdict(&self) -> bool {
        matches!(self.stage(), Stage::BeforeCall | Stage::PermissionRequest)
    }

    pub(super) fn stage(&self) -> Stage {
        match self.hook_event_name.as_str() {
            "PreToolUse" => Stage::BeforeCall,
            "PermissionRequest" => Stage::PermissionRequest,
            "PostToolUse" => Stage::AfterCall { has_failed: false },
            "PostToolUseFailure" => Stage::AfterCall { has_failed: true },
            "Stop" | "SubagentStop" => Stage::Stop,
            _ => Stage::Other,
        }
    }

    pub(super) fn input(&self) -> &str {
        self.tool_input.as_ref().map_or("", Json::as_str)
    }

    pub(super) fn call_id(&self) -> Option<CallId> {
        self.tool_use_id.as_deref().map(str::trim).filter(|id| !id.is_empty()).map(CallId::from)
    }

    /// Whether the agent runs calls without asking its user.
    pub(super) fn skips_prompts(&self) -> bool {
        self.permission_mode.as_deref() == Some("bypassPermissions")
    }

    /// Whether the call asks for more than a rule for its command grants: to leave the sandbox, or the planning mode.
    pub(super) fn asks_for_more(&self) -> bool {
        #[derive(Deserialize)]
        struct Input {
            #[serde(rename = "dangerouslyDisableSandbox")]
            leaves_sandbox: bool,
        }
        self.permission_mode.as_deref() == Some("plan")
            || serde_json::from_str(self.input()).is_ok_and(|input: Input| input.leaves_sandbox)
    }

    /// The workspace of a session that is new to us.
    pub(super) fn workspace(&self, agent: Agent) -> String {
        let project = std::env::var("CLAUDE_PROJECT_DIR")
            .ok()
            .filter(|it| agent == Agent::ClaudeCode && !it.is_empty());
        project.unwrap_or_else(|| self.cwd.clone())
    }
}

/// The JSON that tells an agent a verdict, or `None` where silence says it.
pub(super) fn output(
    agent: Agent,
    stage: Stage,
    verdict: Verdict,
    reason: &str,
    has_failed: bool,
) -> Option<String> {
    let (cause, reason) = (reason, format!("sessionlog: {reason}"));
    let decision = |decision| json!({"hookEventName": "PermissionRequest", "decision": decision});
    let specific = match (stage, verdict) {
        // To Codex, this `allow` would be an error.
        (Stage::BeforeCall, Verdict::Allow) if agent == Agent::Codex => return None,
        (Stage::BeforeCall, _) => {
            json!({"hookEventName": "PreToolUse", "permissionDecision": verdict, "permissionDecisionReason": reason})
        }
        (_, Verdict::Allow) => decision(json!({"behavior": "allow"})),
        (_, Verdict::Deny) => decision(json!({"behavior": "deny", "message": reason})),
        // The user is about to be asked in any case.
        _ => return has_failed.then(|| notice(cause)),
    };
    Some(json!({"hookSpecificOutput": specific}).to_string())
}

/// The JSON that shows the user a warning, and decides nothing.
pub(super) fn notice(text: &str) -> String {
    json!({"systemMessage": format!("sessionlog: {text}")}).to_string()
}
