//! What admission must know of calls that are over. It grows with the session, so it is not in the state.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::signal::Signal;
use super::{Disposition, ToolExecEnd};
use crate::inbox::Request;
use crate::replies::AssistantReply;
use crate::{CallId, Event, Sha256, TurnId, codec};

/// How many replies with calls are checked for being sent twice.
const RECENT_REPLIES: usize = 1024;

/// The results that calls have had, and the replies that asked for them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Finished {
    results: BTreeMap<TurnId, BTreeMap<CallId, Disposition>>,
    replies: BTreeSet<Sha256>,
}

impl Finished {
    pub(crate) fn apply(&mut self, event: &Event) {
        let Some(turn_id) = &event.turn_id else { return };
        match Signal::of(event) {
            Some(Signal::Reply(reply)) if reply.tool_calls().next().is_some() => {
                self.replies.insert(fingerprint(turn_id, reply));
            }
            Some(Signal::Finish(result)) => {
                let results = self.results.entry(turn_id.clone()).or_default();
                results.insert(result.call_id.clone(), result.disposition);
            }
            // The answer to a question becomes its call's new result.
            Some(Signal::Ask(Request::Question(question))) => {
                if let (Some(results), Some(call_id)) =
                    (self.results.get_mut(turn_id), &question.tool_call_id)
                {
                    results.remove(call_id);
                }
            }
            _ => {}
        }
    }

    /// Whether a call that is not open takes this result: its first, or the real one after `outcome_unknown`.
    pub(super) fn takes(&self, turn_id: &TurnId, result: &ToolExecEnd) -> bool {
        let unknown = Disposition::OutcomeUnknown;
        let earlier = self.results.get(turn_id).and_then(|results| results.get(&result.call_id));
        earlier.is_none_or(|earlier| *earlier == unknown && result.disposition != unknown)
    }

    /// Whether the turn has had exactly this reply.
    pub(crate) fn has_reply(&self, turn_id: &TurnId, reply: &AssistantReply) -> bool {
        self.replies.contains(&fingerprint(turn_id, reply))
    }
}

fn fingerprint(turn_id: &TurnId, reply: &AssistantReply) -> Sha256 {
    Sha256::of(codec::encode_state(&(turn_id, reply)).unwrap_or_default())
}

/// Checksums of the ids in the latest replies with calls. A match only means that [`Finished`] is worth loading.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RecentReplies(VecDeque<u32>);

impl RecentReplies {
    pub(crate) fn push(&mut self, turn_id: &TurnId, reply: &AssistantReply) {
        let Some(checksum) = checksum(turn_id, reply) else { return };
        if self.0.len() >= RECENT_REPLIES {
            self.0.pop_front();
        }
        self.0.push_back(checksum);
    }

    pub(crate) fn may_hold(&self, turn_id: &TurnId, reply: &AssistantReply) -> bool {
        checksum(turn_id, reply).is_some_and(|checksum| self.0.contains(&checksum))
    }
}

fn checksum(turn_id: &TurnId, reply: &AssistantReply) -> Option<u32> {
    let (call_id, _) = reply.tool_calls().next()?;
    let mut hasher = crc32fast::Hasher::new();
    for id in [turn_id.as_str(), reply.reply_id.as_str(), call_id.as_str()] {
        hasher.update(id.as_bytes());
    }
    Some(hasher.finalize())
}
