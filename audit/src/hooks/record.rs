//! The session that a hook writes to. It is the one that an import of the agent's transcript goes on with.

use std::path::{Path, PathBuf};
use std::time::Duration;

use sessionlog::{Error, Session, Store};

use super::{Agent, Message};
use crate::import::{self, Format, Importer, Placeholder};
use crate::{Result, sessions};

/// How long a hook waits for others that write the same session.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn open(store: &Store, agent: Agent, message: &Message) -> Result<Session> {
    let format = match agent {
        Agent::ClaudeCode => Format::ClaudeCode,
        Agent::Codex => Format::Codex,
    };
    let placeholder = Placeholder::new(format, &message.session_id, message.agent_id.as_deref());
    let session = match store.open_session_within(&placeholder.id, LOCK_TIMEOUT) {
        Err(Error::NotFound { .. }) => {
            let transcript = message.transcript_path.as_deref().unwrap_or_default();
            match store
                .create(&placeholder.id, placeholder.first_batch(&message.workspace(agent), transcript))
            {
                // The hook of a call that runs beside this one was first.
                Err(Error::Exists { .. }) => store.open_session_within(&placeholder.id, LOCK_TIMEOUT)?,
                created => created?,
            }
        }
        opened => opened?,
    };
    if session.state().provenance.superseded_by.is_none() {
        return Ok(session);
    }
    session.close()?;
    Ok(store.open_session_within(sessions::current_id(store, &placeholder.id), LOCK_TIMEOUT)?)
}

/// Imports what is new in the agent's transcript, and in those of its sub-agents.
pub(super) fn import_transcripts(store: Store, message: &Message) -> Result<()> {
    let own = message.transcript_path.as_deref().map(Path::new);
    let subagents = own.map(|own| own.with_extension("").join("subagents"));
    let named =
        [&message.transcript_path, &message.agent_transcript_path].into_iter().flatten().map(PathBuf::from);
    // An agent can be told to keep no transcript.
    let paths: Vec<_> = named.chain(subagents).filter(|path| path.is_absolute() && path.exists()).collect();
    Importer::new(store).import_found(import::find(&paths, &mut ())?, &mut ()).map(drop)
}
