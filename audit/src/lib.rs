//! Imports other agents' transcripts into a [`sessionlog`] store, and answers an auditor's questions about it.
//!
//! This is the `sessionlog` command as a library. A question takes a [`Scope`], which is one session or the
//! whole store, and gives an answer that serialises to the command's JSON. Long work reports to an [`Observer`].
//!
//! Its API may change in any release, so pin the exact version. The command's JSON is the stable interface.
//!
//! ```
//! use sessionlog::Store;
//! use sessionlog_audit::import::{Importer, Input};
//! use sessionlog_audit::{Scope, audit};
//!
//! let transcript = r#"{"type":"assistant","uuid":"u1","sessionId":"s","message":{"content":[
//!     {"type":"tool_use","id":"c1","name":"Bash","input":{"command":"git push"}}]}}"#;
//! let store = Store::in_memory();
//! let input = Input::bytes("s.jsonl", transcript.replace('\n', "").into_bytes());
//! Importer::new(store.clone()).import(vec![input], &mut ())?;
//!
//! let report = audit::Query::new().run(&Scope::store(&store), &mut ())?;
//! assert_eq!(report.totals.ran_without_approval, 1);
//! assert_eq!(report.calls[0].subject, "git push");
//! # Ok::<(), sessionlog_audit::Error>(())
//! ```

pub mod audit;
pub mod calls;
pub mod diff;
mod error;
pub mod export;
pub mod files;
pub mod hooks;
pub mod import;
mod lines;
mod loose;
mod observer;
pub mod policy;
pub mod risks;
mod scope;
pub mod search;
pub mod secrets;
pub mod sessions;
pub mod stats;
pub mod tables;
// Only for the command, which pins this crate's exact version. Wording may change in any release.
#[doc(hidden)]
pub mod view;

/// The example in the manual is a test.
#[cfg(doctest)]
#[doc = include_str!("../../docs/policies.md")]
struct Manual;

pub use self::error::{Error, Result};
pub use self::observer::{Observer, Progress};
pub use self::scope::Scope;
pub use self::secrets::redact::Redactor;
