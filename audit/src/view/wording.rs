//! The row for each event that has a wording of its own, area by area.

use sessionlog::calls::ToolExecEnd;
use sessionlog::permissions::{Effect, Need, PermissionDecision, Verdict};
use sessionlog::replies::{Block, BlockKind};
use sessionlog::turns::{Origin, UserMessage};
use sessionlog::usage::Tally;
use sessionlog::{CallId, Event, ExecutionId, Payload, RunId};

use super::names::Names;
use super::row::{Group, Row, TextKind};
use super::{call_input, join, slash_command, totals};
use crate::calls::Outcome;
use crate::view::text::{counted, grouped};

pub(super) fn conversation(event: &Event) -> Option<Row> {
    let assistant = || Row::new(Group::Assistant, "Assistant");
    Some(match &event.payload {
        Payload::UserMessage(it) => user_message(it),
        Payload::SystemMessageAdded(it) => Row::new(Group::Other, "System message").text(&it.content),
        Payload::AssistantReply(it) if !it.blocks.is_empty() && it.blocks.iter().all(is_sealed) => {
            Row::new(Group::Other, "Reasoning").note("encrypted")
        }
        Payload::AssistantReply(it) => it.blocks.iter().fold(assistant(), Row::block),
        Payload::AssistantCommit(it) => assistant().text(&it.content),
        Payload::AssistantWorklogCommit(it) => assistant().note("worklog").text(&it.content),
        Payload::ReasoningDelta(it) => assistant().part(TextKind::Reasoning, &it.content),
        Payload::ToolCallDeclared(it) => assistant().call(Some(&it.call_id), &it.tool_name, &it.input),
        Payload::ToolExecStart(it) => {
            let input = call_input(&it.tool_name, &it.input);
            Row::new(Group::Tool, format!("{} started", it.tool_name)).note(&it.call_id).code(input)
        }
        Payload::ToolExecEnd(it) => result(it),
        Payload::AgentHandoff(it) => {
            Row::new(Group::Tool, "Sub-agent").note(&it.child_session_id).text(&it.task)
        }
        Payload::TurnDone(_) => Row::new(Group::Other, "Turn done"),
        Payload::TurnError(it) => Row::new(Group::Assistant, "Turn failed").text(&it.message).failed(true),
        Payload::TurnCanceled(it) => Row::new(Group::User, "Turn canceled").by(event).text(&it.message),
        Payload::TurnRetryScheduled(it) => Row::new(Group::Other, "Retry")
            .note(format!("{} of {}", it.attempt, it.max_attempts))
            .note(&it.message),
        Payload::Continuation(it) => {
            let before = it.before_tokens.map(|tokens| format!("from {} tokens", grouped(tokens)));
            let kept = if it.replacement.is_some() { "the provider holds the summary" } else { "" };
            Row::new(Group::Assistant, "Compaction")
                .note(before.unwrap_or_default())
                .note(kept)
                .text(&it.rendered_summary)
        }
        Payload::HistoryRewoundBefore(it) => {
            Row::new(Group::User, "Rewound").note(format!("to before #{}", it.message_id))
        }
        Payload::HistoryRewound(it) => {
            Row::new(Group::User, "Rewound").note(format!("to #{}", it.to_message))
        }
        _ => return None,
    })
}

/// Reasoning of which the provider gave no readable text.
fn is_sealed(block: &Block) -> bool {
    block.kind == BlockKind::Reasoning && block.text.trim().is_empty()
}

fn user_message(message: &UserMessage) -> Row {
    if let Some((name, arguments)) =
        slash_command(&message.content).filter(|_| message.origin == Origin::Injected)
    {
        return Row::new(Group::User, "Command").text(join([name, arguments], " "));
    }
    let row = match message.origin {
        Origin::Human => Row::new(Group::User, "User"),
        Origin::Injected => Row::new(Group::Other, "Context"),
        origin => Row::new(Group::Other, "Context").note(origin.as_str()),
    };
    let names = message
        .attachments
        .iter()
        .map(|it| &*it.name)
        .chain(message.attachment_ids.iter().map(|it| it.as_str()));
    let row = message.parts.iter().fold(row.text(&message.content), Row::media);
    names.fold(row, |row, name| row.text(format!("[attachment: {name}]")))
}

fn result(result: &ToolExecEnd) -> Row {
    let outcome = Outcome::of(result);
    let title = match outcome {
        Outcome::Succeeded => format!("{} result", result.tool_name),
        Outcome::Unknown => format!("{} interrupted", result.tool_name),
        _ => format!("{} {}", result.tool_name, outcome.words()),
    };
    let exit = result.exit_code.filter(|&code| code != 0).map(|code| format!("exit {code}"));
    let row =
        Row::new(Group::Tool, title).note(exit.unwrap_or_default()).failed(outcome != Outcome::Succeeded);
    result.parts.iter().fold(row.code(&result.output).code(&result.error), Row::media)
}

pub(super) fn permission(event: &Event, tools: &Names<CallId>) -> Option<Row> {
    let row = |title: &str| Row::new(Group::Permission, title);
    let answer = |allows: bool| row(if allows { "Approved" } else { "Refused" }).failed(!allows);
    Some(match &event.payload {
        Payload::SessionPermissionModeUpdated(it) => {
            let source =
                if it.source_mode.is_empty() { String::new() } else { format!("({})", it.source_mode) };
            row("Mode").note(join([it.permission_mode.as_str(), &source], " "))
        }
        Payload::GrantAdded(it) => row(match it.effect {
            Effect::Deny => "Deny rule",
            Effect::Ask => "Ask rule",
            _ => "Grant",
        })
        .note(it.rule().ok()?.to_string()),
        Payload::GrantRevoked(it) => row("Revoked").note(&it.grant_id),
        Payload::CallAuthorized(it) => {
            let title = match it.verdict {
                Verdict::Allow => "Allowed",
                Verdict::Deny => "Denied",
                _ => "Needs approval",
            };
            row(title)
                .note(join([tools.get(&it.call_id).unwrap_or(""), it.call_id.as_str()], " "))
                .text(super::verdict_reason(it))
                .failed(it.verdict == Verdict::Deny)
        }
        Payload::HookVerdictRecorded(it) => row("Hook")
            .note(it.verdict.map_or("left to the agent", |verdict| verdict.as_str()))
            .note(join([it.tool_name.as_str(), it.call_id.as_ref().map_or("", |id| id.as_str())], " "))
            .text(&it.reason)
            .failed(it.verdict == Some(Verdict::Deny)),
        Payload::PermissionRequested(it) => row("Asked").note(&it.request_id).text(it.subject().to_string()),
        Payload::ExecutionApprovalRequested(it) => {
            row("Asked").note(&it.request_id).text(it.subject().to_string())
        }
        Payload::PermissionResolved(it) => answer(it.decision == PermissionDecision::Approved)
            .note(&it.request_id)
            .note(it.scope.map_or("", |scope| scope.as_str()))
            .text(super::granted(&event.payload)),
        Payload::ExecutionApprovalResolved(it) => answer(it.decision.allows())
            .note(&it.request_id)
            .note(it.decision.as_str())
            .text(super::granted(&event.payload)),
        _ => return None,
    })
}

pub(super) fn question(event: &Event) -> Option<Row> {
    let row = |title: &str| Row::new(Group::Permission, title);
    Some(match &event.payload {
        Payload::QuestionRequested(it) => {
            row("Question").note(&it.question_id).text(&it.question).text(join(&it.options, " / "))
        }
        Payload::QuestionAnswered(it) => row("Answer").note(&it.question_id).by(event).text(&it.answer),
        _ => return None,
    })
}

pub(super) fn process(event: &Event) -> Option<Row> {
    let row = |what: &str, id: &ExecutionId| Row::new(Group::Tool, format!("Process {what}")).note(id);
    Some(match &event.payload {
        Payload::ExecutionDeclared(it) => row("declared", &it.execution_id)
            .note(format!("in {}", it.working_directory))
            .code(super::need_subject(&Need::argv(&it.command)).unwrap_or("")),
        Payload::ExecutionStarted(it) => {
            row("started", &it.execution_id).code(call_input(&it.tool_name, &it.input))
        }
        Payload::ExecutionBackgroundStarted(it) => {
            row("in the background", &it.execution_id).note(format!("pid {}", it.pid))
        }
        Payload::ExecutionBackgroundReady(it) => row("ready", &it.execution_id)
            .note(if it.port == 0 { String::new() } else { format!("port {}", it.port) })
            .text(&it.message),
        Payload::ExecutionBackgroundExited(it) => row("exited", &it.execution_id)
            .note(it.exit_code.map(|code| format!("exit {code}")).unwrap_or_default())
            .code(&it.error)
            .failed(it.exit_code.is_some_and(|code| code != 0) || !it.error.is_empty()),
        Payload::ExecutionBackgroundLost(it) => row("lost", &it.execution_id).code(&it.error).failed(true),
        _ => return None,
    })
}

pub(super) fn run(event: &Event) -> Option<Row> {
    let row = |what: &str, id: &RunId| Row::new(Group::Plan, format!("Run {what}")).note(id);
    Some(match &event.payload {
        Payload::RunStarted(it) => {
            row("started", &it.run_id).note(format!("on {}", it.worker)).text(&it.request)
        }
        Payload::RunResumed(it) => row("resumed", &it.run_id).note(format!("on {}", it.worker)),
        Payload::RunCanceled(it) => row("canceled", &it.run_id).by(event).text(&it.reason),
        Payload::RunFinished(it) => {
            row("finished", &it.run_id).note(it.completion.as_str()).text(&it.reason).text(&it.output)
        }
        _ => return None,
    })
}

pub(super) fn goal(event: &Event) -> Option<Row> {
    let row = |what: &str| Row::new(Group::Plan, format!("Goal {}", what.replace('_', " ")));
    Some(match &event.payload {
        Payload::GoalSet(it) => {
            row("set").note(amounts(it.token_budget, it.turn_budget)).by(event).text(&it.objective)
        }
        Payload::GoalStatusChanged(it) => row(it.status.as_str()).by(event).text(&it.note),
        Payload::GoalVerdictRecorded(it) => row("verdict").note(&it.verdict).text(&it.reason),
        Payload::GoalUsageRecorded(it) => Row::new(Group::Other, "Goal charged")
            .note(amounts(Some(it.tokens), Some(it.turns).filter(|&turns| turns > 0))),
        _ => return None,
    })
}

fn amounts(tokens: Option<u64>, turns: Option<u64>) -> String {
    let amounts = [tokens.map(|tokens| counted(tokens, "token")), turns.map(|turns| counted(turns, "turn"))];
    join(amounts.into_iter().flatten(), ", ")
}

pub(super) fn session(event: &Event) -> Option<Row> {
    let row = |title: &str| Row::new(Group::Other, title);
    Some(match &event.payload {
        Payload::SessionConfigured(it) => {
            let parent = it.parent.as_ref().map(|parent| format!("from {}", parent.session_id));
            let mode = it.permission_mode.map_or("", |mode| mode.as_str());
            let roots =
                [&it.workspace_root].into_iter().chain(&it.additional_workspace_roots).chain([&it.temp_dir]);
            row("Session").note(join(roots, ", ")).note(mode).note(parent.unwrap_or_default())
        }
        Payload::SessionForked(it) => {
            row("Forked").note(format!("from {} at #{}", it.source_id, it.source_seq))
        }
        Payload::TextErased(it) => Row::new(Group::Permission, "Text erased").by(event).text(join(
            it.events.iter().map(|place| format!("#{}", place.sequence)).chain(it.files.clone()),
            ", ",
        )),
        Payload::Lost(_) => row("Lost to damage").failed(true),
        Payload::SessionTitleUpdated(it) => row("Title").note(&it.title),
        Payload::SessionModelRouteUpdated(it) => row("Model").note(&it.model),
        Payload::SessionVcsUpdated(it) => row("Branch").note(&it.branch),
        Payload::TurnProviderUsageReported(it) => {
            let tally = Tally::of(it);
            row("Usage").note(totals::tokens(&tally)).note(totals::dollars(&tally)).note(&it.model)
        }
        Payload::ContextFillRecorded(it) => row("Context fill").note(format!(
            "{} of {} tokens",
            grouped(it.used_tokens),
            grouped(it.effective_max)
        )),
        Payload::SourceRecord(_) if super::rows::is_adapter_record(event) => row("Saved"),
        Payload::SourceRecord(it) => row("Source record").note(&it.kind).code(&it.raw),
        Payload::ImportProgressed(it) => row("Imported").note(format!("through byte {}", grouped(it.offset))),
        _ => return None,
    })
}
