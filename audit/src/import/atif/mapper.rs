//! What an ATIF step means.

use std::collections::HashSet;

use sessionlog::compaction::Continuation;
use sessionlog::history::SystemMessageAdded;
use sessionlog::replies::{AssistantReply, Block, BlockKind};
use sessionlog::turns::Origin;
use sessionlog::{Actor, CallId, Cost};

use super::record::{
    Agent, ContentPart, Metrics, Reference, ResultExtra, Step, StepExtra, StepResult, ToolCall,
};
use crate::import::header::{Header, session_id};
use crate::import::recorder::{CallResult, Mapped, Outcome, Recorder, join_text, or_unknown, parse_time};
use crate::loose::{self, Raw, first_of};

const SHARED_RESULT: &str = "(The recording has one result for this call and the one before it.)";

pub(super) struct Mapper {
    recorder: Recorder,
    /// The format lets ids repeat, and each entry is a call all the same.
    call_ids: HashSet<CallId>,
    default_model: String,
}

/// A call of the current step that has no result yet.
struct Waiting {
    source_id: String,
    call_id: CallId,
}

impl Mapper {
    pub(super) fn new(header: &Header) -> Self {
        Self { recorder: Recorder::new(header), call_ids: HashSet::new(), default_model: String::new() }
    }

    pub(super) fn root(&mut self, agent: &Agent<'_>) -> Mapped {
        self.default_model = agent.model_name.to_string();
        self.recorder.set_model(&agent.model_name, "");
        self.recorder.keep();
        self.recorder.take()
    }

    pub(super) fn step(&mut self, mut step: Step<'_>) -> Mapped {
        self.recorder.begin(parse_time(&step.timestamp), step.is_copied_context);
        self.recorder.keep_fields("", &step.other);
        self.recorder.keep_fields("metrics.", &step.metrics.other);
        let metrics = &step.metrics;
        let unmapped = [
            step.extra,
            step.reasoning_effort,
            metrics.prompt_token_ids,
            metrics.completion_token_ids,
            metrics.logprobs,
        ];
        if unmapped.iter().any(Option::is_some) {
            self.recorder.keep();
        }
        let mut text = self.text(std::mem::take(&mut step.message.0));
        let model =
            if step.model_name.is_empty() { self.default_model.clone() } else { step.model_name.to_string() };
        let mut blocks = Vec::new();
        match &*step.source {
            "agent" => {
                blocks.push(Block::new(BlockKind::Reasoning).text(&*step.reasoning_content));
                blocks.push(Block::of_text(text));
                blocks.retain(|block| !block.text.is_empty());
            }
            "user" => {
                self.recorder.start_turn_unless_fresh();
                self.recorder.user_message(Origin::Human, text, Vec::new());
            }
            _ if loose::read::<StepExtra>(step.extra).context_management.kind == "compaction" => {
                for result in &mut step.observation.results {
                    join_text(&mut text, self.text(std::mem::take(&mut result.content.0)));
                }
                self.recorder.compact("", Continuation::new(text));
            }
            _ => self.recorder.push(SystemMessageAdded::new(text), Actor::system()),
        }
        let waiting = self.calls(&step.tool_calls, &mut blocks);
        if !blocks.is_empty() {
            let reply_id = self.recorder.reply_id("");
            self.recorder.reply(AssistantReply::new(reply_id, blocks).model(&model));
        }
        self.usage(&model, &step.metrics);
        self.results(step.observation.results, waiting);
        self.recorder.take()
    }

    /// Images and audio are files beside the trajectory or URLs. They are named, and never fetched.
    fn text(&mut self, content: Vec<ContentPart<'_>>) -> String {
        let mut text = String::new();
        for part in content {
            if !part.source.path.is_empty() {
                let kind = if part.kind.is_empty() { "image" } else { &part.kind };
                join_text(&mut text, format!("[{kind}: {}]", part.source.path));
                self.recorder.keep();
            }
            join_text(&mut text, part.text);
        }
        text
    }

    fn calls(&mut self, calls: &[Raw<'_>], blocks: &mut Vec<Block>) -> Vec<Waiting> {
        let mut waiting = Vec::new();
        for call in calls.iter().flatten().filter(|call| call.get().starts_with('{')) {
            let call: ToolCall = loose::parse(call.get());
            let mut call_id = self.recorder.call_id(&call.id);
            while !self.call_ids.insert(call_id.clone()) {
                call_id = format!("{call_id}-{}", self.call_ids.len()).into();
            }
            self.recorder.keep_fields("tool_calls.", &call.other);
            if call.extra.is_some() {
                self.recorder.keep();
            }
            let input = call.arguments.map_or("{}", |arguments| arguments.get());
            blocks.push(Block::of_call(&call_id, or_unknown(&call.name), input));
            waiting.push(Waiting { source_id: call.id.into(), call_id });
        }
        waiting
    }

    fn usage(&mut self, model: &str, metrics: &Metrics<'_>) {
        let Metrics { prompt_tokens, completion_tokens, cached_tokens, ref extra, .. } = *metrics;
        let counts = self.recorder.counts([
            prompt_tokens,
            completion_tokens,
            cached_tokens,
            extra.cache_creation,
            extra.cache_write,
        ]);
        let cost: Option<Cost> = metrics.cost_usd.and_then(|cost| cost.get().parse().ok());
        if counts == [0; 5] && cost.is_none() {
            return;
        }
        let [prompt, output, cache_read, created, written] = counts;
        let cache_write = created.max(written);
        let report = self
            .recorder
            .usage_report(model, true)
            .input_tokens(prompt.max(cache_read.saturating_add(cache_write)))
            .output_tokens(output)
            .cache_read_input_tokens(cache_read)
            .cache_write_input_tokens(cache_write);
        self.recorder.push(report.cost(cost), Actor::system());
    }

    /// Results that name their call get it. The others answer the remaining calls in order, the last
    /// of them all that are left; with no call to answer, a result is input from the host.
    fn results(&mut self, results: Vec<StepResult<'_>>, mut waiting: Vec<Waiting>) {
        let (named, unnamed): (Vec<_>, Vec<_>) =
            results.into_iter().partition(|it| !it.source_call_id.is_empty());
        for result in named {
            let call_id = match waiting.iter().position(|call| call.source_id == result.source_call_id) {
                Some(index) => waiting.remove(index).call_id,
                None => CallId::from(&*result.source_call_id),
            };
            self.result(Some(&call_id), result);
        }
        if unnamed.is_empty() {
            return;
        }
        let mut waiting = waiting.iter().map(|call| &call.call_id);
        unnamed.into_iter().for_each(|result| self.result(waiting.next(), result));
        for call_id in waiting {
            self.answer(call_id, Outcome::Succeeded, SHARED_RESULT.into());
        }
    }

    fn result(&mut self, call_id: Option<&CallId>, result: StepResult<'_>) {
        for Reference { trajectory_id, session_id: shared_id, path } in &result.subagents {
            let child = session_id(first_of([trajectory_id, shared_id, path]));
            self.recorder.hand_off(call_id.map(CallId::as_str), &child);
        }
        if result.extra.is_some() || !result.subagents.is_empty() {
            self.recorder.keep();
        }
        self.recorder.keep_fields("observation.results.", &result.other);
        let text = self.text(result.content.0);
        match call_id {
            Some(call_id) if loose::read::<ResultExtra>(result.extra).is_error => {
                self.answer(call_id, Outcome::Failed, text)
            }
            Some(call_id) => self.answer(call_id, Outcome::Succeeded, text),
            None => self.recorder.user_message(Origin::Injected, text, Vec::new()),
        }
    }

    fn answer(&mut self, call_id: &CallId, outcome: Outcome, text: String) {
        self.recorder.result(CallResult {
            call_id: call_id.as_str(),
            outcome,
            text,
            ..CallResult::default()
        });
    }
}
