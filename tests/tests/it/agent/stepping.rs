//! Short ways to drive `next_step` in a test.

use sessionlog::agent::*;
use sessionlog::context::ModelReply;
use sessionlog::permissions::{PermissionMode, SessionPermissionModeUpdated};
use sessionlog::usage::TurnProviderUsageReported;

use super::*;

/// A session in which the user has said "Go", and whose calls need no approval.
pub fn begun(store: &Store) -> Result<Session> {
    let mut session = store.open_or_create("s", "/w")?;
    session.append(by_user(SessionPermissionModeUpdated::new(PermissionMode::FullAccess)))?;
    session.user_message("Go")?;
    Ok(session)
}

/// Every reply has the same id, and costs 100 tokens.
fn of_blocks(blocks: Vec<Block>) -> ModelReply {
    let usage = TurnProviderUsageReported::new(1, 1).request_id("same").input_tokens(90).output_tokens(10);
    ModelReply::from(AssistantReply::new("same", blocks)).usage(usage)
}

pub fn says(text: &str) -> ModelReply {
    of_blocks(vec![Block::of_text(text)])
}

pub fn calls(tool: &str, input: &str) -> ModelReply {
    of_blocks(vec![Block::of_call("c", tool, input)])
}

pub fn stopped(mut reply: ModelReply, stop_reason: &str) -> ModelReply {
    reply.reply.stop_reason = stop_reason.into();
    reply
}

/// The next step in a word or two.
pub fn next(session: &mut Session) -> Result<String> {
    Ok(match session.next_step()? {
        Step::Model(request) if request.is_wrap_up() => "wrap-up".into(),
        Step::Model(request) if request.is_summary() => "summary".into(),
        Step::Model(_) => "model".into(),
        Step::Call(call) => format!("call {}", call.tool_name()),
        Step::Ask(pending) => format!("ask {}", pending.request.kind()),
        Step::Wait(wait) => format!("wait {wait}"),
        Step::Idle(idle) => format!("idle {idle}"),
        other => format!("{other:?}"),
    })
}

#[track_caller]
pub fn request(session: &mut Session) -> ModelRequest {
    match session.next_step().unwrap() {
        Step::Model(request) => request,
        other => panic!("expected a request, but got {other:?}"),
    }
}

#[track_caller]
pub fn exchange(session: &mut Session, reply: ModelReply) -> Result<Recorded> {
    let request = request(session);
    session.reply(request, reply)
}

#[track_caller]
pub fn next_call(session: &mut Session) -> Call {
    match session.next_step().unwrap() {
        Step::Call(call) => call,
        other => panic!("expected a call, but got {other:?}"),
    }
}

/// Has the model call a tool, and gets that call allowed.
#[track_caller]
pub fn permit(session: &mut Session, tool: &str) -> Permit {
    exchange(session, calls(tool, "{}")).unwrap();
    let call = next_call(session);
    match session.authorize(&call, []).unwrap() {
        Authorization::Allow(permit) => permit,
        other => panic!("expected a permit, but got {other:?}"),
    }
}

#[track_caller]
pub fn start(session: &mut Session, tool: &str) -> Running {
    let permit = permit(session, tool);
    session.start(permit).unwrap()
}

#[track_caller]
pub fn run_a_tool(session: &mut Session) -> Result<()> {
    let running = start(session, "sh");
    session.finish(running, Output::success("ok"))
}

pub fn contents(session: &mut Session) -> Result<Vec<String>> {
    Ok(session.history()?.messages().map(|message| message.content().into_owned()).collect())
}

pub fn text_of(context: &context::Context) -> String {
    context.render(context::Format::Anthropic).to_string()
}
