//! Commands that another process posts to a session.

use super::{AnswerRequest, AnyCommand, Cancel, Command, Decide, Desk, Pause, Response, Resume, SendMessage};
use crate::inbox::Resolution;
use crate::refusal::{ensure, refusal};
use crate::steps::CommandPosted;
use crate::turns::UserMessage;
use crate::{Actor, Draft, Json, Kind, Refusal, RequestId, SessionState};

/// What the engine does about a session's mail before it decides a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mail {
    /// Nothing, because the command promises to write nothing.
    Leave,
    /// It carries out what has been posted.
    TakeIn,
    /// It also blocks new posts until the command's events are written. Starts, answers and stops need that: otherwise
    /// a denial could be acknowledged after the mail was read but before the call starts.
    Hold,
}

/// The commands that can be posted to a session from any process.
impl Command {
    /// Answers a request.
    pub fn answer(id: impl Into<RequestId>, response: impl Into<Response>, actor: Actor) -> Self {
        AnswerRequest { id: id.into(), response: response.into(), actor }.into()
    }

    /// Adds a user's message.
    pub fn send(message: impl Into<UserMessage>, actor: Actor) -> Self {
        SendMessage { message: message.into(), actor }.into()
    }

    /// Stops the work.
    pub fn cancel(reason: impl Into<String>, actor: Actor) -> Self {
        Cancel { reason: reason.into(), actor }.into()
    }

    /// Pauses the goal.
    pub fn pause(actor: Actor) -> Self {
        Pause { actor }.into()
    }

    /// Goes on after a pause or a stop.
    pub fn resume(actor: Actor) -> Self {
        Resume { actor }.into()
    }
}

/// Carries out a posted command under its key.
#[derive(Debug)]
pub struct TakeIn {
    key: String,
    command: AnyCommand,
}

impl TakeIn {
    /// Wraps a command as a letter: an entry in the session's mail. `random` must be new.
    ///
    /// # Errors
    ///
    /// `invalid` for a command that only the session's writer can give.
    pub fn letter(command: &Command, random: u64) -> Result<CommandPosted, Refusal> {
        ensure!(
            can_be_posted(&command.0),
            Invalid,
            "only answer, send, cancel, pause and resume can be posted"
        );
        Ok(CommandPosted::new(format!("mail-{random:016x}"), Json::of(command)?))
    }

    /// Reads a letter.
    ///
    /// # Errors
    ///
    /// `unsupported` if a newer release wrote it. It may be a denial or a cancel, so it must not be skipped.
    pub fn of(letter: &CommandPosted) -> Result<Self, Refusal> {
        let command = serde_json::from_str(letter.command.as_str()).ok().filter(can_be_posted);
        let command =
            command.ok_or_else(|| refusal!(Unsupported, "a newer release has posted to the session"))?;
        Ok(Self { key: letter.key.clone(), command })
    }

    /// Whether it stops work: a cancel, a pause or a denial.
    pub fn forbids(&self) -> bool {
        match &self.command {
            AnyCommand::AnswerRequest(answer) => matches!(answer.response, Response::Deny(_)),
            command => matches!(command, AnyCommand::Cancel(_) | AnyCommand::Pause(_)),
        }
    }
}

fn can_be_posted(command: &AnyCommand) -> bool {
    use AnyCommand::*;
    matches!(command, AnswerRequest(_) | SendMessage(_) | Cancel(_) | Pause(_) | Resume(_))
}

impl Decide for TakeIn {
    type Answer = ();

    fn decide(self, desk: &mut Desk<'_>) -> Result<(), Refusal> {
        self.command.decide(desk)?;
        desk.effects.batch.idempotency_key = Some(self.key);
        Ok(())
    }
}

/// The letters that a session has yet to take in. One that had no effect left no key in the log, so all letters up
/// to the last known key count as read.
pub fn unread<'a>(letters: &'a [CommandPosted], state: &SessionState) -> &'a [CommandPosted] {
    let last_read = letters.iter().rposition(|letter| state.batch_with_key(&letter.key).is_some());
    &letters[last_read.map_or(0, |index| index + 1)..]
}

/// Whether a draft settles a request, and so competes with the answers in the mail.
#[inline]
pub fn is_answer(draft: &Draft) -> bool {
    draft.payload.kind() == Kind::PromptWithdrawn || Resolution::of(&draft.payload).is_some()
}
