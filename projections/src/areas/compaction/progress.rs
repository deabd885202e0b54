//! A compaction that is under way, and pruning.

use serde::{Deserialize, Serialize};

use crate::rules::Rules;
use crate::schema::{choices, records};
use crate::turns::TurnState;
use crate::{Event, Seq, TurnId};

choices! {
    /// What is being compacted.
    #[derive(Default)]
    pub enum CompactionScope { #[default] History = "history" }
}

/// How far a compaction is, for a progress display.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CompactionProgress {
    /// What is being compacted.
    pub scope: CompactionScope,
    /// The turn that needed it.
    pub source_turn_id: TurnId,
    /// The event that started it.
    pub started_at_seq: Seq,
    /// The event that brought the summary.
    pub summary_ready_at_seq: Option<Seq>,
    /// The first output after that.
    pub resumed_at_seq: Option<Seq>,
}

records! {
    /// Sets the turn's `compaction_attempt`, clears its failure and starts its progress record.
    pub struct ContextCompactionStarted {
        /// The most that the model takes.
        input_limit_tokens: u64 => positive,
        /// The size at which compaction starts.
        trigger_tokens: u64 => positive,
        /// The size that it aims for.
        target_tokens: u64 => positive,
        ..
        /// The size now.
        estimated_request_tokens: u64,
        /// What is compacted.
        scope: CompactionScope,
    }

    /// Sets the turn's `compaction_failure`, and clears its attempt and progress record.
    pub struct ContextCompactionFailed {
        /// The sort of failure.
        reason: String => not_blank,
        /// What went wrong.
        detail: String => not_blank,
        /// The most that the model takes.
        input_limit_tokens: u64 => positive,
        /// The size at which compaction starts.
        trigger_tokens: u64 => positive,
        /// The size that it aimed for.
        target_tokens: u64 => positive,
        ..
        /// The size now.
        estimated_request_tokens: u64,
        /// What was to be compacted.
        scope: CompactionScope,
    }

    /// Replaces the turn's `pruning`: how earlier turns were fitted into its context.
    pub struct ContextPruned {
        ..
        /// All earlier turns.
        prior_turns: u64,
        /// Their size.
        prior_input_bytes: u64,
        /// Those sent whole.
        raw_prior_turns: u64,
        /// Their size.
        raw_input_bytes: u64,
        /// Those sent in brief.
        compacted_prior_turns: u64,
        /// Their size.
        compacted_input_bytes: u64,
        /// Those left out.
        omitted_prior_turns: u64,
        /// Their size.
        omitted_input_bytes: u64,
    }
}

impl Rules for ContextCompactionStarted {
    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        (turn.compaction_attempt, turn.compaction_failure) = (Some(self.clone()), None);
        turn.history_compaction_ui = Some(CompactionProgress {
            scope: self.scope,
            source_turn_id: turn.turn_id.clone(),
            started_at_seq: event.sequence,
            summary_ready_at_seq: None,
            resumed_at_seq: None,
        });
    }
}

impl Rules for ContextCompactionFailed {
    fn apply_to_turn(&self, turn: &mut TurnState, _: &Event) {
        turn.compaction_failure = Some(self.clone());
        (turn.compaction_attempt, turn.history_compaction_ui) = (None, None);
    }
}

impl Rules for ContextPruned {
    fn apply_to_turn(&self, turn: &mut TurnState, _: &Event) {
        turn.pruning = Some(self.clone());
    }
}
