//! What the start of a transcript says about its session.

use std::hash::{DefaultHasher, Hash, Hasher};

use sessionlog::session::Parent;
use sessionlog::{SessionId, Timestamp};

use super::input::Input;

/// Leaves room for the number that sets a changed file's session apart.
const MAX_ID_CHARS: usize = 110;

/// What is needed to create a session, before its records are mapped.
#[derive(Clone)]
pub(super) struct Header {
    /// The id that the session gets, unless another file has taken it.
    pub(super) id: SessionId,
    /// The id that it got if the file was imported before any record had named the session.
    pub(super) stand_in: Option<SessionId>,
    pub(super) workspace: String,
    pub(super) parent: Option<Parent>,
    pub(super) started: Option<Timestamp>,
    pub(super) agent_version: String,
    /// The repository's URL, folder or name.
    pub(super) repository: String,
    /// Whether it is a sub-agent that is known only from its parent's progress records.
    pub(super) from_progress: bool,
    /// The input without the files that it goes on from. A session that has only that gives way.
    pub(super) alone: Option<Input>,
    /// The files that it names as its sub-agents or its continuation. They are never opened for that.
    pub(super) references: Vec<String>,
}

impl Header {
    /// The header of the session that another program calls `name`.
    pub(super) fn new(name: &str) -> Self {
        Self::with_id(session_id(name))
    }

    pub(super) fn with_id(id: SessionId) -> Self {
        Self {
            id,
            stand_in: None,
            workspace: String::new(),
            parent: None,
            started: None,
            agent_version: String::new(),
            repository: String::new(),
            from_progress: false,
            alone: None,
            references: Vec::new(),
        }
    }

    /// The last part alone, since a URL can hold a password.
    pub(super) fn repository_name(&self) -> &str {
        let last = self.repository.trim_end_matches('/').rsplit(['/', '\\', ':', '@']).next();
        last.unwrap_or_default().trim_end_matches(".git")
    }
}

/// The nearest valid session id to another program's name for a session.
pub(super) fn session_id(name: &str) -> SessionId {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || "._".contains(c) { c } else { '-' };
    let id: String =
        name.chars().map(allowed).skip_while(|c| !c.is_ascii_alphanumeric()).take(MAX_ID_CHARS).collect();
    SessionId::new(if id.is_empty() { "imported".into() } else { id })
        .expect("only allowed characters are left")
}

/// Stands in for an id in the sets that grow with a transcript. It is never stored.
pub(super) fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
