//! `inbox`, and the commands that answer, write to or stop a session whether or not its agent is running.

use serde::Serialize;
use serde_json::json;
use sessionlog::agent::{Command, Response};
use sessionlog::{Actor, Durability, RequestId, SessionId, Timestamp};

use crate::app::App;
use crate::failure::{Failure, Result, Status};
use crate::terminal::Table;

/// List what waits for a person, in every session
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionlog inbox")]
pub(super) struct Inbox {}

/// Say yes to a request, or answer a question
///
/// It works whether or not the agent is running, and is on disk when it returns.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sessionlog approve fix-ci request-12 --always\n  sessionlog approve fix-ci q1 --answer tea"
)]
pub(super) struct Approve {
    #[command(flatten)]
    to: Addressee,
    /// The request, as `inbox` lists it
    id: String,
    /// Also grant the suggested rules for the rest of the session, or lift a step limit
    #[arg(long)]
    always: bool,
    /// The answer, if the request is a question
    #[arg(long, value_name = "TEXT", conflicts_with = "always")]
    answer: Option<String>,
}

/// Say no to a request. Its call will not start
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionlog deny fix-ci request-12 --reason 'Use the staging database'")]
pub(super) struct Deny {
    #[command(flatten)]
    to: Addressee,
    /// The request, as `inbox` lists it
    id: String,
    /// What the model is told
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,
}

/// Add a user's message to a session, for its agent to answer
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionlog send fix-ci 'Leave the docs alone'")]
pub(super) struct Send {
    #[command(flatten)]
    to: Addressee,
    /// The message
    #[arg(allow_hyphen_values = true)]
    text: String,
}

/// Stop a session's turn. No call of it starts after this has returned
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionlog cancel fix-ci")]
pub(super) struct Cancel {
    #[command(flatten)]
    to: Addressee,
    /// Why, for the log
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,
}

#[derive(clap::Args)]
struct Addressee {
    /// The session
    session: String,
    /// Who is recorded as having done it [default: $USER]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    #[command(flatten)]
    tie: super::Tie,
}

impl Addressee {
    fn post(self, app: &mut App, done: &str, command: impl FnOnce(Actor) -> Command) -> Result<Status> {
        let from_system = || ["USER", "USERNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        let actor = Actor::user().name(self.by.or_else(from_system).unwrap_or_default());
        let posted = self.tie.store(app, Durability::Synced)?.post(&self.session, command(actor))?;
        if app.json {
            let (waits, has_effect) = (posted.waits, posted.has_effect);
            app.out.json(&json!({"session_id": self.session, "waits": waits, "has_effect": has_effect}))?;
        } else if !posted.has_effect {
            app.out.line("Nothing needed to change.")?;
        } else if posted.waits {
            app.out.line(format_args!(
                "{done}. The session is open in another process. Its agent takes this in before its next step."
            ))?;
        } else {
            app.out.line(format_args!("{done}."))?;
        }
        Ok(Status::Success)
    }
}

impl Approve {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let yes = if self.always { Response::Always } else { Response::Allow };
        let (done, response) =
            self.answer.map_or(("Approved", yes), |text| ("Answered", Response::Text(text)));
        self.to.post(app, done, |actor| Command::answer(self.id, response, actor))
    }
}

impl Deny {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        self.to.post(app, "Denied", |actor| Command::answer(self.id, Response::Deny(self.reason), actor))
    }
}

impl Send {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        self.to.post(app, "Sent", |actor| Command::send(self.text, actor))
    }
}

impl Cancel {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        self.to.post(app, "Canceled", |actor| Command::cancel(self.reason, actor))
    }
}

#[derive(Serialize)]
struct Row<'a> {
    session_id: &'a SessionId,
    id: &'a RequestId,
    kind: &'a str,
    subject: String,
    requested_at: Timestamp,
}

impl Inbox {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let inbox = app.whole_store()?.inbox()?;
        // A person decides by the subject, so none of it may be cut off.
        let mut table = Table::new(&["SESSION", "ID", "KIND", "SUBJECT"]).uncut();
        for (session_id, pending) in &inbox.pending {
            let (request, requested_at) = (&pending.request, pending.requested_at);
            let row = Row {
                session_id,
                id: &pending.id,
                kind: request.kind(),
                subject: request.subject(),
                requested_at,
            };
            if app.json {
                app.out.json(&row)?;
            } else {
                table.row([session_id.into(), row.id.into(), row.kind.into(), row.subject.into()]);
            }
        }
        table.print(&mut app.out)?;
        if inbox.pending.is_empty() && inbox.unreadable.is_empty() && !app.json {
            app.out.line("Nothing waits for a person.")?;
        }
        let report = |id| {
            let message =
                format_args!("{id} cannot be read, and may hold requests: see `sessionlog verify {id}`");
            Failure::new(Status::Damaged, "damaged", message).report()
        };
        Ok(inbox.unreadable.iter().map(report).fold(Status::Success, Status::max))
    }
}
