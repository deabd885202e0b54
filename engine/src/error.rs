//! What can go wrong, by what the caller should do next.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use sessionlog_format::Fault;

use crate::fs::IoError;
use crate::store::session_of_folder;
use crate::{Damage, LogName, Refusal, RefusalCode, RouteKey, Seq, SessionId, log};

/// The result of a call to the engine.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input is wrong, or the state does not allow it. Nothing was written.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// There is no such session.
    #[error("there is no session {session}")]
    #[non_exhaustive]
    NotFound {
        /// The session.
        session: SessionId,
    },
    /// A session with this id exists. Open it, or choose another id.
    #[error("the session {session} already exists")]
    #[non_exhaustive]
    Exists {
        /// The session.
        session: SessionId,
    },
    /// Another writer has this session. Wait, or use a reader.
    #[error("the session {session} is locked by {holder}")]
    #[non_exhaustive]
    Locked {
        /// The session.
        session: SessionId,
        /// Who holds it, for people to read.
        holder: String,
    },
    /// Bytes that were durable no longer verify. Nothing was changed. Restore them, or see
    /// [`Store::repair`](crate::Store::repair).
    #[error("{0}")]
    Damaged(Box<Damage>),
    /// A file is intact, but in a format that this release does not know. Upgrade; do not repair.
    #[error("{} was written by a newer release", path.display())]
    #[non_exhaustive]
    Newer {
        /// The file.
        path: PathBuf,
    },
    /// What was read so far is no longer in the log, because it was repaired, or deleted and made again.
    /// Read it again from the start.
    #[error("{} was replaced while it was being read", path.display())]
    #[non_exhaustive]
    Replaced {
        /// The log's folder.
        path: PathBuf,
    },
    /// An earlier write or sync failed, and its batch may or may not have survived. The handle has let go of
    /// the session: open it again.
    #[error("an earlier write to this session failed: open it again")]
    Poisoned,
    /// Two machines have continued one log differently. Nothing was overwritten on either side. The remote's `follow`
    /// keeps this store's events, and goes on from the remote's.
    #[error(
        "{} and its remote copy differ from event {sequence} on. Nothing was overwritten",
        key.as_ref().map_or_else(|| log.to_string(), |key| format!("the route {key:?}"))
    )]
    #[non_exhaustive]
    Diverged {
        /// The log.
        log: LogName,
        /// The first event that differs.
        sequence: Seq,
        /// The key, if the log is a route's.
        key: Option<RouteKey>,
    },
    /// A request to a remote failed, and went on failing. Both sides are valid: try again later.
    #[error("cannot use {url}: {cause}")]
    #[non_exhaustive]
    Remote {
        /// The object or folder.
        url: String,
        /// What went wrong, with no credential in it. The client's own error can quote one, so it is not kept as
        /// a source.
        cause: String,
    },
    /// A post is stored on this machine and takes effect here, but other hosts do not have it. Do not post it again.
    /// Its [kind](Error::kind) is [`ErrorKind::Remote`].
    #[error(
        "the post to {session} takes effect on this machine, so do not repeat it. It was not pushed: {cause}"
    )]
    #[non_exhaustive]
    Unpushed {
        /// The session.
        session: SessionId,
        /// Why it was not pushed.
        #[source]
        cause: Box<Error>,
    },

    /// The operating system reported a failure, such as a full disk. This is never a reason to repair.
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// What was being done.
        action: &'static str,
        /// To which file or folder.
        path: PathBuf,
        /// What the system said. It is also the error's [`source`](std::error::Error::source).
        #[source]
        cause: io::Error,
    },
}

/// What kind of failure an [`Error`] is. Programs branch on this, because the text of an error may change.
///
/// A kind keeps its meaning and its [word](Self::as_str) in every later release.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Nothing was written, for this reason. It covers [`Error::Refused`], [`Error::NotFound`] and [`Error::Exists`].
    Refused(RefusalCode),
    /// See [`Error::Locked`].
    Locked,
    /// See [`Error::Damaged`].
    Damaged,
    /// See [`Error::Newer`].
    Newer,
    /// See [`Error::Replaced`].
    Replaced,
    /// See [`Error::Poisoned`].
    Poisoned,
    /// See [`Error::Diverged`].
    Diverged,
    /// See [`Error::Remote`].
    Remote,
    /// See [`Error::Io`].
    Io,
}

impl ErrorKind {
    /// The kind as one word, for JSON and for other languages. A refusal's word is its code, such as `not_found`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Refused(code) => code.as_str(),
            Self::Locked => "locked",
            Self::Damaged => "damaged",
            Self::Newer => "newer",
            Self::Replaced => "replaced",
            Self::Poisoned => "poisoned",
            Self::Diverged => "diverged",
            Self::Remote => "remote",
            Self::Io => "io",
        }
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Error {
    /// What kind of failure this is.
    ///
    /// ```
    /// use sessionlog::{ErrorKind, RefusalCode, Store};
    ///
    /// let error = Store::in_memory().open_session("absent").unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::Refused(RefusalCode::NotFound));
    /// assert_eq!(error.kind().as_str(), "not_found");
    /// ```
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Refused(refusal) => ErrorKind::Refused(refusal.code),
            Self::NotFound { .. } => ErrorKind::Refused(RefusalCode::NotFound),
            Self::Exists { .. } => ErrorKind::Refused(RefusalCode::Exists),
            Self::Locked { .. } => ErrorKind::Locked,
            Self::Damaged(_) => ErrorKind::Damaged,
            Self::Newer { .. } => ErrorKind::Newer,
            Self::Replaced { .. } => ErrorKind::Replaced,
            Self::Poisoned => ErrorKind::Poisoned,
            Self::Diverged { .. } => ErrorKind::Diverged,
            Self::Remote { .. } | Self::Unpushed { .. } => ErrorKind::Remote,
            Self::Io { .. } => ErrorKind::Io,
        }
    }

    /// The code of a refusal. A missing or an existing session has one too.
    pub fn code(&self) -> Option<RefusalCode> {
        match self.kind() {
            ErrorKind::Refused(code) => Some(code),
            _ => None,
        }
    }

    pub(crate) fn refused(code: RefusalCode, message: impl Into<String>) -> Self {
        Refusal::new(code, message).into()
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::refused(RefusalCode::Invalid, message)
    }

    /// The error for asking about a sequence that a log has not reached.
    pub(crate) fn past_end(next_sequence: u64) -> Self {
        let last = next_sequence.saturating_sub(1);
        Self::refused(RefusalCode::NotFound, format!("there is no such event: the last is {last}"))
    }
}

/// Gives the value, or logs a failure that the engine can go on without and has no caller to return to.
///
/// `action` completes the sentence "failed to …".
pub(crate) fn or_warn<T>(outcome: Result<T, impl Into<Error>>, action: impl fmt::Display) -> Option<T> {
    match outcome.map_err(Into::into) {
        Ok(value) => Some(value),
        Err(error) => {
            ::log::warn!(target: "sessionlog", "failed to {action}: {error}");
            None
        }
    }
}

impl From<IoError> for Error {
    fn from(IoError { action, path, source }: IoError) -> Self {
        Self::Io { action, path, cause: source }
    }
}

impl From<log::Error> for Error {
    fn from(error: log::Error) -> Self {
        let about = |folder: &Path, kind: io::ErrorKind, error: &dyn Fn(SessionId) -> Self| {
            let otherwise = || Self::Io { action: "open", path: folder.to_owned(), cause: kind.into() };
            session_of_folder(folder).map_or_else(otherwise, error)
        };
        match error {
            log::Error::Io(error) => error.into(),
            log::Error::Damaged(damage) => Self::Damaged(damage),
            log::Error::Newer(path) => Self::Newer { path },
            log::Error::Missing(log) => {
                about(&log, io::ErrorKind::NotFound, &|session| Self::NotFound { session })
            }
            log::Error::Exists(log) => {
                about(&log, io::ErrorKind::AlreadyExists, &|session| Self::Exists { session })
            }
            log::Error::Locked { log, holder } => about(&log, io::ErrorKind::WouldBlock, &|session| {
                Self::Locked { session, holder: holder.clone() }
            }),
            log::Error::Replaced(path) => Self::Replaced { path },
            log::Error::Poisoned => Self::Poisoned,
            log::Error::Unframeable(fault @ Fault::TooLarge) => Self::invalid(fault.to_string()),
            log::Error::Unframeable(fault) => Self::invalid(format!("the batch cannot be stored: {fault}")),
            log::Error::InsideBatch { first, last } => Self::invalid(match first.checked_sub(1) {
                Some(before) => {
                    format!("events {first} to {last} are one batch: fork at {before} or at {last}")
                }
                None => format!("events 0 to {last} are one batch: fork at {last}"),
            }),
            log::Error::PastEnd { next_sequence } => Self::past_end(next_sequence),
        }
    }
}
