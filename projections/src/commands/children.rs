//! Starting sub-agents, following one's relatives, and handing a sub-agent's answer back.

use super::desk::Charge;
use super::{Decide, Desk, Relative, Running};
use crate::calls::ToolExecEnd;
use crate::family::ChildStarted;
use crate::goals::GoalStatus;
use crate::history::{History, Role};
use crate::refusal::{ensure, refusal};
use crate::session::{Parent, SessionConfigured};
use crate::turns::{Origin, TurnStatus, UserMessage};
use crate::{Actor, Batch, CallId, Draft, Json, Projection, Refusal, SessionId, SessionState, Sha256};

command! {
    /// Creates the session of the sub-agent that does a running call's work, unless it has one. Gives its id.
    pub struct StartChild {
        /// The call.
        pub running: Running,
        /// The sub-agent's first message. It is used only if the session is new.
        pub prompt: String,
    }

    /// Finishes a call with its sub-agent's last words. The call has failed if the sub-agent did not get to the end.
    pub struct HandBack {
        /// The call.
        pub running: Running,
    }
}

impl StartChild {
    /// The command for a call that the host goes on holding.
    pub fn new(running: &Running, prompt: String) -> Self {
        Self { running: running.detached(), prompt }
    }
}

impl<'a> Desk<'a> {
    fn as_relative(&self) -> Relative<'a> {
        Relative { id: self.around.session_id, state: self.state, route: self.around.route }
    }

    /// Copies into this session's log what its relatives have done that concerns it.
    pub fn follow_relatives(&mut self) {
        let (own, others) = (self.as_relative(), self.around.relatives);
        if others.is_empty() {
            return;
        }
        let (spent, records) = own.new_spending(others);
        if !records.is_empty() {
            // The same figures give the same id, so a route is not charged again after a crash.
            let id = Json::of(&records).map(|json| Sha256::of(json.as_str())).unwrap_or_default();
            self.charge(&format!("{id:.24}"), Charge { sub_agents: Some(spent), ..Charge::default() });
        }
        for record in records {
            self.write(record);
        }
        let orders = own.orders(others);
        for draft in orders.drafts {
            self.write(draft);
        }
        if orders.cancel {
            self.cancel("The work that this sub-agent was part of was canceled.", &Actor::system());
        }
    }
}

/// What a sub-agent's session begins with: its parent's roots, mode, deny rules and loop limits, and its allowance.
///
/// # Errors
///
/// `conflict` if a repair lost some of the parent's events and no user has set its permission mode since.
pub fn first_batch_of_child(
    child_id: &SessionId,
    call_id: Option<&CallId>,
    parent: Relative<'_>,
    relatives: &[Relative<'_>],
) -> Result<Batch, Refusal> {
    let SessionState { settings, permissions, unreadable_at_seq, .. } = parent.state;
    let is_in_doubt = permissions.suspended || unreadable_at_seq.is_some();
    ensure!(!is_in_doubt, Conflict, "the parent's deny rules may be incomplete");
    let configured = SessionConfigured::new(&settings.workspace_root)
        .additional_workspace_roots(settings.additional_workspace_roots.clone())
        .temp_dir(&settings.temp_dir)
        .project_id(settings.project_id.clone())
        .permission_mode(permissions.mode)
        .parent(Parent::new(parent.id).call_id(call_id.cloned()));
    let configured = Draft::new(configured).actor(Actor::system());

    // The rest is what a session with only that event would copy at its first step.
    let mut state = SessionState::default();
    state.apply(&configured.clone().into_event(crate::Seq(0), crate::Timestamp::default()));
    let family: Vec<Relative<'_>> = relatives.iter().copied().chain([parent]).collect();
    let orders = Relative { id: child_id, state: &state, route: None }.orders(&family);
    let limits = Draft::new(settings.limits.clone()).actor(Actor::system());
    Ok(Batch::new([configured].into_iter().chain(orders.drafts).chain([limits])))
}

impl Decide for StartChild {
    type Answer = SessionId;

    fn looks_around(&self) -> bool {
        true
    }

    fn decide(self, desk: &mut Desk<'_>) -> Result<SessionId, Refusal> {
        let call = self.running.call();
        let open = desk.still_running(&self.running)?;
        let open = open.ok_or_else(|| refusal!(Stale, "the call {} has ended", call.id()))?;
        let id = match &open.child {
            Some(id) => id.clone(),
            None => {
                // The random part keeps it apart from the sub-agents of a deleted session with the same id.
                let (parent, start) = (desk.around.session_id, self.running.started_at_seq());
                let id =
                    SessionId::new(format!("{parent:.96}-{start}-{:04x}", (desk.around.random)() as u16))?;
                desk.write(ChildStarted::new(call.turn_id(), call.id(), &id));
                // Otherwise a power cut could leave a sub-agent that its parent does not know.
                desk.effects.sync = Some(true);
                id
            }
        };
        let mut first =
            first_batch_of_child(&id, Some(call.id()), desk.as_relative(), desk.around.relatives)?;
        let mut prompt = Draft::new(UserMessage::new(self.prompt).origin(Origin::Injected)).turn("turn-1");
        prompt.validate().map_err(|refusal| refusal.within("prompt"))?;
        first.extend([prompt.actor(Actor::agent())]);
        desk.effects.child = Some((id.clone(), first));
        Ok(id)
    }
}

impl Decide for HandBack {
    type Answer = ();

    fn looks_around(&self) -> bool {
        // The last of the sub-agent's spending is counted first.
        true
    }

    fn decide(self, desk: &mut Desk<'_>) -> Result<(), Refusal> {
        let call = self.running.call();
        // After a cancel there is nobody to hand back to, and the sub-agent's session keeps what it said.
        let Some(open) = desk.still_running(&self.running)? else { return Ok(()) };
        let id = open
            .child
            .as_ref()
            .ok_or_else(|| refusal!(NotFound, "the call {} has no sub-agent", call.id()))?;
        let result = match desk.past.other_session(id)? {
            Some((state, history)) => last_words(&state, &history),
            None => ToolExecEnd::new("", "").succeeded(false).error("The sub-agent's session is gone."),
        };
        desk.write_result(call, result);
        desk.effects.finished_child = Some(id.clone());
        Ok(())
    }
}

fn last_words(state: &SessionState, history: &History) -> ToolExecEnd {
    let replies = history.messages().rev().filter(|it| it.role() == Role::Assistant && !it.excluded);
    let words = replies.map(|message| message.content()).find(|text| !text.trim().is_empty());
    let shortfall = match state.turns.last().map(|turn| turn.status) {
        Some(TurnStatus::Canceled) => "The sub-agent was canceled.",
        Some(TurnStatus::Failed) => "The sub-agent failed.",
        Some(TurnStatus::Completed) if state.progress.refused_at.is_some() => "The sub-agent refused.",
        Some(TurnStatus::Completed) if state.goal().is_none_or(|it| it.status == GoalStatus::Complete) => "",
        _ if state.has_used_allowance() => "The sub-agent ran out of budget before it had finished.",
        _ => "The sub-agent stopped before it had finished.",
    };
    let result = ToolExecEnd::new("", "").succeeded(shortfall.is_empty()).error(shortfall);
    result.output(words.unwrap_or_default().into_owned())
}
