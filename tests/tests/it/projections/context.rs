use std::convert::Infallible;

use proptest::prelude::*;
use serde_json::{Value, json};
use sessionlog_projections::artifacts::BlobRef;
use sessionlog_projections::attachments::{AttachmentStaged, Attachments};
use sessionlog_projections::context::{Api, Cache, Context, ContextCache, Format, Sources};
use sessionlog_projections::history::History;
use sessionlog_projections::testkit::sessions;
use sessionlog_projections::*;
use sessionlog_tests::provider_rules::{
    check_anthropic, check_gemini, check_openai_chat, check_openai_responses,
};

use super::{cases, fold};

/// The start of a PNG file, as far as its size.
pub fn png(width: u32, height: u32) -> Vec<u8> {
    [b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR".as_slice(), &width.to_be_bytes(), &height.to_be_bytes()].concat()
}

#[derive(Default)]
pub struct Stored(Attachments);

impl Sources for Stored {
    type Error = Infallible;

    fn blob(&mut self, blob: &BlobRef) -> Result<Option<Vec<u8>>, Infallible> {
        Ok(match blob.r#ref.as_str() {
            "out/0" => Some(png(1, 1)),
            "out/1" => Some(b" ".to_vec()),
            _ => None,
        })
    }

    fn attachment(&mut self, id: &AttachmentId) -> Result<Option<AttachmentStaged>, Infallible> {
        Ok(self.0.attachments.get(id).cloned())
    }
}

/// Anthropic's and OpenAI's requests, after the independent checker has passed them and Gemini's.
pub fn requests(context: &Context) -> [Value; 3] {
    let anthropic = json!({"messages": context.to_anthropic()});
    let chat = json!({"messages": context.to_openai_chat()});
    let responses = json!({"input": context.to_openai_responses()});
    check_anthropic(&anthropic).unwrap_or_else(|fault| panic!("Anthropic: {fault}\n{anthropic}"));
    check_openai_chat(&chat).unwrap_or_else(|fault| panic!("Chat: {fault}\n{chat}"));
    check_openai_responses(&responses).unwrap_or_else(|fault| panic!("Responses: {fault}\n{responses}"));
    let gemini = json!({"contents": context.to_gemini()});
    check_gemini(&gemini).unwrap_or_else(|fault| panic!("Gemini: {fault}\n{gemini}"));
    [anthropic, chat, responses]
}

proptest! {
    #![proptest_config(cases(96))]

    #[test]
    fn the_context_is_valid_after_every_event(session in sessions()) {
        let (mut history, mut stored) = (History::default(), Stored(fold(session.events())));
        for event in session.events().iter().filter(|event| History::wants(event.kind())) {
            history.apply(event);
            let Ok(context) = Context::of_history(&history, &mut stored);
            requests(&context);
        }
    }

    #[test]
    fn a_cached_context_gives_the_request_of_a_fresh_one(session in sessions(), stride in 1..4_usize) {
        let (mut history, mut stored) = (History::default(), Stored(fold(session.events())));
        let mut caches = Vec::from_iter(Format::ALL.iter().map(|&it| (Api::new(it).cache(Cache::FiveMinutes), ContextCache::default())));
        for (index, event) in session.events().iter().filter(|event| History::wants(event.kind())).enumerate() {
            history.apply(event);
            if index % stride != 0 {
                continue;
            }
            let Ok(fresh) = Context::of_history(&history, &mut stored);
            let Ok(owned) = Context::of_owned_history(history.clone(), &mut stored);
            prop_assert_eq!(owned.into_request(Format::Anthropic), fresh.render(Format::Anthropic));
            for (api, cache) in &mut caches {
                let Ok(cached) = cache.context(&history, &mut stored);
                let (cached, fresh) = (cached.render(&*api), fresh.render(&*api));
                prop_assert_eq!(cached.to_string(), serde_json::to_string(&fresh).unwrap(), "after {}", event.sequence);
            }
        }
    }
}
