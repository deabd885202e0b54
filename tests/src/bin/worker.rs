//! A process for tests to race and kill: `worker STORE EFFECTS CALLS`.
//!
//! Workers take turns on the session `s`, until the model has made `CALLS` calls. Each call appends its input to the
//! file `EFFECTS`, while its worker holds only a lease. A worker prints the input once the result is recorded.

use std::io::Write;
use std::time::Duration;

use sessionlog::Store;
use sessionlog::agent::{Authorization, Output, Step};
use sessionlog::replies::{AssistantReply, Block};

const PATIENCE: Duration = Duration::from_mins(2);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [store, effects, calls] = &arguments[..] else { return Err("expected three arguments".into()) };
    let (calls, mut effects) = (calls.parse::<u64>()?, std::fs::File::options().append(true).open(effects)?);
    let mut session = Store::open(store)?.open_session_within("s", PATIENCE)?;
    loop {
        match session.next_step()? {
            Step::Model(request) => {
                let made = session.state().usage.own.tool_calls;
                let call = |number: u64| Block::of_call(format!("c{number}"), "sh", number.to_string());
                let blocks = [Block::of_text("On it")].into_iter().chain((made..calls).take(4).map(call));
                session.reply(request, AssistantReply::new("r", Vec::from_iter(blocks)))?;
            }
            Step::Call(call) => {
                let Authorization::Allow(permit) = session.authorize(&call, [])? else { continue };
                let running = session.start(permit)?;
                let _lease = session.lease(&running)?;
                session.let_go()?;
                effects.write_all(format!("{}\n", call.input()).as_bytes())?;
                std::thread::sleep(Duration::from_millis(3));
                session.take_turn(PATIENCE)?;
                session.finish(running, Output::success("ok"))?;
                println!("{}", call.input());
            }
            Step::Idle(_) => return Ok(session.close()?),
            _ => {}
        }
        session.let_go()?;
        std::thread::sleep(Duration::from_millis(3));
        session.take_turn(PATIENCE)?;
    }
}
