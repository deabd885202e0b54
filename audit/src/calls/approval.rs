//! Which verdict a call ran under. An allow lasts until the call starts or its input changes.

use serde::{Serialize, Serializer};
use sessionlog::Kind;
use sessionlog::permissions::Verdict;

use crate::view::NOT_RECORDED;

/// The verdict that a call ran under, from the least alarming to the most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Approval {
    /// It was allowed.
    Allow,
    /// The log has no verdict.
    #[default]
    NotRecorded,
    /// Someone was to be asked, and no answer is recorded.
    Ask,
    /// An allow for another input, or for an earlier start.
    Lapsed,
    /// It was denied.
    Deny,
}

impl Serialize for Approval {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(match self {
            Self::Allow => "allow",
            Self::NotRecorded => NOT_RECORDED,
            Self::Ask => "ask",
            Self::Lapsed => "lapsed",
            Self::Deny => "deny",
        })
    }
}

/// Follows one call's verdicts, starts and changes, in order.
#[derive(Default)]
pub(super) struct Cover {
    standing: Approval,
    /// The kinds of start that have used the standing verdict. A tool and its process are one run.
    used_by: Vec<Kind>,
    /// Whether it has started with its present input.
    has_started: bool,
    /// The worst that any of its runs had.
    ran_under: Option<Approval>,
}

impl Cover {
    pub(super) fn approval(&self) -> Approval {
        self.ran_under.unwrap_or(self.standing)
    }

    pub(super) fn decide(&mut self, verdict: Verdict) {
        self.used_by.clear();
        self.standing = match verdict {
            Verdict::Allow => Approval::Allow,
            Verdict::Deny => Approval::Deny,
            _ => Approval::Ask,
        };
    }

    /// A recording may tell of a verdict only after the call that it was for.
    pub(super) fn backdate(&mut self) {
        self.ran_under = self.ran_under.map(|_| self.standing);
    }

    pub(super) fn change(&mut self) {
        self.lapse();
        self.has_started = false;
    }

    pub(super) fn start(&mut self, kind: Kind) {
        if self.used_by.contains(&kind) {
            self.lapse();
        } else {
            self.used_by.push(kind);
        }
        self.has_started = true;
        self.run();
    }

    pub(super) fn end(&mut self, has_succeeded: bool) {
        if !self.has_started || (has_succeeded && self.standing == Approval::Deny) {
            self.run();
        }
        self.has_started = true;
        self.lapse();
    }

    /// What is left for a call that starts again after its result.
    pub(super) fn for_restart(&self) -> Self {
        Self { standing: self.standing, used_by: self.used_by.clone(), ..Self::default() }
    }

    fn run(&mut self) {
        self.ran_under = self.ran_under.max(Some(self.standing));
    }

    fn lapse(&mut self) {
        if self.standing == Approval::Allow {
            self.standing = Approval::Lapsed;
        }
    }
}
