//! A "no" always arrives, and the audit agrees with the gate, whichever way requests and answers are written.

use std::collections::BTreeSet;

use proptest::prelude::*;
use sessionlog::agent::*;
use sessionlog::calls::{Approval, ToolCallDeclared, ToolExecStart, Trail};
use sessionlog::goals::Budget;
use sessionlog::history::{ContextItemExcluded, HistoryRewoundBefore};
use sessionlog::inbox::*;
use sessionlog::permissions::*;
use sessionlog::turns::{TurnCanceled, TurnError};

use super::*;

/// How a person's doings reach the log.
#[derive(Clone, Copy, Debug)]
enum Route {
    Methods,
    RawEvents,
    Mail,
}

#[derive(Clone, Copy, Debug)]
enum Family {
    Permission,
    Execution,
    Confirmation,
    Question,
}

/// An index picks among the calls, requests or grants that there are.
#[derive(Clone, Copy, Debug)]
enum Op {
    Reply { is_cut_off: bool },
    Declare,
    RepeatReply,
    Authorize,
    Start(usize),
    StartAnyway(usize),
    Finish,
    Ask(usize, Family),
    Answer(usize, Choice),
    Cancel,
    FailTurn,
    Rewind(usize),
    Exclude(usize),
    AddRule(usize, Effect),
    Revoke(usize),
    SetMode(PermissionMode),
    Pause(bool),
    Restart,
}

fn ops() -> impl Strategy<Value = Vec<Op>> {
    use Family::*;
    use PermissionMode::*;
    use prop::sample::select;
    let index = || 0..12usize;
    let op = prop_oneof![
        4 => prop::bool::weighted(0.15).prop_map(|is_cut_off| Op::Reply { is_cut_off }),
        2 => Just(Op::Declare),
        12 => Just(Op::Authorize),
        8 => index().prop_map(Op::Start),
        1 => index().prop_map(Op::StartAnyway),
        5 => (index(), select(&[Permission, Execution, Confirmation, Question][..])).prop_map(|(i, f)| Op::Ask(i, f)),
        9 => (index(), select(&[Choice::Once, Choice::Always, Choice::Deny][..])).prop_map(|(i, c)| Op::Answer(i, c)),
        4 => select(&[Op::RepeatReply, Op::Finish, Op::Finish, Op::Cancel, Op::FailTurn, Op::Restart][..]),
        1 => index().prop_map(Op::Rewind),
        1 => index().prop_map(Op::Exclude),
        3 => (index(), select(&[Effect::Allow, Effect::Allow, Effect::Deny][..])).prop_map(|(i, e)| Op::AddRule(i, e)),
        2 => index().prop_map(Op::Revoke),
        2 => select(&[Auto, FullAccess, ReadOnly][..]).prop_map(Op::SetMode),
        1 => prop::bool::weighted(0.3).prop_map(Op::Pause),
    ];
    prop::collection::vec(op, 1..70)
}

/// What the test knows of a call, without asking the engine.
struct Known {
    turn_id: TurnId,
    declared_at: Seq,
    was_refused: bool,
    was_approved: bool,
    /// Whether the gate started it, or else the host against the gate's will.
    started_by_gate: Option<bool>,
}

struct Play {
    route: Route,
    session: Session,
    calls: Vec<Known>,
    /// The requests that wait, each with its call and family.
    requests: Vec<(RequestId, usize, Family)>,
    permits: Vec<(usize, Permit)>,
    running: Vec<Running>,
    last_reply: Option<Draft>,
    is_paused: bool,
}

fn call_id(call: usize) -> CallId {
    format!("c{call}").into()
}

fn program(call: usize) -> String {
    format!("tool{}", call % 2)
}

fn command(call: usize) -> String {
    format!("{} c{call}", program(call))
}

fn among<T>(items: &[T], index: usize) -> Option<usize> {
    // Mostly a recent one, which is likelier to be open.
    items.len().checked_sub(1 + index % items.len().clamp(1, 3))
}

impl Play {
    fn run(route: Route, ops: &[Op]) -> Vec<(bool, Approval)> {
        let mut session = ticking().in_memory().open_or_create("s", "/w").unwrap();
        session.ensure_goal("Work", Budget::default()).unwrap();
        let (calls, requests, permits, running) = Default::default();
        let mut play =
            Self { route, session, calls, requests, permits, running, last_reply: None, is_paused: false };
        for op in ops {
            match play.apply(*op) {
                Ok(()) | Err(Error::Refused(_)) => {}
                Err(error) => panic!("{error}"),
            }
        }
        play.audit()
    }

    fn apply(&mut self, op: Op) -> Result<()> {
        match op {
            // These two leave the mail where it is, so the start itself must find it.
            Op::Start(index) => return self.start(index),
            Op::Restart => {
                self.session.let_go()?;
                return self.session.take_turn(std::time::Duration::ZERO);
            }
            _ => _ = self.session.next_call()?,
        }
        let known = |index| among(&self.calls, index);
        match op {
            Op::Reply { is_cut_off } => self.declare(Some(is_cut_off)),
            Op::Declare => self.declare(None),
            Op::RepeatReply => self.session.append_batch(Batch::new(self.last_reply.clone())).map(drop),
            Op::Authorize => self.authorize(),
            Op::StartAnyway(index) => known(index).map_or(Ok(()), |call| self.start_anyway(call)),
            Op::Finish => {
                self.running.pop().map_or(Ok(()), |it| self.session.finish(it, Output::success("ok")))
            }
            Op::Ask(index, family) => known(index).map_or(Ok(()), |call| self.ask(call, family)),
            Op::Answer(index, choice) => self.answer(index, choice),
            Op::Cancel => self.cancel(),
            Op::FailTurn => {
                let Some(turn_id) = self.session.state().running_turn().map(|it| it.turn_id.clone()) else {
                    return Ok(());
                };
                self.session.append(Draft::new(TurnError::new("Broken")).turn(&turn_id))?;
                self.refuse(|call| call.turn_id == turn_id);
                Ok(())
            }
            Op::Rewind(index) => {
                known(index).map_or(Ok(()), |call| self.rewind(self.calls[call].declared_at))
            }
            Op::Exclude(index) => {
                let Some(call) = known(index) else { return Ok(()) };
                self.session.append(by_user(ContextItemExcluded::new(self.calls[call].declared_at, "No")))?;
                self.calls[call].was_refused = true;
                Ok(())
            }
            Op::AddRule(index, effect) => {
                let rule = Rule::command([program(index)]);
                let grant =
                    if effect == Effect::Deny { GrantAdded::deny(rule) } else { GrantAdded::allow(rule) };
                self.session.append(by_user(grant)).map(drop)
            }
            Op::Revoke(index) => {
                let ids: Vec<_> =
                    self.session.state().permissions.grants.iter().map(|it| it.grant_id.clone()).collect();
                let revocation = among(&ids, index).map(|index| by_user(GrantRevoked::new(&ids[index])));
                self.session.append_batch(Batch::new(revocation)).map(drop)
            }
            Op::SetMode(mode) => {
                self.session.append(by_user(SessionPermissionModeUpdated::new(mode))).map(drop)
            }
            Op::Pause(pauses) => {
                let command =
                    if pauses { Command::pause(Actor::user()) } else { Command::resume(Actor::user()) };
                self.give(command)?;
                self.is_paused = pauses;
                Ok(())
            }
            Op::Start(_) | Op::Restart => unreachable!("handled above"),
        }
    }

    fn give(&mut self, command: Command) -> Result<()> {
        match self.route {
            Route::Mail => self.session.store().post("s", command).map(drop),
            _ => self.session.execute(command).map(drop),
        }
    }

    fn refuse(&mut self, is_meant: impl Fn(&Known) -> bool) {
        for call in self.calls.iter_mut().filter(|call| is_meant(call)) {
            call.was_refused = true;
        }
    }

    /// Declares a call in a reply, which may be cut off, or else on its own.
    fn declare(&mut self, reply_is_cut_off: Option<bool>) -> Result<()> {
        let (turn_id, call) = (self.session.user_message("Go on")?, self.calls.len());
        let reply = |is_cut_off| {
            let blocks = vec![Block::of_call(call_id(call), "sh", command(call))];
            AssistantReply::new(format!("r{call}"), blocks).stop_reason(if is_cut_off {
                "max_tokens"
            } else {
                ""
            })
        };
        let draft = match reply_is_cut_off {
            Some(is_cut_off) => Draft::new(reply(is_cut_off)),
            None => Draft::new(ToolCallDeclared::new(call_id(call), "sh").input(command(call))),
        };
        let draft = draft.turn(&turn_id).actor(Actor::agent());
        let declared_at = self.session.append(draft.clone())?.unwrap().sequence;
        self.last_reply = reply_is_cut_off.map(|_| draft);
        let was_refused = reply_is_cut_off == Some(true);
        self.calls.push(Known {
            turn_id,
            declared_at,
            was_refused,
            was_approved: false,
            started_by_gate: None,
        });
        Ok(())
    }

    fn authorize(&mut self) -> Result<()> {
        let Some(handed) = self.session.next_call()? else { return Ok(()) };
        let call: usize = handed.id().as_str()[1..].parse().unwrap();
        let known = &self.calls[call];
        assert!(
            !known.was_refused && known.started_by_gate.is_none() && !self.is_paused,
            "c{call} was handed out"
        );
        match self.session.authorize(&handed, [Need::command(command(call))])? {
            Authorization::Allow(permit) => self.permits.push((call, permit)),
            Authorization::Ask(request) => self.requests.push((request.request_id, call, Family::Permission)),
            _ => self.calls[call].was_refused = true,
        }
        Ok(())
    }

    fn start(&mut self, index: usize) -> Result<()> {
        let Some(index) = among(&self.permits, index) else { return Ok(()) };
        let (call, permit) = self.permits.remove(index);
        self.running.push(self.session.start(permit)?);

        let permissions = &self.session.state().permissions;
        let has_rule = |effect| {
            let names_it =
                |rule: &Rule| matches!(rule, Rule::Command(it) if it.prefix_rule[0] == program(call));
            permissions.grants.iter().any(|grant| grant.effect == effect && names_it(&grant.rule))
        };
        let known = &mut self.calls[call];
        assert!(
            !known.was_refused && !self.is_paused && !has_rule(Effect::Deny),
            "c{call} started after a no"
        );
        let is_allowed =
            known.was_approved || has_rule(Effect::Allow) || permissions.mode == PermissionMode::FullAccess;
        assert!(is_allowed, "nothing allowed c{call}");
        assert_eq!(known.started_by_gate.replace(true), None, "c{call} started twice");
        Ok(())
    }

    /// The host ignores a "no". The log must take that, and the audit must show it.
    fn start_anyway(&mut self, call: usize) -> Result<()> {
        let known = &mut self.calls[call];
        if known.was_refused && known.started_by_gate.is_none() {
            self.session.append(Draft::new(ToolExecStart::new(call_id(call), "sh")).turn(&known.turn_id))?;
            known.started_by_gate = Some(false);
        }
        Ok(())
    }

    fn ask(&mut self, call: usize, family: Family) -> Result<()> {
        let known = &self.calls[call];
        if known.was_refused || known.started_by_gate.is_some() {
            return Ok(());
        }
        let (id, tool_call_id) = (RequestId::from(format!("q{}", self.requests.len())), call_id(call));
        let request: Payload = match family {
            Family::Permission => {
                PermissionRequested::new(&id, PermissionKind::Execution, tool_call_id, "sh")
                    .command(command(call))
                    .execution_id("e")
                    .working_directory("/w")
                    .suggested_rules([Rule::command([program(call)])])
                    .into()
            }
            Family::Execution => {
                let offer = [ExecutionDecision::Accept, ExecutionDecision::AcceptForSession];
                ExecutionApprovalRequested::new(&id, "e", tool_call_id, "sh", command(call), "/w", offer)
                    .into()
            }
            Family::Confirmation => {
                PromptOpened::new(&id, PromptKind::ToolConfirm, PromptBody::new().tool("sh"))
                    .tool_call_id(tool_call_id)
                    .into()
            }
            Family::Question => QuestionRequested::new(&id, "Which?")
                .free_text(true)
                .tool_call_id(tool_call_id)
                .tool_name("sh")
                .into(),
        };
        self.session.append(Draft::new(request).turn(&known.turn_id))?;
        self.requests.push((id, call, family));
        Ok(())
    }

    fn answer(&mut self, index: usize, choice: Choice) -> Result<()> {
        let Some((id, call, family)) = among(&self.requests, index).map(|it| self.requests[it].clone())
        else {
            return Ok(());
        };
        let has_started = self.calls[call].started_by_gate.is_some();
        match (self.route, family) {
            (_, Family::Question) if choice != Choice::Deny => {
                return self.give(Command::answer(id, Response::Text("This".into()), Actor::user()));
            }
            // No event refuses a question.
            (Route::Methods | Route::Mail, _) | (_, Family::Question) => {
                self.give(Command::answer(id, choice, Actor::user()))?
            }
            (Route::RawEvents, _) => {
                let turn_id = self.calls[call].turn_id.clone();
                let appended =
                    self.session.append_batch([by_user(raw_answer(&id, family, choice)).turn(turn_id)])?;
                if appended.events.is_empty() {
                    return Ok(());
                }
            }
        }
        let known = &mut self.calls[call];
        known.was_approved |= choice != Choice::Deny;
        known.was_refused |= choice == Choice::Deny && !has_started;
        Ok(())
    }

    fn cancel(&mut self) -> Result<()> {
        match self.route {
            Route::RawEvents => self.session.append_batch(self.cancels()).map(drop)?,
            _ => self.give(Command::cancel("Stop", Actor::user()))?,
        }
        self.refuse(|_| true);
        Ok(())
    }

    fn cancels(&self) -> Vec<Draft> {
        let state = self.session.state();
        let of_calls = state.open_calls.iter().map(|call| &call.turn_id);
        let turns: BTreeSet<_> = of_calls.chain(state.running_turn().map(|turn| &turn.turn_id)).collect();
        turns.into_iter().map(|turn| by_user(TurnCanceled::new("Stop")).turn(turn)).collect()
    }

    fn rewind(&mut self, before: Seq) -> Result<()> {
        match self.route {
            Route::RawEvents => {
                let rewound = [by_user(HistoryRewoundBefore::new(before))];
                self.session.append_batch(Batch::new(rewound.into_iter().chain(self.cancels())))?;
            }
            _ => self.session.rewind(before, TakeBack::Messages, Actor::user())?,
        }
        self.refuse(|_| true);
        Ok(())
    }

    /// Checks the trail against what was seen. Gives for each call whether it ran, and if so under which approval.
    fn audit(self) -> Vec<(bool, Approval)> {
        let reader = self.session.reader().clone();
        self.session.close().unwrap();
        let trail: Trail = reader.project().unwrap();
        let of_call = |(call, known): (usize, &Known)| {
            let records = trail.calls().iter().filter(|record| record.call_id == call_id(call));
            let runs: Vec<_> =
                records.filter(|record| record.may_have_run()).map(|it| it.approval()).collect();
            match known.started_by_gate {
                None => assert_eq!(runs, [], "c{call} never ran"),
                Some(true) => assert_eq!(runs, [Approval::Allow], "the gate started c{call}"),
                Some(false) => assert!(
                    matches!(runs[..], [approval] if approval != Approval::Allow),
                    "c{call}: {runs:?}"
                ),
            }
            (!runs.is_empty(), runs.first().copied().filter(|it| *it == Approval::Allow).unwrap_or_default())
        };
        self.calls.iter().enumerate().map(of_call).collect()
    }
}

fn raw_answer(id: &RequestId, family: Family, choice: Choice) -> Payload {
    let approved = PermissionResolved::new(id, PermissionDecision::Approved);
    match (family, choice) {
        (Family::Permission, Choice::Deny) => PermissionResolved::new(id, PermissionDecision::Denied).into(),
        (Family::Permission, Choice::Always) => approved.scope(PermissionScope::Session).into(),
        (Family::Permission, _) => approved.scope(PermissionScope::Once).into(),
        (Family::Execution, Choice::Deny) => {
            ExecutionApprovalResolved::new(id, ExecutionDecision::Decline).into()
        }
        (Family::Execution, Choice::Always) => {
            ExecutionApprovalResolved::new(id, ExecutionDecision::AcceptForSession).into()
        }
        (Family::Execution, _) => ExecutionApprovalResolved::new(id, ExecutionDecision::Accept).into(),
        (_, Choice::Deny) => PromptResolved::new(id, PromptDecision::Deny).into(),
        _ => PromptResolved::new(id, PromptDecision::AllowOnce).into(),
    }
}

proptest! {
    #![proptest_config(crate::projections::cases(400))]

    #[test]
    fn a_no_arrives_by_every_route_and_the_audit_agrees_with_the_gate(ops in ops()) {
        let by_methods = Play::run(Route::Methods, &ops);
        prop_assert_eq!(&Play::run(Route::RawEvents, &ops), &by_methods);
        prop_assert_eq!(&Play::run(Route::Mail, &ops), &by_methods);
    }
}

#[test]
fn a_late_yes_to_a_call_that_has_ended_does_not_cover_running_it() {
    let ops = [
        Op::Reply { is_cut_off: false },
        Op::Ask(0, Family::Permission),
        Op::Ask(0, Family::Question),
        Op::Answer(0, Choice::Deny),
        Op::Answer(1, Choice::Once),
        Op::StartAnyway(0),
    ];
    assert_eq!(Play::run(Route::Methods, &ops), [(true, Approval::NotRecorded)]);
}

#[test]
fn the_generated_sessions_start_calls_with_the_gate_and_against_it() {
    use proptest::strategy::ValueTree;
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    let sessions = (0..200).map(|_| ops().new_tree(&mut runner).unwrap().current());
    let outcomes: Vec<_> = sessions.flat_map(|ops| Play::run(Route::Methods, &ops)).collect();
    let count = |wanted| outcomes.iter().filter(|outcome| **outcome == wanted).count();
    let counts =
        [(true, Approval::Allow), (true, Approval::NotRecorded), (false, Approval::NotRecorded)].map(count);
    assert!(counts.iter().all(|count| *count >= 15), "{counts:?}");
}
