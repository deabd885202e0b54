//! The permission gate: modes, grants, deny rules, requests, and the checks that explain themselves.
//!
//! A check is a pure function of the state: see [`SessionState::check`](crate::SessionState::check). Its rules
//! match text. They are not a sandbox.

mod approvals;
mod authorization;
mod check;
mod decisions;
mod grants;
mod hosts;
mod paths;
mod requests;
mod rule;
mod shell;
mod suggest;

pub use approvals::*;
pub use authorization::*;
pub use check::{Basis, Check, Verdict};
pub use decisions::{Decisions, GrantDecision};
pub use grants::*;
pub use paths::Access;
pub(crate) use paths::is_canonical;
pub use requests::*;
pub use rule::{CommandNeed, CommandRule, Need, PathNeed, PathRule, Rule};
pub use shell::{ShellSyntax, parse_command};
