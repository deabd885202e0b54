//! The workspace, the model and other configuration.

use serde::{Deserialize, Serialize};

use super::WorkDirAdded;
use crate::permissions::PermissionMode;
use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules, only_if};
use crate::schema::records;
use crate::steps::LoopLimitsSet;
use crate::{CallId, Event, Ordered, ProjectId, RouteKey, SessionId, SessionState};

/// A session's configuration.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settings {
    /// The directory that the agent works in.
    pub workspace_root: String,
    /// Other directories that it may work in.
    pub additional_workspace_roots: Vec<String>,
    /// Those of the additional roots that have a label.
    pub work_dirs: Ordered<WorkDirAdded>,
    /// A scratch directory, which counts as a root.
    pub temp_dir: String,
    /// The project.
    pub project_id: Option<ProjectId>,
    /// The session that started this one as a sub-agent.
    pub parent: Option<Parent>,
    /// Whether the tasks in progress must lie on one line of the task tree.
    pub single_active_task: bool,
    /// Whether the host's cap on provider requests is off.
    pub provider_request_limit_disabled: bool,
    /// The model.
    pub model: String,
    /// The model's provider.
    pub provider: String,
    /// The model's family.
    pub family: String,
    /// The MCP servers and their tools.
    pub mcp: Option<SessionMcpCatalogUpdated>,
    /// The state of version control.
    pub vcs: Option<SessionVcsUpdated>,
    /// The limits of the loop.
    #[serde(default)]
    pub limits: LoopLimitsSet,
    /// The route whose goal the loop obeys.
    #[serde(default)]
    pub route: Option<RouteKey>,
}

impl Settings {
    /// Every directory that counts as a root, the main one first.
    pub fn roots(&self) -> impl Iterator<Item = &str> {
        let roots = [&self.workspace_root].into_iter().chain(&self.additional_workspace_roots);
        roots.chain([&self.temp_dir]).map(String::as_str).filter(|root| !root.is_empty())
    }

    /// Whether the history must be converted for this model, because it is not known to be in its form.
    pub fn needs_conversion(&self, provider: &str, family: &str) -> bool {
        self.provider.is_empty() || self.provider != provider || self.family != family
    }

    pub(super) fn add_root(&mut self, root: &String) {
        if *root != self.workspace_root && !self.additional_workspace_roots.contains(root) {
            self.additional_workspace_roots.push(root.clone());
        }
    }
}

records! {
    /// Starts a session, or replaces its roots and options. Grants are left alone.
    ///
    /// Refused when it recurs with another project (`conflict`), if an agent changes the mode, or if an actor of
    /// kind `agent` adds a root (`forbidden`).
    pub struct SessionConfigured {
        /// The directory that the agent works in. A blank one covers no path.
        #[read(or_default)] workspace_root: String,
        ..
        /// Other directories that it may work in. Work dirs that are not listed are dropped.
        additional_workspace_roots: Vec<String> => no_blank_items,
        /// The mode. If absent it is kept, or `auto` at first.
        permission_mode: Option<PermissionMode>,
        /// Whether the tasks in progress must lie on one line of the task tree.
        single_active_task: bool,
        /// The project. It never changes.
        project_id: Option<ProjectId>,
        /// The session that started this one. If absent it is kept.
        parent: Option<Parent>,
        /// A scratch directory that the host manages, which counts as a root.
        temp_dir: String,
        /// An imported agent's own word for its mode.
        source_mode: String,
    }

    /// Where a sub-agent's session came from.
    pub struct Parent {
        /// The parent session.
        session_id: SessionId,
        ..
        /// The call that started the sub-agent.
        call_id: Option<CallId>,
    }

    /// Adds roots in order, skipping those that the session has.
    ///
    /// Refused for an actor of kind `agent` (`forbidden`).
    pub struct SessionWorkspaceRootsAdded {
        /// The directories.
        workspace_roots: Vec<String> => not_empty no_blank_items,
        ..
    }

    /// Sets the session's model. A change marks the context fill as stale.
    pub struct SessionModelRouteUpdated {
        /// The model.
        model: String => not_blank,
        ..
        /// Its provider.
        provider: String,
        /// Its family.
        family: String,
    }

    /// Switches the host's cap on provider requests off or on.
    pub struct SessionProviderLimitUpdated {
        /// Whether the cap is off.
        #[read(or_default)] provider_request_limit_disabled: bool,
        ..
    }

    /// Replaces the catalog of MCP servers and tools.
    pub struct SessionMcpCatalogUpdated {
        ..
        /// Whether the user trusts the workspace's servers.
        workspace_trusted: bool,
        /// The servers.
        servers: Vec<McpServer>,
        /// Their tools.
        tools: Vec<McpTool>,
    }

    /// An MCP server.
    pub struct McpServer {
        /// Its name.
        name: String => not_empty,
        /// Its transport.
        r#type: String => not_empty,
        /// A hash of its configuration.
        fingerprint: String => not_empty,
        ..
        /// Whether the user trusts it.
        trusted: bool,
        /// Whether it is connected.
        active: bool,
    }

    /// A tool of an MCP server.
    pub struct McpTool {
        /// The name that the model sees.
        name: String => not_empty,
        ..
        /// What it does.
        description: String,
        /// The schema of its input.
        input_schema: String,
        /// Its server.
        server_name: String,
        /// Its name on that server.
        remote_name: String,
    }

    /// Sets the state of version control. An equal state is a no-op.
    ///
    /// Refused with a branch but no version control (`invalid`).
    pub struct SessionVcsUpdated {
        /// Whether the workspace is under version control.
        #[read(or_default)] has_vcs: bool,
        ..
        /// The current branch.
        branch: String,
    }
    valid |it| {
        ensure!(it.has_vcs || it.branch.is_empty(), Invalid, "a branch needs has_vcs");
    }
}

impl Rules for SessionConfigured {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        if cx.state.last_sequence.is_none() {
            return Ok(());
        }
        let same_project = self.project_id.is_none() || self.project_id == cx.state.settings.project_id;
        ensure!(same_project, Conflict, "a session's project never changes");
        let mut roots = self.additional_workspace_roots.iter().chain([&self.workspace_root, &self.temp_dir]);
        if roots.any(|root| !root.is_empty() && cx.state.settings.roots().all(|known| known != root)) {
            cx.forbid_named_agents("add a root")?;
        }
        match self.permission_mode {
            Some(mode) if mode != cx.state.permissions.mode => cx.forbid_agents("change the permission mode"),
            _ => Ok(()),
        }
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        let settings = &mut state.settings;
        settings.workspace_root.clone_from(&self.workspace_root);
        settings.additional_workspace_roots.clone_from(&self.additional_workspace_roots);
        settings.work_dirs.retain(|dir| self.additional_workspace_roots.contains(&dir.path));
        settings.temp_dir.clone_from(&self.temp_dir);
        settings.single_active_task = self.single_active_task;
        settings.project_id = settings.project_id.take().or_else(|| self.project_id.clone());
        settings.parent = self.parent.clone().or(settings.parent.take());
        if let Some(mode) = self.permission_mode {
            state.set_permission_mode(mode, &self.source_mode);
        }
    }
}

impl Rules for SessionWorkspaceRootsAdded {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.forbid_named_agents("add a root")
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        self.workspace_roots.iter().for_each(|root| state.settings.add_root(root));
    }
}

impl Rules for SessionModelRouteUpdated {
    fn apply(&self, state: &mut SessionState, _: &Event) {
        if let Some(fill) = &mut state.usage.fill {
            fill.stale |= state.settings.model != self.model;
        }
        state.settings.model.clone_from(&self.model);
        state.settings.provider.clone_from(&self.provider);
        state.settings.family.clone_from(&self.family);
    }
}

impl Rules for SessionProviderLimitUpdated {
    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.settings.provider_request_limit_disabled = self.provider_request_limit_disabled;
    }
}

impl Rules for SessionMcpCatalogUpdated {
    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.settings.mcp = Some(self.clone());
    }
}

impl Rules for SessionVcsUpdated {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        only_if(cx.state.settings.vcs.as_ref() != Some(self))
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.settings.vcs = Some(self.clone());
    }
}
