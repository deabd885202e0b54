//! The agents that the schedules run: one on `next_step`, one on the step-by-step methods, and faulty ones.

use sessionlog::agent::*;
use sessionlog::context::ModelReply;
use sessionlog::history::{ContextItemExcluded, Role};
use sessionlog::permissions::{PermissionMode, SessionPermissionModeUpdated};
use sessionlog::session::SessionConfigured;
use sessionlog::testkit::World;
use sessionlog::*;

/// A mistake that the schedules must catch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Takes a reply for the answer to the present state, whatever has happened since its request.
    ForgetsTheRequest,
    /// Stores a reply under the provider's id, and skips one whose id it has seen.
    TrustsIds,
    /// Makes sub-agents that have no parent.
    OrphansSubAgents,
    /// Lets a compaction take the newest question with it.
    CompactsTheQuestion,
    /// Runs a call that the gate has not allowed.
    IgnoresTheGate,
}

/// Ordinary calls, sub-agents and the ready-made tools.
pub fn any_call(n: u64) -> (String, String) {
    let (tool, input) = match n % 13 {
        0 | 5 => ("delegate", format!(r#"{{"n":{n}}}"#)),
        3 => ("set_todos", format!(r#"{{"todos":[{{"title":"Step {n}","status":"pending"}}]}}"#)),
        7 if n > 20 => ("update_goal", format!(r#"{{"status":"complete","note":"{n}"}}"#)),
        other => (["read", "write"][other as usize % 2], format!(r#"{{"n":{n}}}"#)),
    };
    (tool.into(), input)
}

/// Work that is out. Each names its session: 0 is the main one, and the others count through the sub-agents.
enum Job {
    Reply(ModelRequest, Box<Result<ModelReply, Failure>>),
    Start(Permit, Call),
    Finish(Running),
}

struct SubAgent {
    session: Session,
    /// Its parent and the call that it works for, until it has handed back.
    owed: Option<(usize, Running)>,
}

pub type OnRequest<'a> = dyn Fn(&World, &Session, &ModelRequest) -> Result<()> + 'a;

/// Has requests, tools and sub-agents under way side by side, and lets the seed choose which moves next.
#[derive(Default)]
pub struct Host<'a> {
    pub fault: Option<Fault>,
    pub on_request: Option<&'a OnRequest<'a>>,
    pub sub_agents: SubAgents,
    pub jobs: Jobs,
}

#[derive(Default)]
pub struct SubAgents(Vec<SubAgent>);

#[derive(Default)]
pub struct Jobs(Vec<(usize, Job)>);

/// A refusal means that the work was overtaken, and the loop simply goes on.
fn unless_refused<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::Refused(_)) => Ok(None),
        other => other.map(Some),
    }
}

impl SubAgents {
    fn session<'s>(&'s mut self, main: &'s mut Session, who: usize) -> &'s mut Session {
        if who == 0 { main } else { &mut self.0[who - 1].session }
    }
}

impl Host<'_> {
    pub fn step(&mut self, main: &mut Session, world: &mut World) -> Result<bool> {
        if self.jobs.0.is_empty() || world.pick(2) == 0 {
            let count = self.sub_agents.0.len() + 1;
            let first = world.pick(count);
            for who in (first..count).chain(0..first) {
                if self.take_step(main, who, world)? {
                    return Ok(true);
                }
            }
        }
        if self.jobs.0.is_empty() {
            return Ok(false);
        }
        let (who, job) = self.jobs.0.swap_remove(world.pick(self.jobs.0.len()));
        self.complete(main, who, job, world).map(|()| true)
    }

    fn take_step(&mut self, main: &mut Session, who: usize, world: &mut World) -> Result<bool> {
        if who > 0 && self.sub_agents.0[who - 1].owed.is_none() {
            return Ok(false);
        }
        let session = self.sub_agents.session(main, who);
        match session.next_step()? {
            Step::Model(request) => {
                if let Some(on_request) = self.on_request {
                    on_request(world, session, &request)?;
                }
                let response = Box::new(world.ask_model(session, &request));
                self.jobs.0.push((who, Job::Reply(request, response)));
            }
            // A second permit would only void the first.
            Step::Call(_)
                if self.jobs.0.iter().any(|job| matches!(job, (whose, Job::Start(..)) if *whose == who)) =>
            {
                return Ok(false);
            }
            Step::Call(call) if session.apply_tool(&call)? => {}
            Step::Call(call) => match session.authorize(&call, [])? {
                Authorization::Allow(permit) => self.jobs.0.push((who, Job::Start(permit, call))),
                _ if self.fault == Some(Fault::IgnoresTheGate) => world.run_tool(&call),
                _ => {}
            },
            Step::SubAgent(running) => self.delegate(main, who, running)?,
            Step::Ask(_) => {}
            Step::Idle(why) if who > 0 && why != Idle::Paused => {
                let (parent, running) = self.sub_agents.0[who - 1].owed.take().unwrap();
                let parent = self.sub_agents.session(main, parent);
                match self.fault {
                    Some(Fault::OrphansSubAgents) => parent.finish(running, Output::success("Done"))?,
                    _ => _ = unless_refused(parent.hand_back(running))?,
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn complete(&mut self, main: &mut Session, who: usize, job: Job, world: &mut World) -> Result<()> {
        let session = self.sub_agents.session(main, who);
        match job {
            Job::Reply(request, response) => match *response {
                Ok(reply) => record(self.fault, session, request, reply)?,
                Err(failure) => session.fail_request(request, failure)?,
            },
            Job::Start(permit, call) => {
                let Some(running) = unless_refused(session.start(permit))? else { return Ok(()) };
                world.run_tool(&call);
                match call.tool_name() {
                    "delegate" => self.delegate(main, who, running)?,
                    _ => self.jobs.0.push((who, Job::Finish(running))),
                }
            }
            Job::Finish(running) => _ = unless_refused(session.finish(running, Output::success("Done")))?,
        }
        Ok(())
    }

    fn delegate(&mut self, main: &mut Session, who: usize, running: Running) -> Result<()> {
        let parent = self.sub_agents.session(main, who);
        let child = if self.fault == Some(Fault::OrphansSubAgents) {
            let mut orphan = parent.store().create_with_word_id([SessionConfigured::new("/w")])?;
            orphan.append(super::by_user(SessionPermissionModeUpdated::new(PermissionMode::ReadOnly)))?;
            orphan.user_message("Do a part")?;
            Some(orphan)
        } else {
            unless_refused(parent.child(&running, "Do a part"))?
        };
        if let Some(session) = child {
            self.sub_agents.0.push(SubAgent { session, owed: Some((who, running)) });
        }
        Ok(())
    }
}

fn record(
    fault: Option<Fault>,
    session: &mut Session,
    request: ModelRequest,
    reply: ModelReply,
) -> Result<()> {
    match fault {
        Some(Fault::ForgetsTheRequest) if !request.is_summary() => {
            session.context().and_then(|_| session.record_reply(reply))
        }
        Some(Fault::TrustsIds) if !request.is_summary() => {
            let turn = request.turn_id().unwrap().clone();
            let done = reply.ends_turn().then(|| Draft::new(turns::TurnDone::new()));
            let drafts =
                [Draft::new(reply.reply.clone())].into_iter().chain(reply.usage.map(Draft::new)).chain(done);
            let key = format!("{}:{}", reply.reply.reply_id, reply.reply.blocks.len());
            session
                .append_batch(Batch::new(drafts.map(|draft| draft.turn(&turn))).idempotency_key(key))
                .map(drop)
        }
        Some(Fault::CompactsTheQuestion) if request.is_summary() => {
            session.reply(request, reply)?;
            let question = session.history()?.messages().rfind(|it| it.role() == Role::User).map(|it| it.id);
            session
                .append_batch(Batch::new(question.map(|id| ContextItemExcluded::new(id, "Compacted"))))
                .map(drop)
        }
        _ => session.reply(request, reply).map(drop),
    }
}

/// The loop of a program that knows nothing of `next_step`. Its replies and results come a step late.
#[derive(Default)]
pub struct StepByStep {
    has_settled: bool,
    reply: Option<ModelReply>,
    running: Option<Running>,
}

impl StepByStep {
    pub fn step(&mut self, session: &mut Session, world: &mut World) -> Result<bool> {
        if !std::mem::replace(&mut self.has_settled, true) {
            session.settle_interrupted_calls()?;
        } else if let Some(reply) = self.reply.take() {
            session.record_reply(reply)?;
        } else if let Some(running) = self.running.take() {
            unless_refused(session.finish(running, Output::success("Done")))?;
        } else if let Some(call) = session.next_call()? {
            if let Authorization::Allow(permit) = session.authorize(&call, [])? {
                self.running = Some(session.start(permit)?);
                world.run_tool(&call);
            }
        } else if let Some(id) = first_queued(session) {
            session.send_queued_input(id)?;
        } else if session.should_continue() {
            let context = session.context()?;
            self.reply = Some(world.ask_model(session, &context).unwrap_or_else(as_cut_off_reply));
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}

/// Such a program has no way to record a failure, so its cost goes with a reply that was cut off.
fn as_cut_off_reply(failure: Failure) -> ModelReply {
    let usage = serde_json::from_value(serde_json::to_value(failure).unwrap()["usage"].take()).unwrap();
    let blocks = vec![replies::Block::of_text("…")];
    ModelReply::from(replies::AssistantReply::new("failed", blocks).stop_reason("max_tokens")).usage(usage)
}

fn first_queued(session: &Session) -> Option<InputId> {
    session.state().queued_input.iter().next().map(|input| input.input_id.clone())
}
