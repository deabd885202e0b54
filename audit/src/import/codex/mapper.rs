//! What each of Codex's records means.

use sessionlog::compaction::Continuation;
use sessionlog::goals::GoalStatus;
use sessionlog::permissions::PermissionMode;
use sessionlog::session::TitleSource;
use sessionlog::turns::{TurnCanceled, TurnError};
use sessionlog::{Actor, Json};

use super::items::{Items, PROVIDER};
use super::lineage::Lineage;
use super::record::{Item, Record};
use super::runs;
use super::usage::Meter;
use crate::import::header::Header;
use crate::import::recorder::{Mapped, Recorder, or_unknown, parse_time};
use crate::loose::{self, first_of};

/// Events that only show again what a response item or a `compacted` record holds.
const ECHOES: [&str; 4] = ["user_message", "agent_message", "agent_reasoning", "context_compacted"];
const ECHOED_ITEMS: [&str; 3] = ["UserMessage", "AgentMessage", "Reasoning"];
/// The end of a command, a patch or an MCP call, as older and newer versions write it.
const RUN_EVENTS: [&str; 3] = ["exec_command_end", "patch_apply_end", "mcp_tool_call_end"];
const RUN_ITEMS: [&str; 3] = ["CommandExecution", "FileChange", "McpToolCall"];

pub(super) struct Mapper {
    recorder: Recorder,
    items: Items,
    lineage: Lineage,
    meter: Meter,
    /// Codex's id of the current turn.
    turn_id: String,
    /// The ordinal of each prompt that is in the history.
    prompt_ordinals: Vec<i64>,
}

impl Mapper {
    pub(super) fn new(header: &Header, lineage: Lineage) -> Self {
        let (items, meter, turn_id, prompt_ordinals) = Default::default();
        Self { recorder: Recorder::new(header), items, lineage, meter, turn_id, prompt_ordinals }
    }

    /// Shows the record after the user message that is mapped next.
    pub(super) fn look_ahead(&mut self, next: Option<&Record<'_>>) {
        self.items.prompts.look_ahead(next);
    }

    pub(super) fn map<'a>(&mut self, record: Record<'a>, text: &'a str) -> Mapped {
        self.items.prompts.note(&record);
        self.recorder.begin(parse_time(&record.timestamp), self.lineage.is_inherited(&record));
        let ordinal = record.ordinal.unwrap_or(0);
        match &*record.kind {
            "session_meta" => self.session_meta(&record.payload),
            "token_usage_record" => {
                self.meter.usage_record(
                    &mut self.recorder,
                    &record.payload.response_id,
                    &record.payload.usage,
                );
            }
            "turn_context" => self.turn_context(&record.payload),
            "compacted" => self.compacted(&record.payload),
            "event_msg" => self.event(&record.payload, text),
            "response_item" => {
                let verbatim = || loose::find(text, &["payload"]).map(Json::from);
                self.items.map(&mut self.recorder, record.payload, &verbatim);
            }
            // The old layout's marker of a save, which has nothing else in it.
            "" if record.record_type == "state" && loose::members(text).len() == 1 => {}
            "" => self.session_meta(&loose::parse(text)),
            _ => self.items.map(&mut self.recorder, record.into_item(text), &|| text.parse().ok()),
        }
        self.prompt_ordinals.resize(self.recorder.prompt_count(), ordinal);
        self.recorder.take()
    }

    fn session_meta(&mut self, meta: &Item<'_>) {
        // After a revert, the next page goes on from before the last prompts.
        if let Some(end) = meta.history_base.end_ordinal {
            self.recorder.keep_prompts(self.prompt_ordinals.partition_point(|&ordinal| ordinal < end));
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
        self.recorder.set_directory(&runs::directory(&context.cwd));
        self.recorder.keep();
    }

    fn compacted(&mut self, compacted: &Item<'_>) {
        self.items.end_reply();
        let continuation = Continuation::new(&*compacted.message).provider(PROVIDER);
        self.recorder.compact("", continuation.replacement(compacted.replacement_history.map(Json::from)));
    }

    fn event(&mut self, event: &Item<'_>, text: &str) {
        let json = |path| loose::find(text, path).map_or("", |raw| raw.get());
        let is_this_turn =
            event.turn_id.is_empty() || self.turn_id.is_empty() || event.turn_id == self.turn_id;
        match &*event.kind {
            "task_started" => {
                self.items.has_turn_events = true;
                self.items.end_reply();
                self.turn_id = event.turn_id.to_string();
                self.recorder.start_turn(&event.turn_id);
            }
            "task_complete" if is_this_turn => match event.error {
                Some(error) => {
                    let message =
                        loose::unquoted(loose::find(error.get(), &["message"]).unwrap_or(error).get());
                    self.recorder.end_turn(TurnError::new(or_unknown(&message)), Actor::system());
                    self.recorder.keep();
                }
                None => self.recorder.complete_turn(),
            },
            "turn_aborted" if is_this_turn => {
                let actor = if event.reason == "interrupted" { Actor::user() } else { Actor::system() };
                self.recorder.end_turn(TurnCanceled::new(or_unknown(&event.reason)), actor);
            }
            "error" => self.recorder.end_turn(TurnError::new(or_unknown(&event.message)), Actor::system()),
            "token_count" => self.meter.token_count(&mut self.recorder, &event.info),
            "thread_name_updated" => self.recorder.set_title(&event.thread_name, TitleSource::User),
            "thread_goal_updated" => self.goal(event),
            "thread_rolled_back" => {
                let lost_count = usize::try_from(event.num_turns).unwrap_or(usize::MAX);
                self.recorder.keep_prompts(self.recorder.prompt_count().saturating_sub(lost_count));
            }
            "guardian_assessment" => {
                runs::note_assessment(&mut self.recorder, json(&["payload"]));
                self.recorder.keep();
            }
            "item_completed" if RUN_ITEMS.contains(&&*event.item.kind) => {
                self.items.note_run(&mut self.recorder, json(&["payload", "item"]));
            }
            "item_completed" if ECHOED_ITEMS.contains(&&*event.item.kind) => {}
            kind if ECHOES.contains(&kind) => {}
            kind if RUN_EVENTS.contains(&kind) => self.items.note_run(&mut self.recorder, json(&["payload"])),
            _ => self.recorder.keep_unknown(),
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
