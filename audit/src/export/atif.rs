//! The session as an ATIF trajectory, which imports back with the same calls and tokens.
//!
//! A first pass over the session sorts its events into steps. A second reads their text, and writes each step as soon
//! as its last event has come.

use std::collections::HashMap;
use std::io::Write;

use serde::Serialize;
use serde_json::{Value, json};
use sessionlog::Projection;
use sessionlog::calls::{CallRecord, Trail};
use sessionlog::replies::BlockKind;
use sessionlog::turns::Origin;
use sessionlog::usage::Tally;
use sessionlog::{Event, Payload, ReplyId, Seq, Timestamp, TurnId};

use super::Export;
use super::streamed::{Failure, Streamed};
use crate::view::rows::Rows;
use crate::view::{UNKNOWN_TIME, join, totals};
use crate::{Error, Result};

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
    is_compaction: bool,
    reply_id: Option<ReplyId>,
    model: String,
    /// Indexes into the trail's calls.
    calls: Vec<usize>,
    has_results: bool,
    usage: Tally,
    /// The last event that has text for it.
    last_text_at: Option<Seq>,
}

/// The text of a step.
#[derive(Default)]
struct Content {
    message: String,
    reasoning: String,
    results: Vec<Value>,
}

#[derive(Serialize)]
struct Document<'a> {
    agent: Value,
    extra: Value,
    final_metrics: Value,
    schema_version: &'static str,
    session_id: Value,
    steps: Streamed<'a, Value>,
}

#[derive(Default)]
struct Steps {
    steps: Vec<Step>,
    trail: Trail,
    /// Indexes into `steps`, by the call's index and by the usage report's request id.
    step_of_call: HashMap<usize, usize>,
    step_of_request: HashMap<String, usize>,
    /// The step of each event that has text.
    step_of_event: HashMap<Seq, usize>,
}

pub(crate) fn write(export: &Export, out: &mut dyn Write) -> Result<()> {
    let mut steps = Steps::default();
    for event in export.events()? {
        steps.apply(&event?);
    }
    let mut texts =
        Texts { rows: Rows::new(export.reader.id()), committed: Default::default(), open: HashMap::new() };
    // The format wants at least one step.
    if steps.steps.is_empty()
        && let Some(first) = export.events()?.next()
    {
        steps.start(&first?, Source::System);
        texts.open.entry(0).or_default().message = "(The session has no messages.)".into();
    }

    let (mut events, mut read_through, options) = (export.events()?, None, &export.options);
    let written_steps = steps.steps.iter().enumerate().map(|(index, step)| {
        while read_through < step.last_text_at
            && let Some(event) = events.next().transpose()?
        {
            texts.add(&event, &steps);
            read_through = Some(event.sequence);
        }
        let content = texts.open.remove(&index).unwrap_or_default();
        options.masked_json(&step.to_json(index + 1, content, steps.trail.calls()))
    });
    let (settings, own, failure) = (&export.state.settings, &export.state.usage.own, Failure::default());
    let document = Document {
        agent: options.masked_json(&json!({
            "name": "sessionlog",
            "version": env!("CARGO_PKG_VERSION"),
            "model_name": settings.model,
            "extra": {"cwd": settings.workspace_root},
        }))?,
        extra: json!({"last_sequence": export.through, "digest": export.digest()?}),
        final_metrics: without_empty([
            ("total_prompt_tokens", prompt_tokens(own).into()),
            ("total_completion_tokens", own.output_tokens.into()),
            ("total_cached_tokens", own.cache_read_tokens.into()),
            ("total_cost_usd", json!(totals::recorded_cost(own))),
            ("total_steps", steps.steps.len().into()),
        ]),
        schema_version: SCHEMA_VERSION,
        session_id: options.masked_json(export.reader.id())?,
        steps: failure.list(written_steps),
    };
    failure.explain(serde_json::to_writer_pretty(&mut *out, &document))?;
    writeln!(out).map_err(Error::Write)
}

/// Gathers the text of the steps that have not been written yet.
struct Texts {
    rows: Rows,
    /// The turn's text as of its last cumulative commit.
    committed: (Option<TurnId>, String),
    open: HashMap<usize, Content>,
}

impl Texts {
    fn add(&mut self, event: &Event, steps: &Steps) {
        let Some(&index) = steps.step_of_event.get(&event.sequence) else { return };
        let content = self.open.entry(index).or_default();
        let mut text = || join(self.rows.describe(event).parts.iter().map(|part| &part.text), "\n");
        match &event.payload {
            Payload::AssistantReply(reply) => {
                for block in &reply.blocks {
                    let is_reasoning = block.kind == BlockKind::Reasoning;
                    let text = if is_reasoning { &mut content.reasoning } else { &mut content.message };
                    if !text.is_empty() && !block.text.is_empty() {
                        text.push_str("\n\n");
                    }
                    text.push_str(&block.text);
                }
            }
            Payload::AssistantCommit(commit) => {
                let latest = (event.turn_id.clone(), commit.content.clone());
                let (turn_id, before) = std::mem::replace(&mut self.committed, latest);
                let new_part = commit.content.strip_prefix(&before).filter(|_| turn_id == event.turn_id);
                content.message += new_part.unwrap_or(&commit.content);
            }
            Payload::ReasoningDelta(delta) => content.reasoning += &delta.content,
            Payload::ToolExecEnd(result) => {
                // A result whose call is unknown is in a step of the system's.
                let call_id = (steps.steps[index].source == Source::Agent).then_some(&result.call_id);
                content.results.push(without_empty([
                    ("source_call_id", json!(call_id)),
                    ("content", text().into()),
                    ("extra", json!((!result.is_success()).then(|| json!({"tool_result_is_error": true})))),
                ]));
            }
            _ => content.message = text(),
        }
    }
}

impl Steps {
    fn apply(&mut self, event: &Event) {
        let used = |trail: &Trail| {
            let mut both = trail.state().usage.own;
            both += trail.state().usage.inherited;
            both
        };
        let (used_before, known_calls) = (used(&self.trail), self.trail.calls().len());
        self.trail.apply(event);
        if let Some(index) = self.step_for_text(event) {
            self.steps[index].last_text_at = Some(event.sequence);
            self.step_of_event.insert(event.sequence, index);
        }
        match &event.payload {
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

    /// The index of the step that an event's text belongs in, if it has any.
    fn step_for_text(&mut self, event: &Event) -> Option<usize> {
        match &event.payload {
            Payload::UserMessage(it) if it.origin == Origin::Human => _ = self.start(event, Source::User),
            Payload::UserMessage(_) | Payload::SystemMessageAdded(_) => _ = self.start(event, Source::System),
            Payload::Continuation(_) => self.start(event, Source::System).is_compaction = true,
            Payload::AssistantReply(reply) => {
                self.open_reply(event, Some(&reply.reply_id)).model.clone_from(&reply.model)
            }
            Payload::AssistantCommit(_) | Payload::ReasoningDelta(_) => _ = self.open_reply(event, None),
            Payload::ToolExecEnd(result) => {
                let call =
                    event.turn_id.as_ref().and_then(|turn_id| self.trail.position(turn_id, &result.call_id));
                if let Some(&index) = call.and_then(|call| self.step_of_call.get(&call)) {
                    self.steps[index].has_results = true;
                    return Some(index);
                }
                self.start(event, Source::System);
            }
            _ => return None,
        }
        Some(self.steps.len() - 1)
    }

    fn start(&mut self, event: &Event, source: Source) -> &mut Step {
        self.steps.push_mut(Step {
            source,
            time: event.time,
            turn_id: event.turn_id.clone(),
            inherited: event.inherited,
            is_compaction: false,
            reply_id: None,
            model: String::new(),
            calls: Vec::new(),
            has_results: false,
            last_text_at: None,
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
        let goes_on =
            |step: &Step| step.reply_id.as_ref() == reply_id && (reply_id.is_some() || !step.has_results);
        if !self.steps.last().is_some_and(goes_on) || !self.ends_with_reply(event) {
            self.start(event, Source::Agent).reply_id = reply_id.cloned();
        }
        let index = self.steps.len() - 1;
        &mut self.steps[index]
    }
}

impl Step {
    fn to_json(&self, id: usize, content: Content, calls: &[CallRecord]) -> Value {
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
            ("reasoning_content", content.reasoning.into()),
            ("tool_calls", self.calls.iter().map(|&index| tool_call(&calls[index])).collect()),
            (
                "observation",
                json!((!content.results.is_empty()).then(|| json!({"results": content.results}))),
            ),
            ("metrics", json!(metrics)),
            ("is_copied_context", json!(self.inherited.then_some(true))),
            ("extra", json!(self.is_compaction.then_some(compaction))),
        ]);
        step["message"] = content.message.into();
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
