//! The steps that generated sessions are made of: the commands of an agent's usual loop, and any event at all.

use super::Dice;
use super::recorder::Recorder;
use crate::attachments::AttachmentStaged;
use crate::calls::ToolExecEnd;
use crate::commands::{
    AnswerRequest, Authorization, Authorize, Call, NextCall, NextStep, RecordReply, Response, SendMessage,
    Start, Step,
};
use crate::context::ModelReply;
use crate::event::Class;
use crate::family::ChildStarted;
use crate::inbox::Request;
use crate::permissions::Need;
use crate::replies::{AssistantReply, Block, BlockKind};
use crate::turns::{TurnDone, UserMessage};
use crate::usage::TurnProviderUsageReported;
use crate::{Actor, CallId, Draft, Kind, Payload, Scope, TurnId};

/// Tries to add events. Its result means nothing: it only lets a move give up with `?`.
type Move = fn(&mut Recorder, u64) -> Option<()>;

/// A move that appears twice is twice as likely.
pub(super) const MOVES: &[Move] = &[
    user_speaks,
    loop_steps,
    reply_is_appended,
    call_starts,
    call_starts,
    call_ends,
    user_resolves,
    turn_ends,
    user_attaches,
    child_starts,
    anything,
    anything,
    anything,
    anything,
    anything,
    anything,
    anything,
    anything,
];

fn append(recorder: &mut Recorder, drafts: Vec<Draft>) -> Option<()> {
    recorder.append(drafts.into()).ok().map(drop)
}

fn user_speaks(recorder: &mut Recorder, seed: u64) -> Option<()> {
    let message = Dice::new(seed, recorder.state()).any();
    recorder.run(SendMessage { message, actor: Actor::user() }).ok().map(drop)
}

fn user_attaches(recorder: &mut Recorder, seed: u64) -> Option<()> {
    let dice = &mut Dice::new(seed, recorder.state());
    let file = dice.any::<AttachmentStaged>();
    let scope = dice.state.runs.last().map(|run| Scope::new(&run.run_id));
    let message = Draft::new(UserMessage::new("").attachment_ids([&file.attachment_id]));
    let drafts = vec![file.into(), message.turn(dice.any::<TurnId>()).scope(scope)];
    append(recorder, drafts)
}

fn loop_steps(recorder: &mut Recorder, seed: u64) -> Option<()> {
    match recorder.run(NextStep::default()).ok()? {
        Step::Model(request) => {
            if Dice::new(seed, recorder.state()).chance(20) {
                user_speaks(recorder, !seed);
            }
            let (reply, usage) = any_reply(&mut Dice::new(seed, recorder.state()));
            let reply = Some(ModelReply { usage: Some(usage), ..reply.into() });
            let command = RecordReply { ticket: Some((&request).into()), reply, response: None, api: None };
            recorder.run(command).ok().map(drop)
        }
        Step::Call(call) => start(recorder, seed, call),
        Step::Idle(_) => user_speaks(recorder, seed),
        _ => user_resolves(recorder, seed).or_else(|| call_ends(recorder, seed)),
    }
}

/// As an importer writes a reply, or a host with a loop of its own.
fn reply_is_appended(recorder: &mut Recorder, seed: u64) -> Option<()> {
    let dice = &mut Dice::new(seed, recorder.state());
    let (turn, (reply, usage)) = (dice.any::<TurnId>(), any_reply(dice));
    let drafts = [Draft::new(reply), Draft::new(usage)];
    append(recorder, drafts.map(|draft| draft.turn(&turn).actor(Actor::agent())).into())
}

fn any_reply(dice: &mut Dice<'_>) -> (AssistantReply, TurnProviderUsageReported) {
    let sequence = dice.state.next_sequence();
    let provider = dice.pick(&["anthropic", "openai"]);
    let signed = match provider {
        "anthropic" => format!(r#"{{"type":"thinking","thinking":"Hm.","signature":"sig{sequence}"}}"#),
        _ => {
            format!(r#"{{"type":"reasoning","id":"rs_{sequence}","summary":[],"encrypted_content":"ZW5j"}}"#)
        }
    };
    let reasoning = Block::new(BlockKind::Reasoning).text("Hm.").native(signed.parse::<crate::Json>().ok());
    let mut blocks = Vec::from_iter(dice.chance(50).then_some(reasoning));
    blocks.push(Block::of_text(dice.required::<String>("text")));
    for index in 0..dice.below(3) {
        let id =
            if dice.chance(80) { format!("call_{sequence}_{index}").into() } else { dice.any::<CallId>() };
        blocks.push(Block::of_call(id, dice.required::<String>("tool"), dice.required::<String>("input")));
    }
    (AssistantReply::new(format!("reply{sequence}"), blocks).provider(provider), dice.any())
}

fn call_starts(recorder: &mut Recorder, seed: u64) -> Option<()> {
    let call = recorder.run(NextCall {}).ok()??;
    start(recorder, seed, call)
}

fn start(recorder: &mut Recorder, seed: u64, call: Call) -> Option<()> {
    let needs = vec![Dice::new(seed, recorder.state()).any::<Need>()];
    let Authorization::Allow(permit) = recorder.run(Authorize { call, needs }).ok()? else { return None };
    recorder.run(Start { permit }).ok().map(drop)
}

fn call_ends(recorder: &mut Recorder, seed: u64) -> Option<()> {
    let dice = &mut Dice::new(seed, recorder.state());
    let calls = &dice.state.open_calls;
    let call = calls.iter().find(|call| call.has_started()).or_else(|| dice.among(calls.iter()))?;
    let result =
        ToolExecEnd { call_id: call.call_id.clone(), tool_name: call.tool_name.clone(), ..dice.any() };
    let draft = Draft::new(result).turn(&call.turn_id).scope(call.scope.clone());
    append(recorder, vec![draft])
}

/// Answers through the command, or with any event of the request's family.
fn user_resolves(recorder: &mut Recorder, seed: u64) -> Option<()> {
    let dice = &mut Dice::new(seed, recorder.state());
    let pending = dice.among(dice.state.pending.iter())?;
    if dice.chance(50) {
        let response = match dice.below(6) {
            0 => Response::Always,
            1 => Response::Deny(dice.required("reason")),
            2 => Response::Text(dice.required("text")),
            _ => Response::Allow,
        };
        return recorder.run(AnswerRequest { id: pending.id.clone(), response, actor: Actor::user() }).ok();
    }
    let kind = match pending.request {
        Request::Permission(_) => Kind::PermissionResolved,
        Request::Execution(_) => Kind::ExecutionApprovalResolved,
        Request::Question(_) => Kind::QuestionAnswered,
        Request::Prompt(_) => Kind::PromptResolved,
    };
    let draft =
        Draft::new(Payload::arbitrary(kind, dice)?).turn(pending.turn_id.clone()).actor(Actor::user());
    append(recorder, vec![draft])
}

fn child_starts(recorder: &mut Recorder, seed: u64) -> Option<()> {
    let dice = &mut Dice::new(seed, recorder.state());
    let call = dice.state.open_calls.iter().find(|call| call.has_started())?;
    let draft = Draft::new(ChildStarted::new(&call.turn_id, &call.call_id, dice.any::<crate::SessionId>()));
    append(recorder, vec![draft])
}

fn turn_ends(recorder: &mut Recorder, _: u64) -> Option<()> {
    let draft = Draft::new(TurnDone::new()).turn(&recorder.state().running_turn()?.turn_id);
    append(recorder, vec![draft])
}

fn anything(recorder: &mut Recorder, seed: u64) -> Option<()> {
    let dice = &mut Dice::new(seed, recorder.state());
    let kind = dice.pick(Kind::ALL);
    if matches!(kind.class(), Class::Ephemeral | Class::Route | Class::Store | Class::Mail) {
        return None;
    }
    let actor = if dice.chance(70) { Some(Actor::user()) } else { dice.chance(70).then(|| dice.any()) };
    let (turn, scope) = (dice.any::<TurnId>(), dice.chance(10).then(|| dice.any::<Scope>()));
    let draft = Draft::new(Payload::arbitrary(kind, dice)?).turn(turn).actor(actor).scope(scope);
    let draft = draft.inherited(dice.chance(3));
    append(recorder, vec![draft])
}
