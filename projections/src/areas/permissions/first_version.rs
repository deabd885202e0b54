//! `grant_added` as the first release stored it. A rule that needs nothing newer is still written this way.

use serde::{Deserialize, Serialize};

use super::{Access, Effect, GrantAdded};
use crate::GrantId;
use crate::event::kind::Earlier;

#[derive(Serialize, Deserialize)]
pub(crate) struct GrantAddedV1 {
    grant_id: Option<GrantId>,
    effect: Effect,
    argv_prefix: Vec<String>,
    exact: bool,
    session_paths: Vec<String>,
    network_targets: Vec<String>,
    domain: String,
    tool: String,
    path: String,
    access: Option<Access>,
    recursive: bool,
}

impl From<GrantAddedV1> for GrantAdded {
    fn from(old: GrantAddedV1) -> Self {
        Self {
            grant_id: old.grant_id,
            effect: old.effect,
            argv_prefix: old.argv_prefix,
            exact: old.exact,
            session_paths: old.session_paths,
            network_targets: old.network_targets,
            domain: old.domain,
            tool: old.tool,
            path: old.path,
            access: old.access,
            recursive: old.recursive,
            glob: false,
        }
    }
}

impl Earlier<GrantAdded> for GrantAddedV1 {
    fn of(new: &GrantAdded) -> Option<Self> {
        let new = Some(new).filter(|new| !new.glob && new.effect != Effect::Ask)?.clone();
        Some(Self {
            grant_id: new.grant_id,
            effect: new.effect,
            argv_prefix: new.argv_prefix,
            exact: new.exact,
            session_paths: new.session_paths,
            network_targets: new.network_targets,
            domain: new.domain,
            tool: new.tool,
            path: new.path,
            access: new.access,
            recursive: new.recursive,
        })
    }
}
