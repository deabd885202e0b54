//! What a hook saw of another agent's calls, before that agent's transcript was imported.

use crate::CallId;
use crate::permissions::{Need, Verdict};
use crate::rules::Rules;
use crate::schema::records;

records! {
    /// Records what a hook answered for a call of another agent. Only the trail reads it, and joins it to the
    /// imported call with this id, whichever of the two comes first.
    pub struct HookVerdictRecorded {
        /// The call's tool.
        tool_name: String => not_blank,
        ..
        /// The call. Without it, the latest call of this tool with this input or these needs is meant.
        call_id: Option<CallId>,
        /// Whether the agent was about to ask its user.
        is_permission_request: bool,
        /// The call's arguments.
        #[read(body)] input: String,
        /// What it needs.
        needs: Vec<Need>,
        /// The answer. Absent if no rule spoke, and the call was left to the agent.
        verdict: Option<Verdict>,
        /// Why, in words.
        reason: String,
        /// The rules behind it, as the policy has them.
        rules: Vec<String>,
    }

    /// Records that a call which a hook saw has run. Its imported result takes the place of this.
    pub struct HookResultRecorded {
        /// The call.
        call_id: CallId,
        ..
        /// Whether it worked, if the agent says.
        succeeded: Option<bool>,
    }
}

impl Rules for HookVerdictRecorded {}
impl Rules for HookResultRecorded {}
