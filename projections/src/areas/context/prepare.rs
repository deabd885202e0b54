//! Fitting the context's items to one vendor, so that a format's renderer has only to write them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::limits::Limits;
use super::profiles::canonical_name;
use super::{Api, Content, Exchange, Format, Item, Object, Step};
use super::{anthropic, gemini, openai_chat, openai_responses};
use crate::replies::{Block, BlockKind};
use crate::schema::marks::is_blank;

pub(super) fn prepare(items: &[Item], api: &Api) -> Vec<Item> {
    let mut items = items.to_vec();
    for item in &mut items {
        if let Item::Assistant(exchange) = item {
            exchange.restore_natives(api);
            if matches!(api.format, Format::Anthropic | Format::OpenaiChat) {
                exchange.keep_spaces();
            }
        }
    }
    if api.format == Format::Anthropic {
        anthropic::start_at_signed_compaction(&mut items);
        anthropic::drop_empty_replies_to_server_work(&mut items);
    }
    apply_roles(&mut items, api);
    apply_limits(&mut items, api);
    match api.format {
        Format::Anthropic | Format::Gemini => with_prompts(items, api),
        Format::OpenaiChat if api.profile().needs_user_before_reply => with_prompts(items, api),
        Format::OpenaiChat | Format::OpenaiResponses => items,
    }
}

/// Turns system messages and summaries into the user's where the server has no other place for them.
fn apply_roles(items: &mut [Item], api: &Api) {
    let mut has_begun = false;
    for item in items {
        let takes_system = match api.format {
            Format::Anthropic | Format::Gemini => false,
            Format::OpenaiChat => !(has_begun && api.profile().needs_system_first),
            Format::OpenaiResponses => true,
        };
        match item {
            Item::System(_) if takes_system => continue,
            Item::System(text) => *item = Item::User(vec![Content::Text(text.as_str().into())]),
            // A summary may be all that is left, and many servers refuse a request with no user in it.
            Item::Summary(summary) if api.format != Format::OpenaiResponses => {
                *item = Item::User(vec![Content::Text(summary.to_text().into())]);
            }
            _ => {}
        }
        has_begun = true;
    }
}

fn apply_limits(items: &mut [Item], api: &Api) {
    let mut limits = Limits::new(api);
    for item in items {
        match item {
            Item::User(content) | Item::Notice(content) => limits.fit_media(content),
            Item::Assistant(exchange) => {
                for outcome in exchange.steps.iter_mut().filter_map(|step| step.outcome.as_mut()) {
                    limits.fit_result(&mut outcome.content);
                }
            }
            Item::System(_) | Item::Summary(_) => {}
        }
    }
}

/// Has the user speak wherever the model would otherwise speak first, or twice in a row.
///
/// Once a request has ended in "Continue.", the word stays there in all later ones.
fn with_prompts(items: Vec<Item>, api: &Api) -> Vec<Item> {
    const START: &str = "[the conversation starts here]";
    const CONTINUE: &str = "Continue.";
    let say = |text: &str| Item::User(vec![Content::Text(text.into())]);

    let mut prompted = Vec::with_capacity(items.len() + 1);
    let mut missing_prompt = Some(START);
    for item in items {
        match &item {
            Item::System(_) => {}
            Item::Assistant(exchange) => {
                // A signed compaction block must be the first thing in the request.
                if !(prompted.is_empty() && anthropic::is_signed_compaction(exchange)) {
                    prompted.extend(missing_prompt.map(say));
                }
                let resumes = api.format == Format::Anthropic && anthropic::is_paused(exchange);
                missing_prompt = if exchange.has_calls() || resumes { None } else { Some(CONTINUE) };
            }
            _ => missing_prompt = None,
        }
        let ended_a_request = matches!(&item, Item::Assistant(exchange) if exchange.ended_a_request);
        prompted.push(item);
        prompted.extend(missing_prompt.take_if(|_| ended_a_request).map(say));
    }
    if missing_prompt == Some(CONTINUE) {
        prompted.push(say(CONTINUE));
    }
    prompted
}

impl Exchange {
    /// Parses the native forms of the blocks, if the request goes to the vendor that gave them.
    fn restore_natives(&mut self, api: &Api) {
        if let Some(steps) = self.stored_steps(api) {
            self.steps = steps;
        } else if !self.is_from(api) {
            return;
        }
        for step in &mut self.steps {
            let native = step.block.native.as_ref().and_then(|native| Object::parse(native.as_str()));
            step.native = native.unwrap_or_default();
        }
    }

    /// Moves white space that stands alone between two texts into the second, since a blank block is refused.
    fn keep_spaces(&mut self) {
        for index in 2..self.steps.len() {
            let [before, space, after] = &mut self.steps[index - 2..=index] else { continue };
            let are_texts = [&*before, space, after].iter().all(|step| step.block.kind == BlockKind::Text);
            if are_texts && is_blank(&space.block.text) {
                Arc::make_mut(&mut after.block).text.insert_str(0, &space.block.text);
            }
        }
    }

    fn is_from(&self, api: &Api) -> bool {
        let provider = canonical_name(&self.provider);
        // A chat server that was not named is recorded as OpenAI, which adds nothing to its messages. It may have
        // been this vendor, which would refuse the request without them.
        let was_unnamed = api.format == Format::OpenaiChat && provider == api.format.vendor();
        provider == api.provider() || was_unnamed && api.profile().needs_own_reasoning
    }

    /// The reply as the host stored it for this vendor. It must make the same calls, or results would be stranded.
    fn stored_steps(&self, api: &Api) -> Option<Vec<Step>> {
        let stored = self.stored.as_ref().filter(|stored| {
            canonical_name(&stored.provider) == api.provider()
                && (api.family.is_empty() || api.family == stored.family)
        })?;
        let blocks = match api.format {
            Format::Anthropic => anthropic::read_message(&stored.payload),
            Format::OpenaiChat => openai_chat::read_message(&stored.payload),
            Format::OpenaiResponses => openai_responses::read_message(&stored.payload),
            Format::Gemini => gemini::read_message(&stored.payload),
        };
        let mut blocks = blocks.filter(|blocks| !blocks.is_empty())?;
        super::reply::name_calls(&mut blocks);

        let mut outcomes: BTreeMap<_, _> = self.steps.iter().filter_map(Step::call).collect();
        let step = |block: Block| {
            let outcome = match block.tool_call_id() {
                Some(id) => Some(outcomes.remove(id.as_str())?.clone()),
                None => None,
            };
            Some(Step::new(block, outcome))
        };
        let steps = blocks.into_iter().map(step).collect::<Option<_>>()?;
        outcomes.is_empty().then_some(steps)
    }
}
