//! The user's actions: sending messages, answering requests, canceling and rewinding.

use super::{Choice, Response};
use crate::commands::{AnswerRequest, Cancel, Rewind, SendMessage, SendQueuedInput};
use crate::inbox::{Pending, PromptResolved, Request, Resolution};
use crate::permissions::PermissionRequested;
use crate::turns::UserMessage;
use crate::{Actor, Error, InputId, RefusalCode, RequestId, Result, Seq, Session, TurnId};

/// What a [`rewind`](Session::rewind) takes back. Files, grants, the goal and usage always stay as they are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum TakeBack {
    /// The messages alone.
    Messages,
    /// The messages, and the tasks as they were before the first of them.
    MessagesAndTasks,
}

/// Each can also fail with the errors of [`append_batch`](Self::append_batch).
impl Session {
    /// Adds the user's message to the running turn, or begins a turn with it. Takes text or a [`UserMessage`].
    ///
    /// It may come at any time. If the model is writing a reply, the message follows that reply and is answered next.
    ///
    /// # Errors
    ///
    /// `invalid` if it is empty.
    pub fn user_message(&mut self, message: impl Into<UserMessage>) -> Result<TurnId> {
        self.run(SendMessage { message: message.into(), actor: Actor::user() })
    }

    /// Takes input off the queue and sends it as the user's message. `next_step` does this by itself.
    ///
    /// # Errors
    ///
    /// `not_found` if it is not queued.
    pub fn send_queued_input(&mut self, input_id: impl Into<InputId>) -> Result<TurnId> {
        self.run(SendQueuedInput { input_id: input_id.into() })
    }

    /// Answers anything that waits for a person: a permission request, an execution's request, a question or a prompt.
    /// What follows from the answer is in the same batch, such as the grants, or the refused call's result.
    ///
    /// # Errors
    ///
    /// `not_found` if no such request is waiting; `forbidden` if the actor is an agent; and `invalid` if the
    /// response does not fit the request.
    pub fn answer(
        &mut self,
        id: impl Into<RequestId>,
        response: impl Into<Response>,
        actor: Actor,
    ) -> Result<()> {
        self.run(AnswerRequest { id: id.into(), response: response.into(), actor })
    }

    /// Cancels the current work, and returns whether there was any. No call of the turn starts after this, here or in a
    /// sub-agent, and the model is not asked again until there is a new message or a [`resume`](Self::resume).
    ///
    /// Stopping a tool or a request that is under way is your job. What they still report is recorded.
    ///
    /// # Errors
    ///
    /// Only those of [`append_batch`](Self::append_batch).
    pub fn cancel(&mut self, reason: &str, actor: Actor) -> Result<bool> {
        self.run(Cancel { reason: reason.into(), actor })
    }

    /// Goes back to before a message, and cancels the running turn. The message may be the first one, or one that
    /// was compacted: [`FullHistory`](crate::history::FullHistory) lists those. The log keeps every event.
    ///
    /// # Errors
    ///
    /// `not_found` if there is no such message.
    pub fn rewind(&mut self, before: Seq, what: TakeBack, actor: Actor) -> Result<()> {
        self.run(Rewind { before, tasks: what == TakeBack::MessagesAndTasks, actor })
    }

    /// The oldest permission request that waits for a person, also from before a crash. Questions and prompts are
    /// in the state's [`pending`](crate::SessionState::pending) too.
    pub fn next_request(&self) -> Option<PermissionRequested> {
        self.state().pending.iter().find_map(permission).cloned()
    }

    /// [Answers](Self::answer) a permission request, after checking that it is still the one that was shown.
    ///
    /// # Errors
    ///
    /// `not_found` if this very request is not pending, and `forbidden` if the actor is an agent.
    pub fn resolve(&mut self, request: &PermissionRequested, choice: Choice, actor: Actor) -> Result<()> {
        let id = &request.request_id;
        if self.state().pending.get(id).is_some_and(|pending| permission(pending) != Some(request)) {
            return Err(Error::refused(RefusalCode::NotFound, format!("{id} now names another request")));
        }
        self.answer(id, choice, actor)
    }

    /// [Answers](Self::answer) a prompt with exactly this resolution.
    ///
    /// # Errors
    ///
    /// Those of `prompt_resolved`. If a proposed goal is refused, the prompt stays pending.
    pub fn resolve_prompt(&mut self, resolution: PromptResolved, actor: Actor) -> Result<()> {
        let id = resolution.prompt_id.clone();
        self.answer(id, Response::Exactly(Resolution::Prompt(Box::new(resolution))), actor)
    }
}

fn permission(pending: &Pending) -> Option<&PermissionRequested> {
    if let Request::Permission(request) = &pending.request { Some(request) } else { None }
}
