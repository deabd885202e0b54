//! The handle that writes a session.

use std::time::Duration;

use pyo3::prelude::*;
use sessionlog::agent::{Command, Lease, ModelRequest, Running, Step};
use sessionlog::context::Api;
use sessionlog::imports::SourceRecord;
use sessionlog::inbox::Pending;
use sessionlog::{Draft, Wakeup};

use crate::boundary::{Failure, Handle, Owned, Result, json, parse, released};
use crate::policy::Policy;

enum Work {
    Request(ModelRequest),
    Call(Running),
    Lease(#[expect(dead_code, reason = "only its lifetime matters")] Lease),
}

/// Work in the host's hands. The loop waits for it until this is released or collected.
#[pyclass(frozen, module = "sessionlog._native")]
pub(crate) struct Claim(Handle<Work>);

impl Claim {
    fn new(work: Work) -> Self {
        Self(Handle::new(work))
    }
}

#[pymethods]
impl Claim {
    fn release(&self, py: Python<'_>) -> Result<()> {
        self.0.close(py, |_| Ok(()))
    }

    fn is_canceled(&self, py: Python<'_>) -> bool {
        let is_canceled = self.0.with(py, |work| {
            Ok(match work {
                Work::Request(request) => request.is_canceled(),
                Work::Call(running) => running.is_canceled(),
                Work::Lease(_) => false,
            })
        });
        // Nobody waits for work that was released.
        is_canceled.unwrap_or(true)
    }
}

#[pyclass(frozen, module = "sessionlog._native")]
pub(crate) struct Session {
    #[pyo3(get)]
    id: String,
    #[pyo3(get)]
    workspace: String,
    session: Handle<sessionlog::Session>,
    /// Apart from the session, so that one thread can wait while another writes.
    wakeup: Owned<Wakeup>,
}

impl Session {
    pub(crate) fn new(session: sessionlog::Session) -> Self {
        Self {
            id: session.id().to_string(),
            workspace: session.state().settings.workspace_root.clone(),
            wakeup: Owned::new(session.wakeup()),
            session: Handle::new(session),
        }
    }
}

/// A request for a person, with the words that the engine has for it.
pub(crate) fn described(session: &str, pending: &Pending) -> Result<String> {
    let (kind, subject) = (json(&pending.request.kind())?, json(&pending.request.subject())?);
    let (session, pending) = (json(&session)?, json(pending)?);
    Ok(format!(r#"{{"session_id":{session},"kind":{kind},"subject":{subject},"pending":{pending}}}"#))
}

#[pymethods]
impl Session {
    /// Carries out a command, as a line of `sessionlog drive` would.
    fn execute(&self, py: Python<'_>, command: &str) -> Result<String> {
        self.session.with(py, |session| json(&session.execute(Command::from_json(command)?)?))
    }

    /// The command `next_step`. Unlike `execute`, this and `start` let the engine see when the host gives work up.
    fn next_step(&self, py: Python<'_>, api: &str) -> Result<(String, Option<Claim>)> {
        self.session.with(py, |session| {
            let api: Api = parse("api", api)?;
            let step = session.next_step()?;
            let text = json(&step)?;
            Ok(match step {
                Step::Model(request) => {
                    let (body, is_summary) = (json(&request.render(&api))?, request.is_summary());
                    let text = format!(r#"{{"step":{text},"body":{body},"is_summary":{is_summary}}}"#);
                    (text, Some(Claim::new(Work::Request(request))))
                }
                Step::Ask(pending) => {
                    (format!(r#"{{"step":{{"ask":{}}}}}"#, described(&self.id, &pending)?), None)
                }
                Step::SubAgent(running) => {
                    (format!(r#"{{"step":{text}}}"#), Some(Claim::new(Work::Call(running))))
                }
                _ => (format!(r#"{{"step":{text}}}"#), None),
            })
        })
    }

    fn start(&self, py: Python<'_>, permit: &str) -> Result<(String, Claim)> {
        self.session.with(py, |session| {
            let running = session.start(parse("permit", permit)?)?;
            Ok((json(&running)?, Claim::new(Work::Call(running))))
        })
    }

    /// Stores an adapter's events and its record: the format, kind and raw text of a source record. This is the
    /// command `append`, without reading each text as JSON several times over.
    fn append(
        &self,
        py: Python<'_>,
        events: Vec<String>,
        record: Option<(String, String, String)>,
    ) -> Result<()> {
        self.session.with(py, |session| {
            let mut drafts = Vec::new();
            for event in &events {
                drafts.extend(Draft::batch_from_json(event)?);
            }
            drafts.extend(record.map(|(format, kind, raw)| Draft::new(SourceRecord::new(format, kind, raw))));
            Ok(session.append_batch(drafts).map(drop)?)
        })
    }

    /// Carries out what other processes have posted, as any command does first.
    fn take_in_mail(&self, py: Python<'_>) -> Result<()> {
        self.session.with(py, |session| {
            if session.reader().has_mail() {
                session.execute(Command::from_json(r#"{"wait": {"timeout_ms": 0}}"#)?)?;
            }
            Ok(())
        })
    }

    /// A call that has no result and may still get one, and the request that it waits on.
    fn open_call(&self, py: Python<'_>, turn: &str, id: &str) -> Result<Option<(u64, Option<String>)>> {
        self.session.with(py, |session| {
            let state = session.state();
            let Some(call) = state.open_call(&turn.into(), &id.into()) else { return Ok(None) };
            let request = state.pending_for(call).map(|pending| described(&self.id, pending)).transpose()?;
            Ok(Some((call.changed_at_seq.0, request)))
        })
    }

    fn pending(&self, py: Python<'_>, id: &str) -> Result<String> {
        self.session.with(py, |session| match session.state().pending.get(id) {
            Some(pending) => described(&self.id, pending),
            None => Err(Failure::new("not_found", format!("no request {id} is waiting"))),
        })
    }

    /// Leases a running call, or with none the whole run.
    fn lease(&self, py: Python<'_>, running: Option<&str>) -> Result<Claim> {
        self.session.with(py, |session| {
            let lease = match running {
                Some(running) => session.lease(&parse("running", running)?)?,
                None => session.lease_run()?,
            };
            Ok(Claim::new(Work::Lease(lease)))
        })
    }

    fn apply_policy(&self, py: Python<'_>, policy: &Policy) -> Result<()> {
        self.session.with(py, |session| Ok(policy.0.apply_to(session)?))
    }

    fn publish(&self, py: Python<'_>, events: &str) -> Result<()> {
        self.session.with(py, |session| {
            for draft in Draft::batch_from_json(events)? {
                session.publish(draft)?;
            }
            Ok(())
        })
    }

    fn wait(&self, py: Python<'_>, timeout_ms: u64) -> Result<bool> {
        released(py, || Ok(self.wakeup.get()?.wait(Duration::from_millis(timeout_ms))))
    }

    fn wake(&self, py: Python<'_>) -> Result<()> {
        released(py, || self.wakeup.get().map(Wakeup::wake))
    }

    fn let_go(&self, py: Python<'_>) -> Result<()> {
        self.session.with(py, |session| Ok(session.let_go()?))
    }

    /// Tries once, so that Python can see Ctrl-C between tries.
    fn take_turn(&self, py: Python<'_>) -> Result<()> {
        self.session.with(py, |session| Ok(session.take_turn(Duration::ZERO)?))
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        self.session.close(py, |session| Ok(session.close()?))
    }
}
