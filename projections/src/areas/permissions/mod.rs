//! The permission gate: modes, grants, deny rules, requests, and the checks that explain themselves.
//!
//! A check is a pure function of the state: see [`SessionState::check`](crate::SessionState::check). Its rules
//! match text. They are not a sandbox.

mod approvals;
mod authorization;
mod check;
mod decisions;
mod first_version;
mod globs;
mod grants;
mod hosts;
mod machine;
mod paths;
mod requests;
mod restrictions;
mod rule;
mod shell;
mod subject;
mod suggest;
mod words;

pub use approvals::*;
pub use authorization::*;
pub use check::{Basis, Check, Gate, Verdict};
pub use decisions::{Decisions, GrantDecision};
pub(crate) use first_version::GrantAddedV1;
pub use grants::*;
pub use machine::Machine;
#[doc(hidden)]
pub use paths::home_around;
pub(crate) use paths::is_canonical;
pub use paths::{Access, absolute_path};
pub use requests::*;
pub use rule::{CommandNeed, CommandRule, Need, PathNeed, PathRule, Rule};
#[doc(hidden)]
pub use shell::programs::{only_looks, runs_any_code};
#[doc(hidden)]
pub use shell::{Redirection, Script, SimpleCommand};
pub use shell::{ShellSyntax, parse_command};
