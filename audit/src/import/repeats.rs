//! Finds history that another session of the store already counts.
//!
//! Claude Code copies earlier records into the file of a resumed or forked session, with no mark on
//! them. They keep the provider's ids and mostly their times, and those identify them here.

use std::collections::{HashMap, HashSet};

use sessionlog::{Draft, Filter, Kind, Payload, SessionId, Store, Timestamp};

use super::Format;
use super::header::fingerprint;
use crate::Result;
use crate::sessions;

/// Joins a message's id and its request's in a usage report. Together they are unique, whatever the time.
pub(super) const ID_SEPARATOR: char = ' ';

const IDENTIFIED_KINDS: [Kind; 4] =
    [Kind::UserMessage, Kind::AssistantReply, Kind::ToolExecEnd, Kind::TurnProviderUsageReported];

/// Which session first had each message, result and usage report.
#[derive(Default)]
pub(super) struct Repeats {
    sessions: Vec<SessionId>,
    loaded: HashSet<SessionId>,
    /// Stored sessions and their workspaces, once the store has been listed.
    unloaded: Option<Vec<(SessionId, String)>>,
    /// Indexes into `sessions`.
    owners: HashMap<u64, u32>,
}

/// Whose a record is.
pub(super) enum Owner {
    ThisSession,
    Other(SessionId),
    /// It has nothing to be known by.
    Unknown,
}

impl Repeats {
    /// Takes note of the sessions that the store had at first in this workspace, or above or below it.
    pub(super) fn load_workspace(&mut self, store: &Store, workspace: &str, format: Format) -> Result<()> {
        let stored = match self.unloaded.take() {
            Some(stored) => stored,
            None => sessions::summaries(store)?.into_iter().map(|(id, it)| (id, it.workspace_root)).collect(),
        };
        let (near, far): (Vec<_>, _) = stored
            .into_iter()
            .partition(|(_, root)| root.starts_with(workspace) || workspace.starts_with(root));
        self.unloaded = Some(far);
        near.iter().for_each(|(id, _)| self.load(store, id, format));
        Ok(())
    }

    /// Takes note of a stored session's own events, if it came from this format. Damage to it is for
    /// `verify` to report, and no reason to refuse another file.
    pub(super) fn load(&mut self, store: &Store, id: &SessionId, format: Format) {
        let Ok(reader) = store.reader(id) else { return };
        let Ok(state) = reader.state() else { return };
        let is_of_format = state.import.is_some_and(|import| import.source.starts_with(format.name()));
        let is_counted = sessions::successor(store, &state.provenance).is_none();
        if !is_of_format || !is_counted || !self.loaded.insert(id.clone()) {
            return;
        }
        for event in
            reader.replay(Filter::new().only(IDENTIFIED_KINDS)).into_iter().flatten().map_while(Result::ok)
        {
            if event.inherited {
                continue;
            }
            if let Some(key) = identity(&event.payload, event.time) {
                self.claim(key, id);
            }
            if let Payload::TurnProviderUsageReported(usage) = &event.payload
                && let Some(key) = timeless_identity(&usage.request_id)
            {
                self.claim(key, id);
            }
        }
    }

    /// Gives all that `old` had to the session that supersedes it.
    pub(super) fn hand_over(&mut self, old: &SessionId, new: &SessionId) {
        for id in self.sessions.iter_mut().filter(|id| *id == old) {
            id.clone_from(new);
        }
        self.loaded.insert(old.clone());
    }

    pub(super) fn is_empty(&self) -> bool {
        self.owners.is_empty()
    }

    /// Says who has a record's drafts, and gives those that nobody has to `id`.
    pub(super) fn owner(&mut self, drafts: &[Draft], request_id: &str, id: &SessionId) -> Owner {
        // A result goes with its call, so in a copy with new times it is no sign of new work.
        let timeless = timeless_identity(request_id).map(|key| (key, true));
        let timed = drafts.iter().filter_map(|draft| {
            Some((identity(&draft.payload, draft.time?)?, !matches!(draft.payload, Payload::ToolExecEnd(_))))
        });
        let mut owner = Owner::Unknown;
        for (key, is_telling) in timeless.into_iter().chain(timed) {
            match self.claim(key, id) {
                first if first == id && !is_telling => {}
                first if first == id => owner = Owner::ThisSession,
                first => return Owner::Other(first.clone()),
            }
        }
        owner
    }

    fn claim(&mut self, key: u64, id: &SessionId) -> &SessionId {
        if self.sessions.last() != Some(id) {
            self.sessions.push(id.clone());
        }
        let newest = self.sessions.len() as u32 - 1;
        &self.sessions[*self.owners.entry(key).or_insert(newest) as usize]
    }
}

fn timeless_identity(request_id: &str) -> Option<u64> {
    request_id.contains(ID_SEPARATOR).then(|| fingerprint(request_id))
}

fn identity(payload: &Payload, time: Timestamp) -> Option<u64> {
    let content = match payload {
        Payload::UserMessage(message) => fingerprint(&message.content),
        Payload::AssistantReply(reply) => {
            let block = reply.blocks.first()?;
            fingerprint((&reply.reply_id, &block.call_id, block.text.len()))
        }
        Payload::ToolExecEnd(result) => fingerprint(&result.call_id),
        Payload::TurnProviderUsageReported(usage) => {
            // The first release stored the message's id alone.
            let message_id = usage.request_id.split(ID_SEPARATOR).next();
            fingerprint((message_id, usage.input_tokens, usage.output_tokens))
        }
        _ => return None,
    };
    Some(fingerprint((time, content)))
}
