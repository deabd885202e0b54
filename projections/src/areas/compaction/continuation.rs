//! The result of a compaction.

use super::ContinuationArtifact;
use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules, Stop};
use crate::schema::marks::is_blank;
use crate::schema::{choices, records};
use crate::turns::{EntryKind, TurnState};
use crate::usage::ContextUsage;
use crate::{Draft, Event, Json, Scope, Seq, SessionState, TurnId};

choices! {
    /// Why the history was compacted.
    #[derive(Default)]
    pub enum UpdateReason {
        SemanticClosure = "semantic_closure", #[default] TokenPressure = "token_pressure", Rebuild = "rebuild",
        CheckpointRestore = "checkpoint_restore", ManualRequest = "manual_request",
    }
}

records! {
    /// Compacts: the history up to `through_message`, or else to the end of the frontier turn, becomes one
    /// summary. The cut moves back to spare a message after `basis_seq`, a later turn, an open call and a question
    /// that has no answer yet. System messages stay, unless there is a `replacement`. In a task's scope it changes
    /// only that task's context fill.
    ///
    /// Refused if the history was compacted, cleared or rewound after `basis_seq`, or a message that it covers was
    /// edited or excluded (`stale`); or with neither summary nor replacement, an unknown message, or a cut between a call and its result
    /// (`invalid`).
    pub struct Continuation {
        /// The summary that the model gets.
        #[read(or_default)] rendered_summary: String,
        ..
        /// The last message that the summary covers.
        through_message: Option<Seq>,
        /// The last event that the summary was made from.
        basis_seq: Option<Seq>,
        /// The last turn that the summary covers. Required without `through_message`.
        frontier_turn_id: Option<TurnId>,
        /// How many turns it covers. At least 1 without `through_message`.
        consolidated_turn_count: u64,
        /// How many of those no earlier summary covered.
        newly_consolidated_turn_count: u64,
        /// The context's size before.
        before_tokens: Option<u64>,
        /// Its size after, which replaces the fill's `used_tokens`.
        after_tokens: Option<u64>,
        /// The provider whose own compaction `replacement` is.
        provider: String,
        /// The provider's own compacted context, sent to it in place of the summary.
        replacement: Option<Json>,
        /// Why it was done; `token_pressure` by default.
        update_reason: UpdateReason,
        /// What an interface says about it.
        activity_text: String,
        /// The summary, structured.
        artifact: Option<ContinuationArtifact>,
        /// The sizes that it worked to.
        input_budget: Option<InputBudget>,
        /// How it was made.
        attribution: Option<Attribution>,
        /// The host's version of this event; 1 by default.
        event_version: u64,
        /// The host's version of the artifact; 1 by default.
        artifact_version: u64,
        /// The host's version of the summary; 1 by default.
        renderer_version: u64,
        /// Where the history is cut. Admission works it out, whatever is given.
        cut_after: Option<Seq>,
    }
    valid |it| {
        let has_replacement = it.replacement.is_some() && !is_blank(&it.provider);
        ensure!(has_replacement || !is_blank(&it.rendered_summary), Invalid, "needs rendered_summary, or replacement and provider");
        let has_frontier = it.frontier_turn_id.is_some() && it.consolidated_turn_count > 0;
        ensure!(has_frontier || it.through_message.is_some(), Invalid, "needs through_message, or frontier_turn_id and consolidated_turn_count");
        let adds_up = it.newly_consolidated_turn_count <= it.consolidated_turn_count;
        ensure!(adds_up, Invalid, "newly_consolidated_turn_count: must not exceed consolidated_turn_count");
        for version in [&mut it.event_version, &mut it.artifact_version, &mut it.renderer_version] {
            *version = (*version).max(1);
        }
    }

    /// The sizes that a compaction worked to.
    pub struct InputBudget {
        /// The most that the model takes.
        input_limit_tokens: u64 => positive,
        /// The size at which compaction starts.
        trigger_tokens: u64 => positive,
        /// The size that it aimed for.
        target_tokens: u64 => positive,
        ..
        /// The size before.
        estimated_request_tokens: u64,
        /// The size after.
        consolidated_request_tokens: u64,
    }

    /// How a summary was made.
    pub struct Attribution {
        ..
        /// The model that wrote it.
        model: String,
        /// Where the input limit came from.
        input_limit_source: String,
        /// How sizes were counted.
        measurement_source: String,
        /// Where the summary came from.
        summary_source: String,
        /// The method; `session_history_continuation_v1` by default.
        algorithm: String,
        /// How long it took.
        duration_ms: u64,
    }
    valid |it| {
        if is_blank(&it.algorithm) {
            it.algorithm = "session_history_continuation_v1".into();
        }
    }
}

impl Continuation {
    pub(crate) fn context_usage(&self) -> Option<ContextUsage> {
        let budget = self.input_budget.as_ref()?;
        let source = self.attribution.as_ref().map_or("", |attribution| &attribution.measurement_source);
        ContextUsage::new(budget.consolidated_request_tokens, budget.input_limit_tokens, source)
    }

    fn find_cut(&self, cx: &Admission<'_>) -> Result<Option<Seq>, Stop> {
        let conversation = &cx.state.conversation;
        if let Some(basis) = self.basis_seq {
            ensure!(
                conversation.reshaped_at_seq <= Some(basis),
                Stale,
                "the history was reshaped after event {basis}"
            );
        }
        let mut cut = match (self.through_message, &self.frontier_turn_id) {
            (Some(message), _) => cx.history()?.cut_through(message)?,
            (None, Some(frontier)) => cx.state.end_of_turn(frontier),
            (None, None) => None,
        };
        if let Some(basis) = self.basis_seq {
            let edited = cx.history()?.was_edited(cut, basis);
            ensure!(!edited, Stale, "a message that the summary covers was edited after event {basis}");
        }
        if let Some(needed) = cx.state.first_needed_message() {
            cut = cut.min(needed.previous());
        }
        if let Some(basis) = self.basis_seq {
            cut = cx.history()?.cut_within(cut, basis);
        }
        Ok(cut)
    }

    /// A provider's own compacted context is whole, with whatever instructions it needs.
    fn keeps_system_messages(&self, state: &SessionState, scope: Option<&Scope>) -> bool {
        let is_in_task = scope.is_some_and(|scope| scope.task_id.is_some());
        state.conversation.has_system_messages && self.replacement.is_none() && !is_in_task
    }

    /// The records that must follow it, once it is admitted.
    pub(crate) fn followers(&self, cx: &Admission<'_>) -> Result<Vec<Draft>, Stop> {
        if !self.keeps_system_messages(cx.state, cx.scope) {
            return Ok(Vec::new());
        }
        Ok(cx.history()?.system_messages_to_keep(self.cut_after).into_iter().map(Draft::new).collect())
    }
}

impl SessionState {
    /// The last event of a turn that comes before any later turn. A background job can end long after its turn.
    fn end_of_turn(&self, turn_id: &TurnId) -> Option<Seq> {
        let last = self.turns.get(turn_id)?.last_seq;
        match self.turns.iter().rev().take_while(|turn| turn.turn_id != *turn_id).last() {
            Some(next) => next.first_seq.previous().min(Some(last)),
            None => Some(last),
        }
    }

    /// The first message that the running turn cannot go on without: an unanswered question, or an open call.
    pub(crate) fn first_needed_message(&self) -> Option<Seq> {
        let turn = self.running_turn()?;
        let calls = self.open_calls.iter().filter(|call| call.turn_id == turn.turn_id && !call.is_in_task());
        calls.map(|call| call.declared_at_seq).chain(self.progress.unanswered_from).min()
    }
}

impl Rules for Continuation {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let in_task = cx.scope.is_some_and(|scope| scope.task_id.is_some());
        self.cut_after = if in_task { None } else { self.find_cut(cx)? };
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        if let (Some(fill), Some(tokens)) = (state.usage.fill_mut(event), self.after_tokens) {
            fill.used_tokens = tokens;
        }
        if event.task_id().is_none() {
            state.conversation.cut(self.cut_after, event.sequence);
        }
    }

    fn apply_to_turn(&self, turn: &mut TurnState, event: &Event) {
        if event.task_id().is_some() {
            return;
        }
        (turn.compaction_attempt, turn.compaction_failure) = (None, None);
        turn.continuation = Some(self.clone());
        if let Some(progress) = &mut turn.history_compaction_ui {
            progress.summary_ready_at_seq = Some(event.sequence);
        }
        turn.log(EntryKind::Compaction, event.sequence, self.rendered_summary.trim());
        turn.context_usage = self.context_usage().or(turn.context_usage.take());
    }
}
