//! The agent. It has no recovery code: the same loop runs after a crash as before one.

#[path = "model.rs"]
mod model;
#[path = "tools.rs"]
mod tools;

use std::fs;
use std::path::{Path, PathBuf};

use sessionlog::agent::{Authorization, Call, Response, Step, resolve_path};
use sessionlog::calls::CallPhase;
use sessionlog::context::ModelReply;
use sessionlog::goals::Budget;
use sessionlog::permissions::{Access, GrantAdded, Rule};
use sessionlog::session::SessionTitleUpdated;
use sessionlog::{Actor, Draft, Session, Store};

use self::tools::Tool;

pub const SESSION: &str = "release";

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Whether anybody is there to answer a permission request.
#[derive(Clone, Copy, PartialEq)]
pub enum User {
    Away,
    Present,
}

/// Makes a small project in `folder`, and returns its root.
pub fn prepare(folder: &Path) -> Result<PathBuf> {
    let workspace = folder.join("project");
    fs::create_dir_all(&workspace)?;
    fs::write(workspace.join("CHANGELOG.md"), "# Changes\n- 1.1: faster start-up\n")?;
    fs::write(folder.join("announcements.txt"), "")?;
    Ok(workspace)
}

/// Works until the goal is met or nothing more can be done, and tells `say` of each step.
pub fn work(store: &Store, workspace: &Path, user: User, say: &mut dyn FnMut(&str)) -> Result<()> {
    let mut session = store.open_or_create(SESSION, workspace)?;
    for call in session.state().open_calls.iter().filter(|call| call.phase == CallPhase::OutcomeUnknown) {
        say(&format!(
            "found    {}: it started, its outcome is unknown, and it will not run again",
            call.call_id
        ));
    }
    if session.state().turns.is_empty() {
        brief(&mut session, workspace)?;
    }
    loop {
        match session.next_step()? {
            Step::Model(request) => {
                let reply = ModelReply::from_anthropic(&model::respond(&request.to_anthropic())?)?;
                say(&format!("model    {}", reply.reply.blocks[0].text));
                session.reply(request, reply)?;
            }
            Step::Call(call) if session.apply_tool(&call)? => {
                say(&format!("applied  {} {}", call.id(), call.tool_name()))
            }
            Step::Call(call) => run_call(&mut session, &call, workspace, say)?,
            Step::Ask(pending) if user == User::Away => {
                say(&format!("asked    {}", pending.request.subject()))
            }
            Step::Ask(pending) => {
                session.answer(pending.id(), Response::Allow, Actor::user().name("demo"))?;
                say(&format!("approved {}, which had been waiting for the user", pending.id));
            }
            // Nothing here runs in the background, so to wait is to wait for a user who is away.
            _ => break,
        }
    }
    if let Some(goal) = session.state().goal() {
        say(&format!("goal     {}, after {} tokens", goal.status, goal.tokens_used));
    }
    Ok(session.close()?)
}

fn run_call(session: &mut Session, call: &Call, workspace: &Path, say: &mut dyn FnMut(&str)) -> Result<()> {
    // Resolved once, so that the path which is checked is the path which is used.
    let tool = Tool::parse(call, workspace);
    match session.authorize(call, tool.iter().map(Tool::need))? {
        Authorization::Allow(permit) => {
            let running = session.start(permit)?;
            say(&format!("started  {} {}", call.id(), call.tool_name()));
            session.finish(running, tool.and_then(|tool| tool.run(say)))?;
        }
        Authorization::Deny(check) => say(&format!("denied   {}: {}", call.id(), check.reason)),
        // The next step brings the request.
        _ => {}
    }
    Ok(())
}

/// Every step here is a no-op when repeated, and the message comes last, so a crash in the middle is harmless.
fn brief(session: &mut Session, workspace: &Path) -> Result<()> {
    let setup = [
        Draft::new(SessionTitleUpdated::new("Release 1.2")),
        Draft::new(GrantAdded::deny(Rule::tree(resolve_path(".env", workspace)?, Access::Read))),
    ];
    session.append_batch(setup.map(|draft| draft.actor(Actor::user().name("demo"))))?;
    session.ensure_goal("Record release 1.2 in the changelog, and announce it", Budget::tokens(50_000))?;
    session.user_message("Version 1.2 is out: it adds dark mode. Please do the paperwork.")?;
    Ok(())
}
