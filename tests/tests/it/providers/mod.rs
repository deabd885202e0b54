//! Replies as providers really send them, and the requests that follow.

mod anthropic;
mod chat;
mod gemini;
mod recorded;
mod responses;
mod sdk_types;
mod streams;

use serde_json::{Value, json};
use sessionlog::agent::{Authorization, Call, Output};
use sessionlog::context::{Api, Format, ModelReply};
use sessionlog::permissions::{PermissionMode, SessionPermissionModeUpdated};
use sessionlog::{Actor, Draft, Session, Store};
use sessionlog_tests::provider_rules;

use crate::projections::png;

/// A host that talks to one provider, in a session whose user has said "Go".
struct Host {
    session: Session,
    api: Api,
}

impl Host {
    fn new(api: impl Into<Api>) -> Self {
        let mut session = Store::in_memory().open_or_create("s", "/w").unwrap();
        let mode = SessionPermissionModeUpdated::new(PermissionMode::FullAccess);
        session.append(Draft::new(mode).actor(Actor::user())).unwrap();
        session.user_message("Go").unwrap();
        Self { session, api: api.into() }
    }

    /// Asks the model, and records this response.
    fn receive(&mut self, response: Value) -> ModelReply {
        self.request();
        let reply = ModelReply::parse(&self.api, &response.to_string()).unwrap();
        self.session.record_reply(reply.clone()).unwrap();
        reply
    }

    /// Runs every call that is handed out.
    fn run_calls_with(&mut self, output: &Output) -> Vec<Call> {
        let mut calls = Vec::new();
        while let Some(call) = self.session.next_call().unwrap() {
            let Authorization::Allow(permit) = self.session.authorize(&call, []).unwrap() else {
                panic!("{call:?} is not allowed")
            };
            let running = self.session.start(permit).unwrap();
            self.session.finish(running, output.clone()).unwrap();
            calls.push(call);
        }
        calls
    }

    /// Runs every call that is handed out, and gives their ids.
    fn run_calls(&mut self) -> Vec<String> {
        self.run_calls_with(&Output::success("ok")).iter().map(|call| call.id().to_string()).collect()
    }

    /// The next request. Those for a format's own vendor have passed the independent checker.
    fn request(&mut self) -> Value {
        self.request_for(self.api.clone())
    }

    fn request_for(&mut self, api: impl Into<Api>) -> Value {
        let api = api.into();
        let request = json!(self.session.context().unwrap().render(&api));
        if api.provider() == Api::new(api.format()).provider()
            && let Err(fault) = provider_rules::check(api.format(), &request)
        {
            panic!("{fault}\n{request}");
        }
        request
    }

    /// The conversation of the next request.
    fn messages(&mut self) -> Vec<Value> {
        messages_of(self.api.format(), &self.request()).to_vec()
    }
}

fn messages_of(format: Format, request: &Value) -> &[Value] {
    let key = match format {
        Format::OpenaiResponses => "input",
        Format::Gemini => "contents",
        _ => "messages",
    };
    request[key].as_array().map_or(&[], Vec::as_slice)
}

fn screenshot() -> Output {
    Output::success("ok").image("image/png", png(1, 1))
}

/// The `type` of each element of a list.
fn types(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|element| element["type"].as_str().unwrap()).collect()
}
