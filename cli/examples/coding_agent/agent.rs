//! The loop. The main session and each sub-agent run the same one.

use std::sync::mpsc;
use std::thread::Scope;
use std::time::Duration;

use sessionlog::agent::{Authorization, Call, Idle, Running, Step};
use sessionlog::steps::InstructionsSet;
use sessionlog::{Error, Session};

use crate::Result;
use crate::provider::Provider;
use crate::tools::{self, Tool};

const INSTRUCTIONS: &str = "You are a coding agent in the user's project. Look before you change anything, keep a todo \
                            list for longer work, and say briefly what you did.";

/// What a finished job has to record.
type Report = Box<dyn FnOnce(&mut Session) -> sessionlog::Result<()> + Send>;

/// Runs requests, commands and sub-agents on threads of their own.
struct Jobs<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    provider: &'env Provider,
    reports: mpsc::Sender<Report>,
    count: usize,
}

/// Works until nothing is left to do and nothing is out, and says why.
pub fn work(session: &mut Session, provider: &Provider) -> Result<Idle> {
    session.append(InstructionsSet::new(INSTRUCTIONS).tools(tools::definitions()))?;
    let (sender, reports) = mpsc::channel();
    std::thread::scope(|scope| {
        let mut jobs = Jobs { scope, provider, reports: sender, count: 0 };
        loop {
            for report in reports.try_iter() {
                jobs.count -= 1;
                unless_overtaken(report(session))?;
            }
            match session.next_step()? {
                Step::Model(request) => jobs.spawn(session, move || {
                    let outcome = provider.ask(&request);
                    Box::new(move |session| match outcome {
                        Ok(reply) => session.reply(request, reply).map(drop),
                        Err(failure) => session.fail_request(request, failure),
                    })
                }),
                Step::Call(call) => unless_overtaken(jobs.begin(session, &call))?,
                Step::SubAgent(running) => unless_overtaken(jobs.delegate(session, running))?,
                Step::Ask(pending) => {
                    println!("{} [y, a, n REASON] ({})", pending.request.subject(), pending.id)
                }
                Step::Idle(why) if jobs.count == 0 => return Ok(why),
                _ => _ = session.wait(Duration::MAX)?,
            }
        }
    })
}

/// A refusal means that a cancel or a new rule came first. The next step knows what to do about it.
fn unless_overtaken(outcome: sessionlog::Result<()>) -> sessionlog::Result<()> {
    match outcome {
        Err(Error::Refused(_)) => Ok(()),
        other => other,
    }
}

impl<'scope> Jobs<'scope, '_> {
    fn spawn(&mut self, session: &Session, job: impl FnOnce() -> Report + Send + 'scope) {
        let (reports, wakeup) = (self.reports.clone(), session.wakeup());
        self.count += 1;
        self.scope.spawn(move || {
            _ = reports.send(job());
            wakeup.wake();
        });
    }

    fn begin(&mut self, session: &mut Session, call: &Call) -> sessionlog::Result<()> {
        if session.apply_tool(call)? {
            return Ok(());
        }
        let tool = Tool::parse(call);
        let Authorization::Allow(permit) = session.authorize(call, tool.iter().flat_map(Tool::need))? else {
            return Ok(());
        };
        let running = session.start(permit)?;
        println!("> {} {}", call.tool_name(), call.input());
        let output = match tool {
            Ok(Tool::Shell { command }) => {
                self.spawn(session, move || {
                    let output = tools::shell(&command, &running);
                    Box::new(move |session| session.finish(running, output))
                });
                return Ok(());
            }
            Ok(Tool::Delegate { .. }) => return self.delegate(session, running),
            Ok(Tool::Read { path }) => tools::read(&path),
            Ok(Tool::Edit { path, old, new }) => tools::edit(session, &path, &old, &new),
            Err(error) => Err(error),
        };
        session.finish(running, output)
    }

    fn delegate(&mut self, session: &mut Session, running: Running) -> sessionlog::Result<()> {
        let Ok(Tool::Delegate { task }) = Tool::parse(running.call()) else { return Ok(()) };
        let (mut child, provider) = (session.child(&running, &task)?, self.provider);
        self.spawn(session, move || {
            if let Err(error) = work(&mut child, provider) {
                eprintln!("{}: {error}", child.id());
            }
            Box::new(move |session| session.hand_back(running))
        });
        Ok(())
    }
}
