//! A summary in structured form, for hosts that keep one beside the text.

use crate::schema::{choices, records};
use crate::{CallId, TurnId};

choices! {
    /// Whether a decision still holds.
    #[derive(Default)]
    pub enum DecisionStatus { #[default] Active = "active", Superseded = "superseded" }

    /// Where the proof of an episode came from.
    pub enum ProofKind { ToolResult = "tool_result", RuntimeNote = "runtime_note", TurnStatus = "turn_status" }

    /// How an open thread stands.
    #[derive(Default)]
    pub enum ThreadStatus { #[default] Pending = "pending", Blocked = "blocked", Deferred = "deferred" }

    /// Who has to act on an open thread.
    pub enum ThreadOwner { Agent = "agent", User = "user", Shared = "shared" }

    /// What sort of need makes a compacted turn worth reading again.
    pub enum MatchKind {
        Audit = "audit", UserWording = "user_wording", ToolOutput = "tool_output", ToolError = "tool_error",
        ToolCommand = "tool_command", PathContext = "path_context",
    }
}

records! {
    /// What the compacted turns came to.
    pub struct ContinuationArtifact {
        ..
        /// What the session is for.
        session_objective: String,
        /// What must be respected.
        constraints: Vec<String> => no_blank_items,
        /// What was decided.
        settled_decisions: Vec<SettledDecision>,
        /// What was done.
        completed_episodes: Vec<Episode>,
        /// What is left.
        open_threads: Vec<OpenThread>,
        /// What was learned about the files.
        workspace_facts: Vec<WorkspaceFact>,
        /// When to read compacted turns again.
        page_in_hints: Vec<PageInHint>,
    }

    /// Something that was decided.
    pub struct SettledDecision {
        /// The decision.
        decision: String => not_blank,
        /// The turn that made it.
        source_turn_id: TurnId,
        ..
        /// Why.
        rationale: String,
        /// Whether it still holds.
        status: DecisionStatus,
    }

    /// A piece of finished work.
    pub struct Episode {
        /// Its id.
        episode_id: String => not_blank,
        /// What was done.
        summary: String => not_blank,
        /// The turns that did it.
        source_turn_ids: Vec<TurnId> => not_empty,
        ..
        /// The files involved.
        touched_paths: Vec<String> => no_blank_items,
        /// How it was checked.
        verification: Vec<EpisodeProof>,
    }

    /// How an episode was checked.
    pub struct EpisodeProof {
        /// Where the proof came from.
        kind: ProofKind,
        /// What it says.
        value: String => not_blank,
        ..
        /// Whether the check passed.
        succeeded: bool,
    }

    /// Something that is left to do.
    pub struct OpenThread {
        /// What it is.
        item: String => not_blank,
        /// The turn that raised it.
        source_turn_id: TurnId,
        ..
        /// How it stands.
        status: ThreadStatus,
        /// Whether it holds up the work.
        blocking: bool,
        /// Who has to act.
        owner: Option<ThreadOwner>,
    }

    /// Something that was learned about a file.
    pub struct WorkspaceFact {
        /// The file.
        path: String => not_blank,
        /// What was learned.
        fact: String => not_blank,
        /// The turn that learned it.
        source_turn_id: TurnId,
        ..
    }

    /// When to read compacted turns again.
    pub struct PageInHint {
        /// The occasion.
        when: String => not_blank,
        /// The turns.
        source_turn_ids: Vec<TurnId> => not_empty,
        ..
        /// The sorts of need.
        match_kinds: Vec<MatchKind>,
        /// The tools involved.
        tool_names: Vec<String> => no_blank_items,
        /// The files involved.
        paths: Vec<String> => no_blank_items,
        /// The calls involved.
        call_ids: Vec<CallId>,
    }
}
