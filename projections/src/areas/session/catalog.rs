//! How a session appears in a listing.

use serde::{Deserialize, Serialize};

use super::titles::MAX_TITLE_CHARS;
use super::{Parent, UNTITLED};
use crate::goals::GoalStatus;
use crate::imports::Provenance;
use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules, only_if};
use crate::schema::{choices, records};
use crate::usage::{ContextFill, Tally};
use crate::{Event, Kind, ProjectId, RunId, Seq, SessionId, SessionState, Timestamp};

/// A session's title, flags and times.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Catalog {
    /// The title, or empty.
    pub title: String,
    /// Where the title came from.
    pub title_source: Option<TitleSource>,
    /// Whether the session is pinned.
    pub pinned: bool,
    /// Whether it is archived.
    pub archived: bool,
    /// When it was created or forked.
    pub created_at: Timestamp,
    /// The time of its last event, not counting those about artifacts.
    pub updated_at: Timestamp,
    /// The latest time among its creation, messages, run events and touches.
    pub last_active_at: Timestamp,
    /// Where it was forked from.
    pub forked_from: Option<ForkPoint>,
}

/// The last event that a fork shares with its source.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ForkPoint {
    /// The source.
    pub session_id: SessionId,
    /// The event.
    pub sequence: Seq,
}

impl Catalog {
    pub(crate) fn observe(&mut self, event: &Event, is_first: bool) {
        if is_first || event.kind() == Kind::SessionForked {
            self.created_at = event.time;
            self.last_active_at = event.time;
        }
        if !matches!(event.kind(), Kind::ArtifactSaved | Kind::ArtifactsPurged) {
            self.updated_at = event.time;
        }
    }

    pub(crate) fn note_activity(&mut self, event: &Event) {
        self.last_active_at = self.last_active_at.max(event.time);
    }
}

/// A session's row in a listing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// Its last event.
    pub last_sequence: Option<Seq>,
    /// Its project.
    pub project_id: Option<ProjectId>,
    /// Its main root.
    pub workspace_root: String,
    /// Its title, flags and times.
    pub catalog: Catalog,
    /// The session that started it as a sub-agent.
    pub parent: Option<Parent>,
    /// How many messages it has had since it was last cleared.
    pub message_count: u64,
    /// Its own usage.
    pub own: Tally,
    /// The usage in the history that it took over from another session.
    pub inherited: Tally,
    /// Its model.
    pub model: String,
    /// That model's family.
    pub family: String,
    /// How full its context is.
    pub fill: Option<ContextFill>,
    /// The run that is in progress or failed.
    pub unfinished_run_id: Option<RunId>,
    /// The status of its goal.
    pub goal_status: Option<GoalStatus>,
    /// How many things wait for a person.
    pub pending_count: u64,
    /// How it was imported, and what has replaced it.
    #[serde(default)]
    pub provenance: Provenance,
}

impl Summary {
    /// The title, or `New session`.
    pub fn display_title(&self) -> &str {
        if self.catalog.title.is_empty() { UNTITLED } else { &self.catalog.title }
    }
}

impl SessionState {
    /// The session's row in a listing.
    pub fn summary(&self) -> Summary {
        Summary {
            last_sequence: self.last_sequence,
            project_id: self.settings.project_id.clone(),
            workspace_root: self.settings.workspace_root.clone(),
            catalog: self.catalog.clone(),
            parent: self.settings.parent.clone(),
            message_count: self.conversation.message_count,
            own: self.usage.own,
            inherited: self.usage.inherited,
            model: self.settings.model.clone(),
            family: self.settings.family.clone(),
            fill: self.usage.fill.clone(),
            unfinished_run_id: self.unfinished_run().map(|run| run.run_id.clone()),
            goal_status: self.goal().map(|goal| goal.status),
            pending_count: self.pending.len() as u64,
            provenance: self.provenance.clone(),
        }
    }
}

choices! {
    /// Where a title came from, from the lowest rank to the highest.
    #[derive(Default)]
    pub enum TitleSource { Fallback = "fallback", Generated = "generated", #[default] User = "user" }
}

records! {
    /// Sets the title, trimmed. The same title again, or one of a lower rank than the current, is a no-op.
    ///
    /// Refused unless it is one line of 1 to 200 characters (`invalid`).
    pub struct SessionTitleUpdated {
        /// The title.
        title: String => not_blank,
        ..
        /// Its rank; `user` by default.
        source: TitleSource,
    }
    valid |it| {
        let title = it.title.trim();
        let fits = title.chars().count() <= MAX_TITLE_CHARS && !title.contains(['\n', '\r']);
        ensure!(fits, Invalid, "title: must be one line of at most {MAX_TITLE_CHARS} characters");
    }

    /// Pins or unpins the session. An equal value is a no-op.
    pub struct SessionPinSet {
        /// Whether it is pinned.
        #[read(or_default)] pinned: bool,
        ..
    }

    /// Hides the session from listings, or shows it again. It still accepts events. An equal value is a no-op.
    pub struct SessionArchiveSet {
        /// Whether it is archived.
        #[read(or_default)] archived: bool,
        ..
    }

    /// Counts as activity, which moves the session up in listings.
    pub struct SessionTouched { .. }
}

impl Rules for SessionTitleUpdated {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let (catalog, source) = (&cx.state.catalog, Some(self.source));
        only_if(
            source > catalog.title_source
                || source == catalog.title_source && self.title.trim() != catalog.title,
        )
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        self.title.trim().clone_into(&mut state.catalog.title);
        state.catalog.title_source = Some(self.source);
    }
}

impl Rules for SessionPinSet {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        only_if(self.pinned != cx.state.catalog.pinned)
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.catalog.pinned = self.pinned;
    }
}

impl Rules for SessionArchiveSet {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        only_if(self.archived != cx.state.catalog.archived)
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.catalog.archived = self.archived;
    }
}

impl Rules for SessionTouched {
    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.catalog.note_activity(event);
    }
}
