//! `push` and `pull`.

use std::collections::HashMap;
use std::fmt::Write;
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar, ProgressState, ProgressStyle};
use serde_json::json;
use sessionlog::remote::{Kept, Remote, Transfer};
use sessionlog::{Durability, Error, LogName, SessionId, Store};

use crate::app::App;
use crate::failure::{Failure, Result, Status};
use crate::terminal::text::counted;
use crate::terminal::{note, warn};

const FOLLOW_PAUSE: Duration = Duration::from_secs(1);

type Outcomes = Vec<(LogName, Result<Transfer, Error>)>;

/// Upload what a remote lacks, of one session or of the whole store
///
/// It works while sessions are being written, and never overwrites anything. For S3, set
/// AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION, and for another server AWS_ENDPOINT_URL.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sessionlog push s3://bucket/agents\n  sessionlog push file:///mnt/backup fix-ci --follow"
)]
pub(super) struct Push {
    #[command(flatten)]
    target: Target,
    /// Keep pushing, once a second
    #[arg(long, short, conflicts_with = "verify")]
    follow: bool,
}

/// Download what this store lacks, of one session or of all that a remote has
///
/// Every byte is checked. The settings for S3 are those of `push`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionlog pull s3://bucket/agents fix-ci")]
pub(super) struct Pull {
    #[command(flatten)]
    target: Target,
    /// Where the two have diverged, keep this store's events as a fork or in `diverged/`, and take the remote's
    #[arg(long)]
    resolve: bool,
}

#[derive(clap::Args)]
struct Target {
    /// s3://bucket/prefix or file:///folder
    url: String,
    /// One session [default: every session and route]
    session: Option<String>,
    /// If no keys are set, ask the cloud's metadata service for this machine's role
    #[arg(long)]
    ambient_credentials: bool,
    /// Check every byte that the receiving side has, and restore what it has lost
    #[arg(long)]
    verify: bool,
}

impl Target {
    fn remote(&self) -> Result<Remote> {
        let remote =
            Remote::options().environment().ambient_credentials(self.ambient_credentials).open(&self.url)?;
        Ok(if self.verify { remote.verifying() } else { remote })
    }

    /// Tells of one log's transfer, or gives its failure.
    fn report(
        &self,
        app: &mut App,
        verb: &str,
        log: &LogName,
        outcome: Result<Transfer, Error>,
    ) -> Result<()> {
        let Transfer { events, last_sequence, restored, .. } =
            outcome.map_err(|error| self.explain(log, error))?;
        let session_id = if let LogName::Session(id) = log { Some(id) } else { None };
        if app.json {
            app.out.json(&json!({"session_id": session_id, "log": log.folder(), verb: events, "last_sequence": last_sequence, "restored": restored}))?;
        } else {
            let name = session_id.map_or_else(|| log.folder(), ToString::to_string);
            let what = if events == 0 {
                "nothing new".into()
            } else {
                format!("{verb} {}", counted(events, "event"))
            };
            let restored = if restored == 0 {
                String::new()
            } else {
                format!("; restored {}", counted(restored, "object"))
            };
            app.out.line(format_args!("{name}: {what}{restored}"))?;
        }
        Ok(app.out.flush()?)
    }

    fn explain(&self, log: &LogName, error: Error) -> Failure {
        if !matches!(error, Error::Diverged { .. }) {
            return error.into();
        }
        let (url, id) =
            (&self.url, if let LogName::Session(id) = log { format!(" {id}") } else { String::new() });
        let advice = format!(
            "`sessionlog pull --resolve {url}{id}` keeps this store's events, and takes the remote's"
        );
        Failure::new(Status::Refused, "diverged", format_args!("{error}. {advice}"))
    }

    /// Reports every outcome, and gives the worst status.
    fn report_all(&self, app: &mut App, verb: &str, outcomes: Outcomes) -> Status {
        let reported = outcomes.into_iter().map(|(log, outcome)| self.report(app, verb, &log, outcome));
        reported.filter_map(Result::err).map(|failure| failure.report()).fold(Status::Success, Status::max)
    }
}

impl Push {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let (remote, store) = (
            self.target.remote()?,
            if self.target.session.is_some() { app.reading()? } else { app.whole_store()? },
        );
        let session = match self.target.session.as_deref().map(|name| (name, app.open(name))) {
            Some((_, Ok(session))) => Some(session.id().clone()),
            // It may be about to be created.
            Some((name, Err(_))) if self.follow => Some(SessionId::new(name)?),
            Some((_, Err(failure))) => return Err(failure),
            None => None,
        };
        let with_mail = |store: &Store| -> Result<Vec<SessionId>> {
            let ids = session.clone().map_or_else(|| store.session_ids(), |id| Ok(vec![id]))?;
            Ok(ids.into_iter().filter(|id| store.reader(id).is_ok_and(|it| it.has_mail())).collect())
        };
        // Taking in mail writes to the store, which a push otherwise leaves as it is.
        let may_write = self.follow || !with_mail(&store)?.is_empty();
        let store = may_write.then(|| app.writing(Durability::Synced).ok()).flatten().unwrap_or(store);
        let push = || match &session {
            Some(id) => Ok(vec![(LogName::Session(id.clone()), remote.push(&store, id))]),
            None => remote.push_all(&store),
        };
        if !self.follow {
            let status = self.target.report_all(app, "pushed", with_progress(&remote, "pushing", push)?);
            for id in with_mail(&store)? {
                warn(format_args!(
                    "{id} has posts that its agent has not taken in. The remote lacks them: push again later"
                ));
            }
            return Ok(status);
        }
        // Each fault is told once. Only one that stops the single session for good ends the command.
        let mut told = HashMap::new();
        loop {
            for (log, outcome) in push()? {
                if matches!(outcome, Ok(Transfer { events: 0, .. }) | Err(Error::NotFound { .. })) {
                    continue;
                }
                let kind = outcome.as_ref().err().map(std::mem::discriminant);
                let is_news = told.insert(log.clone(), kind) != Some(kind);
                match self.target.report(app, "pushed", &log, outcome) {
                    Err(failure) if kind.is_none() || session.is_some() && failure.status != Status::Io => {
                        return Err(failure);
                    }
                    Err(failure) if is_news => _ = failure.report(),
                    _ => {}
                }
            }
            std::thread::sleep(FOLLOW_PAUSE);
        }
    }
}

impl Pull {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let (remote, store) = (self.target.remote()?, app.writing(Durability::Synced)?);
        let mut outcomes = with_progress(&remote, "pulling", || match &self.target.session {
            Some(name) => Ok(vec![(LogName::Session(SessionId::new(name)?), remote.pull(&store, name))]),
            None => remote.pull_all(&store),
        })?;
        if outcomes.is_empty() {
            return Err(Failure::new(
                Status::Refused,
                "not_found",
                format_args!("there is nothing at {}", self.target.url),
            ));
        }
        for (log, outcome) in outcomes.iter_mut().filter(|_| self.resolve) {
            if matches!(outcome, Err(Error::Diverged { .. })) {
                *outcome = remote.follow(&store, log).map(|(kept, transfer)| {
                    match kept {
                        Some(Kept::Fork(id)) => {
                            note(format_args!("This store's events of {log} are now the session {id}."))
                        }
                        Some(Kept::Folder(path)) => {
                            note(format_args!("This store's copy of {log} is now in {}.", path.display()))
                        }
                        _ => {}
                    }
                    transfer
                });
            }
        }
        Ok(self.target.report_all(app, "pulled", outcomes))
    }
}

/// Shows, on a terminal, how much has been moved while `work` runs.
fn with_progress<T>(remote: &Remote, doing: &'static str, work: impl FnOnce() -> T) -> T {
    let remote = remote.clone();
    let moved = move |_: &ProgressState, out: &mut dyn Write| {
        let traffic = remote.traffic();
        let _ = write!(
            out,
            "{} in {}",
            HumanBytes(traffic.bytes_sent + traffic.bytes_received),
            counted(traffic.requests, "request")
        );
    };
    let style = ProgressStyle::with_template("{spinner} {msg}: {moved}").expect("the template is valid");
    let spinner = ProgressBar::new_spinner().with_style(style.with_key("moved", moved)).with_message(doing);
    spinner.enable_steady_tick(Duration::from_millis(100));
    let result = work();
    spinner.finish_and_clear();
    result
}
