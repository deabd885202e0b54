//! What each of Codex's records means.

use sessionlog::compaction::Continuation;
use sessionlog::goals::GoalStatus;
use sessionlog::permissions::PermissionMode;
use sessionlog::session::TitleSource;
use sessionlog::turns::{TurnCanceled, TurnError};
use sessionlog::usage::ContextFillRecorded;
use sessionlog::{Actor, Json, SessionId, Timestamp};

use super::items::{Items, PROVIDER};
use super::record::{Item, Record, TokenInfo, Usage};
use crate::import::recorder::{Mapped, Recorder, or_unknown};
use crate::loose::{self, first_of};

/// Events that only show again what a response item or a `compacted` record holds.
const ECHOES: [&str; 4] = ["user_message", "agent_message", "agent_reasoning", "context_compacted"];
/// These too, unless a script made the call: then they are its only trace.
const CALL_ECHOES: [&str; 3] = ["exec_command_end", "patch_apply_end", "mcp_tool_call_end"];
const ECHOED_ITEMS: [&str; 3] = ["UserMessage", "AgentMessage", "Reasoning"];

pub(super) struct Mapper {
    recorder: Recorder,
    items: Items,
    /// While a fork repeats its parent's history: the fork's id. Its own turns sort from there on.
    fork_id: Option<String>,
    /// Codex's id of the current turn.
    turn_id: String,
    running_total: Option<[u64; 4]>,
}

impl Mapper {
    pub(super) fn new(session_id: SessionId, started: Option<Timestamp>) -> Self {
        let recorder = Recorder::new(session_id, started);
        Self { recorder, items: Items::default(), fork_id: None, turn_id: String::new(), running_total: None }
    }

    /// Shows the record after the user message that is mapped next.
    pub(super) fn look_ahead(&mut self, next: Option<&Record<'_>>) {
        self.items.prompts.look_ahead(next);
    }

    pub(super) fn map<'a>(&mut self, record: Record<'a>, text: &'a str) -> Mapped {
        if record.payload.kind == "task_started" {
            self.fork_id.take_if(|fork_id| *record.payload.turn_id >= **fork_id);
        }
        self.items.prompts.note(&record);
        self.recorder.begin(&record.timestamp, self.fork_id.is_some());
        match &*record.kind {
            "session_meta" => self.session_meta(&record.payload),
            "turn_context" => self.turn_context(&record.payload),
            "compacted" => self.compacted(&record.payload),
            "event_msg" => self.event(&record.payload),
            "response_item" => {
                let verbatim = || loose::find(text, &["payload"]).map(Json::from);
                self.items.map(&mut self.recorder, record.payload, &verbatim);
            }
            // The old layout's marker of a save, which has nothing else in it.
            "" if record.record_type == "state" && loose::members(text).len() == 1 => {}
            "" => self.session_meta(&loose::parse(text)),
            _ => self.items.map(&mut self.recorder, record.into_item(text), &|| text.parse().ok()),
        }
        self.recorder.take()
    }

    fn session_meta(&mut self, meta: &Item<'_>) {
        // The parent's own `session_meta` follows, and that may be a fork's too.
        if !meta.forked_from_id.is_empty() && self.fork_id.is_none() {
            self.fork_id = Some(meta.id.to_string());
        }
        self.recorder.set_branch(&meta.git.branch);
        self.recorder.keep();
    }

    fn turn_context(&mut self, context: &Item<'_>) {
        let sandbox = first_of([&context.sandbox_policy.kind, &context.sandbox_policy.mode]);
        let mode = match sandbox {
            "read-only" => PermissionMode::ReadOnly,
            "danger-full-access" => PermissionMode::FullAccess,
            _ => PermissionMode::Auto,
        };
        let words: Vec<&str> =
            [sandbox, &context.approval_policy].into_iter().filter(|it| !it.is_empty()).collect();
        self.recorder.set_mode(mode, &words.join(", "));
        self.recorder.set_model(&context.model, PROVIDER);
        self.recorder.keep();
    }

    fn compacted(&mut self, compacted: &Item<'_>) {
        self.items.end_reply();
        let continuation = Continuation::new(&*compacted.message).provider(PROVIDER);
        self.recorder.compact(continuation.replacement(compacted.replacement_history.map(Json::from)));
    }

    fn event(&mut self, event: &Item<'_>) {
        let is_this_turn =
            event.turn_id.is_empty() || self.turn_id.is_empty() || event.turn_id == self.turn_id;
        match &*event.kind {
            "task_started" => {
                self.items.has_turn_events = true;
                self.items.end_reply();
                self.turn_id = event.turn_id.to_string();
                self.recorder.start_turn(&event.turn_id);
            }
            "task_complete" if is_this_turn => self.recorder.complete_turn(),
            "turn_aborted" if is_this_turn => {
                let actor = if event.reason == "interrupted" { Actor::user() } else { Actor::system() };
                self.recorder.end_turn(TurnCanceled::new(or_unknown(&event.reason)), actor);
            }
            "error" => self.recorder.end_turn(TurnError::new(or_unknown(&event.message)), Actor::system()),
            "token_count" => self.token_count(&event.info),
            "thread_name_updated" => self.recorder.set_title(&event.thread_name, TitleSource::User),
            "thread_goal_updated" => self.goal(event),
            "thread_rolled_back" => self.recorder.roll_back(event.num_turns),
            "item_completed" if ECHOED_ITEMS.contains(&&*event.item.kind) => {}
            kind if ECHOES.contains(&kind) => {}
            kind if CALL_ECHOES.contains(&kind) && self.items.has_declared(&event.call_id) => {}
            _ => self.recorder.keep(),
        }
    }

    /// The event is sent again with an unchanged total, and the total can start over, so neither
    /// the sum of all nor the last total is right.
    fn token_count(&mut self, info: &TokenInfo<'_>) {
        let Some(total) = info.total.map(|raw| raw.get()).filter(|total| !loose::members(total).is_empty())
        else {
            return;
        };
        let Usage { input, output, cache_read, cache_write, .. } = loose::parse(total);
        let total = Some(self.recorder.counts([input, output, cache_read, cache_write]));
        if self.running_total == total {
            return;
        }
        self.running_total = total;
        let Usage { input, output, cache_read, cache_write, reasoning } = info.last;
        let [input, output, cache_read, cache_write, reasoning] =
            self.recorder.counts([input, output, cache_read, cache_write, reasoning]);
        let model = self.recorder.model().to_owned();
        let report = self.recorder.usage_report(&model, true).input_tokens(input).output_tokens(output);
        let report = report.cache_read_input_tokens(cache_read).cache_write_input_tokens(cache_write);
        self.recorder.push(report.reasoning_tokens(reasoning), Actor::system());
        if info.context_window > 0 {
            let fill = ContextFillRecorded::new(input.saturating_add(output), info.context_window);
            self.recorder.push(fill, Actor::system());
        }
    }

    fn goal(&mut self, event: &Item<'_>) {
        let goal = &event.goal;
        self.recorder.report_goal(&goal.objective, goal.token_budget, goal.tokens_used);
        let status =
            if goal.status == "usageLimited" { Ok(GoalStatus::UsageLimited) } else { goal.status.parse() };
        // `budgetLimited` is never set: it follows from the tokens used.
        if let Ok(status) = status {
            self.recorder.goal_status(status, "", Actor::system());
        }
        self.recorder.keep();
    }
}
