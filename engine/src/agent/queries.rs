//! Questions that need more than one projection, or more than one session.

use crate::calls::{CallRecord, ToolExecEnd, Trail};
use crate::executions::Execution;
use crate::inbox::Pending;
use crate::planning::{TaskContext, TaskResults};
use crate::runs::in_timeline;
use crate::{
    Archived, Error, Event, Filter, ListQuery, Payload, Reader, Result, RunId, Session, SessionId, Store,
    TaskId,
};

impl Reader {
    /// What a sub-agent needs to know about a task's place in the plan, if the task is on a board.
    pub fn task_context(&self, task_id: impl Into<TaskId>) -> Result<Option<TaskContext>> {
        let mut context = self.project::<TaskResults>()?.task_context(&self.state()?, &task_id.into());
        if let Some(context) = &mut context
            && let Some(blackboard) =
                context.run_id.as_ref().map(|run_id| self.blackboard(run_id)).transpose()?.flatten()
        {
            context.objective = blackboard.request;
        }
        Ok(context)
    }

    /// The events about a run and those in its scope, or only those in the scope of one of its tasks.
    pub fn timeline(
        &self,
        run_id: impl Into<RunId>,
        task_id: Option<TaskId>,
    ) -> Result<impl Iterator<Item = Result<Event>>> {
        let run_id = run_id.into();
        let events = self.replay(Filter::new())?;
        Ok(events.filter(move |event| {
            event.as_ref().map_or(true, |event| in_timeline(event, &run_id, task_id.as_ref()))
        }))
    }

    /// The process that ended last, with its exit code and output.
    pub fn last_execution(&self) -> Result<Option<Execution>> {
        let state = self.state()?;
        let Some((turn_id, call_id)) = &state.executions.last_finished else { return Ok(None) };
        Ok(self
            .turn_in(&state, turn_id.as_str())?
            .and_then(|turn| turn.tool_calls.get(call_id)?.execution.clone()))
    }
}

/// A call, with its result if it has one.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FoundCall {
    /// The call as the audit sees it.
    pub record: CallRecord,
    /// Its result. Large output is in the blobs that this names.
    pub result: Option<ToolExecEnd>,
}

impl Session {
    /// The newest call with this id, in any turn. The first use folds the session's [`Trail`], which the handle then
    /// keeps current.
    ///
    /// # Errors
    ///
    /// Those of a [`Reader`].
    pub fn find_call(&mut self, call_id: impl AsRef<str>) -> Result<Option<FoundCall>> {
        let calls = self.view::<Trail>()?.calls();
        let Some(record) = calls.iter().rfind(|call| call.call_id == call_id.as_ref()).cloned() else {
            return Ok(None);
        };
        let (_, dir, views) = self.parts()?;
        let event = record.result_sequence.map(|sequence| views.event(dir, sequence)).transpose()?;
        let result = match event.map(|event| &event.payload) {
            Some(Payload::ToolExecEnd(result)) => Some((**result).clone()),
            _ => None,
        };
        Ok(Some(FoundCall { record, result }))
    }
}

/// What waits for a person, across a store.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Inbox {
    /// The requests, oldest first, each with its session.
    pub pending: Vec<(SessionId, Pending)>,
    /// The sessions that could not be read, which may hold more.
    pub unreadable: Vec<SessionId>,
}

impl Store {
    /// Everything that waits for a person, in every session. [Post](Self::post) the answers.
    /// A request that has its answer in the mail is left out.
    ///
    /// # Errors
    ///
    /// [`Error::Io`](crate::Error::Io) if the store cannot be listed.
    pub fn inbox(&self) -> Result<Inbox> {
        let mut inbox = Inbox::default();
        for session in self.list(&ListQuery::new().archived(Archived::Include))?.sessions {
            if session.summary.is_ok_and(|summary| summary.pending_count == 0) {
                continue;
            }
            match self.reader(&session.id).and_then(|reader| self.state_after_mail(&reader)) {
                Ok(state) => {
                    inbox.pending.extend(state.pending.iter().map(|it| (session.id.clone(), it.clone())))
                }
                Err(Error::NotFound { .. }) => {}
                Err(_) => inbox.unreadable.push(session.id),
            }
        }
        inbox.pending.sort_by_key(|(_, pending)| pending.requested_at);
        Ok(inbox)
    }
}
