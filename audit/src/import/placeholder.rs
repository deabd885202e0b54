//! A session that is made before its transcript is imported, so that a hook has somewhere to record its verdicts.

use sessionlog::imports::{ImportDescribed, ImportProgressed};
use sessionlog::session::{Parent, SessionConfigured};
use sessionlog::{Draft, SessionId};

use super::header::session_id;
use super::input::Prefix;
use super::{Format, claude};

pub(crate) struct Placeholder {
    /// The id that an import will look under.
    pub(crate) id: SessionId,
    parent: Option<Parent>,
    format: Format,
}

impl Placeholder {
    /// For what the agent calls `session`, or for a sub-agent of that.
    pub(crate) fn new(format: Format, session: &str, subagent: Option<&str>) -> Self {
        let own = session_id(session);
        let id = match subagent.filter(|it| !it.is_empty()) {
            Some(subagent) if format == Format::ClaudeCode => claude::subagent_id(session, subagent),
            // A sub-agent of Codex is a thread with an id of its own.
            Some(subagent) => session_id(subagent),
            None => own.clone(),
        };
        Self { parent: (id != own).then(|| Parent::new(own)), id, format }
    }

    /// An import of which nothing has been read yet. Any transcript with this id goes on from there.
    pub(crate) fn first_batch(&self, workspace: &str, transcript: &str) -> [Draft; 3] {
        [
            SessionConfigured::new(workspace).parent(self.parent.clone()).into(),
            ImportDescribed::new(self.format.profile().revision).into(),
            ImportProgressed::new(format!("{}:{transcript}", self.format), 0, Prefix::default().sha256())
                .into(),
        ]
    }
}
