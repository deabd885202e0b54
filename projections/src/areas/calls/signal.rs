//! Lowering the many events that concern a call to the few things that can happen to one.

use super::{StopCause, ToolExecEnd};
use crate::history::AssistantMessageEdited;
use crate::inbox::{Request, Resolution};
use crate::replies::AssistantReply;
use crate::{CallId, Event, Kind, Payload, RequestId, RunId, Seq, TurnId};

/// What an event means for calls. Nothing past this point knows which family of events it came from.
pub(super) enum Signal<'a> {
    /// The model asks for these calls. Its stop reason says whether they may run.
    Reply(&'a AssistantReply),
    /// The model asks for one call, in a reply that is built piece by piece.
    Declare(Named<'a>),
    /// A process is planned for a call, which need not have been declared.
    Mention(Named<'a>),
    Edit(&'a AssistantMessageEdited),
    Ask(Request),
    Answer(Resolution),
    Withdraw(&'a RequestId),
    Start(Named<'a>),
    Finish(&'a ToolExecEnd),
    /// The turn is canceled or has failed, with the host's words for why.
    StopTurn(StopCause, &'a str),
    /// The turn is retried or completed, so it no longer counts as stopped.
    ReviveTurn,
    EndRun {
        run_id: &'a RunId,
        canceled: bool,
    },
    /// The history is rewound to this message, which stays.
    RewindTo(Seq),
    /// The history is rewound to before this message.
    RewindBefore(Seq),
    Exclude(Seq),
    /// The history gets a summary, which a rewind can name.
    Summarise,
    Fork(&'a [TurnId]),
    Clear,
    /// Any unfinished call may have started without the log showing it.
    Doubt,
}

/// A call by its id and tool.
#[derive(Clone, Copy)]
pub(super) struct Named<'a> {
    pub(super) call_id: &'a CallId,
    pub(super) tool_name: &'a str,
}

impl<'a> Signal<'a> {
    #[inline]
    pub(super) fn of(event: &'a Event) -> Option<Self> {
        let named = |call_id, tool_name| Named { call_id, tool_name };
        Some(match &event.payload {
            Payload::AssistantReply(reply) => Self::Reply(reply),
            Payload::ToolCallDeclared(it) => Self::Declare(named(&it.call_id, &it.tool_name)),
            Payload::ExecutionDeclared(it) => Self::Mention(named(&it.tool_call_id, &it.tool_name)),
            Payload::AssistantMessageEdited(edit) => Self::Edit(edit),
            Payload::ToolExecStart(it) => Self::Start(named(&it.call_id, &it.tool_name)),
            Payload::ExecutionStarted(it) => Self::Start(named(&it.tool_call_id, &it.tool_name)),
            Payload::ToolExecEnd(result) => Self::Finish(result),
            Payload::PromptWithdrawn(it) => Self::Withdraw(&it.prompt_id),
            Payload::TurnCanceled(it) => Self::StopTurn(StopCause::TurnCanceled, &it.message),
            Payload::TurnError(it) => Self::StopTurn(StopCause::TurnFailed, &it.message),
            Payload::TurnRetryScheduled(_) | Payload::TurnDone(_) => Self::ReviveTurn,
            Payload::RunFinished(it) => Self::EndRun { run_id: &it.run_id, canceled: false },
            Payload::RunCanceled(it) => Self::EndRun { run_id: &it.run_id, canceled: true },
            Payload::HistoryRewound(it) => Self::RewindTo(it.to_message),
            Payload::HistoryRewoundBefore(it) => Self::RewindBefore(it.message_id),
            Payload::ContextItemExcluded(it) => Self::Exclude(it.sequence),
            Payload::Continuation(_) if event.task_id().is_none() => Self::Summarise,
            Payload::SessionForked(it) => Self::Fork(&it.interrupted_turns),
            Payload::SessionCleared(_) => Self::Clear,
            Payload::Lost(_) | Payload::ImportProgressed(_) => Self::Doubt,
            other => {
                return Request::of(other).map(Self::Ask).or_else(|| Resolution::of(other).map(Self::Answer));
            }
        })
    }
}

/// Whether events of this kind can change a call.
pub(crate) fn concerns_calls(kind: Kind) -> bool {
    use Kind::*;
    reaches_other_turns(kind)
        || matches!(kind, AssistantReply | ToolCallDeclared | ExecutionDeclared)
        || matches!(kind, ToolExecStart | ExecutionStarted | ToolExecEnd)
        || matches!(kind, PermissionRequested | ExecutionApprovalRequested | QuestionRequested)
        || matches!(kind, PermissionResolved | ExecutionApprovalResolved | QuestionAnswered)
        || matches!(kind, TurnCanceled | TurnError | TurnRetryScheduled | TurnDone)
}

/// Whether events of this kind can change a call of a turn that they do not name.
pub(crate) fn reaches_other_turns(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, PromptOpened | PromptResolved | PromptWithdrawn | RunFinished | RunCanceled)
        || matches!(kind, AssistantMessageEdited | ContextItemExcluded | Continuation)
        || matches!(kind, HistoryRewound | HistoryRewoundBefore)
        || matches!(kind, SessionForked | SessionCleared | Lost | ImportProgressed)
}
