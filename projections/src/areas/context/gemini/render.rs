//! Writing a request.

use super::{SIGNATURE, UNSIGNED_CALL};
use crate::Json;
use crate::context::content::{PDF, joined_text, media};
use crate::context::object::ToJson;
use crate::context::renderer::FormatWriter;
use crate::context::request::{Tool, unless_empty};
use crate::context::wire_ids::{IdStyle, WireIds};
use crate::context::{Api, Content, Context, Exchange, Item, Object, Outcome, RequestBody, Step};
use crate::replies::BlockKind;
use crate::schema::marks::is_blank;

const MAX_CALL_ID_LEN: usize = 64;
const MAX_TOOL_NAME_LEN: usize = 128;

impl FormatWriter for Writer {
    fn write(&mut self, items: Vec<Item>, contents: &mut Vec<Json>) {
        for item in &items {
            match item {
                Item::User(content) | Item::Notice(content) => {
                    self.said.extend(content.iter().map(user_part))
                }
                Item::Assistant(exchange) => self.exchange(exchange),
                // `prepare` has made these the user's.
                Item::System(_) | Item::Summary(_) => {}
            }
        }
        contents.extend(self.contents.drain(..).map(Object::to_json));
    }

    fn finish(mut self: Box<Self>, mut contents: Vec<Json>, context: &Context, _: &Api) -> RequestBody {
        self.end_user_content();
        contents.extend(self.contents.into_iter().map(Object::to_json));

        let (mut functions, mut tools) = (Vec::new(), Vec::new());
        for tool in context.tools() {
            match tool {
                // `parameters` takes only a subset of JSON Schema.
                Tool::Function { fields, input_schema } => {
                    functions.push(fields.without("strict").with("parametersJsonSchema", input_schema));
                }
                Tool::Native(json) => tools.push(json),
            }
        }
        if !functions.is_empty() {
            tools.insert(0, Object::default().with("functionDeclarations", functions).to_json());
        }
        let instructions =
            context.instructions().map(|text| Object::default().with("parts", vec![text_part(text)]));
        RequestBody::new("contents", contents)
            .with_some("tools", unless_empty(tools))
            .with_some("systemInstruction", instructions)
    }

    fn boxed_clone(&self) -> Box<dyn FormatWriter> {
        Box::new(self.clone())
    }
}

#[derive(Clone)]
pub(in crate::areas::context) struct Writer {
    contents: Vec<Object>,
    /// The parts of the next user content.
    said: Vec<Object>,
    ids: WireIds,
}

impl Writer {
    pub(in crate::areas::context) fn new() -> Self {
        Self { contents: Vec::new(), said: Vec::new(), ids: WireIds::new(IdStyle::Plain(MAX_CALL_ID_LEN)) }
    }

    fn push(&mut self, role: &str, parts: Vec<Object>) {
        if !parts.is_empty() {
            self.contents.push(Object::default().with("role", role).with("parts", parts));
        }
    }

    fn end_user_content(&mut self) {
        let said = std::mem::take(&mut self.said);
        self.push("user", said);
    }

    fn exchange(&mut self, exchange: &Exchange) {
        let (mut parts, mut responses) = (Vec::new(), Vec::new());
        for step in &exchange.steps {
            match step.call() {
                Some((call_id, outcome)) => {
                    let part = self.call(exchange, step, call_id, responses.is_empty());
                    responses.push(response(&part.object("functionCall"), outcome));
                    parts.push(part);
                }
                None => parts.extend(model_part(exchange, step)),
            }
        }
        // Thoughts or a signature alone make no turn.
        let is_said = |part: &Object| {
            !part.is_true("thought")
                && (part.has_more_than(&["text", SIGNATURE]) || !is_blank(&part.text("text")))
        };
        if !parts.iter().any(is_said) {
            return;
        }
        self.end_user_content();
        self.push("model", parts);
        // The content after the calls must have as many parts as there are calls, so media follows in another.
        self.push("user", responses);
        self.said.extend(exchange.outcomes().flat_map(|outcome| media(&outcome.content)).map(user_part));
    }

    fn call(&mut self, exchange: &Exchange, step: &Step, call_id: &str, is_first: bool) -> Object {
        let Step { block, native, .. } = step;
        let is_geminis = native.get("functionCall").is_some();
        // Where Gemini gave no id, calls and responses are paired by their order.
        let has_id = !is_geminis || native.object("functionCall").get("id").is_some();
        let call = Object::default()
            .with_some("id", has_id.then(|| self.ids.for_call(exchange.id, call_id, &block.tool_name)))
            .with("name", function_name(&block.tool_name))
            .with("args", Object::of_input(&block.input));
        if is_geminis && exchange.intact {
            return native.clone().with("functionCall", call);
        }
        // Gemini refuses a reply whose first call has no signature.
        Object::default().with("functionCall", call).with_some(SIGNATURE, is_first.then_some(UNSIGNED_CALL))
    }
}

fn model_part(exchange: &Exchange, step: &Step) -> Option<Object> {
    let Step { block, native, .. } = step;
    // Other formats tag their blocks with a `type`, and `candidate` and `message` hold what came beside them.
    let not_in_a_part =
        ["type", "candidate", "message", "blockReason", "extra_content", "functionCall", "functionResponse"];
    let is_part = !native.is_empty() && not_in_a_part.iter().all(|key| native.get(key).is_none());
    let is_signed = is_part && exchange.intact && native.get(SIGNATURE).is_some();
    match block.kind {
        BlockKind::Text if is_signed => Some(native.clone().with("text", block.text.as_str())),
        BlockKind::Text => (!is_blank(&block.text)).then(|| text_part(&block.text)),
        BlockKind::Reasoning => {
            (is_part && exchange.intact && native.is_true("thought")).then(|| native.clone())
        }
        _ if exchange.intact => is_part.then(|| native.clone()),
        _ => (is_part && native.has_more_than(&[SIGNATURE])).then(|| native.clone().without(SIGNATURE)),
    }
}

fn response(call: &Object, outcome: &Outcome) -> Object {
    let key = if outcome.is_error { "error" } else { "output" };
    let response = Object::default().with(key, joined_text(&outcome.content));
    Object::default().with("functionResponse", call.clone().without("args").with("response", response))
}

/// A name that starts with a letter or `_`, and goes on with those, digits, `.`, `:` and `-`.
fn function_name(name: &str) -> String {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    let safe = name.chars().map(|c| if c.is_ascii_alphanumeric() || ".:-".contains(c) { c } else { '_' });
    (!starts_well).then_some('_').into_iter().chain(safe).take(MAX_TOOL_NAME_LEN).collect()
}

fn text_part(text: &str) -> Object {
    Object::default().with("text", text)
}

fn user_part(content: &Content) -> Object {
    let inline = |media_type: &str, base64: &str| {
        Object::default()
            .with("inlineData", Object::default().with("mimeType", media_type).with("data", base64))
    };
    match content {
        Content::Text(text) => text_part(text),
        Content::Image(image) => inline(image.media_type, &image.base64),
        Content::Pdf { base64, .. } => inline(PDF, base64),
        // Gemini needs the type of a file that it fetches, and an address does not tell it.
        Content::ImageUrl(url) => text_part(&format!("[an image at {url}]")),
    }
}
