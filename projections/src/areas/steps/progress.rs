//! What the loop must remember in order to choose its next step.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{ReplyPlaced, RequestSent};
use crate::calls::{Disposition, OpenCall};
use crate::goals::GoalStatus;
use crate::inbox::{PromptDecision, PromptKind, PromptResolved, Request};
use crate::replies::{AssistantReply, Ending};
use crate::turns::{Origin, UserMessage};
use crate::usage::RequestKind;
use crate::{Event, Kind, Payload, ReplyId, Seq, SessionState, Sha256, Timestamp, TurnId};

/// Where the conversation stands. A sub-agent's events in a task's scope are no part of it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) last_reply_at: Option<Seq>,
    /// The idempotency key of that reply's batch, until a message or a result follows it.
    pub(crate) last_reply_key: Option<String>,
    /// The last message that was not the model's, results included.
    pub(crate) last_input_at: Option<Seq>,
    /// The last user message, whoever wrote it.
    pub(crate) last_message_at: Option<Seq>,
    pub(crate) last_human_at: Option<Seq>,
    pub(crate) last_queued_at: Option<Seq>,
    /// No reply has seen the user messages from here on.
    pub(crate) unanswered_from: Option<Seq>,
    /// The place of the reply that comes at this sequence.
    placement: Option<(Seq, ReplyPlaced)>,
    /// Checksums of the reply ids that one turn has had. The history would join two replies with the same id.
    reply_ids: (TurnId, BTreeSet<u32>),

    pub(crate) last_request_point: Option<Seq>,
    /// The last request, until it has a reply, has failed, or is no longer wanted.
    pub(crate) open_request: Option<OpenRequest>,
    pub(crate) last_request_was_for_goal: bool,
    pub(super) goal_hash: String,
    pub(super) tasks_hash: String,
    /// The point of the last request that had a notice.
    pub(super) last_notice_point: Option<Seq>,
    /// The event that holds the system prompt and the tools, and their hash.
    pub(crate) instructions: Option<(Seq, Sha256)>,

    /// When a turn was last canceled or failed while it was the latest, and which turn that was.
    pub(crate) last_stop: Option<(Seq, TurnId)>,
    /// When the work was last canceled, which sub-agents follow.
    pub(crate) canceled_at: Option<Seq>,
    /// When messages were last taken back, by a rewind or a clear.
    pub(crate) rewound_at: Option<Seq>,
    /// The last reply, if it was a refusal.
    pub(crate) refused_at: Option<Seq>,
    /// The last time that a summary was asked for or made.
    pub(crate) compaction_tried_at: Option<Seq>,

    /// The replies since a person's last message.
    pub(crate) steps: u64,
    step_limit: StepLimit,
    /// The replies in a row that stopped early. Pauses do not count.
    pub(crate) early_stops: u64,
    /// The requests in a row that failed.
    pub(crate) failures: u64,

    tools_busy_since: Option<Timestamp>,
    /// How long tools have run since the last reply. Calls that ran side by side count once.
    pub(crate) tool_ms: u64,
    /// How long the model and the tools have worked in all. A sub-agent's allowance of time is a limit on this.
    pub(crate) active_ms: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct OpenRequest {
    pub(crate) point: Seq,
    sent_at: Timestamp,
}

/// What a person's answer has made of the limit on steps. It lasts until their next message.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StepLimit {
    #[default]
    AsConfigured,
    Raised {
        to: u64,
        /// How many more `allow_more` gives the next time.
        batch: u64,
    },
    Lifted,
}

impl SessionState {
    /// Runs after the event's own rules, and before it changes any call or request.
    #[inline]
    pub(crate) fn note_progress(&mut self, event: &Event) {
        let (progress, sequence) = (&mut self.progress, event.sequence);
        match &event.payload {
            Payload::HistoryRewound(_) | Payload::HistoryRewoundBefore(_) | Payload::SessionCleared(_) => {
                progress.note_rewind(sequence);
            }
            Payload::RequestSent(request) => progress.note_request(request, event.time),
            Payload::InputQueued(_) => progress.last_queued_at = Some(sequence),
            Payload::ReplyPlaced(placed) => progress.placement = Some((sequence.next(), (**placed).clone())),
            Payload::PromptResolved(resolved) => self.note_step_limit_answer(resolved),
            Payload::SessionForked(forked) => {
                if let Some(turn) = self.turns.last().filter(|turn| forked.interrupts(&turn.turn_id)) {
                    progress.note_stop(sequence, &turn.turn_id);
                }
            }
            Payload::GoalSet(_) => progress.tool_ms = 0,
            Payload::GoalStatusChanged(changed) if changed.status == GoalStatus::Canceled => {
                progress.canceled_at = Some(sequence);
            }
            Payload::TurnCanceled(_) | Payload::TurnError(_) | Payload::TurnDone(_) => {
                self.note_turn_end(event)
            }
            _ if event.task_id().is_some() => {}
            Payload::UserMessage(message) => progress.note_message(message, sequence),
            Payload::SystemMessageAdded(_) => progress.note_input(sequence),
            Payload::AssistantReply(reply) => self.note_reply(reply, event),
            Payload::AssistantCommit(_) | Payload::ToolCallDeclared(_) => progress.unanswered_from = None,
            // An earlier start that never got its result must not count the time until now.
            Payload::ToolExecStart(_) if !self.open_calls.iter().any(OpenCall::has_started) => {
                progress.tools_busy_since = Some(event.time);
            }
            Payload::ToolExecEnd(result) => {
                progress.note_input(sequence);
                let call = event.turn_id.as_ref().and_then(|turn| self.open_call(turn, &result.call_id));
                if call.is_some_and(OpenCall::has_started) && result.disposition == Disposition::Ran {
                    self.progress.count_tool_time(event.time);
                }
            }
            Payload::TurnProviderUsageRecorded(attempt) => {
                if attempt.kind == RequestKind::UtilityCompaction {
                    progress.compaction_tried_at = Some(sequence);
                } else if !attempt.error.is_empty() {
                    progress.failures = progress.failures.saturating_add(1);
                    progress.close_request(event.time);
                }
            }
            Payload::Continuation(_) => {
                progress.compaction_tried_at = Some(sequence);
                progress.forget_notices();
            }
            _ => {}
        }
        if let Some(batch) = &event.batch_key
            && let Some(reply_at) = self.progress.last_reply_at
            && sequence.0.saturating_sub(reply_at.0) < batch.event_count
        {
            self.progress.last_reply_key = Some(batch.key.clone());
        }
    }

    fn is_latest_turn(&self, event: &Event) -> bool {
        self.turns.last().map(|turn| &turn.turn_id) == event.turn_id.as_ref()
    }

    fn note_turn_end(&mut self, event: &Event) {
        // A sub-agent can outlast its turn.
        if let (Kind::TurnCanceled, Some(turn_id)) = (event.kind(), &event.turn_id) {
            let keys = self.open_calls.keys_in(turn_id.as_str());
            if keys.iter().filter_map(|key| self.open_calls.get(key)).any(|call| call.child.is_some()) {
                self.progress.canceled_at = Some(event.sequence);
            }
        }
        let Some(turn_id) = event.turn_id.as_ref().filter(|_| self.is_latest_turn(event)) else { return };
        match event.payload {
            Payload::TurnDone(_) => self.progress.unanswered_from = None,
            Payload::TurnCanceled(_) => {
                self.progress.canceled_at = Some(event.sequence);
                self.progress.note_stop(event.sequence, turn_id);
            }
            _ => self.progress.note_stop(event.sequence, turn_id),
        }
    }

    fn note_reply(&mut self, reply: &AssistantReply, event: &Event) {
        let is_in_latest_turn = self.is_latest_turn(event);
        let progress = &mut self.progress;
        let is_new_message = match &event.turn_id {
            Some(turn_id) if is_in_latest_turn => progress.note_reply_id(turn_id, &reply.reply_id),
            _ => true,
        };
        let placed = progress.placement.take().filter(|(at, _)| *at == event.sequence).map(|(_, it)| it);
        progress.tool_ms = 0;
        if placed.as_ref().is_some_and(|placed| placed.superseded) {
            return;
        }
        progress.close_request(event.time);
        let point = placed.map_or(event.sequence, |placed| placed.point);
        progress.unanswered_from = if progress.last_message_at > Some(point) {
            progress.unanswered_from.map(|from| from.max(point.next()))
        } else {
            None
        };
        progress.last_reply_at = Some(event.sequence);
        progress.last_reply_key = None;
        progress.steps = progress.steps.saturating_add(is_new_message.into());
        progress.failures = 0;
        progress.refused_at = (reply.ending() == Ending::Refused).then_some(event.sequence);
        progress.early_stops = progress.early_stops_after(reply.ending());
    }

    fn note_step_limit_answer(&mut self, resolved: &PromptResolved) {
        let Some(Request::Prompt(prompt)) = self.pending.get(&resolved.prompt_id).map(|it| &it.request)
        else {
            return;
        };
        if prompt.kind != PromptKind::StepLimit {
            return;
        }
        let (steps, batch) = (self.progress.steps, prompt.body.max_steps);
        self.progress.step_limit = match resolved.decision {
            PromptDecision::AllowOnce => StepLimit::Raised { to: steps.saturating_add(1), batch },
            PromptDecision::AllowMore => StepLimit::Raised { to: steps.saturating_add(batch), batch },
            PromptDecision::AllowAlways => StepLimit::Lifted,
            _ => return,
        };
    }

    /// If a person must be asked after this many steps, how many more they can allow at once.
    pub(crate) fn step_limit_reached(&self, steps: u64) -> Option<u64> {
        match self.progress.step_limit {
            StepLimit::AsConfigured => self.settings.limits.max_steps.filter(|max| steps >= *max),
            StepLimit::Raised { to, batch } => (steps >= to).then_some(batch),
            StepLimit::Lifted => None,
        }
    }
}

impl Progress {
    /// How many replies in a row have stopped early, after one more that ends this way.
    pub(crate) fn early_stops_after(&self, ending: Ending) -> u64 {
        match ending {
            Ending::Whole | Ending::Refused => 0,
            Ending::Paused => self.early_stops,
            _ => self.early_stops.saturating_add(1),
        }
    }

    /// Whether the latest turn may have had a reply with this id.
    pub(crate) fn may_have_reply_id(&self, turn_id: &TurnId, reply_id: &ReplyId) -> bool {
        let (turn, ids) = &self.reply_ids;
        turn == turn_id && ids.contains(&checksum(reply_id))
    }

    fn note_reply_id(&mut self, turn_id: &TurnId, reply_id: &ReplyId) -> bool {
        if self.reply_ids.0 != *turn_id {
            self.reply_ids = (turn_id.clone(), BTreeSet::new());
        }
        self.reply_ids.1.insert(checksum(reply_id))
    }

    fn note_input(&mut self, sequence: Seq) {
        self.last_input_at = Some(sequence);
        self.last_reply_key = None;
    }

    fn note_message(&mut self, message: &UserMessage, sequence: Seq) {
        self.note_input(sequence);
        self.last_message_at = Some(sequence);
        self.unanswered_from.get_or_insert(sequence);
        if message.origin == Origin::Human {
            self.last_human_at = Some(sequence);
            self.steps = 0;
            self.step_limit = StepLimit::AsConfigured;
            self.early_stops = 0;
        }
    }

    fn close_request(&mut self, now: Timestamp) {
        if let Some(request) = self.open_request.take() {
            self.active_ms = self.active_ms.saturating_add(now.millis_since(request.sent_at));
        }
    }

    fn note_request(&mut self, request: &RequestSent, now: Timestamp) {
        // A host that does without `next_step` records a request only after its reply.
        if Some(request.point) >= self.last_reply_at {
            self.open_request = Some(OpenRequest { point: request.point, sent_at: now });
        }
        self.last_request_point = self.last_request_point.max(Some(request.point));
        self.last_request_was_for_goal = request.for_goal;
        self.goal_hash.clone_from(&request.goal_hash);
        self.tasks_hash.clone_from(&request.tasks_hash);
        if !request.notices.is_empty() {
            self.last_notice_point = Some(request.point);
        }
    }

    fn note_stop(&mut self, sequence: Seq, turn_id: &TurnId) {
        self.last_stop = Some((sequence, turn_id.clone()));
        self.open_request = None;
        self.unanswered_from = None;
        self.early_stops = 0;
        self.failures = 0;
    }

    fn note_rewind(&mut self, sequence: Seq) {
        self.rewound_at = Some(sequence);
        self.open_request = None;
        self.last_reply_key = None;
        self.refused_at = None;
        self.forget_notices();
    }

    /// The history no longer has the notices, or may not, so the next request repeats them.
    fn forget_notices(&mut self) {
        self.goal_hash.clear();
        self.tasks_hash.clear();
    }

    fn count_tool_time(&mut self, now: Timestamp) {
        if let Some(since) = self.tools_busy_since {
            self.tool_ms = self.tool_ms.saturating_add(now.millis_since(since));
            self.active_ms = self.active_ms.saturating_add(now.millis_since(since));
            // Calls that are still running count on from here.
            self.tools_busy_since = Some(now.max(since));
        }
    }
}

fn checksum(reply_id: &ReplyId) -> u32 {
    crc32fast::hash(reply_id.as_str().as_bytes())
}

impl crate::SessionState {
    /// Whether a message or a tool's result has come since the model last spoke.
    #[doc(hidden)]
    pub fn has_unanswered_input(&self) -> bool {
        self.progress.last_input_at > self.progress.last_reply_at
    }
}
