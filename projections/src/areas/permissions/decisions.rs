//! The trail of approvals.

use serde::{Deserialize, Serialize};

use super::PermissionDecision;
use crate::inbox::Request;
use crate::{Actor, Event, Kind, Ordered, Payload, Projection, RequestId, Seq, Timestamp};

/// An approval that a person gave. It is for the audit, and authorises nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GrantDecision {
    /// What was approved.
    pub request: Request,
    /// Who approved it.
    pub actor: Option<Actor>,
    /// The event that did.
    pub resolved_at_seq: Seq,
    /// When that was.
    pub resolved_at: Timestamp,
}

/// Every approval of a permission or an execution, one-time ones included. Folded on demand.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decisions {
    /// The approvals, oldest first.
    pub approvals: Vec<GrantDecision>,
    asked: Ordered<Request>,
}

impl Decisions {
    fn resolve(&mut self, id: &RequestId, approved: bool, event: &Event) {
        if let Some(request) = self.asked.remove(id).filter(|_| approved) {
            let (actor, resolved_at_seq, resolved_at) = (event.actor.clone(), event.sequence, event.time);
            self.approvals.push(GrantDecision { request, actor, resolved_at_seq, resolved_at });
        }
    }
}

impl Projection for Decisions {
    const NAME: &str = "sessionlog-decisions";
    const VERSION: u32 = 1;
    const SNAPSHOT: bool = false;

    fn apply(&mut self, event: &Event) {
        match &event.payload {
            Payload::PermissionRequested(request) => self.asked.upsert(Request::Permission(request.clone())),
            Payload::ExecutionApprovalRequested(request) => {
                self.asked.upsert(Request::Execution(request.clone()))
            }
            Payload::PermissionResolved(it) => {
                self.resolve(&it.request_id, it.decision == PermissionDecision::Approved, event)
            }
            Payload::ExecutionApprovalResolved(it) => {
                self.resolve(&it.request_id, it.decision.allows(), event)
            }
            _ => {}
        }
    }

    fn wants(kind: Kind) -> bool {
        use Kind::*;
        matches!(
            kind,
            PermissionRequested | PermissionResolved | ExecutionApprovalRequested | ExecutionApprovalResolved
        )
    }
}
