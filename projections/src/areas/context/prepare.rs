//! Fitting the context's items to one vendor, so that a format's renderer has only to write them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::limits::Limits;
use super::profiles::canonical_name;
use super::{Api, Content, Exchange, Format, Item, Object, Step};
use super::{anthropic, gemini, openai_chat, openai_responses};
use crate::replies::{Block, BlockKind};
use crate::schema::marks::is_blank;

const START: &str = "[the conversation starts here]";
const CONTINUE: &str = "Continue.";

/// Prepares items in their order. What it does to one depends only on those before it.
#[derive(Clone)]
pub(super) struct Preparer {
    pub(super) api: Api,
    limits: Limits,
    server_work: anthropic::ServerWork,
    survivors: anthropic::Survivors,
    /// Whether anything but system messages has come.
    has_begun: bool,
    /// What the user would have to say if the model spoke next.
    missing_prompt: Option<&'static str>,
    has_given_any: bool,
}

pub(super) struct Prepared {
    pub(super) items: Vec<Item>,
    /// Whether the request starts again with these.
    pub(super) replaces_earlier: bool,
}

impl Preparer {
    pub(super) fn new(api: Api) -> Self {
        Self {
            limits: Limits::new(api.clone()),
            api,
            server_work: Default::default(),
            survivors: Default::default(),
            has_begun: false,
            missing_prompt: Some(START),
            has_given_any: false,
        }
    }

    pub(super) fn prepare(&mut self, items: &[Item]) -> Prepared {
        let (format, mut items) = (self.api.format, items.to_vec());
        for item in &mut items {
            if let Item::Assistant(exchange) = item {
                exchange.restore_natives(&self.api);
                if matches!(format, Format::Anthropic | Format::OpenaiChat) {
                    exchange.keep_spaces();
                }
            }
        }
        let replaces_earlier =
            format == Format::Anthropic && self.survivors.start_at_signed_compaction(&mut items);
        if replaces_earlier {
            *self = Self { survivors: std::mem::take(&mut self.survivors), ..Self::new(self.api.clone()) };
        }
        if format == Format::Anthropic {
            items.retain(|item| self.server_work.keeps(item));
        }
        for item in &mut items {
            self.apply_role(item);
            self.apply_limits(item);
        }
        Prepared {
            items: if self.needs_prompts() { self.with_prompts(items) } else { items },
            replaces_earlier,
        }
    }

    /// What must follow the last item, so that the model is not asked to speak twice in a row.
    pub(super) fn closing_prompt(&self) -> Option<Item> {
        (self.missing_prompt == Some(CONTINUE)).then(|| said(CONTINUE))
    }

    fn needs_prompts(&self) -> bool {
        match self.api.format {
            Format::Anthropic | Format::Gemini => true,
            Format::OpenaiChat => self.api.profile().needs_user_before_reply,
            Format::OpenaiResponses => false,
        }
    }

    /// Turns a system message or a summary into the user's where the server has no other place for it.
    fn apply_role(&mut self, item: &mut Item) {
        let takes_system = match self.api.format {
            Format::Anthropic | Format::Gemini => false,
            Format::OpenaiChat => !(self.has_begun && self.api.profile().needs_system_first),
            Format::OpenaiResponses => true,
        };
        match item {
            Item::System(_) if takes_system => return,
            Item::System(text) => *item = said(text),
            // A summary may be all that is left, and many servers refuse a request with no user in it.
            Item::Summary(summary) if self.api.format != Format::OpenaiResponses => {
                *item = said(&summary.to_text())
            }
            _ => {}
        }
        self.has_begun = true;
    }

    fn apply_limits(&mut self, item: &mut Item) {
        match item {
            Item::User(content) | Item::Notice(content) => self.limits.fit_media(content),
            Item::Assistant(exchange) => {
                for outcome in exchange.steps.iter_mut().filter_map(|step| step.outcome.as_mut()) {
                    self.limits.fit_result(&mut outcome.content);
                }
            }
            Item::System(_) | Item::Summary(_) => {}
        }
    }

    /// Has the user speak wherever the model would otherwise speak first, or twice in a row.
    ///
    /// Once a request has ended in "Continue.", the word stays there in all later ones.
    fn with_prompts(&mut self, items: Vec<Item>) -> Vec<Item> {
        let mut prompted = Vec::with_capacity(items.len() + 1);
        for item in items {
            match &item {
                Item::System(_) => {}
                Item::Assistant(exchange) => {
                    // A signed compaction block must be the first thing in the request.
                    if self.has_given_any || !anthropic::is_signed_compaction(exchange) {
                        prompted.extend(self.missing_prompt.map(said));
                    }
                    let resumes = self.api.format == Format::Anthropic && anthropic::is_paused(exchange);
                    self.missing_prompt = if exchange.has_calls() || resumes { None } else { Some(CONTINUE) };
                }
                _ => self.missing_prompt = None,
            }
            let ended_a_request = matches!(&item, Item::Assistant(exchange) if exchange.ended_a_request);
            prompted.push(item);
            prompted.extend(self.missing_prompt.take_if(|_| ended_a_request).map(said));
            self.has_given_any = true;
        }
        prompted
    }
}

fn said(text: &str) -> Item {
    Item::User(vec![Content::Text(text.into())])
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
