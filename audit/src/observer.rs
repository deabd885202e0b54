//! How long work tells its caller what it is doing.

use std::ops::ControlFlow;

use crate::{Error, Result};

/// How far the work has come. An import counts bytes, and everything else sessions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// How much is done.
    pub done: u64,
    /// How much there is, or 0 while that is not known.
    pub total: u64,
}

/// Hears from work that goes over many files or sessions.
///
/// `&mut ()` is an observer that shows nothing, and stops at the first failure.
pub trait Observer {
    /// Called often. `Break` ends the work with [`Error::Stopped`]; what was written until then stays.
    fn progress(&mut self, _progress: Progress) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// Something was amiss, and the work went on.
    fn warning(&mut self, _text: &str) {}

    /// One file or session failed. Return `Ok` to go on with the others, and get an answer without it.
    ///
    /// # Errors
    ///
    /// By default the error itself, so that an answer is never incomplete unless its caller knows.
    fn failure(&mut self, error: Error) -> Result<()> {
        Err(error)
    }
}

impl Observer for () {}

pub(crate) fn report_progress(observer: &mut dyn Observer, done: u64, total: u64) -> Result<()> {
    match observer.progress(Progress { done, total }) {
        ControlFlow::Continue(()) => Ok(()),
        ControlFlow::Break(()) => Err(Error::Stopped),
    }
}

/// Lets the observer choose whether to go on after one file or session has failed.
pub(crate) fn report_failure(observer: &mut dyn Observer, error: Error) -> Result<()> {
    if error.ends_the_work() { Err(error) } else { observer.failure(error) }
}
