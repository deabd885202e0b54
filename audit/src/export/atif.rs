//! The session as an ATIF trajectory, which imports back with the same calls and tokens.

use std::collections::HashMap;
use std::io::Write;

use serde::Serialize;
use serde_json::{Value, json};
use sessionlog::Projection;
use sessionlog::calls::{CallRecord, Trail};
use sessionlog::replies::{AssistantReply, BlockKind};
use sessionlog::turns::Origin;
use sessionlog::usage::Tally;
use sessionlog::{Event, Payload, ReplyId, Timestamp, TurnId};

use super::Export;
use crate::Result;
use crate::view::rows::Rows;
use crate::view::{UNKNOWN_TIME, join, totals};

const SCHEMA_VERSION: &str = "ATIF-v1.7";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Source {
    System,
    User,
    Agent,
}

struct Step {
    source: Source,
    time: Timestamp,
    turn_id: Option<TurnId>,
    inherited: bool,
    message: String,
    is_compaction: bool,
    reply_id: Option<ReplyId>,
    model: String,
    reasoning: String,
    /// Indexes into the trail's calls.
    calls: Vec<usize>,
    results: Vec<Value>,
    usage: Tally,
}

#[derive(Default)]
struct Steps {
    steps: Vec<Step>,
    trail: Trail,
    /// Indexes into `steps`, by the call's index and by the usage report's request id.
    step_of_call: HashMap<usize, usize>,
    step_of_request: HashMap<String, usize>,
    /// The turn's text as of its last cumulative commit.
    committed: (Option<TurnId>, String),
}

pub(crate) fn write(export: &Export, out: &mut dyn Write) -> Result<()> {
    let mut steps = Steps::default();
    let mut rows = Rows::new(export.reader.id());
    for event in export.events()? {
        steps.apply(&event?, &mut rows);
    }
    // The format wants at least one step.
    if steps.steps.is_empty()
        && let Some(first) = export.events()?.next()
    {
        steps.start(&first?, Source::System).message = "(The session has no messages.)".into();
    }
    let Steps { steps, trail, .. } = &steps;
    let own = &trail.state().usage.own;
    let document = json!({
        "schema_version": SCHEMA_VERSION,
        "session_id": export.reader.id(),
        "agent": {
            "name": "sessionlog",
            "version": env!("CARGO_PKG_VERSION"),
            "model_name": trail.state().settings.model,
            "extra": {"cwd": trail.state().settings.workspace_root},
        },
        "steps": (1..).zip(steps).map(|(id, step)| step.to_json(id, trail.calls())).collect::<Value>(),
        "final_metrics": without_empty([
            ("total_prompt_tokens", prompt_tokens(own).into()),
            ("total_completion_tokens", own.output_tokens.into()),
            ("total_cached_tokens", own.cache_read_tokens.into()),
            ("total_cost_usd", json!(totals::recorded_cost(own))),
            ("total_steps", steps.len().into()),
        ]),
        "extra": {"last_sequence": export.through, "digest": export.digest()?},
    });
    serde_json::to_writer_pretty(&mut *out, &export.options.masked_json(&document)?)
        .map_err(std::io::Error::from)?;
    Ok(writeln!(out)?)
}

impl Steps {
    fn apply(&mut self, event: &Event, rows: &mut Rows) {
        let used = |trail: &Trail| {
            let mut both = trail.state().usage.own;
            both += trail.state().usage.inherited;
            both
        };
        let (used_before, known_calls) = (used(&self.trail), self.trail.calls().len());
        self.trail.apply(event);
        let mut text = || join(rows.describe(event).parts.iter().map(|part| &part.text), "\n");
        match &event.payload {
            Payload::UserMessage(it) if it.origin == Origin::Human => {
                self.start(event, Source::User).message = text()
            }
            Payload::UserMessage(_) | Payload::SystemMessageAdded(_) => {
                self.start(event, Source::System).message = text()
            }
            Payload::Continuation(_) => {
                let step = self.start(event, Source::System);
                (step.message, step.is_compaction) = (text(), true);
            }
            Payload::AssistantReply(reply) => self.reply(event, reply),
            Payload::AssistantCommit(commit) => self.commit(event, &commit.content),
            Payload::ReasoningDelta(delta) => self.open_reply(event, None).reasoning += &delta.content,
            Payload::ToolExecEnd(result) => {
                let content = ("content", Value::from(text()));
                let extra =
                    ("extra", json!((!result.is_success()).then(|| json!({"tool_result_is_error": true}))));
                match event
                    .turn_id
                    .as_ref()
                    .and_then(|turn_id| self.trail.position(turn_id, &result.call_id))
                    .and_then(|call| self.step_of_call.get(&call))
                {
                    Some(&step) => self.steps[step].results.push(without_empty([
                        ("source_call_id", json!(result.call_id)),
                        content,
                        extra,
                    ])),
                    None => self.start(event, Source::System).results.push(without_empty([content, extra])),
                }
            }
            Payload::TurnProviderUsageReported(report) => {
                let earlier = self.step_of_request.get(&report.request_id).copied();
                let index = earlier.filter(|&index| self.steps[index].inherited == event.inherited);
                let index = index.unwrap_or_else(|| self.last_reply(event));
                if !report.request_id.is_empty() {
                    self.step_of_request.insert(report.request_id.clone(), index);
                }
                let step = &mut self.steps[index];
                step.model.clone_from(&report.model);
                totals::add_change(&mut step.usage, &used_before, &used(&self.trail));
            }
            Payload::SessionForked(_) => self.steps.iter_mut().for_each(|step| step.inherited = true),
            _ => {}
        }
        let mut calls: Vec<usize> = (known_calls..self.trail.calls().len()).collect();
        // A call whose result came first is known already.
        if let (Payload::AssistantReply(reply), Some(turn_id)) = (&event.payload, &event.turn_id) {
            calls.extend(reply.tool_calls().filter_map(|(id, _)| self.trail.position(turn_id, id)));
        }
        for call in calls {
            if self.trail.calls()[call].declared && !self.step_of_call.contains_key(&call) {
                let index = self.last_reply(event);
                self.steps[index].calls.push(call);
                self.step_of_call.insert(call, index);
            }
        }
    }

    fn start(&mut self, event: &Event, source: Source) -> &mut Step {
        self.steps.push_mut(Step {
            source,
            time: event.time,
            turn_id: event.turn_id.clone(),
            inherited: event.inherited,
            message: String::new(),
            is_compaction: false,
            reply_id: None,
            model: String::new(),
            reasoning: String::new(),
            calls: Vec::new(),
            results: Vec::new(),
            usage: Tally::default(),
        })
    }

    fn ends_with_reply(&self, event: &Event) -> bool {
        self.steps.last().is_some_and(|step| {
            step.source == Source::Agent && step.turn_id == event.turn_id && step.inherited == event.inherited
        })
    }

    /// The index of the agent's step that is under way, or of a new one.
    fn last_reply(&mut self, event: &Event) -> usize {
        if !self.ends_with_reply(event) {
            self.start(event, Source::Agent);
        }
        self.steps.len() - 1
    }

    /// The step that more of a response belongs in. Without an id, a response ends at its first result.
    fn open_reply(&mut self, event: &Event, reply_id: Option<&ReplyId>) -> &mut Step {
        let goes_on = |step: &Step| {
            step.reply_id.as_ref() == reply_id && (reply_id.is_some() || step.results.is_empty())
        };
        if !self.steps.last().is_some_and(goes_on) || !self.ends_with_reply(event) {
            self.start(event, Source::Agent).reply_id = reply_id.cloned();
        }
        let index = self.steps.len() - 1;
        &mut self.steps[index]
    }

    fn reply(&mut self, event: &Event, reply: &AssistantReply) {
        let step = self.open_reply(event, Some(&reply.reply_id));
        step.model.clone_from(&reply.model);
        for block in &reply.blocks {
            let text =
                if block.kind == BlockKind::Reasoning { &mut step.reasoning } else { &mut step.message };
            *text = join([&*text, &block.text], "\n\n");
        }
    }

    fn commit(&mut self, event: &Event, content: &str) {
        let (turn_id, before) =
            std::mem::replace(&mut self.committed, (event.turn_id.clone(), content.into()));
        let new_part = content.strip_prefix(&before).filter(|_| turn_id == event.turn_id).unwrap_or(content);
        self.open_reply(event, None).message += new_part;
    }
}

impl Step {
    fn to_json(&self, id: u64, calls: &[CallRecord]) -> Value {
        let metrics = (self.usage != Tally::default()).then(|| {
            without_empty([
                ("prompt_tokens", prompt_tokens(&self.usage).into()),
                ("completion_tokens", self.usage.output_tokens.into()),
                ("cached_tokens", self.usage.cache_read_tokens.into()),
                ("cost_usd", json!(totals::recorded_cost(&self.usage))),
                ("extra", json!({"cache_creation_input_tokens": self.usage.cache_write_tokens})),
            ])
        });
        let compaction = json!({"context_management": {"type": "compaction", "boundary": "replace"}});
        let mut step = without_empty([
            ("step_id", id.into()),
            ("timestamp", json!((self.time != UNKNOWN_TIME).then_some(self.time))),
            ("source", json!(self.source)),
            ("model_name", json!(self.model)),
            ("reasoning_content", json!(self.reasoning)),
            ("tool_calls", self.calls.iter().map(|&index| tool_call(&calls[index])).collect()),
            ("observation", json!((!self.results.is_empty()).then(|| json!({"results": self.results})))),
            ("metrics", json!(metrics)),
            ("is_copied_context", json!(self.inherited.then_some(true))),
            ("extra", json!(self.is_compaction.then_some(compaction))),
        ]);
        step["message"] = json!(self.message);
        step
    }
}

/// Arguments must be an object, so free text is wrapped in one.
fn tool_call(call: &CallRecord) -> Value {
    let arguments = serde_json::from_str(&call.input).ok().filter(Value::is_object);
    let arguments = arguments.unwrap_or_else(|| without_empty([("input", json!(call.input))]));
    json!({"tool_call_id": call.call_id, "function_name": call.tool_name, "arguments": arguments})
}

fn prompt_tokens(tally: &Tally) -> u64 {
    tally
        .uncached_input_tokens
        .saturating_add(tally.cache_read_tokens)
        .saturating_add(tally.cache_write_tokens)
}

/// An object of the members that are not null, `""` or `[]`.
fn without_empty<const N: usize>(members: [(&str, Value); N]) -> Value {
    let is_empty =
        |value: &Value| value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
    members.into_iter().filter(|(_, value)| !is_empty(value)).collect()
}
