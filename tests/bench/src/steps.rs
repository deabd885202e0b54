//! The agent's loop: a request in a long conversation, and a tool call from its reply to its result.

use std::hint::black_box;
use std::io::Write;
use std::time::Duration;

use serde_json::{Value, json};
use sessionlog::agent::{Authorization, Call, ModelRequest, Output, Step};
use sessionlog::context::{Api, Cache, Format, ModelReply};
use sessionlog::permissions::{GrantAdded, Need, Rule};
use sessionlog::{Actor, Draft, Durability, Session, Store};

use crate::Result;
use crate::measure::{entrant, race, store, timed};
use crate::peers::Sqlite;
use crate::workload::{Prose, create};

const MESSAGES: usize = 10_000;
const TOOL: &str = "bash";
const COMMAND: &str = "cargo test";

/// A session whose model calls one tool after another.
struct Agent {
    session: Session,
    prose: Prose,
    call_count: u64,
}

impl Agent {
    fn new(store: &Store) -> Result<Self> {
        let mut session = create(store, "s")?;
        session.append(Draft::new(GrantAdded::allow(Rule::tool(TOOL))).actor(Actor::user()))?;
        session.append(Draft::new(GrantAdded::new().argv_prefix(["cargo", "test"])).actor(Actor::user()))?;
        session.user_message("Make the build green")?;
        Ok(Self { session, prose: Prose::new(0), call_count: 0 })
    }

    fn request(&mut self) -> Result<ModelRequest> {
        match self.session.next_step()? {
            Step::Model(request) => Ok(request),
            other => Err(format!("expected a request, not {other:?}").into()),
        }
    }

    fn call(&mut self) -> Result<Call> {
        match self.session.next_step()? {
            Step::Call(call) => Ok(call),
            other => Err(format!("expected a call, not {other:?}").into()),
        }
    }

    /// The provider's next response.
    fn response(&mut self) -> String {
        self.call_count += 1;
        let call = json!({"type": "tool_use", "id": format!("toolu_{}", self.call_count), "name": TOOL, "input": {"command": COMMAND}});
        let response = json!({
            "id": format!("msg_{}", self.call_count), "model": "model-large", "stop_reason": "tool_use",
            "content": [{"type": "text", "text": self.prose.body()}, call],
            "usage": {"input_tokens": 1_200, "output_tokens": 310},
        });
        response.to_string()
    }

    /// The reply, the verdict, the start and the result.
    fn use_tool(&mut self, request: ModelRequest, reply: ModelReply, output: String) -> Result {
        self.session.reply(request, reply)?;
        let call = self.call()?;
        let Authorization::Allow(permit) = self.session.authorize(&call, [Need::command(COMMAND)])? else {
            return Err("the call was not allowed".into());
        };
        let running = self.session.start(permit)?;
        self.session.finish(running, Output::success(output))?;
        Ok(())
    }
}

pub fn request() -> Result {
    for (title, blob_every) in [("", u64::MAX), (", one result in 100 a blob of 200 KB", 100)] {
        let folder = tempfile::tempdir()?;
        let mut agent = Agent::new(&store(folder.path(), Durability::Written)?)?;
        let api = Api::new(Format::Anthropic).cache(Cache::FiveMinutes);
        // Both sides write into a buffer that they keep, since faulting in 45 MB of new pages would hide the rest.
        let mut ours = Vec::new();
        let mut step = |body: Option<&mut Vec<u8>>| {
            let reply = ModelReply::from_anthropic(&agent.response())?;
            let is_blob = agent.call_count % blob_every == 0;
            let output = if is_blob { "a line of output\n".repeat(12_000) } else { agent.prose.body() };
            timed(|| {
                let request = agent.request()?;
                if let Some(body) = body {
                    body.clear();
                    write!(body, "{}", request.render(&api).with("model", "model-large"))?;
                }
                agent.use_tool(request, reply, output)
            })
        };
        (1..MESSAGES / 2).try_for_each(|_| step(None).map(drop))?;
        step(Some(&mut ours))?;
        let (body, mut theirs): (Value, _) = (serde_json::from_slice(&ours)?, ours.clone());
        let serialise = || {
            theirs.clear();
            timed(|| Ok(serde_json::to_writer(&mut theirs, &body)?))
        };
        let entrants = vec![
            entrant("sessionlog", || step(Some(&mut ours))),
            entrant("serialising the same request from Values", serialise),
        ];
        race(&format!("One step at {MESSAGES} messages, with the request's bytes{title}"), 31, 1, entrants)?;
    }
    Ok(())
}

pub fn tool() -> Result {
    const STEPS: usize = 500;
    let ours = || {
        let folder = tempfile::tempdir()?;
        let (mut agent, mut total) =
            (Agent::new(&store(folder.path(), Durability::Synced)?)?, Duration::ZERO);
        for _ in 0..STEPS {
            let (request, reply) = (agent.request()?, ModelReply::from_anthropic(&agent.response())?);
            let output = agent.prose.body();
            total += timed(|| agent.use_tool(request, reply, output))?;
        }
        Ok(total)
    };
    let sqlite = || {
        let folder = tempfile::tempdir()?;
        let database = Sqlite::open(&folder.path().join("s.db"), "FULL")?;
        let (mut agent, mut total) = (Agent::new(&Store::in_memory())?, Duration::ZERO);
        for step in 0..STEPS as u64 {
            let rows = [
                agent.response().parse()?,
                json!({"call_id": "toolu_1", "verdict": "allow", "basis": "grant-1", "command": COMMAND}),
                json!({"call_id": "toolu_1", "tool": TOOL, "input": {"command": COMMAND}}),
                json!({"call_id": "toolu_1", "tool": TOOL, "output": agent.prose.body()}),
            ];
            let mut rows = (step * 4..).zip(black_box(rows));
            total += timed(|| {
                rows.try_for_each(|(sequence, row)| {
                    database.append("s", sequence, &serde_json::to_string(&row)?)
                })
            })?;
        }
        Ok(total)
    };
    let entrants = vec![entrant("sessionlog", ours), entrant("SQLite FULL, four transactions", sqlite)];
    race("A tool step, synced: reply, verdict, start and result", 7, STEPS, entrants).map(drop)
}
