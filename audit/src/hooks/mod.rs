//! A hook for Claude Code and Codex: it applies a policy to each call, and records the verdict.
//!
//! Those agents go on with a call if its hook fails. So [`Hook::answer`] has no error: whatever goes wrong becomes a
//! refusal or a question that says why.

mod install;
mod record;
mod wire;

use std::path::{Path, PathBuf};

use sessionlog::calls::{HookResultRecorded, HookVerdictRecorded};
use sessionlog::permissions::{Machine, Verdict};
use sessionlog::{Actor, Draft, Durability, Session, Store};

pub use self::install::Installation;
pub use self::wire::Message;
use self::wire::Stage;
use crate::calls::tools;
use crate::policy::{Policy, with_links_followed};
use crate::{Error, Result};

/// So that the largest call can still be recorded. The transcript has all of it.
const MAX_RECORDED_INPUT_BYTES: usize = 1 << 20;

/// An agent that runs hooks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Agent {
    /// Claude Code.
    ClaudeCode,
    /// Codex.
    Codex,
}

impl Agent {
    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
        }
    }
}

/// One agent's hook, with its policy and its store.
#[derive(Debug)]
pub struct Hook {
    agent: Agent,
    policy: PathBuf,
    store: PathBuf,
}

/// What a hook has to say.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Answer {
    /// The JSON for the agent. `None` is no opinion.
    pub output: Option<String>,
    /// What went wrong with a message that asks for no verdict. It is for the user, and stops nothing.
    pub failure: Option<Error>,
}

/// What the hook says of a call.
#[derive(Default)]
struct Ruling {
    /// `None` leaves the call to the agent.
    verdict: Option<Verdict>,
    reason: String,
    rules: Vec<String>,
    /// Whether the user must be shown the reason although there is no verdict.
    is_warning: bool,
}

impl Hook {
    /// Nothing is opened yet, so that [`answer`](Self::answer) can tell the agent if that fails.
    pub fn new(agent: Agent, policy: impl Into<PathBuf>, store: impl Into<PathBuf>) -> Self {
        Self { agent, policy: policy.into(), store: store.into() }
    }

    /// Judges and records a call, records a result, or imports the transcript of an agent that has stopped.
    pub fn answer(&self, message: &Message) -> Answer {
        let outcome = match message.stage() {
            Stage::BeforeCall | Stage::PermissionRequest => {
                return Answer { output: self.gate(message), failure: None };
            }
            Stage::AfterCall { has_failed } => self.record_result(message, has_failed),
            Stage::Stop => self.open_store().and_then(|store| record::import_transcripts(store, message)),
            Stage::Other => Ok(()),
        };
        Answer { output: None, failure: outcome.err() }
    }

    fn open_store(&self) -> Result<Store> {
        // Closing a session syncs it. A synced append would first fill the file ahead, for appends that never come.
        Ok(Store::options().durability(Durability::Written).open(&self.store)?)
    }

    fn gate(&self, message: &Message) -> Option<String> {
        // The session comes first, because it remembers the workspace of an agent that has moved since.
        let session = self.open_store().and_then(|store| record::open(&store, self.agent, message));
        let stored_workspace = session.as_ref().ok().map(|session| &session.state().settings.workspace_root);
        let workspace = stored_workspace.filter(|it| !it.is_empty()).cloned();
        let workspace = workspace.unwrap_or_else(|| message.workspace(self.agent));

        let directory = if message.cwd == workspace { "" } else { &message.cwd };
        let needs = tools::needs(&message.tool_name, message.input(), &workspace, directory);
        let mut record = HookVerdictRecorded::new(&message.tool_name).needs(needs);
        let judged = self.judge(message, &workspace, &record);
        let mut failure = judged.as_ref().err().map(|error| format!("could not apply the policy: {error}"));
        let mut ruling = self.fit_to_agent(judged.unwrap_or_default(), failure.as_deref());

        if message.input().len() > MAX_RECORDED_INPUT_BYTES {
            record.needs.clear();
        }
        let input = &message.input()[..message.input().floor_char_boundary(MAX_RECORDED_INPUT_BYTES)];
        let record = record
            .call_id(message.call_id())
            .is_permission_request(message.stage() == Stage::PermissionRequest)
            .input(input)
            .verdict(ruling.verdict)
            .reason(&ruling.reason)
            .rules(ruling.rules.clone());
        if let Err(error) = session.and_then(|session| append(session, record)) {
            failure = Some(format!("could not record its verdict: {error}"));
            ruling = self.fit_to_agent(ruling, failure.as_deref());
        }
        match ruling.verdict {
            Some(verdict) => {
                wire::output(self.agent, message.stage(), verdict, &ruling.reason, failure.is_some())
            }
            None => ruling.is_warning.then(|| wire::notice(&ruling.reason)),
        }
    }

    fn judge(&self, message: &Message, workspace: &str, call: &HookVerdictRecorded) -> Result<Ruling> {
        let policy = Policy::read(&self.policy)?;
        let gate = policy.live_gate(workspace, &message.cwd, self.machine(workspace)?)?;
        let needs = with_links_followed(call.needs.clone());
        let check = gate.check_needs(&call.tool_name, &needs);
        let is_opaque = tools::is_opaque(&call.tool_name, message.input());
        let spoken = match check.verdict {
            Verdict::Allow => gate.explicit_allow(&needs).filter(|_| !is_opaque && !message.asks_for_more()),
            // Where no rule speaks the agent asks for itself, unless it has been told not to.
            _ if check.is_restriction() || message.skips_prompts() && gate.may_be_dodged(&needs) => {
                Some(check.clone())
            }
            _ => None,
        };
        Ok(match (spoken, policy.lost_restriction()) {
            (Some(check), Some(note)) if check.verdict == Verdict::Allow => Ruling {
                reason: format!("nothing is allowed while {note}"),
                is_warning: true,
                ..Ruling::default()
            },
            (Some(check), _) => {
                let rules = gate.sources(&check);
                Ruling { verdict: Some(check.verdict), rules, reason: check.reason, is_warning: false }
            }
            (None, _) => Ruling { reason: check.reason, ..Ruling::default() },
        })
    }

    /// This machine, with all protected that an agent could use to turn the hook off.
    fn machine(&self, workspace: &str) -> Result<Machine> {
        // A store that cannot be opened is reported when the verdict is recorded.
        let machine = self.open_store().map(|store| store.machine(workspace)).unwrap_or_default();
        let settings = install::settings_files(self.agent, Path::new(workspace));
        let files =
            settings.into_iter().chain([std::path::absolute(&self.policy)?]).chain(std::env::current_exe());
        Ok(files
            .fold(machine.expand_globs(expand_glob), |machine, file| machine.protect(file.to_string_lossy())))
    }

    /// Turns a failure into a question, and a question into a refusal for an agent that cannot be made to ask.
    fn fit_to_agent(&self, mut ruling: Ruling, failure: Option<&str>) -> Ruling {
        if let Some(failure) = failure.filter(|_| ruling.verdict != Some(Verdict::Deny)) {
            let reason = match ruling.verdict {
                Some(Verdict::Ask) => format!("{}. It also {failure}", ruling.reason),
                _ => failure.into(),
            };
            ruling = Ruling { verdict: Some(Verdict::Ask), reason, ..Ruling::default() };
        }
        if self.agent == Agent::Codex && ruling.verdict == Some(Verdict::Ask) {
            ruling.verdict = Some(Verdict::Deny);
            ruling.reason.push_str(". A person must decide, and a hook cannot make Codex ask");
        }
        ruling
    }

    fn record_result(&self, message: &Message, has_failed: bool) -> Result<()> {
        let Some(call_id) = message.call_id() else { return Ok(()) };
        // Codex sends the same message whether or not the call has failed.
        let succeeded = (self.agent == Agent::ClaudeCode).then_some(!has_failed);
        let session = record::open(&self.open_store()?, self.agent, message)?;
        append(session, HookResultRecorded::new(call_id).succeeded(succeeded))
    }
}

fn append(mut session: Session, record: impl Into<sessionlog::Payload>) -> Result<()> {
    session.append(Draft::new(record).actor(Actor::system()))?;
    Ok(session.close()?)
}

/// The files that a shell would put in a glob's place, unless there are too many to look at.
fn expand_glob(pattern: &str) -> Option<Vec<String>> {
    const MAX_FILES: usize = 1000;
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found = glob::glob_with(pattern, options).ok()?.take(MAX_FILES);
    let files: Vec<_> =
        found.map(|file| file.ok()?.into_os_string().into_string().ok()).collect::<Option<_>>()?;
    (files.len() < MAX_FILES).then_some(files)
}
