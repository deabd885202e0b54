//! What is live in a session.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::attachments::StagedAttachment;
use crate::calls::{Change, Life, OpenCall, RecentReplies, Stopped};
use crate::event::Class;
use crate::executions::Executions;
use crate::family::Family;
use crate::goals::Goals;
use crate::history::Conversation;
use crate::imports::{ImportProgressed, Provenance};
use crate::inbox::{InputQueued, Pending};
use crate::permissions::Permissions;
use crate::planning::Planning;
use crate::refusal::{ensure, refusal};
use crate::runs::Run;
use crate::session::{Catalog, Settings};
use crate::steps::Progress;
use crate::tasks::Tasks;
use crate::turns::TurnRow;
use crate::usage::Usage;
use crate::values::Recent;
use crate::verification::Verification;
use crate::{Event, Ordered, Projection, Refusal, Seq};

/// Everything that is live in a session: what an agent needs in order to go on.
///
/// It holds no message or tool bodies, so resuming costs what is live and not what has happened. Those
/// are in projections that are folded on demand, such as [`History`](crate::history::History) and
/// [`TurnState`](crate::turns::TurnState).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionState {
    /// The last event that was applied.
    pub last_sequence: Option<Seq>,
    /// The workspace, the model and other configuration.
    pub settings: Settings,
    /// The title, flags and times by which the session is listed.
    pub catalog: Catalog,
    /// The current goal and the earlier ones.
    pub goals: Goals,
    /// The task tree.
    pub tasks: Tasks,
    /// Boards and checklists.
    pub planning: Planning,
    /// The permission mode, grants and deny rules.
    pub permissions: Permissions,
    /// The inbox: everything that waits for a person, oldest first.
    pub pending: Ordered<Pending>,
    /// The calls that may still run or are running, oldest first.
    pub open_calls: Ordered<OpenCall>,
    /// Processes that have not ended.
    pub executions: Executions,
    /// One small row for each turn.
    pub turns: Ordered<TurnRow>,
    /// How many messages there are, and where the history starts.
    pub conversation: Conversation,
    /// One small row for each run.
    pub runs: Ordered<Run>,
    /// The attempts to verify the work.
    pub verification: Verification,
    /// What the user typed while the agent was busy.
    pub queued_input: Ordered<InputQueued>,
    /// Attachments that wait for the next message, without their content.
    pub staged_attachments: Ordered<StagedAttachment>,
    /// Tokens, cost, tool calls and context fill.
    pub usage: Usage,
    /// What it has copied from its ancestors, and what its sub-agents have spent.
    #[serde(default)]
    pub family: Family,
    /// How far the source file has been read, if the session was imported.
    pub import: Option<ImportProgressed>,
    /// How it was imported, and what has replaced it.
    #[serde(default)]
    pub provenance: Provenance,
    /// How many events a newer release wrote.
    pub unknown_events: u64,
    /// The first of those that cannot be ignored. While it is set, writes and checks are refused.
    pub unreadable_at_seq: Option<Seq>,
    batch_keys: Recent<Range<Seq>>,
    #[serde(default)]
    pub(crate) progress: Progress,
    #[serde(default)]
    pub(crate) stopped: Stopped,
    #[serde(default)]
    pub(crate) recent_replies: RecentReplies,
    /// Requests that were withdrawn because a grant covers them. Their answers may still be on the way.
    #[serde(default)]
    pub(crate) covered_requests: Recent<Pending>,
}

impl SessionState {
    /// The sequence that the next event will get.
    pub fn next_sequence(&self) -> Seq {
        self.last_sequence.map_or(Seq(0), Seq::next)
    }

    /// Applies an event, or says why not. Gaps are fine, because readers may filter. Ephemeral events
    /// have no effect.
    ///
    /// # Errors
    ///
    /// `stale`, changing nothing, if the event does not come after the last one.
    pub fn try_apply(&mut self, event: &Event) -> Result<(), Refusal> {
        self.apply_and_tell(event, |_, _| {})
    }

    /// The same, telling what the event did to each call.
    #[inline]
    pub(crate) fn apply_and_tell(
        &mut self,
        event: &Event,
        tell: impl FnMut(&OpenCall, Change<'_>),
    ) -> Result<(), Refusal> {
        let class = event.kind().class();
        if class == Class::Ephemeral {
            return Ok(());
        }
        let sequence = event.sequence;
        ensure!(self.last_sequence < Some(sequence), Stale, "event {sequence} was already applied");
        self.catalog.observe(event, self.last_sequence.is_none());
        self.last_sequence = Some(sequence);
        self.extend_turn(event, class);
        // The event's own rules come first, because an answer's rules still need to find its request.
        event.payload.rules().apply(self, event);
        self.note_progress(event);
        self.advance_calls(event, tell);
        if let Some(batch) = &event.batch_key {
            let first = Seq(sequence.next().0.saturating_sub(batch.event_count));
            self.batch_keys.push(&batch.key, first..sequence.next());
        }
        Ok(())
    }

    #[inline]
    fn advance_calls(&mut self, event: &Event, mut tell: impl FnMut(&OpenCall, Change<'_>)) {
        let Self { open_calls: open, stopped, pending, usage, turns, family, .. } = self;
        let tell = |call: &mut OpenCall, change: Change<'_>| {
            match change {
                Change::Opened => usage.count_tool_call(event),
                Change::Finished => {
                    if let Some(child) = &call.child {
                        family.unfinished.remove(child);
                        family.ended_at.insert(child.clone(), event.sequence);
                    }
                }
                Change::Answered(pending, resolution) => call.take_answer(pending, resolution),
                _ => {}
            }
            // The view of a turn is folded over its range, which must hold whatever changed its calls.
            if let Some(turn) = turns.get_mut(&call.turn_id) {
                turn.last_seq = event.sequence;
            }
            tell(call, change);
        };
        Life { open, stopped, pending, event, sees_whole_log: true, tell }.advance();
    }

    pub(crate) fn batch_with_key(&self, key: &str) -> Option<Range<Seq>> {
        self.batch_keys.get(key).cloned()
    }

    pub(crate) fn ensure_readable(&self) -> Result<(), Refusal> {
        match self.unreadable_at_seq {
            Some(sequence) => Err(refusal!(Unsupported, "event {sequence} was written by a newer release")),
            None => Ok(()),
        }
    }
}

impl Projection for SessionState {
    const NAME: &str = "sessionlog-state";
    const VERSION: u32 = 2;
    const READS_BODIES: bool = false;

    fn apply(&mut self, event: &Event) {
        _ = self.try_apply(event);
    }
}
