//! Why a command failed, and the exit status that says so.

use std::fmt::Display;
use std::io;

use sessionlog::Refusal;
use sessionlog_audit::Error;

/// The exit statuses that scripts depend on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Status {
    /// It worked.
    Success = 0,
    /// Refused input, something not found, or a negative answer.
    Refused = 1,
    /// Wrong usage.
    Usage = 2,
    /// Damaged data.
    Damaged = 3,
    /// Another writer has the session.
    Locked = 4,
    /// Any other I/O error.
    Io = 5,
}

/// An error for whoever ran the command.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    /// What the process exits with. Only a closed pipe gives `Success`: its reader has all it wanted.
    pub(crate) status: Status,
    /// The word that scripts branch on.
    kind: &'static str,
    message: String,
}

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    pub(crate) fn new(status: Status, kind: &'static str, message: impl Display) -> Self {
        Self { status, kind, message: message.to_string() }
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(Status::Usage, "usage", message)
    }

    /// Tells the user, and gives the status to exit with.
    pub(crate) fn report(&self) -> Status {
        if self.status != Status::Success {
            crate::terminal::error(self.kind, &self.message);
        }
        self.status
    }

    /// Says where it happened.
    pub(crate) fn within(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use sessionlog::Error::{Damaged, Io, Locked, Poisoned, Remote, Replaced, Unpushed};
        let status = match error.root() {
            Error::Store(Damaged(_)) => Status::Damaged,
            Error::Store(Locked { .. }) => Status::Locked,
            Error::Store(Io { .. } | Remote { .. } | Unpushed { .. } | Poisoned | Replaced { .. }) => {
                Status::Io
            }
            Error::Write(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Status::Success,
            Error::Read(cause) if cause.kind() == io::ErrorKind::NotFound => Status::Refused,
            Error::Read(_) | Error::Write(_) => Status::Io,
            Error::InvalidPattern(_) => Status::Usage,
            _ => Status::Refused,
        };
        Self::new(status, error.kind(), error)
    }
}

/// The command's own I/O is its output.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Error::Write(error).into()
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Error::from(refusal).into()
    }
}

impl From<sessionlog::Error> for Failure {
    fn from(error: sessionlog::Error) -> Self {
        Error::from(error).into()
    }
}
