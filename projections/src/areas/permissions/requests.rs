//! Asking a person for a permission.

use super::{Access, CommandNeed, Need, PathRule, Rule};
use crate::calls::OpenCall;
use crate::inbox::{Pending, Request};
use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules};
use crate::schema::marks::is_blank;
use crate::schema::{choices, records};
use crate::turns::TurnState;
use crate::{CallId, Event, ExecutionId, RequestId, SessionState};

choices! {
    /// What a permission is for.
    pub enum PermissionKind { Path = "path", Execution = "execution", Network = "network", Tool = "tool" }

    /// A person's answer to a permission request.
    pub enum PermissionDecision { Approved = "approved", Denied = "denied" }

    /// How long an approval lasts.
    pub enum PermissionScope {
        /// For the call that asked.
        Once = "once",
        /// Until its grant is revoked.
        Session = "session",
    }
}

records! {
    /// Puts a permission request in the inbox. Its call waits for the answer.
    ///
    /// Refused if the id is pending (`exists`), or the kind lacks its fields: `path` needs path and access,
    /// `execution` its id and directory, `network` the target in `path`, and `need` must agree with them
    /// (`invalid`); or if an actor of kind `agent` suggests rules (`forbidden`).
    pub struct PermissionRequested {
        /// Its id.
        request_id: RequestId,
        /// What it is for.
        kind: PermissionKind,
        /// The call that asks.
        tool_call_id: CallId,
        /// The call's tool.
        tool_name: String => not_blank,
        ..
        /// The command.
        command: String,
        /// The execution.
        execution_id: Option<ExecutionId>,
        /// Where the command runs.
        working_directory: String,
        /// The path, or the host.
        path: String,
        /// The access to the path.
        access: Option<Access>,
        /// Why it must be asked.
        reason: String,
        /// Exactly what the gate was asked. If absent, the fields above say.
        need: Option<Need>,
        /// Rules that together would allow it from now on.
        suggested_rules: Vec<Rule>,
    }
    valid |it| {
        let (complete, needs) = match it.kind {
            PermissionKind::Path => (!is_blank(&it.path) && it.access.is_some(), "path and access"),
            PermissionKind::Execution => {
                (it.execution_id.is_some() && !is_blank(&it.working_directory), "execution_id and working_directory")
            }
            PermissionKind::Network => (!is_blank(&it.path), "its target in path"),
            PermissionKind::Tool => (true, ""),
        };
        ensure!(complete, Invalid, "the kind {} needs {needs}", it.kind);
        let shows_its_need = match &it.need {
            Some(Need::Command(need)) => need.command == it.command,
            Some(Need::Path(need)) => need.path == it.path && Some(need.access) == it.access,
            Some(Need::Host(host)) => *host == it.path,
            Some(Need::Tool(_)) | None => true,
        };
        ensure!(shows_its_need, Invalid, "need: must be the command, path or host that the request shows");
    }

    /// Answers a permission request. A denial stops the call that asked, and an approval holds for that call. For
    /// the session, it also grants the requested host, or else each of `grant_paths` alone, or else `grant_path`,
    /// with the requested access. If it names nothing and its batch has no grant, the batch gains the request's
    /// suggested rules. Approving a request that a grant has withdrawn is a no-op.
    ///
    /// Refused if no such request is pending (`not_found`); for an agent (`forbidden`); or in another turn, if
    /// an approval has no scope or a denial has one, or with paths but not for the session (`invalid`).
    pub struct PermissionResolved {
        /// The request.
        request_id: RequestId,
        /// The answer.
        decision: PermissionDecision,
        ..
        /// How long an approval lasts.
        scope: Option<PermissionScope>,
        /// A path to grant.
        grant_path: String,
        /// Whether everything under `grant_path` is granted too.
        recursive: bool,
        /// Paths to grant, never recursively.
        grant_paths: Vec<String> => no_blank_items,
    }
    valid |it| {
        let approved = it.decision == PermissionDecision::Approved;
        ensure!(approved == it.scope.is_some(), Invalid, "an approval has a scope, and a denial none");
        let grants_paths = !is_blank(&it.grant_path) || !it.grant_paths.is_empty();
        ensure!(!grants_paths || it.scope == Some(PermissionScope::Session), Invalid, "granting paths needs the scope session");
    }
}

impl PermissionRequested {
    /// The request for one of a call's needs, with the fields that show it. A command runs in `root` unless it says.
    pub(crate) fn for_need(
        request_id: impl Into<RequestId>,
        call: &OpenCall,
        need: Need,
        root: &str,
    ) -> Self {
        let request = Self::new(request_id.into(), PermissionKind::Tool, &call.call_id, &call.tool_name);
        let unless_blank = |kind, text: &str| if is_blank(text) { PermissionKind::Tool } else { kind };
        let (kind, request) = match &need {
            Need::Path(it) => {
                (unless_blank(PermissionKind::Path, &it.path), request.path(&it.path).access(it.access))
            }
            Need::Host(host) => (unless_blank(PermissionKind::Network, host), request.path(host)),
            Need::Command(it) => {
                let directory = [&it.directory, root].into_iter().find(|it| !is_blank(it)).unwrap_or(".");
                let request = request.execution_id(call.call_id.as_str()).command(&it.command);
                (PermissionKind::Execution, request.working_directory(directory))
            }
            Need::Tool(_) => (PermissionKind::Tool, request),
        };
        Self { kind, ..request.need(need) }
    }

    /// What is being asked for.
    pub fn subject(&self) -> Need {
        self.need.clone().unwrap_or_else(|| match self.kind {
            PermissionKind::Path => Need::path(&self.path, self.granted_access()),
            PermissionKind::Execution => {
                Need::Command(CommandNeed::new(&self.command).directory(&self.working_directory))
            }
            PermissionKind::Network => Need::host(&self.path),
            PermissionKind::Tool => Need::tool(&self.tool_name),
        })
    }

    fn granted_access(&self) -> Access {
        self.access.filter(|_| self.kind == PermissionKind::Path).unwrap_or(Access::Workdir)
    }
}

impl SessionState {
    /// The oldest pending request of this tool for this need, so that a host does not ask twice.
    pub fn find_pending(&self, tool_name: &str, need: &Need) -> Option<&Pending> {
        self.pending.iter().find(|pending| match &pending.request {
            Request::Permission(request) => request.tool_name == tool_name && request.subject() == *need,
            Request::Execution(request) => request.tool_name == tool_name && request.subject() == *need,
            _ => false,
        })
    }
}

impl Rules for PermissionRequested {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        if !self.suggested_rules.is_empty() {
            cx.forbid_named_agents("suggest rules for itself")?;
        }
        cx.ensure_not_pending(&self.request_id)
    }

    fn apply_to_turn(&self, turn: &mut TurnState, _: &Event) {
        turn.requests.upsert(Request::Permission(Box::new(self.clone())));
    }
}

impl Rules for PermissionResolved {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        cx.ensure_not_covered(&self.request_id, self.decision == PermissionDecision::Approved)?;
        cx.resolving(&self.request_id, |it| if let Request::Permission(it) = it { Some(it) } else { None })
            .map(drop)
    }

    fn apply(&self, state: &mut SessionState, event: &Event) {
        let Some(pending) = state.pending.get(&self.request_id) else { return };
        let (Request::Permission(request), Some(scope)) = (&pending.request, self.scope) else { return };
        let rule = |path: &String| PathRule::new(path, request.granted_access());
        let permissions = &mut state.permissions;
        match (scope, request.kind) {
            (PermissionScope::Once, _) => {}
            (_, PermissionKind::Network) => permissions.allow_host(&request.path, event),
            _ if !self.grant_paths.is_empty() || is_blank(&self.grant_path) => {
                self.grant_paths.iter().for_each(|path| permissions.allow(Rule::Path(rule(path)), event));
            }
            _ => permissions.allow(Rule::Path(rule(&self.grant_path).recursive(self.recursive)), event),
        }
    }

    fn apply_to_turn(&self, turn: &mut TurnState, _: &Event) {
        turn.requests.remove(&self.request_id);
    }
}
