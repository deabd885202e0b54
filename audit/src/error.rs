//! What can go wrong.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use sessionlog::{Refusal, RefusalCode, SessionId};

/// The result of a call to this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Branch on [`kind`](Self::kind) or on [`root`](Self::root), never on the text.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store refused something, or could not be read or written.
    #[error(transparent)]
    Store(#[from] sessionlog::Error),
    /// A file or stream outside the store could not be read.
    #[error("{0}")]
    Read(#[from] io::Error),
    /// An answer could not be written.
    #[error("{0}")]
    Write(#[source] io::Error),
    /// An abbreviated id fits more than one session.
    #[error("{name} could be {first} or {second}")]
    #[non_exhaustive]
    Ambiguous {
        /// What was asked for.
        name: String,
        /// A session that it fits.
        first: SessionId,
        /// Another.
        second: SessionId,
    },
    /// What was asked for is not there. The text says what that was.
    #[error("{0}")]
    NotFound(String),
    /// A file is in none of the formats that can be imported.
    #[error("{0}")]
    UnknownFormat(String),
    /// Input is in a known format, but broken or past a limit.
    #[error("{0}")]
    InvalidInput(String),
    /// A policy cannot be used as it is written.
    #[error("{0}")]
    InvalidPolicy(String),
    /// A regular expression is not valid.
    #[error("{0}")]
    InvalidPattern(String),
    /// Someone else wrote to a session while it was being imported.
    #[error("{0} changed during the import; run it again")]
    Changed(SessionId),
    /// The [`Observer`](crate::Observer) asked to stop.
    #[error("stopped before the end")]
    Stopped,
    /// Another error, with the file, line or session that it is about.
    #[error("{place}: {source}")]
    #[non_exhaustive]
    At {
        /// The place, for people to read.
        place: String,
        /// What went wrong there.
        source: Box<Error>,
    },
}

impl Error {
    /// A word for what went wrong, which stays the same from release to release.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Store(error) => store_kind(error),
            Self::Read(error) if error.kind() == io::ErrorKind::NotFound => "not_found",
            Self::Read(_) | Self::Write(_) => "io",
            Self::Ambiguous { .. } => "ambiguous",
            Self::NotFound(_) => "not_found",
            Self::UnknownFormat(_) => "unknown_format",
            Self::InvalidInput(_) => "invalid_input",
            Self::InvalidPolicy(_) => "invalid_policy",
            Self::InvalidPattern(_) => "invalid_pattern",
            Self::Changed(_) => "changed",
            Self::Stopped => "stopped",
            Self::At { source, .. } => source.kind(),
        }
    }

    /// The error without the places that were added to it.
    pub fn root(&self) -> &Self {
        match self {
            Self::At { source, .. } => source.root(),
            _ => self,
        }
    }

    pub(crate) fn at(self, place: impl Display) -> Self {
        Self::At { place: place.to_string(), source: Box::new(self) }
    }

    pub(crate) fn in_file(self, path: &Path) -> Self {
        self.at(path.display())
    }

    pub(crate) fn reading(path: impl Into<PathBuf>, error: io::Error) -> Self {
        Self::Read(error).in_file(&path.into())
    }

    pub(crate) fn invalid(cause: impl Display) -> Self {
        Self::InvalidInput(cause.to_string())
    }

    /// Whether going on with the next file or session would be pointless.
    pub(crate) fn ends_the_work(&self) -> bool {
        matches!(self.root(), Self::Stopped | Self::Write(_))
    }
}

fn store_kind(error: &sessionlog::Error) -> &'static str {
    use sessionlog::Error::*;
    match error {
        Refused(refusal) => refusal.code.as_str(),
        NotFound { .. } => "not_found",
        Exists { .. } => "exists",
        Locked { .. } => "locked",
        Damaged(_) => "damaged",
        Newer { .. } => "newer",
        Replaced { .. } => "replaced",
        Poisoned => "poisoned",
        Diverged { .. } => "diverged",
        Remote { .. } => "remote",
        _ => "io",
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Store(refusal.into())
    }
}

/// Whether the session, event or blob that was asked for is not there.
pub(crate) fn is_not_found(error: &sessionlog::Error) -> bool {
    error.code() == Some(RefusalCode::NotFound)
}
