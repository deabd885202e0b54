//! The commands that only the engine can carry out. They are here so that every language has them.

use super::{Decide, Desk};
use crate::Refusal;

command! {
    /// Blocks until there may be a next step, or the time is up.
    pub struct AwaitNews {
        /// The longest wait, in milliseconds.
        pub timeout_ms: u64,
    }

    /// Declares the hosts lost whose calls the session waits for.
    pub struct TakeOver {}
}

impl Decide for AwaitNews {
    type Answer = ();

    fn decide(self, _: &mut Desk<'_>) -> Result<(), Refusal> {
        Ok(())
    }
}

impl Decide for TakeOver {
    type Answer = ();

    fn decide(self, _: &mut Desk<'_>) -> Result<(), Refusal> {
        Ok(())
    }
}
