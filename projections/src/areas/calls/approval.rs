//! Which verdict a call ran under.

use serde::{Deserialize, Serialize};

use crate::permissions::Verdict;
use crate::schema::choices;

choices! {
    /// The verdict that a call ran under, from the least alarming to the most.
    #[derive(Default)]
    pub enum Approval {
        Allow = "allow",
        /// The log has no verdict.
        #[default] NotRecorded = "not recorded",
        /// A person was to be asked, and no answer is recorded.
        Ask = "ask",
        /// It had an allow that no longer held: that was for other arguments or an earlier start, the call had
        /// been stopped, or the rules had been tightened.
        Lapsed = "lapsed",
        Deny = "deny",
    }
}

impl From<Verdict> for Approval {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Allow => Self::Allow,
            Verdict::Ask => Self::Ask,
            Verdict::Deny => Self::Deny,
        }
    }
}

/// The two events that start a call. A tool and the process that it launches are one run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Starter {
    Tool,
    Process,
}

/// Follows one call's verdicts, starts and changes, in order.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Verdicts {
    /// What a start would run under now.
    standing: Approval,
    /// The starts that have used the standing verdict.
    used_by: Vec<Starter>,
    /// Whether it has started with its present input.
    has_started: bool,
    /// The worst that any of its runs had.
    ran_under: Option<Approval>,
}

impl Verdicts {
    pub(super) fn approval(&self) -> Approval {
        self.ran_under.unwrap_or(self.standing)
    }

    pub(super) fn decide(&mut self, verdict: Verdict) {
        self.used_by.clear();
        self.standing = verdict.into();
    }

    /// A recording may tell of a verdict only after the call that it was for.
    pub(super) fn backdate(&mut self) {
        self.ran_under = self.ran_under.map(|_| self.standing);
    }

    pub(super) fn change_input(&mut self) {
        self.lapse();
        self.has_started = false;
    }

    pub(super) fn start(&mut self, starter: Starter) {
        if self.used_by.contains(&starter) {
            self.lapse();
        } else {
            self.used_by.push(starter);
        }
        self.has_started = true;
        self.run();
    }

    pub(super) fn end(&mut self, has_succeeded: bool) {
        // A denial in the middle of a run counts only if the run succeeded in spite of it.
        if !self.has_started || (has_succeeded && self.standing == Approval::Deny) {
            self.run();
        }
        self.has_started = true;
        self.lapse();
    }

    /// What is left for a call that starts again after it ended.
    pub(super) fn for_restart(&self) -> Self {
        Self { standing: self.standing, used_by: self.used_by.clone(), ..Self::default() }
    }

    pub(super) fn lapse(&mut self) {
        if self.standing == Approval::Allow {
            self.standing = Approval::Lapsed;
        }
    }

    fn run(&mut self) {
        self.ran_under = self.ran_under.max(Some(self.standing));
    }
}
