//! Turning a context's items into a request, any number of them at a time.

use super::prepare::Preparer;
use super::{Api, Context, Format, Item, RequestBody};
use super::{anthropic, gemini, openai_chat, openai_responses};
use crate::Json;

/// Working on no more items than this at once bounds the memory for their parsed forms.
const ITEMS_AT_ONCE: usize = 256;

/// Writes prepared items in one format. The result does not depend on how they are divided between calls.
pub(super) trait FormatWriter: Send {
    /// Takes more items, and adds to `messages` those that nothing later can change.
    fn write(&mut self, items: Vec<Item>, messages: &mut Vec<Json>);

    /// Adds the messages that it held back, the instructions and the tools.
    fn finish(self: Box<Self>, messages: Vec<Json>, context: &Context, api: &Api) -> RequestBody;

    fn boxed_clone(&self) -> Box<dyn FormatWriter>;
}

/// A request that is being written. A clone shares the text of the messages so far.
pub(super) struct Renderer {
    preparer: Preparer,
    writer: Box<dyn FormatWriter>,
    messages: Vec<Json>,
}

impl Renderer {
    pub(super) fn new(api: Api) -> Self {
        Self { writer: writer(&api), preparer: Preparer::new(api), messages: Vec::new() }
    }

    pub(super) fn api(&self) -> &Api {
        &self.preparer.api
    }

    pub(super) fn add(&mut self, items: &[Item]) {
        for items in items.chunks(ITEMS_AT_ONCE) {
            let prepared = self.preparer.prepare(items);
            if prepared.replaces_earlier {
                self.writer = writer(self.api());
                self.messages.clear();
            }
            self.writer.write(prepared.items, &mut self.messages);
        }
    }

    pub(super) fn finish(mut self, context: &Context) -> RequestBody {
        self.writer.write(Vec::from_iter(self.preparer.closing_prompt()), &mut self.messages);
        self.writer.finish(self.messages, context, &self.preparer.api)
    }
}

impl Clone for Renderer {
    fn clone(&self) -> Self {
        Self {
            preparer: self.preparer.clone(),
            writer: self.writer.boxed_clone(),
            messages: self.messages.clone(),
        }
    }
}

fn writer(api: &Api) -> Box<dyn FormatWriter> {
    match api.format {
        Format::Anthropic => Box::new(anthropic::Writer::new()),
        Format::OpenaiChat => Box::new(openai_chat::Writer::new(api)),
        Format::OpenaiResponses => Box::new(openai_responses::Writer::new(api)),
        Format::Gemini => Box::new(gemini::Writer::new()),
    }
}
