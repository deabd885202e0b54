//! A crash-safe session store for AI agents.
//!
//! A [`Store`] is a folder of sessions. Each session is an append-only log of [`Event`]s, and everything else
//! (the goal, tasks, permissions, history) is folded from that log, the same way every time. A [`Session`] is
//! the one handle that writes a session. Any number of [`Reader`]s, in any process, read it meanwhile.
//!
//! ```
//! use sessionlog::tasks::TaskCreated;
//! use sessionlog::{Filter, Seq, Store};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let store = Store::open(folder.path())?;
//! let mut session = store.open_or_create("fix-ci", "/work/project")?;
//! session.append(TaskCreated::new("Find the failing test"))?; // on the disk when this returns
//! drop(session);
//!
//! let reader = store.reader("fix-ci")?;
//! assert_eq!(reader.state()?.tasks.iter().count(), 1);
//! assert_eq!(reader.state_at(Seq(0))?.tasks.iter().count(), 0);
//! for event in reader.replay(Filter::new())? {
//!     println!("{}", event?.to_json(reader.id())?);
//! }
//! # Ok::<(), sessionlog::Error>(())
//! ```
//!
//! # Failures
//!
//! A call that fails returns an [`Error`], whose [`kind`](Error::kind) is stable. Some failures have no caller to go
//! to, or cost only time: a snapshot that cannot be saved or read, or the closing of a session that is dropped. Those
//! are warnings of the [`log`](https://docs.rs/log) crate, with the target `sessionlog`.
//!
//! # In an async program
//!
//! Calls block, for about as long as the disk takes to sync, and the engine starts no thread unless you give it
//! [some](StoreOptions::threads), use a remote, or ask for a [`Wakeup`]. A [`Store`] is
//! `Clone + Send + Sync` and a [`Session`] is `Send`, so keep the session in its task, and lend it to the
//! runtime's blocking pool for each write:
//!
//! ```
//! use sessionlog::turns::UserMessage;
//! use sessionlog::{Draft, Store};
//! use tokio::task::spawn_blocking;
//!
//! type Failure = Box<dyn std::error::Error + Send + Sync>;
//!
//! async fn chat(store: Store, id: &'static str) -> Result<(), Failure> {
//!     let mut session = spawn_blocking(move || store.open_or_create(id, "/work")).await??;
//!     for turn in ["t1", "t2"] {
//!         let message = Draft::new(UserMessage::new("hello")).turn(turn);
//!         session = spawn_blocking(move || session.append(message).map(|_| session)).await??;
//!         println!("{} turns", session.state().turns.len()); // the state is in memory: no I/O
//!     }
//!     Ok(spawn_blocking(move || session.close()).await??)
//! }
//!
//! # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
//! let store = Store::in_memory();
//! let chats = ["chat-1", "chat-2"].map(|id| tokio::spawn(chat(store.clone(), id)));
//! for chat in chats {
//!     chat.await??;
//! }
//! # assert_eq!(store.reader("chat-2")?.state()?.turns.len(), 2);
//! # Ok::<(), Failure>(())
//! # })?;
//! # Ok::<(), Failure>(())
//! ```

pub mod agent;
mod artifact_files;
mod erase;
mod error;
mod fold;
mod fs;
mod log;
mod mail;
mod mutex;
mod parallel;
mod reader;
mod record;
#[cfg(feature = "remote")]
pub mod remote;
mod replay;
mod retry;
mod routing;
mod session_handle;
mod store;
#[cfg(feature = "testkit")]
pub mod testkit;
mod watch;

// Everything of the projections but `codec`, `commands` and `ledger`, which are the engine's own way in.
pub use sessionlog_projections::{
    Actor, ActorKind, Batch, Draft, Event, IntoField, Kind, Payload, Projection, Refusal, RefusalCode, Scope,
    SessionState, UnknownEvent,
};
pub use sessionlog_projections::{
    AttachmentId, CallId, DirId, EpochId, ExecutionId, GoalId, GrantId, HandoffId, InputId, PlanId,
    ProjectId, ReplyId, RequestId, ReviewId, RouteKey, RunId, SessionId, TaskId, TurnId, UsageId, WorkerId,
};
pub use sessionlog_projections::{Bytes, Cost, Json, Keyed, MAX_NESTING, Ordered, Seq, Sha256, Timestamp};
pub use sessionlog_projections::{
    artifacts, attachments, calls, compaction, context, delegation, erasure, executions, family, files,
    goals, history, imports, inbox, permissions, planning, replies, routes, runs, session, steps, tasks,
    turns, usage, verification,
};
use sessionlog_projections::{codec, commands, ledger};

pub use self::artifact_files::{ArtifactInfo, BackgroundLogChunk, MAX_BLOB_BYTES};
pub use self::erase::{EraseReport, Erased, Erasure};
pub use self::error::{Error, ErrorKind, Result};
pub use self::log::{Damage, Digest, Durability, ParseDigestError, TornTail};
pub use self::parallel::map_in_order;
pub use self::reader::{Anchor, Reader};
pub use self::replay::{Filter, Replay, StoredEvent};
pub use self::routing::{EpochPolicy, Period, Reset, RouteHandle};
pub use self::session_handle::{Appended, Session};
pub use self::store::{
    ApplyMode, Archived, Claim, ForkOptions, ListCursor, ListQuery, ListedSession, Listing, LogName,
    PurgeReport, Purged, RepairReport, Store, StoreOptions, VerifyReport, Warning,
};
pub use self::watch::{Publisher, SessionChange, StoreWatch, Wakeup, Watch};
