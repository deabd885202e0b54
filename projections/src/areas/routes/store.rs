//! What belongs to the store as a whole.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Setting, stage_all};
use crate::refusal::{ensure, refusal};
use crate::rules::{Admit, Rules, forbid_named_agents, only_if};
use crate::schema::marks::is_blank;
use crate::schema::records;
use crate::session::WorkDirAdded;
use crate::{Draft, Event, Ordered, Payload, ProjectId, Projection, Refusal, Seq, Timestamp};

records! {
    /// Sets where the user was last heard from. A field that is left out is kept, and no change is a no-op.
    ///
    /// Refused with neither field (`invalid`).
    pub struct LastContactUpdated {
        ..
        /// The channel.
        channel: String,
        /// The chat on it.
        chat_id: String,
    }
    valid |it| {
        ensure!(!is_blank(&it.channel) || !is_blank(&it.chat_id), Invalid, "needs channel or chat_id");
    }
}

impl Rules for LastContactUpdated {}

/// What the store's own log holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StoreState {
    /// Where the user was last heard from.
    pub last_contact: Option<Setting<LastContactUpdated>>,
    /// Each project's work dirs, which its new sessions copy.
    pub work_dirs: BTreeMap<ProjectId, Ordered<WorkDirAdded>>,
    last_sequence: Option<Seq>,
    unreadable: bool,
}

impl StoreState {
    /// Validates and admits drafts for the store's log, for the engine to write. No-ops are dropped.
    #[doc(hidden)]
    pub fn stage(&self, drafts: Vec<Draft>, now: Timestamp) -> Result<Vec<Event>, Refusal> {
        ensure!(!self.unreadable, Unsupported, "the store's log was written by a newer release");
        stage_all(self, Self::admit, drafts, self.last_sequence.map_or(Seq(0), Seq::next), now)
    }

    fn admit(&self, draft: &Draft) -> Admit {
        let dirs = |project: &Option<ProjectId>| match project {
            Some(project) => Ok(self.work_dirs.get(project).cloned().unwrap_or_default()),
            None => Err(refusal!(Invalid, "project_id: must be given in the store's log")),
        };
        match &draft.payload {
            Payload::LastContactUpdated(it) => {
                only_if(self.last_contact.as_ref().is_none_or(|last| last.value != self.contact_after(it)))
            }
            Payload::WorkDirAdded(it) => {
                forbid_named_agents(draft.actor.as_ref(), "add a root")?;
                dirs(&it.project_id)?.admit_added(it)
            }
            Payload::WorkDirDescribed(it) => dirs(&it.project_id)?.admit_described(it),
            Payload::WorkDirRemoved(it) => Ok(dirs(&it.project_id)?.find(&it.dir_id).map(drop)?),
            _ => Err(refusal!(Invalid, "it does not belong in the store's log").into()),
        }
    }

    fn contact_after(&self, update: &LastContactUpdated) -> LastContactUpdated {
        let old = self.last_contact.as_ref().map_or(update, |last| &last.value);
        let newer = |old: &String, new: &String| if is_blank(new) { old } else { new }.trim().to_owned();
        LastContactUpdated {
            channel: newer(&old.channel, &update.channel),
            chat_id: newer(&old.chat_id, &update.chat_id),
        }
    }

    fn dirs_mut(&mut self, project: &Option<ProjectId>) -> &mut Ordered<WorkDirAdded> {
        self.work_dirs.entry(project.clone().unwrap_or_default()).or_default()
    }
}

impl Projection for StoreState {
    const NAME: &str = "sessionlog-store";
    const VERSION: u32 = 1;

    fn apply(&mut self, event: &Event) {
        self.last_sequence = Some(event.sequence);
        match &event.payload {
            Payload::LastContactUpdated(it) => {
                self.last_contact = Some(Setting::new(self.contact_after(it), event))
            }
            Payload::WorkDirAdded(it) => self.dirs_mut(&it.project_id).upsert((**it).clone()),
            Payload::WorkDirDescribed(it) => self.dirs_mut(&it.project_id).describe(it),
            Payload::WorkDirRemoved(it) => _ = self.dirs_mut(&it.project_id).remove(&it.dir_id),
            Payload::Unknown(it) => self.unreadable |= !it.ignorable,
            _ => {}
        }
    }
}
