//! The agent loop and the commands around it, as an embedder calls them.

/// Makes two tests of each function: on the memory store and on the disk store.
macro_rules! on_both_stores {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn memory() {
                super::$test(&crate::agent::ticking().in_memory()).unwrap();
            }

            #[test]
            fn disk() {
                let folder = tempfile::tempdir().unwrap();
                super::$test(&crate::agent::ticking().open(folder.path()).unwrap()).unwrap();
            }
        }
    )+};
}

mod budgets;
mod children;
mod commands;
mod compacting;
mod example;
mod files;
mod gate;
mod hosts;
mod mail;
mod promises;
mod replies;
mod routes;
mod schedules;
mod stepping;
mod steps;
mod tied;
mod workers;

use std::sync::atomic::{AtomicI64, Ordering};

use sessionlog::replies::{AssistantReply, Block};
use sessionlog::*;

/// A clock that gains a nanosecond whenever it is read.
fn ticking() -> StoreOptions {
    let now = AtomicI64::new(1);
    Store::options().clock(move || Timestamp(now.fetch_add(1, Ordering::Relaxed)))
}

fn restart(session: Session) -> Result<Session> {
    let (store, id) = (session.store().clone(), session.id().clone());
    session.close()?;
    store.open_session(id)
}

/// A session in which the model has just asked for these calls of `bash`.
fn asked(store: &Store, calls: &[&str]) -> Result<Session> {
    let mut session = store.open_or_create("s", "/w")?;
    session.user_message("Go")?;
    session.record_reply(AssistantReply::new(
        "r",
        Vec::from_iter(calls.iter().map(|id| Block::of_call(*id, "bash", "{}"))),
    ))?;
    Ok(session)
}

fn by_user(payload: impl Into<Payload>) -> Draft {
    Draft::new(payload).actor(Actor::user())
}

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: Result<T>) -> RefusalCode {
    outcome.unwrap_err().code().unwrap()
}
