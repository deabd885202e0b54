//! Learning that something has happened: to one session, to its mail, or anywhere in a store.
//!
//! Durable events always come from the log, so a slow watcher costs the writer nothing and misses nothing. A
//! writer in the same process only wakes its watchers, and hands them ephemeral events. What another process
//! writes is noticed by a quick look at short intervals.

mod bell;
mod hub;
mod publisher;
mod session;
mod store;
mod wakeup;

pub(crate) use self::hub::{Channel, Hub};
pub use self::publisher::Publisher;
pub use self::session::Watch;
pub use self::store::{SessionChange, StoreWatch};
pub use self::wakeup::Wakeup;
