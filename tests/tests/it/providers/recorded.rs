//! Real traffic of many providers. It is too large for the repository, and is kept beside it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;
use sessionlog::Refusal;
use sessionlog::context::{Preview, Stream};
use sessionlog::replies::BlockKind;

use super::*;

/// What the recorded client sent back and we do not: the recording, the key, and why.
const EXCEPTIONS: &[(&str, &str, &str)] = &[(
    "/test_mistral_model_thinking_part.yaml",
    "text",
    "It is OpenAI's reasoning, passed on to Mistral. Ours goes only to the vendor that gave it.",
)];

/// Recordings of a proxy that echoes the request, which must be refused.
const NO_REPLIES: [&str; 2] = ["/test_text_response.yaml", "/test_invalid_response.yaml"];

#[derive(Deserialize)]
pub(super) struct Conversation {
    pub(super) source: String,
    exchanges: Vec<Exchange>,
}

#[derive(Deserialize)]
pub(super) struct Exchange {
    format: String,
    server: String,
    request: Value,
    response: Option<Value>,
    stream: Option<String>,
}

pub(super) fn conversations() -> Vec<Conversation> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/recorded-replies");
    let mut conversations: Vec<Conversation> = Vec::new();
    for file in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if file.extension().is_some_and(|extension| extension == "jsonl") {
            let text = std::fs::read_to_string(file).unwrap();
            conversations.extend(text.lines().map(|line| serde_json::from_str(line).unwrap()));
        }
    }
    let is_no_reply = |it: &mut Conversation| NO_REPLIES.iter().any(|name| it.source.ends_with(name));
    for exchange in conversations.extract_if(.., is_no_reply).flat_map(|it| it.exchanges) {
        assert!(exchange.reply().is_err());
    }
    assert!(!conversations.is_empty());
    conversations
}

impl Exchange {
    fn api(&self) -> Api {
        let format = match self.format.as_str() {
            "chat" => Format::OpenaiChat,
            "responses" => Format::OpenaiResponses,
            other => other.parse().unwrap(),
        };
        let vendor = match self.server.as_str() {
            server if server.ends_with("googleapis.com") => "google",
            server => Api::known_vendors().find(|vendor| server.contains(vendor)).unwrap_or(server),
        };
        Api::new(format).vendor(vendor)
    }

    fn reply(&self) -> Result<ModelReply, Refusal> {
        if let Some(response) = &self.response {
            return ModelReply::parse(self.api(), &response.to_string());
        }
        let mut stream = Stream::new(self.api());
        stream.feed(self.stream.as_ref().unwrap().as_bytes())?;
        stream.finish()
    }

    fn streamed(&self, bytes: &[u8], piece_len: usize) -> (ModelReply, Vec<Preview>) {
        let mut stream = Stream::new(self.api());
        let previews = bytes.chunks(piece_len).flat_map(|piece| stream.feed(piece).unwrap()).collect();
        (stream.finish().unwrap(), previews)
    }

    /// Every text that the response holds. A stream's pieces are joined by their key.
    fn texts(&self) -> Vec<String> {
        let lines = self.stream.iter().flat_map(|stream| stream.lines());
        let events = lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok());
        let mut joined = BTreeMap::<String, String>::new();
        for value in events.chain(self.response.clone()) {
            for (key, text) in leaves(&value) {
                joined.entry(key).or_default().push_str(&text);
            }
        }
        joined.into_values().collect()
    }
}

impl Conversation {
    /// Records each reply and runs its calls. `then` gets the host, and the exchanges before and after that point.
    pub(super) fn replay(&self, mut then: impl FnMut(&mut Host, &Exchange, Option<&Exchange>)) {
        println!("{}", self.source);
        let mut host = Host::new(self.exchanges[0].api());
        for (index, exchange) in self.exchanges.iter().enumerate() {
            host.api = exchange.api();
            host.request();
            let reply = exchange.reply().unwrap();
            host.session.record_reply(reply.clone()).unwrap();
            let ran = host.run_calls_with(&screenshot()).len();
            let is_whole = reply.reply.ending() == sessionlog::replies::Ending::Whole;
            assert_eq!(ran, if is_whole { reply.reply.tool_calls().count() } else { 0 });
            if reply.ends_turn() {
                host.session.user_message("Go on").unwrap();
            }
            then(&mut host, exchange, self.exchanges.get(index + 1));
        }
    }
}

/// Each string in a value, with the key that it is under. Arguments that are JSON in a string are looked into.
fn leaves(value: &Value) -> Vec<(String, String)> {
    fn collect(key: &str, value: &Value, leaves: &mut Vec<(String, String)>) {
        match value {
            Value::Object(fields) => fields.iter().for_each(|(key, value)| collect(key, value, leaves)),
            Value::Array(items) => items.iter().for_each(|item| collect(key, item, leaves)),
            Value::String(text) => match serde_json::from_str(text) {
                Ok(object @ Value::Object(_)) if key == "arguments" => collect(key, &object, leaves),
                // Google's Python SDK writes signatures and data in the other alphabet of base64.
                _ if matches!(key, "thoughtSignature" | "data") => {
                    leaves.push((key.into(), text.replace('-', "+").replace('_', "/")));
                }
                _ => leaves.push((key.into(), text.clone())),
            },
            _ => {}
        }
    }
    let mut leaves = Vec::new();
    collect("", value, &mut leaves);
    leaves
}

/// The strings of a request's messages that are the model's, and not a user's or a tool's.
fn models_part(api: &Api, request: &Value) -> BTreeSet<(String, String)> {
    let is_hosts_search_result =
        |item: &Value| item["type"] == "tool_search_output" && item["execution"] == "client";
    let is_models = |message: &&Value| match message["role"].as_str() {
        Some(role) => matches!(role, "assistant" | "model"),
        None => message["type"] != "function_call_output" && !is_hosts_search_result(message),
    };
    messages_of(api.format(), request).iter().filter(is_models).flat_map(leaves).collect()
}

#[test]
#[ignore = "needs the recordings"]
fn whatever_the_recorded_client_sent_back_we_send_back() {
    let (mut missing, mut excepted, mut compared) = (Vec::new(), BTreeSet::new(), 0);
    let conversations = conversations();
    for conversation in &conversations {
        conversation.replay(|host, exchange, next| {
            for format in Format::ALL {
                host.request_for(*format);
            }
            let Some(next) = next else { return };
            let (api, given) = (next.api(), exchange.texts());
            let ours = models_part(&api, &host.request_for(&api));
            let earlier = models_part(&exchange.api(), &exchange.request);
            for (key, text) in models_part(&api, &next.request).difference(&earlier) {
                // The client made up the rest.
                if text.trim().is_empty() || !given.iter().any(|given| given.contains(text)) {
                    continue;
                }
                compared += 1;
                // A format can have two places for one thing, such as `content` and `text`.
                if ours.iter().any(|(_, our_text)| our_text.contains(text)) {
                    continue;
                }
                match EXCEPTIONS
                    .iter()
                    .find(|(name, excepted, _)| conversation.source.ends_with(name) && excepted == key)
                {
                    Some(exception) => _ = excepted.insert(exception),
                    None => missing.push(format!(
                        "{} {} -> {} {}: {key}: {text:.60} {}",
                        exchange.format, exchange.server, next.format, next.server, conversation.source
                    )),
                }
            }
        });
    }
    let exchanges: usize = conversations.iter().map(|conversation| conversation.exchanges.len()).sum();
    println!("{exchanges} exchanges, {compared} strings that were sent back");
    assert!(compared > 500);
    assert!(missing.is_empty(), "{}", missing.join("\n"));
    assert_eq!(excepted, EXCEPTIONS.iter().collect(), "an exception is no longer needed");
}

#[test]
#[ignore = "needs the recordings"]
fn a_recorded_stream_gives_one_reply_however_it_is_cut_and_its_previews_add_up_to_it() {
    let conversations = conversations();
    let exchanges = conversations.iter().flat_map(|conversation| &conversation.exchanges);
    let streams: Vec<_> = exchanges.filter_map(|it| Some((it, it.stream.as_ref()?.as_bytes()))).collect();
    assert!(!streams.is_empty());
    for (exchange, bytes) in streams {
        let (reply, previews) = exchange.streamed(bytes, usize::MAX);
        assert_ne!(reply.reply.stop_reason, "interrupted", "{}", exchange.server);
        for piece_len in [1, 7, 1000] {
            assert_eq!(exchange.streamed(bytes, piece_len), (reply.clone(), previews.clone()));
        }
        let shown =
            previews.iter().filter_map(|it| if let Preview::Text(text) = it { Some(&**text) } else { None });
        let said = reply.reply.blocks.iter().filter(|block| block.kind == BlockKind::Text);
        assert_eq!(shown.collect::<String>(), said.map(|block| &*block.text).collect::<String>());

        // Wherever the connection drops, what arrived can be recorded and sent on.
        for cut in (0..bytes.len()).step_by(bytes.len() / 12 + 1) {
            let mut stream = Stream::new(exchange.api());
            stream.feed(&bytes[..cut]).unwrap();
            let Some(partial) = stream.partial().filter(|_| !stream.is_complete()) else { continue };
            let mut host = Host::new(exchange.api());
            host.session.record_reply(partial).unwrap();
            assert_eq!(host.run_calls(), [""; 0]);
            for format in Format::ALL {
                host.request_for(*format);
            }
        }
    }
}
