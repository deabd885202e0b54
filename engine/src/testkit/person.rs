//! The person of a schedule, who types, answers and stops the work at the worst moments.

use super::World;
use super::world::{DEFERRED_MESSAGE, MESSAGE};
use crate::agent::{Command, Response, TakeBack};
use crate::goals::Budget;
use crate::history::Role;
use crate::inbox::{InputQueued, Pending};
use crate::permissions::{
    Effect, GrantAdded, GrantRevoked, PermissionMode, Rule, SessionPermissionModeUpdated,
};
use crate::steps::LoopLimitsSet;
use crate::{Actor, Draft, Filter, Payload, Reader, Result, Seq, Session, SessionId};

fn by_user(payload: impl Into<Payload>) -> Draft {
    Draft::new(payload).actor(Actor::user())
}

/// A refusal is an answer like any other: the person learns that nothing happened.
fn was_accepted<T>(outcome: Result<T>) -> Result<bool> {
    match outcome {
        Err(error) if error.code().is_some() => Ok(false),
        other => other.map(|_| true),
    }
}

impl World {
    pub(super) fn brief(&mut self, session: &mut Session) -> Result<()> {
        let limits = LoopLimitsSet::new()
            .max_steps(self.chance(20).then_some(2))
            .max_context_tokens(self.chance(30).then_some(110))
            .keep_tokens(self.rng.u64(..30));
        session.append(by_user(limits))?;
        if self.chance(60) {
            session.append(by_user(SessionPermissionModeUpdated::new(PermissionMode::FullAccess)))?;
        }
        if self.chance(50) {
            session.ensure_goal("Do the work", Budget::tokens(self.rng.u64(100..1200)))?;
        }
        let text = self.new_message(MESSAGE);
        session.user_message(text).map(drop)
    }

    pub(super) fn interfere(&mut self, session: &mut Session) -> Result<()> {
        match self.rng.u8(..20) {
            0..5 => self.type_message(session),
            5..12 => self.answer_one(session).map(drop),
            12 => self.cancel(session),
            13 => self.cancel(session).and_then(|()| self.type_message(session)),
            14 => self.rewind(session),
            15..18 => self.pause_or_resume(session),
            _ => self.deny_or_revoke(session),
        }
    }

    /// Gives a command through the writer's handle, or from another process.
    fn give(&mut self, session: &mut Session, command: Command) -> Result<bool> {
        if self.chance(50) {
            return was_accepted(session.execute(command));
        }
        self.tell("  by mail:");
        was_accepted(session.store().post(session.id(), command))
    }

    fn new_message(&mut self, mark: &str) -> String {
        let (number, typed_at) = (self.next_number(), self.tick());
        self.messages.insert(number, typed_at);
        self.tell(format_args!("the person types {mark}{number}"));
        format!("{mark}{number}.")
    }

    fn type_message(&mut self, session: &mut Session) -> Result<()> {
        let route = self.rng.u8(..4);
        let text = self.new_message(if route < 2 { DEFERRED_MESSAGE } else { MESSAGE });
        match route {
            0 => session.append(by_user(InputQueued::new(text.clone(), text))).map(drop),
            1 => session.store().post(session.id(), Command::send(text, Actor::user())).map(drop),
            _ => session.user_message(text).map(drop),
        }
    }

    /// Says whether there was a request.
    pub(super) fn answer_one(&mut self, session: &mut Session) -> Result<bool> {
        let store = session.store().clone();
        let mut waiting = Vec::new();
        for id in store.session_ids()? {
            let reader = store.reader(&id)?;
            let state = if id == *session.id() { session.state().clone() } else { reader.state()? };
            for pending in state.pending.iter() {
                let call = state.open_calls.iter().find(|call| pending.holds(call));
                waiting.push((reader.clone(), pending.clone(), call.and_then(|call| call.input_at_seq)));
            }
        }
        if waiting.is_empty() {
            return Ok(false);
        }
        let (reader, pending, declared_at) = waiting.swap_remove(self.pick(waiting.len()));
        let response = match self.rng.u8(..10) {
            0..3 => Response::Deny("Not now.".into()),
            3..5 => Response::Always,
            _ => Response::Allow,
        };
        let command = Command::answer(&pending.id, response.clone(), Actor::user());
        let is_accepted = match reader.id() == session.id() {
            true => self.give(session, command)?,
            false => was_accepted(store.post(reader.id(), command))?,
        };
        self.tell(format_args!(
            "the person answers {} of {}: {response:?}, {is_accepted}",
            pending.id,
            reader.id()
        ));
        if is_accepted && matches!(response, Response::Deny(_)) {
            self.forbid_call(&reader, &pending, declared_at)?;
        }
        Ok(true)
    }

    fn forbid_call(&mut self, reader: &Reader, pending: &Pending, declared_at: Option<Seq>) -> Result<()> {
        let Some(sequence) = declared_at else { return Ok(()) };
        for event in
            reader.replay(Filter::new().after(sequence.0.checked_sub(1).map(Seq)).through(sequence))?
        {
            let Payload::AssistantReply(reply) = event?.payload else { continue };
            for block in
                reply.blocks.into_iter().filter(|it| it.call_id.as_ref() == pending.request.call_id())
            {
                if let Some(call) = self.calls.get_mut(&(block.tool_name, block.input)) {
                    call.forbidden = Some("the person denied it");
                }
            }
        }
        Ok(())
    }

    fn cancel(&mut self, session: &mut Session) -> Result<()> {
        let sessions = session.store().session_ids()?;
        self.give(session, Command::cancel("", Actor::user()))?;
        self.tell("the person cancels");
        self.forbid_all(sessions, session.id(), "the person canceled its turn");
        Ok(())
    }

    fn rewind(&mut self, session: &mut Session) -> Result<()> {
        let from_user = session.history()?.messages().filter(|message| message.role() == Role::User);
        let ids: Vec<Seq> = from_user.map(|message| message.id).collect();
        let Some(&before) = ids.get(self.pick(ids.len())) else { return Ok(()) };
        let sessions = session.store().session_ids()?;
        session.rewind(before, TakeBack::MessagesAndTasks, Actor::user())?;
        self.tell(format_args!("the person rewinds to before event {before}"));
        self.forbid_all(sessions, session.id(), "the person rewound its turn");
        Ok(())
    }

    /// Forbids every call that the model has made so far, or is making.
    fn forbid_all(&mut self, sessions: Vec<SessionId>, root: &SessionId, reason: &'static str) {
        for call in self.calls.values_mut() {
            call.forbidden.get_or_insert(reason);
        }
        self.canceled_sessions.extend(sessions.into_iter().filter(|id| id != root));
    }

    fn pause_or_resume(&mut self, session: &mut Session) -> Result<()> {
        let pauses = !self.is_paused && self.chance(50);
        let command = if pauses { Command::pause(Actor::user()) } else { Command::resume(Actor::user()) };
        let is_accepted = self.give(session, command)?;
        self.tell(format_args!("the person {}: {is_accepted}", if pauses { "pauses" } else { "resumes" }));
        if is_accepted {
            self.is_paused = pauses;
        }
        Ok(())
    }

    fn deny_or_revoke(&mut self, session: &mut Session) -> Result<()> {
        if self.denied_tool.take().is_some() {
            let rules =
                session.state().permissions.grants.iter().filter(|grant| grant.effect == Effect::Deny);
            let revocations: Vec<_> =
                rules.map(|grant| by_user(GrantRevoked::new(&grant.grant_id))).collect();
            self.tell("the person revokes the deny rule");
            return session.append_batch(revocations).map(drop);
        }
        let index = self.pick(self.calls.len());
        let Some((tool, _)) = self.calls.keys().nth(index).cloned() else { return Ok(()) };
        session.append(by_user(GrantAdded::deny(Rule::tool(&tool))))?;
        self.tell(format_args!("the person denies the tool {tool}"));
        self.denied_tool = Some(tool);
        Ok(())
    }
}
