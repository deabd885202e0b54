//! Building a request to the model.

use std::ops::Deref;

use serde::{Deserialize, Serialize};

use super::memory::Claim;
use super::{Decide, Desk, Mail};
use crate::context::{Api, Context, RequestBody};
use crate::goals::GoalNoticeDelivered;
use crate::history::History;
use crate::steps::{Purpose, RequestSent, TurnStarted};
use crate::turns::TurnStatus;
use crate::usage::RequestKind;
use crate::{Actor, Draft, Payload, Refusal, Seq, SessionId, SessionState, Timestamp, TurnId};

/// A request to the model. It dereferences to its [`Context`], so `request.render(&api)` gives the body to send.
///
/// Pass it back with the reply or the failure. The loop waits for that while the request or a clone of it exists. If
/// it is dropped, the next step asks the model anew.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ModelRequest {
    /// What `reply` and `fail_request` take. Pass it on unchanged.
    ticket: Box<Ticket>,
    /// The body to send, less the model and the like, if the command named an API.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<crate::Json>"))]
    body: Option<Box<RequestBody>>,
    #[serde(skip)]
    context: Context,
    #[serde(skip)]
    claim: Claim,
}

/// Names a request, and the point of the log that it was built from. It stays good through a restart.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Ticket {
    pub(super) session_id: SessionId,
    /// The turn that it was sent in, if there was one.
    pub(super) turn_id: Option<TurnId>,
    /// The last event that it was built from.
    pub(super) point: Seq,
    pub(super) issued_at: Timestamp,
    pub(super) errand: Errand,
    /// Acknowledges the goal's notice, once the model has replied to it.
    pub(super) notice: Option<GoalNoticeDelivered>,
    pub(super) is_from_next_step: bool,
}

/// What the model is asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(super) enum Errand {
    /// The next message of the conversation.
    Turn(Purpose),
    /// A summary of the conversation up to and including a message.
    Summary { through: Seq },
}

impl Errand {
    pub(super) fn request_kind(self) -> RequestKind {
        match self {
            Self::Turn(_) => RequestKind::Agent,
            Self::Summary { .. } => RequestKind::UtilityCompaction,
        }
    }
}

impl ModelRequest {
    pub(super) fn new(ticket: Ticket, context: Context) -> Self {
        Self { ticket: Box::new(ticket), body: None, context, claim: Claim::default() }
    }

    /// The turn that it was sent in, for the previews of its reply. A summary may be asked for outside any turn.
    pub fn turn_id(&self) -> Option<&TurnId> {
        self.ticket.turn_id.as_ref()
    }

    /// The last event that it was built from.
    pub fn point(&self) -> Seq {
        self.ticket.point
    }

    /// Whether it asks for a summary with which to compact. The reply is then nothing to show to the user.
    pub fn is_summary(&self) -> bool {
        matches!(self.ticket.errand, Errand::Summary { .. })
    }

    /// Whether it is the last request of a goal. No call in its reply runs.
    pub fn is_wrap_up(&self) -> bool {
        self.ticket.errand == Errand::Turn(Purpose::WrapUp)
    }

    /// Whether its reply is no longer wanted, so that you can drop the stream. Record what arrived all the same, since
    /// it has a cost. Any thread can ask.
    pub fn is_canceled(&self) -> bool {
        self.claim.is_canceled()
    }

    pub(super) fn render_for(&mut self, api: Option<&Api>) {
        self.body = api.map(|api| Box::new(self.context.render(api)));
    }

    /// Marks the request as in progress, so that the loop waits for its reply.
    pub(super) fn put_out(&mut self, desk: &mut Desk<'_>) {
        self.claim = desk.memory.claim_request(&self.ticket);
    }
}

impl Deref for ModelRequest {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl From<&ModelRequest> for Ticket {
    fn from(request: &ModelRequest) -> Self {
        (*request.ticket).clone()
    }
}

command! {
    /// Gives what the model would be sent now, and writes nothing. A `reply` with no ticket then answers it.
    pub struct GetContext {
        /// The API for which the request gets its `body`.
        pub api: Option<Api>,
    }
}

impl Decide for GetContext {
    type Answer = ModelRequest;

    fn mail(&self) -> Mail {
        Mail::Leave
    }

    fn decide(self, desk: &mut Desk<'_>) -> Result<ModelRequest, Refusal> {
        let (context, record) = desk.context_for(Purpose::Work)?;
        let mut ticket = desk.ticket_for_the_present();
        ticket.notice = desk.notice_to_acknowledge();
        desk.memory.unanswered_context = Some((ticket.clone(), record));
        let mut request = ModelRequest::new(ticket, context);
        request.render_for(self.api.as_ref());
        Ok(request)
    }
}

impl ModelRequest {
    /// The context alone. The loop stops waiting for the reply, unless a clone of the request is left.
    pub fn into_context(self) -> Context {
        self.context
    }
}

impl Desk<'_> {
    pub(super) fn ticket(&self, errand: Errand) -> Ticket {
        Ticket {
            session_id: self.around.session_id.clone(),
            turn_id: self.state.running_turn().map(|turn| turn.turn_id.clone()),
            point: self.state.last_sequence.unwrap_or_default(),
            issued_at: self.now(),
            errand,
            notice: None,
            is_from_next_step: false,
        }
    }

    /// The ticket of a request that the host makes by itself. After a cancel, its reply is late from the start.
    pub(super) fn ticket_for_the_present(&self) -> Ticket {
        let mut ticket = self.ticket(Errand::Turn(Purpose::Work));
        if let Some(turn) = self.stopped_turn().filter(|turn| turn.status == TurnStatus::Canceled) {
            ticket.turn_id = Some(turn.turn_id.clone());
        }
        ticket
    }

    /// The request that `next_step` hands out. Its record is written at once, so that even a request which gets no
    /// reply is the beginning of the next one.
    pub(super) fn send_request(&mut self, purpose: Purpose) -> Result<ModelRequest, Refusal> {
        let (context, record) = self.context_for(purpose)?;
        let turn_id = self.state.current_turn();
        if self.state.running_turn().is_none() {
            self.write(Draft::new(TurnStarted::new()).turn(&turn_id).actor(Actor::system()));
        }
        self.write(record);
        // Losing this to a power cut costs a provider's cache at worst, which is not worth a sync.
        self.effects.sync = Some(false);
        self.memory.unanswered_context = None;
        let ticket = Ticket {
            turn_id: Some(turn_id),
            notice: self.notice_to_acknowledge(),
            is_from_next_step: true,
            ..self.ticket(Errand::Turn(purpose))
        };
        Ok(ModelRequest::new(ticket, context))
    }

    fn notice_to_acknowledge(&self) -> Option<GoalNoticeDelivered> {
        self.goals_in_force().1.notice().map(|notice| notice.delivered())
    }

    fn context_for(&mut self, purpose: Purpose) -> Result<(Context, RequestSent), Refusal> {
        let record = self.state.request_now(self.goals_in_force().1, purpose, self.around.templates);
        Ok((self.context(None)?.with_notices(&record.notices), record))
    }

    /// The context of the history or of its first `count` messages, with the recorded instructions and tools.
    pub(super) fn context(&mut self, count: Option<usize>) -> Result<Context, Refusal> {
        let context = self.past.context(count)?;
        let Some((sequence, _)) = self.state.progress.instructions else { return Ok(context) };
        Ok(match &self.past.event(sequence)?.payload {
            Payload::InstructionsSet(set) => {
                context.with_instructions(&set.instructions).with_tools(set.tools.clone())
            }
            _ => context,
        })
    }
}

/// The empty history to fold from a state's `history_start`. It holds no more than that state needs.
pub fn history_to_fold(state: &SessionState) -> History {
    History::starting_for(state)
}

/// Whether a history that began as [`history_to_fold`] and has had every event since is right for this state.
pub fn history_is_current(history: &History, state: &SessionState) -> bool {
    history.is_whole_for(state)
}
