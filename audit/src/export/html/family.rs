//! The sessions that a report names beside its own.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use sessionlog::session::Summary;
use sessionlog::usage::Tally;
use sessionlog::{SessionId, Store};

use crate::Result;
use crate::sessions::{self, Projects};

#[derive(Serialize)]
pub(super) struct SessionLink {
    pub(super) id: SessionId,
    pub(super) title: String,
    pub(super) relation: Relation,
    /// Whether its report lies beside this one.
    pub(super) exported: bool,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Relation {
    Parent,
    SubAgent,
    Fork,
    /// Another agent's resumed or forked session, which repeats this one's history.
    Copy,
}

/// A store's sessions, read once for any number of reports.
pub(in crate::export) struct Family<'a> {
    store: Store,
    summaries: HashMap<SessionId, Summary>,
    children: HashMap<SessionId, Vec<SessionId>>,
    is_exported: &'a dyn Fn(&SessionId) -> bool,
    pub(super) projects: Projects,
    pub(super) has_index: bool,
}

impl<'a> Family<'a> {
    pub(in crate::export) fn read(
        store: &Store,
        is_exported: &'a dyn Fn(&SessionId) -> bool,
    ) -> Result<Self> {
        let mut summaries = sessions::summaries(store)?;
        let projects = Projects::of_all(summaries.iter().map(|(_, summary)| summary));
        summaries.sort_by_key(|(_, summary)| summary.catalog.created_at);
        let mut children = HashMap::<_, Vec<_>>::new();
        for (id, summary) in
            summaries.iter().filter(|(_, it)| sessions::successor(store, &it.provenance).is_none())
        {
            if let Some(parent) = sessions::parent_id(summary) {
                children.entry(sessions::current_id(store, parent)).or_default().push(id.clone());
            }
        }
        let summaries = summaries.into_iter().collect();
        Ok(Self { store: store.clone(), summaries, children, is_exported, projects, has_index: false })
    }

    /// The parent, then the children. `handed_off` are the sub-agents that the session names, with their tasks.
    pub(super) fn links(
        &self,
        id: &SessionId,
        own: &Summary,
        handed_off: &[(SessionId, String)],
    ) -> Vec<SessionLink> {
        let parent = sessions::parent_id(own).map(|parent| self.link(parent, "", Relation::Parent));
        let sub_agents = handed_off.iter().map(|(child, task)| self.link(child, task, Relation::SubAgent));
        let others = self.children.get(id).into_iter().flatten();
        let others = others.map(|child| self.link(child, "", relation(&self.summaries[child])));
        let mut seen = HashSet::new();
        parent
            .into_iter()
            .chain(sub_agents)
            .chain(others)
            .filter(|link| seen.insert(link.id.clone()))
            .collect()
    }

    fn link(&self, id: &SessionId, task: &str, relation: Relation) -> SessionLink {
        let id = sessions::current_id(&self.store, id);
        let title = self.summaries.get(&id).filter(|_| task.is_empty()).map_or(task, |it| &it.catalog.title);
        SessionLink {
            title: title.into(),
            relation,
            exported: self.summaries.contains_key(&id) && (self.is_exported)(&id),
            id,
        }
    }
}

/// What a session that has a parent is to it.
pub(super) fn relation(child: &Summary) -> Relation {
    let was_called = child.parent.as_ref().is_some_and(|parent| parent.call_id.is_some());
    match child.catalog.forked_from {
        Some(_) => Relation::Fork,
        None if !was_called && child.inherited != Tally::default() => Relation::Copy,
        None => Relation::SubAgent,
    }
}
