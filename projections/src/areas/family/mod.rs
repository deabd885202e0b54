//! Sub-agents that have sessions of their own, and what passes between them and their ancestors.
//!
//! A session's state depends on its own log alone. So before each step a session reads its relatives and copies
//! what concerns it: a child its [allowance](AllowanceCopied) and the restrictions that were added above it, and a
//! parent what its descendants have [spent](ChildSpendingSeen).

mod events;
pub(crate) mod oversight;

use std::collections::{BTreeMap, BTreeSet};

pub use events::*;
use serde::{Deserialize, Serialize};

use crate::goals::Spending;
use crate::{Seq, SessionId, SessionState};

/// What a session has copied from its relatives.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Family {
    /// What its ancestors allow it, if it is a sub-agent.
    pub allowance: Option<AllowanceCopied>,
    /// What each of its sub-agents, at any depth, had spent when it last looked.
    pub spent: BTreeMap<SessionId, Spending>,
    /// The sub-agents whose calls have no result. One that was canceled can still be charged for a late reply.
    pub unfinished: BTreeSet<SessionId>,
    /// When the call of each other sub-agent got its result.
    pub(crate) ended_at: BTreeMap<SessionId, Seq>,
}

impl SessionState {
    /// The session that oversees this one. A fork of a sub-agent is nobody's sub-agent.
    #[doc(hidden)]
    pub fn overseer(&self) -> Option<&SessionId> {
        let parent = self.settings.parent.as_ref().filter(|_| self.catalog.forked_from.is_none())?;
        Some(&parent.session_id)
    }

    pub(crate) fn hold(&self) -> Option<Hold> {
        self.family.allowance.as_ref()?.hold
    }

    /// Whether it has spent all that its ancestors allow it.
    pub(crate) fn has_used_allowance(&self) -> bool {
        let Some(allowance) = &self.family.allowance else { return false };
        let own = Spending::of(&self.usage.own);
        allowance.hold == Some(Hold::OutOfBudget)
            || allowance.tokens.is_some_and(|limit| own.tokens >= limit)
            || allowance.model_calls.is_some_and(|limit| own.model_calls >= limit)
            || allowance.cost.is_some_and(|limit| own.cost >= limit)
            || allowance.active_ms.is_some_and(|limit| self.progress.active_ms >= limit)
    }
}
