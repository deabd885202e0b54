//! What a turn is given to work with.

use super::{EntryKind, TurnState};
use crate::compaction::HistoryTurn;
use crate::refusal::ensure;
use crate::rules::Rules;
use crate::schema::{choices, records};
use crate::{Event, TurnId};

choices! {
    /// How wordy the model is asked to be.
    pub enum ResponseStyle { Default = "default", Terse = "terse" }

    /// Why a turn goes on in another.
    pub enum ContinuationReason { ContextLimit = "context_limit", QuestionAnswer = "question_answer" }
}

records! {
    /// Replaces the turn's `config`.
    pub struct TurnConfigured {
        /// The agent.
        agent_id: String => not_blank,
        /// The model.
        model: String => not_blank,
        ..
        /// The skills on offer.
        skill_ids: Vec<String>,
        /// The skills in use.
        selected_skill_ids: Vec<String>,
        /// The tools allowed. Absent means all, and empty means none.
        allowed_tools: Option<Vec<String>>,
        /// How hard the model thinks.
        thinking_mode: String,
        /// How wordy it is.
        response_style: Option<ResponseStyle>,
        /// Whether the session's model stays as it is.
        preserve_session_model: bool,
        /// Whether thinking is on.
        thinking_enabled: bool,
        /// Whether the model has reasoning variants.
        supports_reasoning_variants: bool,
        /// Whether the model shows its thinking.
        supports_thinking_output: bool,
        /// Whether previews are hidden.
        hide_assistant_preview: bool,
    }

    /// Says that the turn carries on an earlier one, and notes that in its transcript.
    pub struct TurnContinuationStarted {
        /// The earlier turn.
        previous_turn_id: TurnId,
        /// Why it goes on here.
        reason: ContinuationReason,
        ..
        /// The work so far.
        summary: Option<WorkSummary>,
    }

    /// Replaces the turn's `work_state`.
    pub struct TurnWorkStateUpdated {
        ..
        /// The work so far.
        summary: Option<WorkSummary>,
        /// The same in the provider's own form.
        native_continuation: Option<NativeContinuation>,
    }

    /// What has been done in a turn, and what is left.
    pub struct WorkSummary {
        ..
        /// What the work is for.
        objective: String,
        /// What was decided.
        decisions: Vec<String> => no_blank_items,
        /// The files involved.
        touched_paths: Vec<String> => no_blank_items,
        /// What is done.
        completed_work: Vec<String> => no_blank_items,
        /// How that was checked.
        verification: Vec<String> => no_blank_items,
        /// What went wrong.
        failures: Vec<String> => no_blank_items,
        /// What is left.
        open_items: Vec<String> => no_blank_items,
    }

    /// A slice of a turn that the provider can go on from.
    pub struct NativeContinuation {
        /// The convention that the slice follows.
        contract: String => not_blank,
        /// The slice, with at least one entry in its order.
        slice: HistoryTurn,
        ..
    }
    valid |it| {
        ensure!(!it.slice.entry_order.is_empty(), Invalid, "slice: entry_order: must not be empty");
    }

    /// Replaces the turn's `prompt`.
    pub struct PromptCompiled {
        /// How the prompt is put together.
        shape: String => not_blank,
        /// The whole system prompt.
        instructions: String => not_blank,
        ..
        /// The part that every turn has.
        base_instructions: String,
        /// The part that the provider can cache.
        cacheable_prefix: String,
        /// The part that changes.
        dynamic_suffix: String,
        /// Where its pieces came from.
        fragments: Vec<PromptFragment>,
    }

    /// A piece of a system prompt.
    pub struct PromptFragment {
        /// What it is.
        kind: String => not_blank,
        /// Where it came from.
        source: String => not_blank,
        /// How often it changes.
        stability: String => not_blank,
        ..
        /// Its key.
        key: String,
        /// Its name, for people.
        label: String,
        /// Its size in bytes.
        bytes: u64,
        /// Its size in tokens.
        tokens: u64,
    }
}

impl Rules for TurnConfigured {
    fn apply_to_turn(&self, turn: &mut TurnState, _: &Event) {
        turn.config = Some(self.clone());
    }
}

impl Rules for TurnContinuationStarted {
    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        turn.continuation_start = Some(self.clone());
        let note = match self.reason {
            ContinuationReason::ContextLimit => "Continued: context limit.",
            ContinuationReason::QuestionAnswer => "Continued: question answered.",
        };
        turn.log(EntryKind::Worklog, event.sequence, note);
    }
}

impl Rules for TurnWorkStateUpdated {
    fn apply_to_turn(&self, turn: &mut TurnState, _: &Event) {
        turn.work_state = Some(self.clone());
    }
}

impl Rules for PromptCompiled {
    fn apply_to_turn(&self, turn: &mut TurnState, _: &Event) {
        turn.prompt = Some(self.clone());
    }
}
