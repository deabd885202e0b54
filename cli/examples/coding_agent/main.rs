//! A small but real coding agent, for any server that speaks Anthropic's Messages or OpenAI's Chat Completions.
//!
//! ```text
//! export AGENT_API_KEY=…
//! cargo run --example coding_agent -- --url https://api.anthropic.com/v1/messages --model MODEL
//! ```
//!
//! It works in the current folder. Type while it works, answer its questions with `y`, `a` (always) or `n REASON`,
//! stop it with Ctrl-C, and leave with Ctrl-D. Kill it and start it again, and it goes on where it was. From another
//! terminal, `sessionlog --store .agent inbox`, `approve`, `send` and `cancel` work too.

mod agent;
mod provider;
mod tools;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::Parser;
use sessionlog::agent::{Command, Response};
use sessionlog::steps::LoopLimitsSet;
use sessionlog::{Actor, Draft, SessionId, Store};

use self::provider::Provider;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

static INPUT_HAS_ENDED: AtomicBool = AtomicBool::new(false);

/// A small coding agent that keeps its sessions in sessionlog
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    provider: Provider,
    /// The store
    #[arg(long, default_value = ".agent")]
    store: PathBuf,
    /// The session
    #[arg(long, default_value = "main")]
    session: String,
    /// The size of context at which the conversation is summarised
    #[arg(long, default_value_t = 100_000)]
    max_context_tokens: u64,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let mut session = Store::open(arguments.store)?.open_or_create(arguments.session, ".")?;
    let limits = LoopLimitsSet::new().max_context_tokens(arguments.max_context_tokens).max_identical_calls(5);
    session.append(Draft::new(limits).actor(Actor::user()))?;

    // All that the user does goes by mail, so these two threads never need the session.
    let (store, id) = (session.store().clone(), session.id().clone());
    ctrlc::set_handler(move || {
        report(store.post(&id, Command::cancel("The user pressed Ctrl-C.", Actor::user())))
    })?;
    let (store, id, wakeup) = (session.store().clone(), session.id().clone(), session.wakeup());
    std::thread::spawn(move || {
        for line in
            std::io::stdin().lines().map_while(std::io::Result::ok).filter(|line| !line.trim().is_empty())
        {
            report(post_line(&store, &id, &line));
        }
        INPUT_HAS_ENDED.store(true, Ordering::Release);
        wakeup.wake();
    });

    loop {
        let was_last_input = INPUT_HAS_ENDED.load(Ordering::Acquire);
        println!("[{}]", agent::work(&mut session, &arguments.provider)?);
        if was_last_input {
            return Ok(session.close()?);
        }
        if !INPUT_HAS_ENDED.load(Ordering::Acquire) {
            session.wait(std::time::Duration::MAX)?;
        }
    }
}

/// A line answers the oldest question if it looks like an answer. Otherwise it is a message.
fn post_line(store: &Store, main: &SessionId, line: &str) -> sessionlog::Result<()> {
    let response = match line.trim().split_once(' ').unwrap_or((line.trim(), "")) {
        ("y", "") => Some(Response::Allow),
        ("a", "") => Some(Response::Always),
        ("n", reason) => Some(Response::Deny(reason.into())),
        _ => None,
    };
    // A sub-agent's id starts with its parent's.
    let is_ours = |id: &SessionId| id == main || id.as_str().starts_with(&format!("{main}-"));
    match response.zip(store.inbox()?.pending.into_iter().find(|(id, _)| is_ours(id))) {
        Some((response, (id, pending))) => {
            store.post(id, Command::answer(pending.id, response, Actor::user()))?
        }
        None => store.post(main, Command::send(line, Actor::user()))?,
    };
    Ok(())
}

fn report<T>(outcome: sessionlog::Result<T>) {
    if let Err(error) = outcome {
        eprintln!("{error}");
    }
}
